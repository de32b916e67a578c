"""The commands `predict` and `evaluate`."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Annotated

from typer import Option

from neurotab.base.errors import OptionError
from neurotab.interfaces.cli.options import (
    AsJson,
    BadCells,
    DataPath,
    Encoding,
    ModelPath,
    OptionalDataPath,
    Sheet,
    check_destination,
    split_pair,
)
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
        Option("--set", metavar="COL=VALUE", help="Score one row, with no file. Repeatable."),
    ] = None,
    scores_only: Annotated[
        bool, Option("--scores-only", help="Leave out the input's columns.")
    ] = False,
    bad_cells: BadCells = "stop",
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
) -> None:
    """Score new rows.

    Every row comes back, in order, followed by its prediction and each class's probability.

    \b
    Examples:
      neurotab predict churn.ntab new_customers.csv -o scored.csv
      neurotab predict churn.ntab --set Age=40 --set Geography=France --set Balance=
    """
    if (data is None) == (not cells):
        raise OptionError(
            "Give a table or --set, not both."
            if cells
            else "Give a table to score (- reads standard input), or one row as --set COL=VALUE."
        )
    from neurotab.interfaces.cli.streaming import watched_batches
    from neurotab.interfaces.scoring import Scorer, Surprises
    from neurotab.model.file import load_model
    from neurotab.table import check_format, write_batches
    from neurotab.table.table import count

    if output != "-":
        check_destination(output, model, data)
        check_format(output)
    scorer, surprises, written = Scorer(load_model(model)), Surprises(), []

    def counted(frames: Iterator["pl.DataFrame"]) -> Iterator["pl.DataFrame"]:
        for frame in frames:
            written.append(frame.height)
            yield frame

    # A bar would tangle with rows on the same terminal.
    with showing_progress("Scoring", hidden=output == "-" and sys.stdout.isatty()) as progress:
        batches = (
            iter([_one_row(cells or [], [column.name for column in scorer.trained.columns])])
            if data is None
            else watched_batches(
                data, encoding=encoding, sheet=sheet, needed=scorer.needed, progress=progress
            )
        )
        first = next(batches)
        frames = scorer.batches(
            chain([first], batches),
            scores_only=scores_only,
            bad_cells=bad_cells,
            surprises=surprises,
        )
        write_batches(counted(frames), output, like=first)
    tell(surprises.notes)
    if output != "-":
        tell([f"Wrote {count(sum(written), 'row')} to {output}."])


def _one_row(pairs: Sequence[str], known: Sequence[str]) -> "Table":
    from neurotab.table import read_table

    row: dict[str, str | None] = {}
    for pair in pairs:
        name, value = split_pair("--set", pair, known)
        if name in row:
            raise OptionError(f"--set gives {name!r} twice. It describes one row, so keep one.")
        row[name] = value or None
    return replace(read_table(row), name="The row from --set")


def evaluate(
    model: ModelPath,
    data: DataPath,
    bad_cells: BadCells = "stop",
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model on rows whose outcome is known.

    \b
    Example:
      neurotab evaluate churn.ntab last_quarter.csv
    """
    from neurotab.interfaces.cli.streaming import watched_batches
    from neurotab.interfaces.evaluating import evaluate_batches, needed_to_evaluate
    from neurotab.interfaces.scoring import Surprises
    from neurotab.model.file import load_model
    from neurotab.report.facts import summary_facts
    from neurotab.report.scores import show_scores

    trained, surprises = load_model(model), Surprises()
    with showing_progress("Scoring") as progress:
        needed = needed_to_evaluate(trained)
        batches = watched_batches(
            data, encoding=encoding, sheet=sheet, needed=needed, progress=progress
        )
        result = evaluate_batches(trained, batches, bad_cells=bad_cells, surprises=surprises)
    tell(surprises.notes)
    if as_json:
        print_json({**summary_facts(trained, result), "notes": surprises.notes})
    else:
        show_scores(page := new_page(), result, trained.target)
        print_page(page)
