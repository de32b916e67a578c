"""Quick tests of how a target depends on a column, which need no network.

Each gives standard errors beyond chance. Targets are ranked first, so that a long tail can
neither hide a signal nor make one.
"""

import math
from typing import NamedTuple

import numpy as np

from neurotab.base.arrays import Floats, Ints
from neurotab.table import Target

CLEAR = 3.5  # standard errors, which chance reaches in about one column in two thousand
_MOST_CLASSES = 10
_BANDS = 12


def ranks(values: Floats) -> Floats:
    """Each value's place among all, from 0 to 1. Equal values share one, and gaps come last."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    shares: Floats = (counts.cumsum() - counts / 2)[codes] / len(values)
    return shares


def centred_ranks(values: Floats) -> Floats:
    """Each known value's place among those, from -0.5 to 0.5. A gap stands at 0.

    >>> centred_ranks(np.array([7.0, np.nan, 3.0])).tolist()
    [0.25, 0.0, -0.25]
    """
    centred, known = np.zeros(len(values)), ~np.isnan(values)
    centred[known] = ranks(values[known]) - 0.5
    return centred


def correlation(first: Floats, second: Floats) -> float:
    """Pearson's, or 0 where either does not vary."""
    first, second = first - first.mean(), second - second.mean()
    return float(first @ second) / (math.sqrt((first @ first) * (second @ second)) or 1.0)


def outcomes_of(truth: Floats, target: Target) -> list[Floats]:
    """The target as numbers to test: its ranks, or a flag for each of its commonest classes."""
    if target.task != "multiclass":
        return [ranks(truth)]
    commonest = np.argsort(-np.bincount(truth.astype(np.intp)), kind="stable")[:_MOST_CLASSES]
    return [(truth == label).astype(float) for label in commonest]


class Likeness(NamedTuple):
    """How much more alike two rows of one group are than any two rows."""

    correlation: float
    evidence: float


def likeness(groups: Ints, outcomes: list[Floats]) -> Likeness:
    """The intraclass correlation (Fisher, 1925), over every pair of rows that share a group."""
    sizes = np.bincount(groups)
    # A large group's many pairs would drown the others, so each row counts about once.
    weights = 1 / np.maximum(sizes - 1, 1)
    pairs, spread = float((sizes * (sizes - 1)) @ weights), (sizes * (sizes - 1)) @ weights**2
    found = []
    for outcome in outcomes:
        scaled = (outcome - outcome.mean()) / (outcome.std() or 1.0)
        products = np.bincount(groups, scaled) ** 2 - np.bincount(groups, scaled**2)
        # Where a class is rare, a few pairs that agree by luck would pass for many errors.
        luck = max(2 * spread, float(np.square(products * weights).sum()) / len(sizes) ** 0.25)
        total = float(products @ weights)
        found.append(Likeness(total / (pairs or 1.0), total / math.sqrt(luck or 1.0)))
    return max(found, key=lambda each: each.evidence)


def difference(groups: Ints, outcome: Floats) -> float:
    """The evidence that a few large groups differ in their averages."""
    sizes, scaled = np.bincount(groups), (outcome - outcome.mean()) / (outcome.std() or 1.0)
    chi_square = float(np.sum(np.bincount(groups, scaled) ** 2 / np.maximum(sizes, 1)))
    return _as_normal(chi_square, max(int(np.count_nonzero(sizes)) - 1, 1))


class Smoothness(NamedTuple):
    """Whether rows with near values of a column have near targets, as for a measurement."""

    evidence: float
    roughness: float  # the share of the differences between values that neighbours do not share

    @property
    def is_smooth(self) -> bool:
        """Whether the order of the values says most of what the values do."""
        return self.evidence > CLEAR and self.roughness < 0.5


def smoothness(cells: Floats, outcomes: list[Floats]) -> Smoothness:
    """Compare each value's average target with those of the values around it.

    Only the averages count, so that a value with many rows cannot vouch for itself.
    """
    known = ~np.isnan(cells)
    _, codes, sizes = np.unique(cells[known], return_inverse=True, return_counts=True)
    if (levels := len(sizes)) < 4:
        return Smoothness(0.0, 1.0)
    bands = np.arange(levels) * min(_BANDS, levels // 2) // levels
    found = []
    for outcome in outcomes:
        means = np.bincount(codes, outcome[known]) / sizes
        centred = (means - means.mean()) / (means.std() or 1.0)
        neighbours = float(centred[1:] @ centred[:-1]) / levels
        evidence = max(
            abs(correlation(centred, np.arange(levels, dtype=float))) * math.sqrt(levels),
            difference(bands, centred),
            # The bands miss a relation that turns more often than they do.
            neighbours * math.sqrt(levels) if neighbours > 0.15 else 0.0,
        )
        repeats, roughness = len(codes) - levels, 0.0
        if repeats > levels / 2:
            within = float(np.square(outcome[known] - means[codes]).sum()) / repeats
            noise = within * float(np.mean(1 / sizes)) / (float(means.var()) or 1.0)
            roughness = (1 - neighbours - noise) / max(1 - noise, 2 / math.sqrt(levels))
        found.append(Smoothness(evidence, roughness))
    return max(found)


def _as_normal(chi_square: float, freedom: int) -> float:
    """By the cube root of Wilson and Hilferty (1931)."""
    variance = 2 / (9 * freedom)
    return float(((chi_square / freedom) ** (1 / 3) - 1 + variance) / math.sqrt(variance))
