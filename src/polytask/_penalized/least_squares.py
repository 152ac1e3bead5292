"""The squared loss on a square factor of the rows, for covariates and for ill-conditioned data.

A Gram matrix squares the condition number of the rows. A factor R with RᵀR = XᵀX is as small, and
keeps the rows' digits if it comes from their QR decomposition. Every step here is orthogonal too,
so that columns may differ in size by any amount.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from polytask._data.moments import Moments
from polytask._data.rows import Rows
from polytask._errors import InputError
from polytask._numerics.batched import apply, row_dots, times
from polytask._numerics.caching import cached_property
from polytask._numerics.design import dense
from polytask._parameters import listed
from polytask._penalized.covariates import CovariateProjection, Covariates
from polytask._penalized.data_term import DataTerm, DualPoint, LossStep, LossValue
from polytask._penalized.rounding import EPS, Rounding
from polytask._penalized.scales import FeatureScales
from polytask._typing import Array

_CHUNK_ROWS = 8192


@dataclass(frozen=True, eq=False)
class LeastSquaresFactor:
    """The loss is ½‖target − matrix · u‖² summed over the tasks, plus `rest`."""

    matrix: Array  # B x r x d, where B is 1 or T
    target: Array  # T x r
    rest: float
    x_mean: Array
    y_mean: Array
    rounding: Rounding
    from_gram: bool

    @classmethod
    def of_rows(cls, rows: Rows, shifts: Array) -> "LeastSquaresFactor":
        design, lanes = rows.design, rows.weights.shape[1]
        d, per_block = design.n_features, design.group_tasks // lanes
        x_mean, y = rows.x_mean[: rows.n_blocks], rows.centered_y
        height = min(d, int(design.sizes.max()))
        both, rest = np.zeros((rows.n_blocks, height, d + per_block)), 0.0
        blocks = ((group, lane) for group in design.groups() for lane in range(lanes))
        for block, (group, lane) in enumerate(blocks):
            factor = both[block, :0]
            for start in range(group.start, group.stop, _CHUNK_ROWS):
                chunk = slice(start, min(start + _CHUNK_ROWS, group.stop))
                x = dense(design.matrix[chunk]) - x_mean[block]
                piece = np.hstack([x, y[chunk, lane : lane + per_block]])
                piece *= np.sqrt(rows.loss_shares[chunk, [lane]])
                factor = np.asarray(np.linalg.qr(np.vstack([factor, piece]), mode="r"))
            both[block, : len(factor)] = factor[:height]
            rest += float(np.sum(factor[height:] ** 2)) / 2
        target = both[:, :, d:].mT.reshape(design.n_tasks, height)
        rounding = Rounding.of_rows(rows, shifts, rows.task_weight / rows.divisors)
        return cls(both[:, :, :d], target, rest, x_mean, rows.y_mean, rounding, from_gram=False)

    @classmethod
    def of_moments(cls, moments: Moments, divisors: Array, shifts: Array) -> "LeastSquaresFactor":
        """From the correlation matrix, so that columns of unlike size lose no further digits."""
        gram = moments.xx / divisors[: len(moments.xx), None, None]
        norms = np.sqrt(np.abs(np.einsum("bii->bi", gram)))[:, None, :]
        inverse = np.divide(1.0, norms, out=np.zeros_like(norms), where=norms > 0)
        values, vectors = np.linalg.eigh(gram * inverse * inverse.mT)
        # Truncating an eigenvalue that is lost in rounding would also drop its known gradient.
        roots = np.sqrt(np.maximum(values, EPS))[:, None, :]
        target = apply(moments.xy / divisors[:, None], inverse.mT * vectors / roots)
        rest = float(np.sum(moments.yy / divisors - row_dots(target, target))) / 2
        rounding = Rounding.of_moments(moments, shifts, moments.weight / divisors)
        matrix = (vectors * roots).mT * norms
        return cls(matrix, target, rest, moments.x_mean, moments.y_mean, rounding, from_gram=True)


Factorize = Callable[[], LeastSquaresFactor]  # Most fits never need the factor.


class LeastSquares(DataTerm):
    def __init__(self, factor: LeastSquaresFactor, covariates: Covariates | None = None) -> None:
        covariates = covariates or Covariates.none(factor.matrix.shape[2])
        self._factor, self._covariates = factor, covariates
        self.matrix, self.target = covariates.penalized(factor.matrix), factor.target
        columns = factor.matrix[:, :, covariates.positions]
        if covariates.fixed is not None:
            self.target, columns = self.target - times(columns, covariates.fixed), columns[:, :, :0]
        sizes = factor.rounding.x_sizes[:, covariates.positions]
        target = self.target if factor.from_gram else None
        self.projection = CovariateProjection(covariates, [slice(None)], [columns], [sizes], target)
        if self.projection.are_unresolved:
            names = listed(covariates.involved(self.projection.dependency))
            raise InputError(
                f"The covariates {names} are too nearly dependent to be fitted from sums over the "
                "rows. Use one of them and their differences instead."
            )
        self.basis = self.projection.bases[0]
        # The covariates' part of the target would magnify the residuals' rounding.
        self._unexplained = self.projection.remove([self.target])[0]
        self.scales = FeatureScales((self.matrix**2).sum(axis=1).mean(axis=0), tolerated=100.0)
        self.first_rho = 0.1 * float(self.scales.squares.mean()) or 1.0

    @cached_property
    def null(self) -> tuple[LossValue, DualPoint]:
        zeros = np.zeros((len(self.target), self.matrix.shape[2]))
        return self.fit(zeros), self.dual(self.target, zeros)

    @property
    def spread(self) -> float:
        """A row's mean squared norm, less what intercepts and covariates explain."""
        explained = self.projection.pooled([self.basis.mT @ self.matrix])
        return max(float(np.sum(self.matrix**2) - np.sum(explained**2)), 0.0) / len(self.matrix)

    def start(self, state: Any, seed: int) -> LossStep:
        return _OrthogonalStep(self)

    def fit(self, coef: Array) -> LossValue:
        residuals = self.target - apply(coef, self.matrix.mT)
        are_fitted = not self.projection.is_empty
        own = self.projection.coef([residuals]) if are_fitted else self._covariates.fixed
        residuals = self.projection.remove([residuals])[0]
        loss = max(float(np.vdot(residuals, residuals)) / 2 + self._factor.rest, 0.0)
        factor, whole = self._factor, self._covariates.join(coef, own)
        intercept = factor.y_mean - row_dots(factor.x_mean, whole)
        rounding = factor.rounding
        error = rounding.from_gram if factor.from_gram else rounding.from_residuals
        return LossValue(loss, intercept, error(whole, intercept, loss), rounding.negligible, own)

    def dual(self, residuals: Array, coef: Array) -> DualPoint:
        """From the residuals of `coef`, which are more exact than a product with it would be."""
        factor, covariates = self._factor, self._covariates
        residuals = self.projection.remove([residuals])[0]
        slope, fit = apply(residuals, self.matrix), self.fit(coef)
        if factor.from_gram:
            whole = covariates.join(coef, fit.covariate_coef)
            slope = covariates.penalized(factor.rounding.widened(covariates.join(slope), whole))
        with_target = float(np.vdot(residuals, self._unexplained))
        half_square = float(np.vdot(residuals, residuals)) / 2
        return DualPoint(
            slope,
            lambda scale: factor.rest + scale * with_target - scale**2 * half_square,
            fit.rounding,
        )


class _OrthogonalStep(LossStep):
    """Least squares on the stack of R and √ρ I, through the Q of its QR decomposition."""

    def __init__(self, term: LeastSquares) -> None:
        self._term, self._step = term, math.nan
        self._residuals, self._coef = term.target, np.zeros_like(term.null[1].slope)

    def prox_move(self, center: Array, step: float) -> Array:
        if step != self._step:
            self._factorize(step)
        term, root = self._term, math.sqrt(step)
        mix = apply(term.target, self._top) + apply(center / root, self._bottom)
        residuals = term.target - apply(mix, self._top.mT)
        if term.basis.size:
            taken = times(term.basis, apply(term.projection.loadings([residuals]), self._inverse))
            change = apply(taken, self._top)
            mix -= change
            residuals += apply(change, self._top.mT) - taken
        self._residuals, self._coef = residuals, root * apply(mix, self._bottom.mT)
        return self._coef - center

    def fit(self, coef: Array) -> LossValue:
        return self._term.fit(coef)

    def dual(self) -> DualPoint:
        return self._term.dual(self._residuals, self._coef)

    def _factorize(self, step: float) -> None:
        term, (blocks, height, d) = self._term, self._term.matrix.shape
        ridge = np.broadcast_to(np.eye(d) / math.sqrt(step), (blocks, d, d))
        q = np.linalg.qr(np.concatenate([term.matrix, ridge], axis=1))[0]
        self._top, self._bottom, self._step = q[:, :height], q[:, height:], step
        if term.basis.size:  # The covariates' curvature, once the penalised columns have adapted.
            shared = self._top.mT @ term.basis
            left = term.projection.pooled([term.basis.mT @ term.basis - shared.mT @ shared])
            self._inverse = np.linalg.pinv(left, hermitian=True)
