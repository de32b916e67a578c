"""Uploads that are packed, or too long for what is asked."""

import bz2
import gzip
import io
import lzma

import polars as pl
import pytest
import xlsxwriter

from neurotab.serve import predicting
from neurotab.table.io import excel
from tests.helpers.members import members
from tests.serve.test_limits import ask


@pytest.mark.parametrize(("ending", "packing"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_a_packed_upload_is_answered_in_the_format_within(ending, packing):
    content = packing.compress(members(3).write_json().encode())
    answer = ask("POST", f"/predict/file?name=members.json.{ending}", content=content)
    assert [row["número"] for row in answer.json()] == [0, 1, 2]


@pytest.mark.parametrize("other_sheet", [False, True])
def test_a_workbook_too_long_for_reasons_is_refused_before_it_is_read(monkeypatch, other_sheet):
    monkeypatch.setattr(predicting, "MAX_EXPLAINED_CELLS", 20)
    monkeypatch.delattr(excel._Sheet, "grid")
    content = workbook(members(200), *[pl.DataFrame({"note": ["none"]})] * other_sheet)
    assert ask("POST", "/predict/file?explain=1", content=content).status_code == 413


def test_a_long_sheet_that_is_not_scored_does_not_count(monkeypatch):
    monkeypatch.setattr(predicting, "MAX_EXPLAINED_CELLS", 20)
    content = workbook(pl.DataFrame({"log": range(400)}), members(10))
    assert ask("POST", "/predict/file?explain=1", content=content).text.count("\n") == 11


def workbook(*frames):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        for frame in frames:
            frame.write_excel(book)
    return content.getvalue()
