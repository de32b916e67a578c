"""A text's scores: linear models of the target on its terms.

One is on the terms alone. The other is beside all the other columns, and so says what the words add
to them. The networks that are tested on a fold get scores to which no target of that fold has
contributed, nor any of a row's own fold.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.features.rows import CrossFit
from neurotab.features.scaling import skewness
from neurotab.table import Schema, Target
from neurotab.training.text.linear import Sparse, fit_logistics, fit_mixed_ridges, fit_ridges
from neurotab.training.text.matrix import EveryRow

# Past a few classes, each has just one score, and is blind to a row's own fold alone.
FEW_CLASSES = 6
_MOST_CLASSES = 64
_FITTED_SHARE = 0.8  # of the rows, where the penalty was chosen
_LONG_TAIL = 0.3
_KNOTS, _MOST_VARIABLES = 12, 200
_PENALTY_OF_OTHERS = 0.5
_PENALTY_IN_COMPANY = 2.0  # times a text's own


@dataclass(frozen=True, kw_only=True)
class FittedText:
    """One column's terms."""

    name: str
    is_prose: bool
    matrix: Sparse  # (fitted row, 1 + term)
    every_row: EveryRow
    penalty: float


@dataclass(frozen=True, kw_only=True)
class Texts:
    """The columns that are used as text, with all that fitting their scores needs."""

    texts: Sequence[FittedText]
    others: Sparse | None  # what `linear_design` makes of the other columns, for a second score
    rows: Ints  # (fitted row,) among the training rows
    outcomes: Floats  # (fitted row, outcome)
    are_classes: bool
    weights: Floats  # (fitted row,)
    pastes: Ints  # (training row,) equal for copies of one text

    @property
    def names(self) -> list[str]:
        """Those of the columns."""
        return [text.name for text in self.texts]

    def fit(self, masks: Bools) -> list[Floats]:
        """Fit to each mask's rows, (fitted row, fit). Each text gets (1 + term, fit, score)."""
        fits, count = masks.shape[1], self.outcomes.shape[1]
        outcomes = np.tile(self.outcomes, fits)
        # Every fit weighs the same in all. One to fewer rows would otherwise shrink more, and the
        # networks would make too much of the final scores.
        weights = masks * self.weights[:, None]
        weights *= _FITTED_SHARE * self.weights.sum() / np.maximum(weights.sum(axis=0), 1e-30)
        weights = np.repeat(weights.astype(np.float32), count, axis=1)

        fit = fit_logistics if self.are_classes and count <= FEW_CLASSES else fit_ridges
        alone = [
            fit(text.matrix, outcomes, weights, text.penalty).reshape(-1, fits, count)
            for text in self.texts
        ]
        if self.others is None:
            return alone
        # Scaling a text's terms gives them a penalty of their own.
        scales = [(_PENALTY_IN_COMPANY * text.penalty) ** -0.5 for text in self.texts]
        parts = [text.matrix * scale for text, scale in zip(self.texts, scales, strict=True)]
        ends = np.cumsum([part.shape[1] for part in parts])
        joint = fit_mixed_ridges(sparse.hstack([*parts, self.others], "csr"), outcomes, weights)
        shares = np.split(joint.reshape(-1, fits, count), ends)
        return [
            np.concatenate([own, share * scale], axis=2)
            for own, share, scale in zip(alone, shares, scales, strict=False)
        ]

    def cross_fit(self, schema: Schema, folds: Ints, usable: Bools, *, nested: bool) -> CrossFit:
        """Every training row's scores. Only `usable` rows are fitted to, and others get them all.

        Without `nested`, a score is blind to just its own row's fold.
        """
        count = int(folds.max()) + 1
        nested = nested and count > 2 and self.outcomes.shape[1] <= FEW_CLASSES
        left_out: list[tuple[int, ...]] = [(fold,) for fold in range(count)]
        left_out += [*combinations(range(count), 2)] * nested + [()] * (not usable.all())
        number = {fit: at for at, fit in enumerate(left_out)}
        views = np.array(  # (fold, view) -> fit
            [
                [number[tuple(sorted({own, other}))] for other in (own, *range(count * nested))]
                for own in range(count)
            ]
        )
        # A copy of a text that is left out must go with it, wherever the copy lies.
        unseen = (np.bincount(self.pastes, ~usable | np.isin(folds, fit)) for fit in left_out)
        masks = np.column_stack([copies[self.pastes[self.rows]] == 0 for copies in unseen])
        places, scores = [], []
        for text, fits in zip(self.texts, self.fit(masks), strict=True):
            own = np.empty((len(folds), views.shape[1], fits.shape[2]), np.float32)
            for rows, product in text.every_row.times(fits.reshape(len(fits), -1)):
                chosen = np.where(usable[rows, None], views[folds[rows]], len(left_out) - 1)
                by_fit = product.reshape(len(product), len(left_out), -1)
                own[rows] = np.take_along_axis(by_fit, chosen[:, :, None], axis=1)
            scores.append(own)
            places += [
                place
                for place, variable in enumerate(schema.variables)
                if variable.column.name == text.name and variable.scale == "score"
            ]
        return CrossFit(tuple(places), np.concatenate(scores, axis=2))


def outcomes_to_fit(truth: Floats, target: Target) -> tuple[tuple[int, ...], Floats]:
    """The classes that get a score, and (row, outcome) what is fitted, with a spread of about 1."""
    if target.classes:
        commonest = np.argsort(-np.bincount(truth.astype(np.intp)), kind="stable")[:_MOST_CLASSES]
        positive = target.positive_index
        classes = sorted(commonest.tolist()) if positive is None else [positive]
        flags = truth[:, None] == classes
        return tuple(classes), (flags / (flags.std(axis=0).max() or 1.0)).astype(np.float32)
    # A few vast targets would decide every word's weight.
    low, high = np.quantile(truth, [0.01, 0.99])
    numbers = np.clip(truth, 2 * low - high, 2 * high - low) if low < high else truth
    numbers = numbers / (np.abs(numbers).max() or 1.0)
    if numbers.min() >= 0 and skewness(numbers) > _LONG_TAIL:
        numbers = np.log(numbers + 0.1 * numbers.mean())
    return (), ((numbers - numbers.mean()) / (numbers.std() or 1.0))[:, None].astype(np.float32)


def linear_design(schema: Schema, values: Floats) -> Sparse:
    """Columns for a ridge of penalty 1: a flag for each level, and a broken line for a number."""
    rows = np.arange(len(values), dtype=np.int32)
    blocks = [sparse.csr_array(np.ones((len(values), 1), np.float32))]
    # In an order that only the values decide, as the networks' inputs are.
    pairs = sorted(zip(schema.variables, values.T, strict=True), key=lambda p: p[1].tobytes())
    for variable, cells in pairs[:_MOST_VARIABLES]:
        gaps = np.isnan(cells)
        if variable.is_code or gaps.all():
            places = np.where(gaps, 0.0, cells + 2)
        else:
            shares = np.linspace(0, 1, _KNOTS)
            knots = np.unique(np.quantile(cells[~gaps] / 2, shares, method="nearest"))
            places = np.where(gaps, 0.0, np.interp(cells / 2, knots, np.arange(len(knots)) + 1))
        below, above = places.astype(np.int32), (places % 1).astype(np.float32)
        entries = np.r_[1 - above, above], (np.r_[rows, rows], np.r_[below, below + 1])
        blocks.append(sparse.csr_array(entries))
    design = sparse.hstack(blocks, "csr")
    design.eliminate_zeros()
    return design * _PENALTY_OF_OTHERS**-0.5
