"""Shapley values of any prediction function, against background rows.

Up to eight columns, every coalition is scored, so the values are exact. Beyond that, a *walk*
turns a background row into the explained row one column at a time, and credits each column with
the change that its step makes (Štrumbelj and Kononenko, 2014). Three things make few walks enough.
Each background row gets orders of its own, so that errors cancel between them. Orders come from
Latin squares and are also walked backwards, which is exact for pairwise interactions. And a step
that changes no cell is never scored.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.threads import Progress, silent
from neurotab.table import Schema

Predict = Callable[[Floats], Floats]

_EXACT_COLUMNS = 8
# Hybrids of a row and the background that its walks score, where the columns allow so few.
_HYBRIDS_PER_ROW = 2048
_CELLS_AT_ONCE = 2_000_000


def shapley_values(
    predict: Predict,
    schema: Schema,
    values: Floats,
    background: Floats,
    outputs: Ints,
    progress: Progress = silent,
) -> tuple[Floats, Floats]:
    """Return base values (row,) and contributions (row, column) to each row's chosen output.

    The players are the schema's used columns, each of which brings all of its variables.
    """
    columns = len(schema.used)
    starts = predict(background)
    if columns <= _EXACT_COLUMNS:
        method, hybrids = _enumerate, len(background) * 2**columns
    else:
        method, hybrids = _walk, _orders(columns, len(background)).size
    step = max(1, _CELLS_AT_ONCE // (hybrids * max(values.shape[1], starts.shape[1])))
    contributions = np.empty((len(values), columns))
    for first in range(0, len(values), step):
        progress("Explaining", first / len(values))
        rows = slice(first, first + step)
        contributions[rows] = method(
            predict, schema, values[rows], background, starts, outputs[rows]
        )
    return starts.mean(axis=0)[outputs], contributions


def _enumerate(
    predict: Predict,
    schema: Schema,
    values: Floats,
    background: Floats,
    starts: Floats,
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
    scored[row, origin, chosen] = predicted[np.arange(len(row)), outputs[row]]
    worth = np.take_along_axis(scored, same_as, axis=2).mean(axis=1)  # (row, coalition)
    others = is_own.sum(axis=1, keepdims=True) - is_own
    by_size = np.array([1 / (columns * math.comb(columns - 1, size)) for size in range(columns)])
    contributions: Floats = worth @ np.where(is_own, by_size[others], -by_size[others])
    return contributions


def _walk(
    predict: Predict,
    schema: Schema,
    values: Floats,
    background: Floats,
    starts: Floats,
    outputs: Ints,
) -> Floats:
    rows, columns = len(values), len(schema.used)
    orders = _orders(columns, len(background))  # (walk, step): the column that each step sets
    turns = orders.argsort(axis=1).astype(np.int16)  # (walk, column): the step that sets it
    origins = np.arange(len(orders)) * len(background) // len(orders)
    moves = _differs(schema, values, background)[:, origins[:, None], orders]  # (row, walk, step)
    made = moves.cumsum(axis=2)
    # The last move of every walk arrives at the row itself, which is scored just once.
    has_arrived = made == made[:, :, -1:]
    row, walk, step = np.nonzero(moves & ~has_arrived)
    scored = np.zeros(len(row) + 1)  # with a spare, for walks that have not moved yet
    at_once = max(256, _CELLS_AT_ONCE // values.shape[1])
    variable_turns = turns[:, schema.owners]
    for first in range(0, len(row), at_once):
        part = slice(first, min(first + at_once, len(row)))
        hybrids = background[origins[walk[part]]]
        is_own = variable_turns[walk[part]] <= step[part, None].astype(np.int16)
        np.copyto(hybrids, values[row[part]], where=is_own)
        scored[part] = predict(hybrids)[np.arange(len(hybrids)), outputs[row[part]]]

    start = starts[origins][:, outputs].T[:, :, None]
    end = predict(values)[np.arange(rows), outputs][:, None, None]
    latest = (moves & ~has_arrived).cumsum().reshape(moves.shape) - 1
    levels = np.where(made == 0, start, np.where(has_arrived, end, scored[latest]))
    changes = np.diff(levels, axis=2, prepend=start)
    contributions: Floats = np.take_along_axis(changes, turns[None], axis=2).mean(axis=1)
    return contributions


def _differs(schema: Schema, values: Floats, background: Floats) -> Bools:
    """(row, background row, column). One gap equals another."""
    own = values[:, None]
    return schema.any_by_column((own != background) & ~(np.isnan(own) & np.isnan(background)))


@lru_cache(maxsize=8)
def _orders(columns: int, origins: int) -> Ints:
    """(walk, step), each order followed by its reverse. They depend on nothing but the sizes.

    In a square of Williams (1949), each column takes each place, and follows each other, once.
    """
    pairs = origins * max(1, _HYBRIDS_PER_ROW // (2 * columns * origins))
    size = columns + columns % 2
    steps = np.arange(size)
    zigzag = np.where(steps % 2, (steps + 1) // 2, -(steps // 2))
    rng = np.random.RandomState(0)  # whose stream NumPy promises never to change
    per_square = min(pairs, size // 2)
    shifts = np.arange(per_square)[:, None] * (size // 2) // per_square
    squares = [rng.permutation(size)[(zigzag + shifts) % size] for _ in range(0, pairs, per_square)]
    orders = np.concatenate(squares)[:pairs]
    orders = orders[orders < columns].reshape(pairs, columns)
    return np.stack([orders, orders[:, ::-1]], axis=1).reshape(-1, columns)
