"""Writing a file so that a failure leaves the old one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from neurotab.base.errors import OutputError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, *inputs: object) -> None:
    """Refuse, before any slow work, an output that cannot be written or is one of `inputs`."""
    output = Path(path)
    if output.is_dir():
        raise OutputError(f"{output} is a folder. Give the name of a file to write.")
    if not output.parent.is_dir():
        raise OutputError(f"Cannot write {output}: there is no folder {output.parent}.")
    for source in inputs:
        if isinstance(source, str | os.PathLike) and _same_file(output, Path(source)):
            raise OutputError(f"Writing {output} would overwrite {source}. Choose another name.")


def _same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the name `path` only once it is complete and on disk."""
    try:
        if Path(path).is_char_device() or Path(path).is_fifo():
            # A device or a pipe has no contents to protect, and a rename would destroy it.
            with Path(path).open("wb") as stream:
                yield stream
        else:
            with _replacing(Path(path).resolve()) as stream:
                yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(
            f"Cannot write {path}: {error.strerror or error}. Existing files are unchanged."
        ) from error


@contextmanager
def _replacing(final: Path) -> Iterator[BinaryIO]:
    partial = final.with_name(f".{final.name[:100]}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as stream:
            if final.exists():
                shutil.copymode(final, partial)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)
