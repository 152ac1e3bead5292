"""AGILE's data as products between rows, for many features and few rows (Woodbury's identity)."""

from functools import cached_property

import numpy as np
from sklearn.utils.extmath import safe_sparse_dot

from polytask._data.rows import Rows
from polytask._numerics.batched import add_diagonal, apply, invert_definite
from polytask._solvers.agile.form import Copies, Rhos, Step
from polytask._solvers.agile.row_form import RowForm
from polytask._typing import Array


class KernelForm(RowForm):
    def factorize(self, rhos: Rhos) -> Step:
        # With F = X/V and the residual r, the step is w = a + Fᵀr/ρ₁ + Σ_v U_vᵀe_v and
        # h = b + Fᵀr/ρ₂. Each e_v is eliminated by a system of its own, which leaves one in r.
        labeled, n_views = self._labeled, len(self._views)
        own, agreeing, crossing = self._kernels
        ratio = rhos.shared / rhos.agreement
        view_inverses = [invert_definite(add_diagonal(kernel.copy(), ratio)) for kernel in agreeing]
        mixers = [cross @ inverse for cross, inverse in zip(crossing, view_inverses, strict=True)]
        explained = sum(mixer @ cross.mT for mixer, cross in zip(mixers, crossing, strict=True))
        system = (1 / rhos.shared + 1 / rhos.outlier) * own - explained / rhos.shared
        inverse = invert_definite(add_diagonal(system, 1.0))

        def step(center: Copies, guess: Copies) -> Copies:
            shared, outlier, predictions = center
            misses = predictions - self.predictions(shared)
            error = self._by_task(labeled.target - labeled.dot(shared + outlier) / n_views)
            error = error - sum(apply(misses[:, v], mixer.mT) for v, mixer in enumerate(mixers))
            residual = apply(error, inverse)
            slope = labeled.transposed_dot(self._by_row(residual) / n_views)
            weights = np.stack(
                [
                    apply(misses[:, v], view_inverses[v]) - apply(residual, mixers[v]) / rhos.shared
                    for v in range(n_views)
                ],
                axis=1,
            )
            shared = shared + slope / rhos.shared + self.adjoint(weights)
            return shared, outlier + slope / rhos.outlier, predictions - ratio * weights

        return step

    @cached_property
    def _kernels(self) -> tuple[Array, list[Array], list[Array]]:
        """FFᵀ, and for each view UUᵀ and FUᵀ."""
        n_views = len(self._views)
        crossing = [
            _row_products(self._labeled.select_columns(view), rows) / n_views
            for view, rows in zip(self._views, self._agreement, strict=True)
        ]
        own = _row_products(self._labeled, self._labeled) / n_views**2
        return own, [_row_products(rows, rows) for rows in self._agreement], crossing


def _row_products(left: Rows, right: Rows) -> Array:
    """Between each task's two centred and weighted matrices; one matrix if the tasks share both."""
    products = []
    for above, beside in zip(left.design.groups(), right.design.groups(), strict=True):
        raw = safe_sparse_dot(
            left.design.matrix[above], right.design.matrix[beside].T, dense_output=True
        )
        copies = max(left.weights.shape[1], right.weights.shape[1])
        for t in range(copies):
            product = raw if t == copies - 1 else raw.copy()
            if left.centered:
                product -= left.shares[above, t] @ product
                product -= (product @ right.shares[beside, t])[:, None]
            product *= left.roots[above, t % left.weights.shape[1], None]
            product *= right.roots[beside, t % right.weights.shape[1]]
            products.append(product)
    return np.stack(products)
