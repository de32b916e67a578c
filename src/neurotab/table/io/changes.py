"""Noticing that a table changed on disk while it was read, which would mix two versions of it."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from neurotab.base.errors import TableError
from neurotab.base.files import PathLike
from neurotab.table.io.folder import find_parts
from neurotab.table.table import Table


def unchanged(data: PathLike, batches: Iterator[Table]) -> Iterator[Table]:
    """Pass on the batches of a file or folder, for as long as it is what it was before the first.

    `batches` must not have started to read.
    """
    name, path = ("Standard input", "/dev/stdin") if data == "-" else (data, data)
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own raises for an unknown user)
    files = _files(path)
    before = _stamps(files)

    def check() -> None:
        if _stamps(files) != before:
            raise TableError(
                f"{name} changed while it was being read. Wait until whatever writes it has "
                "finished, or work on a copy, and try again."
            )

    try:
        for batch in batches:
            check()
            yield batch
    except Exception:
        check()  # A file that is half written looks damaged.
        raise
    files += _files(path)  # A part may have been added.
    check()


def _files(path: Path) -> list[Path]:
    if not os.path.isdir(path):  # noqa: PTH112
        return [path]
    with suppress(TableError):  # What is wrong with a folder is for its reader to say.
        parts, _ = find_parts(str(path), path)
        return [part.content for part in parts if isinstance(part.content, Path)]
    return []


def _stamps(files: Sequence[Path]) -> dict[Path, tuple[int, int, int]]:
    """Each file's inode, size and time of writing. A pipe has none."""
    stamps = {}
    for file in files:
        with suppress(OSError, ValueError):
            facts = file.stat()
            if stat.S_ISREG(facts.st_mode):
                stamps[file] = (facts.st_ino, facts.st_size, facts.st_mtime_ns)
    return stamps
