"""What a Parquet file says of itself, checked before Polars believes it.

Polars survives damage to a footer. But it asks for as much memory as the count in a page's header
tells it to, and a refusal raises no error: it ends the process. The footer holds the sum of those
counts, so damage shows as a disagreement. Both are in Thrift's compact protocol, and their fields
have the numbers that `parquet.thrift` gives them (https://github.com/apache/parquet-format).
"""

import base64
import io
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from neurotab.base.errors import TableError
from neurotab.base.limits import MAX_PAGE_BYTES, MAX_PARQUET_RATIO
from neurotab.table.table import check_width

PARQUET_MARK = b"PAR1"
MOST_DIGITS = 38  # of a decimal in Polars

_Struct = dict[int, Any]  # by the numbers of its fields
_INT96, _INTERVAL, _REPEATED = 3, 21, 2
_VALUE_BYTES = 8


def _pattern(text: bytes) -> re.Pattern[bytes]:
    return re.compile(text.replace(b"#", rb"[\x80-\xff]{0,9}+."), re.DOTALL)  # `#` is an integer


# Chunks and pages are many, and parsing them field by field would double the time to read a file.
# A column's chunk: its codec, values, unpacked bytes, stored bytes, first data page and dictionary.
_CHUNK = _pattern(
    rb"\x15[\0-\x0e]\x16(#)\x16(#)\x16#(?:\x26|\x19\x0c\x16)(#)(?:(?:\x26|\x16#\x16)(#))?"
)
# A page: its type, unpacked bytes, stored bytes, checksum and values; then the usual rest.
_PAGE = _pattern(
    rb"\x15([\0\x04\x06])\x15(#)\x15(#)(?:\x15#)?[\x1c\x2c\x3c\x4c\x5c]\x15(#)"
    rb"((?:\x15#|[\x11\x12])*+(?:[\x1c\x2c](?:[\x16\x26\x36]#|[\x11\x12]|[\x18\x28\x38\x58]"
    rb"(?:\x08.{8}|\x04.{4}|\x01.|\x02..|\x03...|\x05.{5}|\x06.{6}|\x07.{7}))*+\0)?\0\0)?"
)
_ARROW_SCHEMA = _pattern(rb"\x18\x0cARROW:schema\x18#([A-Za-z0-9+/=]*)")
_UTC_OFFSET = re.compile(rb"\0[+-]\d\d:?\d\d\0")


@dataclass(frozen=True, eq=False)
class Layout:
    """A file's columns, as far as Polars does not tell. Parts with the same ones share it."""

    stored: bytes  # the start of the footer
    arrow_schema: bytes
    in_list: tuple[bool, ...]  # for each leaf of the tree of columns
    int96: frozenset[str]  # the columns with timestamps in Spark's and Hive's form
    unreadable: frozenset[str]  # those with SQL's intervals, or decimals that are too long
    has_offsets: bool  # whether a time zone is written as +05:30


@dataclass(frozen=True)
class Footer:
    """The little that reading needs to know of a sound file."""

    layout: Layout
    row_groups: list[int]  # the rows in each
    file_bytes: int
    unpacked_bytes: int  # an estimate, which counts each text of a dictionary once

    def followed_by(self, other: "Footer") -> "Footer":
        """Describe two files of the same layout as one."""
        return Footer(
            self.layout,
            self.row_groups + other.row_groups,
            self.file_bytes + other.file_bytes,
            self.unpacked_bytes + other.unpacked_bytes,
        )


def read_footer(name: str, content: Path | bytes, like: Layout | None = None) -> Footer:
    """Read and check the footer, and the header of every page. `like` may spare some parsing."""
    with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb", 0) as file:
        try:
            return _read_footer(name, file, like)
        except TableError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise TableError(
                f"{name} is a Parquet file that is damaged, cut short or packed. Unpack it if it "
                "is packed, or else copy or save it again."
            ) from error


def check_unpacked(name: str, unpacked_bytes: int, file_bytes: int) -> None:
    """Refuse a small file that stands for a huge table."""
    if unpacked_bytes > MAX_PAGE_BYTES + MAX_PARQUET_RATIO * file_bytes:
        raise TableError(
            f"{name} unpacks to over {MAX_PARQUET_RATIO:,} times its size, which is the limit. "
            "Leave out the columns that only repeat one value, or save it as CSV."
        )


def _read_footer(name: str, file: BinaryIO, like: Layout | None) -> Footer:
    size = file.seek(0, os.SEEK_END)
    file.seek(max(size - 8, 0))
    length = int.from_bytes(file.read(4), "little")
    _require(file.read(4) == PARQUET_MARK and length <= size - 12)
    file.seek(size - 8 - length)
    footer = file.read(length)
    found = _ARROW_SCHEMA.match(footer, max(footer.rfind(b"\x18\x0cARROW:schema"), 0))
    arrow_schema = found[1] if found else b""
    is_alike = like and footer.startswith(like.stored) and arrow_schema == like.arrow_schema
    layout = like if like and is_alike else _read_layout(name, footer, arrow_schema)
    rows, at = _value(footer, _field(footer, len(layout.stored), 0x16), 6)
    groups, at = _list_header(footer, _field(footer, at, 0x19))
    _require(rows >= 0)
    counts, unpacked = [], 0
    for values, chunk_bytes, start, dictionary in _CHUNK.findall(footer, at):
        counts.append(count := _count(values))
        unpacked += count * _VALUE_BYTES + _count(chunk_bytes)
        # Some writers misplace the first page of data, and Polars never looks at that number.
        if not _pages_hold(name, file, start, count):
            _require(dictionary and _pages_hold(name, file, dictionary, count))
    check_unpacked(name, max(unpacked, rows * _VALUE_BYTES), size)
    row_groups, leaves = [rows], len(layout.in_list)
    if len(counts) == groups * leaves and not all(layout.in_list):
        row_groups = counts[layout.in_list.index(False) :: leaves]
        _require(sum(row_groups) == rows)
    return Footer(layout, row_groups, size, unpacked)


def _read_layout(name: str, footer: bytes, arrow_schema: bytes) -> Layout:
    """Follow the tree of columns, which the footer lists depth first after its version."""
    _, at = _value(footer, _field(footer, 0, 0x15), 5)
    nodes, at = _list_header(footer, _field(footer, at, 0x19))
    awaited = [(b"", False)]  # for each node to come, its column and whether it is within a list
    leaves: list[bool] = []
    int96, unreadable = set(), set()
    for place in range(nodes):
        node, at = _struct(footer, at)
        column, in_list = awaited.pop()
        if place:
            column, in_list = column or node[4], in_list or node.get(3) == _REPEATED
        if (children := node.get(5, 0)) or 1 not in node:
            check_width(name, len(leaves) + len(awaited) + children)
            awaited += [(column, in_list)] * children
            continue
        _require(0 <= node.get(2, 0) <= MAX_PAGE_BYTES)  # the bytes in a value of fixed width
        leaves.append(in_list)
        if node.get(6) == _INTERVAL or node.get(8, 0) > MOST_DIGITS:
            unreadable.add(column.decode())
        if node[1] == _INT96:
            int96.add(column.decode())
    has_offsets = bool(_UTC_OFFSET.search(base64.b64decode(arrow_schema)))
    return Layout(
        footer[:at],
        arrow_schema,
        tuple(leaves),
        frozenset(int96),
        frozenset(unreadable),
        has_offsets,
    )


def _pages_hold(name: str, file: BinaryIO, start: bytes, left: int) -> bool:
    """Say whether the pages from `start` on hold exactly `left` values."""
    at = _count(start)
    while left:
        file.seek(at)
        if not (page := _PAGE.match(file.read(128))):
            return False
        kind, size, stored, count, rest = page.groups()
        values = _count(count)
        left -= 0 if kind == b"\4" else values  # Those of a dictionary are not cells.
        _require(left >= 0)
        # A page is unpacked whole, and so is the list in one cell.
        if values * _VALUE_BYTES > MAX_PAGE_BYTES or (
            len(size) > 4 and _count(size) > MAX_PAGE_BYTES
        ):
            raise TableError(
                f"{name} has a page that unpacks to over {MAX_PAGE_BYTES // 10**6} MB, which is "
                "the limit. Save it with smaller row groups, or without its longest cells."
            )
        if left:
            at += (page.end() if rest else _header_length(file, at)) + _count(stored)
    return True


def _header_length(file: BinaryIO, at: int, size: int = 512) -> int:
    file.seek(at)
    start = file.read(size)
    try:
        return _struct(start, 0)[1]
    except IndexError:  # A header may hold a long text, as the page's least value.
        _require(len(start) == size < MAX_PAGE_BYTES // 16)
    return _header_length(file, at, size * 16)


def _require(is_sound: bool) -> None:
    if not is_sound:
        raise ValueError("the file contradicts itself")


def _count(varint: bytes) -> int:
    """Read an integer that cannot be negative. Its lowest bit is the sign."""
    number = 0
    for byte in varint[::-1]:
        number = number << 7 | byte & 127
    if number & 1:
        raise ValueError("a negative count")
    return number >> 1


def _field(data: bytes, at: int, head: int) -> int:
    _require(data[at] == head)
    return at + 1


def _struct(data: bytes, at: int) -> tuple[_Struct, int]:
    """Read a Thrift struct, and say where it ends.

    >>> _struct(b"\\x15\\xd8\\x04\\x28\\x02hi\\x00", 0)
    ({1: 300, 3: b'hi'}, 8)
    """
    found: _Struct = {}
    field = 0
    while head := data[at]:
        field, at = (field + (head >> 4), at + 1) if head > 15 else _value(data, at + 1, 4)
        kind = head & 15
        found[field], at = (kind == 1, at) if kind <= 2 else _value(data, at, kind)
    return found, at + 1


def _value(data: bytes, at: int, kind: int) -> tuple[Any, int]:
    """Read any type that a schema or a page's header has."""
    if kind == 12:
        return _struct(data, at)
    if kind == 3:  # one byte
        return data[at], at + 1
    _require(kind in (4, 5, 6, 8))
    number, at = (data[at], at + 1) if data[at] < 128 else _varint(data, at)
    if kind == 8:  # bytes, after their length
        return data[at : at + number], at + number
    return (number >> 1) ^ -(number & 1), at


def _list_header(data: bytes, at: int) -> tuple[int, int]:
    """Return the length of a list, and where its items start."""
    return (data[at] >> 4, at + 1) if data[at] < 0xF0 else _varint(data, at + 1)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = byte = data[at]
    shift = 7
    while byte > 127 and shift < 70:
        byte = data[at := at + 1]
        number, shift = number + (byte - 1 << shift), shift + 7
    return number, at + 1
