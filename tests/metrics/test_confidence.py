from collections import Counter
from dataclasses import astuple

import numpy as np
import pytest
from scipy import special, stats

from neurotab.metrics import evaluate
from neurotab.metrics.confidence import student_quantile
from neurotab.table import Target
from tests.metrics.helpers import VALUES, many_classes, two_classes

TRIALS = 400


def draw(kind, rng, units, group_size, weighted):
    """Return the arguments of `evaluate`. The rows of a group share most of their luck."""
    groups = np.repeat(np.arange(units), group_size)

    def normal(*shape):
        shared = rng.normal(size=(units, *shape))[groups]
        return 0.9 * shared + np.sqrt(1 - 0.9**2) * rng.normal(size=shared.shape)

    if kind == "values":
        predicted = np.exp(3 + 0.5 * normal(1))
        target, truth = VALUES, predicted[:, 0] * np.exp(0.2 * normal())
    elif kind == "many":
        target, predicted = many_classes(3), special.softmax(2 * normal(3) + [1, 0, -1], axis=1)
        truth = (special.ndtr(normal(1)) > predicted.cumsum(axis=1)[:, :2]).sum(axis=1)
    else:
        chance = special.expit(2 * normal() - (4 if kind == "rare" else 1))
        target, predicted = two_classes(), np.column_stack([1 - chance, chance])
        truth = special.ndtr(normal()) < chance
    return {
        "target": target,
        "truth": truth.astype(float),
        "predicted": predicted,
        "weights": rng.uniform(0.1, 3, len(groups)) if weighted else None,
        "groups": groups if group_size > 1 else None,
    }


@pytest.mark.parametrize("kind", ["two", "rare", "many", "values"])
@pytest.mark.parametrize(
    ("units", "group_size", "weighted"), [(300, 1, False), (500, 1, True), (150, 6, False)]
)
def test_intervals_cover_the_population_value_about_95_times_in_100(
    kind, units, group_size, weighted
):
    rng = np.random.default_rng(0)
    population = evaluate(**draw(kind, rng, 300_000, 1, False)).metrics
    defined, covered = Counter(), Counter()
    for _ in range(TRIALS):
        for name, score in evaluate(**draw(kind, rng, units, group_size, weighted)).metrics.items():
            defined[name] += 1
            covered[name] += score.low <= population[name].value <= score.high

    coverage = {name: covered[name] / defined[name] for name in population}
    # The simulation's own standard error is 0.011. The errors of the values have a heavy tail,
    # which a small sample can miss altogether, so RMSE covers less often than the rest.
    assert coverage.pop("rmse", 1) >= 0.9
    assert all(0.915 <= share <= 0.99 for share in coverage.values()), coverage


@pytest.mark.parametrize("correct", [0, 122, 153, 154])
def test_the_interval_of_accuracy_is_wilsons(correct):
    truth = (np.arange(154) < correct).astype(float)
    score = evaluate(two_classes(), truth, np.tile([0.2, 0.8], (154, 1))).metrics["accuracy"]
    # Student's quantile, in place of the normal one, widens it a little.
    expected = stats.binomtest(correct, 154).proportion_ci(method="wilson")
    assert (score.low, score.high) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("kind", ["two", "many", "values"])
def test_copies_in_one_group_and_the_scale_of_weights_add_no_certainty(kind):
    rows = draw(kind, np.random.default_rng(0), 80, 1, True)
    copies = np.tile(np.arange(80), 5)

    once = evaluate(**rows)
    copied = evaluate(
        rows["target"],
        rows["truth"][copies],
        rows["predicted"][copies],
        weights=1000 * rows["weights"][copies],
        groups=copies * 1_000_000_007 - 5,
    )

    for name, score in once.metrics.items():
        assert astuple(copied.metrics[name]) == pytest.approx(astuple(score))


def test_a_single_group_is_scored_as_its_rows():
    rows = draw("two", np.random.default_rng(0), 80, 1, False)
    assert evaluate(**rows | {"groups": np.zeros(80, dtype=int)}) == evaluate(**rows)


@pytest.mark.parametrize("freedom", [2, 3.5, 10, 1000])
def test_students_quantile_equals_scipys(freedom):
    assert student_quantile(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=0.01)


def test_one_outlier_leaves_a_range_that_still_says_something():
    errors = np.r_[np.random.default_rng(0).normal(size=1199), 25.0]
    amounts = Target(name="y", task="regression")
    rmse = evaluate(amounts, errors, np.zeros((1200, 1))).metrics["rmse"]
    # It holds both the error without the outlier, 1, and that with two more like it, 1.6.
    assert 0.7 < rmse.low < 1 < 1.6 < rmse.high < 2.4
