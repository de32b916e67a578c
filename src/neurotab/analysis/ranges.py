"""Conformal ranges for regression, wider where the model is less sure.

A small model of the size of the error rescales held-out errors, whose quantiles then give each
side of a range (normalised conformal prediction: Papadopoulos et al., 2008; Lei et al., 2018).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurotab.analysis.held_out import HeldOut
from neurotab.analysis.kept import require_kept
from neurotab.analysis.sampling import rows_to_summarise
from neurotab.analysis.spread import fit_spread, spread_of
from neurotab.base.arrays import Floats
from neurotab.base.errors import OptionError
from neurotab.model.summaries import Ranges
from neurotab.model.trained import TrainedModel
from neurotab.table import Column

_EVEN_POINTS, _TAIL_POINTS = 401, 60


@dataclass(frozen=True, kw_only=True)
class Intervals:
    """For each row, a range that holds the true value with the chance `level`."""

    level: float
    lower: Floats  # (row,)
    upper: Floats  # (row,)

    def to_dict(self) -> dict[str, Any]:
        """Return the ranges as lists."""
        return {"level": self.level, "lower": self.lower.tolist(), "upper": self.upper.tolist()}


def make_ranges(held_out: HeldOut, columns: Sequence[Column]) -> Ranges:
    """Learn how large the errors are, and where."""
    chosen = rows_to_summarise(held_out.rows.values, cells=2_000_000, fewest=2000)
    rows, predicted = held_out.rows.take(chosen), held_out.predicted[chosen, 0]
    errors = rows.truth - predicted
    spread, sizes = fit_spread(columns, rows.values, predicted, errors, held_out.groups[chosen])
    order = np.argsort(errors / sizes)
    shares = rows.weights[order] / rows.weights.sum()
    tail = np.geomspace(1, len(order) / 10 + 1, _TAIL_POINTS).astype(np.intp) - 1
    even = np.searchsorted(shares.cumsum(), np.linspace(0, 1, _EVEN_POINTS)[:-1])
    kept = np.unique(np.concatenate([tail, even, len(order) - 1 - tail]))
    return Ranges(
        spread=spread,
        errors=(errors / sizes)[order][kept],
        at_most=shares.cumsum()[kept],
        at_least=shares[::-1].cumsum()[::-1][kept],
        rows=len(order),
    )


def check_level(model: TrainedModel, level: float) -> Ranges:
    """Refuse a level that this model cannot honour. Call it before any slow work."""
    if model.target.task != "regression":
        raise OptionError(
            "--interval is for models that predict a number. "
            "This one's probabilities already say how sure it is."
        )
    if not 0 < level < 1:
        raise OptionError(
            f"--interval cannot be {level:g}. Give a share between 0 and 1, such as 0.9."
        )
    ranges = require_kept(model.ranges, "ranges")
    highest = (ranges.rows - 1) / (ranges.rows + 1)
    if level > highest:
        raise OptionError(
            f"--interval {level:g} is more than this model's {ranges.rows:,} held-out rows can "
            f"vouch for. Ask for {math.floor(highest * 1e4) / 1e4:g} or less."
        )
    return ranges


def predict_ranges(
    model: TrainedModel, values: Floats, predicted: Floats, level: float
) -> Intervals:
    """Return each row's range. `predicted` is what the model's predictor gave for `values`."""
    ranges = check_level(model, level)
    # The new row counts as one more among the held-out ones.
    covered = (1 + level) / 2 * (ranges.rows + 1) / ranges.rows - 1e-9
    above = ranges.errors.take(np.searchsorted(ranges.at_most, covered), mode="clip")
    below = ranges.errors[::-1].take(np.searchsorted(ranges.at_least[::-1], covered), mode="clip")
    centre = predicted[:, 0]
    sizes = spread_of(ranges.spread, values, centre)
    lower, upper = centre + sizes * min(below, 0.0), centre + sizes * max(above, 0.0)
    if (floor := model.predictor.calibration.floor) is not None:
        lower = np.maximum(lower, floor)
    return Intervals(level=level, lower=lower, upper=upper)
