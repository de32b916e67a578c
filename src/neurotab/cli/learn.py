"""The commands `train`, `tune` and `retrain`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from typer import Exit, Option

import neurotab
from neurotab.base.errors import OptionError
from neurotab.cli.arguments import (
    AsJson,
    AsOf,
    Cluster,
    DataPaths,
    Encoding,
    Join,
    ModelPath,
    Report,
    Sheet,
    check_destination,
    check_order,
    reads_databases,
    share_option,
    split_pair,
)
from neurotab.cli.console import (
    collecting_notes,
    new_page,
    print_json,
    print_page,
    save_report,
    showing_progress,
    tell,
)

Device = Annotated[Literal["auto", "cpu", "gpu"], Option(help="Where to train.")]


def _column(purpose: str) -> Any:
    return Option(metavar="COL", help=purpose)


@dataclass(kw_only=True, eq=False, repr=False)
class Train:
    """Learn to predict a column, and say how good the model is.

    By default each row is scored by the networks that did not train on it. With --per, DATA is a
    log, and the target is `inactive`, a number column to add up, COL=VALUE or a column of --join.

    \b
    Examples:
      neurotab train customers.csv --target Exited -o churn.ntab
      neurotab train q1.csv q2.csv q3.xlsx --target Exited -o churn.ntab
      neurotab train sales.xlsx --target Units --time Date --ignore Notes -o sales.ntab
      neurotab train customers.csv --target Exited --recipe churn-adam -o small.ntab
      neurotab train orders.csv --per id --time date --horizon 90d --target inactive -o churn.ntab
      neurotab train postgresql://host/shop --table customers --target Exited -o churn.ntab
    """

    data: DataPaths
    target: Annotated[str, _column("The column to predict.")]
    output: Annotated[str, Option("-o", "--output", metavar="MODEL", help="The file to save.")]
    ignore: Annotated[list[str] | None, _column("Leave a column out. Repeatable.")] = None
    kind: Annotated[
        list[str] | None,
        Option(
            metavar="COL=KIND", help="Read a column as number, category, date or text. Repeatable."
        ),
    ] = None
    missing: Annotated[
        list[str] | None,
        Option(metavar="COL=VALUE", help='A value that means "not measured". Repeatable.'),
    ] = None
    task: Annotated[
        Literal["binary", "multiclass", "regression"] | None,
        Option(help="Overrule the task that the target suggests."),
    ] = None
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="Which of two classes is being looked for.")
    ] = None
    test: Annotated[
        str | None, Option(metavar="FILE", help="Score on this table, which training never sees.")
    ] = None
    test_size: Annotated[
        float | None,
        share_option("Score on this share of the rows, such as 0.2, kept apart."),
    ] = None
    group: Annotated[str | None, _column("Keep rows that share its value on one side.")] = None
    time: Annotated[
        str | None, _column("Score the latest rows from the earlier ones; `none` never does.")
    ] = None
    weight: Annotated[str | None, _column("How much each row counts.")] = None
    per: Annotated[
        str | None, _column("Learn from a log of events: whose each is. It needs --time.")
    ] = None
    horizon: Annotated[
        str | None, Option(metavar="LENGTH", help="For a log, how far ahead to predict: 90d, 13w.")
    ] = None
    active: Annotated[
        str | None,
        Option(metavar="LENGTH", help="Count subjects with an event this recent (two horizons)."),
    ] = None
    as_of: AsOf = None
    join: Join = None
    increasing: Annotated[
        list[str] | None, _column("Guarantee that more of it never lowers the score. Repeatable.")
    ] = None
    decreasing: Annotated[
        list[str] | None, _column("Guarantee that more of it never raises the score. Repeatable.")
    ] = None
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same model.")] = 0
    effort: Annotated[
        Literal["fast", "normal", "best"], Option(help="Trade time for accuracy.")
    ] = "normal"
    recipe: Annotated[
        str | None,
        Option(metavar="NAME|FILE", help="Train one network of this design; see `recipe`."),
    ] = None
    compact: Annotated[
        bool | None,
        Option(
            "--compact/--no-compact",
            help="Always, or never, distil the model into one small, fast network. "
            "By default it is distilled if that raises its loss by under 0.3%.",
            show_default=False,
        ),
    ] = None
    challengers: Annotated[
        bool, Option("--challengers", help="Put a linear model and boosted trees to the same test.")
    ] = False
    device: Device = "auto"
    cluster: Cluster = None
    encoding: Encoding = "utf-8"
    sheet: Sheet = None
    report: Report = None
    as_json: AsJson = False
    selection: dict[str, Any]  # what `reads_databases` adds

    def run(self) -> None:
        """Train, save and show the model."""
        options = self._checked_options()
        # The summary shows the findings.
        with showing_progress("Starting") as progress, collecting_notes():
            model = neurotab.train(self.data, **options, progress=progress)
        notes = self._save(model)
        if self.as_json:
            from neurotab.report.facts import summary_facts

            print_json(summary_facts(model.trained))
        else:
            from neurotab.report.terminal.summary import show_summary

            show_summary(page := new_page(), model.trained, saved_as=self.output)
            print_page(page)
        tell(notes)
        save_report(self.report, model.trained, self.output)

    def _save(self, model: "neurotab.Model") -> list[str]:
        with collecting_notes() as notes:
            model.save(self.output)
        return notes

    @property
    def _input_files(self) -> list[str | None]:
        """The files that no output may replace."""
        return [
            *self.data,
            self.test,
            self.join,
            self.recipe if self.recipe and "." in self.recipe else None,
        ]

    def _checked_options(self) -> dict[str, Any]:
        """Check the files to write, and return the other flags as the Python verb takes them."""
        check_destination(self.output, *self._input_files, sort="a model")
        if self.report is not None:
            from neurotab.report.save import check_report

            check_report(self.report, self.output, *self._input_files)
        own = ("data", "output", "report", "as_json", "selection")
        return {name: value for name, value in vars(self).items() if name not in own} | {
            **self.selection,
            "ignore": self.ignore or (),
            "increasing": self.increasing or (),
            "decreasing": self.decreasing or (),
            "kind": _kinds(self.kind or []),
            "missing": _markers(self.missing or []),
        }


@dataclass(kw_only=True, eq=False, repr=False)
class Tune(Train):
    """Search network designs, and blend the best with the default model.

    The best design is also saved as a recipe beside the model. A --recipe is one more starting
    point. If the search is killed, the same command resumes it.

    \b
    Examples:
      neurotab tune customers.csv --target Exited -o churn.ntab
      neurotab tune customers.csv --target Exited --minutes 10 -o churn.ntab
    """

    minutes: Annotated[
        float | None,
        Option(metavar="N", help="About how long to take in all: 2, unless --trials is given."),
    ] = None
    trials: Annotated[int | None, Option(metavar="N", help="How many designs to try.")] = None

    def run(self) -> None:
        """Search, and save and show the model and its best design."""
        options, output = self._checked_options(), self.output
        recipe_file = f"{output.removesuffix('.ntab')}.recipe.toml"
        check_destination(recipe_file, *self._input_files, sort="a recipe")
        with showing_progress("Starting") as progress, collecting_notes():
            journal = f"{output}.search"
            model = neurotab.tune(self.data, **options, journal=journal, progress=progress)
            notes = self._save(model)
            model.save_recipe(recipe_file)
            model.remove_journal()
        if self.as_json:
            from neurotab.report.facts import summary_facts

            search = model.leaderboard.to_dict() | {"recipe_file": recipe_file}
            print_json(summary_facts(model.trained) | {"search": search})
        else:
            from neurotab.report.terminal.sections import show_sections
            from neurotab.report.terminal.summary import show_summary
            from neurotab.report.tuning import search_sections

            show_sections(page := new_page(), search_sections(model.leaderboard))
            show_summary(page, model.trained, saved_as=output)
            page.say(f"The best single design is in {recipe_file}, to edit and give to --recipe.")
            print_page(page)
        tell(notes)
        save_report(self.report, model.trained, output, search=model.leaderboard)


def _as_command(flags: type[Train]) -> Callable[..., None]:
    """Typer takes a function, and reads the command's options from its signature."""

    def command(**given: Any) -> None:
        own = {flag.name: given.pop(flag.name) for flag in parameters if flag.name in given}
        flags(**own, selection=given).run()

    # Its help lists the flags that are needed, then those that `train` lacks, then the rest.
    parameters = sorted(
        (flag for flag in inspect.signature(flags).parameters.values() if flag.name != "selection"),
        key=lambda flag: (flag.default is not flag.empty, flag.name in Train.__annotations__),
    )
    command.__name__, command.__doc__ = flags.__name__.lower(), flags.__doc__
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return reads_databases(command)


train, tune = _as_command(Train), _as_command(Tune)


@reads_databases
def retrain(
    model: ModelPath,
    data: DataPaths,
    output: Annotated[
        str, Option("-o", "--output", metavar="MODEL", help="The file to save. It may be MODEL.")
    ],
    force: Annotated[
        bool, Option("--force", help="Save the new model even if it is clearly worse.")
    ] = False,
    test: Annotated[
        str | None, Option(metavar="FILE", help="Score, and compare the two models, on this table.")
    ] = None,
    join: Join = None,
    as_of: AsOf = None,
    device: Device = "auto",
    cluster: Cluster = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    report: Report = None,
    as_json: AsJson = False,
    **selection: Any,
) -> None:
    """Train a model again on newer rows, with the same choices.

    The options, the columns and the design are repeated, and the cut-off is worked out again.
    DATA is all that the new model learns from, so give the old files as well as the new.

    If the new model is clearly worse, or the new rows look spoilt, it exits 1 and writes nothing.

    \b
    Examples:
      neurotab retrain churn.ntab q1.csv q2.csv -o churn.ntab
      neurotab retrain churn.ntab all.parquet -o next.ntab --report next.html
    """
    from neurotab.report.facts import summary_facts
    from neurotab.report.replacement import replacement_sections
    from neurotab.report.save import check_report
    from neurotab.report.terminal.sections import show_sections
    from neurotab.report.terminal.summary import show_summary

    for each in data:
        check_order(model, each)
    check_destination(output, *data, test, join, sort="a model")
    check_report(report, model, output, *data, test, join)
    # The view shows the findings and the notes.
    with showing_progress("Starting") as progress, collecting_notes():
        new = neurotab.retrain(
            model,
            data,
            force=True,
            test=test,
            join=join,
            as_of=as_of,
            device=device,
            cluster=cluster,
            encoding=encoding,
            sheet=sheet,
            progress=progress,
            **selection,
        )
    found = new.replacement
    is_saved = force or not found.is_worse
    with collecting_notes() as notes:
        if is_saved:
            new.save(output)
    if as_json:
        outcome = {"verdict": found.verdict, "saved": is_saved, "retrain": found.to_dict()}
        print_json(summary_facts(new.trained) | outcome)
    else:
        page = new_page()
        if is_saved:
            show_summary(page, new.trained)
        show_sections(page, replacement_sections(found))
        page.gap()
        if is_saved:
            page.say(f"Saved as {output}{', because of --force' * found.is_worse}.")
        else:
            page.say("Nothing was written. If these rows are right, add --force.")
        print_page(page)
    tell(notes)
    if not is_saved:
        raise Exit(1)
    save_report(report, new.trained, output, replacement=found)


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
