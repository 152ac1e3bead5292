"""Running jobs that share one large argument, through joblib."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from joblib import Parallel, delayed
from sklearn import config_context, get_config

from polytask._numerics.threads import blas_threads


class Shared:
    """Data for many jobs. joblib's Dask backend sends an argument once only if it looks large."""

    def __sizeof__(self) -> int:
        return 2**20


def run_jobs(
    function: Callable[..., Any],
    jobs: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
    progress: str | None = None,
) -> Iterator[tuple[int, Any]]:
    """Yield each job's position and result as it ends. `progress` titles a bar."""
    config = get_config()
    # Workers then do not crowd each other, and sums round alike for any number of them.
    with blas_threads(1):
        pool = Parallel(n_jobs, prefer="threads", return_as="generator_unordered", batch_size=1)
        results = pool(delayed(_run)(config, i, function, *job) for i, job in enumerate(jobs))
        if progress is not None:
            from rich.console import Console  # `import polytask` loads no terminal library.
            from rich.progress import track

            results = track(results, progress, len(jobs), console=Console(stderr=True))
        yield from results


def _run(config: dict[str, Any], index: int, function: Callable[..., Any], *job: Any) -> Any:
    with config_context(**config):  # scikit-learn keeps its settings by thread.
        return index, function(*job)
