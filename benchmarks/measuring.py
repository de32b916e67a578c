"""Measuring one fit in a process of its own, so that it inherits no compiled code or memory."""

import contextlib
import importlib
import os
import resource
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.stopwatch import median_seconds
from benchmarks.tools import TOOLS, Trial, model_path

BATCH_ROWS = 10_000


def new_worker() -> ProcessPoolExecutor:
    """Return a process that will hold one tool's imports, to run `measure_in_fork` on."""
    return ProcessPoolExecutor(1, mp_context=get_context("spawn"))


def measure_in_fork(tool: str, trial: Trial, models: Path | None = None) -> dict[str, float]:
    """Import the tool once, and fork for the fit. This process itself never computes."""
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    for module in TOOLS[tool].imports:
        importlib.import_module(module)
    with ProcessPoolExecutor(1, mp_context=get_context("fork")) as fork:
        return fork.submit(_measure, tool, trial, models).result()


def _measure(tool: str, trial: Trial, models: Path | None = None) -> dict[str, float]:
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stdout(sys.stderr),
    ):
        os.environ["XDG_CACHE_HOME"] = folder
        # Lightning and neurotab repeat their warnings at every call, which would bury the progress.
        warnings.filterwarnings("ignore", module="pytorch_lightning|benchmarks")
        runner = TOOLS[tool].prepare(trial)
        start = time.perf_counter()
        model = runner.fit()
        fit_seconds = time.perf_counter() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

        loss = trial.table.loss(
            trial.table.split(trial.seed)[1], runner.predict(model, runner.test)
        )
        # Every table gets a batch of one size, so that small ones do not time overhead alone.
        batch = runner.test.iloc[np.arange(BATCH_ROWS) % len(runner.test)].reset_index(drop=True)
        saved = model_path(trial, tool, models or Path(folder))
        runner.save(model, saved)
        return {
            "loss": loss,
            "fit_s": fit_seconds,
            "peak_mb": peak * (1 if sys.platform == "darwin" else 1024) / 1e6,
            "rows_per_s": BATCH_ROWS / median_seconds(lambda: runner.predict(model, batch)),
            "one_row_ms": 1000 * median_seconds(lambda: runner.predict_one(model)),
            "model_kb": saved.stat().st_size / 1000,
        }
