"""One network, trained as its recipe says: a pack of one."""

import math
from dataclasses import replace

import numpy as np

from neurotab.base.errors import RecipeError, TrainingError
from neurotab.engine.job import Job, Result, Run
from neurotab.features.fitting import fit_encoder
from neurotab.model.predictor import Part, Predictor
from neurotab.network.head import Head, check_fit
from neurotab.network.recipe import Recipe
from neurotab.training import splits
from neurotab.training.dataset import FOLDS, Dataset
from neurotab.training.workers import Workers

# Validation rows form a fold of their own. The other folds serve target encoding.
_VALIDATION_FOLD = FOLDS
_USUAL_VALIDATION_SHARE = 0.2


def fit_single(dataset: Dataset, recipe: Recipe, seed: int, workers: Workers) -> Predictor:
    """Train `recipe`. Its outputs stay uncalibrated, as in Keras."""
    training, rows, source = recipe.training, dataset.sample.rows, dataset.source
    head = Head.fit(dataset.target, rows.truth, training.loss)
    for metric in training.metrics or ():
        check_fit(metric, dataset.target, rows.truth)
        if metric == "binned" != head.loss:
            raise RecipeError('The metric "binned" needs the outputs that loss = "binned" gives.')

    needs_validation = training.keeps_best or training.patience is not None
    share = training.validation_share or _USUAL_VALIDATION_SHARE * needs_validation
    held_out = _VALIDATION_FOLD
    if share and source is not rows:
        held_out = 0  # Rows on disk cannot be dealt again.
    elif share:
        # As Keras does, take the last rows, but never of a file that may be sorted.
        groups = dataset.sample.groups
        order = np.arange(len(rows)) if dataset.is_shuffled else splits.shuffled_rows(groups, seed)
        folds = rows.folds.copy()
        folds[order[splits.cut_near(groups[order], math.floor(len(rows) * (1 - share))) :]] = (
            held_out
        )
        source = rows = replace(rows, folds=folds)

    encoder = fit_encoder(source, dataset.columns, dataset.target, recipe.inputs)
    run = Run(recipe=recipe, held_out=(held_out,), seed=seed)
    job = Job(
        runs=(run,), source=source, scored=rows, encoder=encoder, head=head, device=workers.device
    )
    ((result,),) = workers.run([job])
    return lone_predictor(dataset, job, result)


def lone_predictor(dataset: Dataset, job: Job, result: Result) -> Predictor:
    """A model of just this pack, uncalibrated. A run that diverged is an error."""
    if result.failure:
        raise TrainingError(result.failure)
    parts = (Part(pack=result.pack),)
    return Predictor(
        encoders=(job.encoder.encoder,), parts=parts, calibration=dataset.plain_calibration
    )
