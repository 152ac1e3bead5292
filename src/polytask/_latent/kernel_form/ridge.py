"""The coefficients for given weights of the prior, and each labelled row's score when left out."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from polytask._latent.kernel_form.blocks import (
    KernelSource,
    Observations,
    RowBlock,
    invert,
    largest_order,
    pool_columns,
    square_root,
)
from polytask._latent.kernel_form.prior import KernelPrior, chunks, times
from polytask._numerics.batched import row_dots
from polytask._numerics.caching import cached_property
from polytask._numerics.conjugate_gradient import conjugate_gradient
from polytask._numerics.loop import Settings
from polytask._typing import Array

Product = Callable[[Array], Array]  # A symmetric matrix times each row.
_ROUNDS = 3  # Of conjugate gradients, each from the true residual of the last.


@dataclass(frozen=True, eq=False)
class RidgeFit:
    coef: Array  # sites x k x d
    intercept: Array  # sites x k
    left_out: Array  # Shaped like y; NaN where it is unknown, or the other rows give no score.
    # The same, for ranking and calibrating. The row is out of C too, as a new row is, but in the
    # intercept, which would otherwise move against its label.
    as_new: Array
    error: float | None  # The largest relative residual of any iterative solve.


@dataclass(frozen=True, eq=False)
class _BlockFit:
    """One block's ridge regressions of several columns."""

    coef: Array  # d x columns
    residual: Array
    slack: Array  # 1 − each row's leverage; NaN in the iterative form.
    in_covariance: Array  # What a row's presence in C adds to its left-out score.
    error: float | None = None


@dataclass(frozen=True, eq=False)
class RidgeSolver:
    prior: KernelPrior
    weights: Array
    settings: Settings

    def solve(self, data: Observations, source: KernelSource) -> RidgeFit:
        intercept = np.full((data.n_sites, data.y.shape[1]), np.nan)
        coef, fit_errors = np.zeros((*intercept.shape, data.matrix.shape[1])), []
        left_out, as_new = np.full((2, *data.y.shape), np.nan)
        for pool in data.pools(source):
            columns, to_covariates = pool_columns(pool)
            q = to_covariates.shape[1]
            fits = [self._ridge(block, own) for block, own in zip(pool, columns, strict=True)]
            # The covariates' coefficients are generalised least squares on the ridge's residuals.
            products = np.vstack(columns)[:, :q].T @ np.vstack([fit.residual for fit in fits])
            flat_covariance = np.linalg.inv(products[:, :q])
            flat_coef = flat_covariance @ products[:, q:]
            adjust = np.vstack([-flat_coef, np.eye(flat_coef.shape[1])])
            for block, fit in zip(pool, fits, strict=True):
                own, tasks = fit.coef @ adjust, (data.sites[block.rows[0]], block.columns)
                own *= (
                    len(block.rows) > 1
                )  # Without an intercept, it would be a multiple of the row.
                own[data.covariates] = to_covariates @ flat_coef
                coef[tasks], intercept[tasks] = own.T, block.shares @ (block.y - block.X @ own)
                flat, cells = fit.residual[:, :q], np.ix_(block.rows, block.columns)
                slack = fit.slack - (flat @ flat_covariance * flat).sum(axis=1)
                errors = _left_out_errors(block, fit.residual @ adjust, slack)
                left_out[cells] = block.y - errors
                in_intercept = (block.shares * _left_out_part(block))[:, None] * errors
                as_new[cells] = left_out[cells] - fit.in_covariance @ adjust + in_intercept
            fit_errors += [fit.error for fit in fits if fit.error is not None]
        for column in np.flatnonzero(np.ptp(np.isnan(intercept) * 1, axis=0)):
            lacking = np.isnan(intercept[:, column])  # A site without labels gets the mean model.
            for values in (coef, intercept):
                values[lacking, column] = values[~lacking, column].mean(axis=0)
        return RidgeFit(coef, intercept, left_out, as_new, max(fit_errors, default=None))

    def _ridge(self, block: RowBlock, columns: Array) -> _BlockFit:
        if block.order > largest_order(self.prior):
            return self._iterate(block, columns)
        return self._by_features(block, columns) if block.is_tall else self._by_rows(block, columns)

    def _by_rows(self, block: RowBlock, columns: Array) -> _BlockFit:
        terms, n_views = np.arange(len(self.weights)), self.prior.n_views
        sums = np.array([self.weights, terms < n_views, terms == n_views])
        is_in_c = self.prior.powers and block.weight.sum() <= len(self.prior.view_of)
        kernel, *of_c = block.kernels(sums if is_in_c else sums[:1])
        # Near a perfect fit, residuals and slacks are tiny. To keep their digits, fill the
        # intercept's direction, which centring has emptied, and refine the solution once.
        level, size = np.sqrt(block.shares), np.trace(kernel) / len(kernel)
        inverse, _ = invert(kernel + size * np.outer(level, level))
        inverse -= np.outer(level, level) / (1 + size)
        residual = inverse @ columns
        residual += inverse @ (columns - residual - kernel @ residual)
        slack = np.diag(inverse).copy()
        coef = self.prior.dot(self.weights, block.X.T @ block.center_transposed(residual))
        in_c = self._in_c(block, of_c, inverse, residual) if is_in_c else 0 * residual
        return _BlockFit(coef, residual, slack, in_c)

    def _in_c(
        self, block: RowBlock, kernels: list[Array], inverse: Array, residual: Array
    ) -> Array:
        """On wide data it is up to a third of the score; with more rows than features, little.

        A row z with the share p of all rows adds p zzᵀ to C, and so p‖z‖² z to Cz, and
        p‖z‖² Cz + p (zᵀCz − p‖z‖⁴) z to C²z. The other rows' dual coefficients are held fixed.
        """
        n_views, part = self.prior.n_views, _left_out_part(block)[:, None]
        change = part * block.roots * _left_out_errors(block, residual, np.diag(inverse))
        (plain, squares), (through_c, c_squares) = (
            (
                (kernel @ residual - row_dots(kernel, inverse)[:, None] * change) / block.roots,
                (np.diag(kernel) / block.weight)[:, None],
            )
            for kernel in kernels
        )
        share, (first, second) = part * self.prior.shares[block.rows, None], self.weights[n_views:]
        of_square = squares * through_c + (c_squares - share * squares**2) * plain
        return share * (first * squares * plain + second * of_square)

    def _by_features(self, block: RowBlock, columns: Array) -> _BlockFit:
        X, root = block.X, self._prior_root
        factor = cholesky(np.eye(len(root)) + root @ block.gram() @ root.T, lower=True)
        half = solve_triangular(factor, root, lower=True).T  # Of the posterior covariance.
        coef = half @ (half.T @ (X.T @ block.center_transposed(columns)))
        mean, leverage = block.shares @ X @ half, block.shares.copy()
        for chunk in chunks(*X.shape):
            leverage[chunk] += block.weight[chunk] * ((X[chunk] @ half - mean) ** 2).sum(axis=1)
        return _BlockFit(coef, columns - block.center(X @ coef), 1 - leverage, 0 * columns)

    @cached_property
    def _prior_root(self) -> Array:
        return square_root(self.prior.matrix(self.weights))

    def _iterate(self, block: RowBlock, columns: Array) -> _BlockFit:
        X = block.X

        def coef_of(residual: Array) -> Array:
            pulls = times(X, block.center_transposed(residual), transposed=True)
            return self.prior.dot(self.weights, pulls)

        def product(rows: Array) -> Array:
            return rows + block.center(times(X, coef_of(rows.T))).T

        rank = min(50 + 4 * columns.shape[1], block.order // 10)
        precondition = _nystrom_preconditioner(product, len(columns), rank)
        sizes = np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
        targets = (columns / sizes).T
        solution, left, error = 0 * targets, targets, 1.0
        # The solver stops by another norm, and of all columns together, so it may have to go on.
        for _ in range(_ROUNDS):
            reduction, steps = self.settings.tol / error / 3, ceil(self.settings.max_iter / _ROUNDS)
            solution += conjugate_gradient(
                product, precondition, left, reduction=reduction, max_steps=steps
            )
            left = targets - product(solution)
            if (error := np.linalg.norm(left, axis=1).max()) <= self.settings.tol:
                break
        residual, slack = solution.T * sizes, np.full(len(columns), np.nan)
        return _BlockFit(coef_of(residual), residual, slack, 0 * columns, error)


def _nystrom_preconditioner(product: Product, n: int, rank: int) -> Product:
    """For I + K, from a random sketch of K, whose powers of C have a few huge eigenvalues."""
    probes = np.linalg.qr(np.random.default_rng(0).normal(size=(n, rank)))[0].T
    sketch = product(probes) - probes
    values, axes = np.linalg.eigh(sketch @ probes.T)
    kept = values > 1e-12 * max(values[-1], 1.0)
    root = (axes[:, kept] / np.sqrt(values[kept])).T @ sketch
    _, singular, basis = np.linalg.svd(root, full_matrices=False)
    shrinkage = 1 - (1 + singular[-1:] ** 2) / (1 + singular**2)
    return lambda rows: rows - (rows @ basis.T * shrinkage) @ basis


def _left_out_part(block: RowBlock) -> Array:
    """Of each row's weight."""
    return 1 / np.maximum(block.weight * block.data.as_counts, 1.0)


def _left_out_errors(block: RowBlock, residual: Array, slack: Array) -> Array:
    part = _left_out_part(block)
    slack = part * slack + (1 - part)
    return residual / block.roots / np.where(slack > 1e-13, slack, np.nan)[:, None]
