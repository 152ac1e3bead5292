"""A quadratic model of the loss on a few features, minimised by extrapolated coordinate descent."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from polytask._numerics.anderson import Anderson
from polytask._numerics.design import Design
from polytask._numerics.layout import Compressed, aligned_zeros, panel_width
from polytask._typing import Array
from polytask.penalties._elastic import ElasticNorm
from polytask.penalties._norms import FEATURES

_PASSES_PER_ROUND = 3  # Between extrapolations, each of which costs about a pass.
_MAX_PASSES = 150
_MAX_HISTORY = 2**24  # Entries of the earlier points that an extrapolation keeps.


class QuadraticModel:
    """Σ_it ½ h_it δ_it² − g_it δ_it, where δ is the change of a score, intercept included.

    `weights` is h, n x k or n x 1; `design` has the chosen features alone, of which the first
    `n_free` are covariates.
    """

    def __init__(self, design: Design, weights: Array, centered: bool, n_free: int) -> None:
        self.design, self._centered, self._n_free = design, centered, n_free
        width = panel_width(design.group_tasks)
        self._n_lanes = -(-design.n_tasks // width) * width
        # Equal weights are divided out, which saves the kernel a multiplication.
        uniform = width > 1 and weights.shape[1] == 1 and (weights == weights[0]).all()
        self._unit = float(weights[0, 0]) if uniform else 1.0
        weights = weights / self._unit

        weighing = replace(design, group_tasks=weights.shape[1])
        totals = design.task_sums(weights)[: weighing.n_tasks, None]
        squares = design.column_squares(weights)
        means = weighing.combine(weights) / totals if centered else np.zeros_like(squares)
        # The floors stand for rounding, where a feature is constant or absent in a task.
        curvatures = np.maximum(squares - totals * means**2, 1e-14 * squares + 1e-300)
        self._curvatures = self._by_feature(curvatures, padding=1.0)
        self._totals = self._by_feature(totals, padding=1.0)[0]
        self._fixed = (
            _column_arrays(design),
            design.starts,
            design.row_groups.astype(np.uint32),
            np.empty(0) if uniform else self._by_row(weights),
            self._totals,
            self._by_feature(means),
        )

    def minimize(
        self,
        gradient: Array,
        coef: Array,
        penalty: ElasticNorm,
        enough: Callable[[int, float], bool],
        extrapolate: bool,
    ) -> tuple[Array, Array, int]:
        """New coefficients, the intercepts' change and the passes made, from g (n x k) at `coef`.

        `enough` is given the passes made, and the last one's move relative to the first's. Only
        without extrapolation is the result sure to be lower.
        """
        from polytask._penalized.descent_kernel import descend

        gradient = gradient / self._unit
        weight, ridge = penalty.weight / self._unit, penalty.ridge / self._unit
        curvatures, block = self._curvatures, np.empty(self._n_lanes)
        if ridge:
            curvatures = curvatures + ridge * (np.arange(len(curvatures)) >= self._n_free)[:, None]
        grouped = penalty.norm is FEATURES
        fixed = (*self._fixed, curvatures, weight, ridge, grouped, self._n_free, block)
        # Residuals and their sums are affine in the coefficients, so one vector holds all three.
        sums = self._by_feature(self.design.task_sums(gradient)[:, None])
        point = np.concatenate([self._by_feature(coef), self._by_row(gradient), sums], axis=None)
        coefs, totals = slice(curvatures.size), slice(-self._n_lanes, None)

        def sweep(point: Array, passes: int) -> tuple[Array, float]:
            image = aligned_zeros(len(point))
            image[:] = point
            new, residuals = image[coefs], image[coefs.stop : totals.start]
            move = descend(*fixed, passes, new.reshape(-1, len(block)), residuals, image[totals])
            return image, move

        image, first_move = sweep(point, 1)
        memory = min(max(_MAX_HISTORY // len(point), 2), 10)
        anderson, metric = Anderson(memory), np.sqrt(curvatures).ravel()
        passes, move = 1, first_move
        while move > 0 and passes < _MAX_PASSES and not enough(passes, move / first_move):
            if passes == 1 or not extrapolate:
                point = image
            else:
                point = anderson.next_point(image, metric * (image[coefs] - point[coefs]))
            image, move = sweep(point, _PASSES_PER_ROUND)
            passes += _PASSES_PER_ROUND
        shift = self._centered * image[totals] / self._totals
        return image[coefs].reshape(curvatures.shape).T[: len(coef)], shift[: len(coef)], passes

    def _by_feature(self, values: Array, padding: float = 0.0) -> Array:
        """The kernel's layout, from T x features or from one row for all tasks."""
        result = np.full((values.shape[1], self._n_lanes), padding)
        result[:, : self.design.n_tasks] = values.T
        return result

    def _by_row(self, values: Array) -> Array:
        """The kernel's layout, from n x k or n x 1."""
        n, k = values.shape
        if k == 1:
            return values.ravel()
        width, result = panel_width(k), aligned_zeros(n * self._n_lanes)
        for panel, first in zip(result.reshape(-1, n, width), range(0, k, width), strict=True):
            panel[:, : k - first] = values[:, first : first + width]
        return result


def _column_arrays(design: Design) -> Compressed:
    if isinstance(design.matrix, np.ndarray):
        indptr = np.arange(design.n_features + 1, dtype=np.int64) * design.n_rows
        return design.matrix.T.flatten(), np.empty(0, np.uint32), indptr
    matrix = design.matrix.tocsc()
    return matrix.data, matrix.indices.astype(np.uint32), matrix.indptr.astype(np.int64)
