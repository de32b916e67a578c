"""Running a job: Python hands the program one chunk at a time, and watches the checkpoints."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import jax
import numpy as np

from neurotab.base.arrays import Floats, Ints
from neurotab.base.errors import OptionError, RecipeError
from neurotab.base.process import memory_bytes, require_threads
from neurotab.base.sampling import own_random
from neurotab.engine.feed import Feed
from neurotab.engine.job import Device, Job, Result
from neurotab.engine.monitor import Monitor
from neurotab.engine.optimisers import schedule
from neurotab.engine.padding import Padding
from neurotab.engine.program import Batches, Data, Fixed, Structure, program_for
from neurotab.network.head import Head
from neurotab.network.initialisation import Member, count_values, initialise
from neurotab.network.recipe import Recipe, Training
from neurotab.network.trainable import Parameters

# A table that encodes to more than this is encoded again on every pass, a block at a time.
_RESIDENT_BYTES = 300_000_000
_MOST_CHECKPOINTS = 1000
_STEPS_IN_A_CALL = 32  # of a program that tables share
# The sample from which ramps and steps are placed.
_START_ROWS, _START_CELLS = 12_000, 4_000_000


def find_device(device: Device) -> Any:
    """The JAX device that `--device` names."""
    try:
        found = jax.devices(None if device == "auto" else device)[0]
    except RuntimeError:
        raise OptionError(
            "JAX sees no GPU. Install neurotab's 'cuda' extra (in a clone: pip install "
            '".[cuda]") and check the driver, or use --device auto.'
        ) from None
    require_threads("JAX", lambda: _copy_on_threads(found))
    return found


def _copy_on_threads(device: Any) -> None:
    """XLA hands a large copy to its threads. Compiling would wait for them holding the GIL."""
    unaligned = np.zeros(10**6, np.float32)[1:]
    jax.device_put(unaligned, device, may_alias=False).block_until_ready()


def run_job(job: Job, on_progress: Callable[[float], None] | None = None) -> list[Result]:
    """Train every run. `on_progress` gets the share done, and may raise to stop the job."""
    device = find_device(job.device)
    on_cpu = device.platform == "cpu"
    recipes = [run.recipe for run in job.runs for _ in run.held_out]
    feed = Feed(job, [fold for run in job.runs for fold in run.held_out], on_cpu=on_cpu)
    _check_memory(job, feed, len(recipes))
    generators = [
        own_random(run.seed, index) for run in job.runs for index in range(len(run.held_out))
    ]
    initial = _initial_parameters(job, feed, generators)
    seeds = np.array([rng.integers(2**31) for rng in generators], np.int32)
    # A CPU gains nothing from members side by side, and one program serves any number in turn.
    trainer_members = _slices(
        [1] * len(recipes) if feed.is_shared or job.spreads else [len(recipes)]
    )
    trainers = [
        _Trainer(recipes[own], job.head, initial.select(own), seeds[own], feed, device)
        for own in trainer_members
    ]
    monitors = [Monitor(job, run) for run in job.runs]
    run_members = _slices([len(run.held_out) for run in job.runs])
    checkpoints = _checkpoints(recipes[0].training, feed.chunks)
    chunks = _chunks(job, feed, generators, device)

    # JAX runs one thread's calls one after another, so each of several trainers needs its own.
    with ThreadPoolExecutor(len(trainers)) as threads:

        def start(number: int, rows: Ints, data: Data) -> list[Future[None]]:
            pairs = zip(trainers, trainer_members, strict=True)
            if job.spreads:
                return [threads.submit(each.run, number, rows[own], data) for each, own in pairs]
            for trainer, own in pairs:
                trainer.start(number, rows[own], data)
            return []

        upcoming = next(chunks)
        running = start(0, upcoming.rows, upcoming.data)
        for done in range(1, feed.chunks + 1):
            # The next chunk is prepared, and later this one is judged, while the device works.
            current, upcoming = upcoming, next(chunks, upcoming)
            for future in running:
                future.result()
            trainers[-1].wait()
            snapshots = [trainer.snapshot() for trainer in trainers if done in checkpoints]
            if done < feed.chunks:
                running = start(done, upcoming.rows, upcoming.data)
            if snapshots:
                parameters, outputs = _joined(snapshots)
                labels = np.take(current.labels, current.rows.reshape(len(recipes), -1), axis=0)
                for monitor, own in zip(monitors, run_members, strict=True):
                    of_run = parameters.select(own) if len(monitors) > 1 else parameters
                    monitor.record(done / feed.blocks, of_run, outputs[own], labels[own])
            if on_progress:
                on_progress(done / feed.chunks)
            if all(monitor.finished for monitor in monitors):
                break
    return [monitor.result() for monitor in monitors]


class _Trainer:
    """Holds some members' state on the device between chunks, on a leading `member` axis."""

    def __init__(
        self,
        recipes: Sequence[Recipe],
        head: Head,
        initial: Parameters,
        seeds: Ints,
        feed: Feed,
        device: Any,
    ) -> None:
        self._recipes, self._feed, self._frozen = recipes, feed, initial.frozen
        self._padding = Padding.of(initial) if feed.pads_inputs else None
        if self._padding:
            initial = self._padding.pad(initial)
        structure = Structure.of(recipes, head, initial.trainable, feed.batch_size, device)
        self._rule = structure.rule
        state = self._rule.init(initial.trainable, len(recipes))
        fixed = Fixed.of(self._rule, recipes, initial, seeds)
        self._state, self._fixed = jax.device_put((state, fixed), device)
        self._program = program_for(structure, device)
        self._executable: Any = None
        self._outputs: list[Any] = []  # of each call for the last chunk

    def start(self, chunk: int, rows: Ints, data: Data) -> None:
        """Begin chunk number `chunk`, on the batches `rows` (member, step, batch)."""
        steps = self._feed.steps
        numbers = np.arange(1, steps + 1, dtype=np.float32) + chunk * steps
        total = self._feed.chunks * steps
        paces = [schedule(recipe.optimiser, numbers, total) for recipe in self._recipes]
        batches = Batches(np.ascontiguousarray(rows.swapaxes(0, 1)), np.stack(paces, 1), numbers)
        self._outputs = []
        for some, count in _in_calls(batches) if self._feed.is_shared else [(batches, None)]:
            arguments = (self._state, self._fixed, some, data, count)
            if self._executable is None:
                self._executable = self._program.compile(*arguments)
            self._state, outputs = self._executable(*arguments)
            self._outputs.append(outputs)

    def wait(self) -> None:
        """Return once the chunk is done."""
        self._outputs[-1].block_until_ready()

    def run(self, chunk: int, rows: Ints, data: Data) -> None:
        """`start`, and `wait`."""
        self.start(chunk, rows, data)
        self.wait()

    def snapshot(self) -> tuple[Parameters, Floats]:
        """The parameters, and the last chunk's outputs (member, row, output)."""
        # Copied, because the next chunk writes over the device's buffers.
        trainable = self._rule.ungroup(
            jax.tree.map(np.array, self._state.averages or self._state.weights)
        )
        outputs = np.concatenate(self._outputs)[: self._feed.steps].swapaxes(0, 1)
        return (
            Parameters(self._padding.trim(trainable) if self._padding else trainable, self._frozen),
            outputs.reshape(len(outputs), -1, outputs.shape[-1]),
        )


def _in_calls(batches: Batches) -> Iterator[tuple[Batches, np.int32]]:
    """The steps in runs of one length, and how many of each run are not padding."""
    steps = len(batches.number)
    spare = -steps % _STEPS_IN_A_CALL
    padded = [np.concatenate([a, np.zeros_like(a, shape=(spare, *a.shape[1:]))]) for a in batches]
    for first in range(0, steps, _STEPS_IN_A_CALL):
        some = Batches(*(array[first : first + _STEPS_IN_A_CALL] for array in padded))
        yield some, np.int32(min(_STEPS_IN_A_CALL, steps - first))


class _Chunk(NamedTuple):
    rows: Ints  # (member, step, batch)
    labels: Floats  # the block's, on the host
    data: Data


def _chunks(
    job: Job, feed: Feed, generators: Sequence[np.random.Generator], device: Any
) -> Iterator[_Chunk]:
    resident: dict[int, tuple[list[Ints], Floats, Data]] = {}
    # Runs of less than a pass take turns along the table, so that together they see more of it.
    first = job.runs[0].seed * feed.chunks if feed.chunks < feed.blocks else 0
    for number in range(first, first + feed.chunks):
        index = number % feed.blocks
        if index not in resident:
            if feed.bytes > _RESIDENT_BYTES:
                resident.clear()
            block = feed.block(index)
            data = Data(block.inputs, block.labels, job.head.constants)
            data = jax.device_put(data, device, may_alias=True)
            resident[index] = block.training_rows, block.labels, data
        training_rows, labels, data = resident[index]
        yield _Chunk(feed.shuffle(training_rows, generators), labels, data)


def _checkpoints(training: Training, chunks: int) -> set[int]:
    """After how many chunks each checkpoint falls."""
    count = min(training.checkpoints or math.ceil(training.epochs), _MOST_CHECKPOINTS)
    return {math.ceil(chunks * (index + 1) / count) for index in range(count)}


def _slices(sizes: Sequence[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def _joined(snapshots: Sequence[tuple[Parameters, Floats]]) -> tuple[Parameters, Floats]:
    """Several trainers' snapshots as one, along the `member` axis."""
    if len(snapshots) == 1:
        return snapshots[0]
    (first, *others), outputs = zip(*snapshots, strict=True)
    return first.map(lambda *parts: np.concatenate(parts), *others), np.concatenate(outputs)


def _initial_parameters(
    job: Job, feed: Feed, generators: Sequence[np.random.Generator]
) -> Parameters:
    """Every member's, on a leading `member` axis."""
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
    return initialise(
        members, targets, numbers=encoder.embeddable, constrained=encoder.constrained, head=job.head
    )


def _check_memory(job: Job, feed: Feed, members: int) -> None:
    recipe, encoder = job.runs[0].recipe, job.encoder.encoder
    parameters, units = count_values(recipe, encoder.width, encoder.embeddable, job.head.outputs)
    # Weights, gradients, two moments, kept checkpoints and their copies; activations both ways.
    needed = 4 * members * (10 * parameters + 3 * units * max(feed.batch_size, 512))
    memory = memory_bytes()
    if needed > 0.8 * memory:
        raise RecipeError(
            f"The network {recipe.name!r} has {parameters:,} parameters, and with batches of "
            f"{feed.batch_size:,} rows needs about {needed / 1e9:,.1f} GB of memory. This machine "
            f"allows {memory / 1e9:,.1f} GB. Use fewer units or a smaller batch_size."
        )
