"""`--top` ranks each subject on its latest row, and leaves out no row of a town or a shop."""

import io
import warnings
from datetime import date
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neurotab
from neurotab.model.latest import highest
from neurotab.model.score import Request, Scorer, Surprises
from neurotab.table import read_table
from neurotab.table.io import spool
from tests.helpers.members import MODEL, members
from tests.helpers.panels import MONTHS, houses, latest_of_each, monthly, monthly_model, shops
from tests.helpers.users import NEW, TINY, points

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")
LATER = monthly(60, seed=1).drop("left")


def top(model, data, count=20, **options):
    """The rows, and the notes on which were kept."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        rows = model.predict(data, top=count, **options)
    return rows, " ".join(str(each.message) for each in caught if "--per" in str(each.message))


def every_row(model, data, count=20, by="probability_1"):
    return model.predict(data).sort(by, descending=True, maintain_order=True).head(count)


@given(st.lists(st.sampled_from([0.0, 0.5, 1.0, -1.0, np.nan])), st.integers(1, 6))
def test_the_highest_are_those_of_a_stable_sort(risks, count):
    expected = sorted(
        range(len(risks)), key=lambda at: (np.isnan(risks[at]), -np.nan_to_num(risks[at]))
    )
    assert highest(np.array(risks), count).tolist() == expected[:count]


@given(
    st.lists(
        st.tuples(st.none() | st.integers(0, 12), st.none() | st.integers(1, 4)),
        min_size=1,
        max_size=60,
    ),
    st.integers(1, 8),
    st.integers(1, 20),
)
def test_any_rows_in_any_batches_give_the_latest_of_each(bank, pairs, count, batch):
    ids, months = zip((0, 1), *pairs, strict=True)
    frame = NEW.head(len(ids)).with_columns(CustomerId=pl.Series(ids), period=pl.Series(months))
    table = read_table(frame)
    batches = [table.take(slice(at, at + batch)) for at in range(0, len(ids), batch)]
    scorer, asked = Scorer(bank.trained), Request(top=count, time="period")
    every = pl.concat(
        scorer.as_frame(e, Request()) for e in scorer.score(batches, Request(), Surprises())
    )
    (best,) = scorer.score(batches, asked, Surprises())
    expected = latest_of_each(every, "CustomerId", "period", count)
    assert scorer.as_frame(best, asked).equals(expected)


@pytest.mark.parametrize("order", ["by customer", "by month", "newest first", "shuffled"])
def test_the_latest_row_counts_even_if_an_earlier_one_scored_higher(order):
    model = monthly_model()
    data = {
        "by customer": LATER,
        "by month": LATER.sort("m"),
        "newest first": LATER.reverse(),
        "shuffled": LATER.sample(fraction=1, shuffle=True, seed=0),
    }[order]
    rows, notes = top(model, data)
    assert rows.equals(latest_of_each(model.predict(data), "k", "m", 20))
    assert set(rows["m"]) == {date(2024, MONTHS, 1)} and len(set(rows["k"])) == 20
    assert rows["probability_1"][0] < model.predict(data)["probability_1"].max()
    assert "each 'k' on one row, its latest by 'm'" in notes and "--per none" in notes


def test_frames_and_records_agree_and_reasons_are_those_of_the_rows_kept():
    model, options = monthly_model(), {"top": 5, "explain": 2, "value": "spend"}
    every = model.predict(LATER, explain=2, value="spend").with_row_index()
    expected = latest_of_each(every, "k", "m", 5, "value_at_risk")
    assert model.predict(LATER, **options).equals(expected.drop("index"))
    records = pl.DataFrame(model.predict(LATER.to_dicts(), **options))
    assert records["k", "m", "reason_1"].equals(expected["k", "m", "reason_1"])
    frame = model.predict(pd.DataFrame(LATER.to_dict(as_series=False)), **options)
    assert list(frame.index) == expected["index"].to_list()


@pytest.mark.parametrize("source", ["file", "pipe"])
def test_a_table_of_many_batches_is_gone_through_again(
    cli, source, write, small_batches, monkeypatch, tmp_path
):
    monkeypatch.setattr(spool, "BYTES_IN_MEMORY", 0)
    # The latest rows score lowest, so the first search of the best rows falls short.
    is_last = pl.col("m") == date(2024, MONTHS, 1)
    data = monthly(600, 2).with_columns(calls=pl.when(is_last).then(0).otherwise("calls")).sort("m")
    monthly_model().save(tmp_path / "m.ntab")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data.write_csv().encode())))
    ran = cli("predict", tmp_path / "m.ntab", write(data) if source == "file" else "-", "--top=3")
    expected = latest_of_each(monthly_model().predict(data), "k", "m", 3)
    assert [(row["k"], row["m"]) for row in ran.rows] == [(k, "2024-06-01") for k in expected["k"]]


def test_a_file_that_changes_before_it_is_read_again_is_refused(write):
    again = spool.rereading(path := write(LATER), list)
    path.write_text("k\n")
    with pytest.raises(neurotab.TableError, match="changed while"):
        again()


def snapshots(period):
    """The bank's customers, three times over, newest first."""
    parts = [
        NEW.head(40).with_columns(Balance=pl.col("Balance") + 9000 * at, when=pl.lit(period[at]))
        for at in (2, 0, 1)
    ]
    return pl.concat(parts)


@pytest.mark.parametrize(
    "period",
    [
        ["2023-11-30", "2023-12-31", "2024-01-31"],
        ["01/11/2023", "01/12/2023", "13/01/2024"],
        ["01/09/2023", "01/10/2023", "01/11/2023"],
        ["Nov-23", "Dec-23", "Jan-24"],
        [202311, 202312, 202401],
        [9, 10, 11],
    ],
    ids=str,
)
def test_a_model_of_one_row_each_finds_a_time_that_it_never_saw(bank, period):
    rows, notes = top(bank, snapshots(period))
    assert set(rows["when"]) == {period[2]} and rows["CustomerId"].n_unique() == 20
    assert "latest by 'when'" in notes


def test_without_a_time_the_last_row_counts_and_a_countdown_is_no_time(bank):
    data = snapshots([0, 1, 2]).sort("when").with_columns(when=pl.col("Age") - pl.col("when"))
    rows, notes = top(bank, data)
    assert rows.equals(latest_of_each(bank.predict(data), "CustomerId", None, 20))
    assert "its last in the table" in notes and "--time" in notes


@pytest.mark.parametrize("trained_on", ["every month", "one month"])
def test_subjects_are_found_with_no_time_and_no_telling_name(trained_on):
    past = monthly(400).drop("m").with_columns(noise=pl.col("spend").reverse())
    model = neurotab.train(
        past if trained_on == "every month" else past[::MONTHS], target="left", recipe=TINY
    )
    assert top(model, past)[0].equals(latest_of_each(model.predict(past), "k", None, 20))


def test_options_overrule_what_the_rows_show():
    model, data = monthly_model(), LATER.reverse()
    rows, notes = top(model, data, per="none")
    assert rows.equals(every_row(model, data)) and not notes
    scored = model.predict(data)
    assert top(model, data, time="none")[0].equals(latest_of_each(scored, "k", None, 20))
    rows, _ = top(model, data, per="PLAN", time="spend")
    assert rows.equals(latest_of_each(scored, "plan", "spend", 20))
    for options, words in [
        ({"top": 3, "per": "nobody"}, "no column 'nobody'"),
        ({"top": 3, "time": "never"}, "no column 'never'"),
        ({"top": 3, "time": "plan"}, "dates or numbers"),
        ({"per": "k"}, "Give --top too"),
        ({"rank_by": 0}, "Give --top too"),
    ]:
        with pytest.raises(neurotab.NeurotabError, match=words):
            model.predict(data, **options)


def test_subjects_that_have_no_recent_row_are_counted():
    gone = pl.col("k").is_in(["K0001", "K0002"]) & (pl.col("m") > date(2024, 3, 1))
    rows, notes = top(monthly_model(), LATER.filter(~gone), 100)
    assert len(rows) == 60 and "Of these 60, 2 have no row as recent" in notes


@pytest.mark.parametrize("group", [None, "k"])
@pytest.mark.parametrize(
    "table",
    [houses, lambda: shops(25, 40, 1), lambda: shops(100, 3, 4)],
    ids=["towns", "shops by week", "shops by week and product"],
)
def test_no_row_of_a_place_is_left_out(table, group):
    model = neurotab.train(data := table(), target="y", recipe=TINY, group=group)
    rows, notes = top(model, data, 60)
    assert rows.equals(every_row(model, data, 60, "prediction")) and rows["k"].n_unique() < 60
    assert "pass --per k" in notes


def test_namesakes_row_numbers_and_callers_are_no_subjects(bank):
    data = NEW.drop("CustomerId").with_columns(
        line=pl.int_range(300) % 150 + 1,
        exported=pl.date(2024, pl.int_range(300) // 150 + 1, 1),
        employee_id=pl.format("E{}", pl.int_range(300) % 7),
        name=pl.format("Name {}", pl.int_range(300) * 7 % 290),
    )
    assert top(bank, data, 100)[0].equals(every_row(bank, data, 100))


def test_a_model_of_format_1_ranks_subjects_too():
    model = neurotab.load(MODEL)
    data = pl.concat([members(30).with_columns(month=pl.date(2024, at, 1)) for at in (3, 1, 2)])
    rows, _ = top(model, data, 10)
    assert rows["número"].n_unique() == 10 and set(rows["month"]) == {date(2024, 3, 1)}


def test_rank_by_names_the_outcome_that_comes_first(bank, homes, prices_file):
    assert top(bank, NEW, rank_by=0)[0].equals(every_row(bank, NEW, by="probability_0"))
    prices = neurotab.load(prices_file)
    lowest = prices.predict(homes).sort("prediction", maintain_order=True).head(20)
    assert top(prices, homes, rank_by="low")[0].equals(lowest)

    model = neurotab.train(data := points(["a", "b", "c"]), target="y", recipe=TINY)
    either = pl.col("probability_a") + pl.col("probability_c")
    assert top(model, data, rank_by=["a", "c"])[0].equals(every_row(model, data, by=either))
    against, _ = top(model, data, adverse_outcome="b")
    assert against["x"].equals(every_row(model, data, by="probability_b")["x"])
    for options, words in [
        ({"rank_by": "d"}, "--rank-by: 'y' has no class 'd'"),
        ({"rank_by": "a", "adverse_outcome": "b"}, "same classes"),
    ]:
        with pytest.raises(neurotab.OptionError, match=words):
            model.predict(data, top=1, **options)


SCORES = ["prediction", "probability_0", "probability_1"]


def test_ids_only_keeps_the_columns_that_say_whose(cli, bank, bank_file, new_csv):
    whole = bank.predict(NEW)
    assert bank.predict(NEW, ids_only=True).equals(whole["CustomerId", *SCORES])
    assert list(bank.predict(NEW.row(0, named=True), ids_only=True)) == ["CustomerId", *SCORES]
    assert monthly_model().predict(LATER, ids_only=True).columns == ["k", "m", *SCORES]
    rows = cli("predict", bank_file, new_csv, "--ids-only", "--keep=age", "--top=2").rows
    assert list(rows[0]) == ["CustomerId", "Age", *SCORES]
    assert bank.predict(NEW, keep="Age").equals(whole["Age", *SCORES])
    cli("predict", bank_file, new_csv, "--keep=Phone").refused("no column 'Phone'")
    assert bank.predict([], ids_only=True, keep="Age", top=1) == []


def test_ids_only_judges_columns_that_training_never_saw_by_their_cells(bank):
    place = pl.int_range(300)
    data = NEW.drop("CustomerId").with_columns(
        a=pl.format("p{}@example.org", place),
        income=place**2,
        share=place / 7,
        seen=pl.date(2024, 1, 1) + pl.duration(days=place),
        region=pl.format("R{}", place % 4),
    )
    assert bank.predict(data, ids_only=True).columns == ["a", *SCORES]


def test_a_table_with_no_identifier_gives_each_rows_number(bank):
    data = NEW.drop("CustomerId")
    expected = bank.predict(data).with_row_index(offset=1).sort("probability_1")["index"][::-1][:5]
    for rows in (data, data.to_dicts()):
        assert pl.DataFrame(bank.predict(rows, top=5, ids_only=True))["row"].to_list() == [
            *expected
        ]


@pytest.mark.parametrize(
    "periods",
    [
        ["2023-Q3", "2023-Q4", "2024-Q1", "2024-Q2", "2024-Q3", "2024-Q4"],
        ["Q4 2022", "Q1 2023", "Q2 2023", "Q3 2023", "Q4 2023", "Q1 2024"],
        ["2023-W50", "2023-W51", "2023-W52", "2024-W01", "2024-W02", "2024-W03"],
        ["H2/2021", "H1/2022", "H2/2022", "H1/2023", "H2/2023", "H1/2024"],
    ],
    ids=lambda periods: periods[0],
)
@pytest.mark.parametrize("options", [{}, {"time": "period"}], ids=["found", "named"])
def test_periods_say_which_row_is_the_latest(periods, options):
    model = timeless_model()
    period = (pl.col("m").dt.month() - 1).replace_strict(dict(enumerate(periods)))
    table = LATER.with_columns(period=period).drop("m").sample(fraction=1, shuffle=True, seed=0)
    rows, note = top(model, table, **options)
    expected = every_row(model, table.filter(pl.col("period") == periods[-1]))
    assert rows["k"].to_list() == expected["k"].to_list()
    assert "its latest by 'period'" in note


def test_a_cell_that_is_no_period_is_named():
    periods = ["soon", *(f"2024-M{day.month}" for day in LATER["m"][1:])]
    table = LATER.drop("m").with_columns(period=pl.Series(periods))
    with pytest.raises(neurotab.TableError, match=r"'period'.*row 1: 'soon' is not a period"):
        top(timeless_model(), table, 60, time="period")


def test_a_long_number_that_training_took_for_an_amount_can_be_the_subject():
    def numbered(table):
        return table.with_columns(k=pl.col("k").str.slice(1).cast(int) * 7919 % 10007 + 40_000_000)

    once = numbered(monthly(300).unique("k", keep="first", maintain_order=True)).drop("m")
    model = neurotab.train(once, target="left", kind={"k": "number"}, recipe=TINY)
    table = numbered(LATER)
    rows, _ = top(model, table)
    expected = every_row(model, table.filter(pl.col("m") == pl.col("m").max()))
    assert rows["k"].to_list() == expected["k"].to_list()


@cache
def timeless_model():
    return neurotab.train(monthly().drop("m"), target="left", recipe=TINY)
