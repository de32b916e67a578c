"""Everything that a model file holds, and the questions that its parts answer together."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from neurotab.analysis.challengers import Challenger
from neurotab.analysis.checks.findings import Finding
from neurotab.analysis.checks.overlap import Sketch
from neurotab.analysis.cutoff import Aim, Tradeoff
from neurotab.analysis.drift import Distribution
from neurotab.analysis.explain.drivers import Drivers
from neurotab.analysis.explain.reasons import Background, Contributions, explain_rows
from neurotab.analysis.explain.walks import Walker, make_walker
from neurotab.analysis.explain.words import Texts
from neurotab.analysis.exposure import Roster
from neurotab.analysis.extrapolation import Extents
from neurotab.analysis.periods import Period
from neurotab.analysis.ranges import ErrorModel, PredictionIntervals
from neurotab.analysis.score_drift import ScoreCounts
from neurotab.base.arrays import Floats
from neurotab.base.errors import OptionError
from neurotab.base.threads import Progress, silent
from neurotab.events.derivation import Derivation
from neurotab.metrics import Curves, Evaluation
from neurotab.model.identity import with_cutoff_suffix
from neurotab.network.recipe import Recipe
from neurotab.predictor.predictor import Predictor
from neurotab.table import Schema, Target

_Part = TypeVar("_Part")


@dataclass(frozen=True, kw_only=True)
class Choices:
    """What training was asked to do. `training/choices.py` says which options are kept."""

    options: dict[str, Any]
    recipe: Recipe | None = None  # in place of the default model
    tuned: tuple[Recipe, ...] = ()  # what a search added to the default model
    had_test_table: bool = False


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """How the model came about. Format 1 recorded no date, table, fingerprint or choices."""

    id: str  # of the networks, whatever the cut-off
    date: str | None = None  # when training ended, in UTC, as ISO 8601
    table: str | None = None  # what the training table was called, without its folders
    fingerprint: str | None = None  # of that table
    choices: Choices | None = None
    replaces: str | None = None  # the id of the model that this one was retrained from
    rows: int  # labelled rows in the training table
    unlabelled_rows: int = 0  # the table's other rows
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

    schema: Schema
    target: Target
    predictor: Predictor
    evaluation: Evaluation
    prior: tuple[float, ...]  # the training rows' class shares, or their mean
    provenance: Provenance
    cutoff: float = 0.5
    aim: Aim | None = None  # what the cut-off was chosen for, unless it was given as a number
    findings: tuple[Finding, ...] = ()  # the gravest first
    challengers: tuple[Challenger, ...] = ()  # scored on the rows behind `evaluation`
    # A model that was fitted as a scikit-learn estimator has none of the rest.
    drivers: Drivers | None = None
    curves: Curves | None = None  # of the rows behind `evaluation`
    background: Background | None = None
    tradeoff: Tradeoff | None = None  # two classes only
    counts: Tradeoff | None = None  # likewise, of the rows behind `evaluation`, at round cut-offs
    error_model: ErrorModel | None = None  # regression only
    errors_of_strangers: ErrorModel | None = None  # for the rows that `predictor.strangers` scores
    distributions: tuple[Distribution, ...] | None = None  # one for each variable
    score_counts: tuple[ScoreCounts, ...] = ()  # of held-out rows, then of the model's own
    extents: Extents = field(default_factory=Extents)
    sketch: Sketch | None = None
    roster: Roster | None = None  # where rows have subjects
    derivation: Derivation | None = None  # of a model that learned from a log
    periods: tuple[Period, ...] = ()  # its back-tests, the headline's first

    @cached_property
    def id(self) -> str:
        """Models with the same id give the same scores and the same decisions."""
        return with_cutoff_suffix(self.provenance.id, self.cutoff)

    @property
    def leaks(self) -> set[str]:
        """The columns that training suspected of giving the target away."""
        return {name for each in self.findings if each.kind == "leak" for name in each.columns}

    @property
    def has_chosen_cutoff(self) -> bool:
        """Whether someone chose the cut-off, in place of the 0.5 that training gives."""
        return self.cutoff != 0.5 or self.aim is not None

    @property
    def stamp(self) -> dict[str, str | None]:
        """The id, the date and the table's fingerprint, under the names that JSON gives them."""
        made = self.provenance
        return {"id": self.id, "date": made.date, "fingerprint": made.fingerprint}

    def contributions(
        self,
        values: Floats,
        progress: Progress = silent,
        pooled: tuple[int, ...] = (),
        texts: Texts | None = None,
    ) -> Contributions:
        """Share each row's prediction out among its columns."""
        background = require_kept(self.background, "explaining rows")
        return explain_rows(
            self.schema,
            self.target,
            self.predictor,
            background,
            lambda: self._walker,
            values,
            progress,
            pooled,
            texts,
        )

    @cached_property
    def _walker(self) -> Walker:
        background = require_kept(self.background, "explaining rows")
        return make_walker(self.predictor, self.schema, background.values)

    def require_error_model(self) -> ErrorModel:
        """Return what prediction intervals need, or say why this model gives none."""
        if self.target.task != "regression":
            raise OptionError(
                "--interval is for models that predict a number. "
                "This one's probabilities already say how sure it is."
            )
        return require_kept(self.error_model, "ranges")

    def intervals(self, values: Floats, predicted: Floats, level: float) -> PredictionIntervals:
        """Return each row's prediction interval. `predicted` is the predictor's for `values`."""
        floor = self.predictor.calibration.floor
        intervals = self.require_error_model().intervals(values, predicted, level, floor)
        if (strangers := self.predictor.strangers) and self.errors_of_strangers:
            wider = self.errors_of_strangers.intervals(
                values[:, strangers.variables], predicted, level, floor
            )
            is_known = strangers.are_known(np, values)
            intervals = replace(
                intervals,
                lower=np.where(is_known, intervals.lower, wider.lower),
                upper=np.where(is_known, intervals.upper, wider.upper),
            )
        if (trend := self.predictor.trend) and self.provenance.time:
            ends = np.stack([intervals.lower, intervals.upper])
            lower, upper = trend.widen(values, predicted[:, 0], ends)
            lower = lower if floor is None else np.maximum(lower, floor)
            intervals = replace(intervals, lower=lower, upper=upper)
        return self.extents.widen(intervals, values, floor)

    def is_valid(self) -> bool:
        """Say whether all holds of a loaded model that training makes true.

        A file can have the right types and still not fit together. A part that is far out may
        raise any error instead.
        """
        schema, target = self.schema, self.target
        pairs = zip(self.distributions or (), schema.variables, strict=True)
        return (
            schema.is_valid(target.name)
            and target.is_valid()
            and len(self.prior) == (len(target.labels) or 1)
            and 0 <= self.cutoff < 2
            and self.predictor.is_valid(schema, target)
            and self.extents.is_valid(schema)
            and all(part.is_valid(target) for part in (self.evaluation, self.drivers) if part)
            and all(
                part.is_valid(schema)
                for part in (self.background, self.error_model, self.errors_of_strangers)
                if part
            )
            and all(part.is_valid() for part in (self.curves, self.sketch) if part)
            and all(part.is_valid() for part in (self.tradeoff, self.counts) if part)
            and all(part.is_valid(target) for part in self.score_counts)
            and (self.derivation is None or self.derivation.is_valid())
            and all(period.is_valid(target) for period in self.periods)
            and (self.roster is None or self.roster.is_valid())
            and (self.distributions is None or all(own.is_valid(v) for own, v in pairs))
        )


def require_kept(part: _Part | None, purpose: str) -> _Part:
    """Return `part`, or explain why the model lacks it."""
    if part is None:
        raise OptionError(
            f"This model keeps nothing for {purpose}, as it was fitted as a scikit-learn "
            "estimator. Train it with neurotab.train or `neurotab train`."
        )
    return part
