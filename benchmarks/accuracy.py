"""Compare neurotab's loss, speed, memory and size with its peers', on the same splits.

Every fit runs alone in a new process, with an empty compile cache. Imports are not timed. The fits
of `neurotab-cached` come last, and each has what `neurotab-normal` compiled for the other tables.
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks.measuring import measure_in_fork, new_worker
from benchmarks.records import RESULTS_FOLDER, append_record, read_records
from benchmarks.summary import report
from benchmarks.synthetic import synthetic_tables
from benchmarks.tables import BenchmarkTable, chosen_tables, only
from benchmarks.tools import TOOLS, Trial

CACHED, FILLS_CACHE = "neurotab-cached", "neurotab-normal"
USUAL_TOOLS = [tool for tool in TOOLS if tool != "tabm" and not tool.startswith("autogluon")]


def cache_for(tool: str, table: BenchmarkTable, seed: int, root: Path) -> Path:
    own = root / tool / table.name / str(seed)
    for other in (root / FILLS_CACHE).glob("*/0") if tool == CACHED else ():
        if other.parent.name != table.name:
            shutil.copytree(other, own, dirs_exist_ok=True)
    return own


def measure_all(
    tables: list[BenchmarkTable], tools: list[str], device: str, models: Path | None = None
) -> Iterator[dict]:
    """Yield a record per fit. Tools take turns, so that a slow spell falls on them all."""
    with ExitStack() as stack:
        libraries = {TOOLS[tool].imports for tool in tools}
        workers = {imports: stack.enter_context(new_worker()) for imports in libraries}
        caches = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        fits = [(table, seed, tool) for table in tables for seed in table.seeds for tool in tools]
        for table, seed, tool in sorted(fits, key=lambda fit: fit[2] == CACHED):
            own_device = device if TOOLS[tool].uses_gpu else "cpu"
            trial = Trial(table, seed, own_device, cache=cache_for(tool, table, seed, caches))
            record = {"peer": tool, "file": table.name, "seed": seed, "device": trial.device}
            job = workers[TOOLS[tool].imports].submit(measure_in_fork, tool, trial, models)
            # One failure should not cost the hours of fits that come after it.
            error = job.exception()
            yield record | (
                {"error": f"{error!r}{error.__cause__ or ''}"} if error else job.result()
            )


def reused_records(paths: list[Path], tables: list[BenchmarkTable], tools: list[str]) -> list[dict]:
    names = {table.name for table in tables}
    return [
        record | {"reused": True}
        for path in paths
        for record in read_records(path)
        if record["file"] in names and record["peer"] not in tools
    ]


def parse_arguments() -> tuple[argparse.Namespace, list[BenchmarkTable]]:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, nargs="*", help="folders of tables, each with its manifest.json")
    add(
        "--tools",
        nargs="+",
        choices=TOOLS,
        help="default: all but AutoGluon, and tabm only on a GPU",
    )
    add("--tables", nargs="+", metavar="NAME", help="file names, or synthetic tables or families")
    add("--synthetic", action="store_true", help="use the generated tables, not the folder's")
    add("--reuse", type=Path, nargs="+", default=[], metavar="FILE", help="other tools' losses")
    add("--models", type=Path, metavar="FOLDER", help="keep the models, for the other benchmarks")
    add("--device", choices=["cpu", "cuda"], default="cpu", help="where the networks train")
    add("--out", type=Path, default=RESULTS_FOLDER / "accuracy.jsonl", help="file to append to")
    options = parser.parse_args()

    if options.tools is None:
        options.tools = USUAL_TOOLS + ["tabm"] * (options.device == "cuda")
    if absent := [path for path in options.reuse if not path.is_file()]:
        parser.error(f"there is no file {absent[0]}")
    if CACHED in options.tools and FILLS_CACHE not in options.tools:
        parser.error(f"{CACHED} needs {FILLS_CACHE}, which fills its cache")
    if options.synthetic:
        return options, only(parser, synthetic_tables(), options.tables)
    if not options.data:
        parser.error("give a folder that holds manifest.json, or --synthetic")
    return options, chosen_tables(parser, options.data, options.tables)


def main() -> None:
    options, tables = parse_arguments()
    records = reused_records(options.reuse, tables, options.tools)
    for record in records:
        append_record(options.out, record)
    failures = 0
    for record in measure_all(
        tables, options.tools, options.device, options.models and options.models.resolve()
    ):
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
