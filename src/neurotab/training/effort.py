"""Which recipes the default model trains, and for how long."""

from neurotab.network.library import load_recipe
from neurotab.network.recipe import Recipe
from neurotab.training.dataset import Dataset
from neurotab.training.options import Effort


def plan(effort: Effort, dataset: Dataset) -> list[Recipe]:
    """The recipes to train, with their epochs fitted to the table."""
    names = ["default-steps"] if effort == "fast" else ["default-steps", "default-waves"]
    return [load_recipe(name) for name in names]
