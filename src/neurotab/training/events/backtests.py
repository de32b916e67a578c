"""Testing a model of a log on its last periods, each by networks that knew nothing of it."""

from dataclasses import dataclass, replace

import numpy as np

from neurotab.analysis.checks.evidence import correlation
from neurotab.analysis.checks.findings import Finding
from neurotab.analysis.drift import fit_distributions
from neurotab.analysis.extrapolation import fit_extents
from neurotab.analysis.periods import Period
from neurotab.analysis.score_drift import ScoreCounts
from neurotab.base.arrays import Bools, Floats
from neurotab.base.sampling import random_rows
from neurotab.base.words import as_options, listed
from neurotab.events.days import show_day
from neurotab.events.derivation import RECENCY
from neurotab.events.outcome import in_days
from neurotab.events.subjects import days_since
from neurotab.features.rows import Rows
from neurotab.metrics import Evaluation, evaluate, row_losses
from neurotab.model.trained import TrainedModel
from neurotab.predictor.blend import fit_blend
from neurotab.predictor.predictor import HeldOut, Predictor
from neurotab.training.backtest import Fit, Tested, score
from neurotab.training.dataset import Dataset
from neurotab.training.effort import plan
from neurotab.training.events.rows import LogDataset, tried_inputs
from neurotab.training.events.trial import idle_inputs
from neurotab.training.fit import fit_ensemble
from neurotab.training.headline import Trial
from neurotab.training.options import Options
from neurotab.training.splits import Sample

_QUICK_ROWS = 20_000
_FEWEST_SUBJECTS = 20
# Of the loss. Honest facts about a subject seldom add this much to its own history.
_SUSPICIOUS_GAIN, _CLEAR = 0.1, 3.0


@dataclass(frozen=True, kw_only=True)
class LogTrial(Trial):
    """A trial, and how its model fared in each period."""

    periods: tuple[Period, ...]


def back_test_log(dataset: LogDataset, fit: Fit, options: Options) -> LogTrial:
    """Fit the model to save, the one behind the headline, and a quick one for each other test."""
    timeline, horizon = dataset.timeline, dataset.derivation.horizon
    assert timeline is not None
    days, known = timeline.times, timeline.as_known_earlier(dataset.sample)
    last, who = int(days.max()), repr(dataset.derivation.layout.per)

    def quickly(past: Dataset) -> tuple[Predictor, HeldOut | None]:
        return fit_ensemble(past, plan("fast", past), options.seed, dataset.workers)

    def tested(day: int, fit: Fit, hidden: tuple[str, ...] = ()) -> HeldOut:
        rows = np.flatnonzero(days <= day - horizon)
        if fit is quickly:
            rows = np.sort(rows[random_rows(len(rows), _QUICK_ROWS)])
        sample = known.take(rows)
        weights = sample.rows.weights / sample.rows.weights.mean()
        sample = replace(sample, rows=replace(sample.rows, weights=weights))
        past = replace(dataset, source=sample.rows, sample=sample, timeline=None, hidden=hidden)
        some = "a sample of the" if day in dataset.sampled else "the"
        source = (
            f"{some} subjects active on {show_day(day)}, predicted by a model that knew nothing "
            "after that day"
        )
        predictor = replace(fit(past)[0], unit=dataset.unit)
        return score(predictor, _true(dataset, known).take(days == day), source)

    def idle(rows: Bools) -> list[str]:
        past, inputs = known.take(rows), dataset.derivation.inputs
        basic, tried = (
            {e.name for e in inputs if e.is_basic},
            tried_inputs(dataset.derivation, options),
        )
        return idle_inputs(
            dataset.schema,
            past.rows.values,
            past.rows.truth,
            past.groups,
            dataset.target,
            basic,
            tried,
        )

    predictor, shuffled = fit(dataset)
    predictor, whole = replace(predictor, unit=dataset.unit), _true(dataset, dataset.sample)
    shuffled = shuffled and _in_amounts(dataset, shuffled)
    later = tested(last, fit)
    rule = _rule(dataset, later, days == last, days <= last - horizon)
    periods = [_period(dataset, last, later, rule, days, options)]
    texts = [v.column.name for v in dataset.schema.variables if v.column.kind == "text"]
    for day, late in sorted(dataset.late_choices.items(), reverse=True):
        before = days <= day - horizon
        sizes = (len(np.unique(known.groups[rows])) for rows in (before, days == day))
        if min(sizes) >= _FEWEST_SUBJECTS and np.ptp(known.rows.truth[before]):
            # The scores of a text have seen this period's outcomes.
            own = tested(day, quickly, (*late, *texts, *idle(before)))
            by_rule = _rule(dataset, own, days == day, before)
            periods.append(_period(dataset, day, own, by_rule, days, options))

    blind, others, findings = None, [rule], dataset.findings
    if hidden := dataset.suspects or dataset.undated:
        without = "the same subjects, but without " + (
            listed(hidden) if dataset.suspects else "the columns that may be as of today"
        )
        blind = replace(tested(last, quickly, hidden), source=without)
        findings += () if dataset.suspects else _check_gain(dataset, later, blind)
        if not replace(dataset, findings=findings).suspects:
            others.append(blind)
    outcome = f"in the {in_days(horizon)} from {show_day(last + 1)} to {show_day(last + horizon)}"
    return LogTrial(
        dataset=replace(dataset, source=whole.rows, sample=whole, findings=findings),
        predictor=predictor,
        scored=later,
        question=f"These scores say how well it foresaw what each {who} did {outcome}.",
        others=tuple(others),
        cautious=Tested(
            predictor=predictor, scored=later, held_out=later, shuffled=shuffled, later=later
        ),
        familiar=None,
        blind=blind,
        periods=tuple(periods),
    )


def _true(dataset: LogDataset, sample: Sample) -> Sample:
    """All the rows, with their real outcomes and weights."""
    truth, weights = dataset.true_rows.truth, dataset.true_rows.weights
    return replace(sample, rows=replace(sample.rows, truth=truth, weights=weights))


def _in_amounts(dataset: LogDataset, held_out: HeldOut) -> HeldOut:
    if (unit := dataset.unit) is None:
        return held_out
    rows = held_out.rows
    sizes = unit.sizes(np, rows.values)
    weights = rows.weights / sizes[:, 0]
    return replace(
        held_out,
        rows=replace(rows, truth=rows.truth * sizes[:, 0], weights=weights / weights.mean()),
        predicted=held_out.predicted * sizes,
        predictors={fold: replace(own, unit=unit) for fold, own in held_out.predictors.items()},
    )


def _rule(dataset: LogDataset, tested: HeldOut, rows: Bools, before: Bools) -> HeldOut:
    """What one could say of these rows with no network. It learns only from those `before`."""
    if not dataset.target.classes:
        period = in_days(dataset.derivation.horizon)
        source = f"the same subjects, by repeating their last {period}"
        return replace(tested, predicted=dataset.last_period[rows, None], source=source)
    past, silence = dataset.true_rows.take(before), np.log1p(dataset.recency)
    slope = 1 if correlation(silence[before], past.truth) >= 0 else -1
    # Around the usual odds, from where the fit has only a short way to go.
    odds = np.log((past.truth.sum() + 1) / ((1 - past.truth).sum() + 1))
    logits = (odds + slope * (silence - silence[before].mean()) / 2)[None, :, None]
    predicted = fit_blend(logits[:, before], past, dataset.plain_calibration).apply(logits[:, rows])
    source = f"the same subjects, ranked by {RECENCY} alone"
    return replace(tested, predicted=predicted, source=source)


def _period(
    dataset: LogDataset, day: int, model: HeldOut, rule: HeldOut, days: Floats, options: Options
) -> Period:
    past = dataset.true_rows.take(days <= day - dataset.derivation.horizon)
    mean = float(np.average(past.truth, weights=past.weights))

    def measure(held_out: HeldOut) -> Evaluation:
        return evaluate(
            dataset.target,
            held_out.rows.truth,
            held_out.predicted,
            weights=held_out.rows.weights if options.weight else None,
            prior=[1 - mean, mean] if dataset.target.classes else [mean],
            source=held_out.source,
        )

    return Period(as_of=show_day(day), model=measure(model), rule=measure(rule))


def _check_gain(dataset: LogDataset, seeing: HeldOut, blind: HeldOut) -> tuple[Finding, ...]:
    """Hindsight that no one column shows still makes the model too good."""
    task, truth = dataset.target.task, seeing.rows.truth
    worse, better = (row_losses(task, truth, each.predicted) for each in (blind, seeing))
    gains = worse - better
    error = gains.std() / np.sqrt(len(gains))
    if gains.mean() < max(_SUSPICIOUS_GAIN * worse.mean(), _CLEAR * error):
        return ()
    names = dataset.undated
    message = (
        f"The loss is {gains.mean() / worse.mean():.0%} lower with {listed(names)}, which may be "
        "as of today. If that was not known on the as-of day, the scores are too good: train "
        f"again with {as_options('ignore', names)}."
    )
    return (Finding(kind="leak", columns=names, message=message),)


def with_log(model: TrainedModel, trial: Trial) -> TrainedModel:
    """Give a model its derivation, and teach its guards that some inputs grow with time."""
    dataset, schema = trial.dataset, model.schema
    assert isinstance(dataset, LogDataset)
    derivation = dataset.derivation
    # In a log that is shorter than its windows, every count and sum is still growing.
    is_young = derivation.last_day - derivation.first_day < derivation.look_back
    growing = {e.name for e in derivation.inputs if e.grows or (is_young and not e.is_label)}
    growing |= {days_since(column.name) for column in derivation.joined_dates}
    grows = [variable.column.name in growing for variable in schema.variables]

    # New rows will be like the log's last day's, which has more history than any as-of day had.
    today = schema.read(dataset.today, "missing").values
    distributions, extents, scores = model.distributions or (), model.extents, model.score_counts
    if isinstance(trial, LogTrial) and len(today) >= _FEWEST_SUBJECTS:
        sample, distributions = dataset.sample, fit_distributions(schema, today)
        scores = (ScoreCounts.fit(model.target, model.predictor.predict(today)), *scores)
        values = np.concatenate([sample.rows.values, today])
        ones = np.ones(len(values))
        both = Rows(values, np.resize(sample.rows.truth, len(values)), ones, ones.astype(np.intp))
        extents = fit_extents(
            schema, model.target, both, dataset.owners, model.drivers, model.predictor
        )
    return replace(
        model,
        derivation=derivation,
        score_counts=scores,
        periods=trial.periods if isinstance(trial, LogTrial) else (),
        distributions=tuple(
            replace(own, grows=flag) for own, flag in zip(distributions, grows, strict=True)
        ),
        extents=replace(extents, each=tuple(e for e in extents.each if not grows[e.variable])),
    )
