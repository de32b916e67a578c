"""The one forward pass. JAX trains through it, NumPy scores with it, and ndonnx exports it.

Weights are one member's, or carry a leading `member` axis, which the outputs then have too.
Products are `xp.matmul`, not `@`, so that the export can supply a leaner one.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from neurotab.base.arrays import Array, Namespace
from neurotab.network.recipe import Layer
from neurotab.network.weights import Dense, Monotone, RampBasis, Waves, Weights

_ZERO, _INFINITY = np.zeros((), np.float32), np.full((), np.inf, np.float32)
# NumPy's `clip` is slower to start than `maximum` with a scalar, and then three times as fast.
_WORTH_CLIPPING = 8192
# How far the free layers' outputs move a monotone unit. Gains overfit sooner than shifts.
_SHIFT_PACE, _GAIN_PACE = 2.0, 0.5

# Takes a hidden layer's index too, from which training draws its dropout.
Activate = Callable[[Namespace, int, Layer, Dense, Array], Array]


def sigmoid(xp: Namespace, x: Array) -> Array:
    """By way of tanh, which cannot overflow and is the faster of the two in NumPy."""
    return xp.tanh(x * 0.5) * 0.5 + 0.5


def activate(xp: Namespace, index: int, layer: Layer, dense: Dense, x: Array) -> Array:
    """Apply the activation of hidden layer `index`."""
    match layer.activation:
        case "relu":
            if xp is np and x.size > _WORTH_CLIPPING:
                return x.clip(_ZERO, _INFINITY)
            return xp.maximum(x, xp.asarray(_ZERO))
        case "silu":
            half = x * 0.5
            return xp.tanh(half) * half + half
        case "leaky_relu":
            return xp.where(x >= 0.0, x, x * layer.slope)
        case "prelu":
            slope: Array = dense.slope
            return xp.where(x > 0.0, x, x * slope[..., None, :])
        case "elu":
            return xp.where(x > 0.0, x, xp.exp(xp.where(x > 0.0, 0.0, x)) - 1.0)
        case "tanh":
            return xp.tanh(x)
        case "sigmoid":
            return sigmoid(xp, x)
        case "step":
            return xp.astype(x > 0.0, x.dtype)
        case "linear":
            return x


def forward(
    xp: Namespace,
    layers: Sequence[Layer],
    weights: Weights,
    inputs: Array,
    activation: Activate = activate,
) -> Array:
    """(row, input) -> ([member,] row, output)."""
    constrained = None
    if monotone := weights.monotone:
        inputs, constrained = inputs[:, : -monotone.inputs], inputs[:, -monotone.inputs :]
    x = first_layer(xp, weights, inputs)
    skipped = None if weights.skip is None else xp.matmul(inputs, weights.skip)
    return later_layers(xp, layers, weights, x, skipped, constrained, activation)


def first_layer(xp: Namespace, weights: Weights, inputs: Array) -> Array:
    """(row, input) -> ([member,] row, unit), before the activation: a sum of a term per input."""
    first = weights.layers[0]
    x = _affine(xp, inputs, first.kernel, first.bias)
    for features, kernel in embeddings(xp, weights, inputs):
        x += xp.matmul(features, kernel)
    return x


def embeddings(xp: Namespace, weights: Weights, inputs: Array) -> Iterator[tuple[Array, Array]]:
    """Each embedding's ([member,] row, feature), and its kernel into the first layer.

    A feature reads one input, which `Weights.embedded_inputs` names.
    """
    numbers = inputs
    if weights.picker is not None:
        numbers = xp.matmul(_numbers_for(weights.picker, inputs), weights.picker)
    if ramps := weights.ramps:
        yield _ramp_values(xp, ramps.basis, numbers), ramps.kernel
    if waves := weights.waves:
        yield _wave_values(xp, waves, numbers), waves.kernel


def later_layers(
    xp: Namespace,
    layers: Sequence[Layer],
    weights: Weights,
    x: Array,
    skipped: Array | None,
    constrained: Array | None,
    activation: Activate = activate,
) -> Array:
    """The rest of `forward`, from all that is a sum over the inputs. Reasons start here.

    That is the first layer's `x`, the skip connection's outputs and the constrained inputs.
    """
    for index, layer in enumerate(layers):
        x = activation(xp, index, layer, weights.layers[index], x)
        following = weights.layers[index + 1]
        x = _affine(xp, x, following.kernel, following.bias)
    if skipped is not None:
        x = x + skipped
    return _rise(xp, weights.monotone, x, constrained) if weights.monotone else x


def _rise(xp: Namespace, layer: Monotone, free: Array, constrained: Array) -> Array:
    """Add the monotone units to the free layers' outputs.

    `free` never depends on `constrained`, and each step from `constrained` on keeps the order: a
    clip, a sum, the lesser or greater of two, or a product with a number that is not negative.
    """
    units = layer.units
    shifts, gains = free[..., -2 * units : -units] * _SHIFT_PACE, free[..., -units:] * _GAIN_PACE
    x = xp.matmul(_ramp_values(xp, layer.ramps.basis, constrained), layer.ramps.kernel) + shifts
    # With `where`, the gradients compile and run sooner than with `minimum` and `maximum`.
    if layer.order is not None:
        partners = xp.flip(x, axis=x.ndim - 1)
        x = xp.where((x - partners) * layer.order[..., None, :] > 0.0, partners, x)
    low, high = layer.low[..., None, :], layer.high[..., None, :]
    x = xp.where(x < low, low, xp.where(x > high, high, x))
    gains = gains + xp.sqrt(gains * gains + 1.0)  # 1 at 0, and never negative
    return free[..., : -2 * units] + xp.matmul(x * gains, layer.kernel)


def _ramp_values(xp: Namespace, basis: RampBasis, numbers: Array) -> Array:
    floor = basis.floor[..., None, :]
    lines = _affine(xp, _numbers_for(basis.slopes, numbers), basis.slopes, basis.offsets)
    return xp.minimum(xp.maximum(lines, floor), floor + 1.0)


def _wave_values(xp: Namespace, waves: Waves, numbers: Array) -> Array:
    turns = _affine(xp, _numbers_for(waves.frequencies, numbers), waves.frequencies, waves.phases)
    turns -= xp.round(turns)
    # 2(1 - 4u²)² - 1 on [-½, ½] is nearly cos(2πu), and much cheaper.
    squared = turns * turns
    return squared * (squared * 32.0 - 16.0) + 1.0


def _affine(xp: Namespace, x: Array, kernel: Array, bias: Array) -> Array:
    x = xp.matmul(x, kernel)
    x += bias[..., None, :]
    return x


def _numbers_for(matrix: Array, x: Array) -> Array:
    """The first columns of `x`, one for each row of `matrix`."""
    return x[..., :, : matrix.shape[-2]]
