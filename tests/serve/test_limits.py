"""Clients that stall, crowd or come from another site, and a service that stops or panics."""

import asyncio
import json
import socket
import tempfile
import threading
import time
from contextlib import ExitStack, suppress

import httpx
import polars as pl
import pytest
import uvicorn

import neurotab
from neurotab.model.score import Scorer
from neurotab.predictor.predictor import Predictor
from neurotab.serve import connections, messages, predicting, serve
from neurotab.serve.routes import create_app
from neurotab.table.io import csv
from tests.helpers.deploying import serving
from tests.helpers.members import MEMBER, MODEL, members

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")


def ask(method, path, token=None, **options):
    async def answer():
        transport = httpx.ASGITransport(create_app(neurotab.load(MODEL).trained, token=token))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost:81") as client:
            return await client.request(method, path, **options)

    return asyncio.run(answer())


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def head(path, size):
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {size}\r\n\r\n".encode()


@pytest.fixture
def connect():
    """Open a socket to a port of loopback, with so little room that a download soon stalls."""
    with ExitStack() as undo:

        def opened(port, sent=b""):
            client = undo.enter_context(socket.socket())
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.settimeout(60)
            client.connect(("127.0.0.1", port))
            client.sendall(sent)
            return client

        yield opened


@pytest.fixture
def server(monkeypatch):
    """The real service on a thread, where a test can shorten its limits."""
    made, run = [], uvicorn.Server.run
    monkeypatch.setattr(uvicorn.Server, "run", lambda s, sockets: made.append(s) or run(s, sockets))
    monkeypatch.setattr(connections, "_SECONDS_BETWEEN_LOOKS", 0.05)
    monkeypatch.setattr(connections, "_SECONDS_TO_FINISH", 0.1)
    monkeypatch.delenv("NEUROTAB_TOKEN", raising=False)
    thread = threading.Thread(target=serve, args=[neurotab.load(MODEL).trained], kwargs={"port": 0})
    thread.start()
    until(lambda: made and made[0].started)
    (running,) = made
    running.port, running.thread = running.servers[0].sockets[0].getsockname()[1], thread
    yield running
    running.should_exit = True
    thread.join()


def wide_file():
    """More than the system's buffers hold."""
    return members(200).with_columns(note=pl.lit("x" * 50_000)).write_csv().encode()


def test_idle_and_half_sent_requests_are_closed(server, connect, monkeypatch):
    monkeypatch.setattr(connections, "MAX_HEAD_SECONDS", 0.2)
    whole = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
    clients = [connect(server.port, sent) for sent in (b"", whole[:20], whole + whole[:20])]
    for client in clients:
        with suppress(ConnectionResetError):
            while client.recv(1000):
                pass
    trickle = connect(server.port, whole[:-2])
    with pytest.raises(ConnectionError):
        until(lambda: trickle.sendall(b"a: b\r\n"))
    until(lambda: not server.server_state.connections)


def test_slow_scoring_is_no_stall(server, connect, monkeypatch):
    client, read = connect(server.port), Scorer.read
    monkeypatch.setattr(Scorer, "read", lambda *given: time.sleep(0.8) or read(*given))
    body = json.dumps([MEMBER] * 20).encode()
    client.sendall(head("/predict", len(body)) + body)
    until(lambda: server.server_state.tasks)
    for name in ("MAX_HEAD_SECONDS", "MAX_STALL_SECONDS"):
        monkeypatch.setattr(connections, name, 0.2)
    assert client.recv(100).startswith(b"HTTP/1.1 200")


def test_endless_headers_are_refused(server, connect):
    client = connect(server.port, b"GET /health HTTP/1.1\r\nA: " + b"a" * 65_000)
    assert client.recv(100).startswith(b"HTTP/1.1 400")


@pytest.mark.parametrize(("size", "status"), [(64_000, b"200"), (64_001, b"400")])
def test_a_head_that_arrives_whole_is_held_to_the_limit(server, connect, size, status):
    start = b"GET /health HTTP/1.1\r\nHost: localhost\r\nA: "
    client = connect(server.port, start.ljust(size - 4, b"a") + b"\r\n\r\n")
    assert client.recv(100).startswith(b"HTTP/1.1 " + status)


@pytest.mark.parametrize("path", ["/predict", "/predict/file"])
def test_a_stalled_or_trickling_body_gets_a_408(server, connect, monkeypatch, path):
    monkeypatch.setattr(messages, "MAX_STALL_SECONDS", 0.2)
    assert connect(server.port, head(path, 10**6) + b"[").recv(100).startswith(b"HTTP/1.1 408")
    trickle = connect(server.port, head(path, 10**6))
    with pytest.raises(ConnectionError):
        until(lambda: trickle.sendall(b" "))


def test_uploads_past_the_cap_get_a_503_while_small_requests_go_on(server, connect):
    def status(body):
        client = connect(server.port, head("/predict", len(body)) + body)
        return int(client.recv(100).split()[1])

    stalled = [connect(server.port, head("/predict/file", 50 * 10**6)) for _ in range(4)]
    until(lambda: len(server.server_state.tasks) == 4)
    small, large = (json.dumps([MEMBER] * rows).encode() for rows in (100, 3000))
    assert (status(large), status(small)) == (503, 200)
    stalled[0].close()
    until(lambda: status(large) == 200)


def test_a_finished_upload_gives_its_room_back(server, connect, monkeypatch):
    monkeypatch.setattr(messages, "MAX_BYTES_IN_FLIGHT", 100_000)
    for path in ["/predict", "/predict/file"] * 2:
        client = connect(server.port, head(path, 70_000) + b"?" * 70_000)
        assert client.recv(100).startswith(b"HTTP/1.1 422")


def test_a_download_that_nobody_takes_is_closed(server, connect, monkeypatch):
    monkeypatch.setattr(connections, "MAX_STALL_SECONDS", 0.2)
    files, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: files.append(make()) or files[-1])
    client = connect(server.port, head("/predict/file", len(body := wide_file())) + body)
    assert client.recv(100).startswith(b"HTTP/1.1 200")
    until(lambda: files[0].closed and not server.server_state.connections)


def test_a_service_killed_during_a_download_leaves_no_file(connect, scratch_folder):
    with serving(MODEL) as running:
        port, body = int(running.url.rpartition(":")[2]), wide_file()
        client = connect(port, head("/predict/file", len(body)) + body)
        assert client.recv(100).startswith(b"HTTP/1.1 200")
        running.process.kill()
    assert not list(scratch_folder.iterdir())


def test_a_service_stopped_while_it_writes_a_workbook_leaves_no_file(
    server, connect, tmp_path, monkeypatch, small_batches
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    read, batches = Scorer.read, []
    monkeypatch.setattr(
        Scorer, "read", lambda *given: batches.append(time.sleep(0.3)) or read(*given)
    )
    body = members(100_000).write_csv().encode()
    connect(server.port, head("/predict/file?name=a.xlsx", len(body)) + body)
    until(lambda: list(tmp_path.iterdir()))
    server.should_exit = True
    server.thread.join()
    assert not list(tmp_path.iterdir())
    assert len(batches) < len(body) // csv.BLOCK_BYTES


def test_too_many_rows_for_reasons_are_refused_before_any_is_scored(monkeypatch, small_batches):
    monkeypatch.setattr(predicting, "MAX_EXPLAINED_CELLS", 2 * 2999)
    monkeypatch.setattr(Scorer, "read", lambda *_: 1 / 0)
    answer = ask("POST", "/predict/file?explain=1", content=members(3000).write_csv())
    assert answer.status_code == 413


@pytest.mark.parametrize(
    ("token", "headers", "status"),
    [
        (None, {"Origin": "http://localhost:81"}, 200),
        (None, {"Origin": "https://other.example"}, 403),
        (None, {"Origin": "http://localhost:82"}, 403),
        (None, {"Origin": "http://localhost:81.other.example"}, 403),
        (None, {"Origin": "null"}, 403),
        (None, {"Origin": "http://a.example", "X-Forwarded-Host": "a.example"}, 403),
        ("key", {"Origin": "https://other.example"}, 403),
        ("key", {"Origin": "null"}, 403),
        ("key", {"Origin": "https://a.example", "Host": "a.example"}, 200),
        ("key", {"Origin": "http://a.example", "X-Forwarded-Host": "a.example"}, 200),
        ("key", {"Origin": "https://a.example", "Sec-Fetch-Site": "same-origin"}, 200),
    ],
)
def test_only_the_services_own_page_is_answered(token, headers, status):
    headers = headers | {"Authorization": "Bearer key"}
    assert ask("POST", "/predict", token, json=MEMBER, headers=headers).status_code == status
    assert ask("GET", "/model", token, headers=headers).status_code == status


def test_a_panic_gets_a_500_and_the_service_goes_on(server, monkeypatch):
    def panic(*_):
        raise pl.exceptions.PanicException("a private cell")

    sent = [("/predict", json.dumps(rows)) for rows in (MEMBER, [MEMBER] * 20)]
    sent.append(("/predict/file", members(3).write_csv()))
    with httpx.Client(base_url=f"http://127.0.0.1:{server.port}", trust_env=False) as client:
        with monkeypatch.context() as patch:
            patch.setattr(Predictor, "predict", panic)
            for path, body in sent:
                failed = client.post(path, content=body, timeout=60)
                assert failed.status_code == 500 and "private" not in failed.text
        assert [client.post(p, content=b, timeout=60).status_code for p, b in sent] == [200] * 3


def test_a_file_keeps_its_byte_order_mark_and_gets_a_name():
    answer = ask("POST", "/predict/file", content=members(3).write_csv().encode("utf-8-sig"))
    assert answer.content.startswith("número,".encode("utf-8-sig"))
    assert answer.headers["Content-Disposition"] == 'attachment; filename="scored.csv"'
    assert answer.headers["Content-Type"].startswith("text/csv")
    assert int(answer.headers["Content-Length"]) == len(answer.content)
