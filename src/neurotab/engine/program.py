"""The compiled unit: a pack of members trained on a chunk of batches, with no Python in between."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from neurotab.base.arrays import Array, Ints, Namespace
from neurotab.engine import xla
from neurotab.engine.feed import split_labels
from neurotab.engine.optimisers import Settings, State, UpdateRule
from neurotab.network.forward import activate, forward, sigmoid
from neurotab.network.head import Head, Link, row_measure
from neurotab.network.recipe import Layer, Loss, Recipe
from neurotab.network.trainable import Frozen, LogHeights, Parameters, Trainable
from neurotab.network.weights import Dense, Monotone, RampBasis, Ramps

# The trees that pass into a program. They are registered here so that scoring needs no JAX.
for _tree in (Dense, RampBasis, Ramps, Monotone, LogHeights, Trainable, Frozen):
    jax.tree_util.register_dataclass(_tree)

# Multiplications per step up to which one plain loop beats the matrix library.
_TINY_STEP = 60_000
# The batch size is part of a program, so it tells those that only small tables use.
_SMALL_TABLES_BATCH = 128


@dataclass(frozen=True, kw_only=True)
class Structure:
    """What a program has built in. Recipes that differ in nothing else share one."""

    layers: tuple[Layer, ...]  # with dropout only as on or off
    link: Link
    loss: Loss
    rule: UpdateRule
    mixes: bool
    tiny: bool
    brief: bool

    @classmethod
    def of(
        cls, recipes: Sequence[Recipe], head: Head, pack: Trainable, batch_size: int, device: Any
    ) -> Self:
        """The structure for a pack, given the recipe of each of its members."""
        recipe = recipes[0]
        # Mixup costs next to nothing, so a program that recipes share has it for all of them.
        mixes = recipe.training.mixup > 0 or recipe.training.batch_size == "auto"
        return cls(
            layers=tuple(
                Layer(
                    units=layer.units,
                    activation=layer.activation,
                    slope=layer.slope,
                    dropout=0.5 * (layer.dropout > 0),
                )
                for layer in recipe.layers
            ),
            link=head.link,
            loss=head.loss,
            rule=UpdateRule.of(recipe.optimiser, pack.select(0)),
            mixes=mixes,
            # XLA aborts the process on some loops that it is told to emit as one function, so only
            # the plainest are.
            tiny=device.platform == "cpu"
            and not (mixes or recipe.optimiser.weight_averaging)
            and len(recipes) == 1
            and not any(layer.dropout for layer in recipe.layers)
            and batch_size * pack.size <= _TINY_STEP,
            brief=recipe.training.batch_size == "auto" and batch_size <= _SMALL_TABLES_BATCH,
        )


class Fixed(NamedTuple):
    """What a member keeps from step to step."""

    frozen: Frozen
    settings: Settings
    dropout: Any  # (layer,)
    mixup: Any
    seed: Any

    @classmethod
    def of(cls, rule: UpdateRule, recipes: Sequence[Recipe], pack: Parameters, seeds: Ints) -> Self:
        """That of every member of a pack, on a leading `member` axis."""
        each = [rule.settings(recipe.optimiser, pack.trainable) for recipe in recipes]
        settings = jax.tree.map(lambda *leaves: np.array(leaves, np.float32), *each)
        dropout = [[layer.dropout for layer in recipe.layers] for recipe in recipes]
        mixup = np.array([recipe.training.mixup for recipe in recipes], np.float32)
        return cls(pack.frozen, settings, np.array(dropout, np.float32), mixup, seeds)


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


def _activate_in_training(
    key: Any, rates: Any, xp: Namespace, index: int, layer: Layer, dense: Dense, x: Array
) -> Array:
    if layer.activation == "relu":
        y = jnp.where(x > 0, x, 0.0)  # gradient 0 at 0, as in Keras; `maximum` gives ½
    else:
        y = activate(xp, index, layer, dense, x)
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
    frozen, settings, dropout, mixup, seed = fixed
    inputs, labels = (
        table.at[batch.rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
        for table in (data.inputs, data.labels)
    )
    truth, row_weights, real = split_labels(labels)
    lessons = [(truth, row_weights)]
    if structure.mixes:
        # Mixup (Zhang et al., 2018). The rows are shuffled, so neither partner nor share is drawn.
        their_truth, their_weights, are_real = split_labels(labels[::-1])
        shares = mixup * np.linspace(0, 1, len(real), dtype=np.float32) * real * are_real
        inputs += shares[:, None] * (inputs[::-1] - inputs)
        lessons = [(truth, row_weights * (1 - shares)), (their_truth, their_weights * shares)]

    def key() -> jax.Array:
        return jax.random.fold_in(jax.random.key(seed), batch.number.astype(jnp.uint32))

    def loss(trainable: Trainable) -> tuple[jax.Array, jax.Array]:
        activation = partial(_activate_in_training, key, dropout)
        weights = Parameters(trainable, frozen).merge()
        outputs = forward(jnp, structure.layers, weights, inputs, activation)
        measure = partial(row_measure, jnp, structure.loss, structure.link, outputs)
        losses = sum(measure(wanted, data.constants) * weight for wanted, weight in lessons)
        return jnp.sum(losses) / jnp.maximum(jnp.sum(real), 1.0), outputs

    rule = structure.rule
    gradients, outputs = jax.grad(loss, has_aux=True)(rule.ungroup(state.weights))
    return rule.update(state, gradients, settings, batch.number, batch.pace), outputs


def _train_chunk(
    structure: Structure,
    wrap: Callable[[xla.Function], xla.Function],
    state: State,
    fixed: Fixed,
    batches: Batches,
    data: Data,
    count: Any = None,
) -> tuple[State, jax.Array]:
    """Take a step per batch. Also returns the outputs: (step, member, batch, output).

    Given a `count`, a lone member takes only that many steps, and the other batches are padding.
    """
    if len(fixed.seed) > 1:
        step = jax.vmap(partial(_step, structure, data), (0, 0, Batches(0, 0, None)))
        return jax.lax.scan(partial(step, fixed), state, batches)

    def train_alone(state: State, fixed: Fixed, batches: Batches, data: Data, count: Any) -> Any:
        step = partial(_step, structure, data, fixed)
        if count is None:
            return jax.lax.scan(step, state, batches)
        return _scan_up_to(count, jax.jit(step), state, batches)

    # Without a `member` axis, XLA picks faster kernels.
    state, fixed = jax.tree.map(lambda leaf: leaf[0], (state, fixed))
    batches = Batches(batches.rows[:, 0], batches.pace[:, 0], batches.number)
    state, outputs = wrap(train_alone)(state, fixed, batches, data, count)
    return jax.tree.map(lambda leaf: leaf[None], state), outputs[:, None]


def _scan_up_to(
    count: Any,
    step: Callable[[State, Batches], tuple[State, jax.Array]],
    state: State,
    batches: Batches,
) -> tuple[State, jax.Array]:
    """`lax.scan` over the first batches. As `count` is an input, one program serves every count."""

    def batch(number: Any) -> Any:
        return jax.tree.map(
            lambda leaf: jax.lax.dynamic_index_in_dim(leaf, number, 0, False), batches
        )

    def advance(number: Any, carried: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
        after, own = step(carried[0], batch(number))
        return after, jax.lax.dynamic_update_index_in_dim(carried[1], own, number, 0)

    one = jax.eval_shape(step, state, batch(0))[1]
    outputs = jnp.zeros((len(batches.number), *one.shape), one.dtype)
    done: tuple[State, jax.Array] = jax.lax.fori_loop(0, count, advance, (state, outputs))
    return done


class Program:
    """Compiles once per shape, however many threads ask at the same moment."""

    def __init__(self, structure: Structure, device: Any) -> None:
        self._structure, self._device = structure, device
        self._compiled: dict[object, Any] = {}
        self._lock = threading.Lock()

    def compile(self, *arguments: Any) -> Callable[..., tuple[State, jax.Array]]:
        """The executable for arguments of these shapes."""
        shapes = tuple(leaf.shape for leaf in jax.tree.leaves(arguments))
        with self._lock:
            if shapes not in self._compiled:
                own = self._structure
                self._compiled[shapes] = xla.compile_function(
                    partial(_train_chunk, own),
                    arguments,
                    self._device,
                    tiny=own.tiny,
                    brief=own.brief,
                )
            executable: Callable[..., tuple[State, jax.Array]] = self._compiled[shapes]
            return executable


_programs = lru_cache(maxsize=64)(Program)
_programs_lock = threading.Lock()


def program_for(structure: Structure, device: Any) -> Program:
    """The one program of this structure on this device."""
    with _programs_lock:
        return _programs(structure, device)
