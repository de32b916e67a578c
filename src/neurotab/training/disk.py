"""Training rows in a file, and the sample that stands for them in memory."""

import math
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.errors import TrainingError
from neurotab.features.rows import CrossFit, Rows
from neurotab.table import Scratch, StoredColumn, Target, narrowest

SAMPLE_CELLS = 9_000_000
_FEWEST_SAMPLE_ROWS, _MOST_SAMPLE_ROWS = 5_000, 500_000


@dataclass(frozen=True)
class DiskRows:
    """A `RowSource` whose file holds one column after another, with the rows in random order.

    Any cross-fitted variables follow the others. The truth, the weights and the folds come last.
    """

    path: Path
    rows: int
    dtypes: tuple[str, ...]
    cross_fit: CrossFit | None = None  # of no rows, for its places and its shape

    def __len__(self) -> int:
        return self.rows

    def block(self, index: int, count: int) -> Rows:
        """One stretch of the rows. It is read, not mapped, so that memory stays flat."""
        start, stop = (end * self.rows // count for end in (index, index + 1))
        columns, offset = np.empty((len(self.dtypes), stop - start)), 0
        try:
            with self.path.open("rb") as file:
                for column, dtype in zip(columns, map(np.dtype, self.dtypes), strict=True):
                    file.seek(offset + start * dtype.itemsize)
                    column[:] = np.frombuffer(file.read(len(column) * dtype.itemsize), dtype)
                    offset += self.rows * dtype.itemsize
        except OSError as error:
            raise TrainingError(
                f"Cannot read the table's scratch copy, {self.path}: {error.strerror or error}. "
                "On a cluster, set TMPDIR to a folder that every worker has at the same path, "
                "and run the workers as the same user."
            ) from error
        truth, weights, folds = columns[-3:].copy()
        values, cross_fit = columns[:-3], self.cross_fit
        if cross_fit:
            shape = cross_fit.values.shape[1:]
            values, fitted = np.split(values, [-math.prod(shape)])
            cross_fit = replace(cross_fit, values=fitted.T.astype(np.float32).reshape(-1, *shape))
        rows = Rows(np.ascontiguousarray(values.T), truth, weights, folds.astype(np.intp))
        return rows.with_cross_fit(cross_fit)


def write_rows(
    scratch: Scratch,
    columns: Sequence[StoredColumn],
    labels: tuple[Floats, Floats, Ints],
    chosen: Bools,
    seed: int,
    cross_fit: CrossFit | None = None,
) -> DiskRows:
    """Copy the `chosen` rows of `columns` and of their `labels`: truth, weights and folds."""
    order = np.flatnonzero(chosen)
    np.random.default_rng([seed, 1]).shuffle(order)
    dtypes: list[str] = []
    others = [*(cross_fit.values.reshape(len(chosen), -1).T if cross_fit else ()), *labels]
    with scratch.writing():
        handle, name = tempfile.mkstemp(".rows", dir=scratch.folder)
        with os.fdopen(handle, "wb") as file:
            for cells in chain((column.read() for column in columns), map(narrowest, others)):
                scratch.progress("Shuffling", len(dtypes) / (len(columns) + len(others)))
                file.write(cells[order].data)
                dtypes.append(cells.dtype.str)
    return DiskRows(Path(name), len(order), tuple(dtypes), cross_fit and cross_fit.take(order[:0]))


def sample_rows(rows: int, columns: int, seed: int, cover: Sequence[Ints | Bools] = ()) -> Ints:
    """As many rows as memory comfortably holds, drawn uniformly, in the table's order.

    Each array in `cover` gives a code per row. A code that the draw missed gets one row more.
    """
    wanted = min(max(SAMPLE_CELLS // columns, _FEWEST_SAMPLE_ROWS), _MOST_SAMPLE_ROWS)
    rng = np.random.default_rng([seed, 2])
    chosen = np.sort(rng.choice(rows, min(wanted, rows), replace=False))
    for codes in cover:
        for missed in np.setdiff1d(np.flatnonzero(np.bincount(codes)), codes[chosen]):
            chosen = np.union1d(chosen, rng.choice(np.flatnonzero(codes == missed), 1))
    return chosen


def kinds_of_truth(truth: Floats, target: Target) -> Ints:
    """Each row's class. For numbers it is the sign, which settles the losses and the floor."""
    return (truth if target.classes else np.sign(truth) + 1).astype(np.intp)
