"""Packed text files, text that only looks packed, and input past the limits of text files."""

import bz2
import gzip
import io
import lzma
import zipfile

import pytest

from neurotab.base.errors import TableError
from neurotab.table import Upload, read_batches
from neurotab.table.io import csv, source
from tests.helpers.tables import read_csv

TEXT = b"term,weight\nsin,4\ncos,9\n"


def zipped(content):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("terms.csv", content)
        archive.writestr("__MACOSX/._terms.csv", b"\0")
    return packed.getvalue()


PACKINGS = [gzip.compress, bz2.compress, lambda text: lzma.compress(text, preset=0), zipped]


@pytest.mark.parametrize("pack", PACKINGS)
def test_a_packed_file_is_read_and_a_damaged_one_refused(pack):
    packed = pack(TEXT)
    assert read_csv(packed).cells.rows() == [("sin", "4"), ("cos", "9")]
    with pytest.raises(TableError, match="damaged"):
        read_csv(packed[:42] + bytes(byte ^ 85 for byte in packed[42:52]) + packed[52:])


@pytest.mark.parametrize("pack", PACKINGS)
def test_a_bomb_is_refused_before_its_rows_are_parsed(monkeypatch, pack):
    monkeypatch.setattr(source, "MAX_LINE_BYTES", 3_000_000)
    monkeypatch.setattr(source, "MAX_ARCHIVE_RATIO", 50)
    monkeypatch.setattr(csv, "BLOCK_BYTES", 1_100_000)
    monkeypatch.setattr(csv, "_parse_blocks", None)
    with pytest.raises(TableError, match="times its size"):
        next(read_batches(Upload("terms.csv", pack(TEXT + b"\n" * 5_000_000))))


def test_another_packing_is_refused_with_a_list_of_those_that_are_read():
    with pytest.raises(TableError, match=r"\.gz, \.bz2, \.xz or \.zip"):
        read_csv(b"(\xb5/\xfd\x04X\xc1\0\0" + TEXT)


@pytest.mark.parametrize("block", [20, 10**6])
@pytest.mark.parametrize("cell", ["x^2", "x\x01", "BZh91", "PK"])
def test_a_cell_that_starts_like_a_packed_file_is_text(monkeypatch, cell, block):
    monkeypatch.setattr(csv, "BLOCK_BYTES", block)
    table = read_csv(f"{cell}y,weight\n" + f"{cell},4\n" * 30)
    assert table.cells.rows() == [(cell, "4")] * 30


def test_a_run_of_empty_lines_never_becomes_cells(monkeypatch):
    heights, sieve = [], csv.Sieve

    def watched(name, found, read):
        return sieve(name, found, lambda: (heights.append(len(b.cells)) or b for b in read()))

    monkeypatch.setattr(csv, "Sieve", watched)
    table = read_csv(gzip.compress(TEXT + b"\n" * 200_000 + b"tan,2\n"))
    assert (len(table), table.notes) == (3, ("Skipped 200,000 empty rows.",))
    assert sum(heights) == 4


@pytest.mark.parametrize("above", [b"", TEXT, TEXT + b"tan,2\n" * 50_000], ids=len)
def test_a_line_of_millions_of_cells_is_refused_unparsed(monkeypatch, above):
    monkeypatch.setattr(csv, "_parse_blocks", None)
    with pytest.raises(TableError, match="has 2,000,001 columns"):
        read_csv(above + b"a," * 2_000_000 + b"a\n")


def test_long_quoted_cells_may_hold_any_number_of_separators():
    cell = "," * 900_000
    assert read_csv(f'a,b\n"{cell}","{cell}"\n', needed=["a"]).cells.rows() == [(cell, cell)]


def test_a_column_name_past_the_limit_of_a_cell_is_refused():
    with pytest.raises(TableError, match="name of over 1,000,000 bytes"):
        read_csv(b"a," + b"b" * 1_000_001 + b"\n1,2\n")


def test_a_footnote_does_not_send_a_long_file_to_the_slower_parser(monkeypatch):
    sizes, parse = [], csv._parse_strictly
    monkeypatch.setattr(csv, "_parse_strictly", lambda *a: sizes.append(len(a[1])) or parse(*a))
    assert len(read_csv(TEXT + b"tan,2\n" * 50_000 + b"\nSource: tables\n\n\n")) == 50_002
    assert 0 < sum(sizes) < 5000


def test_a_line_is_refused_one_byte_past_the_limit(monkeypatch):
    line = b",".join([b"x" * 400_000] * 3)
    text = b"a,b,c\r\n" + b"1,2,3\r\n" * 5 + line + b"\r\n4,5,6\r\n"
    monkeypatch.setattr(csv, "MAX_LINE_BYTES", len(line))
    assert sum(map(len, read_batches(Upload("long.csv", text)))) == 7
    monkeypatch.setattr(csv, "MAX_LINE_BYTES", len(line) - 1)
    with pytest.raises(TableError, match="a line of over 1,200,001 bytes"):
        list(read_batches(Upload("long.csv", text)))
