"""Which of a table's rows a model has trained on.

`known` is as `known_shares` gives it: for a log, how much of each row's horizon training saw.
"""

from collections.abc import Sequence

import numpy as np

from neurotab.analysis.exposure import find_trained_rows
from neurotab.base.arrays import Bools, Floats
from neurotab.model.trained import TrainedModel

LOG_REMEDY = (
    "A log gives new rows once it runs a whole horizon past the last day that training saw. "
    "To have some now, train with --as-of one horizon before the log's end."
)


def later_rows(trained: TrainedModel, values: Floats, known: Floats | None) -> Bools:
    """Say which rows come after the last time in its training."""
    if known is not None:
        return np.equal(known, 0)
    trend = trained.predictor.trend
    return values[:, trend.variable] > trend.last if trend else np.zeros(len(values), bool)


def trained_rows(
    trained: TrainedModel,
    values: Floats,
    truth: Floats,
    known: Floats | None,
    *,
    files: Sequence[Bools] = (),
    are_new: bool = False,
) -> tuple[Bools, Bools]:
    """Return which rows it trained on, and of which others that cannot be told.

    Each of `files` is judged apart, as are later rows, so that old rows cast no doubt on new ones.
    """
    is_later = later_rows(trained, values, known)
    seen, unsure = np.zeros((2, len(truth)), bool)
    if known is not None:
        return ~is_later, unsure
    classes = len(trained.target.classes)
    for part in files or [~seen]:
        for own in filter(np.any, (part & is_later, part & ~is_later)):
            seen[own], unsure[own] = find_trained_rows(
                trained.sketch, values[own], truth[own], classes, are_new=are_new
            )
    return seen, unsure
