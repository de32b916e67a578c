"""What a model learns from and is tested on. `assembly.py` makes it from a table."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from neurotab.analysis.checks.findings import Finding
from neurotab.analysis.exposure import Roster
from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.features.rows import CrossFit, RowSource
from neurotab.predictor.predictor import Calibration, Predictor
from neurotab.table import Schema, Target
from neurotab.training.splits import Sample

FOLDS = 5
_HASHED_ROWS = 2000


@dataclass(frozen=True, kw_only=True)
class Timeline:
    """When the training rows happened, and the two periods of a back-test. Arrays are (row,)."""

    column: str
    times: Floats
    earlier: Bools
    latest: Bools
    leads: bool  # the back-test gives the headline, however easy later rows prove to be
    earlier_source: RowSource | None = None  # all the earlier rows, if they are on disk
    cross_fit: CrossFit | None = None  # from the earlier rows' targets alone

    def take(self, rows: Ints) -> "Timeline":
        """The same, for some of the rows."""
        return replace(
            self,
            times=self.times[rows],
            earlier=self.earlier[rows],
            latest=self.latest[rows],
            cross_fit=self.cross_fit and self.cross_fit.take(rows),
        )

    def as_known_earlier(self, sample: Sample) -> Sample:
        """The rows, with no variable that a later target has shaped."""
        return replace(sample, rows=sample.rows.with_cross_fit(self.cross_fit))


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """What a model learns from, and what it is tested on."""

    schema: Schema
    target: Target
    source: RowSource  # every training row
    sample: Sample  # the training rows, or as many as memory allows
    test: Sample | None = None
    test_source: str = ""  # which rows those are, as a phrase
    timeline: Timeline | None = None  # of `sample`
    is_shuffled: bool = False  # the training rows stand in random order
    places: Ints | None = None  # if so, where those of `sample` stood in the table
    labelled_rows: int
    unlabelled_rows: int = 0
    table_name: str = ""  # without its folders
    fingerprint: str = ""  # of the whole table
    has_subjects: bool = False  # each group of `sample` is a subject, and not just copies
    group: str | None = None  # the column that names them
    roster: Roster | None = None
    # Where it is unclear whether new rows will have the same subjects, this dataset's folds let
    # them recur. `of_strangers` then keeps them apart, and `known_by` tells who is known.
    of_strangers: "Dataset | None" = None
    known_by: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()  # used columns that the networks are not shown
    stands_for: Predictor | None = None  # in a back-test, the model whose like is to be made
    pools_days: bool = False  # its rows are a log's subjects, each as of several days
    has_copies: bool = False  # more rows repeat than chance explains
    recurring: float = 0.0  # the share of new rows expected to be copies of training rows
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()

    @property
    def subjects(self) -> Ints:
        """Whose each row of `sample` is. The model stores no value that one of them alone has."""
        return self.sample.groups if self.has_subjects else np.arange(len(self.sample.groups))

    @property
    def cautious(self) -> "Dataset":
        """The dataset that gives the headline."""
        return self.of_strangers or self

    @property
    def suspects(self) -> tuple[str, ...]:
        """The used columns that nearly give the target away."""
        named = {name for f in self.findings if f.kind == "leak" for name in f.columns}
        return tuple(name for name in self.cautious.schema.names if name in named)

    @cached_property
    def inputs(self) -> tuple[int, ...]:
        """The variables that the networks see, in an order that only their values decide.

        So neither the order of a table's columns nor their names change the model.
        """
        values = self.sample.rows.values
        shown = [
            place
            for place, variable in enumerate(self.schema.variables)
            if variable.is_input and variable.column.name not in self.hidden
        ]
        # Some rows tell most columns apart, but flags that are nearly always off need them all.
        for step in (max(1, len(values) // _HASHED_ROWS), 1):
            cells = np.nan_to_num(values[::step].T + 0.0, nan=np.inf)
            hashes = {place: hashlib.sha256(cells[place].tobytes()).digest() for place in shown}
            if len(set(hashes.values())) == len(shown):
                break
        return tuple(sorted(shown, key=hashes.__getitem__))

    @property
    def plain_calibration(self) -> Calibration:
        """The last step of a model whose logits need no correction."""
        never_negative = self.target.task == "regression" and self.sample.rows.truth.min() >= 0
        return Calibration(task=self.target.task, floor=0.0 if never_negative else None)
