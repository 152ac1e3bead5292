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
from polytask._solvers.agile.form import Rhos
from polytask._solvers.agile.objective import Objective
from polytask._solvers.loop import Checkpoint
from polytask._typing import Array

TUNE = dict(r1=1.0, r2=1.0, r3=1.0, first=20, off=2.5, mem=10, b="step", k1=1, k2=1, k3=1, log=0)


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
            self._resume(state)
        self._anderson = Anderson(TUNE["mem"])
        self._iteration, self._next_review = 0, TUNE["first"]
        self._center = self._solved = self._point

    def step(self) -> None:
        if self._iteration == self._next_review:
            self._review_rhos()
        self._iteration += 1
        self._center = 2 * self._shrunk - self._point
        self._solved = np.empty_like(self._point)
        shared, outlier, *predictions = self._split(self._center)
        new_shared, new_outlier, *new_predictions = self._split(self._solved)
        for i, (form, step) in enumerate(
            zip(self._data.forms, self._data.steps(self._rhos), strict=True)
        ):
            tasks = form.tasks
            solved = step(shared[tasks], outlier[tasks], predictions[i])
            new_shared[tasks], new_outlier[tasks], new_predictions[i][...] = solved
        change = self._solved - self._shrunk
        image = self._point + change
        for copy, rho in zip(self._copies, self._rhos, strict=True):
            change[copy] *= math.sqrt(rho)  # The norm in which the iteration contracts.
        self._point = self._anderson.next_point(image, change)
        self._shrunk = self._shrink(self._point)

    def check(self) -> Checkpoint:
        shared, outlier, *_ = self._split(self._solved)
        dual = self._data.dual(shared + outlier)
        bounds = []
        if TUNE["b"] in ("step", "both"):
            bounds.append(
                self._objective.lower_bound(
                    dual, self._split(self._rhos.agreement * (self._solved - self._center))[2:]
                )
            )
        if TUNE["b"] in ("prox", "both"):
            bounds.append(
                self._objective.lower_bound(
                    dual, self._split(self._rhos.agreement * (self._point - self._shrunk))[2:]
                )
            )
        shared, outlier, *_ = self._split(self._shrunk)
        return self._objective.checkpoint(shared, outlier, max(bounds))

    def state(self) -> _State:
        return _State(self._point, self._shrunk, self._rhos, self._strengths)

    def _split(self, point: Array) -> list[Array]:
        pieces = zip(pairwise(self._bounds), self._shapes, strict=True)
        return [point[start:stop].reshape(shape) for (start, stop), shape in pieces]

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
        return Rhos(TUNE["r1"] * shared, TUNE["r2"] * shared, TUNE["r3"] * agreement)

    def _resume(self, state: _State) -> None:
        self._rhos = state.rhos
        self._point = state.point
        self._shrunk = self._shrink(state.point)

    def _review_rhos(self) -> None:
        """Make each ρ the ratio of its multiplier's size to its copy's, ever more rarely."""
        self._next_review *= 2
        multiplier = self._point - self._shrunk
        factors = np.ones(3)
        for i, copy in enumerate(self._copies):
            dual, primal = (
                TUNE[f"k{i + 1}"] * np.linalg.norm(multiplier[copy]),
                np.linalg.norm(self._shrunk[copy]),
            )
            if dual > 0:
                factors[i] = np.clip(dual / max(primal, dual / 10), 0.1, 10)
        first = np.array(self._first_rhos())
        factors = np.clip(factors * self._rhos, first / 1e4, first * 1e4) / self._rhos
        if TUNE["log"]:
            print(self._iteration, np.round(np.array(self._rhos) / first, 2), factors.round(2))
        if np.abs(np.log(factors)).max() < math.log(TUNE["off"]):
            return
        self._rhos = Rhos(*(factors * self._rhos))
        for copy, factor in zip(self._copies, factors, strict=True):
            multiplier[copy] /= factor
        self._point = self._shrunk + multiplier
        self._anderson.reset()
