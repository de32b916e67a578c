"""From a table to labelled rows in numeric form, with test rows kept apart from the start."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from neurotab.analysis.checks.copies import check_copies, recurring_share
from neurotab.analysis.checks.findings import Finding
from neurotab.analysis.checks.screening import screen, useless_names
from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.threads import Progress
from neurotab.features.rows import Rows, RowSource
from neurotab.predictor.predictor import Calibration
from neurotab.table import (
    Data,
    Schema,
    Scratch,
    StoredValues,
    Table,
    Target,
    Typed,
    open_table,
)
from neurotab.training import splits
from neurotab.training.disk import kinds_of_truth, sample_rows, write_rows
from neurotab.training.labelling import (
    Labelled,
    check_columns,
    check_enough,
    claimed_columns,
    find_target,
    labelled_rows,
    type_columns,
    unused_reasons,
)
from neurotab.training.options import Options
from neurotab.training.splits import Grouping, Sample, find_grouping
from neurotab.training.testing import (
    UnreadTestRows,
    hold_out_at_random,
    hold_out_latest,
    read_test_rows,
    wants_random_split,
)

FOLDS = 5

Periods = tuple[Bools, Bools]


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """What a model learns from, and what it is tested on."""

    schema: Schema
    target: Target
    source: RowSource  # every training row
    sample: Sample  # the training rows, or as many as memory allows
    test: Sample | None = None
    test_source: str = ""  # which rows those are, as a phrase
    # With --time: the rows before the test rows, and the test rows, within `sample`.
    periods: Periods | None = None
    earlier_source: RowSource | None = None  # all the earlier rows, if `source` is on disk
    is_shuffled: bool = False  # the training rows stand in random order
    places: Ints | None = None  # if so, where those of `sample` stood in the table
    labelled_rows: int
    group: str | None = None
    has_copies: bool = False  # more rows repeat than chance explains
    recurring: float = 0.0  # the share of new rows expected to be copies of training rows
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()

    @property
    def subjects(self) -> Ints:
        """Whose each row of `sample` is. The model stores no value that one of them alone has."""
        # Without a column that names them, a group is only rows that happen to be alike.
        return self.sample.groups if self.group else np.arange(len(self.sample.groups))

    @property
    def plain_calibration(self) -> Calibration:
        """The last step of a model whose logits need no correction."""
        never_negative = self.target.task == "regression" and self.sample.rows.truth.min() >= 0
        return Calibration(task=self.target.task, floor=0.0 if never_negative else None)


@contextmanager
def open_dataset(data: Data, options: Options, progress: Progress) -> Iterator[Dataset]:
    """Read `data`. If it is large, its rows stay in scratch files until the block ends."""
    progress("Reading", 0.0)
    with Scratch(progress) as scratch:
        table = open_table(
            data, scratch, encoding=options.encoding, sheet=options.sheet, needed=[options.target]
        )
        dataset = build_dataset(table, options)
        del table
        yield dataset


def build_dataset(table: Table, options: Options) -> Dataset:
    """Decide what each column means, split the rows, and check the training side."""
    target, truth = find_target(table, options)
    claimed, notes = claimed_columns(table, target, options), list(table.notes)
    labelled = labelled_rows(table, truth, options.weight, notes)
    check_enough(labelled, target, options)
    typed = type_columns(labelled.table, target, claimed, options)
    grouping = find_grouping(labelled.table, typed, options.group, folds=FOLDS)
    if grouping.column:
        notes.append(f"Rows with the same {grouping.column!r} stay together in every split.")

    groups, copies, test = grouping.groups, grouping.copies, None
    recurring = (
        0.0 if copies is None or grouping.column or options.time else recurring_share(copies)
    )
    if wants_random_split(options):
        trained, test = hold_out_at_random(labelled, groups, target, options)
        recurring = recurring_share(groups[trained]) if recurring else 0.0
        labelled, groups = labelled.take(trained), splits.dense(groups[trained])
        # Typed afresh, so that not even a list of categories comes from the test rows.
        typed = type_columns(labelled.table, target, claimed | unused_reasons(typed), options)

    side = _TrainingSide.of(labelled, typed, groups, options)
    sample, periods = side.in_memory(target, options.seed)
    schema, sample, findings = _checked(side, sample, target, grouping, options)
    check_columns(table, schema)
    if len(labelled.table) < len(table):
        left_out = ~np.isin(np.asarray(table.source_rows), labelled.table.source_rows)
        schema = schema.accepting(table.take(left_out))
    dataset = Dataset(
        schema=schema,
        target=target,
        source=sample.rows,
        sample=sample,
        periods=periods,
        is_shuffled=test is not None,
        places=trained if test and len(trained) == len(sample.rows) else None,
        labelled_rows=len(grouping.groups),
        group=grouping.column,
        has_copies=copies is not None,
        recurring=recurring,
        notes=(*notes, *typed.notes),
        findings=findings,
    )
    return side.with_rows_on_disk(_with_test(dataset, test, options), options.seed)


@dataclass(frozen=True)
class _TrainingSide:
    """Every training row, whose values may be on disk."""

    labelled: Labelled
    typed: Typed
    groups: Ints
    folds: Ints
    periods: Periods | None

    @classmethod
    def of(cls, labelled: Labelled, typed: Typed, groups: Ints, options: Options) -> Self:
        time = options.time
        periods = hold_out_latest(labelled.table, time, groups, options) if time else None
        folds = _deal(labelled.truth, groups, periods, options)
        return cls(labelled, typed, groups, folds, periods)

    def in_memory(self, target: Target, seed: int) -> tuple[Sample, Periods | None]:
        """All the rows, or a sample of those on disk, and their periods."""
        values, periods = self.typed.values, self.periods
        truth, weights, folds = self.labelled.truth, self.labelled.weights, self.folds
        if not isinstance(values, StoredValues):
            return Sample(rows=Rows(values, truth, weights, folds), groups=self.groups), periods
        cover = [kinds_of_truth(truth, target), folds, *(periods or ())]
        kept = sample_rows(len(truth), len(values.columns), seed, cover)
        rows = Rows(values[kept], truth[kept], weights[kept], folds[kept])
        sample = Sample(rows=rows, groups=splits.dense(self.groups[kept]))
        return sample, periods and (periods[0][kept], periods[1][kept])

    def with_rows_on_disk(self, dataset: Dataset, seed: int) -> Dataset:
        """Where memory holds only a sample, let `dataset` train from shuffled files of all rows."""
        values, periods = self.typed.values, self.periods
        if not isinstance(values, StoredValues):
            return dataset
        left = set(dataset.schema.names)
        pairs = zip(values.columns, self.typed.schema.variables, strict=True)
        stored = [cells for cells, variable in pairs if variable.column.name in left]
        labels = (self.labelled.truth, self.labelled.weights, self.folds)
        write = partial(write_rows, values.scratch, stored, labels, seed=seed)
        is_sampled = periods is not None and len(dataset.sample.rows) < len(values)
        return replace(
            dataset,
            source=write(np.ones(len(values), bool)),
            earlier_source=write(periods[0]) if periods else None,
            test_source="a sample of " * is_sampled + dataset.test_source,
        )


def _checked(
    side: _TrainingSide, sample: Sample, target: Target, grouping: Grouping, options: Options
) -> tuple[Schema, Sample, tuple[Finding, ...]]:
    """The columns and the sample, less what the checks set aside, and their findings."""
    schema, rows, findings = side.typed.schema, sample.rows, tuple[Finding, ...]()
    if not options.as_estimator:
        keep, truth = set(map(side.labelled.table.find, options.kind or ())), side.labelled.truth
        useless = useless_names(schema, side.typed.values, truth, side.folds, target)
        schema, rows, findings = screen(schema, rows, sample.groups, target, useless, keep)
        findings += check_copies(grouping.copies, stay_together=grouping.joins_copies)
    rows = replace(rows, values=np.ascontiguousarray(rows.values))
    return schema, replace(sample, rows=rows), findings


def _with_test(dataset: Dataset, test: UnreadTestRows | None, options: Options) -> Dataset:
    """Say what the model is tested on. `test` is a share of the table, if one was split off."""
    if dataset.periods:
        source = f"the latest rows by {options.time}, predicted from the earlier ones"
        return replace(dataset, test_source=source)
    schema, target = dataset.schema, dataset.target
    with Scratch() as scratch:
        if options.test is not None:
            test = read_test_rows(options.test, scratch, schema, target, dataset.group, options)
        if test is None:
            return dataset
        test = test.within_memory(target, len(schema.variables), options.seed)
        sample, notes = test.parse(schema)
    return replace(dataset, test=sample, test_source=test.source, notes=dataset.notes + notes)


def _deal(truth: Floats, groups: Ints, periods: Periods | None, options: Options) -> Ints:
    """Each row's fold. The groups of the earlier period fill every fold by themselves."""
    # With twice the folds, each network sees nine tenths of the rows instead of four fifths.
    count = 2 * FOLDS if options.effort == "best" else FOLDS
    if periods is None:
        return splits.assign_folds(truth, groups, min(count, groups.max() + 1), options.seed)
    folds, is_early = np.zeros(len(truth), np.intp), np.isin(groups, groups[periods[0]])
    for part in filter(np.any, (is_early, ~is_early)):
        folds[part] = _deal(truth[part], splits.dense(groups[part]), None, options)
    return folds
