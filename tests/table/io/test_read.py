"""The same table, saved in many ways, reads the same. A broken file names its fault."""

import gzip
import io
import json
import os
import subprocess
import sys
import zipfile
from datetime import date, datetime

import openpyxl
import pandas as pd
import polars as pl
import pytest

from neurotab.base.errors import OptionError, TableError
from neurotab.table import Upload, infer_columns, read_batches, read_table
from neurotab.table.io import csv, excel_survey, source
from tests.helpers.tables import NAN, assert_same, days, read_csv

CLEAN = "age,city,spend\n31,Lyon,10.5\n45,Köln,7.25\n28,Lyon,3\n"
VALUES = [[31, 1, 10.5], [45, 0, 7.25], [28, 1, 3]]
ROWS = [["age", "city", "spend"], [31, "Lyon", 10.5], [45, "Köln", 7.25], [28, "Lyon", 3]]
RECORDS = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]


def assert_clean(table):
    typed = infer_columns(table)
    assert [column.name for column in typed.schema.columns] == ["age", "city", "spend"]
    assert_same(typed.values, VALUES)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    content = io.BytesIO()
    book.save(content)
    return Upload("book.xlsx", content.getvalue())


SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "doubled CR": CLEAN.replace("\n", "\r\r\n"),
    "spaces": CLEAN.replace(",", ", "),
    "spaces before quotes": CLEAN.replace(",", ", ").replace("Lyon", '"Lyon"'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on the header": CLEAN.replace("\n", ",\n", 1),
    "trailing separator on the rows": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "no last line end": CLEAN.strip(),
    "blank last lines": CLEAN + "\n\n",
}


@pytest.mark.parametrize("needed", [(), ["spend"]])
@pytest.mark.parametrize("how", SAVED)
def test_notation_does_not_change_the_table(how, needed):
    assert_clean(read_csv(SAVED[how], needed=needed))


SURROUNDED = {
    "title": ("Customers\n\n" + CLEAN, "above the header"),
    "padded title": ("Customers,,\n,,\n" + CLEAN, "above the header"),
    "export details": ("Exported:,2024-01-31\nBy:,Sam\n\n" + CLEAN, "2 rows above"),
    "group names": ("Who,Who,Money\n" + CLEAN, "above the header"),
    "empty rows": (CLEAN.replace("7.25\n", "7.25\n\n,,\n  \n"), "3 empty rows"),
    "empty column": ("," + CLEAN.replace("\n", "\n,")[:-1], "1 empty column"),
    "units": (CLEAN.replace("spend\n", "spend\nyears,,EUR\n"), "units"),
    "dashes for units": (CLEAN.replace("spend\n", "spend\n-,,-\n"), "units"),
    "totals": (CLEAN + "Total,,20.75\n", "adds up"),
    "remark": (CLEAN + "\nSource: our shop\n", "remark"),
}


@pytest.mark.parametrize("needed", [(), ["spend"]])
@pytest.mark.parametrize("how", SURROUNDED)
def test_what_surrounds_the_table_is_skipped_and_mentioned(how, needed):
    text, mention = SURROUNDED[how]
    table = read_csv(text, needed=needed)
    assert_clean(table)
    assert mention in " ".join(table.notes)


@pytest.mark.parametrize(
    "text",
    [
        "firm,staff\nShell,5\nEsso,7\nTotal,9\n",
        "price,sex\nask us,F\n5,M\n6,F\n",
        "price,sex\n-,F\n5,M\n6,F\n",
        "price\n5\n\n6\n",
        "colour,size\nred,big\nsize,colour\nblue,big\n",
    ],
)
def test_data_rows_are_not_mistaken_for_surroundings(text):
    assert len(read_csv(text)) == 3


def test_one_column_of_decimal_commas_is_one_column():
    assert_same(infer_columns(read_csv("x\n1,5\n2,25\n", needed=["x"])).values, [[1.5], [2.25]])


def test_every_format_gives_the_same_table(tmp_path):
    files = {
        "a.CSV": CLEAN.encode(),
        "[a]*.txt": CLEAN.encode(),
        "a.tsv": CLEAN.replace(",", "\t").encode(),
        "a.csv.gz": gzip.compress(CLEAN.encode()),
        "a.json": json.dumps(RECORDS, indent=1).encode(),
        "wrapped.json": json.dumps({"count": 3, "rows": RECORDS}).encode(),
        "pandas.json": pd.DataFrame(RECORDS).to_json().encode(),
        "a.jsonl": "\n".join(map(json.dumps, RECORDS)).encode(),
        "a.xlsx": workbook(data=ROWS).content,
        "[a]*.parquet": pd.DataFrame(RECORDS).to_parquet(),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        assert_clean(read_table(tmp_path / name))
        assert_clean(read_table(Upload(name, content)))
    for data in (RECORDS, pd.DataFrame(RECORDS), pl.DataFrame(RECORDS), pl.LazyFrame(RECORDS)):
        assert_clean(read_table(data))


def test_standard_input_is_read(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert_clean(read_table("-"))


def test_standard_input_that_cannot_be_read_is_explained(monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    with pytest.raises(TableError, match="Standard input is closed"):
        read_table("-")
    with os.fdopen(os.open(os.devnull, os.O_WRONLY)) as for_writing:
        monkeypatch.setattr(sys, "stdin", for_writing)
        with pytest.raises(TableError, match="Cannot read standard input"):
            read_table("-")


def test_pandas_is_imported_only_by_the_user_and_needs_no_pyarrow(tmp_path):
    (tmp_path / "a.xlsx").write_bytes(workbook(data=ROWS).content)
    program = """
import sys; sys.modules["pyarrow"] = None
from neurotab.table import *
assert infer_columns(read_table(sys.argv[1])).values.shape == (3, 3)
assert "pandas" not in sys.modules
import pandas as pd
frame = pd.DataFrame({"a": ["x", None], "b": pd.Categorical(["u", "v"])})
assert read_table(frame).cells.rows() == [("x", "u"), (None, "v")]
assert like_input(frame, read_table(frame).cells).shape == (2, 2)
"""
    subprocess.run([sys.executable, "-c", program, tmp_path / "a.xlsx"], check=True)


def test_pandas_types_keep_their_values():
    frame = pd.DataFrame(
        {
            "nullable": pd.array([1, None, 3], dtype="Int64"),
            "mixed": [1.234, "N/A", "2"],
            "zoned": pd.to_datetime(["2020-01-01 01:00", None, "2020-01-02 01:00"]).tz_localize(
                "+01:00"
            ),
            "span": pd.to_timedelta([1, None, 3], unit="s"),
            "coded": pd.Categorical([20, None, 10]),
            "flag": [True, None, False],
        }
    )
    first, last = days("2020-01-01", "2020-01-02")
    expected = [[1, 1.234, first, 1, 1, 1], [NAN] * 6, [3, 2, last, 3, 0, 0]]
    assert_same(infer_columns(read_table(frame)).values, expected)


def test_the_sheet_with_the_needed_columns_is_taken():
    book = workbook(
        about=[["Column", "Meaning"], ["spend", "In euros"]], data=[["Title"], [], *ROWS]
    )
    assert_clean(read_table(book, needed=["spend"]))
    assert_clean(read_table(book, sheet="DATA"))
    with pytest.raises(TableError, match="--sheet"):
        read_table(workbook(one=ROWS, two=ROWS), needed=["spend"])
    with pytest.raises(TableError, match="Did you mean 'data'"):
        read_table(book, sheet="date")


def test_excel_cells_keep_their_type_and_digits():
    rows = [
        [None, "mixed", "veneer", "code", "day", "when"],
        [None, 0.123456789012345, "None", "0870", date(2018, 9, 3), datetime(2018, 9, 3, 6)],
        [],
        [None, "NA", "None", 12, date(2018, 3, 9), "unknown"],
    ]
    table = read_table(workbook(data=rows))
    assert table.cells.rows() == [
        ("0.123456789012345", "None", "0870", date(2018, 9, 3), "2018-09-03 06:00:00"),
        ("NA", "None", "12", date(2018, 3, 9), "unknown"),
    ]


def test_an_excel_number_beside_words_is_not_read_in_the_training_notation():
    columns = infer_columns(read_csv("a;x\n1;1,5\n2;2,5\n"), exclude=["a"]).schema
    table = read_table(workbook(data=[["a", "x"], [1, 1.234], [2, "N/A"]]))
    assert_same(columns.read(table).values, [[1.234], [NAN]])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_need_the_option(encoding, pack):
    content = pack(CLEAN.encode(encoding))
    with pytest.raises(TableError, match=f"--encoding {encoding}"):
        read_csv(content)
    assert_clean(read_csv(content, encoding=encoding))


def test_bad_bytes_far_down_a_file_are_found():
    with pytest.raises(TableError, match=r"line 300002.*cp1252"):
        read_csv(b"a,b\n" + b"1,xy\n" * 300_000 + b"1,\xe9\n")


@pytest.mark.parametrize("encoding", ["klingon", "hex"])
def test_an_unknown_encoding_is_named(encoding):
    with pytest.raises(OptionError, match=encoding):
        read_csv(CLEAN, encoding=encoding)


@pytest.mark.parametrize("before", [1, 500])
@pytest.mark.parametrize(
    "row",
    ["1,2", "1,2,3,4", "1,2,3,", "1", '1,"open,3', '1,"a"b,3', '1,"a "b" c",3', '1,"a,3\n1,"b",3'],
)
def test_a_broken_row_is_named_by_its_line(row, before):
    with pytest.raises(TableError, match=f"line {before + 2}:"):
        read_csv("a,b,c\n" + "1,x,3\n" * before + row + "\n" + "1,x,3\n" * 3)


def test_a_file_cut_short_is_refused():
    with pytest.raises(TableError, match="line 4:"):
        read_csv(CLEAN[:-8])


def test_quotes_and_line_breaks_inside_cells_lose_no_row():
    table = read_csv('a,b\n1,5" nail\n2,"two\nlines"\n3,6" nail\n4,"say ""hi"", go"\n')
    assert table.cells["b"].to_list() == ['5" nail', "two\nlines", '6" nail', 'say "hi", go']


def test_a_saved_index_is_set_aside():
    for header in ("", "Unnamed: 0"):
        first, _ = infer_columns(read_csv(f"{header},x\n7,1.5\n3,2.5\n")).schema.columns
        assert (first.kind, first.reason) == ("unused", "it has no name, like a saved index")


def test_a_repeated_header_is_refused_only_where_it_matters():
    table = read_csv("x,y,x\n1,2,3\n4,5,6\n")
    with pytest.raises(TableError, match="columns 1 and 3"):
        infer_columns(table)
    columns = infer_columns(table, ignore=["x"]).schema
    assert_same(columns.read(table).values, [[2], [5]])
    assert_same(infer_columns(read_csv("x,x\n1,1\n4,4\n")).values, [[1], [4]])


def test_names_are_literal_text():
    names = ["^a.*$", "*", "price [€]", "a.b", "âge", "年齢"]
    table = read_csv(",".join(names) + "\n1,2,3,4,5,u\n\n7,8,9,10,11,v\n")
    typed = infer_columns(table)
    assert [column.name for column in typed.schema.columns] == names
    assert_same(typed.schema.read(table.take([1])).values, [[7, 8, 9, 10, 11, 1]])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", b"31,Lyon,10.5\n45,Paris,7.25\n", "no header"),
        ("a.csv", b"red,big\nblue,big\nred,small\n", "no header"),
        ("a.csv", b"a,b\n", "no data rows"),
        ("a.csv", b"\x89PNG\r\n\x1a\n\0\0", "a picture"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-12], "cut short"),
        ("a.xlsx", b"PK\x03\x04 and no more", "damaged"),
        ("a.parquet", b"PAR1\0 and no more", "save it again"),
        ("a.json", b'[{"a": 1},', "not valid JSON"),
        ("a.json", b"[1, 2]", "not a record"),
        ("a.json", b"[" * 100_000, "not valid JSON"),
        ("a.csv", b"a," * 20_000 + b"a\n", "limit is 20,000"),
        ("a.csv", b"a,b\n1," + b"x" * 1_000_001 + b"\n", "1,000,000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_table_says_so(name, content, message):
    with pytest.raises(TableError, match=message):
        infer_columns(read_csv(content, name))


def test_a_folder_or_a_missing_file_says_so(tmp_path):
    with pytest.raises(TableError, match="is a folder"):
        read_table(tmp_path)
    with pytest.raises(TableError, match="no file"):
        read_table(tmp_path / "absent.csv")


def test_archives_that_unpack_too_far_are_refused(monkeypatch):
    monkeypatch.setattr(source, "MAX_LINE_BYTES", 1000)
    with pytest.raises(TableError, match="times its size"):
        read_csv(gzip.compress(b"a,b\n" + b"1,1\n" * 1_000_000))
    monkeypatch.setattr(excel_survey, "MAX_WORKBOOK_BYTES", 1000)
    with pytest.raises(TableError, match="unpacks to over"):
        read_table(workbook(data=ROWS))


def test_a_stray_cell_at_the_far_corner_of_a_sheet_is_refused():
    content = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(workbook(data=ROWS).content)) as old,
        zipfile.ZipFile(content, "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'r="C4"', b'r="XFD1048576"'))
    with pytest.raises(TableError, match="1,048,576 rows by 16,384 columns"):
        read_table(Upload("far.xlsx", content.getvalue()))


def test_very_wide_rows_come_in_larger_blocks_and_none_is_lost(tmp_path, monkeypatch):
    monkeypatch.setattr(csv, "BLOCK_BYTES", 50_000)
    cells = [[f"{row}.{column:04}" for column in range(1000)] for row in range(100)]
    path = tmp_path / "wide.csv"
    path.write_text("\n".join(map(",".join, [[f"c{at}" for at in range(1000)], *cells])))
    batches = list(read_batches(path))
    assert 1 < len(batches) < path.stat().st_size / 75_000
    assert [list(row) for batch in batches for row in batch.cells.rows()] == cells
