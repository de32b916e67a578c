"""New rows unlike any in training: numbers outside the range that the model learned from.

Such cells are counted, and widen a prediction interval. Where they are most of a column that
matters, as when it arrives in another unit, scoring stops.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from neurotab.analysis.checks.evidence import centred_ranks
from neurotab.analysis.explain.drivers import Drivers
from neurotab.analysis.ranges import PredictionIntervals
from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.errors import OptionError
from neurotab.base.privacy import Blur
from neurotab.base.sampling import evidence_of_excess, random_rows, rows_to_summarise
from neurotab.base.words import count, quote
from neurotab.features.rows import Rows
from neurotab.predictor.predictor import Predictor
from neurotab.table import CellError, Schema, Target, Variable

OutOfRange = Literal["stop", "score"]

_ROWS_TO_STOP = 20
_FALSE_ALARMS = 0.01  # notes on an ordinary file, over all of its columns
_TAIL_CELLS, _TAIL_REACH = 10, 2.5
_MOST_MARGIN = 0.4  # of the range's width: that far out is worth a note, however long the tail
_ROWS_FOR_TRENDS = 500
# Rank correlations with a clock. A weaker trend leaves most later rows inside the range.
_GROWS, _IS_CLOCK = 0.5, 0.99
# Years, also written as 202403 or 20240315; then seconds and milliseconds since 1970.
_CALENDARS = ((1800, 2100), (1900e2, 2100e2), (1900e4, 2100e4), (9e8, 2.2e9), (9e11, 2.2e12))
_PROBED_ROWS, _PROBES = 32, 5
_STEEPER = 2.0  # than anywhere inside the range, as the truth may be outside it
_FARTHEST = 1e6  # widths of the range, so that an interval stays finite


@dataclass(frozen=True, kw_only=True)
class Extent:
    """Where one number lay in the training rows."""

    variable: int  # its place in `values`
    low: float  # rounded outward, and without a few wild cells
    high: float
    codes: tuple[float, ...] = ()  # common values far from the rest, such as 0 for "not measured"
    # Ordinary rows set new extremes: how far below and above, and at most in what share of rows.
    margins: tuple[float, float]
    stray_share: float
    can_stop: bool = False  # it matters to the model, and does not grow with time
    headroom: float = 0.0  # how far a counter, such as months of tenure, may run on
    # For intervals: how much the prediction can move over one width of the range, and how many
    # widths outside it the held-out errors already allow for.
    rise: float = 0.0
    allowed_for: float = 0.0

    @property
    def width(self) -> float:
        """From `low` to `high`."""
        return self.high - self.low

    def is_outside(self, cells: Floats) -> Bools:
        """Say which cells are unlike training's. A gap never is."""
        outside: Bools = (cells < self.low) | (cells > self.high)
        return outside & ~np.isin(cells, self.codes) if self.codes else outside

    def is_far(self, cells: Floats) -> Bools:
        """Say which cells are so far out that they are probably slips, such as an age of 450."""
        far = (cells < self.low - self.width) | (cells > self.high + self.width)
        return far & self.is_outside(cells)

    def show(self, variable: Variable) -> str:
        """What training had, such as `40 to 120 and 0`."""
        span = f"{variable.show(self.low)} to {variable.show(self.high)}"
        return " and ".join([span, *map(variable.show, self.codes[:3])])


@dataclass(frozen=True, kw_only=True)
class Extents:
    """One for each amount. Dates always move on, and a new category has its own note."""

    each: tuple[Extent, ...] = ()

    def is_valid(self, schema: Schema) -> bool:
        """Say whether loaded extents could be those of the schema's amounts."""
        return all(
            0 <= own.variable < len(schema.variables)
            and schema.variables[own.variable].is_amount
            and -math.inf < own.low <= own.high < math.inf
            and all(size >= 0 for size in (*own.margins, own.headroom, own.allowed_for))
            and 0 < own.stray_share <= 1
            and 0 <= own.rise < math.inf
            for own in self.each
        )

    def limits(self, schema: Schema) -> tuple[Floats, Floats]:
        """Each variable's `low` and `high`, for a first look at all cells at once."""
        low, high = np.outer([-math.inf, math.inf], np.ones(len(schema.variables)))
        for own in self.each:
            low[own.variable], high[own.variable] = own.low, own.high
        return low, high

    def count_codes(self, values: Floats) -> int:
        """How many cells lie past the `limits` only because they are a column's usual codes."""
        places, codes = self._codes
        return int(np.count_nonzero(values[:, places] == codes))

    @cached_property
    def _codes(self) -> tuple[Ints, Floats]:
        pairs = [(o.variable, c) for o in self.each for c in o.codes if not o.low <= c <= o.high]
        places, codes = np.array(pairs).reshape(-1, 2).T
        return places.astype(np.intp), codes

    @cached_property
    def _moving(self) -> tuple[list[Extent], Ints, Floats, Floats]:
        """The extents that move the prediction, their places, and where widening starts."""
        moving = [own for own in self.each if own.rise]
        return (
            moving,
            np.array([own.variable for own in moving], np.intp),
            np.array([own.low - own.allowed_for * own.width for own in moving]),
            np.array([own.high + own.allowed_for * own.width for own in moving]),
        )

    def widen(
        self, intervals: PredictionIntervals, values: Floats, floor: float | None
    ) -> PredictionIntervals:
        """Allow for a trend that goes on, or turns back, outside the range, and for more noise."""
        moving, places, lows, highs = self._moving
        cells = values.take(places, axis=1)
        if not np.count_nonzero((cells < lows) | (cells > highs)):
            return intervals
        noise, extra = (intervals.upper - intervals.lower) / 2, np.zeros(len(values))
        for own, column, low, high in zip(moving, cells.T, lows, highs, strict=True):
            with np.errstate(over="ignore", invalid="ignore"):
                widths = np.clip(np.maximum(low - column, column - high) / own.width, 0, _FARTHEST)
            extra += np.where(own.is_outside(column), widths, 0) * (_STEEPER * own.rise + noise)
        lower = intervals.lower - extra
        lower = lower if floor is None else np.maximum(lower, floor)
        return replace(intervals, lower=lower, upper=intervals.upper + extra)


def check_out_of_range(choice: object) -> None:
    """Refuse a misspelt choice, even where every cell is in range."""
    if choice not in ("stop", "score"):
        raise OptionError(f"--out-of-range is 'stop' or 'score', not {choice!r}.")


class RangeCounter:
    """Feed it new rows, in any number of batches. It judges them as a whole."""

    def __init__(self, schema: Schema, extents: Extents, source: str) -> None:
        self._source = source
        self._tallies = [_Tally(schema.variables[own.variable], own) for own in extents.each]

    def add(self, values: Floats, is_outside: Bools) -> None:
        """Count one batch. `is_outside` says which of (row, variable) are past `Extents.limits`."""
        is_gap = np.isnan(values)
        has_gaps, has_outside = np.any(is_gap, axis=0).tolist(), np.any(is_outside, axis=0).tolist()
        for tally in self._tallies:
            place = tally.extent.variable
            tally.filled += len(values)
            if has_gaps[place]:
                tally.filled -= int(np.count_nonzero(is_gap[:, place]))
            if has_outside[place]:
                tally.add(values[:, place][is_outside[:, place]])

    @property
    def would_stop(self) -> bool:
        """Whether `check` would refuse the rows so far."""
        return any(tally.stops for tally in self._tallies)

    def check(self) -> None:
        """Refuse rows in which most cells of a column that matters are outside its range."""
        if stopping := [tally for tally in self._tallies if tally.stops]:
            problems = " Also ".join(f"column {tally.describe()}" for tally in stopping[:3])
            more = f" So do most in {len(stopping) - 3:,} more." if stopping[3:] else ""
            raise CellError(
                f"{self._source}, {problems}{more} The model has not learned what such values "
                "mean. Check the unit, train on rows like these, or pass --out-of-range score to "
                "score them anyway.",
                stopping[0].variable.column.name,
            )

    @property
    def notes(self) -> list[str]:
        """A note for each column with more than the new extremes that ordinary rows set."""
        needed = math.log(max(len(self._tallies), 1) / _FALSE_ALARMS)
        odd = (tally for tally in self._tallies if tally.outside)
        return [f"Column {tally.describe()}" for tally in odd if tally.is_odd(needed)]


class _Tally:
    """One variable's cells among the new rows."""

    def __init__(self, variable: Variable, extent: Extent) -> None:
        self.variable, self.extent = variable, extent
        self.filled = self.outside = self.far = self.past_headroom = 0
        self.overshoots = [0.0, 0.0]  # the greatest below and above, of cells that are not far
        self.below: list[float] = []  # the least and the greatest cell on each side
        self.above: list[float] = []

    def add(self, past_limits: Floats) -> None:
        own = self.extent
        cells = past_limits[own.is_outside(past_limits)] if own.codes else past_limits
        self.filled -= len(past_limits) - len(cells)  # a code says no more than a gap does
        self.outside += len(cells)
        cells = np.sort(cells)
        near = cells[~own.is_far(cells)]
        self.far += len(cells) - len(near)
        below, within_headroom = cells.searchsorted([own.low, own.high + own.headroom]).tolist()
        self.past_headroom += below + len(cells) - within_headroom
        if near.size:
            distances = own.low - near.item(0), near.item(-1) - own.high
            self.overshoots = list(map(max, self.overshoots, distances))
        for ends, side in ((self.below, cells[:below]), (self.above, cells[below:])):
            if side.size:
                ends[:] = min([side.item(0), *ends]), max([side.item(-1), *ends])

    @property
    def stops(self) -> bool:
        is_most = self.filled >= _ROWS_TO_STOP and 2 * self.past_headroom > self.filled
        return is_most and self.extent.can_stop

    def is_odd(self, needed: float) -> bool:
        """Cells that are far out have a note of their own."""
        own = self.extent
        near = evidence_of_excess(self.outside - self.far, self.filled, own.stray_share)
        # The more rows there are, the further out their records lie.
        reach = 1 + math.log1p(self.filled * own.stray_share / 3)
        most = _MOST_MARGIN * own.width if own.stray_share < 1 else math.inf
        pairs = zip(self.overshoots, own.margins, strict=True)
        is_past = any(past > min(reach * margin, most) for past, margin in pairs)
        return self.stops or near > needed or is_past

    def describe(self) -> str:
        own, show = self.extent, self.variable.show
        sides = (
            dict.fromkeys(quote(show(end)) for end in ends) for ends in (self.below, self.above)
        )
        found = " and ".join(" to ".join(ends) for ends in sides if ends)
        part = f"{self.outside:,} of " * (self.outside < self.filled) + count(self.filled, "cell")
        label = f" (its {self.variable.label})" if self.variable.label else ""
        return (
            f"{self.variable.column.name!r}{label}: {part} outside the training range, "
            f"at {found}, where training had {own.show(self.variable)}."
        )


def fit_extents(
    schema: Schema,
    target: Target,
    rows: Rows,
    subjects: Ints,
    drivers: Drivers | None,
    predictor: Predictor,
    places: Ints | None = None,
    times: Floats | None = None,
) -> Extents:
    """Learn from the training rows.

    `places` says where each row stood in the table, if they have been shuffled. `times` says when
    each happened, if the model was tested on later rows.
    """
    is_grouped = subjects.max() + 1 < len(subjects)
    chosen = rows_to_summarise(rows.values, cells=4_000_000, most=200_000)
    sample, subjects = np.asfortranarray(rows.values[chosen]), subjects[chosen]
    trends = _trends(schema, target, rows, places, times)
    matter = {each.column for each in drivers.importances if each.is_clear} if drivers else set()
    extents = []
    for place, variable in enumerate(schema.variables):
        cells = sample[:, place]
        if not variable.is_amount or np.isnan(cells).all():
            continue
        own = _fit_extent(place, cells, subjects if is_grouped else None)
        is_calendar = _is_calendar(own.low, own.high)
        if is_calendar or (times is not None and trends[place] >= _IS_CLOCK):
            own = replace(own, margins=(own.width, own.width), stray_share=1.0)
        if variable.column.name in matter and 0 < own.width < math.inf:
            grows = bool(is_calendar or trends[place] >= _GROWS)
            own = replace(
                own,
                can_stop=not grows,
                rise=0.0 if target.classes else _rise(own, sample[:_PROBED_ROWS], predictor),
                allowed_for=float(grows and times is not None),
            )
        extents.append(own)
    return Extents(each=tuple(extents))


def _fit_extent(place: int, cells: Floats, subjects: Ints | None) -> Extent:
    known = np.sort(cells[~np.isnan(cells)])
    distinct = known[np.r_[True, known[1:] > known[:-1]]]
    first, last = -_last_tame(-distinct[::-1]), _last_tame(distinct)
    is_wild = (cells < first) | (cells > last)
    codes: Floats = np.zeros(0)
    strays = 0
    if is_wild.any():
        wild = np.unique(cells[is_wild])
        codes = wild[Blur(np.where(is_wild, cells, np.nan), subjects).is_common(wild)]
        strays = len(wild) - len(codes)
        known, cells = known[(known >= first) & (known <= last)], np.where(is_wild, np.nan, cells)
    low, high = Blur(cells, subjects).limits()
    margins = _margin(-known[::-1], -low, high - low), _margin(known, high, high - low)
    # A counter is whole, and ends in cliffs where a measurement thins out.
    is_counter = max(margins) <= (high - low) / 10 and not (distinct % 1).any()
    units = len(known) if subjects is None else min(len(known), int(subjects.max()) + 1)
    return Extent(
        variable=place,
        low=low,
        high=high,
        codes=tuple(codes.tolist()),
        margins=margins,
        # One new row in `units` + 1 sets a record at each end, and three times that is no rarity.
        stray_share=min(3 * (2 + strays) / (units + 1), 1.0),
        headroom=max((high - low) / 2, 1.5) if is_counter else 0.0,
    )


@np.errstate(over="ignore", invalid="ignore")
def _last_tame(distinct: Floats) -> float:
    """The greatest of some rising values, but for a few that a wide gap parts from the rest.

    >>> ages = np.arange(18.0, 90.0)
    >>> _last_tame(np.r_[ages, 450, 9999]), _last_tame(np.r_[ages, 104])
    (89.0, 104.0)
    """
    few = min(max(5, len(distinct) // 100), max(len(distinct) - 2, 0) // 4)
    if not few:
        return float(distinct[-1])
    start, middle = distinct[few], distinct[len(distinct) // 2]
    inner, outer = distinct[-few - 1 : -1], distinct[-few:]
    gaps, widths = outer - inner, inner - start
    # Wide gaps are natural in a long tail.
    is_wild = gaps > widths * np.sqrt(np.clip((inner - middle) / (middle - start), 1, 100))
    # Towards zero there is no room for a wide gap, so the ratio tells, as of a pulse of 0.
    is_wild |= (inner < 0) & (outer > inner / 3) & (gaps > widths * max(0.15, 4 / len(distinct)))
    return float(inner[is_wild.argmax()] if is_wild.any() else distinct[-1])


def _margin(rising: Floats, limit: float, width: float) -> float:
    """How far past `limit` a new record may well lie, by the length of the tail (Hill, 1975)."""
    with np.errstate(over="ignore", invalid="ignore"):
        tail = rising[-_TAIL_CELLS - 1 :] - rising[len(rising) // 2]
        if not 0 < tail[0] <= tail[-1] < math.inf:
            return width if tail[-1] else 0.0
        growth = np.expm1(_TAIL_REACH * np.log(tail / tail[0]).mean())
        margin = np.clip(rising[-1] + tail[-1] * growth - limit, 0, width)
        return float(f"{margin:.1g}")


def _is_calendar(low: float, high: float) -> bool:
    return any(first <= low and high <= last for first, last in _CALENDARS)


def _trends(
    schema: Schema, target: Target, rows: Rows, places: Ints | None, times: Floats | None
) -> Floats:
    """For each variable, its strongest rank correlation with time, a date or the rows' order."""
    chosen = random_rows(len(rows), _ROWS_FOR_TRENDS)
    chosen = chosen[np.argsort(chosen if places is None else places[chosen])]
    columns = rows.values[chosen].T
    ranks = np.array([_ranks(cells) for cells in columns])
    is_dated = [
        variable.is_day or (variable.is_amount and _is_calendar(*_ends(cells)))
        for variable, cells in zip(schema.variables, columns, strict=True)
    ]
    order = _ranks(np.arange(len(chosen), dtype=float))
    clocks = np.array(
        [order, *ranks[is_dated], *([] if times is None else [_ranks(times[chosen])])]
    )
    trends = np.abs(clocks @ ranks.T)
    # In a table that is sorted by its target, all that predicts it follows the order.
    steps = np.diff(rows.truth[chosen])
    if np.count_nonzero(steps) < len(target.classes) or (steps >= 0).all() or (steps <= 0).all():
        trends[0] *= trends[0] >= _IS_CLOCK
    strongest: Floats = trends.max(axis=0)
    return strongest


def _ends(cells: Floats) -> tuple[float, float]:
    return np.fmin.reduce(cells), np.fmax.reduce(cells)


def _ranks(cells: Floats) -> Floats:
    """Centred and of length 1, so that a product of two is their correlation. A gap is 0."""
    centred = centred_ranks(cells)
    return centred / (math.sqrt(centred @ centred) or 1.0)


def _rise(own: Extent, values: Floats, predictor: Predictor) -> float:
    """How far the prediction would move over the whole range, at its steepest stretch's pace."""
    probes = np.tile(values, (_PROBES, 1, 1))
    probes[:, :, own.variable] = np.linspace(own.low, own.high, _PROBES)[:, None]
    predicted = predictor.predict(probes.reshape(-1, probes.shape[2])).reshape(_PROBES, -1)
    steepest = np.abs(np.diff(predicted, axis=0)).max(axis=0)
    return float(f"{(_PROBES - 1) * np.quantile(steepest, 0.75):.2g}")
