"""What the members of an ensemble learn from, and what they give back.

Every member predicts the mean of y, which for classes is a probability, as n x k.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from polytask._state import FEWEST_ROWS
from polytask._typing import Array, Matrix

_LEAST_MEAN = 1e-12


def link(loss: str, means: Array) -> Array:
    if loss == "logistic":
        return logit(np.clip(means, _LEAST_MEAN, 1 - _LEAST_MEAN))
    return np.log(np.maximum(means, _LEAST_MEAN)) if loss == "poisson" else means


def inverse_link(loss: str, scores: Array) -> Array:
    if loss == "logistic":
        return expit(scores)
    return np.exp(scores) if loss == "poisson" else scores


@dataclass(frozen=True, eq=False)
class Inputs:
    """Rows, with what the linear member makes of them."""

    features: Matrix
    levels: list[Array]  # Of the task and each further grouping: positions, or −1 if unseen.
    linear: Array
    shared: Array  # As `linear`, if the row's task were unseen.
    offset: Array  # n x 1: the log of the exposure.

    def take(self, rows: Any) -> "Inputs":
        levels = [own[rows] for own in self.levels]
        by_row = self.linear[rows], self.shared[rows], self.offset[rows]
        return Inputs(self.features[rows], levels, *by_row)


@dataclass(frozen=True, eq=False)
class Examples:
    """The labelled rows. The linear member's means are those that it gives with a row held out."""

    inputs: Inputs
    y: Array  # Classes are 0 and 1, in one column each. An unknown label is 0 too.
    weight: Array  # n x k, about 1 on average and 0 where the label is unknown.
    folds: Array
    loss: str
    exclusive: bool  # Whether the columns are the classes of one target.
    centre: Array  # These two are by feature.
    scale: Array
    seed: int

    @property
    def n_folds(self) -> int:
        return int(self.folds.max()) + 1

    @property
    def means(self) -> Array:
        return (self.weight * self.y).sum(axis=0) / self.weight.sum(axis=0)

    @property
    def units(self) -> Array:
        """By column, what makes errors comparable: a number's deviation, and 1 for classes."""
        if self.loss == "logistic":
            return np.ones(self.y.shape[1])
        squares = (self.weight * (self.y - self.means) ** 2).sum(axis=0) / self.weight.sum(axis=0)
        return np.sqrt(np.where(squares > 0, squares, 1.0))

    @property
    def link_units(self) -> Array:
        return self.units if self.loss == "squared" else np.ones(self.y.shape[1])

    @property
    def learnable(self) -> Array:
        """By column, whether every fold leaves trees enough labels, and not all the same."""
        known = self.weight > 0
        above = known & (self.y > np.where(known, self.y, np.inf).min(axis=0))
        folds = sum(above[self.folds == fold].any(axis=0) for fold in range(self.n_folds))
        return (folds > 1) & (known.sum(axis=0) >= 2 * FEWEST_ROWS)

    def filled(self, means: Array) -> Array:
        """A member has no held-out mean where a label is unknown, or could not be held out."""
        return np.where(np.isnan(means), self.means, means)

    def in_new_tasks(self, means: Array, folds: Array) -> "Examples":
        """With whole tasks held out, on these folds, where the linear member gives these means."""
        inputs = replace(self.inputs, linear=means, shared=means)
        return replace(self, inputs=inputs, folds=folds).completed()

    def completed(self) -> "Examples":
        linear, shared = self.filled(self.inputs.linear), self.filled(self.inputs.shared)
        return replace(self, inputs=replace(self.inputs, linear=linear, shared=shared))

    def standardized(self) -> Matrix:
        """Trees in single precision need it. `centre` is 0 if the features are sparse."""
        features = self.inputs.features
        if isinstance(features, np.ndarray):
            return (features - self.centre) / self.scale
        return features.multiply(1 / self.scale).tocsr()


@dataclass(frozen=True, eq=False)
class Learnt:
    """A fitted member."""

    member: Any
    held_out: Array
    # By feature, the variance that it gives to the scores, in the squares of `link_units`.
    importance: Array
    builds_on_linear: bool = False  # Whether the linear member's importance adds to that.


def knots(values: Array, count: int) -> Array:
    """About the quantiles from 0 to 1, by column. Each is a mean or a shared value."""
    ordered, width = np.sort(values, axis=0), max(FEWEST_ROWS, len(values) // 50)
    starts = np.linspace(0, max(len(values) - width, 0), count).astype(int)
    windows = [ordered[start : start + width] for start in starts]
    # Beside a value that most of a window shares, the mean would tell the other rows'.
    tied = [(own[0] == own[len(own) // 2]) | (own[-1] == own[len(own) // 2]) for own in windows]
    pairs = zip(windows, tied, strict=True)
    return np.array([np.where(at, own[len(own) // 2], own.mean(axis=0)) for own, at in pairs])
