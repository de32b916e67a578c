"""Everything that a model file holds."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from neurotab.metrics import Evaluation
from neurotab.model.curves import Curves
from neurotab.model.drivers import Drivers
from neurotab.model.predictor import Predictor
from neurotab.model.summaries import Background, ColumnSummary, Ranges, Sketch, Tradeoff
from neurotab.table import Column, Target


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
        return self.kind in ("leak", "overlap", "too_good")

    def to_dict(self) -> dict[str, Any]:
        """Return the finding as `--json` prints it."""
        return {"kind": self.kind, "columns": list(self.columns), "message": self.message}


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """How the model came about."""

    rows: int  # labelled rows in the training table
    trained_rows: int  # those that some member trained on
    design: str  # the effort or the recipe, in words
    seed: int
    weight: str | None = None  # the columns in these roles
    group: str | None = None
    time: str | None = None
    notes: tuple[str, ...] = ()  # what was skipped or decided while reading and splitting
    seconds: dict[str, float] = field(default_factory=dict)  # "fit" and "total"
    versions: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class TrainedModel:
    """A model as plain data. A field added here is saved and loaded with no further code."""

    columns: tuple[Column, ...]  # every column but the target, unused ones too
    target: Target
    predictor: Predictor
    evaluation: Evaluation
    prior: tuple[float, ...]  # the training rows' class shares, or their mean
    provenance: Provenance
    cutoff: float = 0.5
    findings: tuple[Finding, ...] = ()  # the gravest first
    # A model that was fitted as a scikit-learn estimator has none of the rest.
    drivers: Drivers | None = None
    curves: Curves | None = None  # of the rows behind `evaluation`
    background: Background | None = None
    tradeoff: Tradeoff | None = None  # two classes only
    ranges: Ranges | None = None  # regression only
    summaries: tuple[ColumnSummary, ...] | None = None  # one per used column
    sketch: Sketch | None = None

    @cached_property
    def used_columns(self) -> tuple[Column, ...]:
        """The columns of `values`, in order."""
        return tuple(column for column in self.columns if column.kind != "unused")
