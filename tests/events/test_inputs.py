"""Inputs see no later event, and outcomes and inputs equal plain loops."""

import math
import statistics
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neurotab.events import log as logs
from neurotab.events.derivation import Amount, Category, Derivation
from neurotab.events.log import Layout, read_log
from neurotab.events.outcome import Outcome
from neurotab.events.subjects import subject_table
from neurotab.table import read_table
from neurotab.table.kinds.date import DateColumn
from neurotab.table.kinds.number import NumberColumn

pytestmark = pytest.mark.quick

AS_OF, HORIZON, ACTIVE = 40, 7, 14
KINDS = ("sale", "visit", "cancel")
EVERYTHING = Derivation(
    layout=Layout(
        per="who",
        time=DateColumn(name="when"),
        numbers=(NumberColumn(name="paid"), NumberColumn(name="items")),
        labels=("kind", "order"),
    ),
    outcome=Outcome(kind="inactive"),
    horizon=HORIZON,
    active=ACTIVE,
    first_day=0,
    last_day=AS_OF,
    amounts=(Amount(name="paid", leads=True, has_refunds=True), Amount(name="items")),
    categories=(Category(name="kind", levels=KINDS, shares=KINDS),),
    order="order",
    has_busy_days=True,
    has_years=True,
)


def events(first, last):
    event = st.fixed_dictionaries(
        {
            "who": st.sampled_from("abcde"),
            "day": st.integers(first, last),
            "second": st.sampled_from([0, 1, 43_200, 86_399]),
            "paid": st.none() | st.integers(-2000, 9000).map(lambda cents: cents / 100),
            "items": st.integers(1, 5),
            "kind": st.sampled_from([*KINDS, "new", None]),
            "order": st.integers(0, 9),
        }
    )
    return st.lists(event, max_size=25)


REGULAR = {"who": "a", "day": 39, "second": 0, "paid": 1.0, "items": 1, "kind": "sale", "order": 1}


def rows(log, outcome=None):
    frame = pl.DataFrame([*log, REGULAR], infer_schema_length=None)
    when = pl.from_epoch(pl.col("day") * 86_400 + pl.col("second"))
    log = read_log([read_table(frame.with_columns(when=when))], EVERYTHING.layout, "stop")
    subjects = log.active(AS_OF, ACTIVE)
    derivation = replace(EVERYTHING, outcome=outcome or EVERYTHING.outcome)
    days = np.full(len(subjects), AS_OF)
    return subject_table(derivation, log, None, subjects, days, with_outcomes=bool(outcome)).cells


@given(
    events(-400, 0), events(0, AS_OF), events(AS_OF + 1, 60), events(AS_OF + 1, 60), st.randoms()
)
def test_no_event_after_the_as_of_day_changes_an_input(old, past, future, added, random):
    before = rows(old + past + future)
    changed = [e | {"paid": 5.0, "kind": "cancel", "day": AS_OF + 1, "second": 0} for e in future]
    strangers = [e | {"who": "0"} for e in added]
    for other in ([], future[::2], changed, future + added + strangers):
        log = old + past + other
        random.shuffle(log)
        assert rows(log).equals(before)


@given(events(0, 60))
def test_outcomes_equal_a_plain_loop(log):
    every = [*log, REGULAR]
    active = sorted({e["who"] for e in every if AS_OF - ACTIVE < e["day"] <= AS_OF})
    later = [
        [e for e in every if e["who"] == who and AS_OF < e["day"] <= AS_OF + HORIZON]
        for who in active
    ]
    idle = rows(log, Outcome(kind="inactive"))
    assert idle["who"].to_list() == active
    assert idle["inactive"].to_list() == ["active" if own else "inactive" for own in later]
    spent = rows(log, Outcome(kind="sum", column="paid"))["paid"].to_list()
    assert spent == pytest.approx([sum(e["paid"] or 0 for e in own) for own in later])
    cancels = rows(log, Outcome(kind="event", column="kind", value="Cancel"))["kind=Cancel"]
    assert cancels.to_list() == [
        "yes" if any(e["kind"] == "cancel" for e in own) else "no" for own in later
    ]


@given(events(0, 60))
def test_inputs_equal_a_plain_loop(log):
    for row in rows(log).iter_rows(named=True):
        own = [e for e in [*log, REGULAR] if e["who"] == row["who"] and e["day"] <= AS_OF]
        recent = [e for e in own if e["day"] > AS_OF - 21]
        days = sorted({e["day"] for e in own})
        gaps = [later - earlier for earlier, later in pairwise(days)]
        paid = [e["paid"] for e in own if e["paid"] is not None]
        last = max((e["day"], e["second"]) for e in own)
        expected = {
            "days since last event": AS_OF - days[-1],
            "days since first event": AS_OF - days[0],
            "active days in all": len(days),
            "active days in last 7 days": sum(day > AS_OF - 7 for day in days),
            "active days, fading over 7 days": sum(math.exp((day - AS_OF) / 7) for day in days),
            "average gap in days": statistics.mean(gaps) if gaps else None,
            "median gap in days": statistics.median(gaps) if gaps else None,
            "last gap in days": gaps[-1] if gaps else None,
            "longest gap in days": max(gaps, default=None),
            "unevenness of gaps": statistics.pstdev(gaps) / statistics.mean(gaps)
            if gaps[1:]
            else None,
            "events in last 21 days": len(recent),
            "different order in last 21 days": len({e["order"] for e in recent}),
            "different kind in last 21 days": len({e["kind"] for e in recent} - {None}),
            "paid in all": sum(paid),
            "average paid": statistics.mean(paid) if paid else None,
            "latest paid": sum(e["paid"] or 0 for e in own if (e["day"], e["second"]) == last),
            "paid refunded in last 21 days": -sum(min(e["paid"] or 0, 0) for e in recent),
            "share of events that are refunds": sum(p < 0 for p in paid) / len(own),
            "share of events with kind = visit": statistics.mean(e["kind"] == "visit" for e in own),
            "days since kind = cancel": min(
                (AS_OF - e["day"] for e in own if e["kind"] == "cancel"), default=None
            ),
        }
        for name, value in expected.items():
            assert row[name] == (None if value is None else pytest.approx(value, 1e-3, 1e-7)), name


def test_the_latest_label_follows_the_time_of_day():
    log = [REGULAR | {"second": 60, "kind": "cancel"}, REGULAR | {"second": 90, "kind": "visit"}]
    log += [REGULAR | {"who": "b", "kind": "never seen"}]
    assert rows(log)["latest kind"].to_list() == ["visit", "(other)"]


def test_a_log_that_is_derived_in_parts_gives_the_same_rows(monkeypatch):
    log = [REGULAR | {"who": "abcde"[n % 5], "day": n % 41, "paid": n / 3} for n in range(200)]
    outcome = Outcome(kind="sum", column="paid")
    whole = rows(log, outcome)
    monkeypatch.setattr(logs, "_EVENTS_AT_ONCE", 50)
    assert rows(log, outcome).equals(whole)
