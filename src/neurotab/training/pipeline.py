"""From a table to a model: check, split, encode, fit, blend, score."""

import time
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version

import numpy as np

from neurotab.analysis.checks.findings import gravest_first
from neurotab.analysis.checks.overlap import OverlapCounter, check_test_rows, make_sketch
from neurotab.analysis.checks.plausibility import check_scores
from neurotab.analysis.cutoff import make_tradeoff
from neurotab.analysis.drift import fit_distributions
from neurotab.analysis.explain.drivers import drivers_in_training
from neurotab.analysis.explain.reasons import make_background
from neurotab.analysis.extrapolation import fit_extents
from neurotab.analysis.ranges import fit_error_model
from neurotab.base.arrays import Floats
from neurotab.engine.loop import find_device
from neurotab.features.rows import Rows, blocks
from neurotab.metrics import evaluate
from neurotab.metrics.curves import make_curves
from neurotab.model.trained import Provenance, TrainedModel
from neurotab.predictor.blend import temper
from neurotab.predictor.predictor import HeldOut, Predictor
from neurotab.table import Data, Target
from neurotab.training.dataset import Dataset, open_dataset
from neurotab.training.distil import distil
from neurotab.training.effort import plan
from neurotab.training.fit import fit_ensemble, fit_single
from neurotab.training.options import Options
from neurotab.training.rare import without_lone_values
from neurotab.training.splits import Sample
from neurotab.training.workers import Workers

# Gives a model, and its honest predictions of training rows where it has any.
Fit = Callable[[Dataset], tuple[Predictor, HeldOut | None]]

_HASHED_CELLS = 4_000_000


def train_model(data: Data, options: Options, workers: Workers) -> TrainedModel:
    """Read `data` and learn from it."""
    started = time.perf_counter()
    if workers.executor is None:
        find_device(workers.device)

    def fit(dataset: Dataset) -> tuple[Predictor, HeldOut | None]:
        if recipe := options.network:
            return fit_single(dataset, recipe, options.seed, workers), None
        fitted = fit_ensemble(dataset, plan(options.effort, dataset), options.seed, workers)
        return distil(dataset, *fitted, options.seed, workers) if options.compact else fitted

    design = f"recipe {options.network.name}" if options.network else f"effort {options.effort}"
    with open_dataset(data, options, workers.progress) as whole:
        dataset = without_lone_values(whole)
        return build_model(dataset, fit, options, design + ", compact" * options.compact, started)


def build_model(
    dataset: Dataset, fit: Fit, options: Options, design: str, started: float
) -> TrainedModel:
    """Fit, and score by the rules that keep scores honest. `started` is a `perf_counter` time."""
    fitting = time.perf_counter()
    predictor, held_out = fit(dataset)
    if dataset.periods:
        earlier, latest = dataset.periods
        past = dataset.sample.take(earlier)
        scored = _score(
            fit(replace(dataset, source=dataset.earlier_source or past.rows, sample=past))[0],
            dataset.sample.take(latest),
            dataset.test_source,
        )
        if held_out is None:
            held_out = scored
        else:
            predictor, held_out = temper(predictor, scored)
    elif dataset.test:
        scored = _score(predictor, dataset.test, dataset.test_source)
    else:
        scored = held_out or _score(predictor, dataset.sample, "the training rows themselves")
    held_out = held_out or scored
    fit_seconds = time.perf_counter() - fitting

    prior = _prior(dataset.target, dataset.sample.rows)
    rows = scored.rows
    evaluation = evaluate(
        dataset.target,
        rows.truth,
        scored.predicted,
        weights=rows.weights if options.weight else None,
        groups=scored.groups if scored.groups.max() + 1 < len(rows) else None,
        prior=prior,
        source=scored.source,
    )
    provenance = Provenance(
        rows=dataset.labelled_rows,
        trained_rows=len(dataset.source),
        design=design,
        seed=int(options.seed),
        weight=options.weight,
        group=dataset.group,
        time=options.time,
        notes=dataset.notes,
        versions={name: version(name) for name in ("neurotab", "jax", "numpy")},
    )
    model = TrainedModel(
        schema=dataset.schema,
        target=dataset.target,
        predictor=predictor,
        evaluation=evaluation,
        prior=tuple(prior.tolist()),
        provenance=provenance,
        findings=dataset.findings,
    )
    if not options.as_estimator:
        model = _with_analyses(model, dataset, held_out, scored)
    seconds = {"fit": fit_seconds, "total": time.perf_counter() - started}
    return replace(model, provenance=replace(provenance, seconds=seconds))


def _score(predictor: Predictor, sample: Sample, source: str) -> HeldOut:
    rows = replace(sample.rows, folds=np.zeros(len(sample.rows), np.intp))
    return HeldOut(
        rows=rows,
        groups=sample.groups,
        predicted=predictor.predict(rows.values),
        predictors={0: predictor},
        source=source,
    )


def _prior(target: Target, rows: Rows) -> Floats:
    shares = rows.weights / rows.weights.sum()
    if target.task == "regression":
        return np.array([np.sum(rows.truth * shares)])
    return np.bincount(rows.truth.astype(np.intp), shares, len(target.classes)).astype(float)


def _with_analyses(
    model: TrainedModel, dataset: Dataset, held_out: HeldOut, scored: HeldOut
) -> TrainedModel:
    """Give a model what later questions need, while the rows are still at hand.

    Decisions rest on `held_out`. `scored` gave the evaluation, and may be the test rows.
    """
    schema, target, sample = model.schema, model.target, dataset.sample.rows
    source = dataset.source
    parts = (
        [source]
        if isinstance(source, Rows)
        else blocks(source, _HASHED_CELLS // len(schema.variables))
    )
    sketch = make_sketch(parts, has_copies=dataset.has_copies)
    overlap = OverlapCounter(sketch)
    if dataset.test:
        overlap.add(dataset.test.rows.values, dataset.test.rows.truth)
    drivers = drivers_in_training(schema, target, held_out, len(source))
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
        findings=gravest_first(findings, schema),
        drivers=drivers,
        curves=make_curves(target, scored.rows.truth, scored.predicted, scored.rows.weights),
        background=make_background(
            schema, model.predictor, sample.values, dataset.subjects, model.prior
        ),
        tradeoff=tradeoff,
        error_model=fit_error_model(held_out, schema) if target.task == "regression" else None,
        distributions=fit_distributions(schema, sample.values, dataset.subjects),
        extents=fit_extents(
            schema, target, sample, dataset.subjects, drivers, model.predictor, dataset.places
        ),
        sketch=sketch,
    )
