"""The default model: several recipes, each trained once per fold, then blended."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neurotab.analysis.held_out import HeldOut
from neurotab.base.cores import core_count
from neurotab.base.errors import TrainingError
from neurotab.engine.job import Job, Result, Run, job_key
from neurotab.engine.loop import find_device
from neurotab.features.fitting import fit_encoder
from neurotab.features.target_encoding import CrossEncoder
from neurotab.model.predictor import Part, Predictor, unscale
from neurotab.network.head import Head
from neurotab.network.recipe import Recipe
from neurotab.training.blend import cross_fitted, fit_blend
from neurotab.training.dataset import Dataset
from neurotab.training.workers import Workers

OUT_OF_FOLD = "every row, each predicted by networks that never trained on it"


def fit_ensemble(
    dataset: Dataset, recipes: Sequence[Recipe], seed: int, workers: Workers
) -> tuple[Predictor, HeldOut]:
    """Train and blend `recipes`."""
    return blend_results(dataset, train_folds(dataset, recipes, seed, workers))


def train_folds(
    dataset: Dataset, recipes: Sequence[Recipe], seed: int, workers: Workers
) -> list[tuple[CrossEncoder, Result]]:
    """Each recipe's encoder and result, in order, with a member for each fold."""
    rows = dataset.sample.rows
    folds = tuple(np.unique(rows.folds).tolist())
    # A GPU is fastest with as many members side by side as it can get, and a CPU with many jobs.
    stacks = workers.executor is None and find_device(workers.device).platform != "cpu"
    encoders: dict[str, CrossEncoder] = {}
    jobs: dict[object, Job] = {}
    places = []
    for index, recipe in enumerate(recipes):
        inputs = repr(recipe.inputs)
        if inputs not in encoders:
            encoders[inputs] = fit_encoder(
                dataset.source, dataset.columns, dataset.target, recipe.inputs
            )
        key = job_key(recipe) if stacks else index
        job = jobs.get(key) or Job(
            runs=(),
            source=dataset.source,
            scored=rows,
            encoder=encoders[inputs],
            head=Head.fit(dataset.target, rows.truth, recipe.training.loss),
            device=workers.device,
            recurring=dataset.recurring,
            spreads=not stacks and core_count() > len(recipes),
        )
        places.append((key, len(job.runs)))
        run = Run(recipe=recipe, held_out=folds, seed=seed * len(recipes) + index)
        jobs[key] = replace(job, runs=(*job.runs, run))
    results = dict(zip(jobs, workers.run(list(jobs.values())), strict=True))
    return [(jobs[key].encoder, results[key][place]) for key, place in places]


def blend_results(
    dataset: Dataset, trained: Sequence[tuple[CrossEncoder, Result]]
) -> tuple[Predictor, HeldOut]:
    """Weigh the packs by their held-out predictions, and drop those that add nothing."""
    sound = [(encoder, result) for encoder, result in trained if result.failure is None]
    if not sound:
        raise TrainingError(trained[0][1].failure)
    rows, plain = dataset.sample.rows, dataset.plain_calibration
    predictions = np.stack([unscale(np, result.pack.head, result.held_out) for _, result in sound])
    blend = fit_blend(predictions, rows, plain)

    kept = [
        (*pair, share) for pair, share in zip(sound, blend.shares.tolist(), strict=True) if share
    ]
    encoders = {id(encoder): encoder for encoder, _, _ in kept}
    parts = tuple(
        Part(pack=result.pack, encoder=list(encoders).index(id(encoder)), share=share)
        for encoder, result, share in kept
    )
    predictor = Predictor(
        encoders=tuple(encoder.encoder for encoder in encoders.values()),
        parts=parts,
        calibration=blend.calibration,
    )
    by_fold = {
        fold: replace(
            predictor,
            encoders=tuple(encoder.without(fold) for encoder in encoders.values()),
            parts=tuple(replace(part, pack=part.pack.member(member)) for part in parts),
        )
        for member, fold in enumerate(np.unique(rows.folds).tolist())
    }
    sampled = len(rows) < len(dataset.source)
    return predictor, HeldOut(
        rows=rows,
        groups=dataset.sample.groups,
        predicted=cross_fitted(predictions, rows, plain, blend),
        predictors=by_fold,
        source=OUT_OF_FOLD.replace("every row", "a sample of the rows") if sampled else OUT_OF_FOLD,
    )
