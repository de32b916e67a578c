"""Scoring over HTTP and in ONNX Runtime. Each function runs in a process of its own."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.processes import running
from benchmarks.stopwatch import median_seconds, print_step, step
from benchmarks.timing.shapes import (
    BODY_ROWS,
    CSV_BODY,
    JSON_BODY,
    MODEL,
    NEW,
    ONE_ROW,
    ONNX,
    read_frame,
    read_keywords,
)

# A graph holds every layer's output for all the rows that it is given.
_CELLS_IN_A_RUN = 100_000


def http_row() -> None:
    body, start = Path(ONE_ROW).read_bytes(), time.perf_counter()
    with _service() as connection:
        print_step("`serve`, until it answers", time.perf_counter() - start)
        print_step("HTTP, one row", median_seconds(lambda: _ask(connection, "/predict", body)))


def http_bodies() -> None:
    rows = json.loads(Path(BODY_ROWS).read_text())
    bodies = [
        ("HTTP, JSON records", "/predict", JSON_BODY),
        ("HTTP, a CSV file", "/predict/file", CSV_BODY),
    ]
    with _service() as connection:
        for label, route, path in bodies["per" in read_keywords() :]:  # a log comes only as a file
            body = Path(path).read_bytes()
            with step(label, f"{rows[path]:,} rows" if rows[path] < rows["table"] else ""):
                _ask(connection, route, body)


@contextmanager
def _service() -> Iterator[HTTPConnection]:
    """This client stays smaller than the server, so the peak memory is the server's."""
    with (
        running([sys.executable, "-m", "neurotab", "serve", MODEL]) as (_, port),
        closing(HTTPConnection("127.0.0.1", port)) as connection,
    ):
        _ask(connection, "/health")
        yield connection


def _ask(connection: HTTPConnection, route: str, body: bytes | None = None) -> None:
    connection.request("GET" if body is None else "POST", route, body)
    answer = connection.getresponse()
    if answer.status != 200:
        raise SystemExit(f"{route} answered {answer.status}: {answer.read(300)!r}")
    while answer.read(2**20):
        pass


def onnx_runtime() -> None:
    import onnxruntime

    frame = read_frame(NEW)
    with step("ONNX Runtime, opening"):
        session = onnxruntime.InferenceSession(ONNX, providers=["CPUExecutionProvider"])
    columns = {
        given.name: (
            frame[given.name].fill_null("")
            if given.type == "tensor(string)"
            else frame[given.name].cast(float)
        ).to_numpy()
        for given in session.get_inputs()
    }

    def rows(start: int, count: int) -> dict:
        return {name: cells[start : start + count] for name, cells in columns.items()}

    first, size = rows(0, 1), _CELLS_IN_A_RUN // len(columns)
    print_step("ONNX Runtime, one row", median_seconds(lambda: session.run(None, first)))
    with step("ONNX Runtime, every row"):
        for start in range(0, frame.height, size):
            session.run(None, rows(start, size))
