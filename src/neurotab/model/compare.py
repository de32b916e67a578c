"""Scoring several models on the rows of one table that are fair to all of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np

from neurotab.analysis.checks.copies import find_copies
from neurotab.analysis.checks.evidence import CLEAR, likeness, ranks
from neurotab.analysis.checks.subjects import find_subjects
from neurotab.analysis.compare import (
    Breakdown,
    Comparison,
    Pair,
    SegmentStanding,
    Standing,
    count_changes,
    paired_difference,
)
from neurotab.analysis.exposure import has_one_outcome
from neurotab.analysis.segmentation import By, segment, segment_columns
from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.errors import OptionError, TableError
from neurotab.base.groups import LARGEST_SHARE, dense, merge_groups
from neurotab.base.privacy import without_folders
from neurotab.base.sampling import own_random
from neurotab.base.words import count, listed
from neurotab.events.subjects import known_shares
from neurotab.metrics import decide, evaluate, row_losses
from neurotab.metrics.losses import SMALLEST_PROBABILITY
from neurotab.model.evaluate import MOST_ROWS, require_target
from neurotab.model.score import Scorer, Surprises
from neurotab.model.seen import later_rows, trained_rows
from neurotab.model.trained import TrainedModel
from neurotab.table import (
    BadCells,
    Schema,
    Table,
    Target,
    UnusedColumn,
    parse_groups,
    parse_target,
    parse_weights,
)
from neurotab.table.kinds.category import Levels
from neurotab.table.spelling import name_key
from neurotab.table.table import is_nested

_MOST_CELLS = 20_000_000
_FEWEST_GROUPS = 10
_MISTAKEN = 0.02  # of the rows that seem known to every model, as a roster also accepts strangers


def compare_batches(
    models: Mapping[str, TrainedModel],
    batches: Iterable[Table],
    *,
    by: By = None,
    group: str | None = None,
    new_rows: bool = False,
    bad_cells: BadCells = "stop",
    surprises: Surprises,
) -> Comparison:
    """`compare_models` on all the rows, or on a uniform sample if they are many."""
    target = shared_target(models)[0]
    rng, parts, rows, limit = own_random(), list[tuple[Table, Floats]](), 0, 1.0
    for batch in batches:
        if not parts:  # A misspelt column should not wait for the whole file.
            require_target(next(iter(models.values())), batch)
            segment_columns(
                batch, [*([by] if isinstance(by, str) else by or ()), group or target.name]
            )
        surprises.skipped += batch.notes
        parts.append((replace(batch, notes=()), rng.random(len(batch))))
        rows += len(batch)
        width = max(batch.cells.width, *(len(m.schema.variables) for m in models.values()))
        most = min(MOST_ROWS, _MOST_CELLS // (width + len(models) * len(target.classes)))
        if limit < 1 or rows > most:
            limit = min(limit, most / rows)
            parts = [(part.take(draws < limit), draws[draws < limit]) for part, draws in parts]
    table = parts[0][0]
    for part, _ in parts[1:]:
        table = table.followed_by(part)
    result = compare_models(
        models,
        table,
        by=by,
        group=group,
        new_rows=new_rows,
        bad_cells=bad_cells,
        surprises=surprises,
    )
    sampled = f"a random sample of the {rows:,} rows of {result.source}"
    return result if limit == 1 else replace(result, source=sampled)


def compare_subjects(
    models: Mapping[str, TrainedModel], tables: Mapping[str, Table], **options: Any
) -> Comparison:
    """`compare_models` on one log, from which each model has derived its own table of subjects."""
    ids = {
        name: table.column(table.find(derivation.layout.per))
        for name, table in tables.items()
        if (derivation := models[name].derivation) and table.has(derivation.layout.per)
    }
    if ids:  # The models may not agree on who is still active.
        everyones = reduce(lambda kept, own: kept.filter(kept.is_in(own.implode())), ids.values())
        tables = {
            name: table.take(ids[name].is_in(everyones.implode()).to_numpy())
            for name, table in tables.items()
        }
    first = next(iter(tables.values()))
    options["surprises"].skipped += first.notes
    return compare_models(models, first, own_tables=tables, **options)


def compare_models(
    models: Mapping[str, TrainedModel],
    table: Table,
    *,
    held_out: Mapping[str, Floats] | None = None,
    own_tables: Mapping[str, Table] | None = None,
    by: By = None,
    group: str | None = None,
    new_rows: bool = False,
    bad_cells: BadCells = "stop",
    surprises: Surprises | None = None,
) -> Comparison:
    """Judge each of the named models against those before it.

    A model that trained on the table can still take part through `held_out`: its honest predictions
    of the table's rows, as (row, its output), with NaN where there is none. One in `own_tables`
    reads its inputs from there, for the same rows.
    """
    (target, places), notes = shared_target(models), list[str]()
    surprises, first = surprises or Surprises(), next(iter(models.values()))
    require_target(first, table)
    truth = parse_target(table, target)
    weights = _weights(models.values(), table, ~np.isnan(truth), notes)
    kept = ~np.isnan(truth) if weights is None else weights > 0
    if not kept.any():
        raise TableError(
            f"{table.name} has no row with a value for {target.name!r}, so there is nothing to "
            "compare the models on. Give a table whose outcomes are known."
        )
    if blank := int(np.isnan(truth).sum()):
        notes.append(f"Left out {count(blank, 'row')} whose {target.name!r} is blank.")
    table, truth = replace(table if kept.all() else table.take(kept), notes=()), truth[kept]
    weights = None if weights is None else weights[kept]

    entrants = []
    for name, trained in models.items():
        own, cells = Surprises(), own_tables[name].take(kept) if own_tables else table
        values = _read(name, trained, replace(cells, notes=()), bad_cells, own)
        surprises.skipped += [note for note in own.notes if note not in surprises.skipped]
        given = held_out[name][kept] if held_out and name in held_out else None
        known = known_shares(trained.derivation, table)
        entrants.append(_Entrant(name, trained, places[name], values, given, known))
    field = _Field.of(entrants, target, truth, weights, notes)
    subjects, groups, column = _find_groups(field, table, group)
    left_out: list[str] = []
    fair = field.fair & _unseen_rows(field, table, subjects, new_rows, left_out)
    if subjects is not None and (distinct := len(np.unique(subjects[fair]))) < fair.sum():
        who = f"with the same {column!r}" if column else "that seem to be about the same subject"
        notes.append(f"Rows {who} count together in the intervals ({count(distinct, 'group')}).")
    notes += left_out
    field = replace(field, groups=groups, fair=fair)
    for name, trained in models.items():
        if used := [column for column in trained.schema.names if column in trained.leaks]:
            notes.append(
                f"{name} uses {listed(used)}, which may give the outcome away. If so, it will "
                "not do as well on rows whose outcome is still to come."
            )

    divisions = segment(table, by, schema=first.schema, weights=weights, subjects=subjects)
    surprises.skipped += dict.fromkeys(note for divided in divisions for note in divided.notes)
    breakdowns = []
    for divided in divisions:
        segments = (
            SegmentStanding(
                **vars(field.standing(rows, len(divided.labels))), label=label, is_listed=is_listed
            )
            for (label, rows), is_listed in zip(divided, divided.is_listed, strict=True)
        )
        breakdowns.append(Breakdown(column=divided.column, segments=tuple(segments)))
    return Comparison(
        **vars(field.standing(np.ones(len(truth), bool))),
        target=field.target,
        models=tuple(models),
        ids=tuple(trained.id for trained in models.values()),
        source=without_folders(table.name),
        by=tuple(breakdowns),
        notes=tuple(notes),
    )


def shared_target(models: Mapping[str, TrainedModel]) -> tuple[Target, dict[str, Ints]]:
    """Return the first model's target with every model's classes, and the places of each one's."""
    if len(models) < 2:
        raise OptionError("Comparing needs two models or more. To measure one, use evaluate.")
    first, places = next(iter(models)), dict[str, Ints]()
    target = models[first].target
    for name, trained in models.items():
        own = trained.target
        if name_key(own.name) != name_key(target.name):
            raise OptionError(
                f"{first} predicts {target.name!r} and {name} predicts {own.name!r}, so their "
                "losses cannot be compared. Give models of the same target."
            )
        logs = [d for d in (models[first].derivation, trained.derivation) if d]
        if len({(d.outcome, d.horizon, name_key(d.layout.per)) for d in logs}) > 1:
            raise OptionError(
                f"{first} and {name} foresee different things, so their losses cannot be "
                "compared. Give models with the same --per, --horizon and --target."
            )
        if bool(own.classes) != bool(target.classes):
            classes, number = (name, first) if own.classes else (first, name)
            raise OptionError(
                f"{classes} predicts {target.name!r} as a class and {number} as a number, so "
                "their losses cannot be compared. Train them with the same --task."
            )
        codes = np.nan_to_num(list(map(Levels(target.classes).code, own.classes)), nan=-1)
        added = tuple(label for label, code in zip(own.classes, codes, strict=True) if code < 0)
        if own.classes and len(set(codes[codes >= 0])) < 2:
            raise OptionError(
                f"{first} and {name} have different classes of {target.name!r}, so their losses "
                "cannot be compared. Train them on tables that spell the classes alike."
            )
        codes[codes < 0] = len(target.classes) + np.arange(len(added))
        places[name] = codes.astype(np.intp)
        target = replace(
            target,
            classes=target.classes + added,
            missing=tuple(dict.fromkeys(target.missing + own.missing)),
            unnamed=target.unnamed if own.unnamed is None else int(codes[own.unnamed]),
        )
    return target, places


def _read(
    name: str, trained: TrainedModel, table: Table, bad_cells: BadCells, surprises: Surprises
) -> Floats:
    try:
        return Scorer(trained).read(table, bad_cells, surprises)
    except TableError as error:
        error.args = (f"For {name}: {error}",)
        raise


def _weights(
    models: Iterable[TrainedModel], table: Table, labelled: Bools, notes: list[str]
) -> Floats | None:
    """One set of weights must serve all: those of the first model that has any."""
    named = [model.provenance.weight for model in models]
    if not (name := next((each for each in named if each and table.has(each)), None)):
        if lacking := next(filter(None, named), None):
            notes.append(f"Every row counts the same, as the table lacks the weights, {lacking!r}.")
        return None
    notes.append(
        f"Rows are weighted by {name!r}"
        + (", though not every model trained with those weights." if len(set(named)) > 1 else ".")
    )
    weights = np.zeros(len(table))
    weights[labelled] = parse_weights(table.take(labelled), name)
    return weights


@dataclass(frozen=True)
class _Entrant:
    """A model, and the rows as it reads them."""

    name: str
    trained: TrainedModel
    places: Ints  # of its classes among those of all the models
    values: Floats
    held_out: Floats | None
    known: Floats | None  # for a log, how much of each row's horizon its training saw

    @property
    def is_later(self) -> Bools:
        return later_rows(self.trained, self.values, self.known)


@dataclass(frozen=True, kw_only=True)
class _Field:
    """Every model's predictions, in the same terms. Arrays are (row, ...)."""

    entrants: Sequence[_Entrant]
    every_class: Target
    target: Target  # with the classes that all the models have
    labels: Floats  # the truth, by `every_class`
    truth: Floats
    predicted: dict[str, Floats]
    answers: dict[str, Floats | Ints]  # each model's own decision, by `every_class`, or its number
    cutoffs: dict[str, float]
    weights: Floats | None
    groups: Ints | None = None
    fair: Bools

    @classmethod
    def of(
        cls,
        entrants: Sequence[_Entrant],
        every_class: Target,
        labels: Floats,
        weights: Floats | None,
        notes: list[str],
    ) -> "_Field":
        shared = [
            place
            for place in range(len(every_class.classes))
            if all(place in each.places for each in entrants)
        ]
        target, truth, fair = every_class, labels, np.ones(len(labels), bool)
        if len(shared) < len(every_class.classes):
            if len(shared) < 2:
                raise OptionError(
                    f"The models share too few classes of {target.name!r} to compare."
                )
            target = replace(
                target, classes=tuple(target.classes[at] for at in shared), unnamed=None
            )
            fair = np.isin(labels, shared)
            truth = np.where(fair, np.searchsorted(shared, labels), 0).astype(float)
            notes.append(
                "Not every model has every class, so the scores are for telling apart the "
                f"{len(shared)} that they share, without {count(int((~fair).sum()), 'row')} "
                "of the others."
            )
        predicted, answers, cutoffs = {}, dict[str, Floats | Ints](), {}
        for each in entrants:
            name, trained = each.name, each.trained
            own = trained.predictor.predict(each.values)
            answers[name], cutoffs[name] = own[:, 0], trained.cutoff
            if target.classes:
                answers[name] = each.places[decide(trained.target, own, trained.cutoff)]
            if each.held_out is not None:
                is_given = ~np.isnan(each.held_out[:, 0])
                own, fair = np.where(is_given[:, None], each.held_out, own), fair & is_given
                if untested := int((~is_given).sum()):
                    notes.append(
                        f"Left out {count(untested, 'row')} that the test of {name} did not keep "
                        "back."
                    )
            if target.classes:
                own = own[:, [each.places.tolist().index(place) for place in shared]]
            if len(shared) < len(each.places):
                own = np.maximum(own, SMALLEST_PROBABILITY**2)
                own = own / own.sum(axis=1, keepdims=True)
            positive = trained.target.positive_index
            if positive is not None and each.places[positive] != every_class.positive_index:
                cutoffs[name] = float(np.nextafter(1 - trained.cutoff, 2))
            predicted[name] = own
        return cls(
            entrants=entrants,
            every_class=every_class,
            target=target,
            labels=labels,
            truth=truth,
            predicted=predicted,
            answers=answers,
            cutoffs=cutoffs,
            weights=weights,
            fair=fair,
        )

    def standing(self, among: Bools, segments: int = 1) -> Standing:
        """Judge the models on these rows, which are one of several `segments`."""
        rows = among & self.fair
        truth, predicted = self.truth[rows], {name: p[rows] for name, p in self.predicted.items()}
        weights = None if self.weights is None else self.weights[rows]
        groups = None if self.groups is None else self.groups[rows]
        couples = list(combinations(predicted, 2))
        pairs = (
            Pair(
                model=name,
                reference=other,
                difference=paired_difference(
                    self.target,
                    truth,
                    predicted[name],
                    predicted[other],
                    weights=weights,
                    groups=groups,
                    tests=len(couples) * segments,
                ),
                changes=count_changes(
                    self.every_class, self.answers[name][among], self.answers[other][among]
                ),
            )
            for other, name in couples
        )
        scores = {
            name: evaluate(
                self.target, truth, own, weights=weights, groups=groups, cutoff=self.cutoffs[name]
            )
            for name, own in predicted.items()
            if len(truth)
        }
        return Standing(
            rows=int(among.sum()), fair_rows=len(truth), scores=scores, pairs=tuple(pairs)
        )


def _find_groups(
    field: _Field, table: Table, chosen: str | None
) -> tuple[Ints | None, Ints | None, str | None]:
    """Return each row's subject, the groups of subjects and copies, and the subjects' column."""
    widest = max(field.entrants, key=lambda each: each.values.shape[1])
    named = [chosen, *(each.trained.provenance.group for each in field.entrants)]
    column = table.find(chosen) if chosen else next((n for n in named if n and table.has(n)), None)
    subjects = parse_groups(table, column) if column else None
    if subjects is None:
        subjects, column = _search_subjects(field, table, widest)
    groups = subjects
    if (copies := find_copies(widest.values)) is not None:
        merged = copies if groups is None else merge_groups(groups, copies)
        groups = merged if np.bincount(merged).max() <= LARGEST_SHARE * len(merged) else groups
    return subjects, groups, column


def _search_subjects(
    field: _Field, table: Table, widest: _Entrant
) -> tuple[Ints | None, str | None]:
    """Look as training does. Failing that, look for a column that the differences follow."""
    schema, models = widest.trained.schema, [each.trained for each in field.entrants]
    roles = [
        field.target.name,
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
    if found := find_subjects(table, schema, widest.values, field.truth, field.target, skip=skip):
        return found.groups, found.column
    # Rows are drawn afresh within an input's values, such as regions, so only other columns count.
    inputs = {found for m in models for name in m.schema.names for found in table.matches(name)}
    first, *others = (
        row_losses(field.target.task, field.truth, p) for p in field.predicted.values()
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


def _unseen_rows(
    field: _Field, table: Table, subjects: Ints | None, are_new: bool, notes: list[str]
) -> Bools:
    """Say which rows give no model an edge from its training."""
    unseen, trained_on = np.ones(len(table), bool), {}
    for each in field.entrants:
        if each.held_out is not None:
            continue
        truth, sketch = field.labels, each.trained.sketch
        if len(each.places):
            own = np.full(len(field.every_class.classes), -1.0)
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
    if are_new:
        return unseen
    return unseen & ~_known_subjects(field, table, subjects, trained_on, unseen, notes)


def _known_subjects(
    field: _Field,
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
    is_told = subjects is not None and has_one_outcome(subjects, field.truth, field.target)
    known, has_edge, lacks, chance = nobody.copy(), nobody.copy(), nobody.copy(), 0.0
    unrecorded = []
    for each in field.entrants:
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
