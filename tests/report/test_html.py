"""The HTML report: what it says, where it is written, and how real Chromium shows it."""

import re
import subprocess
import sys
from dataclasses import replace
from html import unescape

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import confusion_matrix, roc_curve

import neurotab
from neurotab import Layer, Optimiser, Recipe, Training
from neurotab.analysis.checks.findings import Finding
from neurotab.cli import run
from neurotab.metrics import Confusion
from neurotab.network.library import recipe_toml
from neurotab.network.pack import History
from neurotab.report import html
from neurotab.report.html.charts import axis
from neurotab.report.html.figures import effect_views, learning_charts, score_charts
from neurotab.table import Schema
from neurotab.table.kinds.number import NumberColumn

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")

SCRIPT, MATHS, LONG = "<script>", "$x$", "顧客の年齢" + "W" * 100
CLASSES = [SCRIPT, MATHS, "ניסיון"]
LINEAR = Recipe(
    name="linear", layers=[], optimiser=Optimiser(learning_rate=0.1), training=Training(epochs=10)
)


def table(task, seed=0, rows=400):
    """A number, a category and a date all move the target. The number has gaps."""
    random = np.random.default_rng(seed)
    number, kind = random.normal(size=rows), random.integers(0, 3, rows)
    day = random.integers(0, 1000, rows)
    signal = 2 * number + 2 * (kind - 1) + (day - 500) / 150 + random.normal(size=rows)
    codes = np.digitize(signal, [0] if task == "binary" else [-1.5, 1.5])
    number[random.random(rows) < 0.1] = np.nan
    return pl.DataFrame(
        {
            SCRIPT: pl.Series(number, nan_to_null=True),
            MATHS: np.array(["<b>", "a & b", LONG])[kind],
            LONG: np.datetime64("2020-01-01") + day.astype("m8[D]"),
            "y": signal if task == "regression" else np.array(CLASSES)[codes],
        }
    )


@pytest.fixture(scope="module")
def models():
    deep = LINEAR.model_copy(update={"layers": (Layer(units=8, activation="tanh"),) * 6})
    deep = deep.model_copy(update={"optimiser": Optimiser(learning_rate=0.01)})
    recipes = {"binary": LINEAR, "multiclass": LINEAR, "regression": deep}
    return {t: neurotab.train(table(t), target="y", recipe=r) for t, r in recipes.items()}


@pytest.fixture
def show(browser, tmp_path):
    """Open a document on a phone. It must ask for nothing else, and fit the screen."""

    def open_page(document):
        (path := tmp_path / "shown.html").write_text(document, encoding="utf-8")
        asked, complaints = [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda line: complaints.append(line.text))
        page.goto(path.as_uri())
        assert (asked, complaints) == ([path.as_uri()], [])
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.locator("script").count() == 0
        return page

    with browser.new_page(viewport={"width": 360, "height": 700}) as page:
        yield open_page


@pytest.fixture
def files(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table("binary").write_csv("old.csv")
    table("binary", seed=1).write_csv("new.csv")
    (tmp_path / "linear.toml").write_text(recipe_toml(LINEAR))
    models["binary"].save("model.ntab")
    return tmp_path


def text_of(document):
    return " ".join(
        unescape(re.sub(r"<style>.*?</style>|<[^>]+>", " ", document, flags=re.S)).split()
    )


@pytest.mark.parametrize(
    ("task", "titles"),
    [
        ("binary", ["confusion matrix", "(ROC)", "(lift)", "(calibration)"]),
        ("multiclass", ["confusion matrix", "(calibration)"]),
        ("regression", ["Predicted against actual", "(residuals)"]),
    ],
)
def test_a_report_has_its_figures_and_shows_names_as_typed(models, show, task, titles):
    page = show(html.report_page(models[task].trained))

    shown = page.locator("h3").all_inner_texts()
    assert all(any(title in h for h in shown) for title in [*titles, "network", "Learning curve"])
    assert {SCRIPT, MATHS, LONG} <= set(shown)
    names = page.locator("th").all_inner_texts()
    assert {"<b>", "a & b"} <= set(names)
    for name in models[task].trained.target.classes:
        assert any(name in cell for cell in page.locator(".nt-grid th").all_inner_texts())
    assert "Where it is blank" in page.inner_text("body")


def test_an_evaluation_draws_its_own_rows_as_scikit_learn_counts_them(models, show, tmp_path):
    model, rows = models["binary"], table("binary", seed=1, rows=150)
    scores, target = model.predict(rows), model.trained.target

    result = model.evaluate(rows, by=MATHS, report=tmp_path / "report.html")

    page = show((tmp_path / "report.html").read_text(encoding="utf-8"))
    expected = confusion_matrix(rows["y"], scores["prediction"], labels=target.classes)
    cells = page.locator(".nt-grid tbody td").all_inner_texts()
    assert cells == [str(cell) for cell in expected.flat]
    assert f"By {MATHS}" in page.locator("h2").all_inner_texts()
    roc = next(chart for chart in score_charts(result.curves, target) if "ROC" in chart.title)
    x, y, _ = roc_curve(rows["y"] == target.positive, scores[f"probability_{target.positive}"])
    drawn = np.array(roc.points(roc.series[-1])) / 100
    assert np.trapezoid(1 - drawn[:, 1], drawn[:, 0]) == pytest.approx(np.trapezoid(y, x), abs=1e-3)


def test_200_classes_and_1000_columns_stay_a_short_page(models, show):
    trained = models["multiclass"].trained
    labels, counts = tuple(f"class {n}" for n in range(200)), 50 * np.eye(200, dtype=int)
    counts[7, 123] = 150
    confusion = Confusion(labels, tuple(map(tuple, counts.tolist())))
    columns = tuple(NumberColumn(name=f"{LONG}{n}") for n in range(1000))
    ranked = tuple(replace(trained.drivers.importances[0], column=c.name) for c in columns)
    huge = replace(
        trained,
        schema=Schema(columns),
        evaluation=replace(trained.evaluation, confusion=confusion),
        drivers=replace(trained.drivers, importances=ranked),
    )

    page = show(document := html.report_page(huge))

    assert "class 7 class 123 150" in text_of(document)
    assert "class 7 200 25.0%" in text_of(document)
    assert page.locator("tr").count() < 80 and len(document) < 100_000


def test_a_model_without_summaries_shows_the_rest_and_claims_no_checks(models):
    bare = replace(models["binary"].trained, drivers=None, curves=None, findings=())
    text = text_of(html.report_page(bare))
    assert "confusion matrix" in text
    assert not any(absent in text for absent in ("ROC", "What drives", "found nothing", "None"))


def test_bars_of_predicted_numbers_start_from_zero(models):
    trained = models["regression"].trained
    category = next(effect for effect in trained.drivers.effects if effect.column == MATHS)
    effect = replace(category, predicted={"y": (-2.0, 0.0, 8.0)})
    (bars,) = effect_views([effect], trained.schema, trained.target)
    assert [row[2:] for row in bars.rows] == [(20, 80), (20, 0), (0, 20)]


def test_leaks_come_before_the_verdict_and_other_findings_after_it(models):
    findings = (Finding(kind="leak", message="Leaky\u202e."), Finding(kind="x", message="Mild."))
    text = text_of(html.report_page(replace(models["binary"].trained, findings=findings)))
    assert text.index("Leaky\\u202e.") < text.index("It is right for") < text.index("Mild.")


def test_scores_that_could_mislead_say_so(models):
    model = models["binary"]
    assert "The model trained on" in model.evaluate(table("binary"))._repr_html_()
    assert "is 0.2345, and these scores are at 0.23," in text_of(
        model.with_cutoff(0.2345)._repr_html_()
    )


def test_a_notebook_keeps_its_own_styles(models, show):
    host = "<!doctype html><meta charset=utf-8><div id=host><h2>a</h2><p>b</p><table><tr><td>c"
    host += "</table><section class=nt-caution>d</section></div>"
    styles = """[...document.querySelectorAll('html, body, #host *')].map(getComputedStyle).map(
        s => [s.font, s.color, s.background, s.margin, s.padding, s.border].join())"""
    before = show(host).evaluate(styles)
    model = models["binary"]

    page = show(host + model._repr_html_() + model.evaluation._repr_html_())

    assert page.evaluate(styles) == before
    assert page.locator(".mathjax_ignore .nt-tiles").count() == 2
    selectors = page.evaluate(
        "[...document.styleSheets[0].cssRules].flatMap(r => r.media ? [...r.cssRules] : [r])"
        ".map(rule => rule.selectorText)"
    )
    parts = [part for each in selectors for part in re.sub(r"\(.*\)", "", each).split(", ")]
    assert len(parts) > 50 and all(part.startswith(".neurotab") for part in parts)


@given(st.lists(st.floats(-1e200, 1e200) | st.just(float("nan")), max_size=4), st.booleans())
def test_an_axis_holds_every_value_and_has_a_few_distinct_labels(values, shares):
    scale = axis("", values, shares=shares)
    assert all(0 <= scale.place(value) <= 100 for value in values if not np.isnan(value))
    assert 2 <= len({text for _, text in scale.ticks}) == len(scale.ticks) <= 8


TRAIN = "train old.csv --target y --recipe linear.toml -o"


@pytest.mark.parametrize(
    ("command", "phrase"),
    [
        (f"{TRAIN} fresh.ntab --json", "The network"),
        (f"evaluate model.ntab new.csv --by {MATHS}", "Measured on 400 rows: new.csv"),
        ("explain model.ntab", "What drives"),
        ("explain model.ntab new.csv", "drawn from new.csv"),
    ],
)
def test_commands_write_a_report(files, command, phrase):
    assert run([*command.split(), "--report", "out.html"]) == 0
    assert phrase in text_of((files / "out.html").read_text(encoding="utf-8"))


@pytest.mark.parametrize("report", ["old.csv", "model.ntab", "same.html", "nowhere/r.html", "-"])
@pytest.mark.parametrize("verb", ["train", "tune", "evaluate", "explain"])
def test_a_bad_destination_is_refused_before_anything_is_read(files, capsys, verb, report):
    before = {path: path.read_bytes() for path in files.iterdir()}
    is_training = verb in ("train", "tune")
    given = "old.csv --target absent -o same.html" if is_training else "same.html old.csv"

    assert run([verb, *given.split(), "--report", report]) == 2

    assert re.search(r"overwrite|web page|no folder", capsys.readouterr().err)
    assert {path: path.read_bytes() for path in files.iterdir()} == before


def test_python_verbs_refuse_to_replace_a_model(models, files):
    for verb in (neurotab.train, neurotab.tune):
        with pytest.raises(neurotab.OutputError, match="web page"):
            verb("old.csv", target="absent", report="model.ntab")
    for verb in (models["binary"].evaluate, models["binary"].explain):
        with pytest.raises(neurotab.OutputError, match="web page"):
            verb("new.csv", report="model.ntab")


def test_a_failed_report_loses_neither_the_model_nor_the_old_report(files, monkeypatch):
    monkeypatch.setattr(html, "report_page", lambda *_: 1 / 0)
    (files / "out.html").write_text("old")

    assert run([*TRAIN.split(), "fresh.ntab", "--report", "out.html"]) != 0
    with pytest.warns(neurotab.DataWarning, match="report was not written"):
        model = neurotab.train("old.csv", target="y", recipe=LINEAR, report="out.html")

    assert neurotab.load("fresh.ntab").evaluation == model.evaluation
    assert (files / "out.html").read_text() == "old"


def test_nothing_that_draws_is_imported_until_it_is_asked_for(files):
    code = "import sys, neurotab; neurotab.load('model.ntab').evaluate('new.csv'); "
    subprocess.run([sys.executable, "-c", code + "assert 'jinja2' not in sys.modules"], check=True)


def test_one_checkpoint_makes_no_learning_curve():
    assert not learning_charts(History(epochs=(9.0,), training={"loss": (0.4,)}))
    assert learning_charts(History(epochs=(1.0, 2.0), training={"loss": (0.5, 0.4)}))
