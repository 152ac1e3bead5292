"""Data that several rounds of jobs share, under joblib's Dask backend."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any
from uuid import uuid4

from joblib import effective_n_jobs, parallel_config
from joblib.parallel import get_active_backend


def sent_once(data: Any, n_jobs: int | None) -> AbstractContextManager[Any]:
    """Within it, jobs with `data` as an argument use a copy that the workers keep.

    Left to itself, joblib sends it again for each round. Other backends are not affected.
    """
    client = getattr(get_active_backend()[0], "client", None)
    if client is None or effective_n_jobs(n_jobs) == 1:
        return nullcontext()
    from dask.base import normalize_token
    from distributed import get_worker

    try:
        get_worker()
    except ValueError:
        # A fresh name each time, or Dask would hash all the data to make one.
        normalize_token.register(type(data), lambda _: uuid4().hex)
        return parallel_config(backend="dask", client=client, scatter=[data])
    return nullcontext()  # A search inside a comparison's job is not worth a copy on every worker.
