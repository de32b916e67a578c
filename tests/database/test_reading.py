"""A table in a database, or an Arrow stream, is what its CSV file is."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import neurotab
from neurotab.table import (
    Scratch,
    StoredTable,
    locate,
    open_table,
    parse_numbers,
    read_batches,
    read_table,
)
from tests.helpers.logs import FLAGS, ORDERS, ROLES
from tests.helpers.users import CUSTOMERS, NEW, ONE, TINY

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")


def located(database, **chosen):
    return locate(chosen, database.url)[0]


def cells(database, query):
    return read_table(located(database, query=query)).cells


def same_model(database, write, exported):
    """Train on the table `t` and on its export, and score each."""
    how = {"target": "y", "recipe": TINY}
    from_file = neurotab.train(file := write(exported), **how)
    model = neurotab.train(database.url, table="t", **how)
    assert (model.id, model.fingerprint) == (from_file.id, from_file.fingerprint)
    assert_frame_equal(
        model.predict(database.url, table="t", scores_only=True),
        from_file.predict(file, scores_only=True),
        check_exact=False,  # The batches differ, and with them the last digit of a product.
        abs_tol=1e-6,
    )
    return {column.name: column.kind for column in model.trained.schema.columns}


@pytest.mark.parametrize("room", [10**9, 0], ids=["in memory", "on disk"])
def test_a_long_tables_stored_decimals_stay_so_beside_text_with_commas(
    database, small_spools, room
):
    database.run("create table t (rate numeric, typed text)")
    database.run("insert into t values " + ", ".join(["(1.125, '1,5'), (2.375, '2,25')"] * 600))
    with Scratch() as scratch:
        table = open_table(located(database, table="t"), scratch, room=room)
        assert parse_numbers(table, "rate").tolist() == [1.125, 2.375] * 600


def test_postgresqls_types_give_the_model_of_its_own_export(postgres, write, small_spools):
    postgres.run(
        """create type mood as enum ('sad', 'fine'); create domain price as numeric(9, 3);
        create extension citext;
        create table t as select md5(g::text)::uuid id, md5((g % 3)::text)::uuid shop,
            nullif(g * 7 % 13 * 1.125, 0)::price price, (g % 17 / 10.0)::real ratio,
            (g % 19 * 1.5)::money paid, date '2024-01-01' + g * 5 % 301 born,
            timestamp '2024-01-01' + g * 11 % 397 * interval '7 hours' seen,
            timestamptz '2024-01-01 00:00Z' + g * 13 % 389 * interval '5 hours' sent,
            case when g % 7 > 0 then g % 3 = 0 end vip,
            (enum_range(null::mood))[g % 5 % 2 + 1] mood,
            jsonb_build_object('plan', g % 4) extra, g % 4 * interval '1 day' wait,
            (array['Ely', 'York'])[g % 11 % 2 + 1]::citext town, array[g % 2, 1] tags,
            null::int nothing, (g * 7 % 13 + g % 5 > 8)::int y
        from generate_series(1, 600) g"""
    )
    exported = postgres.server.psql("copy t to stdout csv header").replace("$", "")
    # Each program spells a truth its own way, and a model's id takes in the spelling.
    exported = exported.replace(",t,", ",True,").replace(",f,", ",False,")
    kinds = same_model(postgres, write, exported)
    assert {kinds[name] for name in ("price", "ratio", "paid")} == {"number"}
    assert {kinds[name] for name in ("born", "seen", "sent")} == {"date"}
    assert {kinds[name] for name in ("shop", "vip", "mood", "extra", "town")} == {"category"}


def test_sqlites_columns_may_change_type_far_down(sqlite, write, small_spools):
    rows = range(9000)
    late = [str(row % 50) if row < 8500 else f"{row % 50}.25" for row in rows]
    early = ["n/a" if row == 3 else repr(1234567.1 + row % 31 / 3) for row in rows]
    blank = [None if row < 8500 else "abc"[row % 3] for row in rows]
    frame = pl.DataFrame({"late": late, "early": early, "blank": blank})
    frame = frame.with_columns(y=pl.Series(row * 7 % 50 // 25 for row in rows))
    sqlite.run("create table t (late integer, early real, blank, y int)")
    sqlite.append("t", frame)
    assert sqlite.rows("select distinct typeof(late) from t") == [["integer"], ["real"]]

    found = cells(sqlite, "select * from t")
    assert (found["late"].to_list(), found["blank"].to_list()) == (late, blank)
    assert_frame_equal(
        *(f[["early"]].cast(pl.Float64, strict=False) for f in (found, frame)), check_exact=True
    )
    same_model(sqlite, write, frame)


def test_values_that_the_drivers_get_wrong_come_as_an_export_writes_them(postgres):
    query = """select 0.1::real a, 12.5::money b, '1 mon 2 days'::interval c, '10.0.0.1'::inet d,
        12345678901234567890.123456789 e, 'infinity'::date f, '-infinity'::timestamptz g,
        row(1, 'x') h, '\\xff'::bytea i, 'ab'::char(3) j, 'NaN'::numeric k"""
    assert cells(postgres, query).row(0) == (
        *(0.1, "12.50", "1 mon 2 days", "10.0.0.1", "12345678901234567890.123456789"),
        *("infinity", "-infinity", "(1,x)", "\\xff", "ab", "NaN"),
    )


def test_sqlites_bytes_and_broken_text_are_spelt_out(sqlite):
    query = "select x'ff00' a, cast(x'41ff' as text) b, 9007199254740993 c, '' d, null e"
    assert cells(sqlite, query).row(0) == ("\\xff00", "A\\xff", "9007199254740993", "", None)


def test_a_stored_fraction_is_not_read_by_the_commas_in_a_text(database, prices_file):
    database.run(
        """create table t (area numeric(9, 3), town text, remark text);
        insert into t values (101.125, 'North', '1,5')"""
    )
    model = neurotab.load(prices_file)
    expected = model.predict({"area": 101.125, "town": "North"})["prediction"]
    assert model.predict(database.url, table="t")["prediction"][0] == pytest.approx(expected)


def test_a_large_table_comes_in_the_same_order_each_time(postgres):
    postgres.run("create table t as select g from generate_series(1, 40000) g")
    postgres.run("select * from t offset 30000 limit 1")  # where the next scan would start
    assert postgres.rows("select * from t limit 1") != [["1"]]
    assert cells(postgres, "table t")["g"].to_list() == list(range(1, 40001))


@pytest.mark.parametrize("end", ["", "; ", " -- all;", "; -- it's all", ";;\n/* ; */"])
def test_a_query_keeps_its_order_however_it_ends(database, end):
    database.load("t", pl.DataFrame({"n": [2, 3, 1]}))
    query = f"-- why?\nwith w as (select * from t) select n, ';--' s from w order by n desc{end}"
    assert cells(database, query).cast(pl.String).rows() == [(n, ";--") for n in "321"]


def test_names_stay_names_and_may_repeat(database):
    names = ['a"; drop table t; --', "^.*$", "it's", "Größe", "q", "c1", "`x`"]
    database.load("t", pl.DataFrame({"n": [1]}))
    database.load(
        names[0] + ".b", pl.DataFrame({name: [f"{at};"] for at, name in enumerate(names)})
    )
    found = read_table(located(database, table=names[0] + ".b")).cells
    assert (found.columns, found.rows()) == (names, [tuple(f"{at};" for at in range(7))])
    assert cells(database, "select n, n + 1 n from t").cast(int).rows() == [(1, 2)]


def test_a_table_may_be_called_like_a_query_or_like_one_in_a_schema(database):
    names = ["t", f"{database.schema}.t", "select * from t"]
    for at, name in enumerate(names):
        database.load(name, pl.DataFrame({"n": [at]}))
    found = [read_table(located(database, table=name)).cells.cast(int).item() for name in names]
    assert found == [0, 1, 2]


def test_a_table_may_be_in_another_schema_or_be_a_view(postgres):
    postgres.run("create schema other; create view other.v as select 1 n")
    assert read_table(located(postgres, table="other.v")).cells.rows() == [(1,)]
    postgres.run('create table "other.v" as select 2 n')
    assert read_table(located(postgres, table="other.v")).cells.rows() == [(2,)]


def test_a_query_runs_once_and_a_large_result_waits_on_disk(database, small_spools, little_memory):
    database.load("t", CUSTOMERS)
    table = located(database, query="select *, random() r from t")
    batches = list(read_batches(table))
    assert len(batches) > 10 and max(b.cells.height * b.cells.width for b in batches) <= 1000
    assert [batch.progress == 1 for batch in batches].index(True) == len(batches) - 1
    with Scratch() as scratch:
        stored = open_table(table, scratch)
        assert isinstance(stored, StoredTable)
        assert stored.column("r").equals(pl.concat([batch.column("r") for batch in batches]))
        assert stored.column("Age").cast(int).to_list() == CUSTOMERS["Age"].to_list()


def test_a_query_without_rows_still_has_its_columns(database, bank):
    database.load("t", NEW.clear())
    assert bank.predict(database.url, table="t").columns == bank.predict(NEW).columns


def test_reading_changes_nothing(database, cli, bank_file):
    database.load("t", NEW)
    deleting = "delete from t returning *"
    queries = [
        deleting,
        f"with d as ({deleting}) select * from d",
        "select 1; commit; drop table t",
    ]
    queries.append("select 1) q; commit; drop table t; select (1")
    queries.append('select 1 as ` "); drop table t; --"')
    if database.name == "postgres":
        database.run(f"create function wipe() returns setof t as '{deleting}' language sql")
        queries.append("select * from wipe()")
    for query in queries:
        cli("predict", bank_file, database.url, "--query", query).refused()
    assert len(database.read("t")) == 1 + len(NEW)


def test_a_relative_path_is_relative_and_a_missing_file_is_not_made(
    sqlite, cli, bank_file, monkeypatch
):
    sqlite.load("t", NEW)
    monkeypatch.chdir(sqlite.path.parent)
    assert len(cli("predict", bank_file, f"sqlite:///{sqlite.name}", "--table", "t").rows) == 300
    cli("predict", bank_file, "sqlite:///a#b.db", "--table", "t").refused("no database", "a#b.db")
    assert list(Path().iterdir()) == [Path(sqlite.name)]
    cli("predict", bank_file, sqlite.name).refused(f"sqlite:///{sqlite.name} with --table")


@pytest.mark.parametrize("verb", ["evaluate", "explain", "drift", "compare"])
def test_every_verb_says_what_it_says_of_the_file(database, verb, cli, bank_file, new_csv):
    database.load("t", NEW)
    models = [bank_file] * (1 + (verb == "compare"))
    ran = cli(verb, *models, database.url, "--query", "select * from t", "--json")
    expected = cli(verb, *models, new_csv, "--json")
    assert ran.status == expected.status == 0
    named = ran.out.replace(f"the query in {database.name}", "new.csv")
    assert json.loads(named) == json.loads(expected.out)


def test_a_test_table_serves_train_and_retrain(
    database, cli, tiny, customers_csv, new_csv, tmp_path
):
    database.load("old", CUSTOMERS)
    database.load("new", NEW)
    how, model = ["--target", "Exited", "--recipe", tiny, "--json"], tmp_path / "m.ntab"
    expected = json.loads(cli("train", customers_csv, "--test", new_csv, *how, "-o", model).out)
    chosen = [database.url, "--table", "old", "--test-table", "new", "-o", model]
    for ran in cli("train", *chosen, *how), cli("retrain", model, *chosen, "--json"):
        found = json.loads(ran.out)
        assert (found["id"], found["metrics"]) == (expected["id"], expected["metrics"])
        assert found["source"] == f"the test rows of new in {database.name}"


@pytest.fixture(scope="module")
def shop():
    ids = ORDERS["customer_id"].unique().sort()
    people = pl.DataFrame({"customer_id": ids, "age": np.arange(len(ids)) * 7 % 50 + 20})
    return people, neurotab.train(ORDERS, join=people, target="inactive", recipe=TINY, **ROLES)


def test_a_log_and_its_join_go_from_tables_to_a_table(database, shop, cli, tmp_path):
    people, expected = shop
    database.load("orders", ORDERS)
    database.load("people", people)
    file, url = tmp_path / "m.ntab", database.url
    chosen = [url, "--query", "select * from orders", "--join", url, "--join-table", "people"]
    expected.save(file)
    cli("predict", file, url, "--table", "orders").refused("--join-table")
    cli("retrain", file, url, "--table", "orders", "-o", file).refused("--join-table")
    assert cli("predict", file, *chosen, "-o", url, "--into", "scores").status == 0
    header, *rows = database.read("scores")
    scores = expected.predict(ORDERS, join=people)
    assert header == scores.columns
    assert [row[:2] for row in rows] == [list(map(str, row[:2])) for row in scores.rows()]
    risks = [float(row[header.index("probability_inactive")]) for row in rows]
    assert risks == pytest.approx(scores["probability_inactive"].to_list())

    chosen = {"table": "orders", "join_query": "select * from people"}
    assert neurotab.compare(expected, file, url, **chosen).verdict == "cannot tell"
    assert len(expected.contributions(url, **chosen).prediction) == len(scores)


def test_a_log_in_a_database_gives_the_model_of_its_frame(sqlite, shop, cli, tiny, tmp_path):
    sqlite.load("orders", ORDERS)
    sqlite.load("people", shop[0])
    flags = [*FLAGS, "--target", "inactive", "--recipe", tiny, "-o", tmp_path / "m.ntab", "--json"]
    ran = cli("train", sqlite.url, "--table", "orders", "--join-table", "people", *flags)
    assert json.loads(ran.out)["id"] == shop[1].id


def reader(frame, rows=70):
    return frame.to_arrow().to_reader(rows)


@pytest.mark.quick
def test_an_arrow_stream_is_read_as_its_frame_is(bank, small_spools, tmp_path):
    frame = NEW.with_columns(pl.col("Geography").cast(pl.Categorical), record=pl.struct("Age"))
    for stream in (frame.to_arrow(), reader(frame), frame.to_arrow().slice(0).to_batches()[0]):
        assert_frame_equal(bank.predict(stream), bank.predict(frame), abs_tol=1e-6)
    assert bank.write_predictions(reader(frame), tmp_path / "scores.csv") == 300
    assert bank.predict(NEW.clear().to_arrow()).height == 0
    assert isinstance(bank.predict(NEW.to_pandas()), pd.DataFrame)


def test_streams_train_and_serve_several_models(shop, small_spools, little_memory):
    how = {"target": "Exited", "recipe": TINY}
    halves = [reader(CUSTOMERS[:700]), CUSTOMERS[700:].to_arrow()]
    found = neurotab.train(halves, **how).fingerprint
    assert found == neurotab.train(reader(CUSTOMERS), **how).fingerprint
    people, model = shop
    compared = neurotab.compare(model, model, reader(ORDERS, 999), join=reader(people))
    assert compared.to_dict() == neurotab.compare(model, model, ORDERS, join=people).to_dict()


def test_a_stream_that_is_used_up_or_fails_is_an_error(bank):
    bank.predict(once := reader(NEW))
    with pytest.raises(neurotab.TableError, match="only once"):
        bank.predict(once)

    def failing():
        yield from NEW.to_arrow().to_batches()
        raise ValueError("the disk is gone")

    with pytest.raises(neurotab.TableError, match="the disk is gone"):
        bank.predict(pa.RecordBatchReader.from_batches(NEW.to_arrow().schema, failing()))
    with pytest.raises(neurotab.TableError, match="stream of rows"):
        bank.predict(pa.chunked_array([[1, 2]]))
    with pytest.raises(neurotab.TableError, match="'wait' holds intervals"):
        bank.predict(pa.table({"wait": pa.array([(1, 2, 3)], pa.month_day_nano_interval())}))


def test_pythons_keywords_are_checked(bank):
    with pytest.raises(TypeError, match="tabel"):
        bank.drift(NEW, tabel="t")
    for data in (ONE, NEW):
        with pytest.raises(neurotab.OptionError, match="--table is for a database"):
            bank.predict(data, table="t")
