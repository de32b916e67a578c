"""How a model of a log fared in each of its last periods, beside a rule that needs no network."""

from dataclasses import dataclass
from typing import Any

from neurotab.metrics import Evaluation
from neurotab.table import Target


@dataclass(frozen=True, kw_only=True)
class Period:
    """One horizon, as predicted from the day before it."""

    as_of: str
    model: Evaluation
    rule: Evaluation  # ranking by days since the last event, or for a sum, the horizon before

    def is_valid(self, target: Target) -> bool:
        """Say whether a loaded period can be shown."""
        return self.model.is_valid(target) and self.rule.is_valid(target)

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        model, rule = self.model.to_dict(), self.rule.to_dict()
        return {
            "as_of": self.as_of,
            **{key: model[key] for key in ("rows", "source", "positive_share", "metrics")},
            "rule": {key: rule[key] for key in ("source", "metrics")},
        }
