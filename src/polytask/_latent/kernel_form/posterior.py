"""The coefficients for given weights of the prior, and each labelled row's score when left out."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from polytask._latent.kernel_form.blocks import (
    Block,
    invert,
    largest_order,
    pool_columns,
    square_root,
)
from polytask._latent.kernel_form.prior import Prior, chunks
from polytask._numerics.batched import row_dots
from polytask._numerics.caching import cached_property
from polytask._numerics.conjugate_gradient import conjugate_gradient
from polytask._typing import Array

_FOLDS = 5
# Scores that only calibrate and assess need fewer digits than the coefficients.
_FOLD_TOL = 1e-2


@dataclass(frozen=True, eq=False)
class Posterior:
    coef: Array  # T x d
    intercept: Array  # T
    left_out: Array  # Shaped like y; NaN where it is unknown, or the other rows give no score.
    as_new: Array  # The same, with the row left out of C as well, as a new row is.
    error: float  # The largest relative residual of an iterative solve.


@dataclass(frozen=True, eq=False)
class _Ridge:
    """One block's ridge regressions of several columns."""

    coef: Array  # d x columns
    residual: Array
    slack: Array | None  # 1 − each row's leverage; not known in the iterative form.
    error: float = 0.0
    own_part: Array | None = None  # What a row's presence in C adds to its left-out score.


@dataclass(frozen=True, eq=False)
class RidgeSolver:
    prior: Prior
    weights: Array
    tol: float
    max_iter: int

    def solve(
        self, pools: list[list[Block]], covariates: Array, shape: tuple[int, int]
    ) -> Posterior:
        """`shape` is that of y."""
        n_tasks = sum(len(block.tasks) for pool in pools for block in pool)
        coef, intercept = np.zeros((n_tasks, pools[0][0].matrix.shape[1])), np.zeros(n_tasks)
        left_out, own_part, error = np.full(shape, np.nan), np.zeros(shape), 0.0
        for pool in pools:
            columns, to_covariates = pool_columns(pool, covariates)
            q = to_covariates.shape[1]
            fits = [self._ridge(block, own) for block, own in zip(pool, columns, strict=True)]
            # The covariates' coefficients are generalised least squares on the ridge's residuals.
            products = np.vstack(columns)[:, :q].T @ np.vstack([fit.residual for fit in fits])
            flat_covariance = np.linalg.inv(products[:, :q])
            flat_coef = flat_covariance @ products[:, q:]
            for block, fit in zip(pool, fits, strict=True):
                own = fit.coef[:, q:] - fit.coef[:, :q] @ flat_coef
                own[covariates] = to_covariates @ flat_coef
                coef[block.tasks] = own.T
                intercept[block.tasks] = block.shares @ (block.y - block.X @ own)
                if fit.slack is None:
                    errors = self._fold_errors(block, covariates, own)
                else:
                    flat = fit.residual[:, :q]
                    slack = fit.slack - (flat @ flat_covariance * flat).sum(axis=1)
                    errors = _left_out_errors(block, fit.residual[:, q:] - flat @ flat_coef, slack)
                cells = np.ix_(block.rows, block.tasks % shape[1])
                left_out[cells] = block.y - errors
                if fit.own_part is not None:
                    own_part[cells] = fit.own_part[:, q:] - fit.own_part[:, :q] @ flat_coef
                error = max(error, fit.error)
        return Posterior(coef, intercept, left_out, left_out - own_part, error)

    def _ridge(self, block: Block, columns: Array) -> _Ridge:
        if block.order > largest_order(self.prior):
            return self.iterate(block, columns)
        fit = self._by_features(block, columns) if block.is_tall else self._by_rows(block, columns)
        block.release()
        return fit

    def _by_rows(self, block: Block, columns: Array) -> _Ridge:
        kernel = np.tensordot(self.weights, block.kernels, 1)
        # Near a perfect fit, residuals and slacks are tiny. To keep their digits, fill the
        # intercept's direction, which centring has emptied, and refine the solution once.
        level, size = np.sqrt(block.shares), np.trace(kernel) / len(kernel)
        inverse, _ = invert(kernel + size * np.outer(level, level))
        inverse -= np.outer(level, level) / (1 + size)
        residual = inverse @ columns
        residual += inverse @ (columns - residual - kernel @ residual)
        slack = np.diag(inverse).copy()
        coef = self.prior.dot(self.weights, block.X.T @ block.center_transposed(residual))
        fit = _Ridge(coef, residual, slack)
        if not self.prior.powers or block.weight.sum() > block.matrix.shape[1]:
            return fit
        return replace(fit, own_part=self._own_part(block, inverse, residual, slack))

    def _own_part(self, block: Block, inverse: Array, residual: Array, slack: Array) -> Array:
        """On wide data it is up to a third of the score; with more rows than features, little.

        A row z with the share p of all rows adds p zzᵀ to C, and so p‖z‖² z to Cz, and
        p‖z‖² Cz + p (zᵀCz − p‖z‖⁴) z to C²z. The other rows' dual coefficients are held fixed.
        """
        kernels, n_views = block.kernels, self.prior.n_views
        copy = np.minimum(block.weight, 1.0)[:, None]
        change = copy / block.roots * _left_out_errors(block, residual, slack)
        (plain, squares), (through_c, c_squares) = (
            (
                (kernel @ residual - row_dots(kernel, inverse)[:, None] * change) / block.roots,
                (np.diag(kernel) / block.weight)[:, None],
            )
            for kernel in (kernels[:n_views].sum(axis=0), kernels[n_views])
        )
        share, (first, second) = copy / self.prior.total_weight, self.weights[n_views:]
        of_square = squares * through_c + (c_squares - share * squares**2) * plain
        return share * (first * squares * plain + second * of_square)

    def _by_features(self, block: Block, columns: Array) -> _Ridge:
        X, root = block.X, self._prior_root
        factor = cholesky(np.eye(len(root)) + root @ block.gram @ root.T, lower=True)
        half = solve_triangular(factor, root, lower=True).T  # Of the posterior covariance.
        coef = half @ (half.T @ (X.T @ block.center_transposed(columns)))
        mean, leverage = block.shares @ X @ half, block.shares.copy()
        for chunk in chunks(*X.shape):
            leverage[chunk] += block.weight[chunk] * ((X[chunk] @ half - mean) ** 2).sum(axis=1)
        return _Ridge(coef, columns - block.center(X @ coef), 1 - leverage)

    @cached_property
    def _prior_root(self) -> Array:
        return square_root(self.prior.matrix(self.weights))

    def iterate(self, block: Block, columns: Array) -> _Ridge:
        X = block.X

        def coef_of(residual: Array) -> Array:
            return self.prior.dot(self.weights, X.T @ block.center_transposed(residual))

        def product(rows: Array) -> Array:
            return rows + block.center(X @ coef_of(rows.T)).T

        sizes = np.linalg.norm(columns, axis=0)
        sizes[sizes == 0] = 1.0
        # The solver's target is for all columns together; this one makes it hold for each.
        reduction = self.tol / np.sqrt(len(sizes)) / 2
        solution = conjugate_gradient(
            product, np.copy, (columns / sizes).T, reduction=reduction, max_steps=self.max_iter
        )
        residual = solution.T * sizes
        coef = coef_of(residual)
        errors = np.linalg.norm(columns - residual - block.center(X @ coef), axis=0) / sizes
        return _Ridge(coef, residual, None, float(errors.max()))

    def _fold_errors(self, block: Block, covariates: Array, coef: Array) -> Array:
        """The covariates keep their coefficients, which one row among thousands hardly moves."""
        X, tol = block.X, max(self.tol, _FOLD_TOL)
        block = replace(block, y=block.y - X[:, covariates] @ coef[covariates])
        folds = np.random.default_rng(0).permutation(len(block.rows)) % _FOLDS
        errors = np.empty_like(block.y)
        for fold in range(_FOLDS):
            held, rest = folds == fold, block.take(folds != fold)
            solver = replace(self, prior=self.prior.without(block.rows[held]), tol=tol)
            unexplained = block.y - X @ solver.iterate(rest, rest.center(rest.y)).coef
            errors[held] = unexplained[held] - rest.shares @ unexplained[~held]
        return errors


def _left_out_errors(block: Block, residual: Array, slack: Array) -> Array:
    """A row of weight above 1 stands for several, and only one of them is left out."""
    copies = np.maximum(block.weight, 1.0)
    slack = (slack + (copies - 1)) / copies
    return residual / block.roots / np.where(slack > 1e-13, slack, np.nan)[:, None]
