"""Writing names and a user's query into SQL, so that each stays what it is."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from neurotab.base.errors import OptionError

MIXED = "mixed"  # the type of an SQLite column that is declared for numbers, but may hold words

_COMMON = r"""--[^\n]*|/\*.*?\*/|'(?:[^']|'')*'|"(?:[^"]|"")*"|[\w$]+|\S"""
POSTGRES_TOKENS = re.compile(r"""(?s)[eE]'(?:[^'\\]|''|\\.)*'|(\$\w*\$).*?\1|""" + _COMMON)
SQLITE_TOKENS = re.compile(r"(?s)`(?:[^`]|``)*`|\[[^\]]*\]|" + _COMMON)


@dataclass(frozen=True)
class Field:
    """A column to write. Its type has PostgreSQL's name."""

    name: str
    type: str


def check_text(option: str, text: object) -> None:
    """Refuse what cannot be a name or a query. A driver would cut it short at a NUL."""
    if not isinstance(text, str):
        raise OptionError(f"{option} takes text, not a value of type {type(text).__name__}.")
    if not text.strip() or re.search("[\0\ud800-\udfff]", text):
        raise OptionError(f"{option} is blank, or is not valid text. Check how it is quoted.")


def quoted(name: str, mark: str = '"') -> str:
    """Return a name for SQL, or with `'` as the mark, a text.

    >>> print(quoted('a"; drop table b'), quoted("it's", "'"))
    "a""; drop table b" 'it''s'
    """
    return mark + name.replace(mark, mark * 2) + mark


def literal(text: str) -> str:
    return quoted(text, "'")


def commas(parts: Iterable[str]) -> str:
    return ", ".join(parts)


def places(count: int) -> list[str]:
    """Names for columns by their place, since their own may repeat, or mean something to Polars."""
    return [f"c{at}" for at in range(count)]


def subquery(query: str, tokens: re.Pattern[str]) -> str:
    """Put a query in brackets, less the semicolon and the comments at its end.

    >>> subquery("select ';' ; -- all of it", POSTGRES_TOKENS)
    "(select ';')"
    """
    words = [each for each in tokens.finditer(query) if not each[0].startswith(("--", "/*"))]
    while words and words[-1][0] == ";":
        words.pop()
    first = words[0][0].lower() if words else ""
    if first not in ("select", "with", "values", "table", "(") or ";" in (w[0] for w in words):
        raise OptionError(
            "A query must be one SELECT, which may start with WITH, since reading never changes a "
            "database. To read a whole table, give its name with --table."
        )
    return f"({query[: words[-1].end()]})"
