"""scikit-learn estimators: its conventions outside, neurotab's one training pipeline inside."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from neurotab.api.model import Model
from neurotab.base.arrays import Floats, Ints
from neurotab.base.errors import TableError, require_extra
from neurotab.base.files import PathLike
from neurotab.engine.job import Device
from neurotab.network.recipe import Recipe
from neurotab.predictor.predictor import Part, Predictor
from neurotab.table import BadCells, Data, Task, infer_target, read_table
from neurotab.table.io.frames import is_pandas
from neurotab.training.options import Effort, EstimatorOptions
from neurotab.training.pipeline import train_model
from neurotab.training.workers import Workers

require_extra("sklearn", "neurotab.sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import check_array, check_consistent_length, check_random_state  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data  # noqa: E402

__all__ = ["EXPECTED_FAILED_CHECKS", "NeurotabClassifier", "NeurotabRegressor"]

# What to give `check_estimator` as `expected_failed_checks`.
EXPECTED_FAILED_CHECKS = {
    "check_sample_weight_equivalence_on_dense_data": (
        "A weight of 2 and a repeated row have the same expected loss, but they make different "
        "folds and batches, so the networks differ by more than the check's 1e-7."
    ),
}


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """The parameters are `neurotab.train`'s, with `random_state` for its seed.

    The columns of an array are called `x0`, `x1` and so on. After `fit`, `model_` is a
    `neurotab.Model`, which can be saved, served and exported. For two classes, `increasing` and
    `decreasing` speak of the probability of `classes_[1]`.
    """

    def __init__(
        self,
        *,
        effort: Effort = "normal",
        recipe: Recipe | PathLike | None = None,
        compact: bool | None = None,
        kind: Mapping[str, str] | None = None,
        missing: Mapping[str, str | float | Sequence[str | float]] | None = None,
        ignore: Sequence[str] = (),
        group: str | None = None,
        time: str | None = None,
        increasing: str | Sequence[str] = (),
        decreasing: str | Sequence[str] = (),
        test_size: float | None = None,
        bad_cells: BadCells = "stop",
        device: Device = "auto",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.effort = effort
        self.recipe = recipe
        self.compact = compact
        self.kind = kind
        self.missing = missing
        self.ignore = ignore
        self.group = group
        self.time = time
        self.increasing = increasing
        self.decreasing = decreasing
        self.test_size = test_size
        self.bad_cells = bad_cells
        self.device = device
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _check_training_data(self, X: Any, y: Any) -> tuple[Any, NDArray[Any]]:
        X = _check_table(X)
        validate_data(self, X, y, skip_check_array=True)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_consistent_length(X, y)
        if len(y) < 2:
            raise TableError("Training needs at least 2 rows, but X has only 1 sample.")
        return X, y

    def _train(
        self, X: Any, y: NDArray[Any], name: object, task: Task, weights: Any, positive: Any = None
    ) -> None:
        names = self._column_names()
        target = _free_name(name if isinstance(name, str) else "", "target", names)
        added, weight = {target: y}, None
        if weights is not None:
            weight = _free_name("", "sample_weight", [*names, target])
            added[weight] = _check_weights(weights, len(y))
        state = self.random_state
        seed = state if isinstance(state, Integral) else check_random_state(state).randint(2**31)
        shared = self.get_params(deep=False)
        del shared["bad_cells"], shared["random_state"]
        options = EstimatorOptions(
            **shared, target=target, task=task, weight=weight, seed=int(seed)
        )
        if options.directions:
            options = replace(options, positive=positive)
        self.model_ = Model(train_model(_as_data(X, names, added), options, Workers(self.device)))

    def _score_rows(self, X: Any) -> Floats:
        check_is_fitted(self, "model_")
        X = _check_table(X)
        validate_data(self, X, skip_check_array=True, reset=False)
        trained = self.model_.trained
        table = read_table(_as_data(X, self._column_names(), {}))
        parsed = trained.schema.read(table, self.bad_cells)
        return _in_float64(trained.predictor).predict(parsed.values)

    def _column_names(self) -> list[str]:
        if hasattr(self, "feature_names_in_"):
            return list(self.feature_names_in_)
        return [f"x{place}" for place in range(self.n_features_in_)]


class NeurotabClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    __doc__ = f"Predicts a class from numbers, text, dates and gaps.\n\n    {_Estimator.__doc__}"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from every row and column of `X`."""
        name = getattr(y, "name", None)
        X, y = self._check_training_data(X, y)
        check_classification_targets(y)
        classes, indices = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise TableError(f"y has only one class, {classes[0]}, so there is nothing to learn.")
        task: Task = "binary" if len(classes) == 2 else "multiclass"
        labels, places = _readable_labels(classes, indices, task)
        positive = labels[indices == 1][0].item() if task == "binary" else None
        self._train(X, labels, name, task, sample_weight, positive)
        self.classes_, self._places = classes, places
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return (row, class) probabilities, in the order of `classes_`."""
        return self._score_rows(X)[:, self._places]

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        labels: NDArray[Any] = self.classes_[likeliest]
        return labels


class NeurotabRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    __doc__ = f"Predicts a number from numbers, text, dates and gaps.\n\n    {_Estimator.__doc__}"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from every row and column of `X`."""
        name = getattr(y, "name", None)
        X, y = self._check_training_data(X, y)
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        self._train(X, y, name, "regression", sample_weight)
        return self

    def predict(self, X: Any) -> Floats:
        """Return a number for each row."""
        return self._score_rows(X)[:, 0]


def _in_float64(predictor: Predictor) -> Predictor:
    """scikit-learn forbids what float32 allows: last digits that vary with a row's neighbours."""

    def widen(part: Part) -> Part:
        weights = part.pack.weights.astype(np.float64)
        return replace(part, pack=replace(part.pack, weights=weights))

    return replace(predictor, parts=tuple(map(widen, predictor.parts)))


def _check_table(X: Any) -> Any:
    """Return a frame as it is, with its types, and anything else as a 2-D array."""
    if (is_pandas(X) or isinstance(X, pl.DataFrame)) and all(X.shape):
        return X
    # NumPy would turn the numbers in a list into text, if any cell were text.
    dtype = object if isinstance(X, list | tuple) else None
    return check_array(X, dtype=dtype, ensure_all_finite=False, input_name="X")


def _check_weights(weights: Any, rows: int) -> Floats:
    if np.isscalar(weights):
        weights = np.full(rows, weights)
    checked: Floats = check_array(
        weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if checked.shape != (rows,):
        raise TableError(f"sample_weight has the shape {checked.shape}. Give one for each row.")
    if not checked.any():
        raise TableError("Every sample weight is zero. Give some rows a weight above zero.")
    return checked


def _free_name(wanted: str, otherwise: str, taken: Sequence[str]) -> str:
    name, stripped = wanted.strip() or otherwise, {name.strip() for name in taken}
    while name in stripped:
        name += "_"
    return name


def _as_data(X: Any, names: Sequence[str], added: Mapping[str, NDArray[Any]]) -> Data:
    """`X` under `names`, followed by the `added` columns."""
    if is_pandas(X):
        frame = X.set_axis(names, axis=1)
        for name, cells in added.items():
            frame.insert(frame.shape[1], name, cells)
        return cast(Data, frame)
    if isinstance(X, np.ndarray) and X.dtype.kind not in "biuf":
        cells = X.astype(object) if X.dtype.kind in "US" else X
        extra = [column.tolist() for column in added.values()]
        every_name = [*names, *added]
        return [
            dict(zip(every_name, (*row, *more), strict=True))
            for row, *more in zip(cells, *extra, strict=True)
        ]
    columns = X.get_columns() if isinstance(X, pl.DataFrame) else X.T
    return pl.DataFrame(dict(zip(names, columns, strict=True)) | dict(added))


def _readable_labels(classes: NDArray[Any], indices: Ints, task: Task) -> tuple[NDArray[Any], Ints]:
    """Return labels to train on, and the place of each of `classes` among the model's own.

    The caller's labels make `model_` useful by itself. But a table's rules would merge `Yes` with
    `yes` and drop a blank, which scikit-learn keeps apart, and then their indices stand in.
    """
    with suppress(TableError):
        # By way of a list, so that NumPy finds a type for an array of objects.
        labels = np.array(classes.tolist())[indices]
        table = read_table(pl.DataFrame({"y": labels}))
        target, codes = infer_target(table, "y", task=task, as_given=True)
        if len(target.classes) == len(classes) and not np.isnan(codes).any():
            return labels, codes[np.unique(indices, return_index=True)[1]].astype(np.intp)
    return indices, np.arange(len(classes))
