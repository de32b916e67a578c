"""The verb `train`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from neurotab.base.errors import OptionError
from neurotab.base.files import PathLike
from neurotab.base.progress import Progress, silent
from neurotab.engine.job import Device
from neurotab.interfaces.cluster import ClusterLike, connect
from neurotab.interfaces.model import Model
from neurotab.interfaces.notes import warn
from neurotab.interfaces.reporting import check_report, report_or_note
from neurotab.network.library import load_recipe
from neurotab.network.recipe import Recipe
from neurotab.table import Data, Kind, Task
from neurotab.table.inference import as_markers
from neurotab.training.options import Effort, Options


def train(
    data: Data,
    *,
    target: str,
    ignore: str | Sequence[str] = (),
    kind: Mapping[str, Kind] | None = None,
    missing: Mapping[str, str | float | Sequence[str | float]] | None = None,
    task: Task | None = None,
    positive: str | float | None = None,
    test: Data | None = None,
    test_size: float | None = None,
    group: str | None = None,
    time: str | None = None,
    weight: str | None = None,
    seed: int = 0,
    effort: Effort = "normal",
    recipe: Recipe | PathLike | None = None,
    compact: bool = False,
    device: Device = "auto",
    cluster: ClusterLike = None,
    report: PathLike | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    progress: Progress = silent,
) -> Model:
    """Learn to predict one column of a table from the others.

    Args:
        data: A path (CSV, Excel, Parquet or JSON), a pandas or Polars frame, or a list of dicts.
        target: The column to predict.
        ignore: Columns to leave out.
        kind: What some columns hold, such as `{"Postcode": "category"}`. The kinds are `number`,
            `category`, `date` and `unused`. Others are recognised from their cells.
        missing: Values that stand for "not measured", such as `{"Glucose": 0}`.
        task: `binary`, `multiclass` or `regression`. By default it follows from the target.
        positive: Which of two classes is being looked for. By default it is 1, true or yes, or
            else the rarer class.
        test: A second table to score the model on. Training never sees it.
        test_size: The share of the rows to keep out of training and score the model on. With
            neither this nor `test`, each row is scored by the networks that did not train on it.
        group: A column, such as a customer's id, whose rows stay on one side of every split.
        time: A column of numbers or dates. The latest rows are scored from the earlier ones.
        weight: A column that says how much each row counts, in training and in the scores.
        seed: The same data, seed and machine give the same model.
        effort: `fast`, `normal` or `best`.
        recipe: One network of your design in place of the default: a `Recipe`, the name of a
            shipped one, or a TOML file.
        compact: Distil the default model into one small network, which scores faster.
        device: `auto`, `cpu` or `gpu`.
        cluster: Train on Dask: a scheduler's address, or a `distributed.Client`.
        report: An HTML file to write. If that fails, you get a warning and still get the model.
        encoding: Of a text file.
        sheet: Of a workbook.
        progress: Called with the stage and the share of it that is done, from any thread.

    Raises:
        NeurotabError: The table or an option is unusable. The message says what to change.

    Warns:
        DataWarning: The checks found something, such as a column that gives the target away.
    """
    options = checked_options(locals())
    check_report(report, data, test, recipe)
    # These import JAX, which takes about a second.
    from neurotab.training.pipeline import train_model
    from neurotab.training.workers import Workers

    with connect(cluster) as executor:
        trained = train_model(data, options, Workers(device, progress, executor))
    warn([*(finding.message for finding in trained.findings), *report_or_note(report, trained)])
    return Model(trained)


def checked_options(given: Mapping[str, Any]) -> Options:
    """`train`'s arguments, by name, in the form that training takes."""
    for name, expected, example in (
        ("target", str, 'the name of a column, such as "Exited"'),
        ("kind", Mapping | None, 'a dict, such as {"Postcode": "category"}'),
        ("missing", Mapping | None, 'a dict, such as {"Glucose": 0}'),
        ("recipe", Recipe | str | os.PathLike | None, "a Recipe, a name or a path"),
        ("group", str | None, "the name of a column"),
        ("time", str | None, "the name of a column"),
        ("weight", str | None, "the name of a column"),
    ):
        if not isinstance(value := given[name], expected):
            raise OptionError(
                f"{name} takes {example}, not a value of type {type(value).__name__}."
            )
    ignore, recipe = given["ignore"], given["recipe"]
    converted: dict[str, Any] = {
        "ignore": [ignore] if isinstance(ignore, str) else list(ignore),
        "kind": dict(given["kind"] or {}),
        "missing": {name: as_markers(cells) for name, cells in (given["missing"] or {}).items()},
        "recipe": None if recipe is None else load_recipe(recipe),
    }
    named = {field.name: given[field.name] for field in fields(Options) if field.name in given}
    return Options(**named | converted)
