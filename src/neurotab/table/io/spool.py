"""Going through batches a second time, without holding them all in memory."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import polars as pl

from neurotab.table.io.scratch import Scratch, SpillFile
from neurotab.table.table import Table

BYTES_IN_MEMORY = 16_000_000

ReadAgain = Callable[[], Iterable[Table]]


class Spool:
    """Frames in order. After the first few, they wait in a nameless scratch file."""

    def __init__(self) -> None:
        self._held: list[pl.DataFrame] = []
        self._bytes, self._places = 0, list[range]()
        self._file: SpillFile | None = None

    def add(self, frame: pl.DataFrame) -> None:
        """Keep one more frame."""
        self._bytes += int(frame.estimated_size())
        if not self._held or self._bytes <= BYTES_IN_MEMORY:
            self._held.append(frame)
            return
        self._file = self._file or SpillFile(Scratch())
        self._places.append(self._file.put(frame.write_ipc(None).getbuffer()))

    def __iter__(self) -> Iterator[pl.DataFrame]:
        yield from self._held
        if file := self._file:
            yield from (pl.read_ipc(file.get(place)) for place in self._places)

    def close(self) -> None:
        """Remove the scratch file."""
        if self._file:
            self._file.close()


def rereading(data: object, read: ReadAgain) -> ReadAgain | None:
    """Return `read` if `data` is a file or a folder, with a check that it has not changed since."""
    if not isinstance(data, str | os.PathLike):
        return None
    from neurotab.table.io.changes import watch_table  # Frames do not pay for the readers.

    if (check := watch_table(data)) is None:
        return None

    def read_again() -> Iterable[Table]:
        check()
        return read()

    return read_again


class Replay:
    """The batches of one source, again. A file is read anew, and anything else is spooled."""

    def __init__(self, read_again: ReadAgain | None) -> None:
        self._read_again, self._spool = read_again, Spool()
        self._first: Table | None = None
        self._later: list[Table] = []  # without their cells

    def add(self, batch: Table) -> None:
        """Note the next batch."""
        if self._first is None:
            self._first = batch
            return
        self._later.append(replace(batch, cells=pl.DataFrame(), nested=None))
        if self._read_again is None:
            self._spool.add(batch.cells)
            if batch.nested is not None:
                self._spool.add(batch.nested)

    def __iter__(self) -> Iterator[Table]:
        if self._later and self._read_again:
            yield from self._read_again()
        elif self._first is not None:
            yield self._first
            frames, is_nested = iter(self._spool), self._first.nested is not None
            for batch, cells in zip(self._later, frames, strict=False):
                yield replace(batch, cells=cells, nested=next(frames) if is_nested else None)

    def close(self) -> None:
        """Remove any scratch file."""
        self._spool.close()
