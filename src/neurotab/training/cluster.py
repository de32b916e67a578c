"""A Dask cluster as a `concurrent.futures.Executor`, whose failures are the user's errors."""

import pickle
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future, InvalidStateError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, ParamSpec, Protocol, TypeAlias, TypeVar

from neurotab.base.errors import ClusterError, OptionError, require_extra
from neurotab.base.threads import run_repeatably

_Arguments = ParamSpec("_Arguments")
_Kept = TypeVar("_Kept")
_Result = TypeVar("_Result")

SECONDS_TO_CONNECT = 4.0
# Time enough for a worker that died to be started again.
SECONDS_WITHOUT_WORKERS = 60.0
_SECONDS_BETWEEN_LOOKS = 0.5


class DaskClient(Protocol):
    """A `distributed.Client`, described without importing Dask."""

    def get_executor(self, **kwargs: Any) -> Any: ...


ClusterLike: TypeAlias = str | DaskClient | None


@contextmanager
def connect(cluster: ClusterLike) -> Iterator["Cluster | None"]:
    """Yield the cluster's executor, or None for no cluster. A user's own client is left open."""
    if cluster is None:
        yield None
        return
    distributed = sys.modules.get("distributed")
    is_client = distributed is not None and isinstance(cluster, distributed.Client)
    # Given no address, Dask would start a cluster of its own.
    if not (is_client or (isinstance(cluster, str) and cluster.strip())):
        raise OptionError(
            "--cluster takes a scheduler's address, such as tcp://10.0.0.5:8786, or in Python a "
            f"distributed.Client, not {cluster!r}."
        )
    with ExitStack() as undo:
        if isinstance(cluster, str):
            client = _client_for(cluster.strip())
            undo.callback(_close, client)
        else:
            client = cluster
        yield undo.enter_context(Cluster(client))


def _client_for(address: str) -> Any:
    require_extra("cluster", "Using a cluster")
    from distributed import Client

    try:
        return Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, TypeError) as error:
        detail = str(error).partition("\n")[0].rstrip(".")
        raise ClusterError(
            f"Cannot reach a Dask scheduler at {address}: {detail}. Start one with "
            "`dask scheduler`, and give the address that it prints."
        ) from error


def _close(client: Any) -> None:
    # A client that has lost its scheduler closes by itself, and logs a traceback if hurried.
    if client.status == "running":
        with suppress(OSError):
            client.close(timeout=SECONDS_TO_CONNECT)


class Cluster(Executor):
    """Dask places each call, and repeats it elsewhere if its worker dies."""

    def __init__(self, client: Any) -> None:
        if client.status != "running":
            raise ClusterError(f"The Dask client is {client.status}. Give one that is connected.")
        self._client, self._name = client, f"The Dask cluster at {client.scheduler.address}"
        self.workers = self._check_workers()
        self._executor = client.get_executor(pure=False)
        self._waiting: set[Future[Any]] = set()
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def _check_workers(self) -> int:
        from importlib.metadata import PackageNotFoundError, version

        try:
            self._client.wait_for_workers(1, timeout=SECONDS_TO_CONNECT)
        except TimeoutError:
            raise ClusterError(
                f"{self._name} has no workers. Start some with "
                f"`dask worker {self._client.scheduler.address}`."
            ) from None
        found, own = self._client.run(version, "neurotab", on_error="return"), version("neurotab")
        for worker, theirs in found.items():
            is_absent = isinstance(theirs, PackageNotFoundError)
            if is_absent or (isinstance(theirs, str) and theirs != own):
                raise ClusterError(
                    f"The worker at {worker} has {'no neurotab' if is_absent else theirs}. "
                    f"Install neurotab {own} on every worker."
                )
        return len(found)

    def submit(
        self,
        fn: Callable[_Arguments, _Result],
        /,
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> Future[_Result]:
        """Run a call on some worker."""
        import dask.config

        # As bytes, so that the scheduler neither searches the arguments nor imports JAX. They go
        # with the task, since data scattered beforehand would be lost with a worker that dies.
        call = pickle.dumps(partial(fn, *args, **kwargs), pickle.HIGHEST_PROTOCOL)
        if self._client.status != "running":
            raise self._lost()
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            task = self._executor.submit(_run, call)
        outcome: Future[_Result] = Future()
        self._waiting.add(outcome)
        outcome.add_done_callback(self._waiting.discard)
        outcome.add_done_callback(lambda _: self._client.status == "running" and task.cancel())
        task.add_done_callback(partial(self._pass_on, outcome))
        return outcome

    def _pass_on(self, outcome: Future[_Result], task: Future[_Result]) -> None:
        from distributed import KilledWorker

        error = self._lost() if task.cancelled() else task.exception()
        if isinstance(error, CancelledError | ConnectionError):
            error = self._lost()
        elif isinstance(error, KilledWorker):
            error = ClusterError(
                f"{self._name} gave up on a job, after each worker that tried it died. They may "
                "have run out of memory: raise their --memory-limit, or lower their --nthreads."
            )
        with suppress(InvalidStateError):
            if error is None:
                outcome.set_result(task.result())
            else:
                outcome.set_exception(error)

    def _lost(self) -> ClusterError:
        return ClusterError(f"{self._name} was lost, or cancelled the work. Check its scheduler.")

    def _watch(self) -> None:
        """Dask would wait for ever for a worker to come back."""
        last_seen = time.monotonic()
        while not self._closed.wait(_SECONDS_BETWEEN_LOOKS):
            with suppress(Exception):  # A lost scheduler cancels the tasks by itself.
                if not self._waiting or self._client.nthreads():
                    last_seen = time.monotonic()
            if time.monotonic() - last_seen > SECONDS_WITHOUT_WORKERS:
                error = ClusterError(
                    f"{self._name} has had no workers for {SECONDS_WITHOUT_WORKERS:g} seconds. "
                    "See in their logs why they stopped, and start them again."
                )
                for outcome in self._waiting.copy():
                    with suppress(InvalidStateError):
                        outcome.set_exception(error)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Withdraw the calls that nobody is waiting for any more."""
        self._closed.set()
        for outcome in self._waiting.copy():
            outcome.cancel()

    def in_order(
        self, calls: Iterable[tuple[_Kept, Callable[[], _Result]]]
    ) -> Iterator[tuple[_Kept, _Result]]:
        """Pair each call's result with what was kept here, reading ahead only to feed workers."""
        running: deque[tuple[_Kept, Future[_Result]]] = deque()
        for kept, call in calls:
            running.append((kept, self.submit(call)))
            if len(running) > self.workers + 1:
                kept, oldest = running.popleft()
                yield kept, oldest.result()
        while running:
            kept, oldest = running.popleft()
            yield kept, oldest.result()


def _run(call: bytes) -> Any:
    return run_repeatably(pickle.loads(call))
