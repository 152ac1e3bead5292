"""BLAS's limit belongs to the whole process, so every fit must leave it as it found it."""

from unittest.mock import Mock

import numpy as np
import pytest

from polytask import AGILERegressor, CASORegressor
from polytask._numerics import threads
from polytask._numerics.threads import blas_threads

pytestmark = pytest.mark.usefixtures("reference_strengths")


@pytest.fixture
def limits():
    blas = threads._thread_pools().select(user_api="blas")
    with blas.limit(limits=3):
        # A solver of CVXPY's may have brought a BLAS that has one thread only.
        libraries = [library for library in blas.lib_controllers if library.num_threads == 3]
        if not libraries:
            pytest.skip("This BLAS has no limit to set.")
        yield lambda: {library.num_threads for library in libraries}


@pytest.mark.parametrize(("first", "second"), [(1, 2), (2, 1), (1, 1)])
def test_fits_that_overlap_restore_the_limit(first, second, limits):
    earlier, later = blas_threads(first), blas_threads(second)
    earlier.__enter__()
    with later:
        assert limits() == {1}
        earlier.__exit__(None, None, None)
        assert max(limits()) == second
    assert limits() == {3}


def test_an_interrupt_leaves_no_limit_behind(limits, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(threads, "_thread_pools", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt), blas_threads(1):
            pass
    with blas_threads(2):
        assert max(limits()) == 2
        assert [
            pool["num_threads"] for pool in threads._thread_pools().select(user_api="blas").info()
        ].count(2) == 1
    with pytest.raises(KeyboardInterrupt), blas_threads(2):
        raise KeyboardInterrupt
    assert limits() == {3}


@pytest.mark.parametrize(("least", "expected"), [(100, 1), (10, 3)])
def test_agile_iterates_on_small_moments_with_one_thread(least, expected, limits, monkeypatch):
    seen, eigvalsh = set(), np.linalg.eigvalsh
    monkeypatch.setattr(threads, "_LEAST_FOR_THREADS", least)
    monkeypatch.setattr(np.linalg, "eigvalsh", lambda a: seen.update(limits()) or eigvalsh(a))
    X, y = np.hsplit(np.random.default_rng(0).normal(size=(500, 6)), [4])
    AGILERegressor(views=[2, 2]).fit(X, y)
    assert seen == {expected}


@pytest.mark.parametrize(("n_unlabeled", "expected"), [(0, 1), (15, 3)])
def test_unlabeled_rows_count_as_work(n_unlabeled, expected, limits, monkeypatch):
    seen, eigvalsh = set(), np.linalg.eigvalsh
    monkeypatch.setattr(threads, "_LEAST_FOR_THREADS", 1100)
    monkeypatch.setattr(np.linalg, "eigvalsh", lambda a: seen.update(limits()) or eigvalsh(a))
    X, y = np.hsplit(np.random.default_rng(0).normal(size=(5 + n_unlabeled, 42)), [40])
    y[5:] = np.nan
    AGILERegressor(views=[20, 20]).fit(X, y)
    assert seen == {expected}


def test_many_tasks_make_a_fit_large(limits, monkeypatch):
    seen, eigh = set(), np.linalg.eigh
    monkeypatch.setattr(threads, "_LEAST_FOR_THREADS", 2000)
    monkeypatch.setattr(np.linalg, "eigh", lambda matrix: seen.update(limits()) or eigh(matrix))
    X, y = np.hsplit(np.random.default_rng(0).normal(size=(30, 14)), [4])
    CASORegressor().fit(X, y)
    assert seen == {3}


@pytest.mark.parametrize(
    ("least", "n_jobs", "expected"), [(1e9, None, 1), (1e9, 2, 1), (0, None, 3), (0, 2, 2)]
)
def test_only_a_large_fit_gets_threads(least, n_jobs, expected, limits, monkeypatch):
    seen, eigh = set(), np.linalg.eigh
    monkeypatch.setattr(threads, "_LEAST_FOR_THREADS", least)
    monkeypatch.setattr(np.linalg, "eigh", lambda matrix: seen.add(max(limits())) or eigh(matrix))
    X = np.random.default_rng(0).normal(size=(30, 4))
    CASORegressor(n_jobs=n_jobs).fit(X, X[:, :2]).adapt(X, X[:, 2:])
    assert seen == {expected}
    assert limits() == {3}
