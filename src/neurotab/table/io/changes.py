"""Noticing that a table changed on disk while it was read, which would mix two versions of it."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from neurotab.base.errors import TableError
from neurotab.base.files import PathLike
from neurotab.table.table import Table

_Stamps = dict[str, tuple[int, int, int]]  # each file's inode, size and time of writing


def unchanged(data: PathLike, batches: Iterator[Table]) -> Iterator[Table]:
    """Pass on the batches of a file or folder, for as long as it is what it was before the first.

    `batches` must not have started to read.
    """
    name, path = ("Standard input", "/dev/stdin") if data == "-" else (data, data)
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own raises for an unknown user)
    before = _stamps(path)

    def check() -> None:
        if _stamps(path) != before:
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
    check()


def _stamps(path: Path) -> _Stamps:
    stamps = {}
    for file in _parts(path) if os.path.isdir(path) else [str(path)]:  # noqa: PTH112
        with suppress(OSError, ValueError):
            facts = os.stat(file)  # noqa: PTH116 (a folder may have a great many parts)
            if stat.S_ISREG(facts.st_mode):
                stamps[file] = (facts.st_ino, facts.st_size, facts.st_mtime_ns)
    return stamps


def _parts(folder: Path) -> Iterator[str]:
    """Every file that may hold rows. A log or an output may lie beside them, and grow."""
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in files:
            if name.lower().endswith((".parquet", ".parq", ".pq")) or "." not in name:
                yield os.path.join(parent, name)  # noqa: PTH118
