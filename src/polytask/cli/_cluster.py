"""Work on a Dask cluster. Parquet data stay there; other files are read here."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import joblib
import pandas as pd

from polytask import InputError, MultiTaskSearchCV, io
from polytask._parameters import check_count, listed
from polytask.cli._messages import tell
from polytask.cli._options import Cluster, FileOptions, Roles
from polytask.cli._targets import MAX_CLASSES
from polytask.cli._training import Training, count_levels, prepare, read_labelled
from polytask.io._files import import_extra, is_parquet
from polytask.model_selection._progress import shown_progress

_SAMPLE_ROWS = 1000
_CONNECT_SECONDS = 10


@contextmanager
def connected(cluster: Cluster) -> Iterator[None]:
    if not cluster.wanted:
        yield
        return
    if cluster.workers is not None and cluster.scheduler is not None:
        raise InputError("Give --workers or --scheduler, not both.")
    distributed = import_extra("distributed", "dask")
    with ExitStack() as stack:
        address = cluster.scheduler
        if address is None:
            check_count("workers", cluster.workers)
            local = distributed.LocalCluster(
                n_workers=cluster.workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.CRITICAL,
            )
            address = stack.enter_context(local)
        try:
            stack.enter_context(distributed.Client(address, timeout=_CONNECT_SECONDS))
        except ValueError as error:
            raise InputError(f"--scheduler: {error}") from error
        stack.enter_context(joblib.parallel_config(backend="dask"))
        yield


def stays_on_cluster(paths: Sequence[Path], files: FileOptions, cluster: Cluster) -> bool:
    as_they_are = not files.transpose and (len(paths) == 1 or files.stack)
    return cluster.wanted and all(map(is_parquet, paths)) and as_they_are


def lazy_training(paths: Sequence[Path], roles: Roles, files: FileOptions) -> Training:
    """The first rows give the columns their roles, and one look at the targets gives the kind."""
    frame = io.read_lazily(paths)
    parts = (part.head(_SAMPLE_ROWS, compute=False).compute() for part in frame.partitions)
    sample = next((part for part in parts if len(part)), None)
    if sample is None:
        raise InputError(f"{paths[0]}: There are no rows of data.")
    read = read_labelled({str(paths[0]): sample}, roles, files)
    layout = read.layout
    text = [*count_levels(read), *layout.dates, *layout.groupings]
    if text or roles.tfidf:
        raise InputError(
            f"{listed(text) or '--tfidf'}: rows that stay on a cluster are not encoded or weighed. "
            "Give numeric features, or leave out --workers and --scheduler."
        )
    tell(read.notices)
    y = frame[list(layout.targets)]
    with shown_progress("Reading the targets"):
        labels = y.map_partitions(_distinct_values, meta=dict.fromkeys(y.columns, object)).compute()
    training = prepare(read, labels, paths, roles)
    layout, weights = training.data.layout, training.roles.weights
    group = layout.group or next((name for name in layout.ids if name != layout.task), None)
    data = replace(
        training.data,
        X=frame[[*layout.features, *filter(None, [layout.task])]],
        y=y if len(layout.targets) > 1 else frame[layout.targets[0]],
        groups=None if read.groups is None else frame[group],
    )
    # The sample's rows are not the data's.
    summary = training.summary | {"Data": training.summary["Data"].partition(", ")[2]}
    weights = weights and frame[weights]
    return replace(training, data=data, on_cluster=True, summary=summary, weights=weights)


def _distinct_values(part: pd.DataFrame) -> pd.DataFrame:
    """Enough of each column's values to tell classes from a quantity."""
    shown = {
        name: column.dropna().unique()[: MAX_CLASSES + 1].tolist() for name, column in part.items()
    }
    return pd.DataFrame({name: pd.Series(values, dtype=object) for name, values in shown.items()})


def fit_on_cluster(model: Any, training: Training, scoring: str | None, jobs: int) -> Any:
    """A search, since it sums all folds in one pass. Only its folds can keep groups together."""
    data = training.data
    tunes = scoring is not None or data.groups is not None
    search = MultiTaskSearchCV(model, None if tunes else {}, scoring=scoring, n_jobs=jobs)
    return search.fit(data.X, data.y, training.weights, groups=data.groups)


def over_partitions(paths: Sequence[Path], work: Callable[[Any], Any]) -> Iterator[Any]:
    """The result for each partition that has rows, in order. Few are held at a time."""
    client = import_extra("distributed", "dask").get_client()
    delayed = import_extra("dask", "dask").delayed
    shared = client.scatter([work], hash=False)[0]
    jobs = [
        delayed(_on_partition)(shared, part, f"{paths[0]}, part {number}")
        for number, part in enumerate(io.read_lazily(paths).to_delayed(), start=1)
    ]
    step = 2 * max(sum(client.nthreads().values()), 1)
    for start in range(0, len(jobs), step):
        results = client.gather(client.compute(jobs[start : start + step]))
        yield from (result for result in results if result is not None)


def _on_partition(work: Callable[[Any], Any], part: pd.DataFrame, name: str) -> Any:
    return work({name: part}) if len(part) else None
