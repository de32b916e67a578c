"""Load `neurotab serve`, and then FastAPI around CatBoost, with single rows from 32 clients.

    python -m benchmarks.serving DATA_FOLDER [--seconds 30] [--model MODEL]

Every tenth client sends only bad records. Each server is one process, with no access log.
"""

import argparse
import asyncio
import json
import os
import re
import sys
import tempfile
import time
from collections import Counter
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.processes import running
from benchmarks.records import markdown
from benchmarks.tables import read_manifest

TABLE = "Churn_Modelling.csv"
CLIENTS = 32
WARM_UP_SECONDS = 1.5
PEER_MODEL = "BENCHMARK_PEER_MODEL"


def peer_app():
    """The usual wrapper, at its fastest: no hop to a thread, and one thread in CatBoost."""
    from catboost import CatBoostClassifier
    from fastapi import FastAPI
    from pydantic import create_model

    model = CatBoostClassifier().load_model(os.environ[PEER_MODEL])
    text = model.get_cat_feature_indices()
    fields = {name: str if at in text else float for at, name in enumerate(model.feature_names_)}
    record_type = create_model("Record", **fields)
    app = FastAPI()

    @app.post("/predict")
    async def predict(record: record_type):
        chance = model.predict_proba(pd.DataFrame([record.model_dump()]), thread_count=1)[0, 1]
        return {"prediction": int(chance >= 0.5), "probability": float(chance)}

    return app


def as_request(record: dict) -> bytes:
    body = json.dumps(record).encode()
    head = "POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


async def client(port: int, requests: list[bytes], until: float) -> list[tuple[int, float]]:
    """Each answer's status and seconds. It is bare, so that the server is what is measured."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    answers = []
    for request in cycle(requests):
        if (start := time.perf_counter()) > until:
            break
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        answers.append((int(head[9:12]), time.perf_counter() - start))
    writer.close()
    return answers


async def load(port: int, records: list[dict], seconds: float) -> tuple[list, list]:
    """The answers to good records, and those to bad ones."""
    number = next(name for name, cell in records[0].items() if not isinstance(cell, str))
    good = [as_request(record) for record in records]
    bad = [as_request(record | {number: f"ask {at}"}) for at, record in enumerate(records)]
    is_bad = [place % 10 == 9 for place in range(CLIENTS)]
    until = time.perf_counter() + seconds
    answers = await asyncio.gather(
        *(client(port, (bad if is_bad[at] else good)[at::CLIENTS], until) for at in range(CLIENTS))
    )
    return tuple(
        [answer for at in range(CLIENTS) if is_bad[at] == wanted for answer in answers[at]]
        for wanted in (False, True)
    )


def measure(server: psutil.Process, port: int, records: list[dict], seconds: float) -> list:
    asyncio.run(load(port, records, WARM_UP_SECONDS))
    before = server.memory_info().rss
    good, bad = asyncio.run(load(port, records, seconds))
    after = server.memory_info().rss
    statuses = Counter(status for status, _ in good)
    median, slowest = 1000 * np.quantile([taken for _, taken in good], [0.5, 0.99])
    return [
        round(statuses[200] / seconds),
        f"{median:.1f} / {slowest:.1f}",
        f"{len(good) - statuses[200]} of {len(good):,}",
        f"{sum(status == 422 for status, _ in bad):,} of {len(bad):,}",
        f"{before / 1e6:.0f} → {after / 1e6:.0f}",
    ]


def main() -> None:
    from catboost import CatBoostClassifier

    import neurotab

    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="the benchmark tables, with manifest.json")
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--model", type=Path, help=f"a saved model of {TABLE}, to skip training")
    arguments = parser.parse_args()
    entry = read_manifest(arguments.folder)[TABLE]
    table = pd.read_csv(arguments.folder / TABLE).drop(columns=entry["drop"])
    inputs = table.drop(columns=entry["target"])
    records = inputs.to_dict("records")

    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = arguments.model or Path(folder, "model.ntab"), f"{folder}/model.cbm"
        if not arguments.model:
            neurotab.train(table, target=entry["target"]).save(ours)
        text = list(inputs.select_dtypes(exclude="number"))
        peer = CatBoostClassifier(cat_features=text, verbose=False, allow_writing_files=False)
        peer.fit(inputs, table[entry["target"]]).save_model(theirs)
        uvicorn = [sys.executable, "-m", "uvicorn", "--factory", "--log-level", "warning"]
        commands = {
            "neurotab": [str(Path(sys.executable).with_name("neurotab")), "serve", str(ours)],
            "FastAPI and CatBoost": [*uvicorn, "--no-access-log", "benchmarks.serving:peer_app"],
        }
        rows = []
        for name, command in commands.items():
            with running(command, **{PEER_MODEL: theirs}) as (server, port):
                rows.append([name, *measure(server, port, records, arguments.seconds)])
    header = ["Server", "Good requests/s", "Median / 99th percentile, ms", "Good that failed"]
    print(markdown([*header, "Bad that got 422", "Memory, MB"], rows))
    print(f"\nneurotab answers {rows[0][1] / rows[1][1]:.1f} times as many.")


if __name__ == "__main__":
    main()
