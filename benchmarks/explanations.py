"""The time and the error of each row's contributions, beside CatBoost's Shapley values.

    python -m benchmarks.explanations DATA_FOLDER... [--tables FILE...] [--models FOLDER]

Both tools train with their defaults on a table's first split, and then explain 500 of its test
rows. neurotab is given a frame, and CatBoost its own `Pool`. The error is the RMS difference from a
reference, as a share of each row's largest contribution. The reference scores at least 32,000
steps for each row with the whole model. The last line is of a synthetic table, at `fast`.

Models and references are kept in `--models`, and a later run trains only those that are missing.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.records import ABSENT, MODELS_FOLDER, markdown
from benchmarks.stopwatch import median_seconds
from benchmarks.tables import BenchmarkTable, chosen_tables
from benchmarks.tools import TOOLS, Trial, saved_model

ROWS, SINGLE_ROWS = 500, 9
REFERENCE_STEPS, FEWEST_REFERENCE_PAIRS = 32_768, 16  # for a row, and from each background row
WIDE_COLUMNS, WIDE_CHECKED = 1000, 2


def reference(trained, row: np.ndarray, output: int) -> np.ndarray:
    """One row's Shapley values, from random orders and their reverses. It takes no short cut."""
    schema, background = trained.schema, trained.background.values
    columns, rng = len(schema.used), np.random.default_rng(1)
    pairs = max(FEWEST_REFERENCE_PAIRS, REFERENCE_STEPS // (2 * columns * len(background)))
    shares = np.zeros(columns)
    for origin in background:
        differs = (origin != row) & ~(np.isnan(origin) & np.isnan(row))
        moving = np.unique(schema.owners[differs])
        turns = np.zeros((pairs, 2, columns), int)  # the step at which each column is set
        turns[:, 0, moving] = rng.random((pairs, len(moving))).argsort(axis=1)
        turns[:, 1, moving] = len(moving) - 1 - turns[:, 0, moving]
        for some in np.array_split(turns.reshape(-1, columns), max(1, pairs * columns**2 // 10**6)):
            is_set = some[:, None, schema.owners] < np.arange(len(moving) + 1)[:, None]
            levels = trained.predictor.predict(np.where(is_set, row, origin).reshape(-1, len(row)))
            changes = np.diff(levels[:, output].reshape(len(some), -1))
            shares[moving] += np.take_along_axis(changes, some[:, moving], axis=1).sum(axis=0)
    return shares / (2 * pairs * len(background))


def error(model, rows: pd.DataFrame, folder: Path) -> float:
    trained, found = model.trained, model.contributions(rows)
    path = folder / f"reference-{trained.id}-{len(rows)}.npy"
    if not path.exists():
        outputs = list(map(trained.target.classes.index, found.classes or ())) or [0] * len(rows)
        np.save(path, [reference(trained, *own) for own in zip(found.values, outputs, strict=True)])
    expected = np.load(path)
    largest = np.abs(expected).max(axis=1, keepdims=True)
    shares = (found.contributions - expected) / np.where(largest, largest, 1)
    return float(np.sqrt(np.mean(np.square(shares))))


def catboost_seconds(table: BenchmarkTable, folder: Path) -> float:
    from catboost import Pool

    trial = Trial(table, 0, "cpu")
    model, rows = saved_model(trial, "catboost", folder), repeated(trial.parts()[2])
    pool = Pool(rows, cat_features=model.get_cat_feature_indices())
    return median_seconds(lambda: model.get_feature_importance(pool, type="ShapValues"))


def repeated(rows: pd.DataFrame) -> pd.DataFrame:
    """A small table's test rows come round again."""
    return rows.iloc[np.arange(ROWS) % len(rows)]


def measure(table: BenchmarkTable, tool: str, checked: int, options: argparse.Namespace) -> dict:
    model = saved_model(Trial(table, 0, "cpu"), tool, options.models)
    rows = repeated(table.split(0)[1].drop(columns=table.target))
    cells = rows[:SINGLE_ROWS].astype(object)
    singles = cells.where(cells.notna(), None).to_dict("records")
    alone = [median_seconds(lambda row=row: model.predict(row, explain=3)) for row in singles]
    return {
        "table": Path(table.name).stem,
        "columns": len(model.trained.schema.used),
        "networks": sum(part.pack.members for part in model.trained.predictor.parts),
        "error": error(model, rows[:checked], options.models),
        "one": 1000 * np.median(alone),
        "ours": median_seconds(lambda: model.contributions(rows)),
    }


def wide_table() -> BenchmarkTable:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, WIDE_COLUMNS))
    logit = x[:, :10] @ np.linspace(1, 0.2, 10) + x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2])
    frame = pd.DataFrame(x).add_prefix("x").assign(y=logit + rng.logistic(size=len(x)) > 0)
    return BenchmarkTable("Synthetic", frame, "y", "binary", "synthetic")


def report(records: list[dict], wide: dict) -> str:
    formats = {
        "table": ("Table", "{}"),
        "columns": ("Columns", "{:,.0f}"),
        "networks": ("Networks", "{:.0f}"),
        "ours": (f"{ROWS} rows (s)", "{:.2f}"),
        "theirs": ("CatBoost (s)", "{:.2f}"),
        "ratio": ("Share of CatBoost's time", "{:.2f}"),
        "one": ("One row (ms)", "{:.1f}"),
        "error": ("Error", "{:.3f}"),
    }
    figures = pd.DataFrame(records).drop(columns="table")
    lines = [
        *sorted(records, key=lambda record: record["columns"]),
        {"table": "**Median**", **figures.median()},
        wide,
    ]
    return markdown(
        [title for title, _ in formats.values()],
        [
            [
                form.format(line[key]) if key in line else ABSENT
                for key, (_, form) in formats.items()
            ]
            for line in lines
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="+", help="folders with a manifest.json")
    parser.add_argument("--tables", nargs="+", help="only these files")
    parser.add_argument("--models", type=Path, default=MODELS_FOLDER)
    ours = [tool for tool in TOOLS if tool.startswith("neurotab")]
    parser.add_argument("--tool", choices=ours, default="neurotab-normal")
    parser.add_argument("--checked", type=int, default=30, help="rows whose error is measured")
    options = parser.parse_args()
    records = []
    for table in chosen_tables(parser, options.data, options.tables):
        record = measure(table, options.tool, options.checked, options)
        theirs = catboost_seconds(table, options.models)
        records.append(record | {"theirs": theirs, "ratio": record["ours"] / theirs})
        print(records[-1], file=sys.stderr)
    print(report(records, measure(wide_table(), "neurotab-fast", WIDE_CHECKED, options)))


if __name__ == "__main__":
    main()
