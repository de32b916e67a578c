"""Adverse reasons, on models whose formula says which way each column counts."""

import asyncio
import inspect
import io

import httpx
import numpy as np
import polars as pl
import pytest

import neurotab
from neurotab.api.predicting import PredictKeywords
from neurotab.serve.routes import create_app
from tests.helpers.formulas import model_of, normal_columns, two_classes

# `x0` and `x1` raise the score, `x2` lowers it, and `x3` does nothing.
SLOPES = np.array([1.0, 0.5, -2.0, 0.0])
ROWS = [
    dict(zip(("x0", "x1", "x2", "x3"), cells, strict=True))
    for cells in [(1.5, 1.0, 1.5, 2.0), (-1.5, -1.0, 1.5, 2.0), (1.5, 1.0, -1.5, 2.0)]
]
RAISING, LOWERING = [["x0", "x1"], [], ["x2", "x0", "x1"]], [["x2"], ["x2", "x0", "x1"], []]


def grades(values):
    """Of `a`, `b` and `c`, a higher score favours the later ones."""
    odds = np.exp((values @ SLOPES)[:, None] * [-0.3, 0, 0.3])
    return odds / odds.sum(axis=1, keepdims=True)


@pytest.fixture(scope="module")
def models():
    rng = np.random.default_rng(0)
    x, cells = normal_columns(rng, 300, 4)
    kinds = {
        "two": (rng.choice(["no", "yes"], 300), two_classes(lambda values: values @ SLOPES)),
        "number": (x @ SLOPES + rng.normal(size=300), lambda values: (values @ SLOPES)[:, None]),
        "many": (rng.choice(["a", "b", "c"], 300), grades),
    }
    return {k: neurotab.Model(model_of(cells | {"y": y}, f)) for k, (y, f) in kinds.items()}


def named(rows):
    """The column of each reason. Blanks may only follow the reasons."""
    reasons = [[cell for key, cell in row.items() if key.startswith("reason_")] for row in rows]
    assert all(own == sorted(own, key=lambda cell: cell is None) for own in reasons)
    return [[cell.split()[0] for cell in own if cell] for own in reasons]


@pytest.mark.parametrize(
    ("kind", "outcome", "expected"),
    [
        ("two", None, RAISING),
        ("two", "YES", RAISING),
        ("two", "no", LOWERING),
        ("two", False, LOWERING),
        ("number", None, RAISING),
        ("number", "low", LOWERING),
        ("many", "c", RAISING),
        ("many", ["b", "c"], RAISING),
        ("many", "a", LOWERING),
    ],
)
def test_only_what_counts_against_a_row_is_listed(models, kind, outcome, expected):
    for data in (ROWS, pl.DataFrame(ROWS)):
        scored = models[kind].predict(data, adverse=True, adverse_outcome=outcome)
        scored = scored if data is ROWS else scored.to_dicts()
        assert named(scored) == expected
        assert list(scored[0])[-1] == "reason_4"


def test_a_strong_favourable_reason_takes_no_place(models):
    assert named(models["two"].predict(ROWS[:1], explain=1)) == [["x2"]]
    assert named(models["two"].predict(ROWS[:1], explain=1, adverse=True)) == [["x0"]]


def test_the_reasons_for_several_classes_add_up_to_their_probability(models):
    trained, values = models["many"].trained, pl.DataFrame(ROWS).to_numpy()
    found = trained.contributions(values, pooled=(1, 2))
    np.testing.assert_allclose(found.base + found.contributions.sum(1), 1 - grades(values)[:, 0])


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("many", {"adverse": True}, "only you can say"),
        ("many", {"adverse_outcome": "d"}, "has no class 'd'"),
        ("two", {"adverse_outcome": ["yes", "no"]}, "every class"),
        ("two", {"adverse": "no"}, "use --adverse-outcome"),
        ("number", {"adverse_outcome": 3}, "'high' or 'low'"),
    ],
)
def test_an_unclear_outcome_is_refused(models, kind, options, message):
    with pytest.raises(neurotab.OptionError, match=message):
        models[kind].predict(ROWS, **options)


def test_the_command_says_which_outcome_it_took_as_the_bad_one(models, cli, write, monkeypatch):
    monkeypatch.setattr(neurotab, "load", models.get)
    path = write(pl.DataFrame(ROWS))
    for options, expected, note in [
        (["--adverse"], RAISING, "good outcome, pass --adverse-outcome no"),
        (["--adverse-outcome", "no"], LOWERING, "points to 'no'"),
    ]:
        ran = cli("predict", "two", path, *options)
        assert named(pl.read_csv(io.StringIO(ran.out)).to_dicts()) == expected
        assert note in " ".join(ran.err.split())


def test_the_service_gives_adverse_reasons(models):
    async def post(query):
        transport = httpx.ASGITransport(create_app(models["many"].trained))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return await client.post(f"/predict?{query}", json=ROWS)

    answer = asyncio.run(post("adverse_outcome=b&adverse_outcome=c"))
    assert answer.json() == models["many"].predict(ROWS, adverse_outcome=["b", "c"])
    refused = asyncio.run(post("adverse=true"))
    assert refused.status_code == 422
    assert "Give adverse_outcome" in refused.text


def test_people_and_type_checkers_see_the_same_keywords():
    keywords = set(PredictKeywords.__annotations__)
    assert (
        inspect.signature(neurotab.Model.predict).parameters.keys() == {"self", "data"} | keywords
    )
    assert inspect.signature(neurotab.Model.write_predictions).parameters.keys() > keywords
    assert all(f"{name}: " in neurotab.Model.predict.__doc__ for name in keywords)
