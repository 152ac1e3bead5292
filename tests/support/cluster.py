"""A local cluster of two worker processes, and partitions that report on or disturb a pass."""

import multiprocessing
import os
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from distributed.utils import get_mp_context

WORKER_MEMORY = 2**31
PRELOADED = [
    *("distributed", "dask.array", "dask.dataframe"),
    *("polytask.model_selection", "polytask._data.centering_kernel"),
]


@contextmanager
def forked_workers():
    """Workers are forked from one new process, which spares each some seconds of imports."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        yield
        return
    with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
        get_mp_context().set_forkserver_preload(PRELOADED)
        yield


@contextmanager
def two_workers():
    with (
        forked_workers(),
        # On a busy machine, replacing a killed worker can take longer than Dask waits by default.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "10 minutes"}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=WORKER_MEMORY,
            host="127.0.0.1",
            dashboard_address=None,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def in_chunks(rows, *arrays):
    return [None if a is None else da.from_array(a, (rows, *a.shape[1:])) for a in arrays]


def logged(array, folder: Path, kill_at=None):
    """Each chunk leaves a file when it is computed. Read number `kill_at` ends its process."""
    test_process = os.getpid()

    def read(chunk):
        if kill_at is not None and len(list(folder.glob("read-*"))) >= kill_at:
            assert os.getpid() != test_process
            try:
                (folder / "killed").touch(exist_ok=False)
            except FileExistsError:
                pass
            else:
                os._exit(1)
        (folder / f"read-{uuid4()}").touch()
        return chunk

    return array.map_blocks(read, meta=np.empty((0,) * array.ndim))


def count_reads(folder: Path):
    return len(list(folder.glob("read-*")))
