"""`--top` where a subject has several rows: only its latest counts, whatever the others scored.

The best rows so far would not do, since any of them may be replaced further down the file. So each
row leaves its score and a hash of its subject in a ledger. Only if one of the best rows proves to
share its subject are the batches gone through again, for the rows of the leading subjects.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from neurotab.base.arrays import Floats, Ints
from neurotab.base.words import as_options
from neurotab.events.log import id_text
from neurotab.events.subjects import SubjectTable
from neurotab.model.succession import Repeats, Time, chosen_time
from neurotab.model.trained import TrainedModel
from neurotab.model.whose import Tag, find_tags
from neurotab.table import BadCells, Table
from neurotab.table.io.spool import ReadAgain, Replay, Spool
from neurotab.table.names import named_as_id, named_as_subject

NONE = "none"

_MOST_TAGS = 4
_SUBJECTS_JUDGED, _ROWS_JUDGED = 200, 20_000
# One year of months, and five. What has more rows than that is a place, and not a person.
_FEW_PERIODS, _MOST_PERIODS = 12, 60
_GROWTH = 4


class Entries(NamedTuple):
    """What the ledger has of some rows."""

    places: Ints  # (row,) among all the rows
    subjects: Floats  # (row,) equal within one
    risks: Floats  # (row,)
    predicted: Floats  # (row, class) or (row, 1)

    def take(self, rows: Ints) -> "Entries":
        """Return some rows."""
        return Entries._make(part[rows] for part in self)

    def followed_by(self, other: "Entries") -> "Entries":
        """Return these rows, and then some more."""
        return Entries._make(map(np.concatenate, zip(self, other, strict=True)))


def highest(risks: Floats, count: int) -> Ints:
    """The places of the `count` highest, highest first. Ties keep their order, and NaN is last."""
    places = np.arange(len(risks))
    if count < len(risks):
        places = np.flatnonzero(~(risks < -np.partition(-risks, count - 1)[count - 1]))
    return places[np.argsort(-risks[places], kind="stable")[:count]]


@dataclass(frozen=True)
class Latest:
    """The latest rows of the leading subjects, highest first."""

    rows: Table
    entries: Entries
    columns: tuple[str, ...]  # those of the subject and the time


class Ledger:
    """Takes note of every scored batch, and then finds the best of the subjects' latest rows."""

    def __init__(
        self,
        trained: TrainedModel,
        per: str | None,
        time: str | None,
        bad_cells: BadCells,
        read_again: ReadAgain | None,
    ) -> None:
        """`per` and `time` are the options, which overrule what the rows show."""
        self._trained, self._per, self._time, self._bad_cells = trained, per, time, bad_cells
        self._batches, self._spool, self._rows = Replay(read_again), Spool(), 0
        self._tags: list[Tag] | None = None  # the columns that may name the subjects
        self._is_sure = False
        self.notes: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._batches.close()
        self._spool.close()

    def add(self, rows: Table, risks: Floats, predicted: Floats) -> None:
        """Note the next batch."""
        if self._tags is None:
            self._tags, self._is_sure = _possible_subjects(self._trained, rows, self._per)
            if self._time not in (None, NONE):
                rows.find(self._time)
        if self._tags:
            subjects = [_subjects(rows.column(tag.name), self._rows) for tag in self._tags]
            self._spool.add(pl.DataFrame(map(pl.Series, [*subjects, risks, *predicted.T])))
            self._batches.add(rows)
        self._rows += len(rows)

    def latest(self, count: int) -> Latest | None:
        """Return None if the `count` highest rows can stand as they are."""
        proven: list[tuple[Repeats, int, int]] = []
        for at, tag in enumerate(self._tags or ()):
            best = self._best(at, max(count, _ROWS_JUDGED // 10)).subjects
            subjects, sizes = self._sizes(at, best)
            listed = sizes[np.searchsorted(subjects, best[:count])]
            if listed.max(initial=1) == 1:
                continue
            if self._is_sure or self._is_worth_a_look(tag, sizes, listed):
                repeats = self._repeats(at, tag, subjects, sizes)
                if self._is_sure or repeats.follow_each_other():
                    proven.append((repeats, at, int(listed.mean()) + 1))
                    continue
            if len(np.unique(best[:count])) < len(listed) and (tag.is_group or tag.is_identifier):
                self.notes = self.notes or [
                    f"Some of these rows have the same {tag.name!r}. All were kept, as nothing "
                    f"shows that one replaces another. To keep only the latest of each, pass "
                    f"{as_options('per', [tag.name])}."
                ]
        if not proven:
            return None
        repeats, at, rows_each = max(proven, key=lambda each: each[0].fixed_inputs)
        return self._settle(at, repeats, count, count * rows_each)

    def _is_worth_a_look(self, tag: Tag, sizes: Ints, listed: Ints) -> bool:
        """Rule out places, which are few and have many rows each, and mere namesakes."""
        if tag.is_group and (roster := self._trained.roster):
            subjects, rows_each = roster.size, self._trained.provenance.rows / roster.size
            return roster.is_full or rows_each <= min(_MOST_PERIODS, subjects / 2)
        if tag.is_group:  # Format 1 kept no count of its subjects.
            return bool(sizes.mean() <= np.clip(len(sizes) / 2, _FEW_PERIODS, _MOST_PERIODS))
        if tag.is_identifier and tag.are_codes:
            return True
        is_usual = named_as_id(tag.name) or np.mean(listed > 1) >= 0.5
        return bool(is_usual and sizes.mean() <= min(_MOST_PERIODS, len(sizes)))

    def _entries(self, at: int) -> Iterator[Entries]:
        """Each batch's, with the subjects that the tag at this place gives."""
        start, tags = 0, len(self._tags or ())
        for frame in self._spool:
            places = np.arange(start, start := start + frame.height)
            subjects, risks = (frame.to_series(place).to_numpy() for place in (at, tags))
            yield Entries(places, subjects, risks, frame[:, tags + 1 :].to_numpy())

    def _best(self, at: int, count: int) -> Entries:
        batches = (each.take(highest(each.risks, count)) for each in self._entries(at))
        best = next(batches)
        for batch in batches:
            best = best.followed_by(batch)
            best = best.take(highest(best.risks, count))
        return best

    def _sizes(self, at: int, subjects: Floats) -> tuple[Floats, Ints]:
        """The different `subjects` in order, and how many rows each has."""
        subjects = np.unique(subjects)
        sizes = np.zeros(len(subjects), np.intp)
        for each in self._entries(at):
            own = each.subjects[_among(each.subjects, subjects)]
            sizes += np.bincount(np.searchsorted(subjects, own), minlength=len(subjects))
        return subjects, sizes

    def _rows_of(self, at: int, subjects: Floats) -> Iterator[tuple[Table, Entries]]:
        for rows, entries in zip(self._batches, self._entries(at), strict=True):
            if len(own := _among(entries.subjects, subjects)):
                yield rows.take(own), entries.take(own)

    def _repeats(self, at: int, tag: Tag, subjects: Floats, sizes: Ints) -> Repeats:
        """Some that repeat, and some that do not, which show what chance would do."""
        some = [subjects[kind][:_SUBJECTS_JUDGED] for kind in (sizes > 1, sizes == 1)]
        parts = self._rows_of(at, np.concatenate(some))
        rows, entries = next(parts)
        while len(rows) < _ROWS_JUDGED and (part := next(parts, None)):
            rows, entries = rows.followed_by(part[0]), entries.followed_by(part[1])
        first = slice(_ROWS_JUDGED)
        return Repeats(self._trained, tag, rows.take(first), entries.subjects[first])

    def _settle(self, at: int, repeats: Repeats, count: int, searched: int) -> Latest:
        """Search among the subjects of more and more of the best rows."""
        time = None
        if self._time != NONE:
            time = (
                chosen_time(self._trained, repeats.rows, self._time) if self._time else repeats.time
            )
        while True:
            best = self._best(at, searched := _GROWTH * searched)
            rows, entries, times = self._latest_of(at, best.subjects, time)
            # No other subject has any row as high as one of `best`.
            if searched >= self._rows or np.isin(entries.places, best.places).sum() >= count:
                break
        chosen, name = highest(entries.risks, count), repeats.tag.name
        self.notes = [_note(name, time, *_behind(times, chosen))]
        columns = (name, time.name) if time else (name,)
        return Latest(rows.take(chosen), entries.take(chosen), columns)

    def _latest_of(
        self, at: int, subjects: Floats, time: Time | None
    ) -> tuple[Table, Entries, Floats]:
        """The latest row of each of `subjects`, in the table's order, and its time."""
        kept: tuple[Table, Entries, Floats] | None = None
        for rows, entries in self._rows_of(at, subjects):
            times = np.zeros(len(rows))
            if time:
                times = np.nan_to_num(time.read(rows, self._bad_cells), nan=-np.inf)
            if kept:
                rows, entries = kept[0].followed_by(rows), kept[1].followed_by(entries)
                times = np.concatenate([kept[2], times])
            order = np.lexsort((times, entries.subjects))  # stable, so a tie goes to the last row
            last = np.sort(order[np.diff(entries.subjects[order], append=np.inf) != 0])
            kept = rows.take(last), entries.take(last), times[last]
        assert kept
        return kept


def _subjects(cells: pl.Series, start: int) -> Floats:
    """(row,) a hash of each label, in the 53 bits that a float holds. Each blank has its own."""
    labels = cells if cells.dtype.is_integer() else id_text(cells)
    hashes: Floats = (labels.hash().to_numpy() >> np.uint64(11)).astype(np.float64)
    blank = np.flatnonzero(labels.is_null().to_numpy())
    hashes[blank] = -1.0 - start - blank
    return hashes


def _among(subjects: Floats, wanted: Floats) -> Ints:
    return np.flatnonzero(pl.Series(subjects).is_in(pl.Series(wanted).implode()).to_numpy())


def _possible_subjects(
    trained: TrainedModel, rows: Table, per: str | None
) -> tuple[list[Tag], bool]:
    """The columns that may name the subjects, and whether the first surely does."""
    log = trained.derivation
    if per is None and log and not isinstance(rows, SubjectTable) and rows.has(log.layout.per):
        per = log.layout.per
    if per == NONE or (per is None and log):
        return [], False
    if per is not None:
        return [Tag(rows.find(per), None, False, [])], True
    tags = find_tags(trained, rows)
    most = max((tag.distinct for tag in tags), default=0)
    # An `employee_id` beside finer labels, of which training knew nothing, says who is to call.
    named = [
        tag
        for tag in tags
        if named_as_subject(tag.name)
        and (tag.is_group or named_as_id(tag.name) or (tag.are_codes and tag.distinct > 2))
        and (tag.is_group or tag.is_identifier or (tag.distinct == most and not tag.is_input))
    ]
    if named:
        return [max(named, key=lambda tag: (tag.distinct, tag.is_group))], True

    def promise(tag: Tag) -> tuple[bool, bool, int]:
        return tag.is_group, tag.is_identifier or named_as_id(tag.name), tag.distinct

    hopeful = [tag for tag in tags if tag.is_group or (tag.distinct > 1 and tag.may_identify)]
    return sorted(hopeful, key=promise, reverse=True)[:_MOST_TAGS], False


def _behind(times: Floats, chosen: Ints) -> tuple[int, int]:
    """Of the chosen rows, how many are older than a period that most subjects reach, and all."""
    is_behind = times < times.max()
    return int(is_behind[chosen].sum()) * bool(is_behind.mean() <= 0.5), len(chosen)


def _note(name: str, time: Time | None, behind: int, listed: int) -> str:
    which = f"its latest by {time.name!r}" if time else "its last in the table"
    note = f"Ranked each {name!r} on one row, {which}."
    if behind:
        verb = "has" if behind == 1 else "have"
        note += f" Of these {listed:,}, {behind:,} {verb} no row as recent as the others'."
    ask = "" if time else " To go by a column of dates, pass --time."
    return f"{note}{ask} To rank every row, pass --per {NONE}."
