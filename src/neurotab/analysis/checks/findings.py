"""What a check reports, and the order in which a user reads the reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from neurotab.table import Schema

_GRAVEST_FIRST = (
    "leak",
    "overlap",
    "too_good",
    "horizon",
    "no_signal",
    "late_outcomes",
    "cut_off",
    "direction",
    "wild_target",
    "rare_class",
    "duplicates",
)


@dataclass(frozen=True, kw_only=True)
class Finding:
    """Something about the data or the model that the user should know, with its fix."""

    kind: str
    columns: tuple[str, ...] = ()
    message: str
    undo: str = ""  # the option that brings back a column that was set aside

    @property
    def is_grave(self) -> bool:
        """Whether it makes the scores untrustworthy."""
        return self.kind in ("leak", "overlap", "too_good", "late_outcomes")

    def to_dict(self) -> dict[str, Any]:
        """Return the finding as `--json` prints it."""
        return {"kind": self.kind, "columns": list(self.columns), "message": self.message}


def gravest_first(findings: Sequence[Finding], schema: Schema) -> tuple[Finding, ...]:
    """Order the findings. Leaks that are still in the model lead, and joint ones before all."""
    names = set(schema.names)

    def rank(finding: Finding) -> tuple[bool, int, int]:
        is_mended = finding.kind == "leak" and names.isdisjoint(finding.columns)
        place = (*_GRAVEST_FIRST, finding.kind).index(finding.kind)
        return not finding.is_grave, place + len(_GRAVEST_FIRST) * is_mended, -len(finding.columns)

    return tuple(sorted(findings, key=rank))
