"""Time the five classic recipes beside Keras and scikit-learn, and compare their test scores.

Every tool runs as a whole script in a new process, on the CPU, on the tutorials' split. A fit's
time includes building and compiling the network, but no imports.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from benchmarks.records import RESULTS_FOLDER, append_record, markdown, shown
from benchmarks.scripts.tutorials import TUTORIALS

SCRIPTS = {
    "neurotab": ["benchmarks.scripts.with_neurotab"],
    "keras-tensorflow": ["benchmarks.scripts.with_keras", "--backend", "tensorflow"],
    "keras-jax": ["benchmarks.scripts.with_keras", "--backend", "jax"],
    "sklearn-mlp": ["benchmarks.scripts.with_sklearn"],
}
SEEDS = (0, 1, 2, 3, 4)
# The tutorials' own script would take minutes for each seed, and trains the same network.
SEEDED_TOOLS = ("neurotab", "keras-jax")
NEUROTAB = Path(sysconfig.get_path("scripts")) / "neurotab"


@dataclass(frozen=True)
class Job:
    recipe: str
    tool: str
    data: Path
    epochs: int | None
    scratch: Path  # holds the compile cache, which starts empty


def run(job: Job, *command: object) -> tuple[str, float]:
    """Return what a command printed, and its wall time."""
    environment = os.environ | {"XDG_CACHE_HOME": str(job.scratch), "JAX_PLATFORMS": "cpu"}
    for name in ("JAX_COMPILATION_CACHE_DIR", "PYTHONDONTWRITEBYTECODE"):
        environment.pop(name, None)
    start = time.perf_counter()
    result = subprocess.run(
        list(map(str, command)), env=environment, capture_output=True, text=True, check=True
    )
    return result.stdout, time.perf_counter() - start


def recipe_for(job: Job) -> str:
    """Return the recipe's name, or the path of a copy that has fewer epochs."""
    if job.epochs is None:
        return job.recipe
    text, _ = run(job, NEUROTAB, "recipe", job.recipe)
    text, changes = re.subn(r"(?m)^epochs = \d+", f"epochs = {job.epochs}", text)
    if changes != 1:
        raise ValueError(f"the recipe {job.recipe} does not set its epochs once")
    copy = job.scratch / "recipe.toml"
    copy.write_text(text, encoding="utf-8")
    return str(copy)


def run_script(job: Job, seeds: tuple[int, ...]) -> tuple[list[dict], float]:
    """Return the result of each fit, and the whole script's time."""
    options = ["--seeds", *seeds]
    if job.epochs:
        options += ["--epochs", job.epochs]
        options += ["--recipe-file", recipe_for(job)] if job.tool == "neurotab" else []
    output, seconds = run(
        job, sys.executable, "-m", *SCRIPTS[job.tool], job.recipe, job.data, *options
    )
    return [json.loads(line) for line in output.splitlines() if line.startswith('{"seed"')], seconds


def run_command(job: Job) -> float:
    """Return the time of the whole `neurotab train` command."""
    tutorial = TUTORIALS[job.recipe]
    options = ["--target", tutorial.target, "--recipe", recipe_for(job)]
    options += [f"--ignore={column}" for column in tutorial.ignore]
    model = job.scratch / "model.ntab"
    return run(job, NEUROTAB, "train", job.data / tutorial.file, *options, "-o", model)[1]


def measure(job: Job, parts: list[str]) -> Iterator[dict]:
    if "speed" in parts and job.tool == "neurotab":
        (cold, compiled), _ = run_script(job, (0, 0))
        first, second = run_command(job), run_command(job)
        yield cold | {"compiled_s": compiled["fit_s"], "first_s": first, "whole_s": second}
    elif "speed" in parts:
        (fit,), seconds = run_script(job, (0,))
        yield fit | {"whole_s": seconds}
    if "scores" in parts and job.tool in SEEDED_TOOLS:
        yield {"scores": [fit["score"] for fit in run_script(job, SEEDS)[0]]}


def speed_tables(records: list[dict]) -> Iterator[str]:
    columns = ["fit_s", "compiled_s", "first_s", "whole_s", "score"]
    timed = pd.DataFrame(records).set_index(["recipe", "tool"]).reindex(columns=columns)
    templates = ["{:.3f}", "{:.3f}", "{:.2f}", "{:.2f}", "{:.4f}"]
    header = ["Recipe", "Tool", "Fit (s)", "Fit, once compiled (s)", "First command (s)"]
    yield markdown(
        [*header, "Whole script or second command (s)", "Test score"],
        ([*key, *map(shown, row, templates)] for key, row in timed.iterrows()),
    )
    ratios = []
    for (recipe, tool), peer in timed.iterrows():
        if tool != "neurotab" and (recipe, "neurotab") in timed.index:
            ours = timed.loc[recipe, "neurotab"]
            times = (
                peer.fit_s / ours.fit_s,
                peer.fit_s / ours.compiled_s,
                peer.whole_s / ours.whole_s,
            )
            ratios.append([recipe, tool, *(f"{ratio:.1f}x" for ratio in times)])
    if ratios:
        header = ["Recipe", "neurotab is faster than", "Fit", "Fit, once compiled", "Whole"]
        yield markdown(header, ratios)


def scores_table(records: list[dict]) -> str:
    rows = [
        [
            record["recipe"],
            record["tool"],
            TUTORIALS[record["recipe"]].metric,
            f"{statistics.mean(record['scores']):.4f}",
            ", ".join(f"{score:.4f}" for score in record["scores"]),
        ]
        for record in records
    ]
    return markdown(["Recipe", "Tool", "Metric", "Mean", "Seeds 0 to 4"], rows)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="the folder of tables")
    add("--recipes", nargs="+", choices=TUTORIALS, default=list(TUTORIALS))
    add("--tools", nargs="+", choices=SCRIPTS, default=list(SCRIPTS))
    add("--parts", nargs="+", choices=["speed", "scores"], default=["speed", "scores"])
    add("--epochs", type=int, help="fewer than the recipes', for a quick check")
    add("--out", type=Path, default=RESULTS_FOLDER / "recipes.jsonl", help="file to append to")
    options = parser.parse_args()
    for recipe in options.recipes:
        if not (path := options.data / TUTORIALS[recipe].file).is_file():
            parser.error(f"there is no file {path}")
    return options


def main() -> None:
    options = parse_arguments()
    records, failures = [], 0
    for recipe in options.recipes:
        epochs = options.epochs or TUTORIALS[recipe].epochs
        for tool in options.tools:
            with tempfile.TemporaryDirectory() as scratch:
                job = Job(recipe, tool, options.data, options.epochs, Path(scratch))
                try:
                    for result in measure(job, options.parts):
                        records.append({"recipe": recipe, "tool": tool, "epochs": epochs} | result)
                        append_record(options.out, records[-1])
                        print(records[-1], file=sys.stderr)
                except subprocess.CalledProcessError as error:
                    failures += 1
                    print(f"{recipe}, {tool} failed:\n{error.stderr}", file=sys.stderr)
    if timed := [record for record in records if "fit_s" in record]:
        print(*speed_tables(timed), sep="\n\n", end="\n\n")
    if seeded := [record for record in records if "scores" in record]:
        print(scores_table(seeded))
    if failures:
        sys.exit(f"Failed runs, which are left out of the tables: {failures}.")


if __name__ == "__main__":
    main()
