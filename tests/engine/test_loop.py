"""Feeding, history, early stopping, divergence and the memory check."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from neurotab.base.errors import RecipeError
from neurotab.engine import feed, loop
from neurotab.engine.job import Run
from neurotab.engine.loop import run_job
from neurotab.network.recipe import Layer, Optimiser, Recipe, Training
from tests.engine.helpers import NO_FOLD, make_job, synthetic_rows, watch


def recipe_with(*layers, rate=0.02, optimiser="adam", **training):
    return Recipe(
        layers=layers or [Layer(units=8)],
        optimiser=Optimiser(name=optimiser, learning_rate=rate),
        training=Training(**{"epochs": 20} | training),
    )


def outputs(job, result, rows):
    return result.pack.predict(np, job.encoder.encoder.encode(np, rows.values))


def times_trained(job, fed, member):
    """How often each row was in a batch. Rows are told apart by their first input."""
    keys = job.encoder.encoder.encode(np, job.source.values)[:, 0]
    assert len(set(keys)) == len(keys)
    ranked, counts = np.argsort(keys), np.zeros(len(keys), int)
    for block, order in fed.chunks:
        used = order[member].ravel()
        used = used[feed.split_labels(block.labels)[2][used] > 0]
        np.add.at(counts, ranked[np.searchsorted(keys[ranked], block.inputs[used, 0])], 1)
    return counts


def numbered_rows(count):
    rows = synthetic_rows("binary", count)
    rows.values[:, 0] = np.arange(count)
    return replace(rows, folds=np.random.default_rng(1).integers(5, size=count))


@pytest.mark.parametrize("held_out", [(NO_FOLD,), (0,), (0, 1)])
def test_a_table_of_many_blocks_trains_on_every_row_once_an_epoch(monkeypatch, held_out):
    monkeypatch.setattr(feed, "_BLOCK_BYTES", 12_000)
    monkeypatch.setattr(loop, "_RESIDENT_BYTES", 20_000)
    rows = numbered_rows(3001)
    job = make_job(recipe_with(epochs=2, batch_size=8), "binary", rows, held_out)
    fed = watch(monkeypatch)

    (result,) = run_job(job)

    assert len(fed.chunks) > 10
    assert result.pack.history.epochs == (1, 2)
    for member, fold in enumerate(held_out):
        np.testing.assert_array_equal(times_trained(job, fed, member), 2 * (rows.folds != fold))


@pytest.mark.parametrize("epochs", [0.5, 1.5])
def test_part_of_an_epoch_trains_on_that_share_of_the_rows(monkeypatch, epochs):
    job = make_job(recipe_with(epochs=epochs), "binary", numbered_rows(10_000))
    fed = watch(monkeypatch)

    (result,) = run_job(job)

    counts = times_trained(job, fed, 0)
    assert set(counts) == {int(epochs), int(epochs) + 1}
    # Both ends of the file get their share.
    for half in np.split(counts, 2):
        assert half.mean() == pytest.approx(epochs, abs=0.08)
    assert result.pack.history.epochs[-1] == pytest.approx(epochs, abs=0.08)


@pytest.mark.parametrize(
    ("batch_size", "shape"), [(1, (200, 1)), ("all", (1, 200)), (999, (1, 200))]
)
def test_batches_hold_one_row_or_the_whole_table(monkeypatch, batch_size, shape):
    fed = watch(monkeypatch)
    rows = synthetic_rows("binary")
    job = make_job(recipe_with(optimiser="sgd", rate=0.1, batch_size=batch_size), "binary", rows)

    (result,) = run_job(job)

    first, second = (order[0] for _, order in fed.chunks[:2])
    assert first.shape == shape
    assert sorted(first.ravel()) == list(range(200))
    assert not np.array_equal(first, second)
    losses = result.pack.history.training["loss"]
    assert losses[-1] < 0.9 * losses[0]


def test_validation_history_of_classes_is_scikit_learns():
    rows = synthetic_rows("multiclass")
    job = make_job(recipe_with(metrics=["accuracy", "mse"]), "multiclass", rows, (0,))

    (result,) = run_job(job)

    history, own = result.pack.history, rows.take(rows.folds == 0)
    powers = np.exp(outputs(job, result, own).astype(float))
    chances = powers / powers.sum(axis=1, keepdims=True)
    assert history.epochs == tuple(range(1, 21))
    assert history.kept_epoch == 20
    assert {name: curve[-1] for name, curve in history.validation.items()} == pytest.approx(
        {
            "loss": metrics.log_loss(own.truth, chances),
            "accuracy": metrics.accuracy_score(own.truth, chances.argmax(axis=1)),
            "mse": metrics.mean_squared_error(np.eye(3)[own.truth.astype(int)], chances),
        },
        rel=1e-4,
    )
    assert {len(curve) for curve in history.training.values()} == {20}


def test_history_of_a_number_is_weighted_and_in_the_targets_units():
    rows = replace(synthetic_rows("regression"), weights=np.linspace(0.1, 1.9, 200))
    job = make_job(recipe_with(metrics=["mae", "msle"]), "regression", rows, (0,))

    (result,) = run_job(job)

    own = rows.take(rows.folds == 0)
    predicted = outputs(job, result, own)[:, 0] * job.head.spread + job.head.centre
    references = {
        "loss": metrics.mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "msle": metrics.mean_squared_log_error,
    }
    for name, reference in references.items():
        expected = reference(own.truth, predicted, sample_weight=own.weights)
        assert result.pack.history.validation[name][-1] == pytest.approx(expected, rel=1e-4)


def noise_rows():
    rows = synthetic_rows("binary")
    return replace(rows, truth=np.random.default_rng(0).permutation(rows.truth))


@pytest.mark.parametrize("keep", [None, "last"])
def test_early_stopping_waits_out_its_patience(keep):
    rows = noise_rows()
    job = make_job(recipe_with(epochs=500, patience=4, keep=keep), "binary", rows, (0,))

    (result,) = run_job(job)

    history, own = result.pack.history, rows.take(rows.folds == 0)
    losses = history.validation["loss"]
    best = int(np.argmin(losses)) + 1
    assert len(losses) == best + 4
    assert history.kept_epoch == (len(losses) if keep else best)
    chances = 1 / (1 + np.exp(-outputs(job, result, own)))
    kept_loss = losses[int(history.kept_epoch) - 1]
    assert metrics.log_loss(own.truth, chances) == pytest.approx(kept_loss, rel=1e-4)


def test_a_folds_own_targets_do_not_choose_the_checkpoint_that_predicts_it():
    rows = synthetic_rows("binary")
    flipped = replace(rows, truth=np.where(rows.folds == 0, 1 - rows.truth, rows.truth))
    recipe = recipe_with(keep="best")
    (result,) = run_job(make_job(recipe, "binary", flipped, (0, 1)))

    own = flipped.folds == 0
    loss = metrics.log_loss(flipped.truth[own], 1 / (1 + np.exp(-result.held_out[own])))
    # By its own flipped targets, the member would keep its first epoch, near log 2.
    assert loss > 1.5


def test_more_checkpoints_than_chunks_cost_nothing():
    job = make_job(recipe_with(checkpoints=1_000_000_000), "binary", synthetic_rows("binary"))
    (result,) = run_job(job)
    assert result.pack.history.epochs == tuple(range(1, 21))


@pytest.mark.parametrize(
    "recipe",
    [
        recipe_with(optimiser="sgd", rate=50.0),
        recipe_with(rate=1000.0, epochs=3),
        recipe_with(rate=1000.0, patience=1),
        recipe_with(Layer(units=8, activation="linear"), optimiser="sgd", rate=1e5, loss="msle"),
    ],
    ids=["to infinity", "to a finite loss", "with early stopping", "below the floor of msle"],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_run_that_blows_up_fails_and_says_what_to_change(recipe):
    (result,) = run_job(make_job(recipe, "regression", synthetic_rows("regression"), (0,)))

    assert result.failure, result.pack.history.validation["loss"]
    assert "diverged" in result.failure
    assert "learning_rate" in result.failure


def test_runs_side_by_side_end_as_they_would_alone_even_if_one_diverges():
    sound, wild = (recipe_with(optimiser="sgd", rate=rate) for rate in (0.02, 50.0))
    job = make_job(sound, "regression", synthetic_rows("regression"), (0,))
    runs = (Run(recipe=wild, held_out=(0,), seed=3), *job.runs)

    (alone,), (failed, together) = run_job(job), run_job(replace(job, runs=runs))

    assert failed.failure
    assert together.failure is None
    np.testing.assert_allclose(together.held_out, alone.held_out, atol=1e-4)


def test_a_network_too_large_for_memory_is_refused_before_it_is_allocated():
    recipe = recipe_with(Layer(units=10_000_000), Layer(units=10_000_000))
    job = make_job(recipe, "binary", synthetic_rows("binary"))
    tracemalloc.start()
    with pytest.raises(RecipeError, match=r"100,000,070,000,001 parameters.*fewer units"):
        run_job(job)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000


def test_the_step_activation_learns_through_its_stand_in(monkeypatch):
    rows, fed = synthetic_rows("binary"), watch(monkeypatch)
    job = make_job(recipe_with(Layer(units=4, activation="step"), rate=0.05), "binary", rows)

    (result,) = run_job(job)

    logits = outputs(job, result, rows)[:, 0]
    assert len(np.unique(logits.round(4))) <= 2**4
    assert np.abs(result.pack.weights.layers[0].kernel - fed.start.layers[0].kernel).max() > 0.5
    assert metrics.accuracy_score(rows.truth, logits > 0) > 0.88


def test_dropout_acts_only_in_training_and_keeps_the_average():
    rows = synthetic_rows("regression")
    rows = replace(rows, truth=3 * rows.values[:, 0])
    layer = Layer(units=16, activation="linear", dropout=0.5)
    job = make_job(recipe_with(layer, rate=0.01, epochs=40), "regression", rows, (0,))

    (result,), (again,) = run_job(job), run_job(job)

    history = result.pack.history
    # Sixteen equal units, each doubled or dropped, add noise of 1/16 of the variance of 9.
    assert history.training["loss"][-1] == pytest.approx(9 / 17, rel=0.4)
    assert history.validation["loss"][-1] < 0.6 * history.training["loss"][-1]
    np.testing.assert_array_equal(result.held_out, again.held_out)


def test_members_on_threads_of_their_own_end_as_they_would_together():
    job = make_job(recipe_with(), "binary", synthetic_rows("binary"), (0, 1))
    (together,), (apart,) = run_job(job), run_job(replace(job, spreads=True))
    np.testing.assert_allclose(apart.held_out, together.held_out, atol=1e-3)


def test_runs_of_half_a_pass_see_the_whole_table_between_them(monkeypatch):
    rows, counts = numbered_rows(10_000), 0
    for seed in (0, 1):
        job = make_job(recipe_with(epochs=0.5), "binary", rows, seed=seed)
        with monkeypatch.context() as patch:
            fed = watch(patch)
            run_job(job)
        counts += times_trained(job, fed, 0)
    assert set(counts) == {1}


def test_a_small_table_is_encoded_once_for_the_start_and_for_training(monkeypatch):
    job = make_job(recipe_with(epochs=2), "binary", synthetic_rows("binary"))
    encoded, encode = [], type(job.encoder).encode

    def noting(self, rows, held_out):
        encoded.append(len(rows))
        return encode(self, rows, held_out)

    monkeypatch.setattr(type(job.encoder), "encode", noting)
    run_job(job)
    assert encoded == [200]
