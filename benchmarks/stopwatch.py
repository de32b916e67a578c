"""Timing calls within a process."""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

REPEAT_SECONDS = 0.1


def median_seconds(call: Callable[[], object], repeats: int = 3) -> float:
    times: list[float] = []
    while len(times) < repeats or sum(times) < REPEAT_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def print_step(label: str, seconds: float, note: str = "") -> None:
    """Tell the parent process a timing at once, so that it stands if a later step is cut off."""
    print(json.dumps({"label": label, "seconds": seconds, "note": note}), flush=True)


@contextmanager
def step(label: str, note: str = "") -> Iterator[None]:
    start = time.perf_counter()
    yield
    print_step(label, time.perf_counter() - start, note)
