"""Logs as they are: their spellings, their columns, their ends and their joined tables."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from neurotab import NeurotabError
from tests.helpers.logs import END, ORDERS, START, dataset, day, derived, until

WHO, WHEN = pl.col("customer_id"), pl.col("date")
PEOPLE = ORDERS.select(WHO.unique().sort())


@pytest.fixture(scope="module")
def shop():
    return dataset().derivation


def messages(found, kind):
    return [finding.message for finding in found.findings if finding.kind == kind]


@pytest.mark.parametrize(
    "written",
    [
        WHEN.dt.strftime("%Y%m%d").cast(pl.Int64),
        WHEN.dt.strftime("%d/%m/%Y"),
        WHEN.dt.epoch("s") + 3600,
        # 01:30 at +02:00 is still the day before in UTC.
        (WHEN + timedelta(1)).dt.strftime("%Y-%m-%dT01:30:00+02:00"),
        (WHEN.cast(pl.Datetime) + timedelta(hours=12)).dt.replace_time_zone("Europe/Oslo"),
    ],
    ids=["packed", "day first", "seconds", "offset", "zone"],
)
def test_any_spelling_of_the_time_and_any_order_give_the_same_rows(shop, written):
    log = ORDERS.sample(fraction=1, shuffle=True, seed=0).with_columns(written)
    assert derived(dataset(log).derivation, log)[0].equals(derived(shop, ORDERS)[0])


def test_events_without_an_id_or_a_time_are_counted_and_left_out(shop):
    odd = ORDERS.head(5).with_columns(
        customer_id=pl.Series(["", None, "NULL", "100001", " 100002.0"]),
        date=pl.Series([END, END, END, None, END]),
    )
    log = pl.concat([ORDERS.cast({"customer_id": pl.String}), odd])
    rows, notes = derived(shop, log)
    assert "3 events" in notes and "1 event " in notes
    assert rows.filter(WHO == "100002")["days since last event"].to_list() == [0]
    assert rows["customer_id"].str.contains(r"^\d{6}$").all()


def test_markers_stand_for_nobody_and_for_no_label():
    found = dataset(missing={"customer_id": 100_002, "channel": "WEB"})
    rows = derived(found.derivation, ORDERS, as_of=day(729))[0]
    assert 100_002 in ORDERS["customer_id"] and 100_002 not in found.table.cells["customer_id"]
    assert set(rows["latest channel"]) == {"app", "store", None}


def test_one_subject_can_be_scored_long_after_its_last_event(shop):
    everyone = derived(shop, ORDERS)[0]
    quietest = everyone.filter(pl.col("active days in all") > 30).top_k(
        1, by="days since last event"
    )
    assert derived(shop, ORDERS.join(quietest, WHO, "semi"), as_of=END)[0].equals(quietest)


def test_a_file_in_batches_or_on_disk_gives_the_same_rows(shop, write, little_memory):
    path = write(ORDERS)
    assert dataset(path).table.cells.drop(WHO).equals(dataset().table.cells.drop(WHO))
    assert derived(shop, path)[0].drop(WHO).equals(derived(shop, ORDERS)[0].drop(WHO))


def test_columns_are_told_apart_by_their_cells():
    random, lines = np.random.default_rng(0), ORDERS.with_row_index("a")
    lines = lines.sample(2 * len(lines), with_replacement=True, seed=0).sort("date")
    size, shops = len(lines), random.choice(np.arange(300, 900), 80, replace=False)
    log = lines.with_columns(
        b=pl.int_range(size),
        c=WHEN.dt.epoch("d") // 7,
        d=random.choice(shops, size, p=random.dirichlet(np.ones(80))),
        e=random.poisson(2, size) + 1,
        f=random.lognormal(7, 1, size).astype(int),
        g=pl.format("mail{}@example.org", WHO),
        h=WHEN + timedelta(3),
        i=pl.format("region {}", WHO % 4),
    )
    found = dataset(log)
    shop, unused = found.derivation, {column.name for column in found.schema.unused}
    assert shop.order == "a"
    assert {"b", "c", "g", "h"} <= unused
    assert {amount.name for amount in shop.amounts} == {"amount", "e", "f"}
    assert {c.name: c.is_attribute for c in shop.categories} == {
        "channel": False,
        "d": False,
        "i": True,
    }
    assert "different a in last 270 days" in found.table.cells.columns


def test_only_inputs_that_add_something_are_used():
    log = ORDERS.with_columns(noise=np.random.default_rng(0).normal(size=len(ORDERS)).round(1))
    # Whoever complains has left.
    is_last = (WHEN.max().over(WHO) == WHEN) & (WHEN.lt(END - timedelta(60)))
    found = dataset(
        log.with_columns(channel=pl.when(is_last).then(pl.lit("desk")).otherwise("channel"))
    )
    assert "days since channel = desk" in found.schema.names
    assert not [name for name in found.schema.names if "noise" in name]
    assert not found.findings
    assert "average noise" in dataset(log, kind={"average noise": "number"}).schema.names


def test_no_choice_rests_on_the_last_period_or_on_one_subjects_value():
    is_late = WHEN.gt(END - timedelta(90))
    channel = pl.when(is_late).then(pl.lit("late")).when(WHO == 100_001).then(pl.lit("secret"))
    found = dataset(ORDERS.with_columns(channel=channel.otherwise("channel")))
    assert sorted(found.derivation.categories[0].levels) == ["app", "store", "web"]


def test_a_short_log_is_refused_with_the_longest_horizon_that_works():
    short = until(day(199))
    with pytest.raises(NeurotabError, match=r"200 days.*--horizon 80d"):
        dataset(short)
    assert dataset(short, horizon="80d").timeline.earlier.any()
    with pytest.raises(NeurotabError, match="too short"):
        dataset(short, horizon="81d")


@pytest.mark.parametrize("kept", [0.0, 0.1])
def test_a_log_that_was_cut_off_is_named_and_its_last_days_are_left_out(shop, kept):
    whole = END - timedelta(20)
    stray = ORDERS.tail(1).with_columns(date=END + timedelta(9000 * (not kept)))
    tail = ORDERS.filter(WHEN.gt(whole)).sample(fraction=kept, seed=0)
    log = pl.concat([until(whole), tail, stray])
    found = dataset(log)
    assert str(whole) in messages(found, "cut_off")[0]
    assert found.table.cells.equals(dataset(until(whole)).table.cells)
    rows, notes = derived(shop, log)
    assert "cut off" in notes and rows.equals(derived(shop, until(whole))[0])


def test_an_as_of_day_long_after_the_log_is_refused(shop):
    with pytest.raises(NeurotabError, match=f"cut off.*{END}"):
        derived(shop, ORDERS, as_of=END + timedelta(30))
    with pytest.raises(NeurotabError, match="have not passed"):
        derived(shop, ORDERS, as_of=END - timedelta(89), with_outcomes=True)


@pytest.mark.parametrize(
    "log",
    [
        ORDERS.filter(WHEN.dt.weekday() < 6, WHEN.le(END - timedelta(1))),
        ORDERS.with_columns(WHEN.dt.month_start()),
        pl.concat([ORDERS, ORDERS.tail(40).with_columns(date=day(-19_000))]),
    ],
    ids=["weekdays", "monthly", "1970"],
)
def test_an_ordinary_rhythm_is_no_cut(log):
    found = dataset(log)
    assert not found.findings
    assert found.derivation.first_day == (START - day(-19_723)).days


def test_a_hole_in_the_log_is_named():
    found = dataset(ORDERS.filter(~WHEN.is_between(day(300), day(340))))
    assert f"from {day(300)} to {day(340)}" in messages(found, "cut_off")[0]


def test_a_scoring_log_with_too_little_history_is_refused_or_named(shop):
    with pytest.raises(NeurotabError, match="only 100 days of history"):
        derived(shop, ORDERS.filter(WHEN.gt(END - timedelta(100))))
    assert "only 300 days" in derived(shop, ORDERS.filter(WHEN.gt(END - timedelta(300))))[1]
    assert not derived(shop, ORDERS, as_of=day(100))[1]


def test_joined_ids_match_whatever_their_type_and_a_date_becomes_the_days_since():
    people = PEOPLE.select(
        pl.format("00{}", WHO), plan=WHO % 3, signed=START - pl.duration(days=WHO % 50)
    )
    people = people.with_columns(mail=pl.format("p{}@example.org", WHO)).reverse().head(500)
    found = dataset(join=people)
    assert found.derivation.joined == ("plan", "signed") and not found.findings
    assert "as of today" in " ".join(found.notes)
    rows = derived(found.derivation, ORDERS, join=people)[0]
    for who, plan, since in rows.select(WHO, "plan", "days since signed").iter_rows():
        expected = (who % 3, (END - START).days + who % 50) if who >= 100_100 else (None, None)
        assert (plan, since) == expected
    with pytest.raises(NeurotabError, match=r"'plan'.*--join"):
        derived(found.derivation, ORDERS)
    with pytest.raises(NeurotabError, match="earlier row"):
        dataset(join=pl.concat([people, people.head(1).with_columns(plan=pl.lit(7, pl.Int64))]))


QUIET = WHEN.max().le(END - timedelta(90))


@pytest.mark.parametrize(
    "today",
    [
        pl.when(QUIET).then(pl.lit("gone")).otherwise(pl.lit("here")),
        pl.when(QUIET & (WHO.first() % 3 > 0)).then(pl.lit("closed")).otherwise(pl.lit("open")),
        pl.when(~QUIET).then(WHO.first() % 97),
        WHEN.max(),
        (END - WHEN.max()).dt.total_days(),
        pl.len(),
        pl.col("amount").sum(),
    ],
    ids=["status", "some closed", "current only", "last order", "silence", "orders", "spend"],
)
def test_todays_value_is_named_and_set_aside(today):
    people = ORDERS.group_by(WHO).agg(x=today).with_columns(plan=WHO % 3)
    found = dataset(join=people)
    assert [name for name in found.undated if name != "plan"] == [] and "plan" in found.undated
    assert len(messages(found, "leak")) == 1


def test_todays_value_is_found_where_the_log_repeats_it_and_can_be_kept():
    log = ORDERS.with_columns(
        x=pl.when(QUIET.over(WHO)).then(pl.lit("gone")).otherwise(pl.lit("here"))
    )
    assert "latest x" not in dataset(log).schema.names
    assert dataset(log, kind={"latest x": "category"}).suspects == ("latest x",)


def test_a_label_takes_each_subjects_events_up_to_its_own_day():
    people = PEOPLE.with_columns(left=WHO % 2, asked=START + pl.duration(days=300 + WHO % 200))
    found = dataset(target="left", join=people, as_of="asked")
    rows = found.table.cells
    assert (rows["as_of"] == rows["asked"]).all() and rows["customer_id"].is_unique().all()
    for who, asked, events in rows.select(WHO, "asked", "active days in all").head(20).iter_rows():
        assert events == until(asked).filter(who == WHO)["date"].n_unique()
    assert not messages(found, "leak")
    told = people.with_columns(asked=pl.when(WHO % 2 == 0).then(END).otherwise("asked"))
    assert "as-of day" in messages(dataset(target="left", join=told, as_of="asked"), "leak")[-1]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"horizon": None}, "Give --horizon"),
        ({"horizon": "soon"}, "such as 90d"),
        ({"time": None}, "needs --time"),
        ({"per": None}, "needs --per"),
        ({"time": "amount"}, "is not a date"),
        ({"per": "channel"}, "only 3 active subjects"),
        ({"target": "amuont"}, "Did you mean 'amount'"),
        ({"target": "channel"}, "channel=VALUE"),
        ({"target": "channel=ap"}, "Did you mean 'app'"),
        ({"target": "left", "join": PEOPLE.with_columns(left=WHO % 2)}, "needs --as-of"),
        ({"join": PEOPLE.rename({"customer_id": "id"})}, "no column 'customer_id'"),
        ({"join": PEOPLE.select(-WHO)}, "Write the ids alike"),
        ({"as_of": "03/04/2025"}, "year-month-day"),
        ({"as_of": "2020-01-01"}, "before the first event"),
        ({"group": "channel"}, "not both"),
        ({"positive": "active"}, "do not apply"),
        ({"kind": {"channel": "categry"}}, "Did you mean 'category'"),
        ({"log": ORDERS.with_columns(left=WHO % 2), "target": "left"}, "is a label"),
        ({"target": "amount", "join": PEOPLE.with_columns(amount=1), "as_of": END}, "in both"),
        ({"ignore": "chanel"}, "no column 'chanel'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_refused_with_its_fix(options, words):
    with pytest.raises(NeurotabError, match=words):
        dataset(**options)


@pytest.mark.parametrize("months", [3, 12])
def test_a_plan_that_settles_who_pays_next_is_not_taken_for_todays_value(months):
    random, payments = np.random.default_rng(0), []
    for who in range(1500):
        start, step = random.integers(0, 600), 30 * (months if who % 3 == 0 else 1)
        stop = min(start + random.exponential(900), 730)
        payments += [
            (who, day(int(when)), f"every {step}") for when in range(start, int(stop), step)
        ]
    log = pl.DataFrame(payments, ["customer_id", "date", "plan"], orient="row")
    found = dataset(log, horizon="30d")
    assert "latest plan" in found.schema.names and "today" not in " ".join(messages(found, "leak"))
