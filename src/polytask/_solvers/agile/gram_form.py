"""AGILE's data as d x d matrices, for few features: no iteration touches a row."""

import numpy as np

from polytask._data.moments import Moments
from polytask._numerics.batched import add_diagonal, apply, invert_definite, square_root
from polytask._solvers.agile.form import Copies, Form, Rhos, Step
from polytask._typing import Array


class GramForm(Form):
    def __init__(self, moments: Moments, agreement: Array, views: list[slice]) -> None:
        """`agreement` holds UᵀU, through which alone U matters: any square root can replace it."""
        self._moments, self._views = moments, views
        self.tasks = slice(None)
        self.linear, self.constant = moments.xy / len(views), float(moments.yy.sum()) / 2
        self._view_grams = [agreement[:, view, view] for view in views]
        root = square_root(agreement)
        self._roots = [np.ascontiguousarray(root[:, :, view]) for view in views]
        self.height = root.shape[1]

    def product(self, coef: Array) -> Array:
        return apply(coef, self._moments.xx) / len(self._views) ** 2

    def intercept(self, coef: Array) -> Array:
        return self._moments.intercept(coef / len(self._views))

    def predictions(self, shared: Array) -> Array:
        pairs = zip(self._views, self._roots, strict=True)
        return np.stack([apply(shared[:, view], root.mT) for view, root in pairs], axis=1)

    def adjoint(self, predictions: Array) -> Array:
        return np.hstack([apply(predictions[:, v], root) for v, root in enumerate(self._roots)])

    def factorize(self, rhos: Rhos) -> Step:
        # Given u = w + h, w solves one small system a view; eliminating it leaves one in u.
        tie = rhos.outlier
        view_inverses = [
            invert_definite(add_diagonal(rhos.agreement * gram, rhos.shared + tie))
            for gram in self._view_grams
        ]
        xx = self._moments.xx
        system = np.empty((max(len(xx), len(view_inverses[0])), *xx.shape[1:]))
        add_diagonal(np.divide(xx, len(self._views) ** 2, out=system), tie)
        for view, view_inverse in zip(self._views, view_inverses, strict=True):
            system[:, view, view] -= tie**2 * view_inverse
        inverse = invert_definite(system)

        def by_view(values: Array) -> Array:
            pairs = zip(self._views, view_inverses, strict=True)
            return np.hstack([apply(values[:, view], matrix) for view, matrix in pairs])

        def step(center: Copies, guess: Copies) -> Copies:
            shared, outlier, predictions = center
            start = by_view(
                rhos.shared * shared + rhos.agreement * self.adjoint(predictions) - tie * outlier
            )
            coef = apply(self.linear + tie * (outlier + start), inverse)
            shared = start + tie * by_view(coef)
            return shared, coef - shared, self.predictions(shared)

        return step
