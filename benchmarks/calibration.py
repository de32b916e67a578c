"""Calibration error against CatBoost's, and how often 90% ranges hold the truth.

    python -m benchmarks.calibration DATA_FOLDER [--tables a.csv b.csv] [--effort fast]

Each tool trains on four fifths of a table and is judged on the rest. Figures are averaged over
the table's splits. "Chance" is the error that neurotab's probabilities would show on so few rows
even if they were exactly right, found by drawing outcomes from them.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.records import markdown
from benchmarks.tables import BenchmarkTable, real_tables
from benchmarks.tools import TOOLS, Trial
from neurotab.metrics import calibration_error
from neurotab.table import parse_target, read_table
from neurotab.training.options import Options
from neurotab.training.pipeline import train_model
from neurotab.training.workers import Workers

LEVEL = 0.9
DRAWS = 20


def measure(table: BenchmarkTable, seed: int, effort: str) -> list[float]:
    """Return the figures of one line of a table in `main`."""
    train, test = table.split(seed)
    options = Options(target=table.target, task=table.task, effort=effort, seed=seed)
    model = train_model(train, options, Workers())
    cells = read_table(test)
    values, truth = model.schema.read(cells).values, parse_target(cells, model.target)
    predicted = model.predictor.predict(values)
    if table.task == "regression":
        ranges = model.intervals(values, predicted, LEVEL)
        covered, widths = (
            (ranges.lower <= truth) & (truth <= ranges.upper),
            ranges.upper - ranges.lower,
        )
        narrowest, *_, widest = np.array_split(covered[np.argsort(widths)], 4)
        return [covered.mean(), narrowest.mean(), widest.mean()]
    peer = TOOLS["catboost"].prepare(Trial(table, seed, "cpu"))
    draws = np.random.default_rng(0).random((DRAWS, len(truth), 1))
    outcomes = (draws > predicted.cumsum(axis=1)[:, :-1]).sum(axis=2)
    return [
        calibration_error(truth, predicted),
        calibration_error(table.truth(test), peer.predict(peer.fit(), peer.test)),
        np.mean([calibration_error(drawn, predicted) for drawn in outcomes]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder with manifest.json")
    parser.add_argument("--tables", nargs="+", help="file names; all by default")
    parser.add_argument("--effort", default="normal")
    arguments = parser.parse_args()
    errors, coverages, wins = [], [], 0
    for table in real_tables(arguments.data):
        if arguments.tables and table.name not in arguments.tables:
            continue
        figures = np.mean([measure(table, seed, arguments.effort) for seed in table.seeds], axis=0)
        start = [table.name, f"{len(table.frame):,}"]
        if table.task == "regression":
            coverages.append([*start, *(f"{share:.1%}" for share in figures)])
        else:
            errors.append([*start, *(f"{error:.4f}" for error in figures)])
            wins += bool(figures[0] <= figures[1])
    print(markdown(["Table", "Rows", "neurotab", "CatBoost", "Chance"], errors))
    print(f"\nCalibration error is no worse than CatBoost's on {wins} of {len(errors)} tables.\n")
    header = [
        "Table",
        "Rows",
        f"Inside the {LEVEL:.0%} range",
        "Narrowest quarter",
        "Widest quarter",
    ]
    print(markdown(header, coverages))


if __name__ == "__main__":
    main()
