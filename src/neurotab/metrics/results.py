"""What an evaluation holds. It is plain data, and is saved in the model file."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Score:
    """A metric's value, its 95% interval, and what guessing without inputs scores."""

    value: float
    low: float
    high: float
    baseline: float


@dataclass(frozen=True)
class Confusion:
    """Rows are the truth and columns the prediction. With weights, cells are sums of weights."""

    labels: tuple[str, ...]
    counts: tuple[tuple[int | float, ...], ...]


@dataclass(frozen=True)
class Evaluation:
    """How good some predictions are. A metric that these rows leave undefined is absent."""

    rows: int
    metrics: dict[str, Score]
    confusion: Confusion | None = None
    cutoff: float | None = None
    source: str = ""  # which rows were scored, as a plain phrase
    positive_share: float | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the evaluation as the lists and dicts that `--json` prints."""
        confusion = self.confusion and {
            "labels": list(self.confusion.labels),
            "counts": [list(row) for row in self.confusion.counts],
        }
        return {
            "rows": self.rows,
            "source": self.source,
            "metrics": {name: asdict(score) for name, score in self.metrics.items()},
            "confusion": confusion,
            "cutoff": self.cutoff,
            "positive_share": self.positive_share,
        }
