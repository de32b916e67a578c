"""The curves that a report draws."""

from dataclasses import dataclass, fields
from typing import Any

from neurotab.base.arrays import Tensor
from neurotab.metrics import Curve, Reliability


@dataclass(frozen=True, kw_only=True)
class Bands:
    """Actual values against predictions, in bands of about equal weight. Arrays are (band,)."""

    predicted: Tensor  # the mean, rising
    actual: Tensor  # the mean
    low: Tensor  # the 5th percentile of actual less predicted
    high: Tensor  # the 95th


@dataclass(frozen=True, kw_only=True)
class Histogram:
    """Residuals (actual less predicted). The two end bins also hold all that lies beyond them."""

    edges: Tensor  # (bin + 1,)
    shares: Tensor  # (bin,)


@dataclass(frozen=True, kw_only=True)
class Curves:
    """A curve that does not suit the task, or that these rows leave undefined, is None."""

    roc: Curve | None = None  # two classes
    gains: Curve | None = None
    lift: Curve | None = None
    reliability: Reliability | None = None  # two or many classes
    points: Curve | None = None  # regression: predicted (x) and actual (y) of a few hundred rows
    bands: Bands | None = None
    residuals: Histogram | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the curves that are present, as lists."""
        present = {f.name: curve for f in fields(self) if (curve := getattr(self, f.name))}
        return {
            name: {axis: points.tolist() for axis, points in vars(curve).items()}
            for name, curve in present.items()
        }
