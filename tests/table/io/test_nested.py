"""Records within records, in every format, and the forms of JSON that pandas writes."""

import asyncio
import json

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pytest

from neurotab import Model, TableError
from neurotab.serve.routes import create_app
from neurotab.table import Records, Upload, infer_columns, read_table
from neurotab.table.io import frames
from tests.helpers.formulas import model_of

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")

_RANDOM = np.random.default_rng(0)
NESTED = [
    {"deck": "abc"[n % 3], "hull": {"age": n % 17, "size": {"beam": beam}}, "y": n % 17 + noise}
    for n, (beam, noise) in enumerate(_RANDOM.normal(9, 3, (90, 2)).round(2).tolist())
]
FLAT = pd.json_normalize(NESTED)
EXPECTED = (2 * FLAT["hull.age"] + FLAT["hull.size.beam"]).tolist()


def formula(values):
    age, beam = np.nan_to_num(values[:, 1:3], nan=100).T
    return (2 * age + beam)[:, None]


def as_json(content, name="t.json"):
    return Upload(name, (content if isinstance(content, str) else json.dumps(content)).encode())


@pytest.fixture(scope="module")
def model():
    return Model(model_of(as_json(NESTED), formula))


@pytest.fixture(scope="module")
def sources():
    return {
        "json": as_json(NESTED),
        "lines": as_json("\n".join(map(json.dumps, NESTED)), "t.jsonl"),
        "parquet": Upload("t.parquet", pd.DataFrame(NESTED).to_parquet()),
        "csv": Upload("t.csv", FLAT.to_csv(index=False).encode()),
        "pandas": pd.DataFrame(NESTED),
        "polars": pl.DataFrame(NESTED),
        "dicts": NESTED,
    }


def predictions(scored):
    return (
        [row["prediction"] for row in scored] if type(scored) is list else [*scored["prediction"]]
    )


def test_every_format_gives_the_same_columns_and_scores(model, sources):
    for data in sources.values():
        assert infer_columns(read_table(data), exclude=["y"]).schema.names == (
            "deck",
            "hull.age",
            "hull.size.beam",
        )
        assert predictions(model.predict(data)) == pytest.approx(EXPECTED)


def test_one_nested_record_is_scored_in_python_and_over_http(model):
    assert model.predict(NESTED[5]) == NESTED[5] | {"prediction": pytest.approx(EXPECTED[5])}
    assert predictions(model.predict(as_json(NESTED[5]))) == pytest.approx([EXPECTED[5]])
    respelt = {"deck": "a", "Hull": {"Age": "3", "size.beam": 1}}
    assert model.predict(respelt)["prediction"] == 7
    app = httpx.ASGITransport(create_app(model.trained))

    async def post(body):
        async with httpx.AsyncClient(transport=app, base_url="http://localhost") as client:
            return (await client.post("/predict", json=body)).json()

    assert asyncio.run(post(NESTED[5])) == model.predict(NESTED[5])
    assert predictions(asyncio.run(post(NESTED))) == pytest.approx(EXPECTED)


def test_a_blank_record_is_gaps_and_a_missing_field_is_refused(model):
    blank = [{"deck": "a", "hull": None}, {"deck": "a", "hull": {"age": 1, "size": None}}]
    for rows, expected in ((blank, [300, 102]), (blank[:1], [300]), (blank[1:], [102])):
        for data in (rows, as_json(rows), pl.DataFrame(rows), pd.DataFrame(rows)):
            assert predictions(model.predict(data)) == expected
    lacking = {"deck": "a", "hull": {"age": 1}}
    for data in (lacking, as_json([lacking])):
        with pytest.raises(TableError, match=r"'hull\.size\.beam'"):
            model.predict(data)


@pytest.mark.parametrize("source", ["json", "parquet", "polars"])
def test_records_come_back_whole_where_the_output_can_hold_them(model, sources, source, tmp_path):
    highest = [NESTED[at] for at in np.argsort(EXPECTED)[::-1][:3]]
    assert model.predict(sources[source], top=3).drop("prediction").to_dicts() == highest
    for name, read in (("o.parquet", pl.read_parquet), ("o.json", pl.read_json)):
        model.write_predictions(sources[source], tmp_path / name)
        assert read(tmp_path / name).drop("prediction").to_dicts() == NESTED
    model.write_predictions(sources[source], tmp_path / "o.csv")
    assert pd.read_csv(tmp_path / "o.csv")[FLAT.columns].equals(FLAT)
    assert model.evaluate(sources[source], by="hull.age")


def test_ignoring_a_record_ignores_its_fields():
    assert infer_columns(read_table(NESTED), ignore=["Hull"]).schema.names == ("deck", "y")


def test_a_record_that_a_model_needs_whole_stays_one_cell():
    table = read_table(as_json([{"plan": {"tier": 1}}]), needed=["plan"])
    assert table.cells.to_dicts() == [{"plan": '{"tier": 1}'}]


def test_keys_that_are_data_stay_one_cell():
    assert read_table([{"n": n, "seen": {f"id{n}": 1}} for n in range(1001)]).cells.width == 2


def test_records_that_share_no_keys_are_refused(monkeypatch):
    monkeypatch.setattr(frames, "MAX_ABSENT_CELLS", 1000)
    with pytest.raises(TableError, match="100 different keys"):
        read_table(as_json([{f"k{n}": 1} for n in range(100)]))
    # Each column lacks 2,500 - 21 * 100 = 400 cells too many, so only two are taken apart.
    rows = [{column: {f"k{n % 25}": 1} for column in "abc"} for n in range(100)]
    assert read_table(rows).cells.width == 25 + 25 + 1


@pytest.mark.parametrize("orient", ["split", "index", "columns", "records", "table"])
@pytest.mark.parametrize("index", [None, [7, 3, 9], ["p", "q", "r"]])
@pytest.mark.parametrize("needed", [(), ("tons",)])
@pytest.mark.parametrize("width", [2, 4])
def test_each_form_that_pandas_writes_is_read(orient, index, needed, width):
    cells = {"tons": [1.5, None, 3.0], "flag": ["NO", "SE", "FI"], "a": [4, 5, 6], "b": [1, 2, 3]}
    cells = dict([*cells.items()][:width])
    table = read_table(as_json(pd.DataFrame(cells, index).to_json(orient=orient)), needed=needed)
    assert table.cells.select(*cells).to_dict(as_series=False) == cells
    assert table.cells.width <= width + 1


@pytest.mark.parametrize("orient", ["index", "columns"])
@pytest.mark.parametrize("rows", [1, 2, 5])
def test_a_grid_of_numbers_is_read_the_right_way_up(orient, rows):
    frame = pd.DataFrame(np.arange(rows * 3).reshape(rows, 3), columns=[*"abc"])
    assert read_table(as_json(frame.to_json(orient=orient))).cells.to_dicts() == frame.to_dict(
        "records"
    )


def test_bare_values_and_ragged_rows_are_refused():
    with pytest.raises(TableError, match=r'name no columns.*orient="records"'):
        read_table(as_json(FLAT.to_json(orient="values")))
    with pytest.raises(TableError, match="data row 2, has 1 cell for 2 columns"):
        read_table(as_json({"columns": ["a", "b"], "data": [[1, 2], [3]]}))


LAUNCHES = ["1961-04-12", "1970-01-01", "1970-01-09", "1976-03-10", "2024-02-29", "9999-12-31"]


@pytest.mark.filterwarnings("ignore:The default formatting")
@pytest.mark.parametrize(
    ("name", "moments"),
    [
        ("x", LAUNCHES),
        ("launched_at", [f"{year}-05-06 07:08:09.123" for year in (1976, 2011, 2024)]),
    ],
)
def test_milliseconds_are_the_dates_that_pandas_wrote(name, moments):
    frame = pd.DataFrame({name: np.array([*moments, "NaT"], "M8[ms]")})
    dates, text = infer_columns(read_table(frame)), frame.to_json(orient="records")
    assert "-" not in text.replace(":-", "")
    table = read_table(as_json(text))
    for values in (
        dates.schema.read(table).values,
        dates.schema.read(Records(json.loads(text))).values,
        infer_columns(table).values,
    ):
        np.testing.assert_array_equal(values, dates.values)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("ean", [4006381333931, 4006381333948, 4006381333931, 3017620422003]),
        ("wait_time", [days * 86_400_000 for days in (1, 30, 30, 400)]),
        ("assets", [1_535_976_000_000, 1_700_000_000_000, 1_700_000_000_000, 990_000_000_000]),
    ],
)
def test_other_long_numbers_are_not_dates(name, cells):
    assert (
        infer_columns(read_table([{name: cell} for cell in cells])).schema.columns[0].kind != "date"
    )
