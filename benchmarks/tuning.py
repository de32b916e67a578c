"""Compare `tune`'s test loss with the default's and the recipes', and its pace with Keras's.

Each search runs in a new process, so that it inherits no compiled code. For the pace, Optuna then
has the same time to put the same designs through Keras, each on as many folds as `tune` gave it.
Keras is spared the costly parts: it trains no embeddings, has Adam for Muon, and makes no model.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import new_worker
from benchmarks.records import ABSENT, RESULTS_FOLDER, append_record, markdown
from benchmarks.scripts.tutorials import TUTORIALS
from benchmarks.tables import BenchmarkTable, real_tables

SEED = 0
SMALL_ROWS = 10_000
PACE_TABLES = ("diabetes.csv", "Churn_Modelling.csv")


def classic_recipes(table: BenchmarkTable) -> list[str]:
    return [name for name, tutorial in TUTORIALS.items() if tutorial.file == table.name]


def measure(table: BenchmarkTable, minutes: float) -> tuple[dict, list[dict]]:
    """Return the test losses, and the search's trials in the order in which they were drawn."""
    import neurotab

    warnings.simplefilter("ignore", neurotab.DataWarning)
    train, test = table.split(SEED)
    options = {"target": table.target, "task": table.task, "seed": SEED}

    def loss(model: neurotab.Model) -> float:
        return table.loss(test, table.predicted(model.predict(test, scores_only=True)))

    start = time.perf_counter()
    tuned = neurotab.tune(train, minutes=minutes, **options)
    seconds = time.perf_counter() - start
    board = tuned.leaderboard
    record = {
        "file": table.name,
        "rows": len(table.frame),
        "minutes": minutes,
        "seconds": seconds,
        "trials": len(board.trials),
        "searched_rows": board.rows,
        "tune": loss(tuned),
        "default": loss(neurotab.train(train, **options)),
        # Given test rows, a recipe trains on all of `train`, as the others do.
        "classic": {
            name: loss(neurotab.train(train, recipe=name, test=test, **options))
            for name in classic_recipes(table)
        },
    }
    trials = [entry for entry in board.to_dict()["entries"] if not entry["is_start"]]
    return record, sorted(trials, key=lambda t: int(t["recipe"]["name"].removeprefix("trial-")))


def count_keras_trials(table: BenchmarkTable, record: dict, trials: list[dict], python: str) -> int:
    """Return how many of `trials` Optuna and Keras finish, in the time that `tune` took."""
    from neurotab.engine.feed import _AUTO_BATCHES

    rows = table.split(SEED)[0].head(record["searched_rows"])
    inputs = pd.get_dummies(rows.drop(columns=table.target), drop_first=True).astype(float)
    inputs = ((inputs - inputs.mean()) / inputs.std()).fillna(0.0)
    job = {
        "task": table.task,
        "seconds": record["seconds"],
        "auto_batch": next(size for below, size in _AUTO_BATCHES if len(rows) < below),
        "trials": trials,
    }
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder) / "rows.npz", x=inputs.to_numpy(np.float32), y=table.truth(rows))
        (Path(folder) / "job.json").write_text(json.dumps(job), encoding="utf-8")
        command = [python, "-m", "benchmarks.scripts.with_optuna", folder]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return int(output.split()[-1])


def report(records: list[dict]) -> Iterator[str]:
    def change(record: dict, other: float) -> str:
        return f"{record['tune'] / other - 1:+.1%}"

    yield markdown(
        ["Table", "Seconds", "Trials", "Default's loss", "tune's loss", "Change"],
        (
            [
                record["file"],
                f"{record['seconds']:.0f}",
                record["trials"],
                *(f"{record[tool]:.5g}" for tool in ("default", "tune")),
                change(record, record["default"]),
            ]
            for record in records
        ),
    )
    if small := [record for record in records if record["rows"] < SMALL_ROWS]:
        won = sum(record["tune"] < record["default"] for record in small)
        yield f"tune beats the default on {won} of {len(small)} tables under {SMALL_ROWS:,} rows."
    if classic := [
        [name, record["file"], f"{loss:.5g}", f"{record['tune']:.5g}", change(record, loss)]
        for record in records
        for name, loss in record["classic"].items()
    ]:
        yield markdown(["Recipe", "Table", "Recipe's loss", "tune's loss", "Change"], classic)
    if paces := [
        [r["file"], r["trials"], keras, f"{r['trials'] / keras:.1f}" if keras else ABSENT]
        for r in records
        if (keras := r.get("keras_trials")) is not None
    ]:
        yield markdown(["Table", "tune's trials", "Optuna and Keras's", "Ratio"], paces)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="the folder of tables, with its manifest.json")
    add("--minutes", type=float, default=2.0, help="for each search")
    add("--tables", nargs="+", metavar="NAME", help="default: the small ones, and the recipes'")
    add("--pace", nargs="*", default=PACE_TABLES, metavar="NAME", help="where Keras runs too")
    add("--keras-python", default=sys.executable, help="a Python with TensorFlow and Optuna")
    add("--out", type=Path, default=RESULTS_FOLDER / "tuning.jsonl", help="file to append to")
    options = parser.parse_args()
    if not (options.data / "manifest.json").is_file():
        parser.error("give a folder that holds manifest.json")
    tables = {table.name: table for table in real_tables(options.data)}
    usual = [name for name, t in tables.items() if len(t.frame) < SMALL_ROWS or classic_recipes(t)]
    if unknown := set(options.tables or ()) - tables.keys():
        parser.error(f"unknown tables {sorted(unknown)}; choose from {sorted(tables)}")

    records = []
    for name in options.tables or usual:
        with new_worker() as worker:
            record, trials = worker.submit(measure, tables[name], options.minutes).result()
        if name in options.pace:
            python = options.keras_python
            record["keras_trials"] = count_keras_trials(tables[name], record, trials, python)
        print(json.dumps(record), file=sys.stderr)
        append_record(options.out, record)
        records.append(record)
    print(*report(records), sep="\n\n")


if __name__ == "__main__":
    main()
