"""Settling which columns are labels, which rows belong together, and when each row happened."""

from dataclasses import dataclass, field, replace

import numpy as np

from neurotab.analysis.checks.copies import find_copies, recurring_share
from neurotab.analysis.checks.evidence import correlation, ranks
from neurotab.analysis.checks.identifiers import review_numbers
from neurotab.analysis.checks.subjects import Subjects, find_subjects
from neurotab.analysis.checks.timeline import Clock, find_clock
from neurotab.base.arrays import Ints
from neurotab.base.errors import OptionError
from neurotab.base.groups import LARGEST_SHARE, dense, merge_groups
from neurotab.base.words import listed
from neurotab.table import Table, Target, Typed, parse_groups, parse_times
from neurotab.training.labelling import Labelled, chosen_columns, type_columns
from neurotab.training.options import Options


@dataclass(frozen=True, kw_only=True)
class Structure:
    """What a table is, beyond its cells. Every array is (row,)."""

    typed: Typed
    codes: dict[str, str] = field(default_factory=dict)  # whole numbers read as categories, and why
    clock: Clock | None = None
    subjects: Subjects | None = None
    groups: Ints  # subjects and copies, which stay on one side of every split
    copies: Ints | None = None  # equal for copies, if more rows repeat than chance explains
    joins_copies: bool = False  # `groups` keeps every set of copies together
    pastes: Ints | None = None  # equal for rows with one piece of prose, if any two have
    # Where subjects are worth knowing: the groups when they need not be kept together, and the
    # columns that say nothing of an unseen subject, with the reason.
    loose_groups: Ints | None = None
    labels: dict[str, str] = field(default_factory=dict)

    def recurring(self, rows: Ints | slice = slice(None)) -> float:
        """The share of new rows that will be copies of known ones, going by these rows."""
        repeats = self.subjects.are_occasional if self.subjects else self.copies is not None
        return recurring_share(dense(self.groups[rows])) if repeats else 0.0

    @property
    def note(self) -> str | None:
        """How the rows are kept together, in a sentence."""
        if (subjects := self.subjects) is None:
            return None
        where = "in the test of unseen subjects" if subjects.known_by else "in every split"
        if subjects.column:
            return f"Rows with the same {subjects.column!r} stay together {where}."
        how = (
            f"agree in {listed(subjects.attributes)}" if subjects.attributes else "are near copies"
        )
        return (
            f"Rows that {how} were taken to be about one subject, such as a customer or a shop "
            f"({subjects.groups.max() + 1:,} in all). They stay together {where}."
        )


def find_structure(labelled: Labelled, typed: Typed, target: Target, options: Options) -> Structure:
    """Look for it in the cells. An estimator has only what its options give, and copies."""
    table, truth, keep = labelled.table, labelled.truth, chosen_columns(labelled.table, options)
    clock, subjects, codes = None, None, dict[str, str]()
    if name := options.time_column:
        clock = Clock(table.find(name), parse_times(table, name))
    if options.group:
        subjects = _given_subjects(labelled, options.group)
    if not options.as_estimator:
        numbering = review_numbers(typed.schema, typed.values, truth, target, keep)
        typed = typed.without(numbering.unused)
        if options.time is None:
            clock = find_clock(typed.schema, typed.values, numbering.serials)
        typed = typed.without(_shadows_of(clock, typed, numbering.serials))
        if codes := numbering.codes:
            typed = type_columns(table, target, options, typed.schema.unused, codes)
        skip = {clock.column} if clock else set()
        subjects = subjects or find_subjects(
            table, typed.schema, typed.values, truth, target, skip=skip, keep=keep
        )
    structure = Structure(typed=typed, codes=codes, clock=clock, groups=np.arange(len(truth)))
    # If nothing would be left for an unseen subject, the table is about these very ones.
    if subjects is None or 0 < len(set(subjects.labels)) == len(typed.schema.used):
        return _with_copies(structure, typed)
    return _with_subjects(structure, subjects, table, target, options)


def _with_subjects(
    structure: Structure, subjects: Subjects, table: Table, target: Target, options: Options
) -> Structure:
    """Keep each subject's rows together, and set aside the labels by which none is to be known."""
    typed, codes = structure.typed, structure.codes
    # A change in a constrained column must never hand a row from one predictor to the other.
    constrained = {column.name for column in typed.schema.used if column.direction}
    subjects = replace(
        subjects, known_by=tuple(n for n in subjects.known_by if n not in constrained)
    )
    count = subjects.groups.max() + 1
    reason = f"an identifier that repeats: {count:,} of them in {len(table):,} rows"
    labels = dict.fromkeys(subjects.labels, reason)
    kept = {name: labels.pop(name) for name in subjects.known_by if name in labels}
    typed = typed.without(labels)
    if numbers := [c.name for c in typed.schema.used if c.name in kept and c.categories is None]:
        reason = "codes: rows that share one are alike, and their order says nothing"
        codes = codes | dict.fromkeys(numbers, reason)
        typed = type_columns(table, target, options, typed.schema.unused, codes)
    structure = replace(
        structure,
        typed=typed,
        codes=codes,
        subjects=subjects,
        groups=subjects.groups,
        loose_groups=_with_copies(structure, typed).groups if subjects.known_by else None,
        labels=kept,
    )
    return _with_copies(structure, typed.without(kept))


def _given_subjects(labelled: Labelled, chosen: str) -> Subjects:
    name = labelled.table.find(chosen)
    groups = dense(parse_groups(labelled.table, name))
    if groups.max() < 2:
        raise OptionError(
            f"{name!r} has only {groups.max() + 1} different values. Keeping each group on one "
            "side of a split needs at least 3. Choose another --group."
        )
    return Subjects(groups=groups, column=name)


def _shadows_of(clock: Clock | None, typed: Typed, serials: list[str]) -> dict[str, str]:
    """The serial numbers that only count the rows in order of time, as the clock does."""
    if clock is None or not set(serials) - {clock.column}:
        return {}
    order = ranks(clock.times)
    return {
        variable.column.name: f"an identifier that counts the rows in the order of {clock.column!r}"
        for variable, cells in zip(typed.schema.variables, typed.values.T, strict=True)
        if variable.column.name in set(serials) - {clock.column}
        and len(np.unique(cells)) == len(cells)
        and correlation(ranks(cells), order) > 0.95
    }


def _with_copies(structure: Structure, inputs: Typed) -> Structure:
    """Also keep together the rows that are the same in all of `inputs`."""
    if (copies := find_copies(inputs.values)) is None:
        return structure
    largest = max(LARGEST_SHARE * len(copies), np.bincount(structure.groups).max())
    groups = join_up_to(structure.groups, copies, largest)
    of_copy = np.empty(copies.max() + 1, np.intp)
    of_copy[copies] = groups
    joins = np.array_equal(of_copy[copies], groups)
    return replace(structure, groups=groups, copies=copies, joins_copies=joins)


def join_up_to(groups: Ints, others: Ints, largest: float) -> Ints:
    """Merge two groupings, except where that would make a group of over `largest` rows.

    Chance matches can chain most groups into one, which no split could divide.

    >>> join_up_to(np.arange(6), np.array([0, 0, 1, 1, 1, 2]), 2).tolist()
    [0, 0, 1, 2, 3, 4]
    """
    merged = merge_groups(groups, others)
    return dense(np.where(np.bincount(merged)[merged] <= largest, merged, len(groups) + groups))
