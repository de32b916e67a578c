"""Synthetic tables, and the shortest way from one to a model."""

import numpy as np
import polars as pl

import neurotab


def train(frame, **options):
    quick = {} if "recipe" in options else {"effort": "fast"}
    return neurotab.train(frame, **{"target": "y"} | quick | options)


def noise(rows, columns=6, seed=0):
    cells = np.random.default_rng(seed).normal(size=(rows, columns))
    return pl.DataFrame(cells, schema=[f"x{index}" for index in range(columns)])


def with_signal(rows=600, task="binary", seed=0):
    """`y` follows the first two columns, with a little noise."""
    frame = noise(rows, seed=seed)
    score = (frame["x0"] - frame["x1"]).to_numpy() + np.random.default_rng(99).normal(0, 0.3, rows)
    truth = {
        "binary": (score > 0).astype(int),
        "multiclass": np.array(["low", "mid", "top"])[np.digitize(score, [-0.6, 0.6])],
        "regression": score,
    }[task]
    return frame.with_columns(y=truth)


def with_chance_target(frame, task, seed=1):
    draws = np.random.default_rng(seed).normal(size=len(frame))
    return frame.with_columns(y=draws if task == "regression" else (draws > 0).astype(int))


def score(model, name):
    return model.evaluation.metrics[name].value


def answers(model, frame):
    """The last class's probability, or the predicted number."""
    return model.predict(frame, scores_only=True).to_series(-1).to_numpy()
