"""Predictions set against what happened."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from polytask._charts.chart import COLORS, GREY, Axis, Chart, Mark, error_bars, evenly
from polytask._typing import Array
from polytask.metrics._outcome import Outcome

_Z, _MOST_POINTS = float(ndtri(0.975)), 400
_LEAST_BIN, _LEAST_POSITIVES, _RARE = 20, 15, 0.25


class Pairs(NamedTuple):
    """One entry for each known label. For classes: a probability, and 0 or 1."""

    predicted: Array
    observed: Array
    weight: Array
    unit: str = ""


def pairs_of(outcome: Outcome) -> Pairs:
    """Several numeric targets are standardised, or their different levels would be the plot."""
    truth = outcome.truth
    if outcome.probabilities is not None:
        return Pairs(outcome.probabilities[truth.known], truth.positive.astype(float), truth.weight)
    predicted, observed = outcome.scores[truth.known], truth.y
    if truth.known.shape[1] == 1:
        return Pairs(predicted, observed, truth.weight)
    target = np.unique(np.nonzero(truth.known)[1], return_inverse=True)[1]
    mean = (np.bincount(target, observed) / np.bincount(target))[target]
    spread = np.sqrt(np.bincount(target, (observed - mean) ** 2) / np.bincount(target))[target]
    spread[spread == 0] = 1
    predicted, observed = (predicted - mean) / spread, (observed - mean) / spread
    return Pairs(predicted, observed, truth.weight, " (standardised)")


def residuals(pairs: Pairs, counts: bool) -> Chart:
    predicted, errors = pairs.predicted, pairs.observed - pairs.predicted
    if counts:
        errors = errors / np.sqrt(predicted.clip(1e-12))
    x, y, low, high = _bins(pairs._replace(observed=predicted + errors), False, 10)
    marks = [_some_rows(predicted, errors), *_groups(x, y - x, low - x, high - x)]
    label = "Pearson residual" if counts else f"observed − predicted{pairs.unit}"
    marks.append(Mark("rule", None, 0))
    return Chart((4.8, 4.0), Axis(f"predicted{pairs.unit}"), Axis(label), marks)


def quantiles(pairs: Pairs) -> Chart:
    errors = np.sort(pairs.observed - pairs.predicted)
    ranks = evenly(np.arange(len(errors)), _MOST_POINTS)
    normal, (low, high) = ndtri((ranks + 0.5) / len(errors)), np.quantile(errors, [0.25, 0.75])
    ends = normal[[0, -1]]
    marks = [
        Mark("dots", normal, errors[ranks], COLORS[0], 2.2),
        Mark("line", ends, (low + high) / 2 + ends * (high - low) / 1.349),
    ]
    x = Axis("quantile of the normal distribution")
    return Chart((4.8, 4.0), x, Axis(f"residual{pairs.unit}"), marks)


def calibration(pairs: Pairs, classify: bool, n_bins: int = 10) -> Chart:
    marks = [] if classify else [_some_rows(pairs.predicted, pairs.observed, "rows")]
    marks += _groups(*_bins(pairs, classify, n_bins), "groups of rows")
    values = np.concatenate([own for mark in marks for own in (mark.x, mark.y)], axis=None)
    margin = 0.05 * (np.ptp(values) or 1.0)
    ends = values.min() - margin, values.max() + margin
    marks.append(Mark("dashes", ends, ends, label="perfect"))
    labels = f"predicted{pairs.unit}", f"observed{pairs.unit}"
    labels = ("predicted probability", "how often it happened") if classify else labels
    x, y = (Axis(label, "percent" if classify else "linear", ends) for label in labels)
    return Chart((4.8, 4.6), x, y, marks)


def _some_rows(x: Array, y: Array, label: str = "") -> Mark:
    """Evenly spread, and with the highest and the lowest, which a reader looks for."""
    order = np.argsort(x)
    some = order[np.isin(order, [*evenly(order, _MOST_POINTS), y.argmin(), y.argmax()])]
    return Mark("dots", x[some], y[some], GREY, 2.2, label, 0.6)


def _groups(x: Array, y: Array, low: Array, high: Array, label: str = "") -> list[Mark]:
    return [error_bars(x, low, high, COLORS[0]), Mark("dots", x, y, COLORS[0], 4.5, label)]


def _bins(pairs: Pairs, classify: bool, most: int) -> tuple[Array, Array, Array, Array]:
    """Each group's mean prediction, and its mean outcome with an interval. Ties stay together."""
    predicted, observed, weight, _ = pairs
    count = int(np.clip(len(predicted) // _LEAST_BIN, 1, most))
    edges = np.quantile(predicted, np.arange(1, count) / count)
    if classify and predicted.mean() < _RARE:
        # Equal groups would put all high probabilities into one. These expect as many positives.
        ordered = np.sort(predicted)
        expected = np.cumsum(ordered)
        count = int(np.clip(expected[-1] // _LEAST_POSITIVES, 1, count))
        edges = ordered[np.searchsorted(expected, expected[-1] * np.arange(1, count) / count)]
    group = np.unique(np.searchsorted(edges, predicted), return_inverse=True)[1]
    share = weight / np.bincount(group, weight)[group]
    sizes = 1 / np.bincount(group, share**2)  # Kish's effective number of rows.
    x, y = (np.bincount(group, share * values) for values in (predicted, observed))
    if classify:  # Wilson's interval, which keeps its width at 0 and at 1.
        centre = (y * sizes + _Z**2 / 2) / (sizes + _Z**2)
        width = _Z * np.sqrt(sizes * y * (1 - y) + _Z**2 / 4) / (sizes + _Z**2)
        return x, y, centre - width, centre + width
    errors = observed - predicted - (y - x)[group]
    width = _Z * np.sqrt(np.bincount(group, share * errors**2) / np.maximum(sizes - 1, 1))
    return x, y, y - width, y + width
