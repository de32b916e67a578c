"""Time and peak memory on large synthetic tables of 30 columns.

    python -m benchmarks.scale score --rows 2_000_000 20_000_000
    python -m benchmarks.scale train --rows 1_000_000 10_000_000

Every step runs in a process of its own, reading included. Tables and models are made when first
needed, and kept in `--folder` for later runs. `generate` only makes the tables.
"""

import argparse
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.processes import call, measure

NUMBERS, COUNTS, CATEGORIES = 20, 6, {"plan": 4, "channel": 12, "region": 60, "product": 2000}
MODEL_ROWS, CHUNK_ROWS = 20_000, 250_000
TOOLS = ("neurotab", "lightgbm", "catboost")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", choices=("generate", "score", "train"))
    parser.add_argument("--rows", type=int, nargs="+", help="the sizes to measure")
    parser.add_argument("--format", choices=("parquet", "csv"), default="parquet")
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "scale-tables"))
    parser.add_argument(
        "--design", default="", help="options for train, as in --design='--recipe churn-adam'"
    )
    parser.add_argument(
        "--commands", nargs="+", choices=("predict", "evaluate", "drift"), default=["predict"]
    )
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    parser.add_argument(
        "--quick-catboost",
        action="store_true",
        help="100 trees and no combinations of categories, for where its defaults take too long",
    )
    parser.add_argument("--test-rows", type=int, default=200_000)
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    given.rows = given.rows or ([2 * 10**6, 2 * 10**7] if given.part == "score" else [10**6, 10**7])
    if given.part == "generate":
        for rows in given.rows:
            print(table(given, rows))
    else:
        (score if given.part == "score" else train)(given)


def score(given: argparse.Namespace) -> None:
    """Score each table with one model, trained on a small table."""
    model = given.folder / f"scoring{'-'.join(given.design.replace('/', ' ').split())}.ntab"
    if not model.exists():
        run(train_command(table(given, MODEL_ROWS, seed=2), model, given.design))
    print(f"| Command | Rows of {given.format} | Seconds | Rows a second | Peak MB |")
    print("|---|--:|--:|--:|--:|")
    output = given.folder / f"scored.{given.format}"
    for command in given.commands:
        for rows in given.rows:
            arguments = [command, model, table(given, rows)]
            arguments += ["-o", output] if command == "predict" else []
            seconds, peak, _ = run(["-m", "neurotab", *arguments])
            output.unlink(missing_ok=True)
            print(row(command, f"{rows:,}", f"{seconds:.1f}", f"{rows / seconds:,.0f}", peak))


def train(given: argparse.Namespace) -> None:
    """Train each tool on each table, and score all on one further table."""
    test = table(given, given.test_rows, seed=1)
    print(f"| Tool | Rows of {given.format} | Held-out log loss | Seconds | Peak MB |")
    print("|---|--:|--:|--:|--:|")
    for tool in given.tools:
        for rows in given.rows:
            data, model = table(given, rows), given.folder / f"{tool}-{rows}.model"
            own = tool == "neurotab"
            peer = call(fit, tool, data, model, "quick" if given.quick_catboost else "defaults")
            seconds, peak, _ = run(train_command(data, model, given.design) if own else peer)
            loss = float(run(call(held_out_loss, tool, model, test))[2])
            print(row(tool, f"{rows:,}", f"{loss:.5f}", f"{seconds:.1f}", peak), flush=True)


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def train_command(data: Path, model: Path, design: str) -> list[object]:
    return ["-m", "neurotab", "train", data, "--target", "y", "-o", model, *shlex.split(design)]


def run(arguments: list[object]) -> tuple[float, str, str]:
    """Seconds, peak resident megabytes and output."""
    done = measure(arguments)
    if done.status:
        raise SystemExit(f"{shlex.join(map(str, arguments))} exited with {done.status}.")
    return done.seconds, f"{done.peak_mb:,.0f}", done.output


def table(given: argparse.Namespace, rows: int, seed: int = 0) -> Path:
    path = given.folder / f"synthetic-{rows}-{seed}.{given.format}"
    if not path.exists():
        run(call(generate, path, rows, seed))
    return path


def generate(path: str, rows: str, seed: str) -> None:
    from neurotab.table import write_batches

    write_batches(synthetic_chunks(int(rows), int(seed)), path)


def synthetic_chunks(rows: int, seed: int) -> Iterator:
    """Two classes that follow slopes, products, waves, steps and categories, with some gaps."""
    import numpy as np
    import polars as pl

    rules = np.random.default_rng(0)
    slopes = rules.normal(0, 0.25, NUMBERS)
    effects = {name: rules.normal(0, 0.5, levels) for name, levels in CATEGORIES.items()}
    for start in range(0, rows, CHUNK_ROWS):
        rng, size = np.random.default_rng([seed + 1, start]), min(CHUNK_ROWS, rows - start)
        x, counts = rng.normal(size=(NUMBERS, size)), rng.poisson(4, (COUNTS, size))
        codes = {name: (n * rng.random(size) ** 2).astype(int) for name, n in CATEGORIES.items()}
        logit = slopes @ x + x[0] * x[1] + np.sin(3 * x[2]) + 1.5 * ((x[3] > 0.5) & (x[4] < 0))
        logit += 0.2 * (counts[0] - counts[1]) + 0.8 * x[5] * (codes["plan"] == 1) - 1
        logit += sum(effects[name][own] for name, own in codes.items())
        x[-5:] = np.exp(x[-5:])
        x[-2:][rng.random((2, size)) < 0.05] = np.nan
        cells = {f"x{at}": pl.Series(own.round(4), nan_to_null=True) for at, own in enumerate(x)}
        cells |= {f"count{at}": own for at, own in enumerate(counts)}
        for name, own in codes.items():
            cells[name] = pl.Series([f"{name}-{n}" for n in range(CATEGORIES[name])]).gather(own)
        yield pl.DataFrame(cells | {"y": (rng.logistic(size=size) < logit).astype(np.int8)})


def read_for_peers(path: str) -> tuple:
    """A lean pandas frame, with categories as codes, and the target."""
    import polars as pl

    levels = {name: pl.Enum(f"{name}-{n}" for n in range(k)) for name, k in CATEGORIES.items()}
    scan = pl.scan_csv(path) if path.endswith(".csv") else pl.scan_parquet(path)
    lean = scan.cast(levels).cast({pl.Float64: pl.Float32, pl.Int64: pl.Int16})
    frame = lean.collect(engine="streaming").to_pandas()
    truth = frame.pop("y")
    return frame, truth


def fit(tool: str, data: str, model: str, settings: str) -> None:
    """A peer with its default settings, unless CatBoost is to be quick."""
    frame, truth = read_for_peers(data)
    if tool == "lightgbm":
        from lightgbm import LGBMClassifier

        LGBMClassifier(verbose=-1).fit(frame, truth).booster_.save_model(model)
    else:
        from catboost import CatBoostClassifier

        peer = CatBoostClassifier(cat_features=[*CATEGORIES], verbose=0, allow_writing_files=False)
        if settings == "quick":
            peer.set_params(iterations=100, max_ctr_complexity=1)
        peer.fit(frame, truth).save_model(model)


def held_out_loss(tool: str, model: str, test: str) -> None:
    from sklearn.metrics import log_loss

    frame, truth = read_for_peers(test)
    if tool == "neurotab":
        import neurotab

        chances = neurotab.load(model).predict(test, scores_only=True)["probability_1"]
    elif tool == "lightgbm":
        from lightgbm import Booster

        chances = Booster(model_file=model).predict(frame)
    else:
        from catboost import CatBoostClassifier

        chances = CatBoostClassifier().load_model(model).predict_proba(frame)[:, 1]
    print(log_loss(truth, chances))


if __name__ == "__main__":
    main()
