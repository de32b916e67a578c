"""Reading and writing in SQLite, where any cell may hold a value of any type."""

import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import adbc_driver_sqlite
import polars as pl
from adbc_driver_manager import AdbcDatabase

from neurotab.base.errors import TableError
from neurotab.table.dtypes import plain
from neurotab.table.io.database.address import Address
from neurotab.table.io.database.connection import MARK, STAGING, Connection, Fetched, Relation
from neurotab.table.io.database.sql import (
    MIXED,
    SQLITE_TOKENS,
    Field,
    commas,
    literal,
    places,
    quoted,
    subquery,
)
from neurotab.table.io.stream import Rows
from neurotab.table.table import as_text, unique_names

_BUSY_SECONDS = 60
_ROWS_AT_ONCE = 100_000  # A statement cannot be stopped, so each is kept short.
_DECLARED = {
    **dict.fromkeys(("boolean", "smallint", "integer", "bigint"), "INTEGER"),
    **dict.fromkeys(("double precision", "numeric"), "REAL"),
    MIXED: "NUMERIC",
}


class Sqlite(Connection):
    """A file is made only to be written, and is removed again if that fails."""

    tokens = SQLITE_TOKENS
    read_options: ClassVar[dict[str, str]] = {"adbc.sqlite.query.batch_rows": "8192"}

    def __init__(self, address: Address, name: str, *, is_writing: bool = False) -> None:
        super().__init__(address, name, is_writing=is_writing)
        self._path = Path(address.path or "")
        self._is_new = not self._path.exists()
        if self._is_new and not is_writing:
            raise TableError(
                f"There is no database {self._path}. After sqlite:/// comes its path, so an "
                "absolute path makes four slashes."
            )

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        with suppress(OSError):
            if self._is_new and not self._path.stat().st_size:
                self._path.unlink()

    def open_database(self) -> AdbcDatabase:
        # With mode=ro, SQLite could not undo a write that was killed, and so would not read.
        return adbc_driver_sqlite.connect(f"{self.address.uri}?mode=rw{'c' * self.is_writing}")

    def begin(self) -> None:
        self.execute(f"pragma busy_timeout = {_BUSY_SECONDS * 1000}")

    def _identity(self, table: str) -> Hashable:
        file = self._path.stat()
        return file.st_dev, file.st_ino, table

    def find(self, table: str) -> Relation | None:
        given = f"{literal(table)} collate nocase"
        for name, sql in self.rows(
            f"""select name, sql from main.sqlite_master
            where type in ('table', 'view') and (name = {given} or 'main.' || name = {given})
            order by name = {given} desc"""
        ):
            return Relation("main", name, self._identity(name), f"/* {MARK} */" in sql)
        return None

    def schemas(self) -> tuple[list[str], str | None]:
        return ["main"], "main"

    def table_names(self) -> list[str]:
        found = self.rows("select name from sqlite_master where type in ('table', 'view')")
        return sorted(name for (name,) in found)

    def fetch(self, query: str) -> Fetched:
        rows = subquery(SQLITE_TOKENS.sub(_as_name, query), SQLITE_TOKENS)
        view = f"create temp view {STAGING} as select * from {rows}"
        self.execute(view, "pragma query_only = on", "begin")
        columns = self.rows(f"select name, type from pragma_table_info('{STAGING}', 'temp')")
        headers = [header for header, _ in columns]
        names, own = unique_names(headers), places(len(headers))
        types = {name: _type(sort) for name, (_, sort) in zip(names, columns, strict=True)}
        # SQLite writes a number with a point. A comma shows a text, whose notation is open.
        amounts = {name for name, sort in types.items() if sort != "text"}
        kept, heading = Rows(headers=headers, separator=",", with_points=amounts), 1

        def take(frame: pl.DataFrame) -> None:
            nonlocal heading
            # SQLite does not check that its text is UTF-8.
            cells = [plain(column.cast(pl.Binary)) for column in frame.slice(heading)]
            heading = 0 if frame.height else heading
            columns = dict(zip(names, cells, strict=True))
            amounts.difference_update([n for n in amounts if columns[n].str.contains(",").any()])
            kept.add(pl.DataFrame(columns))

        # The driver guesses types from the first rows, and then rounds or refuses the later ones.
        # Behind a first row of text, it takes every column for text.
        texts = (f"iif({c} >= x'', '\\x' || lower(hex({c})), cast({c} as text))" for c in own)
        self.stream(
            f"""with {STAGING}_rows({commas(own)}) as (select * from temp.{STAGING})
            select {commas(f"'' as {place}" for place in own)}
            union all select {commas(texts)} from {STAGING}_rows""",
            take,
        )
        return Fetched(kept, {name: sort for name, sort in types.items() if sort}, self._origins())

    def _origins(self) -> frozenset[Hashable]:
        steps: list[pl.DataFrame] = []
        self.stream(f"explain select * from temp.{STAGING}", steps.append)
        pages = pl.concat(steps).filter(pl.col("opcode").is_in(["OpenRead", "ReopenIdx"]))["p2"]
        trees = self.rows("select tbl_name, rootpage from main.sqlite_master")
        return frozenset(self._identity(table) for table, page in trees if page in pages)

    def check_names(self, names: Sequence[str]) -> None:
        seen: dict[bytes, str] = {}
        for name in names:
            if (other := seen.setdefault(name.encode().lower(), name)) != name:
                reason = f"to SQLite, the columns {other!r} and {name!r} have the same name"
                raise self.failure(reason, "Rename the input's, or pass --scores-only.")

    def storable(self, cells: pl.Series) -> pl.Series:
        if isinstance(cells.dtype, pl.Datetime):  # as SQLite's own functions write it
            return cells.dt.to_string("%F %T%.f" + "%:z" * bool(cells.dtype.time_zone))
        return as_text(cells) if cells.dtype.is_temporal() else cells

    def lock(self, table: str) -> Relation:
        self.execute("begin exclusive")
        return self.target(table)

    def replace(self, target: Relation, fields: Sequence[Field]) -> None:
        columns = [(field.name, _DECLARED.get(field.type, "TEXT")) for field in fields]
        name = literal(target.name)
        if self.rows(f"select name, type from pragma_table_info({name}, 'main')") == columns:
            self.execute(f"delete from {target.sql}")
        else:
            self._make(target.sql, name, columns)
        ((count,),) = self.rows(f"select count(*) from temp.{STAGING}")
        for start in range(0, count, _ROWS_AT_ONCE):
            self.execute(
                f"insert into {target.sql} select * from temp.{STAGING} "
                f"where rowid > {start} and rowid <= {start + _ROWS_AT_ONCE}"
            )

    def _make(self, table: str, name: str, columns: Sequence[tuple[str, str]]) -> None:
        """Make the table anew, with its indexes and triggers. Views find it by its name."""
        attached = self.rows(
            f"""select sql from main.sqlite_master where tbl_name = {name} collate nocase
            and type in ('index', 'trigger') and sql is not null"""
        )
        declared = commas(f"{quoted(column)} {sort}" for column, sort in columns)
        self.execute(
            f"drop table if exists {table}",
            f"create table {table} (/* {MARK} */ {declared})",
            *(SQLITE_TOKENS.sub(_as_name, sql) for (sql,) in attached),
        )

    def remedy(self, reason: str) -> str:
        if "locked" in reason:
            return f"Another program has held it for {_BUSY_SECONDS} seconds. Try again later."
        if self.is_writing and reason.startswith("no such column"):
            return "An index needs that column of the old scores. Drop it, or write another table."
        if reason.startswith("no such column"):
            return "Check the query, in which text takes single quotes."
        return "Check the query." if re.search("syntax|no such|incomplete", reason) else ""


def _as_name(token: re.Match[str]) -> str:
    """SQLite takes a misspelt "name" for a text, and gives it in every row. `name` is an error."""
    is_name = token[0].startswith('"') and len(token[0]) > 1
    return quoted(token[0][1:-1].replace('""', '"'), "`") if is_name else token[0]


def _type(declared: str) -> str | None:
    """What a column's declaration says of its cells, by SQLite's rules of affinity."""
    if re.search("(?i)char|clob|text", declared):
        return "text"
    return None if declared.upper() in ("", "BLOB", "ANY") else MIXED
