"""Repeatable draws, a few rows that stand for all, and telling a real excess from chance."""

import math

import numpy as np

from neurotab.base.arrays import Floats, Ints


def random_rows(rows: int, count: int) -> Ints:
    """At most `count` of the rows, in random order, and the same ones on every call."""
    return own_random().choice(rows, min(rows, count), replace=False)


def rows_to_summarise(
    values: Floats, *, cells: int = 1_000_000, fewest: int = 1000, most: int = 20_000
) -> Ints:
    """Random rows that hold about `cells` cells, so that a wide table costs no more."""
    return random_rows(len(values), min(most, max(fewest, cells // values.shape[1])))


def balanced_rows(truth: Floats, count: int, *, by_class: bool) -> tuple[Ints, Floats]:
    """About `count` shuffled rows, with more of the rare classes, and how many each stands for."""
    if not by_class or len(truth) <= count:
        rows = random_rows(len(truth), count)
        return rows, np.full(len(rows), len(truth) / len(rows))
    classes = truth.astype(np.intp)
    # In proportion to the root of each class's size: halfway to equal numbers.
    favour = np.bincount(classes)[classes] ** -0.5
    chance = np.minimum(favour * (count / favour.sum()), 1.0)
    rng = own_random()
    rows = rng.permutation(np.flatnonzero(rng.random(len(truth)) < chance))
    return rows, 1 / chance[rows]


def spaced_rows(score: Floats, weights: Floats, count: int) -> Ints:
    """The rows at `count` evenly spaced weighted quantiles of `score`. A row may repeat."""
    order = np.argsort(score)
    total = weights[order].cumsum()
    rows: Ints = order[np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1])]
    return rows


def evidence_of_excess(count: int, rows: int, expected_share: float) -> float:
    """Minus the log of Chernoff's bound on the chance of `count` or more among `rows`."""
    if count <= rows * expected_share:
        return 0.0
    share = count / rows
    rest = (rows - count) * math.log((1 - share) / (1 - expected_share)) if count < rows else 0.0
    return count * math.log(share / expected_share) + rest


def own_random(*stream: int) -> "np.random.Generator":  # quoted, so scoring need not import it
    """Repeatable draws. A plain seed of 0 would fall in step with a table generated from it."""
    return np.random.default_rng([*b"neurotab", *(stream or (0,))])
