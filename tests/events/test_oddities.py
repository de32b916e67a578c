"""Logs that read without an error, and would still mislead."""

import re
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from neurotab import NeurotabError
from neurotab.events.subjects import rows_of_log
from neurotab.table import read_batches
from tests.helpers.logs import END, ORDERS, dataset, day, derived, until

WHO, WHEN = pl.col("customer_id"), pl.col("date")
PEOPLE = ORDERS.select(WHO.unique().sort())


@pytest.fixture(scope="module")
def shop():
    return dataset().derivation


def said(found, kind):
    return " ".join(finding.message for finding in found.findings if finding.kind == kind)


def monthly_payments():
    random = np.random.default_rng(0)
    rows = [
        (who, date(2023 + month // 12, month % 12 + 1, 1 + who % 28))
        for who, start in enumerate(random.integers(0, 20, 300))
        for month in range(start, min(start + random.geometric(0.06), 24))
    ]
    return pl.DataFrame(rows, ["customer_id", "date"], orient="row")


@pytest.mark.parametrize("null", [date(1970, 1, 1), date(1900, 1, 1)], ids=str)
def test_a_date_that_stands_for_unknown_is_no_first_event(shop, null):
    log = pl.concat([ORDERS, ORDERS.tail(3).with_columns(date=null)])
    rows, notes = derived(shop, log)
    assert rows.equals(derived(shop, ORDERS)[0]) and "Left out 3 events" in notes
    assert dataset(log).table.cells.equals(dataset().table.cells)


def test_a_stray_date_in_the_future_is_called_one_and_costs_no_history(shop):
    rows, notes = derived(shop, pl.concat([ORDERS, ORDERS.tail(1).with_columns(date=day(30_000))]))
    assert rows.equals(derived(shop, ORDERS)[0])
    assert "stray date" in notes and "0%" not in notes


@pytest.mark.parametrize(("old", "new"), [("00{}", "{}"), ("c{}", "C{}")])
def test_an_id_that_is_written_in_two_ways_is_named(shop, old, new):
    is_new = WHEN.gt(day(600))
    ids = pl.when(is_new).then(pl.format(new, WHO)).otherwise(pl.format(old, WHO))
    both = ORDERS.group_by(WHO).agg(n=is_new.n_unique()).filter(n=2)
    assert f"writes {len(both)} ids" in derived(shop, ORDERS.with_columns(ids))[1]
    assert not derived(shop, ORDERS.with_columns(pl.format(old, WHO)))[1]


@pytest.mark.parametrize("days", [90, 180])
def test_a_log_of_current_customers_only_is_named(days):
    current = ORDERS.filter(WHEN.max().over(WHO) > END - timedelta(days))
    first = current.group_by(WHO).agg(WHEN.max())["date"].min()
    assert f"on or after {first}" in said(dataset(current), "cut_off")


def test_a_shop_that_nobody_leaves_is_not_taken_for_one_of_current_customers():
    random = np.random.default_rng(0)
    log = ORDERS.with_columns(customer_id=random.integers(0, 300, len(ORDERS)))
    assert not dataset(log, target="amount", horizon="30d").findings


def test_a_horizon_that_just_misses_a_monthly_payment_is_named_with_one_that_does_not():
    message = said(dataset(monthly_payments(), horizon="1m"), "horizon")
    better = re.search(r"--horizon (\d+d)", message)[1]
    assert better == "35d" and not dataset(monthly_payments(), horizon=better).findings
    assert not dataset(horizon="30d").findings


def test_a_label_that_the_log_repeats_is_no_event():
    gone = WHEN.max().over(WHO) < day(600)
    log = ORDERS.with_columns(left=pl.when(gone).then(pl.lit("yes")).otherwise(pl.lit("no")))
    for target in ("left", "left=yes"):
        with pytest.raises(NeurotabError, match=r"label.*--join"):
            dataset(log, target)


def test_an_id_for_all_guests_is_named_but_not_quoted():
    is_guest = pl.int_range(pl.len()) % 5 == 0
    log = ORDERS.with_columns(customer_id=pl.when(is_guest).then(424_242).otherwise(WHO))
    message = said(dataset(log), "placeholder")
    assert "--missing customer_id=ID" in message and "424" not in message
    assert not dataset(log, missing={"customer_id": 424_242}).findings


def test_a_wild_or_blank_amount_in_a_sum_is_named():
    odd = ORDERS.head(3).with_columns(amount=pl.Series([987_654.0, None, None]))
    found = dataset(pl.concat([ORDERS, odd]), "amount")
    assert "largest 'amount'" in said(found, "wild_target") and "987" not in str(found.findings)
    assert "as 0 in 2 events" in " ".join(found.notes)
    assert not dataset(target="amount").findings


def test_a_joined_table_that_lacks_many_subjects_is_named(shop):
    people = PEOPLE.with_columns(plan=WHO % 3)
    active = derived(shop, ORDERS)[0]
    absent = f"no row for {len(active.filter(WHO % 2 == 1))} of the {len(active)} active"
    assert absent in derived(shop, ORDERS, join=people.filter(WHO % 2 == 0))[1]
    assert "no row for" in " ".join(dataset(join=people.filter(WHO % 2 == 0)).notes)
    assert not derived(shop, ORDERS, join=people)[1]


def test_joined_codes_that_hardly_two_subjects_share_are_set_aside():
    codes = np.random.default_rng(0).integers(10_000, 20_000, len(PEOPLE))
    assert not dataset(join=PEOPLE.with_columns(zip_code=codes)).derivation.joined


def test_a_value_that_the_model_looks_for_and_the_log_has_renamed_is_named():
    found = dataset(kind={"share of events with channel = app": "number"})

    def notes(log):
        batches = read_batches(log)
        rows = rows_of_log(found.derivation, found.schema, batches, None, None, with_outcomes=False)
        return " ".join(next(rows).notes)

    assert "is 'app'" in notes(ORDERS.with_columns(pl.col("channel").replace("app", "mobile")))
    assert not notes(ORDERS)


@pytest.mark.parametrize("days", [12, 20, 30, 45, 70])
def test_the_horizon_that_a_short_log_is_offered_has_enough_subjects(days):
    log = until(day(days))
    with pytest.raises(NeurotabError, match="too short") as refusal:
        dataset(log)
    if offer := re.search(r"--horizon (\d+d)", str(refusal.value)):
        assert dataset(log, horizon=offer[1]).timeline.earlier.any()
    else:
        assert days < 70 and "larger log" in str(refusal.value)


def test_a_log_with_nothing_to_learn_is_refused_with_the_option_at_fault():
    with pytest.raises(NeurotabError, match="longer --active"):
        dataset(ORDERS.filter(WHO % 4 == 0), active="1d")
    with pytest.raises(NeurotabError, match="'order' the right --per"):
        dataset(ORDERS.with_row_index("order"), per="order")
