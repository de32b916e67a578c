"""An empty database of either sort. The tests look into it by other means than ADBC."""

import csv
import io
import itertools
import os
import sqlite3
from contextlib import closing

import polars as pl
import pytest

from neurotab.table.io import spool, stream
from tests.helpers.postgres import Server, find_programs

_SCHEMAS = itertools.count()


def _quoted(name):
    return '"' + name.replace('"', '""') + '"'


class Database:
    def load(self, table, frame):
        """Make a table of a frame."""
        types = {pl.Int64: "bigint", pl.Float64: "double precision", pl.Date: "date"}
        columns = (
            f"{_quoted(n)} {types.get(t.base_type(), 'text')}" for n, t in frame.schema.items()
        )
        self.run(f"create table {_quoted(table)} ({', '.join(columns)})")
        self.append(table, frame)

    def read(self, table):
        """A table's header and rows, as text."""
        return self.run(f"select * from {_quoted(table)}")

    def rows(self, sql):
        return self.run(sql)[1:]


class Postgres(Database):
    def __init__(self, server):
        # A schema is made much sooner than a database.
        self.server, self.schema = server, f"s{next(_SCHEMAS)}"
        self.run(f"create schema {self.schema}; alter role ann set search_path = {self.schema}")
        self.url, self.name = server.url(), "postgres"

    def run(self, sql):
        return list(csv.reader(io.StringIO(self.server.psql(sql))))

    def append(self, table, frame):
        copy = f"copy {_quoted(table)} from stdin csv"
        self.server.psql(copy, text=frame.write_csv(include_header=False))

    def tables(self):
        found = self.rows(f"select tablename from pg_tables where schemaname = '{self.schema}'")
        return {name for (name,) in found}

    def types(self, table):
        return dict(
            self.rows(
                f"select attname, format_type(atttypid, atttypmod) from pg_attribute "
                f"where attrelid = '{table}'::regclass and attnum > 0 and not attisdropped"
            )
        )


class Sqlite(Database):
    def __init__(self, path):
        self.path, self.url, self.name = path, f"sqlite:///{path}", path.name
        self.schema = "main"
        self.run("pragma user_version = 1")

    def run(self, sql):
        with closing(sqlite3.connect(self.path, timeout=60)) as connection, connection:
            if not sql.startswith("select"):
                return connection.executescript(sql) and []
            found = connection.execute(sql)
            rows = [["" if cell is None else str(cell) for cell in row] for row in found]
            return [[column[0] for column in found.description], *rows]

    def append(self, table, frame):
        rows = frame.cast({pl.Date: pl.String}).rows()
        with closing(sqlite3.connect(self.path)) as connection, connection:
            marks = ", ".join("?" * frame.width)
            connection.executemany(f"insert into {_quoted(table)} values ({marks})", rows)

    def tables(self):
        return {name for (name,) in self.rows("select name from sqlite_master where type='table'")}

    def types(self, table):
        return dict(self.rows(f"select name, type from pragma_table_info('{table}')"))


@pytest.fixture(scope="session")
def server():
    if not find_programs():
        pytest.skip("PostgreSQL's server is not installed, so databases are tested on SQLite alone")
    # Few buffers make a small table count as large. The others are settings that a reader and a
    # writer must not lean on.
    with Server(
        fsync="off",
        shared_buffers="1MB",
        timezone="Asia/Kolkata",
        default_transaction_isolation="repeatable read",
    ) as running:
        yield running


@pytest.fixture(autouse=True)
def no_settings_of_the_developers(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PGPASSFILE", str(tmp_path / "pgpass"))


@pytest.fixture
def postgres(server):
    return Postgres(server)


@pytest.fixture
def sqlite(tmp_path):
    return Sqlite(tmp_path / "shop #1?%20.db")


@pytest.fixture(params=["postgres", "sqlite"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def small_spools(monkeypatch):
    monkeypatch.setattr(stream, "BATCH_CELLS", 1000)
    monkeypatch.setattr(spool, "BYTES_IN_MEMORY", 0)
