"""JSON as web services wrap it, and JSON that would swamp the memory."""

import gzip
import json

import pytest

from neurotab.base.errors import TableError
from neurotab.table import Upload, read_table
from neurotab.table.io import json as reader


def read(value):
    return read_table(Upload("answer.json", json.dumps(value).encode()), needed=["qty"])


def test_records_are_found_deep_in_an_answer():
    answer = {"paging": {"next": None}, "d": {"count": 2, "results": [{"qty": 4}, {"qty": 9}]}}
    assert read(answer).column("qty").to_list() == [4, 9]


def test_a_list_within_one_of_several_rows_is_no_table():
    rows = {"A": {"qty": 4, "parts": [{"qty": 1}]}, "B": {"qty": 9}}
    assert read(rows).column("qty").to_list() == [4, 9]


def test_a_small_packed_file_of_countless_values_is_refused_unparsed(monkeypatch):
    monkeypatch.delattr(json, "JSONDecoder")
    with pytest.raises(TableError, match=r"empty\.json\.gz unpacks to over 20 values"):
        read_table(Upload("empty.json.gz", gzip.compress(b"{}\n" * 6_000_000)))


def test_json_that_cannot_fit_in_memory_is_refused_unparsed(monkeypatch):
    monkeypatch.delattr(json, "JSONDecoder")
    monkeypatch.setattr(reader, "memory_bytes", lambda: 150_000_000)
    with pytest.raises(TableError, match="does not fit in memory"):
        read_table(Upload("empty.json", b"{}\n" * 3_000_000))
