"""Compare neurotab's loss, speed, memory and size with its peers', on the same splits.

Every fit runs alone in a new process, with an empty compile cache. Imports are not timed.
"""

import argparse
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks.measuring import measure_in_fork, new_worker
from benchmarks.records import RESULTS_FOLDER, append_record, read_records
from benchmarks.summary import report
from benchmarks.synthetic import synthetic_tables
from benchmarks.tables import BenchmarkTable, real_tables
from benchmarks.tools import TOOLS, Trial


def measure_all(tables: list[BenchmarkTable], tools: list[str], device: str) -> Iterator[dict]:
    """Yield a record per fit. Tools take turns, so that a slow spell falls on them all."""
    with ExitStack() as stack:
        libraries = {TOOLS[tool].imports for tool in tools}
        workers = {imports: stack.enter_context(new_worker()) for imports in libraries}
        fits = [(table, seed, tool) for table in tables for seed in table.seeds for tool in tools]
        for table, seed, tool in fits:
            trial = Trial(table, seed, device if TOOLS[tool].uses_gpu else "cpu")
            record = {"peer": tool, "file": table.name, "seed": seed, "device": trial.device}
            job = workers[TOOLS[tool].imports].submit(measure_in_fork, tool, trial)
            # One failure should not cost the hours of fits that come after it.
            error = job.exception()
            yield record | (
                {"error": f"{error!r}{error.__cause__ or ''}"} if error else job.result()
            )


def reused_records(path: Path, tables: list[BenchmarkTable], tools: list[str]) -> list[dict]:
    names = {table.name for table in tables}
    return [
        record | {"reused": True}
        for record in read_records(path)
        if record["file"] in names and record["peer"] not in tools
    ]


def parse_arguments() -> tuple[argparse.Namespace, list[BenchmarkTable]]:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, nargs="?", help="the folder of tables, with its manifest.json")
    add("--tools", nargs="+", choices=TOOLS, help="default: all, but tabm only on a GPU")
    add("--tables", nargs="+", metavar="NAME", help="file names, or synthetic tables or families")
    add("--synthetic", action="store_true", help="use the generated tables, not the folder's")
    add("--reuse", type=Path, metavar="FILE", help="take the losses of other tools from this file")
    add("--device", choices=["cpu", "cuda"], default="cpu", help="where the networks train")
    add("--out", type=Path, default=RESULTS_FOLDER / "accuracy.jsonl", help="file to append to")
    options = parser.parse_args()

    if options.tools is None:
        options.tools = [tool for tool in TOOLS if tool != "tabm" or options.device == "cuda"]
    if options.reuse and not options.reuse.is_file():
        parser.error(f"there is no file {options.reuse}")
    if not (options.synthetic or (options.data and (options.data / "manifest.json").is_file())):
        parser.error("give a folder that holds manifest.json, or --synthetic")
    tables = synthetic_tables() if options.synthetic else real_tables(options.data)
    if options.tables:
        known = {name for table in tables for name in (table.name, table.family)}
        if unknown := set(options.tables) - known:
            parser.error(f"unknown tables {sorted(unknown)}; choose from {sorted(known)}")
        tables = [table for table in tables if {table.name, table.family} & set(options.tables)]
    return options, tables


def main() -> None:
    options, tables = parse_arguments()
    records = reused_records(options.reuse, tables, options.tools) if options.reuse else []
    for record in records:
        append_record(options.out, record)
    failures = 0
    for record in measure_all(tables, options.tools, options.device):
        outcome = record.get("error") or "loss {loss:.5g} in {fit_s:.2f} s".format(**record)
        print("{file}, seed {seed}, {peer}:".format(**record), outcome, file=sys.stderr)
        if "error" in record:
            failures += 1
        else:
            append_record(options.out, record)
            records.append(record)
    if records:
        print(report(records, options.out.with_suffix(".png")))
    if failures:
        sys.exit(f"Failed fits, which are left out of the tables: {failures}.")


if __name__ == "__main__":
    main()
