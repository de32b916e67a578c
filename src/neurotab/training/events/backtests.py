"""Testing a model of a log on its last periods, each by networks that knew nothing of it."""

import math
from dataclasses import dataclass, replace
from functools import partial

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
from neurotab.training.events.rows import LogDataset
from neurotab.training.events.schedule import FEWEST_SUBJECTS
from neurotab.training.events.trial import idle_inputs
from neurotab.training.fit import fit_ensemble
from neurotab.training.headline import Trial
from neurotab.training.options import Options
from neurotab.training.splits import Sample
from neurotab.training.workers import Workers, working_until

_QUICK_ROWS = 20_000
# Of the loss. Honest facts about a subject seldom add this much to its own history.
_SUSPICIOUS_GAIN, _CLEAR = 0.1, 3.0


@dataclass(frozen=True, kw_only=True)
class LogTrial(Trial):
    """A trial, and how its model fared in each period."""

    periods: tuple[Period, ...]
    guess: Floats  # the prior of the rows before the last period, since guessing cannot know it


def back_test_log(dataset: LogDataset, fit: Fit, options: Options) -> LogTrial:
    """Fit the model to save, the one behind the headline, and a quick one for each other test."""
    tests, horizon = _Tests(dataset, options), dataset.derivation.horizon
    last, hidden = int(tests.days.max()), dataset.suspects or dataset.undated
    # The quick ones use the cores that would be idle while the others compile.
    with working_until(math.inf, dataset.workers, lambda: None) as aside:
        days = sorted(dataset.late_choices, reverse=True)
        earlier = [aside.start(partial(tests.earlier_period, day)) for day in days]
        blinding = aside.start(partial(tests.quickly, last, hidden)) if hidden else None
        predictor, shuffled = fit(dataset)
        later = tests.predict(last, fit)
        periods = [tests.period(last, later), *(each.result() for each in earlier)]
        blind = blinding.result() if blinding else None

    predictor, whole = replace(predictor, unit=dataset.unit), _true(dataset, dataset.sample)
    shuffled = shuffled and _in_amounts(dataset, shuffled)
    others, findings = [tests.rule(last, later)], dataset.findings
    if blind:
        which = listed(hidden) if dataset.suspects else "the columns that may be as of today"
        blind = replace(blind, source=f"the same subjects, but without {which}")
        findings += () if dataset.suspects else _check_gain(dataset, later, blind)
        if not replace(dataset, findings=findings).suspects:
            others.append(blind)
    who = repr(dataset.derivation.layout.per)
    when = f"in the {in_days(horizon)} from {show_day(last + 1)} to {show_day(last + horizon)}"
    return LogTrial(
        dataset=replace(dataset, source=whole.rows, sample=whole, findings=findings),
        predictor=predictor,
        scored=later,
        question=f"These scores say how well it foresaw what each {who} did {when}.",
        others=tuple(others),
        cautious=Tested(
            predictor=predictor, scored=later, held_out=later, shuffled=shuffled, later=later
        ),
        familiar=None,
        blind=blind,
        periods=tuple(filter(None, periods)),
        guess=tests.guess(last),
    )


class _Tests:
    """Predicts the subjects of one as-of day from the rows whose horizons had ended by then."""

    def __init__(self, dataset: LogDataset, options: Options) -> None:
        assert dataset.timeline is not None
        self._dataset, self._options, self.days = dataset, options, dataset.timeline.times
        self._known = dataset.timeline.as_known_earlier(dataset.sample)

    def _before(self, day: int) -> Bools:
        return self.days <= day - self._dataset.derivation.horizon

    def predict(
        self, day: int, fit: Fit, hidden: tuple[str, ...] = (), most_rows: int | None = None
    ) -> HeldOut:
        dataset, rows = self._dataset, np.flatnonzero(self._before(day))
        sample = self._known.take(np.sort(rows[random_rows(len(rows), most_rows or len(rows))]))
        weights = sample.rows.weights / sample.rows.weights.mean()
        sample = replace(sample, rows=replace(sample.rows, weights=weights))
        past = replace(dataset, source=sample.rows, sample=sample, timeline=None, hidden=hidden)
        some = "a sample of the" if day in dataset.sampled else "the"
        source = (
            f"{some} subjects active on {show_day(day)}, predicted by a model that knew nothing "
            "after that day"
        )
        predictor = replace(fit(past)[0], unit=dataset.unit)
        return score(predictor, _true(dataset, self._known).take(self.days == day), source)

    def quickly(self, day: int, hidden: tuple[str, ...], workers: Workers) -> HeldOut:
        def fit(past: Dataset) -> tuple[Predictor, HeldOut | None]:
            return fit_ensemble(past, plan("fast", past), self._options.seed, workers).fitted

        return self.predict(day, fit, hidden, _QUICK_ROWS)

    def earlier_period(self, day: int, workers: Workers) -> Period | None:
        """Without the inputs that were chosen, or fitted as a text's are, with later outcomes."""
        dataset, past = self._dataset, self._known.take(self._before(day))
        if not len(past.rows) or not np.ptp(past.rows.truth):
            return None
        if min(past.groups.max() + 1, np.count_nonzero(self.days == day)) < FEWEST_SUBJECTS:
            return None
        texts = [column.name for column in dataset.schema.used if column.kind == "text"]
        idle = idle_inputs(dataset.derivation, dataset.schema, past, dataset.target, self._options)
        hidden = (*dataset.late_choices[day], *texts, *idle)
        if set(hidden).issuperset(dataset.schema.names):
            return None
        return self.period(day, self.quickly(day, hidden, workers))

    def rule(self, day: int, tested: HeldOut) -> HeldOut:
        """What one could say of the same subjects with no network."""
        dataset, before, rows = self._dataset, self._before(day), self.days == day
        if not dataset.target.classes:
            period = in_days(dataset.derivation.horizon)
            source = f"the same subjects, by repeating their last {period}"
            return replace(tested, predicted=dataset.last_period[rows, None], source=source)
        past, silence = dataset.true_rows.take(before), np.log1p(dataset.recency)
        slope = 1 if correlation(silence[before], past.truth) >= 0 else -1
        # Around the usual odds, from where the fit has only a short way to go.
        odds = np.log((past.truth.sum() + 1) / ((1 - past.truth).sum() + 1))
        logits = (odds + slope * (silence - silence[before].mean()) / 2)[None, :, None]
        blend = fit_blend(logits[:, before], past, dataset.plain_calibration)
        source = f"the same subjects, ranked by {RECENCY} alone"
        return replace(tested, predicted=blend.apply(logits[:, rows]), source=source)

    def guess(self, day: int) -> Floats:
        past = self._dataset.true_rows.take(self._before(day))
        mean = np.average(past.truth, weights=past.weights)
        return np.array([1 - mean, mean] if self._dataset.target.classes else [mean])

    def period(self, day: int, tested: HeldOut) -> Period:
        def measure(held_out: HeldOut) -> Evaluation:
            return evaluate(
                self._dataset.target,
                held_out.rows.truth,
                held_out.predicted,
                weights=held_out.rows.weights if self._options.weight else None,
                prior=self.guess(day),
                source=held_out.source,
            )

        rule = self.rule(day, tested)
        return Period(as_of=show_day(day), model=measure(tested), rule=measure(rule))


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
    if isinstance(trial, LogTrial) and len(today) >= FEWEST_SUBJECTS:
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
