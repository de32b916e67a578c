"""The tutorials' split, preparation and test score, in pandas and scikit-learn."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, root_mean_squared_log_error
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from benchmarks.scripts.tutorials import Tutorial


def split(rows: pd.DataFrame) -> list[pd.DataFrame]:
    return train_test_split(rows, test_size=0.2, random_state=0)


def prepare(tutorial: Tutorial, folder: str) -> list[np.ndarray]:
    """Return the training inputs, the test inputs, and the targets of each."""
    train, test = split(pd.read_csv(Path(folder) / tutorial.file).drop(columns=[*tutorial.ignore]))
    y_train, y_test = train.pop(tutorial.target), test.pop(tutorial.target)
    encoder = _regression_encoder(train) if tutorial.is_regression else _one_hot(train, tutorial)
    scaler = StandardScaler()
    x_train = scaler.fit_transform(encoder.fit_transform(train, y_train))
    x_test = scaler.transform(encoder.transform(test))
    return [np.asarray(part, dtype=np.float32) for part in (x_train, x_test, y_train, y_test)]


def score(tutorial: Tutorial, truth: np.ndarray, output: np.ndarray) -> float:
    if tutorial.is_regression:
        return root_mean_squared_log_error(truth, output.ravel().clip(0))
    return accuracy_score(truth, output.ravel() >= 0.5)


def _one_hot(train: pd.DataFrame, tutorial: Tutorial):
    from sklearn.compose import make_column_transformer
    from sklearn.preprocessing import OneHotEncoder

    encoder = OneHotEncoder(
        drop=None if tutorial.one_hot_pairs else "if_binary", sparse_output=False
    )
    text = list(train.select_dtypes(exclude="number"))
    return make_column_transformer((encoder, text), remainder="passthrough")


def _regression_encoder(train: pd.DataFrame):
    from sklearn.compose import make_column_transformer
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer
    from sklearn.model_selection import KFold
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, TargetEncoder

    numbers = train.select_dtypes("number")

    def least_skewed(column: pd.Series):
        choices = [np.positive, np.sqrt, np.log1p] if column.min() >= 0 else [np.positive]
        return min(choices, key=lambda change: abs(change(column).skew()))

    changes = [least_skewed(column) for _, column in numbers.items()]

    def unskew(rows: pd.DataFrame) -> np.ndarray:
        return np.column_stack(
            [change(rows[name]) for change, name in zip(changes, rows, strict=True)]
        )

    by_target = TargetEncoder(target_type="continuous", cv=KFold(5, shuffle=True, random_state=0))
    imputed = make_pipeline(FunctionTransformer(unskew), IterativeImputer(random_state=0))
    return make_column_transformer((imputed, list(numbers)), remainder=by_target)
