"""Keeping JAX's compiled code on disk, so that a second run of a network skips compiling it."""

import hashlib
import os
import platform
import stat
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from platformdirs import user_cache_path

from neurotab.cli.console import tell

MAX_CACHE_BYTES = 200_000_000
_FOLDER_VARIABLE = "JAX_COMPILATION_CACHE_DIR"


def keep_compiled_code() -> None:
    """Turn the cache on. JAX reads these settings when it is imported; the user's own stand."""
    # Without this, XLA prints false errors about the processor's features on each cache hit.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # A cache that is read-only, full or damaged only costs the time to compile.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    root = user_cache_path("neurotab") / "compiled"
    chosen = os.environ.get(_FOLDER_VARIABLE)
    if chosen == "" or "://" in (chosen or ""):  # no cache, or a bucket with rules of its own
        return
    os.environ.pop(_FOLDER_VARIABLE, None)
    folder = Path(chosen) if chosen else root / f"jaxlib-{version('jaxlib')}-{_processor()}"
    with suppress(OSError):
        for step in reversed((folder, *folder.parents)):
            if not step.exists():
                step.mkdir(mode=0o700, exist_ok=True)
        # It holds machine code, so whoever can write to it can run anything as this user.
        if exposed := _open_to_others(folder.resolve(), [] if chosen else [root, root.parent]):
            tell(
                [
                    f"The compile cache is not used, as others may write to {exposed}. To start "
                    f"sooner, remove the cache {folder if chosen else root.parent}, or set "
                    f"{_FOLDER_VARIABLE} to a private folder."
                ]
            )
            return
        os.environ[_FOLDER_VARIABLE] = str(folder.resolve())
        if not chosen:
            trim(root, MAX_CACHE_BYTES)


def _open_to_others(folder: Path, own_parents: Sequence[Path]) -> Path | None:
    """A file or folder through which another user could change what `folder` holds."""
    if not hasattr(os, "geteuid"):
        return None  # Windows has no such modes, and keeps a user's cache private.
    user = os.geteuid()
    for path in (folder, *own_parents):
        facts = path.stat()
        if facts.st_uid != user or facts.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            return path
    for path in folder.parents:
        facts = path.stat()
        # Many systems give each user a group, and let it write. In a sticky folder, such as /tmp,
        # nobody can move what is another's.
        others = stat.S_IWOTH | (0 if facts.st_gid == os.getegid() else stat.S_IWGRP)
        if facts.st_uid not in (0, user) or (
            facts.st_mode & others and not facts.st_mode & stat.S_ISVTX
        ):
            return path
    return next((path for path in folder.iterdir() if path.lstat().st_uid != user), None)


def _processor() -> str:
    """Name the instruction set, as machines that share a home folder may not share one."""
    features = platform.node()
    with suppress(OSError, StopIteration), Path("/proc/cpuinfo").open() as lines:
        features = next(line for line in lines if line.startswith(("flags", "Features")))
    return f"{platform.machine()}-{hashlib.sha256(features.encode()).hexdigest()[:12]}"


def trim(root: Path, most_bytes: int) -> None:
    """Remove the entries used longest ago, until the rest fit."""
    entries = [(path, path.stat()) for path in root.glob("*/*-cache")]
    kept = 0
    for path, facts in sorted(entries, key=lambda entry: -entry[1].st_atime):
        kept += facts.st_size
        if kept > most_bytes:
            path.unlink(missing_ok=True)
