"""Tables in PostgreSQL and SQLite, through ADBC.

A verb calls `locate` once, which joins each URL to its query or table. Nothing else opens a URL,
so the web service, which never calls it, opens none.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict

from neurotab.base.errors import OptionError
from neurotab.base.urls import is_url

_EXAMPLES = "postgresql://host/shop or sqlite:///shop.db"
_NAME = re.compile(r"\w[\w .]{0,62}")


class Selection(TypedDict, total=False):
    """The keywords that say what to read, where `data` or `join` is a database's URL."""

    query: str | None
    table: str | None
    join_query: str | None
    join_table: str | None


class SelectionWithTest(Selection, total=False):
    """The same, for a verb that also takes `test`."""

    test_query: str | None
    test_table: str | None


def locate(options: Mapping[str, Any], data: Any, **others: Any) -> list[Any]:
    """Return `data` and the `others`, such as `join`, with each URL made a table that can be read.

    `options` holds the keywords of `Selection`. One of the `others` that has a query or a table,
    but no URL, is in the database of `data`.
    """
    for key in options:
        role, _, way = key.rpartition("_")
        if way not in ("query", "table") or (key != way and role not in others):
            raise TypeError(f"got an unexpected keyword argument {key!r}")
    several = isinstance(data, list | tuple) and bool(data) and not isinstance(data[0], Mapping)
    given = data if several else [data]
    urls = [each for each in given if is_url(each)]
    _check_unused(options, "", bool(urls))
    if urls:
        given = [_table(each, options, "") if is_url(each) else each for each in given]
        data = given if several else given[0]
    found = [data]
    for role, other in others.items():
        if other is None and len(urls) == 1 and _chosen(options, f"{role}_"):
            other = urls[0]
        _check_unused(options, f"{role}_", is_url(other))
        if urls:
            _check_is_file(other, role)
        found.append(_table(other, options, f"{role}_") if is_url(other) else other)
    return found


def selection_in(options: object) -> dict[str, str | None]:
    """Pick the keywords that `locate` takes from a dataclass of all a verb's options."""
    return {key: getattr(options, key) for key in Selection.__annotations__}


def _chosen(options: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    given = {way: options.get(prefix + way) for way in ("query", "table")}
    return {way: text for way, text in given.items() if text is not None}


def _flag(prefix: str, way: str) -> str:
    return f"--{prefix}{way}".replace("_", "-")


def _check_unused(options: Mapping[str, Any], prefix: str, has_url: bool) -> None:
    for way in () if has_url else _chosen(options, prefix):
        what = f"--{prefix[:-1]}" if prefix else "the data"
        raise OptionError(
            f"{_flag(prefix, way)} is for a database. Give {what} as a URL, such as {_EXAMPLES}."
        )


def _check_is_file(given: object, role: str) -> None:
    """Beside a database, a bare name that is no file was probably meant as a table's."""
    if isinstance(given, str) and _NAME.fullmatch(given) and not Path(given).exists():
        raise OptionError(
            f"--{role} takes a file or a URL, and there is no file {given!r}. For a table in the "
            f"data's database, give --{role}-table NAME."
        )


def _table(url: object, options: Mapping[str, Any], prefix: str) -> object:
    # Files do not pay for these.
    from neurotab.table.io.database.address import Address
    from neurotab.table.io.database.reading import DatabaseTable
    from neurotab.table.io.database.sql import check_text

    address, chosen = Address.of(url), _chosen(options, prefix)
    query, table = _flag(prefix, "query"), _flag(prefix, "table")
    if len(chosen) != 1:
        raise OptionError(
            f"Give {query} or {table}, not both."
            if chosen
            else f"Say what to read from {address}, with {table} NAME or {query} SQL."
        )
    ((way, text),) = chosen.items()
    check_text(_flag(prefix, way), text)
    name = text if way == "table" else f"the {prefix.replace('_', ' ')}query"
    return DatabaseTable(address, f"{name} in {address.database}", query, table, **chosen)
