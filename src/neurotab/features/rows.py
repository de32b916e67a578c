"""Labelled rows in numeric form, and the blocks in which training reads them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.sampling import own_random


@dataclass(frozen=True)
class Rows:
    """Rows in memory."""

    values: Floats  # (row, variable), as the table layer gives them
    truth: Floats  # (row,) class index or value; a teacher may give (row, class) probabilities
    weights: Floats  # (row,) with mean 1 over the whole table
    folds: Ints  # (row,)

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: Ints | Bools | slice) -> "Rows":
        """The chosen rows."""
        return Rows(self.values[rows], self.truth[rows], self.weights[rows], self.folds[rows])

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
