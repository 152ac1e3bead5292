"""Log odds from ridge scores: a slope and an offset for each task, fitted on left-out scores.

It is logistic regression, or multinomial for one target with several classes. A few dozen rows
cannot fix two numbers a task, so both are drawn towards what discriminant analysis gives for normal
scores, and the slopes towards each other. Slopes stay positive, which keeps the order of the rows.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logit

from polytask._typing import Array

# Prior standard deviations: of the log of a factor in all slopes, of one in a task's slope, and of
# a task's offset.
_COMMON_SPREAD, _SLOPE_SPREAD, _OFFSET_SPREAD = 1.0, 0.5, 1.0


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

    def by_row(values: Array) -> Array:
        by_group = values.reshape(len(starts) - 1, -1)
        return by_group if len(by_group) == 1 else np.repeat(by_group, np.diff(starts), axis=0)

    def sums(values: Array) -> Array:
        return np.add.reduceat(values, starts[:-1]).ravel()

    def means(values: Array, weights: Array) -> Array:
        return sums(weights * values) / np.maximum(sums(weights), 1e-300)

    positive, total = y > 0, sums(weights)
    prevalence, level = means(positive, class_weights), centered * means(y, weights)
    usable = np.isfinite(scores).all(axis=1, keepdims=True) if exclusive else np.isfinite(scores)
    scores, copies = np.where(usable, scores, 0.0), np.minimum(weights, 1.0)
    weights, class_weights = weights * usable, class_weights * usable

    # Even a perfect fit leaves some doubt.
    squares = np.maximum(sums(weights * (y - scores) ** 2), 0.05 * total * (1 - level**2))
    own_noise = y.shape[1] > 1 and not exclusive
    slope = (
        2 * total / squares if own_noise else np.full(len(total), 2 * total.sum() / squares.sum())
    )
    middle = offset = np.zeros(len(total))
    if centered:
        # Leaving a row out moves the intercept against its label, which new rows will not see.
        scores = scores + copies * (y - by_row(level)) / np.maximum(by_row(total) - copies, 1.0)
        middle = (means(scores, weights * positive) + means(scores, weights * ~positive)) / 2
        offset = np.log(prevalence) if exclusive else logit(prevalence)
    if exclusive:
        slope = slope / 2  # The odds of two classes are a difference of two scores.
    scores = scores - by_row(middle)

    # As if one more row of no known class had been seen, so that no probability is certain.
    doubt = by_row(1 / (total + 1))
    targets = (1 - doubt) * positive + doubt * by_row(prevalence)
    spreads = np.repeat(
        [_COMMON_SPREAD, _SLOPE_SPREAD, centered * _OFFSET_SPREAD], [1, len(total), len(total)]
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
