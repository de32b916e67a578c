"""What training learns about a model from rows that it did not train on."""

from collections.abc import Mapping
from dataclasses import dataclass

from neurotab.base.arrays import Floats, Ints
from neurotab.features.rows import Rows
from neurotab.model.predictor import Predictor


@dataclass(frozen=True, kw_only=True)
class HeldOut:
    """Labelled rows with honest predictions. It exists only during training."""

    rows: Rows
    groups: Ints  # (row,) dense
    predicted: Floats  # (row, class) probabilities or (row, 1) values
    # `predictors[fold]` never saw the targets of the rows in `fold`, and can score changed copies.
    predictors: Mapping[int, Predictor]
    source: str  # which rows these are, as a phrase
