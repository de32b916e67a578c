"""Room on disk for what memory cannot hold. It is given back however the run ends."""

import os
import shutil
import signal
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Self

from neurotab.base.errors import OutputError
from neurotab.base.threads import Progress, silent

# Many systems keep /tmp in memory.
_ON_DISK = "/var/tmp"


class Scratch:
    """Scratch files, for the length of a `with` block. Nothing is made until it is asked for."""

    def __init__(self, progress: Progress = silent) -> None:
        self.progress = progress
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    @cached_property
    def parent(self) -> Path:
        """TMPDIR, or else the system's folder for large temporary files."""
        usual = _ON_DISK if os.access(_ON_DISK, os.W_OK) else tempfile.gettempdir()
        return Path(os.environ.get("TMPDIR") or usual).absolute()

    @cached_property
    def folder(self) -> Path:
        """A private folder, for files that other processes must open by name."""
        with self.writing():
            folder = Path(tempfile.mkdtemp(prefix="neurotab-", dir=self.parent))
        self._undo.enter_context(_removed_on_termination(folder))
        self._undo.callback(shutil.rmtree, folder, ignore_errors=True)
        return folder

    def file(self) -> "SpillFile":
        """A file without a name, which the system removes even if the process is killed."""
        file = SpillFile(self)
        self._undo.callback(file.close)  # which does not keep the file alive
        return file

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Explain a full disk, or an unusable folder."""
        try:
            yield
        except OSError as error:
            raise OutputError(
                f"This table is too large to hold in memory, and its scratch copy cannot be "
                f"written in {self.parent}: {error.strerror or error}. Make room there, or set "
                "TMPDIR to a folder on a disk with about 40 bytes free for each cell."
            ) from error


class SpillFile:
    """Pieces of bytes on disk, for any thread. It is freed as soon as nothing refers to it."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch, self._lock = scratch, threading.Lock()
        with scratch.writing():
            self._file = tempfile.TemporaryFile(dir=scratch.parent)  # noqa: SIM115
        # The raw file, so that closing does not try again to flush what a full disk refused.
        self.close = weakref.finalize(self, self._file.raw.close)

    def put(self, piece: bytes | memoryview) -> range:
        """Add a piece, and return where it lies."""
        with self._lock, self._scratch.writing():
            start = self._file.seek(0, os.SEEK_END)
            size = self._file.write(piece)
            self._file.flush()
        return range(start, start + size)

    def get(self, place: range) -> bytes:
        """Read, and do not map: mapped pages would pile up in this process's memory."""
        with self._lock:
            self._file.seek(place.start)
            return self._file.read(len(place))


@contextmanager
def _removed_on_termination(folder: Path) -> Iterator[None]:
    """Where SIGTERM would end the process at once, let it, but remove `folder` first."""

    def remove_and_end(number: int, _frame: object) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    is_main = threading.current_thread() is threading.main_thread()
    with ExitStack() as undo:
        if is_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, remove_and_end)
            undo.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        yield
