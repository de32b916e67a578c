"""A model saved in any released format opens, whole, and gives the scores recorded with it."""

import json
from pathlib import Path

import polars as pl
import pytest

import neurotab

MODELS = sorted(Path(__file__).parent.glob("format-*/*.ntab"))
pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")


def test_the_first_format_has_a_model_of_each_task():
    names = {path.stem for path in MODELS if path.parent.name == "format-1"}
    assert names == {"binary", "multiclass", "regression"}


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_an_old_model_gives_its_recorded_answers(path, tmp_path):
    recorded = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
    neurotab.load(path).save(tmp_path / "again.ntab")
    rows = pl.DataFrame(recorded["rows"])
    for model in (neurotab.load(path), neurotab.load(tmp_path / "again.ntab")):
        scores = model.predict(recorded["rows"], scores_only=True, **recorded["options"])
        for row, expected in zip(scores, recorded["scores"], strict=True):
            assert row == {
                name: cell if isinstance(cell, str) else pytest.approx(cell, rel=1e-4, abs=1e-6)
                for name, cell in expected.items()
            }
        assert {k: s.value for k, s in model.evaluation.metrics.items()} == recorded["metrics"]
        assert list(model.history.epochs) == recorded["epochs"]
        assert model.explain().to_dict()["importances"][0]["column"] == recorded["leading_driver"]
        shares = model.contributions(rows).contributions
        assert shares.ravel().tolist() == pytest.approx(recorded["contributions"], 1e-3, 1e-3)
        assert recorded["leading_driver"] in str(model.drift(rows).to_dict())
        assert recorded["leading_driver"] in str(model.describe())
