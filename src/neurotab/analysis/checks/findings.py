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
        """Whether it is of a kind that makes scores untrustworthy."""
        return self.kind in ("leak", "overlap", "too_good", "late_outcomes")

    def is_mended(self, schema: Schema) -> bool:
        """Whether it is a leak whose columns were all set aside, so that it spoils nothing."""
        is_leak = self.kind == "leak" and bool(self.columns)
        return is_leak and set(self.columns) <= {column.name for column in schema.unused}

    def spoils(self, schema: Schema) -> bool:
        """Whether the scores of a model with these columns are still untrustworthy."""
        return self.is_grave and not self.is_mended(schema)

    def to_dict(self) -> dict[str, Any]:
        """Return the finding as `--json` prints it."""
        return {"kind": self.kind, "columns": list(self.columns), "message": self.message}


def gravest_first(findings: Sequence[Finding], schema: Schema) -> tuple[Finding, ...]:
    """Order the findings. Leaks that are still in the model lead, and joint ones before all."""

    def rank(finding: Finding) -> tuple[bool, int, int]:
        is_mended = finding.is_mended(schema)
        place = (*_GRAVEST_FIRST, finding.kind).index(finding.kind)
        return not finding.is_grave, place + len(_GRAVEST_FIRST) * is_mended, -len(finding.columns)

    return tuple(sorted(findings, key=rank))
