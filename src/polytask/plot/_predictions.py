"""Predictions set against what happened."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtri
from sklearn.base import is_classifier

from polytask._data.labels import read_targets
from polytask._errors import InputError
from polytask._estimators.protocol import final_estimator, layers, schema_of
from polytask._parameters import check_count, counted
from polytask._typing import Array
from polytask.metrics._outcome import Outcome, from_model, reports_negative
from polytask.plot._style import COLORS, GREY, INK, axes, evenly, figure, legend_above, name_rows

_Z = float(ndtri(0.975))
_MOST_POINTS, _MOST_STRIP_POINTS, MOST_STRIPS = 400, 150, 20
_LEAST_BIN, _LEAST_POSITIVES, _RARE = 20, 15, 0.25


class Pairs(NamedTuple):
    """One entry for each known label. For classes: a probability, and 0 or 1."""

    predicted: Array
    observed: Array
    weight: Array
    unit: str = ""


@figure
def calibration(model: Any, X: Any, y: Any, *, n_bins: int = 10, ax: Axes | None = None) -> Axes:
    """The mean outcome against the mean prediction, in groups of rows with like predictions.

    The groups of a well calibrated model lie on the diagonal. Bars are 95% intervals. All tasks
    and classes are pooled, and the columns of a wide numeric y are standardised first.

    Parameters
    ----------
    model : fitted regressor, or classifier with `predict_proba`
        An estimator, a search or a pipeline.
    X : array, sparse matrix or frame
        Rows that the model was not fitted to. Its training rows would flatter it.
    y : array or frame
        Their targets. Unknown ones are left out.
    n_bins : int, default=10
        The most groups. There are fewer where rows, or positive rows, are few.
    """
    check_count("n_bins", n_bins)
    outcome = from_model(model, X, y, None)
    if is_classifier(model) and outcome.probabilities is None:
        raise InputError(
            f"{type(final_estimator(model)).__name__} has no probabilities. Leave a strength at "
            'None, so that it is calibrated, or use `loss="logistic"`.'
        )
    return draw_calibration(pairs_of(outcome), is_classifier(model), n_bins, ax=ax)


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


def draw_residuals(pairs: Pairs, counts: bool, *, ax: Axes) -> None:
    predicted, residuals, ax = pairs.predicted, pairs.observed - pairs.predicted, axes(ax)
    if counts:
        residuals = residuals / np.sqrt(predicted.clip(1e-12))
    some = evenly(np.argsort(predicted), _MOST_POINTS)
    ax.plot(predicted[some], residuals[some], ".", color=GREY, ms=3, alpha=0.6)
    x, *ends = _bins(pairs._replace(observed=predicted + residuals), False, 10)
    ax.vlines(x, ends[1] - x, ends[2] - x, COLORS[0], linewidth=1.2, zorder=3)
    ax.plot(x, ends[0] - x, "o", color=COLORS[0], ms=4.5, zorder=3)
    ax.axhline(0, color=INK, linewidth=0.8)
    label = "Pearson residual" if counts else f"observed − predicted{pairs.unit}"
    ax.set(xlabel=f"predicted{pairs.unit}", ylabel=label)


def draw_quantiles(pairs: Pairs, *, ax: Axes) -> None:
    residuals, ax = np.sort(pairs.observed - pairs.predicted), axes(ax)
    ranks = evenly(np.arange(len(residuals)), _MOST_POINTS)
    normal = ndtri((ranks + 0.5) / len(residuals))
    low, high = np.quantile(residuals, [0.25, 0.75])
    ax.plot(normal, residuals[ranks], ".", color=COLORS[0], ms=3)
    ax.axline((0, (low + high) / 2), slope=(high - low) / 1.349, color=INK, linewidth=0.8)
    ax.set(xlabel="quantile of the normal distribution", ylabel=f"residual{pairs.unit}")


def draw_calibration(pairs: Pairs, classify: bool, n_bins: int = 10, *, ax: Axes | None) -> Axes:
    ax, (predicted, observed, _, unit) = axes(ax, 4.8, 4.6), pairs
    if not classify:
        some = evenly(np.argsort(predicted), _MOST_POINTS)
        ax.plot(predicted[some], observed[some], ".", color=GREY, ms=3, alpha=0.5, label="rows")
    x, y, low, high = _bins(pairs, classify, n_bins)
    ax.vlines(x, low, high, COLORS[0], linewidth=1.2, zorder=3)
    ax.plot(x, y, "o", color=COLORS[0], ms=4.5, zorder=3, label="groups of rows")
    ends = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.plot(ends, ends, "--", color=INK, linewidth=0.8, label="perfect")
    ax.set(xlim=ends, ylim=ends, xlabel=f"predicted{unit}", ylabel=f"observed{unit}")
    if classify:
        ax.set(xlabel="predicted probability", ylabel="how often it happened")
        for axis in ax.xaxis, ax.yaxis:
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
            axis.set_major_formatter(lambda share, _: f"{100 * share:zg}%")
    legend_above(ax)
    return ax


def _bins(pairs: Pairs, classify: bool, most: int) -> tuple[Array, ...]:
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


@figure
def scores_by_class(model: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Each training row's score when it was left out of the fit, by its true class.

    With two classes, a strip holds the rows of one class. Otherwise it sets the rows of one class
    or label against the others, for at most 20. A multi-class score is the class's lead over its
    strongest rival, so that a row is given to the class where its score is above 0.

    Parameters
    ----------
    model : fitted classifier, search or pipeline
        It needs `loo_scores_` or `oof_scores_`, which a fit with all strengths given lacks.
    y : array or frame
        The labels that the model was fitted to.
    """
    if not is_classifier(model):
        raise InputError("scores_by_class needs a classifier.")
    scores, truth = left_out_scores(model, y)
    schema, known = schema_of(model), ~np.isnan(scores + truth)
    if schema.coding.classes is not None and scores.shape[1] > 1:
        second, best = np.sort(scores, axis=1)[:, -2:].T
        scores = scores - np.where(scores == best[:, None], second[:, None], best[:, None])
    sides = [(known & (sign * truth > 0)).T for sign in (-1, 1)]
    strips = [[own[rows] for own, rows in zip(scores.T, side, strict=True)] for side in sides]
    is_binary = schema.coding.pairs is not None and not schema.coding.wide
    names = schema.coding.pairs[0] if is_binary else schema.targets[:MOST_STRIPS]  # type: ignore[index]
    ax, random = axes(ax, 7.0, 1.5 + 0.45 * len(names)), np.random.default_rng(0)
    noun = "label" if schema.coding.wide else "class"
    for side, color, label in (0, GREY, "other rows"), (1, COLORS[1], f"rows with this {noun}"):
        drawn = [evenly(np.sort(own), _MOST_STRIP_POINTS) for own in strips[side][:MOST_STRIPS]]
        places = np.repeat(np.arange(len(drawn)), [len(own) for own in drawn])
        offset, width = (side, 0.25) if is_binary else (0.2 - 0.4 * side, 0.14)
        places = places + offset + random.uniform(-width, width, len(places))
        style: dict[str, Any] = {"ms": 3.5, "mew": 0, "alpha": 0.7, "label": label}
        ax.plot(np.concatenate(drawn), places, "o", color=color, **style)
    ax.axvline(0, color=INK, linewidth=0.8)
    name_rows(ax, names)
    some = f" (the first {len(names)} of {scores.shape[1]:,})" * (len(names) < scores.shape[1])
    ax.set_xlabel("score when the row is left out")
    ax.set_ylabel("true class" if is_binary else noun + some)
    if not is_binary:
        legend_above(ax)
    return ax


def left_out_scores(model: Any, y: Any) -> tuple[Array, Array]:
    """n x k scores for the positive class, and targets (±1 for classes). Both may hold NaN."""
    schema, estimator = schema_of(model), final_estimator(model)
    scores = getattr(estimator, "loo_scores_", getattr(estimator, "oof_scores_", None))
    flipped = reports_negative(estimator, schema.coding)
    if scores is None:  # A search's speak for the positive class.
        found = (layer.oof_scores_ for layer in layers(model) if hasattr(layer, "oof_scores_"))
        scores, flipped = next(found, None), False
    if scores is None:
        raise InputError(
            f"{type(estimator).__name__} has no scores of rows that were left out. This figure "
            "needs a model that has chosen a strength on rows in memory, or a ViewRidge model. "
            "One from a file must have been saved with `keep_data=True`."
        )
    scores = np.where(flipped, -1, 1) * scores.reshape(len(scores), -1)
    targets = read_targets(y)
    targets = targets.in_order_of(schema.targets) if schema.coding.wide else targets
    shape = len(scores), scores.shape[1] if schema.coding.wide else 1
    if targets.values.shape != shape:
        raise InputError(
            f"y must be the targets that the model was fitted to, with {counted(shape[0], 'row')} "
            f"and {counted(shape[1], 'column')}; its shape is {targets.values.shape}."
        )
    return scores, schema.coding.encode(targets)
