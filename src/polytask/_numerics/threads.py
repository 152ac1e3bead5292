"""Threads: ours for kernels, and a limit on BLAS's."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import pairwise

from threadpoolctl import ThreadpoolController

# Waking BLAS's threads can take a tenth of a second, about as long as a fit of this much work.
_LEAST_FOR_THREADS = 1e9

in_worker = ContextVar("in_worker", default=False)  # The cores are then already shared out.

_limits: dict[object, int] = {}  # Of every `blas_threads` that has not ended, on any thread.
_applied, _lock = ExitStack(), threading.Lock()


def run_in_threads(function: Callable[[int, int], None], count: int, threads: int) -> None:
    """Call `function(first, last)` on shares of `range(count)` that are independent.

    Not through joblib, which polls for results every 10 ms: longer than most kernels run.
    A product of 8 ms took 6 ms on two of these threads, and 12 ms on two of joblib's.
    """
    threads = min(threads, count)
    if threads <= 1 or in_worker.get():
        function(0, count)
        return
    *others, largest = pairwise(count * i // threads for i in range(threads + 1))
    with ThreadPoolExecutor(len(others)) as pool:
        results = pool.map(lambda share: function(*share), others)
        function(*largest)  # The caller's core has the data in its caches.
        list(results)


@contextmanager
def blas_threads(count: int | None) -> Iterator[None]:
    """None leaves BLAS as it is.

    The limit holds for the whole process. So where fits overlap the lowest one counts, and the
    last to end puts back what the first found.
    """
    if count is None:
        yield
        return
    owner = object()
    try:  # An interrupt may come while the limit is being set.
        _change_limit(owner, count)
        yield
    finally:
        _change_limit(owner, None)


def blas_threads_for(work: float) -> AbstractContextManager[None]:
    """One thread, unless there are enough multiplications to repay waking the others."""
    return blas_threads(1 if work < _LEAST_FOR_THREADS else None)


def _change_limit(owner: object, count: int | None) -> None:
    with _lock:
        before = min(_limits.values(), default=None)
        _limits.pop(owner, None)
        if count is not None:
            _limits[owner] = count
        lowest = min(_limits.values(), default=None)
        if lowest != before:
            _applied.close()
            if lowest is not None:
                blas = _thread_pools().select(user_api="blas")
                _applied.enter_context(blas.limit(limits=lowest))
                # NumPy and SciPy may each bring a BLAS, and their threads would fight for cores.
                rest = [pool.filepath for pool in blas.lib_controllers if pool.num_threads > 1][1:]
                _applied.enter_context(blas.select(filepath=rest).limit(limits=1))


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()  # Finding the libraries takes longer than a small fit.
