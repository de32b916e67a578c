"""Finding rows of one subject where no column names it (after Fellegi and Sunter, 1969).

A few rows are each matched with the row that agrees with them most surprisingly. If those pairs
agree on the same columns, far beyond chance, these columns mark a subject. If the pairs are only
close, but far closer than the next nearest rows, they are near copies.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
from numpy.typing import NDArray

from neurotab.base.arrays import Floats, Ints
from neurotab.base.groups import pairs_in, repeating_share, typical_size
from neurotab.base.sampling import own_random, random_rows

FIXED = 0.9  # the share of a subject's pairs of rows that agree on one of its attributes
FEWEST_SUBJECTS = 20
_BINS, _PAIRS = 256, 400
_QUERIES, _MOST_QUERIES, _FEWEST_MATCHES, _MOST_COLUMNS = 64, 192, 8, 24
_BEYOND_CHANCE, _FAR_BEYOND_CHANCE = 8.0, 1000.0
_RARE_COLLISION, _FORETOLD = 0.02, 0.7
_PROPOSERS, _COMPANION = 3, 0.15
_NEIGHBOURS, _GAP, _CLOSE_BINS, _GRIDS = 40, 3.0, 8, 8


@dataclass(frozen=True, eq=False)
class Coded:
    """One column of some rows, with a code for each distinct cell. Gaps share the last."""

    name: str
    codes: Ints  # (row,)
    levels: Floats  # (code,) rising
    counts: Ints  # (code,)
    is_ordered: bool  # near codes mean near values
    place: int | None  # among the schema's variables, if it is used

    @classmethod
    def of(cls, name: str, cells: Floats, *, is_ordered: bool, place: int | None) -> Self:
        """Code `cells`, which hold NaN for gaps."""
        levels, codes, counts = np.unique(cells, return_inverse=True, return_counts=True)
        return cls(name, codes, levels, counts, is_ordered, place)

    @cached_property
    def chance(self) -> float:
        """How often two rows agree."""
        return pairs_in(self.counts) / max(math.comb(len(self.codes), 2), 1)

    @cached_property
    def pairs(self) -> tuple[Ints, Ints]:
        """Some pairs of rows that agree."""
        return some_pairs(self.codes, self.counts)

    @cached_property
    def bins(self) -> NDArray[np.uint8]:
        """Each code's bin: partly by rank and partly by value, if the column has an order."""
        if not self.is_ordered:
            return np.arange(len(self.counts)).astype(np.uint8)
        places = (self.counts.cumsum() - self.counts / 2) / len(self.codes)
        known = self.levels[~np.isnan(self.levels)]
        ends = np.interp([0.01, 0.99], places[: len(known)], known) if len(known) else np.zeros(2)
        with np.errstate(all="ignore"):
            by_value = np.diff(np.clip(self.levels, *ends)) / np.ptp(ends)
        # Ranks alone would spread the noise on a value that many rows share, and close up the
        # space between two such values.
        steps = np.fmin(np.diff(places), 3 * by_value) + np.nan_to_num(by_value)
        return np.asarray(np.r_[0.0, steps.cumsum()] * (_BINS - 1) / 2).astype(np.uint8)

    @property
    def is_fine(self) -> bool:
        """Whether it is a measurement with many values."""
        return self.is_ordered and self.chance < 0.05

    def agreement(self, first: Ints, second: Ints) -> float:
        """How far beyond chance these pairs of rows agree: from 0 to 1 (Cohen, 1960)."""
        agreeing = float(np.mean(self.codes[first] == self.codes[second]))
        return (agreeing - self.chance) / (1 - self.chance)


# Given a column and the queries' codes: each code's bin, and scores (bin, query) of up to 255.
_Measure = Callable[[Coded, Ints], tuple[Ints, Floats]]


def some_pairs(codes: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """Pairs of rows that share a code."""
    last = np.empty(len(counts), np.intp)
    last[codes] = np.arange(len(codes))
    others = np.flatnonzero(last[codes] != np.arange(len(codes)))
    others = others[:: max(1, len(others) // _PAIRS)]
    return others, last[codes[others]]


def joint_codes(columns: Sequence[Coded]) -> tuple[Ints, Ints]:
    """A code for each distinct combination of cells, and the rows that have each."""
    key = np.zeros(len(columns[0].codes), np.uint64)
    for column in columns:
        key = (key ^ (key >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
        key += column.codes.astype(np.uint64)
    _, codes, counts = np.unique(key, return_inverse=True, return_counts=True)
    return codes, counts


@dataclass(frozen=True)
class Matches:
    """A search, for each of some rows, for the other row that agrees with it most surprisingly."""

    columns: Sequence[Coded]
    rows: Ints  # those that were searched: one of each set of exact copies
    share: float  # of the table's rows, that the columns hold

    @classmethod
    def of(cls, columns: Sequence[Coded], share: float) -> Self | None:
        """Match rows on the columns that tell most. None if there are too few of either."""
        columns = sorted(columns, key=lambda column: column.chance)[:_MOST_COLUMNS]
        if len(columns) < 3:
            return None
        rows = np.sort(np.unique(joint_codes(columns)[0], return_index=True)[1])
        return cls(columns, rows, share) if len(rows) >= 2 * FEWEST_SUBJECTS else None

    def _best(self, columns: Sequence[Coded], measure: _Measure) -> tuple[Ints, Ints]:
        """Some rows, and for each the other that scores highest."""
        rows = self.rows
        # In a sample, fewer rows still have a match, so more of them must look for one.
        queries = random_rows(len(rows), min(round(_QUERIES / self.share**0.5), _MOST_QUERIES))
        scores = _summed(columns, rows, queries, measure)
        scores[queries, np.arange(len(queries))] = 0
        best = scores.argmax(axis=0)
        # Some subjects may have only one row, so only the better half of the matches count.
        better = np.argsort(scores[best, np.arange(len(queries))], kind="stable")
        better = better[-max(round(len(queries) * self.share / 2), _FEWEST_MATCHES) :]
        return rows[queries[better]], rows[best[better]]

    def attributes(self) -> list[Coded]:
        """The columns that together mark a subject, or none."""
        repeating = [c for c in self.columns if repeating_share(c.counts) > 0.02 * self.share]
        first, second = self._best(repeating, _same_cells)
        agreeing = [c for c in repeating if np.mean(c.codes[first] == c.codes[second]) >= FIXED]
        # In a narrow table, lucky strangers are among the best matches. Then the finest columns
        # propose their companions instead.
        companions = (_companions(column, repeating) for column in repeating[:_PROPOSERS])
        return next(filter(None, map(_if_subjects, chain([agreeing], companions))), [])

    def near_copies(self) -> "NearCopies | None":
        """How close a row's copies are, if most rows have some."""
        if sum(column.is_fine for column in self.columns) < 2:
            return None
        close, pairs = [], self._best(self.columns, _near_cells)
        for column in self.columns:
            first, second = (column.bins[column.codes[rows]] for rows in pairs)
            apart = np.abs(first.astype(int) - second)
            if np.quantile(apart, 0.75) <= _CLOSE_BINS * column.is_ordered:
                close.append(column)
        if sum(column.is_fine for column in close) < 2:
            return None
        queries = random_rows(len(self.rows), _QUERIES)
        distances = _summed(close, self.rows, queries, _distances).T.copy()
        count = min(_NEIGHBOURS, len(self.rows) // 4)
        # Each row is its own nearest. Bins blur distances by about half of one in each column.
        nearest = np.sort(np.partition(distances, count)[:, : count + 1])[:, 1:] + len(close) / 2
        jumps = nearest[:, 1:] / nearest[:, :-1]
        # Rows that merely share some rare categories are also far nearer than all others.
        jumps[nearest[:, :-1] > _CLOSE_BINS / 2 * sum(column.is_fine for column in close)] = 1
        has_gap = jumps.max(axis=1) >= _GAP
        if has_gap.mean() < max(0.4 * self.share, 0.1):
            return None
        inside = nearest[has_gap, jumps.argmax(axis=1)[has_gap]]
        return NearCopies(close, radius=float(np.median(inside)) * _GAP**0.5)


@dataclass(frozen=True)
class NearCopies:
    """Rows are copies if their ranks in these columns differ by no more than this in all."""

    columns: Sequence[Coded]
    radius: float  # in bins

    def links(self, cells: Sequence[Floats]) -> Iterable[Ints]:
        """Several groupings of all rows, whose `cells` stand as the columns do.

        Each cuts the space with a randomly shifted grid, which most pairs of copies survive.
        """
        bins = [
            column.bins[np.minimum(np.searchsorted(column.levels, own), len(column.levels) - 1)]
            for column, own in zip(self.columns, cells, strict=True)
        ]
        rng, rows = own_random(), len(cells[0])
        for _ in range(_GRIDS):
            key, apart = np.zeros(rows, np.uint64), np.zeros(rows - 1, np.int16)
            for column, own in zip(self.columns, bins, strict=True):
                shifted = own / (1.5 * self.radius) + rng.random()
                cell = shifted if column.is_ordered else own
                key = key * np.uint64(1_000_003) + cell.astype(np.uint64)
            order = np.argsort(key, kind="stable")
            for column, own in zip(self.columns, bins, strict=True):
                steps = np.abs(np.diff(own[order].astype(np.int16)))
                apart += steps if column.is_ordered else (steps > 0) * np.int16(_BINS // 3)
            groups = np.empty(rows, np.intp)
            groups[order] = np.r_[0, np.cumsum(apart > self.radius)]
            yield groups


def _companions(finest: Coded, columns: Sequence[Coded]) -> list[Coded]:
    """`finest`, and the columns in which rows that share its value agree clearly beyond chance."""
    agreements = {c: c.agreement(*finest.pairs) for c in columns if c.chance < FIXED}
    return [c for c in columns if c is finest or agreements.get(c, 0.0) >= _COMPANION]


def _if_subjects(agreeing: list[Coded]) -> list[Coded]:
    """Those of these columns that mark a subject, or none if they repeat only as chance has it."""
    if len(agreeing) < 2:
        return []
    agreeing = _without_circumstances(agreeing)
    codes, sizes = joint_codes(agreeing)
    # From one row of each, so that subjects do not make their own values look common.
    one_each = np.unique(codes, return_index=True)[1]
    chance = math.prod(
        max(pairs_in(np.bincount(column.codes[one_each])), 0.5) / math.comb(len(sizes) + 1, 2)
        for column in _not_derived(agreeing, len(sizes))
    )
    excess = pairs_in(sizes) / (chance * math.comb(len(codes), 2) or 1e-300)
    # Columns that are merely related also agree beyond chance, but in a few large crowds.
    is_even = typical_size(sizes) <= 1.6 * float(sizes.mean())
    needed = _BEYOND_CHANCE if is_even else _FAR_BEYOND_CHANCE
    if np.count_nonzero(sizes > 1) < FEWEST_SUBJECTS or excess < needed:
        return []
    # A subject has more attributes than it takes to know it: the others foretell each one.
    foretold = 0
    for column in agreeing:
        if column.chance < FIXED:
            rest = joint_codes([other for other in agreeing if other is not column])
            foretold += column.agreement(*some_pairs(*rest)) >= _FORETOLD
            if foretold >= max(2, len(agreeing) / 3):
                return agreeing
    return []


def _without_circumstances(columns: Sequence[Coded]) -> list[Coded]:
    """Of a subject's many rows, the best match also shares the weather. Leave such columns out.

    A column goes if the others are enough to tell subjects apart, and do not foretell it. Two
    circumstances may foretell each other, so the finest columns, which come first, judge once more.
    """
    subjects = len(joint_codes(columns)[1])
    for column in columns:
        rest = [other for other in columns if other is not column]
        if subjects * math.prod(other.chance for other in rest) < _RARE_COLLISION:
            pairs = some_pairs(*joint_codes(rest))
            if len(pairs[0]) and column.agreement(*pairs) < _FORETOLD:
                columns = rest
    collisions = subjects * np.cumprod([column.chance for column in columns])
    count = 1 + max(1, int(np.count_nonzero(collisions > _RARE_COLLISION)))
    if count >= len(columns):
        return list(columns)
    pairs = some_pairs(*joint_codes(columns[:count]))
    if not len(pairs[0]):
        return list(columns)
    return [*columns[:count], *(c for c in columns[count:] if c.agreement(*pairs) >= _FORETOLD)]


def _not_derived(columns: Sequence[Coded], subjects: int) -> list[Coded]:
    """Leave out a column that a coarse one decides, as a job decides its department."""
    kept: list[Coded] = []
    for column in columns:  # the finest first
        coarse = (other for other in kept if len(other.counts) < subjects / 2)
        if not any(column.agreement(*other.pairs) >= FIXED for other in coarse):
            kept.append(column)
    return kept


def _summed(
    columns: Sequence[Coded], rows: Ints, queries: Ints, measure: _Measure
) -> NDArray[np.uint16]:
    """(row, query): the sum of a `measure` over the columns."""
    total = np.zeros((len(rows), len(queries)), np.uint16)
    for column in columns:
        codes = column.codes[rows]
        bins, scores = measure(column, codes[queries])
        total += scores.astype(np.uint8).take(bins[codes], axis=0)
    return total


def _surprise(shares: Floats) -> Floats:
    """Minus the log, in sixteenths."""
    surprises: Floats = -16 * np.log(np.clip(shares, 1e-6, 1.0))
    return surprises


def _same_cells(column: Coded, codes: Ints) -> tuple[Ints, Floats]:
    """The surprise of having the very same cell. The last bin is for cells that no query has."""
    asked, own = np.unique(codes, return_inverse=True)
    bins = np.full(len(column.counts), len(asked))
    bins[asked] = np.arange(len(asked))
    scores = np.zeros((len(asked) + 1, len(codes)))
    scores[own, np.arange(len(codes))] = _surprise(column.counts[codes] / len(column.codes))
    return bins, scores


def _near_cells(column: Coded, codes: Ints) -> tuple[Ints, Floats]:
    """The surprise of being so close: that of the share of rows that are at least as close."""
    shares = np.bincount(column.bins, column.counts, _BINS) / len(column.codes)
    every, own = np.arange(_BINS)[:, None], column.bins[codes].astype(np.intp)
    if column.is_ordered:
        below = np.r_[0.0, shares.cumsum()]
        between = below[np.maximum(every, own) + 1] - below[np.minimum(every, own)]
    else:
        between = np.where(every == own, shares[own], 1.0)
    return column.bins, _surprise(between)


def _distances(column: Coded, codes: Ints) -> tuple[Ints, Floats]:
    apart: Floats = np.abs(np.arange(_BINS)[:, None] - column.bins[codes]).astype(float)
    return column.bins, apart if column.is_ordered else np.where(apart > 0, _BINS // 3.0, 0.0)
