"""Running jobs through joblib, showing their progress, and stopping them on an interrupt."""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn import config_context, get_config

from polytask._numerics.threads import blas_threads
from polytask._parameters import counted
from polytask._solvers.loop import cancelled_by, raise_if_cancelled

_SECONDS_BETWEEN_LINES = 10.0


class Shared:
    """Data for many jobs. joblib's Dask backend sends an argument once only if it looks large."""

    def __sizeof__(self) -> int:
        return 2**20


class _Stop(threading.Event):
    def __reduce__(self) -> tuple[Any, ...]:
        return _Stop, ()  # It cannot reach another process, which joblib stops by itself.


def run_jobs(
    function: Callable[..., Any], jobs: Sequence[tuple[Any, ...]], n_jobs: int | None
) -> Iterator[tuple[int, Any]]:
    """Yield each job's position and result as it ends."""
    # Workers then do not crowd each other, and sums round alike for any number of them.
    with blas_threads(1):
        if effective_n_jobs(n_jobs) == 1:
            yield from enumerate(function(*job) for job in jobs)
            return
        streams = get_active_backend(prefer="threads")[0].supports_return_generator
        return_as = "generator_unordered" if streams else "list"
        pool = Parallel(n_jobs, prefer="threads", return_as=return_as, batch_size=1)
        config, stop = get_config(), _Stop()
        try:
            for result in pool(
                delayed(_run)(config, stop, i, function, *job) for i, job in enumerate(jobs)
            ):
                raise_if_cancelled()  # These jobs may be part of one that was stopped.
                yield result
        finally:
            stop.set()  # After an interrupt or an error, joblib leaves its threads running.


def _run(config: dict[str, Any], stop: _Stop, index: int, function: Any, *job: Any) -> Any:
    with config_context(**config), cancelled_by(stop):  # Both hold for one thread only.
        return index, function(*job)


@dataclass
class Progress:
    planned: int = 0
    done: int = 0


@contextmanager
def shown_progress(title: str, verbose: int) -> Iterator[Progress]:
    """Counts of fits, shown on standard error: as a bar on a terminal, else as occasional lines."""
    progress, finished = Progress(), threading.Event()
    show = _show_bar if verbose and sys.stderr.isatty() else _show_lines
    watcher = threading.Thread(target=show, args=(title, progress, finished))
    if verbose:
        watcher.start()
    try:
        yield progress
    finally:
        finished.set()
        if verbose:
            watcher.join()


def _show_bar(title: str, progress: Progress, finished: threading.Event) -> None:
    import rich.console  # `import polytask` loads no terminal library.
    import rich.progress

    with rich.progress.Progress(console=rich.console.Console(stderr=True)) as bar:
        task, is_over = bar.add_task(title), False
        while not is_over:
            is_over = finished.wait(0.1)
            bar.update(task, completed=progress.done, total=progress.planned)


def _show_lines(title: str, progress: Progress, finished: threading.Event) -> None:
    start = time.monotonic()
    while not finished.wait(_SECONDS_BETWEEN_LINES):
        fits = f"{progress.done:,} of {counted(progress.planned, 'planned fit')}"
        print(f"{title}: {fits} done after {time.monotonic() - start:.0f} s.", file=sys.stderr)
