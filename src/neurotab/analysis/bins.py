"""Cutting a column into a few bins, so that a model can keep counts and no cells."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from neurotab.base.arrays import Floats, Ints
from neurotab.base.privacy import Blur


@dataclass(frozen=True, kw_only=True)
class Bins:
    """A bin for each mark, then one for every other value, then one for gaps.

    A number goes to the first mark that is at least as large, and a category to its own mark.
    """

    marks: tuple[float, ...]  # rising
    of_category: bool = False

    @classmethod
    def fit(
        cls, cells: Floats, count: int, *, of_category: bool = False, blur: Blur | None = None
    ) -> Self:
        """Mark at most `count` values: the commonest categories, or quantiles of a number.

        Bins that a model keeps need the cells' `blur`, so that no mark is a rare cell.
        """
        distinct, rows = np.unique(cells[~np.isnan(cells)], return_counts=True)
        if blur and of_category:
            is_named = blur.is_common(distinct) & (distinct >= 0)
            distinct, rows = distinct[is_named], rows[is_named]
        if len(distinct) > count and of_category:
            distinct = np.sort(distinct[np.argsort(-rows, kind="stable")[:count]])
        elif len(distinct) > count:
            wanted = np.arange(1, count) * rows.sum() / count
            # The largest value is no mark, or a column piled up at its top would get one bin.
            places = np.minimum(np.searchsorted(rows.cumsum(), wanted), len(distinct) - 2)
            distinct = distinct[np.unique(places)]
        if blur and not of_category:
            distinct = np.unique(blur.rounded(distinct))
        return cls(marks=tuple(distinct.tolist()), of_category=of_category)

    @property
    def size(self) -> int:
        """The number of bins."""
        return len(self.marks) + 2

    def codes(self, cells: Floats) -> Ints:
        """Return each cell's bin."""
        marks = np.array([*self.marks, np.inf])
        codes = np.searchsorted(marks, cells)  # NaN sorts after infinity, into the last bin
        if self.of_category:
            is_other = marks.take(codes, mode="clip") > cells
            codes[is_other] = len(self.marks)
        return codes

    def is_valid(self) -> bool:
        """Say whether loaded marks are finite and rise."""
        return all(low < high for low, high in pairwise([-math.inf, *self.marks, math.inf]))
