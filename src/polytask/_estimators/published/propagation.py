"""IteM²: scores that spread between rows and features, along each task's bipartite graph.

With S_t = D_row^(−½) X_t D_col^(−½), normalised view by view, the best row scores for feature
scores f are g_t = (μ y_t + S_t f_t) / (V + μ). That leaves a quadratic in f, with the matrix
A = I + cT(I − mean over tasks) − SᵀS / (V + μ), which conjugate gradients minimise. No view's
S has a norm above 1, so A is at least μ/(V + μ) · I + cT(I − mean), and that bounds the error.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from polytask._data.problem import RowProblem
from polytask._data.rarity import coarse
from polytask._numerics.design import dense, with_data
from polytask._numerics.loop import Checkpoint, Solution
from polytask._numerics.task_groups import group_means, group_sizes, per_task
from polytask._typing import Array, Matrix


def normalize_rows(features: Matrix, shift: Array, views: list[Array]) -> Matrix:
    """D_row^(−½) X for X = max(features + shift, 0), in a form that keeps sparse rows sparse.

    The shift is not added: V last columns hold each view's row factor, to multiply `with_shift`.
    """
    view_of = np.empty(len(shift), dtype=np.intp)
    for view, positions in enumerate(views):
        view_of[positions] = view
    members = sparse.csr_array((np.ones(len(shift)), (np.arange(len(shift)), view_of)))
    offsets = shift @ members
    if isinstance(features, np.ndarray):
        features = np.maximum(features, -shift)
        factors = _inverse_roots(features @ members, offsets)
        return np.hstack([features * factors[:, view_of], factors])
    features = with_data(features, np.maximum(features.data, -shift[features.indices]))
    factors = _inverse_roots((features @ members).toarray(), offsets)
    rows = np.repeat(np.arange(len(factors)), np.diff(features.indptr))
    features.data *= factors[rows, view_of[features.indices]]
    return sparse.hstack([features, sparse.csr_array(factors)], format="csr")


def with_shift(weights: Array, shift: Array, views: list[Array]) -> Array:
    """Weights of the shifted features (T x d), as weights of `normalize_rows`'s columns."""
    return np.column_stack([weights, *(weights[:, view] @ shift[view] for view in views)])


def _inverse_roots(sums: Array, offsets: Array) -> Array:
    """Of degrees `sums + offsets`; zero for a node that is empty, up to rounding."""
    degrees = sums + offsets
    return np.where(degrees > 1e-12 * offsets, degrees, np.inf) ** -0.5


class Graphs:
    """Every task's S, as an operator. A row's weight counts in degrees and in sums over rows."""

    def __init__(self, problem: RowProblem, views: list[Array]) -> None:
        design, labeled, self.views = problem.design, problem.labeled, views
        self.target_of = problem.target_of  # Only tasks of one target are coupled.
        self.weights = problem.row_weight[:, None]
        # Classes that did not sum to zero would spread their imbalance to every row, in proportion
        # to the root of its degree. On dense rows that swamps the signal.
        self.y = np.nan_to_num(problem.y - design.by_row(labeled.task_means(labeled.y)))
        # Rounded, since a model file holds it and a minimum is one row's value.
        self.shift = coarse(np.maximum(-dense(design.matrix.min(axis=0)).ravel(), 0.0), 4, np.ceil)
        self.column_factors = _inverse_roots(
            replace(design, group_tasks=1).combine(self.weights),
            design.group_sums(self.weights) * self.shift,
        )
        self.design = replace(design, matrix=normalize_rows(design.matrix, self.shift, views))

    def to_rows(self, scores: Array) -> Array:
        return self.design.scores(with_shift(scores * self.column_factors, self.shift, self.views))

    def to_features(self, scores: Array) -> Array:
        sums, view_sums = np.hsplit(self.design.combine(self.weights * scores), [len(self.shift)])
        for view, positions in enumerate(self.views):
            sums[:, positions] += view_sums[:, [view]] * self.shift[positions]
        return sums * self.column_factors

    def cuts(self, row_scores: Array) -> Array:
        """Each task's quantile of its row scores, at the share of its labels that are negative."""
        cuts = []
        for rows in self.design.groups():
            weights = self.weights[rows, 0]
            for scores, y in zip(row_scores[rows].T, self.y[rows].T, strict=True):
                order = np.argsort(scores)
                below = np.cumsum(weights[order])
                wanted = below[-1] * weights[y < 0].sum() / weights[y != 0].sum()
                # Where the share falls between two rows, cut halfway between them.
                sides = np.searchsorted(below[:-1], wanted * np.array([1 - 1e-12, 1 + 1e-12]))
                cuts.append(scores[order[sides]].mean())
        return np.array(cuts)


class Propagation:
    """The solution has f as `coef`, zero intercepts, and the row scores that f alone gives."""

    def __init__(self, graphs: Graphs, coupling: float, label_weight: float, state: Any) -> None:
        design = graphs.design
        self._graphs, self._label_weight = graphs, label_weight
        # Σ_{s<t} ‖f_s − f_t‖² = T Σ_t ‖f_t − mean‖²
        sizes = group_sizes(design.n_tasks, graphs.target_of)
        self._coupling = coupling * per_task(sizes, graphs.target_of)
        self._total = len(graphs.views) + label_weight
        shape = design.n_tasks, len(graphs.shift)
        warm = isinstance(state, np.ndarray) and state.shape == shape
        self._scores = state if warm else np.zeros(shape)
        self._residual = self._residual_at(self._scores, self._row_scores())
        self._direction, self._size = np.zeros(shape), 1.0

    def step(self) -> None:
        preconditioned = self._solve_coupled(self._residual, 1.0)
        size = float(np.vdot(self._residual, preconditioned))
        if size < np.finfo(float).tiny ** 0.5:  # Solved; going on would underflow.
            return
        self._direction = direction = preconditioned + size / self._size * self._direction
        image = -self._residual_at(direction, self._graphs.to_rows(direction) / self._total)
        length = size / np.vdot(direction, image)
        self._scores = self._scores + length * direction
        self._residual, self._size = self._residual - length * image, size

    def check(self) -> Checkpoint:
        graphs, f, g = self._graphs, self._scores, self._row_scores()
        from_features = self._total * g - self._label_weight * graphs.y
        on_rows = np.sum(graphs.weights * g * (len(graphs.views) * g - 2 * from_features))
        terms = {
            "smoothness": float(on_rows + np.vdot(f, f)),
            "coupling": float(np.sum(self._coupling * (f - self._means(f)) ** 2)),
            "loss": self._label_weight * float(np.sum(graphs.weights * (g - graphs.y) ** 2)),
        }
        residual = self._residual_at(f, g)
        gap = np.vdot(residual, self._solve_coupled(residual, self._label_weight / self._total))
        solution = Solution(f, np.zeros(len(f)), {"row_scores": from_features / self._total})
        return Checkpoint(solution, terms, sum(terms.values()) - float(gap))

    def state(self) -> Array:
        return self._scores

    def _means(self, values: Array) -> Array:
        return per_task(group_means(values, self._graphs.target_of), self._graphs.target_of)

    def _row_scores(self) -> Array:
        graphs = self._graphs
        return (self._label_weight * graphs.y + graphs.to_rows(self._scores)) / self._total

    def _residual_at(self, f: Array, g: Array) -> Array:
        """Minus half the gradient in f."""
        return self._graphs.to_features(g) - f - self._coupling * (f - self._means(f))

    def _solve_coupled(self, values: Array, ridge: float) -> Array:
        """(ridge · I + cT(I − mean))⁻¹ values"""
        mean = self._means(values)
        return mean / ridge + (values - mean) / (ridge + self._coupling)
