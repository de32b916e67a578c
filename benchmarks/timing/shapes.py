"""The synthetic data that is timed: logs, and the tables of `benchmarks.scale` in odd shapes."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.scale import synthetic_chunks

# Each shape has a folder, in which its operations run.
TRAIN, NEW, FEW, ONE_ROW = "train.csv", "new.csv", "few.csv", "row.json"
JSON_BODY, CSV_BODY, BODY_ROWS = "body.json", "body.csv", "body-rows.json"
MODEL, ONNX, PEER_MODEL = "model.ntab", "model.onnx", "model.cbm"
RIVAL, KEYWORDS, DATABASE = "rival.ntab", "keywords.json", "sqlite:///new.db"
FEW_ROWS, TEXT = 100, "review"
_LOG = {"target": "inactive", "per": "customer_id", "time": "date", "horizon": "90d"}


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


def _free_text(frame, rng):
    """Thirty words a row, of 20,000 by Zipf's law. Three of them lean towards the row's class."""
    import numpy as np
    import polars as pl

    letters = np.random.default_rng(0).choice([*"abcdefghijklmnopqrstuvwxyz"], (20_000, 6))
    words = np.array(["".join(word) for word in letters])
    picks = (len(words) ** rng.random((frame.height, 30))).astype(int)
    picks[:, :3] = rng.integers(100, 120, (frame.height, 3)) + 5 * frame.select("y").to_numpy()
    return frame.with_columns(pl.Series(TEXT, [" ".join(row) for row in words[picks].tolist()]))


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
    keywords: dict = field(default_factory=lambda: {"target": "y"})  # for training
    by: str = "plan"  # a category

    @property
    def is_log(self) -> bool:
        return "per" in self.keywords

    @property
    def options(self) -> str:
        """The keywords, as the command line takes them."""
        return " ".join(
            f"--{name} {each}"
            for name, value in self.keywords.items()
            for each in (map("=".join, value.items()) if isinstance(value, dict) else [value])
        )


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
        keywords={"target": "y", "kind": {"product": "category"}},
    ),
    "classes": Shape("200 classes", 10_000, _two_hundred_classes, is_binary=False),
    "missing": Shape("Half missing", 10_000, _half_missing),
    "rare": Shape("0.1% positive", 50_000, _one_positive_in_a_thousand),
    "monotone": Shape(
        "Constrained",
        10_000,
        keywords={"target": "y", "increasing": "count0", "decreasing": "count1"},
    ),
    "text": Shape("Small, with text", 1000, _free_text),
    "text-large": Shape("Large, with text", 100_000, _free_text, effort="fast"),
    "log": Shape("Small log", 10_000, keywords=_LOG, by="latest channel"),
    "log-large": Shape("Large log", 1_000_000, effort="fast", keywords=_LOG, by="latest channel"),
}


def write_tables(shape: str, rows: str) -> None:
    """Write the table to train on, another to score, and the pieces of that one."""
    own = SHAPES[shape]
    train, new, few = _logs(int(rows)) if own.is_log else _tables(own, int(rows))
    for frame, path in ((train, TRAIN), (new, NEW), (few, FEW)):
        frame.write_csv(path)
    new.write_database("new", DATABASE, engine="adbc", if_table_exists="replace")
    inputs = new.select(few.columns)
    _write_bodies(inputs)
    Path(KEYWORDS).write_text(json.dumps(own.keywords))
    # Last, as it marks the folder as complete.
    Path(ONE_ROW).write_text(json.dumps(inputs.row(0, named=True), default=str))


def _tables(shape: Shape, rows: int) -> tuple:
    import numpy as np
    import polars as pl

    train, new = (
        shape.bend(pl.concat(synthetic_chunks(rows, seed)), np.random.default_rng(seed))
        for seed in range(2)
    )
    return train, new, new.drop("y").head(FEW_ROWS)


def _logs(events: int) -> tuple:
    """Training lacks the last horizon. By subject, so that a log's head holds whole histories."""
    import polars as pl

    from neurotab.cli.demo import shop_orders

    who, day = pl.col(_LOG["per"]), pl.col(_LOG["time"])
    new = shop_orders(events // 10).sort(who, day).head(events)
    train = new.filter(day <= day.max().dt.offset_by(f"-{_LOG['horizon']}"))
    return train, new, new.filter(who.rank("dense") <= FEW_ROWS)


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


def read_keywords() -> dict:
    return json.loads(Path(KEYWORDS).read_text())


def read_frame(path: str):
    import polars as pl

    return pl.read_csv(path)


def read_pandas(path: str, target: str = "y") -> tuple:
    """The inputs, with their categories, and the target. CatBoost takes no gap in a category."""
    import polars as pl

    text = pl.col(pl.String).exclude(target, TEXT)
    frame = read_frame(path).with_columns(text.fill_null("").cast(pl.Categorical)).to_pandas()
    truth = frame.pop(target)
    return frame, truth
