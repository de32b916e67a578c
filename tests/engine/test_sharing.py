"""Programs that tables and recipes share, and the options that every such program has."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from neurotab import Layer, Recipe, Training, load_recipe
from neurotab.engine import feed, program, xla
from neurotab.engine.loop import run_job
from neurotab.engine.padding import round_up
from neurotab.features.rows import Rows
from tests.engine.helpers import make_job, synthetic_rows


def briefly(name, **training):
    recipe = load_recipe(name)
    changed = {"epochs": 2, "checkpoints": 1} | training
    return recipe.model_copy(update={"training": recipe.training.model_copy(update=changed)})


def test_sizes_round_up_by_at_most_half_again_and_never_to_a_multiple_of_64():
    for size in range(129, 5000):
        assert size <= round_up(size, 32) <= 1.5 * size
        assert round_up(size, 32) % 64


def test_tables_of_other_lengths_and_widths_share_one_program(monkeypatch):
    compiled, compile_function = [], xla.compile_function
    monkeypatch.setattr(
        xla, "compile_function", lambda *a, **k: compiled.append(1) or compile_function(*a, **k)
    )
    program._programs.cache_clear()
    for count, columns, members in ((300, 2, (0, 1)), (1900, 3, (0, 1, 2, 3, 4)), (700, 3, (0,))):
        rows = synthetic_rows("binary", count)
        rows = replace(rows, values=rows.values[:, :columns])
        run_job(make_job(briefly("default-sharp"), "binary", rows, members))
    assert len(compiled) == 1


@pytest.mark.parametrize("name", ["default-sharp", "default-wavy"])
def test_padding_changes_nothing(monkeypatch, name):
    # At 40 steps, a chunk takes two calls.
    job = make_job(
        briefly(name, epochs=1), "multiclass", synthetic_rows("multiclass", 1990), (0, 1)
    )
    job = replace(job, batch_size=40)
    (padded,) = run_job(job)
    start = feed.Feed.__init__
    monkeypatch.setattr(feed.Feed, "__init__", lambda *a, on_cpu: start(*a, on_cpu=False))
    (exact,) = run_job(job)
    np.testing.assert_allclose(padded.held_out, exact.held_out, atol=0.02)
    shapes = [[array.shape for array in each.pack.weights.arrays()] for each in (padded, exact)]
    assert shapes[0] == shapes[1]


def line(optimiser, **training):
    """The slopes that a network without hidden layers learns of a plane."""
    values = np.random.default_rng(0).normal(size=(64, 2))
    rows = Rows(values, values @ [2.0, -1.0], np.ones(64), np.zeros(64, np.intp))
    recipe = Recipe(inputs={"scaling": "none"}, optimiser=optimiser, training=Training(**training))
    job = make_job(recipe, "regression", rows)
    (result,) = run_job(job)
    return result.pack.weights.layers[0].kernel[0, :, 0] * job.head.spread, rows


def test_mixup_blends_inputs_and_targets_alike_so_a_plane_stays_a_plane():
    slopes, rows = line(
        {"name": "sgd", "learning_rate": 0.02}, mixup=0.5, epochs=300, batch_size=64
    )
    np.testing.assert_allclose(slopes, LinearRegression().fit(rows.values, rows.truth).coef_, 0.03)


def test_mixup_makes_a_network_less_sure_of_rows_that_it_could_memorise():
    rng = np.random.default_rng(0)
    rows = Rows(
        rng.normal(size=(60, 8)), rng.integers(2, size=60) * 1.0, np.ones(60), np.zeros(60, int)
    )
    sizes = []
    for mixup in (0.0, 0.5):
        training = Training(epochs=200, batch_size=60, mixup=mixup)
        recipe = Recipe(
            layers=[Layer(units=32)], optimiser={"learning_rate": 0.02}, training=training
        )
        job = make_job(recipe, "binary", rows)
        (result,) = run_job(job)
        sizes.append(np.abs(result.pack.predict(np, job.encoder.encode(rows, 9))).mean())
    assert sizes[1] < sizes[0] / 2


def test_the_saved_weights_are_a_running_average():
    sgd = {"name": "sgd", "learning_rate": 0.1}
    first, second = (line(sgd, epochs=steps, batch_size="all")[0] for steps in (1, 2))
    once, twice = (
        line(sgd | {"weight_averaging": 0.5}, epochs=steps, batch_size="all")[0] for steps in (1, 2)
    )
    # At step 2, the new weights count for 1 / (1 + 0.5 * 2).
    np.testing.assert_allclose(twice, (once + second) / 2, rtol=1e-5)
    assert np.abs(once - first).max() > 0.01
