"""The command `train`."""

import warnings
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from typer import Option

from neurotab.base.errors import OptionError
from neurotab.interfaces.cli.options import (
    AsJson,
    Cluster,
    DataPath,
    Encoding,
    Report,
    Sheet,
    check_destination,
    share_option,
    split_pair,
)
from neurotab.interfaces.cli.reporting import check_report, save_report
from neurotab.interfaces.cli.terminal import new_page, print_json, print_page, showing_progress

_ONLY_OF_THE_COMMAND = ("output", "report", "as_json")


def _column(purpose: str) -> Any:
    return Option(metavar="COL", help=purpose)


def train(
    data: DataPath,
    target: Annotated[str, _column("The column to predict.")],
    output: Annotated[str, Option("-o", "--output", metavar="MODEL", help="The file to save.")],
    ignore: Annotated[list[str] | None, _column("Leave a column out. Repeatable.")] = None,
    kind: Annotated[
        list[str] | None,
        Option(metavar="COL=KIND", help="Read a column as number, category or date. Repeatable."),
    ] = None,
    missing: Annotated[
        list[str] | None,
        Option(metavar="COL=VALUE", help='A value that means "not measured". Repeatable.'),
    ] = None,
    task: Annotated[
        Literal["binary", "multiclass", "regression"] | None,
        Option(help="Overrule the task that the target suggests."),
    ] = None,
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="Which of two classes is being looked for.")
    ] = None,
    test: Annotated[
        str | None, Option(metavar="FILE", help="Score on this table, which training never sees.")
    ] = None,
    test_size: Annotated[
        float | None,
        share_option("Score on this share of the rows, such as 0.2, kept apart."),
    ] = None,
    group: Annotated[str | None, _column("Keep rows that share its value on one side.")] = None,
    time: Annotated[str | None, _column("Score the latest rows from the earlier ones.")] = None,
    weight: Annotated[str | None, _column("How much each row counts.")] = None,
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same model.")] = 0,
    effort: Annotated[
        Literal["fast", "normal", "best"], Option(help="Trade time for accuracy.")
    ] = "normal",
    recipe: Annotated[
        str | None,
        Option(metavar="NAME|FILE", help="Train one network of this design; see `recipe`."),
    ] = None,
    compact: Annotated[
        bool, Option("--compact", help="Distil the model into one small, fast network.")
    ] = False,
    device: Annotated[Literal["auto", "cpu", "gpu"], Option(help="Where to train.")] = "auto",
    cluster: Cluster = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    report: Report = None,
    as_json: AsJson = False,
) -> None:
    """Learn to predict a column, and say how good the model is.

    By default each row is scored by the networks that did not train on it.

    \b
    Examples:
      neurotab train customers.csv --target Exited -o churn.ntab
      neurotab train sales.xlsx --target Units --time Date --ignore Notes -o sales.ntab
      neurotab train customers.csv --target Exited --recipe churn-adam -o small.ntab
    """
    arguments = checked_arguments(locals())
    with showing_progress("Starting") as progress, warnings.catch_warnings():
        import neurotab

        # The summary shows the findings.
        warnings.simplefilter("ignore", neurotab.DataWarning)
        model = neurotab.train(**arguments, progress=progress)
        model.save(output)
    if as_json:
        from neurotab.report.facts import summary_facts

        print_json(summary_facts(model.trained))
    else:
        from neurotab.report.summary import show_summary

        show_summary(page := new_page(), model.trained, saved_as=output)
        print_page(page)
    save_report(report, model.trained)


def checked_arguments(given: Mapping[str, Any]) -> dict[str, Any]:
    """The command's options, by name, as `neurotab.train` takes them. `tune` shares them."""
    check_destination(given["output"], *input_files(given))
    check_report(given["report"], given["output"], *input_files(given))
    return {name: value for name, value in given.items() if name not in _ONLY_OF_THE_COMMAND} | {
        "ignore": given["ignore"] or (),
        "kind": _kinds(given["kind"] or []),
        "missing": _markers(given["missing"] or []),
    }


def input_files(given: Mapping[str, Any]) -> list[str | None]:
    """The files that no output may replace."""
    recipe = given["recipe"]
    return [given["data"], given["test"], recipe if recipe and "." in recipe else None]


def _kinds(pairs: list[str]) -> dict[str, Any]:
    kinds: dict[str, str] = {}
    for pair in pairs:
        # No kind holds an `=`, so the last one divides the pair.
        name, kind = split_pair("--kind", pair, [pair.rpartition("=")[0].strip()])
        if kinds.setdefault(name, kind.strip()) != kind.strip():
            raise OptionError(f"--kind gives {name!r} two kinds. Keep one.")
    return kinds


def _markers(pairs: list[str]) -> dict[str, list[str]]:
    markers: dict[str, list[str]] = {}
    for pair in pairs:
        name, value = split_pair("--missing", pair)
        markers.setdefault(name, []).append(value)
    return markers
