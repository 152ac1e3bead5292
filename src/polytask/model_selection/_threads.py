"""Threads that share out jobs, and pause where they would only wait for each other."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any

from polytask._numerics.loop import cancelled_by
from polytask.model_selection._throttle import Throttle

_TURN = 0.01  # Seconds for which a thread runs before it sees whether it should pause.
_STALL = 0.25  # Seconds without any work, after which a paused thread goes on regardless.

_active: ContextVar["_Batch | None"] = ContextVar("active", default=None)


@contextmanager
def shared_threads(throttle: Throttle) -> Iterator[None]:
    """Within it, all jobs share these threads, even jobs that other jobs start."""
    token = _active.set(_active.get() or _Batch(_Pool(throttle), None, []))
    try:
        yield
    finally:
        _active.reset(token)


def has_threads() -> bool:
    """Whether this is inside `shared_threads`."""
    return _active.get() is not None


def has_spare_thread() -> bool:
    """Whether one more thread could run now, and is known to be worth it."""
    batch = _active.get()
    return batch is not None and batch.pool.has_room and batch.pool.throttle.pays


def run_on_threads(jobs: Sequence[Callable[[], Any]]) -> None:
    """Inside `shared_threads`. The calling thread takes the first job, and any that are left."""
    parent = _active.get()
    assert parent is not None
    parent.pool.run(_Batch(parent.pool, parent, jobs))


class _Batch(threading.Event):
    """Jobs that one thread waits for. It is set once they have failed or been interrupted."""

    def __init__(self, pool: "_Pool", parent: "_Batch | None", jobs: Sequence[Any]) -> None:
        super().__init__()
        self.pool, self.parent, self.context = pool, parent, copy_context()
        self.queued, self.unfinished = deque(jobs), len(jobs)
        self.errors: list[BaseException] = []

    @property
    def is_stopped(self) -> bool:
        return super().is_set() or (self.parent is not None and self.parent.is_stopped)

    def is_set(self) -> bool:
        """Solvers ask between iterations, which is also where a thread can wait for its turn."""
        self.pool.take_turns(self)
        return self.is_stopped


class _Pool:
    """A thread is started when there is room for one, and ends when there is none.

    Room goes first to paused threads, which hold memory, and then to the outermost queued job.
    A batch's caller works until its queue is empty, so no job depends on a thread being free.
    """

    def __init__(self, throttle: Throttle) -> None:
        self.throttle, self._changed = throttle, threading.Condition()
        self._running, self._clocks = 1, (time.perf_counter(), time.process_time())
        self._batches: list[_Batch] = []  # The outermost first.
        self._paused: deque[threading.Event] = deque()
        self._thread = threading.local()  # `turn_ends`: when it next looks up from its job.

    @property
    def has_room(self) -> bool:
        return self._running < self.throttle.limit

    def run(self, batch: _Batch) -> None:
        try:
            with self._changed:
                self._batches.append(batch)
                job = self._next_job(batch)
            self._work(batch, job, is_caller=True)
            with self._changed:
                if batch.unfinished and not batch.errors:
                    self._count(-1)
                    self._fill()
                    self._changed.wait_for(lambda: not batch.unfinished or batch.errors)
                    self._count(+1)
            if batch.errors:
                raise batch.errors[0]
        finally:
            batch.set()
            with self._changed:
                self._batches.remove(batch)

    def take_turns(self, batch: _Batch) -> None:
        """Pause if too many threads are running, or if just one job is kept waiting.

        By taking turns, three folds on two cores take the time of one and a half, not of two.
        """
        if time.perf_counter() < getattr(self._thread, "turn_ends", math.inf):
            return
        with self._changed:
            self._count(0)
            self._fill()
            waiting = len(self._paused) + sum(len(b.queued) for b in self._batches)
            turn = threading.Event()
            if self._running > self.throttle.limit or (waiting == 1 and self.throttle.pays):
                self._count(-1)
                self._fill()
                self._paused.append(turn)
            else:
                turn.set()
        length = _TURN if self._await(turn, batch) else math.inf
        self._thread.turn_ends = time.perf_counter() + length

    def _await(self, turn: threading.Event, batch: _Batch) -> bool:
        """False if the thread goes on out of turn. Its job is then not paused again."""
        used = time.process_time()
        while not turn.wait(_STALL):
            before, used = used, time.process_time()
            # If nothing runs, the others may be waiting for a lock that this job holds.
            if used - before < _STALL / 50 or batch.is_stopped:
                with self._changed:
                    if not turn.is_set():
                        self._paused.remove(turn)
                        self._count(+1)
                return False
        return True

    def _work(self, batch: _Batch, job: Any, is_caller: bool) -> None:
        token, is_nested = _active.set(batch), batch.parent and batch.parent.parent
        try:
            with cancelled_by(batch):
                while job is not None:
                    if not (is_caller and is_nested):  # Else the turn of the outer job goes on.
                        self._thread.turn_ends = time.perf_counter() + _TURN
                    job()
                    with self._changed:
                        batch.unfinished -= 1
                        self._count(0)
                        is_wanted = self._running <= self.throttle.limit and not self._paused
                        job = self._next_job(batch) if is_caller or is_wanted else None
        except BaseException as error:
            batch.errors.append(error)
            batch.set()
            with self._changed:
                batch.queued.clear()
        finally:
            _active.reset(token)

    def _help(self, batch: _Batch, job: Any) -> None:
        self._work(batch, job, is_caller=False)
        with self._changed:
            self._changed.notify_all()
            self._count(-1)
            self._fill()

    # The rest need the lock.

    def _next_job(self, batch: _Batch) -> Any:
        job = batch.queued.popleft() if batch.queued else None
        if job is not None:
            self._fill()
        return job

    def _fill(self) -> None:
        while self.has_room:
            batch = next((batch for batch in self._batches if batch.queued), None)
            if self._paused:
                self._paused.popleft().set()
            elif batch is not None:
                run, job = batch.context.copy().run, batch.queued[0]
                threading.Thread(target=run, args=(self._help, batch, job), daemon=True).start()
                batch.queued.popleft()  # Only now, since the system may refuse a thread.
            else:
                return
            self._count(+1)

    def _count(self, change: int) -> None:
        """Change the number of running threads, after accounting for the time up to now."""
        (then, used_then), self._clocks = self._clocks, (time.perf_counter(), time.process_time())
        now, used = self._clocks
        self.throttle.record(now - then, self._running, used - used_then)
        self._running += change
