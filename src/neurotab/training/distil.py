"""Distilling the blend into one small network (Hinton, Vinyals and Dean, 2015).

The student learns the blend's answers on the real rows and on many synthetic rows near them, so
that it also copies what the blend does between the real ones.
"""

from collections.abc import Sequence

import numpy as np

from neurotab.base.arrays import Floats
from neurotab.base.sampling import own_random
from neurotab.engine.job import Job, Run
from neurotab.features.encoder import CrossEncoder
from neurotab.features.rows import Rows
from neurotab.network.library import load_recipe
from neurotab.predictor.predictor import HeldOut, Predictor
from neurotab.training.dataset import Dataset
from neurotab.training.effort import share_of_epochs
from neurotab.training.fit import JobBuilder, lone_predictor
from neurotab.training.workers import Workers

_FEWEST_ROWS, _MOST_CELLS = 60_000, 30_000_000
_COPIES = 8
_SWAPPED_SHARE = 0.3


def distil(
    dataset: Dataset, teacher: Predictor, held_out: HeldOut, seed: int, workers: Workers
) -> tuple[Predictor, HeldOut]:
    """The student of all rows, and the scores of a twin to which one fold is unknown.

    The twin's teacher is the part of the blend that never trained on that fold.
    """
    fold = min(held_out.predictors)
    unknown = held_out.rows.folds == fold
    lessons = [(teacher, held_out.rows), (held_out.predictors[fold], held_out.rows.take(~unknown))]
    count = min(
        max(_FEWEST_ROWS, _COPIES * len(unknown)), _MOST_CELLS // held_out.rows.values.shape[1]
    )
    workers.progress("Compacting", 0.0)
    jobs = [_lesson(dataset, *lesson, count, seed, workers) for lesson in lessons]
    student, twin = (
        lone_predictor(dataset, job, result)
        for job, (result,) in zip(jobs, workers.run(jobs, "Compacting"), strict=True)
    )
    tested = dataset.sample.take(unknown)
    return student, HeldOut(
        rows=tested.rows,
        groups=tested.groups,
        origins=tested.origins,
        predicted=twin.predict(tested.rows.values),
        predictors={fold: twin},
        source="one fold of the rows, predicted by a compact model built without them",
    )


def _lesson(
    dataset: Dataset, teacher: Predictor, real: Rows, count: int, seed: int, workers: Workers
) -> Job:
    rng = own_random(seed)
    origins = np.resize(rng.permutation(len(real)), count)
    values = real.values[origins]
    changed = slice(min(len(real), count // 2), None)
    values[changed] = _blur(values[changed], real.values, dataset.inputs, rng)
    answers = teacher.predict(values)
    truth = answers if dataset.target.task == "multiclass" else answers[:, -1]
    rows = Rows(values, truth, real.weights[origins], np.zeros(count, np.intp))
    recipe = load_recipe("compact")
    share = min(1.0, share_of_epochs(count) / share_of_epochs(_FEWEST_ROWS))
    training = recipe.training.model_copy(update={"epochs": round(recipe.training.epochs * share)})
    recipe = recipe.model_copy(update={"training": training})
    builder = JobBuilder(dataset.schema, dataset.target, rows, rows, origins, dataset.inputs)
    builder.adopt(recipe, CrossEncoder(teacher.encoders[0]))
    return builder.job([Run(recipe=recipe, held_out=(1,), seed=seed)], workers.device)


def _blur(
    values: Floats, donors: Floats, inputs: Sequence[int], rng: np.random.Generator
) -> Floats:
    """Give each row some of another row's cells (after MUNGE: Buciluă et al., 2006)."""
    others = donors[rng.integers(len(donors), size=len(values))]
    swapped = np.zeros(values.shape, bool)
    draws = rng.random((len(values), len(inputs)), np.float32)
    swapped[:, inputs] = draws < _SWAPPED_SHARE * rng.random((len(values), 1))
    return np.where(swapped, others, values)
