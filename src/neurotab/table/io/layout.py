"""Finding the table among a file's rows: its header, and the titles and units around that."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import filterfalse, pairwise

import numpy as np
import polars as pl

from neurotab.base.errors import TableError
from neurotab.base.words import count, quote
from neurotab.table.spelling import GAP_WORDS, name_key

SAMPLE_ROWS = 120
Rows = Sequence[Sequence[str]]
Filled = dict[int, str]  # the cells of a row that are not blank, by their place

_VALUE = re.compile(
    r"[-+(\u2212]?(?:[$€£¥₹]|USD|EUR)? ?-?[.,]?\d[\d\s.,:/'+\-TZeE]*(?:[%$€£)]|[AP]M)?"
    r"|\d{1,2}[ \-][A-Za-z]{3,9}[ \-]\d{2,4}|[A-Za-z]{3,9} \d{1,2}, \d{4}"
)
# A number, with a sign, a currency or a unit around it.
AMOUNT = re.compile(r"\D{0,6}?([0-9][0-9.,'\u2019\s]*)(?:[eE][-+]?[0-9]+)?\D{0,8}")
_UNIT = re.compile(
    r"[(\[].*[)\]]|in .{1,15}|[%‰°#$€£¥₹]|°?[cfk]|[kmcµ]?[gmlsw]|kwh|k?pa|m[23²³]|h|hrs?|min|lbs?|"
    r"ft|mph|\w{1,4}/\w{1,3}|usd|eur|gbp|chf|(?:year|yr|month|week|day|hour|unit|point)s?|"
    r"count|text|number|date|id|string|int(?:eger)?|float|numeric",
    re.IGNORECASE,
)
# What people write in place of a number. Such words only ever keep a row.
_NO_ANSWER = re.compile(r"unknown|refused|declined|withheld|pending|tb[acd]|not? .*", re.IGNORECASE)
_RULE = re.compile(r"[-=_:]+")
_YEAR = re.compile(r"(?:19|20)\d\d")
_MOST_FURTHER_ROWS = 4


@dataclass(frozen=True)
class Layout:
    """Where a table starts among a file's rows."""

    header_row: int
    first_data_row: int
    headers: tuple[str, ...]  # made from two rows, where the header has two
    heading: Rows  # every row above the data
    notes: tuple[str, ...]


def names_found(row: Sequence[str], needed: Sequence[str]) -> int:
    """Count the needed names that stand in a row."""
    if not (needed and row):
        return 0
    # One call for the whole row takes a fifth of the time of one for each cell.
    keys = name_key("\0".join(row)).split("\0")
    found = keys if len(keys) == len(row) else map(name_key, row)
    return len(_keys(tuple(needed)).intersection(found))


@lru_cache(maxsize=1)
def _keys(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(name_key, names))


def find_layout(source: str, sample: Rows, needed: Sequence[str]) -> Layout:
    """Find the header and the first data row among the first rows of a file."""
    rows = [{at: cell for at, cell in enumerate(map(str.strip, row)) if cell} for row in sample]
    filled = [row for row in rows if row]
    if not filled:
        raise empty_error(source)
    body = filled[len(filled) // 2 :]
    places = set[int]().union(*body)
    typed = {at for at in places if _holds_values([row[at] for row in body[-20:] if at in row])}
    # A saved index has no name, so its header may be one cell short.
    named = places - {0}
    wide = [
        at
        for at, row in enumerate(rows)
        if len(row) * 2 > len(places) or (row and row.keys() == named)
    ]
    wide = wide or [max(range(len(rows)), key=lambda at: len(rows[at]))]

    header = _named_header(rows, wide, needed)
    if header is None:
        header = _likely_header(rows, wide, typed)
        if _is_data(rows[header], rows[header + 1 :], typed):
            raise TableError(
                f"{source} seems to have no header: its first row holds values, such as "
                f"{quote(next(iter(rows[header].values())))}. Add a first row of column names."
            )
    top, below, headers = header, header + 1, list(sample[header])
    if below < len(rows) and _completes(rows[header], rows[below], rows[below + 1 :], typed):
        below += 1
    while top and below - top < 3 and _groups(rows[top - 1], rows[top:below], places):
        top -= 1
    notes = []
    if above := [row for row in rows[:top] if row]:
        title = quote(next(iter(above[0].values())))
        notes.append(f"Skipped {count(len(above), 'row')} above the header, from {title}.")
    if below - top > 1:
        headers = join_header_rows(sample[top:below], needed)
        notes.append(f"Made the names of the columns from {below - top} rows of header.")
    for row in rows[below : below + _MOST_FURTHER_ROWS]:
        if not describes_columns(row, headers, rows[below + 1 :], typed):
            break
        shown = quote(" ".join(row.values()))
        notes.append(f"Skipped a row of units or descriptions under the header: {shown}.")
        below += 1
    return Layout(header, below, tuple(headers), sample[:below], tuple(notes))


def empty_error(source: str) -> TableError:
    """Return the error for a file or a sheet that holds nothing."""
    return TableError(f"{source} is empty. It needs a row of column names, and rows of data.")


def join_header_rows(rows: Rows, needed: Sequence[str] = ()) -> list[str]:
    """Name each column by its lowest header cell, with those above it where names would repeat.

    A group's name may stand over each of its columns, or over the first alone.

    >>> join_header_rows([["shop", "2023", "", "2024", ""], ["", "in", "out", "in", "lost"]])
    ['shop', '2023 in', 'out', '2024 in', 'lost']
    """
    width = max(map(len, rows))
    columns = [[row[at].strip() if at < len(row) else "" for row in rows] for at in range(width)]
    for left, cells in pairwise(columns):
        for level in range(len(rows) - 1):
            if not cells[level] and any(cells[level:]) and cells[:level] == left[:level]:
                cells[level] = left[level] if any(left[level + 1 :]) else ""
    paths = [list(dict.fromkeys(filter(None, cells))) or [""] for cells in columns]
    uses = Counter(part for path in paths for part in path)
    names = []
    for path in paths:
        whole, own = " ".join(path), [part for part in reversed(path) if uses[part] == 1]
        asked = [name for name in (*own, whole) if names_found([name], needed)]
        names.append([*asked, *(part for part in own if not _is_measure(part)), whole][0])
    return names


def _is_measure(cell: str) -> bool:
    return bool(_UNIT.fullmatch(cell)) and cell.lower() not in ("id", "date", "count", "year")


def _completes(header: Filled, row: Filled, data: list[Filled], typed: set[int]) -> bool:
    """Say whether `row` names the columns of a group that the header names only as a whole."""
    in_groups = [at for at in row if at and header.get(at) in (None, header.get(at - 1))]
    is_named = any(at in typed and row[at] != row.get(at - 1) for at in in_groups)
    return (
        is_named
        and all(
            (is_word(cell) or _YEAR.fullmatch(cell))
            and not _NO_ANSWER.fullmatch(cell)
            and not any(other.get(at) == cell for other in data)
            for at, cell in row.items()
        )
        and (any(is_word(row[at]) for at in typed & row.keys()) or not row.keys() >= header.keys())
    )


def _groups(row: Filled, header: list[Filled], places: set[int]) -> bool:
    """Say whether `row` supplies names that the header below it lacks, or tells repeats apart."""
    if len(set(row.values())) < 2 and (not row or 0 in row or min(places) in row):
        return False  # a title
    if any(cell.endswith(":") for cell in row.values()):
        return False
    paths = {at: tuple(lower.get(at) for lower in header) for at in places}
    uses = Counter(paths.values())
    return any(at in paths and (not any(paths[at]) or uses[paths[at]] > 1) for at in row)


def is_word(cell: str) -> bool:
    """Say whether a cell is neither a number, a date nor a gap."""
    return cell.lower() not in GAP_WORDS and not _VALUE.fullmatch(cell)


def is_value(cell: str) -> bool:
    """Say whether a cell is a number or a date."""
    return _VALUE.fullmatch(cell) is not None


def is_amount(cell: str) -> bool:
    """Say whether a cell is a number that might be added up.

    >>> [is_amount(cell) for cell in ("$1,200", "(3.5)", "SEK 40", "7 km", "C1042", "2024-01-31")]
    [True, True, True, True, False, False]
    """
    found = AMOUNT.fullmatch(cell)
    return found is not None and not (found.start(1) == 1 and cell[0].isalpha())


def _holds_values(cells: list[str]) -> bool:
    others = list(filterfalse(_VALUE.fullmatch, cells))
    return len(cells) - len(others) > sum(cell.lower() not in GAP_WORDS for cell in others)


def _named_header(rows: list[Filled], wide: list[int], needed: Sequence[str]) -> int | None:
    if not needed:
        return None
    found = {at: names_found(list(rows[at].values()), needed) for at in wide}
    best = max(found, key=lambda at: (found[at], len(set(rows[at].values()))))
    if not found[best]:
        return None
    # A data row can hold a word that is also a column's name; it cannot be followed by the header.
    first = next(at for at in wide if found[at] == found[best])
    is_fuller = len(rows[best]) > len(rows[first]) and all(map(is_word, rows[best].values()))
    return best if is_fuller else first


def _likely_header(rows: list[Filled], wide: list[int], typed: set[int]) -> int:
    """Take the first wide row, unless a row of nothing but names shows it to be a preamble."""
    header = wide[0]
    for at in wide[1:15]:
        row = rows[at]
        if not all(map(is_word, row.values())):
            continue
        is_fuller = len(set(row.values())) > max(len(set(above.values())) for above in rows[:at])
        after_a_break = not rows[at - 1] and len(row) >= len(rows[header])
        names_values = bool(typed) and typed <= row.keys()
        is_labelled = next(iter(rows[header].values())).endswith(":")
        if (is_fuller and names_values) or (after_a_break and is_labelled):
            header = at
    return header


def _is_data(row: Filled, below: list[Filled], typed: set[int]) -> bool:
    values = [row[at] for at in sorted(typed) if at in row]
    if not values:
        repeats = sum(any(other.get(at) == cell for other in below) for at, cell in row.items())
        return repeats * 2 > len(row) and row not in below
    if any(map(is_word, values)):
        return False
    # Columns can be named 0, 1, 2 or 2019, 2020, 2021.
    counted = [int(cell) for cell in values if cell.isascii() and cell.isdigit() and len(cell) < 6]
    return not (len(counted) == len(values) > 1 and set(np.diff(counted)) == {1})


def describes_columns(
    row: Filled, headers: Sequence[str], data: list[Filled], typed: set[int]
) -> bool:
    """Say whether a row is proven to be more header: units, types, or the names in other words.

    Words in place of numbers are not enough, since a real row can hold `unknown` and `refused`.
    """
    over_values = (cell for at, cell in row.items() if at in typed)
    if any(
        is_value(cell) or (is_amount(cell) and not _UNIT.fullmatch(cell)) for cell in over_values
    ):
        return False
    if len(row) > 1 and all(_RULE.fullmatch(cell) for cell in row.values()):
        return len(typed & row.keys()) > 1 or min(map(len, row.values())) > 2
    words = {at: cell for at, cell in row.items() if is_word(cell)}
    if not typed & words.keys():
        return False
    if all(map(_UNIT.fullmatch, words.values())) and words.keys() <= typed:
        return True
    proof, plain = 0, set()
    for at, header in enumerate(headers):
        column, cell = [other[at] for other in data if at in other], words.get(at)
        if cell is None:
            proof += at not in typed and len(column) == len(data)
        elif echoes(cell, header) and sum(echoes(other, header) for other in column) < 3:
            proof += 2
        elif cell in column or _NO_ANSWER.fullmatch(cell):
            return False
        elif _UNIT.fullmatch(cell) and (at in typed or len(cell) > 1):
            proof += 1 + (at in typed)
        elif at in typed:
            plain.add(cell)
        elif len(cell) == 1 or len({other for other in column if other[-1] > "9"}) * 2 > len(
            column
        ):
            proof -= 1  # It would pass for one more of this column's values.
    return proof + len(plain) >= 3


def letters(cell: str) -> str:
    """Return what stays of a name however it is spelt.

    >>> letters(" Région_No. ")
    'regionno'
    """
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", cell).casefold())) or cell


def echoes(cell: str, header: str) -> bool:
    """Say whether a cell is a column's name again, or has its first letters."""
    cell, header = letters(cell), letters(header)
    return cell == header or (len(header) > 3 and header[:5] in cell)


def is_blank(cells: pl.Series) -> pl.Series:
    """Say which text cells hold nothing but spaces."""
    return (cells.alias("cell").str.strip_chars() == "").fill_null(True)


def skipped_note(number: int, what: str) -> tuple[str, ...]:
    """Return a note on empty rows or columns, if there were any."""
    return (f"Skipped {count(number, f'empty {what}')}.",) if number else ()
