"""Algorithm 1 of the AGILE paper, with its authors' settings.

Each round is one proximal gradient step on loss + ρ‖A(w) − P + Q‖², then an ADMM update of P and
Q, with Nesterov's momentum on all four. Nothing restarts the momentum, so it can settle far from
the minimum.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from polytask._numerics.loop import Checkpoint, Solution
from polytask._numerics.spectrum import shrinkage
from polytask._penalized.agile.objective import AgileObjective, shrink_spectra
from polytask._typing import Array
from polytask.penalties._norms import FEATURES

MAX_ROUNDS, SMALL_CHANGE, LARGE_RISE = 500, 1e-5, 0.1


class _PaperIterate(NamedTuple):
    """The products are linear in W and H, so momentum can move them too, at no cost."""

    shared: Array
    outlier: Array
    slope: Array  # The loss's negative gradient.
    predictions: list[Array]  # A(w)
    copies: list[Array]  # P
    multipliers: list[Array]  # Q


def _extrapolated(now: Any, last: Any, momentum: float) -> Any:
    """Of an array, or of each array in nested sequences."""
    if isinstance(now, np.ndarray):
        return now + momentum * (now - last)
    return [_extrapolated(*pair, momentum) for pair in zip(now, last, strict=True)]


class PaperAlgorithm:
    def __init__(self, objective: AgileObjective, rho: float, max_rounds: int) -> None:
        self._objective = objective
        self._rounds_left = min(max_rounds, MAX_ROUNDS)
        zeros, n_views = np.zeros(objective.data.shape), len(objective.data.views)
        blank = objective.data.predictions(zeros)
        self._now = _PaperIterate(zeros, zeros, objective.data.null_slope, blank, blank, blank)
        self._last = self._now
        # The paper's W and H are V times ours.
        self._rho, self._step = rho * n_views**2, 1 / n_views**2
        self._a = self._last_a = 1.0
        self._last_value = math.nan

    def step(self) -> None:
        objective, data, rho = self._objective, self._objective.data, self._rho
        ahead = _PaperIterate(*_extrapolated(self._now, self._last, (self._last_a - 1) / self._a))
        triples = zip(ahead.predictions, ahead.copies, ahead.multipliers, strict=True)
        descent = ahead.slope - 2 * rho * data.adjoint([a - p + q for a, p, q in triples])
        while True:
            step = self._step
            shared = FEATURES.prox(ahead.shared + step * descent, step * objective.alpha)
            outlier = ahead.outlier + step * ahead.slope
            factors = shrinkage(data.block_norms(outlier), step * objective.gamma)
            for view, own in zip(data.views, factors.T, strict=True):
                outlier[:, view] *= own[:, None]
            dw, dh = shared - ahead.shared, outlier - ahead.outlier
            scores = [stack.labeled.dot((dw + dh)[stack.tasks]) for stack in data.stacks]
            product = data.slope(data.covariates.remove(scores))
            moves = data.predictions(dw)
            # For a quadratic, the usual test of sufficient decrease is exactly this.
            curvature = np.vdot(dw + dh, product) + 2 * rho * sum(np.vdot(m, m) for m in moves)
            if not step * curvature > np.vdot(dw, dw) + np.vdot(dh, dh):
                break
            self._step /= 2
        predictions = list(map(np.add, ahead.predictions, moves))
        targets = list(map(np.add, predictions, ahead.multipliers))
        copies = [shrink_spectra(target, objective.beta / (2 * rho)) for target in targets]
        multipliers = list(map(np.subtract, targets, copies))
        self._last, slope = self._now, ahead.slope - product
        self._now = _PaperIterate(shared, outlier, slope, predictions, copies, multipliers)
        self._last_a, self._a = self._a, (1 + math.sqrt(4 * self._a**2 + 1)) / 2
        self._rounds_left -= 1

    def check(self) -> Checkpoint:
        objective, data, now = self._objective, self._objective.data, self._now
        coef = now.shared + now.outlier
        loss = max(data.null_loss - float(np.vdot(data.null_slope + now.slope, coef)) / 2, 0.0)
        terms = objective.terms(now.shared, now.outlier, loss, now.predictions)
        last, value = self._last_value, sum(terms.values())
        self._last_value = value
        settled = abs(value - last) <= SMALL_CHANGE * last or value > (1 + LARGE_RISE) * last
        if not (settled or value == 0 or self._rounds_left == 0):
            # Only the last round is returned and certified, so the others cost what they should.
            return Checkpoint(Solution(coef, np.empty(0)), terms, 0.0)
        multipliers = [2 * self._rho * q for q in now.multipliers] if objective.beta else []
        dual = objective.dual(data.fit(coef)[0], multipliers)
        return replace(objective.checkpoint(np.stack([now.shared, now.outlier]), dual), final=True)

    def state(self) -> None:
        return None
