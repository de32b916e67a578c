"""Scoring a model on labelled rows, read a batch at a time."""

from collections.abc import Iterable

import numpy as np

from neurotab.base.errors import TableError
from neurotab.interfaces.scoring import Surprises
from neurotab.metrics import Evaluation, evaluate
from neurotab.model.trained import TrainedModel
from neurotab.table import BadCells, Table, parse_columns, parse_target


def evaluate_batches(
    trained: TrainedModel, batches: Iterable[Table], *, bad_cells: BadCells, surprises: Surprises
) -> Evaluation:
    """Score the rows that have a target, at the model's cut-off."""
    truths, predictions = [], []
    for batch in batches:
        truth = parse_target(batch, trained.target)
        parsed = parse_columns(batch.take(~np.isnan(truth)), trained.columns, bad_cells=bad_cells)
        surprises.counts.update(parsed.counts)
        truths.append(truth[~np.isnan(truth)])
        predictions.append(trained.predictor.predict(parsed.values))
    if not sum(map(len, truths)):
        raise TableError(f"{batch.name} has no row with a value for {trained.target.name!r}.")
    return evaluate(
        trained.target,
        np.concatenate(truths),
        np.concatenate(predictions),
        cutoff=trained.cutoff,
        prior=trained.prior,
        source=batch.name,
    )
