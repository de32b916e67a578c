"""The commands `predict` and `evaluate`."""

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Annotated

from typer import Option

from neurotab.base.errors import OptionError
from neurotab.base.progress import silent
from neurotab.interfaces.cli.options import (
    AsJson,
    BadCells,
    Cluster,
    DataPath,
    Encoding,
    ModelPath,
    OptionalDataPath,
    Report,
    Sheet,
    check_destination,
    check_order,
    count_option,
    share_option,
    split_pair,
)
from neurotab.interfaces.cli.reporting import check_report, save_report
from neurotab.interfaces.cli.terminal import (
    new_page,
    print_json,
    print_page,
    showing_progress,
    tell,
)

if TYPE_CHECKING:
    import polars as pl

    from neurotab.table import Table

_ROWS_EXPLAINED_AT_ONCE = 500


def predict(
    model: ModelPath,
    data: OptionalDataPath = None,
    output: Annotated[
        str,
        Option(
            "-o",
            "--output",
            metavar="FILE",
            help="A .csv, .xlsx, .parquet or .json file. By default, CSV on standard output.",
            show_default=False,
        ),
    ] = "-",
    cells: Annotated[
        list[str] | None,
        Option("--set", metavar="COL=VALUE", help="Score one row, with one --set for each column."),
    ] = None,
    explain: Annotated[int, count_option("Add each row's N strongest reasons.")] = 0,
    top: Annotated[
        int | None, count_option("Keep the N rows of highest risk or number, highest first.")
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
    bad_cells: BadCells = "stop",
    cluster: Cluster = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
) -> None:
    """Score new rows.

    Every row comes back, in order, followed by its prediction and each class's probability.

    \b
    Examples:
      neurotab predict churn.ntab new_customers.csv -o scored.csv
      neurotab predict churn.ntab --set Age=40 --set Geography=France --set Balance=
      neurotab predict churn.ntab customers.csv --top 500 --value Balance --explain 3
      neurotab predict prices.ntab houses.csv --interval 0.9
    """
    if (data is None) == (not cells):
        raise OptionError(
            "Give a table or --set, not both. Each column takes a --set of its own."
            if cells
            else "Give a table to score (- reads standard input), or one row as --set COL=VALUE."
        )
    check_order(model, data)
    from neurotab.interfaces.cli.streaming import watched_batches
    from neurotab.interfaces.cluster import connect
    from neurotab.interfaces.scoring import Scorer, Surprises
    from neurotab.model.file import load_model
    from neurotab.table import check_format, write_batches
    from neurotab.table.table import count

    if output != "-":
        check_destination(output, model, data)
        check_format(output)
    scorer, surprises, written = Scorer(load_model(model)), Surprises(), []
    scorer.check(explain=explain, interval=interval, top=top, value=value)

    def counted(frames: Iterator["pl.DataFrame"]) -> Iterator["pl.DataFrame"]:
        for frame in frames:
            written.append(frame.height)
            yield frame

    needed = [*scorer.needed, *([value] if value else [])]
    most_rows = _ROWS_EXPLAINED_AT_ONCE if explain and top is None else None
    # A bar would tangle with rows on the same terminal.
    is_hidden = output == "-" and sys.stdout.isatty()
    with showing_progress("Scoring", hidden=is_hidden) as progress, connect(cluster) as executor:
        batches = (
            iter([_one_row(cells or [], [column.name for column in scorer.trained.columns])])
            if data is None
            else watched_batches(data, encoding, sheet, needed, progress, most_rows=most_rows)
        )
        first = next(batches)
        # Reasons that are worked out in one go must report their own progress.
        at_once = top is not None or (first.progress == 1 and len(first) < _ROWS_EXPLAINED_AT_ONCE)
        frames = scorer.batches(
            chain([first], batches),
            scores_only=scores_only,
            explain=explain,
            interval=interval,
            top=top,
            value=value,
            bad_cells=bad_cells,
            surprises=surprises,
            cluster=executor,
            progress=progress if at_once and executor is None else silent,
        )
        write_batches(counted(frames), output, like=first)
    tell(surprises.notes)
    if explain and (background := scorer.trained.background):
        from neurotab.report.words import reasons_note

        bases = scorer.trained.predictor.predict(background.values).mean(axis=0)
        tell([reasons_note(scorer.trained.target, bases.tolist())])
    if output != "-":
        tell([f"Wrote {count(sum(written), 'row')} to {output}."])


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


def evaluate(
    model: ModelPath,
    data: DataPath,
    by: Annotated[
        str | None, Option(metavar="COL", help="Also score each value, or band, of this column.")
    ] = None,
    report: Report = None,
    bad_cells: BadCells = "stop",
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model on rows whose outcome is known.

    \b
    Examples:
      neurotab evaluate churn.ntab last_quarter.csv
      neurotab evaluate churn.ntab last_quarter.csv --by Geography --report quarter.html
    """
    from neurotab.interfaces.cli.streaming import watched_batches
    from neurotab.interfaces.evaluating import evaluate_batches, needed_to_evaluate
    from neurotab.interfaces.scoring import Surprises
    from neurotab.model.file import load_model
    from neurotab.report.assessment import assessment_facts, show_assessment

    check_order(model, data)
    check_report(report, model, data)
    trained, surprises = load_model(model), Surprises()
    with showing_progress("Scoring") as progress:
        batches = watched_batches(data, encoding, sheet, needed_to_evaluate(trained), progress)
        result = evaluate_batches(
            trained,
            batches,
            by=by,
            bad_cells=bad_cells,
            surprises=surprises,
            with_curves=bool(report),
        )
    tell(surprises.notes)
    if as_json:
        print_json({**assessment_facts(trained, result), "notes": surprises.notes})
    else:
        show_assessment(page := new_page(), trained, result)
        print_page(page)
    save_report(report, trained, scored=result, notes=surprises.notes)
