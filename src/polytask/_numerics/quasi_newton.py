"""Limited-memory BFGS around a curvature that may change, with a descent at every step."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from polytask._numerics.loop import Checkpoint, Solution
from polytask._typing import Array


@dataclass(frozen=True, eq=False)
class Evaluation:
    point: Array
    terms: dict[str, float]
    gradient: Array  # At a kink, the shortest subgradient.
    curvature: Array  # Positive definite and near the Hessian: a matrix, or only its diagonal.

    @property
    def objective(self) -> float:
        return sum(self.terms.values())

    @property
    def decrement(self) -> float:
        """The fall of the objective that a Newton step on `curvature` promises."""
        return float(self.gradient @ self.solve(self.gradient)) / 2

    def solve(self, vector: Array) -> Array:
        if self.curvature.ndim == 1:
            return vector / self.curvature
        return np.linalg.solve(self.curvature, vector)


class Differentiable(Protocol):
    @property
    def evaluate(self) -> Callable[[Array], Evaluation]: ...

    def move(self, here: Evaluation, change: Array) -> Array:
        """`here.point + change`, stopped at any kink that it would cross."""


class QuasiNewton:
    """The solution's `coef` is the flat point.

    Where the objective moves by less than the share `rounding`, the gradient judges a step.
    """

    def __init__(
        self, objective: Differentiable, start: Array, memory: int = 10, rounding: float = 0.0
    ) -> None:
        self._objective, self._here = objective, objective.evaluate(start)
        self._pairs: deque[tuple[Array, Array, float]] = deque(maxlen=memory)
        self._stuck, self._rounding = False, rounding

    def step(self) -> None:
        while not self._stuck and not self._descend(self._direction()):
            self._stuck = not self._pairs  # Rounding hides any further descent.
            self._pairs.clear()

    def check(self) -> Checkpoint:
        """The error is the relative fall that a Newton step promises."""
        here = self._here
        error = here.decrement / here.objective if here.objective > 0 else 0.0
        solution = Solution(here.point, np.empty(0))
        return Checkpoint(solution, here.terms, stationarity=error, final=self._stuck)

    def state(self) -> Any:
        return None

    def _direction(self) -> Array:
        direction, solve = -self._here.gradient, self._here.solve
        shares = []
        for move, turn, product in reversed(self._pairs):
            shares.append(move @ direction / product)
            direction -= shares[-1] * turn
        direction = solve(direction)
        if self._pairs:
            _, turn, product = self._pairs[-1]
            direction *= product / (turn @ solve(turn))
        for move, turn, product in self._pairs:
            direction += (shares.pop() - turn @ direction / product) * move
        return direction

    def _descend(self, direction: Array) -> bool:
        here = self._here
        for _ in range(10 if self._pairs else 50):
            point = self._objective.move(here, direction)
            move = point - here.point
            with np.errstate(over="ignore", invalid="ignore"):  # Too long a step is simply refused.
                there = self._objective.evaluate(point)
            rise = there.objective - here.objective
            if rise < 1e-4 * min(here.gradient @ move, 0.0) or (
                rise < self._rounding * abs(here.objective) and there.decrement < here.decrement / 2
            ):
                turn = there.gradient - here.gradient
                product = float(move @ turn)
                scale = here.curvature if here.curvature.ndim == 1 else here.curvature.diagonal()
                if product > 1e-10 * (move**2 @ scale):
                    self._pairs.append((move, turn, product))
                self._here = there
                return True
            direction = direction / 3
        return False
