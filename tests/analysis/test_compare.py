import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

from benchmarks.comparing import CASES, calls, noisier
from neurotab.analysis.compare import paired_difference
from neurotab.table import Target

pytestmark = pytest.mark.quick

CLASSES = Target(name="y", task="binary", classes=("0", "1"), positive="1")
NUMBER = Target(name="y", task="regression")


def both(chance):
    return np.column_stack([1 - chance, chance])


def test_the_interval_is_that_of_a_paired_t_test():
    rng = np.random.default_rng(0)
    first, second = rng.uniform(0.2, 0.8, (2, 3000))
    truth = (rng.random(3000) < first).astype(float)
    losses = [-np.log(np.where(truth == 1, each, 1 - each)) for each in (first, second)]
    expected = stats.ttest_rel(*losses).confidence_interval()

    found = paired_difference(CLASSES, truth, both(first), both(second))

    assert found.value == pytest.approx(log_loss(truth, first) - log_loss(truth, second))
    assert (found.low, found.high) == pytest.approx(expected, rel=1e-3)
    assert found.verdict == "better"
    assert paired_difference(CLASSES, truth, both(second), both(first)).verdict == "worse"
    wider = paired_difference(CLASSES, truth, both(first), both(second), tests=5)
    expected = stats.ttest_rel(*losses).confidence_interval(0.99)
    assert (wider.low, wider.high) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("scale", [1e-100, 1, 1e140])
def test_the_difference_in_rmse_is_weighted_and_in_the_targets_units(scale):
    rng = np.random.default_rng(1)
    truth, weights = rng.normal(size=500), rng.choice([0.0, 1, 4], 500)
    first, second = truth + rng.normal(0, [[1], [2]], (2, 500))
    errors = [root_mean_squared_error(truth, p, sample_weight=weights) for p in (first, second)]

    found = paired_difference(
        NUMBER, truth * scale, first[:, None] * scale, second[:, None] * scale, weights=weights
    )

    assert found.value / scale == pytest.approx(errors[0] - errors[1])
    assert found.low < found.value < found.high < 0


def test_copies_of_a_subjects_row_add_no_evidence():
    rng = np.random.default_rng(2)
    truth, first, second = rng.normal(size=(3, 200))
    rows = np.repeat(np.arange(200), 10)

    once = paired_difference(NUMBER, truth, first[:, None], second[:, None])
    often = paired_difference(
        NUMBER, truth[rows], first[rows, None], second[rows, None], groups=rows
    )

    assert (often.low, often.high) == pytest.approx((once.low, once.high))


def test_rounding_and_too_little_evidence_decide_nothing():
    truth, good, bad = np.arange(100.0) % 2, both(np.full(100, 0.5)), both(np.full(100, 0.99))

    assert paired_difference(CLASSES, truth, good, bad).verdict == "better"
    assert paired_difference(CLASSES, truth, bad, bad).verdict == "cannot tell"
    assert paired_difference(CLASSES, truth, bad * (1 + 1e-8), bad).verdict == "cannot tell"
    assert paired_difference(CLASSES, truth[:19], good[:19], bad[:19]) is None
    assert paired_difference(CLASSES, truth, good, bad, groups=np.arange(100) // 50) is None
    assert paired_difference(CLASSES, np.ones(100), good, bad) is None


@pytest.mark.parametrize("case", CASES)
def test_equally_good_models_get_a_winner_about_one_time_in_twenty(case):
    # Of 200 calls at 5%, 2 to 19 come up 997 times in 1,000.
    assert 2 <= calls(CASES[case], 200)["paired"] <= 19


def test_without_their_groups_repeated_subjects_would_fool_the_interval():
    assert calls(CASES["Two classes, 10 rows for each subject"], 200)["ungrouped"] > 30


def test_an_auc_of_080_is_told_from_078_nine_times_in_ten():
    drawn = [noisier(np.random.default_rng(seed)) for seed in range(100)]
    aucs = [[roc_auc_score(d.truth, p[:, 1]) for p in d.predicted] for d in drawn[:20]]

    assert np.mean(aucs, axis=0) == pytest.approx([0.80, 0.78], abs=0.004)
    assert np.mean([d.truth.mean() for d in drawn]) == pytest.approx(0.2, abs=0.003)
    verdicts = [paired_difference(d.target, d.truth, *d.predicted).verdict for d in drawn]
    assert verdicts.count("better") >= 90
    assert "worse" not in verdicts
