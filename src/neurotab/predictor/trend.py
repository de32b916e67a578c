"""What a model does past its last time: hold its level, return to the usual, or go on growing."""

import math
from dataclasses import dataclass, replace

import numpy as np

from neurotab.base.arrays import Array, Floats, Namespace, Tensor


@dataclass(frozen=True, kw_only=True)
class Trend:
    """A later row is moved back, by whole periods, to a time that the networks know.

    So a Monday stays a Monday, and with a period of 364 days July stays July. The growth since then
    is added to what they say.
    """

    variable: int  # the time's place in `values`
    moved: Tensor  # (variable,) 1 for the time, and for the dates that keep in step with it
    last: float
    period: float  # 0 moves every later row to `last`
    growth: Tensor  # (output,) for each unit of time, in the units in which packs are blended
    shift: Tensor  # (output,) from the last level to the usual one, where levels do not last
    is_relative: bool = False  # the growth is a share of the prediction
    reach: float  # a trend continues for as long as it was seen, and then holds

    def in_direction(self, sign: int) -> "Trend":
        """What is left of it where the output may only rise (1) or fall (-1) with the time.

        A row that moved back could pass an earlier one, and a share of a prediction has any sign.
        """
        is_allowed = (self.growth * sign > 0) & (not self.is_relative)
        return replace(
            self,
            moved=np.zeros_like(self.moved),
            period=0.0,
            growth=np.where(is_allowed, self.growth, 0.0),
            shift=np.zeros_like(self.shift),
            is_relative=False,
        )

    def move_back(self, xp: Namespace, values: Array) -> tuple[Array, Array]:
        """Return the moved (row, variable), and how far each row moved, as (row, 1)."""
        ahead = values[:, self.variable : self.variable + 1] - self.last
        ahead = xp.where(ahead > 0.0, ahead, 0.0)  # which a gap is not
        if self.period:
            ahead = xp.ceil(ahead / self.period) * self.period
        return values - ahead * xp.asarray(self.moved), ahead

    def grow(self, xp: Namespace, blended: Array, ahead: Array) -> Array:
        """Add the growth over `ahead` to (row, output)."""
        change = xp.where(ahead < self.reach, ahead, self.reach) * xp.asarray(self.growth)
        if not self.is_relative:
            return blended + xp.where(ahead > 0.0, change + xp.asarray(self.shift), 0.0)
        # Growth is taken to be linear, and a decline to be exponential, so that neither runs wild.
        return blended * xp.where(
            change > 0.0, 1.0 + change, xp.exp(xp.where(change > 0.0, 0.0, change))
        )

    def widen(self, values: Floats, middle: Floats, ends: Floats) -> Floats:
        """Move the (2, row) ends of prediction intervals out, for rows that lie far ahead.

        A back-test looks ahead for a quarter of what it saw. Further on, an error in the growth
        grows in step with time, and a level that is held strays as a random walk does.
        """
        ahead = np.nan_to_num(values[:, self.variable] - self.last)
        horizons = np.maximum(ahead / (self.reach / 4 or math.inf), 1.0)
        more = (horizons if self.growth.any() else np.sqrt(horizons)) - 1
        # The trend may well go on after the model has stopped following it.
        forgone = np.maximum(ahead - self.reach, 0) * np.abs(self.growth[0])
        forgone *= np.abs(middle) if self.is_relative else 1.0
        moved: Floats = ends + np.array([[-1.0], [1.0]]) * (more * np.abs(ends - middle) + forgone)
        return moved

    def is_valid(self, variables: int) -> bool:
        """Say whether a loaded trend fits a schema of so many variables."""
        numbers = [
            self.last,
            self.period,
            self.reach,
            *np.ravel(self.growth),
            *np.ravel(self.shift),
        ]
        return (
            0 <= self.variable < variables
            and self.moved.shape == (variables,)
            and self.period >= 0
            and all(map(math.isfinite, numbers))
        )
