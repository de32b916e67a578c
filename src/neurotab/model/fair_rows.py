"""Which rows are fair to every model in a comparison, and which of them belong together."""

from collections.abc import Mapping

import numpy as np

from neurotab.analysis.checks.copies import find_copies
from neurotab.analysis.checks.evidence import CLEAR, likeness, ranks
from neurotab.analysis.checks.subjects import find_subjects
from neurotab.analysis.exposure import has_one_outcome
from neurotab.base.arrays import Bools, Ints
from neurotab.base.groups import LARGEST_SHARE, dense, merge_groups
from neurotab.base.words import count
from neurotab.metrics import row_losses
from neurotab.model.lineup import Entrant, Lineup
from neurotab.model.seen import LOG_REMEDY, trained_rows
from neurotab.table import (
    Schema,
    Table,
    UnusedColumn,
    parse_groups,
)
from neurotab.table.table import is_nested

_FEWEST_GROUPS = 10
_MISTAKEN = 0.02  # of the rows that seem known to every model, as a roster also accepts strangers


def find_groups(
    lineup: Lineup, table: Table, chosen: str | None
) -> tuple[Ints | None, Ints | None, str | None]:
    """Return each row's subject, the groups of subjects and copies, and the subjects' column."""
    widest = max(lineup.entrants, key=lambda each: each.values.shape[1])
    named = [chosen, *(each.trained.provenance.group for each in lineup.entrants)]
    column = table.find(chosen) if chosen else next((n for n in named if n and table.has(n)), None)
    subjects = parse_groups(table, column) if column else None
    if subjects is None:
        subjects, column = _search_subjects(lineup, table, widest)
    groups = subjects
    if (copies := find_copies(widest.values)) is not None:
        merged = copies if groups is None else merge_groups(groups, copies)
        groups = merged if np.bincount(merged).max() <= LARGEST_SHARE * len(merged) else groups
    return subjects, groups, column


def _search_subjects(
    lineup: Lineup, table: Table, widest: Entrant
) -> tuple[Ints | None, str | None]:
    """Look as training does. Failing that, look for a column that the differences follow."""
    schema, models = widest.trained.schema, [each.trained for each in lineup.entrants]
    roles = [
        lineup.target.name,
        *(n for m in models for n in (m.provenance.weight, m.provenance.time)),
    ]
    skip = {found for name in filter(None, roles) for found in table.matches(name)}
    taken = {found for name in schema.names for found in table.matches(name)}
    spare = [
        name
        for name in table.cells.columns
        if name not in {*skip, *taken, *table.unreadable} and not is_nested(table.column(name))
    ]
    schema = Schema((*schema.used, *(UnusedColumn(name=name, reason="") for name in spare)))
    if found := find_subjects(table, schema, widest.values, lineup.truth, lineup.target, skip=skip):
        return found.groups, found.column
    # Rows are drawn afresh within an input's values, such as regions, so only other columns count.
    inputs = {found for m in models for name in m.schema.names for found in table.matches(name)}
    first, *others = (
        row_losses(lineup.target.task, lineup.truth, p) for p in lineup.predicted.values()
    )
    gaps = [ranks(losses - first) for losses in others]
    best: tuple[float, Ints | None, str | None] = (CLEAR, None, None)
    for name in spare:
        if name not in inputs and _FEWEST_GROUPS <= table.column(name).n_unique() < len(table):
            groups = dense(parse_groups(table, name))
            if np.bincount(groups).max() <= LARGEST_SHARE * len(groups):
                best = max(
                    best, (likeness(groups, gaps).evidence, groups, name), key=lambda b: b[0]
                )
    return best[1:]


def unseen_rows(
    lineup: Lineup, table: Table, subjects: Ints | None, are_new: bool, notes: list[str]
) -> Bools:
    """Say which rows give no model an edge from its training."""
    unseen, trained_on = np.ones(len(table), bool), {}
    for each in lineup.entrants:
        if each.held_out is not None:
            continue
        truth, sketch = lineup.labels, each.trained.sketch
        if len(each.places):
            own = np.full(len(lineup.every_class.classes), -1.0)
            own[each.places] = np.arange(len(each.places))
            truth = own[truth.astype(np.intp)]
        seen, unsure = trained_rows(each.trained, each.values, truth, each.known, are_new=are_new)
        unseen, trained_on[each.name] = unseen & ~(seen | unsure), seen
        if seen.any():
            notes.append(f"Left out {count(int(seen.sum()), 'row')} that {each.name} trained on.")
        if unsure.any():
            why = (
                "It was fitted as an estimator, and does not record its rows."
                if sketch is None
                else "Its record of its rows does not settle these."
            )
            fix = " If no model trained on this table, pass --new-rows." * (not seen.any())
            rows_ = count(int(unsure.sum()), "row")
            notes.append(f"Left out {rows_} that {each.name} may have trained on. {why}{fix}")
    if not unseen.any() and any(each.known is not None for each in lineup.entrants):
        notes.append(LOG_REMEDY)
    if are_new:
        return unseen
    return unseen & ~_known_subjects(lineup, table, subjects, trained_on, unseen, notes)


def _known_subjects(
    lineup: Lineup,
    table: Table,
    subjects: Ints | None,
    trained_on: Mapping[str, Bools],
    unseen: Bools,
    notes: list[str],
) -> Bools:
    """Say which of the `unseen` rows are unfair because a model trained on others of their subject.

    What a model knows of a subject's past is fair to use, as is what all the models know, unless
    it is the answer itself.
    """
    nobody = np.zeros(len(table), bool)
    is_told = subjects is not None and has_one_outcome(subjects, lineup.truth, lineup.target)
    known, has_edge, lacks, chance = nobody.copy(), nobody.copy(), nobody.copy(), 0.0
    unrecorded = []
    for each in lineup.entrants:
        roster = each.trained.roster
        knows = nobody if each.held_out is not None else roster.knows(table) if roster else None
        if knows is not None:
            lacks |= ~knows
            if roster and knows.any():
                is_told, chance = is_told or roster.has_one_outcome, max(chance, roster.chance)
        elif subjects is not None and trained_on[each.name].any():
            knows = np.isin(subjects, subjects[trained_on[each.name]])
            lacks |= ~knows & (each.trained.provenance.rows <= trained_on[each.name].sum())
        elif roster or each.trained.provenance.group:
            unrecorded.append(each.name)
            continue
        else:
            knows, lacks = nobody, ~nobody
        known |= knows & unseen
        has_edge |= knows & unseen & ~each.is_later
    unfair = has_edge & lacks
    if is_told:
        unfair = known
    elif unfair.sum() * chance > _MISTAKEN * (1 - chance) * (has_edge & ~lacks).sum():
        unfair = has_edge
    if left := int(unfair.sum()):
        why = (
            "a model trained on, as each subject has one outcome"
            if is_told
            else "not all of the models trained on"
        )
        notes.append(
            f"Left out {count(left, 'row')} about subjects that {why}. If these rows happened "
            "after training, and known subjects are what you will score, pass --new-rows."
        )
    if counted := int((has_edge & ~unfair).sum()):
        notes.append(
            f"{counted:,} of the rows that count are about subjects known from training, so the "
            "verdict may not hold for new subjects."
        )
    if unrecorded and unseen.any():
        notes.append(
            f"Whether {' or '.join(unrecorded)} trained on other rows of these subjects cannot be "
            "told. A model that did has an edge."
        )
    return unfair
