"""Target and count encoding of combinations: a number seen as a code, or several codes together.

A *level* is one value of a combination, such as (department 17, role 4). It is found by a hash of
its cells, so the column stays a number to everything else.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from neurotab.base.arrays import Array, Floats, Ints, Namespace, Tensor, pick_columns
from neurotab.base.hash_index import HashIndex
from neurotab.base.privacy import OwnedRows, may_store
from neurotab.base.sampling import random_rows
from neurotab.features.rows import RowSource, blocks
from neurotab.features.target_encoding import smoothed_effects

_LARGEST, _GAP = 2.0**62, -7_654_321_098_765.0  # a cell beyond the first counts as a gap
_MIXER = 0x2545F4914F6CDD1D
# A combination's hash is a sum of a term for each variable, which a product of float64 matrices
# gives exactly, in any runtime, up to this many terms.
MOST_VARIABLES, _TERM_MASK = 64, 2**47 - 1
_MOST_LEVELS, _ROWS_FOR_LEVELS = 500_000, 200_000  # over all combinations
_CELLS_AT_ONCE = 4_000_000
_SMOOTHING = 5.0  # rows. It is less than a lone category gets, as the count says how far to trust.


class Combination(NamedTuple):
    """Variables whose cells together are taken as one category."""

    places: tuple[int, ...]
    units: tuple[float, ...]  # powers of ten that make their cells whole


@dataclass(frozen=True, kw_only=True)
class Hasher:
    """Gives each level of each combination a hash."""

    variables: Tensor  # (variable,) the places of those that any combination has
    units: Tensor  # (variable,)
    factors: Tensor  # int64 (variable,)
    members: Tensor  # (variable, combination), 1 where the combination has the variable

    @classmethod
    def of(cls, combinations: Sequence[Combination]) -> Self:
        """The same combinations always get the same hashes."""
        units = {p: u for each in combinations for p, u in zip(*each, strict=True)}
        return cls(
            variables=np.array(list(units), np.int64),
            units=np.array(list(units.values())),
            factors=np.random.RandomState(0).randint(2**62, size=len(units), dtype=np.int64) | 1,
            members=np.array([[p in each.places for each in combinations] for p in units], float),
        )

    @property
    def places(self) -> list[list[int]]:
        """Each combination's variables."""
        return [self.variables[own > 0].tolist() for own in self.members.T]

    @property
    def alone(self) -> dict[int, int]:
        """The variables that are a combination by themselves, each with that one's place."""
        return {own[0]: at for at, own in enumerate(self.places) if len(own) == 1}

    def hashes(self, xp: Namespace, values: Array) -> Array:
        """(row, variable) -> (row, combination). The integers wrap around."""
        cells = pick_columns(xp, values, self.variables) * xp.asarray(self.units)
        cells = xp.where(xp.abs(cells) < _LARGEST, xp.floor(cells + 0.5), _GAP)
        terms = ((xp.astype(cells, xp.int64) + _MIXER) * xp.asarray(self.factors)) & _TERM_MASK
        sums = xp.matmul(xp.astype(terms, xp.float64), xp.asarray(self.members))
        return xp.astype(sums, xp.int64) * _MIXER


@dataclass(frozen=True, kw_only=True)
class Combinations:
    """The inputs of all combinations: for each, its level's count and effects on the target."""

    hasher: Hasher
    levels: Tensor  # int64 (level,) their hashes, rising
    table: Tensor  # float32 (1 + level, statistic). The first row is for any other level.
    centres: Tensor  # float32 (input,)

    @property
    def sources(self) -> Ints:
        """(input,) a variable that each input reads."""
        return np.repeat([own[0] for own in self.hasher.places], self.table.shape[1])

    @property
    def joint(self) -> Ints:
        """The variables that are read together with another."""
        return np.array([p for own in self.hasher.places if len(own) > 1 for p in own], np.int64)

    def find(self, xp: Namespace, values: Array) -> Array:
        """(row, variable) -> (row * combination,) rows of `table`."""
        return self._index.find(xp, xp.reshape(self.hasher.hashes(xp, values), (-1,)))

    def read(self, xp: Namespace, values: Array) -> Array:
        """(row, variable) -> (row, input)."""
        found = xp.take(xp.asarray(self.table), self.find(xp, values), axis=0)
        return xp.reshape(found, (-1, self.centres.size)) - xp.asarray(self.centres)

    @cached_property
    def _index(self) -> HashIndex:
        return HashIndex(self.levels)


@dataclass(frozen=True, kw_only=True)
class CombinationSums:
    """Totals per fold, from which the table of any choice of folds follows."""

    blank: Combinations  # with a table of zeros
    rows: Floats  # (fold, 1 + level)
    weights: Floats
    targets: Floats  # (fold, 1 + level, outcome)
    scales: Floats  # (1 + level, statistic)
    made: dict[frozenset[int], Combinations] = field(default_factory=dict, init=False)

    def without(self, folds: Collection[int]) -> Combinations:
        """The inputs as if `folds` had no rows."""
        if (key := frozenset(folds)) not in self.made:
            table = (self.statistics(key) * self.scales).astype(np.float32)
            self.made[key] = replace(self.blank, table=table)
            vars(self.made[key])["_index"] = self.blank._index  # the same for all, and large
        return self.made[key]

    def statistics(self, without: Collection[int]) -> Floats:
        """(1 + level, statistic): the logarithm of each level's rows, and then its effects."""
        kept = [fold for fold in range(len(self.rows)) if fold not in without]
        rows, weights, targets = (
            a[kept].sum(axis=0) for a in (self.rows, self.weights, self.targets)
        )
        effects = smoothed_effects(weights[:, None], targets, _SMOOTHING)
        counts = np.log1p(rows * self.rows.sum() / (rows.sum() or 1.0))
        # A level that one row alone has is not stored, so no choice of folds may know it either.
        is_known = rows > 1
        is_known[0] = False
        return np.where(is_known[:, None], np.column_stack([counts, effects]), 0.0)


def fit_combinations(
    source: RowSource,
    sample: OwnedRows,
    combinations: Sequence[Combination],
    classes: Sequence[int | None],
    folds: int,
) -> CombinationSums:
    """Total the target by fold and level. `classes` are those to follow; None is the target."""
    hasher = Hasher.of(combinations)
    levels, owners = _shared_levels(hasher, sample)
    statistics, size = 1 + len(classes), 1 + len(levels)
    blank = Combinations(
        hasher=hasher,
        levels=levels,
        table=np.zeros((size, statistics), np.float32),
        centres=np.zeros(len(combinations) * statistics, np.float32),
    )
    totals = np.zeros((2 + len(classes), folds, size))
    for rows in blocks(source, _CELLS_AT_ONCE // max(len(combinations), sample.values.shape[1])):
        slots = blank.find(np, rows.values) + np.repeat(rows.folds * size, len(combinations))
        outcomes = (rows.truth if own is None else rows.truth == own for own in classes)
        amounts = [np.ones(len(rows)), rows.weights, *(rows.weights * own for own in outcomes)]
        for total, amount in zip(totals, amounts, strict=True):
            each = np.repeat(amount, len(combinations))
            total += np.bincount(slots, each, total.size).reshape(total.shape)
    sums = CombinationSums(
        blank=blank,
        rows=totals[0],
        weights=totals[1],
        targets=np.moveaxis(totals[2:], 0, -1),
        scales=np.ones(1),
    )
    # Each input gets a mean of 0 and a deviation of 1 over the rows.
    raw, shares = sums.statistics(())[1:], totals[0].sum(axis=0)[1:] / len(source)
    mean, square = (
        np.column_stack([np.bincount(owners, shares * own, len(combinations)) for own in moment.T])
        for moment in (raw, raw * raw)
    )
    deviation = np.sqrt(np.maximum(square - mean * mean, 0.0))
    # Levels of nearly one size differ only by which folds are left out.
    deviation[:, 0] = np.maximum(deviation[:, 0], 1.0)
    scales = 1 / np.where(deviation > 0, deviation, np.inf)
    centres = (mean * scales).ravel().round(2).astype(np.float32)
    return replace(sums, blank=replace(blank, centres=centres), scales=scales[np.r_[0, owners]])


def _shared_levels(hasher: Hasher, sample: OwnedRows) -> tuple[Ints, Ints]:
    """The commonest levels that more than one subject has, rising, and the combination of each."""
    rows = random_rows(len(sample.values), _ROWS_FOR_LEVELS)
    found = []
    for index, hashes in enumerate(hasher.hashes(np, sample.values[rows]).T):
        levels, codes, counts = np.unique(hashes, return_inverse=True, return_counts=True)
        is_shared = may_store(codes, len(levels), sample.subjects[rows])
        found.append(np.stack([levels, counts, np.full(len(levels), index)])[:, is_shared])
    levels, counts, owners = np.concatenate(found, axis=1)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
    levels, firsts = np.unique(levels[commonest], return_index=True)
    return levels, owners[commonest[firsts]]
