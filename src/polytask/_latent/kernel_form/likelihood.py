"""The marginal likelihood of the prior's weights, and Newton's method on their logarithms.

Intercepts and covariates are integrated out as in REML, and each noise variance is at its best
value. The deviance is −2 times the logarithm of that likelihood.
"""

from dataclasses import dataclass

import numpy as np

from polytask._latent.kernel_form.blocks import (
    Block,
    invert,
    largest_order,
    pool_columns,
    square_root,
)
from polytask._latent.kernel_form.prior import Prior
from polytask._numerics.loop import Checkpoint, Solution
from polytask._typing import Array

# The noise is at least this share of y's variance, so that a perfect fit has finite weights, and
# their gradient keeps enough digits. The two add as squares, which leaves other fits as they are.
NOISE_FLOOR = 1e-6
# Standard deviations of the log weights: about their mean, and of that mean.
SPREAD, LEVEL_SPREAD = 1.0, 4.0
_LONGEST_STEP = 2.0


@dataclass(frozen=True, eq=False)
class _Pool:
    kernels: list[Array]  # By block: terms x m x m.
    columns: list[Array]  # By block: m x (n_flat + tasks), the covariates' basis and then y.
    n_flat: int
    freedom: float  # The total weight, less the number of intercepts and covariates.
    floor: Array

    def evaluate(self, weights: Array) -> tuple[float, Array, Array]:
        """The deviance, its gradient, and the average information, which is near its Hessian."""
        q, n_terms = self.n_flat, len(weights)
        inverses, log_determinants = zip(
            *(invert(np.tensordot(weights, stack, 1)) for stack in self.kernels), strict=True
        )
        solved = [inverse @ own for inverse, own in zip(inverses, self.columns, strict=True)]
        pairs = list(zip(self.columns, solved, strict=True))
        with_flat = np.sum([own[:, :q].T @ image for own, image in pairs], axis=0)
        flat_covariance = np.linalg.inv(with_flat[:, :q])
        flat_coef = flat_covariance @ with_flat[:, q:]
        residuals = [image[:, q:] - image[:, :q] @ flat_coef for image in solved]
        squares = sum(
            (own[:, q:] * r).sum(axis=0) for own, r in zip(self.columns, residuals, strict=True)
        )
        k, noise = len(self.floor), np.hypot(squares, self.floor) / self.freedom
        precision = np.maximum(squares, 0.0) / self.freedom / noise**2  # 1 / noise, off the floor.
        deviance = k * (sum(log_determinants) + np.linalg.slogdet(with_flat[:, :q])[1])
        deviance += self.freedom * (np.log(2 * np.pi * noise) + 1).sum()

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
            information += np.tensordot(fits, inverse @ fits, ([1, 2], [1, 2]))
            on_flat += flat.T @ fits
        information -= np.tensordot(on_flat, flat_covariance @ on_flat, ([1, 2], [1, 2]))
        information -= explained @ explained.T / self.freedom
        return float(deviance), k * traces - explained.sum(axis=1), information


class Likelihood:
    """Of all labelled rows or, where they and the features are both many, of a sample."""

    def __init__(self, pools: list[list[Block]], covariates: Array, prior: Prior) -> None:
        reduced = (_reduce(pool, covariates, prior) for pool in _sample(pools, prior))
        self._pools = [pool for pool in reduced if pool is not None]
        # At these weights, each term adds about 1 / n_terms of the noise's variance to a score.
        self.reference = np.full(prior.n_terms, 1 / prior.n_terms)
        traces = np.zeros(prior.n_terms)
        for pool in self._pools:
            traces += sum(np.einsum("jii->j", stack) for stack in pool.kernels)
        typical, of_powers = traces[: prior.n_views].mean(), traces[prior.n_views :]
        if (of_powers > 1e-12 * typical).all() and typical > 0:
            self.reference[prior.n_views :] *= typical / of_powers

    def evaluate(self, weights: Array) -> tuple[float, Array, Array]:
        """The deviance, its gradient and the average information, by the weights' logarithms."""
        deviance, gradient, information = 0.0, 0 * weights, np.zeros((len(weights),) * 2)
        for value, slope, curvature in (pool.evaluate(weights) for pool in self._pools):
            deviance += value
            gradient += weights * slope
            information += np.outer(weights, weights) * curvature
        return deviance, gradient, information


@dataclass(frozen=True, eq=False)
class _Point:
    position: Array  # log(weights / reference)
    terms: dict[str, float]
    gradient: Array
    information: Array

    @property
    def objective(self) -> float:
        return sum(self.terms.values())


class Newton:
    """Minimises the deviance plus a normal prior on log(weights / reference).

    The exact Hessian would cost a product of two kernels for each term. The average information
    costs next to nothing, and secant updates (SR1) learn the difference. The stationarity is the
    fall of the objective that the last step expected. That is the square of a distance, so judging
    by the next step would leave the weights with half of the digits that `tol` asks for.
    """

    def __init__(self, likelihood: Likelihood, start: Array | None = None) -> None:
        self._likelihood, size = likelihood, len(likelihood.reference)
        mean = np.full((size, size), 1 / size)
        self._precision = (np.eye(size) - mean) / SPREAD**2 + mean / (size * LEVEL_SPREAD**2)
        self._correction, self._stuck = np.zeros((size, size)), False
        if start is None or len(start) != size:
            start = np.zeros(size)
        self._point, self._expected = self._evaluate(np.clip(start, -5, 5)), np.inf

    def step(self) -> None:
        old = self._point
        step, self._expected = self._direction(old), self._fall(old)
        step *= _LONGEST_STEP / max(np.abs(step).max(), _LONGEST_STEP)
        for length in 0.5 ** np.arange(10):
            try:
                new = self._evaluate(old.position + length * step)
            except np.linalg.LinAlgError:
                continue
            rise = new.objective - old.objective
            # Near the minimum, rounding hides the objective's fall, and the gradient must judge.
            if rise < 0 or (rise < 1e-7 * abs(old.objective) and self._fall(new) < self._expected):
                self._correct(old, new)
                self._point = new
                return
        self._stuck = True

    def check(self) -> Checkpoint:
        point = self._point
        weights = self._likelihood.reference * np.exp(point.position)
        solution = Solution(np.empty((0, 0)), np.empty(0), {"weights": weights})
        return Checkpoint(solution, point.terms, stationarity=self._expected, final=self._stuck)

    def state(self) -> Array:
        return self._point.position

    def _evaluate(self, position: Array) -> _Point:
        weights = self._likelihood.reference * np.exp(position)
        deviance, gradient, information = self._likelihood.evaluate(weights)
        pull = self._precision @ position
        terms = {"deviance": deviance, "prior": float(position @ pull)}
        return _Point(position, terms, gradient + 2 * pull, information + 2 * self._precision)

    def _direction(self, point: _Point) -> Array:
        curvatures, axes = np.linalg.eigh(point.information + self._correction)
        return -axes @ (axes.T @ point.gradient / np.maximum(np.abs(curvatures), 1e-3))

    def _fall(self, point: _Point) -> float:
        return float(-point.gradient @ self._direction(point) / 2)

    def _correct(self, old: _Point, new: _Point) -> None:
        step = new.position - old.position
        hessian = (old.information + new.information) / 2 + self._correction
        miss = new.gradient - old.gradient - hessian @ step
        if abs(miss @ step) > 0.05 * np.linalg.norm(miss) * np.linalg.norm(step):
            self._correction += np.outer(miss, miss) / (miss @ step)


def _sample(pools: list[list[Block]], prior: Prior) -> list[list[Block]]:
    """Few enough rows that all blocks together take the memory of one of the largest order."""
    orders, limit = np.array([b.order for pool in pools for b in pool]), largest_order(prior)
    size = limit
    while size > 30 and (np.minimum(orders, size) ** 2).sum() > limit**2:
        size = int(0.9 * size)
    rng = np.random.default_rng(0)

    def cut(block: Block) -> Block:
        if block.order <= size:
            return block
        return block.take(np.sort(rng.choice(len(block.rows), size, replace=False)))

    return [[cut(block) for block in pool] for pool in pools]


def _reduce(pool: list[Block], covariates: Array, prior: Prior) -> _Pool | None:
    """None if intercepts and covariates leave nothing to explain."""
    columns, to_covariates = pool_columns(pool, covariates)
    q = to_covariates.shape[1]
    flat_coef = sum(own[:, :q].T @ own[:, q:] for own in columns)
    left = [own[:, q:] - own[:, :q] @ flat_coef for own in columns]
    squares = (np.vstack(left) ** 2).sum(axis=0)
    varies = squares > 1e-28 * sum(block.weight @ block.y**2 for block in pool)
    freedom = sum(block.weight.sum() - block.centered for block in pool) - q
    if freedom <= 0 or not varies.any():
        return None
    kernels, kept = [], []
    for block, own, y in zip(pool, columns, left, strict=True):
        own = np.hstack([own[:, :q], y[:, varies]])
        if block.is_tall:
            # The likelihood sees only products of columns, which fewer rows can reproduce.
            cross = block.X.T @ block.center_transposed(own)
            root = square_root(np.block([[block.gram, cross], [cross.T, own.T @ own]]))
            rows, own = np.hsplit(root, [len(cross)])
        if len(own):
            kernels.append(prior.kernels(rows) if block.is_tall else block.kernels)
            kept.append(own)
    return _Pool(kernels, kept, q, freedom, NOISE_FLOOR * squares[varies])
