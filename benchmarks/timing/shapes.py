"""The synthetic tables that are timed: those of `benchmarks.scale`, bent into odd shapes."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.scale import synthetic_chunks

# Each shape has a folder, in which its operations run.
TRAIN, NEW, FEW, ONE_ROW = "train.csv", "new.csv", "few.csv", "row.json"
JSON_BODY, CSV_BODY, BODY_ROWS = "body.json", "body.csv", "body-rows.json"
MODEL, ONNX, PEER_MODEL = "model.ntab", "model.onnx", "model.cbm"
FEW_ROWS = 100


def _unchanged(frame, rng):
    return frame


def _thousand_columns(frame, rng):
    import polars as pl

    added = rng.normal(size=(1001 - frame.width, frame.height)).round(4)
    return frame.hstack([pl.Series(f"noise{at}", cells) for at, cells in enumerate(added)])


def _category_for_every_four_rows(frame, rng):
    import polars as pl

    return frame.with_columns(product=pl.format("product-{}", _place(frame, rng) // 4))


def _two_hundred_classes(frame, rng):
    import polars as pl

    return frame.with_columns(y=pl.format("class-{}", _place(frame, rng) * 200 // frame.height))


def _half_missing(frame, rng):
    import polars as pl

    return frame.with_columns(
        pl.when(pl.Series(rng.random(frame.height) < 0.5)).then(pl.col(name)).alias(name)
        for name in frame.drop("y").columns
    )


def _one_positive_in_a_thousand(frame, rng):
    return frame.with_columns(y=(_place(frame, rng) < frame.height / 1000).cast(int))


def _place(frame, rng):
    """Each row's place, from 0, in an order that two columns partly decide."""
    score = frame["x0"] + frame["x1"] + rng.normal(0, 0.3, frame.height)
    return score.rank("ordinal").cast(int) - 1


@dataclass(frozen=True)
class Shape:
    title: str
    rows: int
    bend: Callable = _unchanged
    effort: str = "normal"
    is_binary: bool = True
    options: str = ""  # for the command `train`


SHAPES = {
    "200": Shape("Small", 200),
    "10k": Shape("Medium", 10_000),
    "1m": Shape("Large", 1_000_000, effort="fast"),
    "columns": Shape("1,000 columns", 10_000, _thousand_columns, effort="fast"),
    # Left alone, training may set aside a column of such rare values, and time nothing odd.
    "categories": Shape(
        "50,000 categories",
        200_000,
        _category_for_every_four_rows,
        effort="fast",
        options="--kind product=category",
    ),
    "classes": Shape("200 classes", 10_000, _two_hundred_classes, is_binary=False),
    "missing": Shape("Half missing", 10_000, _half_missing),
    "rare": Shape("0.1% positive", 50_000, _one_positive_in_a_thousand),
}


def write_tables(shape: str, rows: str) -> None:
    """Write the table to train on, another as large to score, and the pieces of that one."""
    import numpy as np
    import polars as pl

    for seed, path in enumerate([TRAIN, NEW]):
        frame = pl.concat(synthetic_chunks(int(rows), seed))
        frame = SHAPES[shape].bend(frame, np.random.default_rng(seed))
        frame.write_csv(path)
    inputs = frame.drop("y")
    inputs.head(FEW_ROWS).write_csv(FEW)
    _write_bodies(inputs)
    # Last, as it marks the folder as complete.
    Path(ONE_ROW).write_text(json.dumps(inputs.row(0, named=True)))


def _write_bodies(inputs) -> None:
    """As many rows as fill nine tenths of each of the service's limits."""
    import polars as pl

    from neurotab.serve.predicting import MAX_FILE_BYTES, MAX_JSON_BYTES

    sample, counts = inputs.head(1000), {}
    for path, write, limit in (
        (JSON_BODY, pl.DataFrame.write_json, MAX_JSON_BYTES),
        (CSV_BODY, pl.DataFrame.write_csv, MAX_FILE_BYTES),
    ):
        body = inputs.head(int(0.9 * limit * sample.height / len(write(sample))))
        write(body, path)
        counts[path] = body.height
    Path(BODY_ROWS).write_text(json.dumps({"table": inputs.height} | counts))


def read_row() -> dict:
    return json.loads(Path(ONE_ROW).read_text())


def read_frame(path: str):
    import polars as pl

    return pl.read_csv(path)


def read_pandas(path: str, target: str = "y") -> tuple:
    """The inputs, with text as categories, and the target. CatBoost takes no gap in a category."""
    import polars as pl

    text = pl.col(pl.String).exclude(target)
    frame = read_frame(path).with_columns(text.fill_null("").cast(pl.Categorical)).to_pandas()
    truth = frame.pop(target)
    return frame, truth
