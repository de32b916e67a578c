"""Rounding a network's sizes up, so that one compiled program serves many tables.

What is added is zero and gets no gradient, so the network trains as it would without.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from neurotab.base.arrays import Floats, Ints
from neurotab.network.trainable import Frozen, Parameters, Trainable
from neurotab.network.weights import RampBasis

_FEWEST_INPUTS, _FEWEST_NUMBERS, _FEWEST_FEATURES = 32, 16, 64
# Rows whose length is a multiple of 64 compete for the same few cache lines when they are
# transposed, which makes a gradient's product up to twice as slow.
_OFFSET = 16


def round_up(size: int, least: int) -> int:
    """The next rung: a power of two, from 128 on also 1.5 times one, and from 64 on 16 more.

    >>> [round_up(size, 32) for size in (0, 5, 33, 80, 81, 145, 209)]
    [0, 32, 80, 80, 144, 208, 272]
    """
    if max(size, least) <= 32:
        return size and max(least, 1 << (size - 1).bit_length())
    power = max(64, 1 << max(size - _OFFSET - 1, 0).bit_length())
    is_between = power > 128 and size - _OFFSET <= 3 * power // 4
    return size and (3 * power // 4 if is_between else power) + _OFFSET


def padded_width(inputs: int) -> int:
    """How many inputs a padded network has."""
    return round_up(inputs, _FEWEST_INPUTS)


@dataclass(frozen=True)
class Padding:
    """Where a pack's own weights lie among the padded ones."""

    own: tuple[int, int, int]  # the numbers of inputs, ramps and waves
    padded: tuple[int, int, int]

    @classmethod
    def of(cls, pack: Parameters) -> Self:
        """For a pack that has no monotone layer."""
        ramps = pack.frozen.ramps.count if pack.frozen.ramps else 0
        waves = 0 if pack.trainable.phases is None else pack.trainable.phases.shape[-1]
        inputs = pack.trainable.layers[0].fan_in - ramps - waves
        features = round_up(ramps, _FEWEST_FEATURES), round_up(waves, _FEWEST_FEATURES)
        return cls((inputs, ramps, waves), (padded_width(inputs), *features))

    @property
    def _rows(self) -> Ints:
        """Those of the padded first layer that are the pack's own."""
        starts = np.cumsum([0, *self.padded[:-1]])
        return np.concatenate([s + np.arange(n) for s, n in zip(starts, self.own, strict=True)])

    def pad(self, pack: Parameters) -> Parameters:
        """Every array has a leading `member` axis."""
        trainable, frozen = pack.trainable, pack.frozen
        (inputs, ramps, waves), (first, *later) = self.padded, trainable.layers

        def spread(array: Floats) -> Floats:
            whole = np.zeros_like(array, shape=(len(array), sum(self.padded), *array.shape[2:]))
            whole[:, self._rows] = array
            return whole

        def by_number(matrix: Floats, features: int) -> Floats:
            numbers = matrix.shape[1]
            is_picked = frozen.picker is not None
            return _grown(
                matrix, numbers if is_picked else round_up(numbers, _FEWEST_NUMBERS), features
            )

        trainable = replace(
            trainable,
            layers=(replace(first, kernel=spread(first.kernel)), *later),
            gates=None if trainable.gates is None else spread(trainable.gates),
            skip=None if trainable.skip is None else _grown(trainable.skip, inputs),
        )
        padded = Frozen(picker=None if frozen.picker is None else _grown(frozen.picker, inputs))
        if basis := frozen.ramps:
            ends = _grown(basis.offsets, ramps), _grown(basis.floor, ramps)
            padded = replace(padded, ramps=RampBasis(by_number(basis.slopes, ramps), *ends))
        if frozen.wave_inputs is not None:
            padded = replace(padded, wave_inputs=by_number(frozen.wave_inputs, waves))
            trainable = _with_waves(trainable, waves)
        return Parameters(trainable, padded)

    def trim(self, trainable: Trainable) -> Trainable:
        """Undo `pad`."""
        (inputs, _, waves), (first, *later), rows = self.own, trainable.layers, self._rows
        trainable = replace(
            trainable,
            layers=(replace(first, kernel=first.kernel[:, rows]), *later),
            gates=None if trainable.gates is None else trainable.gates[:, rows],
            skip=None if trainable.skip is None else trainable.skip[:, :inputs],
        )
        return _with_waves(trainable, waves) if waves else trainable


def _with_waves(trainable: Trainable, count: int) -> Trainable:
    frequencies, phases = (
        _grown(np.asarray(array)[:, :count], count)
        for array in (trainable.frequencies, trainable.phases)
    )
    return replace(trainable, frequencies=frequencies, phases=phases)


def _grown(array: Floats, *sizes: int) -> Floats:
    """The array with zeros added, until the axes after the first have these sizes."""
    grown = np.zeros_like(array, shape=(len(array), *sizes, *array.shape[1 + len(sizes) :]))
    grown[tuple(map(slice, array.shape))] = array
    return grown
