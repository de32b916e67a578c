import jax
import numpy as np
import optax
import pytest

from neurotab.engine.optimisers import muon


@pytest.mark.parametrize("shape", [(12, 12), (60, 8), (8, 60), (14, 9), (7, 1)])
def test_muon_gives_the_directions_of_optax(shape):
    gradients = np.random.default_rng(0).normal(size=(3, *shape)).astype(np.float32)
    reference = optax.contrib.scale_by_muon(
        ns_steps=3,
        beta=0.9,
        nesterov=True,
        weight_dimension_numbers=optax.contrib.MuonDimensionNumbers(),
    )
    # Optax corrects the momentum's bias, so the two agree once that has faded.
    state = reference.init(gradients[0])._replace(count=np.int32(1000))
    velocity = np.zeros(shape, np.float32)
    ours, theirs = jax.jit(muon), jax.jit(reference.update)

    for gradient in gradients:
        direction, velocity = ours(gradient, velocity, np.float32(0.9))
        expected, state = theirs(gradient, state)
        np.testing.assert_allclose(direction, expected, atol=2e-4)


def test_muon_stands_still_without_a_gradient():
    zero = np.zeros((60, 8), np.float32)
    direction, _ = jax.jit(muon)(zero, zero, np.float32(0.9))
    assert not np.asarray(direction).any()
