"""Shapley values of a model's predictions, against background rows.

Up to three columns, every coalition is scored, so the values are exact. Beyond that, a *walk*
turns a background row into the explained row one column at a time, and credits each column with
the change that its step makes (Štrumbelj and Kononenko, 2014). Each order is also walked
backwards, and such a *pair* is exact for sums and pairwise interactions. A *round* is one pair from
each background row. Every row gets one, and how far those walks disagree decides how many follow.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from neurotab.analysis.explain.walks import Predict, ScoreWalks, Walker, Walks, WholeRows
from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.process import core_count
from neurotab.base.threads import Progress, map_on_cores, silent
from neurotab.table import Schema

_EXACT_COLUMNS = 3  # whose coalitions are about as many as the steps of one pair of walks
_CELLS_AT_ONCE = 2_000_000

# The RMS error to aim for, as a share of a row's largest contribution.
_TOLERANCE = 0.03
# A pair's error, as measured on public tables: for each unit by which its two walks differ from
# their mean, and for each by which its team misses the whole model's change.
_PER_ASYMMETRY, _PER_MISS = 0.5, 0.6
_PAIRS_OF_TRUST = 6  # how many pairs of the second round weigh as much as that guess
# A row gets at most so many rounds, and past the second, at most so many steps.
_MOST_ROUNDS, _MOST_STEPS = 15, 8192

# Numbers held at once for a block of rows, and for a batch of its walks.
_TERMS_AT_ONCE, _SUMS_AT_ONCE = 2_000_000, 500_000
_MOST_ROWS_AT_ONCE, _FEWEST_WALKS_AT_ONCE = 64, 8
_FEWEST_ROWS_SHARED = 4  # below which a second thread costs more than it saves
_BLOCKS_PER_REPORT = 8  # of progress, on each core


def shapley_values(
    predict: Predict,
    schema: Schema,
    values: Floats,
    background: Floats,
    outputs: Ints,
    progress: Progress = silent,
    walker: Callable[[], Walker] | None = None,
) -> tuple[Floats, Floats]:
    """Return base values (row,) and contributions (row, column) to each row's chosen output.

    With `outputs` of (row, class), they are to the sum of those. The players are the schema's used
    columns, each of which brings all of its variables. `walker` gives a faster way than `predict`
    to score walks.
    """
    rows, columns = len(values), len(schema.used)
    outputs = outputs if outputs.ndim == 2 else outputs[:, None]
    predicted = predict(background)
    starts = predicted.T[outputs].sum(axis=1)  # (row, origin)
    contributions = np.empty((rows, columns))
    if columns <= _EXACT_COLUMNS:
        cells = len(background) * 2**columns * max(values.shape[1], predicted.shape[1])
        for own in _slices(rows, max(1, _CELLS_AT_ONCE // cells)):
            progress("Explaining", own.start / rows)
            contributions[own] = _enumerate(predict, schema, values[own], background, outputs[own])
    elif rows:
        chosen = walker() if walker else WholeRows([predict], schema.owners, background)
        totals = _chosen(predict(values), outputs)[:, None] - starts

        @np.errstate(over="ignore")  # A wild number may overflow on its way to being clipped.
        def estimate(own: slice) -> None:
            differs = _differs(schema, values[own], background)
            block = _Block(chosen, chosen.towards(values[own]), differs, outputs[own])
            contributions[own] = block.estimate(totals[own])

        size = min(
            _MOST_ROWS_AT_ONCE,
            _TERMS_AT_ONCE // (chosen.teams * columns * chosen.width),
            max(_FEWEST_ROWS_SHARED, math.ceil(rows / (2 * core_count()))),
        )
        blocks = _slices(rows, max(1, size))
        for some in _slices(len(blocks), _BLOCKS_PER_REPORT * core_count()):
            progress("Explaining", some.start / len(blocks))
            map_on_cores(estimate, blocks[some])
    return starts.mean(axis=1), contributions


def _enumerate(
    predict: Predict,
    schema: Schema,
    values: Floats,
    background: Floats,
    outputs: Ints,
) -> Floats:
    """The definition itself: every coalition of columns."""
    columns = len(schema.used)
    coalitions, bits = np.arange(2**columns), 1 << np.arange(columns)
    is_own = coalitions[:, None] & bits > 0  # (coalition, column)
    # (row, background row, coalition): each without the columns in which the two rows agree.
    same_as = np.bitwise_and(coalitions, (_differs(schema, values, background) @ bits)[:, :, None])
    row, origin, chosen = np.nonzero(same_as == coalitions)
    predicted = predict(np.where(is_own[:, schema.owners][chosen], values[row], background[origin]))
    scored = np.empty(same_as.shape)
    scored[row, origin, chosen] = _chosen(predicted, outputs[row])
    worth = np.take_along_axis(scored, same_as, axis=2).mean(axis=1)  # (row, coalition)
    others = is_own.sum(axis=1, keepdims=True) - is_own
    by_size = np.array([1 / (columns * math.comb(columns - 1, size)) for size in range(columns)])
    contributions: Floats = worth @ np.where(is_own, by_size[others], -by_size[others])
    return contributions


@dataclass(frozen=True)
class _Block:
    """A few rows that are walked together."""

    walker: Walker
    score: ScoreWalks
    differs: Bools  # (row, origin, column)
    outputs: Ints  # (row, class)

    def estimate(self, totals: Floats) -> Floats:
        """(row, column), which add up to the mean of the (row, origin) changes in `totals`."""
        found = self._sample(totals)
        # The teams' average misses the whole model's answer a little. Sharing that out by size
        # keeps the signs, and leaves an idle column at zero.
        sizes = np.abs(found)
        sizes = np.where(sizes.any(axis=1, keepdims=True), sizes, self.differs.any(axis=1))
        shares = _ratio(sizes, sizes.sum(axis=1, keepdims=True))
        found += shares * (totals.mean(axis=1) - found.sum(axis=1))[:, None]
        return found

    def _sample(self, totals: Floats) -> Floats:
        """(row, column): the average over as many pairs as each row needs."""
        rows, origins, columns = self.differs.shape
        most = _most_rounds(columns, origins) * origins
        both = self._walk(*np.divmod(np.arange(rows * origins), origins))
        both = both.reshape(rows, origins, 2, columns)
        first = both.mean(axis=2)
        largest = np.abs(first.mean(axis=1)).max(axis=1)[:, None, None]
        asymmetries = _PER_ASYMMETRY * (both[:, :, 0] - first)
        misses = _PER_MISS * (totals - first.sum(axis=2))[:, :, None]
        guessed = _pairs_needed(asymmetries, largest) + _pairs_needed(misses, largest) / columns
        guess = guessed.mean(axis=1)

        # As much of a second round as the guess asks for shows how far off the guess is.
        tried = _weights(np.fmax(guess - origins, 0), origins)  # NaN needs no more
        second = self._walk_where(tried, origins)
        seen = _pairs_needed(second - first, largest) / 2
        prior = _PAIRS_OF_TRUST * guess
        factor = _ratio(prior + np.vecdot(tried, seen), prior + np.vecdot(tried, guessed))
        pairs = np.fmin(np.fmax(guess * factor, origins + tried.sum(axis=1)), most)

        weights = _weights(pairs, origins * max(2, math.ceil(pairs.max() / origins)))
        later = weights[:, origins:].copy()
        later[:, :origins][tried > 0] = 0
        changes = np.hstack([first, self._walk_where(later, origins)])
        changes[:, origins : 2 * origins] += second
        by_round = weights.reshape(rows, -1, origins)
        by_round = by_round / (origins * by_round.sum(axis=1, keepdims=True))
        found: Floats = (by_round.reshape(rows, 1, -1) @ changes)[:, 0]
        return found

    def _walk_where(self, weights: Floats, first_pair: int) -> Floats:
        """(row, pair, column): the mean changes of the pairs that have a weight, and else zeros."""
        changes = np.zeros((*weights.shape, self.differs.shape[2]))
        if weights.any():
            rows, pairs = np.nonzero(weights)
            changes[rows, pairs] = self._walk(rows, pairs + first_pair).mean(axis=1)
        return changes

    def _walk(self, rows: Ints, pairs: Ints) -> Floats:
        """(pair, direction, column): what each step changes, in the numbered pairs of some rows."""
        _, origins, columns = self.differs.shape
        changes = np.zeros((2 * len(pairs), columns))
        walks = (2 * pairs[:, None] + np.arange(2)).ravel()
        rows, (rounds, origin) = rows.repeat(2), np.divmod(walks // 2, origins)
        # The teams take turns at each origin, so that their differences cancel.
        teams = (rounds + origin) % self.walker.teams
        moves = max(1.0, self.differs.mean() * columns)
        at_once = max(_FEWEST_WALKS_AT_ONCE, _SUMS_AT_ONCE / (moves * self.walker.width))
        for team in np.unique(teams).tolist():
            own = np.flatnonzero(teams == team)
            for some in np.array_split(own, math.ceil(len(own) / at_once)):
                orders = _orders(columns, origins)[walks[some]]
                laid, given = Walks.lay_out(rows[some], origin[some], orders, self.differs)
                answers, outputs = self.score(team, laid), self.outputs[laid.rows[laid.walk]]
                before = answers[laid.before[:, None], outputs].sum(axis=1)
                steps = _chosen(answers[origins:], outputs) - before
                changes[some[given][laid.walk], laid.column] = steps
        return changes.reshape(-1, 2, columns)


def _pairs_needed(errors: Floats, largest: Floats) -> Floats:
    """(row, origin, column) -> (row, origin): how many such pairs would meet the tolerance."""
    needed: Floats = np.square(_ratio(errors, largest * _TOLERANCE)).mean(axis=2)
    return needed


def _weights(pairs: Floats, places: int) -> Floats:
    """(row, place): 1 for a row's first `pairs`, and then 0.

    The last pair counts only in part, so that rounding cannot make a row's result jump.
    """
    weights: Floats = np.clip(pairs[:, None] - np.arange(places), 0, 1)
    return weights


def _most_rounds(columns: int, origins: int) -> int:
    return min(_MOST_ROUNDS, max(2, _MOST_STEPS // (2 * columns * origins)))


@lru_cache(maxsize=8)
def _orders(columns: int, origins: int) -> Ints:
    """(walk, step), each order followed by its reverse. They depend on nothing but the sizes."""
    rng = np.random.RandomState(0)  # whose stream NumPy promises never to change
    orders = rng.rand(_most_rounds(columns, origins) * origins, columns).argsort(axis=1)
    return np.stack([orders, orders[:, ::-1]], axis=1).reshape(-1, columns)


def _differs(schema: Schema, values: Floats, background: Floats) -> Bools:
    """(row, background row, column). One gap equals another."""
    own = values[:, None]
    return schema.any_by_column((own != background) & ~(np.isnan(own) & np.isnan(background)))


def _chosen(answers: Floats, outputs: Ints) -> Floats:
    """(row, output) -> (row,): the sum of each row's own (row, class) outputs."""
    sums: Floats = np.take_along_axis(answers, outputs, axis=1).sum(axis=1)
    return sums


def _ratio(parts: Floats, wholes: Floats) -> Floats:
    """Zero where the whole is."""
    return parts / np.where(wholes > 0, wholes, np.inf)


def _slices(count: int, size: int) -> list[slice]:
    return [slice(first, first + size) for first in range(0, count, size)]
