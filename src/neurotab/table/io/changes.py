"""Noticing that a table changed on disk while it was read, which would mix two versions of it."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from neurotab.base.errors import TableError
from neurotab.base.files import PathLike, input_path
from neurotab.table.io.folder import Part, find_parts
from neurotab.table.table import Table


def unchanged(data: PathLike, batches: Iterator[Table]) -> Iterator[Table]:
    """Pass on the batches of a file or folder, for as long as it is what it was before the first.

    `batches` must not have started to read.
    """
    files = _files(path := input_path(data))
    check = watch("Standard input" if data == "-" else str(data), files)
    try:
        for batch in batches:
            if files == [path]:  # A folder's reader checks just the parts that it has read from.
                check(files)
            yield batch
    except Exception:
        check(files)  # A file that is half written looks damaged.
        raise
    check({*files, *_files(path)})  # A part may have been added.


def watch_table(data: PathLike) -> Callable[[], None] | None:
    """Return a check that a file or folder is still what it is now, unless it is a pipe."""
    files = _files(input_path(data))
    if data == "-" or not (files and all(map(_stamp, files))):
        return None
    return partial(watch(str(data), files), files)


def watch(name: str, files: Iterable[Path]) -> Callable[[Iterable[Path]], None]:
    """Return a check that some of a table's files are still what they are now."""
    before = {file: _stamp(file) for file in files}

    def check(some: Iterable[Path]) -> None:
        if any(_stamp(file) != before.get(file) for file in some):
            raise TableError(
                f"{name} changed while it was being read. Wait until whatever writes it has "
                "finished, or work on a copy, and try again."
            )

    return check


def _files(path: Path) -> list[Path]:
    if not os.path.isdir(path):  # noqa: PTH112
        return [path]
    with suppress(TableError):  # What is wrong with a folder is for its reader to say.
        parts, _ = find_parts(str(path), path)
        return files_of(parts)
    return []


def files_of(parts: Iterable[Part]) -> list[Path]:
    """Return the parts that lie on disk."""
    return [part.content for part in parts if isinstance(part.content, Path)]


def _stamp(file: Path) -> tuple[int, int, int] | None:
    """A file's inode, size and time of writing. A pipe has none."""
    with suppress(OSError, ValueError):
        facts = file.stat()
        if stat.S_ISREG(facts.st_mode):
            return facts.st_ino, facts.st_size, facts.st_mtime_ns
    return None
