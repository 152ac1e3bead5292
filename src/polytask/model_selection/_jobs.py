"""Running independent jobs: in turn, on threads, or on the workers of a joblib backend."""

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import ThreadingBackend, get_active_backend
from sklearn import config_context, get_config

from polytask._numerics.loop import raise_if_cancelled
from polytask._numerics.threads import blas_threads
from polytask.model_selection._threads import (
    has_spare_thread,
    has_threads,
    run_on_threads,
    shared_threads,
)
from polytask.model_selection._throttle import Throttle


class Shared:
    """Data for many jobs. joblib's Dask backend sends an argument once only if it looks large."""

    def __sizeof__(self) -> int:
        return 2**20


def workers(n_jobs: int | None, at_once: bool = True) -> AbstractContextManager[None]:
    """Within it, every `run_jobs` uses the same threads, if threads are what `n_jobs` means."""
    count = effective_n_jobs(n_jobs)
    if count > 1 and isinstance(get_active_backend(prefer="threads")[0], ThreadingBackend):
        return shared_threads(Throttle(count, at_once))
    return nullcontext()


def has_spare_worker(n_jobs: int | None) -> bool:
    return has_spare_thread() if has_threads() else effective_n_jobs(n_jobs) > 1


def run_jobs(
    function: Callable[..., Any],
    jobs: Sequence[tuple[Any, ...]],
    n_jobs: int | None = 1,
    on_result: Callable[[int, Any], None] = lambda position, result: None,
) -> list[Any]:
    """The results of `function(*job)`. `on_result` gets each as it ends, one at a time.

    Inside `workers` they share its threads, whatever `n_jobs` is.
    """
    results: list[Any] = [None] * len(jobs)
    config, lock = get_config(), threading.Lock()

    def keep(position: int, result: Any) -> None:
        with lock:
            results[position] = result
            on_result(position, result)

    def run_here(position: int) -> None:
        raise_if_cancelled()  # Another job may have failed.
        keep(*_run(config, position, function, *jobs[position]))

    # Workers then do not crowd each other, and sums round alike for any number of them.
    with blas_threads(1), workers(n_jobs):
        if has_threads():
            run_on_threads([partial(run_here, position) for position in range(len(jobs))])
        elif effective_n_jobs(n_jobs) == 1:
            for position in range(len(jobs)):
                run_here(position)
        else:
            streams = get_active_backend()[0].supports_return_generator
            return_as = "generator_unordered" if streams else "list"
            calls = (delayed(_run)(config, i, function, *job) for i, job in enumerate(jobs))
            for ended in Parallel(n_jobs, return_as=return_as, batch_size=1)(calls):
                keep(*ended)
    return results


def _run(config: dict[str, Any], position: int, function: Any, *job: Any) -> tuple[int, Any]:
    with config_context(**config):  # It holds for one thread only.
        return position, function(*job)
