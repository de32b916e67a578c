"""Fitting networks: one as its recipe says, or several recipes on each fold, blended."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from neurotab.base.arrays import Ints
from neurotab.base.errors import RecipeError, TrainingError
from neurotab.base.privacy import OwnedRows
from neurotab.base.process import core_count
from neurotab.engine.job import Device, Job, Result, Run, job_key
from neurotab.engine.loop import find_device
from neurotab.features.encoder import CrossEncoder, Encoder, fit_encoder
from neurotab.features.preparation import Preparation
from neurotab.features.rows import Rows, RowSource
from neurotab.network.head import Head, check_fit
from neurotab.network.recipe import Recipe
from neurotab.predictor.predictor import Part, Predictor
from neurotab.table import Schema, Target
from neurotab.training import splits
from neurotab.training.dataset import FOLDS, Dataset
from neurotab.training.effort import for_all_rows
from neurotab.training.ensemble import Ensemble, Trained
from neurotab.training.feature_search import FeatureSearch
from neurotab.training.workers import Workers

# Validation rows form a fold of their own. The other folds serve target encoding.
_VALIDATION_FOLD = FOLDS
_USUAL_VALIDATION_SHARE = 0.2
_LATER_SEEDS = 2**50
_REFITTED_MEMBERS, _REFITTING = 3, "Training on all rows"


@dataclass(frozen=True)
class JobBuilder:
    """Makes the engine's jobs for one set of rows, and fits each encoder just once."""

    schema: Schema
    target: Target
    source: RowSource
    scored: Rows  # all of `source`, or a sample
    subjects: Ints  # whose each of those is
    inputs: Sequence[int]  # the variables that the networks see, in order
    search: FeatureSearch
    encoders: dict[str, CrossEncoder] = field(default_factory=dict)  # by `repr(recipe.inputs)`

    @classmethod
    def of(cls, dataset: Dataset, earlier: Sequence[Trained] = ()) -> Self:
        """For a dataset's training rows. The `earlier` packs' encoders are used again."""
        return cls(
            dataset.schema,
            dataset.target,
            dataset.source,
            dataset.sample.rows,
            dataset.subjects,
            dataset.inputs,
            FeatureSearch(dataset),
            {repr(result.pack.recipe.inputs): encoder for encoder, result in earlier},
        )

    def encoder(self, recipe: Recipe) -> CrossEncoder:
        """The encoder of all recipes that prepare their inputs as this one does."""
        if (key := repr(recipe.inputs)) not in self.encoders:
            self.encoders.setdefault(key, self._fit_encoder(recipe.inputs))
        return self.encoders[key]

    def _fit_encoder(self, inputs: Preparation) -> CrossEncoder:
        if inputs.combinations:
            plain = self.encoder(Recipe(inputs=inputs.model_copy(update={"combinations": False})))
            sums = self.search.combination_sums
            return plain.with_combinations(sums) if sums else plain
        owned = OwnedRows(self.scored.values, self.subjects)
        ratios = self.search.ratios if inputs.ratios else None
        return fit_encoder(
            self.source, self.schema, self.target, inputs, owned, self.inputs, ratios
        )

    def adopt(self, recipe: Recipe, encoder: CrossEncoder) -> None:
        """Use an encoder that is already fitted."""
        self.encoders[repr(recipe.inputs)] = encoder

    def job(
        self, runs: Sequence[Run], device: Device, *, recurring: float = 0.0, spreads: bool = False
    ) -> Job:
        """Runs whose recipes have one `job_key`, side by side. `Job` explains the options."""
        recipe, truth = runs[0].recipe, self.scored.truth
        monotone = any(self.schema.variables[place].column.direction for place in self.inputs)
        return Job(
            runs=tuple(runs),
            source=self.source,
            scored=self.scored,
            head=Head.fit(
                self.target, truth, recipe.training.loss, self.subjects, monotone=monotone
            ),
            encoder=self.encoder(recipe),
            device=device,
            recurring=recurring,
            spreads=spreads,
        )


def fit_single(dataset: Dataset, recipe: Recipe, seed: int, workers: Workers) -> Predictor:
    """Train `recipe`. Its outputs stay uncalibrated, as in Keras."""
    training, rows, source = recipe.training, dataset.sample.rows, dataset.source
    for metric in training.metrics or ():
        check_fit(metric, dataset.target, rows.truth)
        if metric == "binned" != training.loss:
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

    # The inputs keep the table's order, as they would in Keras.
    inputs = sorted(dataset.inputs)
    dealt = replace(dataset, source=source, sample=replace(dataset.sample, rows=rows))
    builder = replace(JobBuilder.of(dealt), inputs=inputs)
    job = builder.job([Run(recipe=recipe, held_out=(held_out,), seed=seed)], workers.device)
    ((result,),) = workers.run([job])
    return lone_predictor(dataset, job.encoder.encoder, result)


def lone_predictor(dataset: Dataset, encoder: Encoder, result: Result) -> Predictor:
    """A model of just this pack, uncalibrated. A run that diverged is an error."""
    if result.failure:
        raise TrainingError(result.failure)
    parts = (Part(pack=result.pack),)
    return Predictor(encoders=(encoder,), parts=parts, calibration=dataset.plain_calibration)


def fit_ensemble(
    dataset: Dataset, recipes: Sequence[Recipe], seed: int, workers: Workers
) -> Ensemble:
    """Train and blend `recipes`."""
    return Ensemble.of(dataset, train_folds(dataset, recipes, seed, workers))


def refit(ensemble: Ensemble, seed: int, workers: Workers) -> Predictor:
    """The ensemble's blend, of networks that trained on every row. Its folds give the scores."""
    predictor, builder = ensemble.predictor, JobBuilder.of(ensemble.dataset, ensemble.trained)
    held_out = (ensemble.empty_fold,) * _REFITTED_MEMBERS
    spreads = core_count() > len(predictor.parts)
    runs = [
        Run(recipe=for_all_rows(part.pack), held_out=held_out, seed=seed + index + 2 * _LATER_SEEDS)
        for index, part in enumerate(predictor.parts)
    ]
    jobs = [builder.job([run], workers.device, spreads=spreads) for run in runs]
    parts = [
        part if new.failure else replace(part, pack=replace(part.pack, weights=new.pack.weights))
        for part, (new,) in zip(predictor.parts, workers.run(jobs, _REFITTING), strict=True)
    ]
    return replace(predictor, parts=tuple(parts))


def train_folds(
    dataset: Dataset,
    recipes: Sequence[Recipe],
    seed: int,
    workers: Workers,
    earlier: Sequence[Trained] = (),
) -> list[Trained]:
    """Each recipe's encoder and result, in order, with a member for each fold.

    The `earlier` packs of this dataset lend their encoders.
    """
    if not recipes:
        return []
    rows = dataset.sample.rows
    folds = tuple(np.unique(rows.folds).tolist())
    # A GPU is fastest with as many members side by side as it can get, and a CPU with many jobs.
    stacks = workers.executor is None and find_device(workers.device).platform != "cpu"
    runs: dict[object, list[Run]] = {}
    places = []
    for index, recipe in enumerate(recipes):
        key = job_key(recipe) if stacks else index
        places.append((key, len(runs.setdefault(key, []))))
        own_seed = seed * len(recipes) + index + _LATER_SEEDS * bool(earlier)
        runs[key].append(Run(recipe=recipe, held_out=folds, seed=own_seed))
    builder, spreads = JobBuilder.of(dataset, earlier), not stacks and core_count() > len(recipes)
    jobs = {
        key: builder.job(own, workers.device, recurring=dataset.recurring, spreads=spreads)
        for key, own in runs.items()
    }
    results = dict(zip(jobs, workers.run(list(jobs.values())), strict=True))
    return [(jobs[key].encoder, results[key][place]) for key, place in places]
