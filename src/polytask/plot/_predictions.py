"""Predictions set against what happened."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import is_classifier

from polytask._charts import predictions
from polytask._charts.chart import COLORS, GREY, INK, evenly, rows
from polytask._data.labels import read_targets
from polytask._errors import InputError
from polytask._estimators.protocol import final_estimator, layers, schema_of
from polytask._parameters import check_count, counted
from polytask._typing import Array
from polytask.metrics._outcome import from_model, reports_negative
from polytask.plot._style import axes, draw, figure, legend_above, set_axis

_MOST_STRIP_POINTS, MOST_STRIPS = 150, 20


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
    return draw(
        predictions.calibration(predictions.pairs_of(outcome), is_classifier(model), n_bins), ax
    )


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
    strips = [[own[kept] for own, kept in zip(scores.T, side, strict=True)] for side in sides]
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
    set_axis(ax, "y", rows(names))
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
