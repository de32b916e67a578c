"""Why each row got its prediction, in the user's column names and values."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurotab.analysis.kept import require_kept
from neurotab.analysis.shapley import shapley_values
from neurotab.base.arrays import Floats, Ints
from neurotab.base.errors import OptionError
from neurotab.base.progress import Progress, silent
from neurotab.model.trained import TrainedModel
from neurotab.table import Column

# A contribution this small beside the prediction and its base is rounding in the network.
_ROUNDING = 1e-6


@dataclass(frozen=True, kw_only=True)
class Contributions:
    """Shapley values: for each row, `base` plus its `contributions` is its `prediction`."""

    columns: tuple[Column, ...]
    values: Floats  # (row, column), the cells that were explained
    contributions: Floats  # (row, column)
    base: Floats  # (row,) the average prediction over the model's background
    prediction: Floats  # (row,) a number, or the probability of the row's class in `classes`
    classes: tuple[str, ...] | None  # (row,) the positive class, or the likeliest of many

    def reasons(self, count: int) -> list[list[str | None]]:
        """Each row's `count` strongest reasons, such as `Age = 61 (+0.23)`, padded with None.

        A `count` past the number of columns gives one for each column.
        """
        if count < 1:
            raise OptionError(f"--explain cannot be {count}. Give a number of reasons, such as 3.")
        return [
            [self._reason(row, place) for place in places]
            for row, places in enumerate(self._strongest()[:, :count].tolist())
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
                        "value": self.columns[place].show(self.values[row, place]),
                        "contribution": float(self.contributions[row, place]),
                    }
                    for place in places
                ],
            }
            for row, places in enumerate(self._strongest().tolist())
        ]
        return {"rows": rows}

    def _strongest(self) -> Ints:
        return np.argsort(-np.abs(self.contributions), axis=1, kind="stable")

    def _reason(self, row: int, place: int) -> str | None:
        column, amount = self.columns[place], float(self.contributions[row, place])
        if abs(amount) <= _ROUNDING * max(abs(self.base[row]), abs(self.prediction[row])):
            return None
        shown = _signed(amount, digits=2 if self.classes else 3)
        return f"{column.name} = {column.show(self.values[row, place])} ({shown})"


def explain_rows(model: TrainedModel, values: Floats, progress: Progress = silent) -> Contributions:
    """Share each row's prediction out among its columns. No row's result depends on the others."""
    background = require_kept(model.background, "explaining rows").values
    target, predicted = model.target, model.predictor.predict(values)
    outputs = predicted.argmax(axis=1)
    if target.positive_index is not None:
        outputs[:] = target.positive_index
    base, contributions = shapley_values(
        model.predictor.predict, values, background, outputs, progress
    )
    return Contributions(
        columns=model.used_columns,
        values=values,
        contributions=contributions,
        base=base,
        prediction=predicted[np.arange(len(values)), outputs],
        classes=tuple(target.classes[index] for index in outputs) if target.classes else None,
    )


def _signed(amount: float, digits: int) -> str:
    if not 1e-5 <= abs(amount) < 1e15:
        return f"{amount:+.{digits}g}"
    decimals = digits - 1 - math.floor(math.log10(abs(amount)))
    return f"{round(amount, decimals):+,.{max(decimals, 0)}f}"
