"""Which recipes the default model trains, and how each is fitted to the table's size."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neurotab.engine.feed import auto_batch_size
from neurotab.features.scaling import skewness
from neurotab.network.library import load_recipe
from neurotab.network.pack import Pack
from neurotab.network.recipe import Embedding, Loss, Recipe
from neurotab.training.dataset import FOLDS, Dataset
from neurotab.training.options import Effort, Options


class _Budget(NamedTuple):
    recipes: tuple[str, ...]
    for_small_tables: tuple[str, ...] = ()  # where noise is the limit, and a recipe costs little
    for_large_tables: tuple[str, ...] = ()  # which have the rows to show fine detail
    share: float = 1.0  # of each recipe's epochs


# Compiling a shape of network costs as much as training it on 10,000 rows, so these have only two.
_NORMAL = ("default-sparse", "default-sharp", "default-smooth")
_FOR_SMALL_TABLES = ("default-gentle", "default-mixed")
_FOR_LARGE_TABLES = ("default-wavy",)
_BUDGETS: dict[Effort, _Budget] = {
    "fast": _Budget(("default-quick",), ("default-sparse",), share=0.6),
    "normal": _Budget(_NORMAL, _FOR_SMALL_TABLES, _FOR_LARGE_TABLES),
    "best": _Budget((*_NORMAL, *_FOR_LARGE_TABLES, "best-rules"), _FOR_SMALL_TABLES),
}
# A log's rows are few subjects seen many times, and their outcomes are mostly chance. What
# matters is how counts and gaps compare, which logarithms turn into differences.
_FOR_ANY_LOG = ("log-plain", "log-sharp")
_FOR_LOGS: dict[Effort, _Budget] = {
    "fast": _Budget(("log-plain",), share=0.5),
    "normal": _Budget(_FOR_ANY_LOG, share=0.5),
    "best": _Budget(
        (*_FOR_ANY_LOG, "log-smooth", "default-sharp", "default-wavy", "best-cautious"), share=0.7
    ),
}
_FOR_CLEAN_TABLES = ("best-sharp", "best-wavy")
_FOR_NOISY_TABLES = ("best-brief", "best-cautious")
_FOR_SMALL_NOISY_TABLES = ("best-blended",)
_STILL_LEARNING = 0.7  # the average share of their epochs at which packs were at their best
SMALL_ROWS = 5000
_TO_COOL_DOWN = 1.3  # A run that ends at a low rate needs more epochs than one cut short.
# (rows, power): past each size, the epochs fall as one more power of the rows. A recipe of 20
# epochs makes 12 passes over 40,000 rows, 2.4 over a million, and 0.7 over ten million.
_FALLS_OF_EPOCHS = ((8000, 0.3), (64_000, 0.25))
# The recipes' rates suit runs between these numbers of steps.
_FEWEST_STEPS, _MOST_STEPS = 150, 1200
_LONG_TAIL = 0.5
_FREE_LAYERS = 2
_EMBEDDED_IN_FULL, _LEAST_EMBEDDED = 20, 0.375


def refits(options: Options, rows: int) -> bool:
    """Say whether the blend's recipes train again on all rows, with no fold held out.

    On a small table, more folds do better, as the checkpoint at which to stop is less sure.
    """
    return options.effort == "best" and options.per is None and rows > SMALL_ROWS


def fold_count(options: Options, rows: int) -> int:
    """With twice the folds, each network sees nine tenths of the rows instead of four fifths."""
    return 2 * FOLDS if options.effort == "best" and not refits(options, rows) else FOLDS


def for_all_rows(pack: Pack) -> Recipe:
    """The pack's recipe, to stop about where its folds were at their best."""
    training = pack.recipe.training
    epochs = min(training.epochs, _TO_COOL_DOWN * pack.history.kept_epoch)
    blind = {"epochs": _rounded(epochs), "keep": "last", "patience": None, "checkpoints": 1}
    return pack.recipe.model_copy(update={"training": training.model_copy(update=blind)})


def plan(effort: Effort, dataset: Dataset) -> list[Recipe]:
    """The recipes to train, with epochs, rates and loss fitted to the table."""
    budget = (_FOR_LOGS if dataset.pools_days else _BUDGETS)[effort]
    is_small = len(dataset.source) <= SMALL_ROWS
    names = budget.recipes + (budget.for_small_tables if is_small else budget.for_large_tables)
    return [fit_to_table(dataset, load_recipe(name), budget.share) for name in names]


def second_round(dataset: Dataset, first: Sequence[Pack]) -> list[Recipe]:
    """What `best` trains next: larger networks if the first were still learning at their end."""
    if dataset.pools_days:
        return []
    learning = np.mean([pack.history.kept_epoch / pack.recipe.training.epochs for pack in first])
    noisy = _FOR_NOISY_TABLES + _FOR_SMALL_NOISY_TABLES * (len(dataset.source) <= SMALL_ROWS)
    names = _FOR_CLEAN_TABLES if learning > _STILL_LEARNING else noisy
    return [fit_to_table(dataset, load_recipe(name)) for name in names]


def _share_of_epochs(rows: int) -> float:
    """How much of a recipe's epochs a table of this size needs."""
    return math.prod(min(1.0, (size / rows) ** power) for size, power in _FALLS_OF_EPOCHS)


def fit_to_table(dataset: Dataset, recipe: Recipe, share: float = 1.0) -> Recipe:
    """The recipe with its epochs, rates and loss for this table, and `share` of those epochs."""
    rows = len(dataset.source)
    steps_per_epoch = math.ceil(0.8 * rows / auto_batch_size(rows))
    epochs = recipe.training.epochs * share * _share_of_epochs(rows)
    epochs = _rounded(max(epochs, _FEWEST_STEPS / steps_per_epoch))
    training = {"epochs": epochs, "loss": _loss(dataset, recipe)}
    if patience := recipe.training.patience:
        training["patience"] = math.ceil(patience * epochs / recipe.training.epochs)
    if embedding := recipe.embedding:
        recipe = recipe.model_copy(update={"embedding": _thinned(embedding, dataset)})
    if dataset.schema.constraints:
        # The monotone layer takes the place of a third, and about its time.
        recipe = recipe.model_copy(update={"layers": recipe.layers[:_FREE_LAYERS]})
    return _calm(recipe, epochs * steps_per_epoch).model_copy(
        update={"training": recipe.training.model_copy(update=training)}
    )


def _rounded(epochs: float) -> float:
    return max(round(epochs, 0 if epochs > 5 else 1), 0.1)


def _thinned(embedding: Embedding, dataset: Dataset) -> Embedding:
    """A wide table's numbers share the ramps and waves that a narrow one's would get."""
    numbers = sum(not dataset.schema.variables[place].is_code for place in dataset.inputs)
    share = max(min(1.0, _EMBEDDED_IN_FULL / max(numbers, 1)), _LEAST_EMBEDDED)
    counts = {"ramps": embedding.ramps, "waves": embedding.waves}
    return embedding.model_copy(update={key: round(n * share) for key, n in counts.items()})


def _calm(recipe: Recipe, steps: float) -> Recipe:
    """Lower the rates and penalties for a long run.

    Decay makes a network forget all but its last few hundred steps, which wastes a large table.
    """
    if steps <= _MOST_STEPS:
        return recipe
    optimiser, factor = recipe.optimiser, _MOST_STEPS / steps
    powers = {
        "weight_decay": 0.5,
        "sparsity": 0.5,
        "muon_rate": 0.4,
        "learning_rate": 0.4,
        "gate_rate": 0.4,
    }
    lowered = {
        key: float(f"{value * factor**power:.2g}")
        for key, power in powers.items()
        if (value := getattr(optimiser, key))
    }
    return recipe.model_copy(update={"optimiser": optimiser.model_copy(update=lowered)})


def _loss(dataset: Dataset, recipe: Recipe) -> Loss:
    """For a number, the networks differ in their losses too, which makes their errors differ."""
    if dataset.target.task != "regression":
        return "cross_entropy"
    if recipe.embedding and recipe.embedding.ramps:
        return "binned"
    truth = dataset.sample.rows.truth
    return "poisson" if truth.min() >= 0 and skewness(truth) > _LONG_TAIL else "mse"
