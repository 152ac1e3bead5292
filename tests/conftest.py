import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


# By default Python would search the libraries' million objects for garbage again and again.
gc.set_threshold(100_000)
# Dask's own profiler samples every worker and scheduler a hundred times a second.
os.environ["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """Test processes run side by side, and their matrices are small."""
    # For the processes that tests start, and for libraries that are loaded later.
    os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    with threadpool_limits(1):
        yield


@pytest.fixture
def reference_strengths(monkeypatch):
    """For tests of what follows the choice: `fit` takes each strength's reference value, unscaled.

    That suits any data, as numbers would not, and saves the fits on folds.
    """
    from polytask._estimators import base

    def choose(estimator, *_):
        return base.Choice({"standardize": estimator.standardize or False})

    monkeypatch.setattr(base, "choose", choose)


@pytest.fixture
def two_folds(monkeypatch):
    """For tests that need `fit` to choose and to calibrate, but not to choose well."""
    monkeypatch.setattr("polytask._estimators.tuning.choice._N_FOLDS", 2)


@pytest.fixture(scope="session")
def data_folder():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets, which may not be redistributed, are not in ../shared/data")
    return folder
