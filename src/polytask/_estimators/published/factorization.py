"""The objective of a multilinear factorisation machine, with its gradient and curvature.

    f_t(x) = b_t + xᵀu_t + Σ_r Φ_tr Π_v z^vᵀΘ^v_r,   z^v = [1; x^v]
    L + α(‖Φ‖² + Σ_v ‖Θ^v‖²) + γ Ω₂(U)

All variables lie in one flat point: b, U, Φ, then each Θ^vᵀ, in `FactorizationData`'s coordinates.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from polytask._data.rows import Rows
from polytask._numerics.batched import row_dots
from polytask._numerics.caching import cached_property
from polytask._numerics.coordinates import Coordinates, uncorrelated
from polytask._numerics.design import Design
from polytask._numerics.loop import Result, Settings, Solution, run
from polytask._numerics.losses import Loss
from polytask._numerics.quasi_newton import Evaluation, QuasiNewton
from polytask._numerics.spectrum import shrinkage
from polytask._penalized.row_loss import RowLoss
from polytask._typing import Array, Matrix


class FactorizationData:
    """The work that all strengths share. `shifts` were subtracted from the rows' features."""

    def __init__(
        self, rows: Rows, shifts: Array, views: list[Array], rank: int, loss: Loss, row_sparse: bool
    ) -> None:
        self.rows, self.rank, self.loss, self.row_sparse = rows, rank, loss, row_sparse
        design = rows.design
        weights = rows.shares.mean(axis=1) / design.n_groups
        # The ℓ2,1 norm does not survive a rotation.
        self.linear = (Coordinates if row_sparse else uncorrelated)(design, weights)
        self.widths = [len(positions) for positions in views]
        self.views, self.mean_squares = [], []
        for positions in views:
            matrix = _unshifted(design.select_columns(positions), shifts[:, positions])
            view = Design(matrix, np.array([0, design.n_rows]), rank, design.threads)
            view = view.prepend_columns(np.ones((design.n_rows, 1)))
            self.views.append(uncorrelated(view, weights))
            self.mean_squares.append(float(weights @ (matrix**2).sum(axis=1)) or 1.0)
        self.null = RowLoss(rows, loss, shifts=np.zeros((1, 1))).null
        # The mean square of the scores that there are to fit; 1 for log odds.
        self.score_square = loss.is_squared * 2 * self.null[0].loss / design.n_tasks or 1.0


def factorize(
    features: FactorizationData, alpha: float, gamma: float, settings: Settings
) -> Result:
    """The solution's extras are Φ as "tasks", and each Θ^v under its view's number."""
    objective = Factorization(features, alpha, gamma)
    # All-zero factors are always a local minimum, and α would shrink random ones straight into it.
    # So they first grow under a weak α.
    weak = replace(objective, alpha=alpha / 100)
    growth = QuasiNewton(weak, objective.start(settings.seed))
    for _ in range(20):
        growth.step()
    result = run(QuasiNewton(objective, growth.check().solution.coef), settings)
    intercept, coef, task_factors, *view_factors = objective.split(result.solution.coef)
    extras = {"tasks": task_factors}
    for number, (view, factors) in enumerate(zip(features.views, view_factors, strict=True)):
        extras[str(number)] = view.to_features(factors).T
    solution = Solution(features.linear.to_features(coef), intercept[:, 0], extras)
    return replace(result, solution=solution)


@dataclass(frozen=True, eq=False)
class Factorization:
    features: FactorizationData
    alpha: float
    gamma: float

    def split(self, point: Array) -> list[Array]:
        pieces = np.split(point, np.cumsum([a * b for a, b in self._shapes[:-1]]))
        return [piece.reshape(shape) for piece, shape in zip(pieces, self._shapes, strict=True)]

    def start(self, seed: int) -> Array:
        """Every view's factor is near 1, so that no product starts out vanishing.

        The draws are by feature, so that rows' order, repetition and storage do not change them.
        """
        features, random = self.features, np.random.default_rng(seed)
        point = np.zeros(sum(a * b for a, b in self._shapes))
        intercept, _, _, *view_factors = self.split(point)
        intercept[:, 0] = features.null[0].intercept
        size = features.score_square ** (0.5 / (len(view_factors) + 1))
        for v, view in enumerate(features.views):
            factors = random.normal(size=(features.rank, features.widths[v] + 1))
            factors *= 0.2 / np.sqrt(features.mean_squares[v])
            factors[:, 0] = 1.0
            view_factors[v][:] = view.from_features(size * factors)
        return point

    def evaluate(self, point: Array) -> Evaluation:
        features, rows = self.features, self.features.rows
        intercept, coef, task_factors, *view_factors = self.split(point)
        factors = [view.scores(own) for view, own in zip(features.views, view_factors, strict=True)]
        product, others = _products(factors)
        products = replace(rows.design, matrix=product)
        scores = features.linear.scores(coef) + products.scores(task_factors)
        scores += rows.design.by_row(intercept)

        residuals = features.loss.residual(scores, rows.y)
        slopes = -rows.shares * residuals
        second_derivatives = rows.shares * np.maximum(features.loss.curvature(residuals), 1e-6)
        task_curvatures = rows.design.task_sums(second_derivatives)[:, None]

        penalty, coef_gradient, coef_curvature = self._penalize(coef, slopes)
        gradient = [rows.centered * rows.design.task_sums(slopes), coef_gradient]
        curvature = [task_curvatures, task_curvatures * features.linear.squares + coef_curvature]
        gradient.append(products.combine(slopes))
        curvature.append(replace(products, matrix=product**2).combine(second_derivatives))
        row_slopes = _over_tasks(rows.design, slopes, task_factors)
        row_curvatures = _over_tasks(rows.design, second_derivatives, task_factors**2)
        for view, other in zip(features.views, others, strict=True):
            gradient.append(view.combine(row_slopes * other))
            by_factor = np.einsum("ir,ir,ir->r", row_curvatures, other, other)
            curvature.append(np.outer(by_factor, view.squares))

        flat_gradient = np.concatenate(gradient, axis=None)
        flat_curvature = np.concatenate(curvature, axis=None)
        ridged = slice(intercept.size + coef.size, None)
        flat_gradient[ridged] += 2 * self.alpha * point[ridged]
        flat_curvature[ridged] += 2 * self.alpha
        terms = {
            "loss": float(np.sum(rows.shares * features.loss.value(scores, rows.y))),
            "factors": self.alpha * float(point[ridged] @ point[ridged]),
            "penalty": penalty,
        }
        return Evaluation(point, terms, flat_gradient, flat_curvature)

    def move(self, here: Evaluation, change: Array) -> Array:
        point = here.point + change
        if self.features.row_sparse:
            # A feature may not pass through zero in one step, and leaves zero only downhill.
            old, new, gradient = (self.split(own)[1] for own in (here.point, point, here.gradient))
            side = np.where(old.any(axis=0), old, -gradient)
            new[:, row_dots(side.T, new.T) <= 0] = 0.0
        return point

    def _penalize(self, coef: Array, slopes: Array) -> tuple[float, Array, Array | float]:
        """γ Ω₂(U), the gradient in U from the loss's by score, and the penalty's curvature."""
        gamma, slope = self.gamma, self.features.linear.combine(slopes)
        if not self.features.row_sparse:
            return gamma * float(np.vdot(coef, coef)), slope + 2 * gamma * coef, 2 * gamma
        norms = np.linalg.norm(coef, axis=0)
        used = norms > 0
        inverse = np.divide(1.0, norms, out=np.zeros_like(norms), where=used)
        unused = shrinkage(np.linalg.norm(slope, axis=0), gamma)
        gradient = np.where(used, slope + gamma * inverse * coef, unused * slope)
        # An all-zero feature has no curvature, and no gradient to divide by it.
        curvature = gamma * inverse + (self.features.linear.squares == 0)
        return gamma * float(norms.sum()), gradient, curvature

    @cached_property
    def _shapes(self) -> list[tuple[int, int]]:
        features, n_tasks = self.features, self.features.rows.design.n_tasks
        by_task = [(n_tasks, size) for size in (1, len(features.linear.squares), features.rank)]
        return by_task + [(features.rank, len(view.squares)) for view in features.views]


def _products(factors: list[Array]) -> tuple[Array, list[Array]]:
    """The product of all factors and, for each, that of the others. Any of them may be zero."""
    before = [np.ones_like(factors[0])]
    for factor in factors:
        before.append(before[-1] * factor)
    product, after = before.pop(), before[0]
    for v in reversed(range(len(factors))):
        before[v], after = before[v] * after, after * factors[v]
    return product, before


def _over_tasks(design: Design, values: Array, by_task: Array) -> Array:
    """For each row, the sum over its tasks of its value times the task's vector."""
    return values @ by_task if design.n_groups == 1 else values * design.by_row(by_task)


def _unshifted(design: Design, shifts: Array) -> Matrix:
    if not shifts.any():
        return design.matrix
    by_group = sparse.csr_array(shifts) if sparse.issparse(design.matrix) else shifts
    return design.matrix + by_group[design.row_groups]
