import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from neurotab.network.forward import forward
from neurotab.network.pruning import pruned
from neurotab.network.weights import Dense, RampBasis, Ramps, Waves, Weights


def network(rng, is_open):
    """`is_open` is (member, feature), for ramps and waves alike. There are three inputs."""
    members, features = is_open.shape

    def drawn(*shape):
        return rng.normal(size=(members, *shape))

    def kernel():
        return np.sign(drawn(features, 2)) * is_open[:, :, None]

    return Weights(
        layers=(Dense(drawn(3, 2), drawn(2)),),
        ramps=Ramps(RampBasis(drawn(3, features), drawn(features), drawn(features)), kernel()),
        waves=Waves(drawn(3, features), drawn(features), kernel()),
    )


@given(st.integers(1, 4), st.integers(1, 12), st.floats(0, 1), st.integers(0, 999))
def test_shut_features_go_and_the_outputs_stay(members, features, share, seed):
    rng = np.random.default_rng(seed)
    is_open = rng.random((members, features)) < share
    whole, inputs = network(rng, is_open), rng.normal(size=(5, 3))
    lean = pruned(whole)
    assert lean.ramps.basis.count == lean.waves.count == max(1, is_open.sum(axis=1).max())
    np.testing.assert_allclose(
        forward(np, (), lean, inputs), forward(np, (), whole, inputs), atol=1e-12
    )


def test_what_goes_is_at_most_a_thousandth_of_the_squared_weights():
    strengths = np.array([[1.0, 0.02, 0.02, 0.02]])  # each weak one is 0.4 thousandths
    assert pruned(network(np.random.default_rng(0), strengths)).waves.count == 2
