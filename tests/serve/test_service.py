"""The service: the real server on loopback, and the app alone where a test must reach inside."""

import asyncio
import http.client
import io
import json
import random
import signal
import socket
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import polars as pl
import pytest
from fastapi.openapi.models import OpenAPI
from hypothesis import given
from hypothesis import strategies as st

import neurotab
from neurotab.analysis.explain import shapley
from neurotab.model.score import Scorer
from neurotab.predictor.predictor import Predictor
from neurotab.serve import serve
from neurotab.serve.predicting import MAX_FILE_BYTES, MAX_JSON_BYTES
from neurotab.serve.routes import create_app
from tests.helpers import workbooks
from tests.helpers.deploying import churn_model, customers, doc_examples, serving
from tests.helpers.users import PATIENCE

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")

RECORD = {"Age": 64, "Country": "Germany", "Income": 31000, "Joined": "2021-03-15"}


@pytest.fixture(scope="module")
def client(churn_file):
    with serving(churn_file) as server, connect(server) as client:
        yield client


def connect(server):
    return httpx.Client(base_url=server.url, trust_env=False, timeout=PATIENCE)


def in_process():
    transport = httpx.ASGITransport(create_app(churn_model().trained))
    return httpx.AsyncClient(transport=transport, base_url="http://localhost")


def problem(response, status=422):
    assert response.status_code == status, response.text
    return response.json()["detail"][0]


def test_it_starts_on_loopback_and_is_healthy(client):
    assert client.base_url.host == "127.0.0.1"
    assert client.get("/health").json() == {"status": "ok"}


@pytest.mark.parametrize("rows", [0, 1, 3, 2000])
def test_a_list_gets_a_list_with_the_fields_that_predict_writes(client, rows):
    records = json.loads(customers(rows, seed=1).drop("Exited").write_json())
    answer = client.post("/predict", json=records).json()
    assert answer == [pytest.approx(row, abs=1e-6) for row in churn_model().predict(records)]


def test_a_record_gets_a_record_and_its_other_fields_come_back(client):
    record = RECORD | {"id": "c-17", "prediction": "mine"}
    assert client.post("/predict", json=record).json() == churn_model().predict(record)
    scores = client.post("/predict?scores_only=true", json=record).json()
    assert list(scores) == ["prediction", "probability_no", "probability_yes"]


def test_reasons_come_on_request(client):
    answer = client.post("/predict?explain=2", json=RECORD).json()
    assert answer == churn_model().predict(RECORD, explain=2)
    assert answer["reason_1"].startswith("Age = 64 (+")


def test_a_new_category_is_scored_with_a_note(client):
    response = client.post("/predict", json=RECORD | {"Country": "Peru"})
    assert response.status_code == 200
    (note,) = json.loads(response.headers["Neurotab-Notes"])
    assert "'Country'" in note
    assert "Neurotab-Notes" not in client.post("/predict", json=RECORD).headers


@pytest.mark.parametrize(
    ("sent", "place"),
    [
        (RECORD | {"Age": "old"}, ["body", "Age"]),
        (RECORD | {"Age": [1]}, ["body", "Age"]),
        (RECORD | {"Country": {"name": "Spain"}}, ["body", "Country"]),
        (RECORD | {"Joined": "2021-02-30"}, ["body", "Joined"]),
        ({"Age": 30}, ["body", "Country"]),
        ([RECORD, RECORD | {"Income": "lots"}], ["body", 1, "Income"]),
    ],
)
def test_a_bad_record_gets_a_422_that_names_the_field(client, sent, place):
    found = problem(client.post("/predict", json=sent))
    assert found["loc"] == place
    assert repr(place[-1]) in found["msg"]
    assert "--" not in found["msg"]


def test_a_bad_cell_can_count_as_missing(client):
    query = "/predict?bad_cells=missing&scores_only=true"
    found = client.post(query, json=RECORD | {"Age": "old"}).json()
    assert found == client.post(query, json=RECORD | {"Age": None}).json()


@pytest.mark.parametrize("body", [b"", b"{", b"\xff", b"3", b"[3]", b"[" * 100_000, b'"\\ud800"'])
def test_a_body_that_holds_no_records_gets_a_422(client, body):
    assert problem(client.post("/predict", content=body))["loc"] == ["body"]


@pytest.mark.parametrize(
    "query",
    ["explian=1", "explain=two", "explain=-1", "interval=0.9", "scores_only=", "bad_cells=skip"],
)
def test_a_bad_option_gets_a_422(client, query):
    assert problem(client.post(f"/predict?{query}", json=RECORD))["loc"][0] == "query"


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=3,
)


@given(changes=st.dictionaries(st.sampled_from([*RECORD, "other"]), JSON, min_size=1))
def test_any_values_get_a_score_or_a_named_field(client, changes):
    response = client.post("/predict", content=json.dumps(RECORD | changes))
    if response.status_code == 200:
        answer = json.loads(response.text, parse_constant=pytest.fail)
        assert 0 <= answer["probability_yes"] <= 1
    else:
        assert problem(response)["loc"][-1] in changes


@pytest.mark.parametrize(
    ("path", "limit"), [("/predict", MAX_JSON_BYTES), ("/predict/file", MAX_FILE_BYTES)]
)
def test_an_oversized_body_gets_a_413_unread_or_as_soon_as_it_passes_the_limit(client, path, limit):
    declared = http.client.HTTPConnection("127.0.0.1", client.base_url.port, timeout=PATIENCE)
    declared.request("POST", path, headers={"Content-Length": str(limit + 1)})
    assert declared.getresponse().status == 413
    declared.close()

    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=PATIENCE) as endless:
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"
        endless.sendall(f"{head}{2 * limit:x}\r\n".encode() + b" " * (limit + 1))
        assert endless.recv(100).startswith(b"HTTP/1.1 413")


def test_the_description_and_the_schema_have_this_models_fields(client):
    about, table = client.get("/model").json(), customers()
    assert (about["target"], about["positive"]) == ("Exited", "yes")
    typical = {column["name"]: column["typical"] for column in about["columns"]}
    assert typical["Age"] == pytest.approx(table["Age"].median(), abs=1)
    assert typical["Country"] == table["Country"].mode()[0]
    assert (about["columns"][0]["low"], about["columns"][0]["high"]) == (18, 79)

    schema = client.get("/openapi.json").json()
    OpenAPI.model_validate(schema)
    operation = schema["paths"]["/predict"]["post"]
    body = operation["requestBody"]["content"]["application/json"]
    assert body["schema"]["oneOf"][0]["required"] == list(RECORD)
    answer = client.post("/predict?scores_only=true", json=body["example"]).json()
    promised = operation["responses"]["200"]["content"]["application/json"]["schema"]["oneOf"][0]
    assert list(answer) == list(promised["properties"])
    assert client.get("/docs").status_code == 404


@pytest.mark.parametrize(
    ("name", "write", "read"),
    [
        ("a.csv", pl.DataFrame.write_csv, pl.read_csv),
        ("../b.XLSX", pl.DataFrame.write_excel, pl.read_excel),
        ('c"\r\n.parquet', pl.DataFrame.write_parquet, pl.read_parquet),
        ("d.json", pl.DataFrame.write_json, pl.read_json),
    ],
)
def test_a_file_comes_back_scored_in_its_own_format(client, name, write, read):
    table, content = customers(30, seed=2), io.BytesIO()
    write(table, content)
    response = client.post("/predict/file", params={"name": name}, content=content.getvalue())
    scored = read(io.BytesIO(response.content))
    assert scored.columns == [*table.columns, "prediction", "probability_no", "probability_yes"]
    expected = churn_model().predict(table)["probability_yes"]
    assert scored["probability_yes"].to_list() == pytest.approx(expected.to_list(), abs=1e-5)


def test_a_file_keeps_its_notation_runs_no_formula_and_says_what_is_wrong(client):
    text = "Name;Age;Country;Income;Joined\n=cmd();64;España;3100,5;2021-03-15\n"
    refused = problem(client.post("/predict/file", content=text.encode("cp1252")))
    assert "encoding cp1252" in refused["msg"]
    response = client.post("/predict/file?encoding=cp1252", content=text.encode("cp1252"))
    assert response.text.splitlines()[1].startswith("'=cmd();64;España;3100,5;2021-03-15;")
    bad = client.post("/predict/file?name=new.csv", content=text.replace("64", "old"))
    assert problem(bad)["msg"].startswith("new.csv, column 'Age', data row 1: 'old'")


def test_no_file_is_left_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    async def statuses():
        async with in_process() as client:
            bodies = (customers(5).write_csv(), "Age\n3\n")
            return [(await client.post("/predict/file", content=b)).status_code for b in bodies]

    assert asyncio.run(statuses()) == [200, 422]
    assert not list(tmp_path.iterdir())


def test_small_requests_are_answered_while_a_large_one_is_being_scored(monkeypatch):
    started, released, read = threading.Event(), threading.Event(), Scorer.read

    def hold_large(self, rows, *options):
        if len(rows) > 1:
            started.set()
            assert released.wait(PATIENCE)
        return read(self, rows, *options)

    monkeypatch.setattr(Scorer, "read", hold_large)

    async def statuses():
        async with in_process() as client:
            large = asyncio.create_task(client.post("/predict", json=[RECORD] * 100))
            await asyncio.to_thread(started.wait, PATIENCE)
            small = [await client.post(f"/predict{q}", json=RECORD) for q in ("", "?explain=2")]
            assert not large.done()
            released.set()
            return [response.status_code for response in (*small, await large)]

    assert asyncio.run(statuses()) == [200, 200, 200]


def test_each_of_many_clients_gets_its_own_answer(client):
    records = [RECORD | {"Age": "old" if age % 10 == 0 else age} for age in range(200)]
    with ThreadPoolExecutor(32) as clients:
        responses = list(clients.map(lambda sent: client.post("/predict", json=sent), records))
    for sent, response in zip(records, responses, strict=True):
        if sent["Age"] == "old":
            assert response.status_code == 422
        else:
            assert response.json() == pytest.approx(churn_model().predict(sent), abs=1e-6)


def test_requests_that_come_together_share_a_pass_but_not_their_notation(monkeypatch):
    sent = [RECORD | {"Income": "31,000"}, [RECORD | {"Income": "3100,5"}, RECORD], [], RECORD]
    expected, passes, predict = list(map(churn_model().predict, sent)), [], Predictor.predict
    monkeypatch.setattr(
        Predictor, "predict", lambda self, rows: passes.append(rows) or predict(self, rows)
    )

    async def answers():
        async with in_process() as client:
            return await asyncio.gather(*(client.post("/predict", json=each) for each in sent))

    first, second, none, last = (response.json() for response in asyncio.run(answers()))
    assert [rows[:, 2].tolist() for rows in passes] == [[31000, 3100.5, 31000, 31000]]
    assert [first, *second, last] == [
        pytest.approx(row, abs=1e-6) for row in (expected[0], *expected[1], expected[3])
    ]
    assert none == []


def test_without_a_token_other_sites_are_refused(client):
    for host in ("rebound.example", "localhost.example", "127.0.0.1.example:8000"):
        assert problem(client.get("/model", headers={"Host": host}), 403)["loc"][-1] == "host"
    assert client.get("/model", headers={"Host": "localhost:8000"}).status_code == 200
    foreign = client.post("/predict", json=RECORD, headers={"Sec-Fetch-Site": "cross-site"})
    assert foreign.status_code == 403
    assert "default-src 'none'" in client.get("/").headers["Content-Security-Policy"]


def test_a_token_guards_the_model_and_the_log_holds_no_values(churn_file):
    with serving(churn_file, token="open-sesame") as server, connect(server) as client:
        for wrong in (b"Bearer open", b"Bearer open-sesame2", b"open-sesame", b"Bearer \xe9"):
            assert client.get("/model", headers={"Authorization": wrong}).status_code == 401
        for path in ("/predict", "/predict/file", "/openapi.json"):
            assert client.post(path, json=RECORD).status_code == 401
        assert client.get("/health").status_code == 200
        assert "Exited" not in client.get("/").text

        client.headers.update({"Authorization": "Bearer open-sesame", "Host": "models.example"})
        assert client.get("/openapi.json").json()["security"] == [{"token": []}]
        assert client.post("/predict", json=RECORD | {"Country": "Private"}).status_code == 200
        assert client.post("/predict", json=RECORD | {"Age": "Private"}).status_code == 422
        assert client.post("/predict/file?name=Private", content="Private").status_code == 422
        server.process.send_signal(signal.SIGINT)
        server.process.wait(PATIENCE)
    assert server.log == ""


def test_a_fault_is_logged_without_its_message(monkeypatch, caplog):
    def fail(self, values):
        raise ZeroDivisionError(RECORD)

    churn_model()
    monkeypatch.setattr(Predictor, "predict", fail)

    async def answer():
        async with in_process() as client:
            return await client.post("/predict", json=RECORD)

    response = asyncio.run(answer())
    assert response.status_code == 500
    assert "ZeroDivisionError" in caplog.text
    assert "Germany" not in caplog.text + response.text


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "0"])
def test_listening_beyond_loopback_needs_a_token(monkeypatch, host):
    monkeypatch.setenv("NEUROTAB_TOKEN", " ")
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it listened"))
    with pytest.raises(neurotab.OptionError, match="NEUROTAB_TOKEN"):
        serve(churn_model().trained, host=host, port=0)


def test_a_port_in_use_gets_one_message(client):
    with pytest.raises(neurotab.OptionError, match="Choose another --port"):
        serve(churn_model().trained, port=client.base_url.port)


def test_the_example_in_the_docs_runs(client, tmp_path):
    customers(5).write_csv(tmp_path / "new_customers.csv")
    script = doc_examples("serving.md", "sh")[0].replace(":8000", f":{client.base_url.port}")
    script = script.replace("curl ", "curl --noproxy '*' ")
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True, check=True)
    assert json.loads(done.stdout) == churn_model().predict(RECORD, explain=2)
    assert pl.read_csv(tmp_path / "scored.csv")["prediction"].count() == 5


LARGE_BODIES = {
    "/predict": lambda rows: json.dumps([RECORD] * rows),
    "/predict/file": lambda rows: pl.DataFrame([RECORD] * rows).write_csv(),
}


@pytest.mark.parametrize("path", LARGE_BODIES)
def test_reasons_for_too_many_rows_get_a_413(client, path):
    most = client.get("/model").json()["limits"]["explained_rows"]
    body = LARGE_BODIES[path](most + 1)
    assert "25,000 rows" in problem(client.post(f"{path}?explain=1", content=body), 413)["msg"]
    assert client.post(path, content=body).status_code == 200


@pytest.mark.parametrize("path", LARGE_BODIES)
def test_reasons_stop_when_their_client_leaves(monkeypatch, path):
    app, steps, sent, work = create_app(churn_model().trained), [], [], shapley._enumerate
    monkeypatch.setattr(shapley, "_EXACT_COLUMNS", len(RECORD))  # whose steps are easy to count
    monkeypatch.setattr(shapley, "_CELLS_AT_ONCE", 1)
    monkeypatch.setattr(shapley, "_enumerate", lambda *given: steps.append(1) or work(*given))
    unread = [{"type": "http.request", "body": LARGE_BODIES[path](100).encode()}]

    async def receive():
        if not unread and len(steps) < 3:
            await asyncio.Event().wait()
        return unread.pop() if unread else {"type": "http.disconnect"}

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "method": "POST", "path": path, "query_string": b"explain=1"}
    asyncio.run(app(scope | {"headers": [(b"host", b"localhost")]}, receive, send))
    assert (len(steps), sent[0]["status"]) == (3, 400)


def test_a_workbook_with_a_far_cell_leaves_the_service_up(client):
    book = workbooks.xlsb({(0, 0): "a", (1, 0): 1, (1_048_575, 16_383): 2})
    refusal = problem(client.post("/predict/file", content=book.content))
    assert "cell XFD1048576" in refusal["msg"]
    assert client.get("/health").status_code == 200


def test_a_parquet_file_that_would_abort_polars_leaves_the_service_up(client):
    whole = io.BytesIO()
    frame = pl.DataFrame({"a": range(60), "b": ["x", "yy", None] * 20, "c": [0.5, None, 2.0] * 20})
    frame.write_parquet(whole, compression="uncompressed")
    content, draws = bytearray(whole.getvalue()), random.Random(1617)
    for _ in range(draws.choice([1, 1, 3])):
        byte = draws.choice([255, 0, 127, draws.randrange(256)])
        content[draws.randrange(4, len(content) - 4)] = byte
    assert problem(client.post("/predict/file", content=bytes(content)))["loc"][0] == "body"
    assert client.get("/health").status_code == 200
