"""Ratios and differences of two numbers, such as people to a household, as inputs of their own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from neurotab.base.arrays import Array, Floats, Namespace, Tensor, pick_columns

_CUSHION_DIGITS = 3  # below those of a divisor's usual size


class Ratio(NamedTuple):
    """One variable over another, or less another."""

    first: int
    second: int
    divides: bool


@dataclass(frozen=True, kw_only=True)
class Ratios:
    """Every array is (ratio,)."""

    firsts: Tensor
    seconds: Tensor
    divides: Tensor
    cushions: Tensor  # added to a divisor's size, so that none is zero

    @classmethod
    def fit(cls, ratios: Sequence[Ratio], values: Floats) -> Self:
        """A cushion is a power of ten, which gives no cell away."""
        firsts, seconds, divides = map(np.array, zip(*ratios, strict=True))
        sizes = {place: np.abs(values[:, place]) for place in set(seconds.tolist())}
        usual = {
            place: np.median(own[own > 0]) if (own > 0).any() else 1.0
            for place, own in sizes.items()
        }
        digits = np.round(np.log10([usual[place] for place in seconds])) - _CUSHION_DIGITS
        cushions = 10.0 ** np.maximum(digits, -300)
        return cls(firsts=firsts, seconds=seconds, divides=divides, cushions=cushions)

    def read(self, xp: Namespace, values: Array) -> Array:
        """(row, variable) -> (row, ratio), with NaN where either has a gap."""
        first, second = (pick_columns(xp, values, own) for own in (self.firsts, self.seconds))
        quotients = first / (xp.abs(second) + xp.asarray(self.cushions))
        return xp.where(xp.asarray(self.divides), quotients, first - second)
