"""Whether one set of predictions is better than another of the same rows.

Each row's two losses are subtracted before anything is averaged. What makes a row hard for both
then cancels, so the interval is far narrower than either score's own.
"""

import math
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from neurotab.analysis.segmentation import BySegment, LabelledSegment
from neurotab.base.arrays import Floats, Ints
from neurotab.metrics import Evaluation, row_losses
from neurotab.metrics.confidence import Sample, normal_point, student_quantile
from neurotab.table import Target

Verdict = Literal["better", "worse", "cannot tell"]

FEWEST_ROWS = 20
# Without a few rarer outcomes, whichever model expects fewest of them would always win.
_FEWEST_RARER, _FEWEST_UNITS = 5, 3
_ROUNDING = 1e-6  # of a loss: networks work in float32


@dataclass(frozen=True, kw_only=True)
class Difference:
    """A model's loss less its reference's, with an interval. Below zero, the model is better."""

    value: float
    low: float
    high: float
    verdict: Verdict

    def to_dict(self) -> dict[str, float]:
        """Return the figures."""
        return {"value": self.value, "low": self.low, "high": self.high}


def loss_name(target: Target) -> str:
    """The metric by which models of this target are compared."""
    return "log_loss" if target.classes else "rmse"


def loss_words(target: Target) -> str:
    """The loss's name, as it stands in a sentence."""
    return "log loss" if target.classes else "RMSE"


def paired_difference(
    target: Target,
    truth: Floats,
    predicted: Floats,
    reference: Floats,
    *,
    weights: Floats | None = None,
    groups: Ints | None = None,
    tests: int = 1,
) -> Difference | None:
    """Compare two predictions of the same rows, or return None if the rows are too few to judge.

    Rows with the same code in `groups` count as one piece of evidence. The interval is a 95% one,
    widened so that all of `tests` such intervals hold together (Bonferroni).
    """
    if weights is not None and not (counted := weights > 0).all():
        truth, predicted, reference = truth[counted], predicted[counted], reference[counted]
        weights, groups = weights[counted], None if groups is None else groups[counted]
    rows = len(truth)
    if rows < FEWEST_ROWS or (groups is not None and len(np.unique(groups)) < _FEWEST_UNITS):
        return None
    if target.classes and rows - np.bincount(truth.astype(np.intp)).max() < _FEWEST_RARER:
        return None
    sample = Sample.of(rows, weights, groups)
    if (units := sample.effective_units(np.ones(rows, bool))) < _FEWEST_UNITS - 1:
        return None
    if not target.classes:
        # Squares of squares would overflow for a vast target.
        scale = float(max(np.abs(each[:, 0] - truth).max() for each in (predicted, reference))) or 1
        truth, predicted, reference = truth / scale, predicted / scale, reference / scale
    own, other = (row_losses(target.task, truth, each) for each in (predicted, reference))
    losses, gap = (sample.mean(own).value, sample.mean(other).value), sample.mean(own - other)
    # A heavy unit pulls the mean towards itself, which hides part of its own error (Bell and
    # McCaffrey 2002).
    squares = np.square(sample.by_unit(gap.influence)) / (1 - sample.by_unit(np.ones(rows)))
    margin = _ROUNDING * max(losses)
    if variance := float(squares.sum()):
        margin += student_quantile(units - 1, normal_point(tests)) * math.sqrt(variance)
    # A difference of squares is the difference of the roots, times their sum.
    unit = 1.0 if target.classes else scale / (sum(map(math.sqrt, losses)) or 1.0)
    low, high = (gap.value - margin) * unit, (gap.value + margin) * unit
    verdict: Verdict = "better" if high < 0 else "worse" if low > 0 else "cannot tell"
    return Difference(value=gap.value * unit, low=low, high=high, verdict=verdict)


@dataclass(frozen=True, kw_only=True)
class Move:
    """Rows that the reference puts in one class, and the model in another."""

    before: str
    after: str
    rows: int


@dataclass(frozen=True, kw_only=True)
class Changes:
    """How the answers differ, over all the rows. Each model decides at its own cut-off."""

    rows: int
    changed: int | None = None  # classes only
    moves: tuple[Move, ...] = ()  # the commonest first
    # Numbers only: how far a prediction moves for the median row, and for all but one in twenty.
    median_shift: float | None = None
    large_shift: float | None = None


def count_changes(target: Target, answers: Floats | Ints, reference: Floats | Ints) -> Changes:
    """Both are (row,): the decided class's place in the target's, or the predicted number."""
    if not target.classes:
        median, large = np.quantile(np.abs(answers - reference), [0.5, 0.95]).tolist()
        return Changes(rows=len(answers), median_shift=median, large_shift=large)
    classes, size = target.classes, len(target.classes)
    codes, counts = np.unique(
        (reference * size + answers)[answers != reference], return_counts=True
    )
    moves = (
        Move(
            before=classes[codes[at] // size], after=classes[codes[at] % size], rows=int(counts[at])
        )
        for at in np.argsort(-counts, kind="stable")
    )
    return Changes(rows=len(answers), changed=int(counts.sum()), moves=tuple(moves))


@dataclass(frozen=True, kw_only=True)
class Pair:
    """One model against one that was named before it."""

    model: str
    reference: str
    difference: Difference | None  # None if too few rows are fair to both
    changes: Changes

    @property
    def verdict(self) -> Verdict:
        """What `model` is, against `reference`."""
        return self.difference.verdict if self.difference else "cannot tell"

    def to_dict(self) -> dict[str, Any]:
        """Return the pair as lists and dicts."""
        found, changes = self.difference, self.changes
        return {
            "model": self.model,
            "reference": self.reference,
            "verdict": self.verdict,
            "difference": found and found.to_dict(),
            "changes": asdict(changes) | {"moves": list(map(asdict, changes.moves))},
        }


@dataclass(frozen=True, kw_only=True)
class Standing:
    """Every model's scores on some rows, and the verdict on every pair."""

    rows: int  # that have a target
    fair_rows: int  # of those, which the scores and verdicts rest on
    scores: dict[str, Evaluation]  # by model, and empty if no row is fair
    pairs: tuple[Pair, ...]

    @property
    def winner(self) -> str | None:
        """The model that is clearly better than every other, if one is."""
        wins = [p.model for p in self.pairs if p.verdict == "better"]
        wins += [p.reference for p in self.pairs if p.verdict == "worse"]
        return next((name for name in wins if wins.count(name) == len(self.scores) - 1), None)

    def to_dict(self) -> dict[str, Any]:
        """Return the standing as lists and dicts."""
        return {
            "winner": self.winner,
            "rows": self.rows,
            "fair_rows": self.fair_rows,
            "pairs": [pair.to_dict() for pair in self.pairs],
            "scores": {name: each.to_dict()["metrics"] for name, each in self.scores.items()},
        }


@dataclass(frozen=True, kw_only=True)
class SegmentStanding(Standing, LabelledSegment):
    """The same, for the rows that share a value or a band of one column."""


Breakdown = BySegment[SegmentStanding]


@dataclass(frozen=True, kw_only=True)
class Comparison(Standing):
    """Several models, scored on the rows of one table that are fair to all of them."""

    target: Target = field(repr=False)
    models: tuple[str, ...]
    ids: tuple[str, ...]
    source: str  # which rows, as a phrase
    by: tuple[Breakdown, ...] = ()
    notes: tuple[str, ...] = ()  # which rows were left out and why, and how the rest were counted

    @property
    def verdict(self) -> Verdict:
        """What the last model is, against the first."""
        ends = (self.models[-1], self.models[0])
        return next(pair.verdict for pair in self.pairs if (pair.model, pair.reference) == ends)

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {
            "models": list(self.models),
            "ids": list(self.ids),
            "verdict": self.verdict,
            "metric": loss_name(self.target),
            "source": self.source,
            **super().to_dict(),
            "by": [each.to_dict() for each in self.by],
            "notes": list(self.notes),
        }
