"""The marginal likelihood of the prior's weights, and its maximum over their logarithms.

Intercepts and covariates are integrated out as in REML, and each noise variance is at its best
value. The deviance is −2 times the logarithm of that likelihood.
"""

from dataclasses import dataclass, replace

import numpy as np

from polytask._latent.kernel_form.blocks import (
    RowBlock,
    invert,
    largest_order,
    pool_columns,
    square_root,
)
from polytask._latent.kernel_form.prior import KernelPrior
from polytask._latent.optimizer import minimize
from polytask._numerics.loop import Result, Settings
from polytask._numerics.quasi_newton import Evaluation
from polytask._typing import Array

# The noise is at least this share of y's variance, so that a perfect fit has finite weights, and
# their gradient keeps enough digits. The two add as squares, which leaves other fits as they are.
NOISE_FLOOR = 1e-6
# Standard deviations of the log weights: about their mean, and of that mean.
SPREAD, LEVEL_SPREAD = 1.0, 4.0
# The log weights of a first try. Real signals mostly have from 1 to 5.
_START = 2.0


@dataclass(frozen=True, eq=False)
class _ReducedPool:
    kernels: list[Array]  # By block: terms x m x m.
    columns: list[Array]  # By block: m x (n_flat + tasks), the covariates' basis and then y.
    n_flat: int
    freedom: float  # The total weight, less the number of intercepts and covariates.
    floor: Array

    def evaluate(self, weights: Array) -> tuple[float, Array, Array]:
        """The deviance, its gradient, and the average information, which is near its Hessian."""
        q, n_terms = self.n_flat, len(weights)
        kernels = (
            (weights @ stack.reshape(n_terms, -1)).reshape(stack.shape[1:])
            for stack in self.kernels
        )
        inverses, log_determinants = zip(*map(invert, kernels), strict=True)
        solved = [inverse @ own for inverse, own in zip(inverses, self.columns, strict=True)]
        pairs = list(zip(self.columns, solved, strict=True))
        log_determinant, residuals = sum(log_determinants), solved
        if q:
            with_flat = np.sum([own[:, :q].T @ image for own, image in pairs], axis=0)
            flat_covariance = np.linalg.inv(with_flat[:, :q])
            flat_coef = flat_covariance @ with_flat[:, q:]
            residuals = [image[:, q:] - image[:, :q] @ flat_coef for image in solved]
            log_determinant += np.linalg.slogdet(with_flat[:, :q])[1]
        squares = sum(
            (own[:, q:] * r).sum(axis=0) for own, r in zip(self.columns, residuals, strict=True)
        )
        k, noise = len(self.floor), np.hypot(squares, self.floor) / self.freedom
        precision = np.maximum(squares, 0.0) / self.freedom / noise**2  # 1 / noise, off the floor.
        deviance = k * log_determinant + self.freedom * (np.log(2 * np.pi * noise) + 1).sum()

        traces, explained = np.zeros(n_terms), np.zeros((n_terms, k))
        information, on_flat = np.zeros((n_terms, n_terms)), np.zeros((n_terms, q, k))
        for stack, inverse, image, residual in zip(
            self.kernels, inverses, solved, residuals, strict=True
        ):
            flat, residual = image[:, :q], residual * np.sqrt(precision)
            projection = inverse - flat @ flat_covariance @ flat.T if q else inverse
            traces += stack.reshape(n_terms, -1) @ projection.ravel()
            fits = stack @ residual
            explained += (fits * residual).sum(axis=1)
            information += fits.reshape(n_terms, -1) @ (inverse @ fits).reshape(n_terms, -1).T
            on_flat += flat.T @ fits
        if q:
            information -= np.tensordot(on_flat, flat_covariance @ on_flat, ([1, 2], [1, 2]))
        information -= explained @ explained.T / self.freedom
        return float(deviance), k * traces - explained.sum(axis=1), information


def learn_weights(
    pools: list[list[RowBlock]],
    prior: KernelPrior,
    settings: Settings,
    start: Array | None = None,
    coarseness: int = 2,
) -> tuple[Array, Result]:
    """Minimise the deviance plus a normal prior on log(weights / reference).

    The deviance is of all labelled rows or, where they and the features are both many, of a sample.
    A few weights need fewer rows than the coefficients do, by the factor `coarseness`.
    `start` has weights for all terms, or for those without C.
    """
    sample = _sample(pools, largest_order(prior) // coarseness)
    reduced = [own for pool in sample if (own := _reduce(pool, prior))]
    size, n_diagonal = prior.n_terms, prior.n_diagonal
    # At these weights, each term adds about 1 / size of the noise's variance to a score.
    reference, traces = np.full(size, 1 / size), np.zeros(size)
    for pool in reduced:
        traces += sum(np.einsum("jii->j", stack) for stack in pool.kernels)
    typical, of_powers = traces[:n_diagonal].mean(), traces[n_diagonal:]
    if (of_powers > 1e-12 * typical).all() and typical > 0:
        reference[n_diagonal:] *= typical / of_powers
    precision = (np.eye(size) - 1 / size) / SPREAD**2 + 1 / (size * LEVEL_SPREAD) ** 2

    def evaluate(point: Array) -> Evaluation:
        weights = reference * np.exp(point)
        try:
            found = zip(*(pool.evaluate(weights) for pool in reduced), strict=True)
            deviance, slope, curvature = map(sum, found) if reduced else (0.0, 0.0, 0.0)
        except np.linalg.LinAlgError:
            deviance, slope, curvature = np.inf, 0.0, 0.0
        terms = {"deviance": deviance, "prior": float(point @ precision @ point)}
        # On the log scale the slope curves too. A negative one could make the matrix indefinite.
        curvature = np.outer(weights, weights) * curvature + np.diag(np.maximum(weights * slope, 0))
        gradient = weights * slope + 2 * precision @ point
        return Evaluation(point, terms, gradient, curvature + 2 * precision)

    point = np.full(size, _START)
    if start is not None and len(start) in (size, n_diagonal):
        point[: len(start)] = np.log(start / reference[: len(start)])
        point[len(start) :] = point[: len(start)].mean()
    result = minimize(evaluate, np.clip(point, -5, 5), settings)
    weights = reference * np.exp(result.state)
    return weights, replace(result, state=weights)


def _sample(pools: list[list[RowBlock]], limit: int) -> list[list[RowBlock]]:
    """Few enough rows that all blocks together take the memory of one of order `limit`."""
    orders, size = np.array([block.order for pool in pools for block in pool]), limit
    while size > 30 and (np.minimum(orders, size) ** 2).sum() > limit**2:
        size = int(0.9 * size)
    rng = np.random.default_rng(0)

    def cut(block: RowBlock) -> RowBlock:
        if block.order <= size:
            return block
        return replace(block, rows=np.sort(rng.choice(block.rows, size, replace=False)))

    return [[cut(block) for block in pool] for pool in pools]


def _reduce(pool: list[RowBlock], prior: KernelPrior) -> _ReducedPool | None:
    """None if intercepts and covariates leave nothing to explain."""
    columns, to_covariates = pool_columns(pool)
    q = to_covariates.shape[1]
    flat_coef = sum(own[:, :q].T @ own[:, q:] for own in columns)
    left = [own[:, q:] - own[:, :q] @ flat_coef for own in columns]
    squares = (np.vstack(left) ** 2).sum(axis=0)
    varies = squares > 1e-28 * sum(block.weight @ block.y**2 for block in pool)
    freedom = sum(block.weight.sum() - block.data.centered for block in pool) - q
    if freedom <= 0 or not varies.any():
        return None
    kernels, kept = [], []
    for block, own, y in zip(pool, columns, left, strict=True):
        own = np.hstack([own[:, :q], y[:, varies]])
        if block.is_tall:
            # The likelihood sees only products of columns, which fewer rows can reproduce.
            cross = block.X.T @ block.center_transposed(own)
            root = square_root(np.block([[block.gram(), cross], [cross.T, own.T @ own]]))
            rows, own = np.hsplit(root, [len(cross)])
        if len(own):
            kernels.append(prior.kernels(rows) if block.is_tall else block.kernels())
            kept.append(own)
    return _ReducedPool(kernels, kept, q, freedom, NOISE_FLOOR * squares[varies])
