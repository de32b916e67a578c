"""Why each row got its prediction, in the user's column names and values."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neurotab.analysis.explain.shapley import shapley_values
from neurotab.analysis.explain.walks import Walker
from neurotab.analysis.explain.words import Texts, telling_words
from neurotab.base.arrays import Floats, Ints, Tensor, line_up
from neurotab.base.errors import OptionError
from neurotab.base.privacy import Blur
from neurotab.base.sampling import own_random, rows_to_summarise
from neurotab.base.threads import Progress, silent, single_threaded_blas
from neurotab.predictor.predictor import Predictor
from neurotab.table import UNSEEN, Column, Schema, Target, Variable
from neurotab.table.kinds.text import TextColumn

# Explaining one row costs its columns times the background's rows, so a wide table gets fewer.
_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 16, 4, 4000
_CANDIDATES = 8

# A contribution this small beside the prediction and its base is rounding in the network.
_ROUNDING = 1e-6

Phrase = Callable[[str, str, float], str]  # words a column's name, its cell and its contribution


@dataclass(frozen=True, kw_only=True)
class Background:
    """Synthetic rows, against which a row's prediction is explained."""

    values: Tensor  # (row, variable)

    def is_valid(self, schema: Schema) -> bool:
        """Say whether loaded rows could be the schema's."""
        if self.values.ndim != 2 or self.values.shape[1] != len(schema.variables):
            return False
        columns = np.where(self.values == UNSEEN, np.nan, self.values).T
        return line_up(*self.values.T) and all(map(Variable.can_be, schema.variables, columns))


def make_background(
    schema: Schema, predictor: Predictor, values: Floats, subjects: Ints, prior: Sequence[float]
) -> Background:
    """Rows whose cells are rounded quantiles of each column, paired by a Gaussian copula.

    Columns that rise together in the table do so here too, yet no row comes from any real one.
    Of a few pairings, the one whose average prediction is nearest to `prior` is kept.
    """
    columns = values.shape[1]
    count = min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_CELLS // columns))
    chosen = rows_to_summarise(values, cells=200_000, fewest=200, most=2000)
    sample, subjects = values[chosen], subjects[chosen]
    places = ((np.arange(count) + 0.5) / count * len(sample)).astype(np.intp)
    quantiles = np.sort(sample, axis=0)[places]  # (row, column); gaps come last
    # Rough ranks, in which ties stand halfway and gaps on top.
    grades = -np.sum([(sample <= each) * 1.0 + (sample < each) for each in quantiles], axis=0)
    grades -= grades.mean(axis=0)
    for variable, cells, own in zip(schema.variables, sample.T, quantiles.T, strict=True):
        if not variable.is_code:
            known = ~np.isnan(own)
            own[known] = Blur(cells, subjects).rounded(own[known])
    # A random mixture of all rows has the table's correlations.
    rng = own_random(1)
    mixtures = rng.standard_normal((_CANDIDATES, count, len(sample))) @ grades
    mixtures += 1e-6 * rng.standard_normal(mixtures.shape)
    candidates = quantiles[mixtures.argsort(axis=1).argsort(axis=1), np.arange(columns)]
    predicted = predictor.predict(candidates.reshape(-1, columns))
    averages = predicted.reshape(_CANDIDATES, count, -1).mean(axis=1)
    return Background(values=candidates[np.abs(averages - prior).sum(axis=1).argmin()])


@dataclass(frozen=True, kw_only=True)
class Contributions:
    """Shapley values: for each row, `base` plus its `contributions` is its `prediction`."""

    schema: Schema
    values: Floats  # (row, variable), the cells that were explained
    contributions: Floats  # (row, used column)
    base: Floats  # (row,) the average prediction over the model's background
    prediction: Floats  # (row,) a number, or the probability of the row's class in `classes`
    classes: tuple[str, ...] | None  # (row,) the positive class, or the likeliest of many
    words: Mapping[tuple[int, int], str] = field(default_factory=dict)  # by row and text column

    @property
    def columns(self) -> tuple[Column, ...]:
        """Those of `contributions`, in order."""
        return self.schema.used

    def reasons(
        self, count: int, *, sign: int = 0, phrase: Phrase | None = None
    ) -> list[list[str | None]]:
        """Each row's `count` strongest reasons, such as `Age = 61 (+0.23)`, padded with None.

        A `count` past the number of columns gives one for each column. With a `sign` of 1 or -1,
        only those that raise the prediction are given, or only those that lower it.
        """
        if count < 1:
            raise OptionError(f"--explain cannot be {count}. Give a number of reasons, such as 3.")
        is_wanted = sign * self.contributions >= 0
        return [
            [
                self._reason(row, place, phrase) if is_wanted[row, place] else None
                for place in places
            ]
            for row, places in enumerate(self._strongest(sign)[:, :count].tolist())
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return every row's contributions, the strongest first."""
        rows = [
            {
                "class": self.classes[row] if self.classes else None,
                "base": float(self.base[row]),
                "prediction": float(self.prediction[row]),
                "contributions": [
                    {
                        "column": self.columns[place].name,
                        "value": self._shown(row, place),
                        "contribution": float(self.contributions[row, place]),
                    }
                    for place in places
                ],
            }
            for row, places in enumerate(self._strongest().tolist())
        ]
        return {"rows": rows}

    def _shown(self, row: int, place: int) -> str:
        own = self.values[row, self.schema.slices[place]].tolist()
        return self.words.get((row, place)) or self.columns[place].show(*own)

    def _strongest(self, sign: int = 0) -> Ints:
        sizes = sign * self.contributions if sign else np.abs(self.contributions)
        return np.argsort(-sizes, axis=1, kind="stable")

    def _reason(self, row: int, place: int, phrase: Phrase | None) -> str | None:
        column, amount = self.columns[place], float(self.contributions[row, place])
        if abs(amount) <= _ROUNDING * max(abs(self.base[row]), abs(self.prediction[row])):
            return None
        if phrase:
            return phrase(column.name, self._shown(row, place), amount)
        shown = _signed(amount, digits=2 if self.classes else 3)
        return f"{column.name} = {self._shown(row, place)} ({shown})"


@single_threaded_blas()  # whose threads cost these small products more than they give
def explain_rows(
    schema: Schema,
    target: Target,
    predictor: Predictor,
    background: Background,
    walker: Callable[[], Walker],
    values: Floats,
    progress: Progress = silent,
    pooled: Sequence[int] = (),
    texts: Texts | None = None,
) -> Contributions:
    """Share each row's prediction out among its columns. No row's result depends on the others.

    Of many classes, the `pooled` ones together are explained, or else the likeliest. With the rows'
    `texts`, the reasons quote their words.
    """
    names = [" or ".join(target.classes[at] for at in pooled)] if pooled else target.classes
    predicted = predictor.predict(values)
    if pooled:
        predicted = predicted[:, list(pooled)].sum(axis=1, keepdims=True)
    outputs = predicted.argmax(axis=1)
    if target.positive_index is not None:
        outputs[:] = target.positive_index
    summed = np.tile(pooled, (len(values), 1)) if pooled else outputs
    base, contributions = shapley_values(
        predictor.predict, schema, values, background.values, summed, progress, walker
    )
    words = {}
    for place, column in enumerate(schema.used):
        if isinstance(column, TextColumn) and texts:
            for row, text in enumerate(texts[column.name]):
                classes = pooled or [int(outputs[row])] * bool(target.classes)
                sign = math.copysign(1.0, contributions[row, place])
                words[row, place] = telling_words(column, text, classes, sign)
    return Contributions(
        words=words,
        schema=schema,
        values=values,
        contributions=contributions,
        base=base,
        prediction=predicted[np.arange(len(values)), outputs],
        classes=tuple(names[index] for index in outputs) if names else None,
    )


def _signed(amount: float, digits: int) -> str:
    if not 1e-5 <= abs(amount) < 1e15:
        return f"{amount:+.{digits}g}"
    decimals = digits - 1 - math.floor(math.log10(abs(amount)))
    return f"{round(amount, decimals):+,.{max(decimals, 0)}f}"
