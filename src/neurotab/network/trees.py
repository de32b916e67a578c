"""Finding the values at which the target jumps, by growing a few boosted trees.

A network with smooth inputs needs many rows to learn a sharp edge. Given a step at the right place
it needs few. Target-aware bins are from Gorishniy, Rubachev and Babenko (2022).
"""

import hashlib
import threading
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self

import numpy as np

from neurotab.base.arrays import Bools, Floats, Ints

_BINS = 256
_DEPTH = 5
_TREES = 10
_SHRINKAGE = 0.6
# Rows' worth of pull towards zero in each leaf, so that a few odd rows make no split.
_LEAF_PRIOR = 3.0
_MOST_INPUTS = 48
_CACHED_CELLS = 40_000

_answers_lock = threading.Lock()


@dataclass(frozen=True)
class BinnedInputs:
    """Every input cut at its quantiles. The bins of all inputs are numbered in one run."""

    of_cell: Ints  # (input, row)
    inputs: Ints  # (bin,)
    centres: Floats  # (bin,)

    @classmethod
    def cut(cls, inputs: Floats) -> Self:
        """Bin (row, input)."""
        of_cell = np.empty(inputs.shape[::-1], np.int32)
        centres: list[Floats] = []
        first = 0
        for index, column in enumerate(np.ascontiguousarray(inputs.T)):
            values, counts = np.unique(column, return_counts=True)
            codes = _places(column, values)
            if len(values) > _BINS:
                # By distinct value, so that one very common value does not use up the bins.
                merged = np.arange(len(values)) * _BINS // len(values)
                values = np.bincount(merged, values * counts) / np.bincount(merged, counts)
                codes = merged[codes]
            of_cell[index] = codes + first
            centres.append(values)
            first += len(values)
        owners = np.repeat(np.arange(len(centres)), [len(values) for values in centres])
        return cls(of_cell, owners, np.concatenate(centres))


def _places(column: Floats, values: Floats) -> Ints:
    """Each cell's place among the column's distinct `values`. Most inputs are flags."""
    if len(values) <= 2:
        return np.where(column == values[0], 0, 1)
    return np.unique(column, return_inverse=True)[1]


def split_gains(bins: BinnedInputs, chosen: Bools, targets: Floats) -> Floats:
    """For each bin, the squared error that the trees removed, beyond chance, by cutting above it.

    `chosen` (row,) picks the rows to learn from, and `targets` is (row, output).
    """
    cells = np.compress(chosen, bins.of_cell, axis=1)
    residuals = np.ascontiguousarray((targets[chosen] - targets[chosen].mean(axis=0)).T, np.float64)
    # Several recipes ask the same question of each fold, often at the same moment.
    digest = hashlib.sha256(cells.data)
    digest.update(residuals.data)
    with _answers_lock:
        answer = _answer(digest.digest(), cells.shape, len(bins.inputs))
    with answer.lock:
        if answer.gains is None:
            answer.gains = _boost(bins, cells, residuals)
        return answer.gains


@dataclass
class _Answer:
    lock: threading.Lock = field(default_factory=threading.Lock)
    gains: Floats | None = None


@lru_cache(maxsize=32)
def _answer(*_question: object) -> _Answer:
    return _Answer()


def _boost(bins: BinnedInputs, cells: Ints, residuals: Floats) -> Floats:
    kept = _screen(cells, bins.inputs, residuals)
    # Renumber the kept inputs' bins, so that histograms have no empty stretches.
    kept_bins = np.flatnonzero(np.isin(bins.inputs, kept))
    numbers = np.zeros(len(bins.inputs), np.intp)
    numbers[kept_bins] = np.arange(len(kept_bins))
    cells, owners = numbers[cells[kept]], np.searchsorted(kept, bins.inputs[kept_bins])

    gains = np.zeros(len(bins.inputs))
    fruitless = 0
    for _ in range(_TREES + min(len(residuals) - 1, _TREES)):
        residual = residuals[np.argmax(np.square(residuals).sum(axis=1))]
        found, fitted = _grow(cells, owners, residual)
        residual -= _SHRINKAGE * fitted
        gains[kept_bins] += found
        fruitless = 0 if found.any() else fruitless + 1
        if fruitless == 2:
            break
    return gains


def _screen(cells: Ints, owners: Ints, residuals: Floats) -> Ints:
    """The inputs whose best single cut does most, where there are too many to try in depth."""
    if len(cells) <= _MOST_INPUTS:
        return np.arange(len(cells))
    root = np.zeros(cells.shape[1], np.intp)
    gains = sum(_gains(cells, owners, residual, root, 1)[0] for residual in residuals[:_TREES])
    best = np.maximum.reduceat(gains, np.searchsorted(owners, np.arange(len(cells))))
    return np.sort(np.argsort(-best, kind="stable")[:_MOST_INPUTS])


def _grow(cells: Ints, owners: Ints, residual: Floats) -> tuple[Floats, Floats]:
    """One tree: each bin's gain beyond chance, and each row's leaf value."""
    rows = np.arange(len(residual))
    node = np.zeros(len(residual), np.intp)
    found = np.zeros(len(owners))
    for depth in range(_DEPTH):
        gains = _gains(cells, owners, residual, node, 2**depth)
        best = gains.argmax(axis=1)
        size = np.bincount(node, minlength=2**depth) + _LEAF_PRIOR
        variance = np.bincount(node, residual * residual, 2**depth) / size
        variance -= np.square(np.bincount(node, residual, 2**depth) / size)
        # About the largest gain that so many candidate cuts give on pure noise.
        chance = 2 * np.log(len(owners) + 10) * np.maximum(variance, residual.var())
        np.add.at(found, best, np.maximum(gains.max(axis=1) - chance, 0.0))
        cut = best[node]
        node = 2 * node + (cells[owners[cut], rows] > cut)
    leaves = np.bincount(node, residual) / (np.bincount(node) + _LEAF_PRIOR)
    return found, leaves[node]


def _gains(cells: Ints, owners: Ints, residual: Floats, node: Ints, nodes: int) -> Floats:
    """(node, bin): the fall in squared error from cutting each node above each bin."""
    sizes, sums = _histograms(cells, owners, residual, node, nodes)
    size = np.bincount(node, minlength=nodes)
    # Measured about the node's mean, so that a cut with nothing on one side gains nothing. Each
    # earlier input's bins then add up to no excess, and to the node's size.
    excess = np.cumsum(sums - sizes * (np.bincount(node, residual, nodes) / np.maximum(size, 1)), 0)
    left = np.cumsum(sizes, axis=0) - owners[:, None] * size
    gains: Floats = (
        np.square(excess)
        * (size + 2 * _LEAF_PRIOR)
        / ((left + _LEAF_PRIOR) * (size + _LEAF_PRIOR - left))
    )
    return gains.T


def _histograms(
    cells: Ints, owners: Ints, residual: Floats, node: Ints, nodes: int
) -> tuple[Floats, Floats]:
    """(bin, node): how many rows fall there, and the sum of their residuals."""
    # One pass gives both: each row adds 1, and a residual too small to change the rounded total.
    unit = 4 * np.abs(residual).sum() or 1.0
    step = max(1, _CACHED_CELLS // len(residual))
    amounts = np.tile(1 + residual / unit, min(step, len(cells)))
    starts = np.searchsorted(owners, np.arange(0, len(cells) + step, step)) * nodes
    totals = []
    for first, start, end in zip(range(0, len(cells), step), starts, starts[1:], strict=False):
        slots = (cells[first : first + step] * nodes + (node - start)).ravel()
        totals.append(np.bincount(slots, amounts[: len(slots)], end - start))
    total = np.concatenate(totals).reshape(-1, nodes)
    sizes = np.rint(total)
    return sizes, (total - sizes) * unit
