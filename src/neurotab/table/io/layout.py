"""Finding the table among a file's rows: its header, and the titles, units and totals around it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import polars as pl

from neurotab.base.errors import TableError
from neurotab.base.words import count, quote
from neurotab.table.spelling import GAP_WORDS, name_key

SAMPLE_ROWS = 120
Rows = Sequence[Sequence[str]]

_VALUE = re.compile(
    r"[-+(\u2212]?(?:[$€£¥₹]|USD|EUR)? ?-?[.,]?\d[\d\s.,:/'+\-TZeE]*(?:[%$€£)]|[AP]M)?"
    r"|\d{1,2}[ \-][A-Za-z]{3,9}[ \-]\d{2,4}|[A-Za-z]{3,9} \d{1,2}, \d{4}"
)
_UNIT = re.compile(
    r"[(\[].*[)\]]|in .{1,15}|[^\w\s]{1,2}|°?[cfk]|[kmcµ]?[gmlsw]|kwh|k?pa|m[23²³]|h|hrs?|min|lbs?|"
    r"ft|mph|\w{1,4}/\w{1,3}|usd|eur|gbp|chf|(?:year|yr|month|week|day|hour|unit|point)s?|"
    r"count|text|number|date|id",
    re.IGNORECASE,
)
_TOTAL = re.compile(r"(?:grand )?totals?:?|sum(?:me)?:?|gesamt:?", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """Where a table starts among a file's rows."""

    header_row: int
    first_data_row: int
    notes: tuple[str, ...]


def names_found(row: Sequence[str], needed: Sequence[str]) -> int:
    """Count the needed names that stand in a row."""
    return len(_keys(tuple(needed)).intersection(map(name_key, row))) if needed else 0


@lru_cache(maxsize=1)
def _keys(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(name_key, names))


def find_layout(source: str, sample: Rows, needed: Sequence[str]) -> Layout:
    """Find the header and the first data row among the first rows of a file."""
    rows = [{at: cell.strip() for at, cell in enumerate(row) if cell.strip()} for row in sample]
    filled = [row for row in rows if row]
    if not filled:
        raise TableError(f"{source} is empty. It needs a row of column names, and rows of data.")
    body = filled[len(filled) // 2 :]
    places = {at for row in body for at in row}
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
    notes = []
    if above := [row for row in rows[:header] if row]:
        title = quote(next(iter(above[0].values())))
        notes.append(f"Skipped {count(len(above), 'row')} above the header, from {title}.")
    below = header + 1
    if below < len(rows) and _is_units(rows[below], typed):
        notes.append(
            f"Skipped a row of units under the header: {quote(' '.join(rows[below].values()))}."
        )
        below += 1
    return Layout(header, below, tuple(notes))


def _is_word(cell: str) -> bool:
    return cell.lower() not in GAP_WORDS and not _VALUE.fullmatch(cell)


def _holds_values(cells: list[str]) -> bool:
    return sum(bool(_VALUE.fullmatch(cell)) for cell in cells) > sum(map(_is_word, cells))


def _named_header(rows: list[dict[int, str]], wide: list[int], needed: Sequence[str]) -> int | None:
    found = {at: names_found(list(rows[at].values()), needed) for at in wide}
    best = max(found, key=lambda at: (found[at], len(set(rows[at].values()))))
    if not found[best]:
        return None
    # A data row can hold a word that is also a column's name; it cannot be followed by the header.
    first = next(at for at in wide if found[at] == found[best])
    is_fuller = len(rows[best]) > len(rows[first]) and all(map(_is_word, rows[best].values()))
    return best if is_fuller else first


def _likely_header(rows: list[dict[int, str]], wide: list[int], typed: set[int]) -> int:
    """Take the first wide row, unless a row of nothing but names shows it to be a preamble."""
    header = wide[0]
    for at in wide[1:15]:
        row = rows[at]
        if not all(map(_is_word, row.values())):
            continue
        is_fuller = len(set(row.values())) > max(len(set(above.values())) for above in rows[:at])
        after_a_break = not rows[at - 1] and len(row) >= len(rows[header])
        names_values = bool(typed) and typed <= row.keys()
        is_labelled = next(iter(rows[header].values())).endswith(":")
        if (is_fuller and names_values) or (after_a_break and is_labelled):
            header = at
    return header


def _is_data(row: dict[int, str], below: list[dict[int, str]], typed: set[int]) -> bool:
    values = [row[at] for at in sorted(typed) if at in row]
    if not values:
        repeats = sum(any(other.get(at) == cell for other in below) for at, cell in row.items())
        return repeats * 2 > len(row) and row not in below
    if any(map(_is_word, values)):
        return False
    # Columns can be named 0, 1, 2 or 2019, 2020, 2021.
    counted = [int(cell) for cell in values if cell.isascii() and cell.isdigit() and len(cell) < 6]
    return not (len(counted) == len(values) > 1 and set(np.diff(counted)) == {1})


def _is_units(row: dict[int, str], typed: set[int]) -> bool:
    over_values = [cell for at, cell in row.items() if at in typed]
    if any(_VALUE.fullmatch(cell) for cell in over_values):
        return False
    words = [cell for cell in over_values if _is_word(cell)]
    if not all(_UNIT.fullmatch(cell) for at, cell in row.items() if at not in typed):
        return False
    only_dashes = len(over_values) > 1 and set(row.values()) == {"-"}
    short_words = len(set(words)) > 1 and max(map(len, words)) <= 12
    return only_dashes or short_words or any(_UNIT.fullmatch(word) for word in words)


def is_blank(cells: pl.Series) -> pl.Series:
    """Say which text cells hold nothing but spaces."""
    return (cells.alias("cell").str.strip_chars() == "").fill_null(True)


def blank_rows(text: pl.DataFrame) -> pl.Series:
    """Return the places of the rows in which every cell is blank."""
    first = text.to_series(0).alias("cell")
    # Anything visible sorts after a space, and this is quicker than stripping every cell.
    rows = (first < "!").fill_null(True).arg_true()
    for cells in text:
        if rows.is_empty():
            break
        rows = rows.filter(is_blank(cells.gather(rows)))
    return rows


def totals_note(text: pl.DataFrame) -> str | None:
    """Return a note if the last row adds up the others. A firm called Total is not such a row."""
    if text.height < 3:
        return None
    last = [(cell or "").strip() for cell in text.row(-1)]
    label = next((at for at, cell in enumerate(last) if cell), 0)
    if not _TOTAL.fullmatch(last[label]) or any(map(_is_word, last[label + 1 :])):
        return None
    for at, cell in enumerate(last):
        above = text.to_series(at).alias("cell").head(-1).str.strip_chars()
        numbers = above.cast(pl.Float64, strict=False)
        total = pl.Series([cell]).cast(pl.Float64, strict=False)[0]
        if (
            (at == label and not numbers.has_nulls())
            or (not cell and not is_blank(above).any())
            or (total and np.isclose(total, float(numbers.sum()), rtol=1e-3))
        ):
            return f"Skipped the last row, {last[label]!r}, which adds up the others."
    return None


def skipped_note(number: int, what: str) -> tuple[str, ...]:
    """Return a note on empty rows or columns, if there were any."""
    return (f"Skipped {count(number, f'empty {what}')}.",) if number else ()
