"""Giving a fitted model what later questions need, while the rows are still at hand."""

from dataclasses import replace

import numpy as np

from neurotab.analysis.background import make_background
from neurotab.analysis.checks import check_scores, check_test_rows, gravest_first
from neurotab.analysis.curves import make_curves
from neurotab.analysis.drift import summarise_columns
from neurotab.analysis.drivers import drivers_in_training
from neurotab.analysis.held_out import HeldOut
from neurotab.analysis.overlap import OverlapCounter, make_sketch
from neurotab.analysis.ranges import make_ranges
from neurotab.analysis.tradeoff import make_tradeoff
from neurotab.features.rows import Rows, blocks
from neurotab.model.trained import TrainedModel
from neurotab.training.dataset import Dataset

_HASHED_CELLS = 4_000_000


def keep_summaries(
    model: TrainedModel, dataset: Dataset, held_out: HeldOut, scored: HeldOut
) -> TrainedModel:
    """Decisions rest on `held_out`. `scored` gave the evaluation, and may be the test rows."""
    columns, target, sample = model.used_columns, model.target, dataset.sample.rows
    source = dataset.source
    parts = [source] if isinstance(source, Rows) else blocks(source, _HASHED_CELLS // len(columns))
    sketch = make_sketch(parts, has_copies=dataset.has_copies)
    overlap = OverlapCounter(sketch)
    if dataset.test:
        overlap.add(dataset.test.rows.values, dataset.test.rows.truth)
    drivers = drivers_in_training(columns, target, held_out, len(source))
    findings = (
        *model.findings,
        *check_test_rows(overlap.result()),
        *check_scores(target, model.evaluation, drivers, model.findings),
    )
    rows, tradeoff = held_out.rows, None
    if (positive := target.positive_index) is not None:
        score = held_out.predicted[:, positive]
        tradeoff = make_tradeoff(rows.truth == positive, score, rows.weights, held_out.source)
    return replace(
        model,
        findings=gravest_first(findings, columns),
        drivers=drivers,
        curves=make_curves(target, scored.rows.truth, scored.predicted, scored.rows.weights),
        background=make_background(model.predictor, sample.values, np.array(model.prior)),
        tradeoff=tradeoff,
        ranges=make_ranges(held_out, columns) if target.task == "regression" else None,
        summaries=summarise_columns(columns, sample.values),
        sketch=sketch,
    )
