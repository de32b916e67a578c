"""What monotone constraints cost neurotab, beside LightGBM and CatBoost under the same ones.

Every fit runs alone in a new process, with an empty compile cache. Imports are not timed.
"""

import argparse
import os
import sys
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import measure_in_fork, new_worker
from benchmarks.tables import BenchmarkTable, read_manifest, read_table
from benchmarks.tools import Trial


@dataclass(frozen=True)
class Case:
    """The directions are those of the number, or of the last class in sorted order."""

    increasing: tuple[str, ...] = ()
    decreasing: tuple[str, ...] = ()


CASES = {
    "heloc.csv": Case(  # of a good record
        increasing=(
            "ExternalRiskEstimate",
            "MSinceOldestTradeOpen",
            "AverageMInFile",
            "NumSatisfactoryTrades",
            "PercentTradesNeverDelq",
        ),
        decreasing=(
            "NumTrades60Ever/DerogPubRec",
            "NumTrades90Ever/DerogPubRec",
            "NumInqLast6M",
            "NetFractionRevolvingBurden",
            "NumBank/NatlTradesWHighUtilization",
        ),
    ),
    "credit_default_taiwan.csv": Case(
        increasing=("PAY_0", "PAY_2", "PAY_3"), decreasing=("LIMIT_BAL", "PAY_AMT1", "PAY_AMT2")
    ),
    "california_housing.csv": Case(increasing=("median_income", "total_rooms")),
    "house_prices.csv": Case(
        increasing=(
            "OverallQual",
            "OverallCond",
            "GrLivArea",
            "TotalBsmtSF",
            "LotArea",
            "GarageCars",
        )
    ),
    "adult.csv": Case(increasing=("education_num", "hours_per_week", "capital_gain")),
    "diamonds.csv": Case(increasing=("carat",)),
    "synthetic": Case(increasing=("a", "b", "c"), decreasing=("d",)),
}
# The heading, the tool, and whether it is constrained.
_ENTRANTS = (
    ("neurotab, free", "neurotab-normal", False),
    ("neurotab", "neurotab-normal", True),
    ("LightGBM", "lightgbm", True),
    ("CatBoost", "catboost", True),
)


def interactions(rows: int = 6000) -> BenchmarkTable:
    """Constrained columns that act through a product, a minimum and a threshold that moves."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((rows, 6)), columns=list("abcdef"))
    a, b, c, d, e, f = frame.to_numpy().T
    signal = 3 * a * b + 2 * np.minimum(c, 1 - d) + (a + c > 0.5 + e) + np.sin(6 * f) * (1 + b) / 2
    frame["y"] = signal + b / 2 + rng.normal(0, 0.3, rows)
    return BenchmarkTable("synthetic", frame, "y", "regression")


def find_table(name: str, folders: list[Path]) -> BenchmarkTable:
    if name == "synthetic":
        return interactions()
    for folder in folders:
        if entry := read_manifest(folder).get(name):
            return read_table(folder, entry)
    sys.exit(f"No manifest lists {name}.")


def measure(trial: Trial, workers: dict) -> list[tuple[float, float]]:
    """Each entrant's loss and seconds, averaged over the table's seeds."""
    figures = []
    for seed in trial.table.seeds:
        for _, tool, is_constrained in _ENTRANTS:
            own = replace(trial, seed=seed, directions=trial.directions if is_constrained else {})
            record = workers[tool].submit(measure_in_fork, tool, own).result()
            figures.append((record["loss"], record["fit_s"]))
    return np.reshape(figures, (-1, len(_ENTRANTS), 2)).mean(axis=0).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="*", help="folders with a manifest.json")
    parser.add_argument("--tables", nargs="+", choices=CASES, default=list(CASES), metavar="NAME")
    options = parser.parse_args()
    tables = [find_table(name, options.data) for name in options.tables]

    os.environ["PYTHONWARNINGS"] = "ignore"  # The workers' findings would bury the table.
    heads = [
        "Table",
        "Constraints",
        *(entrant[0] for entrant in _ENTRANTS),
        "Against free",
        "Time ratio",
    ]
    print(f"| {' | '.join(heads)} |\n|---|{'--:|' * (len(heads) - 1)}")
    with ExitStack() as stack:
        workers = {tool: stack.enter_context(new_worker()) for tool in {e[1] for e in _ENTRANTS}}
        for table in tables:
            case = CASES[table.name]
            directions = dict.fromkeys(case.increasing, 1) | dict.fromkeys(case.decreasing, -1)
            figures = measure(Trial(table, 0, "cpu", directions), workers)
            (free_loss, free_seconds), (loss, seconds), *_ = figures
            cells = [
                table.name.removesuffix(".csv"),
                str(len(directions)),
                *(f"{loss:,.{4 if loss < 10 else 0}f} in {s:.1f} s" for loss, s in figures),
                f"{loss / free_loss - 1:+.1%}",
                f"{seconds / free_seconds:.2f}",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
