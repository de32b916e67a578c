"""Cells written to a workbook come back as they were, as openpyxl reads them."""

from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import openpyxl
import polars as pl
import pytest

from neurotab.base.errors import OutputError
from neurotab.table import write_batches


def written(cells, tmp_path):
    write_batches([cells.to_frame("x")], tmp_path / "out.xlsx")
    return [cell.value for cell in openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"][1:]]


@pytest.mark.parametrize(
    "cells",
    [
        [time(0), None, time(7, 45), time(23, 59, 59, 125_000)],
        [timedelta(minutes=5), timedelta(days=70, hours=6), timedelta(hours=-2), timedelta(0)],
        [datetime(1901, 1, 1), datetime(2031, 5, 6, 7, 8, 9, 250_000), datetime(9999, 12, 31)],
        ["y" * 32_767, "a\nb"],
    ],
)
def test_cells_keep_their_type_and_value(cells, tmp_path):
    assert written(pl.Series(cells), tmp_path) == cells


def test_a_narrow_float_gains_no_digits(tmp_path):
    assert written(pl.Series([0.1, 7.3], dtype=pl.Float32), tmp_path) == [0.1, 7.3]


@pytest.mark.parametrize(
    "cell",
    [
        datetime(2022, 7, 1, 9, 15, tzinfo=ZoneInfo("Asia/Kolkata")),
        datetime(2022, 7, 1, 9, 15, 0, 123_456),
        time(9, 15, 0, 123_456),
        date(1850, 2, 3),
    ],
)
def test_a_time_that_excel_cannot_hold_is_whole_as_text(cell, tmp_path):
    (text,) = written(pl.Series([cell]), tmp_path)
    assert type(cell).fromisoformat(text).isoformat() == cell.isoformat()


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame({"memo": ["ok", "y" * 32_768]}),
        pl.DataFrame({"memo": ["ok", "\N{SNOWMAN}\N{GRINNING FACE}" * 11_000]}),
        pl.DataFrame({"memo": pl.Series(["ok", "y" * 40_000], dtype=pl.Categorical)}),
        pl.DataFrame({"memo": [[1], list(range(9000))]}),
        pl.DataFrame({"memo": ["1", " " * 40_000]}),
    ],
)
def test_a_cell_too_long_for_excel_is_refused_by_its_place(frame, tmp_path):
    with pytest.raises(OutputError, match=r"'memo', data row 2: .* 32,767 letters"):
        write_batches([frame], tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


def test_a_header_too_long_for_excel_is_refused(tmp_path):
    with pytest.raises(OutputError, match="its name"):
        write_batches([pl.DataFrame({"y" * 40_000: [1]})], tmp_path / "out.xlsx")
