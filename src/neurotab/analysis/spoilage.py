"""Signs that the new rows of a table are spoilt, so that no model should learn from them.

Comparing two models cannot show this. On shuffled labels the new one looks better, as it has
learned to be unsure, and on flipped ones it looks far better. So the rows are held against what the
old model knew. Each sign must be large as well as clear, since drift is the reason to retrain.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from neurotab.analysis.checks.evidence import correlation, ranks
from neurotab.analysis.checks.findings import Finding
from neurotab.analysis.checks.leaks import find_leaks
from neurotab.analysis.drift import Distribution
from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.sampling import own_random
from neurotab.base.words import count, quote
from neurotab.metrics import Evaluation
from neurotab.metrics.confidence import Sample
from neurotab.metrics.losses import robust_losses, surprise
from neurotab.table import Schema, Target, Variable

FEWEST_ROWS = 30
_CLEAR, _CLEAR_OF_MANY = 2.5, 3.5  # standard errors
_LEAST_SKILL = 0.02  # below which a model has nothing to lose
# Of the old model's skill. The second is for rows that the new model was not tested on.
_KEPT, _KEPT_UNTESTED = 0.5, 0.2
_AGAINST = -0.05  # a correlation
_RESCALED, _MOST_ODDS = 5.0, 4.0
_MORE_BLANK = 0.5
_VARIED_MARKS = 5
_MOST_CLASSES, _FEWEST_OF_CLASS = 30, 10
_LONG_RUN = 0.1  # of the rows
_EASY = 0.5  # a skill from which one honest column may nearly decide the target
# A column's share of the predictions' variance, and the part of its effect that must be left.
_LEADING, _EFFECT_LEFT = 0.15, 0.6
_SHUFFLES = 4
_LEARNED = 0.1  # of the old model's skill
# How far the old model's predictions of some rows may be from those of all, in deviations.
_MOST_SHIFT, _LEAST_SPREAD = 0.5, 0.7


@dataclass(frozen=True, kw_only=True)
class NewRows:
    """Labelled rows that the old model did not train on. Arrays are (row, ...)."""

    target: Target  # with the classes of both models
    truth: Floats
    weights: Floats
    groups: Ints
    values: Floats  # as the old model reads them
    old: Floats  # its predictions
    new: Floats  # the new model's held-out predictions, or NaN
    guess: Floats  # (output,): the training rows' class shares, or their mean

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: Bools | slice) -> "NewRows":
        """The chosen rows."""
        arrays = ("truth", "weights", "groups", "values", "old", "new")
        return replace(self, **{name: getattr(self, name)[rows] for name in arrays})

    def thinned(self, most: int) -> "NewRows":
        """At most this many rows, evenly spaced."""
        return self.take(slice(None, None, len(self) // most + 1))

    def losses(self, predicted: Floats) -> Floats:
        """Each row's, given predictions of (row, output) or one (output,) for all."""
        predicted = np.broadcast_to(predicted, self.old.shape)
        return robust_losses(self.target.task, self.truth, predicted)

    def mean(self, values: Floats | Bools) -> tuple[float, float]:
        """The weighted mean, and its standard error."""
        sample = Sample.of(len(self), self.weights, self.groups)
        found = sample.mean(values)
        return found.value, float(np.linalg.norm(sample.by_unit(found.influence)))

    def skill(self, predicted: Floats) -> float:
        """The share of a guess's loss that these predictions save."""
        guessing = self.mean(self.losses(self.guess))[0]
        return 1 - self.mean(self.losses(predicted))[0] / guessing if guessing else 0.0

    def is_typical_of(self, every: "NewRows") -> bool:
        """A part of a sorted table is not, and there even a good model may save nothing."""
        own, usual = self.old[:, -1], every.old[:, -1]
        is_near = abs(own.mean() - usual.mean()) <= _MOST_SHIFT * usual.std()
        return bool(is_near and own.std() >= _LEAST_SPREAD * usual.std())


def recorded_skill(evaluation: Evaluation) -> tuple[float, float]:
    """The share of a guess's loss that a model saved in its own test, and its standard error."""
    score = evaluation.metrics.get("log_loss") or evaluation.metrics["mae"]
    if not score.baseline:
        return 0.0, math.inf
    return 1 - score.value / score.baseline, (score.high - score.low) / 4 / score.baseline


def check_blank_labels(
    name: str, where: str, *, blank: int, rows: int, fresh: float, usual_share: float
) -> Iterator[Finding]:
    """Of `rows`, `blank` have no target, and `fresh` others are new to the old model."""
    extra = blank - usual_share * rows
    if extra >= max(FEWEST_ROWS, 0.1 * rows, fresh):
        yield Finding(
            kind="blank_labels",
            columns=(name,),
            message=f"{name!r} is blank in {blank:,} of the {count(rows, 'row')} of {where}, "
            "which is most of what is new there. Fill in the outcomes, or wait until they are "
            "known.",
        )


def check_inputs(
    rows: NewRows, where: str, inputs: Mapping[int, tuple[Variable, Distribution]], earlier: Floats
) -> Iterator[Finding]:
    """Look for a column that went blank, changed its unit, or is stuck at one value.

    `inputs` are by their places. `earlier` has the values of any rows that the old model knew.
    """
    for place, (variable, before) in inputs.items():
        cells, name = rows.values[:, place], variable.column.name
        known = cells[~np.isnan(cells)]
        was, now = before.counts[-1] / sum(before.counts), 1 - len(known) / len(cells)
        if now - was > _MORE_BLANK:
            message = (
                f"{name!r} is blank or unreadable in {now:.0%} of {where}, and was in {was:.0%} "
                "of the old model's. Export it again."
            )
            yield Finding(kind="blank_column", columns=(name,), message=message)
        elif variable.is_amount and not variable.label and (change := _rescaling(known, before)):
            message = f"In {where}, {name!r} is {change}. Check its unit, and how it was exported."
            yield Finding(kind="changed_unit", columns=(name,), message=message)
        elif variable.is_amount and not variable.label and _is_stuck(known, earlier[:, place]):
            message = f"In {where}, {name!r} is always the same. Check how it was exported."
            yield Finding(kind="stuck_column", columns=(name,), message=message)


def _is_stuck(known: Floats, earlier: Floats) -> bool:
    """A rate may stand still for a quarter, but then its earlier values came in long runs too."""
    earlier = earlier[~np.isnan(earlier)]
    if min(len(known), len(earlier)) < FEWEST_ROWS or known.min() < known.max():
        return False
    commonest = np.unique(earlier, return_counts=True)[1].max()
    return bool(commonest < _LONG_RUN * min(len(known), len(earlier)))


def _rescaling(known: Floats, before: Distribution) -> str | None:
    """A new unit changes the size of a column's values and their spread alike. Drift does not."""
    marks, counts = np.array(before.bins.marks), np.array(before.counts[:-1])
    if len(known) < FEWEST_ROWS or len(marks) < _VARIED_MARKS:
        return None
    if known.min() == known.max() == 0:
        return "always 0"
    levels = (counts.cumsum() / counts.sum())[[0, len(marks) - 1]]
    old, new = marks[[0, -1]], np.quantile(known, levels, method="inverted_cdf")
    size, spread = np.abs(new).max() / np.abs(old).max(), np.ptp(new) / np.ptp(old)
    if min(size, spread) > _RESCALED or 0 < max(size, spread) < 1 / _RESCALED:
        return f"{_times(float(size))} than it was"
    return None


def _times(ratio: float) -> str:
    """Word a ratio.

    >>> _times(1043.0), _times(0.0102)
    ('about 1,000 times larger', 'about 98 times smaller')
    """
    factor = float(f"{max(ratio, 1 / ratio):.2g}")
    return f"about {factor:,.0f} times {'larger' if ratio > 1 else 'smaller'}"


def check_leaks(
    rows: NewRows, where: str, schema: Schema, recorded: Evaluation, known: Collection[str]
) -> Iterator[Finding]:
    """Look for a column that has begun to give the outcome away, which flatters the new model."""
    if recorded_skill(recorded)[0] > _EASY:
        return
    restating, findings = find_leaks(schema, rows.values, rows.truth, rows.groups, rows.target)
    gaps = np.flatnonzero(np.isnan(rows.values).any(axis=0))
    # A few telling gaps are reported too, and are no reason to refuse.
    with_gaps = {schema.variables[at].column.name for at in gaps}
    for name in (name for finding in findings for name in finding.columns):
        if name not in known and (name in restating or name not in with_gaps):
            message = (
                f"In {where}, {name!r} gives {rows.target.name!r} away, which it did not before. "
                "Check that it was recorded before the outcome was known."
            )
            yield Finding(kind="new_leak", columns=(name,), message=message)


def check_outcomes(rows: NewRows, where: str, recorded: Evaluation) -> Iterator[Finding]:
    """Look for outcomes that are swapped, in another unit, or far too rare or common."""
    target, name = rows.target, rows.target.name
    if swap := _swapped_classes(rows) if target.classes else _changed_sign(rows):
        message = f"{name!r} runs against the old model's predictions in {where}. Check {swap}."
        yield Finding(kind="swapped_labels", columns=(name,), message=message)
    elif (positive := target.positive_index) is not None:
        is_positive, risks = rows.truth == positive, rows.old[:, positive]
        found, expected = rows.mean(is_positive)[0], rows.mean(risks)[0]
        gap, error = rows.mean(is_positive - risks)
        # Where hardly any row is positive, the rows' own spread says too little.
        error = max(error, math.sqrt(expected * (1 - expected) / len(rows)))
        odds = found * (1 - expected), expected * (1 - found)
        if abs(gap) > _CLEAR_OF_MANY * error and max(odds) > _MOST_ODDS * min(odds):
            message = (
                f"{name!r} is {quote(target.positive)} in {found:.1%} of {where}, where the old "
                f"model expects {expected:.1%}. Check that every outcome was recorded, and that "
                "no column has changed its meaning."
            )
            yield Finding(kind="changed_rate", columns=(name,), message=message)
    elif not target.classes:
        size, predicted = rows.mean(np.abs(rows.truth))[0], rows.mean(np.abs(rows.old[:, 0]))[0]
        # A true value's size lies between these, on average.
        error = recorded.metrics["mae"].value
        least, most = max(predicted, error) / 2, predicted + error
        if size > _RESCALED * most or size < least / _RESCALED:
            change = f"{_times(size / max(predicted, error))} than expected" if size else "always 0"
            message = f"In {where}, {name!r} is {change}. Check its unit, and how it was exported."
            yield Finding(kind="changed_unit", columns=(name,), message=message)


def _changed_sign(rows: NewRows) -> str | None:
    is_reversed = _runs_against(rows, ranks(rows.truth), rows.old[:, 0], _CLEAR_OF_MANY)
    return "whether its sign was changed" if is_reversed else None


def _swapped_classes(rows: NewRows) -> str | None:
    """Find two classes that the old model tells apart the wrong way round."""
    codes, classes = rows.truth.astype(np.intp), rows.target.classes
    counts = np.bincount(codes, minlength=len(classes))
    common = [
        c for c in np.argsort(-counts)[:_MOST_CLASSES].tolist() if counts[c] >= _FEWEST_OF_CLASS
    ]
    logs = -surprise(rows.old)  # (row, class)
    means = {code: logs[codes == code].mean(axis=0) for code in common}
    pairs = list(combinations(sorted(common), 2))
    needed = math.sqrt(_CLEAR_OF_MANY**2 + 2 * math.log(len(pairs) or 1))
    for one, other in pairs:
        if means[one][one] - means[one][other] < means[other][one] - means[other][other]:
            both = (codes == one) | (codes == other)
            is_one, odds = (codes[both] == one) * 1.0, logs[both, one] - logs[both, other]
            if _runs_against(rows.take(both), is_one, odds, needed):
                return f"whether {quote(classes[one])} and {quote(classes[other])} were swapped"
    return None


def _runs_against(rows: NewRows, truth: Floats, predicted: Floats, needed: float) -> bool:
    """Say whether the truth clearly falls as the prediction rises."""
    order = ranks(predicted)
    together, error = rows.mean((truth - truth.mean()) * (order - order.mean()))
    return correlation(truth, order) < _AGAINST and together < -needed * error


def check_signal(rows: NewRows, where: str, recorded: Evaluation) -> Iterator[Finding]:
    """Look for outcomes that neither model can predict, as after a shuffle or a bad join."""
    if (skill := recorded_skill(recorded)[0]) < _LEAST_SKILL:
        return
    tested = rows.take(~np.isnan(rows.new[:, rows.guess.argmax()]))
    is_tested = len(tested) >= FEWEST_ROWS
    wanted = skill * (_KEPT if is_tested else _KEPT_UNTESTED)
    shortfall, error = rows.mean(rows.losses(rows.old) - (1 - wanted) * rows.losses(rows.guess))
    # The recorded skill is an estimate too.
    error *= math.sqrt(1 + _KEPT**2 * len(rows) / recorded.rows)
    if shortfall <= _CLEAR * error:
        return
    if is_tested and (tested.skill(tested.new) >= wanted or _has_new_rule(tested, skill)):
        return
    best = max(rows.skill(rows.old), tested.skill(tested.new) if is_tested else 0, 0)
    name = rows.target.name
    message = (
        f"Neither model predicts {name!r} well in {where}. The old one had {skill:.0%} less loss "
        f"than a guess in its own test, and here the better of the two has {best:.0%} less. Check "
        "that each outcome is in its own row, and was not shuffled by a sort or a join."
    )
    yield Finding(kind="lost_signal", columns=(name,), message=message)


def check_effects(
    rows: NewRows,
    where: str,
    recorded: Evaluation,
    columns: Mapping[str, Sequence[int]],
    predict: Callable[[Floats], Floats],
) -> Iterator[Finding]:
    """Look for a leading column whose cells are no longer in their own rows, as after a bad join.

    Shuffling a column adds to the squared error as much as it moves the predictions, if they are
    right, and nothing if it was shuffled already. `columns` has each one's places in the values.
    """
    skill, rng = recorded_skill(recorded)[0], own_random()
    is_tested = ~np.isnan(rows.new[:, rows.guess.argmax()])
    if skill < _LEAST_SKILL or is_tested.sum() < FEWEST_ROWS:
        return
    truth = rows.truth[:, None]
    truth = truth == np.arange(rows.old.shape[1]) if rows.target.classes else truth
    errors = np.square(truth - rows.old).sum(axis=1)
    for name, places in columns.items():
        shuffled = np.empty((_SHUFFLES, *rows.old.shape))
        for each in shuffled:
            values = rows.values.copy()
            values[:, places] = rng.permutation(values[:, places])
            each[:] = predict(values)
        moved = rows.mean(np.square(shuffled - rows.old).sum(axis=2).mean(axis=0))[0]
        rise, error = rows.mean(np.square(truth - shuffled).sum(axis=2).mean(axis=0) - errors)
        is_leading = moved > 2 * _LEADING * rows.old.var(axis=0).sum()
        if not (is_leading and abs(rise) + _CLEAR * error < _EFFECT_LEFT * moved):
            continue
        without = replace(rows, old=shuffled.mean(axis=0)).take(is_tested)
        if without.skill(without.new) < skill and not _has_new_rule(without, skill):
            message = (
                f"The old model leans on {name!r}, but in {where} it says little or nothing about "
                f"{rows.target.name!r}. Check that each of its cells is in its own row, and was "
                "not shuffled by a sort or a join."
            )
            yield Finding(kind="lost_effect", columns=(name,), message=message)


def _has_new_rule(rows: NewRows, skill: float) -> bool:
    """Tell a real change from noisy labels, on which nothing beats a less sure old model."""
    if size := len(rows.target.classes):
        level = np.bincount(rows.truth.astype(np.intp), rows.weights, size) / rows.weights.sum()
        centred = rows.old
    else:
        level = np.array([rows.mean(rows.truth)[0]])
        centred = rows.old - rows.old.mean() + level
    doubting = (rows.losses(level + trust * (centred - level)) for trust in np.linspace(0, 1, 5))
    best = min(doubting, key=lambda losses: rows.mean(losses)[0])
    gain, error = rows.mean(best - rows.losses(rows.new))
    return gain > max(2 * error, _LEARNED * skill * rows.mean(best)[0])
