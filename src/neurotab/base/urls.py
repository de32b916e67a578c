"""Telling a URL from the name of a file, so that no message repeats a password."""

import os
import re

from neurotab.base.errors import OptionError

# `Path` turns two slashes into one.
_URL = re.compile(r"(?i)\s*(?:[a-z][\w+.:-]+://|(?:postgres|sqlite)[\w+]*:/)")
_WITH_PASSWORD = re.compile(r"(?is):/+(.*(?::.*@|password=).*)|(\w+ *=.*password *=.*)")


def is_url(name: object) -> bool:
    """Say whether what was given for a file is a URL, well formed or not.

    >>> [is_url(name) for name in ("postgresql://db/shop", "sqlite:/a.db", "C://a.csv", "a:b.csv")]
    [True, True, False, False]
    """
    return isinstance(name, str | os.PathLike) and bool(_URL.match(str(name)))


def refuse_url(name: object, what: str) -> None:
    """Stop where only a file will do, without repeating the URL."""
    if is_url(name):
        raise OptionError(f"Give the name of a file for {what}, and not a URL.")


def secret_part(argument: str) -> str | None:
    """Return as much of an argument as may be a password, however it is misspelt.

    >>> secret_part("--join=postgresql://ann:p/w@db/shop"), secret_part("postgresql://ann@db:5432")
    ('ann:p/w@db/shop', None)
    """
    found = _WITH_PASSWORD.search(argument)
    return found and (found[1] or found[2])
