"""Running independent jobs through joblib, on threads unless another backend is active."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import ThreadingBackend, get_active_backend
from sklearn import config_context, get_config

from polytask._numerics.loop import raise_if_cancelled, stop_event
from polytask._numerics.threads import blas_threads, in_worker

# A shorter job spends most of its time in the interpreter, where threads only contend for the GIL.
_LEAST_SECONDS = 0.15
# Measured: threads that together keep fewer cores busy are slower than one thread.
_LEAST_CORES = 1.6


class Shared:
    """Data for many jobs. joblib's Dask backend sends an argument once only if it looks large."""

    def __sizeof__(self) -> int:
        return 2**20


def run_jobs(
    function: Callable[..., Any],
    jobs: Sequence[tuple[Any, ...]],
    n_jobs: int | None = 1,
    on_result: Callable[[int, Any], None] = lambda position, result: None,
) -> list[Any]:
    """The results of `function(*job)`, in order. `on_result` gets each as it ends, one at a time.

    Jobs run in turn until one has proved long enough for threads. Inside a worker they all do.
    """
    results: list[Any] = [None] * len(jobs)
    config, lock = get_config(), threading.Lock()
    workers = 1 if in_worker.get() else effective_n_jobs(n_jobs)
    backend = get_active_backend(prefer="threads")[0]

    def keep(position: int, result: Any) -> None:
        with lock:
            raise_if_cancelled()  # The caller has already had the error, and expects no result.
            results[position] = result
            on_result(position, result)

    def work(position: int) -> None:
        keep(*_as_worker(config, position, function, *jobs[position]))

    if workers > 1 and not isinstance(backend, ThreadingBackend):
        return_as = "generator_unordered" if backend.supports_return_generator else "list"
        calls = (delayed(_as_worker)(config, i, function, *job) for i, job in enumerate(jobs))
        for ended in Parallel(workers, return_as=return_as, batch_size=1)(calls):
            keep(*ended)
        return results
    with blas_threads(1):  # Sums then round alike for any number of workers.
        for position, job in enumerate(jobs):
            raise_if_cancelled()
            start = time.perf_counter()
            keep(position, function(*job))
            rest = range(position + 1, len(jobs))
            if min(workers, len(rest)) > 1 and time.perf_counter() - start >= _LEAST_SECONDS:
                _on_threads(work, rest, workers)
                break
    return results


def _on_threads(work: Callable[[int], None], positions: range, workers: int) -> None:
    """An error or an interrupt stops the other threads at their solver's next iteration."""
    stop, turn = threading.Event(), threading.Lock()
    start, used = time.perf_counter(), time.process_time()

    def run(position: int) -> None:
        busy, elapsed = time.process_time() - used, time.perf_counter() - start
        contended = position >= positions.start + workers and busy < _LEAST_CORES * elapsed
        stop_event.set(stop)  # The pool's threads end with this call.
        with turn if contended else nullcontext():
            raise_if_cancelled()
            work(position)

    try:
        Parallel(workers, backend="threading")(map(delayed(run), positions))
    finally:
        stop.set()


def _as_worker(config: dict[str, Any], position: int, function: Any, *job: Any) -> tuple[int, Any]:
    token = in_worker.set(True)
    try:
        with config_context(**config), blas_threads(1):  # A worker inherits neither.
            return position, function(*job)
    finally:
        in_worker.reset(token)
