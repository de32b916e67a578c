"""What a report says before its details, and that the details have all that the terminal shows."""

import json
import re
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import date
from html import unescape
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

import neurotab
from neurotab.analysis.checks.findings import Finding
from neurotab.analysis.holding import TRAINING_ROWS
from neurotab.base.words import shortened
from neurotab.events.outcome import Outcome
from neurotab.model.evaluate import Assessment
from neurotab.report.advice import advice_sections
from neurotab.report.effects import in_order, omitted_effects, omitted_values
from neurotab.report.html import report_page
from neurotab.report.html.text import prose
from neurotab.report.outcome import answer_sentence, outcome_words
from neurotab.report.terminal.page import Page
from neurotab.table import Target
from tests.helpers.formulas import model_of, two_classes
from tests.helpers.logs import dataset
from tests.helpers.users import CUSTOMERS, NEW, TINY, points

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")

OLD = Path(__file__).parents[1] / "model" / "format-1"
COSTS = ["--miss-cost", "500", "--action-cost", "20", "--save-rate", "0.3"]


def words(document):
    document = re.sub(r"<style>.*?</style>|</?(?:bdi|code|time)>", "", document, flags=re.S)
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", document)).split())


def parts(document):
    """The first page, and the details."""
    document = document.read_text(encoding="utf-8") if isinstance(document, Path) else document
    return words(document).split("Details for the reviewer")


def advice(model):
    (section,) = advice_sections(model, Assessment.at_cutoff(model))
    return section


def test_it_says_which_model_table_and_day_and_keeps_no_folder(cli, bank, bank_file, tmp_path):
    cli("describe", bank_file, "--report", report := tmp_path / "r.html")
    day, (first, _) = date.fromisoformat(bank.date[:10]), parts(report)
    assert "Predicting Exited = 1" in first and "Ranks Exited = 1 above Exited = 0" in first
    assert f"Model bank.ntab (id {bank.id}) Learned from customers.csv, 1,500 rows" in first
    assert f"Trained {day.day} {day:%B %Y} Report written" in first
    for file in (report, bank_file):
        assert bank_file.parent.name.encode() not in file.read_bytes()


def test_a_query_is_named_without_its_text_or_its_address(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as shop, shop:
        shop.execute("create table t (x, z, y)")
        shop.executemany("insert into t values (?, ?, ?)", points(["a", "b"]).rows())
    query = "select * from t where y != 'Ann Secret'"
    model = neurotab.train(f"sqlite:///{tmp_path}/shop.db", query=query, target="y", recipe=TINY)
    model.save(tmp_path / "m.ntab")
    assert "Learned from the query in shop.db, 120 rows" in parts(report_page(model.trained))[0]
    assert not re.search(f"Secret|{tmp_path.name}".encode(), (tmp_path / "m.ntab").read_bytes())


def test_costs_give_the_rows_to_act_on_and_the_gain_on_a_test_table(cli, write, tmp_path):
    model = neurotab.train(CUSTOMERS, target="Exited", effort="fast", test=write(NEW))
    model.save(path := tmp_path / "m.ntab")
    report = tmp_path / "r.html"
    ran = cli("threshold", path, *COSTS, "-o", path, "--json", "--report", report)
    cutoff = json.loads(ran.out)["cutoff"]
    acted, left = (model.predict(NEW)["probability_1"] >= cutoff), NEW["Exited"] == 1
    calls, hits = acted.sum(), (acted & left).sum()
    gain = 0.3 * 500 * hits - 20 * calls

    cli("evaluate", path, write(NEW), "--report", later := tmp_path / "later.html")

    for text in (parts(report)[0], parts(later)[0]):
        assert f"Exited = 1 is {100 * cutoff:.4g}% or more: here {calls} of 300 rows." in text
        assert f"reaches {hits} of the {left.sum()} cases" in text
        assert f"no one, it gains {gain:,.0f}, or {gain / 0.3:,.0f} for each 1,000 rows" in text
        assert f"(recall) {hits / left.sum():.1%}" in text
        assert f"(precision) {hits / calls:.1%}" in text
        assert "chosen on these rows" not in text and "that training counted" not in text
    assert "Learned from a data frame, 1,500 rows" in parts(report)[0]
    assert f"it gains {gain:,.0f}" in cli("describe", path).words
    facts = json.loads(cli("describe", path, "--json").out)
    assert facts["at_cutoff"]["metrics"]["precision"]["value"] == pytest.approx(hits / calls)


def test_without_costs_each_line_is_what_its_cut_off_would_do():
    x = np.random.default_rng(0).normal(size=4000).round(4)
    y, risk = np.random.default_rng(1).logistic(size=4000) < 2 * x - 2, 1 / (1 + np.exp(2 - 2 * x))
    found = advice(model_of({"x": x, "y": y * 1}, two_classes(lambda v: 2 * v[:, 0] - 2)))
    for line, share in zip(found.table[1:], (0.05, 0.1, 0.2, 0.3, 0.5), strict=True):
        acted = risk >= float(line[0].removesuffix("%")) / 100
        assert acted.mean() == pytest.approx(share, abs=0.01)
        assert line[1:] == [
            f"{acted.sum():,} ({acted.mean():.1%})",
            f"{y[acted].sum():,} ({y[acted].sum() / y.sum():.1%})",
            f"{y[acted].mean():.1%}",
        ]
    assert found.sentences[0].startswith("Start with") and "No costs" in found.remarks[0]


def test_no_plan_rests_on_guessing_on_trained_rows_or_on_a_loss(bank):
    guessing = model_of({"x": np.arange(400.0) % 7, "y": np.arange(400) % 2})
    assert advice(guessing).sentences[0].startswith("Do not act")
    flattered = bank.evaluate(CUSTOMERS)
    assert not advice_sections(bank.trained, flattered)[0].table
    dear = advice(bank.with_cutoff(bank.threshold(miss_cost=1, action_cost=50)).trained)
    assert dear.sentences[0].startswith("Act on no one")
    assert all(line[-1].startswith("-") for line in dear.table[1:])
    assert advice(bank.with_cutoff(0).trained).sentences[0].startswith("Act on everyone")
    assert "is 23% or more" in advice(bank.with_cutoff(0.2345).trained).sentences[0]


def test_a_number_gets_the_range_that_its_rows_fell_in():
    x = np.random.default_rng(0).uniform(100, 200, 20_000)
    y = x + np.random.default_rng(1).uniform(-40, 40, 20_000)
    for predicted, _, ends in advice(model_of({"x": x, "y": y}, lambda v: v[:, :1])).table[1:]:
        misses = [float(end) - float(predicted) for end in ends.split(" to ")]
        assert misses == pytest.approx([-36, 36], abs=2)


def test_many_classes_get_how_often_the_surest_answers_are_right():
    sure = np.random.default_rng(0).uniform(0.4, 1, 3000).round(6)
    is_right = np.random.default_rng(1).random(3000) < sure
    said = np.arange(3000) % 3

    def predict(values):
        sure, said = values[:, :1], np.nan_to_num(values[:, 1]).astype(int) % 3
        return np.where(np.eye(3)[said], sure, (1 - sure) / 2)

    truth = np.array(["a", "b", "c"])[(said + ~is_right) % 3]
    found = advice(model_of({"sure": sure, "said": said * 1.0, "y": truth}, predict))
    half = sure > np.median(sure)
    assert ["The surest 50%", f"{sure[half].mean():.1%}", f"{is_right[half].mean():.1%}"] in (
        found.table
    )


def test_red_is_for_what_still_spoils_the_scores():
    rows = points(["Customer churned", "Customer retained"])
    model = neurotab.train(rows.with_columns(told=pl.col("y") + "!"), target="y", recipe=TINY)
    (leak,) = model.findings
    first, details = parts(page := report_page(model.trained))
    assert 'class="nt-caution' not in page and "Check this" not in repr(model)
    assert "Left out, for giving the answer away: 'told'." in first and "--" not in first
    assert "--kind told=category" in details
    assert "Ranks 'Customer retained' above 'Customer churned'" in first

    for kept in (replace(leak, columns=("x", "told")), Finding(kind="leak", message="Joined.")):
        assert 'class="nt-caution' in report_page(replace(model.trained, findings=(kept,)))
    untested = replace(model.trained.evaluation, source=TRAINING_ROWS)
    assert 'class="nt-caution' in report_page(replace(model.trained, evaluation=untested))


def test_the_search_of_tune_is_in_its_report(cli, write, tmp_path):
    data, report = write(points(["a", "b"], 200)), tmp_path / "r.html"
    flags = "--target", "y", "--trials", "1", "--effort", "fast", "-o", tmp_path / "m.ntab"
    search = cli("tune", data, *flags, "--report", report).out.partition("\nTrained on")[0]
    assert search.startswith("Tried 1 design on")
    assert " ".join(search.split()) in parts(report)[1]


def test_a_report_has_every_figure_of_the_terminals(cli, bank_file, new_csv, tmp_path):
    report, figure = tmp_path / "r.html", r"\d[\d,]*(?:\.\d+)?%?"
    for verb, *rest in (("threshold", *COSTS), ("evaluate", new_csv, "--by", "Age:40", "--hold")):
        shown = cli(verb, bank_file, *rest, "--report", report).words
        assert set(re.findall(figure, shown)) <= set(re.findall(figure, " ".join(parts(report))))


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_a_model_of_format_1_gets_a_first_page(task):
    model = neurotab.load(OLD / f"{task}.ntab")
    first, _ = parts(report_page(model.trained))
    assert f"Model {model.id} Learned from {model.trained.provenance.rows:,} rows" in first
    assert "Trained not recorded" in first and "What to do" in first
    if task == "binary":
        chosen = model.threshold(miss_cost=500, action_cost=60)
        first, _ = parts(report_page(model.with_cutoff(chosen).trained))
        assert f"no one, it gains {chosen.gains['no_one']:,.0f}," in first
        assert f"(recall) {chosen.chosen.recall:.1%}" in first


def test_effects_are_sorted_and_count_what_they_leave_out():
    random = np.random.default_rng(0)
    towns = random.permutation(np.repeat(np.arange(25), 40 + 8 * np.arange(25)))
    cells = {"town": [f"t{n:02}" for n in towns], "y": random.normal(towns * 7 % 25, 5)}
    cells["x"] = random.normal(size=len(towns))
    levels = model_of(cells).schema.used[0].categories
    worth = np.array([int(level[1:]) * 7 % 25 for level in levels], float)
    model = model_of(cells, lambda v: worth[np.nan_to_num(v[:, :1]).astype(int).clip(0)])
    (effect,) = model.drivers.effects

    expected = sorted(range(13, 25), key=lambda n: -(n * 7 % 25))
    assert in_order(effect).labels == tuple(f"t{n}" for n in expected)
    assert in_order(effect).rows == tuple(40 + 8 * n for n in expected)
    assert "12 commonest of 25 values. Not shown: 13" in omitted_values(effect, model.schema)
    many = replace(model, target=Target(name="y", task="multiclass", classes=tuple("abcdefg")))
    assert "1 of 7 classes" in omitted_effects(model.drivers, many)
    assert omitted_effects(model.drivers, model) == ""


def test_a_logs_outcome_is_said_with_its_horizon(bank):
    log = dataset().derivation
    for outcome, positive, said in (
        (log.outcome, "inactive", "no event"),
        (Outcome(kind="sum", column="amount"), None, "total amount"),
        (Outcome(kind="event", column="type", value="quit"), "yes", "an event with type = quit"),
    ):
        target = replace(bank.trained.target, classes=outcome.classes, positive=positive)
        model = replace(bank.trained, target=target, derivation=replace(log, outcome=outcome))
        assert outcome_words(model) == f"{said} in the next 90 days"
    assert answer_sentence(bank.trained, 0.066) == "The chance of Exited = 1 is 6.6%."


@given(st.lists(st.text("ab.", max_size=14), unique=True, max_size=30))
def test_shortened_names_always_differ(names):
    assert len(set(shortened(names, 7))) == len(names)


@given(st.text("ab顧 ", min_size=1, max_size=200))
def test_the_terminal_wraps_a_name_and_keeps_its_figures_whole(name):
    (page := Page()).table([["", "Rows", "Share"], [name, "2,900", "12.5%"]], "<>>")
    lines = page.text().splitlines()
    assert max(map(cell_len, lines)) <= 80 and lines[1].split()[-2:] == ["2,900", "12.5%"]
    assert re.sub(r"[^ab顧]", "", "".join(lines[1:])) == name.replace(" ", "")


@given(st.lists(st.sampled_from([*"<>&'\"` a{}", "שם", "--kind", "<script>", "</bdi>"])))
def test_a_sentence_stays_text(pieces):
    bare = re.sub(r"</?(?:bdi|code)>", "", str(prose("".join(pieces))))
    assert "<" not in bare and unescape(bare) == "".join(pieces)
