"""Arranging recipes and starting weights as the program's structure, state and settings."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from neurotab.base.arrays import Floats
from neurotab.engine.optimisers import Settings, Tree, direction
from neurotab.engine.program import JOINED, State, Structure
from neurotab.network.head import Head
from neurotab.network.recipe import Layer, Optimiser, Recipe

# Above this many elements, copying a tensor into the joined vector costs more than it saves.
_LARGEST_JOINED = 4096
# Multiplications per step up to which one plain loop beats the matrix library.
_TINY_STEP = 60_000
_WARM_UP, _COOL_DOWN = 0.05, 0.7


def build_structure(
    recipe: Recipe, head: Head, weights: Mapping[str, Floats], batch_size: int, on_cpu: bool
) -> Structure:
    """`weights` are the trained ones, each (member, ...)."""
    optimiser = recipe.optimiser
    hidden = range(len(recipe.layers) if optimiser.name == "muon" else 0)
    orthogonal = tuple(f"kernel{index}" for index in hidden)
    joined = tuple(
        (name, weight.shape[1:])
        for name, weight in sorted(weights.items())
        if name not in orthogonal and (weight[0].size <= _LARGEST_JOINED or weight.ndim == 2)
    )
    return Structure(
        layers=tuple(
            Layer(
                units=x.units, activation=x.activation, slope=x.slope, dropout=0.5 * (x.dropout > 0)
            )
            for x in recipe.layers
        ),
        link=head.link,
        loss=head.loss,
        optimiser=optimiser.name,
        clips_norm=optimiser.clip_norm is not None,
        clips_value=optimiser.clip_value is not None,
        joined=joined,
        orthogonal=orthogonal,
        tiny=on_cpu
        and len(weights["bias0"]) == 1
        and not any(layer.dropout for layer in recipe.layers)
        and batch_size * sum(weight.size for weight in weights.values()) <= _TINY_STEP,
    )


def build_settings(
    structure: Structure, recipes: Sequence[Recipe], names: Sequence[str]
) -> Settings:
    """The settings of each member's recipe, stacked on a `member` axis."""
    each = [_settings(structure, recipe, names) for recipe in recipes]
    stacked: Settings = jax.tree.map(lambda *leaves: np.array(leaves, np.float32), *each)
    return stacked


def _settings(structure: Structure, recipe: Recipe, names: Sequence[str]) -> Settings:
    optimiser = recipe.optimiser
    rates = dict.fromkeys(names, optimiser.rate)
    rates |= dict.fromkeys(structure.orthogonal, optimiser.muon_rate)
    if "gates" in rates:
        rates["gates"] = optimiser.gate_rate or optimiser.rate
    decays = {name: optimiser.weight_decay * name.startswith(("kernel", "skip")) for name in names}
    shrinkage = {name: optimiser.sparsity * (name == "gates") for name in names}

    def laid_out(by_name: Mapping[str, float]) -> Tree:
        rest: dict[str, Any] = dict(by_name)
        joined = [np.full(shape, rest.pop(name)).ravel() for name, shape in structure.joined]
        return rest | {JOINED: np.concatenate(joined)}

    return Settings(
        rates=laid_out(rates),
        decays=laid_out(decays),
        shrinkage={JOINED: laid_out(shrinkage)[JOINED]} if "gates" in rates else {},
        momentum=optimiser.momentum,
        averaging=optimiser.square_averaging,
        epsilon=optimiser.epsilon,
        clip_value=optimiser.clip_value or 0.0,
        clip_norm=optimiser.clip_norm or 0.0,
        dropout=np.array([layer.dropout for layer in recipe.layers]),
    )


def build_state(structure: Structure, weights: Mapping[str, Floats]) -> State:
    """The state before the first step. Built in NumPy, as each eager JAX call would compile."""
    laid_out = dict(weights)
    members = len(weights["bias0"])
    parts = [laid_out.pop(name).reshape(members, -1) for name, _ in structure.joined]
    laid_out[JOINED] = np.concatenate(parts, axis=1)
    others = {name: w[0] for name, w in laid_out.items() if name not in structure.orthogonal}
    placeholder = Settings({}, {}, {}, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    shapes = jax.eval_shape(direction(structure.optimiser, placeholder, 1.0).init, others)
    return State(
        weights=laid_out,
        moments=jax.tree.map(lambda x: np.zeros((members, *x.shape), x.dtype), shapes),
        velocities={name: np.zeros_like(laid_out[name]) for name in structure.orthogonal},
    )


def pace(optimiser: Optimiser, steps: Floats, total: int) -> Floats:
    """The share of the full rate at each of `steps`, counted from 1."""
    if optimiser.schedule == "constant":
        return np.ones_like(steps)
    rising, falling = steps / (_WARM_UP * total), (total + 1 - steps) / (_COOL_DOWN * total)
    shares: Floats = np.minimum(np.minimum(rising, falling), 1.0)
    return shares
