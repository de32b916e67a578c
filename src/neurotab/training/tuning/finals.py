"""From a search's trials to a model: the default's packs, blended with the best that were found."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from neurotab.base.arrays import Bools
from neurotab.network.recipe import Recipe
from neurotab.predictor.predictor import HeldOut
from neurotab.training.dataset import Dataset
from neurotab.training.ensemble import Ensemble, Trained
from neurotab.training.tuning.trials import Bench, Trial, loss_of
from neurotab.training.workers import Workers, working_until

_MOST_FINALISTS = 8
_CANDIDATES = 40
# Far from the seeds of the search and of the default's packs.
_FRESH_SEEDS = 2**60


def held_out_loss(ensemble: Ensemble, chosen: Bools | slice = slice(None)) -> float:
    """Over the chosen rows."""
    return loss_of(ensemble.held_out.predicted[chosen], ensemble.held_out.rows.take(chosen))


def choose_finalists(bench: Bench, default: Sequence[Trial], others: Sequence[Trial]) -> list[int]:
    """Places in `others`: the best, then those that most help the mean (Caruana et al., 2004)."""
    finished = {at: t.predictions for at, t in enumerate(others) if t.predictions is not None}
    left = sorted(finished, key=lambda at: others[at].loss or 0.0)[:_CANDIDATES]
    members = [trial.predictions for trial in default if trial.predictions is not None]
    chosen: list[int] = []
    while left and len(chosen) < _MOST_FINALISTS:
        total = sum(members)
        losses = [
            bench.loss((total + finished[at]) / (len(members) + 1), bench.kept[0]) for at in left
        ]
        chosen.append(left.pop(int(np.argmin(losses)) if chosen else 0))
        members.append(finished[chosen[-1]])
    return chosen


def train_finalists(
    dataset: Dataset,
    default: Sequence[Trained],
    recipes: Sequence[Recipe],
    seed: int,
    workers: Workers,
    deadline: float = math.inf,
) -> list[Trained]:
    """As many as finish in time. New seeds and folds take away the luck that got them chosen."""
    bench = Bench(dataset)
    for encoder, result in default:
        bench.builder.adopt(result.pack.recipe, encoder)
    done: list[None] = []

    def train(place: int, workers: Workers) -> Trained:
        own_seed = _FRESH_SEEDS + seed * _MOST_FINALISTS + place
        job = bench.job([recipes[place]], bench.folds, own_seed, workers)
        ((result,),) = workers.run([job])
        done.append(None)
        return job.encoder, result

    def tick() -> None:
        workers.progress("Training the best", len(done) / len(recipes))

    with working_until(deadline, workers, tick) as shift:
        futures = [shift.start(partial(train, place)) for place in range(len(recipes))]
        return [trained for future in futures if (trained := future.result())]


def blend_both(
    dataset: Dataset, default: Sequence[Trained], finalists: Sequence[Trained]
) -> tuple[Ensemble, Ensemble]:
    """The default, and its blend with the finalists."""
    plain = Ensemble.of(dataset, default)
    return plain, Ensemble.of(dataset, [*default, *finalists]) if finalists else plain


def only_fold(dataset: Dataset, held_out: HeldOut, fold: int) -> HeldOut:
    """The predictions of the fold that the search never saw."""
    own = held_out.rows.folds == fold
    sample = dataset.sample.take(own)
    return replace(
        held_out,
        rows=sample.rows,
        groups=sample.groups,
        origins=sample.origins,
        predicted=held_out.predicted[own],
        predictors={fold: held_out.predictors[fold]},
        source="a fold that the search never saw, predicted by networks that never trained on it",
    )
