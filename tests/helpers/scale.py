"""A synthetic table, a quick network, and waiting for another process."""

import time

import numpy as np
import polars as pl

import neurotab
from tests.helpers.users import PATIENCE

QUICK = neurotab.Recipe(
    layers=[neurotab.Layer(units=8)], training=neurotab.Training(epochs=8, batch_size=32)
)


def customers(rows=4000, seed=0):
    """`y` follows `a` and `b`."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, rows)).round(4)
    return pl.DataFrame(
        {
            "a": a,
            "b": b,
            "visits": rng.integers(0, 30, rows),
            "city": rng.choice(["Lyon", "Oslo", "Riga"], rows),
            "y": np.where(a - b + rng.normal(0, 0.5, rows) > 0, "yes", "no"),
        }
    )


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found
