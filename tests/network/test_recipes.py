import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from neurotab.base.errors import RecipeError
from neurotab.network.library import load_recipe, recipe_names, recipe_text, recipe_toml
from neurotab.network.recipe import Embedding, Layer, Recipe


def load_text(folder, text):
    path = folder / "mine.toml"
    path.write_text(text, encoding="utf-8")
    return load_recipe(path)


@pytest.mark.parametrize(
    ("name", "units", "optimiser", "loss", "batch", "epochs", "share"),
    [
        ("churn-adam", [6, 6], "adam", "cross_entropy", 32, 100, 0),
        ("churn-adamax", [6, 6], "adamax", "cross_entropy", 10, 100, 0.33),
        ("churn-small", [5, 5], "adam", "cross_entropy", 10, 50, 0),
        ("diabetes", [4, 4], "adam", "cross_entropy", 50, 100, 0),
        ("deep-regression", [128, 256, 256, 256, 384, 384], "adam", "msle", 32, 100, 0),
    ],
)
def test_the_classic_recipes_are_the_tutorials(name, units, optimiser, loss, batch, epochs, share):
    recipe = load_recipe(name)
    start = "he_uniform" if name == "churn-adamax" else "glorot_uniform"
    assert recipe.layers == tuple(
        Layer(units=n, activation="relu", initialiser=start) for n in units
    )
    assert (recipe.optimiser.name, recipe.optimiser.rate) == (optimiser, 0.001)
    training = recipe.training
    assert (training.loss, training.batch_size, training.epochs) == (loss, batch, epochs)
    assert training.validation_share == share


@pytest.mark.parametrize("name", recipe_names())
def test_a_shipped_recipe_can_be_copied_written_and_pickled(tmp_path, name):
    recipe = load_recipe(name)
    assert load_text(tmp_path, recipe_text(name)) == recipe.model_copy(update={"name": "mine"})
    assert load_text(tmp_path, recipe_toml(recipe)) == recipe
    assert pickle.loads(pickle.dumps(recipe)) == recipe


@given(
    units=st.lists(st.integers(1, 999), max_size=3),
    column=st.text(),
    embedding=st.sampled_from([None, Embedding()]),
    metrics=st.sampled_from([None, [], ["mae"]]),
)
def test_any_recipe_survives_being_written(tmp_path_factory, units, column, embedding, metrics):
    recipe = Recipe(
        inputs={"columns": {column: {"order": ["low", 2, 3.5]}}},
        layers=[Layer(units=count) for count in units],
        embedding=embedding,
        training={"metrics": metrics, "batch_size": "all"},
    )
    assert load_text(tmp_path_factory.getbasetemp(), recipe_toml(recipe)) == recipe


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[optimizer]", "There is no key 'optimizer'. Did you mean 'optimiser'?"),
        ("cls = 1", "There is no key 'cls'. The choices are 'name', "),
        ("layers = [{units = 2}, {unit = 2}]", "In layers.2, there is no key 'unit'. Did you mean"),
        ("layers = [{}]", "layers.1.units is needed."),
        ("layers = [6, 6]", "layers.1 cannot be 6. It should be a table of keys."),
        ("layers = 6", "layers cannot be 6. It should be a list."),
        ("layers = [{units = 0}]", "units cannot be 0. It should be greater than or equal to 1."),
        ("layers = [{units = true}]", "units cannot be True. It should be a whole number."),
        (
            "layers = [{units = 2, dropout = 1.0}]",
            "dropout cannot be 1.0. It should be less than 1",
        ),
        ('layers = [{units = 2, activation = "rellu"}]', "'rellu'. It should be 'relu', 'leaky_"),
        ('layers = [{units = 2, initialiser = "zeros"}]', "cannot start at zeros"),
        (f"layers = [{'{units = 1},' * 201}]", "layers has 201 entries. The limit is 200."),
        ("optimiser.learning_rate = nan", "learning_rate cannot be nan. It should be a finite"),
        ('optimiser.learning_rate = "fast"', "cannot be 'fast'. It should be a number."),
        (
            'training.batch_size = "big"',
            "batch_size cannot be 'big'. It should be a whole number or",
        ),
        (
            'training.loss = "hinge"',
            "training.loss cannot be 'hinge'. It should be 'cross_entropy'",
        ),
        ('training.metrics = ["auc"]', "training.metrics.1 cannot be 'auc'. It should be"),
        ('inputs.columns.a.encoding = "ordinal"', "In inputs.columns.a, ordinal encoding needs an"),
        ('inputs.columns.a.order = ["x", "x"]', "the order lists 'x' twice."),
        ("inputs.columns.a.order = [[1]]", "inputs.columns.a.order.1 cannot be [1]."),
        ('inputs.columns."\\u001b[2J".gaps = 1', r"inputs.columns.'\x1b[2J'.gaps cannot be 1."),
        ("inputs.columns.int = 1", "inputs.columns.int cannot be 1."),
        ("[layers", "is not valid TOML"),
        ("a = " + "[" * 5000, "is not valid TOML"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_named_with_its_place_and_the_choices(tmp_path, text, message):
    with pytest.raises(RecipeError) as caught:
        load_text(tmp_path, text)
    assert message in str(caught.value)
    assert "mine.toml" in str(caught.value)
    assert len(str(caught.value)) < 400


def test_python_gets_the_same_error():
    with pytest.raises(RecipeError, match="Did you mean 'units'"):
        Layer(unit=6)
    with pytest.raises(RecipeError, match="not dict"):
        load_recipe({"layers": []})


def test_a_recipe_that_cannot_be_found_or_read_says_why(tmp_path):
    (tmp_path / "wide.toml").write_text('name = "é"', encoding="utf-16")
    (tmp_path / "huge.toml").write_text("#" * 10_000_001)
    for recipe, message in [
        ("churn-adm", "Did you mean 'churn-adam'"),
        ("x" * 5000, "Cannot open the recipe|There is no recipe"),
        (tmp_path / "absent.toml", "Cannot open the recipe"),
        (tmp_path, "Cannot open the recipe"),
        (tmp_path / "wide.toml", "not UTF-8"),
        (tmp_path / "huge.toml", "too large"),
    ]:
        with pytest.raises(RecipeError, match=message):
            load_recipe(recipe)


def test_a_file_from_notepad_is_read(tmp_path):
    assert load_text(tmp_path, "\ufeff[[layers]]\r\nunits = 3\r\n").layers == (Layer(units=3),)
