"""The choices that a search makes, and the recipe that each set of them stands for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from neurotab.network.recipe import Recipe

Choices = Mapping[str, Any]

# Changing one of these compiles a new program, which takes as long as several trials.
SHAPE = (
    "start",
    "embedding",
    "layers",
    "width",
    "activation",
    "dropout",
    "optimiser",
    "loss",
    "batch_size",
)
# The trials of a pack step together, so they also share their length.
OF_PACK = (*SHAPE, "epochs")

_OPTIONS: dict[str, tuple[Any, ...]] = {
    "embedding": (True, False),
    "layers": (0, 1, 2, 3, 4),
    "width": (16, 32, 64, 128, 256),
    "activation": ("relu", "silu", "elu", "leaky_relu", "prelu", "tanh"),
    "dropout": (False, True),
    "optimiser": ("muon", "adam", "adamax", "rmsprop", "momentum"),
    "batch_size": ("auto", 32, 64, 128, 256, 512),
    "epochs": (0.5, 1.0, 2.0, 4.0),  # times the starting recipe's
    "initialiser": ("lecun_normal", "he_normal", "he_uniform", "glorot_normal", "glorot_uniform"),
}
# Drawn evenly on a logarithmic scale.
_RANGES = {
    "learning_rate": (0.001, 0.06),
    "muon_rate": (0.005, 0.2),
    "gate_rate": (0.005, 0.3),
    "weight_decay": (0.01, 3.0),
    "sparsity": (0.003, 1.0),
    "dropout_share": (0.03, 0.5),
    "frequency": (0.03, 3.0),
}
# What makes a step of each optimiser about as long as Adam's, so that they can share a range.
_RATE_FACTORS = {"rmsprop": 0.3, "momentum": 3.0, "sgd": 10.0}


@dataclass(frozen=True)
class Space:
    """Variations on some starting recipes."""

    starts: Sequence[Recipe]
    losses: Sequence[str]  # those that suit the target, the usual one first

    @cached_property
    def distributions(self) -> dict[str, BaseDistribution]:
        """Each choice's values, among which are those of the starting recipes."""
        own = [self.choices_of(start) for start in range(len(self.starts))]
        options = {"start": (), "loss": self.losses} | _OPTIONS
        listed = {
            name: CategoricalDistribution([*dict.fromkeys([*values, *(c[name] for c in own)])])
            for name, values in options.items()
        }
        ranged = {name: FloatDistribution(*ends, log=True) for name, ends in _RANGES.items()}
        return {**listed, **ranged}

    def choices_of(self, start: int) -> Choices:
        """The choices that come nearest to a starting recipe."""
        recipe = self.starts[start]
        optimiser, training, layers = recipe.optimiser, recipe.training, recipe.layers
        dropout = max((layer.dropout for layer in layers), default=0.0)
        factor = _RATE_FACTORS.get(optimiser.name, 1.0)
        amounts = {
            "learning_rate": optimiser.rate / factor,
            "muon_rate": optimiser.muon_rate,
            "gate_rate": (optimiser.gate_rate or optimiser.rate) / factor,
            "weight_decay": optimiser.weight_decay,
            "sparsity": optimiser.sparsity,
            "dropout_share": dropout or 0.1,
            "frequency": recipe.embedding.frequency if recipe.embedding else 0.3,
        }
        return {
            "start": start,
            "embedding": recipe.embedding is not None,
            "layers": len(layers),
            "width": layers[0].units if layers else 64,
            "activation": layers[0].activation if layers else "relu",
            "initialiser": layers[0].initialiser if layers else "lecun_normal",
            "dropout": dropout > 0,
            "optimiser": optimiser.name,
            "loss": self.losses[0] if training.loss == "auto" else training.loss,
            "batch_size": training.batch_size,
            "epochs": 1.0,
        } | {name: min(max(amounts[name], low), high) for name, (low, high) in _RANGES.items()}

    def recipe(self, choices: Choices) -> Recipe:
        """A starting recipe, changed as `choices` say."""
        start = self.starts[choices["start"]]
        keys, own = start.model_dump(), self.choices_of(choices["start"])
        widths = [choices["width"]] * choices["layers"]
        if all(choices[name] == own[name] for name in ("width", "layers")):
            widths = [layer.units for layer in start.layers]
        layer = {name: choices[name] for name in ("activation", "initialiser")}
        layer["dropout"] = _tidy(choices["dropout_share"]) if choices["dropout"] else 0.0
        factor = _RATE_FACTORS.get(choices["optimiser"], 1.0)

        keys["description"] = f"A variation on {start.name}, found by tune."
        keys["layers"] = [{"units": units, **layer} for units in widths]
        keys["optimiser"] |= {
            "name": choices["optimiser"],
            **{name: _tidy(choices[name] * factor) for name in ("learning_rate", "gate_rate")},
            **{name: _tidy(choices[name]) for name in ("muon_rate", "weight_decay", "sparsity")},
        }
        keys["training"] |= {
            "loss": choices["loss"],
            "batch_size": choices["batch_size"],
            "epochs": start.training.epochs * choices["epochs"],
            "metrics": None,
        }
        if choices["embedding"] and start.embedding:
            keys["embedding"]["frequency"] = _tidy(choices["frequency"])
        else:
            keys["embedding"] = None
        return Recipe(**keys)

    def in_effect(self, choices: Choices) -> set[str]:
        """The choices that make a difference to this design."""
        embedding = self.starts[choices["start"]].embedding if choices["embedding"] else None
        has_layers = choices["layers"] > 0
        applies = {
            **dict.fromkeys(("width", "activation", "initialiser", "dropout"), has_layers),
            **dict.fromkeys(("gate_rate", "sparsity"), embedding is not None),
            "muon_rate": has_layers and choices["optimiser"] == "muon",
            "dropout_share": has_layers and choices["dropout"],
            "frequency": embedding is not None and embedding.waves > 0,
        }
        return {name for name in choices if applies.get(name, True)}


def _tidy(amount: float) -> float:
    """Two digits: more would only clutter a file that people edit."""
    return float(f"{amount:.2g}")
