"""Scoring several models on the rows of one table that are fair to all of them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from neurotab.analysis.compare import (
    Breakdown,
    Comparison,
    SegmentStanding,
)
from neurotab.analysis.segmentation import By, segment, segment_columns
from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.errors import OptionError, TableError
from neurotab.base.privacy import without_folders
from neurotab.base.sampling import own_random
from neurotab.base.words import count, listed
from neurotab.events.subjects import known_shares
from neurotab.model.evaluate import MOST_ROWS, require_target
from neurotab.model.fair_rows import find_groups, unseen_rows
from neurotab.model.lineup import Entrant, Lineup
from neurotab.model.score import Scorer, Surprises
from neurotab.model.trained import TrainedModel
from neurotab.table import (
    BadCells,
    Table,
    Target,
    parse_target,
    parse_weights,
)
from neurotab.table.kinds.category import Levels
from neurotab.table.spelling import name_key

_MOST_CELLS = 20_000_000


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
        entrants.append(Entrant(name, trained, places[name], values, given, known))
    lineup = Lineup.of(entrants, target, truth, weights, notes)
    subjects, groups, column = find_groups(lineup, table, group)
    left_out: list[str] = []
    fair = lineup.fair & unseen_rows(lineup, table, subjects, new_rows, left_out)
    if subjects is not None and (distinct := len(np.unique(subjects[fair]))) < fair.sum():
        who = f"with the same {column!r}" if column else "that seem to be about the same subject"
        notes.append(f"Rows {who} count together in the intervals ({count(distinct, 'group')}).")
    notes += left_out
    lineup = replace(lineup, groups=groups, fair=fair)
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
                **vars(lineup.standing(rows, len(divided.labels))), label=label, is_listed=is_listed
            )
            for (label, rows), is_listed in zip(divided, divided.is_listed, strict=True)
        )
        breakdowns.append(Breakdown(column=divided.column, segments=tuple(segments)))
    return Comparison(
        **vars(lineup.standing(np.ones(len(truth), bool))),
        target=lineup.target,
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
