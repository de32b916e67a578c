"""Scores with intervals and baselines, calibration, and curves.

`truth` is (row,): a class index or a value. `predicted` is (row, class) probabilities, with two
columns for two classes, or (row, 1) values. Weights are relative, and are not counts of rows.
"""

from neurotab.metrics.confidence import Score
from neurotab.metrics.curves import (
    Curve,
    Curves,
    Reliability,
    calibration_error,
    gains_curve,
    lift_curve,
    make_curves,
    reliability_curve,
    roc_curve,
)
from neurotab.metrics.evaluation import Confusion, Evaluation, evaluate
from neurotab.metrics.losses import decide, row_losses
from neurotab.metrics.ranking import auc

__all__ = [
    "Confusion",
    "Curve",
    "Curves",
    "Evaluation",
    "Reliability",
    "Score",
    "auc",
    "calibration_error",
    "decide",
    "evaluate",
    "gains_curve",
    "lift_curve",
    "make_curves",
    "reliability_curve",
    "roc_curve",
    "row_losses",
]
