"""Quarters that flatter a new model, and what must not change when a model is replaced."""

import numpy as np
import polars as pl
import pytest

import neurotab

ROW, LATE = pl.int_range(pl.len()), pl.col("late") == "yes"
pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")


def loans(seed, rows=1500):
    rng = np.random.default_rng(seed)
    debt, income, spend = rng.normal(size=(3, rows))
    is_late = rng.logistic(size=rows) < debt - 1.4 * income + 0.9 * spend - 1
    cells = {"debt": 50 + 10 * debt, "income": 50 + 10 * income, "spend": 50 + 10 * spend}
    return pl.DataFrame(cells | {"late": np.where(is_late, "yes", "no")})


FIRST, SECOND = loans(0), loans(1)


@pytest.fixture(scope="module")
def old():
    return neurotab.train(FIRST, target="late", effort="fast")


def problems(model, *tables):
    found = neurotab.retrain(model, list(tables), force=True).replacement
    return [(problem.kind, *problem.columns) for problem in found.problems]


FAULTS = {
    "new_leak": (pl.when(LATE).then(pl.col("spend") + 60).otherwise("spend"), "spend"),
    "stuck_column": (pl.lit(55.0), "debt"),
    "lost_effect": (pl.col("debt").shuffle(0), "debt"),
}


@pytest.mark.parametrize("kind", FAULTS)
def test_a_spoilt_column_is_named(kind, old):
    cells, column = FAULTS[kind]
    assert problems(old, FIRST, SECOND.with_columns(cells.alias(column))) == [(kind, column)]


def test_a_column_that_merely_varies_less_is_not_taken_for_a_shuffled_one(old):
    narrow = loans(2, 6000).filter(pl.col("debt").is_between(46, 54))[:1500]
    assert problems(old, FIRST, narrow) == []


def test_a_rate_may_stand_still_for_a_quarter():
    def quarter(seed, rates):
        table = loans(seed).with_columns(rate=pl.Series(np.resize(rates, 1500)))
        is_late = LATE | (pl.col("rate") / 10 > (ROW % 97) / 97)
        return table.with_columns(late=is_late)

    first = quarter(0, np.arange(8) + 0.5)
    model = neurotab.train(first, target="late", effort="fast")
    assert "rate" in [each.column for each in model.trained.drivers.importances if each.is_clear]
    assert problems(model, first, quarter(1, [3.5])) == []


@pytest.mark.parametrize("spelling", [LATE.cast(pl.Int8), LATE], ids=["digits", "flags"])
def test_outputs_keep_their_names_however_the_new_rows_spell_the_classes(spelling, old):
    respelt = [table.with_columns(spelling) for table in (FIRST, SECOND)]
    for tables in (respelt, [FIRST, respelt[1]]):
        new, row = neurotab.retrain(old, tables), {"debt": 90, "income": 20, "spend": 50}
        assert list(new.predict(row)) == list(old.predict(row))
        assert new.predict(row)["prediction"] == "yes"
        assert not any("class" in change.message for change in new.replacement.changes)


def test_an_error_does_not_advise_an_option_that_retrain_lacks(old):
    pending = SECOND.with_columns(late=pl.when(ROW % 3 == 0).then(pl.lit("open")).otherwise("late"))
    with pytest.raises(neurotab.TableError, match=r"--task multiclass.* use train"):
        neurotab.retrain(old, [FIRST, pending])


def test_a_test_table_that_was_trained_on_does_not_stop_the_comparison(old):
    found = neurotab.retrain(old, [FIRST, SECOND], test=SECOND).replacement.comparison
    assert found.fair_rows == len(SECOND) and "test table" in found.notes[0]
