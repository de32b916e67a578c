"""From a table to a tuned model: the default, a search on some of the rows, and their blend."""

import math
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from neurotab.base.arrays import Bools
from neurotab.base.words import count
from neurotab.engine.loop import find_device
from neurotab.model.trained import TrainedModel
from neurotab.network.head import check_fit
from neurotab.network.recipe import Recipe
from neurotab.predictor.predictor import HeldOut, Predictor
from neurotab.table import Tables
from neurotab.training import splits
from neurotab.training.dataset import FOLDS, Dataset
from neurotab.training.distil import distil
from neurotab.training.effort import plan
from neurotab.training.fit import train_folds
from neurotab.training.options import TuneOptions
from neurotab.training.pipeline import build_model, open_training
from neurotab.training.tuning.finals import (
    blend_both,
    choose_finalists,
    held_out_loss,
    only_fold,
    train_finalists,
)
from neurotab.training.tuning.journal import Journal, fingerprint
from neurotab.training.tuning.leaderboard import Entry, Leaderboard
from neurotab.training.tuning.proposals import importances
from neurotab.training.tuning.search import Found, search
from neurotab.training.tuning.space import Space
from neurotab.training.tuning.trials import Bench
from neurotab.training.workers import Workers

# Without test rows, this fold is kept from the search, to score the model on.
_UNSEEN_FOLD = 0
# Of the time left once the default is trained: the most and least for training the finalists.
_FINALS_SHARES = (0.4, 0.12)
# The finalists take about this many times as long as one of the default's recipes.
_FINALS_WORK = 12
# Blending, scoring and saving take about this share of the finalists' time.
_CLOSING_SHARE = 0.15


@dataclass(frozen=True)
class Tuned:
    """A model and how it was found. The journal is the caller's to remove, once both are safe."""

    model: TrainedModel
    leaderboard: Leaderboard
    journal: Journal


def tune_model(data: Tables, options: TuneOptions, workers: Workers, started: float) -> Tuned:
    """Read `data` and search. `started` is the `perf_counter` time from which the budget counts."""
    start = options.start
    if workers.executor is None:
        find_device(workers.device)
    with open_training(data, options, workers) as dataset:
        return _tune(dataset, options, workers, started, start)


def _tune(
    whole: Dataset, options: TuneOptions, workers: Workers, started: float, start: Recipe | None
) -> Tuned:
    dataset = whole.cautious
    if dataset.timeline:
        # The search sees the earlier rows, so only the latest can score its result.
        dataset = replace(dataset, timeline=replace(dataset.timeline, leads=True))
    whole = replace(whole, of_strangers=dataset) if whole.of_strangers else dataset
    seed, recipes = int(options.seed), plan(options.effort, dataset)
    space = _space(dataset, recipes, start)
    seen = _seen_rows(dataset)
    bench = Bench(_searched(dataset, seen, seed))
    folder = None if options.journal is None else Path(options.journal)
    journal = Journal(folder, fingerprint(dataset, bench.dataset, space, seed))
    journal.prepare()

    # First, so that there is a model however little time is left, and as a measure of the machine.
    before = time.perf_counter()
    default = train_folds(dataset, recipes, seed, workers)
    default_seconds = time.perf_counter() - before
    # Known subjects and suspect columns each need one more model, and a back-test doubles them.
    fits = (1 + (whole is not dataset) + bool(dataset.suspects)) * (2 if dataset.timeline else 1)
    left = started + options.seconds - time.perf_counter() - (fits - 1) * default_seconds
    most, least = (share * left for share in _FINALS_SHARES)
    for_finals = min(max(fits * _FINALS_WORK * default_seconds / len(recipes), least), most)
    found = search(
        bench,
        space,
        journal,
        workers,
        seconds=left - for_finals if math.isfinite(left) else left,
        most_trials=options.trials or math.inf,
        seed=seed,
    )

    designs = _designs(space, found)
    trials = [*found.starts, *found.trials]
    chosen = choose_finalists(bench, trials[: len(recipes)], trials[len(recipes) :])
    deadline = time.perf_counter() + for_finals * (1 - _CLOSING_SHARE) / fits
    wanted = [designs[len(recipes) + place] for place in chosen]
    finalists = train_finalists(dataset, default, wanted, seed, workers, deadline)
    plain, tuned = blend_both(dataset, default, finalists)
    best = min(plain, tuned, key=held_out_loss)

    def fit(given: Dataset) -> tuple[Predictor, HeldOut | None]:
        if given is dataset:
            # The unseen rows are scored by the blend that the others favour, or this would flatter.
            saved, scored = best, min(plain, tuned, key=lambda each: held_out_loss(each, seen))
            scored = saved if dataset.test or dataset.timeline else scored
        else:
            past = train_folds(given, plan(options.effort, given), seed, workers)
            finished = [result.pack.recipe for _, result in finalists]
            both = blend_both(given, past, train_finalists(given, past, finished, seed, workers))
            saved = scored = min(both, key=held_out_loss)
        held_out: HeldOut | None
        predictor, held_out = saved.predictor, scored.held_out
        if options.compact:
            predictor, held_out = distil(saved, seed, workers, insist=True)
            if scored is not saved:
                held_out = distil(scored, seed, workers, insist=True)[1]
        if held_out is None or dataset.test or dataset.timeline:
            return predictor, held_out
        return predictor, only_fold(given, held_out, _UNSEEN_FOLD)

    design = f"tuned over {count(len(found.trials), 'trial')}" + ", compact" * bool(options.compact)
    shares = {part.pack.recipe.name: part.share for part in best.predictor.parts}
    kept = [result.pack.recipe for _, result in finalists if result.pack.recipe.name in shares]
    model = build_model(whole, fit, options, design, started, kept)

    entries = [
        Entry(
            recipe=recipe,
            state=trial.state,
            loss=trial.loss if trial.state == "finished" else None,
            is_start=place < len(found.starts),
            share=shares.get(recipe.name, 0.0),
        )
        for place, (recipe, trial) in enumerate(zip(designs, trials, strict=True))
    ]
    entries.sort(key=lambda entry: math.inf if entry.loss is None else entry.loss)
    heaviest = max(best.predictor.parts, key=lambda part: part.share).pack.recipe
    leaderboard = Leaderboard(
        entries=tuple(entries),
        metric="rmse" if dataset.target.task == "regression" else "log_loss",
        rows=len(bench.dataset.source),
        resumed=found.resumed,
        importances=importances(space, found.trials),
        default_loss=held_out_loss(plain),
        model_loss=held_out_loss(best),
        is_default=best is plain,
        winner=entries[0].recipe if entries and entries[0].loss is not None else heaviest,
    )
    return Tuned(model, leaderboard, journal)


def _space(dataset: Dataset, default: list[Recipe], own: Recipe | None) -> Space:
    truth = dataset.sample.rows.truth
    if dataset.target.task != "regression":
        losses = ["cross_entropy", "mse"]
    else:
        losses = ["mse", "binned", "mae", *(["poisson", "msle"] if truth.min() >= 0 else [])]
    if own is None:
        return Space(default, losses)
    if own.training.loss != "auto":
        check_fit(own.training.loss, dataset.target, truth)
    # Entries are told apart by name, and the last run's winner may be called trial-7.
    is_taken = own.name.startswith("trial-") or any(own.name == other.name for other in default)
    return Space([*default, own.model_copy(update={"name": "your-" * is_taken + own.name})], losses)


def _seen_rows(dataset: Dataset) -> Bools:
    """Which rows of the sample the search may use: none that the model will be scored on."""
    if dataset.timeline:
        return dataset.timeline.earlier
    folds = dataset.sample.rows.folds
    seen: Bools = np.ones(len(folds), bool) if dataset.test else folds != _UNSEEN_FOLD
    return seen


def _searched(dataset: Dataset, seen: Bools, seed: int) -> Dataset:
    """The search's rows, in folds of its own, so that the model's folds test its picks afresh."""
    timeline = dataset.timeline
    sample = (timeline.as_known_earlier(dataset.sample) if timeline else dataset.sample).take(seen)
    count = min(FOLDS, sample.groups.max() + 1)
    folds = splits.assign_folds(sample.rows.truth, sample.groups, count, seed + 1)
    values = sample.rows.values if timeline or dataset.test else sample.rows.blind_to(_UNSEEN_FOLD)
    rows = replace(sample.rows, values=values, folds=folds, cross_fit=None)
    return replace(
        dataset, source=rows, sample=replace(sample, rows=rows), test=None, timeline=None
    )


def _designs(space: Space, found: Found) -> list[Recipe]:
    drawn = [
        space.recipe(trial.choices).model_copy(update={"name": f"trial-{number}"})
        for number, trial in enumerate(found.trials, 1)
    ]
    return [*space.starts[: len(found.starts)], *drawn]
