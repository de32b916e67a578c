"""All that `evaluate --by` finds of one column: each segment's scores, fairness and stand-ins."""

from dataclasses import dataclass, replace
from typing import Any

from neurotab.analysis.fairness import Fairness
from neurotab.analysis.proxies import Proxies
from neurotab.analysis.segmentation import RARE, Segmentation
from neurotab.base.arrays import Floats, Ints
from neurotab.metrics import Evaluation, evaluate
from neurotab.table import Target


@dataclass(frozen=True, kw_only=True)
class Segment:
    """The rows that share a value, or a band of values, and their scores."""

    label: str
    evaluation: Evaluation
    is_listed: bool  # whether a report may show the label


@dataclass(frozen=True, kw_only=True)
class Segments:
    """Categories stand largest first, and numbers and dates in rising order."""

    column: str
    segments: tuple[Segment, ...]
    fairness: Fairness
    proxies: Proxies

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        segments = [{"label": s.label, **s.evaluation.to_dict()} for s in self.segments]
        return {
            "column": self.column,
            "segments": segments,
            "fairness": self.fairness.to_dict(),
            "proxies": self.proxies.to_dict(),
        }

    def for_report(self) -> "Segments":
        """Return the segments, without the labels of those too small for a report to list."""
        segments = (s if s.is_listed else replace(s, label=RARE) for s in self.segments)
        hidden = {s.label for s in self.segments if not s.is_listed}
        return replace(self, segments=tuple(segments), fairness=self.fairness.without(hidden))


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
