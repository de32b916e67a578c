"""Rows that arrive only once, as an Arrow stream: from a database, DuckDB or PyArrow.

The reader of a table may need a second look, for a decimal mark or a total. A query may then give
other rows, and a stream gives none. So all but the first batch wait in a scratch file.
"""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Iterator, Sequence, Sized
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import polars as pl

from neurotab.base.errors import TableError
from neurotab.table.io.frames import from_polars, polars_errors
from neurotab.table.io.spool import Spool
from neurotab.table.table import Table, as_one_source

BATCH_CELLS = 1_500_000
_BATCH_BYTES = 64_000_000  # for rows that hold long texts


class ArrowStream(Protocol):
    """Anything that offers Arrow's C stream interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


# The structures of https://arrow.apache.org/docs/format/CStreamInterface.html
_Address = ctypes.c_void_p
_Fill, _Release = (
    ctypes.CFUNCTYPE(ctypes.c_int, _Address, _Address),
    ctypes.CFUNCTYPE(None, _Address),
)
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, _Address, ctypes.c_char_p, _Address)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_in_capsule = ctypes.PYFUNCTYPE(_Address, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _CStream(ctypes.Structure):
    _fields_ = (
        ("get_schema", _Fill),
        ("get_next", _Fill),
        ("get_last_error", ctypes.CFUNCTYPE(ctypes.c_char_p, _Address)),
        ("release", _Release),
    )


class _CSchema(ctypes.Structure):
    _fields_ = (
        ("format", ctypes.c_char_p),
        ("name", ctypes.c_char_p),
        ("about", ctypes.c_int64 * 2),
        ("width", ctypes.c_int64),
        ("columns", ctypes.POINTER(_Address)),
        ("dictionary", _Address),
        ("release", _Release),
        ("private", _Address),
    )

    def check(self) -> None:
        """Refuse what is not a table, and the type at which Polars panics."""
        if self.format != b"+s":
            raise OSError("it is one column")
        for column in map(_CSchema.from_address, self.columns[: self.width]):
            if column.format.startswith(b"ti"):
                raise OSError(f"its column {column.name.decode()!r} holds intervals")

    def __arrow_c_schema__(self) -> object:
        return _new_capsule(ctypes.byref(self), b"arrow_schema", None)


class _CArray(ctypes.Structure):
    _fields_ = (("about", ctypes.c_int64 * 8), ("release", _Release), ("private", _Address))
    schema: _CSchema

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        array = _new_capsule(ctypes.byref(self), b"arrow_array", None)
        return self.schema.__arrow_c_schema__(), array


def arrow_frames(source: ArrowStream) -> Generator[pl.DataFrame, None, None]:
    """Yield a frame without rows, and then each batch. The source's failure is an `OSError`.

    Polars' own reader holds the GIL while it waits for a batch, so Ctrl-C would wait for a stalled
    server. A call through ctypes lets go of it.
    """
    capsule = source.__arrow_c_stream__()
    stream = _CStream.from_address(_in_capsule(capsule, b"arrow_array_stream"))
    schema, array = _CSchema(), _CArray()
    array.schema = schema

    def fill(call: Any, part: ctypes.Structure) -> bool:
        if not stream.release or call(ctypes.byref(stream), ctypes.byref(part)):
            reason = stream.release and stream.get_last_error(ctypes.byref(stream))
            raise OSError((reason or b"the stream is closed").decode(errors="replace"))
        return bool(part.release)

    try:
        fill(stream.get_schema, schema)
        schema.check()
        yield pl.DataFrame(schema=pl.Schema(schema))
        while fill(stream.get_next, array):
            yield pl.DataFrame(array)  # which takes the array over
    finally:
        for part in (array, schema, stream):
            if part.release:
                part.release(ctypes.byref(part))


@dataclass(kw_only=True, eq=False)
class Rows:
    """A stream's rows, in batches that can be read any number of times."""

    headers: Sequence[str] | None = None  # if they are not the frames' own names, as when repeated
    separator: str | None = None  # as in `Notation`, as is the next
    with_points: Collection[str] = ()
    count: int = 0
    _spool: Spool = field(default_factory=Spool)
    _pending: list[pl.DataFrame] = field(default_factory=list)
    _fullness: float = 0.0  # of the batch that `_pending` will be

    def add(self, frame: pl.DataFrame) -> None:
        """Keep more rows. Small frames are joined, and large ones divided."""
        cells, size = frame.height * frame.width, frame.estimated_size()
        batches = max(cells / BATCH_CELLS, size / _BATCH_BYTES) if cells else 0
        if batches > 1 and frame.height > 1:
            self.add(frame.head(frame.height // 2))
            self.add(frame.slice(frame.height // 2))
            return
        if batches and self._fullness and self._fullness + batches > 1:
            self._spool.add(pl.concat(self._pending, rechunk=True))
            self._pending, self._fullness = [], 0.0
        self._pending.append(frame)
        self._fullness += batches
        self.count += frame.height

    def frames(self) -> Iterator[pl.DataFrame]:
        """Yield every batch, in order."""
        yield from self._spool
        self._pending = [pl.concat(self._pending, rechunk=True)]
        yield self._pending[0]


class Stream(ABC):
    """A table that is fetched when it is first read, and then kept for as long as this is."""

    name: str

    @abstractmethod
    def fetch(self) -> Rows:
        """Read all the rows from their source."""

    @cached_property
    def rows(self) -> Rows:
        return self.fetch()

    def tables(self, needed: Sequence[str]) -> Iterator[Table]:
        """Yield the rows in order, in at least one batch."""
        kept = self.rows

        def batches() -> Iterator[Table]:
            return (from_polars(self.name, frame, needed) for frame in kept.frames())

        for batch in as_one_source(
            batches, kept.count, separator=kept.separator, with_points=kept.with_points
        ):
            yield replace(batch, headers=tuple(kept.headers or batch.headers))


class GivenStream(Stream):
    """A Python object that offers an Arrow stream. Like a frame, it keeps its totals."""

    name = "The frame"

    def __init__(self, source: ArrowStream) -> None:
        self._source = source

    def fetch(self) -> Rows:
        kept = Rows()
        with polars_errors(self.name, "Give a stream of rows whose types Polars can read."):
            for frame in arrow_frames(self._source):
                kept.add(frame)
        # A reader that is used up looks like an empty table, whose scores would replace real ones.
        if not (kept.count or isinstance(self._source, Sized)):
            raise TableError(
                f"This {type(self._source).__name__} has no rows. Such a stream can be read only "
                "once, so make a new one for each call."
            )
        return kept
