"""Keeping JAX's compiled code on disk, so that a second run of a network skips compiling it."""

import hashlib
import os
import platform
import warnings
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from platformdirs import user_cache_path

MAX_CACHE_BYTES = 200_000_000


def keep_compiled_code() -> None:
    """Turn the cache on. JAX reads these settings when it is imported; the user's own stand."""
    # Without this, XLA prints false errors about the processor's features on each cache hit.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # A cache that is read-only, full or damaged only costs the time to compile.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    root = user_cache_path("neurotab") / "compiled"
    folder = root / f"jaxlib-{version('jaxlib')}-{_processor()}"
    with suppress(OSError):
        # It holds machine code, so it is for this user alone.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        trim(root, MAX_CACHE_BYTES)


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
