"""Noise as it comes: heavy tails, and a variance that differs by task or moves with the mean.

All of it is learnt from leave-one-out residuals, and each part only on clear evidence, so that
well-behaved data gets the plain model. Outliers are winsorised, and what they lose is spread over
all rows, as in robust credibility theory. So the fit still estimates the mean. A long tail that
belongs to y, as that of costs does, is kept whole, because features can act on it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaln, gammaln, ndtr, ndtri, stdtr, stdtrit

from polytask._latent.sample import LabeledRows
from polytask._state import FEWEST_ROWS, record
from polytask._typing import Array

# No residual within this many standard deviations is winsorised, and at most √n of the others.
_THRESHOLD = 3.5
_GROSS = 2.0
# A tail is y's own if its residuals beyond either size outnumber the other side's by so many
# standard errors. The far ones must be over 16, since a few errors can well fall on one side.
_TAIL_SIZES, _TAIL_LEADS = np.array([[2.0], [_THRESHOLD]]), np.array([3.0, 4.0])
# It is long if clipping would take this share of the variance. Otherwise weights are worth more.
_LONG = 0.1
# How often Gaussian noise may pass for heavy tails, and the like in deviance for the other parts.
_CHANCE, _EVIDENCE = 0.01, 11.0
# The log variance follows the mean within two of its standard deviations, at one of these slopes.
_REACH, _SLOPES = 2.0, np.linspace(-1.5, 1.5, 61)
_FREEDOMS = 2.0 ** np.arange(1, 9, 0.5)
# No row counts as if its variance were below this share of the median: tied values have none.
_FLOOR = 0.2
_SETTLED = 0.005  # A share of each row's standard deviation.
_SCORES = np.linspace(-3, 3, 13)


@record(
    "HierarchicalNoise",
    *("variances", "freedom", "trend", "limit", "shift", "scores", "quantiles", "scale", "floor"),
)
@dataclass(frozen=True, eq=False)
class Noise:
    """Variances are multiples of `scale`², which is the mean of those that weight the rows."""

    variances: Array  # For each task, and last for an unseen one.
    freedom: Array  # Likewise: the degrees of freedom of that estimate.
    trend: tuple[float, float, float]  # The centre and spread of the means, and the slope.
    limit: float  # In standard deviations: where residuals are winsorised,
    shift: float  # and what each row gets back.
    scores: Array  # Quantiles of Student's t,
    quantiles: Array  # and those of the standardised residuals.
    scale: float
    floor: float  # The least variance by which a row is weighted.

    def variance(self, tasks: Array, means: Array) -> Array:
        centre, spread, slope = self.trend
        return self.variances[tasks] * np.exp(slope * _standardized(means, centre, spread))

    def quantile(self, scores: Array) -> Array:
        """Beyond the residuals' range, the tails go on as Student's do, or in proportion."""
        inside = scores.clip(self.scores[0], self.scores[-1])
        found = np.interp(inside, self.scores, self.quantiles)
        slope = np.maximum(np.abs(found), np.abs(inside)) / np.abs(inside).clip(1e-9)
        return found + (scores - inside) * slope

    def for_tasks(self, places: Array, n_tasks: int) -> "Noise":
        """With the present tasks at these places, and the others as unseen ones."""
        old = np.full(n_tasks + 1, -1)
        old[places] = np.arange(len(places))
        return replace(self, variances=self.variances[old], freedom=self.freedom[old])


class Residuals:
    """Of a fit to `working`, which stands in for y. The arrays are flat."""

    def __init__(self, rows: LabeledRows, working: Array, fitted: Array, leverage: Array) -> None:
        def flat(by_row: Array) -> Array:
            return np.repeat(by_row, rows.y.shape[1])

        self.rows, self.tasks, self.counts = rows, rows.tasks.ravel(), flat(rows.counts)
        self.y, working, fitted = rows.y.ravel(), working.ravel(), fitted.ravel()
        left = 1 - flat(leverage)
        self.freedom, self.weights = self.counts * left, flat(rows.weights)
        self.misfit = working - fitted
        self.left = np.maximum(left, 1e-6)
        self.means = working - self.misfit / self.left  # Each without its own row.
        # A held-out residual times this has the variance of the noise.
        self.factor = np.sqrt(self.weights * self.left)
        self.studentized = (self.y - self.means) * self.factor


def learn_noise(found: Residuals) -> tuple[Noise | None, Array, Array]:
    """The noise unless it is plain, the y to fit, and each row's variance over the mean one."""
    rows, tasks, counts, u = found.rows, found.tasks, found.counts, found.studentized
    n, n_tasks, shape = counts.sum(), rows.all_levels[0], rows.y.shape
    freedom, plain = np.bincount(tasks, found.freedom, n_tasks), (None, rows.y, np.ones(shape))
    information = counts * found.left
    pooled = information @ u**2 / information.sum()
    if freedom.sum() < 10 or pooled < 1e-9 * np.var(found.y) or pooled == 0:
        return plain
    rounding = 1e-30 * pooled  # Beside one outlier, all other rows may be fitted exactly.
    centre = np.average(found.means, weights=counts)
    spread = np.sqrt(np.average((found.means - centre) ** 2, weights=counts))
    # Means that hardly vary show little but the row that each leaves out.
    has_trend = spread**2 > 0.05 * pooled and not rows.from_sums
    position = _standardized(found.means, centre, spread or 1.0)
    if not rows.from_sums:  # Outliers would hide each other in their own variance.
        usual = _quantile(u**2, 0.8, counts) / ndtri(0.9) ** 2
        pooled = np.clip(usual, 1e-12 * pooled, pooled)
    by_task, held_out = np.full(n_tasks + 1, pooled), np.full(len(u), pooled)
    trend = np.ones(len(u))
    untied = counts @ (found.y != _quantile(found.y, 0.5, counts))
    most = np.sqrt(untied)
    # No single row may move the mean by more than about its standard error.
    reach = max(most / _THRESHOLD, 1.0)
    prior, slope, limit, efficiency = np.inf, 0.0, np.inf, 1.0
    deviations = np.sqrt(held_out)
    for step in range(6):
        squares = u**2
        if not rows.from_sums:
            limit = _limit(
                np.abs(u) / deviations, counts, efficiency * (prior + freedom)[tasks], most
            )
            squares = (
                deviations * _influence(u / deviations, limit, limit * reach)
            ) ** 2 + rounding
            # Box's correction: with heavy tails, a square says less about the variance.
            relative = squares / (by_task[tasks] * trend)
            kurtosis = information @ relative**2 * information.sum() / (information @ relative) ** 2
            efficiency = min(2 / max(kurtosis - 1, 1e-9), 1.0)
        if has_trend:
            slope = _slope(squares / held_out, position, efficiency * information)
            trend = np.exp(slope * position)
        squares *= information / trend
        sums = np.bincount(tasks, squares, n_tasks)
        prior, typical = moderation(efficiency * sums, efficiency * freedom)
        by_task, held_out = np.full(n_tasks + 1, typical), np.full(len(u), typical)
        if np.isfinite(prior):
            prior /= efficiency
            total, weight = prior * typical + sums, prior + freedom
            by_task[:-1] = total / weight
            held_out = (total[tasks] - squares / counts.clip(1)).clip(prior * typical) / (
                weight[tasks] - information / counts.clip(1)
            ).clip(prior)
        elif np.isinf(limit) and not slope:
            return plain
        before, deviations = deviations, np.sqrt(held_out * trend)
        if step and (np.abs(deviations - before) < _SETTLED * before).all():
            break
    variances, z = by_task[tasks] * trend, u / deviations
    # Where most rows tie, as at a cost of 0, the others are the signal and no outliers.
    keeps_tail = np.isfinite(limit) and (untied < n / 2 or _has_own_tail(z, counts))
    # Such a tail raises a variance along with the mean, so weights would count it too little.
    floor = float(variances.max() if keeps_tail else _FLOOR * _quantile(variances, 0.5, counts))
    variances = np.maximum(variances, floor)
    mean = float(np.average(variances, weights=counts))
    freedom = efficiency * (prior + np.append(freedom, 0.0))
    y, shift, scores, quantiles = found.y, 0.0, _SCORES, _SCORES
    if np.isfinite(limit):
        tamed = _influence(z, limit * reach, limit * reach)
        if keeps_tail:  # Rows that are weighted alike are also capped alike.
            tamed, deviations = tamed * deviations / np.sqrt(mean), np.sqrt(mean)
        total = counts @ tamed**2
        cap = max(limit * reach, np.sqrt(total))
        # With many rows a parameter, winsorising gains little and biases effects, so it recedes.
        receded = np.sqrt(total / max(n - information.sum(), 1.0)) / 2
        limit = float(np.clip(receded, limit, cap))
        if keeps_tail:  # Its largest value often outweighs all the rest, so it gets more room.
            limit = cap = float(_GROSS * cap)
        winsorized, capped = (
            y + (deviations * _influence(u / deviations, bound, cap) - u) / found.factor
            for bound in (limit, cap)
        )
        weights = counts * found.weights
        shift = weights @ (capped - winsorized + found.misfit) / (weights @ np.sqrt(variances))
        y = winsorized + shift * np.sqrt(variances)
        shares = ndtr(_SCORES[np.abs(_SCORES) <= max(ndtri(1 - FEWEST_ROWS / n), 1.0)])
        scores = stdtrit(np.median(freedom[tasks]), shares)
        quantiles = _quantile(z, shares, counts).round(2)  # Each is some row's residual.
    trends = float(centre), float(spread or 1.0), float(slope)
    by_task, floor = by_task / mean, floor / mean
    noise = Noise(by_task, freedom, trends, limit, shift, scores, quantiles, np.sqrt(mean), floor)
    return noise, y.reshape(shape), (variances / mean).reshape(shape)


def moderation(squares: Array, freedom: Array) -> tuple[float, float]:
    """The degrees of freedom and scale of the inverse gamma prior that fits the tasks' variances.

    This is limma's empirical Bayes. Without evidence that they differ, the first is infinite.
    """
    pooled, seen = squares.sum() / freedom.sum(), freedom > 1e-6
    squares, freedom = squares[seen] / pooled, freedom[seen]
    best = np.inf, pooled
    # Cochran's statistic spares most fits the search.
    if len(freedom) < 2 or np.sum(((squares - freedom) ** 2 - 2 * freedom) / (2 + freedom)) < 0:
        return best
    least = squares.sum() + np.sum(freedom * np.log(2) + 2 * gammaln(freedom / 2)) - _EVIDENCE
    scale, last = 1.0, np.inf
    for prior in _FREEDOMS[::-1]:
        for _ in range(10):
            before = scale
            scale = max(len(squares) / ((prior + freedom) @ (1 / (prior * scale + squares))), 1e-12)
            if abs(scale - before) < 1e-3 * scale:
                break
        deviance = (prior + freedom) @ np.log1p(squares / (prior * scale))
        deviance += freedom.sum() * np.log(prior * scale) + 2 * betaln(prior / 2, freedom / 2).sum()
        if deviance > last:
            break
        last = deviance
        if deviance < least:
            least, best = deviance, (float(prior), scale * pooled)
    return best


def _limit(sizes: Array, counts: Array, freedom: Array, most: float) -> float:
    """Where to winsorise standardised residuals: nowhere, if the largest could be chance."""
    n, at = counts.sum(), sizes.argmax()
    if 2 * n * stdtr(min(freedom[at], n), -sizes[at]) > _CHANCE:
        return np.inf
    large = np.flatnonzero(sizes > _THRESHOLD)
    large = large[np.argsort(-sizes[large])]
    return float(sizes[large][np.cumsum(counts[large]) > most].max(initial=_THRESHOLD))


def _has_own_tail(residuals: Array, counts: Array) -> bool:
    """A sign test of the large residuals, and of the moderate ones too, which few rows need.

    Only the largest one's side can pass, since an outlier pushes its neighbours to the other.
    """
    sizes = np.abs(residuals)
    if counts @ sizes.clip(max=_THRESHOLD) ** 2 > (1 - _LONG) * counts @ sizes**2:
        return False
    tails = counts * (sizes > _TAIL_SIZES)
    leads = tails @ np.sign(residuals * residuals[sizes.argmax()])
    return bool((leads > _TAIL_LEADS * np.sqrt(tails.sum(axis=1))).any())


def _influence(residuals: Array, limit: float, cap: float) -> Array:
    """Winsorised at `limit`. One far beyond `cap` is an error, and counts the less the further."""
    if np.isinf(limit):
        return residuals
    return residuals.clip(-limit, limit) / np.maximum(np.abs(residuals) / (_GROSS * cap), 1.0)


def _slope(squares: Array, position: Array, information: Array) -> float:
    """Of the log variance on the position, by a gamma regression on binned positions."""
    bins, grid = np.rint((position + _REACH) * 10).astype(int), np.arange(41) / 10 - _REACH
    sums, total = np.bincount(bins, information * squares, 41), information.sum()
    deviances = total * np.log(np.exp(-np.outer(_SLOPES, grid)) @ sums)
    deviances += _SLOPES * (information @ grid[bins])
    gain = deviances[len(_SLOPES) // 2] - deviances.min()
    return float(_SLOPES[deviances.argmin()]) if gain > _EVIDENCE else 0.0


def _quantile(values: Array, shares: Array | float, counts: Array) -> Array:
    """Without weights, NumPy needs no sort."""
    weights = None if (counts == 1).all() else counts
    return np.quantile(values, shares, weights=weights, method="inverted_cdf")


def _standardized(means: Array, centre: float, spread: float) -> Array:
    return np.clip((means - centre) / spread, -_REACH, _REACH)
