"""Limited-memory BFGS around a diagonal curvature that may change, with a descent at every step."""

from collections import deque
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from polytask._numerics.loop import Checkpoint, Solution
from polytask._typing import Array


@dataclass(frozen=True, eq=False)
class Evaluation:
    point: Array
    terms: dict[str, float]
    gradient: Array  # At a kink, the shortest subgradient.
    curvature: Array  # Positive; near the Hessian's diagonal.

    @property
    def objective(self) -> float:
        return sum(self.terms.values())


class Objective(Protocol):
    def evaluate(self, point: Array) -> Evaluation: ...

    def move(self, here: Evaluation, change: Array) -> Array:
        """`here.point + change`, stopped at any kink that it would cross."""


class QuasiNewton:
    """The solution's `coef` is the flat point."""

    def __init__(self, objective: Objective, start: Array, memory: int = 10) -> None:
        self._objective, self._here = objective, objective.evaluate(start)
        self._pairs: deque[tuple[Array, Array, float]] = deque(maxlen=memory)
        self._stuck = False

    def step(self) -> None:
        while not self._stuck and not self._descend(self._direction()):
            self._stuck = not self._pairs  # Rounding hides any further descent.
            self._pairs.clear()

    def check(self) -> Checkpoint:
        """The error is the relative fall that a Newton step on the diagonal promises."""
        here = self._here
        promised = float(here.gradient @ (here.gradient / here.curvature)) / 2
        error = promised / here.objective if here.objective > 0 else 0.0
        solution = Solution(here.point, np.empty(0))
        return Checkpoint(solution, here.terms, stationarity=error, final=self._stuck)

    def state(self) -> None:
        return None

    def _direction(self) -> Array:
        direction, curvature = -self._here.gradient, self._here.curvature
        shares = []
        for move, turn, product in reversed(self._pairs):
            shares.append(move @ direction / product)
            direction -= shares[-1] * turn
        direction /= curvature
        if self._pairs:
            _, turn, product = self._pairs[-1]
            direction *= product / (turn @ (turn / curvature))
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
            if there.objective < here.objective + 1e-4 * min(here.gradient @ move, 0.0):
                turn = there.gradient - here.gradient
                product = float(move @ turn)
                if product > 1e-10 * (move @ (move * here.curvature)):
                    self._pairs.append((move, turn, product))
                self._here = there
                return True
            direction = direction / 3
        return False
