"""How simpler models fared in the network's own test. `training/challengers.py` fits them."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from neurotab.analysis.compare import Difference, Verdict
from neurotab.metrics import Score

Family = Literal["linear", "trees"]


@dataclass(frozen=True, kw_only=True)
class Challenger:
    """A model that was fitted only to be compared with. Its scores are all that is kept."""

    name: Family
    metrics: dict[str, Score]
    difference: Difference | None  # its loss less the network's; None if the rows are too few
    is_sampled: bool = False  # it learned from a sample of the rows that the network had

    @property
    def verdict(self) -> Verdict:
        """What it is, against the network."""
        return self.difference.verdict if self.difference else "cannot tell"

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        found = self.difference
        return {
            "model": self.name,
            "reference": "network",
            "verdict": self.verdict,
            "difference": found and found.to_dict(),
            "metrics": {name: asdict(score) for name, score in self.metrics.items()},
            "sampled": self.is_sampled,
        }
