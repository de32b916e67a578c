"""The commands that put a model to a table: `predict`, `evaluate`, `compare` and so on."""

import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option

import neurotab
from neurotab.base.errors import OptionError
from neurotab.base.files import check_apart
from neurotab.base.urls import is_url
from neurotab.base.words import count
from neurotab.cli.arguments import (
    AsJson,
    AsOf,
    BadCells,
    Cluster,
    DataPath,
    Encoding,
    Join,
    ModelPath,
    OptionalDataPath,
    Report,
    Sheet,
    check_destination,
    check_order,
    count_option,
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

if TYPE_CHECKING:
    from neurotab.table import Table


@reads_databases
def predict(
    model: ModelPath,
    data: OptionalDataPath = None,
    output: Annotated[
        str,
        Option(
            "-o",
            "--output",
            metavar="FILE",
            help="A .csv, .xlsx, .parquet or .json file, or a database's URL. By default, CSV on "
            "standard output.",
            show_default=False,
        ),
    ] = "-",
    into: Annotated[
        str | None,
        Option(metavar="NAME", help="The table to write, all or nothing, where -o is a URL."),
    ] = None,
    cells: Annotated[
        list[str] | None,
        Option("--set", metavar="COL=VALUE", help="Score one row, with one --set for each column."),
    ] = None,
    explain: Annotated[int, count_option("Add each row's N strongest reasons.")] = 0,
    adverse: Annotated[
        bool,
        Option("--adverse", help="Give only reasons that count against a row: 4, or --explain N."),
    ] = False,
    adverse_outcome: Annotated[
        list[str] | None,
        Option(
            metavar="OUTCOME",
            help="The bad outcome for --adverse: a class (repeat it for several), or high or low "
            "for a number. By default, the positive class or high.",
        ),
    ] = None,
    top: Annotated[
        int | None, count_option("Keep the N rows of highest risk or number, highest first.")
    ] = None,
    rank_by: Annotated[
        list[str] | None,
        Option(
            metavar="OUTCOME",
            help="What --top ranks by: a class (repeat it for several), or low for a number. "
            "By default, the positive class or high.",
        ),
    ] = None,
    per: Annotated[
        str | None,
        Option(
            metavar="COL",
            help="--top keeps the latest row of each subject. This names them, or none keeps all.",
        ),
    ] = None,
    time: Annotated[
        str | None,
        Option(metavar="COL", help="Says which row is the latest, or none for the table's order."),
    ] = None,
    value: Annotated[
        str | None,
        Option(metavar="COL", help="Weigh each risk by this column, as value_at_risk."),
    ] = None,
    interval: Annotated[
        float | None, share_option("Add a range that holds the true number this often.")
    ] = None,
    scores_only: Annotated[
        bool, Option("--scores-only", help="Leave out the input's columns.")
    ] = False,
    ids_only: Annotated[
        bool, Option("--ids-only", help="Keep only the input's columns that say whose a row is.")
    ] = False,
    keep: Annotated[
        list[str] | None, Option(metavar="COL", help="Keep only this input column. Repeatable.")
    ] = None,
    stamp: Annotated[
        bool, Option("--stamp", help="Add the model's id, date and table fingerprint to each row.")
    ] = False,
    join: Join = None,
    as_of: AsOf = None,
    bad_cells: BadCells = "stop",
    out_of_range: Annotated[
        Literal["stop", "score"],
        Option(help="What to do if most of a column lies outside training's range."),
    ] = "stop",
    cluster: Cluster = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    **selection: Any,
) -> None:
    """Score new rows.

    Every row comes back, in order, followed by its prediction and each class's probability.
    A log gives one row for each active subject, with the columns that were derived for it.
    --top with -o FILE.xlsx writes a call list: rank, who, risk and reasons, ready to hand on.

    \b
    Examples:
      neurotab predict churn.ntab new_customers.csv -o scored.csv
      neurotab predict churn.ntab --set Age=40 --set Geography=France --set Balance=
      neurotab predict churn.ntab customers.csv --top 500 --value Balance --explain 3
      neurotab predict loans.ntab applicants.csv --adverse --adverse-outcome refused
      neurotab predict prices.ntab houses.csv --interval 0.9
      neurotab predict churn.ntab orders.csv --top 300 --explain 3 -o calls.xlsx
      neurotab predict churn.ntab sqlite:///a.db --table orders -o sqlite:///a.db --into risk
    """
    if (data is None) == (not cells):
        raise OptionError(
            "Give a table or --set, not both. Each column takes a --set of its own."
            if cells
            else "Give a table to score (- reads standard input), or one row as --set COL=VALUE."
        )
    check_order(model, data)
    if output == "-":
        check_apart("/dev/stdout", model, data, join)
    elif not is_url(output):
        check_destination(output, model, data, join, sort="a table")
    loaded = neurotab.load(model)
    trained = loaded.trained
    # A bar would tangle with rows on the same terminal.
    is_hidden = output == "-" and sys.stdout.isatty()
    with showing_progress("Scoring", hidden=is_hidden) as progress, collecting_notes() as notes:
        written = loaded.write_predictions(
            _one_row(cells or [], [c.name for c in trained.schema.columns])
            if data is None
            else data,
            output,
            into=into,
            explain=explain,
            adverse=adverse,
            adverse_outcome=adverse_outcome or None,
            top=top,
            rank_by=rank_by or None,
            per=per,
            time=time,
            value=value,
            interval=interval,
            scores_only=scores_only,
            ids_only=ids_only,
            keep=keep or (),
            stamp=stamp,
            join=join,
            as_of=as_of,
            bad_cells=bad_cells,
            out_of_range=out_of_range,
            cluster=cluster,
            encoding=encoding,
            sheet=sheet,
            progress=progress,
            **selection,
        )
    tell(notes)
    is_call_list = top is not None and output.lower().endswith(".xlsx")  # which explains itself
    has_reasons = (explain or adverse or adverse_outcome) and not is_call_list
    if has_reasons and (background := trained.background):
        from neurotab.analysis.explain.adverse import Adverse
        from neurotab.report.wording import adverse_note, reasons_note

        bases = trained.predictor.predict(background.values).mean(axis=0)
        against = (
            Adverse.of(trained.target, adverse_outcome) if adverse or adverse_outcome else None
        )
        pooled = Adverse.of(trained.target, rank_by) if rank_by else against
        tell([reasons_note(trained.target, bases.tolist(), pooled.classes if pooled else ())])
        if against:
            tell([adverse_note(trained.target, against, is_default=not adverse_outcome)])
    if output != "-":
        tell([f"Wrote {count(written, 'row')} to {f'the table {into}' if into else output}."])


def _one_row(pairs: Sequence[str], known: Sequence[str]) -> "Table":
    from neurotab.table import read_table

    row: dict[str, str | None] = {}
    for pair in pairs:
        name, value = split_pair("--set", pair, known)
        if any(other.strip() in known for other in re.findall(",([^,=]+)=", value)):
            raise OptionError(f"{pair!r} sets several columns. Each takes a --set of its own.")
        if name in row:
            raise OptionError(f"--set gives {name!r} twice. It describes one row, so keep one.")
        row[name] = value or None
    return replace(read_table(row), name="The row from --set")


@reads_databases
def evaluate(
    model: ModelPath,
    data: DataPath,
    by: Annotated[
        list[str] | None,
        Option(
            metavar="COL",
            help="Also give the scores and fairness for each value or band of this column, which "
            "need not be an input. Age:25,40,60 sets the bands. It can be repeated.",
        ),
    ] = None,
    hold: Annotated[
        bool,
        Option("--hold", help="Exit 1 if the model has clearly fallen below its training score."),
    ] = False,
    interval: Annotated[
        float | None, share_option("Check that predict's ranges hold the true number this often.")
    ] = None,
    report: Report = None,
    join: Join = None,
    as_of: AsOf = None,
    bad_cells: BadCells = "stop",
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    as_json: AsJson = False,
    **selection: Any,
) -> None:
    """Measure a model on rows whose outcome is known.

    \b
    Examples:
      neurotab evaluate churn.ntab last_quarter.csv
      neurotab evaluate churn.ntab last_quarter.csv --by Geography --report quarter.html
      neurotab evaluate loans.ntab last_quarter.csv --by Sex --by Age:25,40,60
      neurotab evaluate prices.ntab last_month.csv --hold --interval 0.9
    """
    from neurotab.report.facts import assessment_facts
    from neurotab.report.save import check_report
    from neurotab.report.terminal.scores import show_assessment
    from neurotab.report.wording import caution

    check_order(model, data)
    check_report(report, model, data, join)
    loaded = neurotab.load(model)
    with showing_progress("Scoring") as progress, collecting_notes() as notes:
        result = loaded.evaluate(
            data,
            by=by,
            hold=hold,
            interval=interval,
            join=join,
            as_of=as_of,
            bad_cells=bad_cells,
            encoding=encoding,
            sheet=sheet,
            progress=progress,
            **selection,
        )
    # The view itself leads with the caution.
    trained, notes = loaded.trained, [note for note in notes if note != caution(result)]
    tell(notes)
    if as_json:
        print_json({**assessment_facts(trained, result), "notes": notes})
    else:
        show_assessment(page := new_page(), trained, result)
        print_page(page)
    save_report(report, trained, model, scored=result, notes=notes)
    if result.hold and result.hold.has_fallen:
        raise Exit(1)


@reads_databases
def compare(
    paths: Annotated[
        list[str],
        Argument(metavar="MODEL MODEL... DATA", help="The models, and a table with the outcome."),
    ],
    by: Annotated[
        list[str] | None,
        Option(
            metavar="COL",
            help="Also judge within each value of a column, or bands: Age:25,40,60. Repeatable.",
        ),
    ] = None,
    group: Annotated[
        str | None,
        Option(
            metavar="COL", help="Rows that share its value count as one. Else it is looked for."
        ),
    ] = None,
    new_rows: Annotated[
        bool,
        Option("--new-rows", help="Vouch that these rows happened after every model was trained."),
    ] = False,
    report: Report = None,
    join: Join = None,
    as_of: AsOf = None,
    bad_cells: BadCells = "stop",
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    as_json: AsJson = False,
    **selection: Any,
) -> None:
    """Say whether one model is better than another.

    Each is judged against those named before it, by log loss or RMSE on the same rows: better,
    worse or cannot tell. Rows that any of them trained on are left out.

    \b
    Examples:
      neurotab compare old.ntab new.ntab last_quarter.csv
      neurotab compare a.ntab b.ntab c.ntab last_quarter.csv --by Geography --report which.html
    """
    if len(paths) < 3 or paths[-1].lower().endswith(".ntab"):
        raise OptionError(
            "Give two models or more, and then the table: neurotab compare old.ntab new.ntab DATA"
        )
    with showing_progress("Reading") as progress, collecting_notes() as notes:
        found = neurotab.compare(
            *paths,
            by=by,
            group=group,
            new_rows=new_rows,
            report=report,
            join=join,
            as_of=as_of,
            bad_cells=bad_cells,
            encoding=encoding,
            sheet=sheet,
            progress=progress,
            **selection,
        )
    tell(notes)
    if as_json:
        print_json(found.to_dict() | {"notes": [*found.notes, *notes]})
    else:
        from neurotab.report.comparison import comparison_sections
        from neurotab.report.terminal.sections import show_sections

        show_sections(page := new_page(), comparison_sections(found))
        print_page(page)
    if report is not None:
        tell([f"Wrote the report to {report}."])


@reads_databases
def explain(
    model: ModelPath,
    data: OptionalDataPath = None,
    report: Report = None,
    join: Join = None,
    as_of: AsOf = None,
    bad_cells: BadCells = "stop",
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    as_json: AsJson = False,
    **selection: Any,
) -> None:
    """Show which columns drive the predictions, and how.

    Without DATA, it shows what training measured on held-out rows. DATA needs the target column.

    \b
    Examples:
      neurotab explain churn.ntab
      neurotab explain churn.ntab last_quarter.csv
    """
    from neurotab.report.save import check_report
    from neurotab.report.terminal.drivers import show_drivers

    check_order(model, data)
    check_report(report, model, data, join)
    loaded = neurotab.load(model)
    with showing_progress("Reading") as progress, collecting_notes() as notes:
        drivers = loaded.explain(
            data,
            join=join,
            as_of=as_of,
            bad_cells=bad_cells,
            encoding=encoding,
            sheet=sheet,
            progress=progress,
            **selection,
        )
    tell(notes)
    if as_json:
        print_json(drivers.to_dict())
    else:
        show_drivers(page := new_page(), drivers, loaded.trained)
        print_page(page)
    save_report(report, loaded.trained, model, drivers=drivers, notes=notes)


@reads_databases
def drift(
    model: ModelPath,
    data: DataPath,
    report: Report = None,
    join: Join = None,
    as_of: AsOf = None,
    bad_cells: BadCells = "stop",
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    as_json: AsJson = False,
    **selection: Any,
) -> None:
    """Check that new rows still look like the training rows.

    It compares each column, weighed by how much it matters, and also the model's scores and the
    share of rows that it flags. It exits 1 on serious drift, so that a scheduled job can act on it.

    \b
    Example:
      neurotab drift churn.ntab this_month.csv --report drift.html
    """
    from neurotab.report.monitoring import drift_sections
    from neurotab.report.save import check_report
    from neurotab.report.terminal.sections import show_sections

    check_order(model, data)
    check_report(report, model, data, join)
    loaded = neurotab.load(model)
    with showing_progress("Comparing") as progress, collecting_notes() as notes:
        found = loaded.drift(
            data,
            join=join,
            as_of=as_of,
            bad_cells=bad_cells,
            encoding=encoding,
            sheet=sheet,
            progress=progress,
            **selection,
        )
    tell(notes)
    if as_json:
        print_json(found.to_dict())
    else:
        show_sections(page := new_page(), drift_sections(found, loaded.trained))
        print_page(page)
    save_report(report, loaded.trained, model, drift=found, notes=notes)
    if found.is_serious:
        raise Exit(1)
