"""From the same start and batches, the compiled program ends with Keras's weights."""

from dataclasses import replace

import keras
import numpy as np
import pytest

from neurotab.engine.loop import run_job
from neurotab.network.recipe import Layer, Optimiser, Recipe, Training
from tests.engine.helpers import NO_FOLD, make_job, synthetic_rows, watch

# Five epochs of four batches, the last of them short.
ROWS, BATCH, EPOCHS = 57, 16, 5
KINKED, SMOOTH, MIXED = (
    ("relu", "leaky_relu", "prelu"),
    ("elu", "silu", "tanh"),
    ("sigmoid", "linear"),
)
UNCLIPPED, BY_NORM, BY_VALUE = {}, {"clip_norm": 0.05}, {"clip_value": 0.01}

# Each form meets every optimiser and activation, and each optimiser every kind of clipping.
CASES = [
    ("tiny", "sgd", UNCLIPPED, KINKED, "binary", "cross_entropy"),
    ("tiny", "momentum", BY_NORM, SMOOTH, "multiclass", "cross_entropy"),
    ("tiny", "rmsprop", BY_VALUE, MIXED, "regression", "mse"),
    ("tiny", "adam", UNCLIPPED, KINKED, "regression", "msle"),
    ("tiny", "adamax", BY_NORM, (), "regression", "mae"),
    ("wide", "sgd", BY_NORM, SMOOTH, "regression", "mae"),
    ("wide", "momentum", BY_VALUE, KINKED, "regression", "msle"),
    ("wide", "rmsprop", UNCLIPPED, SMOOTH, "binary", "cross_entropy"),
    ("wide", "adam", BY_NORM, MIXED, "regression", "mse"),
    ("wide", "adamax", BY_VALUE, MIXED, "multiclass", "cross_entropy"),
    ("pack", "sgd", BY_VALUE, MIXED, "regression", "msle"),
    ("pack", "momentum", UNCLIPPED, KINKED, "regression", "mae"),
    ("pack", "rmsprop", BY_NORM, KINKED, "multiclass", "cross_entropy"),
    ("pack", "adam", BY_VALUE, SMOOTH, "binary", "cross_entropy"),
    ("pack", "adamax", UNCLIPPED, SMOOTH, "regression", "mse"),
    ("tiny", "sgd", UNCLIPPED, (), "binary", "mse"),
    ("tiny", "sgd", UNCLIPPED, (), "multiclass", "mae"),
]


def keras_optimiser(name, clipping):
    """With Keras's own defaults, so that ours are checked too."""
    clipping = {key.replace("_", ""): limit for key, limit in clipping.items()}
    if name in ("sgd", "momentum"):
        return keras.optimizers.SGD(momentum=0.9 * (name == "momentum"), **clipping)
    return keras.optimizers.get({"class_name": name, "config": clipping})


def keras_twin(job, optimiser):
    """The Keras model, and the targets that it takes."""
    head, truth = job.head, job.source.truth
    layers = [keras.Input((job.encoder.encoder.width,))]
    for layer in job.runs[0].recipe.layers:
        layers.append(keras.layers.Dense(layer.units))
        if layer.activation == "prelu":
            layers.append(keras.layers.PReLU())
        elif layer.activation == "leaky_relu":
            layers.append(keras.layers.LeakyReLU(0.01))
        else:
            layers.append(keras.layers.Activation(layer.activation))
    layers.append(keras.layers.Dense(head.outputs))

    loss, targets = head.loss, truth[:, None]
    if head.link == "softmax":
        targets = np.eye(head.outputs)[truth.astype(int)]
    if loss == "cross_entropy":
        binary = head.link == "sigmoid"
        kind = keras.losses.BinaryCrossentropy if binary else keras.losses.CategoricalCrossentropy
        loss = kind(from_logits=True)
    elif head.link != "identity":
        layers.append(keras.layers.Activation(head.link))
    elif loss == "msle":
        layers.append(keras.layers.Rescaling(head.spread, head.centre))
    else:
        targets = (targets - truth.mean()) / truth.std()
    model = keras.Sequential(layers)
    model.compile(optimiser, loss)
    return model, targets.astype(np.float32)


def assert_same_weights(pack, member, model, start):
    ours, initial = pack.weights.select(member).arrays(), start.select(member).arrays()
    for variable, got, before in zip(model.weights, ours, initial, strict=True):
        name, expected = variable.path, variable.numpy()
        moved = np.abs(expected - before).max()
        assert moved > 5e-6, f"{name} hardly trained, so the comparison says nothing"
        # Twenty roundings of weights near 1, and a thousandth of the distance travelled.
        np.testing.assert_allclose(got, expected, rtol=0, atol=5e-7 + 1e-3 * moved, err_msg=name)


@pytest.mark.parametrize(
    ("form", "optimiser", "clipping", "activations", "task", "loss"),
    CASES,
    ids=["-".join([form, name, *clip, task, loss]) for form, name, clip, _, task, loss in CASES],
)
def test_twenty_steps_give_the_weights_of_keras(
    monkeypatch, form, optimiser, clipping, activations, task, loss
):
    recipe = Recipe(
        layers=[Layer(units=70 if form == "wide" else 6, activation=a) for a in activations],
        optimiser=Optimiser(name=optimiser, **clipping),
        training=Training(loss=loss, epochs=EPOCHS, batch_size=BATCH),
    )
    members = 2 if form == "pack" else 1
    job = make_job(recipe, task, synthetic_rows(task, ROWS), held_out=(NO_FOLD,) * members)
    fed = watch(monkeypatch)

    (result,) = run_job(job)

    assert fed.structure.tiny == (form == "tiny")
    member = members - 1
    model, targets = keras_twin(job, keras_optimiser(optimiser, clipping))
    model.set_weights(fed.start.select(member).arrays())
    inputs = job.encoder.encoder.encode(np, job.source.values)
    losses = []
    for _, order in fed.chunks:
        batches = [batch[batch < ROWS] for batch in order[member]]
        assert [len(batch) for batch in batches] == [16, 16, 16, 9]
        each = [model.train_on_batch(inputs[batch], targets[batch]) for batch in batches]
        losses.append(np.average(each, weights=[len(batch) for batch in batches]))
    assert int(model.optimizer.iterations.numpy()) == 20
    assert_same_weights(result.pack, member, model, fed.start)
    if members == 1:
        unit = job.source.truth.std() if task == "regression" else 1.0
        unit = {"mse": unit**2, "mae": unit}.get(loss, 1.0)
        np.testing.assert_allclose(
            result.pack.history.training["loss"], np.array(losses) * unit, rtol=1e-4
        )


def test_a_member_of_a_weighted_pack_trains_as_keras_would_on_its_own_folds(monkeypatch):
    recipe = Recipe(
        layers=[Layer(units=6, activation="tanh")],
        optimiser=Optimiser(learning_rate=0.01, momentum=0.8, averaging=0.95, epsilon=1e-3),
        training=Training(epochs=EPOCHS, batch_size=16),
    )
    rows = synthetic_rows("binary", 80)
    rows = replace(rows, weights=np.random.default_rng(0).uniform(0, 2, 80))
    job = make_job(recipe, "binary", rows, held_out=(0, 1))
    fed = watch(monkeypatch)

    (result,) = run_job(job)

    model, targets = keras_twin(job, keras.optimizers.Adam(0.01, 0.8, 0.95, 1e-3))
    model.set_weights(fed.start.select(1).arrays())
    inputs = job.encoder.encoder.encode(np, rows.values)
    for _, order in fed.chunks:
        assert sorted(order[1].ravel()) == np.flatnonzero(rows.folds != 1).tolist()
        for batch in order[1]:
            model.train_on_batch(inputs[batch], targets[batch], sample_weight=rows.weights[batch])
    assert_same_weights(result.pack, 1, model, fed.start)
    own = rows.folds == 1
    np.testing.assert_allclose(result.held_out[own], model(inputs[own]), atol=1e-4)
    assert np.isnan(result.held_out[rows.folds > 1]).all()
