"""Checks, explanations, thresholds, ranges and drift. It needs only NumPy and the table layer.

`model` is a `TrainedModel`, `values` and `truth` are the table layer's numeric form, and
`predicted` is `model.predictor.predict(values)`. Every result has `to_dict()`.

Kept by training (each None in a model that was fitted as an estimator):
    model.findings: the checks' `Finding`s, the gravest first.
    model.drivers: `Drivers` on held-out rows; show `ASSOCIATION_NOTE` with them.
    model.curves: the `Curves` of the rows behind `model.evaluation`.

Why:
    measure_drivers(model, values, truth, weights=, source=): `Drivers` on labelled rows.
    explain_rows(model, values): `Contributions`, whose `reasons(n)` words the strongest.
Whom to act on:
    choose_threshold(model, miss_cost=, action_cost=, save_rate=, recall=, precision=): `Threshold`.
    with_threshold(model, threshold): the model with that cut-off, ready to save.
How sure:
    check_level(model, level): refuses an impossible `--interval` before any slow work.
    predict_ranges(model, values, predicted, level): `Intervals`, with `lower` and `upper`.
Evaluating a file:
    make_curves(target, truth, predicted, weights): `Curves` for a report.
    read_segment_column(table, name): the `column` and `cells` of `--by`.
    score_segments(model, column, cells, truth, predicted, weights=): `Segments`.
    OverlapCounter(model.sketch): `add(values, truth)` batches; `result()` is `Overlap` or None.
Drift:
    DriftCounter(model): `add(values, table)` batches; `result()` is `Drift`, with `is_serious`.

Anything kept:
    require_kept(model.drivers, "explaining"): the part, or an error that says why it is absent.
"""

from neurotab.analysis.curves import make_curves
from neurotab.analysis.drift import ColumnDrift, Drift, DriftCounter
from neurotab.analysis.drivers import measure_drivers
from neurotab.analysis.kept import require_kept
from neurotab.analysis.overlap import Overlap, OverlapCounter
from neurotab.analysis.ranges import Intervals, check_level, predict_ranges
from neurotab.analysis.reasons import Contributions, explain_rows
from neurotab.analysis.segments import Segment, Segments, read_segment_column, score_segments
from neurotab.analysis.thresholds import Costs, Outcome, Threshold, choose_threshold, with_threshold
from neurotab.model.curves import Curves
from neurotab.model.drivers import ASSOCIATION_NOTE, Drivers, Effect, Importance

__all__ = [
    "ASSOCIATION_NOTE",
    "ColumnDrift",
    "Contributions",
    "Costs",
    "Curves",
    "Drift",
    "DriftCounter",
    "Drivers",
    "Effect",
    "Importance",
    "Intervals",
    "Outcome",
    "Overlap",
    "OverlapCounter",
    "Segment",
    "Segments",
    "Threshold",
    "check_level",
    "choose_threshold",
    "explain_rows",
    "make_curves",
    "measure_drivers",
    "predict_ranges",
    "read_segment_column",
    "require_kept",
    "score_segments",
    "with_threshold",
]
