"""Running tasks side by side until the time is up."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

from neurotab.base.cores import core_count
from neurotab.training.workers import Workers

_Outcome = TypeVar("_Outcome")
# Each of these threads only waits for a job on another machine.
_THREADS_FOR_A_CLUSTER = 64


@dataclass(frozen=True)
class Shift:
    """Workers whose jobs give up at a deadline."""

    threads: ThreadPoolExecutor
    workers: Workers

    def start(self, task: Callable[[Workers], _Outcome]) -> Future[_Outcome | None]:
        """Queue `task`. Its outcome is None if the time ran out."""

        def attempt() -> _Outcome | None:
            try:
                return task(self.workers)
            except CancelledError:
                return None

        return self.threads.submit(attempt)


@contextmanager
def working_until(deadline: float, workers: Workers, tick: Callable[[], None]) -> Iterator[Shift]:
    """`deadline` is a `perf_counter` time. Leaving the block stops whatever still runs."""
    leaving = threading.Event()

    def check(_stage: str, share: float) -> None:
        tick()
        if share < 1 and (leaving.is_set() or time.perf_counter() > deadline):
            raise CancelledError

    count = core_count() + 1 if workers.executor is None else _THREADS_FOR_A_CLUSTER
    with ThreadPoolExecutor(count) as threads:
        try:
            yield Shift(threads, replace(workers, progress=check))
        finally:
            leaving.set()
