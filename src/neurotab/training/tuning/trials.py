"""Training a pack of trials: all on one fold, and then only the promising on every fold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neurotab.base.arrays import Bools, Floats
from neurotab.engine.job import Job, Result, Run
from neurotab.features.rows import Rows
from neurotab.network.initialisation import count_values
from neurotab.network.recipe import Recipe
from neurotab.predictor.predictor import unscale
from neurotab.training.dataset import FOLDS, Dataset
from neurotab.training.fit import JobBuilder
from neurotab.training.tuning.leaderboard import State
from neurotab.training.tuning.space import Choices, Space
from neurotab.training.workers import Workers

# Five trials on one fold and one trial on five folds are then the same compiled program.
PACK_SIZE = FOLDS
# A pack's best trial is stopped too, if its loss is this many times the best starting recipe's.
_HOPELESS = 1.08
# Predictions kept of each trial, to choose trials that complement one another.
_KEPT_CELLS = 60_000
# A step's fixed work, such as the optimiser's, in rows; a row's fixed work, in parameters.
_STEP_ROWS, _ROW_PARAMETERS = 64, 2000


@dataclass(frozen=True, kw_only=True)
class Trial:
    """A design and how it fared."""

    choices: Choices
    state: State
    loss: float | None = None  # an estimate where the trial was stopped
    fold_losses: Sequence[float] = ()
    predictions: Floats | None = None  # (kept row, output) out of fold, as packs are blended


@dataclass(frozen=True)
class Bench:
    """A table that is ready for any number of jobs."""

    dataset: Dataset

    @cached_property
    def folds(self) -> tuple[int, ...]:
        """The folds that hold rows."""
        return tuple(np.unique(self.dataset.sample.rows.folds).tolist())

    @cached_property
    def kept(self) -> tuple[Rows, Bools]:
        """The rows of which a trial's predictions are kept."""
        classes = len(self.dataset.target.classes)
        wanted = max(_KEPT_CELLS // (classes or 1), 2000)
        return self.dataset.sample.rows.thin(wanted, by_class=classes > 0)

    @cached_property
    def builder(self) -> JobBuilder:
        """It keeps the encoders from one job to the next."""
        return JobBuilder.of(self.dataset)

    def job(
        self, recipes: Sequence[Recipe], folds: tuple[int, ...], seed: int, workers: Workers
    ) -> Job:
        """Recipes of one shape, side by side."""
        runs = [Run(recipe=recipe, held_out=folds, seed=seed) for recipe in recipes]
        return self.builder.job(runs, workers.device)

    def work(self, recipe: Recipe) -> float:
        """Roughly in proportion to the time that `recipe` takes."""
        encoder, training = self.builder.encoder(recipe).encoder, recipe.training
        outputs = len(self.dataset.target.classes) or 1
        parameters, _ = count_values(recipe, encoder.width, encoder.embeddable, outputs)
        batch = training.batch_size if isinstance(training.batch_size, int) else 128
        return (parameters + _ROW_PARAMETERS) * training.epochs * (1 + _STEP_ROWS / batch)

    def loss(self, predictions: Floats, rows: Rows) -> float:
        """The loss of (row, output) logits or values."""
        return loss_of(self.dataset.plain_calibration.apply(np, predictions), rows)


def loss_of(predicted: Floats, rows: Rows) -> float:
    """The log-loss of (row, class) probabilities, or the RMSE of (row, 1) values."""
    if predicted.shape[1] > 1:
        given = predicted[np.arange(len(rows)), rows.truth.astype(np.intp)]
        return float(np.average(-np.log(np.maximum(given, 1e-15)), weights=rows.weights))
    errors = predicted[:, 0] - rows.truth
    largest = np.abs(errors).max() or 1.0
    return float(largest * np.sqrt(np.average(np.square(errors / largest), weights=rows.weights)))


def try_starts(bench: Bench, space: Space, seed: int, workers: Workers) -> list[Trial]:
    """The starting recipes as they are, on every fold."""
    jobs = [bench.job([recipe], bench.folds, seed, workers) for recipe in space.starts]
    return [
        _finished(bench, space.choices_of(start), result)
        for start, (result,) in enumerate(workers.run(jobs))
    ]


def try_pack(
    bench: Bench, space: Space, pack: Sequence[Choices], start: Trial, seed: int, workers: Workers
) -> list[Trial]:
    """Successive halving over folds (Jamieson and Talwalkar, 2016). `start` is the one to beat."""
    recipes = [space.recipe(choices) for choices in pack]
    # Packs take turns with the folds, so that the search does not come to fit just one.
    place = seed % len(bench.folds)
    (results,) = workers.run([bench.job(recipes, (bench.folds[place],), seed, workers)])
    first = [_fold_loss(bench, result, bench.folds[place]) for result in results]
    best = int(np.argmin(first))

    trials: dict[int, Trial] = {}
    gap = (start.loss or 0.0) - start.fold_losses[place]
    if first[best] <= _HOPELESS * start.fold_losses[place]:
        ((result,),) = workers.run([bench.job([recipes[best]], bench.folds, seed, workers)])
        trials[best] = _finished(bench, pack[best], result)
        if (loss := trials[best].loss) is not None:
            gap = loss - first[best]
    for index, (choices, loss) in enumerate(zip(pack, first, strict=True)):
        if math.isfinite(loss):
            trials.setdefault(index, Trial(choices=choices, state="stopped", loss=loss + gap))
        else:
            trials[index] = Trial(choices=choices, state="diverged")
    return [trials[index] for index in range(len(pack))]


def _predictions(result: Result) -> Floats:
    predictions: Floats = unscale(np, result.pack.head, result.held_out)
    return predictions


def _fold_loss(bench: Bench, result: Result, fold: int) -> float:
    rows = bench.dataset.sample.rows
    predictions = _predictions(result)[rows.folds == fold]
    if result.failure or not np.isfinite(predictions).all():
        return math.inf
    return bench.loss(predictions, rows.take(rows.folds == fold))


def _finished(bench: Bench, choices: Choices, result: Result) -> Trial:
    fold_losses = [_fold_loss(bench, result, fold) for fold in bench.folds]
    if not np.isfinite(fold_losses).all():
        return Trial(choices=choices, state="diverged")
    predictions = _predictions(result)
    return Trial(
        choices=choices,
        state="finished",
        loss=bench.loss(predictions, bench.dataset.sample.rows),
        fold_losses=fold_losses,
        predictions=predictions[bench.kept[1]],
    )
