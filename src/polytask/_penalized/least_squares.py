"""The squared loss on a square factor of the rows, for covariates and for ill-conditioned data.

A Gram matrix squares the condition number of the rows. A factor R with RᵀR = XᵀX is as small, and
keeps the rows' digits if it comes from their QR decomposition. Every step here is orthogonal too,
so that columns may differ in size by any amount.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from polytask._data.moments import Moments
from polytask._data.rows import Rows
from polytask._numerics.batched import apply, row_dots
from polytask._numerics.caching import cached_property
from polytask._parameters import listed
from polytask._penalized.covariates import DEPENDENT, Covariates, orthonormalize
from polytask._penalized.data_term import DataTerm, DualPoint, Fit, LossStep
from polytask._penalized.rounding import EPS, Rounding
from polytask._penalized.scales import Scales
from polytask._typing import Array

_CHUNK_ROWS = 8192


@dataclass(frozen=True, eq=False)
class Factor:
    """The loss is ½‖target − matrix · u‖² summed over the tasks, plus `rest`."""

    matrix: Array  # B x r x d, where B is 1 or T
    target: Array  # T x r
    rest: float
    x_mean: Array
    y_mean: Array
    rounding: Rounding
    from_gram: bool

    @classmethod
    def of_rows(cls, rows: Rows, shifts: Array) -> "Factor":
        design, lanes = rows.design, rows.weights.shape[1]
        d, per_block = design.n_features, design.group_tasks // lanes
        x_mean, y = rows.x_mean[: rows.n_blocks], rows.center(rows.center(rows.y))
        height = min(d, int(design.sizes.max()))
        both, rest = np.zeros((rows.n_blocks, height, d + per_block)), 0.0
        blocks = ((group, lane) for group in design.groups() for lane in range(lanes))
        for block, (group, lane) in enumerate(blocks):
            factor = both[block, :0]
            for start in range(group.start, group.stop, _CHUNK_ROWS):
                chunk = slice(start, min(start + _CHUNK_ROWS, group.stop))
                x = design.matrix[chunk]
                x = (x if isinstance(x, np.ndarray) else x.toarray()) - x_mean[block]
                piece = np.hstack([x, y[chunk, lane : lane + per_block]])
                piece *= np.sqrt(rows.loss_shares[chunk, [lane]])
                factor = np.asarray(np.linalg.qr(np.vstack([factor, piece]), mode="r"))
            both[block, : len(factor)] = factor[:height]
            rest += float(np.sum(factor[height:] ** 2)) / 2
        target = both[:, :, d:].mT.reshape(design.n_tasks, height)
        rounding = Rounding.of_rows(rows, shifts, rows.task_weight / rows.divisors)
        return cls(both[:, :, :d], target, rest, x_mean, rows.y_mean, rounding, from_gram=False)

    @classmethod
    def of_moments(cls, moments: Moments, divisors: Array, shifts: Array) -> "Factor":
        """No digit comes back, but columns of unlike size lose no more."""
        gram = moments.xx / divisors[: len(moments.xx), None, None]
        norms = np.sqrt(np.abs(np.einsum("bii->bi", gram)))[:, None, :]
        inverse = np.divide(1.0, norms, out=np.zeros_like(norms), where=norms > 0)
        values, vectors = np.linalg.eigh(gram * inverse * inverse.mT)
        # Dropping a direction that rounding has hidden would also drop its slope, which is known.
        roots = np.sqrt(np.maximum(values, EPS))[:, None, :]
        target = apply(moments.xy / divisors[:, None], inverse.mT * vectors / roots)
        rest = float(np.sum(moments.yy / divisors - row_dots(target, target))) / 2
        rounding = Rounding.of_moments(moments, shifts, moments.weight / divisors)
        matrix = (vectors * roots).mT * norms
        return cls(matrix, target, rest, moments.x_mean, moments.y_mean, rounding, from_gram=True)


class LeastSquares(DataTerm):
    def __init__(self, factor: Factor, covariates: Covariates) -> None:
        self._factor, self._covariates = factor, covariates
        self.matrix, self.target = covariates.penalized(factor.matrix), factor.target
        columns = factor.matrix[:, :, covariates.positions]
        if covariates.fixed is not None:
            self.target = self.target - self._spread_out(covariates.fixed, columns)
            columns = columns[:, :, :0]
        self.basis, self._mixing = self._orthonormal(columns)
        self.scales = Scales((self.matrix**2).sum(axis=1).mean(axis=0), reach=100.0)

    @cached_property
    def null(self) -> tuple[Fit, DualPoint]:
        zeros = np.zeros((len(self.target), self.matrix.shape[2]))
        return self.fit(zeros), self.dual(self.target, zeros)

    @cached_property
    def first_rho(self) -> float:
        return 0.1 * float((self.matrix**2).sum(axis=1).mean()) or 1.0

    @property
    def spread(self) -> float:
        """A row's mean squared norm, less what intercepts and covariates explain."""
        explained = self.pooled(self.basis.mT @ self.matrix)
        return max(float(np.sum(self.matrix**2) - np.sum(explained**2)), 0.0) / len(self.matrix)

    @cached_property
    def _unexplained(self) -> Array:
        """The target less the covariates' part, which would magnify the residuals' rounding."""
        return self.target - self.along(self.slopes(self.target))

    def start(self, state: Any, seed: int) -> LossStep:
        return _OrthogonalStep(self)

    def fit(self, coef: Array) -> Fit:
        residuals = self.target - apply(coef, self.matrix.mT)
        slopes = self.slopes(residuals)
        residuals -= self.along(slopes)
        loss = max(float(np.vdot(residuals, residuals)) / 2 + self._factor.rest, 0.0)
        own = self._covariates.fixed
        own = apply(slopes, self._mixing.mT) if own is None else own
        factor, whole = self._factor, self._covariates.join(coef, own)
        intercept = factor.y_mean - row_dots(factor.x_mean, whole)
        rounding = factor.rounding
        error = rounding.from_gram if factor.from_gram else rounding.from_residuals
        own = own if own.size else None
        return Fit(loss, intercept, error(whole, intercept, loss), rounding.negligible, own)

    def dual(self, residuals: Array, coef: Array) -> DualPoint:
        """From the residuals of `coef`, which are more exact than a product with it would be."""
        factor, covariates = self._factor, self._covariates
        residuals = residuals - self.along(self.slopes(residuals))
        slope, fit = apply(residuals, self.matrix), self.fit(coef)
        if factor.from_gram and coef.any():
            own = 0.0 if fit.covariate_coef is None else fit.covariate_coef
            slope = factor.rounding.widened(covariates.join(slope), covariates.join(coef, own))
            slope = covariates.penalized(slope)
        with_target = float(np.vdot(residuals, self._unexplained))
        half_square = float(np.vdot(residuals, residuals)) / 2
        return DualPoint(
            slope,
            lambda scale: factor.rest + scale * with_target - scale**2 * half_square,
            fit.rounding,
        )

    def slopes(self, residuals: Array) -> Array:
        """The coefficients of the covariates' basis that best explain these residuals."""
        return self.pooled(apply(residuals, self.basis))

    def along(self, slopes: Array) -> Array:
        return self._spread_out(slopes, self.basis)

    def pooled(self, by_task: Array) -> Array:
        return by_task.sum(axis=0, keepdims=True) if self._covariates.common else by_task

    def _spread_out(self, coef: Array, columns: Array) -> Array:
        return apply(np.broadcast_to(coef, (len(self.target), coef.shape[1])), columns.mT)

    def _orthonormal(self, columns: Array) -> tuple[Array, Array]:
        blocks, height, count = columns.shape
        if not count:
            return columns, np.zeros((1, 0, 0))
        factor, covariates = self._factor, self._covariates
        stacked = columns.reshape(1, -1, count) if covariates.common else columns
        # Centring leaves rounding errors in proportion to a column's size before it.
        before = np.sqrt(self.pooled(factor.rounding.x_sizes[:, covariates.positions] ** 2))
        if not factor.from_gram:
            basis, mixing = orthonormalize(stacked, before, DEPENDENT)
            return basis.reshape(blocks, height, -1), mixing
        sizes = np.maximum(np.linalg.norm(stacked, axis=1), 1e-6 * before)
        basis, mixing = orthonormalize(stacked, sizes, 1e-6)
        # A direction that a Gram matrix cannot tell from zero is real if it explains some of y.
        finer, finer_mixing = orthonormalize(stacked, sizes, 1e-9)
        hidden = ~basis.any(axis=1, keepdims=True)
        shares = self.pooled(apply(self.target, (finer * hidden).reshape(blocks, height, -1)))
        if np.sum(shares**2) > 1e-8 * (np.sum(self.target**2) + abs(factor.rest)):
            terms = np.abs(apply(shares, finer_mixing.mT) * sizes).max(axis=0)
            raise ValueError(
                f"The covariates {listed(covariates.involved(terms))} are too nearly dependent to "
                "be fitted from sums over the rows. Use one of them and their differences instead."
            )
        return basis.reshape(blocks, height, -1), mixing


class _OrthogonalStep(LossStep):
    """Least squares on the stack of R and √ρ I, through the Q of its QR decomposition."""

    def __init__(self, term: LeastSquares) -> None:
        self._term, self._step = term, math.nan
        self._residuals, self._coef = term.target, np.zeros_like(term.null[1].slope)

    def pull(self, center: Array, step: float) -> Array:
        if step != self._step:
            self._factorize(step)
        term, root = self._term, math.sqrt(step)
        mix = apply(term.target, self._top) + apply(center / root, self._bottom)
        residuals = term.target - apply(mix, self._top.mT)
        if term.basis.size:
            slopes = apply(term.slopes(residuals), self._inverse)
            taken = term.along(slopes)
            change = apply(taken, self._top)
            mix -= change
            residuals += apply(change, self._top.mT) - taken
        self._residuals, self._coef = residuals, root * apply(mix, self._bottom.mT)
        return self._coef - center

    def fit(self, coef: Array) -> Fit:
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
            left = term.pooled(term.basis.mT @ term.basis - shared.mT @ shared)
            self._inverse = np.linalg.pinv(left, hermitian=True)
