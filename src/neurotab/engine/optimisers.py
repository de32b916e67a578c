"""From gradients to new weights, for one member. Every number is an array, not a constant."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

Tree = Mapping[str, Any]

# The quintic of Jordan et al. (2024), "Muon: an optimizer for hidden layers in neural networks".
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_NEWTON_SCHULZ_STEPS = 3


class Settings(NamedTuple):
    """One member's settings. They are inputs of the program, so that recipes can share it."""

    rates: Tree  # like the weights: a number, or one per element
    decays: Tree
    shrinkage: Tree  # the pull of gates towards zero
    momentum: Any
    averaging: Any
    epsilon: Any
    clip_value: Any
    clip_norm: Any
    dropout: Any  # (layer,)


def direction(name: str, settings: Settings, step: jax.Array | float) -> Any:
    """The Optax transformation that gives the direction of step number `step`, counted from 1."""
    match name:
        case "sgd":
            return optax.identity()
        case "momentum":
            return optax.trace(settings.momentum)
        case "rmsprop":
            return optax.scale_by_rms(settings.averaging, settings.epsilon)
        case "adamax":
            return optax.scale_by_adamax(settings.momentum, settings.averaging, settings.epsilon)
    # Keras adds ε before the bias correction, and Optax after it.
    epsilon = settings.epsilon / (1 - settings.averaging**step) ** 0.5
    return optax.scale_by_adam(settings.momentum, settings.averaging, epsilon)


def orthogonalise(matrix: jax.Array) -> jax.Array:
    """Push the singular values towards 1, as `optax.contrib.scale_by_muon` does.

    For a tall matrix the iteration runs on its small Gram matrix: two large products, not six.
    """
    if matrix.shape[0] < matrix.shape[1]:
        return orthogonalise(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    scale = jax.lax.rsqrt(jnp.sum(matrix * matrix) + 1e-16)
    identity = np.eye(matrix.shape[1], dtype=np.float32)

    def factor_for(gram: jax.Array) -> jax.Array:
        return cubic * gram + quintic * (gram @ gram) + linear * identity

    if matrix.shape[0] < 2 * matrix.shape[1]:
        matrix = matrix * scale
        for _ in range(_NEWTON_SCHULZ_STEPS):
            matrix = matrix @ factor_for(matrix.T @ matrix)
        return matrix
    gram = (matrix.T @ matrix) * (scale * scale)
    product = factor = factor_for(gram)
    for _ in range(_NEWTON_SCHULZ_STEPS - 1):
        gram = factor @ gram @ factor
        factor = factor_for(gram)
        product = product @ factor
    return matrix @ (product * scale)


def muon(gradient: jax.Array, velocity: jax.Array, momentum: jax.Array) -> tuple[Any, Any]:
    """A matrix's direction and new velocity, with Nesterov momentum."""
    velocity = momentum * velocity + gradient
    return orthogonalise(momentum * velocity + gradient), velocity


def clip(gradients: Tree, settings: Settings, *, by_norm: bool, by_value: bool) -> Tree:
    """Clip each tensor on its own, as Keras's `clipnorm` and `clipvalue` do."""
    if by_norm:
        limit = optax.clip_by_global_norm(settings.clip_norm)
        gradients = {name: limit.update(g, ())[0] for name, g in gradients.items()}
    if by_value:
        gradients = optax.clip(settings.clip_value).update(gradients, ())[0]
    return gradients


def descend(weights: Tree, directions: Tree, settings: Settings, pace: jax.Array) -> Tree:
    """Take a step, at `pace` times the full rates."""
    moved = {}
    for name, weight in weights.items():
        rate = pace * settings.rates[name]
        weight = weight - rate * (directions[name] + settings.decays[name] * weight)
        if name in settings.shrinkage:
            # The proximal step of an L1 penalty: a gate that the gradients only jostle stays shut.
            pull = rate * settings.shrinkage[name]
            weight = weight - jnp.clip(weight, -pull, pull)
        moved[name] = weight
    return moved
