"""Synthetic customers, models of them and a real server, for the tests of the ways to deploy."""

import json
import os
import re
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl

import neurotab
from tests.helpers.users import COMMAND, PATIENCE

DOCS = Path(__file__).parents[2] / "docs"


def customers(rows=400, seed=0):
    """Age and a German address raise the chance of leaving. Income has gaps, and 0 for unknown."""
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 80, rows)
    country = rng.choice(["France", "Germany", "Spain"], rows)
    income = rng.lognormal(10, 0.5, rows).round(2)
    risk = (age - 50) / 8 + 2 * (country == "Germany") + rng.normal(size=rows)
    first_day = date(2020, 1, 1)
    return pl.DataFrame(
        {
            "Age": age,
            "Country": country,
            "Income": pl.Series(
                np.where(rng.random(rows) < 0.1, rng.choice([np.nan, 0], rows), income),
                nan_to_null=True,
            ),
            "Joined": [first_day + timedelta(int(day)) for day in rng.integers(0, 1500, rows)],
            "Exited": np.where(risk > 1, "yes", "no"),
        }
    )


def mixed(task, rows=400, seed=0):
    """The customers' numbers, categories, dates and gaps, with a target `y` for this task."""
    table = customers(rows, seed).drop("Exited")
    age, country, joined = table["Age", "Country", "Joined"]
    score = (age / 8 + joined.dt.year() % 10).to_numpy() + 2 * (country == "Germany").to_numpy()
    score += np.random.default_rng([seed, 1]).normal(size=rows)
    truth = {
        "binary": np.where(score > 9, "yes", "no"),
        "multiclass": np.array(["low", "mid", "high"])[np.digitize(score, [7, 10])],
        "regression": 100 * np.exp(score / 8),
    }
    return table.with_columns(y=truth[task])


@cache
def churn_model():
    return neurotab.train(customers(), target="Exited", missing={"Income": [0]}, effort="fast")


def doc_examples(page, language):
    text = (DOCS / page).read_text(encoding="utf-8")
    blocks = re.findall(rf"^```{language}\n(.*?)^```", text, flags=re.DOTALL | re.MULTILINE)
    assert blocks, f"{page} has no {language} example"
    return blocks


def run_onnx(path, frame):
    """Score a frame as a user of the file would, knowing only what the file says of itself."""
    session = onnxruntime.InferenceSession(path)
    about = json.loads(session.get_modelmeta().custom_metadata_map["neurotab"])
    feed = {}
    for wanted in about["inputs"]:
        name = wanted["name"]
        cells = frame[name if name in frame.columns else name.removesuffix("_input")]
        if wanted["kind"] in ("category", "text"):
            feed[name] = cells.cast(pl.String).fill_null("").to_numpy()
        elif wanted["kind"] == "date":
            feed[name] = (cells.cast(pl.Datetime).dt.epoch("s") / 86_400).to_numpy()
        else:
            feed[name] = cells.cast(pl.Float64).to_numpy()
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


@dataclass
class Server:
    url: str
    process: subprocess.Popen
    log: str = ""  # all that it printed, once it has stopped


@contextmanager
def serving(model_path, *options, token=None):
    """Run `neurotab serve` on a free port of loopback."""
    environment = {k: v for k, v in os.environ.items() if k != "NEUROTAB_TOKEN"}
    process = subprocess.Popen(
        [COMMAND, "serve", str(model_path), "--port", "0", *options],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=environment | ({"NEUROTAB_TOKEN": token} if token else {}),
    )
    server = Server("", process)
    try:
        greeting = process.stdout.readline()
        found = re.search(r"http://\S+:\d+", greeting)
        assert found, greeting + process.stdout.read()
        server.url = found[0]
        yield server
    finally:
        process.terminate()
        server.log = process.communicate(timeout=PATIENCE)[0]
