import json

import numpy as np
import polars as pl
import pytest

from neurotab.analysis.drift import DriftCounter
from neurotab.base.errors import TableError
from neurotab.table import read_table
from tests.helpers.formulas import measure_drift, model_of, values_of


def customers(seed, rows):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "salary": rng.lognormal(10, 0.5, rows),
            "bonus": rng.uniform(100, 900, rows) * (rng.random(rows) < 0.05),
            "country": rng.choice(["France", "Spain", "Germany"], rows, p=[0.6, 0.3, 0.1]),
            "joined": np.datetime64("2020-01-01") + rng.integers(365, size=rows).astype("m8[D]"),
            "y": rng.normal(size=rows),
        }
    )


@pytest.fixture(scope="module")
def model():
    return model_of(customers(0, 5000))


def drift_of(model, frame):
    table = read_table(frame)
    return measure_drift(model, model.schema.read(table).values, table)


def some(share, value, name):
    is_chosen = pl.int_range(pl.len()) < share * pl.len()
    return pl.when(is_chosen).then(pl.lit(value)).otherwise(name).alias(name)


@pytest.mark.parametrize("rows", [1, 10, 100, 20_000])
def test_more_rows_of_the_same_kind_are_quiet(model, rows):
    assert {drift_of(model, customers(seed, rows)).severity for seed in range(1, 16)} == {"none"}


@pytest.mark.parametrize(
    ("change", "rows", "said"),
    [
        (pl.col("salary") * 100, 2000, "Check its unit"),
        (pl.col("salary") * 100, 5, "far outside"),
        (pl.col("salary") / 100, 2000, "Check its unit"),
        (pl.col("salary") * 1.5, 2000, "The average went from"),
        (pl.col("bonus") * 100, 2000, "far outside"),
        (some(0.05, "Italy", "country"), 2000, "never had, such as 'Italy'."),
        (some(0.5, "Germany", "country"), 2000, "'Germany' went from 9% to 55%"),
        (some(0.2, None, "salary"), 2000, "Blank cells went from 0% to 20%"),
        (some(0.5, None, "joined"), 2000, "Blank cells"),
    ],
)
def test_a_change_is_serious_and_names_its_column_alone(model, change, rows, said):
    drift = drift_of(model, customers(1, rows).with_columns(change))
    assert drift.is_serious
    assert [c.column for c in drift.columns if c.message] == [change.meta.output_name()]
    assert said in drift.columns[0].message
    json.dumps(drift.to_dict(), allow_nan=False)


def test_later_dates_are_noted_but_fail_no_job(model):
    later = customers(1, 2000).with_columns(pl.col("joined") + pl.duration(days=900))
    assert drift_of(model, later).severity == "moderate"


def test_batches_give_what_one_table_gives(model):
    values = values_of(model, customers(1, 999).with_columns(pl.col("salary") * 2))
    counter = DriftCounter(model.schema, model.distributions)
    with pytest.raises(TableError, match="no rows"):
        counter.result()
    for batch in [values[:0], *np.array_split(values, 7)]:
        counter.add(batch)
    assert counter.result() == measure_drift(model, values)


def test_each_real_table_is_quiet_on_its_other_half(real_tables):
    for entry in json.loads((real_tables / "manifest.json").read_text()):
        frame = read_table(real_tables / entry["file"]).cells.sample(
            fraction=1, shuffle=True, seed=0
        )
        model = model_of(frame[::2], target=entry["target"])
        assert drift_of(model, frame[1::2]).severity == "none", entry["file"]
