"""Reading and writing in PostgreSQL."""

from collections.abc import Sequence
from functools import cached_property

import adbc_driver_postgresql
import polars as pl
from adbc_driver_manager import AdbcDatabase

from neurotab.base.errors import NeurotabError
from neurotab.base.words import quote
from neurotab.table.dtypes import beyond_calendar
from neurotab.table.io.database.connection import MARK, STAGING, Connection, Fetched, Relation
from neurotab.table.io.database.sql import (
    POSTGRES_TOKENS,
    Field,
    commas,
    literal,
    places,
    quoted,
    subquery,
)
from neurotab.table.io.stream import Rows
from neurotab.table.table import unique_names

_LONGEST_NAME = 63  # bytes, past which PostgreSQL cuts a name without an error
# The driver reads these rightly. Any other comes as the text that a CSV file would hold.
_AS_STORED = {
    *("boolean", "smallint", "integer", "bigint", "double precision", "date"),
    *("timestamp without time zone", "timestamp with time zone"),
}
# Widened as it is, a `real` 0.1 would be 0.10000000149.
_CASTS = {"real": "{}::text::float8", "money": "{}::numeric::text", "inet": "abbrev({})"}
_WRITTEN_AS = {"money": "numeric", "character varying": "text", "bpchar": "text", "name": "text"}
_SETTINGS = {
    "client_encoding": "utf8",
    "client_min_messages": "error",
    "extra_float_digits": "3",
    "standard_conforming_strings": "on",
}
# With either, a large table comes in another order each time, and so would give another model.
_IN_ORDER = {"synchronize_seqscans": "off", "max_parallel_workers_per_gather": "0"}
# A policy that hid rows from DELETE is then an error. Slow scoring is not idleness.
_FOR_WRITING = {"row_security": "off", "idle_in_transaction_session_timeout": "0"}
_RELATIONS = "pg_class c join pg_namespace n on n.oid = relnamespace"
_OF_USERS = "nspname !~ '^(pg_|information_schema$)'"


class Postgres(Connection):
    """All its work is one transaction, with settings of its own, so it also suits a pooler."""

    tokens = POSTGRES_TOKENS

    def open_database(self) -> AdbcDatabase:
        database: AdbcDatabase = adbc_driver_postgresql.connect(self.address.uri)
        return database

    def begin(self) -> None:
        # At a stricter level, a run that waited for another would not see the rows to delete.
        mode = "isolation level read committed" if self.is_writing else "read only"
        settings = _SETTINGS | (_FOR_WRITING if self.is_writing else _IN_ORDER)
        self.execute(f"begin {mode}", *(f"set local {key} = {to}" for key, to in settings.items()))

    @cached_property
    def _database(self) -> tuple[object, ...]:
        """What tells this database from any other, however its URL is spelt."""
        started = "extract(epoch from pg_postmaster_start_time())::text"
        return self.rows(f"select {started}, current_database()::text")[0]

    def find(self, table: str) -> Relation | None:
        name = literal(table)
        for schema, own, oid, is_marked in self.rows(
            f"""select nspname::text, relname::text, c.oid::int8, relkind = 'r'
                and strpos(obj_description(c.oid, 'pg_class'), {literal(MARK)}) > 0
            from {_RELATIONS} where nspname || '.' || relname = {name}
                or (relname::text = {name} and pg_table_is_visible(c.oid))
            order by relname::text = {name} desc"""
        ):
            return Relation(schema, own, (*self._database, oid), is_marked)
        return None

    def schemas(self) -> tuple[list[str], str | None]:
        found = self.rows(f"select nspname::text from pg_namespace where {_OF_USERS} order by 1")
        return [name for (name,) in found], self.rows("select current_schema()::text")[0][0]

    def table_names(self) -> list[str]:
        found = self.rows(
            f"""select case when pg_table_is_visible(c.oid) then '' else nspname || '.' end
                || relname
            from {_RELATIONS} where relkind in ('r', 'p', 'v', 'm', 'f')
                and {_OF_USERS} order by 1"""
        )
        return [name for (name,) in found]

    def fetch(self, query: str) -> Fetched:
        rows = subquery(query, POSTGRES_TOKENS)
        headers, types = self._describe(rows)
        names = unique_names(headers)
        as_text = {name for name, own in zip(names, types, strict=True) if own not in _AS_STORED}
        while True:
            kept, beyond = self._read(rows, headers, types, as_text)
            if not beyond:
                break
            # The driver turns `infinity` into a date millions of years ago.
            as_text |= beyond
        locks = "select relation::int8 from pg_locks where pid = pg_backend_pid()"
        return Fetched(
            kept,
            {name: _WRITTEN_AS.get(own, own) for name, own in zip(names, types, strict=True)},
            frozenset((*self._database, oid) for (oid,) in self.rows(locks)),
        )

    def _describe(self, rows: str) -> tuple[list[str], list[str]]:
        """Return a query's names and types without running it, from a row of its nulls."""
        none = f"(select * from {rows} q limit 0)"
        nulls = f"(select q.* from (select) one left join {none} q on true)"
        found = self.rows(f"select json_object_keys(row_to_json(q.*)) from {nulls} q")
        if not (headers := [header for (header,) in found]):
            raise self.failure("it has no columns")
        own = places(len(headers))
        # COALESCE looks through a domain. A type that a user defined may be in no other database.
        oids = commas(f"pg_typeof(coalesce({place}, null))::oid" for place in own)
        types = self.rows(
            f"""select case when t.oid < 10000 and typtype <> 'p' then format_type(t.oid, -1)
                else 'text' end
            from {nulls} q({commas(own)}), unnest(array[{oids}]) with ordinality u(id, place),
                pg_type t where t.oid = id order by place"""
        )
        return headers, [name for (name,) in types]

    def _read(
        self, rows: str, headers: Sequence[str], types: Sequence[str], as_text: set[str]
    ) -> tuple[Rows, set[str]]:
        """Also return the columns that have a date outside the calendar."""
        names, own, beyond = unique_names(headers), places(len(headers)), set[str]()
        typed = list(zip(names, types, strict=True))
        casts = [_CASTS.get(sort, "{}::text") if name in as_text else "{}" for name, sort in typed]
        amounts = [name for name, sort in typed if sort in ("numeric", "money")]
        kept = Rows(headers=headers, separator=",", with_points=amounts)

        def take(frame: pl.DataFrame) -> None:
            frame.columns = names
            beyond.update(cells.name for cells in frame if len(beyond_calendar(cells)))
            kept.add(frame)

        columns = commas(map(str.format, casts, own))
        self.stream(f"select {columns} from {rows} q({commas(own)})", take)
        return kept, beyond

    def check_names(self, names: Sequence[str]) -> None:
        for name in names:
            if len(name.encode()) > _LONGEST_NAME:
                reason = f"the name {quote(name)} is over PostgreSQL's {_LONGEST_NAME} bytes"
                raise self.failure(reason, "Shorten it.")

    def storable(self, cells: pl.Series) -> pl.Series:
        return cells

    def lock(self, table: str) -> Relation:
        # A table that does not exist yet cannot be locked, but its name can.
        key = f"hashtextextended({literal(f'neurotab {self.target(table).sql}')}, 0)"
        self.rows(f"select pg_advisory_xact_lock({key})::text")
        return self.target(table)

    def replace(self, target: Relation, fields: Sequence[Field]) -> None:
        staged = [f"c{at}::{field.type}" for at, field in enumerate(fields)]
        if target.identity is None:
            names = commas(quoted(field.name) for field in fields)
            self.execute(
                f"create table {target.sql} ({names}) "
                f"as select {commas(staged)} from pg_temp.{STAGING}",
                f"comment on table {target.sql} is {literal(MARK)}",
            )
        else:
            # Unlike TRUNCATE, neither of these stops a reader or hides the old rows from one.
            self.execute(
                f"lock table {target.sql} in share row exclusive mode", f"delete from {target.sql}"
            )
            values = commas(self._reshape(target.sql, fields, staged))
            self.execute(f"insert into {target.sql} select {values} from pg_temp.{STAGING}")
        self.execute(f"drop table pg_temp.{STAGING}")

    def _reshape(self, table: str, fields: Sequence[Field], staged: Sequence[str]) -> list[str]:
        """Give the emptied table these columns in this order, and return what to put in each."""
        oid, values, changes, kept = f"{literal(table)}::regclass", list(staged), [], 0
        old = self.rows(
            f"""select attname::text, format_type(atttypid, atttypmod), attnum from pg_attribute
            where attrelid = {oid} and attnum > 0 and not attisdropped order by attnum"""
        )
        for (name, sort, _), field in zip(old, fields, strict=False):
            if name != field.name:
                break
            if sort != field.type and self._fits(staged[kept], sort):
                values[kept] += f"::text::{sort}"
            elif sort != field.type:
                changes.append(f"alter {quoted(name)} type {field.type} using null")
            kept += 1
        # A column can be added only at the end, so all after the first that differs are made anew.
        changes += [f"drop {quoted(name)}" for name, _, _ in old[kept:]]
        changes += [f"add {quoted(field.name)} {field.type}" for field in fields[kept:]]
        if not changes:
            return values
        if old[kept:]:
            self._check_unused(oid, first=old[kept][2])
        indexes = f"select pg_get_indexdef(indexrelid) from pg_index where indrelid = {oid}"
        before = self.rows(indexes)
        try:
            self.execute(f"alter table {table} {commas(changes)}")
            after = self.rows(indexes)
            self.execute(*(index[0] for index in before if index not in after))
        except NeurotabError as error:
            error.args = (f"{error} {_RESHAPING}",)
            raise
        return values

    def _fits(self, value: str, sort: str) -> bool:
        """Say whether every staged value would come back the same from a column of this type."""
        self.execute("savepoint trial")
        try:
            changed = f"{value}::text::{sort}::text <> {value}::text"
            return not self.rows(f"select 1 from pg_temp.{STAGING} where {changed} limit 1")
        except NeurotabError:
            self.execute("rollback to trial")
            return False

    def _check_unused(self, oid: str, first: int) -> None:
        """Dropping a column would silently take its constraints, defaults and grants along."""
        for name, user in self.rows(
            f"""select attname::text, coalesce(pg_describe_object(classid, objid, 0), 'a grant')
            from pg_attribute left join pg_depend
                on refobjid = attrelid and refobjsubid = attnum and classid <> 'pg_class'::regclass
            where attrelid = {oid} and attnum >= {first} and not attisdropped
                and (objid is not null or attacl is not null)"""
        ):
            user = user.removeprefix("rule _RETURN on ")
            raise self.failure(f"{user} needs its column {name!r}", _RESHAPING)

    def remedy(self, reason: str) -> str:
        if "read-only" in reason or "data-modifying" in reason:
            return "" if self.is_writing else "Reading never changes a database."
        return "Check the query." if reason.startswith(("syntax", "column", "relation")) else ""


_RESHAPING = (
    "These scores have other columns than the old ones. Select the same columns as before, drop "
    "what needs the old ones, or give --into another name."
)
