"""Everything that a model file holds."""

from dataclasses import dataclass, field
from functools import cached_property

from neurotab.metrics import Evaluation
from neurotab.model.predictor import Predictor
from neurotab.table import Column, Target


@dataclass(frozen=True, kw_only=True)
class Finding:
    """Something about the data or the model that the user should know, with its fix."""

    kind: str
    columns: tuple[str, ...] = ()
    message: str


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
    findings: tuple[Finding, ...] = ()

    @cached_property
    def used_columns(self) -> tuple[Column, ...]:
        """The columns of `values`, in order."""
        return tuple(column for column in self.columns if column.kind != "unused")
