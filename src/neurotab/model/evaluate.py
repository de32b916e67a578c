"""Measuring a model against a table, read a batch at a time: scores and drivers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from neurotab.analysis.acting import count_at_cutoffs, point_at, rescored
from neurotab.analysis.checks.overlap import Overlap, OverlapCounter
from neurotab.analysis.cutoff import Tradeoff, outcome_at
from neurotab.analysis.explain.drivers import Drivers, measure_drivers
from neurotab.analysis.fairness import measure_fairness
from neurotab.analysis.holding import Coverage, Hold, hold_to, measure_coverage
from neurotab.analysis.proxies import InputSample, find_proxies
from neurotab.analysis.segmentation import By, Segmentation, segment, segment_columns
from neurotab.analysis.segments import Segments, score_segments
from neurotab.base.arrays import Floats, Ints
from neurotab.base.errors import TableError
from neurotab.base.privacy import without_folders
from neurotab.base.sampling import own_random
from neurotab.base.words import count, listed
from neurotab.events.subjects import known_shares
from neurotab.metrics import Curves, Evaluation, evaluate
from neurotab.metrics.curves import make_curves
from neurotab.model.monitor import rows_to_hold
from neurotab.model.score import Request, Scorer, Surprises
from neurotab.model.trained import TrainedModel
from neurotab.table import (
    BadCells,
    CellError,
    Table,
    Target,
    parse_groups,
    parse_numbers,
    parse_target,
    parse_weights,
)

# Scores such as AUC need all their rows at once. Beyond these, they get a sample.
MOST_ROWS, _MOST_OUTPUTS = 2_000_000, 16_000_000


@dataclass(frozen=True, kw_only=True)
class Assessment(Evaluation):
    """An evaluation with all that a view of it needs."""

    target: Target = field(repr=False, compare=False)
    curves: Curves | None = field(default=None, repr=False, compare=False)
    counts: Tradeoff | None = field(default=None, repr=False, compare=False)  # two classes only
    # On a table that the user brought: what training measured, the rows that it trained on if
    # there are any, and the segments if they were asked for.
    held_out: Evaluation | None = field(default=None, repr=False, compare=False)
    overlap: Overlap | None = None
    by: tuple[Segments, ...] = ()
    coverage: Coverage | None = None  # with `interval`
    hold: Hold | None = None

    @property
    def segments(self) -> Segments | None:
        """The first of `by`."""
        return self.by[0] if self.by else None

    @classmethod
    def of(cls, trained: TrainedModel) -> Self:
        """The scores that training measured."""
        return cls(
            **vars(trained.evaluation),
            target=trained.target,
            curves=trained.curves,
            counts=trained.counts or trained.tradeoff,
        )

    @classmethod
    def at_cutoff(cls, trained: TrainedModel) -> Self:
        """Those scores at the model's own cut-off, or else at the nearest that was counted."""
        measured, cutoff = cls.of(trained), trained.cutoff
        usable = [
            counted
            for counted in (trained.counts, trained.tradeoff)
            if counted and counted.source == measured.source and counted.caught[-1]
        ]
        if not usable or cutoff == measured.cutoff:
            return measured
        counted = next((each for each in usable if point_at(each, cutoff) is not None), usable[0])
        outcome = outcome_at(counted, nearest_point(counted, cutoff), None)
        if outcome.cutoff == measured.cutoff:
            return measured
        return cls(**vars(rescored(measured, trained.target, outcome)))

    def to_dict(self) -> dict[str, Any]:
        """Return the assessment as lists and dicts."""
        if self.held_out is None:
            return super().to_dict()
        return {
            **super().to_dict(),
            "coverage": self.coverage and self.coverage.to_dict(),
            "hold": self.hold and self.hold.to_dict(),
            "overlap": self.overlap and self.overlap.to_dict(),
            "segments": self.segments and self.segments.to_dict(),
            "by": [each.to_dict() for each in self.by],
        }


def nearest_point(counted: Tradeoff, cutoff: float) -> int:
    """The place of the counted cut-off that is nearest to this one."""
    return int(np.abs(counted.cutoffs - cutoff).argmin())


@dataclass(frozen=True)
class _Labelled:
    """What is kept of the rows that have a target."""

    table: Table  # only the columns of the group and `by`
    outputs: Floats  # (row, ...)
    truth: Floats
    weights: Floats
    draws: Floats  # random: a sample is the rows whose draw is under some limit

    def under(self, limit: float) -> "_Labelled":
        kept = self.draws < limit
        table = self.table.take(kept) if self.table.headers else self.table
        arrays = (self.outputs, self.truth, self.weights, self.draws)
        return _Labelled(table, *(array[kept] for array in arrays))


@dataclass(frozen=True)
class _Gathered:
    rows: _Labelled
    weights: Floats | None
    groups: Ints | None
    source: str
    overlap: Overlap | None
    inputs: InputSample  # empty without `by`


def _gather(
    trained: TrainedModel,
    batches: Iterable[Table],
    outputs_of: Callable[[Floats], Floats],
    bad_cells: BadCells,
    surprises: Surprises,
    by: By = None,
) -> _Gathered:
    """Check every row, and keep all that have a target, or a uniform sample if they are many."""
    target, weight, group = trained.target, trained.provenance.weight, trained.provenance.group
    scorer, seen, rng = Scorer(trained), OverlapCounter(trained.sketch), own_random()
    parts: list[_Labelled] = []
    labelled, blank, limit, inputs = 0, 0, 1.0, InputSample(trained.schema)
    in_period = of_known = 0.0
    # Subjects that no column names are told apart by their fixed traits.
    keys = (group,) if group else trained.roster.columns if trained.roster else ()
    for batch in batches:
        require_target(trained, batch)
        truth = parse_target(batch, target)
        known = ~np.isnan(truth)
        table, truth = batch if known.all() else batch.take(known), truth[known]
        labelled, blank = labelled + len(table), blank + len(batch) - len(table)
        weights = _weights(table, weight) if weight and table.has(weight) else np.ones(len(table))
        values = scorer.read(table, bad_cells, surprises)
        if (shares := known_shares(trained.derivation, table)) is None:
            seen.add(values, truth)
        else:  # A log's rows differ from day to day, while their horizons overlap.
            knows = trained.roster.knows(table) if trained.roster else None
            in_period += shares.sum()
            of_known += shares.sum() if knows is None else shares[knows].sum()
        whose = keys if all(map(table.has, keys)) else ()
        kept = _only(table, *segment_columns(table, by), *whose)
        part = _Labelled(kept, values, truth, weights, rng.random(len(truth)))
        if by:
            inputs.add(values, part.draws)
        part = part if limit == 1 else part.under(limit)
        parts.append(replace(part, outputs=outputs_of(part.outputs)))
        most = min(MOST_ROWS, _MOST_OUTPUTS // parts[0].outputs.shape[1])
        if sum(len(part.truth) for part in parts) > most:
            limit = 0.9 * most / labelled
            parts = [part.under(limit) for part in parts]
    if not labelled:
        raise TableError(
            f"{batch.name} has no row with a value for {target.name!r}, so there is nothing to "
            "check the model against. To score rows whose outcome is unknown, use predict."
        )
    name = without_folders(batch.name)
    if blank:
        surprises.skipped.append(f"Left out {count(blank, 'row')} whose {target.name!r} is blank.")
    if weight and not batch.has(weight):
        surprises.skipped.append(
            f"Every row counts the same, as {name} lacks training's weights, {weight!r}."
        )
    if in_period and not of_known:
        surprises.skipped.append(
            "These subjects are new, but the model learned from others in the same period. "
            "A later period is the harder test."
        )
    overlap = (
        Overlap(share=float(of_known / labelled), checked=labelled) if of_known else seen.result()
    )
    rows, sampled = _joined(parts), f"a random sample of the {labelled:,} rows of {name}"
    groups = parse_groups(rows.table, group) if group and whose else None
    if whose and not group and trained.roster:
        groups = trained.roster.subjects(rows.table)
    return _Gathered(
        rows,
        weights=rows.weights if weight and batch.has(weight) else None,
        groups=groups,
        source=name if limit == 1 else sampled,
        overlap=overlap,
        inputs=inputs,
    )


def require_target(trained: TrainedModel, table: Table) -> None:
    """Stop at a table that lacks the outcome."""
    name = trained.target.name
    if not table.has(name):
        known = {found for column in trained.schema.columns for found in table.matches(column.name)}
        if spare := [other for other in table.cells.columns if other not in known]:
            hint = f"If one of these holds it, rename it: {listed(spare)}."
        else:
            hint = "To score rows whose outcome is unknown, use predict."
        raise CellError(
            f"{table.name} has no column {name!r}, the outcome to check the model against. {hint}",
            name,
        )


def _joined(parts: list[_Labelled]) -> _Labelled:
    cells = pl.concat([part.table.cells for part in parts])
    arrays = ((part.outputs, part.truth, part.weights, part.draws) for part in parts)
    return _Labelled(
        replace(parts[0].table, cells=cells, source_rows=range(cells.height)),
        *map(np.concatenate, zip(*arrays, strict=True)),
    )


def _weights(table: Table, name: str) -> Floats:
    weights = parse_numbers(table, name, bad_cells=None)
    # `parse_weights` words the error, but would also refuse one batch that weighs nothing.
    return weights if (weights >= 0).all() else parse_weights(table, name)


def _only(table: Table, *names: str | None) -> Table:
    found = tuple(dict.fromkeys(table.find(name) for name in names if name is not None))
    cells = pl.DataFrame([table.column(name).alias(name) for name in found])
    return replace(table, cells=cells, nested=None, headers=found, source_rows=range(cells.height))


def evaluate_batches(
    trained: TrainedModel,
    batches: Iterable[Table],
    *,
    by: By = None,
    hold: bool = False,
    interval: float | None = None,
    bad_cells: BadCells,
    surprises: Surprises,
) -> Assessment:
    """Score the rows that have a target, at the model's cut-off.

    The baselines guess these rows' own class shares or mean, which is the harder bar.
    """
    Scorer(trained).check(Request(interval=interval))
    batches = rows_to_hold(trained, batches, surprises) if hold else batches

    def outputs_of(values: Floats) -> Floats:
        predicted = trained.predictor.predict(values)
        if interval is None:
            return predicted
        ends = trained.intervals(values, predicted, interval)
        return np.column_stack([predicted, ends.lower, ends.upper])

    found, coverage = _gather(trained, batches, outputs_of, bad_cells, surprises, by), None
    if interval is not None:
        rows = found.rows
        coverage = measure_coverage(
            interval, rows.truth, rows.outputs[:, 1:], found.weights, found.groups
        )
        found = replace(found, rows=replace(rows, outputs=rows.outputs[:, :1]))
    truth, predicted = found.rows.truth, found.rows.outputs
    weights, groups = found.weights, found.groups
    evaluation = evaluate(
        trained.target,
        truth,
        predicted,
        weights=weights,
        groups=groups,
        cutoff=trained.cutoff,
        source=found.source,
    )
    divisions = segment(
        found.rows.table, by, schema=trained.schema, weights=weights, subjects=groups
    )
    surprises.skipped += dict.fromkeys(note for divided in divisions for note in divided.notes)
    counts = None
    if (positive := trained.target.positive_index) is not None:
        risks, own = predicted[:, positive], np.array([trained.cutoff])
        counts = count_at_cutoffs(truth == positive, risks, weights, found.source, own)
    return Assessment(
        **vars(evaluation),
        counts=counts,
        target=trained.target,
        curves=make_curves(trained.target, truth, predicted, weights),
        held_out=trained.evaluation,
        overlap=found.overlap,
        coverage=coverage,
        hold=hold_to(trained.evaluation, evaluation, coverage, trained.error_model)
        if hold
        else None,
        by=tuple(_by_segment(trained, found, divided) for divided in divisions),
    )


def _by_segment(trained: TrainedModel, found: _Gathered, divided: Segmentation) -> Segments:
    scored = trained.target, divided, found.rows.truth, found.rows.outputs
    cutoff, weights, subjects = trained.cutoff, found.weights, found.groups
    return Segments(
        column=divided.column,
        segments=score_segments(*scored, cutoff=cutoff, weights=weights, groups=subjects),
        fairness=measure_fairness(*scored, cutoff=cutoff, weights=weights, subjects=subjects),
        proxies=find_proxies(
            trained.schema,
            divided,
            *found.inputs.among(found.rows.draws),
            weights=weights,
            subjects=subjects,
            drivers=trained.drivers,
        ),
    )


def explain_batches(
    trained: TrainedModel, batches: Iterable[Table], *, bad_cells: BadCells, surprises: Surprises
) -> Drivers:
    """Measure what drives the predictions, on the rows that have a target."""
    found = _gather(trained, batches, lambda values: values, bad_cells, surprises)
    if found.overlap:
        surprises.skipped.append(
            "The model trained on some of these rows, so a column that it only memorised may "
            "seem to matter. Without a table, explain shows what was measured on held-out rows."
        )
    return measure_drivers(
        trained.schema,
        trained.target,
        trained.predictor,
        found.rows.outputs,
        found.rows.truth,
        families=trained.derivation.families if trained.derivation else None,
        weights=found.weights,
        groups=found.groups,
        source=found.source,
    )
