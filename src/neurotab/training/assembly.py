"""From a table to a `Dataset`, step by step, with test rows kept apart from the start."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from neurotab.analysis.checks.copies import check_copies, whole_copies
from neurotab.analysis.checks.findings import Finding
from neurotab.analysis.checks.identifiers import useless_names
from neurotab.analysis.checks.screening import screen
from neurotab.analysis.checks.timeline import check_latest_outcomes
from neurotab.analysis.exposure import make_roster
from neurotab.base.arrays import Floats, Ints
from neurotab.base.groups import dense
from neurotab.base.privacy import without_folders
from neurotab.base.threads import Progress, single_threaded_blas
from neurotab.model.identity import table_fingerprint
from neurotab.table import Scratch, Table, Tables, Target, Typed, UnusedColumn, open_tables
from neurotab.training.constraints import check_constraints, constrain
from neurotab.training.dataset import Dataset
from neurotab.training.dealing import TrainingSide, origins_of, training_side
from neurotab.training.grouping import Structure, find_structure
from neurotab.training.labelling import (
    Labelled,
    check_columns,
    check_enough,
    check_weights,
    chosen_columns,
    claimed_columns,
    find_target,
    labelled_rows,
    type_columns,
    without_wild_targets,
)
from neurotab.training.options import Options
from neurotab.training.testing import UnreadTestRows, read_test_rows
from neurotab.training.text.candidates import Candidate, find_candidates
from neurotab.training.text.pastes import check_test_texts, with_pastes

# For rows whose structure is already known, as a log's is. It also does their checks.
Settle = Callable[[Labelled, Typed, Target], tuple[Structure, tuple[Finding, ...]]]


@contextmanager
def open_dataset(data: Tables, options: Options, progress: Progress) -> Iterator[Dataset]:
    """Read `data`. If it is large, its rows stay in scratch files until the block ends."""
    progress("Reading", 0.0)
    with Scratch(progress) as scratch:
        table = open_tables(
            data,
            scratch,
            encoding=options.encoding,
            sheet=options.sheet,
            needed=[options.target],
            may_lack=options.ignores,
        )
        dataset = build_dataset(table, options, scratch)
        del table
        yield dataset


@single_threaded_blas()  # whose threads cost these small products more than they give
def build_dataset(
    table: Table, options: Options, scratch: Scratch | None = None, *, settle: Settle | None = None
) -> Dataset:
    """Decide what each column means, split the rows, and check the training side.

    With `scratch`, rows that text makes too wide for memory go to disk.
    """
    target, truth = find_target(table, options)
    check_constraints(table, target, options)
    claimed, notes = claimed_columns(table, target, options), list(table.notes)
    labelled, target, findings = _sound_rows(table, target, truth, claimed, options, notes)
    typed = type_columns(labelled.table, target, options, claimed)
    # Columns may be typed again, but not those that are set aside, whose notes would be lost.
    notes += [n for n in typed.notes if any(repr(c.name) in n for c in typed.schema.unused)]
    if settle:
        structure, found = settle(labelled, typed, target)
        findings += found
    else:
        structure = find_structure(labelled, typed, target, options)
    del typed
    candidates = find_candidates(labelled.table, structure.typed.schema, options)
    structure = with_pastes(structure, labelled.table, candidates)
    copies = _whole_copies(structure, labelled.table, target, claimed)

    side, test = training_side(labelled, structure, target, options)
    if side.typed.schema.used and not (options.as_estimator or settle):
        side, found = _screened(side, target, structure, table, options)
        findings += found + check_copies(copies, stay_together=structure.joins_copies)
    # What gives the target away by itself is not tried again as text.
    leaks = {name for finding in findings if finding.undo for name in finding.columns}
    if candidates := [each for each in candidates if each.name not in leaks]:
        cells = labelled.table.take(side.places) if test else labelled.table
        side, found = _with_texts(side, candidates, structure, target, options, cells, scratch)
        named = {each.columns for each in found}
        findings = (*(f for f in findings if f.kind != "leak" or f.columns not in named), *found)
    check_columns(table, side.typed.schema)
    side = _accepting_the_rest(side, table)

    texts = side.texts.texts if side.texts else ()
    hashes = {text.name: text.every_row.described[:, 2] for text in texts}
    dataset = _dealt(
        side,
        structure,
        labelled,
        target,
        options,
        unlabelled_rows=int(np.isnan(truth).sum()),
        table_name=without_folders(table.name),
        fingerprint=table_fingerprint(
            structure.typed, target, labelled.truth, labelled.weights, hashes
        ),
        has_copies=copies is not None,
        notes=tuple(dict.fromkeys(filter(None, [*notes, structure.note, *side.typed.notes]))),
        findings=findings,
    )
    return _with_test(dataset, test, options, [text.name for text in texts if text.is_prose])


def _sound_rows(
    table: Table,
    target: Target,
    truth: Floats,
    claimed: Sequence[UnusedColumn],
    options: Options,
    notes: list[str],
) -> tuple[Labelled, Target, tuple[Finding, ...]]:
    """The rows that have a sound target and some weight. The target may gain markers of gaps."""
    labelled, findings = labelled_rows(table, truth, options.weight, notes), tuple[Finding, ...]()
    if not (
        options.as_estimator or target.classes or target.name in chosen_columns(table, options)
    ):
        type_inputs = partial(type_columns, target=target, options=options, unused=claimed)
        labelled, target, findings = without_wild_targets(labelled, target, type_inputs)
    check_enough(labelled, target, options)
    if options.weight and not options.as_estimator:
        check_weights(labelled, options.weight)
    return labelled, target, findings


def _whole_copies(
    structure: Structure, table: Table, target: Target, claimed: Sequence[UnusedColumn]
) -> Ints | None:
    """The copies that also agree in the columns that were set aside."""
    unused = [column.name for column in structure.typed.schema.unused if column not in claimed]
    # Rows that agree by chance would not have the same amount as their target.
    others = [*unused, *structure.labels, *[target.name] * (not target.classes)]
    return whole_copies(structure.copies, table, others)


def _screened(
    side: TrainingSide, target: Target, structure: Structure, table: Table, options: Options
) -> tuple[TrainingSide, tuple[Finding, ...]]:
    """The rows less the columns that the checks set aside, and the checks' findings."""
    keep, typed = chosen_columns(table, options), side.typed.without(structure.labels)
    useless = useless_names(typed.schema, typed.values, side.truth, side.folds, target)
    reasons = {name: reason for name, reason in useless.items() if name not in keep}
    typed = typed.without(reasons)
    if not typed.schema.used:
        return replace(side, typed=side.typed.without(reasons)), ()
    sample, _ = replace(side, typed=typed).in_memory(target, side.folds, options.seed)
    leaks, findings = screen(typed.schema, sample.rows, sample.groups, target, keep)
    if clock := side.clock:
        findings += check_latest_outcomes(clock, side.truth, target)
    return replace(side, typed=side.typed.without(reasons | leaks)), findings


def _with_texts(
    side: TrainingSide,
    candidates: Sequence[Candidate],
    structure: Structure,
    target: Target,
    options: Options,
    table: Table,
    scratch: Scratch | None,
) -> tuple[TrainingSide, tuple[Finding, ...]]:
    """Read as text the candidates whose words help. `table` has just the side's rows."""
    # SciPy takes a while to import, and most tables do without it.
    from neurotab.training.text.learn import TextRows, learn_texts

    loose = side.loosened(options)
    # A town that is kept as an input is no subject to the rule of privacy.
    are_towns = structure.subjects is not None and structure.subjects.are_like_towns
    rows = TextRows(
        table=table,
        truth=side.truth,
        weights=side.weights,
        subjects=side.groups,
        folds=side.folds,
        loose_groups=loose.groups,
        loose_folds=loose.folds,
        pastes=np.arange(len(table))
        if structure.pastes is None
        else dense(structure.pastes[side.places]),
        judged_by_rows=[each.name for each in candidates] if are_towns else structure.labels,
    )
    checks = not options.as_estimator
    learned = learn_texts(side.typed, candidates, rows, target, scratch, checks=checks)
    return replace(side, typed=learned.typed, texts=learned.texts), learned.findings


def _accepting_the_rest(side: TrainingSide, table: Table) -> TrainingSide:
    """The model must be able to read the table's other rows too."""
    if len(side.places) == len(table):
        return side
    rest = table.take(~np.isin(origins_of(table), side.origins))
    return replace(side, typed=replace(side.typed, schema=side.typed.schema.accepting(rest)))


def _dealt(
    side: TrainingSide,
    structure: Structure,
    labelled: Labelled,
    target: Target,
    options: Options,
    **about: Any,
) -> Dataset:
    """One dataset, or two if subjects are worth knowing. `about` are fields that both get."""
    subjects, table = structure.subjects, labelled.table
    about |= {"labelled_rows": len(table), "group": subjects.column if subjects else None}
    # A name says nothing of an unseen subject, but its words may.
    texts = side.texts.names if side.texts else ()
    labels = {name: why for name, why in structure.labels.items() if name not in texts}
    strict = replace(side, typed=side.typed.without(labels))
    constrain(strict.typed.schema, table, options)  # which stops if a check set one aside
    if side.loose_groups is not None:
        strict = strict.less_some_subjects(options)
    dataset = replace(
        strict.as_dataset(target, options),
        has_subjects=subjects is not None and not subjects.are_occasional,
        roster=make_roster(table, subjects, side.places, labelled.truth, target)
        if subjects and not options.as_estimator
        else None,
        recurring=0.0 if options.time_column else structure.recurring(side.places),
        **about,
    )
    if subjects is None or side.loose_groups is None:
        return dataset
    familiar = side.loosened(options).as_dataset(target, options)
    return replace(familiar, of_strangers=dataset, known_by=subjects.known_by, **about)


def _with_test(
    dataset: Dataset, test: UnreadTestRows | None, options: Options, prose: Sequence[str]
) -> Dataset:
    """Say what the model is tested on. `test` is a share of the table, if one was split off."""
    schema, target = dataset.schema, dataset.target
    with Scratch() as scratch:
        if options.test is not None:
            test = read_test_rows(options.test, scratch, schema, target, dataset.group, options)
        if test is None:
            return dataset
        test = test.within_memory(target, len(schema.variables), options.seed)
        sample, notes = test.parse(schema)
    repeated = check_test_texts(schema, prose, dataset.sample.rows.values, sample.rows.values)
    return replace(
        dataset,
        test=sample,
        test_source=test.source,
        notes=dataset.notes + notes,
        findings=dataset.findings + repeated,
    )
