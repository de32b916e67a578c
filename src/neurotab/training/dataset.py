"""From a table to labelled rows in numeric form, with test rows kept apart from the start."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from neurotab.analysis.checks import check_copies
from neurotab.analysis.copies import find_copies, recurring_share
from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.errors import OptionError
from neurotab.base.progress import Progress
from neurotab.features.rows import Rows, RowSource
from neurotab.model.predictor import Calibration
from neurotab.model.trained import Finding
from neurotab.table import (
    Column,
    Data,
    Scratch,
    StoredTable,
    StoredValues,
    Table,
    Target,
    Typed,
    open_table,
    parse_columns,
    parse_groups,
    parse_target,
    parse_times,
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
from neurotab.training.screening import screen, useless_names

FOLDS = 5
_USUAL_TEST_SHARE = 0.2


@dataclass(frozen=True, kw_only=True)
class Sample:
    """Rows in memory, and which of them belong together."""

    rows: Rows
    groups: Ints  # (row,) dense

    def take(self, chosen: Ints | Bools) -> "Sample":
        """The chosen rows."""
        return Sample(rows=self.rows.take(chosen), groups=splits.dense(self.groups[chosen]))


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """What a model learns from, and what it is tested on."""

    columns: tuple[Column, ...]
    target: Target
    source: RowSource  # every training row
    sample: Sample  # the training rows, or as many as memory allows
    test: Sample | None = None
    test_source: str = ""  # which rows those are, as a phrase
    # With --time: the rows before the test rows, and the test rows, within `sample`.
    periods: tuple[Bools, Bools] | None = None
    earlier_source: RowSource | None = None  # all the earlier rows, if `source` is on disk
    is_shuffled: bool = False  # the training rows stand in random order
    labelled_rows: int
    group: str | None = None
    has_copies: bool = False  # more rows repeat than chance explains
    recurring: float = 0.0  # the share of new rows expected to be copies of training rows
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()

    @property
    def plain_calibration(self) -> Calibration:
        """The last step of a model whose logits need no correction."""
        never_negative = self.target.task == "regression" and self.sample.rows.truth.min() >= 0
        return Calibration(task=self.target.task, floor=0.0 if never_negative else None)


@dataclass(frozen=True)
class _TestRows:
    labelled: Labelled
    groups: Ints | None
    source: str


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
    claimed = claimed_columns(table, target, options)
    notes = list(table.notes)
    labelled = labelled_rows(table, truth, options.weight, notes)
    check_enough(labelled, target, options)
    typed = type_columns(labelled.table, target, claimed, options)
    group, groups = _find_groups(labelled.table, typed, options, notes)
    copies = find_copies(typed.values)
    joined = None if copies is None else _join_copies(groups, copies)
    groups = groups if joined is None else joined

    all_rows, share, test = len(groups), options.test_size or _USUAL_TEST_SHARE, None
    recurring = 0.0 if copies is None or group or options.time else recurring_share(copies)
    wants_split = options.test_size or (options.recipe and not options.as_estimator)
    if wants_split and not options.time and options.test is None:
        trained, tested = _split(labelled.truth, groups, target, share, options.seed)
        source = f"a random {share:.0%} of the rows, kept out of training"
        test = _TestRows(labelled.take(tested), groups[tested], source)
        recurring = recurring_share(groups[trained]) if recurring else 0.0
        labelled, groups = labelled.take(trained), splits.dense(groups[trained])
        # Typed afresh, so that not even a list of categories comes from the test rows.
        typed = type_columns(labelled.table, target, claimed | unused_reasons(typed), options)

    periods = _periods(labelled.table, groups, share, options) if options.time else None
    folds = _deal(labelled.truth, groups, periods, options)
    columns, values, truth = typed.columns, typed.values, labelled.truth
    labels, used = (truth, labelled.weights, folds), _used(columns)
    kept: Ints | slice = slice(None)
    if isinstance(values, StoredValues):
        cover = [kinds_of_truth(truth, target), folds, *(periods or ())]
        kept = sample_rows(len(truth), len(used), options.seed, cover)
        rows = Rows(values[kept], truth[kept], labelled.weights[kept], folds[kept])
        groups = splits.dense(groups[kept])
    else:
        rows = Rows(values, *labels)
    findings: tuple[Finding, ...] = ()
    if not options.as_estimator:
        keep = {table.find(name) for name in options.kind}
        useless = useless_names(used, values, truth, folds, target)
        columns, rows, findings = screen(columns, rows, groups, target, useless, keep)
        findings += check_copies(copies, stay_together=joined is not None)
    check_columns(table, columns)

    rows = replace(rows, values=np.ascontiguousarray(rows.values))
    with Scratch() as scratch:
        if options.test is not None:
            test = _read_test(options.test, scratch, columns, target, group, options, notes)
        dataset = Dataset(
            columns=columns,
            target=target,
            source=rows,
            sample=Sample(rows=rows, groups=groups),
            test_source=f"the latest rows by {options.time}, predicted from the earlier ones"
            if periods
            else "",
            periods=periods and (periods[0][kept], periods[1][kept]),
            is_shuffled=test is not None and options.test is None,
            labelled_rows=all_rows,
            group=group,
            has_copies=copies is not None,
            recurring=recurring,
            notes=(*notes, *typed.notes),
            findings=findings,
        )
        dataset = dataset if test is None else _with_test(dataset, test, options.seed)
    if not isinstance(values, StoredValues):
        return dataset
    left = {column.name for column in _used(columns)}
    stored = [cells for cells, own in zip(values.columns, used, strict=True) if own.name in left]
    write = partial(write_rows, values.scratch, stored, labels, seed=options.seed)
    return replace(
        dataset,
        source=write(np.ones(len(truth), bool)),
        earlier_source=write(periods[0]) if periods else None,
        test_source="a sample of " * bool(periods and len(rows) < len(truth)) + dataset.test_source,
    )


def _used(columns: tuple[Column, ...]) -> list[Column]:
    return [column for column in columns if column.kind != "unused"]


def _deal(
    truth: Floats, groups: Ints, periods: tuple[Bools, Bools] | None, options: Options
) -> Ints:
    """Each row's fold. The groups of the earlier period fill every fold by themselves."""
    # With twice the folds, each network sees nine tenths of the rows instead of four fifths.
    count = 2 * FOLDS if options.effort == "best" else FOLDS
    if periods is None:
        return splits.assign_folds(truth, groups, min(count, groups.max() + 1), options.seed)
    folds, is_early = np.zeros(len(truth), np.intp), np.isin(groups, groups[periods[0]])
    for part in filter(np.any, (is_early, ~is_early)):
        folds[part] = _deal(truth[part], splits.dense(groups[part]), None, options)
    return folds


def _split(
    truth: Floats, groups: Ints, target: Target, share: float, seed: int
) -> tuple[Ints, Ints]:
    classes = None if target.task == "regression" else truth.astype(np.intp)
    trained, tested = splits.split_at_random(groups, classes, share, seed)
    if len(tested) < 1 or len(np.unique(groups[trained])) < 2:
        raise OptionError(
            f"Testing on {share:.0%} of {len(groups):,} rows leaves one side nearly empty. "
            "Change --test-size."
        )
    return trained, tested


def _read_test(
    data: Data,
    scratch: Scratch,
    columns: tuple[Column, ...],
    target: Target,
    group: str | None,
    options: Options,
    notes: list[str],
) -> _TestRows:
    needed = [target.name, *(column.name for column in _used(columns))]
    table = open_table(data, scratch, encoding=options.encoding, needed=needed)
    weight = options.weight if options.weight and table.has(options.weight) else None
    labelled = labelled_rows(table, parse_target(table, target), weight, notes)
    groups = parse_groups(labelled.table, group) if group and table.has(group) else None
    return _TestRows(labelled, groups, f"the test rows of {table.name}")


def _with_test(dataset: Dataset, test: _TestRows, seed: int) -> Dataset:
    if isinstance(test.labelled.table, StoredTable):
        truth = test.labelled.truth
        cover = [kinds_of_truth(truth, dataset.target)]
        kept = sample_rows(len(truth), len(_used(dataset.columns)), seed, cover)
        if len(kept) < len(truth):
            groups = None if test.groups is None else test.groups[kept]
            test = _TestRows(test.labelled.take(kept), groups, f"a sample of {test.source}")
    labelled, count = test.labelled, len(test.labelled.truth)
    parsed = parse_columns(labelled.table, dataset.columns, bad_cells="missing")
    rows = Rows(parsed.values, labelled.truth, labelled.weights, np.zeros(count, np.intp))
    groups = np.arange(count) if test.groups is None else splits.dense(test.groups)
    return replace(
        dataset,
        test=Sample(rows=rows, groups=groups),
        test_source=test.source,
        notes=(*dataset.notes, *(f"Test rows: {note}" for note in parsed.notes)),
    )


def _find_groups(
    table: Table, typed: Typed, options: Options, notes: list[str]
) -> tuple[str | None, Ints]:
    """The column that groups the rows, if any, and each row's group."""
    name = table.find(options.group) if options.group else None
    repeating = [column.name for column in typed.columns if column.identifies_rows]
    groups: Ints = np.arange(len(table))
    if name or repeating:
        name = name or repeating[0]
        groups = splits.dense(parse_groups(table, name))
        if groups.max() < 2:
            raise OptionError(
                f"{name!r} has only {groups.max() + 1} different values. Keeping each group on one "
                "side of a split needs at least 3. Choose another --group."
            )
        notes.append(f"Rows with the same {name!r} stay together in every split.")
    return name, groups


def _join_copies(groups: Ints, copies: Ints) -> Ints | None:
    """Groups that also keep each row's copies together, if a split could still divide those."""
    merged = splits.merge_groups(groups, copies)
    # Chance matches can chain most groups into one.
    largest = max(len(merged) / FOLDS, np.bincount(groups).max())
    return merged if np.bincount(merged).max() <= largest else None


def _periods(table: Table, groups: Ints, share: float, options: Options) -> tuple[Bools, Bools]:
    times = parse_times(table, options.time or "")
    problem = f"--time {options.time} does not divide the rows into earlier and later ones"
    if times.min() == times.max():
        raise OptionError(f"{problem}: every row has the same time.")
    earlier, latest = splits.split_by_time(times, groups, share, options.seed)
    if not (earlier.any() and latest.any() and np.ptp(groups[earlier])):
        raise OptionError(f"{problem}: too few rows are left on one side.")
    return earlier, latest
