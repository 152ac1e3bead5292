"""The penalties of the ASO family, which favour coefficients near a shared subspace."""

from dataclasses import dataclass

import numpy as np

from polytask._numerics.spectrum import Spectrum
from polytask._numerics.task_groups import group_means, group_sizes, per_task
from polytask._typing import Array
from polytask.penalties._function import PenaltyFunction


def direction_costs(alpha: float, beta: float, weights: Array) -> Array:
    """c / (η + γ), written so that α may be 0: β where γ = 1, and α + β where γ = 0."""
    return beta * (alpha + beta) / (beta + alpha * weights)


@dataclass(frozen=True, eq=False)
class SharedSubspace(PenaltyFunction):
    """cASO's c · min { tr Uᵀ(ηI + M)⁻¹U : 0 ⪯ M ⪯ I, tr M = h }, η = β/α, c = β(1 + η).

    The best M shares U's singular vectors, so the penalty depends on the singular values alone.
    """

    alpha: float
    beta: float
    n_components: int
    is_smooth = True

    def structure_weights(self, values: Array, step: float = 0.0) -> Array:
        """M's eigenvalues clip(τσ − η, 0, 1), which sum to h. A prox's step raises η."""
        h = self.n_components
        positive = values[values > 1e-12 * values[0]]
        if self.alpha == 0 or len(positive) <= h:
            return (np.arange(len(values)) < h).astype(float)
        eta = self.beta / self.alpha * (1 + 2 * step * (self.alpha + self.beta))
        # The sum is piecewise linear in τ, with corners where a weight leaves 0 or reaches 1.
        corners = np.sort(np.concatenate([eta / positive, (1 + eta) / positive]))
        sums = np.clip(corners[:, None] * positive - eta, 0.0, 1.0).sum(axis=1)
        return np.clip(np.interp(h, sums, corners) * values - eta, 0.0, 1.0)

    def nonconvex_value_at(self, values: Array) -> float:
        """iASO's penalty, with the best subspace for these singular values."""
        outside = values[self.n_components :]
        return float(self.alpha * outside @ outside + self.beta * values @ values)

    def is_tight(self, values: Array) -> bool:
        """σ_h ≥ (1 + 1/η) σ_{h+1}: M is then a projection, and the relaxation loses nothing."""
        h = self.n_components
        if h >= len(values) or values[h] <= 1e-12 * values[0]:
            return True
        return bool(values[h - 1] >= (1 + self.alpha / self.beta) * values[h])

    def terms(self, parts: Array) -> dict[str, float]:
        spectrum = Spectrum(parts)
        # A large α would multiply the errors of the small singular values.
        values = spectrum.precise_values() if self.alpha > 10 * self.beta else spectrum.values
        costs = direction_costs(self.alpha, self.beta, self.structure_weights(values))
        return {"penalty": float(costs @ values**2)}

    def prox(self, parts: Array, step: float) -> Array:
        spectrum = Spectrum(parts)
        weights = self.structure_weights(spectrum.values, step)
        costs = direction_costs(self.alpha, self.beta, weights)
        return spectrum.rescaled(1 / (1 + 2 * step * costs))

    def conjugate(self, slope: Array) -> tuple[float, float]:
        squares = Spectrum(slope).values ** 2
        shared, own = squares[: self.n_components].sum(), squares[self.n_components :].sum()
        return 1.0, float(shared / self.beta + own / (self.alpha + self.beta)) / 4


@dataclass(frozen=True, eq=False)
class AboutMean(PenaltyFunction):
    """Ω(the tasks' departures from their target's mean ū) + β Σ_targets ‖ū‖².

    Ω's prox keeps the column space of the departures, so they go on summing to zero.
    """

    departures: SharedSubspace
    target_of: Array | None = None  # As in `Problem`.
    is_smooth = True

    def terms(self, parts: Array) -> dict[str, float]:
        means, rest = self._split(parts)
        ridge = self.departures.beta * float(np.vdot(means, means))
        return {**self.departures.terms(rest), "mean": ridge}

    def prox(self, parts: Array, step: float) -> Array:
        (means, rest), sizes = self._split(parts), group_sizes(len(parts), self.target_of)
        means *= sizes / (sizes + 2 * step * self.departures.beta)
        return per_task(means, self.target_of) + self.departures.prox(rest, step)

    def conjugate(self, slope: Array) -> tuple[float, float]:
        means, rest = self._split(slope)
        totals = means * group_sizes(len(slope), self.target_of)
        ridge = float(np.vdot(totals, totals)) / (4 * self.departures.beta)
        return 1.0, ridge + self.departures.conjugate(rest)[1]

    def _split(self, values: Array) -> tuple[Array, Array]:
        means = group_means(values, self.target_of)
        return means, values - per_task(means, self.target_of)


@dataclass(frozen=True, eq=False)
class FixedSubspace(PenaltyFunction):
    """Each direction of an orthonormal `basis` has its own cost per squared length."""

    basis: Array  # q x d
    costs: Array  # q
    other_cost: float  # Of every direction outside the basis.
    is_smooth = True

    def terms(self, parts: Array) -> dict[str, float]:
        return {"penalty": self._weighted_square(parts, self.costs, self.other_cost)}

    def prox(self, parts: Array, step: float) -> Array:
        inside, outside = 1 / (1 + 2 * step * self.costs), 1 / (1 + 2 * step * self.other_cost)
        return outside * parts + (parts @ self.basis.T * (inside - outside)) @ self.basis

    def conjugate(self, slope: Array) -> tuple[float, float]:
        return 1.0, self._weighted_square(slope, 1 / self.costs, 1 / self.other_cost) / 4

    def _weighted_square(self, coef: Array, inside: Array, outside: float) -> float:
        coordinates = coef @ self.basis.T
        rest = coef - coordinates @ self.basis
        return float((coordinates**2).sum(axis=0) @ inside + outside * np.vdot(rest, rest))
