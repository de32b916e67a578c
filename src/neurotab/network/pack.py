"""A trained pack: one recipe's members, stacked on a leading axis, and how their training went."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from neurotab.base.arrays import Array, Floats, Namespace
from neurotab.network.forward import forward
from neurotab.network.head import Head
from neurotab.network.recipe import Recipe
from neurotab.network.weights import Weights

# Elements in the widest intermediate array of one NumPy pass, so that it stays in a core's cache.
_CACHED_ELEMENTS = 100_000


@dataclass(frozen=True, kw_only=True)
class History:
    """Loss and metrics at each checkpoint, averaged over members.

    As in Keras, a training figure is the average over the batches of an epoch, while the weights
    still moved. `validation` is empty where no rows were kept for it.
    """

    epochs: tuple[float, ...] = ()
    training: dict[str, tuple[float, ...]] = field(default_factory=dict)
    validation: dict[str, tuple[float, ...]] = field(default_factory=dict)
    kept_epoch: float = 0.0


@dataclass(frozen=True, kw_only=True)
class LayerSummary:
    """One line of a network's description."""

    name: str
    units: int
    activation: str
    parameters: int  # trained, per member


@dataclass(frozen=True, kw_only=True)
class Pack:
    """Networks of one shape whose outputs are averaged."""

    recipe: Recipe
    head: Head
    weights: Weights  # with a leading `member` axis
    history: History = field(default_factory=History)

    @cached_property
    def members(self) -> int:
        """The number of networks."""
        return len(self.weights.layers[0].bias)

    def member(self, index: int) -> "Pack":
        """A pack of just one of the networks."""
        return replace(self, weights=self.weights.select(slice(index, index + 1)))

    def predict(self, xp: Namespace, inputs: Array) -> Array:
        """(row, input) -> (row, output): the members' average logits, or scaled number."""
        weights, members = self._operands, self.members
        if xp is not np:
            weights = weights.map(xp.asarray)
        decoded = self.head.decode(xp, forward(xp, self.recipe.layers, weights, inputs))
        return decoded if members == 1 else xp.sum(decoded, axis=0) / members

    @cached_property
    def _operands(self) -> Weights:
        """A lone member sheds its axis, which makes each operation on one row cheaper."""
        return self.weights.select(0) if self.members == 1 else self.weights

    def predict_many(self, inputs: Floats) -> Floats:
        """`predict` in NumPy, a cacheful of rows at a time."""
        step = self.rows_at_once
        if len(inputs) <= step:
            whole: Floats = self.predict(np, inputs)
            return whole
        starts = range(0, len(inputs), step)
        return np.concatenate([self.predict(np, inputs[start : start + step]) for start in starts])

    @cached_property
    def rows_at_once(self) -> int:
        """How many rows to pass through the networks together."""
        return max(128, _CACHED_ELEMENTS // (self.members * self.weights.widest))

    @property
    def cost(self) -> int:
        """Multiplications to score one row."""
        return self.weights.size

    def layers(self) -> list[LayerSummary]:
        """The layers from inputs to output, with the parameter counts that Keras would show."""
        weights = self.weights.select(0)
        inputs = weights.layers[0].fan_in
        # Gates are multiplied into the first matrix after training, and so are not counted.
        lines = [LayerSummary(name="inputs", units=inputs, activation="", parameters=0)]
        counts = [dense.size for dense in weights.layers]
        if ramps := weights.ramps:
            units = ramps.basis.count
            lines.append(LayerSummary(name="ramps", units=units, activation="", parameters=0))
            counts[0] += ramps.kernel.size
        if waves := weights.waves:
            units = waves.count  # each with a frequency and a phase
            lines.append(
                LayerSummary(name="waves", units=units, activation="", parameters=2 * units)
            )
            counts[0] += waves.kernel.size
        if weights.skip is not None:
            counts[-1] += weights.skip.size
        link = {"identity": "linear", "log": "exponential", "bins": "softmax"}
        named: list[tuple[str, str]] = [
            (f"hidden {number}", layer.activation)
            for number, layer in enumerate(self.recipe.layers, 1)
        ]
        named.append(("output", link.get(self.head.link, self.head.link)))
        return lines + [
            LayerSummary(name=name, units=dense.units, activation=activation, parameters=count)
            for (name, activation), dense, count in zip(named, weights.layers, counts, strict=True)
        ]
