"""Heat maps of a fitted model."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from polytask._parameters import check_choice, check_count
from polytask._typing import Array
from polytask.plot._style import INK, axes, literal, name_ticks, view_name
from polytask.plot._weights import attribute, block_norms, feature_scale, layers, similarities

_PARTS = {"total": "coef_", "shared": "shared_coef_", "outlier": "outlier_coef_"}
_LINEAR, _TWO_PARTS = "a linear model", "a model with shared and outlying parts, such as AGILE"
_MOST_NAMED_FEATURES = 45


def coefficients(
    model: Any,
    X: Any = None,
    *,
    part: str = "total",
    max_features: int = 400,
    ax: Axes | None = None,
) -> Axes:
    """A task-by-feature map of the coefficients, with the views marked. Zeros are white.

    Parameters
    ----------
    model : fitted estimator, search or pipeline
    X : optional
        Rows as the model takes them. With them, each coefficient is multiplied by its feature's
        standard deviation, so that features in different units can be compared.
    part : {"total", "shared", "outlier"}
        `coef_`, or AGILE's `shared_coef_` (W) or `outlier_coef_` (H).
    max_features : int
        Of more features than this, only those with the largest coefficients are drawn.
    ax : matplotlib Axes, optional
    """
    check_choice("part", part, _PARTS)
    check_count("max_features", max_features)
    coef = attribute(model, _PARTS[part], _LINEAR if part == "total" else _TWO_PARTS)
    coef, estimator = coef * feature_scale(model, X), layers(model)[-1]
    drawn = np.zeros(coef.shape[1], dtype=bool)
    drawn[np.argsort(-np.linalg.norm(coef, axis=0), kind="stable")[:max_features]] = True
    views = {
        name: view[drawn[view]] for name, view in estimator.views_.items() if drawn[view].any()
    }
    columns = np.concatenate(list(views.values()))

    ax, shown = axes(ax, 8.0, 4.5), coef[:, columns]
    unit = "coefficient" if X is None else "effect of one standard deviation"
    _signed_map(ax, np.ma.masked_equal(shown, 0), np.abs(shown).max() or 1.0, unit, "white")
    name_ticks(ax.yaxis, estimator.tasks_)
    if len(columns) <= _MOST_NAMED_FEATURES:
        name_ticks(ax.xaxis, estimator.feature_names_[columns], _MOST_NAMED_FEATURES)
    else:
        ax.set_xticks([])
    some = f"the {len(columns):,} largest of {len(drawn):,} features"
    ax.set(xlabel="feature" if drawn.all() else some, ylabel="task")
    if len(estimator.views_) > 1:
        _mark_views(ax, views)
    return ax


def outliers(model: Any, X: Any = None, *, ax: Axes | None = None) -> Axes:
    """A map of the size of each task's own coefficients in each view. Zero blocks are white.

    The parameters are as for `coefficients`.
    """
    coef = attribute(model, "outlier_coef_", _TWO_PARTS) * feature_scale(model, X)
    estimator = layers(model)[-1]
    norms = block_norms(coef, estimator.views_).T
    ax = axes(ax, 8.0, 2.0 + 0.25 * min(len(norms), 30))
    image = ax.imshow(
        np.ma.masked_equal(norms, 0),
        cmap=colormaps["Oranges"].with_extremes(bad="white"),
        vmin=0,
        vmax=norms.max() or 1.0,
        aspect="auto",
        interpolation="nearest",
    )
    ax.figure.colorbar(image, ax=ax, label="size of own part")
    name_ticks(ax.xaxis, estimator.tasks_)
    name_ticks(ax.yaxis, [view_name(view) for view in estimator.views_])
    ax.set_xlabel("task")
    return ax


def task_similarity(model: Any, X: Any = None, *, ax: Axes | None = None) -> Axes:
    """The cosine between each two tasks' coefficients, with like tasks side by side.

    A task whose coefficients are all zero is grey. Of more than 300 tasks, an evenly spaced 300
    are drawn. The parameters are as for `coefficients`.
    """
    coef = attribute(model, "coef_", _LINEAR) * feature_scale(model, X)
    order, cosines = similarities(coef)
    ax, names = axes(ax, 6.0, 5.0), layers(model)[-1].tasks_[order]
    _signed_map(ax, cosines, 1.0, "cosine similarity", "lightgrey")
    ax.set_aspect("equal")
    name_ticks(ax.xaxis, names)
    name_ticks(ax.yaxis, names)
    some = f"{len(order):,} of {len(coef):,} tasks"
    ax.set(xlabel="task" if len(order) == len(coef) else some, ylabel="task")
    return ax


def _signed_map(ax: Axes, values: Array, limit: float, label: str, missing: str) -> None:
    colors = colormaps["RdBu_r"].with_extremes(bad=missing)
    image = ax.imshow(
        values, cmap=colors, vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest"
    )
    ax.figure.colorbar(image, ax=ax, label=label)


def _mark_views(ax: Axes, views: dict[Any, Array]) -> None:
    widths = np.array([len(view) for view in views.values()])
    ends = np.cumsum(widths) - 0.5
    for end in ends[:-1]:
        ax.axvline(end, color=INK, linewidth=0.8)
    labels = [literal(view_name(view), 16) for view in views]
    # About 90 letters fit along the top; a name wider than its view would run into the next.
    crowded = any(len(s) > 90 * w / widths.sum() for s, w in zip(labels, widths, strict=True))
    top = ax.secondary_xaxis("top")
    top.set_xticks(ends - widths / 2, labels, rotation=90 if crowded else 0, fontsize="small")
    top.tick_params(length=0)
