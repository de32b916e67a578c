"""Rows scored each second from a pandas frame, beside CatBoost, for batches of several sizes.

    python -m benchmarks.scoring DATA_FOLDER... [--tables FILE...] [--models FOLDER]

A batch repeats a table's test rows. Models are kept in `--models`, and a later run trains only
those that are missing.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.records import MODELS_FOLDER, markdown
from benchmarks.stopwatch import median_seconds
from benchmarks.tables import BenchmarkTable, chosen_tables
from benchmarks.tools import TOOLS, Trial, saved_model

REFERENCE = "catboost"
TITLES = {
    "neurotab-normal": "The default",
    "neurotab-compact": "`--compact`",
    REFERENCE: "CatBoost",
}
BATCHES = (1, 100, 10_000, 100_000, 1_000_000)
LISTED_BATCH = 100_000
TIMED_ONCE = 1_000_000  # rows


def seconds(table: BenchmarkTable, tool: str, folder: Path) -> dict[int, float]:
    """By batch. One row is given as the tool likes it best."""
    trial = Trial(table, 0, "cpu")
    runner, model = TOOLS[tool].prepare(trial), saved_model(trial, tool, folder)
    found = {1: median_seconds(lambda: runner.predict_one(model))}
    for rows in BATCHES[1:]:
        batch = runner.test.iloc[np.arange(rows) % len(runner.test)].reset_index(drop=True)
        repeats = 1 if rows >= TIMED_ONCE else 3
        found[rows] = median_seconds(lambda batch=batch: runner.predict(model, batch), repeats)
    return found


def report(times: pd.DataFrame) -> str:
    """`times` has a row for each (tool, table), and a column for each batch."""
    rates = np.array(BATCHES) / times
    ratios = {tool: rates.loc[tool] / rates.loc[REFERENCE] for tool in TITLES}

    def cell(tool: str, rate: float, ratio: float) -> str:
        return f"{float(f'{rate:.2g}'):,.0f}" + f" ({ratio:.2f}×)" * (tool != REFERENCE)  # noqa: RUF001

    medians = [
        [title, *map(cell, [tool] * len(BATCHES), rates.loc[tool].median(), ratios[tool].median())]
        for tool, title in TITLES.items()
    ]
    each = [
        [
            table,
            *(
                cell(t, rates.loc[t, table][LISTED_BATCH], ratios[t].loc[table, LISTED_BATCH])
                for t in TITLES
            ),
        ]
        for table in ratios["neurotab-normal"][LISTED_BATCH].sort_values().index
    ]
    sizes = [f"{rows:,} row{'s' * (rows > 1)}" for rows in BATCHES]
    return "\n\n".join(
        [
            markdown(["Rows a second, in batches of", *sizes], medians),
            markdown([f"Rows a second, of {LISTED_BATCH:,}", *TITLES.values()], each),
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="+", help="folders with a manifest.json")
    parser.add_argument("--tables", nargs="+", help="only these files")
    parser.add_argument("--models", type=Path, default=MODELS_FOLDER)
    options = parser.parse_args()
    times = {}
    for table in chosen_tables(parser, options.data, options.tables):
        for tool in TITLES:
            times[tool, Path(table.name).stem] = own = seconds(table, tool, options.models)
            print(table.name, tool, own, file=sys.stderr)
    print(report(pd.DataFrame(times).T.sort_index()))


if __name__ == "__main__":
    main()
