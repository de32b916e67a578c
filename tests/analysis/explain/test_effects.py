"""Effects count only rows that can exist, and stand beside what was observed."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import neurotab
from neurotab.report.html import report_page
from neurotab.report.html.figures import effect_views
from neurotab.report.terminal.drivers import show_drivers
from neurotab.report.terminal.page import Page
from tests.helpers.formulas import model_of, two_classes

ROWS = 3000


@pytest.fixture
def rng():
    return np.random.default_rng([5, 3])


def effect_of(model, column):
    return next(effect for effect in model.drivers.effects if effect.column == column)


def printed(model):
    show_drivers(page := Page(), model.drivers, model)
    return " ".join(page.text().split())


def test_a_number_is_not_tried_in_rows_that_cannot_have_it(rng):
    seats = rng.uniform(0, 10, ROWS)
    bill = seats + rng.normal(0, 0.4, ROWS)

    def logit(values):  # wild only where no row lies
        return 4 - 1.2 * values[:, 0] + 30 * (np.abs(values[:, 1] - values[:, 0]) > 3)

    left = logit(np.column_stack([seats, bill])) + rng.logistic(size=ROWS) > 0
    model = model_of({"seats": seats, "bill": bill, "y": left * 1}, two_classes(logit))

    effect = effect_of(model, "seats")
    places = np.array(effect.positions)
    np.testing.assert_allclose(effect.predicted["1"], 1 / (1 + np.exp(1.2 * places - 4)), atol=0.02)
    assert np.ptp(effect_of(model, "bill").predicted["1"]) < 0.01
    nearest = np.abs(seats[:, None] - places).argmin(axis=1)
    assert effect.rows == tuple(np.bincount(nearest))
    assert effect.observed["1"] == pytest.approx(np.bincount(nearest, left) / effect.rows)
    assert not np.isin(places, seats).any()


def test_a_category_is_not_tried_in_rows_that_cannot_have_it(rng):
    tier = rng.choice(["basic", "gold", "trial"], ROWS, p=[0.5, 0.3, 0.2])
    fee = np.where(tier == "trial", 0, rng.uniform(20, 60, ROWS) + 10 * (tier == "gold"))

    def predict(values):
        tiers, fees = levels[values[:, 0].astype(int)], values[:, 1]
        is_impossible = (tiers == "trial") != (fees < 10)
        return (fees + 25 * (tiers == "gold") + 1000 * is_impossible)[:, None]

    cells = {"tier": tier, "fee": fee, "y": fee + 25 * (tier == "gold") + rng.normal(0, 9, ROWS)}
    levels = np.array(model_of(cells).schema.variables[0].levels)
    model = model_of(cells, predict)

    effect = effect_of(model, "tier")
    basic, gold, trial = effect.predicted["y"]
    assert effect.labels == ("basic", "gold", "trial")
    # Gold's higher fees are no part of its effect, but they are of what is observed.
    assert (gold - basic, trial) == pytest.approx((25, 0), abs=1e-3)
    assert effect.observed["y"] == pytest.approx(
        [cells["y"][tier == t].mean() for t in effect.labels]
    )
    assert max(effect_of(model, "fee").predicted["y"]) < 100


def test_observed_outcomes_are_weighted_and_shown_in_every_view(rng):
    flag, x, weights = rng.integers(0, 2, 400), rng.normal(size=400), rng.uniform(1, 5, 400)
    y = 50 * flag + 20 * x + rng.normal(0, 20, 400)
    cells = {"flag": flag, "x": x, "w": weights, "y": y}
    model = model_of(cells, lambda values: values @ [[50.0], [20.0]], weight="w")

    effect = effect_of(model, "flag")
    expected = np.average(y[flag == 1], weights=weights[flag == 1])
    assert effect.observed["y"][1] == pytest.approx(expected)
    assert np.diff(effect.predicted["y"]) == pytest.approx(50)
    bars, chart = effect_views([effect, effect_of(model, "x")], model.schema, model.target)
    assert bars.rows[1][1].endswith(f"({expected:.2f})") and f"{expected:.2f}" in printed(model)
    assert [series.name for series in chart.series] == ["Effect", "Observed"]
    assert "observed" in model.drivers.to_dict()["effects"][0]


def test_the_axis_of_any_kind_that_counts_days_shows_dates(rng):
    days = rng.choice([18262, 18300, 18350, 18400], 400)  # from 2020-01-01 to 2020-05-18
    cells = {"opened": days.astype("datetime64[D]"), "y": days + rng.normal(0, 30, 400)}
    model = model_of(cells, lambda values: values)

    effect = replace(effect_of(model, "opened"), kind="fiscal week")
    (chart,) = effect_views([effect], model.schema, model.target)
    assert chart.x.ticks == ((18262, "2020-01-01"), (18400, "2020-05-18"))


def test_nothing_is_shown_of_under_five_rows_or_of_one_subject(rng):
    jobs = ["clerk"] * 150 + ["cook"] * 138 + ["judge"] * 4 + ["mayor"] * 8
    grade = np.r_[[77.0] * 4, rng.integers(1, 4, 296)]
    who = [*range(292), *[999] * 8]
    y = 9 * grade.clip(0, 4) + 20 * (np.array(jobs) == "cook") + rng.normal(0, 8, 300)
    cells = pl.DataFrame({"job": jobs, "grade": grade, "who": who, "y": y})
    cook = model_of(cells, group="who").schema.variables[0].levels.index("cook")

    def predict(values):
        return 20 * (values[:, :1] == cook) + 9 * values[:, 1:2].clip(0, 4)

    model = model_of(cells, predict, group="who")
    assert effect_of(model, "job").labels == ("clerk", "cook")
    assert effect_of(model, "grade").positions == (1, 2, 3)


def test_the_curves_of_format_1_say_what_they_are():
    old = neurotab.load(
        Path(__file__).parents[2] / "model" / "format-1" / "multiclass.ntab"
    ).trained
    for text in (printed(old), report_page(old), old.drivers.to_dict()["effects_note"]):
        assert "if every row had the same value" in text and "cannot exist" in text
        assert "Observed" not in text
