"""Ridge regression with Gaussian kernels, through random Fourier features (Rahimi and Recht, 2007).

Each view has one kernel on its features' ranks and one on their raw values, and ViewRidge weighs
them. Exact kernels would put the training rows in the model.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from polytask._data.source import RowSource
from polytask._estimators.ensemble.linear import fit_quietly, means_of
from polytask._estimators.ensemble.rows import Examples, Inputs, Learnt, knots
from polytask._estimators.view_ridge import ViewRidgeClassifier, ViewRidgeRegressor
from polytask._state import record
from polytask._typing import Array, Matrix

_FREQUENCIES, _FEWEST_FREQUENCIES = 1000, 100  # Of one kind of kernel in all views, and in one.
_N_KNOTS = 12
_MOST_VIEWS = 30  # Each adds columns of its own, so that more are taken as one.
_FEATURES_AT_ONCE, _ROWS_AT_ONCE, _ROWS_FOR_SLOPES = 256, 1024, 32


@record("FourierFeatures", "features", "knots", "factors", "draws")
@dataclass(frozen=True, eq=False)
class FourierFeatures:
    """The frequencies are shifted copies of one random vector, which is all that has to be kept."""

    features: Array
    knots: Array | None  # Between which a feature's rank rises evenly. None keeps its value.
    factors: Array  # The kernel's inverse width, with a random sign that unties the copies.
    draws: Array

    @property
    def frequencies(self) -> Array:
        return sliding_window_view(self.draws, len(self.draws) - len(self.features) + 1)

    def parts(self, X: Matrix) -> Iterator[tuple[slice, Matrix]]:
        """The values or ranks of a few features at a time."""
        for start in range(0, len(self.features), _FEATURES_AT_ONCE):
            own = slice(start, start + _FEATURES_AT_ONCE)
            values = X[:, self.features[own]]
            yield own, values if self.knots is None else _ranks(values, self.knots[:, own])

    def __call__(self, X: Matrix) -> Array:
        angles = np.zeros((X.shape[0], self.frequencies.shape[1]))
        for own, values in self.parts(X):
            angles += values @ (self.factors[own, None] * self.frequencies[own])
        # In single precision the sines take a tenth of the time. The angles may be large.
        angles = (angles - 2 * np.pi * np.rint(angles / (2 * np.pi))).astype(np.float32)
        return np.hstack([np.cos(angles), np.sin(angles)], dtype=float)


def _ranks(X: Array, knots: Array) -> Array:
    ranks = np.zeros(X.shape)
    for low, high in pairwise(knots):
        ramp, tied = X.clip(low, high), low == high
        ramp -= low
        ramp /= high - low + tied
        ramp[:, tied] = (1 + np.sign(X[:, tied] - low[tied])) / 2
        ranks += ramp
    return ranks


@record("SmoothModel", "kernels", "coef", "intercept", "loss", "exclusive")
@dataclass(frozen=True, eq=False)
class SmoothModel:
    kernels: list[FourierFeatures]
    coef: Array
    intercept: Array
    loss: str
    exclusive: bool

    def predict(self, inputs: Inputs) -> Array:
        X, coef = inputs.features, np.split(self.coef, len(self.kernels), axis=1)
        scores = np.tile(self.intercept, (X.shape[0], 1))
        for start in range(0, len(scores), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            for kernel, own in zip(self.kernels, coef, strict=True):
                scores[rows] += kernel(X[rows]) @ own.T
        return means_of(scores, self.loss, self.exclusive)


def fit_smooth(examples: Examples, views: list[Array], groups: Array | None) -> Learnt:
    X, random = examples.inputs.features, np.random.default_rng(examples.seed)
    views = views if len(views) <= _MOST_VIEWS else [np.concatenate(views)]
    count = max(_FREQUENCIES // len(views), _FEWEST_FREQUENCIES)
    kernels: list[FourierFeatures] = []
    variances = np.zeros((2 * len(views), X.shape[1]))
    for view in views:
        # The outer knots would give away a feature that few rows set. Ranks fill a sparse matrix.
        ranked = [knots(X[:, view], _N_KNOTS)[1:-1]] if isinstance(X, np.ndarray) else []
        for own in [None, *ranked]:
            signs = random.choice([-1, 1], len(view))
            kernel = FourierFeatures(view, own, signs, random.normal(size=len(view) + count - 1))
            variances[len(kernels), view] = np.concatenate(
                [_variances(v) for _, v in kernel.parts(X)]
            )
            spread = np.sqrt(variances[len(kernels)].sum())
            kernels.append(replace(kernel, factors=signs / (spread or 1.0)))
    blocks = [kernel(X) for kernel in kernels]
    y: Any = np.where(examples.weight > 0, examples.y, np.nan)
    model = (ViewRidgeRegressor if examples.loss == "squared" else ViewRidgeClassifier)(
        views=[2 * count] * len(kernels), use_unlabeled=False, standardize=False, tol=0.1
    )
    model._may_lack_views = False  # noqa: SLF001
    y = y.argmax(axis=1) if examples.exclusive else y
    weight = examples.weight.max(axis=1)
    fit_quietly(model, RowSource(np.hstack(blocks), y, weight, None, groups=groups))
    kind = examples.loss, examples.exclusive
    held_out = means_of(model.loo_scores_.reshape(examples.y.shape), *kind)

    # By the slopes at a few rows, in a random direction among the targets for each.
    rows = random.choice(len(y), _ROWS_FOR_SLOPES)
    coef = random.normal(size=(len(rows), len(model.coef_))) / examples.units @ model.coef_
    slopes = np.zeros_like(variances)
    for number, own in enumerate(np.hsplit(coef, len(kernels))):
        (cos, sin), (of_cos, of_sin) = np.hsplit(blocks[number][rows], 2), np.hsplit(own, 2)
        kernel, by_angle = kernels[number], cos * of_sin - sin * of_cos
        by_feature = kernel.factors * [np.correlate(kernel.draws, row) for row in by_angle]
        slopes[number, kernel.features] = (by_feature**2).mean(axis=0)
    importance = (slopes * variances).sum(axis=0)
    # Exact coefficients are sums over the rows, which could be solved for. The rounding errors of
    # so many cancel in a score.
    step = np.sqrt((model.coef_**2).reshape(len(model.coef_), len(kernels), -1).mean(axis=2)) / 4
    step = np.repeat(np.maximum(step, 1e-300), 2 * count, axis=1)
    rounded = np.round(model.coef_ / step) * step
    return Learnt(SmoothModel(kernels, rounded, model.intercept_, *kind), held_out, importance)


def _variances(X: Matrix) -> Array:
    if isinstance(X, np.ndarray):
        return X.var(axis=0)
    return np.maximum((X * X).mean(axis=0) - X.mean(axis=0) ** 2, 0.0)
