from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from neurotab.analysis.explain import shapley, walks
from neurotab.analysis.explain.shapley import shapley_values
from neurotab.analysis.explain.walks import Walks, make_walker
from neurotab.base.privacy import OwnedRows
from neurotab.features.combinations import Combination, fit_combinations
from neurotab.features.encoder import fit_encoder
from neurotab.features.preparation import ColumnSteps
from neurotab.features.ratios import Ratio, Ratios
from neurotab.network.head import Head
from neurotab.network.initialisation import Member, initialise
from neurotab.network.library import load_recipe
from neurotab.network.pack import Pack
from neurotab.predictor.predictor import Part, Predictor, Strangers, Unit, fingerprints
from neurotab.predictor.trend import Trend
from tests.analysis.explain.test_reasons import by_definition, shapley_of
from tests.helpers.formulas import dataset_of

ROWS, ORIGINS = 300, 16


@cache
def dataset(target, numbers=6, **options):
    rng = np.random.default_rng(0)
    cells = {f"x{place}": rng.normal(size=ROWS).round(2) for place in range(numbers)}
    cells["x1"][::5] = np.nan
    cells["x2"] = rng.choice([0.0, 0.0, 0.0, 1.5, 4.0], ROWS)
    cells["plan"] = rng.choice(["basic", "gold", "silver"], ROWS)
    cells["town"] = rng.choice([f"town {number}" for number in range(70)], ROWS)
    cells["day"] = np.datetime64("2020-01-01") + rng.integers(900, size=ROWS)
    labels = {"number": rng.gamma(2, size=ROWS), "two": rng.choice(["a", "b"], ROWS)}
    cells["y"] = labels.get(target, rng.choice(["a", "b", "c"], ROWS))
    data = dataset_of(cells, time="none", kind={"town": "category"}, **options)
    assert len(data.schema.used) == numbers + 3
    return data


def untrained(data, members=(3, 3), places=None, gaps="flag", noise=0.05, joined=False):
    """A pack with ramps and a skip connection and one with waves, whose weights are random."""
    rng, rows = np.random.default_rng(0), data.sample.rows
    encoders, parts = [], []
    for index, (name, count) in enumerate(
        zip(("default-sharp", "default-wavy"), members, strict=False)
    ):
        recipe = load_recipe(name)
        inputs = recipe.inputs.model_copy(update={"columns": {"x1": ColumnSteps(gaps=gaps)}})
        ratios = Ratios.fit([Ratio(0, 3, True)], rows.values) if joined else None
        fitted = fit_encoder(rows, data.schema, data.target, inputs, places=places, ratios=ratios)
        if joined:
            found = [
                Combination((2, place_of(data, "plan")), (10.0, 1.0)),
                Combination((4,), (1.0,)),
            ]
            owned = OwnedRows(rows.values, data.subjects)
            fitted = fitted.with_combinations(fit_combinations(rows, owned, found, [None], 7))
        encoder = fitted.encoder
        loss = ("binned", "poisson")[index] if data.target.task == "regression" else "auto"
        head = Head.fit(data.target, rows.truth, loss, monotone=bool(encoder.constrained))
        sample = encoder.encode(np, rows.values)
        starts = [Member(recipe, rng.random(ROWS) < 0.8, sample, rng) for _ in range(count)]
        classes = len(data.target.classes)
        parameters = initialise(
            starts,
            np.eye(classes)[rows.truth.astype(int)]
            if classes > 2
            else head.scale(rows.truth)[:, None],
            numbers=encoder.embeddable,
            head=head,
            constrained=encoder.constrained,
        )
        # Gates and output layers start at zero, which would hide any difference.
        shaken = parameters.trainable.map(
            lambda w: w + rng.normal(0, noise, w.shape).astype(w.dtype)
        )
        weights = replace(parameters, trainable=shaken).merge()
        encoders.append(encoder)
        pack = Pack(recipe=recipe, head=head, weights=weights)
        parts.append(Part(pack=pack, encoder=index, share=(0.7, 0.3)[index]))
    return Predictor(
        encoders=tuple(encoders), parts=tuple(parts), calibration=data.plain_calibration
    )


def place_of(data, name):
    return data.schema.slices[data.schema.names.index(name)].start


def with_trend(data):
    day, values = place_of(data, "day"), data.sample.rows.values
    trend = Trend(
        variable=day,
        moved=np.isin(np.arange(values.shape[1]), [day, place_of(data, "x3")]) * 1.0,
        last=float(np.median(values[:, day])),
        period=7.0,
        growth=np.array([0.01]),
        shift=np.array([0.2]),
        reach=300.0,
    )
    return replace(untrained(data), trend=trend)


def with_strangers(data):
    keys, values = np.array([place_of(data, "town")]), data.sample.rows.values
    known = np.unique(fingerprints(np, values[::8], keys))
    strangers = Strangers(
        predictor=untrained(data, (1,), places=range(keys[0])),
        variables=np.arange(values.shape[1]),
        keys=keys,
        known=known,
    )
    return replace(untrained(data), strangers=strangers)


CASES = {
    "two classes": (lambda: dataset("two"), untrained),
    "three classes": (lambda: dataset("three"), untrained),
    "a number": (lambda: dataset("number"), untrained),
    "one network": (lambda: dataset("two"), lambda data: untrained(data, (1,))),
    "packs of unlike sizes": (lambda: dataset("two"), lambda data: untrained(data, (2, 3))),
    "some numbers embedded": (lambda: dataset("two", 70), lambda data: untrained(data, (2, 2))),
    "some inputs left out": (lambda: dataset("two"), lambda d: untrained(d, places=[7, 2, 0])),
    "monotone": (lambda: dataset("number", increasing=("x0",), decreasing=("x1",)), untrained),
    "imputed": (lambda: dataset("two"), lambda data: untrained(data, gaps="mice")),
    "some imputed": (
        lambda: dataset("two"),
        lambda data: untrained(data, places=[0, 1, 3, 6], gaps="mice"),
    ),
    "pairs and ratios": (lambda: dataset("two"), lambda data: untrained(data, joined=True)),
    "a trend": (lambda: dataset("number"), with_trend),
    "a unit": (
        lambda: dataset("number"),
        lambda data: replace(untrained(data), unit=Unit(variable=2, cushion=0.5)),
    ),
    "strangers": (lambda: dataset("two"), with_strangers),
}


@cache
def case(name):
    """The schema, the predictor, some rows and a background. The last row is in both."""
    make_data, make_predictor = CASES[name]
    data = make_data()
    values = data.sample.rows.values
    return data.schema, make_predictor(data), values[:12], values[11 : 11 + ORIGINS]


def team_of(predictor, team):
    parts = (replace(p, pack=p.pack.member(team % p.pack.members)) for p in predictor.parts)
    return replace(predictor, parts=tuple(parts))


def explain(name, rows=None, outputs=None, **options):
    schema, predictor, values, background = case(name)
    rows = values if rows is None else rows
    return shapley_values(
        predictor.predict,
        schema,
        rows,
        background,
        np.zeros(len(rows), int) if outputs is None else outputs,
        walker=lambda: make_walker(predictor, schema, background),
        **options,
    )


@pytest.mark.parametrize("name", CASES)
def test_each_move_gets_the_answer_that_its_mixed_row_would(name, monkeypatch):
    monkeypatch.setattr(walks, "_CELLS_AT_ONCE", 200)
    schema, predictor, values, background = case(name)
    rng, count = np.random.default_rng(1), 40
    rows, origins = rng.integers(len(values), size=count), rng.integers(ORIGINS, size=count)
    rows[0], origins[0] = len(values) - 1, 0  # a walk with no move
    orders = rng.random((count, len(schema.used))).argsort(axis=1)
    differs = shapley._differs(schema, values, background)
    laid, given = Walks.lay_out(rows, origins, orders, differs)
    mixed = []
    for walk, column in zip(given[laid.walk], laid.column, strict=True):
        done = orders[walk, : orders[walk].tolist().index(column) + 1]
        mixed.append(
            np.where(np.isin(schema.owners, done), values[rows[walk]], background[origins[walk]])
        )
    assert len(mixed) == differs[rows, origins].sum()

    walker = make_walker(predictor, schema, background)
    score = walker.towards(values)
    for team in range(walker.teams):
        expected = team_of(predictor, team).predict(np.vstack([background, mixed]))
        assert np.ptp(expected[:, 0]) > 0.01
        np.testing.assert_allclose(score(team, laid), expected, rtol=2e-5, atol=2e-5)


@pytest.mark.parametrize("name", CASES)
def test_contributions_add_up_and_a_row_gets_the_same_alone(name):
    _, predictor, values, _ = case(name)
    base, found = explain(name)
    np.testing.assert_allclose(
        base + found.sum(axis=1), predictor.predict(values)[:, 0], rtol=1e-12
    )
    _, alone = explain(name, values[3:4])
    np.testing.assert_allclose(alone[0], found[3], atol=1e-4 * np.abs(found[3]).max())


@pytest.mark.parametrize("name", ["two classes", "a number", "one network", "a trend", "strangers"])
def test_the_error_is_a_small_share_of_a_rows_largest_contribution(name):
    _, predictor, values, background = case(name)
    expected = np.array(
        [by_definition(lambda x: predictor.predict(x)[:, 0], r, background) for r in values[:3]]
    )
    errors = (explain(name, values[:3])[1] - expected) / np.abs(expected).max(axis=1, keepdims=True)
    assert np.sqrt(np.mean(errors**2)) < 0.035


@pytest.mark.parametrize("target", ["two", "number"])
def test_the_error_is_as_small_on_a_narrow_table(target):
    data = dataset(target, 3)
    schema, predictor, values = data.schema, untrained(data, (5, 5)), data.sample.rows.values
    rows, background = values[:20], values[-ORIGINS:]
    _, found = shapley_values(
        predictor.predict,
        schema,
        rows,
        background,
        np.zeros(len(rows), int),
        walker=lambda: make_walker(predictor, schema, background),
    )
    expected = np.array(
        [by_definition(lambda x: predictor.predict(x)[:, 0], row, background) for row in rows]
    )
    errors = (found - expected) / np.abs(expected).max(axis=1, keepdims=True)
    assert np.sqrt(np.mean(errors**2)) < 0.035


def test_pooled_classes_get_what_the_remaining_class_loses():
    _, pooled = explain("three classes", outputs=np.tile([1, 2], (12, 1)))
    np.testing.assert_allclose(pooled, -explain("three classes")[1], atol=1e-9)


def test_a_monotone_column_past_the_whole_background_never_pulls_the_other_way():
    schema, _, values, _ = case("monotone")
    rising = schema.names.index("x0")
    rows = values.copy()
    rows[:, rising] = 5.0
    assert (explain("monotone", rows)[1][:, rising] > 0).all()


def test_a_column_that_no_network_reads_gets_nothing():
    _, found = explain("some inputs left out")
    assert np.abs(np.delete(found, [0, 2, 7], axis=1)).max() < 1e-6 < np.abs(found).max()


def test_a_wild_number_neither_warns_nor_touches_the_other_rows():
    rows = case("two classes")[2].copy()
    rows[0, :2] = 1e308, -1e308
    _, found = explain("two classes", rows)
    assert np.isfinite(found).all()
    np.testing.assert_allclose(found[1:], explain("two classes")[1][1:], atol=1e-6)


def test_progress_can_stop_the_work(monkeypatch):
    monkeypatch.setattr(shapley, "_MOST_ROWS_AT_ONCE", 1)
    monkeypatch.setattr(shapley, "core_count", lambda: 1)

    def leave(_stage, share):
        if share:
            raise KeyboardInterrupt(share)

    with pytest.raises(KeyboardInterrupt, match=r"0\.66"):
        explain("one network", progress=leave)


def test_only_rows_whose_walks_disagree_get_more_of_them():
    rng, scored = np.random.default_rng(0), []
    rows, background = rng.normal(size=(1, 12)), rng.normal(size=(ORIGINS, 12))

    def rows_scored(formula):
        scored.clear()
        shapley_of(
            lambda x: scored.append(len(x)) or formula(x)[:, None],
            rows,
            background,
            np.zeros(1, int),
        )
        return sum(scored)

    one_round = 2 * ORIGINS * 12
    assert one_round < rows_scored(lambda x: x.sum(axis=1)) < 1.1 * one_round
    assert rows_scored(lambda x: np.sin(x.sum(axis=1))) > 10 * one_round


def test_a_row_that_equals_every_background_row_has_no_contributions():
    schema, predictor, values, _ = case("a trend")
    background = values[[0, 0]]
    _, found = shapley_values(
        predictor.predict,
        schema,
        values[:1],
        background,
        np.zeros(1, int),
        walker=lambda: make_walker(predictor, schema, background),
    )
    assert not found.any()
