"""A model saved in any released format opens, whole, and gives the scores recorded with it."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from starlette.testclient import TestClient

import neurotab
from neurotab.serve.routes import create_app
from tests.helpers.deploying import run_onnx

FOLDER = Path(__file__).parent
MODELS = sorted(FOLDER.glob("format-*/*.ntab"))
pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")


def test_every_format_has_its_models():
    assert {(path.parent.name, path.stem) for path in MODELS} == {
        *(("format-1", name) for name in ("binary", "multiclass", "regression")),
        *(("format-2", name) for name in ("plain", "text", "constrained", "log")),
    }


def without_amounts(row):
    return row | {name: row[name].rpartition(" (")[0] for name in row if name.startswith("reason_")}


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_an_old_model_gives_its_recorded_answers(path, tmp_path):
    recorded = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
    neurotab.load(path).save(tmp_path / "again.ntab")
    rows = pl.DataFrame(recorded["rows"])
    for model in (neurotab.load(path), neurotab.load(tmp_path / "again.ntab")):
        scores = model.predict(recorded["rows"], scores_only=True, **recorded["options"])
        for row, expected in zip(scores, recorded["scores"], strict=True):
            assert without_amounts(row) == {
                name: cell if isinstance(cell, str) else pytest.approx(cell, rel=1e-4, abs=1e-6)
                for name, cell in without_amounts(expected).items()
            }
        assert {k: s.value for k, s in model.evaluation.metrics.items()} == recorded["metrics"]
        assert model.id == recorded.get("id", neurotab.load(path).id)  # Format 1 had none.
        assert list(model.history.epochs) == recorded["epochs"]
        assert model.explain().to_dict()["importances"][0]["column"] == recorded["leading_driver"]
        shares = model.contributions(rows).contributions
        # These are estimates, which a release may reach by other walks.
        earlier = np.reshape(recorded["contributions"], shares.shape)
        assert (np.abs(shares - earlier).max(axis=1) < 0.1 * np.abs(earlier).max(axis=1)).all()
        assert recorded["leading_driver"] in str(model.drift(rows).to_dict())
        assert recorded["leading_driver"] in str(model.describe())


class Old:
    """An old model, its recorded rows and scores, and those rows in a file with some truths."""

    def __init__(self, path, folder):
        recorded = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
        self.path, self.model = path, neurotab.load(path)
        self.rows, self.driver = recorded["rows"], recorded["leading_driver"]
        self.options, self.scores = recorded["options"], pl.DataFrame(recorded["scores"])
        self.number = recorded.get("number", "size")
        self.target = self.model.trained.target
        classes = self.target.classes
        self.fields = [f"probability_{name}" for name in classes] or ["prediction"]
        self.truth = pl.Series([classes[0], classes[1], classes[-1]] if classes else [100, 60, 150])
        self.csv = folder / "rows.csv"
        table = pl.DataFrame(self.rows).with_columns(self.truth.alias(self.target.name))
        table.write_csv(self.csv)

    def assert_scores(self, found, order=slice(None)):
        np.testing.assert_allclose(found[self.fields], self.scores[order][self.fields], rtol=1e-4)


@pytest.fixture(params=MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def old(request, tmp_path):
    return Old(request.param, tmp_path)


def printed(ran):
    assert ran.status == 0, ran.err
    return json.loads(ran.out)


def test_an_old_model_predicts_with_reasons_intervals_and_top(cli, old):
    explained = pl.DataFrame(cli("predict", old.path, old.csv, "--explain=2").rows)
    old.assert_scores(explained.cast(dict.fromkeys(old.fields, float)))
    shares = old.model.contributions(old.csv)
    names = old.model.trained.schema.names
    for reason, row in zip(explained["reason_1"], shares.contributions, strict=True):
        assert reason.startswith(names[np.abs(row).argmax()])

    ranged = cli("predict", old.path, old.csv, "--interval=0.8")
    if old.target.classes:
        ranged.refused("--interval")
    else:
        bounds = pl.DataFrame(ranged.rows)["lower", "upper"].cast(float)
        np.testing.assert_allclose(bounds, old.scores["lower", "upper"], rtol=1e-4)

    highest = cli("predict", old.path, old.csv, "--top=2")
    if old.target.task == "multiclass":
        highest.refused("--top")
    else:
        by = old.fields[old.target.positive_index or 0]
        order = old.scores[by].arg_sort(descending=True)[:2]
        old.assert_scores(pl.DataFrame(highest.rows)[old.fields].cast(float), order)


def test_an_old_model_evaluates_as_arithmetic_on_its_recorded_scores(cli, old):
    metrics = printed(cli("evaluate", old.path, old.csv, "--json"))["metrics"]
    if old.target.classes:
        chances = [old.scores[row, f"probability_{truth}"] for row, truth in enumerate(old.truth)]
        name, expected = "log_loss", -np.log(chances).mean()
    else:
        name, expected = "mae", (old.scores["prediction"] - old.truth).abs().mean()
    assert metrics[name]["value"] == pytest.approx(expected, rel=1e-4)


def test_an_old_model_explains_describes_and_reports(cli, old, tmp_path):
    report = tmp_path / "report.html"
    drivers = printed(cli("explain", old.path, "--json", "--report", report))
    assert drivers["importances"][0]["column"] == old.driver
    page, described = report.read_text(encoding="utf-8"), cli("describe", old.path).words
    assert "<svg" in page and "<svg" in old.model._repr_html_()
    # A log has more names than a report lists, and some that a terminal wraps.
    names = old.model.trained.schema.names[: 3 if old.model.trained.derivation else None]
    assert all(name in page and name in described for name in names)
    assert printed(cli("describe", old.path, "--json"))["task"] == old.target.task


def test_an_old_model_chooses_a_cutoff_if_it_has_two_classes(cli, old):
    ran = cli("threshold", old.path, "--recall=0.9", "--json")
    if old.target.task == "binary":
        assert 0.9 <= printed(ran)["chosen"]["recall"] < 1
    else:
        ran.refused("two classes")


def test_an_old_model_sees_drift(cli, old, write):
    shifted = pl.DataFrame(old.rows * 100).with_columns(pl.lit(1e4).alias(old.number))
    ran = cli("drift", old.path, write(shifted), "--json")
    columns = {each["column"]: each for each in json.loads(ran.out)["columns"]}
    assert (ran.status, columns[old.number]["severity"]) == (1, "serious")


def test_an_old_model_exports_a_graph_with_its_recorded_scores(cli, old, tmp_path):
    assert cli("export", old.path, "-o", tmp_path / "m.onnx").status == 0
    dates = [column.name for column in old.model.trained.schema.used if column.kind == "date"]
    rows = pl.DataFrame(old.rows).with_columns(pl.col(dates).str.to_date())
    graph = run_onnx(tmp_path / "m.onnx", rows)
    scores = graph["probabilities"] if old.target.classes else graph["prediction"][:, None]
    old.assert_scores(pl.DataFrame(scores, schema=old.fields, orient="row"))


def test_an_old_model_is_served(old):
    with TestClient(create_app(old.model.trained), base_url="http://localhost") as client:
        answer = client.post("/predict", params={"explain": 1, **old.options}, json=old.rows)
        assert all(client.get(path).is_success for path in ("/", "/model", "/openapi.json"))
    served = pl.DataFrame(answer.json())
    old.assert_scores(served)
    assert {"reason_1", *old.scores.columns} <= set(served.columns)


def test_an_old_model_of_a_log_derives_its_recorded_rows(tmp_path):
    old = Old(FOLDER / "format-2" / "log.ntab", tmp_path)
    events, joined = (old.path.with_name(name) for name in ("log.csv", "log-joined.csv"))
    found = old.model.predict(events, join=joined).head(len(old.rows))
    assert_frame_equal(found.select(list(old.rows[0])), pl.DataFrame(old.rows), check_dtypes=False)
    old.assert_scores(found)


def test_an_old_model_keeps_its_cut_off_and_what_that_was_chosen_for():
    model = neurotab.load(FOLDER / "format-2" / "plain.ntab")
    assert model.to_dict()["aim"] == {"miss_cost": 9, "action_cost": 2, "save_rate": 1}
    assert model.trained.cutoff == model.threshold(miss_cost=9, action_cost=2).cutoff != 0.5
