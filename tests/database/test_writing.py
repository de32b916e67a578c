"""`--into` writes what a file would get, all or nothing, and replaces only our own scores."""

import csv
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import polars as pl
import pytest

import neurotab
from neurotab.table.io.database.connection import Connection
from tests.helpers.postgres import PASSWORD
from tests.helpers.users import NEW, PATIENCE

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")


@pytest.fixture
def score(bank, database):
    """Write scores into the database's table `scores`."""

    def write(data=NEW, into="scores", **options):
        return bank.write_predictions(data, database.url, into=into, **options)

    return write


def plainly(rows):
    """Numbers by their value, since a database and a file write 1.0 differently."""

    def plain(cell):
        try:
            return float(cell)
        except ValueError:
            return cell

    return [[*map(plain, row)] for row in rows]


@pytest.mark.parametrize(
    "flags", ["", "--scores-only --stamp", "--top 7 --explain 2 --value Balance"], ids=str.split
)
def test_a_table_gets_the_columns_and_rows_of_a_file(
    database, cli, bank_file, small_spools, tmp_path, flags
):
    database.load("t", NEW)
    command = ["predict", bank_file, database.url, "--table", "t", *flags.split(), "-o"]
    assert cli(*command, tmp_path / "scores.csv").status == 0
    ran = cli(*command, database.url, "--into", "scores")
    with (tmp_path / "scores.csv").open() as file:
        expected = list(csv.reader(file))
    assert ran.err.endswith(f"Wrote {len(expected) - 1} rows to the table scores.\n")
    assert plainly(database.read("scores")) == plainly(expected)
    assert database.tables() == {"t", "scores"}


@pytest.mark.quick
def test_a_new_sqlite_file_is_made_only_by_a_run_that_succeeds(bank, tmp_path):
    url = f"sqlite:///{tmp_path}/new.db"
    with pytest.raises(neurotab.TableError):
        bank.write_predictions(NEW.drop("Age"), url, into="scores")
    assert not list(tmp_path.iterdir())
    bank.write_predictions(NEW, url, into="scores")
    found = bank.predict(url, table="scores")
    assert found["probability_1_input"].cast(float).equals(bank.predict(NEW)["probability_1"])


@pytest.mark.quick
def test_postgresqls_columns_keep_their_types_and_values(postgres, bank):
    postgres.load("people", NEW[:3])
    postgres.run(
        """create type mood as enum ('sad'); create table t as select *, gen_random_uuid() id,
        1e20 + 0.10 amount, '{"a": [1]}'::jsonb extra, now() sent, localtimestamp seen,
        'infinity'::date until, '007' zip, '12'::varchar(5) code, true vip, 'sad'::mood mood,
        interval '1 mon' wait, array['a b', null]::char(3)[] tags, null::uuid nobody,
        1.5 prediction from people"""
    )
    bank.write_predictions(postgres.url, postgres.url, table="t", into="scores")
    assert [row[:-3] for row in postgres.read("scores")[1:]] == postgres.read("t")[1:]
    expected = postgres.types("t") | {"code": "text", "mood": "text", "tags": "bpchar[]"}
    expected |= {"prediction_input": "numeric", "prediction": "bigint"}
    assert postgres.types("scores") == expected | dict.fromkeys(
        ["probability_0", "probability_1"], "double precision"
    )


def test_sqlites_cells_keep_their_types(sqlite, bank):
    sqlite.load("people", NEW[:2])
    sqlite.run(
        """create table t as select * from people;
        alter table t add zip text; alter table t add n int; alter table t add x real;
        update t set zip = '123', n = iif(rowid = 1, 5, 'many'), x = 0.1 + 0.2"""
    )
    bank.write_predictions(sqlite.url, sqlite.url, table="t", into="scores")
    query = "select zip, typeof(zip), n, typeof(n), x, typeof(x), typeof(Age) from {}"
    assert sqlite.rows(query.format("scores")) == sqlite.rows(query.format("t"))


def test_a_csv_files_numbers_are_numbers_and_its_codes_stay_text(
    database, score, write, small_batches
):
    def but_last(usual, last):
        return pl.Series([usual] * 299 + [last])

    extra = {"zip": but_last("12", "007"), "sum": but_last("12", "1.50"), "n": but_last("1", None)}
    extra |= {"day": but_last("2024-02-29", None), "no_day": but_last("2024-02-29", "2023-02-29")}
    extra |= {"long": but_last("1", "12345678901234567890123"), "formula": but_last("=1", "=2")}
    score(write(NEW.with_columns(**extra)))
    found = [database.types("scores")[name].lower() for name in extra]
    own = (
        ["numeric", "bigint", "date"]
        if database.name == "postgres"
        else ["real", "integer", "text"]
    )
    assert found == ["text", *own, "text", "text", "text"]
    assert database.rows("select zip, long, formula from scores")[-1] == [
        *("007", "12345678901234567890123", "=2")
    ]


def test_the_types_that_the_drivers_refuse_are_written(database, score):
    extra = {
        "category": pl.Series(["a"], dtype=pl.Categorical),
        "level": pl.Series(["b"], dtype=pl.Enum(["b"])),
        "blank": pl.Series([None]),
        "amount": pl.Series([Decimal("1.25")]),
        "items": pl.Series([[1, 2]]),
        "huge": pl.Series([2**64 - 1], dtype=pl.UInt64),
        "tiny": pl.Series([200], dtype=pl.UInt8),
        "short": pl.Series([0.1], dtype=pl.Float32),
        "born": pl.Series([date(1950, 1, 2)]),
        "seen": pl.Series([datetime(2024, 1, 2, 3, 4, 5)], dtype=pl.Datetime("ns")),
        "wait": pl.Series([timedelta(hours=1)]),
    }
    sent = pl.Series([datetime(2024, 1, 2, tzinfo=UTC)]).dt.convert_time_zone("Asia/Tokyo")
    score(NEW[:1].with_columns(**extra, sent=sent))
    ((*found, sent),) = database.rows(f"select {', '.join(extra)}, sent from scores")
    assert found == [
        *("a", "b", "", "1.25", "[1, 2]", str(2**64 - 1), "200", "0.1", "1950-01-02"),
        *("2024-01-02 03:04:05", "1:00:00"),
    ]
    assert datetime.fromisoformat(sent) == datetime(2024, 1, 2, tzinfo=UTC)


def indexes(database):
    if database.name == "postgres":
        return database.rows(
            f"select indexname from pg_indexes where schemaname = '{database.schema}'"
        )
    return database.rows("select name from sqlite_master where type = 'index'")


def test_the_table_keeps_its_indexes_and_views_as_its_columns_change(database, score):
    score(NEW[:5])
    database.run(
        """create index by_risk on scores (probability_1);
        create view ages as select "Age" from scores"""
    )
    for frame, options in [(NEW[:6], {}), (NEW[:7].with_columns(more=1), {"stamp": True})]:
        score(frame, **options)
        assert database.rows("select * from ages") == [[str(age)] for age in frame["Age"]]
        assert indexes(database) == [["by_risk"]]
    assert database.read("scores")[0][-7:-4] == ["more", "prediction", "probability_0"]


def test_a_column_that_an_index_needs_is_not_lost(database, score):
    score(NEW[:5], stamp=True)
    database.run('create index by_model on scores ("model_id")')
    before = database.read("scores")
    with pytest.raises(neurotab.OutputError, match=r"model_id.*unchanged"):
        score()
    assert (database.read("scores"), indexes(database)) == (before, [["by_model"]])


def test_postgresql_keeps_grants_and_refuses_to_drop_what_is_needed(postgres, bank):
    def score(frame):
        bank.write_predictions(frame, postgres.url, into="scores")

    score(NEW[:5])
    postgres.run("create role caller; grant select on scores to caller")
    score(NEW[:5].with_columns(more=1))
    assert postgres.rows("select has_table_privilege('caller', 'scores', 'select')") == [["t"]]
    for making, undoing in [
        ("create view risks as select prediction from scores", "drop view risks"),
        (
            "alter table scores add constraint c check (more > 0)",
            "alter table scores drop constraint c",
        ),
        ("grant update (prediction) on scores to caller", "revoke all on scores from caller"),
    ]:
        postgres.run(making)
        with pytest.raises(neurotab.OutputError, match="needs its column"):
            score(NEW)
        postgres.run(undoing)
    assert len(postgres.read("scores")) == 6


@pytest.mark.parametrize("values", [(0.5, 1), (1, 0.5), (1, "one"), (True, 2), (2, 2**40)], ids=str)
def test_a_column_may_change_its_type_between_runs(database, score, values):
    for value in values:
        score(NEW[:1].with_columns(pl.Series("more", [value])))
    assert database.rows("select more from scores") == [[str(values[1])]]


def test_a_type_that_the_user_chose_stays_while_it_fits(postgres, bank):
    bank.write_predictions(NEW[:1], postgres.url, into="scores")
    postgres.run('alter table scores alter "Geography" type varchar(7)')
    for town, expected in [("Germany", "character varying(7)"), ("Netherlands", "text")]:
        frame = NEW[:1].with_columns(Geography=pl.lit(town))
        bank.write_predictions(frame, postgres.url, into="scores")
        assert postgres.types("scores")["Geography"] == expected
        assert postgres.rows('select "Geography" from scores') == [[town]]


def test_names_stay_names(database, score):
    name = 'a.b "c"; drop table t; -- it\'s */'
    database.load("t", NEW[:1])
    for rows, into in enumerate([f"{database.schema}.{name}", name] * 2, start=1):
        score(NEW[:rows].with_columns(pl.lit(name).alias(name)), into=into)
        assert database.tables() == {"t", name}
        assert [row[-4] for row in database.read(name)] == [name] * (1 + rows)


def test_a_name_without_a_dot_needs_no_schema_and_may_have_one(database, score):
    name = '"c"; drop table t; -- it\'s */'
    score(NEW[:1], into=name)
    score(NEW[:2], into=f"{database.schema}.{name}")
    assert (database.tables(), len(database.read(name))) == ({name}, 3)


def test_a_mistyped_schema_makes_no_table(database, cli, bank_file, new_csv):
    own = database.schema
    for into, words in [
        ("nope.scores", ["no schema 'nope'", f"--into '{own}.nope.scores'"]),
        (f"{own}x.scores", [f"Did you mean '{own}'?"]),
        (f"{own.upper()}.scores", [f"Did you mean '{own}'?"]),
        (f'"{own}"."scores"', [f"Did you mean '{own}'?"]),
        (f"shop.{own}.scores", ["no schema 'shop'"]),
        ("pg_temp.scores", ["no schema 'pg_temp'"]),
        (".scores", ["no schema ''"]),
        (f"{own}.", ["only a schema"]),
    ]:
        cli("predict", bank_file, new_csv, "-o", database.url, "--into", into).refused(*words)
    assert not database.tables()


def test_a_mistyped_schema_is_refused_before_a_row_is_read_or_a_file_is_made(bank, tmp_path):
    with pytest.raises(neurotab.OutputError, match="no schema 'a'"):
        bank.write_predictions(NEW.drop("Age"), f"sqlite:///{tmp_path}/new.db", into="a.scores")
    assert not list(tmp_path.iterdir())


def test_a_mistyped_search_path_makes_no_table_in_public(postgres, bank):
    url = f"{postgres.url}?options=-csearch_path%3Dnope"
    with pytest.raises(neurotab.OutputError, match="search_path has no schema"):
        bank.write_predictions(NEW, url, into="scores")
    assert bank.write_predictions(NEW, url, into=f"{postgres.schema}.scores") == 300
    assert postgres.tables() == {"scores"}


def test_a_schemas_name_may_hold_a_dot(postgres, bank):
    postgres.run('create schema eu; create schema "eu.west"')
    bank.write_predictions(NEW, postgres.url, into="eu.west.scores")
    assert postgres.rows('select count(*) from "eu.west".scores') == [["300"]]


def test_postgresql_writes_in_a_schema_and_cuts_no_name(postgres, bank):
    postgres.run("create schema reports")
    bank.write_predictions(NEW, postgres.url, into="reports.scores")
    assert postgres.rows("select count(*) from reports.scores") == [["300"]]
    bank.write_predictions(NEW, postgres.url, into="s" * 63)
    for frame, into in [(NEW[:1], "s" * 64), (NEW.with_columns(**{"é" * 32: 1}), "s" * 63)]:
        with pytest.raises(neurotab.OutputError, match="63 bytes"):
            bank.write_predictions(frame, postgres.url, into=into)
    assert len(postgres.read("s" * 63)) == 301


def test_only_our_own_scores_are_replaced_and_never_the_input(database, score):
    score()
    database.run("create table copy as select * from scores; create view v as select * from scores")
    before = database.read("scores")
    for into in ("copy", "v"):
        with pytest.raises(neurotab.OutputError, match="not a table of scores that neurotab wrote"):
            score(NEW[:1], into=into)
    other_url = database.url.replace("postgresql:", "postgres:").replace(":////", ":////./")
    nested = 'select * from copy where "Age" in (select "Age" from scores)'
    for chosen in ({"table": "scores"}, {"table": "v"}, {"query": nested}):
        with pytest.raises(neurotab.OutputError, match="the input is read from it"):
            score(other_url, **chosen)
    assert database.read("scores") == database.read("copy") == before


def test_a_failure_in_the_last_row_leaves_the_old_scores(database, score, small_spools):
    score(NEW[:5])
    before = database.read("scores")
    spoilt = NEW.cast({"Age": pl.String})
    spoilt[299, "Age"] = "old"
    with pytest.raises(neurotab.TableError, match="data row 300"):
        score(spoilt.to_arrow())
    database.run('create unique index once on scores ("CustomerId")')
    with pytest.raises(neurotab.OutputError, match=r"(?i)unique"):
        score(pl.concat([NEW, NEW[:1]]))
    assert (database.read("scores"), database.tables()) == (before, {"scores"})


@pytest.fixture
def before_commit(monkeypatch):
    """Call something once, when the new rows are in place but not yet committed."""
    calls, commit = [], Connection.commit

    def delayed(self):
        if calls:
            calls.pop()()
        commit(self)

    monkeypatch.setattr(Connection, "commit", delayed)
    return calls.append


def test_a_reader_of_postgresql_neither_waits_nor_sees_a_mixture(postgres, bank, before_commit):
    seen, count = [], "set lock_timeout = '5s'; select count(*) from scores"
    bank.write_predictions(NEW[:5], postgres.url, into="scores")
    before_commit(lambda: seen.extend(postgres.rows(count)))
    bank.write_predictions(NEW, postgres.url, into="scores")
    assert seen + postgres.rows(count) == [["5"], ["300"]]


@pytest.mark.parametrize("exists", [False, True])
def test_two_runs_at_once_do_not_mix(database, score, before_commit, monkeypatch, exists):
    if exists:
        score(NEW[:5])
    second, is_staged, stage = [], threading.Event(), Connection.stage
    monkeypatch.setattr(Connection, "stage", lambda *given: (stage(*given), is_staged.set()))

    def start_another():
        is_staged.clear()
        second.append(threads.submit(score, NEW[:70]))
        # In SQLite, it waits even to look at the table.
        is_staged.wait(PATIENCE if database.name == "postgres" else 0.2)
        time.sleep(0.2)

    before_commit(start_another)
    with ThreadPoolExecutor(1) as threads:
        assert (score(NEW[100:]), second[0].result()) == (200, 70)
    assert database.rows('select "CustomerId" from scores') == [
        [str(n)] for n in NEW[:70, "CustomerId"]
    ]


def test_killing_the_server_leaves_the_old_scores(postgres, cli, bank_file, new_csv, monkeypatch):
    command = ["predict", bank_file, new_csv, "-o", postgres.url, "--into", "scores"]
    assert cli(*command, "--top", 5).status == 0
    before = postgres.read("scores")
    for step, words in [("stage", "is unchanged"), ("commit", "either all the old rows")]:
        with monkeypatch.context() as patch:
            real = getattr(Connection, step)
            patch.setattr(
                Connection, step, lambda *a, real=real: (postgres.server.kill(), real(*a))
            )
            ran = cli(*command)
        postgres.server.start()
        ran.refused("was lost", words)
        assert postgres.read("scores") == before


# The command, made to pause with all its new rows in place.
PAUSING = """
import os, time
from neurotab.cli import main
from neurotab.table.io.database.connection import Connection
def pause(self):
    if self.address.path:  # so that SQLite has overwritten a part of its file
        self.execute("pragma cache_size = 1", "update scores set prediction = 2")
    os.write(1, b"\\n")
    time.sleep(600)
Connection.commit = pause
main()
"""


@contextmanager
def running(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, *map(str, arguments)], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_killing_the_process_leaves_the_old_scores(
    database, score, bank, bank_file, new_csv, number
):
    score(NEW[:5])
    before = database.read("scores")
    command = ["predict", bank_file, new_csv, "-o", database.url, "--into", "scores"]
    with running("-c", PAUSING, *command) as process:
        assert process.stdout.readline() == "\n"
        process.send_signal(number)
        assert process.communicate(timeout=PATIENCE) == ("", "")
    assert process.returncode == (130 if number == signal.SIGINT else -9)
    # neurotab is the first to open the file, and so the one that has to mend it.
    assert len(bank.predict(database.url, table="scores")) == 5
    assert (database.read("scores"), database.tables()) == (before, {"scores"})


def test_ctrl_c_does_not_wait_for_a_stalled_server(postgres, bank_file):
    query = "select g, pg_sleep(600 * (g / 90000))::text from generate_series(1, 90000) g"
    asleep = "select pid from pg_stat_activity where wait_event = 'PgSleep'"
    with running("-m", "neurotab", "predict", bank_file, postgres.url, "--query", query) as process:
        while not (found := postgres.rows(asleep)):
            assert process.poll() is None
            time.sleep(0.2)
        os.kill(backend := int(found[0][0]), signal.SIGSTOP)
        try:
            process.send_signal(signal.SIGINT)
            output = "".join(process.communicate(timeout=PATIENCE))
        finally:
            os.kill(backend, signal.SIGCONT)
    assert process.returncode == 130 and "Error" not in output and PASSWORD not in output
    while postgres.rows(asleep):  # It was cancelled, too.
        time.sleep(0.1)
