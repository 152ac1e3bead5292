"""Log odds from ridge scores: a slope and an offset for each task, fitted on left-out scores.

It is logistic regression, or multinomial for one target with several classes. A few dozen rows
cannot fix two numbers a task, so both are drawn towards what discriminant analysis gives for normal
scores, and the slopes towards each other. Slopes stay positive, which keeps the order of the rows.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit, log_softmax, logit

from polytask._typing import Array

# Prior standard deviations: of the log of a factor in all slopes, of one in a task's slope, and of
# a task's offset. A site's is smaller, since its scores hold its pooled level already.
_COMMON_SPREAD, _SLOPE_SPREAD, _OFFSET_SPREAD, _SITE_SPREAD = 1.0, 0.5, 1.0, 0.3


def calibrate(
    scores: Array,
    y: Array,
    starts: Array,
    weights: Array,
    class_weights: Array,
    *,
    exclusive: bool,
    centered: bool,
) -> tuple[Array, Array]:
    """The slope and the offset of each task.

    The arrays are by labelled row and task of a group, whose rows begin at `starts`. y is ±1.
    `weights` are those of the ridge fit, and `class_weights` also have the classes' factors. Both
    are 0 where y is unknown. `exclusive` says that each row has exactly one positive task.
    """
    membership = csr_array((np.ones(len(y)), np.arange(len(y)), starts))

    def by_row(values: Array) -> Array:
        by_group = values.reshape(len(starts) - 1, -1)
        return by_group if len(by_group) == 1 else np.repeat(by_group, np.diff(starts), axis=0)

    def sums(values: Array) -> Array:
        return (membership @ values).ravel()

    def of_all_sites(values: Array) -> Array:
        return np.tile(values.sum(axis=0), len(starts) - 1)

    def means(values: Array, weights: Array) -> Array:
        return of_all_sites(weights * values) / np.maximum(of_all_sites(weights), 1e-300)

    positive, total = y > 0, of_all_sites(weights)
    least = 0.5 / (total + 1)
    prevalence = np.clip(means(positive, class_weights), least, 1 - least)
    level = centered * means(y, weights)
    usable = np.isfinite(scores).all(axis=1, keepdims=True) if exclusive else np.isfinite(scores)
    # Even a perfect fit leaves some doubt, and a row without a score leaves it all.
    squares = of_all_sites(weights * np.where(usable, y - scores, 1.0) ** 2)
    squares = np.maximum(squares, 0.05 * total * np.maximum(1 - level**2, least))
    scores, weights, class_weights = np.where(usable, [scores, weights, class_weights], 0.0)
    slope = 2 * total / squares
    if exclusive:  # The odds of two classes are a difference of two scores.
        slope = np.full(len(total), total.sum() / squares.sum())
    middle = offset = np.zeros(len(total))
    if centered:
        middle = (means(scores, weights * positive) + means(scores, weights * ~positive)) / 2
        offset = np.log(prevalence) if exclusive else logit(prevalence)
    scores = scores - by_row(middle)

    # As if one more row of no known class had been seen, so that no probability is certain.
    doubt = by_row(1 / (total + 1))
    targets = (1 - doubt) * positive + doubt * by_row(prevalence)
    spreads = np.repeat(
        [
            _COMMON_SPREAD,
            _SLOPE_SPREAD,
            centered * (_OFFSET_SPREAD if len(starts) == 2 else _SITE_SPREAD),
        ],
        [1, len(total), len(total)],
    )
    # Steps are taken in about the units of each parameter's standard error.
    information = sums(class_weights) * prevalence * (1 - prevalence)
    units = 1 / np.sqrt(1 + spreads**2 * np.r_[information.sum(), information, information])

    def lines(point: Array) -> tuple[Array, Array]:
        common, own, shift = np.split(point * units * spreads, [1, 1 + len(total)])
        return slope * np.exp(common + own), offset + shift

    def objective(point: Array) -> tuple[float, Array]:
        slopes, offsets = lines(point)
        scaled = by_row(slopes) * scores
        odds = scaled + by_row(offsets)
        if exclusive:
            logs = log_softmax(odds, axis=1)
            losses, probabilities = -targets * logs, np.exp(logs)
        else:
            losses, probabilities = np.logaddexp(0, odds) - targets * odds, expit(odds)
        errors = class_weights * (probabilities - targets)
        by_slope, standard = sums(errors * scaled), point * units
        gradient = spreads * np.concatenate([[by_slope.sum()], by_slope, sums(errors)]) + standard
        return np.vdot(class_weights, losses) + standard @ standard / 2, gradient * units

    options = {"ftol": 0.0, "gtol": 1e-6, "maxiter": 300}
    best = minimize(objective, 0 * units, jac=True, method="L-BFGS-B", options=options)
    slopes, offsets = lines(best.x)
    return slopes, offsets - slopes * middle
