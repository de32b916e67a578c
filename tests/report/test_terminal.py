"""The words and the layout of the terminal views."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import neurotab
from neurotab.analysis.checks.findings import Finding
from neurotab.base.words import abridged
from neurotab.metrics import evaluate
from neurotab.report import wording
from neurotab.report.facts import to_json
from neurotab.report.terminal.page import Page
from neurotab.report.terminal.scores import show_scores
from neurotab.table import Schema, Target, UnusedColumn
from neurotab.table.kinds.category import CategoryColumn
from neurotab.table.kinds.date import DateColumn
from neurotab.table.kinds.number import NumberColumn
from tests.helpers.users import TINY, points

CHURN = Target(name="y", task="binary", classes=("left", "stayed"), positive="left")


@pytest.fixture(scope="module")
def trained():
    return neurotab.train(points(["left", "stayed"]), target="y", recipe=TINY).trained


def scores_of(target, truth, predicted):
    show_scores(page := Page(), evaluate(target, np.array(truth, float), predicted), target)
    return page.text()


def risks(share, signal):
    random = np.random.default_rng(0)
    left = random.random(3000) < share
    risk = 1 / (1 + np.exp(-signal * (left - 0.5) - random.normal(size=3000)))
    return ~left, np.column_stack([risk, 1 - risk])


def test_the_confusion_matrix_has_the_truth_in_its_rows():
    said = np.eye(2)[[0, 1, 1, 1, 1, 1, 1]]
    lines = [line.split() for line in scores_of(CHURN, [0] * 3 + [1] * 4, said).splitlines()]
    assert lines[-3:] == [
        ["Predicted", "'left'", "Predicted", "'stayed'"],
        ["Really", "'left'", "1", "2"],
        ["Really", "'stayed'", "0", "4"],
    ]


def test_too_many_classes_for_a_matrix_show_the_commonest_mistakes():
    target = Target(name="y", task="multiclass", classes=tuple(f"c{n}" for n in range(40)))
    text = scores_of(target, [*range(40), 3, 3], np.eye(40)[[*range(40), 9, 9]])
    assert text.splitlines()[-1].split() == ["c3", "c9", "2"]


@pytest.mark.parametrize(("share", "first"), [(0.02, "top tenth"), (0.4, "accuracy")])
def test_ranking_leads_where_the_positive_class_is_rare(share, first):
    assert first in scores_of(CHURN, *risks(share, 3)).partition("Guessing\n")[2].splitlines()[0]


def test_the_verdict_admits_to_guessing():
    assert "any better than guessing" in scores_of(CHURN, *risks(0.4, 0))
    assert "any better than guessing" not in scores_of(CHURN, *risks(0.4, 3))


def test_the_summary_of_a_wide_table_fits_one_screen_with_leaks_first(trained):
    kinds = [NumberColumn, CategoryColumn, DateColumn, UnusedColumn]
    columns = tuple(
        kinds[n % 4](name=f"column {n}", reason=f"why {n}" if n % 4 == 3 else None)
        for n in range(800)
    )
    findings = (Finding(kind="zeros", message="Odd zeros."), Finding(kind="leak", message="Leak!"))
    text = repr(neurotab.Model(replace(trained, schema=Schema(columns), findings=findings)))
    lines = text.splitlines()
    assert len(lines) <= 36 and max(map(len, lines)) <= 80
    assert "Leak!" in lines[1] and "Odd zeros." in text and "neurotab describe" in text


def test_names_are_shown_as_typed_and_cannot_act_on_a_terminal(trained):
    name = "[red]{0}\x1b[2J\u202e"
    columns = (replace(trained.schema.columns[0], name=name), *trained.schema.columns[1:])
    model = neurotab.Model(replace(trained, schema=Schema(columns)))
    for text in (repr(model), model.describe()):
        assert r"[red]{0}\x1b[2J\u202e" in text and "\x1b" not in text
    assert to_json(model.to_dict()).isascii()
    assert json.loads(to_json(model.to_dict()))["columns"][0]["name"] == name


def test_wide_letters_line_up():
    (page := Page()).table([["顧客", "1"], ["ab", "2"]], "<>")
    assert page.text() == "  顧客  1\n  ab    2"


@given(st.lists(st.text("abc", min_size=1, max_size=9), min_size=1), st.integers(30, 80))
def test_a_shortened_list_fits_and_counts_the_rest(items, room):
    shown, _, rest = (text := abridged(items, room)).partition(" and ")
    assert len(text) <= room
    assert len(shown.split(", ")) + int(rest.removesuffix(" more") or 0) == len(items)


@pytest.mark.parametrize(
    ("value", "shown"),
    [(1234567.8, "1,234,568"), (-12.3456, "-12.35"), (0.00123456, "0.001235"), (2e30, "2e+30")],
)
def test_amounts_keep_four_digits(value, shown):
    assert wording.amount(value) == shown


def test_rounding_never_claims_all_or_none():
    shown = [wording.percent(share) for share in (0, 1e-5, 0.9999, 1, -1e-9)]
    assert shown == ["0.0%", "<0.1%", ">99.9%", "100.0%", "0.0%"]


def test_the_summary_and_the_drivers_name_the_columns_that_are_read_together(cli):
    path = Path(__file__).parents[1] / "model" / "format-2" / "plain.ntab"
    model = neurotab.load(path)
    assert re.search(r"Together +(income / debt|debt / income)", repr(model))
    for text in (cli("explain", path).words, model._repr_html_()):
        assert re.search(r"reads some columns together: (income / debt|debt / income)", text)


def test_a_positive_class_that_nearly_every_row_has_is_judged_by_its_ranking():
    target = Target(name="granted", task="binary", classes=("0", "1"), positive="1")
    truth = np.repeat([0.0, 1.0], [100, 900])
    chances = 0.6 + 0.2 * np.random.default_rng(0).random(1000) + 0.1 * truth
    said = wording.verdict(evaluate(target, truth, np.c_[1 - chances, chances]), target)
    assert f"in {roc_auc_score(truth, chances):.1%} of such pairs" in said
    assert said.endswith("--positive 0.")
