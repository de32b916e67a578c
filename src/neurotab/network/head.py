"""What a network's outputs mean, and the losses and metrics on them."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from neurotab.base.arrays import Array, Floats, Ints, Namespace, Tensor
from neurotab.base.errors import RecipeError
from neurotab.base.privacy import Blur
from neurotab.features.scaling import mean_and_deviation
from neurotab.network.forward import sigmoid
from neurotab.network.recipe import Loss, Metric
from neurotab.table import Target

Link = Literal["sigmoid", "softmax", "identity", "log", "bins", "thresholds"]

_KERAS_EPSILON = 1e-7
_BINS = 16
# A freak row has over this many times the mean squared error, and over this share of the total.
_FREAK_RATIO, _FREAK_SHARE = 16.0, 0.02
_LARGEST_LOG = 20.0


@dataclass(frozen=True, kw_only=True)
class Head:
    """Links outputs to the target. Inside, a number is `(value - centre) / spread`."""

    link: Link
    loss: Loss
    outputs: int = 1
    centre: float = 0.0
    spread: float = 1.0
    knots: Tensor | None = None  # (output,), scaled

    @classmethod
    def fit(
        cls,
        target: Target,
        truth: Floats,
        loss: Loss | Literal["auto"],
        subjects: Ints | None = None,
        *,
        monotone: bool = False,
    ) -> Self:
        """Choose the link for a task and loss, and learn the target's scale.

        With `monotone`, the prediction rises with every output.
        """
        if target.task != "regression":
            loss = "cross_entropy" if loss == "auto" else loss
            check_fit(loss, target, truth)
            if target.task == "binary":
                return cls(link="sigmoid", loss=loss)
            return cls(link="softmax", loss=loss, outputs=len(target.classes))
        loss = "mse" if loss == "auto" else loss
        check_fit(loss, target, truth)
        mean, deviation = mean_and_deviation(truth)
        if loss == "poisson":
            return cls(link="log", loss=loss, spread=mean or 1.0)
        if loss == "msle":
            # An output that starts at 0 or less is clipped by this loss, and never learns.
            typical = float(np.expm1(np.log1p(truth).mean()))
            return cls(link="identity", loss=loss, centre=typical, spread=typical / 8 or 1.0)
        if loss == "binned":
            blur, shares = Blur(truth, subjects), np.sin(np.linspace(0, np.pi / 2, _BINS)) ** 2
            inner = blur.rounded(np.quantile(truth, shares[1:-1], method="nearest"))
            scaled = (np.append(inner, blur.limits()) - mean) / (deviation or 1.0)
            knots = np.unique(scaled.astype(np.float32))
            if monotone and len(knots) < 2:
                knots = np.append(knots, knots + 1)
            return cls(
                link="thresholds" if monotone else "bins",
                loss=loss,
                outputs=len(knots) - monotone,
                centre=mean,
                spread=deviation or 1.0,
                knots=knots,
            )
        return cls(link="identity", loss=loss, centre=mean, spread=deviation or 1.0)

    def scale(self, truth: Floats) -> Floats:
        """Targets as the losses take them."""
        return ((truth - self.centre) / self.spread).astype(np.float32)

    def guess(self, targets: Floats) -> Floats:
        """The (output,) that suits scaled `targets` (row, output) when nothing else is known."""
        if self.link == "thresholds":
            targets = _passed(np, targets[:, 0], self.knots)
        elif self.link not in ("sigmoid", "softmax"):
            return np.zeros(self.outputs)
        logs = np.log(targets.sum(axis=0) + 1)
        rest = logs.mean() if self.link == "softmax" else np.log((1 - targets).sum(axis=0) + 1)
        logits: Floats = logs - rest
        return logits

    def decode(self, xp: Namespace, outputs: Array) -> Array:
        """Outputs to what members average: logits, or scaled numbers."""
        return decode(xp, self.link, outputs, self.knots)

    @property
    def constants(self) -> Floats:
        """What `row_measure` needs to know, as an array, so that programs need not."""
        knots = () if self.knots is None else self.knots
        largest = float(np.finfo(np.float32).max)
        constants: Floats = np.clip([self.centre, self.spread, *knots], -largest, largest)
        return constants.astype(np.float32)


def check_fit(metric: Metric, target: Target, truth: Floats) -> None:
    """Refuse a loss or metric that the target cannot have."""
    for_classes = metric in ("cross_entropy", "accuracy")
    if metric not in ("mse", "mae") and for_classes == (target.task == "regression"):
        needs, has = ("classes", "a number") if for_classes else ("a number", "classes")
        raise RecipeError(
            f"The recipe uses {metric}, which needs {needs} as the target, but {target.name!r} "
            f'is read as {has}. Choose another recipe, set loss = "auto", or change --task.'
        )
    if metric in ("msle", "poisson") and truth.min() < 0:
        raise RecipeError(
            f"The recipe uses {metric}, which needs a target without negative values, but "
            f'{target.name!r} has {truth.min():g}. Use "mse" or "mae".'
        )


def without_freaks(squared_errors: Floats, weights: Floats) -> Floats:
    """Row weights under which no single row holds much of the squared error.

    Otherwise, two freak rows would choose the checkpoints and the blend for all the others.
    """
    ratio = max(_FREAK_RATIO, _FREAK_SHARE * len(weights))
    limit = ratio * (squared_errors @ weights) / (weights.sum() or 1.0)
    capped: Floats = weights * (limit / np.maximum(squared_errors, limit) if limit > 0 else 1.0)
    return capped


def softmax(xp: Namespace, logits: Array) -> Array:
    """Over the last axis."""
    powers = xp.exp(logits - xp.max(logits, axis=-1, keepdims=True))
    return powers / xp.sum(powers, axis=-1, keepdims=True)


def decode(xp: Namespace, link: Link, outputs: Array, knots: Array) -> Array:
    """(..., output) -> (..., output) for classes, or (..., 1) scaled numbers."""
    if link == "log":
        return xp.exp(xp.where(outputs < _LARGEST_LOG, outputs, _LARGEST_LOG))
    if link == "bins":
        return xp.sum(softmax(xp, outputs) * xp.asarray(knots), axis=-1, keepdims=True)
    if link == "thresholds":
        passed = sigmoid(xp, outputs) * xp.asarray(knots[1:] - knots[:-1])
        return xp.sum(passed, axis=-1, keepdims=True) + xp.asarray(knots[:1])
    return outputs


def row_measure(
    xp: Namespace, metric: Metric, link: Link, outputs: Array, truth: Array, constants: Array
) -> Array:
    """A loss or metric per row: (row, output) and scaled (row,) -> (row,). Each is Keras's."""
    first = outputs[..., 0]
    if link == "sigmoid":
        if metric == "accuracy":
            return xp.astype((first > 0) == (truth > 0), xp.float32)
        if metric == "cross_entropy":
            return _binary_cross_entropy(xp, first, truth)
        errors = sigmoid(xp, outputs) - truth[..., None]
    elif link == "softmax":
        if truth.ndim == outputs.ndim:
            return _cross_entropy(xp, outputs, truth)  # a teacher's probabilities
        is_class = truth[..., None] == xp.arange(outputs.shape[-1], dtype=xp.float32)
        if metric == "accuracy":
            return xp.astype(xp.argmax(outputs, axis=-1) == truth, xp.float32)
        if metric == "cross_entropy":
            return _cross_entropy(xp, outputs, xp.astype(is_class, xp.float32))
        errors = softmax(xp, outputs) - is_class
    elif metric == "binned":
        passed = _passed(xp, truth, constants[2:])
        if link == "thresholds":
            return xp.mean(_binary_cross_entropy(xp, outputs, passed), axis=-1)
        one = xp.ones_like(truth[..., None])
        shares = xp.concat([one, passed], axis=-1) - xp.concat([passed, 0 * one], axis=-1)
        return _cross_entropy(xp, outputs, shares)
    else:
        predicted = decode(xp, link, outputs, constants[2:])
        errors = predicted - truth[..., None]
        if metric == "poisson" and link == "log":
            return predicted[..., 0] - truth * first
        if metric in ("msle", "poisson"):
            centre, spread = constants[0], constants[1]
            guess = xp.maximum(centre + spread * predicted, _KERAS_EPSILON)
            actual = xp.maximum(centre + spread * truth[..., None], _KERAS_EPSILON)
            if metric == "poisson":
                return (guess - actual * xp.log(guess))[..., 0]
            errors = xp.log1p(guess) - xp.log1p(actual)
    return xp.mean(xp.abs(errors) if metric == "mae" else errors * errors, axis=-1)


def _passed(xp: Namespace, truth: Array, knots: Array) -> Array:
    """(..., bin): how much of the way from each knot to the next lies below the truth."""
    return xp.clip((truth[..., None] - knots[:-1]) / (knots[1:] - knots[:-1]), 0.0, 1.0)


def _binary_cross_entropy(xp: Namespace, logits: Array, shares: Array) -> Array:
    # softplus, arranged so that its gradient at exactly 0 is ½.
    size = xp.where(logits > 0, logits, -logits)
    return (logits + size) * 0.5 + xp.log1p(xp.exp(-size)) - shares * logits


def _cross_entropy(xp: Namespace, logits: Array, shares: Array) -> Array:
    shifted = logits - xp.max(logits, axis=-1, keepdims=True)
    return xp.log(xp.sum(xp.exp(shifted), axis=-1)) - xp.sum(shares * shifted, axis=-1)
