"""Running the engine's jobs side by side, to their end or until a deadline."""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    CancelledError,
    Executor,
    Future,
    ThreadPoolExecutor,
    wait,
)
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from neurotab.base.errors import TrainingError
from neurotab.base.process import core_count
from neurotab.base.threads import Progress, silent, single_threaded_blas
from neurotab.engine.job import Device, Job, Result
from neurotab.engine.loop import run_job
from neurotab.network.initialisation import count_values

_SECONDS_BETWEEN_NOTES = 0.1

_Outcome = TypeVar("_Outcome")
# Each of these threads only waits for a job on another machine.
_THREADS_FOR_A_CLUSTER = 64


@dataclass(frozen=True)
class Workers:
    """Where jobs run: on `executor`, or else on threads."""

    device: Device = "auto"
    progress: Progress = silent
    executor: Executor | None = None

    def run(self, jobs: Sequence[Job], stage: str = "Training") -> list[list[Result]]:
        """Each job's results. If one fails, or the user interrupts, the others stop."""
        costs = [_cost(job) for job in jobs]
        shares = [0.0] * len(jobs)
        stopping = threading.Event()

        def note(index: int, share: float) -> None:
            if stopping.is_set():
                raise CancelledError
            shares[index] = share
            self.progress(
                stage, sum(s * c for s, c in zip(shares, costs, strict=True)) / sum(costs)
            )

        self.progress(stage, 0.0)
        results: list[list[Result]] = [[] for _ in jobs]
        # More threads than cores, so that a job which waits for another's compiling wastes none.
        with single_threaded_blas(), ThreadPoolExecutor(3 * core_count()) as threads:
            futures = {}
            # The longest first, so that no core is left alone with one at the end.
            for index in sorted(range(len(jobs)), key=lambda index: -costs[index]):
                if self.executor is None:
                    future = threads.submit(run_job, jobs[index], partial(note, index))
                else:
                    future = self.executor.submit(run_job, jobs[index], _stop_if_withdrawn)
                futures[future] = index
            try:
                waiting = set(futures)
                while waiting:
                    done, waiting = wait(waiting, _SECONDS_BETWEEN_NOTES, FIRST_COMPLETED)
                    for future in done:
                        results[futures[future]] = future.result()
                        note(futures[future], 1.0)
                    if waiting and self.executor is not None:
                        # Jobs elsewhere are silent, and `progress` may want to stop them.
                        note(futures[next(iter(waiting))], 0.0)
            finally:
                stopping.set()
                for future in futures:
                    future.cancel()
        return results


def _stop_if_withdrawn(_share: float) -> None:
    """Dask only marks a running task as cancelled, which would leave its worker busy."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):  # not on a Dask worker
            worker = distributed.get_worker()
            if worker.state.tasks[worker.get_current_task()].state == "cancelled":
                raise TrainingError("The job was withdrawn.")


def _cost(job: Job) -> float:
    recipe, encoder = job.runs[0].recipe, job.encoder.encoder
    parameters, _ = count_values(recipe, encoder.width, encoder.embeddable, job.head.outputs)
    members = sum(len(run.held_out) for run in job.runs)
    return parameters * members * recipe.training.epochs * len(job.source)


@dataclass(frozen=True)
class TimedWorkers:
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
def working_until(
    deadline: float, workers: Workers, tick: Callable[[], None]
) -> Iterator[TimedWorkers]:
    """`deadline` is a `perf_counter` time. Leaving the block stops whatever still runs."""
    leaving = threading.Event()

    def check(_stage: str, share: float) -> None:
        tick()
        if share < 1 and (leaving.is_set() or time.perf_counter() > deadline):
            raise CancelledError

    count = core_count() + 1 if workers.executor is None else _THREADS_FOR_A_CLUSTER
    with ThreadPoolExecutor(count) as threads:
        try:
            yield TimedWorkers(threads, replace(workers, progress=check))
        finally:
            leaving.set()
