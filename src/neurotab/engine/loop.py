"""Running a job: Python hands the program one chunk at a time, and watches the checkpoints."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import psutil

from neurotab.base.arrays import Floats
from neurotab.base.errors import OptionError, RecipeError
from neurotab.engine import setup
from neurotab.engine.feed import Block, Feed
from neurotab.engine.job import Device, Job, Result
from neurotab.engine.monitor import Monitor
from neurotab.engine.program import Batches, Data, program_for, split_joined
from neurotab.network.start import FROZEN, Member, count_values, start_members

# A table that encodes to more than this is encoded again on every pass, a block at a time.
_RESIDENT_BYTES = 300_000_000
_MOST_CHECKPOINTS = 1000
# The sample from which ramps and steps are placed.
_START_ROWS, _START_CELLS = 12_000, 4_000_000


def find_device(device: Device) -> Any:
    """The JAX device that `--device` names."""
    try:
        return jax.devices(None if device == "auto" else device)[0]
    except RuntimeError:
        raise OptionError(
            "JAX sees no GPU. Install neurotab's 'cuda' extra (in a clone: pip install "
            '".[cuda]") and check the driver, or use --device auto.'
        ) from None


def run_job(job: Job, on_progress: Callable[[float], None] | None = None) -> list[Result]:
    """Train every run. `on_progress` gets the share done, and may raise to stop the job."""
    device, recipe = find_device(job.device), job.runs[0].recipe
    recipes = [run.recipe for run in job.runs for _ in run.held_out]
    feed = Feed(job, [fold for run in job.runs for fold in run.held_out])
    _check_memory(job, feed, len(recipes))
    generators = [
        np.random.default_rng([run.seed, index])
        for run in job.runs
        for index in range(len(run.held_out))
    ]
    weights = _start(job, feed, generators)
    frozen = {name: weights.pop(name) for name in FROZEN & weights.keys()}
    structure = setup.build_structure(
        recipe, job.head, weights, feed.batch_size, device.platform == "cpu"
    )
    seeds = np.array([rng.integers(2**31) for rng in generators], np.int32)
    settings = setup.build_settings(structure, recipes, list(weights))
    state, *fixed = jax.device_put(
        (setup.build_state(structure, weights), frozen, settings, seeds), device
    )

    resident: dict[int, tuple[Block, Data]] = {}

    def load(chunk: int) -> tuple[Block, Batches, Data]:
        index = chunk % feed.blocks
        if index not in resident:
            if feed.bytes > _RESIDENT_BYTES:
                resident.clear()
            block = feed.block(index)
            data = Data(block.inputs, block.labels, job.head.constants)
            resident[index] = block, jax.device_put(data, device)
        block, data = resident[index]
        numbers = np.arange(1, feed.steps + 1, dtype=np.float32) + chunk * feed.steps
        paces = [setup.pace(own.optimiser, numbers, feed.chunks * feed.steps) for own in recipes]
        rows = feed.shuffle(block, generators)
        return block, Batches(rows, np.stack(paces), np.tile(numbers, (len(recipes), 1))), data

    block, batches, data = load(0)
    train_chunk = program_for(structure, device).compile(state, *fixed, batches, data)
    state, outputs = train_chunk(state, *fixed, batches, data)

    monitors = [Monitor(job, run) for run in job.runs]
    ends = np.cumsum([len(run.held_out) for run in job.runs])
    members = [slice(end - len(run.held_out), end) for run, end in zip(job.runs, ends, strict=True)]
    count = recipe.training.checkpoints or min(math.ceil(recipe.training.epochs), _MOST_CHECKPOINTS)
    checkpoints = {math.ceil(feed.chunks * (index + 1) / count) for index in range(count)}
    for done in range(1, feed.chunks + 1):
        # The next chunk is prepared, and later this one is judged, while the device works.
        upcoming = load(done) if done < feed.chunks else None
        outputs.block_until_ready()
        if done in checkpoints:
            weights = (
                split_joined(structure, {k: np.array(w) for k, w in state.weights.items()}) | frozen
            )
            seen = np.asarray(outputs).reshape(len(recipes), -1, job.head.outputs)
            labels = np.take(block.labels, batches.rows.reshape(len(recipes), -1), axis=0)
        if upcoming:
            block, batches, data = upcoming
            state, outputs = train_chunk(state, *fixed, batches, data)
        for monitor, own in zip(monitors, members, strict=True) if done in checkpoints else ():
            if not monitor.finished:
                own_weights = {name: weight[own] for name, weight in weights.items()}
                monitor.record(done / feed.blocks, own_weights, seen[own], labels[own])
        if on_progress:
            on_progress(done / feed.chunks)
        if all(monitor.finished for monitor in monitors):
            break
    return [monitor.result() for monitor in monitors]


def _start(job: Job, feed: Feed, generators: Sequence[np.random.Generator]) -> dict[str, Floats]:
    """Every member's starting weights: (member, ...)."""
    encoder = job.encoder.encoder
    most_rows = min(_START_ROWS, max(1000, _START_CELLS // encoder.width))
    sample = job.scored.block(0, math.ceil(len(job.scored) / most_rows))
    targets = job.head.scale(sample.truth).reshape(len(sample), -1)
    if job.head.link == "softmax" and sample.truth.ndim == 1:
        targets = (targets == np.arange(job.head.outputs)).astype(np.float32)
    folds = [(run.recipe, fold) for run in job.runs for fold in run.held_out]
    members = [
        Member(recipe, sample.folds != fold, inputs, rng)
        for (recipe, fold), inputs, rng in zip(folds, feed.encode(sample), generators, strict=True)
    ]
    return start_members(members, targets, numbers=encoder.embeddable, head=job.head)


def _check_memory(job: Job, feed: Feed, members: int) -> None:
    recipe, encoder = job.runs[0].recipe, job.encoder.encoder
    parameters, units = count_values(recipe, encoder.width, encoder.embeddable, job.head.outputs)
    # Weights, gradients, two moments, kept checkpoints and their copies; activations both ways.
    needed = 4 * members * (10 * parameters + 3 * units * max(feed.batch_size, 512))
    memory = psutil.virtual_memory().total
    if needed > 0.8 * memory:
        raise RecipeError(
            f"The network {recipe.name!r} has {parameters:,} parameters, and with batches of "
            f"{feed.batch_size:,} rows needs about {needed / 1e9:,.0f} GB of memory. This machine has "
            f"{memory / 1e9:,.0f} GB. Use fewer units or a smaller batch_size."
        )
