"""Each mistake gets one clear message, and nothing ever shows or stores a password."""

import pickle
import socket
import traceback
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.testclient import TestClient

import neurotab
from neurotab.base import errors
from neurotab.serve.routes import create_app
from neurotab.table import locate, read_table
from neurotab.table.io.database import reading
from neurotab.table.io.database.address import Address
from tests.helpers.postgres import PASSWORD
from tests.helpers.users import CUSTOMERS, NEW


@pytest.fixture
def closed_port():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def refused(cli, bank_file):
    def check(url, *flags, words):
        ran = cli("predict", bank_file, url, *flags)
        ran.refused(*words)
        assert "hunter2" not in ran.err and "xyzzy" not in ran.err

    return check


def test_a_wrong_table_or_query(database, refused):
    database.load("orders", NEW)
    url = database.url
    refused(url, "--table", "order", words=["no table 'order'", "Did you mean 'orders'?"])
    refused(url, "--query", "select * from nope", words=["Cannot read the query in", "nope"])
    refused(url, "--query", "select * form orders", words=["syntax error", "Check the query"])
    refused(url, "--query", 'select *, "Agee" from orders', words=["column", "Agee"])
    refused(url, "--query", "orders", words=["SELECT", "--table"])
    refused(url, "--query", "select 1 n", words=[f"the query in {database.name}", "Age"])
    refused(url, words=["--table NAME or --query SQL"])
    refused(url, "--table", "t", "--query", "q", words=["not both"])
    refused(url, "--table", "orders\0x", words=["--table", "not valid text"])


@pytest.mark.parametrize("role", ["", "join-", "test-"])
def test_a_mistake_in_what_to_read_names_the_option_that_mends_it(database, role):
    query, table = f"--{role}query", f"--{role}table"
    for way, text, words in [
        ("query", "selct * from t", f"^{query} takes.* 'selct'. Did you mean SELECT"),
        ("query", "-- all\nWTIH w as (select 1) select 2", "'WTIH'. Did you mean WITH"),
        ("query", "selects", f"'selects'. To read a whole table, give its name with {table}"),
        ("query", "selected.orders", f"give its name with {table}"),
        ("query", "delete from t", "'delete'. Reading never changes a database"),
        ("query", "'select 1'", "Check how it is quoted"),
        ("query", "-- select 1", "has no statement"),
        ("query", "select 1; select 2", "more after a semicolon"),
        ("table", "select * from t", f"{table} takes a name. Give a query with {query}"),
        ("table", "selct a, b FROM t", f"Give a query with {query}"),
        ("table", "orders from March", "no table 'orders from March'. (?!--)"),
    ]:
        chosen = {"table": "t"} if role else {}
        chosen[role.replace("-", "_") + way] = text
        found = locate(chosen, database.url, join=None, test=None)
        with pytest.raises(neurotab.NeurotabError, match=words):
            read_table(found[["", "join-", "test-"].index(role)])


@pytest.mark.parametrize("role", ["join", "test"])
def test_a_tables_name_in_place_of_a_file(sqlite, role, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(neurotab.OptionError, match=f"no file 'people'.*--{role}-table NAME"):
        locate({"table": "t"}, sqlite.url, **{role: "people"})
    (tmp_path / "people").touch()
    assert locate({"table": "t"}, sqlite.url, **{role: "people"})[1] == "people"


def test_a_query_that_fails_far_down(database, refused):
    failure = (
        "1 / (n - 20000)" if database.name == "postgres" else "iif(n < 20000, 1, json(n || 'x'))"
    )
    query = f"""with recursive g(n) as (select 1 union all select n + 1 from g where n < 30000)
        select {failure} from g"""
    words = ": division by zero." if database.name == "postgres" else ": malformed JSON."
    refused(database.url, "--query", query, words=[f"the query in {database.name}{words}"])


def test_options_that_do_not_go_together(sqlite, refused, new_csv):
    refused(new_csv, "--table", "t", words=["--table is for a database"])
    refused(new_csv, "--join-table", "t", words=["Give --join as a URL"])
    refused(new_csv, "--into", "t", words=["Give -o its URL"])
    refused(new_csv, "-o", sqlite.url, words=["--into NAME"])
    refused(sqlite.url, "--table", "t", "-o", sqlite.path, words=["Choose another name"])
    refused(f"sqlite:///{new_csv}", "--table", "t", words=["not a database"])
    refused(new_csv, "-o", f"sqlite:///{new_csv}", "--into", "t", words=["not a database"])
    refused(new_csv, "-o", f"{sqlite.url}/a.db", "--into", "t", words=["Check its path"])
    refused("sqlite://shop.db", "--table", "t", words=["sqlite:/// followed by"])


def test_a_missing_extra(refused, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda _module: None)
    refused("sqlite:///shop.db", "--table", "t", words=['pip install ".[sql]"'])


def test_a_wrong_host(refused, closed_port, new_csv):
    url = f"postgresql://ann:{PASSWORD}@127.0.0.1:{closed_port}/shop"
    words = [f"Cannot connect to postgresql://ann@127.0.0.1:{closed_port}/shop", "refused"]
    refused(url, "--table", "t", words=words)
    refused(new_csv, "-o", url, "--into", "t", words=words)


def test_a_wrong_password_database_or_privilege(postgres, refused, new_csv):
    url = postgres.url
    refused(url.replace("2x", "2-x"), "--table", "t", words=["password authentication failed"])
    refused(url.replace(f":{PASSWORD}", ""), "--table", "t", words=["no password", "PGPASSWORD"])
    refused(url + "2", "--table", "t", words=['database "postgres2" does not exist'])
    postgres.run(f"create role guest login password '{PASSWORD}'; create table public.locked ()")
    refused(url, "--table", "public.locked", words=["no columns"])
    url = url.replace("//ann", "//guest")
    refused(url, "--table", "locked", words=[": permission denied for table locked."])
    refused(new_csv, "-o", url, "--into", "t", words=["Cannot write t", "permission denied"])


def test_a_connection_that_is_lost_while_reading(postgres, refused):
    ending = "case when g = 90000 then pg_terminate_backend(pg_backend_pid()) end"
    query = f"select g, {ending} from generate_series(1, 100000) g"
    refused(postgres.url, "--query", query, words=["was lost"])


def test_postgresqls_variables_and_password_file_work(postgres, bank, monkeypatch, tmp_path):
    postgres.load("t", NEW[:3])
    port, password = postgres.server.port, "p@ss/w:rd #?% é"
    postgres.run(f"create role bob superuser login password '{password}'")
    table = f"{postgres.schema}.t"
    for url in (
        f"postgresql+psycopg://bob:{quote(password, '')}@127.0.0.1:{port}/postgres",
        f"postgres://127.0.0.1:{port}?user=bob&password={quote(password, '')}&dbname=postgres",
    ):
        assert len(bank.predict(url, table=table)) == 3
    for name, value in {"HOST": "127.0.0.1", "PORT": port, "USER": "ann"}.items():
        monkeypatch.setenv(f"PG{name}", str(value))
    with monkeypatch.context() as patch:
        patch.setenv("PGPASSWORD", PASSWORD)
        patch.setenv("PGDATABASE", "postgres")
        assert len(bank.predict("postgresql://", table="t")) == 3
    (tmp_path / "pgpass").write_text(f"127.0.0.1:{port}:*:ann:{PASSWORD}\n")
    (tmp_path / "pgpass").chmod(0o600)
    assert len(bank.predict("postgresql:///postgres", table="t")) == 3


@pytest.mark.parametrize(
    "form",
    [
        *(f"postgresql://ann:hunter2{mark}xyzzy@HOST/shop" for mark in [*" /@%#?:&\\'", "%00"]),
        "postgresql://ann:hunter2/xyzzy?a=b@HOST",
        "postgresql://HOST/shop?password=hunter2xyzzy",
        "postgresql://HOST?password=hunter2@xyzzy",
        "postgresql://HOST/shop?password=hunter2&xyzzy",
        "postgresql://HOST/shop?password=hunter2&xyzzy=1",
        "postgresql://HOST/shop&password=hunter2xyzzy",
        "postgresql://HOST/shop?sslpassword=hunter2xyzzy&sslmode=sometimes",
        "postgresql+psycopg://ann:hunter2xyzzy@HOST/shop",
        "postgresql:/ann:hunter2xyzzy@HOST/shop",
        "jdbc:postgresql://HOST/shop?password=hunter2xyzzy",
        "mysql://ann:hunter2xyzzy@HOST/shop",
        "ann:hunter2xyzzy@HOST/shop",
        "host=127.0.0.1 password=hunter2xyzzy",
    ],
)
def test_no_url_gives_its_password_away_in_python(form, bank, closed_port, monkeypatch):
    # Even a URL that was misread could then lead nowhere else.
    monkeypatch.setenv("PGHOSTADDR", "127.0.0.1")
    monkeypatch.setenv("PGPORT", str(closed_port))
    url = form.replace("HOST", f"127.0.0.1:{closed_port}")
    for call in (
        lambda: bank.predict(url, table="t"),
        lambda: bank.write_predictions(NEW, url, into="t"),
        lambda: bank.predict(Path(url), table="t"),
        lambda: bank.predict([url], table="t"),
    ):
        with pytest.raises(neurotab.NeurotabError) as caught:
            call()
        shown = "".join(traceback.format_exception(caught.value))
        assert "hunter2" not in shown and "xyzzy" not in shown


@given(st.text("ab1 :/?@#%&=,[]\\\n", max_size=6), st.sampled_from(["", "12"]))
def test_no_part_of_any_password_is_taken_for_a_name(middle, start):
    try:
        address = Address.of(f"postgresql://ann:{start}{middle}zz@db.invalid/shop")
    except neurotab.OptionError as error:
        assert "zz" not in str(error)
    else:
        assert (address.shown, address.database) == ("postgresql://ann@db.invalid/shop", "shop")
        assert "zz" not in repr(address)


@pytest.mark.parametrize(
    "command",
    [
        "predict URL MODEL",
        "predict URL CSV",
        "predict MODEL CSV URL",
        "predict MODEL CSV --top=URL",
        "predict MODEL CSV --value URL",
        "evaluate MODEL CSV --report URL",
        "compare URL MODEL CSV",
        "train CSV --target Exited -o URL",
        "train CSV --target Exited --recipe URL -o OUT",
        "export MODEL -o URL",
        "URL",
    ],
)
def test_a_url_in_the_wrong_place_is_not_repeated(command, cli, bank_file, new_csv, tmp_path):
    words = {"MODEL": bank_file, "CSV": new_csv, "OUT": tmp_path / "m.ntab"}
    url = f"postgresql://ann:{PASSWORD}@db.invalid/shop"
    ran = cli(*(words.get(word, word.replace("URL", url)) for word in command.split()))
    assert ran.status == 2 and "Error" in ran.err and PASSWORD not in ran.out + ran.err


def test_the_password_is_in_no_output_or_file(postgres, cli, tiny, tmp_path, monkeypatch):
    postgres.load("old", CUSTOMERS)
    postgres.load("new", NEW)
    monkeypatch.chdir(tmp_path)
    url, kept = postgres.url, []
    for command in [
        f"train {url} --table old --test {url} --test-table new --target Exited --recipe {tiny} "
        "-o m.ntab --report 1.html",
        f"retrain m.ntab {url} --table old -o n.ntab --report 2.html --force --json",
        f"evaluate m.ntab {url} --table new --report 3.html --json",
        f"drift m.ntab {url} --table new --report 4.html --json",
        f"compare m.ntab n.ntab {url} --table new --report 5.html",
        f"predict m.ntab {url} --table new --stamp -o {url} --into scores",
        "describe n.ntab --json",
    ]:
        ran = cli(*command.split())
        assert ran.status == 0, ran.err
        kept += [ran.out.encode(), ran.err.encode()]
    kept += [file.read_bytes() for file in tmp_path.iterdir()]
    assert len(kept) == 2 * 7 + 7
    kept += [(postgres.server.folder / "log").read_bytes(), str(postgres.read("scores")).encode()]
    model = neurotab.train(url, table="old", target="Exited", recipe=tiny)
    kept += [pickle.dumps(model), repr(model.trained).encode()]
    assert not [each for each in kept if PASSWORD.encode() in each]


def test_the_service_opens_no_url_that_a_request_names(sqlite, bank, monkeypatch):
    sqlite.load("t", NEW)
    opened = []
    monkeypatch.setattr(reading, "connect", lambda *given, **_: opened.append(given))
    monkeypatch.setattr(Address, "of", opened.append)
    url = sqlite.url
    with TestClient(create_app(bank.trained), base_url="http://127.0.0.1") as client:
        answers = [
            client.post("/predict", json=url),
            client.post("/predict", json=[url]),
            client.post("/predict", json={"data": url, "table": "t"}),
            client.post("/predict/file", params={"name": url}, content=url),
            client.post("/predict/file", params={"name": url, "table": "t"}, content=url),
            client.post("/predict/file", params={"join": url}, content=NEW.write_csv()),
        ]
    assert {answer.status_code for answer in answers} <= {400, 422} and not opened
