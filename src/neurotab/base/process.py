"""What this process has to work with: its container's limits, and its libraries' threads."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from neurotab.base.errors import NeurotabError

_PROC, _CGROUPS = Path("/proc/self"), Path("/sys/fs/cgroup")

_FIRST_PID = os.getpid()
_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC
_IDLE_SECONDS, _MOST_SECONDS = 1.0, 30.0
_trials: dict[tuple[str, int], threading.Thread | None] = {}  # by library and process


def core_count() -> int:
    """The cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, _core_quota()))


def memory_bytes() -> int:
    """The memory that this process may use."""
    import psutil

    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return int(min([psutil.virtual_memory().total, *(size for (size,) in limits)]))


@cache
def _core_quota() -> float:
    limits = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min((quota / period for quota, period in limits), default=math.inf)


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in `files`, for this process's cgroup and each one above it that sets a limit.

    Version 1 of cgroups has a tree for each `controller`. Version 2 has one tree, with no name.
    """
    lines = []
    with suppress(OSError):
        lines = (_PROC / "cgroup").read_text().splitlines()
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if controller in controllers.split(","):
            # A container may be told its whole path, and yet see its own group as the root.
            own = Path(group.lstrip("/"))
            for folder in (_CGROUPS / controller / step for step in (own, *own.parents)):
                with suppress(OSError):
                    words = " ".join((folder / file).read_text() for file in files).split()
                    if words and all(map(str.isdigit, words)):  # "max" and -1 set no limit
                        yield [int(word) for word in words]


def require_threads(library: str, trial: Callable[[], object]) -> None:
    """Refuse to wait for ever in a forked child, which inherits none of a library's threads.

    The library works if the parent never started them. Only a small `trial` of it can tell.
    """
    key = (library, os.getpid())
    if key not in _trials:
        _trials[key] = _attempt(trial) if _is_forked() else None
    if (thread := _trials[key]) is not None and thread.is_alive():
        raise NeurotabError(
            f"This process was forked from one that had already used {library}, whose threads do "
            "not survive a fork. Start it afresh, as multiprocessing.get_context('spawn') does, "
            "or use threads, which can share one model."
        )


def _is_forked() -> bool:
    with suppress(OSError):
        # This holds too where neurotab is first imported after the fork.
        flags = (_PROC / "stat").read_bytes().rpartition(b")")[2].split()[6]
        if int(flags) & _FORKED_WITHOUT_EXEC:
            return True
    return os.getpid() != _FIRST_PID


def _attempt(trial: Callable[[], object]) -> threading.Thread:
    """Run `trial` until it ends or stands still. On a busy machine it is slow, but it moves."""
    thread = threading.Thread(target=trial, daemon=True)
    thread.start()
    started = moved = time.monotonic()
    while thread.is_alive():
        spent = time.process_time()
        thread.join(0.1)
        now = time.monotonic()
        moved = now if time.process_time() - spent > 0.001 else moved
        if now - moved > _IDLE_SECONDS or now - started > _MOST_SECONDS:
            break
    return thread
