"""Distilling the ensemble into one small network (Hinton, Vinyals and Dean, 2015).

A student learns the ensemble's answers on the real rows and on synthetic rows near them, so that it
also copies what the ensemble does between the real ones. Each fold has a student too, which neither
sees that fold's rows nor learns from a network that did. Theirs are the scores that are reported.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from neurotab.base.arrays import Floats, Ints
from neurotab.base.sampling import own_random
from neurotab.base.threads import map_on_cores
from neurotab.engine.feed import auto_batch_size
from neurotab.engine.job import Job, Result, Run
from neurotab.features.encoder import CrossEncoder
from neurotab.features.rows import Rows
from neurotab.metrics import row_losses
from neurotab.network.library import load_recipe
from neurotab.network.recipe import Recipe
from neurotab.predictor.predictor import HeldOut, Predictor
from neurotab.training.dataset import Dataset
from neurotab.training.effort import SMALL_ROWS, fit_to_table
from neurotab.training.ensemble import Ensemble
from neurotab.training.fit import JobBuilder, lone_predictor
from neurotab.training.workers import Workers

_MOST_COST = 0.003  # of the ensemble's loss
# The rest of what a student fails to copy is its teacher's noise, which it is as well without.
_SIGNAL_IN_A_GAP = 0.5
# A first student that is this far from its teacher spares training the others.
_HOPELESS_GAP = 1.2 * _MOST_COST
# One that is this close can do with half its ramps, which matters where it has this many.
_ROOM_TO_SPARE, _MANY_RAMPS = 0.5 * _MOST_COST, 100
_FEWEST_ROWS, _MOST_CELLS = 8000, 30_000_000
_PASSES = 5  # over the rows. Labelling a row costs as much as a dozen passes.
_LAST_STUDENT_EFFORT = 2.0
_ROWS_TO_START_FROM = 2500  # which place the steps well enough, as their answers have no noise
_MOST_SWAPPED = 0.6  # of a row's columns
_STUDENTS = _LEAN_STUDENT, _STUDENT, _LARGER_STUDENT = "default-lean", "default-student", "compact"
_STAGE = "Distilling"


def distil(
    ensemble: Ensemble, seed: int, workers: Workers, *, insist: bool = False
) -> tuple[Predictor, HeldOut | None]:
    """One network where that costs next to nothing, or with `insist`. Otherwise the ensemble."""
    if (model := ensemble.dataset.stands_for) is not None:
        if not is_distilled(model):
            return ensemble.predictor, None
        school = _School(ensemble, load_recipe(model.parts[0].pack.recipe.name), seed, workers)
        return school.predictor(school.teach([None])[None], None), None
    school = _School(ensemble, load_recipe(_STUDENT), seed, workers)
    first, *others = ensemble.fold_blends
    results = school.teach([first])
    gap = school.cost(results).gap
    if gap < _ROOM_TO_SPARE and school.is_worth_thinning(results[first]):
        lean = replace(school, recipe=load_recipe(_LEAN_STUDENT))
        if lean.cost(theirs := lean.teach([first, *others, None])).is_slight:
            return lean.graduate(theirs)
    if gap < _HOPELESS_GAP:
        results |= school.teach([*others, None])
        if school.cost(results).is_slight:
            return school.graduate(results)
    if not insist:
        return ensemble.fitted
    school = replace(school, recipe=load_recipe(_LARGER_STUDENT))
    return school.graduate(school.teach([first, *others, None]))


def is_distilled(predictor: Predictor) -> bool:
    """Say whether a default model is a student."""
    return any(part.pack.recipe.name in _STUDENTS for part in predictor.parts)


class _Cost(NamedTuple):
    """What students lose on their held-out rows, as shares of the teachers' loss."""

    measured: float
    error: float  # its standard error
    gap: float  # what to expect from how far their answers are from the teachers'

    @property
    def is_slight(self) -> bool:
        """The gap is free of luck, which on a small table decides the measured cost."""
        return max(self.gap, self.measured - 2 * self.error) < _MOST_COST


@dataclass(frozen=True)
class _School:
    """Trains students of one design. A student goes by its fold, and the model's own by None."""

    ensemble: Ensemble
    recipe: Recipe
    seed: int
    workers: Workers

    def teach(self, folds: Sequence[int | None]) -> dict[int | None, Result]:
        self.workers.progress(_STAGE, 0.0)
        needed = [*folds]
        if None in folds and not (self._encoder.knows_targets or self._lessons[0].cross_fit):
            # Every teacher gets the same inputs, so their answers add up to the ensemble's.
            needed = [*self.ensemble.fold_blends]
        new = [fold for fold in needed if fold not in self._answers]
        self._answers.update(zip(new, map_on_cores(self._ask, new), strict=True))
        jobs = [self._job(fold) for fold in folds]
        results = (result for (result,) in self.workers.run(jobs, _STAGE))
        return dict(zip(folds, results, strict=True))

    def cost(self, results: dict[int | None, Result]) -> _Cost:
        if any(result.failure for result in results.values()):
            return _Cost(np.inf, 0.0, np.inf)
        task, teachers = self._dataset.target.task, self.ensemble.held_out
        chosen = np.isin(teachers.rows.folds, [fold for fold in results if fold is not None])
        rows, taught = teachers.rows.take(chosen), teachers.predicted[chosen]
        learned = self._held_out(results).predicted[chosen]
        before, after = (row_losses(task, rows.truth, each) for each in (taught, learned))
        if task == "regression":
            # Squared errors change twice as fast as their root, which is the loss.
            unit, gaps = 2 * before @ rows.weights, np.square(learned - taught)[:, 0]
        else:
            logs = [np.log(np.maximum(each, 1e-300)) for each in (taught, learned)]
            unit, gaps = before @ rows.weights, np.sum(taught * (logs[0] - logs[1]), axis=1)
        rises = (after - before) * rows.weights
        totals = rises.sum(), np.linalg.norm(rises), _SIGNAL_IN_A_GAP * gaps @ rows.weights
        return _Cost(*(float(total / (unit or 1.0)) for total in totals))

    def is_worth_thinning(self, student: Result) -> bool:
        """Another shape must be compiled, which on a small table takes longer than all students."""
        ramps = student.pack.weights.ramps
        has_many = ramps is not None and ramps.basis.count > _MANY_RAMPS
        return has_many and len(self._dataset.source) > SMALL_ROWS

    def graduate(self, results: dict[int | None, Result]) -> tuple[Predictor, HeldOut]:
        return self.predictor(results[None], None), self._held_out(results)

    def _held_out(self, results: dict[int | None, Result]) -> HeldOut:
        """The ensemble's, with the students' predictions in the folds that have one."""
        teachers = self.ensemble.held_out
        students = {f: self.predictor(r, f) for f, r in results.items() if f is not None}
        rows, predicted = teachers.rows, teachers.predicted.copy()
        for fold, student in students.items():
            predicted[rows.folds == fold] = student.predict(rows.values[rows.folds == fold])
        return replace(teachers, predicted=predicted, predictors=students)

    def predictor(self, result: Result, fold: int | None) -> Predictor:
        encoder = self._encoder.encoder if fold is None else self._encoder.without(fold)
        return lone_predictor(self._dataset, encoder, result)

    @property
    def _dataset(self) -> Dataset:
        return self.ensemble.dataset

    @cached_property
    def _encoder(self) -> CrossEncoder:
        """The widest of the teachers', which has any combinations."""
        return max((each for each, _ in self.ensemble.trained), key=lambda e: e.encoder.width)

    @cached_property
    def _fitted(self) -> Recipe:
        return fit_to_table(self._dataset, self.recipe)

    @cached_property
    def _rows_to_see(self) -> float:
        """By one student, in all its passes."""
        return self._fitted.training.epochs * 0.8 * len(self._dataset.source)

    @cached_property
    def _lessons(self) -> tuple[Rows, Ints]:
        """The real rows and then synthetic ones, and the real row that each began as."""
        real, rng = self._dataset.sample.rows, own_random(self.seed)
        count = max(_FEWEST_ROWS, round(self._rows_to_see / _PASSES))
        origins = np.resize(
            rng.permutation(len(real)), min(count, _MOST_CELLS // real.values.shape[1])
        )
        return _blurred(real, origins, self._dataset.schema.owners, rng), origins

    @cached_property
    def _answers(self) -> dict[int | None, Floats]:
        """By fold: its teacher's logits or numbers for all of the lessons, once they are asked."""
        return {}

    def _ask(self, fold: int | None) -> Floats:
        """A teacher answers from the inputs that its student will get: blind to a row's fold."""
        rows = self._lessons[0]
        values = rows.blind_to(self._held_out_fold(fold))
        answers = np.empty((len(rows), self.ensemble.predictions.shape[2]))
        for own in self.ensemble.fold_blends:
            teacher, places = self.ensemble.blind_to(fold, own), np.flatnonzero(rows.folds == own)
            for some in np.array_split(places, len(places) // _FEWEST_ROWS + 1):
                answers[some] = teacher.calibration.corrected(np, teacher.blend(np, values[some]))
        return answers

    def _held_out_fold(self, fold: int | None) -> int:
        return self.ensemble.empty_fold if fold is None else fold

    def _job(self, fold: int | None) -> Job:
        dataset, (rows, origins) = self._dataset, self._lessons
        asked = self._answers
        logits = asked[fold] if fold in asked else np.mean([*asked.values()], axis=0)
        answers = dataset.plain_calibration.apply(np, logits)
        is_shown = rows.folds != fold
        rows = replace(
            rows, truth=answers if dataset.target.task == "multiclass" else answers[:, -1]
        )
        rows, effort = rows.take(is_shown), _LAST_STUDENT_EFFORT if fold is None else 1.0
        passes = max(1, round(effort * self._rows_to_see / len(rows)))
        training = self._fitted.training.model_copy(update={"epochs": passes})
        recipe = self._fitted.model_copy(update={"training": training})
        subjects = dataset.subjects[origins[is_shown]]
        builder = replace(JobBuilder.of(dataset), source=rows, scored=rows, subjects=subjects)
        builder.adopt(recipe, self._encoder)
        run = Run(recipe=recipe, held_out=(self._held_out_fold(fold),), seed=self.seed)
        job = builder.job([run], self.workers.device)
        # With a teacher's head and batch size, it can use that one's compiled program.
        heads = (result.pack.head for _, result in self.ensemble.trained)
        return replace(
            job,
            head=next((head for head in heads if head.loss == job.head.loss), job.head),
            batch_size=auto_batch_size(len(dataset.source)),
            scored=rows.block(0, math.ceil(len(rows) / _ROWS_TO_START_FROM)),
        )


def _blurred(real: Rows, origins: Ints, owners: Ints, rng: np.random.Generator) -> Rows:
    """After each row's first turn, give it some columns of another row of its own fold.

    This follows MUNGE (Buciluă et al., 2006). `owners` gives each variable's column.
    """
    rows = real.take(origins)
    donors = np.empty_like(origins)
    for fold in np.unique(rows.folds):
        own = rows.folds == fold
        donors[own] = rng.choice(np.flatnonzero(real.folds == fold), np.count_nonzero(own))
    shares = _MOST_SWAPPED * rng.random((len(rows), 1))
    shares[: len(real)] = 0.0
    swapped = (rng.random((len(rows), owners.max() + 1), np.float32) < shares)[:, owners]
    return rows.mixed_with(real.take(donors), swapped)
