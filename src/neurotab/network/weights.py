"""A network's weights, as `forward` takes them and a pack saves them.

The shapes given are one member's. In a pack, every array has a leading `member` axis too.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from neurotab.base.arrays import Array, Ints, Tensor


class Tree:
    """A dataclass whose fields are arrays, other trees or tuples of those.

    A field that may be None has that as its default.
    """

    def map(self, function: Callable[..., Array], *others: Self) -> Self:
        """The same tree, with `function` of each array and of its counterparts in `others`."""
        mapped: Self = _map(function, self, others)
        return mapped

    def arrays(self) -> list[Array]:
        """Every array, in the order of the fields."""
        return _arrays(vars(self).values())

    def select(self, members: int | slice) -> Self:
        """Some members of a pack. A whole number picks one, and drops the `member` axis."""
        return self.map(lambda array: array[members])

    def astype(self, dtype: DTypeLike) -> Self:
        """A copy with numbers of another type."""
        return self.map(lambda array: array.astype(dtype))

    @property
    def size(self) -> int:
        """How many numbers the arrays hold in all."""
        return sum(array.size for array in self.arrays())


def _map(function: Callable[..., Array], node: Any, others: Sequence[Any]) -> Any:
    # `others and` spares the usual case a loop: a tiny network is mapped at every epoch.
    if isinstance(node, Tree):
        fields = {
            name: _map(function, child, others and [getattr(other, name) for other in others])
            for name, child in vars(node).items()
            if child is not None
        }
        return type(node)(**fields)
    if isinstance(node, tuple):
        return tuple(
            _map(function, child, rest) for child, *rest in zip(node, *others, strict=True)
        )
    return function(node, *others)


def _arrays(children: Iterable[Any]) -> list[Array]:
    arrays = []
    for child in children:
        if isinstance(child, Tree):
            arrays += child.arrays()
        elif isinstance(child, tuple):
            arrays += _arrays(child)
        elif child is not None:
            arrays.append(child)
    return arrays


@dataclass(frozen=True, eq=False)
class Dense(Tree):
    """A hidden layer, or the output layer."""

    kernel: Tensor  # (fan_in, unit)
    bias: Tensor  # (unit,)
    slope: Tensor | None = None  # (unit,), below zero, where the activation is PReLU

    @property
    def fan_in(self) -> int:
        """The number of values that come in."""
        return int(self.kernel.shape[-2])

    @property
    def units(self) -> int:
        """The number of values that go out."""
        return int(self.kernel.shape[-1])


@dataclass(frozen=True, eq=False)
class RampBasis(Tree):
    """Where the ramps lie. Each follows one number from `floor` up to `floor + 1`."""

    slopes: Tensor  # (number, ramp), zero but for the ramp's own number
    offsets: Tensor  # (ramp,)
    floor: Tensor  # (ramp,), which gives the ramp a mean of zero

    @property
    def count(self) -> int:
        """The number of ramps."""
        return int(self.floor.shape[-1])


@dataclass(frozen=True, eq=False)
class Ramps(Tree):
    """A piecewise linear embedding of the numbers (Gorishniy et al., 2022)."""

    basis: RampBasis
    kernel: Tensor  # (ramp, unit), into the first layer


@dataclass(frozen=True, eq=False)
class Waves(Tree):
    """A periodic embedding of the numbers (Gorishniy et al., 2022)."""

    frequencies: Tensor  # (number, wave), in turns; zero but for the wave's own number
    phases: Tensor  # (wave,), in turns
    kernel: Tensor  # (wave, unit), into the first layer

    @property
    def count(self) -> int:
        """The number of waves."""
        return int(self.phases.shape[-1])


@dataclass(frozen=True, eq=False, kw_only=True)
class Monotone(Tree):
    """A layer whose outputs never fall as the constrained inputs rise, and their only way in."""

    ramps: Ramps  # of the constrained inputs. Its kernel is never negative.
    # (unit,): 1 where a unit takes the lesser of itself and its mirror image in the layer, and -1
    # where it takes the greater
    order: Tensor | None = None
    # (unit,) the ends at which each unit is clipped, which make it straight, convex or concave
    low: Tensor
    high: Tensor
    kernel: Tensor  # (unit, output), never negative

    @property
    def inputs(self) -> int:
        """The number of constrained inputs."""
        return int(self.ramps.basis.slopes.shape[-2])

    @property
    def units(self) -> int:
        """The number of units."""
        return int(self.kernel.shape[-2])


@dataclass(frozen=True, eq=False, kw_only=True)
class Weights(Tree):
    """A whole network. The numbers that ramps and waves read are the first of its inputs."""

    layers: tuple[Dense, ...]  # the hidden ones, then the output
    picker: Tensor | None = None  # (number, embedded number), where only some are embedded
    ramps: Ramps | None = None
    waves: Waves | None = None
    skip: Tensor | None = None  # (input, output)
    # With this, all of the above see only the free inputs, and the last layer gives a shift and a
    # gain for each monotone unit after the outputs.
    monotone: Monotone | None = None

    @property
    def widest(self) -> int:
        """The most values that one member computes for one row at any stage."""
        return max(int(array.shape[-1]) for array in self.arrays())

    def embedded_inputs(self) -> list[Ints]:
        """For each of `forward.embeddings`, the input that each ([member,] feature) reads."""
        matrices = [self.ramps.basis.slopes] if self.ramps else []
        matrices += [self.waves.frequencies] if self.waves else []
        numbers = [np.abs(matrix).argmax(axis=-2) for matrix in matrices]
        if self.picker is None:
            return numbers
        picked = np.abs(self.picker).argmax(axis=-2)
        return [np.take_along_axis(picked, own, axis=-1) for own in numbers]
