"""All that `evaluate --by` finds of one column: each segment's scores, fairness and stand-ins."""

from dataclasses import dataclass, replace
from typing import Any, Self

from neurotab.analysis.fairness import Fairness
from neurotab.analysis.proxies import Proxies
from neurotab.analysis.segmentation import BySegment, LabelledSegment, Segmentation
from neurotab.base.arrays import Floats, Ints
from neurotab.metrics import Evaluation, evaluate
from neurotab.table import Target


@dataclass(frozen=True, kw_only=True)
class Segment(LabelledSegment):
    """The rows that share a value, or a band of values, and their scores."""

    evaluation: Evaluation

    def to_dict(self) -> dict[str, Any]:
        """Return the scores as lists and dicts."""
        return self.evaluation.to_dict()


@dataclass(frozen=True, kw_only=True)
class Segments(BySegment[Segment]):
    """Categories stand largest first, and numbers and dates in rising order."""

    fairness: Fairness
    proxies: Proxies

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        more = {"fairness": self.fairness.to_dict(), "proxies": self.proxies.to_dict()}
        return super().to_dict() | more

    def for_report(self) -> Self:
        """Also leave the segments that a report may not list out of the measures of fairness."""
        hidden = {s.label for s in self.segments if not s.is_listed}
        return replace(super().for_report(), fairness=self.fairness.without(hidden))


def score_segments(
    target: Target,
    divided: Segmentation,
    truth: Floats,
    predicted: Floats,
    *,
    cutoff: float,
    weights: Floats | None = None,
    groups: Ints | None = None,
) -> tuple[Segment, ...]:
    """Score each segment, as `evaluate` scores the whole."""
    segments = []
    for (label, rows), is_listed in zip(divided, divided.is_listed, strict=True):
        evaluation = evaluate(
            target,
            truth[rows],
            predicted[rows],
            weights=None if weights is None else weights[rows],
            groups=None if groups is None else groups[rows],
            cutoff=cutoff,
        )
        segments.append(Segment(label=label, evaluation=evaluation, is_listed=is_listed))
    return tuple(segments)
