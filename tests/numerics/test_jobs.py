import os
import threading
import time
from concurrent.futures import CancelledError

import pytest
from joblib import parallel_config
from sklearn import config_context, get_config

from polytask._numerics import jobs
from polytask._numerics.caching import cached_property
from polytask._numerics.jobs import run_jobs
from polytask._numerics.loop import raise_if_cancelled
from polytask._numerics.threads import run_in_threads

PATIENCE = 20


@pytest.fixture(autouse=True)
def threads_always_pay(monkeypatch):
    monkeypatch.setattr(jobs, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(jobs, "_LEAST_CORES", 0)


def numbered(count):
    return [(i,) for i in range(count)]


def test_jobs_run_together_with_the_callers_settings_and_results_keep_their_order():
    together, seen = threading.Barrier(3, timeout=PATIENCE), {}

    def job(i):
        if i:
            together.wait()
        return i, get_config()["working_memory"]

    with config_context(working_memory=7):
        results = run_jobs(job, numbered(10), 3, seen.__setitem__)
    assert results == [seen[i] for i in range(10)] == [(i, 7) for i in range(10)]


def test_short_jobs_stay_on_the_callers_thread(monkeypatch):
    monkeypatch.setattr(jobs, "_LEAST_SECONDS", PATIENCE)
    assert set(run_jobs(threading.get_ident, [()] * 9, 2)) == {threading.get_ident()}


def test_threads_that_leave_the_cores_idle_take_turns(monkeypatch):
    monkeypatch.setattr(jobs, "_LEAST_CORES", 1e6)
    running = set()

    def job(i):
        running.add(i)
        time.sleep(0.005)
        others = running - {i, 1, 2}  # Those two are the trial.
        running.remove(i)
        return i > 2 and others

    assert not any(run_jobs(job, numbered(9), 2))


def test_a_worker_starts_no_threads():
    def outer(_):
        used = set(run_jobs(threading.get_ident, [()] * 4, 8))
        run_in_threads(lambda *_: used.add(threading.get_ident()), 4, 4)
        return used == {threading.get_ident()}

    assert run_jobs(outer, numbered(4), 2) == [False, True, True, True]


def test_the_active_backend_gets_the_jobs():
    with parallel_config("loky"):
        assert os.getpid() not in run_jobs(os.getpid, [()] * 3, 2)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_an_interrupt_or_an_error_stops_the_other_threads(error, nested):
    started, stopped = threading.Event(), threading.Event()

    def endless():
        started.set()
        try:
            for _ in range(1000 * PATIENCE):
                raise_if_cancelled()
                time.sleep(0.001)
        except CancelledError:
            stopped.set()
            raise

    def job(i):
        if i == 1:
            run_jobs(endless, [()]) if nested else endless()
        elif i == 2:
            started.wait(PATIENCE)
            raise error

    with pytest.raises(error):
        run_jobs(job, numbered(3), 2)
    assert stopped.wait(PATIENCE)


def test_no_result_is_reported_after_an_error():
    started, raised, late, seen = threading.Event(), threading.Event(), [], {}

    def job(i):
        if i == 1:
            late.append(threading.current_thread())
            started.set()
            raised.wait(PATIENCE)
        elif i == 2:
            started.wait(PATIENCE)
            raise ValueError("second")

    with pytest.raises(ValueError, match="second"):
        run_jobs(job, numbered(3), 2, seen.__setitem__)
    raised.set()
    late[0].join(PATIENCE)
    assert list(seen) == [0]


def test_two_instances_compute_a_cached_property_at_the_same_time():
    together = threading.Barrier(2, timeout=PATIENCE)

    class Fold:
        @cached_property
        def gram(self):
            return together.wait()

    folds = Fold(), Fold()
    run_jobs(lambda fold: fold and fold.gram, [(None,), *zip(folds)], 2)
    assert sorted(fold.gram for fold in folds) == [0, 1]
