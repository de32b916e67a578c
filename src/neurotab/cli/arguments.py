"""Arguments and options that several commands share."""

import inspect
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from neurotab.base.errors import OptionError, OutputError
from neurotab.base.files import Sort, check_output

TABLE_HELP = "A CSV, Excel, Parquet or JSON file, a database's URL, or - for standard input."

ModelPath = Annotated[str, Argument(metavar="MODEL", help="A model that `train` saved.")]
DataPath = Annotated[str, Argument(metavar="DATA", help=TABLE_HELP)]
DataPaths = Annotated[
    list[str],
    Argument(metavar="DATA...", help=f"{TABLE_HELP} Several with the same columns are one table."),
]
OptionalDataPath = Annotated[str | None, Argument(metavar="DATA", help=TABLE_HELP)]
Encoding = Annotated[str, Option(metavar="NAME", help="The file's text encoding, such as cp1252.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet to read.")]
BadCells = Annotated[
    Literal["stop", "missing"],
    Option(help="What to do about a cell that cannot be read, such as a word among numbers."),
]
Cluster = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Work on a Dask cluster, such as tcp://10.0.0.5:8786."),
]
Report = Annotated[
    str | None, Option(metavar="FILE", help="Also write a report with charts, as one .html file.")
]
Join = Annotated[
    str | None, Option(metavar="TABLE", help="For a log, a table with one row for each subject.")
]
AsOf = Annotated[
    str | None,
    Option(metavar="DATE", help="For a log, the last day whose events count, or a --join column."),
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else.")]

# What to read, where a table is given as a database's URL. The Python verbs take the same.
_SELECTION = {
    "query": "Read the rows of this SELECT, where DATA is postgresql://host/db or sqlite:///path.",
    "table": "Read this table or view, in place of --query.",
    "join_query": "The same for --join, which is by default in DATA's database.",
    "join_table": "Likewise.",
    "test_query": "The same for --test, which is by default in DATA's database.",
    "test_table": "Likewise.",
}


def reads_databases(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command that ends in `**selection` --query, --table and their like."""
    own = inspect.signature(command).parameters
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[
                str | None, Option(metavar="SQL" if "query" in name else "NAME", help=purpose)
            ],
        )
        for name, purpose in _SELECTION.items()
        if "test" in own or not name.startswith("test")
    ]
    every = [each for each in own.values() if each.kind != each.VAR_KEYWORD] + added
    command.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
    return command


def share_option(purpose: str) -> Any:
    """An option that takes 0.9, or 90% as the views print it."""
    return Option(metavar="SHARE", parser=_share, help=purpose)


def amount_option(purpose: str) -> Any:
    """An option that takes a sum of money."""
    return Option(metavar="AMOUNT", parser=_amount, help=purpose)


def count_option(purpose: str) -> Any:
    """An option that takes a whole number."""
    return Option(metavar="N", parser=_count, help=purpose, show_default=False)


def _share(text: str) -> float:
    try:
        # Moving the point, unlike dividing, makes 35% exactly 0.35.
        return float(f"{text[:-1].strip()}e-2" if text.endswith("%") else text)
    except ValueError:
        raise BadParameter(f"{text!r} is not a share. Write it like 0.8 or 80%.") from None


def _amount(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise BadParameter(f"{text!r} is not a plain number. Write it like 1250.5.") from None


def _count(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise BadParameter(f"it takes a whole number, such as 3, and not {text!r}.") from None


def check_order(model: str, data: str | None) -> None:
    """Refuse a table and a model that have changed places, which would look like damage."""
    if data and data.lower().endswith(".ntab") and not model.lower().endswith(".ntab"):
        raise OptionError(f"The model comes first, and then the table: {data} {model}")


def split_pair(option: str, text: str, known: Collection[str] = ()) -> tuple[str, str]:
    """Split `COLUMN=VALUE`. Where either side holds `=` too, the `known` columns decide."""
    signs = [at for at, letter in enumerate(text) if letter == "=" and at]
    if not signs:
        raise OptionError(
            f"{option} takes a column, = and a value, and {text!r} is not like that. "
            f"Give each column its own {option} COLUMN=VALUE."
        )
    at = next((at for at in reversed(signs) if text[:at].strip() in known), signs[0])
    return text[:at].strip(), text[at + 1 :]


def check_destination(output: str, *inputs: str | None, sort: Sort) -> None:
    """Refuse, before any slow work, an output that cannot be written or would replace too much."""
    # The commands that save a model also print a view, which would damage it there.
    if output == "-" or (sort == "a model" and _is_standard_output(Path(output))):
        raise OutputError("This cannot go to standard output. Give -o the name of a file.")
    check_output(output, *inputs, sort=sort)


def _is_standard_output(path: Path) -> bool:
    with suppress(OSError):
        return not path.is_char_device() and path.samefile("/dev/stdout")
    return False
