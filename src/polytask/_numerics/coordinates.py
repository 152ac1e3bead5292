"""Coordinates for ridge-penalised coefficients in which the features are uncorrelated.

A rotation keeps a ridge as it is and makes a diagonal a good preconditioner. Where features
outnumber rows, only the rows' span is kept: the ridge makes everything else zero.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from polytask._numerics.design import Design, dense
from polytask._typing import Array, Matrix

# The largest Gram matrix, of rows or of features, that is worth decomposing.
MAX_ORDER = 1500


class Coordinates:
    """The features as they are. Coefficients are one row a task, and row `weights` sum to 1."""

    def __init__(self, design: Design, weights: Array) -> None:
        self._design = design
        self.squares: Array = weights @ design.matrix**2  # Each coordinate's mean square.

    def scores(self, coef: Array) -> Array:
        return self._design.scores(coef)

    def combine(self, values: Array) -> Array:
        return self._design.combine(values)

    def to_features(self, coef: Array) -> Array:
        return coef

    def from_features(self, coef: Array) -> Array:
        return coef


def uncorrelated(design: Design, weights: Array) -> Coordinates:
    """As far as that is cheap: with many rows and many features, the features themselves."""
    if min(design.n_rows, design.n_features) > MAX_ORDER:
        return Coordinates(design, weights)
    return (_Rotated if design.n_features <= design.n_rows else _RowSpan)(design, weights)


class _Rotated(Coordinates):
    def __init__(self, design: Design, weights: Array) -> None:
        self._design = design
        weighted = sparse.diags_array(np.sqrt(weights)) @ design.matrix
        self.squares, self._axes = _eigenpairs(weighted.T @ weighted)

    def scores(self, coef: Array) -> Array:
        return super().scores(self.to_features(coef))

    def combine(self, values: Array) -> Array:
        return self.from_features(super().combine(values))

    def to_features(self, coef: Array) -> Array:
        return coef @ self._axes.T

    def from_features(self, coef: Array) -> Array:
        return coef @ self._axes


class _RowSpan(Coordinates):
    """Its axes are mixtures of the rows, and are never formed."""

    def __init__(self, design: Design, weights: Array) -> None:
        self._rows, roots = design.matrix, np.sqrt(weights)[:, None]
        squares, vectors = _eigenpairs(dense(self._rows @ self._rows.T) * roots * roots.T)
        kept = squares > 1e-12 * squares[-1]
        self.squares, vectors = squares[kept], np.ascontiguousarray(vectors[:, kept])
        self._mixtures = vectors * roots / np.sqrt(self.squares)
        self._design = replace(design, matrix=vectors / roots * np.sqrt(self.squares))

    def to_features(self, coef: Array) -> Array:
        return coef @ self._mixtures.T @ self._rows

    def from_features(self, coef: Array) -> Array:
        return (self._rows @ coef.T).T @ self._mixtures


def _eigenpairs(gram: Matrix) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(dense(gram))
    return np.maximum(values, 0.0), vectors
