"""The inputs of constrained columns: one for each, which rises where the network's output must."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurotab.base.arrays import Array, Floats, Namespace, Tensor
from neurotab.features.scaling import ScalarSteps, fit_scaler
from neurotab.table import Target, Variable

# Every such input lies between minus this and this.
BOUND = 4.0


@dataclass(frozen=True, kw_only=True)
class RisingInputs:
    """Scales the constrained columns, and turns each the right way. Every array is (column,)."""

    columns: Tensor
    centre: Tensor
    spread: Tensor  # negative where the output must fall as the column rises

    def read(self, xp: Namespace, values: Array) -> Array:
        """(row, variable) -> (row, column). A gap stands at the centre."""
        cells = xp.take(values, xp.asarray(self.columns), axis=1)
        scaled = (cells - xp.asarray(self.centre)) / xp.asarray(self.spread)
        scaled = xp.where(xp.isnan(scaled), 0.0, scaled)
        # A soft clip in which the cell appears just once, so that no rounding can swap two cells.
        size = BOUND - BOUND**2 / (BOUND + xp.abs(scaled))
        return xp.astype(xp.where(scaled < 0.0, -size, size), xp.float32)


def output_sign(variable: Variable, target: Target) -> int:
    """Whether a network's output rises (1) or falls (-1) with a variable. 0 leaves it free.

    The output is the second class's logit, and a constraint speaks of the positive class.
    """
    sign = {"increasing": 1, "decreasing": -1, None: 0}[variable.column.direction]
    return -sign if target.positive_index == 0 else sign


def fit_rising_inputs(
    values: Floats,
    variables: Sequence[Variable],
    places: Sequence[int],
    target: Target,
    *,
    rounded: bool,
) -> RisingInputs:
    """Learn from (row, variable), for the constrained variables at `places`."""
    steps = [ScalarSteps(variables[place].column.name, "robust") for place in places]
    scaler = fit_scaler(values[:, places], steps, rounded=rounded)
    signs = np.array([output_sign(variables[place], target) for place in places])
    return RisingInputs(
        columns=np.array(places, np.int64), centre=scaler.centre, spread=scaler.spread * signs
    )
