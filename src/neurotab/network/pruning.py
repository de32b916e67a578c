"""Dropping the ramps and waves that training left shut, which are most of a network's work."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from neurotab.base.arrays import Floats
from neurotab.network.weights import Ramps, Waves, Weights

# Of the sum of the squares of an embedding's weights.
_NEGLIGIBLE = 1e-3

_Embedding = TypeVar("_Embedding", Ramps, Waves)


def pruned(weights: Weights) -> Weights:
    """A pack without its weakest features. All members keep as many as the one that needs most."""
    ramps, waves = weights.ramps, weights.waves
    return replace(
        weights,
        ramps=ramps and _strongest(ramps),
        waves=waves and _strongest(waves),
    )


def _strongest(embedding: _Embedding) -> _Embedding:
    kernel = embedding.kernel
    strengths = np.square(kernel, dtype=np.float64).sum(axis=2)  # (member, feature)
    order = np.argsort(strengths, axis=1, kind="stable")
    running = np.take_along_axis(strengths, order, axis=1).cumsum(axis=1)
    weak = int(np.sum(running[:, :-1] <= _NEGLIGIBLE * running[:, -1:], axis=1).min())
    kept = np.sort(order[:, weak:], axis=1)

    def keep(array: Floats) -> Floats:
        """Features are the last axis of every array but the kernel."""
        if array is kernel:
            return np.take_along_axis(array, kept[:, :, None], axis=1)
        return np.take_along_axis(array, kept[:, None] if array.ndim == 3 else kept, axis=-1)

    return embedding.map(keep)
