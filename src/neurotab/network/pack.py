"""A trained pack: one recipe's members, stacked on a leading axis, and how their training went."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from neurotab.base.arrays import Array, Floats, Namespace
from neurotab.network.forward import forward
from neurotab.network.head import Head
from neurotab.network.recipe import Recipe
from neurotab.network.weights import Weights

# Elements in the widest intermediate array of one NumPy pass. More would leave the cache, and with
# fewer, threads would spend their time handing each other the GIL.
_CACHED_ELEMENTS = 400_000
_STEADY_STEPS = 2.0**20  # to a logit, or to a deviation of the target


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
        weights = self.operands
        if xp is not np:
            weights = weights.map(xp.asarray)
        if weights.monotone:
            inputs = xp.astype(inputs, xp.float64)
        return self.average(xp, forward(xp, self.recipe.layers, weights, inputs))

    def average(self, xp: Namespace, outputs: Array) -> Array:
        """([member,] row, output) from the networks -> what `predict` gives."""
        decoded, members = self.head.decode(xp, outputs), self.members
        mean = decoded if members == 1 else xp.sum(decoded, axis=0) / members
        if self.weights.monotone:
            # A product's last digits vary with the row's place in its batch, which could turn a
            # level stretch into a fall. In float64 they lie far below those that are kept here.
            return xp.astype(xp.round(mean * _STEADY_STEPS) / _STEADY_STEPS, xp.float32)
        return mean

    @cached_property
    def operands(self) -> Weights:
        """A lone member sheds its axis, which makes each operation on one row cheaper."""
        weights = self.weights.astype(np.float64) if self.weights.monotone else self.weights
        return weights.select(0) if self.members == 1 else weights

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
        monotone = weights.monotone
        inputs = weights.layers[0].fan_in + (monotone.inputs if monotone else 0)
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
        link = {
            "identity": "linear",
            "log": "exponential",
            "bins": "softmax",
            "thresholds": "sigmoid",
        }
        named: list[tuple[str, str]] = [
            (f"hidden {number}", layer.activation)
            for number, layer in enumerate(self.recipe.layers, 1)
        ]
        sizes = [dense.units for dense in weights.layers]
        if monotone:
            # The last dense layer also gives the units their shifts and gains.
            of_outputs = counts[-1] * self.head.outputs // sizes[-1]
            own = counts[-1] - of_outputs + monotone.ramps.kernel.size
            counts[-1:] = own, of_outputs + monotone.kernel.size
            sizes[-1:] = monotone.units, self.head.outputs
            named.append(("monotone", "clip"))
        named.append(("output", link.get(self.head.link, self.head.link)))
        return lines + [
            LayerSummary(name=name, units=size, activation=activation, parameters=count)
            for (name, activation), size, count in zip(named, sizes, counts, strict=True)
        ]
