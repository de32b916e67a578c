"""Starting weights, the forward pass and the losses."""

import jax
import jax.numpy as jnp
import keras
import numpy as np
import pytest
from scipy.stats import ks_2samp

from neurotab.base.errors import RecipeError
from neurotab.network.forward import forward
from neurotab.network.head import Head, row_measure
from neurotab.network.initialisation import Member, count_values, initialise
from neurotab.network.library import load_recipe, recipe_names
from neurotab.network.pack import Pack
from neurotab.network.recipe import Layer, Recipe
from neurotab.network.trainable import Frozen, Parameters, Trainable
from neurotab.network.weights import Dense, RampBasis, Weights
from tests.engine.helpers import TARGETS

LINEAR = Head(link="identity", loss="mse")
ACTIVATIONS = ["relu", "leaky_relu", "prelu", "elu", "silu", "tanh", "sigmoid", "linear", "step"]


def start(recipe, inputs, members=1, head=LINEAR):
    sample = np.random.default_rng(0).normal(size=(300, inputs)).astype(np.float32)
    everyone = [
        Member(recipe, np.ones(300, bool), sample, np.random.default_rng(seed))
        for seed in range(members)
    ]
    return initialise(everyone, np.sign(sample[:, :1]), numbers=inputs, head=head), sample


@pytest.mark.parametrize(
    "name", ["glorot_uniform", "glorot_normal", "he_uniform", "he_normal", "lecun_normal"]
)
def test_initialisers_have_the_distributions_of_keras(name):
    parameters, _ = start(Recipe(layers=[Layer(units=500, initialiser=name)]), 100)
    first = parameters.trainable.layers[0]
    ours = first.kernel.ravel()
    reference = keras.initializers.get({"class_name": name, "config": {"seed": 0}})
    theirs = np.ravel(reference((100, 500)))

    assert ks_2samp(ours, theirs).statistic < 0.012
    assert ours.std() == pytest.approx(theirs.std(), rel=0.015)
    assert np.abs(ours).max() == pytest.approx(np.abs(theirs).max(), rel=0.005)
    assert not first.bias.any()


@pytest.mark.parametrize(
    ("recipe", "inputs"),
    [
        (load_recipe("churn-adam"), 12),
        (load_recipe("deep-regression"), 79),
        (Recipe(), 5),
        (Recipe(layers=[Layer(units=7, activation="prelu")]), 5),
    ],
)
def test_parameter_counts_are_those_of_keras(recipe, inputs):
    blocks = [
        [keras.layers.Dense(layer.units, kernel_initializer="zeros")]
        + [keras.layers.PReLU()] * (layer.activation == "prelu")
        for layer in recipe.layers
    ] + [[keras.layers.Dense(1, kernel_initializer="zeros")]]
    x = keras.Input((inputs,))
    for layer in (layer for block in blocks for layer in block):
        x = layer(x)
    expected = [sum(layer.count_params() for layer in block) for block in blocks]

    pack = Pack(recipe=recipe, head=LINEAR, weights=start(recipe, inputs, members=2)[0].merge())

    assert [line.parameters for line in pack.layers()] == [0, *expected]
    assert count_values(recipe, inputs, inputs, 1)[0] == pytest.approx(sum(expected), abs=7)


@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_activations_follow_their_definitions_at_any_size(name):
    x = np.array([-1e6, -30, -1.5, 0, 0.5, 30, 1e6])
    sigmoid = np.exp(-np.logaddexp(0, -x))
    expected = {
        "relu": x.clip(0),
        "leaky_relu": np.maximum(x, 0.01 * x),
        "prelu": np.maximum(x, 0.25 * x),
        "elu": x.clip(0) + np.expm1(x.clip(None, 0)),
        "silu": x * sigmoid,
        "tanh": np.tanh(x),
        "sigmoid": sigmoid,
        "linear": x,
        "step": x > 0,
    }[name]
    one, zero = np.ones((1, 1), np.float32), np.zeros(1, np.float32)
    weights = Weights(layers=(Dense(one, zero, slope=zero + 0.25), Dense(one, zero)))

    outputs = forward(np, [Layer(units=1, activation=name)], weights, x[:, None].astype(np.float32))

    np.testing.assert_allclose(outputs[:, 0], expected, rtol=1e-6, atol=1e-6)


def test_gates_ramps_and_waves_give_the_output_worked_out_by_hand():
    parameters = Parameters(
        Trainable(
            # Rows: three inputs, a ramp and a wave.
            layers=(Dense(np.array([[1.0], [2], [3], [10], [100]]), np.array([0.5])),),
            gates=np.array([1.0, 0.5, 0, 2, 0.1]),
            frequencies=np.array([0.25]),
            phases=np.array([0.5]),
        ),
        Frozen(
            picker=np.array([[0.0], [1]]),  # embeds the second of two numbers
            ramps=RampBasis(np.array([[0.5]]), np.array([-0.25]), floor=np.array([-0.25])),
            wave_inputs=np.array([[1.0]]),
        ),
    )
    inputs = np.array([[7.0, -2, 9], [7, 0, 9], [7, 4, 9], [7, 1, 9]])
    ramp, wave = np.array([-0.25, -0.25, 0.75, 0.25]), np.array([1, -1, -1, 0.125])

    outputs = forward(np, [], parameters.merge(), inputs)

    np.testing.assert_allclose(outputs[:, 0], 7.5 + inputs[:, 1] + 20 * ramp + 10 * wave)


EVERY_ACTIVATION = Recipe(layers=[Layer(units=5, activation=name) for name in ACTIVATIONS[::-1]])
EMBEDDING = [recipe for recipe in map(load_recipe, recipe_names()) if recipe.embedding]


@pytest.mark.parametrize("recipe", [EVERY_ACTIVATION, *EMBEDDING], ids=lambda recipe: recipe.name)
def test_numpy_and_jax_agree_and_a_pack_is_the_average_of_its_members(recipe):
    parameters, inputs = start(recipe, 4, members=3)
    rng = np.random.default_rng(0)
    # Gates and output layers start at zero, which would hide any difference.
    weights = parameters.map(lambda w: w + rng.normal(0, 0.2, w.shape).astype(np.float32)).merge()
    pack = Pack(recipe=recipe, head=LINEAR, weights=weights)

    predicted = pack.predict(np, inputs)

    assert predicted.dtype == np.float32
    assert predicted.std() > 0
    with jax.default_matmul_precision("highest"):
        by_jax = jax.jit(lambda x: pack.predict(jnp, x))(inputs)
    np.testing.assert_allclose(predicted, by_jax, rtol=1e-4, atol=1e-4)
    each = [pack.member(index).predict_many(np.tile(inputs, (20, 1)))[-300:] for index in range(3)]
    np.testing.assert_allclose(predicted, np.mean(each, axis=0), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("recipe", EMBEDDING, ids=lambda recipe: recipe.name)
def test_a_members_start_ignores_the_targets_that_it_does_not_train_on(recipe):
    sample = np.random.default_rng(0).normal(size=(400, 3)).astype(np.float32)
    trains_on = np.arange(400) < 300
    targets = (sample[:, :1] > 0.5).astype(float)
    changed = np.where(trains_on[:, None], targets, sample[:, 1:2] > 0)
    head = Head(link="sigmoid", loss="cross_entropy")

    first, second = (
        initialise(
            [Member(recipe, trains_on, sample, np.random.default_rng(0))], y, numbers=3, head=head
        )
        for y in (targets, changed)
    )

    for array, other in zip(first.arrays(), second.arrays(), strict=True):
        np.testing.assert_array_equal(array, other)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_cross_entropy_is_exact_for_logits_of_any_size():
    logits, truth = np.array([[-1e4], [0], [1e4], [1e4]], np.float32), np.array([1.0, 1, 1, 0])
    expected = [1e4, np.log(2), 0, 1e4]
    for link, outputs in ("sigmoid", logits), ("softmax", np.hstack([0 * logits, logits])):
        losses = row_measure(np, "cross_entropy", link, outputs, truth, None)
        np.testing.assert_allclose(losses, expected, rtol=1e-6)


@pytest.mark.parametrize("loss", ["mse", "poisson", "binned"])
def test_the_best_constant_under_a_loss_for_averages_is_the_average(loss):
    truth = np.random.default_rng(0).gamma(2, 50, 500)
    head = Head.fit(TARGETS["regression"], truth, loss)

    def mean_loss(output):
        outputs = jnp.tile(output, (500, 1))
        return row_measure(jnp, loss, head.link, outputs, head.scale(truth), head.constants).mean()

    def descend(_, output):
        return output - (5.0 if loss == "binned" else 0.3) * jax.grad(mean_loss)(output)

    best = np.asarray(jax.lax.fori_loop(0, 3000, descend, jnp.ones(head.outputs)))
    assert head.decode(np, best)[0] * head.spread + head.centre == pytest.approx(truth.mean(), 0.01)


def test_msle_starts_at_the_targets_typical_value():
    truth = np.random.default_rng(0).lognormal(12, 0.4, 500)
    head = Head.fit(TARGETS["regression"], truth, "msle")
    assert head.centre == pytest.approx(np.median(truth), rel=0.05)


@pytest.mark.parametrize(
    ("task", "loss", "message"),
    [
        ("regression", "cross_entropy", "needs classes as the target, but 'y' is read as a number"),
        ("binary", "msle", "needs a number as the target"),
        ("regression", "msle", "without negative values, but 'y' has -1"),
        ("regression", "poisson", "without negative values"),
    ],
)
def test_a_loss_that_the_target_cannot_have_is_refused(task, loss, message):
    with pytest.raises(RecipeError, match=message):
        Head.fit(TARGETS[task], np.array([-1.0, 1.0]), loss)
