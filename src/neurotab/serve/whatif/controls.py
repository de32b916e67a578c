"""Messages that name the command line's options, reworded to name the page's controls."""

import re

from neurotab.table import CellError

_REWORDED = {
    "pass --bad-cells missing": "tick “Take unreadable cells as blank”",
    "pass --out-of-range score": "tick “Allow values that are out of range”",
    "Give its encoding, such as --encoding cp1252 for Excel's CSV or --encoding utf-16": (
        "Choose its “Text encoding”, such as cp1252 for Excel's CSV or utf-16"
    ),
    "pass --encoding": "set “Text encoding” to",
    "--encoding": "“Text encoding”",
    "--sheet": "“Sheet”",
    "pass --as-of": "set “As of” to",
    "--as-of": "“As of”",
    "Give the table of subjects with --join (in a database, --join-table)": (
        "Drop the table of subjects here too"
    ),
    "--join and --as-of": "A joined table and “As of”",
    "--join table": "joined table",
    "--top": "“Rows to list”",
}
# Advice that ends a message, and for which the page has no control.
_NO_CONTROL = re.compile(
    r"\. (?:To [a-z ]+, pass --(?:per|time)\b|On the command line or in Python, give ).*"
)
# A quoted name or cell is matched first, so that it stays as it is.
_PHRASE = re.compile("|".join([r"(?<!\w)'(?:[^'\\]|\\.)*'", *map(re.escape, _REWORDED)]))


def beside_a_field(error: CellError) -> str:
    """Reword what is said of a cell, for a field that shows its own name and text."""
    return "This " + re.sub(", leave the cell blank.*", ", or leave it blank.", error.problem)


def in_the_pages_terms(message: str) -> str:
    """Reword what is said of a file."""
    return _PHRASE.sub(
        lambda found: _REWORDED.get(found[0], found[0]), _NO_CONTROL.sub(".", message)
    )
