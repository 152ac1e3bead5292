"""Threads: ours for kernels, and a limit on BLAS's."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import Any

from threadpoolctl import ThreadpoolController


def run_in_threads(function: Callable[..., None], count: int, threads: int, *args: Any) -> None:
    """Call `function(first, last, *args)` on shares of `range(count)` that are independent."""
    threads = min(threads, count)
    if threads <= 1:
        function(0, count, *args)
        return
    *others, largest = pairwise(count * i // threads for i in range(threads + 1))
    with ThreadPoolExecutor(len(others)) as pool:
        results = pool.map(lambda share: function(*share, *args), others)
        function(*largest, *args)  # The caller's core has the data in its caches.
        list(results)


@contextmanager
def blas_threads(count: int | None) -> Iterator[None]:
    """None leaves BLAS as it is."""
    if count is None:
        yield
        return
    with _thread_pools().limit(limits=count, user_api="blas"):
        yield


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()  # Finding the libraries takes longer than a small fit.
