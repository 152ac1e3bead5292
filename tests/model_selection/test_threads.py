import threading
import time
from concurrent.futures import CancelledError

import pytest
from sklearn import config_context, get_config

from polytask._numerics.caching import cached_property
from polytask._numerics.loop import raise_if_cancelled
from polytask.model_selection import _threads
from polytask.model_selection._jobs import run_jobs
from polytask.model_selection._threads import shared_threads
from polytask.model_selection._throttle import Throttle

PATIENCE = 30  # Seconds that only a failing test waits.


class Fixed:
    """A throttle that no clock moves."""

    def __init__(self, limit, pays=False):
        self.limit, self.pays = limit, pays

    def record(self, *stretch):
        pass


def iterate_until(condition):
    """As a solver would."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        raise_if_cancelled()
        time.sleep(0.001)


def share_of_time_on_several(throttle, cores, seconds=20):
    """`cores(threads)` is how many cores that many threads keep busy."""
    limits = []
    for _ in range(100 * seconds):
        limits.append(throttle.limit)
        throttle.record(0.01, throttle.limit, 0.01 * cores(throttle.limit))
    return sum(limit > 1 for limit in limits) / len(limits)


@pytest.mark.parametrize("most", [2, 16])
def test_threads_that_contend_are_only_tried_now_and_then(most):
    throttle = Throttle(most)
    assert 0 < share_of_time_on_several(throttle, lambda n: min(n, 1.15)) < 0.03
    assert share_of_time_on_several(throttle, lambda n: 0.9 * n) > 0.9
    assert throttle.limit == most


def test_threads_that_pay_outlast_a_bad_moment():
    throttle = Throttle(2)
    share_of_time_on_several(throttle, lambda n: 1.9, seconds=1)
    throttle.record(0.1, 2, 0.11)
    assert throttle.limit == 2
    assert throttle.pays


def test_threads_that_wait_for_something_else_are_left_alone():
    assert share_of_time_on_several(Throttle(4), lambda n: 0.1) == 1


def test_many_threads_are_cut_back_to_those_that_are_busy():
    throttle = Throttle(16)
    throttle.record(0.1, 16, 0.33)
    assert throttle.limit == 4


def test_a_late_start_spares_short_runs():
    throttle = Throttle(2, at_once=False)
    throttle.record(0.2, 1, 0.2)
    assert throttle.limit == 1
    assert share_of_time_on_several(throttle, float) > 0.95


def test_jobs_run_together_with_the_callers_settings_and_results_keep_their_order():
    together, seen = threading.Barrier(3, timeout=PATIENCE), {}

    def job(number):
        together.wait()
        return number, get_config()["working_memory"]

    with config_context(working_memory=7), shared_threads(Fixed(3)):
        results = run_jobs(job, [(i,) for i in range(9)], 3, seen.__setitem__)
    assert results == [seen[i] for i in range(9)] == [(i, 7) for i in range(9)]


def test_jobs_within_jobs_share_the_threads():
    running, counts, in_pairs = [], [], threading.Barrier(2, timeout=PATIENCE)

    def inner(value):
        running.append(value)
        counts.append(len(running))
        in_pairs.wait()  # The third outer job is alone, and so needs the other thread's help.
        time.sleep(0.002)
        running.remove(value)
        return value

    def outer(i):
        return sum(run_jobs(inner, [(10 * i + j,) for j in range(4)], 8))

    with shared_threads(Fixed(2)):
        assert run_jobs(outer, [(i,) for i in range(3)], 2) == [6, 46, 86]
    assert max(counts) == 2


def test_three_jobs_take_turns_on_two_threads():
    started = set()

    def job(i):
        started.add(i)
        iterate_until(lambda: len(started) == 3)
        return i

    with shared_threads(Fixed(2, pays=True)):
        assert run_jobs(job, [(i,) for i in range(3)], 2) == [0, 1, 2]


def test_a_thread_pauses_when_cut_back_and_goes_on_when_the_other_ends(monkeypatch):
    monkeypatch.setattr(_threads, "_STALL", PATIENCE)
    throttle, steps, ended = Fixed(2), [], []

    def job(i):
        def runs_alone():
            steps.append(i)
            return ended or steps[-100:] == [i] * 100

        throttle.limit = 1
        iterate_until(runs_alone)
        ended.append(i)

    with shared_threads(throttle):
        run_jobs(job, [(0,), (1,)], 2)
    assert sorted(ended) == [0, 1]


def test_a_paused_job_that_holds_a_lock_blocks_nobody_for_good(monkeypatch):
    monkeypatch.setattr(_threads, "_STALL", 0.05)
    throttle, lock = Fixed(2), threading.Lock()

    def job():
        assert lock.acquire(timeout=PATIENCE)
        throttle.limit, end = 1, time.monotonic() + 0.05
        iterate_until(lambda: time.monotonic() > end)
        lock.release()
        return True

    with shared_threads(throttle):
        assert run_jobs(job, [(), ()], 2) == [True, True]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_no_job_is_lost_where_the_system_refuses_a_thread(monkeypatch):
    start, helpers, results = threading.Thread.start, [], []

    def start_only_one(thread):
        helpers.append(thread)
        if len(helpers) > 1:
            raise RuntimeError("can't start new thread")
        start(thread)

    def inner(i):
        if i == 0:
            queued.set()
            helpers[0].join(PATIENCE)  # As it ends, it tries to start a thread for the next job.
        return i

    def outer(i):
        return run_jobs(inner, [(0,), (1,)]) if i == 0 else queued.wait(PATIENCE)

    def study():
        with shared_threads(Fixed(2)):
            results.extend(run_jobs(outer, [(0,), (1,)]))

    queued, caller = threading.Event(), threading.Thread(target=study, daemon=True)
    monkeypatch.setattr(threading.Thread, "start", start_only_one)
    start(caller)
    caller.join(PATIENCE)
    assert (results, len(helpers)) == ([[0, 1], True], 2)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(("failing", "error"), [(0, KeyboardInterrupt), (1, ValueError)])
def test_an_interrupt_or_an_error_stops_the_other_threads(failing, error, nested):
    started, stopped, begun = threading.Event(), threading.Event(), []

    def endless():
        started.set()
        try:
            iterate_until(lambda: False)
        except CancelledError:
            stopped.set()
            raise

    def job(i):
        begun.append(i)
        if i == failing:
            started.wait(PATIENCE)
            raise error
        return run_jobs(endless, [()]) if nested else endless()

    with pytest.raises(error), shared_threads(Fixed(2)):
        run_jobs(job, [(i,) for i in range(4)], 2)
    assert stopped.wait(PATIENCE)
    assert sorted(begun) == [0, 1]


def test_two_instances_compute_a_cached_property_at_the_same_time():
    together = threading.Barrier(2, timeout=PATIENCE)

    class Fold:
        @cached_property
        def gram(self):
            return together.wait()

    folds = Fold(), Fold()
    assert sorted(run_jobs(lambda fold: fold.gram, [(fold,) for fold in folds], 2)) == [0, 1]
    assert sorted(fold.gram for fold in folds) == [0, 1]
