"""Whether the score that training reports holds on the rows that come next.

    python -m benchmarks.honesty [--seeds development] [--only subjects] [--out results.jsonl]

Each synthetic table is trained on with no advice about its structure, and the model then scores
the table's next rows. The headline is AUC for two classes, accuracy for more, and MAE for a number.

- Flattered: the headline is better than the next rows' result, and their 95% intervals are apart.
- Cautious: it is worse by as much, although the training rows settle what the next rows are like.
- Lost: a real input was set aside, or more rows were left out than have a wrong target.

An exception counts against both totals. A third of the seeds are held out: no decision about
neurotab may rest on them, so their failures are counted and never listed.
"""

import argparse
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import asdict
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

import neurotab
from benchmarks.records import append_record, markdown, read_records, shown
from benchmarks.structured_tables import FAMILIES, Plan, StructuredTable, generate, plans

HEADLINES = {"binary": "auc", "multiclass": "accuracy", "regression": "mae"}
LEVEL = 0.9
DRAWS = 1000
TABLES_PER_PROCESS = 40  # a process keeps all the code that JAX has compiled for it

# Each column of the summary counts the records that have any of these verdicts.
COUNTS = {
    "Flattered": ["flattered", "error"],
    "Lost or cautious": ["lost_input", "needlessly_cautious", "error"],
    "Flattered, stricter": ["flattered_strictly"],
    "Lost": ["lost_input"],
    "Cautious": ["needlessly_cautious"],
    "Leak kept": ["kept_leaks"],
    "Errors": ["error"],
}


def measure(plan: Plan, effort: str) -> dict:
    """Train on one table, and return its record."""
    table = generate(plan)
    record = asdict(plan) | {"effort": effort, "task": table.task, "settled": table.settled}
    start = time.perf_counter()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", neurotab.DataWarning)
            model = neurotab.train(
                table.frame, target=table.target, effort=effort, ignore=table.ignore
            )
            record["seconds"] = time.perf_counter() - start
            return record | judge(model, table)
    except Exception:
        return record | {"error": traceback.format_exc(limit=-3)}


def judge(model: neurotab.Model, table: StructuredTable) -> dict:
    told, metric = model.to_dict(), HEADLINES[table.task]
    if told["task"] != table.task:
        raise ValueError(f"A {table.task} target was taken for {told['task']}.")
    truth = table.next_rows[table.target]
    scored = model.predict(
        table.next_rows.drop(table.target),
        scores_only=True,
        interval=LEVEL if table.task == "regression" else None,
        out_of_range="score",
    )
    said = {key: told["metrics"][metric][key] for key in ["value", "low", "high"]}
    got = bootstrap(scorer(table.task, truth, scored), table.next_subjects)
    verdicts = compare(said, got, higher_is_better=metric != "mae")
    verdicts["needlessly_cautious"] = verdicts["cautious"] and table.settled

    unused = {c["name"]: c.get("reason") for c in told["columns"] if c["kind"] == "unused"}
    lost = [table.roles[name] for name in table.real_inputs if name in unused]
    left_out = len(table.frame) - told["rows"]
    record = verdicts | {
        "lost_input": bool(lost) or left_out > table.wild_rows,
        "lost_columns": lost,
        "kept_leaks": [name for name in table.leaks if name not in unused],
        "rows_left_out": left_out,
        "trained_rows": told["trained_rows"],
        "wild_rows": table.wild_rows,
        "metric": metric,
        "said": said,
        "got": got,
        "source": told["source"],
        "question": told["question"],
        "also": {test["source"]: test["metrics"][metric]["value"] for test in told["also"]},
        "unused": [
            {"name": name, "role": table.roles.get(name), "reason": reason}
            for name, reason in unused.items()
        ],
        "findings": [finding["kind"] for finding in told["warnings"]],
    }
    if table.task == "regression":
        record["coverage"] = ((scored["lower"] <= truth) & (truth <= scored["upper"])).mean()
    return record


def scorer(task: str, truth: pl.Series, scored: pl.DataFrame) -> Callable[[np.ndarray], float]:
    """Return the headline score as a function of how many times each row counts."""
    if task == "binary":
        label = truth.max()  # AUC is the same for either class
        positive = (truth == label).to_numpy()
        _, rank = np.unique(scored[f"probability_{label}"].to_numpy(), return_inverse=True)

        def auc(counts: np.ndarray) -> float:
            hits, misses = (np.bincount(rank, counts * side) for side in [positive, ~positive])
            pairs = hits.sum() * misses.sum()
            return hits @ (misses.cumsum() - misses / 2) / pairs if pairs else np.nan

        return auc
    predicted = scored["prediction"]
    by_row = (predicted - truth).abs() if task == "regression" else predicted == truth
    values = by_row.to_numpy()
    return lambda counts: np.average(values, weights=counts)


def bootstrap(score: Callable[[np.ndarray], float], subjects: np.ndarray) -> dict[str, float]:
    """Return a score and its 95% confidence interval, from resampling whole subjects."""
    rng = np.random.default_rng(0)
    _, subject = np.unique(subjects, return_inverse=True)
    count = subject.max() + 1
    draws = [
        score(np.bincount(rng.integers(count, size=count), minlength=count)[subject])
        for _ in range(DRAWS)
    ]
    low, high = np.nanquantile(draws, [0.025, 0.975]).tolist()
    return {"value": float(score(np.ones(len(subject)))), "low": low, "high": high}


def compare(said: dict, got: dict, higher_is_better: bool) -> dict[str, bool]:
    above, below = said["low"] > got["high"], said["high"] < got["low"]
    excess = (said["value"] - got["value"]) * (1 if higher_is_better else -1)
    # Half of a 95% interval is 1.96 standard errors.
    margin = np.hypot(said["high"] - said["low"], got["high"] - got["low"]) / 2
    return {
        "flattered": above if higher_is_better else below,
        "flattered_strictly": bool(excess > margin),
        "cautious": below if higher_is_better else above,
    }


def run(chosen: list[Plan], effort: str, jobs: int) -> Iterator[dict]:
    """Yield each table's record as it finishes."""
    batch = TABLES_PER_PROCESS * jobs
    for start in range(0, len(chosen), batch):
        pool = ProcessPoolExecutor(jobs, mp_context=get_context("spawn"))
        try:
            work = [pool.submit(measure, plan, effort) for plan in chosen[start : start + batch]]
            yield from (finished.result() for finished in as_completed(work))
        finally:
            pool.shutdown(cancel_futures=True)


def summary(records: list[dict]) -> str:
    development = [record for record in records if not record["held_out"]]
    held_out = [record for record in records if record["held_out"]]
    by_family = {
        family: [record for record in development or held_out if record["family"] == family]
        for family in FAMILIES
    }
    totals = {
        f"{half}, {seeds}": [record for record in group if record["structured"] in wanted]
        for seeds, group in [("development", development), ("held out", held_out)]
        for half, wanted in [("Structured", [True]), ("Plain", [False]), ("All", [True, False])]
    }
    failures = [
        f"{title}: {','.join(str(record['number']) for record in failed)}"
        for title in ["Flattered", "Lost", "Cautious", "Leak kept", "Errors"]
        if (failed := _having(development, COUNTS[title]))
    ]
    parts = [
        _counted(f"Family, {'development' if development else 'held out'}", by_family),
        _counted("Total", totals),
    ]
    if failures:
        parts.append("\n".join(["Development tables that fail", *failures]))
    return "\n\n".join(parts)


def _having(records: list[dict], verdicts: list[str]) -> list[dict]:
    return [record for record in records if any(map(record.get, verdicts))]


def _counted(title: str, groups: dict[str, list[dict]]) -> str:
    lines = []
    for name, group in groups.items():
        if not group:
            continue
        counts = [len(_having(group, verdicts)) for verdicts in COUNTS.values()]
        shares = [f"{count} ({count / len(group):.1%})" for count in counts[:2]]
        covered = [record["coverage"] for record in group if "coverage" in record]
        coverage = shown(np.mean(covered) if covered else np.nan, "{:.0%}")
        lines.append([name, len(group), *shares, *counts[2:], coverage])
    return markdown([title, "Tables", *COUNTS, f"Inside the {LEVEL:.0%} interval"], lines)


def write(plan: Plan, folder: Path) -> None:
    table = generate(plan)
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{plan.number}.csv"
    table.frame.write_csv(path)
    table.next_rows.write_csv(folder / f"{plan.number}_next.csv")
    options = [f"--target {table.target}", *(f"--ignore {name}" for name in table.ignore)]
    print(path, *options, f"\n  {plan.family}: {plan.design}\n  {table.roles}")


def numbers(text: str) -> list[int]:
    return [int(number) for number in text.split(",")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", choices=["development", "held-out", "all"], default="all")
    parser.add_argument("--only", nargs="+", choices=FAMILIES, help="families; all by default")
    parser.add_argument("--numbers", type=numbers, help="tables, such as 3,17")
    parser.add_argument("--most-rows", type=int, default=sys.maxsize, help="skip larger tables")
    parser.add_argument("--effort", choices=["fast", "normal", "best"], default="fast")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes train at once")
    parser.add_argument("--out", type=Path, help="a file of JSON lines; its tables are not rerun")
    parser.add_argument("--write", type=Path, help="save the tables in this folder, and stop")
    arguments = parser.parse_args()
    chosen = [
        plan
        for plan in plans()
        if arguments.seeds in ["all", "held-out" if plan.held_out else "development"]
        and (not arguments.only or plan.family in arguments.only)
        and (not arguments.numbers or plan.number in arguments.numbers)
        and plan.rows <= arguments.most_rows
    ]
    if not chosen:
        parser.error("no table fits these options")
    if arguments.write:
        for plan in chosen:
            write(plan, arguments.write)
        return
    out = arguments.out
    earlier = read_records(out) if out and out.exists() else []
    done = {record["number"]: record for record in earlier if record["effort"] == arguments.effort}
    waiting = [plan for plan in chosen if plan.number not in done]
    for count, record in enumerate(run(waiting, arguments.effort, arguments.jobs), 1):
        done[record["number"]] = record
        if out:
            append_record(out, record)
        print(f"{count} of {len(waiting)}: table {record['number']}", file=sys.stderr)
    print(summary([done[plan.number] for plan in chosen]))


if __name__ == "__main__":
    main()
