"""`increasing` and `decreasing` hold exactly, for any row and any value, or are refused."""

import json
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neurotab
from neurotab import Embedding, Layer, Output, Preparation, Recipe, Training
from neurotab.network.head import Head, row_measure
from neurotab.predictor.trend import Trend
from neurotab.report.facts import summary_facts
from neurotab.report.html import report_page
from neurotab.serve.description import describe
from neurotab.sklearn import NeurotabClassifier
from neurotab.training.assembly import open_dataset
from neurotab.training.events.rows import log_dataset
from neurotab.training.options import Options
from neurotab.training.workers import Workers
from tests.helpers.training import answers, train

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")

CONSTRAINTS = {"increasing": ["debt", "waves", "late"], "decreasing": ["income"]}
SIGNS = {"debt": 1, "waves": 1, "late": 1, "income": -1}
SMALL = Recipe(
    layers=[Layer(units=8, activation="tanh")],
    optimiser={"learning_rate": 0.03},
    training=Training(epochs=10),
)


def loans(rows=1200, seed=0):
    """Synthetic loans. The risk does rise with `debt`, but goes up and down with `waves`."""
    rng = np.random.default_rng(seed)
    debt = rng.lognormal(size=rows) * (rng.random(rows) < 0.45)
    income, waves, age = rng.normal(size=(3, rows))
    late = rng.random(rows) < 0.3
    risk = (
        np.log1p(debt) * (2 + np.tanh(age)) - income + 1.5 * np.sin(3 * waves) + late + age**2 / 2
    )
    return pl.DataFrame(
        {
            "debt": debt,
            "income": np.where(rng.random(rows) < 0.1, np.nan, income),
            "waves": waves,
            "late": np.where(late, "yes", "no"),
            "age": np.where(rng.random(rows) < 0.1, np.nan, age + income / 2),
            "region": rng.choice(["north", "south", "west"], rows),
            "y": risk + rng.normal(0, 0.5, rows),
        },
        nan_to_null=True,
    )


def with_classes(frame):
    """The positive class is the first of the two, so its logit is not the network's output."""
    return frame.with_columns(
        y=pl.when(pl.col("y") > 2).then(pl.lit("bad")).otherwise(pl.lit("good"))
    )


@pytest.fixture(scope="module")
def models():
    odd = Recipe(
        inputs=Preparation(gaps="mice", spikes=True, transform="auto"),
        embedding=Embedding(waves=2, frequency=2.0),
        layers=[Layer(units=8, activation="step"), Layer(units=8, activation="prelu", dropout=0.1)],
        output=Output(skip=True),
        optimiser={"learning_rate": 0.02},
        training=Training(epochs=5, loss="poisson"),
    )
    amounts = loans().with_columns(pl.col("y").clip(0))
    return {
        "blend": train(amounts, **CONSTRAINTS),
        "compact": train(with_classes(loans(400)), compact=True, **CONSTRAINTS),
        "recipe": train(amounts, recipe=odd, **CONSTRAINTS),
    }


@pytest.fixture(scope="module", params=["blend", "compact", "recipe"])
def scorers(request, models, tmp_path_factory):
    """The saved model and its export, each from rows of numbers to the score that must rise."""
    folder = tmp_path_factory.mktemp("monotone")
    models[request.param].save(folder / "model.ntab")
    model = neurotab.load(folder / "model.ntab")
    model.export(folder / "model.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx")

    def own(frame):
        values = model.trained.schema.read(neurotab.table.read_table(frame)).values
        return model.trained.predictor.predict(values)[:, 0]

    def exported(frame):
        feed = {name: frame[name].to_numpy() for name in frame.columns}
        return session.run(None, feed)[-1].reshape(len(frame), -1)[:, 0]

    return own, exported


NUMBERS = st.floats(-4, 4) | st.floats(allow_nan=False, allow_infinity=False)
CELLS = NUMBERS | st.just(np.nan)
ROWS = st.fixed_dictionaries(
    dict.fromkeys([*SIGNS, "age"], CELLS) | {"region": st.sampled_from(["north", "west", "new"])}
)


@given(
    row=ROWS,
    moved=st.sets(st.sampled_from(list(SIGNS)), min_size=1),
    points=st.lists(NUMBERS, min_size=1, max_size=20),
)
def test_no_row_and_no_value_breaks_a_constraint(scorers, row, moved, points):
    usual = np.r_[points, np.linspace(-4, 4, 81), -1e300, -1e9, 1e9, 1e300]
    sweep = np.sort(np.r_[usual, np.nextafter(usual, 0)])
    frame = pl.DataFrame([row] * len(sweep)).with_columns(
        pl.Series(name, sweep * SIGNS[name]) for name in moved
    )
    for score in scorers:
        together = score(frame)
        assert np.isfinite(together).all()
        assert (np.diff(together) >= 0).all()
        # Nor may a row's company matter, or two calls could disagree where the score is level.
        assert [score(frame[at : at + 1])[0] for at in (0, 50)] == together[[0, 50]].tolist()


@pytest.mark.parametrize("name", ["blend", "recipe"])
@given(seed=st.integers(0, 2**32), place=st.integers(0, 3))
def test_the_guarantee_does_not_rest_on_what_was_learned(models, name, seed, place):
    rng, trained = np.random.default_rng(seed), models[name].trained

    def scrambled(part):
        weights = part.pack.weights
        free = weights.map(lambda array: array + rng.normal(0, 0.1, array.shape))
        return replace(
            part, pack=replace(part.pack, weights=replace(free, monotone=weights.monotone))
        )

    predictor = replace(trained.predictor, parts=tuple(map(scrambled, trained.predictor.parts)))
    values = np.tile(trained.background.values[seed % 16], (200, 1))
    values[:, place] = SIGNS[trained.schema.names[place]] * np.sort(rng.standard_cauchy(200))
    assert (np.diff(predictor.predict(values)[:, 0]) >= 0).all()


def test_the_constrained_columns_still_have_their_effects(models):
    row = {"debt": 0.0, "income": 0.0, "waves": 0.0, "late": "no", "age": 0.0, "region": "west"}
    changes = [{}, {"debt": np.e - 1}, {"income": -1.0}, {"late": "yes"}]
    plain, *changed = answers(models["blend"], pl.DataFrame([row | each for each in changes]))
    np.testing.assert_allclose(np.array(changed) - plain, [2, 1, 1], atol=0.5)


def test_only_the_direction_that_the_data_contradict_is_reported(models):
    (finding,) = (f for f in models["blend"].findings if f.kind == "direction")
    assert finding.columns == ("waves",)
    assert "--increasing waves: other things being equal, 'y' clearly falls" in finding.message


def test_every_view_shows_the_constraints(models, cli, tmp_path):
    model = models["compact"]
    model.save(tmp_path / "model.ntab")
    model.export(tmp_path / "model.onnx")
    (metadata,) = onnx.load(tmp_path / "model.onnx").metadata_props
    for facts in (
        summary_facts(model.trained),
        describe(model.trained),
        json.loads(metadata.value),
    ):
        assert (facts["constraints"], facts["positive"]) == (CONSTRAINTS, "bad")
    for text in (repr(model), cli("describe", tmp_path / "model.ntab").out):
        assert "never falls as any of these rises: debt, waves, late." in " ".join(text.split())
    assert "never rises as income rises." in report_page(model.trained)


def test_the_command_line_constrains_every_column_of_a_table(cli, tmp_path):
    frame = loans(300).select("debt", "income", "y").drop_nulls()
    frame.write_csv(tmp_path / "loans.csv")
    (tmp_path / "line.toml").write_text(
        "[optimiser]\nlearning_rate = 0.05\n[training]\nepochs = 20"
    )
    ran = cli(
        *("train", tmp_path / "loans.csv", "--target", "y", "-o", tmp_path / "model.ntab"),
        *("--increasing", "DEBT", "--increasing", "income", "--recipe", tmp_path / "line.toml"),
        "--json",
    )
    assert json.loads(ran.out)["constraints"] == {"increasing": ["debt", "income"]}
    sweep = pl.DataFrame({"debt": 1.0, "income": np.linspace(-2, 2, 50)})
    assert (np.diff(answers(neurotab.load(tmp_path / "model.ntab"), sweep)) >= 0).all()


def test_a_table_past_memory_is_constrained_too(little_memory, tmp_path):
    loans(4000).write_csv(tmp_path / "loans.csv")
    model = train(tmp_path / "loans.csv", recipe=SMALL, **CONSTRAINTS)
    sweep = pl.concat([loans(1)] * 60).with_columns(waves=np.linspace(-2, 2, 60))
    assert (np.diff(answers(model, sweep)) >= 0).all()
    assert [f.columns for f in model.findings if f.kind == "direction"] == [("waves",)]


def test_an_estimator_constrains_the_probability_of_its_last_class():
    frame = with_classes(loans(400)).drop_nulls()
    X, y = frame.select("income", "age").to_numpy(), frame["y"].to_numpy()
    estimator = NeurotabClassifier(recipe=SMALL, increasing=["x0"]).fit(X, y)
    chances = estimator.predict_proba(np.c_[np.linspace(-9, 9, 99), np.zeros(99)])[:, 1]
    assert estimator.classes_[1] == estimator.model_.trained.target.positive == "good"
    assert (np.diff(chances) >= 0).all()
    assert chances[-1] - chances[0] > 0.3


def test_a_constrained_time_keeps_its_direction_past_the_last_day():
    days, rng = np.arange(600), np.random.default_rng(0)

    def calendar(days):
        dates = [date(2020, 1, 1) + timedelta(int(day)) for day in days]
        return pl.DataFrame({"day": dates, "due": date(2020, 6, 1), "x": 0.0})

    frame = calendar(days).with_columns(
        due=pl.col("day") + pl.duration(days=30),
        x=rng.normal(size=600),
        y=days / 50 + 3 * (days % 7 == 0) + rng.normal(size=600),
    )
    model = train(frame, time="day", increasing="day", recipe=SMALL)
    predicted = model.predict(calendar(np.arange(-400, 2000)), out_of_range="score")["prediction"]
    assert model.trained.predictor.trend is not None
    assert (np.diff(predicted) >= 0).all()


@pytest.mark.quick
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("growth", [0.1, -0.1])
@pytest.mark.parametrize("is_relative", [False, True])
def test_a_trend_goes_only_the_way_of_its_constrained_time(sign, growth, is_relative):
    trend = Trend(
        **{"variable": 0, "moved": np.ones(2), "last": 10.0, "period": 7.0, "reach": 20.0},
        growth=np.array([growth]),
        shift=np.array([-sign * 5.0]),
        is_relative=is_relative,
    ).in_direction(sign)
    values = np.c_[np.arange(50.0), np.ones(50)]
    moved, ahead = trend.move_back(np, values)
    grown = trend.grow(np, np.full((50, 1), -1.0), ahead)[:, 0]
    continues = sign * growth > 0 and not is_relative
    np.testing.assert_array_equal(moved, values)
    np.testing.assert_allclose(grown, -1 + continues * growth * np.clip(values[:, 0] - 10, 0, 20))


def dataset_of(frame, **options):
    with open_dataset(frame, Options(target="y", **options), lambda *_: None) as dataset:
        return dataset


def test_a_subject_is_not_known_by_a_constrained_column():
    rng = np.random.default_rng(0)
    shops = rng.normal(size=(150, 4))
    size, rent, floor, effect = shops[rng.permutation(np.repeat(np.arange(150), 12))].T
    frame = pl.DataFrame({"size": size, "rent": rent, "floor": floor, "x": rng.normal(size=1800)})
    frame = frame.with_columns(y=pl.col("x") + effect + rng.normal(size=1800))
    keys = dataset_of(frame).known_by
    assert keys
    for name in keys:
        assert name not in dataset_of(frame, increasing=name).known_by


def test_a_sum_over_a_log_is_no_multiple_of_a_constrained_input():
    rng, usual = np.random.default_rng(0), "usual amount per 90 days"
    days = [date(2020, 1, 1) + timedelta(int(day)) for day in rng.integers(500, size=2000)]
    log = pl.DataFrame(
        {"id": rng.integers(100, size=2000), "day": days, "amount": rng.random(2000)}
    )
    options = Options(target="amount", per="id", time="day", horizon="90d")
    free, constrained = (
        log_dataset(log, own, Workers("cpu"))
        for own in (options, replace(options, decreasing=usual))
    )
    assert free.schema.names[free.unit.variable] == usual
    assert (constrained.unit, constrained.schema.constraints) == (None, {"decreasing": [usual]})


@pytest.mark.quick
def test_no_check_sets_a_constrained_column_aside():
    frame = loans(300).with_columns(row=pl.int_range(300), twice=2 * pl.col("y"))
    assert {"row", "twice"}.isdisjoint(dataset_of(frame).schema.names)
    kept = dataset_of(frame, increasing=["row", "twice"])
    assert kept.schema.constraints == {"increasing": ["row", "twice"]}
    assert "twice" in kept.suspects


@pytest.mark.quick
@pytest.mark.parametrize("cells", [[True, False, None], ["Yes", "no", "n/a"], ["Y", "N", "N"]])
def test_yes_is_more_than_no(cells):
    dataset = dataset_of(loans(300).with_columns(late=pl.Series(cells * 100)), increasing="late")
    place = dataset.schema.names.index("late")
    assert dataset.sample.rows.values[:2, place].tolist() == [1, 0]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"increasing": "dept"}, "Did you mean 'debt'"),
        ({"increasing": "y"}, "--increasing y names the target"),
        ({"increasing": "debt", "decreasing": "DEBT"}, "cannot be both"),
        ({"decreasing": "region"}, "read as category, which has no order"),
        ({"increasing": "late", "kind": {"late": "category"}}, "has no order"),
        ({"increasing": "region", "kind": {"region": "text"}}, "read as text, which has no order"),
        ({"increasing": "debt", "ignore": "debt"}, "would not use .you asked to ignore it"),
        ({"increasing": "debt", "weight": "debt"}, "would not use .it weights the rows"),
        ({"increasing": "debt", "group": "debt"}, "would not use .it groups the rows"),
        ({"increasing": "same"}, "would not use"),
        ({"increasing": "debt", "target": "region"}, "'region' has 3 classes"),
        ({"increasing": {"debt": 1}}, "takes the names of columns"),
        ({"decreasing": [0]}, "not a value of type int"),
    ],
)
def test_what_cannot_be_guaranteed_is_refused(options, message):
    with pytest.raises(neurotab.NeurotabError, match=message):
        train(loans(200).with_columns(same=1), **options)


@pytest.mark.quick
def test_thresholds_give_back_a_number_from_the_share_of_each_bin_that_it_passes():
    knots = np.array([-1.0, 0.0, 2.0, 6.0], np.float32)
    head = Head(link="thresholds", loss="binned", outputs=3, knots=knots)
    logits = np.array([[30.0, np.log(3), -30.0]])  # all of the first, and ¾ of the second
    loss = row_measure(np, "binned", head.link, logits, np.array([1.5]), head.constants)
    np.testing.assert_allclose(head.decode(np, logits), [[1.5]])
    np.testing.assert_allclose(loss, -(0.75 * np.log(0.75) + 0.25 * np.log(0.25)) / 3)
