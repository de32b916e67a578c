"""Fairness against Fairlearn and arithmetic by hand, and how often its intervals hold."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn import metrics as fairlearn
from scipy import optimize, stats
from sklearn.metrics import mean_absolute_error, precision_score, zero_one_loss

import neurotab
from benchmarks.fairness import DESIGNS, NUMBER, TWO_CLASSES, shares
from neurotab.analysis.fairness import measure_fairness
from neurotab.analysis.segmentation import segment
from neurotab.table import Target, read_table
from tests.helpers.users import TINY

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")

RATES = {
    "share_flagged": fairlearn.selection_rate,
    "false_positive_rate": fairlearn.false_positive_rate,
    "false_negative_rate": fairlearn.false_negative_rate,
    "true_positive_rate": fairlearn.true_positive_rate,
    "precision": precision_score,
    "error_rate": zero_one_loss,
}


def measured(groups, truth, predicted, target=TWO_CLASSES, cutoff=0.5, **about):
    (divided,) = segment(read_table(pl.DataFrame({"g": groups})), "g", **about)
    predicted = np.asarray(predicted, float)
    if predicted.ndim == 1:
        predicted = np.column_stack([1 - predicted, predicted] if target.classes else [predicted])
    truth = np.asarray(truth, float)
    return measure_fairness(target, divided, truth, predicted, cutoff=cutoff, **about)


def frame(metric, truth, said, groups, weights=None):
    return fairlearn.MetricFrame(
        metrics=metric,
        y_true=truth,
        y_pred=said,
        sensitive_features=groups,
        sample_params={"sample_weight": weights},
    )


def assert_as_fairlearn(measure, expected):
    """`measure` is as JSON has it. Groups too small to judge have no part in a ratio."""
    by_group = expected.by_group.to_dict()
    assert {f["group"]: f["value"] for f in measure["groups"]} == pytest.approx(by_group)
    judged = [by_group[f["group"]] for f in measure["groups"] if f["is_judged"]]
    overall = expected.ratio() if len(judged) == len(by_group) else min(judged) / max(judged)
    assert measure["lowest_to_highest"]["value"] == pytest.approx(overall)
    for ratio in filter(None, (figure["ratio"] for figure in measure["groups"])):
        assert ratio["value"] == pytest.approx(by_group[ratio["group"]] / by_group[ratio["over"]])


def assert_all_as_fairlearn(measures, truth, chance, flagged, groups, weights=None):
    for name in RATES.keys() & measures.keys():
        assert_as_fairlearn(measures[name], frame(RATES[name], truth, flagged, groups, weights))
    stated, happened = (
        frame(fairlearn.mean_prediction, truth, each, groups, weights).by_group
        for each in (chance, truth)
    )
    gaps = {gap["group"]: gap["value"] for gap in measures["calibration"]["groups"]}
    assert gaps == pytest.approx((stated - happened).to_dict(), abs=1e-7)


@pytest.mark.parametrize("weight", [None, "fnlwgt"])
def test_the_figures_on_the_census_equal_fairlearns(real_tables, weight):
    path = real_tables / "adult.csv"
    rows = pd.read_csv(path, skipinitialspace=True)
    model = neurotab.train(
        rows[:4000], target="income", ignore=["sex", "race"], weight=weight, recipe=TINY
    ).with_cutoff(0.3)
    found = model.evaluate(path, by=["sex", "race", "age:25,40,60"]).to_dict()["by"]
    scored, truth = model.predict(rows), (rows["income"] == ">50K") * 1
    flagged, weights = (scored["prediction"] == ">50K") * 1, rows[weight] if weight else None
    names = ["under 25", "25 to 39", "40 to 59", "60 and over"]
    ages = pd.cut(rows["age"], [0, 25, 40, 60, 200], right=False, labels=names).astype(str)
    for each, groups in zip(found, [rows["sex"], rows["race"], ages], strict=True):
        measures, chance = each["fairness"]["measures"], scored["probability_>50K"]
        assert_all_as_fairlearn(measures, truth, chance, flagged, groups, weights)

    ratios = {k: m["lowest_to_highest"] for k, m in found[0]["fairness"]["measures"].items()}
    about = {"sensitive_features": rows["sex"], "sample_weight": weights}
    parity = fairlearn.demographic_parity_ratio(truth, flagged, **about)
    assert ratios["share_flagged"]["value"] == pytest.approx(parity)
    odds = min(ratios[name]["value"] for name in ("true_positive_rate", "false_positive_rate"))
    assert odds == pytest.approx(fairlearn.equalized_odds_ratio(truth, flagged, **about))
    # Its values include "Husband" and "Wife".
    assert found[0]["proxies"]["inputs"][0]["column"] == "relationship"


@pytest.mark.quick
@pytest.mark.parametrize("is_weighted", [False, True])
def test_every_task_equals_fairlearn(is_weighted):
    rng = np.random.default_rng(0)
    groups = rng.choice(["a", "b", "c"], 1500, p=[0.2, 0.5, 0.3])
    weights = rng.integers(0, 4, 1500) * 1.0 if is_weighted else None
    chances = rng.dirichlet([1, 1, 1], 1500) * np.where(groups == "a", 0.5, 1)[:, None] ** [0, 1, 1]
    chances /= chances.sum(axis=1, keepdims=True)
    truth = (rng.random(1500)[:, None] > chances.cumsum(axis=1)).sum(axis=1)

    first, chance = (truth == 0) * 1, chances[:, 0]
    two = measured(groups, first, chance, cutoff=0.3, weights=weights).to_dict()
    assert two["reference"] == "b"
    assert_all_as_fairlearn(two["measures"], first, chance, (chance >= 0.3) * 1, groups, weights)

    target, said = Target(name="y", task="multiclass", classes=("x", "y", "z")), chances.argmax(1)
    many = measured(groups, truth, chances, target, weights=weights).to_dict()
    errors = frame(zero_one_loss, truth, said, groups, weights)
    assert_as_fairlearn(many["measures"]["error_rate"], errors)
    last = (truth == 2) * 1, chances[:, 2], (said == 2) * 1
    assert_all_as_fairlearn(many["classes"]["z"], *last, groups, weights)

    number = measured(groups, truth, chance, NUMBER, weights=weights).to_dict()["measures"]
    for name, metric in (
        ("mae", mean_absolute_error),
        ("mean_prediction", fairlearn.mean_prediction),
    ):
        assert_as_fairlearn(number[name], frame(metric, truth, chance, groups, weights))
    is_above = chance > np.median(np.repeat(chance, weights.astype(int) if is_weighted else 1))
    above = frame(fairlearn.selection_rate, truth, is_above * 1, groups, weights).by_group
    found = {f["group"]: f["value"] for f in number["share_above_median"]["groups"]}
    assert found == pytest.approx(above.to_dict(), abs=0.01)  # the middle row may go either way


def flagged_in(**counts):
    """Groups of so many flagged rows among so many."""
    groups = [name for name, (_, rows) in counts.items() for _ in range(rows)]
    return groups, np.concatenate([np.arange(rows) < some for some, rows in counts.values()]) * 1.0


def test_intervals_are_wilsons_and_the_ratios_follow_from_them():
    groups, flagged = flagged_in(a=(300, 1000), b=(60, 400))
    a, b = measured(groups, flagged, flagged).measures["share_flagged"].groups
    wilson = stats.binomtest(60, 400).proportion_ci(method="wilson")
    assert (b.low, b.high) == pytest.approx(wilson, abs=2e-4)  # ours has Student's point

    def excess(ratio, top, bottom):
        return abs(0.15 - ratio * 0.3) - np.hypot(0.15 - top, ratio * (0.3 - bottom))

    low = optimize.brentq(excess, 0, 0.5, (b.low, a.high))
    high = optimize.brentq(excess, 0.5, 2, (b.high, a.low))
    assert (b.ratio.low, b.ratio.high) == pytest.approx((low, high))
    katz = stats.contingency.relative_risk(60, 400, 300, 1000).confidence_interval()
    assert (b.ratio.low, b.ratio.high) == pytest.approx(katz, abs=0.005)


def test_a_group_that_is_never_flagged_still_gets_a_ratio():
    groups, flagged = flagged_in(a=(0, 300), b=(50, 200), c=(0, 100))
    found = measured(groups, flagged, flagged)
    measure = found.measures["share_flagged"]
    assert (measure.clearest.group, measure.clearest.over, measure.clearest.value) == ("a", "b", 0)
    assert 0 < measure.clearest.high < 0.1
    to_none = measure.groups[1].ratio
    assert (to_none.value, to_none.high) == (None, None)
    assert to_none.low > 10
    json.dumps(found.to_dict(), allow_nan=False)


@pytest.mark.parametrize("small_by", ["rows", "subjects", "one subject", "weights"])
def test_a_group_too_small_to_judge_has_no_part_in_any_claim(small_by):
    rows = 29 if small_by == "rows" else 200
    groups, flagged = flagged_in(a=(150, 300), b=(15, 30), small=(0, rows))
    about = {
        "rows": {},
        "subjects": {"subjects": np.r_[np.arange(330), 330 + np.arange(rows) % 20]},
        "one subject": {"subjects": np.r_[np.arange(330), [330] * rows]},
        "weights": {"weights": np.r_[np.ones(330), [1000] * 5, np.ones(rows - 5)]},
    }[small_by]
    found = measured(groups, np.r_[flagged[:330], np.ones(rows)], flagged, **about)
    assert (found.reference, found.too_small) == ("a", ("small",))
    assert found.measures["share_flagged"].lowest_to_highest.value == pytest.approx(1)
    for measure in found.measures.values():
        (small,) = (figure for figure in measure.groups if figure.group == "small")
        assert not (small.is_judged or small.ratio or getattr(small, "is_clear", False))
        assert measure.clearest is None


def test_the_clear_pair_is_named_even_where_a_small_group_is_the_lowest():
    groups, flagged = flagged_in(a=(3000, 10_000), b=(2000, 8000), c=(7, 30))
    measure = measured(groups, flagged, flagged).measures["share_flagged"]
    assert (measure.lowest_to_highest.group, measure.clearest.group) == ("c", "b")


def test_copies_of_a_subjects_row_add_no_certainty():
    groups, flagged = flagged_in(a=(90, 300), b=(30, 200))
    once = measured(groups, flagged, flagged).measures["share_flagged"]
    copies = [np.repeat(each, 7) for each in (groups, flagged, flagged)]
    often = measured(*copies, subjects=np.repeat(np.arange(500), 7)).measures["share_flagged"]
    assert vars(often.groups[1].ratio) == pytest.approx(vars(once.groups[1].ratio))


def test_subjects_in_both_groups_make_a_paired_comparison():
    before, after = np.arange(2000) < 600, np.arange(2000) < 660
    flagged, groups = np.r_[before, after] * 1.0, ["a"] * 2000 + ["b"] * 2000
    found = measured(groups, flagged, flagged, subjects=np.tile(np.arange(2000), 2))
    ratio = found.measures["share_flagged"].groups[1].ratio
    # The log of a ratio of paired shares has the variance: discordant pairs over both counts.
    expected = 1.1 * np.exp(np.array([-1.96, 1.96]) * np.sqrt(60 / (600 * 660)))
    assert (ratio.low, ratio.high) == pytest.approx(expected, abs=0.003)


def test_probabilities_that_are_right_only_on_average_are_found_out():
    rng = np.random.default_rng(0)
    groups, chance = np.repeat(["a", "b"], 2000), rng.choice([0.1, 0.9], 4000)
    truth = rng.random(4000) < np.where(groups == "a", chance, 0.5)
    measures = measured(groups, truth, chance).measures
    assert [gap.is_clear for gap in measures["calibration"].groups] == [False, False]
    assert [gap.is_clear for gap in measures["calibration_if_flagged"].groups] == [False, True]


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_size_of_a_number_changes_no_ratio(scale):
    rng = np.random.default_rng(0)
    groups, (truth, predicted) = rng.choice(["a", "b"], 400), rng.lognormal(size=(2, 400))
    plain, scaled = (
        measured(groups, truth * k, predicted * k, NUMBER, subjects=np.arange(400) // 2).measures
        for k in (1, scale)
    )
    expected = vars(plain["mae"].lowest_to_highest)
    assert vars(scaled["mae"].lowest_to_highest) == pytest.approx(expected)
    low = plain["calibration"].groups[0].low
    assert scaled["calibration"].groups[0].low / scale == pytest.approx(low)


@pytest.mark.parametrize("design", ["Uneven weights", "Five rows a subject", "A skewed number"])
def test_groups_that_are_alike_are_seldom_said_to_differ(design):
    found = shares(DESIGNS[design], tables=60)
    assert min(found["Ratio holds"], found["Calibration holds"]) > 0.9
    assert max(found["A measure is said to differ"], found["A stand-in is named"]) < 0.1
