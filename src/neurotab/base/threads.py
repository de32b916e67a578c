"""Spreading work over the machine's cores, and telling an interface how far it has come."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING, Protocol, TypeVar

from neurotab.base.process import core_count

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController


_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_blas_lock = threading.Lock()
_blas_users: list[None] = []
_blas_limit = ExitStack()

# Called with the stage, such as "Training", and the share of it that is done. Any thread may call.
Progress = Callable[[str, float], None]


@cache
def _controller() -> "ThreadpoolController":
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Stop NumPy's own threads from spinning on the cores that ours are using.

    The limit is process-wide, so the last of several overlapping users restores it.
    """
    with _blas_lock:
        if not _blas_users:
            _blas_limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _blas_users.append(None)
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users.pop()
            if not _blas_users:
                _blas_limit.close()


def map_on_cores(function: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """`map`, on a thread per core. It pays where `function` spends its time inside NumPy."""
    if len(items) < 2:
        return [function(item) for item in items]
    with single_threaded_blas(), ThreadPoolExecutor(min(core_count(), len(items))) as threads:
        return list(threads.map(function, items))


def silent(_stage: str, _share: float) -> None:
    """The `Progress` that shows nothing."""


def run_repeatably(call: Callable[[], _Result]) -> _Result:
    """Run a call alike on any machine: how BLAS divides a product changes its last digit."""
    with single_threaded_blas():
        return call()


class CallsInOrder(Protocol):
    """Runs calls, here or elsewhere, and pairs each one's result with its item."""

    def __call__(
        self, calls: Iterable[tuple[_Item, Callable[[], _Result]]], /
    ) -> Iterator[tuple[_Item, _Result]]: ...
