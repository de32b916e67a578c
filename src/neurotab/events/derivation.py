"""The inputs that a subject's events give. They are data in the model, and computed only here.

Only events up to and including the as-of day are ever gathered, so no input can see a later one.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from neurotab.base.arrays import Ints
from neurotab.base.threads import Progress, silent
from neurotab.events.log import Layout, Log, label_codes
from neurotab.events.outcome import DECIMALS, Outcome, in_days
from neurotab.table.kinds.date import DateColumn
from neurotab.table.spelling import name_key
from neurotab.table.table import unique_names

AS_OF, RECENCY = "as_of", "days since last event"
OTHER = "(other)"
YEAR = 364  # whole weeks

_TIMING = "the timing of events"
_WINDOW = 3  # horizons: what counts as recent
_FADES = (0.25, 1, 4)  # horizons
_AGO, _GAP, _OPENS_DAY, _IS_LATEST = map(pl.col, ("ago", "gap", "opens day", "is latest"))


@dataclass(frozen=True, kw_only=True)
class Amount:
    """A column of numbers."""

    name: str
    leads: bool = False  # such as the price, which gets more inputs than a discount does
    has_refunds: bool = False
    is_attribute: bool = False  # it never changes within a subject, such as a year of birth


@dataclass(frozen=True, kw_only=True)
class Category:
    """A column of labels. Five subjects or more have each value that is named here."""

    name: str
    levels: tuple[str, ...] = ()  # the commonest first, if they cover most events
    shares: tuple[str, ...] = ()  # those that get inputs of their own
    is_attribute: bool = False


class Input(NamedTuple):
    """One derived column."""

    name: str
    expression: pl.Expr  # over one subject's events
    grows: bool = False  # or shrinks, with the length of the log, and so leaves training's range
    is_label: bool = False
    is_basic: bool = False  # any model of the outcome gets it. The others must show their worth.
    is_attribute: bool = False  # the log may repeat today's value on every event
    column: str | None = None  # of the log, unless only the timing of events goes into it


@dataclass(frozen=True, kw_only=True)
class Derivation:
    """How a log becomes a model's rows. Lengths are in days, and days count from 1970-01-01."""

    layout: Layout
    outcome: Outcome
    horizon: int
    active: int
    first_day: int  # of training's log
    last_day: int  # the last whose events training used
    as_of_column: str | None = None  # of the joined table, which gave each label's day
    amounts: tuple[Amount, ...] = ()
    categories: tuple[Category, ...] = ()
    order: str | None = None  # the column that the lines of one order share
    has_busy_days: bool = False  # a subject often has several events on one day
    has_years: bool = False  # the log is long enough to compare with a year before
    joined: tuple[str, ...] = ()  # the columns of the joined table that the model needs
    joined_dates: tuple[DateColumn, ...] = ()  # those of them that become "days since"

    def is_valid(self) -> bool:
        """Say whether a loaded derivation reads every column that it uses."""
        numbers, labels = {column.name for column in self.layout.numbers}, set(self.layout.labels)
        needed = {"sum": numbers, "event": labels}.get(self.outcome.kind, {self.outcome.column})
        return (
            0 < min(self.horizon, self.active) <= max(self.horizon, self.active) < 10**4
            and abs(self.first_day) + abs(self.last_day) < 10**7
            and all(amount.name in numbers for amount in self.amounts)
            and all(category.name in labels for category in self.categories)
            and self.order in (None, *labels)
            and self.outcome.column in needed
            and all(column.name in self.joined for column in self.joined_dates)
        )

    @property
    def look_back(self) -> int:
        """The longest window of any input, those over all history aside."""
        return max(_WINDOW * self.horizon, self.active, YEAR * self.has_years)

    @cached_property
    def inputs(self) -> tuple[Input, ...]:
        """Every column that is derived from the log."""
        every = [each._replace(is_basic=True) for each in self._of_timing()]
        every += self._of_lines()
        for place, amount in enumerate(self.amounts):
            own, is_target = (
                self._of_amount(amount, pl.col(f"amount {place}")),
                amount.name == self.outcome.column,
            )
            every += (each._replace(is_basic=is_target, column=amount.name) for each in own)
        for place, category in enumerate(self.categories):
            own = self._of_category(category, pl.col(f"category {place}"))
            every += (each._replace(column=category.name) for each in own)
        taken = [self.layout.per, AS_OF, self.outcome.name]
        names = unique_names([*taken, *(each.name for each in every)])[len(taken) :]
        return tuple(each._replace(name=name) for each, name in zip(every, names, strict=True))

    @property
    def families(self) -> dict[str, list[str]]:
        """The names of the inputs, by what they are derived from."""
        families: dict[str, list[str]] = {}
        for each in self.inputs:
            families.setdefault(each.column or _TIMING, []).append(each.name)
        return families

    def are_derived(self, columns: Iterable[str]) -> bool:
        """Say whether a table with these columns has a model's rows, and is no log."""
        keys = set(map(name_key, columns))
        return name_key(RECENCY) in keys or (
            name_key(self.layout.time.name) not in keys
            and any(name_key(each.name) in keys for each in self.inputs)
        )

    @property
    def records_note(self) -> str:
        """What a caller must know who sends one row at a time."""
        return (
            f"This model learned from a log. A record takes the derived columns, such as "
            f"{RECENCY!r}, for one {self.layout.per!r}. `neurotab predict` writes them from a log."
        )

    def usual(self, amount: str) -> str:
        """The name of the input that gives a subject's usual sum over one horizon."""
        return f"usual {amount} per {in_days(self.horizon)}"

    def last_period(self, what: str) -> str:
        """The name of the input that sums `what` over the horizon up to the as-of day."""
        return f"{what} in last {in_days(self.horizon)}"

    def derive(
        self, log: Log, subjects: Ints, days: Ints, progress: Progress = silent
    ) -> pl.DataFrame:
        """The inputs of each subject as of its day, by which it must have had an event."""
        frames = []
        columns = [each.expression.alias(f"{at}") for at, each in enumerate(self.inputs)]
        for rows, events in log.stretches(log.start(subjects), log.until(subjects, days)):
            groups = self._events(log, rows, events, days).group_by("row", maintain_order=True)
            frames.append(groups.agg(columns).drop("row").collect(engine="in-memory"))
            progress("Deriving", (rows[-1] + 1) / len(subjects) if rows.size else 1.0)
        derived = pl.concat(frames)
        derived.columns = [each.name for each in self.inputs]
        return derived

    def _events(self, log: Log, rows: Ints, events: Ints, days: Ints) -> pl.LazyFrame:
        """One line for each event of each row, oldest first."""
        ago = (days[rows] - log.days(events)).astype(np.int32)
        opens_row, gaps = np.diff(rows, prepend=-1) != 0, -np.diff(ago, prepend=np.int32(0))
        opens_day = opens_row | (gaps != 0)
        opens_moment = opens_day
        if log.seconds is not None:
            opens_moment = opens_day | (np.diff(log.seconds[events], prepend=0) != 0)
        moments, lasts = opens_moment.cumsum(), np.flatnonzero(np.diff(rows, append=-1))
        columns = {
            "row": pl.Series(rows).set_sorted(),
            "ago": ago,
            "gap": pl.Series(np.where(opens_day & ~opens_row, gaps, np.nan), nan_to_null=True),
            "opens day": opens_day,
            # Events of one moment have no order, so all of them are the latest.
            "is latest": moments == moments[lasts][opens_row.cumsum() - 1],
        }
        columns |= {f"amount {at}": log.cells[a.name][events] for at, a in enumerate(self.amounts)}
        for at, category in enumerate(self.categories):
            columns[f"category {at}"] = log.cells[category.name][events]
        if self.order:
            columns["order"] = log.cells[self.order][events]
        return pl.LazyFrame(columns)

    def _of_timing(self) -> Iterator[Input]:
        horizon, recent = self.horizon, _WINDOW * self.horizon
        silence, age = _AGO.last(), _AGO.first()

        def active_days(days: int) -> pl.Expr:
            return _count(_OPENS_DAY & (days > _AGO))

        yield Input(RECENCY, silence)
        yield Input("days since first event", age, grows=True)
        yield Input("active days in all", _count(_OPENS_DAY), grows=True)
        for days in (horizon, recent):
            yield Input(f"active days in last {in_days(days)}", active_days(days))
        for days in self._fades:
            fading = _rounded((_OPENS_DAY * _faded(days)).sum())
            yield Input(f"active days, fading over {in_days(days)}", fading, days > horizon)
        trend = (active_days(horizon) + 0.5) / (active_days(recent) / _WINDOW + 0.5)
        yield Input("trend in active days", _rounded(trend))
        if self.has_years:
            then = active_days(YEAR) - active_days(YEAR - horizon)
            yield Input("active days at this time last year", then)

        gap = _GAP.sum() / _GAP.count().replace(0, None)
        yield Input("average gap in days", _rounded(gap), grows=True)
        yield Input("median gap in days", _GAP.median(), grows=True)
        yield Input("last gap in days", _GAP.last(ignore_nulls=True), grows=True)
        yield Input("longest gap in days", _GAP.max(), grows=True)
        spread = ((_GAP * _GAP).sum() * _GAP.count() / _GAP.sum() ** 2 - 1).sqrt()
        unevenness = pl.when(_GAP.count() > 1).then(_rounded(spread))
        yield Input("unevenness of gaps", unevenness, grows=True)
        yield Input(f"{RECENCY}, in average gaps", _rounded(silence / gap))
        weights = _faded(2 * horizon) * _GAP.is_not_null()
        recent_gap = (_GAP * weights).sum() / weights.sum().replace(0, None)
        yield Input("recent gap in days", _rounded(recent_gap), grows=True)
        yield Input(f"{RECENCY}, in recent gaps", _rounded(silence / recent_gap))
        yield Input(f"{RECENCY}, in last gaps", _rounded(silence / _GAP.last(ignore_nulls=True)))
        # Of the days since the first event, those that a horizon without any followed. The third
        # of a horizon stands in for the history that a newcomer lacks.
        quiet = (_GAP - horizon).clip(0).sum() + (silence - horizon).clip(0) + horizon / 3
        yield Input(
            f"share of past {horizon}-day spells with no event",
            _rounded(quiet / (age + horizon)),
            grows=True,
        )

    def _of_lines(self) -> Iterator[Input]:
        recent = _WINDOW * self.horizon
        if self.has_busy_days:
            yield Input(f"events in last {in_days(recent)}", _count(recent > _AGO))
            yield Input("events per active day", _rounded(pl.len() / _count(_OPENS_DAY)))
        if self.order:
            yield self._variety(self.order, pl.col("order"))

    def _of_amount(self, amount: Amount, cells: pl.Expr) -> Iterator[Input]:
        name, horizon, recent = amount.name, self.horizon, _WINDOW * self.horizon

        def total(part: pl.Expr) -> pl.Expr:
            return part.sum().round(DECIMALS)

        if amount.is_attribute:
            latest = pl.when(_IS_LATEST).then(cells).max()
            yield Input(f"latest {name}", latest, is_attribute=True)
            return
        yield Input(f"{name} in last {in_days(recent)}", total(cells * (recent > _AGO)))
        yield Input(f"average {name}", _rounded(total(cells) / cells.count().replace(0, None)))
        if not amount.leads:
            return
        last_period = total(cells * (horizon > _AGO))
        yield Input(self.last_period(name), last_period)
        yield Input(f"{name} in all", total(cells), grows=True)
        yield Input(f"latest {name}", total(cells * _IS_LATEST))
        # Over the days that the subject has been there, and a horizon more to steady a newcomer's.
        fade = _FADES[-1] * horizon
        exposure = fade * (1 - (-(_AGO.first() + horizon) / fade).exp())
        usual = total(cells * _faded(fade)) * horizon / exposure
        yield Input(self.usual(name), _rounded(usual))
        yield Input(
            f"{name}, fading over {in_days(horizon)}", _rounded(total(cells * _faded(horizon)))
        )
        if amount.has_refunds:
            is_refund = cells < 0
            yield Input("share of events that are refunds", _rounded(_count(is_refund) / pl.len()))
            refunded = total(-cells * (is_refund & (recent > _AGO))).abs()
            yield Input(f"{name} refunded in last {in_days(recent)}", refunded)
            yield Input("days since last refund", pl.when(is_refund).then(_AGO).min(), grows=True)

    def _of_category(self, category: Category, codes: pl.Expr) -> Iterator[Input]:
        name = category.name
        if levels := category.levels:
            known = label_codes(pl.Series(levels))
            places = codes.replace_strict(known, pl.Series(range(len(levels))), default=len(levels))
            # Of events at one moment, the rarest says the most.
            latest = pl.when(_IS_LATEST & codes.is_not_null()).then(places).max()
            named = latest.replace_strict(dict(enumerate([*levels, OTHER])), return_dtype=pl.String)
            yield Input(f"latest {name}", named, is_label=True, is_attribute=category.is_attribute)
        if category.is_attribute:
            return
        yield self._variety(name, codes)
        for level, code in zip(
            category.shares, label_codes(pl.Series(category.shares, dtype=pl.String)), strict=True
        ):
            has_it, what = codes == code, f"{name} = {level}"
            yield Input(f"share of events with {what}", _rounded(_count(has_it) / pl.len()))
            if len(category.shares) == len(levels) or self.outcome.column == name:
                yield Input(f"days since {what}", pl.when(has_it).then(_AGO).min(), grows=True)

    def _variety(self, name: str, codes: pl.Expr) -> Input:
        recent = _WINDOW * self.horizon
        seen = pl.when(recent > _AGO).then(codes)
        different = seen.n_unique().cast(pl.Int32) - (seen.null_count() > 0).cast(pl.Int32)
        return Input(f"different {name} in last {in_days(recent)}", different)

    @property
    def _fades(self) -> list[int]:
        return sorted({math.ceil(self.horizon * share) for share in _FADES})


def _count(is_counted: pl.Expr) -> pl.Expr:
    return is_counted.sum().cast(pl.Int32)


def _faded(days: float) -> pl.Expr:
    return (-_AGO / days).exp()


def _rounded(number: pl.Expr) -> pl.Expr:
    """As many digits as a reason shows, which also makes a file of derived rows score alike."""
    return number.round(DECIMALS).round_sig_figs(4)
