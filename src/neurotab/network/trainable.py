"""A network in the form that trains, with gates and frequencies apart from their matrices.

The shapes given are one member's. In a pack, every array has a leading `member` axis too.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from neurotab.base.arrays import Array
from neurotab.network.weights import Dense, Monotone, RampBasis, Ramps, Tree, Waves, Weights

_DETAIL_PACE = 0.3


@dataclass(frozen=True, eq=False, kw_only=True)
class LogHeights(Tree):
    """The monotone layer's weights, as logarithms of their ratios to those it started with.

    What several weights share is learned from more rows, and sooner.
    """

    of_inputs: Array  # (constrained input, unit)
    of_ramps: Array  # (ramp,)
    details: Array  # (ramp, unit)
    of_units: Array  # (unit, output)

    @classmethod
    def zeros(cls, start: Monotone) -> Self:
        """Those that leave one member's layer as it starts."""
        return cls(
            of_inputs=np.zeros((start.inputs, start.units)),
            of_ramps=np.zeros(start.ramps.basis.count),
            details=np.zeros(start.ramps.kernel.shape),
            of_units=np.zeros(start.kernel.shape),
        )

    def applied(self, start: Monotone) -> Monotone:
        """The layer that has grown from `start`."""
        xp = self.details.__array_namespace__()
        is_own = xp.astype(start.ramps.basis.slopes > 0, self.details.dtype).mT  # (ramp, input)
        logs = is_own @ self.of_inputs + self.of_ramps[..., None] + _DETAIL_PACE * self.details
        ramps = replace(start.ramps, kernel=start.ramps.kernel * xp.exp(logs))
        return replace(start, ramps=ramps, kernel=start.kernel * xp.exp(self.of_units))


@dataclass(frozen=True, eq=False, kw_only=True)
class Trainable(Tree):
    """What the gradients move."""

    # The hidden ones, then the output. The first has a row for each input, ramp and wave, in turn.
    layers: tuple[Dense, ...]
    gates: Array | None = None  # one for each of those rows
    frequencies: Array | None = None  # (wave,)
    phases: Array | None = None  # (wave,)
    skip: Array | None = None  # (input, output)
    heights: LogHeights | None = None

    def fill(
        self, *, hidden_kernels: Any, output_kernels: Any, gates: Any, heights: Any, rest: Any
    ) -> Self:
        """The same tree with a setting, such as a learning rate, in place of each array."""
        filled = self.map(lambda _: rest)
        *hidden, output = filled.layers
        return replace(
            filled,
            layers=(
                *(replace(layer, kernel=hidden_kernels) for layer in hidden),
                replace(output, kernel=output_kernels),
            ),
            gates=None if self.gates is None else gates,
            skip=None if self.skip is None else output_kernels,
            heights=self.heights and self.heights.map(lambda _: heights),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Frozen(Tree):
    """What describes the data, and is not trained."""

    picker: Array | None = None  # (number, embedded number)
    ramps: RampBasis | None = None
    wave_inputs: Array | None = None  # (number, wave), 1 for the wave's own number
    monotone: Monotone | None = None  # as it starts


@dataclass(frozen=True, eq=False)
class Parameters(Tree):
    """A whole network in training."""

    trainable: Trainable
    frozen: Frozen

    def merge(self) -> Weights:
        """The form that `forward` takes: gates and frequencies multiplied into their matrices."""
        trainable, frozen = self.trainable, self.frozen
        heights, start = trainable.heights, frozen.monotone
        monotone = heights.applied(start) if heights and start else None
        if trainable.gates is None:
            return Weights(layers=trainable.layers, skip=trainable.skip, monotone=monotone)
        first, *later = trainable.layers
        kernel = first.kernel * trainable.gates[..., :, None]
        ramps, waves = None, None
        if trainable.frequencies is not None and trainable.phases is not None:
            frequencies = frozen.wave_inputs * trainable.frequencies[..., None, :]
            kernel, own = _split_off(kernel, trainable.phases.shape[-1])
            waves = Waves(frequencies, trainable.phases, own)
        if frozen.ramps:
            kernel, own = _split_off(kernel, frozen.ramps.count)
            ramps = Ramps(frozen.ramps, own)
        return Weights(
            layers=(replace(first, kernel=kernel), *later),
            picker=frozen.picker,
            ramps=ramps,
            waves=waves,
            skip=trainable.skip,
            monotone=monotone,
        )


def _split_off(kernel: Array, rows: int) -> tuple[Array, Array]:
    """A matrix without its last `rows`, and those rows."""
    return kernel[..., :-rows, :], kernel[..., -rows:, :]
