"""A table or a query in a database, as a source of rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from neurotab.base.errors import TableError, suggest
from neurotab.table.io.database.address import Address
from neurotab.table.io.database.sql import check_opening, is_query
from neurotab.table.io.stream import Rows, Stream

if TYPE_CHECKING:
    from neurotab.table.io.database.connection import Connection, Fetched


def connect(address: Address, name: str, *, is_writing: bool = False) -> "Connection":
    """Return a connection for a `with` block. Only the driver that it needs is imported."""
    if address.path:
        from neurotab.table.io.database.sqlite import Sqlite

        return Sqlite(address, name, is_writing=is_writing)
    from neurotab.table.io.database.postgres import Postgres

    return Postgres(address, name, is_writing=is_writing)


@dataclass(eq=False)
class DatabaseTable(Stream):
    """It is read in one go, so no transaction stays open while a model trains or scores."""

    address: Address
    name: str  # Models and reports keep this, so it has no host, user or query.
    query_option: str  # such as --join-query, for messages
    table_option: str
    query: str = ""
    table: str = ""

    @cached_property
    def fetched(self) -> "Fetched":
        with connect(self.address, self.name) as connection:
            return connection.fetch(self._select(connection))

    def fetch(self) -> Rows:
        return self.fetched.rows

    def _select(self, connection: "Connection") -> str:
        """Return the user's query, or one for the whole table."""
        if self.query:
            check_opening(self.query, connection.tokens, self.query_option, self.table_option)
            return self.query
        if found := connection.find(self.table):
            return f"select * from {found.sql}"
        if is_query(self.table, connection.tokens):
            hint = f"{self.table_option} takes a name. Give a query with {self.query_option}."
        else:
            names = connection.table_names()
            hint = suggest(self.table, names) if names else "It has no tables."
        raise TableError(f"{self.address} has no table {self.table!r}. {hint}")
