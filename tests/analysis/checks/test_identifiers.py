"""Columns that label a row are set aside, and those that describe it stay."""

import numpy as np
import polars as pl
import pytest

from tests.helpers.formulas import dataset_of
from tests.helpers.training import with_signal

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("n", np.arange(1, 501), "unused"),
        ("n", RNG.permutation(600)[:500], "unused"),
        ("CUSTOMERID", RNG.integers(10**9, size=500), "unused"),
        ("ref", [f"K-{n}" for n in range(500)], "unused"),
        ("remark", [f"the caller said that item {n % 300} was late" for n in range(500)], "unused"),
        ("x", [5] * 500, "unused"),
        ("x", pl.Series([None] * 500), "unused"),
        ("x", ["NA"] * 500, "unused"),
        ("x", [[1]] * 500, "unused"),
        ("x", [5, None] * 250, "number"),
        ("salary", RNG.choice(np.arange(20_000, 90_000), 500, replace=False), "number"),
        ("paid", RNG.integers(10**9, size=500), "number"),
        ("year", np.arange(1500, 2000), "number"),
        ("member", [0, 1] * 250, "number"),
        ("store_id", RNG.integers(20, size=500), "category"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_identifiers_are_set_aside_and_measurements_kept(name, cells, kind):
    frame = with_signal(500).with_columns(pl.Series(name, cells))
    column = dataset_of(frame).schema.columns[-1]
    assert column.kind == kind
    assert column.reason or kind == "number"
    # An estimator keeps every column, but for prose that does not help.
    kept = dataset_of(frame, as_estimator=True).schema.columns[-1]
    assert (kept.kind == "unused") == (name == "remark")


def test_an_identifier_that_repeats_groups_the_rows_and_other_codes_are_kept():
    rng = np.random.default_rng(0)
    who, product = np.repeat(np.arange(2000), 6), rng.integers(3000, size=12_000)
    frame = pl.DataFrame(
        {
            "customer_id": who,
            "handle": [f"h{n}" for n in who],
            "age": rng.integers(18, 90, size=2000)[who],
            "income": rng.normal(size=2000)[who],
            "height": rng.normal(size=2000)[who],
            "surname": [f"s{n % 1500}" for n in who],
            "product_id": [f"p{n}" for n in product],
            "y": rng.normal(size=3000)[product] + rng.normal(size=12_000),
        }
    )
    dataset = dataset_of(frame)
    assert {"customer_id", "handle"} <= {column.name for column in dataset.schema.unused}
    assert {"age", "income", "height", "product_id"} <= set(dataset.schema.names)
    np.testing.assert_array_equal(dataset.sample.groups, who)


def test_the_churn_table_s_identifiers_are_set_aside(real_tables):
    unused = dataset_of(real_tables / "Churn_Modelling.csv", "Exited").schema.unused
    assert [column.name for column in unused] == ["RowNumber", "CustomerId", "Surname"]


@pytest.mark.parametrize("options", [{}, {"test_size": 0.2}])
def test_a_column_that_is_set_aside_keeps_its_note(options):
    weights = pl.Series([f"{n + 1} {'kg' if n % 2 else 'g'}" for n in range(500)])
    notes = dataset_of(with_signal(500).with_columns(load=weights), **options).notes
    assert sum("'load'" in note and "units" in note for note in notes) == 1
