"""Short ways to make and read the small tables of these tests."""

import numpy as np
import polars as pl
from pydantic import TypeAdapter

from neurotab.table import Records, Schema, Upload, infer_columns, read_table

NAN = float("nan")


def read_csv(text, name="rows.csv", **options):
    content = text if isinstance(text, bytes) else text.encode()
    return read_table(Upload(name, content), **options)


def one_column(cells, name="x"):
    return read_table(pl.DataFrame({name: cells}))


def learn(cells, name="x", **options):
    """Return the column that `cells` make, and its values (None if it is unused)."""
    typed = infer_columns(one_column(cells, name), **options)
    return typed.schema.columns[0], typed.values[:, 0] if typed.values.size else None


def score(column, cells, **options):
    return Schema((column,)).read(one_column(cells, column.name), **options).values[:, 0]


def saved(column):
    return TypeAdapter(Schema).dump_json(Schema((column,))).decode()


def score_both_ways(column, cells, **options):
    """Score a loaded copy of the column, as a table and record by record."""
    schema = TypeAdapter(Schema).validate_json(saved(column))
    values = score(schema.columns[0], cells, **options)
    for cell, value in zip(cells, values, strict=True):
        assert_same(schema.read(Records([{column.name: cell}]), **options).values, [[value]])
    return values


def days(*moments):
    return (np.array(moments, dtype="M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, np.array(expected, dtype=float), strict=True)
