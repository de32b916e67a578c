"""Rows that are not data: empty rows, repeated headers, footnotes and totals.

Each is known by what it holds, and is skipped only on proof, with a note. Rows come in batches, so
memory stays flat. A long file is read once more, to add it up, only if it shows signs of totals.
"""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from neurotab.base.arrays import Ints
from neurotab.base.errors import TableError
from neurotab.base.words import count, quote
from neurotab.table.io import layout
from neurotab.table.io.layout import Filled, Layout, letters
from neurotab.table.io.totals import FIRST_ROWS, Amounts, Numbers, find_titles, find_totals
from neurotab.table.spelling import GAP_WORDS
from neurotab.table.table import Table

Row = tuple[Any, ...]

_HEAD_ROWS, _HEAD_CELLS = 1000, 200_000
_SAMPLE_ROWS, _MOST_SAMPLE_CELLS = 16, 250
_EDGE_ROWS = 30  # the most that footnotes and titles may take up
_LONGEST_LABEL = 60
_ROWS_HELD_WHOLE = 200_000
_KINDS = (
    "of totals (each adds up other rows)",
    "of titles of groups",
    "of repeated header",
    "of footnotes or remarks",
)
_NO_ROWS = np.zeros(0, dtype=np.int64)

_PLAIN = re.compile(r"[-$€£]?[0-9.,]+")
_NOTE = re.compile(r"[*†‡©§#(\[¹²³※`]|[0-9a-z]\) |[^\W\d][\w .]{0,30}(?::$|: |\uff1a)")


@dataclass(frozen=True)
class Batch:
    """Some of the rows below a header."""

    cells: pl.DataFrame
    progress: float = 1.0
    is_last: bool = True
    blanks: int = 0  # empty rows that the reader has left out already
    # What to raise for a row with too few cells, unless it proves not to be data.
    faults: Mapping[int, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Sorted:
    """A batch in which all but the totals have been told apart."""

    batch: Batch
    start: int  # the place of its first row among all
    blank: Ints
    headers: list[int]
    notes: list[int]

    @cached_property
    def skipped(self) -> Ints:
        more = self.headers + self.notes
        return np.union1d(self.blank, more).astype(np.int64) if more else self.blank

    @cached_property
    def rest(self) -> pl.DataFrame:
        """The data rows and the totals."""
        return _without(self.batch.cells, self.skipped)

    def suggests_totals(self, amounts: Amounts) -> bool:
        rest = self.rest
        return bool(len(rest)) and amounts.suggests_totals(
            rest, self.start, is_last=self.batch.is_last
        )

    def numbers(self, amounts: Amounts) -> Numbers:
        places = np.delete(np.arange(self.batch.cells.height), self.skipped)
        opens = np.diff(np.searchsorted(self.headers, places), prepend=0) > 0
        return amounts.numbers(self.rest, places + self.start, opens)


def data_rows(source: str, text: pl.DataFrame, found: Layout) -> tuple[pl.Series, list[str]]:
    """Return the places of the data rows among all the rows of a sheet, and notes on the rest."""
    body = Batch(text.slice(found.first_data_row))
    [(batch, skipped)] = Sieve(source, found, lambda: iter([body])).sift()
    places = np.delete(np.arange(body.cells.height), skipped) + found.first_data_row
    return pl.Series(places, dtype=pl.UInt32), list(batch.notes)


def data_tables(read: Callable[[], Iterator[Table]]) -> Iterator[Table]:
    """Sift a format that stores its columns' names, since it may be a converted export."""
    tables, waiting = read(), deque[Table]()
    waiting.append(next(tables))
    name, headers, done = waiting[0].name, waiting[0].headers, 0

    def first_reading() -> Iterator[Table]:
        yield waiting[0]
        for table in tables:
            waiting.append(table)
            yield table

    unread = [first_reading()]

    def batches() -> Iterator[Batch]:
        for table in unread.pop() if unread else read():
            cells = table.cells.clone()
            # Polars would take a name such as ^a.*$ for a pattern.
            cells.columns = [f"column_{at + 1}" for at in range(cells.width)]
            yield Batch(cells, is_last=table.progress == 1)

    sieve = Sieve(name, Layout(0, 1, headers, [headers], ()), batches, is_stored=True)
    for batch, skipped in sieve.sift():
        table = waiting.popleft()
        if len(skipped):
            table = table.take(np.delete(np.arange(len(table)), skipped))
        rows = range(done, done := done + len(table))
        yield replace(table, notes=table.notes + batch.notes, source_rows=rows)


class Sieve:
    """Tells a file's data rows from the rest."""

    def __init__(
        self,
        source: str,
        found: Layout,
        read: Callable[[], Iterator[Batch]],
        *,
        is_stored: bool = False,
    ) -> None:
        """`read` gives the rows below the header, from the first, whenever it is called.

        With `is_stored`, a row of gaps is a record like any other, and batches keep their bounds.
        """
        self._source, self._found, self._read = source, found, read
        self._is_stored = is_stored
        self._totals: Ints | None = None
        self._titles = _NO_ROWS

    def sift(self) -> Iterator[tuple[Batch, Ints]]:
        """Yield the data rows in at least one batch, each with the places of the rows left out."""
        batches, held = self._read(), list[Batch]()
        for batch in batches:
            held.append(batch)
            rows = sum(each.cells.height for each in held)
            if rows >= _HEAD_ROWS or rows * batch.cells.width >= _HEAD_CELLS or batch.is_last:
                break
        head = pl.concat([each.cells for each in held]) if len(held) > 1 else held[0].cells
        columns = _Columns(head.slice(0, _HEAD_ROWS), self._found, is_stored=self._is_stored)
        is_short = held[-1].is_last and head.height <= FIRST_ROWS
        del head, batch
        tally, first, done = Counter[str](), dict[str, int](), 0
        for part in self._sorted(chain((held.pop(0) for _ in range(len(held))), batches), columns):
            cells, totals = part.batch.cells, self._totals_in(part, columns, is_short)
            notes = part.notes
            if len(totals) and part.batch.is_last:
                notes = sorted({*notes, *columns.notes_above(part.batch, cells.height, totals[-1])})
            sums, titles = (
                rows[(rows >= 0) & (rows < cells.height)].tolist()
                for rows in (totals, self._titles - part.start)
            )
            skipped = part.skipped
            if more := sums + titles + notes:
                skipped = np.union1d(skipped, more)
            for kind, places in zip(_KINDS, (sums, titles, part.headers, notes), strict=True):
                if places:
                    tally[kind] += len(places)
                    first.setdefault(kind, done + places[0] - int(np.sum(skipped < places[0])))
            if faults := part.batch.faults.keys() - (skipped.tolist() if part.batch.faults else ()):
                raise TableError(part.batch.faults[min(faults)])
            tally["blank"] += len(part.blank) + part.batch.blanks
            kept = part.rest if skipped is part.skipped else _without(cells, skipped)
            done += kept.height
            if part.batch.is_last:
                yield replace(part.batch, cells=kept, notes=_notes(tally, first)), skipped
                first.clear()
            elif kept.height or self._is_stored:
                yield replace(part.batch, cells=kept), skipped

    def _sorted(self, batches: Iterator[Batch], columns: "_Columns") -> Iterator[_Sorted]:
        start, waiting = 0, None
        for batch in batches:
            whole = _joined(waiting, batch) if waiting else batch
            # What the last rows are may depend on those that follow, so they wait for them.
            end = whole.cells.height - (
                0 if whole.is_last or self._is_stored else columns.doubtful_end(whole.cells)
            )
            ready, waiting = _split(whole, end)
            # In a file of one column, an empty line is a row with a gap.
            has_blanks = ready.cells.width > 1 and not self._is_stored
            blank = columns.blank_rows(ready.cells) if has_blanks else _NO_ROWS
            headers, notes = set[int](), set[int]()
            for row in columns.repeated_headers(self._source, ready.cells):
                around = columns.heading_around(ready.cells, row)
                headers.update(around)
                notes.update(columns.notes_above(ready, min(around)))
            if ready.is_last:
                notes.update(columns.notes_above(ready, end))
            yield _Sorted(ready, start, blank, sorted(headers), sorted(notes - headers))
            start += end

    def _totals_in(self, part: _Sorted, columns: "_Columns", is_short: bool) -> Ints:
        """Return the file's totals as rows of `part`, some of which may lie outside it."""
        amounts = columns.amounts
        if self._totals is None and amounts and (is_short or part.suggests_totals(amounts)):
            is_alone = part.batch.is_last and not part.start
            pieces = []
            for each in [part] if is_alone else self._sorted(self._read(), columns):
                is_long = each.start + each.batch.cells.height > _ROWS_HELD_WHOLE
                numbers = each.numbers(amounts)
                pieces.append(numbers.condensed() if is_long else numbers)
            numbers = Numbers.joined(pieces)
            totals = find_totals(numbers)
            self._totals = np.array(totals, dtype=np.int64)
            if len(totals) > 1:
                self._titles = np.array(find_titles(numbers, totals), dtype=np.int64)
        return _NO_ROWS if self._totals is None else self._totals - part.start


def _notes(tally: Counter[str], first: dict[str, int]) -> tuple[str, ...]:
    """Say what was skipped and where. No cell is quoted, since notes are kept in a model."""
    notes = []
    for kind, above in first.items():
        where = f"after data row {above:,}" if above else "above the data"
        which = ", the first" if tally[kind] > 1 else ","
        notes.append(f"Skipped {count(tally[kind], 'row')} {kind}{which} {where}.")
    return (*notes, *layout.skipped_note(tally["blank"], "row"))


def _without(cells: pl.DataFrame, rows: Ints) -> pl.DataFrame:
    if not len(rows):
        return cells
    return cells.filter(pl.repeat(True, cells.height, eager=True).scatter(rows, False))


def _joined(first: Batch, second: Batch) -> Batch:
    later = {row + first.cells.height: fault for row, fault in second.faults.items()}
    cells = pl.concat([first.cells, second.cells])
    return replace(second, cells=cells, faults={**first.faults, **later})


def _split(batch: Batch, end: int) -> tuple[Batch, Batch | None]:
    if end == batch.cells.height:
        return batch, None
    early = {row: fault for row, fault in batch.faults.items() if row < end}
    late = {row - end: fault for row, fault in batch.faults.items() if row >= end}
    rest = Batch(batch.cells.slice(end), faults=late)
    return replace(batch, cells=batch.cells.head(end), faults=early), rest


def _as_text(row: Row) -> Filled:
    cells = enumerate(row)
    return {at: text for at, cell in cells if cell is not None and (text := str(cell).strip())}


class _Columns:
    """What the first rows show of each column, and the tests of a row that follow from it."""

    def __init__(self, head: pl.DataFrame, found: Layout, *, is_stored: bool) -> None:
        self._head, self._found, self._width = head, found, head.width
        self._is_stored = is_stored
        kinds = [type(dtype) for dtype in head.dtypes]
        numeric = {kind for kind in set(kinds) if kind.is_numeric()}
        self._texts = {at for at, kind in enumerate(kinds) if kind is pl.String}
        numbers = {at for at, kind in enumerate(kinds) if kind in numeric}
        self._opaque = set(range(head.width)) - self._texts - numbers
        size = min(head.height, _SAMPLE_ROWS, max(_MOST_SAMPLE_CELLS // max(head.width, 1), 7))
        self._sampled = self._rows(head, [head.height * at // size for at in range(size)])
        columns = zip(*self._sampled, strict=True) if size else [()] * head.width
        self._cells: list[Sequence[Any]] = list(columns)
        self._typed, labels = numbers | self._opaque, []
        for at in sorted(self._texts):
            cells = list(filter(None, map(str.strip, filter(None, self._cells[at]))))
            self._cells[at] = cells
            # A few values that recur, such as <=50K, are categories unless they are bare numbers.
            test = layout.is_amount if 4 * len(set(cells)) > len(cells) else _PLAIN.fullmatch
            if _mostly(test, cells):
                numbers.add(at)
            if at in numbers or _mostly(layout.is_value, cells):
                self._typed.add(at)
            may_be_label = at == 0 or at not in self._typed
            if may_be_label and sum(map(len, cells)) <= _LONGEST_LABEL * len(cells):
                labels.append(at)
        amounts = {at: self._cells[at] for at in sorted(numbers)}
        self.amounts = Amounts(head, amounts, labels) if amounts else None

    def _rows(self, cells: pl.DataFrame, rows: Sequence[int] | Ints) -> list[Row]:
        """Return some rows. A stored date or list is only seen to be there, as a 1."""
        if self._opaque:
            index = pl.Series(rows, dtype=pl.UInt32)
            columns = [
                [1 if is_there else None for is_there in column[index].is_not_null().to_list()]
                if at in self._opaque
                else column[index].to_list()
                for at, column in enumerate(cells)
            ]
            return list(zip(*columns, strict=True))
        return [cells.row(int(row)) for row in rows]

    def _filled(self, cells: pl.DataFrame, rows: Sequence[int] | Ints) -> list[Filled]:
        return list(map(_as_text, self._rows(cells, rows)))

    @cached_property
    def _sample(self) -> list[Filled]:
        return list(filter(None, map(_as_text, self._sampled)))

    def blank_rows(self, cells: pl.DataFrame) -> Ints:
        """Return the rows in which every cell is empty, or holds only spaces."""
        at = max(range(self._width), key=lambda at: len(self._cells[at]))
        column = cells.to_series(at).alias("cell")
        # Anything visible sorts after a space, and this is quicker than stripping every cell.
        is_faint = column < "!"
        if not (column.has_nulls() or is_faint.any()):
            return _NO_ROWS
        rows = is_faint.fill_null(True).arg_true()
        for other in (column, *cells):
            if rows.is_empty():
                break
            rows = rows.filter(layout.is_blank(other.gather(rows)))
        return rows.to_numpy().astype(np.int64)

    # Repeated headers

    @cached_property
    def _heading(self) -> list[Filled]:
        rows = [*self._found.heading, self._found.headers]
        return [_spelt({at: c for at, c in enumerate(row) if c.strip()}) for row in rows]

    def repeated_headers(self, source: str, cells: pl.DataFrame) -> list[int]:
        """Return the rows that name the columns again, however they are spelt."""
        rows = self._wordy_rows(cells)
        repeats = []
        for place, row in zip(rows, self._filled(cells, rows) if rows else (), strict=True):
            spelt, names = _spelt(row), self._heading[-1]
            if self._typed and spelt != names and sorted(spelt.values()) == sorted(names.values()):
                raise TableError(
                    f"{source} repeats its header with the columns in another order: "
                    f"{quote(', '.join(row.values()))}. Give every part the same order."
                )
            if self._is_header(row):
                repeats.append(place)
        return repeats

    def _wordy_rows(self, cells: pl.DataFrame) -> list[int]:
        """Find the few rows that could be a header, at the cost of one comparison for each."""
        headers = self._found.headers[: self._width]
        named = [at for at, name in enumerate(headers) if name.strip()]
        if not named or not self._texts.issuperset(named):
            return []
        # Digits, signs and spaces sort before a colon, and letters after it.
        plain = [
            at
            for at in named
            if at in self._typed
            and headers[at].strip() == headers[at] > ":"
            and 2 * sum(cell < ":" for cell in self._cells[at]) > len(self._cells[at])
        ]
        at = plain[-1] if plain else named[0]
        column, name = cells.to_series(at).alias("cell"), headers[at].strip()
        if not plain:
            own = [row[at] for row in self._found.heading if at < len(row) and row[at].strip()]
            names = {name, name.lower(), name.upper(), name.title(), f"\ufeff{name}", *own}
            return column.is_in(list(names)).arg_true().to_list()
        is_word = column > ":"
        if not is_word.any():
            return []
        rows = is_word.arg_true()
        for other in plain[:-1][:3]:
            rows = rows.filter((cells.to_series(other).gather(rows) > ":").fill_null(True))
        words = column.gather(rows)
        # A word that is all over a column of numbers is that column's own.
        wanted = [
            word
            for word, times in words.value_counts(sort=True).head(1000).rows()
            if layout.echoes(word, name) or (times < 100 and word.lower() not in GAP_WORDS)
        ]
        return rows.filter(words.is_in(wanted)).to_list() if wanted else []

    def _is_header(self, row: Filled) -> bool:
        spelt, headers = _spelt(row), self._found.headers[: self._width]
        if spelt in self._heading and (len(spelt) > 1 or (self._width == 1 and self._typed)):
            return True
        echoes = any(layout.echoes(row[at], name) for at, name in enumerate(headers) if at in row)
        return echoes and layout.describes_columns(row, headers, self._sample, self._typed)

    def heading_around(self, cells: pl.DataFrame, header: int) -> list[int]:
        """Return a repeated header's row, with those of the titles above it and the units below."""
        found, rows = self._found, [header]
        titles = [row for row in self._heading[: found.header_row] if row]
        for place in range(header - 1, max(header - _EDGE_ROWS, -1), -1) if titles else ():
            if row := self._filled(cells, [place])[0]:
                at, title = min(row), titles.pop()
                is_alike = self._is_sparse(row) and row.keys() == title.keys()
                if _spelt(row) != title and not (is_alike and self._is_new(at, row[at])):
                    break
                rows.append(place)
                if not titles:
                    break
        for place in range(header + 1, min(header + 5, cells.height)):
            [row] = self._filled(cells, [place])
            others = [other for other in self._sample if other != row]
            if not row or not (
                _spelt(row) in self._heading
                or layout.describes_columns(row, found.headers, others, self._typed)
            ):
                break
            rows.append(place)
        return rows

    # Footnotes

    def _is_sparse(self, row: Filled) -> bool:
        return self._width > 1 and len(row) <= max(self._width // 2, 2 - (self._width == 2))

    def _is_new(self, at: int, cell: str) -> bool:
        """Say whether `cell` is words that no full row has in this column."""
        if at not in self._texts or not layout.is_word(cell):
            return False
        alike = self._head.filter(self._head.to_series(at).alias("cell") == cell).head(5)
        return all(map(self._is_sparse, self._filled(alike, range(alike.height))))

    def doubtful_end(self, cells: pl.DataFrame) -> int:
        """Count the last rows that might be a footnote, a title or a header."""
        most = min(cells.height, _EDGE_ROWS)
        for number in range(most):
            [row] = self._filled(cells, [cells.height - 1 - number])
            has_values = any(not layout.is_word(row[at]) for at in self._typed & row.keys())
            is_data = (has_values or not self._typed) and _spelt(row) not in self._heading
            if is_data and not self._is_sparse(row):
                return number
        return most

    def notes_above(self, batch: Batch, end: int, after: int | None = None) -> list[int]:
        """Return the footnotes that end just before `end`. `after` is the last total."""
        if not self._texts:
            return []
        run: list[tuple[int, Filled]] = []
        for place in range(end - 1, max(end - _EDGE_ROWS, -1), -1):
            [row] = self._filled(batch.cells, [place])
            if place == after or not (self._is_sparse(row) or place in batch.faults):
                break
            run.insert(0, (place, row))
        notes: list[int] = []
        is_apart = bool(run) and run[0][0] - 1 == after
        for place, row in run:
            if not row:
                is_apart = is_apart or not self._is_stored
            elif self._is_note(row, is_apart=is_apart, is_short=place in batch.faults):
                notes, is_apart = [*notes, place], True
            else:
                notes, is_apart = [], False
        return notes

    def _is_note(self, row: Filled, *, is_apart: bool, is_short: bool) -> bool:
        """Tell a remark from a real row in which one cell alone is filled."""
        at, cell = next(iter(row.items()))
        if not self._is_new(at, cell):
            return False
        usual = [other[at] for other in self._sample if at in other and len(other) > len(row)]
        longest = max(map(len, usual), default=0)
        is_marked = bool(_NOTE.match(cell)) and longest < 60 and not any(map(_NOTE.match, usual))
        is_prose = is_marked or (len(cell) > max(2 * longest, 15) and cell.count(" ") > 2)
        if is_short:
            return is_prose or (is_apart and len(row) == 1)
        if len(row) > 1:
            return is_marked and (cell.endswith(":") or is_apart) and self._lone_rows == 0
        is_misplaced = at in self._typed or self._width > 2
        return self._lone_rows == 0 and (is_prose or (is_apart and is_misplaced))

    @cached_property
    def _lone_rows(self) -> int:
        """Count the rows of one cell that stand among the first data rows."""
        marks = [column.is_not_null().to_numpy() for column in self._head]
        filled = np.sum(marks, axis=0)
        full = np.flatnonzero(filled > 2 - (self._width == 2))
        if not len(full):
            return self._head.height
        lone = np.flatnonzero(filled[: full[-1]] == 1)
        rows = self._filled(self._head, lone[:_EDGE_ROWS])
        # The titles and footnotes of joined files do not count.
        return sum(
            not any(map(_NOTE.match, row.values())) and _spelt(row) not in self._heading
            for row in rows
        )


def _mostly(test: Callable[[str], object], cells: list[str]) -> bool:
    """Say whether most of the cells that are not gaps pass. A lead of four settles it."""
    lead = 0
    for cell in cells:
        if cell.lower() not in GAP_WORDS and abs(lead := lead + (1 if test(cell) else -1)) > 3:
            break
    return lead > 0


def _spelt(row: Filled) -> Filled:
    return {at: letters(cell) for at, cell in row.items()}
