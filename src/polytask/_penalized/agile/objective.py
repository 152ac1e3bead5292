"""AGILE's objective on all features: its terms, and a lower bound that allows for rounding."""

from dataclasses import dataclass

import numpy as np

from polytask._numerics.batched import row_dots
from polytask._numerics.loop import Checkpoint, Solution
from polytask._numerics.spectrum import Spectrum, shrinkage
from polytask._numerics.task_groups import per_task
from polytask._penalized.agile.data import AgileData, cells
from polytask._typing import Array
from polytask.penalties._norms import feature_lengths


@dataclass(frozen=True, eq=False)
class AgileDual:
    """A residual r and matrices B, with the norms that the dual's constraints bound."""

    residuals: list[Array]
    multipliers: list[Array]  # B; an empty list stands for zero.
    features: Array  # d: the norm of the feature's Xᵀr − A*(B), at most α
    blocks: Array  # T x V: the norm of the block's Xᵀr, at most γ


@dataclass(frozen=True, eq=False)
class AgileObjective:
    """The strengths are V times the user's, since W and H are divided by V."""

    data: AgileData
    alpha: float
    beta: float
    gamma: float

    def terms(
        self, shared: Array, outlier: Array, loss: float, predictions: list[Array]
    ) -> dict[str, float]:
        def weighted(strength: float, norms: Array) -> float:
            total = float(norms.sum())
            return total and strength * total  # A strength may be infinite.

        spectra = (Spectrum(p).precise_values() for p in predictions if p.size)
        return {
            "loss": loss,
            "shared": weighted(self.alpha, feature_lengths(shared)),
            "agreement": sum((weighted(self.beta, values) for values in spectra), 0.0),
            "outlier": weighted(self.gamma, self.data.block_norms(outlier)),
        }

    def dual(self, residuals: list[Array], multipliers: list[Array]) -> AgileDual:
        data = self.data
        is_null = residuals is data.null_residuals
        residuals = data.covariates.remove(residuals)
        slope = data.null_slope if is_null else data.slope(residuals)
        blocks = data.block_norms(slope)
        if multipliers:
            slope = slope - data.adjoint(multipliers)
        return AgileDual(residuals, multipliers, feature_lengths(slope), blocks)

    def checkpoint(self, parts: Array, dual: AgileDual | None) -> Checkpoint:
        """`parts` stacks W and H. Without a dual point, the bound is zero."""
        data, (shared, outlier) = self.data, parts
        coef = shared + outlier
        if len(layout := data.covariate_layout):
            own = data.covariates.coef(data.fit(coef)[0])
            coef[:, layout.positions] = per_task(own, layout.target_of)
        residuals, intercept = data.fit(coef)
        predictions = data.predictions(shared) if self.beta and shared.any() else []
        loss = data.loss(residuals)
        terms = self.terms(shared, outlier, loss, predictions)
        solution = Solution(coef, intercept, {"parts": parts})
        bound, rounding = self._bound(dual, shared, coef) if dual else (0.0, 0.0)
        rounding += data.rounding(coef, solution.intercept, loss)
        bound = max(bound, 0.0)
        return Checkpoint(solution, terms, bound, rounding=rounding, negligible=data.negligible)

    def null_dual(self) -> AgileDual:
        """The best dual point at hand for the zero model."""
        data = self.data
        dual = self.dual(data.null_residuals, [])
        if self.beta and dual.blocks.max() <= self.gamma and dual.features.max() > self.alpha:
            # A non-zero B may restore dual feasibility: try the one aligned with the violation.
            predictions = data.predictions(data.null_slope * shrinkage(dual.features, self.alpha))
            multipliers = [p - shrink_spectra(p, self.beta) for p in predictions]
            opposed = self.dual(data.null_residuals, multipliers)
            return opposed if opposed.features.max() <= self.alpha else dual
        return dual

    def _bound(self, dual: AgileDual, shared: Array, coef: Array) -> tuple[float, float]:
        """The dual's value once it is scaled to be feasible, and the objective's rounding error."""
        data = self.data
        # Xᵀr errs in each entry by the column's norm times a factor of the task; so does A*(B).
        errors, block_errors, rounding = np.zeros(data.shape[1]), [], 0.0
        for stack, residual in zip(data.stacks, dual.residuals, strict=True):
            rows = stack.labeled
            size = data.target_norms[stack.tasks] + row_dots(np.abs(coef[stack.tasks]), rows.norms)
            magnitude = size if rows.cholesky else rows.magnitude(residual) + rows.error * size
            errors += _column_squares(rows.norms, rows.error * magnitude)
            block_errors.append(data.block_norms(rows.norms) * rows.error * magnitude[:, None])
        spectra = np.zeros(data.shape[0])
        for stack, multipliers in zip(data.stacks, dual.multipliers, strict=False):
            if not multipliers.size:
                continue
            rows = stack.agreement
            spectra[stack.tasks] = Spectrum(multipliers).values[:, 0] / self.beta
            for v, view in enumerate(data.views):
                norms, factors = rows.norms[:, view], rows.error * rows.magnitude(multipliers[:, v])
                errors[view] += _column_squares(norms, factors)
                sizes = row_dots(np.abs(shared[cells(stack.tasks, view)]), norms)
                rounding += float(sizes @ factors)
        errors[data.covariates.positions] = 0.0
        with_target = data.products(dual.residuals, [s.labeled.target for s in data.stacks])
        squares = data.products(dual.residuals)

        def value(features: Array, blocks: Array) -> float:
            # A task's own constraints scale that task alone, and those of the features scale all.
            excess = np.maximum(blocks.max(axis=1) / self.gamma, spectra)
            limit = 1 / np.maximum(excess, max(features.max() / self.alpha, 1.0))
            if data.covariate_layout.common and len(data.covariate_layout):
                limit[:] = limit.min()  # The residuals must stay orthogonal to the covariates.
            return float(limit @ with_target - limit**2 @ squares / 2)

        safe = value(dual.features + np.sqrt(errors), dual.blocks + data.gather(block_errors))
        # Counted as rounding, this tells the loop when more iterations would prove nothing.
        lost = max(value(dual.features, dual.blocks) - safe, 0.0) / 2
        return safe + lost, rounding + lost


def shrink_spectra(matrices: Array, thresholds: float | Array) -> Array:
    if not matrices.size:
        return matrices
    spectrum = Spectrum(matrices)
    return spectrum.rescaled(shrinkage(spectrum.values, thresholds))


def _column_squares(norms: Array, factors: Array) -> Array:
    """Σ_t (norms_tj · factors_t)², where one row of norms may serve all tasks."""
    return np.einsum("bj,bj,b->j", norms, norms, (factors**2).reshape(len(norms), -1).sum(axis=1))
