"""Turn a table into a neural network that people can trust and use.

    model = neurotab.train("customers.csv", target="Exited")
    model.evaluation                      # scores on rows that it did not train on
    model.predict("new_customers.csv")    # also a frame, a dict or a list of dicts
    model.save("churn.ntab")
    model = neurotab.load("churn.ntab")

A mistake in the input or the options raises a `NeurotabError`. Only training imports JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from neurotab.api.comparing import compare
    from neurotab.api.model import Model, load
    from neurotab.api.results import Scores
    from neurotab.api.retraining import RetrainedModel, retrain
    from neurotab.api.verbs import TunedModel, train, tune
    from neurotab.base.errors import (
        ClusterError,
        DataWarning,
        MissingExtraError,
        ModelFileError,
        NeurotabError,
        OptionError,
        OutputError,
        RecipeError,
        TableError,
        TrainingError,
        WorseModelError,
    )
    from neurotab.features.preparation import ColumnSteps, Preparation
    from neurotab.network.library import load_recipe
    from neurotab.network.recipe import Embedding, Layer, Optimiser, Output, Recipe, Training

__all__ = [
    "ClusterError",
    "ColumnSteps",
    "DataWarning",
    "Embedding",
    "Layer",
    "MissingExtraError",
    "Model",
    "ModelFileError",
    "NeurotabError",
    "Optimiser",
    "OptionError",
    "Output",
    "OutputError",
    "Preparation",
    "Recipe",
    "RecipeError",
    "RetrainedModel",
    "Scores",
    "TableError",
    "Training",
    "TrainingError",
    "TunedModel",
    "WorseModelError",
    "compare",
    "load",
    "load_recipe",
    "retrain",
    "train",
    "tune",
]

# Each name is imported on first use, so that `import neurotab` and `neurotab --help` are instant.
_HOMES = {
    "base.errors": [name for name in __all__ if name.endswith(("Error", "Warning"))],
    "features.preparation": ["ColumnSteps", "Preparation"],
    "api.comparing": ["compare"],
    "api.model": ["Model", "load"],
    "api.results": ["Scores"],
    "api.retraining": ["RetrainedModel", "retrain"],
    "api.verbs": ["TunedModel", "train", "tune"],
    "network.library": ["load_recipe"],
    "network.recipe": ["Embedding", "Layer", "Optimiser", "Output", "Recipe", "Training"],
}

if not TYPE_CHECKING:  # Type checkers would accept any misspelt name.

    def __getattr__(name):
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        for module, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})

else:
    __version__: str
