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
from neurotab.table import Target, Typed, parse_groups, parse_times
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
    joins_copies: bool = False
    pastes: Ints | None = None  # equal for rows with one piece of prose, if any two have
    # Where subjects are worth knowing: the groups when they need not be kept together, and the
    # columns that say nothing of an unseen subject, with the reason.
    loose_groups: Ints | None = None
    labels: dict[str, str] = field(default_factory=dict)

    def recurring(self, rows: Ints | slice = slice(None)) -> float:
        """The share of new rows that will be copies of known ones, going by these rows."""
        repeats = self.subjects.are_occasional if self.subjects else self.joins_copies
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
        if codes := dict.fromkeys(
            numbering.codes, "codes, by its name and as their order says nothing"
        ):
            typed = type_columns(table, target, options, typed.schema.unused, codes)
        skip = {clock.column} if clock else set()
        subjects = subjects or find_subjects(
            table, typed.schema, typed.values, truth, target, skip=skip, keep=keep
        )
    if subjects is None:
        return _with_copies(
            Structure(typed=typed, codes=codes, clock=clock, groups=np.arange(len(truth))), typed
        )

    # A change in a constrained column must never hand a row from one predictor to the other.
    constrained = {column.name for column in typed.schema.used if column.direction}
    subjects = replace(
        subjects, known_by=tuple(n for n in subjects.known_by if n not in constrained)
    )
    reason = (
        f"an identifier that repeats: {subjects.groups.max() + 1:,} of them in {len(truth):,} rows"
    )
    labels = dict.fromkeys(subjects.labels, reason)
    if 0 < len(labels) == len(typed.schema.used):
        # Nothing would be left for an unseen subject, so the table is about these very ones.
        return _with_copies(
            Structure(typed=typed, codes=codes, clock=clock, groups=np.arange(len(truth))), typed
        )
    kept = {name: labels.pop(name) for name in subjects.known_by if name in labels}
    typed = typed.without(labels)
    if numbers := [c.name for c in typed.schema.used if c.name in kept and c.categories is None]:
        codes |= dict.fromkeys(
            numbers, "codes: rows that share one are alike, and their order says nothing"
        )
        typed = type_columns(table, target, options, typed.schema.unused, codes)
    structure = Structure(
        typed=typed,
        codes=codes,
        clock=clock,
        subjects=subjects,
        groups=subjects.groups,
        labels=kept,
    )
    if subjects.known_by:
        loose = _with_copies(replace(structure, groups=np.arange(len(truth))), typed).groups
        structure = replace(structure, loose_groups=loose)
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
    groups = structure.groups
    merged = merge_groups(groups, copies)
    # Chance matches can chain most groups into one, which no split could divide.
    largest = max(LARGEST_SHARE * len(merged), np.bincount(groups).max())
    joins = bool(np.bincount(merged).max() <= largest)
    return replace(structure, groups=merged if joins else groups, copies=copies, joins_copies=joins)
