"""Algorithm 1 of the AGILE paper, with its authors' settings.

Each round is one proximal gradient step on loss + ρ‖A(w) − P + Q‖², then an ADMM update of P and
Q, with Nesterov's momentum on all four. Nothing restarts the momentum, so it can settle far from
the minimum.
"""

import math
from dataclasses import dataclass

import numpy as np

from polytask._solvers.agile.objective import Objective
from polytask._solvers.loop import Checkpoint, Solution
from polytask._typing import Array

MAX_ROUNDS, SMALL_CHANGE, LARGE_RISE = 500, 1e-5, 0.1


@dataclass(frozen=True, eq=False)
class _Iterate:
    """The products are linear in W and H, so momentum can move them too, at no cost."""

    shared: Array
    outlier: Array
    slope: Array  # The loss's negative gradient.
    predictions: list[Array]  # A(w)
    copies: list[Array]  # P
    multipliers: list[Array]  # Q

    def beyond(self, last: "_Iterate", momentum: float) -> "_Iterate":
        def move(now: Array, before: Array) -> Array:
            return now + momentum * (now - before)

        return _Iterate(
            move(self.shared, last.shared),
            move(self.outlier, last.outlier),
            move(self.slope, last.slope),
            list(map(move, self.predictions, last.predictions)),
            list(map(move, self.copies, last.copies)),
            list(map(move, self.multipliers, last.multipliers)),
        )


class PaperAlgorithm:
    def __init__(self, objective: Objective, rho: float, max_rounds: int) -> None:
        self._objective, self._rho = objective, rho
        self._rounds_left = min(max_rounds, MAX_ROUNDS)
        zeros = np.zeros_like(objective.data.linear)
        blank = objective.data.predictions(zeros)
        self._now = self._last = _Iterate(zeros, zeros, objective.data.linear, blank, blank, blank)
        self._step, self._a, self._last_a = 1.0, 1.0, 1.0
        self._last_value = math.nan

    def step(self) -> None:
        objective, data, rho = self._objective, self._objective.data, self._rho
        ahead = self._now.beyond(self._last, (self._last_a - 1) / self._a)
        coupling = [
            a - p + q
            for a, p, q in zip(ahead.predictions, ahead.copies, ahead.multipliers, strict=True)
        ]
        descent = ahead.slope - 2 * rho * data.adjoint(coupling)
        while True:
            shared = objective.shrink_shared(ahead.shared + self._step * descent, self._step)
            outlier = objective.shrink_outlier(ahead.outlier + self._step * ahead.slope, self._step)
            dw, dh = shared - ahead.shared, outlier - ahead.outlier
            product, moves = data.product(dw + dh), data.predictions(dw)
            # For a quadratic, the usual test of sufficient decrease is exactly this.
            curvature = np.vdot(dw + dh, product) + 2 * rho * sum(np.vdot(m, m) for m in moves)
            if not self._step * curvature > np.vdot(dw, dw) + np.vdot(dh, dh):
                break
            self._step /= 2
        predictions = list(map(np.add, ahead.predictions, moves))
        targets = list(map(np.add, predictions, ahead.multipliers))
        copies = [objective.shrink_predictions(target, 1 / (2 * rho)) for target in targets]
        multipliers = list(map(np.subtract, targets, copies))
        self._last = self._now
        self._now = _Iterate(
            shared, outlier, ahead.slope - product, predictions, copies, multipliers
        )
        self._last_a, self._a = self._a, (1 + math.sqrt(4 * self._a**2 + 1)) / 2
        self._rounds_left -= 1

    def check(self) -> Checkpoint:
        objective, now = self._objective, self._now
        coef = now.shared + now.outlier
        loss = objective.data.value_given(coef, now.slope)
        terms = objective.terms(now.shared, now.outlier, loss, now.predictions)
        last, value = self._last_value, sum(terms.values())
        self._last_value = value
        settled = abs(value - last) <= SMALL_CHANGE * last or value > (1 + LARGE_RISE) * last
        if not (settled or value == 0 or self._rounds_left == 0):
            # Only the last round is returned and certified, so the others cost what they should.
            return Checkpoint(Solution(coef, np.empty(0)), terms, 0.0)
        bound = objective.lower_bound(
            objective.data.dual(coef), [2 * self._rho * q for q in now.multipliers]
        )
        return Checkpoint(objective.solution(now.shared, now.outlier), terms, bound, final=True)

    def state(self) -> None:
        return None
