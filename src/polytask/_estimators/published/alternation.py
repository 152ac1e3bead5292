"""Alternating structure optimisation: L(U) + α‖U − ΘᵀΘU‖² + β‖U‖² over U and orthonormal Θ.

For a fixed Θ the problem is convex, and for a fixed U the best Θ is its leading singular vectors.
A round is a few splitting iterations on the convex problem, then a new Θ. The model moves only
when a round lowers the objective; until then Θ stays the model's own, so either a later round
improves on the model or the dual bound proves it stationary.
"""

from collections import deque
from typing import Any

import numpy as np

from polytask._numerics.loop import Checkpoint, Result, Settings, Solution, run
from polytask._numerics.spectrum import Spectrum
from polytask._penalized.data_term import DataTerm
from polytask._penalized.splitting import Splitting, minimize
from polytask._typing import Array
from polytask.penalties._function import Around, PenaltyFunction
from polytask.penalties._subspace import FixedSubspace, SharedSubspace

_ROUND = 4  # Splitting iterations between two updates of Θ.
_WINDOW = 10  # Improvements over which the rate of descent is measured.


def alternate(
    term: DataTerm, strengths: SharedSubspace, damping: float, settings: Settings, state: Any
) -> Result:
    """Start from the convex relaxation, with `damping` for β if that is 0.

    Only the relaxation is warm-started, so that an earlier fit does not choose the local minimum.
    """
    relaxed = SharedSubspace(strengths.alpha, strengths.beta or damping, strengths.n_components)
    start = minimize(term, relaxed, settings, state)
    solver = _Alternation(term, strengths, damping, start, settings.seed)
    return run(solver, settings, trace=True)


class _Alternation:
    def __init__(
        self, term: DataTerm, strengths: SharedSubspace, damping: float, start: Result, seed: int
    ) -> None:
        self._strengths, self._damping, self._start_state = strengths, damping, start.state
        self._null_objective = term.null[0].loss
        self._model = self._evaluate(start.solution, float(start.history["loss"][-1]))
        self._rounds = 0
        self._descent = deque([(0, self._model.objective)], maxlen=_WINDOW)
        self._own_penalty = self._convex_penalty(start.solution.coef)
        self._splitting = Splitting(term, self._own_penalty, start.state, seed)
        self._successes = 0

    def step(self) -> None:
        for _ in range(_ROUND):
            self._splitting.step()
        self._rounds += 1
        coef, loss = self._splitting.parts, self._splitting.loss
        fit = loss.fit(coef)
        candidate = self._evaluate(Solution(coef, fit.intercept), fit.loss)
        if candidate.objective >= self._model.objective:
            self._successes = 0
            if self._splitting.penalty is not self._own_penalty:
                self._splitting.change_penalty(self._own_penalty)
            return
        # Θ turns slowly when α is large, so take it from an extrapolated point.
        momentum = self._successes / (self._successes + 3)
        ahead = coef + momentum * (coef - self._model.solution.coef)
        self._model, self._own_penalty = candidate, self._convex_penalty(coef)
        self._descent.append((self._rounds, candidate.objective))
        self._successes += 1
        penalty = self._convex_penalty(ahead) if momentum else self._own_penalty
        self._splitting.change_penalty(penalty)

    def check(self) -> Checkpoint:
        """The error is the model's duality gap in the convex problem at its own Θ."""
        model = self._model
        gap = model.objective - self._splitting.loss.dual().lower_bound(self._own_penalty)
        size = model.objective
        if not self._strengths.beta:
            # On separable data the objective creeps towards an infimum, perhaps 0, that no model
            # attains. So measure against the zero model, and also accept a stalled descent.
            size = self._null_objective
            if len(self._descent) == _WINDOW:
                (then, earlier), (now, latest) = self._descent[0], self._descent[-1]
                gap = min(gap, (earlier - latest) / (now - then))
        error = max(gap, 0.0) / size if size > 0 else 0.0
        return Checkpoint(model.solution, model.terms, stationarity=error)

    def state(self) -> Any:
        return self._start_state

    def _evaluate(self, solution: Solution, loss: float) -> Checkpoint:
        penalty = self._strengths.nonconvex_value_at(Spectrum(solution.coef).values)
        return Checkpoint(solution, {"loss": loss, "penalty": penalty})

    def _convex_penalty(self, coef: Array) -> PenaltyFunction:
        """A convex majoriser of the true penalty, tight at `coef`."""
        alpha, beta, h = self._strengths.alpha, self._strengths.beta, self._strengths.n_components
        basis = Spectrum(coef).row_space(h)
        penalty = FixedSubspace(basis, np.full(h, beta or self._damping), alpha + beta)
        # An unpenalised subspace has no finite dual bound, so add a proximal term within it.
        return penalty if beta else Around(penalty, coef @ basis.T @ basis)
