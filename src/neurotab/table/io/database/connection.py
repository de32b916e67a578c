"""A connection to a database, and what reading and writing need of each sort of database."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any, ClassVar, Self, TypeVar

import polars as pl
from adbc_driver_manager import AdbcConnection, AdbcDatabase, AdbcStatement, Error

from neurotab.base.errors import NeurotabError, OutputError, TableError, suggest
from neurotab.table.io.database.address import Address
from neurotab.table.io.database.sql import Field, places, quoted
from neurotab.table.io.stream import Rows, arrow_frames

_Result = TypeVar("_Result")

MARK = "Scores that neurotab wrote, and may replace."
STAGING = "neurotab_staging"
# What a driver wraps around the database's own words.
_WRAPPING = re.compile(
    r"^.*?(?:ERROR|FATAL|PANIC): +|^(?:[A-Z_]+: )?(?:\[\w+\] )?(?:[Ff]ailed to [^:]*: )*"
)
_LOST = re.compile(
    r"closed the connection|terminating connection|no connection to the server|EOF detected"
    r"|could not (?:send|receive) data|connection not open|connection has been closed|SQLSTATE: 57P"
)
_SECONDS_TO_CLOSE = 2.0


@dataclass(frozen=True)
class Fetched:
    """The rows of a query."""

    rows: Rows
    types: dict[str, str]  # the SQL type of each column that came as text, where it has one
    origins: frozenset[Hashable]  # the tables that the query read, through any views


@dataclass(frozen=True)
class Relation:
    """A table or a view, which may not exist yet."""

    schema: str
    name: str
    identity: Hashable = None  # as in `Fetched.origins`; None if it does not exist
    is_marked: bool = False

    @property
    def sql(self) -> str:
        return f"{quoted(self.schema)}.{quoted(self.name)}"


class Connection(ABC):
    """A connection, for the length of a `with` block. What is not committed by then is undone.

    The driver works on a thread of its own, so that this one always hears Ctrl-C and SIGTERM.
    """

    tokens: ClassVar[re.Pattern[str]]  # of its dialect of SQL
    read_options: ClassVar[dict[str, str]] = {}

    def __init__(self, address: Address, name: str, *, is_writing: bool = False) -> None:
        """`name` is what messages call the table."""
        self.address, self.name, self.is_writing = address, name, is_writing
        self._calls = SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]()
        self._latest, self._handles = Future[Any](), ExitStack()
        self._is_closing = self._is_committing = False
        self._connection: AdbcConnection | None = None

    @abstractmethod
    def open_database(self) -> AdbcDatabase: ...

    @abstractmethod
    def begin(self) -> None:
        """Apply the settings for reading, or for writing."""

    @abstractmethod
    def find(self, table: str) -> Relation | None:
        """Look for a table or a view by its exact name, and then as `schema.name`."""

    @abstractmethod
    def schemas(self) -> tuple[list[str], str | None]:
        """Return the schemas, and the one that takes a new table by default."""

    @abstractmethod
    def table_names(self) -> list[str]: ...

    @abstractmethod
    def fetch(self, query: str) -> Fetched:
        """Read the rows of a user's query."""

    @abstractmethod
    def check_names(self, names: Sequence[str]) -> None:
        """Refuse names that this database would change."""

    @abstractmethod
    def storable(self, cells: pl.Series) -> pl.Series:
        """Return cells as this database keeps them."""

    @abstractmethod
    def lock(self, table: str) -> Relation:
        """Wait for any other run that writes this table, and then return `target`."""

    @abstractmethod
    def replace(self, target: Relation, fields: Sequence[Field]) -> None:
        """Put the rows of `STAGING` in place of the target's, or make it of them."""

    def __enter__(self) -> Self:
        def connect() -> None:
            database = self._handles.enter_context(self.open_database())
            self._connection = self._handles.enter_context(AdbcConnection(database))

        threading.Thread(target=self._work, daemon=True).start()
        try:
            self.result(self._start(connect))
            self.begin()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        def cancel() -> None:
            with suppress(Error):  # SQLite's driver cannot.
                if self._connection:
                    self._connection.cancel()

        # A stalled server answers neither the call nor its cancelling, so this thread leaves both.
        self._is_closing, cancelling = True, threading.Thread(target=cancel, daemon=True)
        if is_busy := not self._latest.done():
            cancelling.start()

        def close() -> None:
            if is_busy:
                cancelling.join()
            self._handles.close()

        closed = self._start(close)
        self._calls.put(None)
        wait([closed], _SECONDS_TO_CLOSE if is_busy else None)

    def _work(self) -> None:
        for call, future in iter(self._calls.get, None):
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)

    def _start(self, call: Callable[[], _Result]) -> Future[_Result]:
        self._latest = future = Future[_Result]()
        self._calls.put((call, future))
        return future

    def _start_statement(self, use: Callable[[AdbcStatement], object]) -> Future[None]:
        def call() -> None:
            assert self._connection
            with AdbcStatement(self._connection) as statement:
                use(statement)

        return self._start(call)

    def result(self, future: Future[_Result]) -> _Result:
        """Wait for a call, and put its failure in the user's terms."""
        while not wait([future], 0.2).done:
            pass  # A signal that another thread took does not end a wait.
        try:
            return future.result()
        except (Error, OSError) as error:
            raise self._explained(str(error)) from None

    def execute(self, *statements: str) -> None:
        """Run statements that give no rows."""

        def run(statement: AdbcStatement) -> None:
            for sql in statements:
                statement.set_sql_query(sql)
                statement.execute_update()

        self.result(self._start_statement(run))

    def stream(self, sql: str, take: Callable[[pl.DataFrame], None]) -> None:
        """Hand each batch of a query's rows to `take`, starting with an empty one."""

        def run(statement: AdbcStatement) -> None:
            statement.set_options(**self.read_options)
            statement.set_sql_query(sql)
            with closing(arrow_frames(statement.execute_query()[0])) as frames:
                for frame in frames:
                    if self._is_closing:
                        break
                    take(frame)

        self.result(self._start_statement(run))

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        """Return the few rows of one of our own queries."""
        found: list[tuple[Any, ...]] = []
        self.stream(sql, lambda frame: found.extend(frame.rows()))
        return found

    def stage(self, batches: Iterable[Sequence[pl.Series]]) -> None:
        """Put rows in a temporary table, which nobody waits for, while the next ones are made."""

        def ingest(frame: pl.DataFrame, mode: str, statement: AdbcStatement) -> None:
            options = {"target_table": STAGING, "temporary": "true", "mode": mode}
            statement.set_options(**{f"adbc.ingest.{key}": text for key, text in options.items()})
            statement.bind_stream(frame)
            statement.execute_update()

        for number, columns in enumerate(batches):
            cells = map(self.storable, columns)
            frame = pl.DataFrame(dict(zip(places(len(columns)), cells, strict=True)))
            mode = f"adbc.ingest.mode.{'append' if number else 'create'}"
            self.result(self._latest)
            self._start_statement(partial(ingest, frame, mode))
        self.result(self._latest)

    def commit(self) -> None:
        self._is_committing = True
        self.execute("commit")

    def target(self, table: str) -> Relation:
        """Return the table to write, which may be new.

        A new table's name may hold a dot only behind its schema's. Otherwise a mistyped schema
        would become a part of the name, and the table that was meant would go stale.
        """
        if found := self.find(table):
            return found
        schemas, usual = self.schemas()
        named = max((s for s in schemas if table.startswith(f"{s}.")), key=len, default=None)
        if not named and "." in table:
            missing = table.partition(".")[0]
            remedy = suggest(missing, schemas) if schemas else "Create it."
            if usual:
                whole = f"{usual}.{table}"
                remedy += f" If the dot is a part of the table's name, give --into {whole!r}."
            raise self.failure(f"there is no schema {missing!r}", remedy)
        if not (schema := named or usual):
            remedy = "Check that setting, or give --into SCHEMA.NAME."
            raise self.failure("search_path has no schema that this role can use", remedy)
        if not (name := table.removeprefix(f"{schema}.")).strip():
            raise self.failure("that is only a schema", "Put the table's name after the dot.")
        self.check_names([name])
        return Relation(schema, name)

    def check_replaceable(self, target: Relation, inputs: Collection[Hashable]) -> None:
        """Refuse a table that is not ours, or that is among those that were read."""
        remedy = "Give --into another name."
        if target.identity is not None and not target.is_marked:
            raise self.failure(
                "it exists, and is not a table of scores that neurotab wrote", remedy
            )
        if target.identity in inputs:
            raise self.failure("the input is read from it", remedy)

    def failure(self, reason: str, remedy: str = "") -> NeurotabError:
        """Return the error for a table that cannot be read, or cannot be written."""
        words = f"{self.name}: {reason}. {remedy}".strip()
        if self.is_writing:
            return OutputError(f"Cannot write {words} The database is unchanged.")
        return TableError(f"Cannot read {words}")

    def _explained(self, message: str) -> NeurotabError:
        reason = _WRAPPING.sub("", message, count=1).strip().partition("\n")[0].rstrip(".")
        sort = OutputError if self.is_writing else TableError
        if self._connection is None:
            # An unescaped & makes a setting of the end of a password.
            reason = re.sub(r'(?<=URI query parameter).*|(?<=invalid) .*value ".*', "", reason)
            remedy = "Check its path." if self.address.path else _ABOUT_CONNECTING
            return sort(f"Cannot connect to {self.address}: {reason}. {remedy}")
        if not _LOST.search(message):
            return self.failure(reason, self.remedy(reason))
        if self._is_committing:
            return sort(
                f"The connection to {self.address} was lost at the last step, so {self.name} has "
                "either all the old rows or all the new. Run this again."
            )
        lost = f"the connection to {self.address} was lost"
        return self.failure(lost, "Try again when the server is back.")

    def remedy(self, reason: str) -> str:
        """What to do about a failure, where the database's own words do not say."""
        return ""


_ABOUT_CONNECTING = (
    "Check the URL, that the server is running, and the password, which may be in the URL, "
    "PGPASSWORD or ~/.pgpass."
)
