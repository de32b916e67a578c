"""Scores with intervals and baselines, calibration, and curves.

`truth` is (row,): a class index or a value. `predicted` is (row, class) probabilities, with two
columns for two classes, or (row, 1) values. Weights are relative, and are not counts of rows.
"""

from neurotab.metrics.curves import (
    Curve,
    Reliability,
    calibration_error,
    gains_curve,
    lift_curve,
    reliability_curve,
    roc_curve,
)
from neurotab.metrics.evaluation import evaluate
from neurotab.metrics.ranking import auc
from neurotab.metrics.results import Confusion, Evaluation, Score
from neurotab.metrics.rows import decide, row_losses

__all__ = [
    "Confusion",
    "Curve",
    "Evaluation",
    "Reliability",
    "Score",
    "auc",
    "calibration_error",
    "decide",
    "evaluate",
    "gains_curve",
    "lift_curve",
    "reliability_curve",
    "roc_curve",
    "row_losses",
]
