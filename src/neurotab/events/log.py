"""A log's events as numbers, in order of subject and time, so that any stretch is one slice."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import polars as pl

from neurotab.base.arrays import Floats, Ints
from neurotab.base.errors import TableError
from neurotab.base.privacy import without_folders
from neurotab.base.threads import Progress, silent
from neurotab.base.words import count
from neurotab.events.days import show_day
from neurotab.table import BadCells, Table, parse_numbers
from neurotab.table.kinds.date import DateColumn
from neurotab.table.kinds.number import NumberColumn
from neurotab.table.spelling import is_gap_word
from neurotab.table.table import as_text

_SECONDS_A_DAY = 86_400
_EVENTS_AT_ONCE = 1_000_000
_DECADE = 3653
# A key is a subject above a day, which is shifted so that those before 1970 count upward too.
_DAY_BITS, _DAY_SHIFT = 32, 2**30

_Text = TypeVar("_Text", pl.Series, pl.Expr)


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Which columns of a log are read, and how."""

    per: str
    time: DateColumn
    counts_seconds: bool = False  # the time is a number of seconds since 1970
    numbers: tuple[NumberColumn, ...] = ()
    labels: tuple[str, ...] = ()
    missing: dict[str, tuple[str, ...]] = field(default_factory=dict)  # among ids and labels

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that a log must have."""
        return self.per, self.time.name, *(column.name for column in self.numbers), *self.labels

    def read_times(self, table: Table, bad_cells: BadCells) -> Floats:
        """Each row's time in days since 1970, or NaN."""
        name = table.find(self.time.name)
        if self.counts_seconds and not table.column(name).dtype.is_temporal():
            return parse_numbers(table, name, bad_cells=bad_cells) / _SECONDS_A_DAY
        return self.time.read(table, name, bad_cells).values


@dataclass(frozen=True, kw_only=True, eq=False)
class Log:
    """Every event. A subject is its place in `ids`, and a day counts from 1970-01-01."""

    name: str
    ids: pl.Series  # (subject,)
    keys: Ints  # (event,) rising
    seconds: Ints | None  # (event,) into its day, if the log has times of day
    cells: dict[str, pl.Series]  # (event,) numbers, and labels as `label_codes` gives them
    notes: tuple[str, ...] = ()

    def until(self, subjects: Ints, days: Ints | int) -> Ints:
        """The place after each subject's last event up to and including its day."""
        return np.searchsorted(self.keys, _key(subjects, days), "right")

    def start(self, subjects: Ints) -> Ints:
        """The place of each subject's first event."""
        return self.until(subjects, -_DAY_SHIFT)

    def are_active(self, subjects: Ints, days: Ints | int, window: int) -> Ints:
        """The places, among `subjects`, of those with an event in the `window` up to their day."""
        return np.flatnonzero(self.until(subjects, days) > self.until(subjects, days - window))

    def active(self, day: int, window: int) -> Ints:
        """The subjects with an event in the `window` up to and including `day`."""
        return self.are_active(np.arange(len(self.ids)), day, window)

    def days(self, events: Ints | slice = slice(None)) -> Ints:
        """The day of each of these events."""
        days: Ints = (self.keys[events] & (2**_DAY_BITS - 1)) - _DAY_SHIFT
        return days

    def gaps(self, events: int) -> Ints:
        """The days from each active day of a subject to its next, among the first `events`."""
        steps = np.diff(self.keys[:events])
        return steps[(steps > 0) & (steps < _DAY_SHIFT)]

    @cached_property
    def daily(self) -> tuple[Ints, Ints]:
        """The days that have events, and how many subjects have one on each."""
        days = self.days()[np.r_[True, self.keys[1:] != self.keys[:-1]]]
        counts = np.bincount(days - days.min())
        return np.flatnonzero(counts) + days.min(), counts[counts > 0]

    def stretches(self, starts: Ints, stops: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Yield the events of many stretches, a bounded number at a time: (stretch, event)."""
        sizes = stops - starts
        parts = np.flatnonzero(np.diff((sizes.cumsum() - sizes) // _EVENTS_AT_ONCE)) + 1
        for own in np.split(np.arange(len(sizes)), parts):
            offsets = np.repeat(stops[own] - sizes[own].cumsum(), sizes[own])
            yield np.repeat(own, sizes[own]), offsets + np.arange(len(offsets))


def _key(subjects: Ints, days: Ints | int) -> Ints:
    keys: Ints = (subjects.astype(np.int64) << _DAY_BITS) + (days + np.int64(_DAY_SHIFT))
    return keys


def label_codes(cells: pl.Series) -> pl.Series:
    """Hash labels, whatever their case, padding or type. A blank stays null. None is ever saved.

    >>> label_codes(pl.Series(["Web", " web", "007", "7.0", "", None])).n_unique()
    3
    """
    text = pl.col("cell").str.strip_chars()
    plain = loosely(text.str.strip_suffix(".0"))
    codes = pl.when(text.str.len_bytes() > 0).then((plain.hash() // 2**32).cast(pl.UInt32))
    return as_text(cells).to_frame("cell").select(codes).to_series()


def label_code(label: str) -> int | None:
    """`label_codes`, of one."""
    code: int | None = label_codes(pl.Series([label]))[0]
    return code


def loosely(text: _Text) -> _Text:
    """Without the case and the leading zeros, which spreadsheets and typists do not keep."""
    return text.str.to_lowercase().str.strip_chars_start("0")


def id_text(cells: pl.Series) -> pl.Series:
    """Write ids so that 7 and 7.0 are one. A blank, or a word such as `NULL`, is nobody.

    >>> id_text(pl.Series([" A7", "7.0", "007", "null", ""])).to_list()
    ['A7', '7', '007', None, None]
    """
    text = as_text(cells).str.strip_chars().str.replace(r"^([0-9]+)\.0+$", "${1}")
    return text.set(is_gap_word(text).fill_null(True), None)


def read_log(
    batches: Iterable[Table], layout: Layout, bad_cells: BadCells, progress: Progress = silent
) -> Log:
    """Read a log's rows, in any order."""
    spellings = pl.Categories.random()  # of its own, to keep ids out of Polars' process-wide table
    whose, times, notes = list[pl.Series](), list[Floats](), list[str]()
    parts: dict[str, list[pl.Series]] = {name: [] for name in layout.names[2:]}
    for batch in batches:
        id_cells = batch.column(batch.find(layout.per))
        whose.append(as_text(id_cells).cast(pl.Categorical(spellings)))
        id_type = id_cells.dtype
        del id_cells
        times.append(layout.read_times(batch, bad_cells))
        for column in layout.numbers:
            values = column.read(batch, batch.find(column.name), bad_cells).values
            parts[column.name].append(pl.Series(values, nan_to_null=True))
        for name in layout.labels:
            parts[name].append(_known(label_codes, batch.column(batch.find(name)), layout, name))
        notes += batch.notes
        progress("Reading", batch.progress)

    text = _known(id_text, spellings.to_series().cast(pl.String), layout, layout.per)
    ids, subjects = _number_subjects(text, pl.concat(whose).to_physical())
    if twice := len(ids) - loosely(ids).n_unique():
        notes.append(
            f"{without_folders(batch.name)} writes {count(twice, 'id')} of {layout.per!r} in a "
            "second way, with other leading zeros or in another case. Each way counts as a subject "
            "of its own, which may seem to have left. If they are the same, write them alike."
        )
    ids = ids.cast(id_type, strict=False) if id_type.is_numeric() else ids
    moments = np.concatenate(times) * _SECONDS_A_DAY
    del whose, times
    is_blank = {layout.per: subjects < 0, layout.time.name: np.isnan(moments) & (subjects >= 0)}
    for name, blank in is_blank.items():
        if blank.any():
            notes.append(
                f"Left out {count(int(blank.sum()), 'event')} of {without_folders(batch.name)} "
                f"without a usable {name!r}."
            )
    kept = np.flatnonzero((subjects >= 0) & ~np.isnan(moments))
    if not kept.size:
        raise TableError(
            f"{batch.name} has no events: no row has both {layout.per!r} and {layout.time.name!r}."
        )
    subjects, seconds = subjects[kept], np.floor(moments[kept] + 1e-3).astype(np.int64)
    del moments
    order = np.argsort(subjects * np.int64(np.ptp(seconds) + 1) + (seconds - seconds.min()))
    days, seconds = np.divmod(seconds[order], _SECONDS_A_DAY)
    rows = pl.Series(kept[order], dtype=pl.get_index_type())
    log = Log(
        name=batch.name,
        ids=ids,
        keys=_key(subjects[order], days),
        seconds=seconds.astype(np.int32) if seconds.any() else None,
        cells={name: pl.concat(parts.pop(name), rechunk=True).gather(rows) for name in [*parts]},
        notes=tuple(notes),
    )
    return _without_null_dates(log)


def _without_null_dates(log: Log) -> Log:
    """Systems write an unknown time as 1970-01-01 or 1900-01-01, a decade or more before the rest.

    Its subject would seem to have come back after half a century.
    """
    days, counts = log.daily
    is_apart = (np.diff(days) > _DECADE) & (2 * counts.cumsum()[:-1] < counts.sum())
    if not is_apart.any():
        return log
    start = days[np.flatnonzero(is_apart)[-1] + 1]
    kept = log.days() >= start
    note = (
        f"Left out {count(int((~kept).sum()), 'event')} of {without_folders(log.name)} dated over "
        f"ten years before the rest, which start on {show_day(start)}."
    )
    return replace(
        log,
        keys=log.keys[kept],
        seconds=None if log.seconds is None else log.seconds[kept],
        cells={name: cells.filter(kept) for name, cells in log.cells.items()},
        notes=(*log.notes, note),
    )


def _known(
    read: Callable[[pl.Series], pl.Series], cells: pl.Series, layout: Layout, name: str
) -> pl.Series:
    """Read cells, and take the user's markers, such as the id `guest`, for blanks."""
    values = read(cells)
    if markers := layout.missing.get(name):
        return values.set(values.is_in(read(pl.Series(markers)).implode()).fill_null(False), None)
    return values


def _number_subjects(text: pl.Series, places: pl.Series) -> tuple[pl.Series, Ints]:
    """The ids in order, and each event's place among them, or -1."""
    as_number = pl.col("id").cast(pl.Int64, strict=False)
    ids = text.drop_nulls().unique().to_frame("id").sort(as_number, "id", nulls_last=True)["id"]
    numbers = text.cast(pl.Enum(ids)).to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
    return ids, np.append(numbers, np.int32(-1))[places.fill_null(len(numbers)).to_numpy()]
