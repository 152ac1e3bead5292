"""The one loop that runs every solver: it owns checking, stopping and history."""

import math
import sys
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from polytask._typing import Array


@dataclass(frozen=True, eq=False)
class Solution:
    coef: Array  # T x d
    intercept: Array  # T
    extras: dict[str, Array] = field(default_factory=dict)  # Whatever else the model consists of.


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A candidate and the proof of its quality. Its arrays must not change afterwards."""

    solution: Solution
    terms: dict[str, float]  # They sum to the objective.
    lower_bound: float | None = None  # On the minimum, for a convex problem.
    stationarity: float = math.inf  # Otherwise: a relative measure, zero at a stationary point.
    final: bool = False  # The algorithm's own rule says stop.

    @property
    def objective(self) -> float:
        return float(sum(self.terms.values()))


class Solver(Protocol):
    def step(self) -> None:
        """Do one iteration."""

    def check(self) -> Checkpoint:
        """Judge the present iterate."""

    def state(self) -> Any:
        """What a later solver may start from, without changing it."""


@dataclass(frozen=True)
class Settings:
    tol: float
    max_iter: int
    verbose: bool = False
    seed: int = 0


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


def run(
    solver: Solver, settings: Settings, *, start: Checkpoint | None = None, trace: bool = False
) -> Result:
    """Iterate until the gap, or the stationarity, is within `tol`; return the best candidate.

    `start` is a candidate known beforehand. With `trace`, every iterate is checked and the last
    one is returned, to show an algorithm as it is.
    """
    progress = _Progress(settings, keep_best=not trace)
    if start is not None:
        progress.record(0, start)
    iteration = 0
    while not progress.done and iteration < settings.max_iter:
        steps = min(1 if trace else progress.steps_to_next_check(), settings.max_iter - iteration)
        for _ in range(steps):
            solver.step()
        iteration += steps
        progress.record(iteration, solver.check())
    return progress.result(solver.state())


class _Progress:
    def __init__(self, settings: Settings, keep_best: bool) -> None:
        self._settings, self._keep_best = settings, keep_best
        self._bound = 0.0  # No objective here is negative.
        self._rows: list[dict[str, float]] = []
        self._errors: list[tuple[int, float]] = []
        self.done = False

    def record(self, iteration: int, point: Checkpoint) -> None:
        if not math.isfinite(point.objective):
            raise ValueError("The objective overflowed. Rescale X or y, or use standardize=True.")
        convex = point.lower_bound is not None
        if (
            not (self._rows and self._keep_best and convex)
            or point.objective < self._best.objective
        ):
            self._best: Checkpoint = point
        objective = self._best.objective
        row = {"iteration": iteration, "objective": objective, **self._best.terms}
        error = point.stationarity
        if point.lower_bound is not None:
            self._bound = max(self._bound, point.lower_bound)
            row["dual_gap"] = max(objective - self._bound, 0.0)
            error = row["dual_gap"] / objective if objective > 0 else 0.0
        self._rows.append(row)
        self._errors.append((iteration, error))
        self.done = error <= self._settings.tol or point.final
        if self._settings.verbose:
            print("  ".join(f"{name} {value:.6g}" for name, value in row.items()), file=sys.stderr)

    def steps_to_next_check(self) -> int:
        """A check costs about an iteration, so aim it at where the error's trend meets `tol`."""
        if len(self._errors) < 2:
            return 5
        now, error = self._errors[-1]
        longest = min(max(6, now // 3), 100)
        # The error falls by fits and starts, so take its trend over at least a halving.
        then, earlier = next((old for old in self._errors[::-1] if old[1] > 2 * error), (0, 0.0))
        if not 0 < self._settings.tol < error < earlier < math.inf:
            return longest
        needed = (now - then) * math.log(error / self._settings.tol) / math.log(earlier / error)
        return min(max(math.ceil(needed), 2), longest)

    def result(self, state: Any) -> Result:
        iteration, error = self._errors[-1]
        history = {name: np.array([row[name] for row in self._rows]) for name in self._rows[-1]}
        gap, converged = self._rows[-1].get("dual_gap"), error <= self._settings.tol
        best = self._best
        return Result(
            best.solution, best.objective, gap, error, converged, iteration, history, state
        )
