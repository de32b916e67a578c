import jax
import numpy as np
import pytest

from neurotab.engine.optimisers import muon, orthogonalise


@pytest.mark.parametrize("shape", [(12, 12), (60, 8), (8, 60), (14, 9), (7, 1)])
@pytest.mark.parametrize("size", [1e-5, 1.0, 1e4])
def test_singular_values_come_near_one_and_their_vectors_stay(shape, size):
    left, _, right = np.linalg.svd(np.random.default_rng(0).normal(size=shape), full_matrices=False)
    values = size * np.geomspace(1, 0.02, min(shape))
    result = jax.jit(orthogonalise)((left * values @ right).astype(np.float32))
    inner = left.T @ np.asarray(result) @ right.T
    np.testing.assert_allclose(inner, np.diag(np.diag(inner)), atol=2e-3)
    assert np.diag(inner).min() > 0.3
    assert np.diag(inner).max() < 1.5


def test_muon_has_nesterov_momentum():
    first, second = np.random.default_rng(0).normal(size=(2, 12, 5)).astype(np.float32)
    _, velocity = muon(first, np.zeros_like(first), np.float32(0.9))
    direction, _ = muon(second, velocity, np.float32(0.9))
    np.testing.assert_allclose(direction, orthogonalise(0.81 * first + 1.9 * second), atol=1e-3)


def test_muon_stands_still_without_a_gradient():
    zero = np.zeros((60, 8), np.float32)
    direction, _ = jax.jit(muon)(zero, zero, np.float32(0.9))
    assert not np.asarray(direction).any()
