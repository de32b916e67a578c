"""Watching a model that is in use, on a table that is read a batch at a time."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from neurotab.analysis.drift import GRAVEST_FIRST, Drift, DriftCounter, ScoreDrift
from neurotab.analysis.holding import TRAINING_ROWS
from neurotab.analysis.score_drift import ScoreCounts, judge_scores
from neurotab.base.arrays import Floats
from neurotab.base.errors import OptionError, TableError
from neurotab.base.privacy import without_folders
from neurotab.base.sampling import own_random
from neurotab.base.words import count
from neurotab.events.subjects import known_shares
from neurotab.model.codes import unknown_words
from neurotab.model.score import Scorer, Surprises
from neurotab.model.seen import trained_rows
from neurotab.model.trained import TrainedModel, require_kept
from neurotab.table import BadCells, Table, parse_numbers, parse_target

# Scoring costs far more than counting, so only a sample is scored. A rare class needs a large one.
_FEWEST_SCORED, _MOST_SCORED, _POSITIVES_SCORED, _MOST_CELLS = 4000, 50_000, 200, 8_000_000
_NEARLY_ALL = 0.9  # of a column's codes


def drift_batches(
    trained: TrainedModel, batches: Iterable[Table], *, bad_cells: BadCells, surprises: Surprises
) -> Drift:
    """Compare the rows with the training rows."""
    distributions = require_kept(trained.distributions, "measuring drift")
    scorer, counter = Scorer(trained), DriftCounter(trained.schema, distributions)
    width, positive = len(trained.schema.variables), trained.target.positive_index
    wanted = 0 if positive is None else _POSITIVES_SCORED / max(trained.prior[positive], 1e-9)
    most = int(max(min(wanted, _MOST_SCORED, _MOST_CELLS // width), _FEWEST_SCORED))
    # What a model recalls in place of counts of its scores is weighted, so these rows must be too.
    weight = None if trained.score_counts else trained.provenance.weight
    rng, sample, weights, draws = own_random(), np.zeros((0, width)), np.zeros(0), np.zeros(0)
    name = ""
    for batch in batches:
        name = without_folders(batch.name)
        counter.add(values := scorer.read(batch, bad_cells, surprises), batch)
        own = np.full(len(batch), 0.0 if weight else 1.0)
        if weight and batch.has(weight):
            own = np.fmax(parse_numbers(batch, weight, bad_cells="missing"), 0)
        drawn = rng.random(len(batch))
        draws = np.concatenate([draws, drawn])
        limit = np.partition(draws, most)[most] if len(draws) > most else 1.0
        stays, joins = draws[: len(sample)] < limit, drawn < limit
        sample = np.concatenate([sample[stays], values[joins]])
        weights, draws = np.concatenate([weights[stays], own[joins]]), draws[draws < limit]
    found = replace(counter.result(), source=name)
    if surprises.codes:
        found = _with_unknown_codes(found, surprises.codes.shares)
    if not weights.any():
        surprises.skipped.append(
            "The scores were not compared. This model recorded only weighted ones, and these rows "
            f"have no weights in {weight!r}."
        )
        return found.weighed(trained.drivers, None)
    return found.weighed(trained.drivers, _score_drift(trained, found, sample, weights))


def _with_unknown_codes(found: Drift, shares: Mapping[str, float]) -> Drift:
    """Codes that were renumbered may be spread just as the old ones were."""
    columns = []
    for column in found.columns:
        if share := shares.get(column.column):
            is_serious = share > _NEARLY_ALL or column.severity == "serious"
            column = replace(
                column,
                severity="serious" if is_serious else "moderate",
                foreign_share=share,
                message=unknown_words(share),
            )
        columns.append(column)
    columns.sort(key=lambda column: GRAVEST_FIRST.index(column.severity))
    return replace(found, columns=tuple(columns))


def _score_drift(
    trained: TrainedModel, columns: Drift, values: Floats, weights: Floats
) -> ScoreDrift | None:
    references = trained.score_counts
    if not references:
        recalled = ScoreCounts.recalled(trained.evaluation, trained.tradeoff, trained.curves)
        if recalled is None:
            return None
        references = (recalled,)
    scores = judge_scores(
        trained.target,
        references,
        trained.predictor.predict(values),
        cutoff=trained.cutoff,
        weights=weights,
        has_shape=bool(trained.score_counts),
    )
    # Time moves on and the scores may follow it, which alone must not fail a scheduled job.
    dates = {v.column.name for v in trained.schema.variables if v.is_day}
    dates &= {each.column for each in columns.columns if each.severity != "none"}
    clear = {i.column for i in trained.drivers.importances if i.is_clear} if trained.drivers else ()
    if scores.severity == "serious" and not dates.isdisjoint(clear):
        return replace(scores, severity="moderate")
    return scores


def rows_to_hold(
    trained: TrainedModel, batches: Iterable[Table], surprises: Surprises
) -> Iterator[Table]:
    """Refuse scores that cannot be compared, and leave out the rows that the model trained on.

    Their good scores could hide a fall.
    """
    if trained.evaluation.source == TRAINING_ROWS:
        raise OptionError(
            "This model was scored only on the rows that it trained on, so on new rows it would "
            "always seem to have fallen. Leave out --hold, or train it with neurotab.train, which "
            "keeps rows back for a test."
        )
    left_out = kept = 0
    weight = trained.provenance.weight if trained.evaluation.is_weighted else None
    for batch in batches:
        if weight and not batch.has(weight):
            raise TableError(
                f"Training's scores are weighted by {weight!r}, which {batch.name} lacks, so the "
                "two cannot be compared. Add that column, or leave out --hold."
            )
        if len(batch) and batch.has(trained.target.name):
            truth = parse_target(batch, trained.target)
            values = trained.schema.read(batch, "missing").values
            known = known_shares(trained.derivation, batch)
            seen, unsure = trained_rows(trained, values, truth, known, are_new=True)
            if (doubtful := (seen | unsure) & ~np.isnan(truth)).any():
                batch, left_out = batch.take(~doubtful), left_out + int(doubtful.sum())
            kept += int(np.count_nonzero(~(doubtful | np.isnan(truth))))
        yield batch
    if left_out and not kept:
        raise TableError(
            f"The model trained on the rows of {batch.name}, so they cannot show whether it still "
            "scores as well. Give newer rows, or leave out --hold."
        )
    if left_out:
        surprises.skipped.append(
            f"Left out {count(left_out, 'row')} that the model trained on, or may have."
        )
