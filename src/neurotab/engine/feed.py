"""Cutting a table into the blocks and batches that the program eats."""

import math
import mmap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurotab.base.arrays import Array, Floats, Ints
from neurotab.engine.job import Job
from neurotab.engine.padding import padded_width
from neurotab.features.rows import Rows

_BLOCK_BYTES = 32_000_000
_FEWEST_BLOCK_ROWS = 1000
# Rows are padded to a multiple of this, so that tables of nearly one size share a program.
_ROW_MULTIPLE = 256
# (rows below which it applies, batch size)
_AUTO_BATCHES = ((2_000, 64), (6_000, 128), (30_000, 256), (300_000, 512), (math.inf, 1024))


@dataclass(frozen=True)
class Block:
    """Encoded rows. Members that need their own cross-fitting each have a copy of them."""

    inputs: Floats  # (padded row, input)
    labels: Floats  # (padded row, ...): as `split_labels` takes them
    training_rows: list[Ints]  # per member


def auto_batch_size(rows: int) -> int:
    """What `batch_size = "auto"` means for a table of this many rows."""
    return next(size for below, size in _AUTO_BATCHES if rows < below)


def split_labels(labels: Array) -> tuple[Array, Array, Array]:
    """Each row's scaled target or class probabilities, its weight, and 1 unless it is padding."""
    truth = labels[..., 0] if labels.shape[-1] == 3 else labels[..., :-2]
    return truth, labels[..., -2], labels[..., -1]


class Feed:
    """The shapes of a job's chunks, and their contents. A chunk is one pass over one block."""

    def __init__(self, job: Job, held_out: Sequence[int], *, on_cpu: bool) -> None:
        self._job, self._held_out = job, held_out
        training, rows = job.runs[0].recipe.training, len(job.source)
        encoder = job.encoder.encoder
        # Compiling takes a CPU as long as training on 5,000 rows, so tables share programs.
        self.is_shared = on_cpu and training.batch_size == "auto"
        self.pads_inputs = self.is_shared and not encoder.constrained
        self._width = padded_width(encoder.width) if self.pads_inputs else encoder.width
        differs = job.encoder.knows_targets or job.scored.cross_fit
        self._copies = sorted(set(held_out)) if differs else [held_out[0]]
        row_bytes = 4 * (self._width + 3) * len(self._copies)
        self.bytes = rows * row_bytes
        # A short run still needs a chunk for each checkpoint, and part of a pass needs parts.
        fewest_chunks = max(training.checkpoints or 1, 10 if training.epochs % 1 else 1)
        parts = min(math.ceil(fewest_chunks / training.epochs), rows // _FEWEST_BLOCK_ROWS)
        self.blocks = max(math.ceil(self.bytes / _BLOCK_BYTES), parts)
        if training.batch_size == "all":
            self.blocks = 1
        self.chunks = max(1, round(training.epochs * self.blocks))

        block_rows = math.ceil(rows / self.blocks)
        fewest_held = min(int(np.sum(job.scored.folds == fold)) for fold in set(held_out))
        most_trained = -(-block_rows * (len(job.scored) - fewest_held) // len(job.scored))
        if self.blocks > 1:
            # Room for a block that happens to hold more than its share of training rows.
            most_trained = min(block_rows, most_trained + 3 * math.isqrt(block_rows))
        if training.batch_size == "auto":
            size = job.batch_size or auto_batch_size(rows)
        else:
            size = most_trained if training.batch_size == "all" else training.batch_size
        self.batch_size = min(size, most_trained)
        self.steps = math.ceil(most_trained / self.batch_size)
        self._spreads_padding = (
            training.batch_size == "auto" or len(set(held_out)) > 1 or self.blocks > 1
        )
        self._padded_rows = (block_rows * len(self._copies) // _ROW_MULTIPLE + 1) * _ROW_MULTIPLE
        if self.is_shared:
            # Room for the largest block. Zeros that nothing reads take no memory.
            largest = _BLOCK_BYTES // (4 * self._width) + _ROW_MULTIPLE
            self._padded_rows = max(self._padded_rows, largest)
        # By held-out fold: what `encode` made of a small table, until `block` takes it.
        self._encoded: dict[int, Floats] = {}

    def encode(self, rows: Rows) -> list[Floats]:
        """Each member's (row, input). Members that can share an array do."""
        copies = {fold: self._job.encoder.encode(rows, fold) for fold in self._copies}
        if rows is self._job.source and self.blocks == 1:
            self._encoded = copies
        return [copies.get(fold, copies[self._copies[0]]) for fold in self._held_out]

    def block(self, index: int) -> Block:
        """Read and encode block number `index`."""
        rows = self._job.source.block(index, self.blocks)
        inputs = _zeros(self._padded_rows, self._width)
        own_labels = np.column_stack(
            [self._job.head.scale(rows.truth), rows.weights, np.ones(len(rows))]
        )
        labels = _zeros(self._padded_rows, own_labels.shape[1])
        starts = {fold: copy * len(rows) for copy, fold in enumerate(self._copies)}
        encoded, self._encoded = self._encoded, {}
        for fold, start in starts.items():
            own = slice(start, start + len(rows))
            copy = encoded[fold] if encoded else self._job.encoder.encode(rows, fold)
            inputs[own, : copy.shape[1]] = copy
            labels[own] = own_labels
        training_rows: list[Ints] = [
            (np.flatnonzero(rows.folds != fold) + starts.get(fold, 0)).astype(np.int32)
            for fold in self._held_out
        ]
        return Block(inputs, labels, training_rows)

    def shuffle(
        self, training_rows: Sequence[Ints], generators: Sequence[np.random.Generator]
    ) -> Ints:
        """A fresh order for each member: (member, step, batch), padded with the empty last row."""
        slots = self.steps * self.batch_size
        order = np.full((len(generators), slots), self._padded_rows - 1, np.int32)
        for own, rows, rng in zip(order, training_rows, generators, strict=True):
            if self._spreads_padding and len(rows) <= slots:
                # A last batch of a few rows would be a noisy step at full rate.
                own[: len(rows)] = rows
                rng.shuffle(own)
            else:
                own[: len(rows)] = rng.permutation(rows)[:slots]
        return order.reshape(len(generators), self.steps, self.batch_size)


def _zeros(rows: int, width: int) -> Floats:
    """Whole pages, which cost nothing until they are written, and which XLA uses where they lie."""
    pages = mmap.mmap(-1, 4 * rows * width, access=mmap.ACCESS_COPY)
    return np.frombuffer(pages, np.float32).reshape(rows, width)
