"""Douglas-Rachford splitting for AGILE, with Anderson acceleration.

A point holds W, H and P = A(w) end to end. One side of the splitting shrinks each by its own
penalty, which gives the candidate; the other is the loss with the constraint P = A(w), a linear
solve whose multipliers give the lower bound.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from polytask._numerics.anderson import Anderson
from polytask._solvers.agile.form import Copies, Rhos, Step
from polytask._solvers.agile.objective import Objective
from polytask._solvers.loop import Checkpoint
from polytask._typing import Array


@dataclass(frozen=True, eq=False)
class _State:
    point: Array
    shrunk: Array
    rhos: Rhos
    strengths: tuple[float, float, float]


class AgileSplitting:
    def __init__(self, objective: Objective, state: Any) -> None:
        self._objective, self._data = objective, objective.data
        data = self._data
        self._shapes = [data.linear.shape] * 2
        self._shapes += [(len(form.linear), len(data.widths), form.height) for form in data.forms]
        self._bounds = np.cumsum([0] + [math.prod(shape) for shape in self._shapes])
        self._copies = [slice(*pair) for pair in pairwise(self._bounds[[0, 1, 2, -1]])]
        self._strengths = objective.alpha, objective.gamma, objective.beta
        self._rhos = self._first_rhos()
        self._point = self._shrunk = np.zeros(self._bounds[-1])
        if (
            isinstance(state, _State)
            and state.point.shape == self._point.shape
            and state.shrunk.any()
        ):
            # Multipliers are subgradients, which scale with their strengths.
            multiplier = state.point - state.shrunk
            for copy, old, new in zip(self._copies, state.strengths, self._strengths, strict=True):
                if 0 < old < math.inf and new < math.inf:
                    multiplier[copy] *= new / old
            self._rhos, self._point = state.rhos, state.shrunk + multiplier
            self._shrunk = self._shrink(self._point)
        self._steps: list[Step] = []
        self._anderson = Anderson()
        self._iteration, self._next_review = 0, 12
        self._center = self._solved = self._shrunk
        self._last_gap, self._is_brisk = (0, 0.0), False

    def step(self) -> None:
        if self._iteration == self._next_review:
            self._review_rhos()
        self._iteration += 1
        self._steps = self._steps or self._data.steps(self._rhos)
        self._center = 2 * self._shrunk - self._point
        centers, guesses = self._by_form(self._center), self._by_form(self._solved)
        solved = [
            step(center, guess)
            for step, center, guess in zip(self._steps, centers, guesses, strict=True)
        ]
        shared, outlier, predictions = map(list, zip(*solved, strict=True))
        self._solved = np.concatenate(
            [self._data.gather(shared), self._data.gather(outlier), *predictions], axis=None
        )
        change = self._solved - self._shrunk
        image = self._point + 1.8 * change  # Over-relaxed.
        for copy, rho in zip(self._copies, self._rhos, strict=True):
            change[copy] *= math.sqrt(rho)  # The norm in which the iteration contracts.
        self._point = self._anderson.next_point(image, change)
        self._shrunk = self._shrink(self._point)

    def check(self) -> Checkpoint:
        shared, outlier, *solved = self._split(self._solved)
        dual = self._data.dual(shared + outlier)
        gaps = zip(solved, self._split(self._center)[2:], strict=True)
        multipliers = [self._rhos.agreement * (found - center) for found, center in gaps]
        bound = self._objective.lower_bound(dual, multipliers)
        shared, outlier, *_ = self._split(self._shrunk)
        point = self._objective.checkpoint(shared, outlier, bound)
        (then, earlier), gap = self._last_gap, point.objective - bound
        self._is_brisk = gap < earlier * 0.75 ** (self._iteration - then)
        self._last_gap = self._iteration, gap
        return point

    def state(self) -> _State:
        return _State(self._point, self._shrunk, self._rhos, self._strengths)

    def _split(self, point: Array) -> list[Array]:
        pieces = zip(pairwise(self._bounds), self._shapes, strict=True)
        return [point[start:stop].reshape(shape) for (start, stop), shape in pieces]

    def _by_form(self, point: Array) -> list[Copies]:
        shared, outlier, *predictions = self._split(point)
        pairs = zip(self._data.forms, predictions, strict=True)
        return [(shared[form.tasks], outlier[form.tasks], own) for form, own in pairs]

    def _shrink(self, point: Array) -> Array:
        objective, rhos = self._objective, self._rhos
        shared, outlier, *predictions = self._split(point)
        pieces = [
            objective.shrink_shared(shared, 1 / rhos.shared),
            objective.shrink_outlier(outlier, 1 / rhos.outlier),
        ]
        pieces += [objective.shrink_predictions(p, 1 / rhos.agreement) for p in predictions]
        return np.concatenate(pieces, axis=None)

    def _first_rhos(self) -> Rhos:
        """For each copy, a guess at the size of its multiplier over its own."""
        data, objective = self._data, self._objective
        (n_tasks, d), n_views = data.linear.shape, len(data.widths)
        target = math.sqrt(2 * data.constant) or 1.0
        coef = target / math.sqrt(data.curvature)
        alpha = min(
            objective.alpha, objective.gamma * math.sqrt(n_tasks * n_views / d), data.alpha_max
        )
        shared = alpha * math.sqrt(d) / coef or data.curvature
        predictions = target * math.sqrt(n_views * (data.row_ratio or 1.0))
        agreement = max(
            objective.beta * math.sqrt(n_tasks * n_views) / predictions,
            1e-6 * shared / data.curvature,
        )
        return Rhos(2 * shared, 2 * shared, 2 * agreement)

    def _review_rhos(self) -> None:
        """Make each ρ the ratio of its multiplier's size to its copy's, ever more rarely."""
        self._next_review *= 2
        if self._is_brisk:
            return  # The fit would end before a new factorisation had paid for itself.
        multiplier = self._point - self._shrunk
        factors = np.ones(3)
        # W's constraint is the last that the dual meets, and a softer tie hastens that.
        for i, (copy, softness) in enumerate(zip(self._copies, (0.6, 1.0, 1.0), strict=True)):
            own, shrunk = multiplier[copy], self._shrunk[copy]
            if shrunk.any() and own.any():
                ratio = softness * np.linalg.norm(own[shrunk != 0]) / np.linalg.norm(shrunk)
                factors[i] = np.clip(ratio, 0.1, 10.0)
            elif own.any():
                factors[i] = 10.0
        # A copy that stays at zero would drive its ρ up until the linear solve lost its digits.
        first = np.array(self._first_rhos())
        factors = np.clip(factors * self._rhos, first / 1e3, first * 1e2) / self._rhos
        if np.abs(np.log(factors)).max() < math.log(2.5):
            return  # Not worth a new factorisation.
        self._rhos, self._steps = Rhos(*(factors * self._rhos)), []
        for copy, factor in zip(self._copies, factors, strict=True):
            multiplier[copy] /= factor
        self._point = self._shrunk + multiplier
        self._anderson.reset()
