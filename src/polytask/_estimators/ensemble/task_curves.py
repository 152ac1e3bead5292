"""Each task's own curve in one feature, such as a patient's course over time.

What the shared model leaves is, within a task, a random level plus a random walk in that feature.
The marginal likelihood chooses the feature, and held-out error the size of the walk's steps.
"""

from dataclasses import dataclass

import numpy as np

from polytask._estimators.ensemble.rows import Examples, Inputs, Learnt, inverse_link, knots, link
from polytask._numerics.design import dense
from polytask._state import FEWEST_ROWS, record
from polytask._typing import Array

_N_KNOTS, _FEWEST_KNOTS = 9, 4
# Of the walk's variance to the noise's. The first finds the feature.
_RATIOS = (0.3, 0.05, 1.5, 6.0)


@record("TaskCurve", "feature", "knots", "heights")
@dataclass(frozen=True, eq=False)
class TaskCurve:
    feature: int
    knots: Array
    heights: Array  # By task and knot. NaN for a task with too few rows to have a curve.


@record("TaskCurves", "curves", "loss")
@dataclass(frozen=True, eq=False)
class TaskCurves:
    curves: list[TaskCurve]  # One for each column of the scores.
    loss: str

    def predict(self, inputs: Inputs) -> Array:
        tasks, own = inputs.levels[0], np.empty_like(inputs.linear)
        for j, curve in enumerate(self.curves):
            below, share = _places(_column(inputs, curve.feature), curve.knots)
            ends = curve.heights[tasks, below], curve.heights[tasks, below + 1]
            own[:, j] = np.where(tasks < 0, np.nan, ends[0] * (1 - share) + ends[1] * share)
        return _means(inputs, own, self.loss)


def _means(inputs: Inputs, own: Array, loss: str) -> Array:
    means = inverse_link(loss, link(loss, inputs.shared) + np.nan_to_num(own))
    return np.where(np.isnan(own), inputs.linear, means)


def _column(inputs: Inputs, feature: int) -> Array:
    return dense(inputs.features[:, [feature]])[:, 0]


def _places(x: Array, knots: Array) -> tuple[Array, Array]:
    """The knot below each value, and how far the value is towards the next."""
    place = np.interp(x, knots, np.arange(len(knots)))
    below = np.minimum(place.astype(int), len(knots) - 2)
    return below, place - below


def curved_features(examples: Examples) -> dict[int, Array]:
    """The knots of those that have many values, and that vary within tasks of enough rows."""
    tasks, found = examples.inputs.levels[0], {}
    rows = np.flatnonzero(np.bincount(tasks)[tasks] >= FEWEST_ROWS)
    rows = rows[np.argsort(tasks[rows], kind="stable")]
    is_same_task = np.diff(tasks[rows]) == 0
    # Where tasks are held out whole, no error could tell a good curve from a bad one.
    if not np.diff(examples.folds[rows])[is_same_task].any():
        return {}
    for j in range(len(examples.scale)):
        x = _column(examples.inputs, j)
        varies = np.diff(x[rows])[is_same_task].any()
        if varies and len(own := np.unique(knots(x, _N_KNOTS))) >= _FEWEST_KNOTS:
            found[j] = own
    return found


def fit_task_curves(examples: Examples, features: dict[int, Array]) -> Learnt:
    inputs, loss = examples.inputs, examples.loss
    curves, held_out = [], np.full(examples.y.shape, np.nan)
    importance = np.zeros(len(examples.scale))
    for j, unit in enumerate(examples.link_units):
        fit = _CurveFit(examples, j)
        # Each fold chooses without its own rows, or the best of many features would show skill.
        evidence = [fit.evidence(*own, _RATIOS[0]) for own in features.items()]
        *by_fold, feature = np.array([*features])[np.argmax(evidence, axis=0)].tolist()
        scores = {ratio: fit.held_out(by_fold, features, ratio) for ratio in _RATIOS}
        ratio = min(scores, key=lambda ratio: fit.error(scores[ratio]))
        heights, held_out[fit.rows, j] = (
            fit.solve(feature, features[feature], ratio)[0],
            scores[ratio],
        )
        # Exact heights of a task with few rows could be solved for those rows.
        step = 2.0 ** np.floor(np.log2(np.sqrt(fit.noise) / 8))
        by_task = np.full((inputs.levels[0].max() + 1, len(features[feature])), np.nan)
        by_task[fit.tasks] = np.round(heights / step) * step
        curves.append(TaskCurve(feature, features[feature], by_task))
        importance[feature] += heights.var(axis=1).sum() / max(len(heights), 1) / unit**2
    return Learnt(TaskCurves(curves, loss), _means(inputs, held_out, loss), importance, True)


class _CurveFit:
    """For one column of y, by one step of reweighted least squares from the linear member."""

    def __init__(self, examples: Examples, j: int) -> None:
        self._inputs, loss, weight = examples.inputs, examples.loss, examples.weight[:, j]
        tasks = self._inputs.levels[0]
        has_curve = np.bincount(tasks, weight > 0) >= FEWEST_ROWS
        self.rows, self.tasks = np.flatnonzero(has_curve[tasks] * weight), np.flatnonzero(has_curve)
        own = np.cumsum(has_curve)[tasks[self.rows]] - 1
        self._shape, self._folds = (examples.n_folds, len(self.tasks)), examples.folds[self.rows]
        self._cells = np.ravel_multi_index((self._folds, own), self._shape)

        y, mean, shared = examples.y[:, j], self._inputs.linear[:, j], self._inputs.shared[:, j]
        part = link(loss, mean) - link(loss, shared)
        if loss == "squared":
            variance = np.average((y - mean) ** 2, weights=weight) + 1e-12 * examples.units[j] ** 2
            z, precision = y - shared, weight / variance
        else:
            variance = np.maximum(mean * (1 - mean * (loss == "logistic")), 1e-3)
            dispersion = max(np.average((y - mean) ** 2 / variance, weights=weight), 1.0)
            z, precision = part + (y - mean) / variance, weight * variance / dispersion
        self.noise = weight.sum() / precision.sum()
        # The tasks' parts are shrunk, and so vary less than their true levels.
        self._level = 1.5 * np.average(part**2, weights=weight)
        self._z, self._precision = z[self.rows], precision[self.rows]

    def error(self, scores: Array) -> float:
        return float(self._precision @ (self._z - scores) ** 2)

    def evidence(self, feature: int, knots: Array, ratio: float) -> Array:
        """Twice the log marginal likelihood, but for a constant: without each fold, and of all."""
        system, moments, heights = self._posterior(*self._hats(feature, knots), len(knots), ratio)
        return ((moments * heights).sum(axis=2) - np.linalg.slogdet(system)[1]).sum(axis=1)

    def held_out(self, by_fold: list[int], features: dict[int, Array], ratio: float) -> Array:
        """Each row's score from the other folds, in the feature that they have chosen."""
        scores, chosen = np.empty(len(self.rows)), np.array(by_fold)[self._folds]
        for feature in set(by_fold):
            own = chosen == feature
            scores[own] = self.solve(feature, features[feature], ratio)[1][own]
        return scores

    def solve(self, feature: int, knots: Array, ratio: float) -> tuple[Array, Array]:
        """The tasks' heights from all rows, and each row's score from the other folds."""
        at, share = self._hats(feature, knots)
        heights = self._posterior(at, share, len(knots), ratio)[2]
        return heights[-1], heights.ravel()[at] * (1 - share) + heights.ravel()[at + 1] * share

    def _hats(self, feature: int, knots: Array) -> tuple[Array, Array]:
        """As `_places`, with the knots numbered through all folds and tasks."""
        below, share = _places(_column(self._inputs, feature)[self.rows], knots)
        return self._cells * len(knots) + below, share

    def _posterior(self, at: Array, share: Array, m: int, ratio: float) -> tuple[Array, ...]:
        """By fold and task: the equations' matrix, the moments, and the heights at the m knots."""

        def sums(values: Array, shift: int) -> Array:
            """For each fold, of the other folds; and last, of all."""
            size = np.prod(self._shape) * m
            own = np.bincount(at + shift, self._precision * values, size).reshape(*self._shape, m)
            return np.concatenate([own.sum(axis=0) - own, own.sum(axis=0, keepdims=True)])

        diagonal = sums((1 - share) ** 2, 0) + sums(share**2, 1)
        beside = sums(share * (1 - share), 0)[..., None] * np.eye(m, k=1)
        gram = diagonal[..., None] * np.eye(m) + beside + beside.mT
        moments = sums((1 - share) * self._z, 0) + sums(share * self._z, 1)
        steps = np.tri(m, m - 1, -1) - np.tri(m, m - 1, -1).mean(axis=0)
        prior = self._level + steps @ steps.T * (ratio * self.noise * m / (steps**2).sum())
        system = np.eye(m) + prior @ gram
        return system, moments, np.linalg.solve(system, prior @ moments[..., None])[..., 0]
