"""What training settled about cells holds in a saved model, the service and ONNX."""

import asyncio
from datetime import time
from pathlib import Path

import httpx
import numpy as np
import onnxruntime
import polars as pl
import pytest

import neurotab
from neurotab import Layer, Recipe, Training
from neurotab.model import migrations
from neurotab.model.file import load_model
from neurotab.onnx import export
from neurotab.serve.routes import create_app
from neurotab.table import CellError
from neurotab.table.kinds.date import DateColumn
from tests.helpers.tables import days, score

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")

TYPED = {"load": "1.2k kg", "left": "2:30 pm", "chilled": "true"}
PLAIN = {"load": 1200, "left": 14.5, "chilled": "Yes"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    rng = np.random.default_rng(0)
    load, minute, chilled = (rng.integers(top, size=200) for top in (3000, 1440, 2))
    frame = pl.DataFrame(
        {
            "load": ["not weighed", *(f"{n:,} kg" for n in load[1:])],
            "left": [f"{n // 60}:{n % 60:02}" for n in minute],
            "chilled": np.array(["No", "Yes"])[chilled],
            "fare": [
                f"CZK {n:.2f}" for n in load + minute + 900 * chilled + rng.normal(0, 200, 200)
            ],
        }
    )
    recipe = Recipe(layers=[Layer(units=4)], training=Training(epochs=3))
    path = tmp_path_factory.mktemp("cells") / "fares.ntab"
    neurotab.train(frame, target="fare", recipe=recipe).save(path)
    return neurotab.load(path)


def test_the_service_reads_typed_cells_and_names_their_units(model):
    async def ask():
        transport = httpx.ASGITransport(create_app(model.trained))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            records = [TYPED, PLAIN, PLAIN | {"load": "ask"}, PLAIN | {"load": None}]
            scored = await client.post("/predict?explain=3", json=records)
            refused = await client.post("/predict", json=PLAIN | {"load": "9 lb"})
            return scored.json(), refused.status_code, (await client.get("/model")).json()

    (typed, plain, word, blank), status, about = asyncio.run(ask())
    assert typed["prediction"] == plain["prediction"] != word["prediction"] == blank["prediction"]
    reasons = " ".join(plain[f"reason_{rank}"] for rank in (1, 2, 3))
    assert "1200 kg" in reasons
    assert "14:30" in reasons
    assert status == 422
    assert [column.get("unit") for column in about["columns"]] == ["kg", "hours", None]


def test_onnx_takes_a_flag_in_another_spelling(model, tmp_path):
    export(model.trained, tmp_path / "fares.onnx")
    feed = {name: np.full(4, float(PLAIN[name])) for name in ("load", "left")}
    feed["chilled"] = np.array(["TRUE", "1", "n", "False"])
    (found,) = onnxruntime.InferenceSession(tmp_path / "fares.onnx").run(None, feed)
    records = [PLAIN | {"chilled": flag} for flag in ("Yes", "Yes", "No", "No")]
    np.testing.assert_allclose(found, [row["prediction"] for row in model.predict(records)], 1e-5)


def test_a_model_of_format_1_reads_cells_as_it_learned_them():
    old = load_model(Path(__file__).parents[2] / "model" / "format-1" / "regression.ntab")
    column = next(c for c in old.schema.used if c.kind == "number" and not c.is_percent)
    assert score(column, ["$5", "€7"]).tolist() == [5, 7]
    with pytest.raises(CellError, match="'<150' is not a number"):
        score(column, ["<150"])

    saved = {"name": "x", "kind": "date"}
    marks = days("1899-12-31T02:30", "1899-12-31T19:00").tolist()
    migrations._read_cells_as_they_were_learned(
        {"schema": {"columns": [saved]}, "summaries": [{"bins": {"marks": marks}}]}
    )
    np.testing.assert_allclose(score(DateColumn(**saved), [time(2, 30), time(19)]), marks, 1e-15)
