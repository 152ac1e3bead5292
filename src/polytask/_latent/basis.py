"""Columns that the model derives from the features: products for interactions, and curves."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from polytask._numerics.design import dense
from polytask._state import FEWEST_ROWS, record
from polytask._typing import Array, Matrix

_MOST_KNOTS = 20
# A fit costs the square of its columns, so many curves share this many, and lose their fastest.
_CURVE_COLUMNS, _FEWEST_COLUMNS = 100, 6
_LEAST_VALUES = 3  # Through fewer, every curve is a line.


@record("HierarchicalCurve", "feature", "knots", "coef")
@dataclass(frozen=True, eq=False)
class Curve:
    """A feature's departure from a line: cubic splines, flat outside the training range."""

    feature: int
    knots: Array
    coef: Array  # Of the B-splines, for each of the curve's columns.

    def columns(self, values: Array) -> Array:
        from scipy.interpolate import BSpline

        return BSpline(self.knots, self.coef, 3)(values.clip(self.knots[0], self.knots[-1]))


def learn_curve(feature: int, values: Array, n_curves: int = 1) -> Curve | None:
    """Equal shrinkage of its columns is a random walk of the B-splines' coefficients (a P-spline).

    They are the walk's principal components, which are cosines, the slowest first.
    The least-squares line is taken out, so the feature's own coefficient is the average slope.
    """
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < _LEAST_VALUES:
        return None
    if len(distinct) > _MOST_KNOTS or counts.min() < FEWEST_ROWS:
        # Means of neighbours, so that no knot is the value of a single row.
        count = min(_MOST_KNOTS, len(values) // FEWEST_ROWS)
        firsts = np.linspace(0, len(values) - FEWEST_ROWS, count).astype(int)
        distinct = np.unique(np.sort(values)[firsts[:, None] + np.arange(FEWEST_ROWS)].mean(axis=1))
        if len(distinct) < 2:
            return None
    knots = np.pad(distinct, 3, "edge")
    size = len(distinct) + 2
    angles = np.pi / size * np.arange(1, size)[: max(_CURVE_COLUMNS // n_curves, _FEWEST_COLUMNS)]
    waves = np.cos(np.outer(np.arange(size) + 0.5, angles)) / np.sin(angles / 2)
    columns = Curve(feature, knots, waves).columns(values)
    inside = values.clip(knots[0], knots[-1])
    centre, centred = inside.mean(), values - values.mean()
    slopes, means = centred @ columns / (centred @ (inside - centre)), columns.mean(axis=0)
    # A line's B-spline coefficients are its values at the means of three knots in a row.
    line = np.convolve(knots[1:-1] - centre, np.full(3, 1 / 3), "valid")
    scale = (columns - means - np.outer(inside - centre, slopes)).std()
    return Curve(feature, knots, (waves - means - np.outer(line, slopes)) / scale)


@record("HierarchicalBasis", "pairs", "curves")
@dataclass(frozen=True, eq=False)
class Basis:
    """The features, then the products of pairs of them, and then the curves' columns."""

    pairs: Array = field(default_factory=lambda: np.zeros((0, 2), dtype=int))
    curves: tuple[Curve, ...] = ()

    @property
    def widths(self) -> list[int]:
        return [len(self.pairs), *(curve.coef.shape[1] for curve in self.curves)]

    def expand(self, matrix: Matrix) -> Matrix:
        if not any(self.widths):
            return matrix
        products = dense(matrix[:, self.pairs[:, 0]]) * dense(matrix[:, self.pairs[:, 1]])
        curves = [curve.columns(dense(matrix[:, [curve.feature]])[:, 0]) for curve in self.curves]
        if isinstance(matrix, np.ndarray):
            return np.hstack([matrix, products, *curves])
        return sparse.hstack([matrix, np.hstack([products, *curves])], "csr")

    def scales(self, deviations: Array) -> Array:
        """What to divide the columns by. A product's ignores where its features have their zero."""
        features = deviations[: len(deviations) - sum(self.widths)]
        products = features[self.pairs].prod(axis=1)
        return np.concatenate([features, products, np.ones(sum(self.widths[1:]))])
