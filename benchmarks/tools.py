"""How each tool is trained, asked and saved.

Each is imported only in the process that measures it. Peers are handed inputs that are already in
the form they want, outside their timings; neurotab's timings include all of its preparation.
"""

import importlib
import pickle
import pkgutil
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.tables import BenchmarkTable


@dataclass(frozen=True)
class Trial:
    table: BenchmarkTable
    seed: int
    device: str
    # Monotone constraints by column: 1 or -1, for the number or the last class.
    directions: Mapping[str, int] = field(default_factory=dict)
    cache: Path | None = None  # of compiled code, for neurotab

    def for_trees(self, inputs: pd.DataFrame) -> dict[str, list[int]]:
        """The constraints, as a keyword that LightGBM and CatBoost both take."""
        signs = [self.directions.get(name, 0) for name in inputs.columns]
        return {"monotone_constraints": signs} if self.directions else {}

    @property
    def is_regression(self) -> bool:
        return self.table.task == "regression"

    def parts(self) -> tuple[pd.DataFrame, np.ndarray, pd.DataFrame]:
        """Return the training inputs, their truth, and the test inputs, as peers take them."""
        frame = self.table.frame.copy()
        for name in _text_columns(frame.drop(columns=self.table.target)):
            frame[name] = _days_or_levels(frame[name])
        train, test = replace(self.table, frame=frame).split(self.seed)
        target = self.table.target
        return train.drop(columns=target), self.table.truth(train), test.drop(columns=target)


@dataclass(frozen=True)
class Runner:
    """A tool made ready for one trial. Each function after `fit` takes the model that it gave."""

    fit: Callable[[], Any]
    test: pd.DataFrame
    predict: Callable[[Any, pd.DataFrame], np.ndarray]
    predict_one: Callable[[Any], object]
    save: Callable[[Any, Path], object]
    load: Callable[[Path], Any] | None = None


@dataclass(frozen=True)
class Tool:
    prepare: Callable[[Trial], Runner]
    imports: tuple[str, ...]  # loaded before any timing; importing them must start no thread pool
    one_row_input: str
    uses_gpu: bool = False


def model_path(trial: Trial, tool: str, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{Path(trial.table.name).stem}-{trial.seed}-{tool}.ntab"


def saved_model(trial: Trial, tool: str, folder: Path) -> Any:
    """Load a tool's model, which is trained first if the folder lacks it."""
    runner, path = TOOLS[tool].prepare(trial), model_path(trial, tool, folder)
    if not path.exists():
        runner.save(runner.fit(), path)
    return runner.load(path)


def _neurotab(trial: Trial, *, effort: str, compact: bool | None = None) -> Runner:
    import jax

    import neurotab

    if trial.cache:  # as the command line sets it
        jax.config.update("jax_compilation_cache_dir", str(trial.cache))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        # Or the folder's path would be part of each key, and a copy of the folder would be useless.
        jax.config.update("jax_persistent_cache_enable_xla_caches", "none")

    # neurotab imports these on first use, and imports are in no tool's time.
    for layer in ("neurotab.engine", "neurotab.training"):
        path = importlib.import_module(layer).__path__
        for module in pkgutil.iter_modules(path, f"{layer}."):
            importlib.import_module(module.name)

    table = trial.table
    train, test = table.split(trial.seed)
    test = test.drop(columns=table.target)
    row = {name: None if pd.isna(cell) else cell for name, cell in _first_row(test).items()}
    return Runner(
        fit=partial(
            neurotab.train,
            train,
            target=table.target,
            task=table.task,
            effort=effort,
            compact=compact,
            seed=trial.seed,
            device="cpu" if trial.device == "cpu" else "auto",
            increasing=[name for name, sign in trial.directions.items() if sign > 0],
            decreasing=[name for name, sign in trial.directions.items() if sign < 0],
            positive=table.classes[-1] if trial.directions and not trial.is_regression else None,
        ),
        test=test,
        predict=lambda model, rows: table.predicted(model.predict(rows, scores_only=True)),
        predict_one=lambda model: model.predict(row, scores_only=True),
        save=lambda model, path: model.save(path),
        load=neurotab.load,
    )


def _catboost(trial: Trial) -> Runner:
    from catboost import CatBoostClassifier, CatBoostRegressor

    train, truth, test = trial.parts()
    text = _text_columns(train)
    estimator = (CatBoostRegressor if trial.is_regression else CatBoostClassifier)(
        cat_features=text, verbose=False, allow_writing_files=False, **trial.for_trees(train)
    )
    predict, row = _predictor(trial), list(_first_row(test).values())
    return Runner(
        fit=partial(estimator.fit, train, truth),
        test=test,
        predict=predict,
        predict_one=lambda model: predict(model, row, thread_count=1),
        save=lambda model, path: model.save_model(str(path)),
        load=lambda path: estimator.load_model(str(path)),
    )


def _autogluon(trial: Trial, **settings: Any) -> Runner:
    """It reads raw cells itself, and is told the task and the metric."""
    from autogluon.tabular import TabularPredictor

    table = trial.table
    train, test = table.split(trial.seed)
    metric = "root_mean_squared_error" if trial.is_regression else "log_loss"
    predictor = TabularPredictor(table.target, table.task, metric, path="fitted", verbosity=0)

    def predict(model: Any, rows: pd.DataFrame) -> np.ndarray:
        answers = model.predict(rows) if trial.is_regression else model.predict_proba(rows)
        return np.asarray(answers if trial.is_regression else answers[table.classes])

    return Runner(
        fit=partial(predictor.fit, train, **settings),
        test=test.drop(columns=table.target),
        predict=predict,
        predict_one=lambda model: predict(model, test[:1]),
        save=lambda model, path: Path(shutil.make_archive("all", "tar", model.path)).rename(path),
    )


def _lightgbm(trial: Trial) -> Runner:
    from lightgbm import LGBMClassifier, LGBMRegressor

    train, truth, test = trial.parts()
    text = _text_columns(train)
    levels = {name: pd.CategoricalDtype(sorted({*train[name], *test[name]})) for name in text}
    train, test = train.astype(levels), test.astype(levels)
    estimator = (LGBMRegressor if trial.is_regression else LGBMClassifier)(
        verbose=-1, **trial.for_trees(train)
    )
    row = test.assign(**{name: test[name].cat.codes for name in text}).to_numpy(float)[:1].copy()
    return Runner(
        fit=partial(estimator.fit, train, truth),
        test=test,
        predict=_predictor(trial),
        predict_one=lambda model: model.booster_.predict(row, num_threads=1),
        save=lambda model, path: model.booster_.save_model(path),
    )


def _realmlp(trial: Trial) -> Runner:
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    shared = {"device": trial.device, "random_state": 0, "verbosity": 0}
    if trial.is_regression:
        return _estimator_runner(trial, RealMLP_TD_Regressor(**shared))
    # Its defaults aim at accuracy, and would be unfair to it under log-loss.
    estimator = RealMLP_TD_Classifier(val_metric_name="cross_entropy", use_ls=False, **shared)
    return _estimator_runner(trial, estimator)


def _tabm(trial: Trial) -> Runner:
    from pytabkit import TabM_D_Classifier, TabM_D_Regressor

    shared = {"device": trial.device, "random_state": 0, "num_emb_type": "pwl"}
    if trial.is_regression:
        return _estimator_runner(trial, TabM_D_Regressor(**shared))
    return _estimator_runner(trial, TabM_D_Classifier(val_metric_name="cross_entropy", **shared))


def _sklearn_mlp(trial: Trial) -> Runner:
    """Its defaults, but with early stopping and a scaled target, without which it does badly."""
    from sklearn.compose import (
        TransformedTargetRegressor,
        make_column_selector,
        make_column_transformer,
    )
    from sklearn.neural_network import MLPClassifier, MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    encoder = make_column_transformer(
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            make_column_selector(dtype_exclude="number"),
        ),
        remainder=StandardScaler(),
    )
    network = (MLPRegressor if trial.is_regression else MLPClassifier)(
        early_stopping=True, random_state=0
    )
    if trial.is_regression:
        network = TransformedTargetRegressor(network, transformer=StandardScaler())
    return _estimator_runner(trial, make_pipeline(encoder, network))


def _estimator_runner(trial: Trial, estimator: Any) -> Runner:
    """Run a scikit-learn style network, which cannot take gaps."""
    train, truth, test = trial.parts()
    fills = train.median(numeric_only=True)
    train, test = train.fillna(fills), test.fillna(fills)
    predict, row = _predictor(trial), test[:1]
    return Runner(
        fit=partial(estimator.fit, train, truth),
        test=test,
        predict=predict,
        predict_one=lambda model: predict(model, row),
        save=lambda model, path: path.write_bytes(pickle.dumps(model)),
    )


def _predictor(trial: Trial) -> Callable[..., np.ndarray]:
    method = "predict" if trial.is_regression else "predict_proba"
    return lambda model, rows, **options: getattr(model, method)(rows, **options)


def _days_or_levels(text: pd.Series) -> pd.Series:
    """No peer reads dates, so they become day numbers. In other text, a gap is a level."""
    dates = pd.to_datetime(text, format="%Y-%m-%d", errors="coerce")
    if dates.count() == text.count():
        return (dates - dates.min()).dt.days
    return text.fillna("NA")


def _text_columns(rows: pd.DataFrame) -> list[str]:
    return list(rows.select_dtypes(exclude="number").columns)


def _first_row(rows: pd.DataFrame) -> dict[str, Any]:
    return rows[:1].to_dict("records")[0]


def _neurotab_tool(effort: str, *, compact: bool | None = None) -> Tool:
    prepare = partial(_neurotab, effort=effort, compact=compact)
    return Tool(prepare, ("jax", "optax"), "a dict of raw values", uses_gpu=True)


_PYTABKIT = ("pytabkit", "pytabkit.models.alg_interfaces.nn_interfaces", "torch._dynamo")
_AUTOGLUON, _NO_STACKING = (
    ("autogluon.tabular",),
    {"num_stack_levels": 0, "dynamic_stacking": False},
)

TOOLS = {
    "neurotab-fast": _neurotab_tool("fast"),
    "neurotab-normal": _neurotab_tool("normal"),
    "neurotab-cached": _neurotab_tool("normal"),  # with what the other tables have compiled
    "neurotab-best": _neurotab_tool("best"),
    "neurotab-compact": _neurotab_tool("normal", compact=True),
    "catboost": Tool(_catboost, ("catboost",), "a list of raw values"),
    "autogluon": Tool(partial(_autogluon, time_limit=240), _AUTOGLUON, "a frame of one row"),
    "autogluon-best": Tool(
        partial(_autogluon, time_limit=180, presets="best_quality", **_NO_STACKING),
        _AUTOGLUON,
        "a frame of one row",
    ),
    "lightgbm": Tool(_lightgbm, ("lightgbm",), "an array, already encoded"),
    "realmlp": Tool(_realmlp, _PYTABKIT, "a frame of one row", uses_gpu=True),
    "sklearn-mlp": Tool(_sklearn_mlp, ("sklearn.neural_network",), "a frame of one row"),
    "tabm": Tool(_tabm, _PYTABKIT, "a frame of one row", uses_gpu=True),
}
