"""Heat maps of a fitted model."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from polytask._estimators.protocol import schema_of
from polytask._parameters import check_choice, check_count, check_flag, counted
from polytask._typing import Array
from polytask.plot._features import features_of
from polytask.plot._style import INK, axes, figure, literal, name_ticks, task_noun, view_name
from polytask.plot._weights import attribute, block_norms, similarities

_PARTS = {"total": "coef_", "shared": "shared_coef_", "outlier": "outlier_coef_"}
_LINEAR, _TWO_PARTS = "a linear model", "a model with shared and outlying parts, such as AGILE"
_NAMES_AN_INCH, _WIDEST = 8, 20.0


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
    features, schema = features_of(model, X), schema_of(model)
    effects = features.effects(coef)
    sizes, drawn = np.linalg.norm(effects, axis=0), np.zeros(coef.shape[1], dtype=bool)
    n_used = np.count_nonzero(sizes) or len(sizes)
    drawn[np.argsort(-sizes, kind="stable")[: min(max_features, n_used)]] = True
    views = {name: view[drawn[view]] for name, view in schema.views.items() if drawn[view].any()}
    columns = np.concatenate(list(views.values()))

    ax = axes(ax, min(max(len(columns) / _NAMES_AN_INCH / 0.75, 8.0), _WIDEST), 4.5, boxed=True)
    shown, unit = effects[features.tasks][:, columns], "coefficient" if X is None else "effect"
    room = max(int(_NAMES_AN_INCH * ax.bbox.width / ax.figure.dpi), 1)
    _heat_map(ax, np.ma.masked_equal(shown, 0), unit)
    name_ticks(ax.yaxis, schema.tasks[features.tasks])
    name_ticks(ax.xaxis, features.names[columns], at=_largest_apart(sizes[columns], room))
    label, in_use = "feature", np.count_nonzero(features.sizes(effects))
    if len(columns) < n_used:
        label = f"the {len(columns):,} largest of {counted(len(sizes), 'feature')}"
    elif 0 < in_use < features.n_columns:
        label = f"features in use ({in_use:,} of {features.n_columns:,})"
    ax.set(xlabel=label, ylabel=task_noun(schema))
    if len(schema.views) > 1:
        _mark_views(ax, views)
    return ax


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
    coef, schema = attribute(model, "outlier_coef_", _TWO_PARTS), schema_of(model)
    features = features_of(model, X)
    norms = block_norms(features.effects(coef)[features.tasks], schema.views).T
    ax = axes(ax, 8.0, 2.0 + 0.25 * min(len(norms), 30), boxed=True)
    _heat_map(ax, np.ma.masked_equal(norms, 0), "size of own part", signed=False)
    name_ticks(ax.xaxis, schema.tasks[features.tasks])
    name_ticks(ax.yaxis, [view_name(view) for view in schema.views])
    ax.set_xlabel(task_noun(schema))
    return ax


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
    coef, schema = attribute(model, "coef_", _LINEAR), schema_of(model)
    features, ax = features_of(model, X), axes(ax, 6.0, 5.0, boxed=True)
    found = similarities(features.effects(coef)[features.tasks], departures)
    names, noun = schema.tasks[features.tasks[found.tasks]], task_noun(schema)
    label = "similarity of departures from the mean" if found.of_departures else "similarity"
    _heat_map(ax, found.cosines, label, missing="lightgrey")
    ax.set_aspect("equal")
    name_ticks(ax.xaxis, names)
    name_ticks(ax.yaxis, names)
    some = f"{len(names):,} of {len(coef):,} tasks"
    ax.set(xlabel=noun if len(names) == len(coef) else some, ylabel=noun)
    return ax


def _largest_apart(sizes: Array, room: int) -> list[int]:
    """The positions to name: the largest first, and none too close to another."""
    gap, chosen = math.ceil(len(sizes) / room), list[int]()
    for position in np.argsort(-sizes, kind="stable").tolist():
        if all(abs(position - other) >= gap for other in chosen):
            chosen.append(position)
    return sorted(chosen)


def _heat_map(
    ax: Axes, values: Array, label: str, signed: bool = True, missing: str = "white"
) -> None:
    colors = colormaps["RdBu_r" if signed else "Oranges"].with_extremes(bad=missing)
    top = np.abs(np.nan_to_num(np.asarray(values))).max() or 1.0
    image = ax.imshow(values, colors, vmin=-top * signed, vmax=top, interpolation="nearest")
    ax.set_aspect("auto")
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
    top.set_xticks(
        ends - widths / 2, labels, rotation=90 if crowded else 0, fontsize="small", usetex=False
    )
    top.tick_params(length=0)
