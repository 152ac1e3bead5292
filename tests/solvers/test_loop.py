import threading
from concurrent.futures import CancelledError
from contextvars import copy_context

import numpy as np
import pytest

from polytask._numerics.loop import Checkpoint, Obstacle, Settings, Solution, run, stop_event


class Scripted:
    """`script(iteration)` gives an objective, a bound and their rounding."""

    def __init__(self, script):
        self.script, self.iteration = script, 0

    def step(self):
        self.iteration += 1

    def check(self):
        objective, bound, rounding = self.script(self.iteration)
        solution = Solution(np.full((1, 1), self.iteration), np.zeros(1))
        return Checkpoint(solution, {"loss": objective}, bound, rounding=rounding)

    def state(self):
        return None


def solve(script, **settings):
    return run(Scripted(script), Settings(1e-4, 1000, **settings))


def test_a_bound_above_the_objective_proves_nothing():
    result = solve(lambda i: (1.0, 1.0 + 1e-9, 0.0))
    assert not result.converged
    assert result.obstacle is Obstacle.CONTRADICTION
    assert result.gap == np.inf


def test_the_gap_covers_rounding():
    result = solve(lambda i: (1.0, 1.0 + 1e-9, 1e-8))
    assert result.converged
    assert 1e-8 <= result.gap <= 2e-8


def test_too_much_rounding_ends_the_fit_unproven():
    result = solve(lambda i: (1.0, 1.0, 0.01))
    assert not result.converged
    assert result.obstacle is Obstacle.ROUNDING
    assert result.n_iter < 10


def test_an_objective_that_is_low_by_rounding_is_not_the_best():
    result = solve(lambda i: (1.0, 0.5, 0.0) if i == 5 else (0.2, 0.2, 5.0))
    assert result.objective == 1.0
    assert result.gap == pytest.approx(0.5)


def test_objectives_may_be_negative():
    result = solve(lambda i: (-3 + 0.5**i, -3 - 0.5**i, 0.0))
    assert result.converged
    assert result.objective - result.gap <= -3 <= result.objective <= -3 + 3e-4


@pytest.mark.parametrize(("gain", "error"), [(1.0, 1e-2), (0.02, 1e-3), (0.0, 1e-4)])
def test_a_rough_fit_stops_at_a_gap_that_is_small_beside_its_gain(gain, error):
    result = solve(lambda i: (1 + gain * (i <= 5), 1 - 0.9**i, 0.0), rough=True)
    assert result.converged
    assert error / 2 < result.relative_error <= error


def test_cancelling_stops_at_the_next_iteration():
    event = threading.Event()
    solver = Scripted(lambda i: (event.set(), (1.0, 0.0, 0.0))[1])
    worker = copy_context()
    worker.run(stop_event.set, event)
    with pytest.raises(CancelledError):
        worker.run(run, solver, Settings(1e-4, 1000))
    assert solver.iteration == 5
    assert run(solver, Settings(1e-4, 20)).n_iter == 20
