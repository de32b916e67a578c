"""How a monotone layer starts: a rising curve for each constrained input, and units that mix them.

Straight units alone would only add the inputs' effects up. Convex and concave units (Runje and
Shankaranarayana, 2023), units that level off at both ends, and the lesser and greater of two units
(Sill, 1997) let them interact.
"""

from typing import NamedTuple

import numpy as np

from neurotab.base.arrays import Floats
from neurotab.base.privacy import round_to_spread
from neurotab.features.monotone import BOUND
from neurotab.features.scaling import varied_quantiles
from neurotab.network.ramps import IDLE_RAMP, Ramp, ramp_basis, ramps_between, steps_at_cuts
from neurotab.network.recipe import Recipe
from neurotab.network.trees import BinnedInputs
from neurotab.network.weights import Monotone, Ramps

# Widths are multiples of this, for which XLA compiles in two thirds of the time.
_LANES = 16
_FEWEST_MIXED = 16
_PAIRS = 4
_USUAL_RAMPS = 8  # for each input, where the recipe has none of its own
_STEPS = 8  # for each input
_FAR = 1e30  # as good as no end, and finite
# (low, high) of the units that mix the inputs, in turn.
_ENDS = ((0.0, _FAR), (-_FAR, 0.0), (-1.0, 1.0), (-1.0, 1.0))
# Sizes at the start, where an input's curve has a deviation of about 1.
_STEP_HEIGHT, _STEEPNESS, _SHIFT = 0.6, 1.5, 0.35
_OWN_EFFECT, _MIXED_EFFECT = 0.2, 0.6
_HALVING_SPARSITY = 0.05


class Start(NamedTuple):
    """A monotone layer before training."""

    layer: Monotone
    shifts: Floats  # (unit,), which spread the units' bends over the data


def start_monotone(
    recipe: Recipe,
    sample: Floats,
    inputs: int,
    outputs: int,
    cuts: tuple[BinnedInputs, Floats] | None,
    rng: np.random.Generator,
) -> Start:
    """For the last `inputs` of `sample` (row, input). `cuts` has each bin's gain in the trees."""
    sources = np.arange(sample.shape[1] - inputs, sample.shape[1])
    own_ramps, steps = (e.ramps, e.steps) if (e := recipe.embedding) else (0, 0)
    heights: list[tuple[Ramp, float]] = []
    for source in sources.tolist():
        heights += _curve(source, sample[:, source], own_ramps or _USUAL_RAMPS)
    if steps and cuts:
        found, prominence = steps_at_cuts(*cuts, sources, min(steps, _STEPS * inputs))
        heights += zip(found, _STEP_HEIGHT * prominence, strict=True)
    heights += [(IDLE_RAMP, 0.0)] * (-len(heights) % _LANES)
    ramps, rises = zip(*heights, strict=True)
    basis = ramp_basis(ramps, sample, sources)

    # Each input has a straight unit to itself, and each other unit leans on a few inputs.
    mixed = _FEWEST_MIXED + -inputs % _LANES
    units = inputs + mixed
    mixing = rng.exponential(size=(inputs, mixed)) ** 2
    mixing = np.c_[np.eye(inputs), mixing / np.linalg.norm(mixing, axis=0)]
    low, high = np.r_[[(-_FAR, _FAR)] * inputs, np.resize(_ENDS, (mixed, 2))].T.copy()
    mixing[:, high - low < _FAR] *= _STEEPNESS
    shifts = np.r_[np.zeros(inputs), rng.normal(0, _SHIFT, mixed)]
    # A recipe that seeks simple shapes starts nearer to a sum of curves.
    mixed_effect = _MIXED_EFFECT / (1 + recipe.optimiser.sparsity / _HALVING_SPARSITY)
    effects = np.r_[[_OWN_EFFECT / inputs**0.5] * inputs, [mixed_effect / mixed] * mixed]

    # Pairs cost a tenth more time, and help the networks that ramps and steps do not.
    order = None
    if inputs > 1 and not own_ramps:
        order = np.zeros(units)
        order[:_PAIRS], order[-_PAIRS:] = 1, -1
        low[-2 * _PAIRS :], high[-2 * _PAIRS :] = -_FAR, _FAR
    # The last units go to both ends, where each faces its partner.
    turned = np.roll(np.arange(units), _PAIRS)
    kernel = np.array(rises)[:, None] * ((basis.slopes > 0).T @ mixing[:, turned])
    layer = Monotone(
        ramps=Ramps(basis, kernel),
        order=order,
        low=low[turned],
        high=high[turned],
        kernel=np.tile(effects[turned, None], outputs),
    )
    return Start(layer, shifts[turned])


def _curve(source: int, cells: Floats, count: int) -> list[tuple[Ramp, float]]:
    """One input's ramps, and the height of each. The first goes on past the ends of the data."""
    if len(edges := np.unique(cells)) > count + 1:
        even = np.linspace(0, 1, count + 1)
        # More of them lie in the tails, where the values are far apart.
        edges = varied_quantiles(cells, (even + np.sin(even * np.pi / 2) ** 2) / 2)
    ramps = ramps_between(source, edges) if len(edges) > 2 else []
    deviation = float(cells.std()) or 1.0
    slope = 0.5 / float(round_to_spread(deviation, deviation, digits=2))
    return [
        ((source, -BOUND, BOUND), 2 * BOUND * slope),
        *((ramp, (ramp[2] - ramp[1]) * slope / 2 + 1 / len(ramps)) for ramp in ramps),
    ]
