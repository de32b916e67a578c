"""A saved model that needs no training, and synthetic rows for it."""

from pathlib import Path

import numpy as np
import polars as pl

MODEL = Path(__file__).parents[1] / "model" / "format-1" / "binary.ntab"
MEMBER = {"size": 36.5, "plan": "pro"}


def members(rows):
    size = np.random.default_rng(0).uniform(25, 40, rows).round(1)
    return pl.DataFrame({"número": range(rows), "size": size}).with_columns(
        plan=pl.lit("pro"),
        y=pl.when(pl.col("size") > 32).then(pl.lit("left")).otherwise(pl.lit("stayed")),
    )
