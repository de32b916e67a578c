"""What the engine is asked to do, and what it gives back. Picklable, and free of JAX."""

from dataclasses import dataclass
from typing import Literal

from neurotab.base.arrays import Floats
from neurotab.features.encoder import CrossEncoder
from neurotab.features.rows import Rows, RowSource
from neurotab.network.head import Head
from neurotab.network.pack import Pack
from neurotab.network.recipe import Recipe

Device = Literal["auto", "cpu", "gpu"]


@dataclass(frozen=True, kw_only=True)
class Run:
    """One recipe, trained once for each fold in `held_out`, on the rows of all other folds."""

    recipe: Recipe
    held_out: tuple[int, ...]
    seed: int


@dataclass(frozen=True, kw_only=True)
class Job:
    """Runs that train side by side in one program.

    Their recipes have the same `job_key`: they differ only in rates, decays, dropout shares,
    initialisers and the like.
    """

    runs: tuple[Run, ...]
    source: RowSource
    scored: Rows  # all of `source`, or a sample: where members are validated
    encoder: CrossEncoder
    head: Head
    device: Device = "auto"
    batch_size: int | None = None  # what "auto" means, if not what suits so many rows
    recurring: float = 0.0  # the share of new rows expected to be copies of training rows
    spreads: bool = False  # a thread for each member, for a machine with cores to spare


@dataclass(frozen=True, kw_only=True)
class Result:
    """The outcome of one run."""

    pack: Pack
    # Each member at the checkpoint that the *other* members chose, as its own choice would flatter.
    tested: Pack
    held_out: Floats  # (scored row, output) from the tested member that held the row out, or NaN
    failure: str | None = None  # what went wrong and what to change, where the run diverged


def job_key(recipe: Recipe) -> str:
    """Equal for recipes that can share a job."""
    optimiser, embedding = recipe.optimiser, recipe.embedding
    return repr(
        (
            recipe.inputs,
            embedding and (embedding.ramps, embedding.waves, embedding.steps),
            [(x.units, x.activation, x.slope, x.dropout > 0) for x in recipe.layers],
            recipe.output.skip,
            (optimiser.name, optimiser.clip_norm is None, optimiser.clip_value is None),
            optimiser.weight_averaging > 0,
            recipe.training,
        )
    )
