"""The compiled unit: a pack of members trained on a chunk of batches, with no Python in between."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata

from neurotab.base.arrays import Array, Namespace
from neurotab.engine import optimisers
from neurotab.engine.feed import split_labels
from neurotab.engine.optimisers import Settings, Tree
from neurotab.network.forward import Weights, activate, fold, forward, sigmoid
from neurotab.network.head import Link, row_measure
from neurotab.network.recipe import Layer, Loss

# Small tensors train as one vector under this name. Compiling costs by the tensor, not the element.
JOINED = "joined"

_mark: Callable[..., Any] = set_xla_metadata


@dataclass(frozen=True, kw_only=True)
class Structure:
    """What a program has built in. Recipes that differ in nothing else share one."""

    layers: tuple[Layer, ...]  # with dropout only as on or off
    link: Link
    loss: Loss
    optimiser: str
    clips_norm: bool
    clips_value: bool
    joined: tuple[tuple[str, tuple[int, ...]], ...]  # name and shape
    orthogonal: tuple[str, ...]  # the matrices that Muon moves
    tiny: bool


class State(NamedTuple):
    """What a step changes."""

    weights: Tree
    moments: Any
    velocities: Tree


class Fixed(NamedTuple):
    """What a member keeps from step to step."""

    frozen: Tree
    settings: Settings
    seeds: Any


class Data(NamedTuple):
    """A block of rows. The last is padding, with weight 0."""

    inputs: Any  # (row, input)
    labels: Any  # (row, ...): as `split_labels` takes them
    constants: Any  # the head's


class Batches(NamedTuple):
    """One entry per step."""

    rows: Any  # (step, member, batch)
    pace: Any  # (step, member), the share of the full learning rate
    number: Any  # (step,), counted from 1 over the whole run


def split_joined(structure: Structure, weights: Tree) -> dict[str, Any]:
    """Weights by their own names. They may have a leading `member` axis."""
    named = dict(weights)
    joined, start = named.pop(JOINED), 0
    for name, shape in structure.joined:
        size = math.prod(shape)
        named[name] = joined[..., start : start + size].reshape(*joined.shape[:-1], *shape)
        start += size
    return named


def _join(structure: Structure, named: Tree) -> Tree:
    rest = dict(named)
    joined = jnp.concatenate([rest.pop(name).ravel() for name, _ in structure.joined])
    return rest | {JOINED: joined}


def _activate_in_training(
    key: Any, rates: Any, xp: Namespace, index: int, layer: Layer, weights: Weights, x: Array
) -> Array:
    if layer.activation == "relu":
        y = jnp.where(x > 0, x, 0.0)  # gradient 0 at 0, as in Keras; `maximum` gives ½
    else:
        y = activate(xp, index, layer, weights, x)
    if layer.activation == "step":
        # A step has no gradient, so it borrows the sigmoid's (Bengio et al., 2013).
        smooth = sigmoid(xp, x)
        y += smooth - jax.lax.stop_gradient(smooth)
    if layer.dropout:
        kept = jax.random.uniform(jax.random.fold_in(key(), index), y.shape) >= rates[index]
        y = jnp.where(kept, y / (1 - rates[index]), 0.0)
    return y


def _step(
    structure: Structure, data: Data, fixed: Fixed, state: State, batch: Batches
) -> tuple[State, jax.Array]:
    """One member's step on one batch. Also returns its outputs: (batch, output)."""
    frozen, settings, seed = fixed
    inputs, labels = (
        table.at[batch.rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
        for table in (data.inputs, data.labels)
    )
    truth, row_weights, real = split_labels(labels)

    def key() -> jax.Array:
        return jax.random.fold_in(jax.random.key(seed), batch.number.astype(jnp.uint32))

    def loss(named: Tree) -> tuple[jax.Array, jax.Array]:
        activation = partial(_activate_in_training, key, settings.dropout)
        outputs = forward(jnp, structure.layers, fold({**named, **frozen}), inputs, activation)
        losses = row_measure(jnp, structure.loss, structure.link, outputs, truth, data.constants)
        return jnp.sum(losses * row_weights) / jnp.maximum(jnp.sum(real), 1.0), outputs

    named, outputs = jax.grad(loss, has_aux=True)(split_joined(structure, state.weights))
    named = optimisers.clip(
        named, settings, by_norm=structure.clips_norm, by_value=structure.clips_value
    )
    gradients = dict(_join(structure, named))
    directions, velocities = {}, {}
    for name in structure.orthogonal:
        directions[name], velocities[name] = optimisers.muon(
            gradients.pop(name), state.velocities[name], settings.momentum
        )
    transform = optimisers.direction(structure.optimiser, settings, batch.number)
    others, moments = transform.update(gradients, state.moments)
    weights = optimisers.descend(state.weights, directions | others, settings, batch.pace)
    return State(weights, moments, velocities), outputs


def _train_chunk(
    structure: Structure, state: State, fixed: Fixed, batches: Batches, data: Data
) -> tuple[State, jax.Array]:
    """Take a step per batch. Also returns the outputs: (step, member, batch, output)."""
    if len(fixed.seeds) > 1:
        step = jax.vmap(partial(_step, structure, data), (0, 0, Batches(0, 0, None)))
        return jax.lax.scan(partial(step, fixed), state, batches)

    def train_alone(state: State, fixed: Fixed, batches: Batches, data: Data) -> Any:
        return jax.lax.scan(partial(_step, structure, data, fixed), state, batches)

    # Without a `member` axis, XLA picks faster kernels.
    state, fixed = jax.tree.map(lambda leaf: leaf[0], (state, fixed))
    batches = Batches(batches.rows[:, 0], batches.pace[:, 0], batches.number)
    if structure.tiny:
        state, outputs = jax.jit(train_alone)(state, fixed, batches, data)
        # Asks XLA to emit the whole loop as one function. Otherwise, a tiny network spends
        # most of its time between kernels. Where XLA ignores the request, only speed changes.
        outputs = _mark(outputs, xla_cpu_small_call="true", inlineable="false")
    else:
        state, outputs = train_alone(state, fixed, batches, data)
    return jax.tree.map(lambda leaf: leaf[None], state), outputs[:, None]


class Program:
    """Compiles once per shape, however many threads ask at the same moment."""

    def __init__(self, structure: Structure, device: Any) -> None:
        options: dict[str, Any] = {}
        if device.platform == "cpu":
            # The matrix library is fastest on products alone, and cannot run inside one function.
            library = "" if structure.tiny else "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
            options = {
                "xla_cpu_prefer_vector_width": 512,
                "xla_cpu_experimental_ynn_fusion_type": library,
            }
        self._jitted = jax.jit(
            partial(_train_chunk, structure), donate_argnums=0, compiler_options=options
        )
        self._compiled: dict[object, Any] = {}
        self._lock = threading.Lock()

    def compile(self, *arguments: Any) -> Callable[..., tuple[State, jax.Array]]:
        """The executable for arguments of these shapes."""
        shapes = tuple(leaf.shape for leaf in jax.tree.leaves(arguments))
        with self._lock:
            if shapes not in self._compiled:
                self._compiled[shapes] = self._jitted.lower(*arguments).compile()
            executable: Callable[..., tuple[State, jax.Array]] = self._compiled[shapes]
            return executable


_programs = lru_cache(maxsize=64)(Program)
_programs_lock = threading.Lock()


def program_for(structure: Structure, device: Any) -> Program:
    """The one program of this structure on this device."""
    with _programs_lock:
        return _programs(structure, device)
