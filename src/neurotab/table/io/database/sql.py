"""Writing names and a user's query into SQL, so that each stays what it is."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from neurotab.base.errors import OptionError
from neurotab.base.words import quote

MIXED = "mixed"  # the type of an SQLite column that is declared for numbers, but may hold words

_COMMON = r"""--[^\n]*|/\*.*?\*/|'(?:[^']|'')*'|"(?:[^"]|"")*"|[\w$]+|\S"""
POSTGRES_TOKENS = re.compile(r"""(?s)[eE]'(?:[^'\\]|''|\\.)*'|(\$\w*\$).*?\1|""" + _COMMON)
SQLITE_TOKENS = re.compile(r"(?s)`(?:[^`]|``)*`|\[[^\]]*\]|" + _COMMON)
_OPENINGS = ("select", "with", "values", "table", "(")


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


def is_query(text: str, tokens: re.Pattern[str]) -> bool:
    """Say whether what was given as a table's name looks like a query, even a misspelt one.

    >>> [is_query(text, SQLITE_TOKENS) for text in ("SELECT 1", "selct * from t", "select", "a b")]
    [True, True, False, False]
    """
    words = [each[0].lower() for each in _words(text, tokens)]
    return len(words) > 1 and (words[0] in _OPENINGS or "from" in words[2:-1])


def check_opening(query: str, tokens: re.Pattern[str], option: str, table_option: str) -> None:
    """Refuse what does not start as a query does, and guess what was meant."""
    words = [each[0] for each in _words(query, tokens)]
    rule = f"{option} takes one SELECT, which may start with WITH"
    if not words:
        raise OptionError(f"{rule}, but this has no statement. Check how it is quoted.")
    if (first := words[0].lower()) not in _OPENINGS:
        # A name, such as sales.orders, has no two words in a row.
        is_name = len(words) == 1 or words[1] == "."
        if not is_name and (near := get_close_matches(first, _OPENINGS[:2], n=1, cutoff=0.7)):
            remedy = f"Did you mean {near[0].upper()}?"
        elif first[0] in "'\"" and not words[1:] and " " in first:
            remedy = "Check how it is quoted."
        else:
            remedy = "" if is_name else "Reading never changes a database. "
            remedy += f"To read a whole table, give its name with {table_option}."
        raise OptionError(f"{rule}, but this starts with {quote(words[0])}. {remedy}")


def subquery(query: str, tokens: re.Pattern[str]) -> str:
    """Put one query in brackets, less the semicolon and the comments at its end.

    >>> subquery("select ';' ; -- all of it", POSTGRES_TOKENS)
    "(select ';')"
    """
    words = _words(query, tokens)
    if any(word[0] == ";" for word in words):
        raise OptionError(
            "A query must be one SELECT, but this has more after a semicolon. Leave the rest out."
        )
    return f"({query[: words[-1].end()]})"


def _words(query: str, tokens: re.Pattern[str]) -> list[re.Match[str]]:
    """A query's tokens, less its comments and the semicolons at its end."""
    words = [each for each in tokens.finditer(query) if not each[0].startswith(("--", "/*"))]
    while words and words[-1][0] == ";":
        words.pop()
    return words
