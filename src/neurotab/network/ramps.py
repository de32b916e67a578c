"""Where a network's ramps lie: between quantiles of a sample, and at the cuts that trees found."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from neurotab.base.arrays import Floats, Ints
from neurotab.base.privacy import inward, round_to_spread
from neurotab.network.trees import BinnedInputs
from neurotab.network.weights import RampBasis

Ramp = tuple[int, float, float]  # its input, and where it starts and ends. A step is a steep one.

# Every member needs the same shape. A ramp that lies beyond all values does nothing.
IDLE_RAMP = (0, 2e6, 3e6)
_NARROWEST_RAMP = 1e-4


def quantile_ramps(sample: Floats, sources: Ints, count: int) -> list[Ramp]:
    """Up to `count` for each of the inputs `sources`."""
    ramps: list[Ramp] = []
    for source in sources.tolist() if count else ():
        ordered = np.sort(sample[:, source])
        edges = np.unique(ordered[np.linspace(0, len(ordered) - 1, count + 1).astype(int)])
        ramps += ramps_between(source, edges)
    return ramps


def ramps_between(source: int, edges: Floats) -> list[Ramp]:
    """One from each of some rising cells of an input to the next."""
    # Each edge is some row's cell, so it moves by a small part of the way to the next one.
    gaps = np.diff(edges.astype(np.float64), prepend=-np.inf, append=np.inf)
    if len(edges) > 1:
        edges = round_to_spread(edges, np.minimum(gaps[:-1], gaps[1:]), digits=2)
    return [(source, low, high) for low, high in pairwise(edges.tolist())]


def steps_at_cuts(
    bins: BinnedInputs, gains: Floats, sources: Ints, count: int
) -> tuple[list[Ramp], Floats]:
    """Exactly `count` steps, at the best cuts of the inputs `sources`, and their prominence."""
    gains = np.where(np.isin(bins.inputs, sources), gains, 0.0)
    cuts = [cut for cut in np.argsort(-gains, kind="stable")[:count] if gains[cut]]
    # The two centres may be single cells, which a ramp's weights would give back.
    steps = [(bins.inputs[cut], *inward(*bins.centres[cut : cut + 2].tolist())) for cut in cuts]
    spare = count - len(cuts)
    return steps + [IDLE_RAMP] * spare, prominence(np.r_[gains[cuts], np.zeros(spare)])


def prominence(gains: Floats) -> Floats:
    """1 for the largest gain, falling slowly to 0 for none."""
    relative: Floats = (gains / (gains.max() or 1.0)) ** 0.25
    return relative


def ramp_basis(ramps: Sequence[Ramp], sample: Floats, offered: Ints) -> RampBasis:
    """The ramps as weights on the inputs `offered`, each with a mean of zero over `sample`."""
    sources, low, high = map(np.array, zip(*ramps, strict=True))
    slope = 1 / np.maximum(high - low, _NARROWEST_RAMP)
    mean = np.clip((sample[:2000, sources] - low) * slope, 0, 1).mean(axis=0)
    mean = mean.round(3)  # Where one row is on a ramp, the exact mean would say where.
    return RampBasis(selector(sources, offered) * slope, -low * slope - mean, -mean)


def selector(sources: Ints, offered: Ints) -> Floats:
    """(number, feature): a product with it copies each feature's number, faster than indexing."""
    return np.asarray(offered[:, None] == sources, np.float64)
