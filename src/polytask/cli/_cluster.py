"""Work on a Dask cluster. Parquet data stay there; other files are read here."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import joblib
import pandas as pd

from polytask._parameters import check_count, listed
from polytask.cli._options import Cluster, FileOptions, Roles
from polytask.cli._training import MAX_CLASSES, Training, prepare, reading_options, require_target
from polytask.io._bytes import import_extra, library_errors
from polytask.io._formats import is_parquet
from polytask.io._names import tidy
from polytask.io._parquet import frame_source
from polytask.io._read import read_sources
from polytask.io._source import Source

_SAMPLE_ROWS = 1000
_CONNECT_SECONDS = 10


@contextmanager
def connected(cluster: Cluster) -> Iterator[None]:
    if not cluster.wanted:
        yield
        return
    if cluster.workers is not None and cluster.scheduler is not None:
        raise ValueError("Give --workers or --scheduler, not both.")
    distributed = import_extra("distributed", "dask")
    with ExitStack() as stack:
        address = cluster.scheduler
        if address is None:
            check_count("--workers", cluster.workers)
            local = distributed.LocalCluster(
                n_workers=cluster.workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.CRITICAL,
            )
            address = stack.enter_context(local)
        stack.enter_context(distributed.Client(address, timeout=_CONNECT_SECONDS))
        stack.enter_context(joblib.parallel_config(backend="dask"))
        yield


def stays_on_cluster(paths: list[Path], files: FileOptions, cluster: Cluster) -> bool:
    return cluster.wanted and all(map(is_parquet, paths)) and (len(paths) == 1 or files.stack)


def _lazy_frame(paths: list[Path]) -> Any:
    frames = import_extra("dask.dataframe", "dask")
    for path in paths:
        path.stat()
    try:
        with library_errors("Parquet"):
            frame = frames.concat([frames.read_parquet(str(path.resolve())) for path in paths])
    except ValueError as error:
        raise ValueError(f"{paths[0]}: {error}") from error
    if not len(frame.columns):
        raise ValueError(f"{paths[0]} holds no Parquet file.")
    frame = frame if frame.index.name is None else frame.reset_index()
    untidy = {name: tidy(name) for name in frame.columns if tidy(name) != name}
    return frame.rename(columns=untidy) if untidy else frame


def _source(part: pd.DataFrame, name: str) -> Source:
    return replace(frame_source(part), file=name)


def lazy_training(paths: list[Path], roles: Roles, files: FileOptions) -> Training:
    """The first rows give the columns their roles, and one look at the targets gives the kind."""
    frame = _lazy_frame(paths)
    parts = (part.head(_SAMPLE_ROWS, compute=False).compute() for part in frame.partitions)
    sample = next((part for part in parts if len(part)), None)
    if sample is None:
        raise ValueError(f"{paths[0]}: There are no rows of data.")
    read = read_sources([_source(sample, str(paths[0]))], reading_options(roles, files))
    require_target(read)
    layout = read._layout
    text = [name for name in layout.features if name in layout.categorical]
    if text or roles.tfidf:
        raise ValueError(
            f"{listed(text) or '--tfidf'}: rows that stay on a cluster are not encoded or weighed. "
            "Give numeric features, or leave out --workers and --scheduler."
        )
    y = frame[list(layout.targets)]
    labels = y.map_partitions(_distinct_values, meta=y._meta.astype(object)).compute()
    training = prepare(read, labels, paths, roles)
    data = replace(
        training.data,
        X=frame[[*layout.features, *filter(None, [layout.task])]],
        y=y if len(layout.targets) > 1 else frame[layout.targets[0]],
        groups=frame[layout.group] if layout.group else None,
    )
    n_tasks = max(training.n_tasks, 2 if layout.task else 1)  # The sample may show only one.
    return replace(training, data=data, filler=None, n_tasks=n_tasks, notices=list(read.notices))


def _distinct_values(part: pd.DataFrame) -> pd.DataFrame:
    """Enough of each column's values to tell classes from a quantity."""
    shown = {
        name: column.dropna().unique()[: MAX_CLASSES + 1].tolist() for name, column in part.items()
    }
    return pd.DataFrame({name: pd.Series(values, dtype=object) for name, values in shown.items()})


def over_partitions(paths: list[Path], work: Callable[[list[Source]], Any]) -> Iterator[Any]:
    """The result for each partition that has rows, in order. Few are held at a time."""
    client = import_extra("distributed", "dask").get_client()
    delayed = import_extra("dask", "dask").delayed
    shared = client.scatter([work], hash=False)[0]
    jobs = [
        delayed(_on_partition)(shared, part, f"{paths[0]}, part {number}")
        for number, part in enumerate(_lazy_frame(paths).to_delayed(), start=1)
    ]
    step = 2 * max(sum(client.nthreads().values()), 1)
    for start in range(0, len(jobs), step):
        results = client.gather(client.compute(jobs[start : start + step]))
        yield from (result for result in results if result is not None)


def _on_partition(work: Callable[[list[Source]], Any], part: pd.DataFrame, name: str) -> Any:
    return work([_source(part, name)]) if len(part) else None
