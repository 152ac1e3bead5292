"""The optimiser of every Gaussian model's variance parameters, which are on a log scale."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from polytask._numerics.loop import Checkpoint, Result, Settings, run
from polytask._numerics.quasi_newton import Evaluation, QuasiNewton
from polytask._typing import Array

# No parameter moves further in one step, which keeps trial points computable.
MAX_STEP = 2.0
# A fall in the deviance that no conclusion depends on: 3% of a standard error.
_NEGLIGIBLE = 1e-3


def minimize(evaluate: Callable[[Array], Evaluation], start: Array, settings: Settings) -> Result:
    """Minimise a deviance until a scoring step promises to lower it by less than `settings.tol`.

    `evaluate` gives the expected or average information as the curvature, whole or as a diagonal,
    and secant updates learn the rest of the Hessian. The minimiser is the result's `state`.
    """
    solver = _Scoring(_Bounded(evaluate), start, memory=20, rounding=1e-11)
    return run(solver, settings, start=solver.check(), trace=True)


class _Bounded:
    def __init__(self, evaluate: Callable[[Array], Evaluation]) -> None:
        self.evaluate = evaluate

    def move(self, here: Evaluation, change: Array) -> Array:
        return here.point + change / max(np.abs(change).max(initial=0.0) / MAX_STEP, 1.0)


class _Scoring(QuasiNewton):
    def check(self) -> Checkpoint:
        checkpoint, decrement = super().check(), self._here.decrement
        is_lost_in_rounding = checkpoint.final and decrement < _NEGLIGIBLE
        return replace(checkpoint, stationarity=0.0 if is_lost_in_rounding else decrement)

    def state(self) -> Array:
        return self._here.point
