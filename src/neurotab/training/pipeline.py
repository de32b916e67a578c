"""From a table to a model: check, split, encode, fit, blend, score."""

import time
from dataclasses import replace
from importlib.metadata import version

import numpy as np

from neurotab.analysis.checks.evidence import CLEAR, likeness, ranks
from neurotab.analysis.checks.findings import gravest_first
from neurotab.analysis.checks.overlap import OverlapCounter, check_test_rows, make_sketch
from neurotab.analysis.checks.plausibility import check_scores, with_score_without
from neurotab.analysis.cutoff import make_tradeoff
from neurotab.analysis.drift import fit_distributions
from neurotab.analysis.explain.drivers import drivers_in_training
from neurotab.analysis.explain.reasons import make_background
from neurotab.analysis.extrapolation import fit_extents
from neurotab.analysis.ranges import fit_error_model
from neurotab.base.arrays import Floats
from neurotab.base.words import listed
from neurotab.engine.loop import find_device
from neurotab.features.rows import Rows, blocks
from neurotab.metrics import Evaluation, evaluate
from neurotab.metrics.curves import make_curves
from neurotab.model.trained import Provenance, TrainedModel
from neurotab.predictor.predictor import HeldOut, Predictor, Strangers, fingerprints
from neurotab.table import UNSEEN, Data, Target
from neurotab.training.backtest import Fit, Tested, fit_and_test, score
from neurotab.training.dataset import Dataset, open_dataset
from neurotab.training.distil import distil
from neurotab.training.effort import plan
from neurotab.training.fit import fit_ensemble, fit_single
from neurotab.training.options import Options
from neurotab.training.rare import without_lone_values
from neurotab.training.workers import Workers

_HASHED_CELLS = 4_000_000

_WORTH_KNOWING = 0.03  # of the errors' variance, shared within a subject


def train_model(data: Data, options: Options, workers: Workers) -> TrainedModel:
    """Read `data` and learn from it."""
    started = time.perf_counter()
    if workers.executor is None:
        find_device(workers.device)

    def fit(dataset: Dataset) -> tuple[Predictor, HeldOut | None]:
        if recipe := options.network:
            return fit_single(dataset, recipe, options.seed, workers), None
        if dataset.hidden:  # It is only there to be compared with, so it is not worth a wait.
            return fit_ensemble(dataset, plan("fast", dataset), options.seed, workers)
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
    fitting, has_test_file = time.perf_counter(), options.test is not None
    strict = dataset.cautious
    cautious = fit_and_test(strict, fit, test_leads=has_test_file and strict is dataset)
    familiar = None
    if strict is not dataset and (dataset.test or _subjects_differ(strict.target, cautious)):
        familiar = fit_and_test(dataset, fit, test_leads=has_test_file)
    else:
        dataset = strict
    predictor = _for_both(dataset, familiar, cautious) if familiar else cautious.predictor
    scored, others = cautious.scored, [cautious.other]
    if familiar:
        who = _subject_phrase(strict)
        which = "later" if familiar.scored is familiar.later else "more"
        others.insert(0, replace(familiar.scored, source=f"{which} rows of a known {who}"))
        unseen = ", nor on its" if scored.source.endswith(" it") else ", each of an unseen"
        scored = replace(scored, source=f"{scored.source}{unseen} {who}")
        if has_test_file and dataset.test:
            scored, others = (
                score(predictor, dataset.test, dataset.test_source),
                [scored, *others[1:]],
            )
    blind = _without_suspects(strict, fit, test_leads=has_test_file and familiar is None)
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
            prior=prior,
            source=held_out.source,
        )

    also, findings = [measure(other) for other in others if other], dataset.findings
    if strict.suspects:
        also += [without := measure(blind)] if blind else []
        findings = with_score_without(
            findings, strict.suspects, dataset.target, without if blind else None
        )
    question = "" if has_test_file else _question(strict, cautious)
    evaluation = replace(measure(scored), question=question, also=tuple(also))
    provenance = Provenance(
        rows=dataset.labelled_rows,
        trained_rows=len(dataset.source),
        design=design,
        seed=int(options.seed),
        weight=options.weight,
        group=dataset.group,
        time=options.time_column
        or (
            strict.timeline.column
            if strict.timeline and cautious.held_out is cautious.later
            else None
        ),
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
        findings=findings,
    )
    if not options.as_estimator:
        model = _with_analyses(model, dataset, cautious, familiar, scored)
    seconds = {"fit": fit_seconds, "total": time.perf_counter() - started}
    return replace(model, provenance=replace(provenance, seconds=seconds))


def _subjects_differ(target: Target, tested: Tested) -> bool:
    """Say whether a subject's rows share their errors, so that knowing the subject would help."""
    held_out = tested.shuffled or tested.held_out
    truth, predicted = held_out.rows.truth, held_out.predicted
    if target.classes:
        errors = [
            (truth == label) - predicted[:, label]
            for label in range(1, min(len(target.classes), 10))
        ]
    else:
        errors = [ranks(truth - predicted[:, 0])]
    alike = likeness(held_out.groups, errors)
    return alike.evidence > CLEAR and alike.correlation > _WORTH_KNOWING


def _for_both(dataset: Dataset, familiar: Tested, cautious: Tested) -> Predictor:
    """Score a known subject's rows with what was learned of it, and all others without."""
    names = [variable.column.name for variable in dataset.schema.variables]
    values, shown = dataset.sample.rows.values, dataset.cautious.schema.names
    keys = np.array(
        [place for place in dataset.inputs if names[place] in dataset.known_by], np.int64
    )
    # A blank, or a name that was too rare to keep, is nobody in particular.
    codes = values[:, [place for place in keys if dataset.schema.variables[place].is_code]]
    is_someone = ~np.isnan(values[:, keys]).all(axis=1) & (
        (codes != UNSEEN).all(axis=1) | (len(keys) > 1)
    )
    known, rows = np.unique(fingerprints(np, values[is_someone], keys), return_counts=True)
    strangers = Strangers(
        predictor=cautious.predictor,
        variables=np.flatnonzero(np.isin(names, shown)),
        keys=keys,
        known=np.append(-1.0, known[rows > 1]),  # never empty
    )
    return replace(familiar.predictor, strangers=strangers)


def _without_suspects(dataset: Dataset, fit: Fit, *, test_leads: bool) -> HeldOut | None:
    """Test a model that is not shown the columns that nearly give the target away."""
    if not 0 < len(dataset.suspects) < len(dataset.schema.used):
        return None
    scored = fit_and_test(
        replace(dataset, hidden=dataset.suspects), fit, test_leads=test_leads
    ).scored
    return replace(scored, source=f"the same test, of a model without {listed(dataset.suspects)}")


def _subject_phrase(dataset: Dataset) -> str:
    return repr(dataset.group) if dataset.group else "subject"


def _question(dataset: Dataset, tested: Tested) -> str:
    """Say which rows the headline is about, where they are not simply more of the same."""
    rows = []
    if dataset.timeline and tested.scored is tested.later:
        rows.append(f"come after the last {dataset.timeline.column!r} in training")
    if dataset.has_subjects:
        rows.append(f"are about a new {_subject_phrase(dataset)}, which training never had")
    return f"These scores say how well it predicts rows that {', and '.join(rows)}." if rows else ""


def _prior(target: Target, rows: Rows) -> Floats:
    shares = rows.weights / rows.weights.sum()
    if target.task == "regression":
        return np.array([np.sum(rows.truth * shares)])
    return np.bincount(rows.truth.astype(np.intp), shares, len(target.classes)).astype(float)


def _with_analyses(
    model: TrainedModel,
    dataset: Dataset,
    cautious: Tested,
    familiar: Tested | None,
    scored: HeldOut,
) -> TrainedModel:
    """Give a model what later questions need, while the rows are still at hand.

    Cut-offs rest on the `cautious` test. `scored` gave the evaluation, and may be the test rows.
    """
    schema, target, sample = model.schema, model.target, dataset.sample.rows
    source, own = dataset.source, familiar or cautious
    parts = (
        [source]
        if isinstance(source, Rows)
        else blocks(source, _HASHED_CELLS // len(schema.variables))
    )
    sketch = make_sketch(parts, has_copies=dataset.has_copies)
    overlap = OverlapCounter(sketch)
    if dataset.test:
        overlap.add(dataset.test.rows.values, dataset.test.rows.truth)
    # Later rows are all past the last time, and would not show what it does.
    drivers = drivers_in_training(
        schema, target, own.shuffled if own.later and own.shuffled else own.held_out, len(source)
    )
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
    times = timeline.times if timeline and held_out is cautious.later else None
    rows, tradeoff = held_out.rows, None
    if (positive := target.positive_index) is not None:
        risks = held_out.predicted[:, positive]
        tradeoff = make_tradeoff(rows.truth == positive, risks, rows.weights, held_out.source)
    return replace(
        model,
        findings=gravest_first(findings, schema),
        drivers=drivers,
        curves=make_curves(target, scored.rows.truth, scored.predicted, scored.rows.weights),
        background=make_background(
            schema, model.predictor, sample.values, dataset.subjects, model.prior
        ),
        tradeoff=tradeoff,
        error_model=None if target.classes else fit_error_model(own.held_out, schema),
        errors_of_strangers=fit_error_model(held_out, dataset.cautious.schema)
        if familiar and not target.classes
        else None,
        distributions=fit_distributions(schema, sample.values, dataset.subjects),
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
    )
