"""A contradicted constraint is reported, and luck or a model's own errors are not."""

from types import SimpleNamespace

import numpy as np
import pytest

from neurotab.analysis.checks.directions import check_directions
from neurotab.features.rows import Rows
from neurotab.predictor.predictor import HeldOut
from neurotab.table import Schema, Target
from neurotab.table.kinds.number import NumberColumn

AMOUNT = Target(name="y", task="regression", reason="")


def messages(x, truth, model=np.zeros_like, *, direction="increasing", target=AMOUNT, groups=None):
    """`model` sees only the last of the columns `x`, and the first is constrained."""
    values = x.reshape(len(x), -1)

    def predict(values):
        return model(values[:, -1:])

    held_out = HeldOut(
        rows=Rows(values, truth, np.ones(len(x)), np.zeros(len(x), int)),
        groups=np.arange(len(x)) if groups is None else groups,
        predicted=predict(values),
        predictors={0: SimpleNamespace(predict=predict)},
        source="",
    )
    columns = (NumberColumn(name="x", direction=direction), NumberColumn(name="z"))
    schema = Schema(columns[: values.shape[1]])
    return [finding.message for finding in check_directions(schema, target, held_out)]


@pytest.mark.parametrize("noise", ["normal", "skewed", "rare", "of subjects"])
def test_a_column_without_an_effect_is_hardly_ever_reported(noise):
    reported = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        groups = np.arange(1500) // (10 if noise == "of subjects" else 1)
        x, errors = rng.normal(size=(2, 1500))[:, groups]
        errors = {"skewed": np.exp(errors), "rare": 1.0 * (errors > 2.2)}.get(noise, errors)
        reported += len(messages(x, errors - errors.mean(), groups=groups))
    assert reported <= 1


@pytest.mark.parametrize(("direction", "slope"), [("increasing", -0.2), ("decreasing", 0.2)])
def test_the_wrong_direction_is_reported_and_the_right_one_is_not(direction, slope):
    x, noise = np.random.default_rng(0).normal(size=(2, 1000))
    (message,) = messages(x, slope * x + noise, direction=direction)
    assert f"'y' clearly {'falls' if slope < 0 else 'rises'} as 'x' goes" in message
    assert not messages(x, -slope * x + noise, direction=direction)


def test_a_model_that_rises_too_steeply_is_not_blamed_on_the_data():
    x, noise = np.random.default_rng(0).normal(size=(2, 5000))
    assert not messages(x, 0.5 * x + noise, lambda x: 1.0 * x)


def test_a_dip_is_found_in_a_column_of_mostly_zeros():
    rng = np.random.default_rng(0)
    x = rng.integers(1, 200, 20_000) * (rng.random(20_000) < 0.05) * 1.0
    (message,) = messages(x, rng.normal(size=20_000) - 0.5 * ((x > 0) & (x < 60)))
    assert "from about 0 to about" in message


@pytest.mark.parametrize(("positive", "count"), [("a", 0), ("b", 1)])
def test_the_direction_is_that_of_the_positive_class(positive, count):
    x, noise = np.random.default_rng(0).normal(size=(2, 1000))
    target = Target(name="y", task="binary", reason="", classes=("a", "b"), positive=positive)
    is_b = 1.0 * (noise > x)
    assert len(messages(x, is_b, lambda x: np.full((len(x), 2), 0.5), target=target)) == count


def test_a_fall_after_a_long_rise_is_found():
    x, noise = np.random.default_rng(0).normal(size=(2, 5000))
    hump = 2 * np.minimum(x, 1) - 2 * np.maximum(x - 1.2, 0)
    assert messages(x, hump + noise, lambda x: 2 * np.minimum(x, 0.8))


def test_a_column_that_only_goes_with_a_cause_is_not_reported():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 5000))
    assert not messages(np.c_[x + z, z], noise - z, lambda z: -0.7 * z)


def test_a_near_copy_that_takes_over_the_effect_is_named():
    x, blur, noise = np.random.default_rng(0).normal(size=(3, 1000))
    (message,) = messages(np.c_[x, x + blur / 50], noise - x, lambda z: -z)
    assert "follows others that move with it, such as 'z'" in message
