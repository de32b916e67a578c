"""From gradients to new weights: parameter groups, their settings, the schedule and the step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax

from neurotab.base.arrays import Array, Floats, Namespace
from neurotab.network.recipe import Optimiser
from neurotab.network.trainable import Trainable

# Above this many elements, copying a matrix into the joined vector costs more than it saves.
_LARGEST_JOINED = 4096
_WARM_UP, _COOL_DOWN = 0.05, 0.7
# Muon is from Jordan et al. (2024). Two quintics, each the closest to 1 over what the one before
# leaves (Amsel et al., 2025), take singular values between 0.012 and 1 to between 0.3 and 1.5.
_QUINTICS = ((7.9392, -22.6398, 16.3765), (3.1905, -2.3899, 0.4761))


class Groups(NamedTuple):
    """A `Trainable`'s arrays, or a setting for each, grouped by how they are updated."""

    joined: Array  # the small ones as one vector: compiling costs by the array, not the element
    separate: tuple[Array, ...]
    orthogonal: tuple[Array, ...]  # the matrices that Muon moves


class Slot(NamedTuple):
    """Where one array goes."""

    group: Literal["joined", "separate", "orthogonal"]
    shape: tuple[int, ...]  # without the `member` axis


class Settings(NamedTuple):
    """One member's settings. They are inputs of the program, so that recipes can share it."""

    rates: Groups  # one for each element of the joined vector, and one for each other array
    decays: Groups
    shrinkage: Array | None  # the pull of gates towards zero, along the joined vector
    momentum: Array
    averaging: Array
    epsilon: Array
    clip_value: Array
    clip_norm: Array
    weight_averaging: Array


class State(NamedTuple):
    """What a step changes."""

    weights: Groups
    moments: Any  # Optax's
    velocities: tuple[Array, ...]  # Muon's
    averages: Groups | None  # of the recent weights, which are then the ones to keep


@dataclass(frozen=True, kw_only=True)
class UpdateRule:
    """What a program has built in of its optimiser. The numbers come apart, as `Settings`."""

    name: str
    clips_norm: bool
    clips_value: bool
    averages: bool
    tree: Any  # JAX's definition of the `Trainable`
    slots: tuple[Slot, ...]  # one for each of its arrays

    @classmethod
    def of(cls, optimiser: Optimiser, member: Trainable) -> Self:
        """The rule for networks shaped like `member`, which has no `member` axis."""

        def slot(array: Floats, group: Any) -> Slot:
            is_small = group == "separate" and array.size <= _LARGEST_JOINED
            return Slot("joined" if is_small else group, array.shape)

        groups = member.fill(
            hidden_kernels="orthogonal" if optimiser.name == "muon" else "separate",
            output_kernels="separate",
            gates="joined",
            heights="separate",
            rest="joined",
        )
        return cls(
            name=optimiser.name,
            clips_norm=optimiser.clip_norm is not None,
            clips_value=optimiser.clip_value is not None,
            averages=optimiser.weight_averaging > 0,
            tree=jax.tree.structure(member),
            slots=tuple(map(slot, member.arrays(), groups.arrays())),
        )

    def group(self, xp: Namespace, trainable: Trainable, members: tuple[int, ...] = ()) -> Groups:
        """Sort the arrays into groups. `members` is the shape of any leading axis."""
        joined, separate, orthogonal = self._sort(trainable.arrays())
        flat = [array.reshape(*members, -1) for array in joined]
        return Groups(xp.concatenate(flat, axis=-1), separate, orthogonal)

    def ungroup(self, groups: Groups) -> Trainable:
        """Undo `group`."""
        joined, start, arrays = groups.joined, 0, []
        members = joined.shape[:-1]
        others = {"separate": iter(groups.separate), "orthogonal": iter(groups.orthogonal)}
        for group, shape in self.slots:
            if group == "joined":
                end = start + math.prod(shape)
                arrays.append(joined[..., start:end].reshape(members + shape))
                start = end
            else:
                arrays.append(next(others[group]))
        trainable: Trainable = self.tree.unflatten(arrays)
        return trainable

    def _sort(self, items: Sequence[Any]) -> list[tuple[Any, ...]]:
        """One item for each slot -> those of each group."""
        pairs = list(zip(self.slots, items, strict=True))
        return [tuple(x for slot, x in pairs if slot.group == group) for group in Groups._fields]

    def settings(self, optimiser: Optimiser, like: Trainable) -> Settings:
        """The numbers in one member's recipe, laid out as the groups of `like` are."""
        sizes = [math.prod(slot.shape) for slot in self.slots if slot.group == "joined"]

        def spread(
            hidden: float, output: float, gates: float, heights: float, rest: float
        ) -> Groups:
            each = like.fill(
                hidden_kernels=hidden,
                output_kernels=output,
                gates=gates,
                heights=heights,
                rest=rest,
            )
            joined, separate, orthogonal = self._sort(each.arrays())
            return Groups(np.repeat(joined, sizes), separate, orthogonal)

        rate, decay = optimiser.rate, optimiser.weight_decay
        hidden_rate = optimiser.muon_rate if self.name == "muon" else rate
        gate_rate = optimiser.gate_rate or rate
        return Settings(
            rates=spread(hidden_rate, rate, gates=gate_rate, heights=gate_rate, rest=rate),
            decays=spread(decay, decay, gates=0.0, heights=0.0, rest=0.0),
            shrinkage=None
            if like.gates is None
            else spread(0.0, 0.0, gates=optimiser.sparsity, heights=0.0, rest=0.0).joined,
            momentum=optimiser.momentum,
            averaging=optimiser.square_averaging,
            epsilon=optimiser.epsilon,
            clip_value=optimiser.clip_value or 0.0,
            clip_norm=optimiser.clip_norm or 0.0,
            weight_averaging=optimiser.weight_averaging,
        )

    def init(self, pack: Trainable, members: int) -> State:
        """A pack's state before the first step, in NumPy, as each eager JAX call would compile."""
        weights = self.group(np, pack, (members,))
        one = jax.tree.map(lambda array: array[0], (weights.joined, weights.separate))
        shapes = jax.eval_shape(_direction(self.name, 0.0, 0.0, 0.0, 1.0).init, one)
        moments = jax.tree.map(lambda x: np.zeros((members, *x.shape), x.dtype), shapes)
        averages = jax.tree.map(np.copy, weights) if self.averages else None
        return State(weights, moments, tuple(map(np.zeros_like, weights.orthogonal)), averages)

    def update(
        self, state: State, gradients: Trainable, settings: Settings, step: Array, pace: Array
    ) -> State:
        """One member's step number `step`, counted from 1, at `pace` times the full rates."""
        grouped = self.group(jnp, self._clip(gradients, settings))
        by_muon = [
            muon(gradient, velocity, settings.momentum)
            for gradient, velocity in zip(grouped.orthogonal, state.velocities, strict=True)
        ]
        transform = _direction(
            self.name, settings.momentum, settings.averaging, settings.epsilon, step
        )
        (joined, separate), moments = transform.update(
            (grouped.joined, grouped.separate), state.moments
        )
        directions = Groups(joined, separate, tuple(direction for direction, _ in by_muon))
        weights = _descend(state.weights, directions, settings, pace)
        # The average sheds the noise of a high rate, so that an early checkpoint is worth keeping.
        # It looks back less far as the rate falls.
        averages = state.averages and optax.incremental_update(
            weights, state.averages, 1 / (1 + settings.weight_averaging * step * pace)
        )
        return State(weights, moments, tuple(velocity for _, velocity in by_muon), averages)

    def _clip(self, gradients: Trainable, settings: Settings) -> Trainable:
        """Clip each array on its own, as Keras's `clipnorm` and `clipvalue` do."""
        if self.clips_norm:
            limit = optax.clip_by_global_norm(settings.clip_norm)
            gradients = gradients.map(lambda gradient: limit.update(gradient, ())[0])
        if self.clips_value:
            gradients = optax.clip(settings.clip_value).update(gradients, ())[0]
        return gradients


def schedule(optimiser: Optimiser, steps: Floats, total: int) -> Floats:
    """The share of the full rate at each of `steps`, counted from 1."""
    if optimiser.schedule == "constant":
        return np.ones_like(steps)
    rising, falling = steps / (_WARM_UP * total), (total + 1 - steps) / (_COOL_DOWN * total)
    shares: Floats = np.minimum(np.minimum(rising, falling), 1.0)
    return shares


def _direction(name: str, momentum: Array, averaging: Array, epsilon: Array, step: Array) -> Any:
    """The Optax transformation that gives the direction of step number `step`, counted from 1."""
    match name:
        case "sgd":
            return optax.identity()
        case "momentum":
            return optax.trace(momentum)
        case "rmsprop":
            return optax.scale_by_rms(averaging, epsilon)
        case "adamax":
            return optax.scale_by_adamax(momentum, averaging, epsilon)
    # Keras adds ε before the bias correction, and Optax after it.
    epsilon = epsilon / (1 - averaging**step) ** 0.5
    return optax.scale_by_adam(momentum, averaging, epsilon)


def orthogonalise(matrix: jax.Array) -> jax.Array:
    """Push the singular values towards 1, by two Newton-Schulz steps.

    For a tall matrix they run on its small Gram matrix: two large products, not four.
    """
    if matrix.shape[0] < matrix.shape[1]:
        return orthogonalise(matrix.T).T
    identity = np.eye(matrix.shape[1], dtype=np.float32)

    def factor(step: int, gram: jax.Array) -> jax.Array:
        linear, cubic, quintic = _QUINTICS[step]
        return cubic * gram + quintic * (gram @ gram) + linear * identity

    # The Gram matrix's norm bounds the largest singular value more closely than the matrix's own.
    gram = matrix.T @ matrix
    scale = jax.lax.rsqrt(jnp.sum(gram * gram) + 1e-32)
    gram = gram * scale
    first = factor(0, gram)
    scaled = first * jnp.sqrt(scale)
    if matrix.shape[0] < 2 * matrix.shape[1]:
        matrix = matrix @ scaled
        return matrix @ factor(1, matrix.T @ matrix)
    return matrix @ (scaled @ factor(1, first @ gram @ first))


def muon(gradient: jax.Array, velocity: jax.Array, momentum: jax.Array) -> tuple[Any, Any]:
    """A matrix's direction and new velocity, with Nesterov momentum."""
    velocity = momentum * velocity + gradient
    return orthogonalise(momentum * velocity + gradient), velocity


def _descend(weights: Groups, directions: Groups, settings: Settings, pace: Array) -> Groups:
    def move(weight: Array, direction: Array, rate: Array, decay: Array) -> Array:
        return weight - pace * rate * (direction + decay * weight)

    moved: Groups = jax.tree.map(move, weights, directions, settings.rates, settings.decays)
    if settings.shrinkage is None:
        return moved
    # The proximal step of an L1 penalty: a gate that the gradients only jostle stays shut.
    pull = pace * settings.rates.joined * settings.shrinkage
    return moved._replace(joined=moved.joined - jnp.clip(moved.joined, -pull, pull))
