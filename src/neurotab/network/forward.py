"""The one forward pass. JAX trains through it, NumPy scores with it, and ndonnx exports it.

Weights are one member's, or carry a leading `member` axis, which the outputs then have too.
Products are `xp.matmul`, not `@`, so that the export can supply a leaner one.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from neurotab.base.arrays import Array, Namespace
from neurotab.network.recipe import Layer

_ZERO = np.zeros((), np.float32)

Weights = Mapping[str, Array]
Activate = Callable[[Namespace, int, Layer, Weights, Array], Array]


def sigmoid(xp: Namespace, x: Array) -> Array:
    """By way of tanh, which cannot overflow and is the faster of the two in NumPy."""
    return xp.tanh(x * 0.5) * 0.5 + 0.5


def activate(xp: Namespace, index: int, layer: Layer, weights: Weights, x: Array) -> Array:
    """Apply the activation of hidden layer `index`."""
    match layer.activation:
        case "relu":
            return xp.maximum(x, xp.asarray(_ZERO))
        case "silu":
            half = x * 0.5
            return xp.tanh(half) * half + half
        case "leaky_relu":
            return xp.where(x >= 0.0, x, x * layer.slope)
        case "prelu":
            return xp.where(x > 0.0, x, x * weights[f"slope{index}"][..., None, :])
        case "elu":
            return xp.where(x > 0.0, x, xp.exp(xp.where(x > 0.0, 0.0, x)) - 1.0)
        case "tanh":
            return xp.tanh(x)
        case "sigmoid":
            return sigmoid(xp, x)
        case "step":
            return xp.astype(x > 0.0, xp.float32)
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

    def dense(x: Array, name: object) -> Array:
        x = xp.matmul(x, weights[f"kernel{name}"])
        x += weights[f"bias{name}"][..., None, :]
        return x

    def leading(x: Array, name: str) -> Array:
        """The first columns of `x`, as many as the matrix `name` takes."""
        return x[..., :, : weights[name].shape[-2]]

    numbers = inputs
    if "picker" in weights:
        numbers = xp.matmul(leading(inputs, "picker"), weights["picker"])

    def numbers_for(name: str) -> Array:
        return dense(leading(numbers, f"kernel{name}"), name)

    x = dense(inputs, 0)
    if "ramps" in weights:
        floor = weights["ramp_floor"][..., None, :]
        ramps = xp.minimum(xp.maximum(numbers_for("_ramp"), floor), floor + 1.0)
        x += xp.matmul(ramps, weights["ramps"])
    if "waves" in weights:
        # 2(1 - 4u²)² - 1 on [-½, ½] is nearly cos(2πu), and much cheaper.
        turns = numbers_for("_wave")
        turns -= xp.round(turns)
        squared = turns * turns
        x += xp.matmul(squared * (squared * 32.0 - 16.0) + 1.0, weights["waves"])
    for index, layer in enumerate(layers):
        x = dense(activation(xp, index, layer, weights, x), index + 1)
    if "skip" in weights:
        x += xp.matmul(inputs, weights["skip"])
    return x


def fold(weights: Weights) -> dict[str, Array]:
    """From the form that trains to `forward`'s: gates and frequencies go into their matrices."""
    folded = dict(weights)
    if "gates" not in folded:
        return folded
    first = folded["kernel0"] * folded.pop("gates")[..., :, None]
    if "frequencies" in folded:
        folded["kernel_wave"] = folded.pop("wave_inputs") * folded.pop("frequencies")[..., None, :]
    # The first matrix has a row for each input, then each ramp, then each wave.
    for name, bias in (("waves", "bias_wave"), ("ramps", "bias_ramp")):
        if bias in folded:
            count = folded[bias].shape[-1]
            first, folded[name] = first[..., :-count, :], first[..., -count:, :]
    return folded | {"kernel0": first}
