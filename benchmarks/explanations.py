"""Row contributions against exact Shapley values, and against shap's permutation explainer.

    python -m benchmarks.explanations DATA_FOLDER [--table diabetes.csv] [--columns 8]

The model is trained on the table's first inputs. Both explainers get the same prediction function
and background. shap's permutations double until its error is no larger than neurotab's, and its
time at equal error is interpolated between its last two runs. Where it never gets there, as when
neurotab's values are exact, its longest run gives a lower bound.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import shap

from benchmarks.records import markdown
from benchmarks.tables import real_tables
from neurotab.table import read_table
from neurotab.training.options import Options
from neurotab.training.pipeline import train_model
from neurotab.training.workers import Workers

MOST_PERMUTATIONS = 256


def timed(call):
    """Return the result and the seconds taken."""
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def compare(model, values: np.ndarray) -> str:
    """Return the comparison for a model of two classes, as Markdown."""
    background, positive = model.background.values, model.target.positive_index
    masker = shap.maskers.Independent(background, max_samples=len(background))

    def predict(rows: np.ndarray) -> np.ndarray:
        return model.predictor.predict(rows)[:, positive]

    def by_permutations(rows: np.ndarray, count: int) -> np.ndarray:
        explainer = shap.PermutationExplainer(predict, masker, seed=0)
        steps = count * (2 * rows.shape[1] + 1)
        return explainer(rows, max_evals=steps, batch_size=steps, silent=True).values

    exact = shap.ExactExplainer(predict, masker)(values, silent=True).values
    lines = []

    def record(name: str, found: np.ndarray, seconds: float) -> float:
        error = float(np.sqrt(np.mean(np.square(found - exact))))
        worst = np.abs(found - exact).max()
        lines.append([name, f"{error:.4f}", f"{worst:.4f}", f"{1000 * seconds / len(values):.1f}"])
        return error

    # Once each beforehand, so that shap's compiling is not timed.
    model.contributions(values[:1])
    by_permutations(values[:1], 1)
    ours, our_seconds = timed(lambda: model.contributions(values))
    our_error = record("neurotab", ours.contributions, our_seconds)
    runs, count = [], 1
    while count <= MOST_PERMUTATIONS and not (runs and runs[-1][0] <= our_error):
        found, seconds = timed(lambda count=count: by_permutations(values, count))
        runs.append((record(f"shap, {count} permutations", found, seconds), seconds))
        count *= 2
    errors, seconds = np.log(runs[::-1][:2]).T
    ratio = np.exp(np.interp(np.log(our_error), errors, seconds)) / our_seconds
    gap = np.abs(ours.base + ours.contributions.sum(axis=1) - predict(values)).max()
    times = f"{'over ' * (runs[-1][0] > our_error)}{ratio:.1f} times"
    return (
        f"{markdown(['Explainer', 'RMS error', 'Largest error', 'ms per row'], lines)}\n\n"
        f"At equal error neurotab is {times} as fast. Its rows add up to {gap:.0e}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder with manifest.json")
    parser.add_argument("--table", default="diabetes.csv", help="a table of two classes")
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--columns", type=int, default=8, help="at most 16")
    parser.add_argument("--rows", type=int, default=30)
    arguments = parser.parse_args()
    (table,) = (table for table in real_tables(arguments.data) if table.name == arguments.table)
    train, test = table.split(0)
    inputs = list(train.columns.drop(table.target)[: arguments.columns])
    options = Options(target=table.target, effort=arguments.effort)
    model = train_model(train[[*inputs, table.target]], options, Workers())
    values = model.schema.read(read_table(test[: arguments.rows])).values
    print(compare(model, np.ascontiguousarray(values)))


if __name__ == "__main__":
    main()
