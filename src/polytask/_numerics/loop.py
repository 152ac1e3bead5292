"""The one loop that runs every solver: it owns checking, stopping, history and cancelling."""

import math
import sys
import threading
from concurrent.futures import CancelledError
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Protocol

import numpy as np

from polytask._errors import InputError
from polytask._typing import Array

# Once the event is set, this thread's fits raise `CancelledError` at their next iteration.
stop_event: ContextVar[threading.Event | None] = ContextVar("stop_event", default=None)


def raise_if_cancelled() -> None:
    event = stop_event.get()
    if event is not None and event.is_set():
        raise CancelledError


@dataclass(frozen=True, eq=False)
class Solution:
    coef: Array  # T x d
    intercept: Array  # T
    extras: dict[str, Array] = field(default_factory=dict)  # Whatever else the model consists of.


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """An iterate and its certificate. Its arrays must not change afterwards."""

    solution: Solution
    terms: dict[str, float]  # They sum to the objective.
    lower_bound: float | None = None  # On the minimum, for a convex problem.
    stationarity: float = math.inf  # Otherwise: a relative measure, zero at a stationary point.
    final: bool = False  # The algorithm's own rule says stop.
    rounding: float = 0.0  # How far the objective and the bound may each be from their true values.
    negligible: float = 0.0  # An objective below this is zero to the digits of the data.

    @property
    def objective(self) -> float:
        return float(sum(self.terms.values()))


class Solver(Protocol):
    def step(self) -> bool | None:
        """Do one iteration. True asks for a check now."""

    def check(self) -> Checkpoint:
        """Evaluate the present iterate."""

    def state(self) -> Any:
        """What a later solver may start from, without changing it."""


@dataclass(frozen=True)
class Settings:
    tol: float
    max_iter: int
    verbose: bool = False
    seed: int = 0
    # Above 0, also stop where the model is proven close enough to be ranked; the more, the sooner.
    rough: float = 0.0

    @property
    def loosest_tol(self) -> float:
        return max(self.tol, self.rough * min(100 * self.tol, 1e-2))


class Obstacle(Enum):
    """Why more iterations would not prove a fit. The values are messages for the user."""

    ROUNDING = (
        "Rounding errors are too large to prove more: the features or targets are nearly "
        "dependent, differ hugely in size, or vary little beside their size. Drop or subtract "
        "near-duplicate columns, set `standardize=True`, subtract large offsets, or raise `tol`."
    )
    CONTRADICTION = (
        "Nothing is proven, since the lower bound came out above the objective. If the penalty "
        "is your own, check its value and its conjugate; otherwise rescale the data."
    )


@dataclass(frozen=True, eq=False)
class Result:
    solution: Solution
    objective: float
    gap: float | None  # None for a non-convex problem.
    relative_error: float  # What is held against `tol`.
    converged: bool
    n_iter: int
    history: dict[str, Array]
    state: Any
    obstacle: Obstacle | None = None
    settled: tuple[str, ...] = ()  # Strengths that this fit gives a search no reason to change.


def run(
    solver: Solver,
    settings: Settings,
    *,
    start: Checkpoint | None = None,
    trace: bool = False,
    paced: bool = False,
) -> Result:
    """Iterate until the gap, or the stationarity, is within `tol`; return the best candidate.

    `start` is a candidate known beforehand. With `trace`, every iterate is checked and the last
    one is returned, to show an algorithm as it is. A `paced` solver is checked only when it asks.
    """
    monitor = _Monitor(settings, keep_best=not trace)
    if start is not None:
        monitor.record(0, start)
    iteration = 0
    while not monitor.done and iteration < settings.max_iter:
        steps = 1 if trace else settings.max_iter if paced else monitor.steps_to_next_check()
        for _ in range(min(steps, settings.max_iter - iteration)):
            raise_if_cancelled()
            iteration += 1
            if solver.step():
                break
        monitor.record(iteration, solver.check())
    return monitor.result(solver.state())


def _rounding_error(point: Checkpoint) -> float:
    """The solver's own account of rounding, and that of adding up the terms."""
    return point.rounding + 4 * sys.float_info.epsilon * sum(map(abs, point.terms.values()))


def _relative(amount: float, objective: float) -> float:
    return amount / abs(objective) if objective else math.inf if amount else 0.0


class _Monitor:
    """The duality gap is the best objective less the best bound, each widened by its rounding."""

    def __init__(self, settings: Settings, keep_best: bool) -> None:
        self._settings, self._keep_best = settings, keep_best
        self._target = settings.loosest_tol
        self._upper, self._lower = math.inf, -math.inf
        self._rows: list[dict[str, float]] = []
        self._errors: list[tuple[int, float]] = []
        self._last_gain = 0, math.inf  # When the gap last fell by a tenth, and to what.
        self._converged, self.done = False, False
        self._obstacle: Obstacle | None = None

    def record(self, iteration: int, point: Checkpoint) -> None:
        if not math.isfinite(point.objective):
            raise InputError("The objective overflowed. Rescale X or y, or use `standardize=True`.")
        upper = point.objective + _rounding_error(point)
        if not (self._rows and self._keep_best) or point.lower_bound is None or upper < self._upper:
            self._best, self._upper = point, upper
        objective = self._best.objective
        row = {"iteration": iteration, "objective": objective, **self._best.terms}
        self._rows.append(row)
        error = point.stationarity
        if point.lower_bound is not None:
            row["dual_gap"] = gap = self._gap(iteration, point, point.lower_bound)
            error = 0.0 if abs(objective) + gap <= point.negligible else _relative(gap, objective)
            if self._settings.rough:
                # Where the signal is weak the zero model is almost optimal, yet predicts nothing.
                # So the gap must also be small beside what the fit has gained over its start.
                gained = _relative(max(self._rows[0]["objective"] - objective, 0.0), objective)
                enough = min(self._settings.loosest_tol, self._settings.rough * gained / 20)
                self._target = max(self._settings.tol, enough)
        self._errors.append((iteration, error))
        self._converged = error <= self._target
        self.done = self._converged or point.final or self._obstacle is not None
        if self._settings.verbose:
            print("  ".join(f"{name} {value:.6g}" for name, value in row.items()), file=sys.stderr)

    def _gap(self, iteration: int, point: Checkpoint, bound: float) -> float:
        rounding = _rounding_error(point)
        self._lower = max(self._lower, bound - rounding)
        if self._lower > self._upper:
            self._obstacle = Obstacle.CONTRADICTION
            return math.inf
        gap = self._upper - min(self._lower, self._best.objective)
        if gap < 0.9 * self._last_gain[1]:
            self._last_gain = iteration, gap
        at_its_limit = point.objective - bound <= rounding or point.final
        stalled = iteration > 2 * self._last_gain[0] + 50 and self._settings.tol > 0
        if 3 * rounding > self._target * abs(self._best.objective) and (at_its_limit or stalled):
            self._obstacle = Obstacle.ROUNDING
        return gap

    def steps_to_next_check(self) -> int:
        """A check costs about an iteration, so aim it at where the error's trend meets `tol`."""
        if len(self._errors) < 2:
            return 5
        now, error = self._errors[-1]
        longest = min(max(6, now // 3), 100)
        # The error falls unevenly, so estimate its rate over at least a halving.
        then, earlier = next((old for old in self._errors[::-1] if old[1] > 2 * error), (0, 0.0))
        if not 0 < self._target < error < earlier < math.inf:
            return longest
        needed = (now - then) * math.log(error / self._target) / math.log(earlier / error)
        return min(max(math.ceil(needed), 2), longest)

    def result(self, state: Any) -> Result:
        iteration, error = self._errors[-1]
        return Result(
            self._best.solution,
            self._best.objective,
            self._rows[-1].get("dual_gap"),
            error,
            self._converged,
            iteration,
            {name: np.array([row[name] for row in self._rows]) for name in self._rows[-1]},
            state,
            None if self._converged else self._obstacle,
        )
