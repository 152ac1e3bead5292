"""Heat maps of a fitted model."""

from typing import Any

from matplotlib.axes import Axes

from polytask._charts import linear
from polytask._charts.features import Features
from polytask._charts.weights import attribute, similarities
from polytask._estimators.protocol import schema_of
from polytask._parameters import check_choice, check_count, check_flag
from polytask.plot._style import draw, figure

_PARTS = {"total": "coef_", "shared": "shared_coef_", "outlier": "outlier_coef_"}
_LINEAR, _TWO_PARTS = "a linear model", "a model with shared and outlying parts, such as AGILE"


@figure
def coefficients(
    model: Any,
    X: Any = None,
    *,
    part: str = "total",
    max_features: int = 400,
    ax: Axes | None = None,
) -> Axes:
    """A task-by-feature map of the coefficients, with the views marked. Zeros are white.

    Features that are zero in every task are left out. Where not all names fit, the largest
    features are named.

    Parameters
    ----------
    model : fitted estimator, search or pipeline
        Any linear model.
    X : array, sparse matrix or frame, optional
        Rows as the model takes them. With them, each coefficient is multiplied by its feature's
        standard deviation, so that features in different units can be compared.
        Each level of a text column is then set against its other levels.
    part : {"total", "shared", "outlier"}, default="total"
        Whether to draw `coef_` or, for a model with two parts, `shared_coef_` or `outlier_coef_`.
    max_features : int, default=400
        Of more features than this, only those with the largest coefficients are drawn.
    """
    check_choice("part", part, _PARTS)
    check_count("max_features", max_features)
    coef = attribute(model, _PARTS[part], _LINEAR if part == "total" else _TWO_PARTS)
    features, unit = Features(model, X), "coefficient" if X is None else "effect"
    effects = features.effects(coef)
    return draw(linear.coefficients(schema_of(model), features, effects, unit, max_features), ax)


@figure
def outliers(model: Any, X: Any = None, *, ax: Axes | None = None) -> Axes:
    """A map of the size of each task's own coefficients in each view. Zero blocks are white.

    Parameters
    ----------
    model : fitted estimator, search or pipeline
        AGILE, or a model whose penalty has a shared and an outlying part.
    X : array, sparse matrix or frame, optional
        As for `coefficients`.
    """
    coef = attribute(model, "outlier_coef_", _TWO_PARTS)
    return draw(linear.outliers(schema_of(model), Features(model, X), coef), ax)


@figure
def task_similarity(
    model: Any, X: Any = None, *, departures: bool | None = None, ax: Axes | None = None
) -> Axes:
    """The cosine between each two tasks' coefficients, with like tasks side by side.

    A task with nothing to compare is grey. Of more than 300 tasks, an evenly spaced 300 are drawn.

    Parameters
    ----------
    model : fitted estimator, search or pipeline
        Any linear model.
    X : array, sparse matrix or frame, optional
        As for `coefficients`.
    departures : bool, optional
        Whether to compare each task's departure from the tasks' mean. By default this is done
        where the median cosine is above 0.5, since the mean would then hide the differences.
    """
    if departures is not None:
        check_flag("departures", departures)
    coef, features = attribute(model, "coef_", _LINEAR), Features(model, X)
    found = similarities(features.effects(coef), departures)
    return draw(linear.task_similarity(schema_of(model), features, found), ax)
