"""A network in the form that trains, with gates and frequencies apart from their matrices.

The shapes given are one member's. In a pack, every array has a leading `member` axis too.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

from neurotab.base.arrays import Array
from neurotab.network.weights import Dense, RampBasis, Ramps, Tree, Waves, Weights


@dataclass(frozen=True, eq=False, kw_only=True)
class Trainable(Tree):
    """What the gradients move."""

    # The hidden ones, then the output. The first has a row for each input, ramp and wave, in turn.
    layers: tuple[Dense, ...]
    gates: Array | None = None  # one for each of those rows
    frequencies: Array | None = None  # (wave,)
    phases: Array | None = None  # (wave,)
    skip: Array | None = None  # (input, output)

    def fill(self, *, hidden_kernels: Any, output_kernels: Any, gates: Any, rest: Any) -> Self:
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
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Frozen(Tree):
    """What describes the data, and is not trained."""

    picker: Array | None = None  # (number, embedded number)
    ramps: RampBasis | None = None
    wave_inputs: Array | None = None  # (number, wave), 1 for the wave's own number


@dataclass(frozen=True, eq=False)
class Parameters(Tree):
    """A whole network in training."""

    trainable: Trainable
    frozen: Frozen

    def merge(self) -> Weights:
        """The form that `forward` takes: gates and frequencies multiplied into their matrices."""
        trainable, frozen = self.trainable, self.frozen
        if trainable.gates is None:
            return Weights(layers=trainable.layers, skip=trainable.skip)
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
        )


def _split_off(kernel: Array, rows: int) -> tuple[Array, Array]:
    """A matrix without its last `rows`, and those rows."""
    return kernel[..., :-rows, :], kernel[..., -rows:, :]
