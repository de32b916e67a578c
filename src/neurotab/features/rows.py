"""Labelled rows in numeric form, and the blocks in which training reads them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.sampling import own_random


@dataclass(frozen=True)
class CrossFit:
    """Variables that were fitted to the target before training, such as the scores of a text."""

    places: tuple[int, ...]  # (fitted variable,) among all
    # (row, 1 + fold, fitted variable): from fits that are blind to the row's own fold, and then
    # to each fold as well. With just the first, every network gets that.
    values: Floats

    def take(self, rows: Ints | Bools | slice) -> "CrossFit":
        """The same, for some of the rows."""
        return replace(self, values=self.values[rows])


@dataclass(frozen=True)
class Rows:
    """Rows in memory."""

    values: Floats  # (row, variable), as the table layer gives them
    truth: Floats  # (row,) class index or value; a teacher may give (row, class) probabilities
    weights: Floats  # (row,) with mean 1 over the whole table
    folds: Ints  # (row,)
    cross_fit: CrossFit | None = None

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: Ints | Bools | slice) -> "Rows":
        """The chosen rows."""
        labels = self.truth[rows], self.weights[rows], self.folds[rows]
        return Rows(self.values[rows], *labels, self.cross_fit and self.cross_fit.take(rows))

    def with_cross_fit(self, cross_fit: CrossFit | None) -> "Rows":
        """The rows with these fitted variables, none of which knows its own row's fold."""
        if cross_fit is None:
            return self
        values = self.values.copy()
        values[:, cross_fit.places] = cross_fit.values[:, 0]
        is_nested = cross_fit.values.shape[1] > 1
        return replace(self, values=values, cross_fit=cross_fit if is_nested else None)

    def blind_to(self, fold: int) -> Floats:
        """`values` for a model that is tested on `fold`, so that its targets reach none of them."""
        if self.cross_fit is None or fold + 1 >= self.cross_fit.values.shape[1]:
            return self.values
        values = self.values.copy()
        values[:, self.cross_fit.places] = self.cross_fit.values[:, fold + 1]
        return values

    def mixed_with(self, others: "Rows", swapped: Bools) -> "Rows":
        """The rows, with the cells of `others` wherever (row, variable) is `swapped`."""
        cross_fit = self.cross_fit
        if cross_fit and others.cross_fit:
            chosen = swapped[:, None, list(cross_fit.places)]
            mixed = np.where(chosen, others.cross_fit.values, cross_fit.values)
            cross_fit = replace(cross_fit, values=mixed)
        values = np.where(swapped, others.values, self.values)
        return replace(self, values=values, cross_fit=cross_fit)

    def thin(self, wanted: int, *, by_class: bool) -> tuple["Rows", Bools]:
        """About `wanted` rows that stand for all, and which they are.

        A rare class keeps more of its rows, which then weigh less.
        """
        if len(self) <= wanted:
            return self, np.ones(len(self), bool)
        strata = self.truth.astype(np.intp) if by_class else np.zeros(len(self), np.intp)
        counts = np.bincount(strata)
        chance = np.minimum(wanted / np.count_nonzero(counts) / counts[strata], 1.0)
        kept = own_random().random(len(self)) < chance
        return replace(self, weights=self.weights / chance).take(kept), kept

    def block(self, index: int, count: int) -> "Rows":
        """Every `count`-th row, so that a block of a sorted table still looks like the whole."""
        if count == 1:
            return self
        # A fixed stride could fall in step with a cycle in the table, such as hours of the day.
        starts = np.arange(0, len(self), count)
        rows = starts + (index + own_random().integers(count, size=len(starts))) % count
        return self.take(rows[rows < len(self)])


class RowSource(Protocol):
    """Rows in memory or on disk. A source is small to pickle, or travels whole."""

    def __len__(self) -> int: ...

    def block(self, index: int, count: int) -> Rows:
        """One of `count` disjoint, representative parts, of at most `ceil(len / count)` rows."""


def blocks(source: RowSource, most_rows: int) -> Iterator[Rows]:
    """All rows, a bounded number at a time."""
    count = -(-len(source) // most_rows)
    return (source.block(index, count) for index in range(count))
