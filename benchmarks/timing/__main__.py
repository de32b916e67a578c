"""Time every command and Python verb, the estimators, HTTP and ONNX Runtime, on synthetic tables.

    python -m benchmarks.timing
    python -m benchmarks.timing --shapes 1m columns --operations predict 'python-*'
    python -m benchmarks.timing --report first.jsonl second.jsonl

Each operation has a process of its own, whose peak resident size is its memory. A command is timed
whole, on CSV, and its silence is its longest wait without a byte on standard error, which is a
terminal. A Python verb is timed alone, on a frame. One row is the median of several calls; all else
runs once, with no compile cache. Each shape's model is trained once, and scores as many new rows.
A log's model trains on all but the last 90 days, and scores the whole log.

CatBoost stops growing trees after --peer-seconds. Its cells then say how many of its 1,000 it has,
and its scoring is that much quicker. A blank cell was not run: it does not apply, or it repeats
slow work that another row times. --everywhere runs those too.
A cell such as "> 20" is of a process that was killed after that many seconds.

Results are added to --out, whose latest figures are printed. Tables and models stay in --folder.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

from benchmarks.processes import call, measure
from benchmarks.records import RESULTS_FOLDER, append_record, read_records
from benchmarks.timing.operations import OPERATIONS, Operation
from benchmarks.timing.report import report
from benchmarks.timing.shapes import ONE_ROW, PEER_MODEL, SHAPES, write_tables

# Everything else waits on training, so it may take this many times the limit.
_TRAINING_PATIENCE = 5
# CatBoost sees its deadline only between trees, and with many classes one tree is very slow.
_PEER_GRACE_SECONDS = 12


def time_shape(name: str, given: argparse.Namespace) -> Iterator[dict]:
    rows = min(SHAPES[name].rows, given.most_rows)
    folder = given.folder / f"{name}-{rows}"
    folder.mkdir(parents=True, exist_ok=True)
    is_written = (folder / ONE_ROW).exists()
    if not is_written and measure(call(write_tables, name, rows), folder=folder).status:
        raise SystemExit(f"The tables of the shape {name} could not be written.")
    unfinished = set()
    for operation in chosen_operations(name, folder, given):
        # A verb would only take as long again to end as its command did.
        is_hopeless = operation.name.removeprefix("python-") in unfinished
        if is_hopeless or (operation.needs and not (folder / operation.needs).exists()):
            continue
        record = time_operation(operation, name, folder, given)
        if record["ending"]:
            unfinished.add(operation.name)
        yield {"shape": name, "rows": rows, "operation": operation.name} | record


def chosen_operations(shape: str, folder: Path, given: argparse.Namespace) -> list[Operation]:
    """Those that were asked for, and those that make a missing file which they need."""
    chosen: list[Operation] = []
    for operation in reversed(OPERATIONS):
        is_wanted = (
            any(fnmatch(operation.name, pattern) for pattern in given.operations)
            and (given.everywhere or shape in operation.shapes)
            and (SHAPES[shape].is_binary or not operation.for_two_classes)
            and not (SHAPES[shape].is_log and operation.for_tables)
        )
        is_needed = operation.makes and any(each.needs == operation.makes for each in chosen)
        if is_wanted or (is_needed and not (folder / operation.makes).exists()):
            chosen.insert(0, operation)
    return chosen


def time_operation(operation: Operation, shape: str, folder: Path, given: argparse.Namespace):
    if operation.makes:
        (folder / operation.makes).unlink(missing_ok=True)
    limit = given.limit * (_TRAINING_PATIENCE if operation.trains or not operation.needs else 1)
    if operation.makes == PEER_MODEL:
        limit = given.peer_seconds + _PEER_GRACE_SECONDS
    arguments = operation.arguments(SHAPES[shape], folder, given.peer_seconds)
    run = measure(arguments, folder=folder, limit=limit, watched=True)
    is_done = run.status == 0 or (operation.name, run.status) == ("drift", 1)
    ending = "" if is_done else f"> {limit:g}" if run.seconds >= limit else "failed"
    if not operation.is_command:
        steps = [json.loads(line) for line in run.output.splitlines() if line.startswith("{")]
    else:
        steps = [{"label": operation.title, "seconds": run.seconds, "note": ""}] * is_done
    last_words = run.errors.strip().rpartition("\n")[2]
    return {
        "steps": steps,
        "seconds": run.seconds,
        "peak_mb": run.peak_mb,
        "silence": run.silence,
        "ending": ending,
        "error": f"status {run.status}, {last_words[-400:]!r}" if ending == "failed" else "",
    }


def parse_arguments() -> argparse.Namespace:
    names = [operation.name for operation in OPERATIONS]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--shapes", nargs="+", choices=SHAPES, default=[*SHAPES])
    add("--operations", nargs="+", default=["*"], help=f"names or patterns: {', '.join(names)}")
    add("--everywhere", action="store_true", help="run each operation on every chosen shape")
    add("--most-rows", type=int, default=sys.maxsize, help="shrink the tables, for a quick trial")
    add("--limit", type=float, default=20, help="seconds for a process; training gets five times")
    add("--peer-seconds", type=float, default=10, help="when CatBoost stops growing trees")
    add("--folder", type=Path, default=Path(tempfile.gettempdir(), "timing-tables"))
    add("--out", type=Path, default=RESULTS_FOLDER / "timing.jsonl")
    add("--report", type=Path, nargs="+", help="only print these files of results, merged")
    given = parser.parse_args()
    for pattern in given.operations:
        if not any(fnmatch(name, pattern) for name in names):
            parser.error(f"no operation matches {pattern!r}; choose from {', '.join(names)}")
    return given


def main() -> None:
    given, start = parse_arguments(), time.perf_counter()
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    os.environ.pop("NEUROTAB_TOKEN", None)
    for shape in () if given.report else given.shapes:
        for record in time_shape(shape, given):
            append_record(given.out, record)
            print(
                f"{time.perf_counter() - start:4.0f} s  {shape} {record['operation']}:",
                f"{record['seconds']:.1f} s {record['ending']} {record['error']}".rstrip(),
                file=sys.stderr,
            )
    paths = given.report or [given.out] * given.out.exists()
    print(report([record for path in paths for record in read_records(path)]))


if __name__ == "__main__":
    main()
