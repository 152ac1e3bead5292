"""AGILE's data as its rows, for many features and many rows: the step is iterative."""

from functools import cached_property

import numpy as np

from polytask._data.rows import Rows
from polytask._numerics.conjugate_gradient import conjugate_gradient
from polytask._solvers.agile.form import Copies, Form, Rhos, Step
from polytask._typing import Array


class RowForm(Form):
    """In `labeled`, and again in `agreement`, every group has the same number of rows."""

    def __init__(
        self, tasks: Array | slice, labeled: Rows, agreement: Rows, views: list[slice]
    ) -> None:
        self.tasks, self._labeled, self._views = tasks, labeled, views
        self._agreement = [agreement.select_columns(view) for view in views]
        self.linear = labeled.transposed_dot(labeled.target) / len(views)
        self.constant = float(np.vdot(labeled.target, labeled.target)) / 2
        self.height = int(agreement.design.sizes[0])

    def product(self, coef: Array) -> Array:
        return self._labeled.transposed_dot(self._labeled.dot(coef) / len(self._views) ** 2)

    def intercept(self, coef: Array) -> Array:
        return self._labeled.intercept(coef / len(self._views))

    def predictions(self, shared: Array) -> Array:
        pairs = zip(self._views, self._agreement, strict=True)
        return np.stack([self._by_task(rows.dot(shared[:, view])) for view, rows in pairs], axis=1)

    def adjoint(self, predictions: Array) -> Array:
        parts = [
            rows.transposed_dot(self._by_row(predictions[:, v]))
            for v, rows in enumerate(self._agreement)
        ]
        return np.hstack(parts)

    def factorize(self, rhos: Rhos) -> Step:
        d = self.linear.shape[1]
        loss, agreement = self._diagonals
        prior = rhos.shared + rhos.agreement * agreement
        determinant = loss * (prior + rhos.outlier) + prior * rhos.outlier

        def product(both: Array) -> Array:
            shared, outlier = both[:, :d], both[:, d:]
            common = self.product(shared + outlier)
            agreeing = rhos.agreement * self.adjoint(self.predictions(shared))
            return np.hstack(
                [common + rhos.shared * shared + agreeing, common + rhos.outlier * outlier]
            )

        def precondition(both: Array) -> Array:
            """Invert the 2 x 2 system of each feature alone."""
            shared, outlier = both[:, :d], both[:, d:]
            difference = loss * (shared - outlier)
            pair = [
                (rhos.outlier * shared + difference) / determinant,
                (prior * outlier - difference) / determinant,
            ]
            return np.hstack(pair)

        def step(center: Copies, guess: Copies) -> Copies:
            shared, outlier, predictions = center
            # Each solve only has to improve on the last, since the centres move less and less.
            start = np.hstack(guess[:2])
            pulls = [
                rhos.shared * shared + rhos.agreement * self.adjoint(predictions),
                rhos.outlier * outlier,
            ]
            residual = np.hstack([self.linear + pull for pull in pulls]) - product(start)
            both = start + conjugate_gradient(product, precondition, residual, reduction=0.1)
            return both[:, :d], both[:, d:], self.predictions(both[:, :d])

        return step

    @cached_property
    def _diagonals(self) -> tuple[Array, Array]:
        agreement = np.hstack([rows.column_squares for rows in self._agreement])
        return self._labeled.column_squares / len(self._views) ** 2, agreement

    def _by_task(self, values: Array) -> Array:
        """From n x k to one row a task."""
        n_tasks = len(self.linear)
        return values.T.reshape(n_tasks, values.size // n_tasks)

    def _by_row(self, values: Array) -> Array:
        group_tasks = self._labeled.design.group_tasks
        return values.reshape(group_tasks, values.size // group_tasks).T
