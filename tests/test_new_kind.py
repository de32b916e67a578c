"""A column of two numbers needs only its own class, and every layer speaks of the one column."""

import itertools
import math

import numpy as np
import onnxruntime
import polars as pl
import pytest
from starlette.testclient import TestClient

import neurotab
from neurotab.analysis.explain.shapley import shapley_values
from neurotab.model import file
from neurotab.serve.routes import create_app
from neurotab.table import KINDS, Schema
from neurotab.table.io import spill
from neurotab.table.kinds.number import NumberColumn
from tests.helpers.pair import PairColumn

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")
ROW = {"floor": 3, "size": "9 x 8", "town": "Ely"}


def rooms(rows, seed=0, tallest=10):
    """Synthetic rents, which follow the area of a room. The floor plays no part."""
    rng = np.random.default_rng(seed)
    width, height = rng.integers(2, 10, rows), rng.integers(tallest - 8, tallest, rows)
    town = rng.choice(["Ely", "Rye"], rows)
    return pl.DataFrame(
        {
            "floor": rng.normal(5, 2, rows),
            "size": [f"{w} x {h}" for w, h in zip(width, height, strict=True)],
            "town": town,
            "rent": width * height + 10 * (town == "Ely") + rng.normal(0, 2, rows),
        }
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    shipped, path = dict(KINDS), tmp_path_factory.mktemp("pair") / "rent.ntab"
    KINDS.clear()
    KINDS.update({"pair": PairColumn} | shipped)
    file._adapter.cache_clear()
    neurotab.train(rooms(1500), target="rent", effort="fast").save(path)
    yield neurotab.load(path)
    del KINDS["pair"]
    file._adapter.cache_clear()


def test_training_learns_from_both_numbers(model):
    assert [c["kind"] for c in model.to_dict()["columns"]] == ["number", "pair", "category"]
    assert model.predict(ROW)["prediction"] == pytest.approx(9 * 8 + 10, abs=4)
    assert model.evaluate(rooms(300, 1), by="size").metrics["rmse"].value < 3
    assert "Sizes" in repr(model) and "Sizes" in model._repr_html_()


def test_records_and_tables_agree_on_gaps_and_bad_cells(model):
    rows = [ROW, ROW | {"size": None}, ROW | {"size": "large"}]
    with pytest.warns(neurotab.DataWarning, match="'size': 1 cell that could not be read"):
        scored = model.predict(rows, bad_cells="missing")
    in_table = model.predict(pl.DataFrame(rows), bad_cells="missing")["prediction"]
    assert [row["prediction"] for row in scored] == pytest.approx(in_table.to_list())
    with pytest.raises(neurotab.TableError, match="data row 3: 'large' is not a pair"):
        model.predict(rows)
    with pytest.warns(neurotab.DataWarning, match="'size': 1 cell with a value far .*'2 x 90'"):
        model.predict([ROW, ROW | {"size": "2 x 90"}])


def test_reasons_and_drivers_name_the_column_once(model):
    scored = model.predict(ROW, explain=9, interval=0.9)
    assert scored["reason_1"].startswith("size = 9 x 8 (+") and "reason_4" not in scored
    shares = model.contributions(rooms(5, 2))
    assert shares.contributions.shape == (5, 3)
    assert shares.base + shares.contributions.sum(axis=1) == pytest.approx(shares.prediction)
    for drivers in (model.explain(), model.explain(rooms(300, 3))):
        assert [each.column for each in drivers.importances] == ["size", "town", "floor"]


@pytest.mark.parametrize("numbers", [2, 9])
def test_a_columns_numbers_join_a_coalition_together(numbers):
    schema = Schema((PairColumn(name="p"), *(NumberColumn(name=f"x{n}") for n in range(numbers))))
    row, origin = np.random.default_rng(0).normal(size=(2, 1, numbers + 2))

    def predict(values):
        return (values[:, 0] * values[:, 1] * values[:, 2] + values[:, 3])[:, None]

    _, found = shapley_values(predict, schema, row, origin, np.zeros(1, int))
    expected = np.zeros(numbers + 1)
    for order in itertools.permutations(range(3)):
        hybrid = origin.copy()
        for player in order:
            before, own = predict(hybrid).item(), [[0, 1], [2], [3]][player]
            hybrid[0, own] = row[0, own]
            expected[player] += (predict(hybrid).item() - before) / math.factorial(3)
    np.testing.assert_allclose(found[0], expected, atol=1e-12)


def test_drift_in_the_second_number_is_drift_in_the_column(model):
    assert model.drift(rooms(500, 4)).severity == "none"
    moved, *others = model.drift(rooms(500, 4, tallest=16)).columns
    assert (moved.column, moved.severity) == ("size", "serious")
    assert moved.message.startswith("Its height: ")
    assert {column.column for column in others} == {"floor", "town"}


def test_the_service_takes_the_cell_as_it_is_written(model):
    client = TestClient(create_app(model.trained), base_url="http://localhost")
    typical = {
        column["name"]: column["typical"] for column in client.get("/model").json()["columns"]
    }
    assert list(typical) == list(ROW) and "3 x 4" in client.get("/openapi.json").text
    assert client.post("/predict", json=typical).json() == pytest.approx(model.predict(typical))
    assert client.post("/predict?explain=1", json=ROW).json()["reason_1"].startswith("size = 9 x 8")


def test_onnx_takes_each_number(model, tmp_path):
    model.export(tmp_path / "rent.onnx")
    cells = {"floor": [3.0], "size width": [9.0], "size height": [8.0], "town": ["Ely"]}
    (found,) = onnxruntime.InferenceSession(tmp_path / "rent.onnx").run(None, cells)
    assert found[0] == pytest.approx(model.predict(ROW)["prediction"], rel=1e-5)


def test_a_table_past_memory_keeps_both_numbers(model, monkeypatch, tmp_path):
    monkeypatch.setattr(spill, "MOST_CELLS_IN_MEMORY", 100)
    rooms(1500).write_csv(tmp_path / "rooms.csv")
    from_disk = neurotab.train(tmp_path / "rooms.csv", target="rent", effort="fast")
    assert from_disk.predict(ROW)["prediction"] == pytest.approx(9 * 8 + 10, abs=4)
