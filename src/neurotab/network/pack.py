"""A trained pack: one recipe's members, stacked on a leading axis, and how their training went."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from neurotab.base.arrays import Array, Floats, Namespace, Tensor
from neurotab.network.forward import forward
from neurotab.network.head import Head
from neurotab.network.recipe import Recipe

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
    weights: dict[str, Tensor]  # each (member, ...), as `forward` takes them
    history: History = field(default_factory=History)

    @cached_property
    def members(self) -> int:
        """The number of networks."""
        return len(self.weights["bias0"])

    def member(self, index: int) -> "Pack":
        """A pack of just one of the networks."""
        return replace(self, weights={k: w[index : index + 1] for k, w in self.weights.items()})

    def predict(self, xp: Namespace, inputs: Array) -> Array:
        """(row, input) -> (row, output): the members' average logits, or scaled number."""
        weights, members = self._operands, self.members
        if xp is not np:
            weights = {name: xp.asarray(weight) for name, weight in weights.items()}
        decoded = self.head.decode(xp, forward(xp, self.recipe.layers, weights, inputs))
        return decoded if members == 1 else xp.sum(decoded, axis=0) / members

    @cached_property
    def _operands(self) -> dict[str, Tensor]:
        """A lone member sheds its axis, which makes each operation on one row cheaper."""
        return {k: w[0] for k, w in self.weights.items()} if self.members == 1 else self.weights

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
        widest = max(w.shape[-1] for w in self.weights.values())
        return max(128, _CACHED_ELEMENTS // (self.members * widest))

    @property
    def cost(self) -> int:
        """Multiplications to score one row."""
        return sum(weight.size for weight in self.weights.values())

    def layers(self) -> list[LayerSummary]:
        """The layers from inputs to output, with the parameter counts that Keras would show."""
        size = {name: weight[0].size for name, weight in self.weights.items()}
        inputs = self.weights["kernel0"].shape[-2]
        # Gates are multiplied into the first matrix after training, and so are not counted.
        lines = [LayerSummary(name="inputs", units=inputs, activation="", parameters=0)]
        for name, bias, each in (("ramps", "bias_ramp", 0), ("waves", "bias_wave", 2)):
            if units := size.get(bias, 0):
                lines.append(
                    LayerSummary(name=name, units=units, activation="", parameters=each * units)
                )
        last = len(self.recipe.layers)
        link = {"identity": "linear", "log": "exponential", "bins": "softmax"}
        activations = [layer.activation for layer in self.recipe.layers]
        for index, activation in enumerate(
            [*activations, link.get(self.head.link, self.head.link)]
        ):
            names = [f"kernel{index}", f"bias{index}", f"slope{index}"]
            names += ["ramps", "waves"] * (index == 0) + ["skip"] * (index == last)
            lines.append(
                LayerSummary(
                    name="output" if index == last else f"hidden {index + 1}",
                    units=size[f"bias{index}"],
                    activation=activation,
                    parameters=sum(size.get(name, 0) for name in names),
                )
            )
        return lines
