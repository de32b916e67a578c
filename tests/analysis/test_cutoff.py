from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neurotab import Model
from neurotab.analysis.cutoff import make_tradeoff
from neurotab.base.errors import OptionError
from tests.helpers.formulas import model_of


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    return model_of({"x": rng.normal(size=50), "y": rng.integers(2, size=50)})


def holding(model, is_positive, score, weights):
    return replace(model, tradeoff=make_tradeoff(is_positive, score, weights, "rows"))


def check_against_brute_force(model, rng, rows, decimals):
    score = rng.random(rows).round(decimals)
    is_positive = (rng.random(rows) < score) | (np.arange(rows) == 0)
    weights = rng.choice([1.0, 3.0], rows)
    model = holding(model, is_positive, score, weights)
    weights = weights / weights.mean()

    def counts(cutoffs):
        flags = score >= np.array(cutoffs)[:, None]
        return flags @ (weights * is_positive), flags @ weights

    caught, flagged = counts([2, *np.unique(score)[::-1]])
    positives = caught[-1]
    for miss, action, rate in rng.uniform([0, 0, 0.1], [100, 20, 1], (4, 3)):
        found = Model(model).threshold(miss_cost=miss, action_cost=action, save_rate=rate)
        cheapest = (miss * (positives - rate * caught) + action * flagged).min()
        real_caught, real_flagged = counts([found.cutoff, 0.5, 0, 2])
        real = miss * (positives - rate * real_caught) + action * real_flagged
        assert [real[0], found.chosen.cost] == pytest.approx([cheapest] * 2)
        assert list(found.gains.values()) == pytest.approx(real[1:] - cheapest, abs=1e-6)
    for wanted in (0.137, 0.8, 1.0):
        fewest = flagged[caught >= wanted * positives - 1e-9].min()
        assert counts([Model(model).threshold(recall=wanted).cutoff])[1] == pytest.approx(fewest)
        if most := caught[caught >= wanted * flagged - 1e-9].max():
            cutoff = Model(model).threshold(precision=wanted).cutoff
            assert counts([cutoff])[0] == pytest.approx(most)
    return model.tradeoff


@given(rows=st.integers(1, 200), decimals=st.integers(0, 4), seed=st.integers(0, 999))
def test_every_goal_equals_brute_force(model, rows, decimals, seed):
    check_against_brute_force(model, np.random.default_rng(seed), rows, decimals)


def test_a_capped_table_still_equals_brute_force(model):
    tradeoff = check_against_brute_force(model, np.random.default_rng(0), 6000, 4)
    assert len(tradeoff.cutoffs) < 2000


def test_the_cutoff_is_saved_and_an_unreachable_precision_says_what_is_reachable(model):
    model = holding(model, np.array([False, True, False]), np.array([0.9, 0.4, 0.2]), np.ones(3))
    assert Model(model).threshold(recall=1).cutoff == pytest.approx(0.3)
    with pytest.raises(OptionError, match=r"0\.5 or less"):
        Model(model).threshold(precision=0.9)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({}, "Say what"),
        ({"miss_cost": 5}, "Give both"),
        ({"miss_cost": np.nan, "action_cost": 1}, "--miss-cost cannot"),
        ({"miss_cost": 5, "action_cost": -1}, "--action-cost cannot"),
        ({"miss_cost": 5, "action_cost": 1, "save_rate": 30}, "--save-rate cannot"),
        ({"recall": 80}, "--recall cannot"),
        ({"recall": 0.5, "precision": 0.5}, "not both"),
    ],
)
def test_impossible_requests_name_the_option(model, options, named):
    with pytest.raises(OptionError, match=named):
        Model(model).threshold(**options)
