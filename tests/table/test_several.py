"""Several files are one table, whatever the format and the notation of each."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from neurotab.base.errors import TableError
from neurotab.table import Scratch, StoredTable, infer_columns, open_tables, parse_weights

ROWS = 60


def quarter(number, rows=ROWS):
    random = np.random.default_rng(number)
    return pl.DataFrame(
        {
            "pay": random.uniform(1000, 9000, rows).round(2),
            # Three decimals alone could be thousands, so only `pay` shows this one's mark.
            "rate": random.integers(1001, 9999, rows) // 10 * 10 / 1000 + 0.001,
            "day": [date(2020, 1, 1) + timedelta(int(n)) for n in random.integers(0, 900, rows)],
            "town": random.choice(["Leeds", "York, North", "Hull"], rows),
            "band": random.integers(1, 4, rows),
        }
    ).with_columns(pl.col("rate").round(3))


def german(frame):
    def marks(value):
        return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))

    return frame.with_columns(
        pay=pl.Series(map(marks, frame["pay"])),
        rate=frame["rate"].cast(str).str.replace(".", ",", literal=True),
        day=frame["day"].dt.to_string("%d.%m.%Y"),
    ).write_csv(separator=";")


WRITERS = {
    "plain.csv": lambda frame, path: frame.write_csv(path),
    "german.csv": lambda frame, path: path.write_text(german(frame)),
    "american.csv": lambda frame, path: frame.write_csv(path, date_format="%m/%d/%Y"),
    "british.csv": lambda frame, path: frame.write_csv(path, date_format="%d/%m/%Y"),
    "shuffled.csv": lambda frame, path: (
        frame.select(reversed(frame.columns)).rename(str.upper).write_csv(path)
    ),
    "serial.csv": lambda frame, path: frame.with_columns(
        pl.col("day").to_physical() + 25_569  # as a spreadsheet counts days
    ).write_csv(path),
    "typed.parquet": lambda frame, path: frame.cast(
        {"band": pl.Float64, "town": pl.Categorical, "day": pl.Datetime("ns")}
    ).write_parquet(path),
    "book.xlsx": lambda frame, path: frame.write_excel(path),
    "records.json": lambda frame, path: frame.write_json(path),
}


def written(folder, names, rows=ROWS):
    paths = [folder / f"{number}-{name}" for number, name in enumerate(names)]
    for number, (name, path) in enumerate(zip(names, paths, strict=True)):
        WRITERS[name](quarter(number, rows), path)
    return paths


def assert_reads_as_written(table, files, rows=ROWS):
    whole = pl.concat([quarter(number, rows) for number in range(files)])
    typed = infer_columns(table, kinds={"band": "category"})
    found = {
        column.name.lower(): (column, cells)
        for column, cells in zip(typed.schema.used, typed.values.T, strict=True)
    }
    for name in ("pay", "rate", "day"):
        np.testing.assert_allclose(found[name][1], whole[name].to_physical(), rtol=1e-12)
    towns, codes = found["town"]
    assert [towns.levels[int(code)] for code in codes] == whole["town"].to_list()
    bands, codes = found["band"]
    assert [float(bands.levels[int(code)]) for code in codes] == whole["band"].to_list()
    assert len(bands.levels) == 3
    return typed


@pytest.mark.parametrize("second", WRITERS)
@pytest.mark.parametrize("first", WRITERS)
def test_any_two_files_give_the_values_that_were_written(first, second, tmp_path):
    assert_reads_as_written(open_tables(written(tmp_path, [first, second]), Scratch()), 2)


def test_files_that_pass_memory_only_together_go_to_disk(tmp_path, little_memory):
    paths = written(tmp_path, list(WRITERS), rows=400)
    with Scratch() as scratch:
        assert not isinstance(open_tables(paths[:2], scratch), StoredTable)
        table = open_tables(paths, scratch)
        assert isinstance(table, StoredTable)
        assert_reads_as_written(table, len(paths), rows=400)
        assert table.take([801]).row_name(0) == "2 of 2-american.csv"


def test_files_that_all_have_decimal_commas_teach_the_model_that_mark(tmp_path):
    table = open_tables(written(tmp_path, ["german.csv"] * 2), Scratch())
    pay, _, day, *_ = assert_reads_as_written(table, 2).schema.used
    assert (pay.style.decimal, pay.style.separator, day.order) == (",", ";", "day")


def test_frames_join_files_and_times_keep_their_moment(write):
    noon = datetime(2024, 5, 1, 12, tzinfo=UTC)
    frame = pl.DataFrame({"at": [noon, noon + timedelta(1)], "n": [1, 2]})
    paris = frame.with_columns(pl.col("at").dt.convert_time_zone("Europe/Paris"), n=pl.lit(7))
    path = write("n,at\n3,2024-05-01 12:00:00\n4,2024-05-02 12:00:00\n")
    typed = infer_columns(open_tables([frame, paris, path], Scratch()))
    assert typed.values.T.tolist() == [[19844.5, 19845.5] * 3, [1, 2, 7, 7, 3, 4]]


def test_dates_in_doubt_follow_the_other_files_only_if_those_agree(write):
    days = write("day,n\n25/01/2024,1\n03/01/2024,2\n", "days.csv")
    months = write("day,n\n01/25/2024,1\n01/03/2024,2\n", "months.csv")
    unsure = write("day,n\n04/02/2024,1\n05/02/2024,2\n", "unsure.csv")
    typed = infer_columns(open_tables([unsure, days], Scratch()))
    assert typed.schema.used[0].show(typed.values[0, 0]) == "2024-02-04"
    table = open_tables([days, months, unsure], Scratch())
    with pytest.raises(TableError, match=r"unsure.csv, column 'day', data row 1: '04/02/2024'"):
        infer_columns(table)
    assert infer_columns(table, ignore=["day"]).schema.names == ("n",)


def test_errors_and_notes_name_the_file_and_its_own_row(write):
    good = write(quarter(0), "good.csv")
    bad = quarter(1).cast(str)
    bad[6, "pay"] = "ask us"
    table = open_tables([good, write(bad, "bad.csv")], Scratch())
    with pytest.raises(TableError, match=r"/bad.csv, column 'pay', data row 7: 'ask us'"):
        parse_weights(table.take(slice(50, None)), "pay")
    assert "'ask us' in data row 7 of bad.csv" in infer_columns(table).notes[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.drop("town"), r"b.csv lacks a column that .*a.csv has: 'town'"),
        (
            lambda f: f.with_columns(x=1, y=2),
            r"b.csv has 2 columns that .*a.csv lacks: 'x' and 'y'",
        ),
        (lambda f: f.rename({"town": "towns"}), r"'town'. It has .*'towns'. Give it one name"),
    ],
    ids=["missing", "extra", "renamed"],
)
def test_other_columns_are_named(change, message, write):
    with pytest.raises(TableError, match=message):
        open_tables([write(quarter(0), "a.csv"), write(change(quarter(1)), "b.csv")], Scratch())


def test_a_column_that_files_may_lack_is_blank_there(write):
    paths = [write("a,b\n1,2\n", "a.csv"), write("a,c\n3,4\n", "b.csv"), write("a,b\n", "c.csv")]
    table = open_tables(paths, Scratch(), may_lack=lambda name: name != "a")
    assert table.cells.rows() == [("1", "2", None), ("3", None, "4")]
    assert table.notes == ("c.csv has no data rows.",)


def test_no_rows_count_twice(write, tmp_path):
    path, link = write(quarter(0)), tmp_path / "link.csv"
    link.symlink_to(path)
    (folder := tmp_path / "parts").mkdir()
    quarter(0).write_parquet(folder / "1.parquet")
    for paths, message in [
        ([path, path], "is given twice"),
        ([path, link], "is the same file as"),
        ([path, write(quarter(0), "copy.csv")], "copy.csv has the very same rows as"),
        ([folder, folder / "1.parquet"], "one within the other"),
    ]:
        with pytest.raises(TableError, match=message):
            open_tables(paths, Scratch())
