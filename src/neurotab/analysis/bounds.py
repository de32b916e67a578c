"""Numbers so far from training's that they are probably slips, such as an age of 450."""

import math

import numpy as np

from neurotab.base.arrays import Bools, Floats
from neurotab.model.trained import TrainedModel


class Bounds:
    """The limits that drift uses, for every column of numbers at once."""

    def __init__(self, model: TrainedModel) -> None:
        self._lowest = np.full(len(model.used_columns), -math.inf)
        self._highest = -self._lowest
        for place, summary in enumerate(model.summaries or ()):
            # Dates always move on, and a new category has its own note.
            if model.used_columns[place].kind == "number":
                self._lowest[place], self._highest[place] = summary.lowest, summary.highest

    def outside(self, values: Floats) -> Bools:
        """Which cells are past the limits: (row, column) -> (row, column). A gap never is."""
        return (values < self._lowest) | (values > self._highest)
