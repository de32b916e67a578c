"""No cell of one row, or of one subject, gets into a model file, a report or the service."""

import html
import json
import pickle
import re
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import safetensors
from hypothesis import example, given, settings
from hypothesis import strategies as st
from starlette.testclient import TestClient

import neurotab
from neurotab.base.threads import silent
from neurotab.features.preparation import Preparation
from neurotab.report.html import report_page
from neurotab.serve.routes import create_app
from neurotab.sklearn import NeurotabClassifier
from neurotab.training.assembly import open_dataset
from neurotab.training.options import Options
from neurotab.training.rare import without_lone_values
from tests.helpers.scale import customers

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")

ROWS, VISITS = 241, 12
SECRET = "Quillon Vasterby"
# One shape for every table, with each part that is fitted to cells.
RECIPE = neurotab.Recipe(
    layers=[neurotab.Layer(units=4)],
    inputs=Preparation(scaling="robust", encoding="target", spikes=True),
    embedding={"ramps": 4, "steps": 4},
    training=neurotab.Training(epochs=12, batch_size=64, loss="binned"),
    optimiser={"learning_rate": 0.03},
)
WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "parquet": pl.DataFrame.write_parquet,
    "json": pl.DataFrame.write_json,
    "jsonl": pl.DataFrame.write_ndjson,
    "xlsx": pl.DataFrame.write_excel,
}


def staff(seed=1):
    rng = np.random.default_rng(seed)
    turnover = rng.uniform(20_000, 90_000, ROWS).round(2)
    depot = rng.choice(["Arles", "Bern", "Cork"], ROWS)
    return {
        "badge": [f"b{row // VISITS}" for row in range(ROWS)],
        "turnover": turnover,
        "premium": np.where(rng.random(ROWS) < 0.8, 0, rng.uniform(2e4, 9e4, ROWS).round(2)),
        "depot": depot.astype(object),
        "wage": (turnover + 2e4 * (depot == "Bern") + rng.normal(0, 2000, ROWS)).round(2),
    }


def shown(model, folder):
    """All that others get to see: the texts, and every number in them or behind them."""
    model.save(path := folder / "m.ntab")
    with safetensors.safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()["neurotab"])["model"]
        tensors = [file.get_tensor(key).ravel() for key in file.keys()]  # noqa: SIM118
    loaded = neurotab.load(path)
    texts = {
        "file": header,
        "report": html.unescape(report_page(model.trained)),
        "describe": f"{loaded.describe()} {json.dumps(loaded.to_dict())}",
        **served(loaded),
    }
    written = re.findall(r"\d+(?:\.\d+)?(?:e[-+]?\d\d?\b)?", " ".join(texts.values()))
    numbers = [np.array(written, float), *tensors, *unscaled(loaded.trained)]
    return texts, np.concatenate([np.ravel(each).astype(float) for each in numbers])


def served(model):
    client = TestClient(create_app(model.trained), base_url="http://localhost")
    answers = {path: client.get(path) for path in ("/model", "/openapi.json", "/page/form")}
    return {path: answer.raise_for_status().text for path, answer in answers.items()}


def unscaled(trained):
    """What simple arithmetic makes of the stored figures."""
    for summary in trained.distributions:
        low, high = summary.lowest, summary.highest
        yield [
            (2 * low + high) / 3,
            (low + 2 * high) / 3,
            (summary.mean or 0) * sum(summary.counts),
        ]
    if bands := trained.curves.bands:
        yield [bands.predicted + bands.low, bands.predicted + bands.high]
    for part in trained.predictor.parts:
        head, scaler = part.pack.head, trained.predictor.encoders[part.encoder].scaler
        if head.knots is not None:
            yield head.centre + head.spread * head.knots.astype(float)
        yield [scaler.centre + scaler.spread * times for times in (-1, 1, 2, scaler.fill)]
        if ramps := part.pack.weights.ramps:
            basis = ramps.basis
            for member, source, ramp in zip(*np.nonzero(basis.slopes), strict=True):
                start = (basis.floor[member] - basis.offsets[member]).ravel()[ramp].astype(float)
                edges = (start + np.array([0, 1])) / basis.slopes[member, source, ramp]
                with np.errstate(invalid="ignore", divide="ignore"):
                    edges /= np.sqrt(1 - edges**2 * scaler.softness[source])
                yield scaler.centre[source] + scaler.spread[source] * edges


def has(numbers, value):
    """To the precision of a float32."""
    return bool((np.abs(np.abs(numbers) - abs(value)) <= 2e-7 * abs(value)).any())


def having(texts, text):
    return [name for name, whole in texts.items() if text in whole]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("privacy") / "Orla Dunmore" / "to check"
    made.mkdir(parents=True)
    return made


@settings(max_examples=8)
@given(
    form=st.sampled_from(list(WRITERS)),
    place=st.sampled_from(["smallest", "median", "largest", "far"]),
    rows=st.sampled_from([1, VISITS]),
    seed=st.integers(0, 99),
)
@example(form="csv", place="median", rows=1, seed=0)
@example(form="parquet", place="largest", rows=VISITS, seed=1)
@example(form="json", place="smallest", rows=1, seed=2)
@example(form="jsonl", place="far", rows=1, seed=3)
@example(form="xlsx", place="median", rows=VISITS, seed=4)
def test_a_planted_cell_cannot_be_found(folder, form, place, rows, seed):
    cells, own, planted = staff(seed), slice(VISITS, VISITS + rows), {}
    for name in ("turnover", "premium", "wage"):
        others = np.sort(np.delete(cells[name], own))
        others = others[others > 0] if place != "median" or name == "premium" else others
        near = {
            "smallest": others[0] - 700,
            "median": others[(len(others) - 1) // 2 :][:2].mean(),
            "largest": others[-1] + 700,
            "far": 98_765_432,
        }
        cells[name][own] = planted[name] = round(near[place], 1) + 0.037
    cells["depot"][own] = SECRET
    WRITERS[form](pl.DataFrame({**cells, "depot": list(cells["depot"])}), folder / f"t.{form}")
    options = {"group": "badge"} if rows > 1 else {"ignore": ["badge"]}
    kinds = dict.fromkeys(["turnover", "premium"], "number")
    # Tested on itself, so that the planted rows are both trained on and scored.
    path = folder / f"t.{form}"
    model = neurotab.train(path, target="wage", recipe=RECIPE, test=path, kind=kinds, **options)

    texts, numbers = shown(model, folder)

    assert {"file", "describe", "/model", "/openapi.json"} <= set(having(texts, "Arles"))
    assert not having(texts, SECRET) + having(texts, "Dunmore") + having(texts, "to check")
    assert [name for name, value in planted.items() if has(numbers, value)] == []


@pytest.fixture(scope="module")
def table(folder):
    cells = staff()
    del cells["badge"]
    cells["depot"][[3, 10, 11, 12]] = [SECRET, "Delft", "Delft", "Delft"]
    turnover = [*map(str, cells["turnover"])]
    turnover[7] = "sealed, ask the tribunal's clerk"
    frame = pl.DataFrame({**cells, "depot": list(cells["depot"]), "turnover": turnover})
    frame.write_csv(folder / "staff.csv")
    return folder / "staff.csv"


@pytest.fixture(scope="module")
def default(table):
    return neurotab.train(table, target="wage", effort="fast")


def test_a_stray_remark_is_quoted_on_the_terminal_only(default, folder):
    assert "tribunal" in repr(default)
    texts, _ = shown(default, folder)
    assert not having(texts, "tribunal")
    assert b"tribunal" not in pickle.dumps(default)
    assert "'turnover'" in neurotab.load(folder / "m.ntab").to_dict()["notes"][0]


def test_a_regression_keeps_none_of_its_targets_or_inputs(default, folder):
    _, numbers = shown(default, folder)
    cells = staff()
    values = np.concatenate([cells["wage"], cells["turnover"], cells["premium"]])
    assert [value for value in values[values % 1 > 0] if has(numbers, value)] == []


def test_a_category_is_stored_from_two_rows_and_listed_from_five(default, folder):
    texts, _ = shown(default, folder)
    assert (having(texts, SECRET), having(texts, "Delft")) == ([], ["file"])
    default.export(folder / "m.onnx")
    exported = (folder / "m.onnx").read_bytes()
    assert (b"Delft" in exported, SECRET.encode() in exported) == (True, False)


def test_a_category_that_is_not_stored_scores_as_a_new_one_without_alarm(default, table):
    row = {"turnover": 41_000, "premium": 0}
    lone, new = default.predict([row | {"depot": SECRET}, row | {"depot": "Elche"}])
    assert lone["prediction"] == new["prediction"]
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always")
        assert default.drift(table, bad_cells="missing").severity == "none"
    assert "1 cell with a category that is new, or was too rare" in str(notes[0].message)
    assert default.evaluate(table, bad_cells="missing").overlap.share == pytest.approx(1)


@pytest.mark.parametrize("verb", ["evaluate", "explain"])
def test_a_report_on_a_table_has_its_name_and_none_of_its_cells(default, table, verb, monkeypatch):
    monkeypatch.chdir(table.parents[2])
    path = Path(*table.parts[-3:])
    getattr(default, verb)(path, bad_cells="missing", report="r.html")
    page = Path("r.html").read_text(encoding="utf-8")
    assert "staff.csv" in page
    assert not [word for word in ("Orla", "to check", SECRET, "Delft", "tribunal") if word in page]


@pytest.mark.parametrize("by", ["depot", "wage"])
def test_segments_in_a_report_name_no_rare_value(default, table, folder, by):
    default.evaluate(table, by=by, bad_cells="missing", report=folder / "by.html")
    page, wages = (folder / "by.html").read_text(encoding="utf-8"), staff()["wage"]
    hidden = [SECRET, "Delft", *(f"{wage:,.2f}" for wage in wages)]
    assert f"By <bdi>{by}" in page
    assert not [text for text in hidden if text in page]


def test_a_class_of_one_row_loses_its_name_but_not_its_row(folder):
    frame = pl.DataFrame({"x": np.arange(60.0) % 7, "fate": ["kept", "moved"] * 30})
    frame[5, "fate"] = SECRET
    recipe = neurotab.Recipe(layers=[], training=neurotab.Training(epochs=1))
    model = neurotab.train(frame, target="fate", recipe=recipe, test=frame)
    texts, _ = shown(model, folder)
    assert not having(texts, SECRET)
    assert sorted(model.trained.target.classes) == ["(rare class 1)", "kept", "moved"]
    assert model.evaluate(frame).confusion == model.evaluation.confusion


def test_an_estimator_stores_no_name_though_it_keeps_every_column():
    frame = pl.DataFrame({"x": np.arange(40.0), "who": [f"{SECRET} {n}" for n in range(40)]})
    recipe = neurotab.Recipe(layers=[], training=neurotab.Training(epochs=1))
    fitted = NeurotabClassifier(recipe=recipe).fit(frame, np.arange(40) % 2)
    assert SECRET.encode() not in pickle.dumps(fitted)
    assert np.isfinite(fitted.predict_proba(frame)).all()


def test_a_column_of_nothing_but_subjects_names_still_trains_scores_and_exports(folder):
    cells = staff()
    names = [f"{SECRET} {badge}" for badge in cells["badge"]]
    frame = pl.DataFrame({**cells, "depot": names})
    options = {"group": "badge", "kind": {"depot": "category"}, "recipe": RECIPE}
    model = neurotab.train(frame, target="wage", **options)
    assert not having(shown(model, folder)[0], SECRET)
    assert model.drift(frame).severity == "none"
    assert np.isfinite(model.contributions(frame[:2]).contributions).all()
    model.export(folder / "m.onnx")


@pytest.mark.usefixtures("little_memory")
def test_rows_on_disk_lose_the_same_categories_as_rows_in_memory(tmp_path):
    cities = ["Lyon", "Oslo"] * 2000
    cities[100:120] = [f"pair {n // 2}" for n in range(20)]
    cities[200:210] = [f"lone {n}" for n in range(10)]
    customers().with_columns(city=pl.Series(cities)).write_csv(tmp_path / "t.csv")
    with open_dataset(tmp_path / "t.csv", Options(target="y"), silent) as whole:
        dataset = without_lone_values(whole)
        place = dataset.schema.names.index("city")
        codes = dataset.source.block(0, 1).values[:, place]
    assert len(dataset.sample.rows) < len(codes)
    column = dataset.schema.used[place]
    assert column.levels == ("Lyon", "Oslo", *(f"pair {n}" for n in range(10)))
    assert column.listed == ("Lyon", "Oslo")
    assert np.bincount(codes.astype(int) + 1).tolist() == [10, 1985, 1985] + [2] * 10


def test_the_service_of_an_older_file_leaves_out_categories_that_may_be_rare():
    model = neurotab.load(Path(__file__).parent / "model" / "format-1" / "regression.ntab")
    columns = {c["name"]: c for c in json.loads(served(model)["/model"])["columns"]}
    assert columns["plan"]["categories"] == ["basic", "plus", "pro"]
    assert len(columns["shop"]["categories"]) == 20  # those of its 69 that the file counts
