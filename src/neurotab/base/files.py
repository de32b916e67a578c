"""Writing so that nothing is lost: every write is checked, and a failure leaves the old file."""

import io
import os
import re
import secrets
import select
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, Literal, TextIO

from neurotab.base.errors import OutputError
from neurotab.base.urls import is_url, refuse_url

PathLike = str | os.PathLike[str]
Sort = Literal["a model", "an ONNX file", "a report", "a recipe", "a table"]

# How each sort of file starts, and then the endings by which an unclear one is known.
_SORTS: dict[Sort, tuple[bytes, tuple[str, ...]]] = {
    "a model": (rb'(?s).{8}\{"__metadata__":\{"neurotab"', ()),
    "an ONNX file": (rb"\x08[\x01-\x20]\x12", (".onnx",)),
    "a report": (rb"(?i)\s*<(?:!doctype html|html|!--)", (".html", ".htm")),
    "a recipe": (
        rb"""(?:\s*+#.*\n)*+\s*(?:(?:name|description|layers) *= *["'\[]|\[+[a-z_]+\]+\r?\n)""",
        (".toml",),
    ),
    "a table": (
        rb"PAR1|PK\x03\x04|\x1f\x8b|BZh[1-9]1AY|\xfd7zXZ\0|\s*[\[{]|[^\0\n]*[,;\t|]",
        (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".gz", ".xlsx", ".parquet"),
    ),
}
_MOST_LINKS = 40


def at_home(path: PathLike) -> Path:
    """Put a user's home in place of `~`. For an unknown user, `Path.expanduser` would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def input_path(name: PathLike) -> Path:
    """Where an input lies. Standard input, which is `-`, may be a file too."""
    return Path("/dev/stdin") if name == "-" else at_home(name)


def check_output(path: PathLike, *inputs: object, sort: Sort | None = None) -> None:
    """Refuse, before any slow work, an output that cannot be written or would replace too much.

    It may replace none of `inputs`, and no file of another `sort` than its own.
    """
    refuse_url(path, sort or "the output")
    output = Path(path)
    if output.is_dir():
        raise OutputError(f"{output} is a folder. Give the name of a file to write.")
    if not output.parent.is_dir():
        raise OutputError(f"Cannot write {output}: there is no folder {output.parent}.")
    check_apart(output, *inputs)
    with _writing(output):
        if (descriptor := _descriptor(output)) is None:
            _check_sort(output, sort)
        else:
            os.fstat(descriptor)  # If it is not open now, it may later be a library's own.


def check_apart(path: PathLike, *inputs: object) -> None:
    """Refuse an output that is one of `inputs`, or would become a part of one."""
    output = Path(path)
    for given in inputs:
        if not isinstance(given, str | os.PathLike) or is_url(given):
            continue
        source = input_path(given)
        if _same_file(output, source):
            raise OutputError(f"Writing {output} would overwrite {given}. Choose another name.")
        is_inside = source.is_dir() and output.resolve().is_relative_to(source.resolve())
        # Hive's parts have no ending.
        if is_inside and output.suffix.lower() in ("", ".parquet"):
            raise OutputError(f"{output} would be a part of the table {given}. Write it elsewhere.")


def _same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        # One terminal can be both input and output.
        return first.is_file() and first.samefile(second)
    return first.resolve() == second.resolve()


def _check_sort(path: Path, sort: Sort | None) -> None:
    if sort is None or not path.is_file():
        return
    with path.open("rb") as stream:
        start = stream.read(4096)
    if start and (found := _sort_of(start, path.suffix.lower())) != sort:
        raise OutputError(
            f"{path} is {found or 'another sort of file'}, which {sort} cannot replace. "
            "Choose another name, or delete that file first."
        )


def _sort_of(start: bytes, suffix: str) -> Sort | None:
    """Tell a file's sort by its first bytes, or else by its name.

    >>> _sort_of(b"age,town\\n", ".ntab"), _sort_of(b"age\\n", ".csv"), _sort_of(b"age\\n", ".ntab")
    ('a table', 'a table', None)
    """
    by_start = (sort for sort, (pattern, _) in _SORTS.items() if re.match(pattern, start))
    by_name = (sort for sort, (_, endings) in _SORTS.items() if suffix in endings)
    is_bare_text = not suffix and b"\0" not in start and not start.startswith(b"#!")
    return next(by_start, None) or next(by_name, "a table" if is_bare_text else None)


@contextmanager
def atomic_write(path: PathLike, sort: Sort | None = None) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the name `path` only once it is complete and on disk."""
    output = Path(path)
    if (descriptor := _descriptor(output)) is not None:
        # Opening it again by name would empty a file that the shell opened to append.
        with _writing(path), _appending(descriptor) as stream:
            yield stream
    elif output.is_char_device() or output.is_fifo():
        # A device or a pipe has no contents to protect, and a rename would destroy it.
        with _writing(path), output.open("wb") as stream:
            yield stream
    else:
        with _writing(path, " Existing files are unchanged."), _replacing(output, sort) as stream:
            yield stream


@contextmanager
def _writing(what: PathLike, comfort: str = "") -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(f"Cannot write {what}: {error.strerror or error}.{comfort}") from error


@contextmanager
def _replacing(path: Path, sort: Sort | None) -> Iterator[BinaryIO]:
    final = path.resolve()
    partial = final.with_name(f".{final.name[:100]}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as stream:
            if final.exists():
                shutil.copymode(final, partial)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        _check_sort(path, sort)  # Another file may have taken the name during a long run.
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)


def _descriptor(path: Path) -> int | None:
    """The open file of this process that a name such as `/dev/stdout` or `/dev/fd/3` means."""
    own = rf"(?:/dev|/proc/{os.getpid()}(?:/task/\d+)?)/fd/(\d+)"
    for _ in range(_MOST_LINKS):
        if found := re.fullmatch(own, str(path.parent.resolve() / path.name)):
            return int(found[1])
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


class _Duplicate(io.FileIO):
    """A second handle on an open file, which counts what it writes and waits for a full pipe."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(os.dup(descriptor), "wb")
        self.written = 0

    def write(self, piece: Any, /) -> int:
        while (size := super().write(piece)) is None:
            select.select([], [self], [])
        self.written += size
        return size


@contextmanager
def _appending(descriptor: int) -> Iterator[BinaryIO]:
    """Write on in an open file. If that fails, take it back, unless another has written too."""
    if sys.stdout is not None:
        sys.stdout.flush()
    before, raw = os.fstat(descriptor), _Duplicate(descriptor)
    try:
        # The buffer repeats a short write until it is whole or fails, which a raw file does not.
        with io.BufferedWriter(raw) as stream:
            yield stream
    except BaseException:
        with suppress(OSError):
            if raw.written and os.fstat(descriptor).st_size == before.st_size + raw.written:
                os.ftruncate(descriptor, before.st_size)
                os.lseek(descriptor, before.st_size, os.SEEK_SET)
        raise


@contextmanager
def standard_output() -> Iterator[BinaryIO | None]:
    """Yield standard output for bytes, or None where it takes only text, as a terminal does."""
    with _writing("to standard output"):
        buffer = getattr(sys.stdout, "buffer", None)
        sys.stdout.flush()
        if buffer is None or sys.stdout.isatty():
            yield None
        elif isinstance(getattr(buffer, "raw", buffer), io.FileIO):
            with _appending(buffer.fileno()) as stream:
                yield stream
        else:
            yield buffer
        sys.stdout.flush()


def buffered(stream: TextIO | None) -> TextIO:
    """The same standard output, but one that notices a short write, under PYTHONUNBUFFERED too."""
    if stream is None:
        # It was closed. Writing to this fails, and no later file can be given its number.
        return os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    if stream.isatty():
        return stream
    whole = io.BufferedWriter(_Duplicate(stream.fileno()))
    return io.TextIOWrapper(whole, stream.encoding, stream.errors)


def file_size(stream: BinaryIO) -> int | None:
    """How much a stream's file holds already, or None if it is a pipe or the like."""
    with suppress(OSError):
        facts = os.fstat(stream.fileno())
        return facts.st_size if stat.S_ISREG(facts.st_mode) else None
    return None
