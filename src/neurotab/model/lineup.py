"""Several models' predictions of the same rows, in the same classes, and how they stand."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np

from neurotab.analysis.compare import (
    Pair,
    Standing,
    count_changes,
    paired_difference,
)
from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.errors import OptionError
from neurotab.base.words import count
from neurotab.metrics import decide, evaluate
from neurotab.metrics.losses import SMALLEST_PROBABILITY
from neurotab.model.seen import later_rows
from neurotab.model.trained import TrainedModel
from neurotab.table import (
    Target,
)


@dataclass(frozen=True)
class Entrant:
    """A model, and the rows as it reads them."""

    name: str
    trained: TrainedModel
    places: Ints  # of its classes among those of all the models
    values: Floats
    held_out: Floats | None
    known: Floats | None  # for a log, how much of each row's horizon its training saw

    @property
    def is_later(self) -> Bools:
        """Which rows come after the last time in its training."""
        return later_rows(self.trained, self.values, self.known)


@dataclass(frozen=True, kw_only=True)
class Lineup:
    """Every model's predictions, in the same terms. Arrays are (row, ...)."""

    entrants: Sequence[Entrant]
    every_class: Target
    target: Target  # with the classes that all the models have
    labels: Floats  # the truth, by `every_class`
    truth: Floats
    predicted: dict[str, Floats]
    answers: dict[str, Floats | Ints]  # each model's own decision, by `every_class`, or its number
    cutoffs: dict[str, float]
    weights: Floats | None
    groups: Ints | None = None
    fair: Bools

    @classmethod
    def of(
        cls,
        entrants: Sequence[Entrant],
        every_class: Target,
        labels: Floats,
        weights: Floats | None,
        notes: list[str],
    ) -> Self:
        """Predict with each model. `notes` gains a sentence on any rows that cannot count."""
        shared = [
            place
            for place in range(len(every_class.classes))
            if all(place in each.places for each in entrants)
        ]
        target, truth, fair = every_class, labels, np.ones(len(labels), bool)
        if len(shared) < len(every_class.classes):
            if len(shared) < 2:
                raise OptionError(
                    f"The models share too few classes of {target.name!r} to compare."
                )
            target = replace(
                target, classes=tuple(target.classes[at] for at in shared), unnamed=None
            )
            fair = np.isin(labels, shared)
            truth = np.where(fair, np.searchsorted(shared, labels), 0).astype(float)
            notes.append(
                "Not every model has every class, so the scores are for telling apart the "
                f"{len(shared)} that they share, without {count(int((~fair).sum()), 'row')} "
                "of the others."
            )
        predicted, answers, cutoffs = {}, dict[str, Floats | Ints](), {}
        for each in entrants:
            name, trained = each.name, each.trained
            own = trained.predictor.predict(each.values)
            answers[name], cutoffs[name] = own[:, 0], trained.cutoff
            if target.classes:
                answers[name] = each.places[decide(trained.target, own, trained.cutoff)]
            if each.held_out is not None:
                is_given = ~np.isnan(each.held_out[:, 0])
                own, fair = np.where(is_given[:, None], each.held_out, own), fair & is_given
                if untested := int((~is_given).sum()):
                    notes.append(
                        f"Left out {count(untested, 'row')} that the test of {name} did not keep "
                        "back."
                    )
            if target.classes:
                own = own[:, [each.places.tolist().index(place) for place in shared]]
            if len(shared) < len(each.places):
                own = np.maximum(own, SMALLEST_PROBABILITY**2)
                own = own / own.sum(axis=1, keepdims=True)
            positive = trained.target.positive_index
            if positive is not None and each.places[positive] != every_class.positive_index:
                cutoffs[name] = float(np.nextafter(1 - trained.cutoff, 2))
            predicted[name] = own
        return cls(
            entrants=entrants,
            every_class=every_class,
            target=target,
            labels=labels,
            truth=truth,
            predicted=predicted,
            answers=answers,
            cutoffs=cutoffs,
            weights=weights,
            fair=fair,
        )

    def standing(self, among: Bools, segments: int = 1) -> Standing:
        """Judge the models on these rows, which are one of several `segments`."""
        rows = among & self.fair
        truth, predicted = self.truth[rows], {name: p[rows] for name, p in self.predicted.items()}
        weights = None if self.weights is None else self.weights[rows]
        groups = None if self.groups is None else self.groups[rows]
        couples = list(combinations(predicted, 2))
        pairs = (
            Pair(
                model=name,
                reference=other,
                difference=paired_difference(
                    self.target,
                    truth,
                    predicted[name],
                    predicted[other],
                    weights=weights,
                    groups=groups,
                    tests=len(couples) * segments,
                ),
                changes=count_changes(
                    self.every_class, self.answers[name][among], self.answers[other][among]
                ),
            )
            for other, name in couples
        )
        scores = {
            name: evaluate(
                self.target, truth, own, weights=weights, groups=groups, cutoff=self.cutoffs[name]
            )
            for name, own in predicted.items()
            if len(truth)
        }
        return Standing(
            rows=int(among.sum()), fair_rows=len(truth), scores=scores, pairs=tuple(pairs)
        )
