"""From a table to labelled rows in numeric form, with test rows kept apart from the start."""

from dataclasses import dataclass, replace

import numpy as np

from neurotab.analysis.copies import find_copies
from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.errors import OptionError, TableError
from neurotab.features.rows import Rows, RowSource
from neurotab.model.predictor import Calibration
from neurotab.model.trained import Finding
from neurotab.table import (
    Column,
    Table,
    Target,
    Typed,
    infer_columns,
    infer_target,
    parse_columns,
    parse_groups,
    parse_target,
    parse_times,
    parse_weights,
    read_table,
)
from neurotab.training import splits
from neurotab.training.options import Options
from neurotab.training.screening import set_aside, useless_names

FOLDS = 5
_FEWEST_ROWS = 20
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
    is_shuffled: bool = False  # the training rows stand in random order
    labelled_rows: int
    group: str | None = None
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()

    @property
    def plain_calibration(self) -> Calibration:
        """The last step of a model whose logits need no correction."""
        never_negative = self.target.task == "regression" and self.sample.rows.truth.min() >= 0
        return Calibration(task=self.target.task, floor=0.0 if never_negative else None)


@dataclass(frozen=True)
class _Labelled:
    table: Table
    truth: Floats
    weights: Floats

    def take(self, rows: Ints | Bools) -> "_Labelled":
        return _Labelled(self.table.take(rows), self.truth[rows], self.weights[rows])


def build_dataset(table: Table, options: Options) -> Dataset:
    """Decide what each column means, set aside the useless ones, and split the rows."""
    missing = [
        v for name, v in options.missing.items() if table.find(name) == table.find(options.target)
    ]
    target, truth = infer_target(
        table,
        options.target,
        task=options.task,
        positive=options.positive,
        missing=missing[0] if missing else (),
    )
    roles = _roles(table, target, options)
    notes = list(table.notes)
    labelled = _labelled(table, truth, options.weight, notes)
    _check_enough(labelled, target, options)

    typed = _infer(labelled.table, target, roles, options)
    group, groups = _find_groups(labelled.table, typed, options, notes)
    share = options.test_size or _USUAL_TEST_SHARE
    test, test_groups, test_source = None, None, ""
    if options.test is not None:
        needed = [target.name, *(c.name for c in typed.columns if c.kind != "unused")]
        other = read_table(options.test, encoding=options.encoding, needed=needed)
        weight = options.weight if options.weight and other.has(options.weight) else None
        test = _labelled(other, parse_target(other, target), weight, notes)
        test_groups = parse_groups(test.table, group) if group and other.has(group) else None
        test_source = f"the test rows of {other.name}"
    elif not options.time and (options.test_size or (options.recipe and not options.as_estimator)):
        classes = None if target.task == "regression" else labelled.truth.astype(np.intp)
        trained, tested = splits.split_at_random(groups, classes, share, options.seed)
        if len(tested) < 1 or len(np.unique(groups[trained])) < 2:
            raise OptionError(
                f"Testing on {share:.0%} of {len(groups):,} rows leaves one side nearly empty. Change --test-size."
            )
        test, test_groups, groups = (
            labelled.take(tested),
            groups[tested],
            splits.dense(groups[trained]),
        )
        labelled = labelled.take(trained)
        # Typed afresh, so that not even a list of categories comes from the test rows.
        typed = _infer(labelled.table, target, roles | _unused_reasons(typed), options)
        test_source = f"a random {share:.0%} of the rows, kept out of training"

    folds = splits.assign_folds(labelled.truth, groups, min(FOLDS, groups.max() + 1), options.seed)
    columns, values = typed.columns, typed.values
    if not options.as_estimator:
        used = [column for column in columns if column.kind != "unused"]
        reasons = useless_names(used, values, labelled.truth, folds, target)
        for name in options.kind:
            reasons.pop(table.find(name), None)
        columns, values = set_aside(columns, values, reasons)
    _check_columns(table, columns)
    rows = Rows(np.ascontiguousarray(values), labelled.truth, labelled.weights, folds)

    dataset = Dataset(
        columns=columns,
        target=target,
        source=rows,
        sample=Sample(rows=rows, groups=groups),
        labelled_rows=len(rows) + (len(test.truth) if test and options.test is None else 0),
        group=group,
        notes=(*notes, *typed.notes),
    )
    if options.time:
        return _with_periods(dataset, parse_times(labelled.table, options.time), share, options)
    if test is None:
        return dataset
    parsed = parse_columns(test.table, columns, bad_cells="missing")
    test_rows = Rows(parsed.values, test.truth, test.weights, np.zeros(len(test.truth), np.intp))
    test_groups = np.arange(len(test_rows)) if test_groups is None else splits.dense(test_groups)
    return replace(
        dataset,
        test=Sample(rows=test_rows, groups=test_groups),
        test_source=test_source,
        is_shuffled=options.test is None,
        notes=(*dataset.notes, *(f"Test rows: {note}" for note in parsed.notes)),
    )


def _roles(table: Table, target: Target, options: Options) -> dict[str, str]:
    """The columns that an option claims, each with the reason why it is no input."""
    taken = {target.name: "target"}
    for option in ("weight", "group", "time"):
        if (name := getattr(options, option)) is not None:
            found = table.find(name)
            if found in taken:
                raise OptionError(f"{found!r} cannot be both --{taken[found]} and --{option}.")
            taken[found] = option
    reasons = {"weight": "it weights the rows", "group": "it groups the rows"}
    return {name: reasons[option] for name, option in taken.items() if option in reasons}


def _labelled(table: Table, truth: Floats, weight: str | None, notes: list[str]) -> _Labelled:
    """The rows that have a target and some weight."""
    if blank := int(np.isnan(truth).sum()):
        notes.append(
            f"Left out {blank:,} of the {len(truth):,} rows of {table.name}, whose target is blank."
        )
        table, truth = table.take(~np.isnan(truth)), truth[~np.isnan(truth)]
    if weight is None or not len(truth):
        return _Labelled(table, truth, np.ones(len(truth)))
    labelled = _Labelled(table, truth, parse_weights(table, weight))
    if weightless := int((labelled.weights == 0).sum()):
        notes.append(f"Left out {weightless:,} of the rows of {table.name}, whose weight is 0.")
        labelled = labelled.take(labelled.weights > 0)
    shares = labelled.weights / labelled.weights.max()
    return replace(labelled, weights=shares / shares.mean())


def _check_enough(labelled: _Labelled, target: Target, options: Options) -> None:
    rows, fewest = len(labelled.truth), 2 if options.as_estimator else _FEWEST_ROWS
    if rows < fewest:
        raise TableError(
            f"{labelled.table.name} has only {rows} rows with a value for {target.name!r}. "
            f"Training needs at least {fewest}, and does better with hundreds."
        )
    if not options.as_estimator and labelled.truth.min() == labelled.truth.max():
        raise TableError(
            f"{labelled.table.name}, column {target.name!r} has only one class or value among the "
            "rows that count, so there is nothing to learn."
        )


def _unused_reasons(typed: Typed) -> dict[str, str]:
    return {c.name: c.reason or "" for c in typed.columns if c.kind == "unused"}


def _infer(table: Table, target: Target, unused: dict[str, str], options: Options) -> Typed:
    typed = infer_columns(
        table,
        exclude=[target.name],
        ignore=[*options.ignore, *unused],
        kinds=options.kind,
        missing=options.missing,
        keep_all=options.as_estimator,
    )
    columns = tuple(
        replace(c, reason=unused[c.name]) if c.name in unused else c for c in typed.columns
    )
    _check_columns(table, columns)
    return replace(typed, columns=columns)


def _check_columns(table: Table, columns: tuple[Column, ...]) -> None:
    if all(column.kind == "unused" for column in columns):
        why = "".join(f" {column.name!r}: {column.reason}." for column in columns[:5])
        raise TableError(
            f"{table.name} has no column to learn from, besides the target.{why} "
            "Add columns, or use one anyway with --kind COLUMN=number or --kind COLUMN=category."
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
    if (copies := find_copies(typed.values)) is not None:
        merged = splits.merge_groups(groups, copies)
        # Chance matches can chain most groups into one, which no split could then divide.
        if np.bincount(merged).max() <= max(len(merged) / FOLDS, np.bincount(groups).max()):
            groups = merged
    return name, groups


def _with_periods(dataset: Dataset, times: Floats, share: float, options: Options) -> Dataset:
    problem = f"--time {options.time} does not divide the rows into earlier and later ones"
    if times.min() == times.max():
        raise OptionError(f"{problem}: every row has the same time.")
    groups = dataset.sample.groups
    earlier, latest = splits.split_by_time(times, groups, share, options.seed)
    if len(np.unique(groups[earlier])) < 2 or not latest.any():
        raise OptionError(f"{problem}: too few rows are left on one side.")
    source = f"the latest rows by {options.time}, predicted from the earlier ones"
    return replace(dataset, periods=(earlier, latest), test_source=source)
