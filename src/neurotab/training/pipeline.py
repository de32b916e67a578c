"""From a table to a model: check, split, encode, fit, blend, score."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version

import numpy as np

from neurotab.analysis.acting import count_at_cutoffs
from neurotab.analysis.checks.directions import check_directions
from neurotab.analysis.checks.findings import gravest_first
from neurotab.analysis.checks.overlap import OverlapCounter, check_test_rows, make_sketch
from neurotab.analysis.checks.plausibility import check_scores, with_score_without
from neurotab.analysis.cutoff import make_tradeoff
from neurotab.analysis.drift import fit_distributions
from neurotab.analysis.explain.drivers import drivers_in_training
from neurotab.analysis.explain.reasons import make_background
from neurotab.analysis.extrapolation import fit_extents
from neurotab.analysis.ranges import fit_error_model
from neurotab.analysis.score_drift import count_scores
from neurotab.base.arrays import Floats
from neurotab.base.threads import single_threaded_blas
from neurotab.base.words import count
from neurotab.engine.loop import find_device
from neurotab.features.rows import Rows, blocks
from neurotab.metrics import Evaluation, evaluate
from neurotab.metrics.curves import make_curves
from neurotab.model.identity import networks_id
from neurotab.model.trained import Provenance, TrainedModel
from neurotab.network.recipe import Recipe
from neurotab.predictor.predictor import HeldOut, Predictor
from neurotab.table import Tables, Target
from neurotab.training.assembly import open_dataset
from neurotab.training.backtest import Fit
from neurotab.training.choices import record_choices
from neurotab.training.dataset import Dataset
from neurotab.training.distil import distil, is_distilled
from neurotab.training.effort import plan, refits, second_round
from neurotab.training.ensemble import Ensemble
from neurotab.training.events.backtests import LogTrial, back_test_log, with_log
from neurotab.training.events.rows import LogDataset, log_dataset
from neurotab.training.fit import fit_ensemble, fit_single, refit, train_folds
from neurotab.training.headline import Trial, fit_every_way
from neurotab.training.options import Options
from neurotab.training.rare import without_lone_values
from neurotab.training.workers import Workers

_HASHED_CELLS = 4_000_000


def train_model(data: Tables, options: Options, workers: Workers) -> TrainedModel:
    """Read `data` and learn from it."""
    started = time.perf_counter()
    if workers.executor is None:
        find_device(workers.device)
    with open_training(data, options, workers) as dataset:
        return learn(dataset, options, workers, started)[0]


def learn(
    dataset: Dataset,
    options: Options,
    workers: Workers,
    started: float,
    tuned: Sequence[Recipe] = (),
) -> tuple[TrainedModel, Trial]:
    """Train as the options say. `tuned` are designs from an earlier search, to blend in."""

    def fit(dataset: Dataset) -> tuple[Predictor, HeldOut | None]:
        if recipe := options.network:
            return fit_single(dataset, recipe, options.seed, workers), None
        if dataset.hidden:  # It is only there to be compared with, so it is not worth a wait.
            return fit_ensemble(dataset, plan("fast", dataset), options.seed, workers).fitted
        recipes = [*plan(options.effort, dataset), *tuned]
        trained = train_folds(dataset, recipes, options.seed, workers)
        if options.effort == "best":
            more = second_round(dataset, [result.pack for _, result in trained])
            trained += train_folds(dataset, more, options.seed, workers, earlier=trained)
        ensemble = Ensemble.of(dataset, trained)
        is_default = options.effort == "normal" and not (tuned or dataset.pools_days)
        if options.compact or (options.compact is None and is_default):
            return distil(ensemble, options.seed, workers, insist=bool(options.compact))
        if refits(options, len(dataset.source)):
            return refit(ensemble, options.seed, workers), ensemble.held_out
        return ensemble.fitted

    design = f"recipe {options.network.name}" if options.network else f"effort {options.effort}"
    design += f" and {count(len(tuned), 'tuned design')}" * bool(tuned)
    design += ", compact" * bool(options.compact)
    return _fit_and_measure(dataset, fit, options, design, started, tuned)


@contextmanager
def open_training(data: Tables, options: Options, workers: Workers) -> Iterator[Dataset]:
    """Read a table or a log, as a model may know it."""
    if options.per is not None:
        yield without_lone_values(log_dataset(data, options, workers))
        return
    with open_dataset(data, options, workers.progress) as whole:
        yield without_lone_values(whole)


def build_model(
    dataset: Dataset,
    fit: Fit,
    options: Options,
    design: str,
    started: float,
    tuned: Sequence[Recipe] = (),
) -> TrainedModel:
    """Fit, and score by the rules that keep scores honest. `started` is a `perf_counter` time.

    `tuned` are the designs that `fit` adds to the default's, for the model to remember.
    """
    return _fit_and_measure(dataset, fit, options, design, started, tuned)[0]


def _fit_and_measure(
    dataset: Dataset,
    fit: Fit,
    options: Options,
    design: str,
    started: float,
    tuned: Sequence[Recipe],
) -> tuple[TrainedModel, Trial]:
    fitting = time.perf_counter()
    with single_threaded_blas():  # whose threads would spin on, long after each product
        if isinstance(dataset, LogDataset) and dataset.timeline:
            trial: Trial = back_test_log(dataset, fit, options)
        else:
            trial = fit_every_way(dataset, fit, has_test_file=options.test is not None)
    dataset, strict = trial.dataset, trial.dataset.cautious
    fit_seconds = time.perf_counter() - fitting

    prior = _prior(dataset.target, dataset.sample.rows)

    def measure(held_out: HeldOut) -> Evaluation:
        rows, groups = held_out.rows, held_out.groups
        return evaluate(
            dataset.target,
            rows.truth,
            held_out.predicted,
            weights=rows.weights if options.weight else None,
            groups=groups if groups.max() + 1 < len(rows) else None,
            prior=trial.guess if isinstance(trial, LogTrial) else prior,
            source=held_out.source,
        )

    also, findings = [measure(other) for other in trial.others], dataset.findings
    if strict.suspects:
        without = measure(trial.blind) if trial.blind else None
        also += [without] if without else []
        findings = with_score_without(findings, strict.suspects, dataset.target, without)
    # Later rows would show what time does, and not what each column does.
    of_same_period = trial.cautious.shuffled or trial.cautious.held_out
    findings += check_directions(strict.schema, strict.target, of_same_period)
    evaluation = replace(measure(trial.scored), question=trial.question, also=tuple(also))
    timeline = strict.timeline if trial.cautious.rests_on_later_rows else None
    if not (options.compact or options.network) and is_distilled(trial.predictor):
        design += ", distilled"
    provenance = Provenance(
        id=networks_id(trial.predictor, dataset.target, dataset.fingerprint),
        date=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        table=dataset.table_name,
        fingerprint=dataset.fingerprint,
        choices=record_choices(options, tuned),
        rows=dataset.labelled_rows,
        unlabelled_rows=dataset.unlabelled_rows,
        trained_rows=len(dataset.source),
        design=design,
        seed=int(options.seed),
        weight=options.weight,
        group=dataset.group,
        time=options.time_column or (timeline.column if timeline else None),
        notes=dataset.notes,
        versions={name: version(name) for name in ("neurotab", "jax", "numpy")},
    )
    model = TrainedModel(
        schema=dataset.schema,
        target=dataset.target,
        predictor=trial.predictor,
        evaluation=evaluation,
        prior=tuple(prior.tolist()),
        provenance=provenance,
        findings=findings,
    )
    if not options.as_estimator:
        with single_threaded_blas():
            model = _with_analyses(model, trial)
    if isinstance(dataset, LogDataset):
        model = with_log(model, trial)
    if options.challengers:
        from neurotab.training.challengers import with_challengers

        model = with_challengers(model, trial, measure, options)
    seconds = {"fit": fit_seconds, "total": time.perf_counter() - started}
    return replace(model, provenance=replace(model.provenance, seconds=seconds)), trial


def _prior(target: Target, rows: Rows) -> Floats:
    shares = rows.weights / rows.weights.sum()
    if target.task == "regression":
        return np.array([np.sum(rows.truth * shares)])
    return np.bincount(rows.truth.astype(np.intp), shares, len(target.classes)).astype(float)


def _with_analyses(model: TrainedModel, trial: Trial) -> TrainedModel:
    """Give a model what later questions need, while the rows are still at hand."""
    dataset, cautious, familiar, scored = (
        trial.dataset,
        trial.cautious,
        trial.familiar,
        trial.scored,
    )
    schema, target, sample = model.schema, model.target, dataset.sample.rows
    source, own = dataset.source, familiar or cautious
    parts = (
        [source]
        if isinstance(source, Rows)
        else blocks(source, _HASHED_CELLS // len(schema.variables))
    )
    skipped = tuple(at for at, variable in enumerate(schema.variables) if not variable.identifies)
    sketch = make_sketch(parts, has_copies=dataset.has_copies, skipped=skipped)
    overlap = OverlapCounter(sketch)
    if dataset.test:
        overlap.add(dataset.test.rows.values, dataset.test.rows.truth)
    # Later rows are all past the last time, and would not show what it does.
    usual = own.shuffled if own.later and own.shuffled else own.held_out
    families = dataset.derivation.families if isinstance(dataset, LogDataset) else None
    drivers = drivers_in_training(schema, target, usual, len(source), families)
    findings = (
        *model.findings,
        *check_test_rows(overlap.result()),
        *check_scores(
            target,
            model.evaluation,
            drivers,
            model.findings,
            has_subjects=dataset.cautious.has_subjects,
        ),
    )
    held_out, timeline = cautious.held_out, dataset.timeline
    times = timeline.times if timeline and cautious.rests_on_later_rows else None
    rows, tradeoff, counts = held_out.rows, None, None
    if (positive := target.positive_index) is not None:
        risks = held_out.predicted[:, positive]
        tradeoff = make_tradeoff(rows.truth == positive, risks, rows.weights, held_out.source)
        # A cut-off that is chosen on other rows must be known on the headline's too.
        also = tradeoff.cutoffs[: 0 if scored is held_out else None]
        is_positive, risks = scored.rows.truth == positive, scored.predicted[:, positive]
        counts = count_at_cutoffs(is_positive, risks, scored.rows.weights, scored.source, also)
    return replace(
        model,
        findings=gravest_first(findings, schema),
        drivers=drivers,
        curves=make_curves(target, scored.rows.truth, scored.predicted, scored.rows.weights),
        background=make_background(
            schema, model.predictor, sample.values, dataset.subjects, model.prior
        ),
        tradeoff=tradeoff,
        counts=counts,
        error_model=None if target.classes else fit_error_model(own.held_out, schema),
        errors_of_strangers=fit_error_model(held_out, dataset.cautious.schema)
        if familiar and not target.classes
        else None,
        distributions=fit_distributions(schema, sample.values, dataset.subjects),
        score_counts=count_scores(target, usual, model.predictor, sample.values),
        extents=fit_extents(
            schema,
            target,
            sample,
            dataset.subjects,
            drivers,
            model.predictor,
            dataset.places,
            times,
        ),
        sketch=sketch,
        roster=dataset.cautious.roster,
    )
