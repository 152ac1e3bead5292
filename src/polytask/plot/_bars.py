"""Shares as bars: of the views in a model's scores, and of the fits that kept each feature."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from polytask._charts.chart import COLORS, INK, Axis, rows
from polytask._charts.weights import attribute
from polytask._charts.words import view_name
from polytask._estimators.protocol import final_estimator
from polytask._parameters import check_count
from polytask.plot._style import axes, figure, legend_above, set_axis

MOST_VIEWS = 30


@figure
def view_importance(model: Any, *, ax: Axes | None = None) -> Axes:
    """Each view's share of the variance of the model's scores, for the 30 largest.

    Parameters
    ----------
    model : fitted ViewRidge model, or a search or pipeline around one
        Its `view_importance_` is drawn.
    """
    shares = attribute(model, "view_importance_", "a ViewRidge model")
    views = sorted(shares, key=lambda view: -shares[view])[:MOST_VIEWS]
    ax, values = axes(ax, 6.4, 1.0 + 0.3 * len(views)), [shares[view] for view in views]
    bars = ax.barh(range(len(views)), values, 0.65, color=COLORS[0])
    ax.bar_label(bars, [f"{value:.0%}" for value in values], padding=3, fontsize="small")
    some = f" (the largest {len(views)} of {len(shares):,} views)" * (len(views) < len(shares))
    _finish(ax, [view_name(view) for view in views], f"share of the scores' variance{some}")
    return ax


@figure
def selection_frequencies(
    selection: Any, *, max_features: int = 30, ax: Axes | None = None
) -> Axes:
    """How often stability selection kept each feature, with the threshold for selecting it.

    With two to six views, each has a colour. Bars that miss the threshold are pale.

    Parameters
    ----------
    selection : fitted `StabilitySelection`
        Its `frequencies_` are drawn. Features that no half of the rows kept are left out.
    max_features : int, default=30
        How many of the most frequent features to draw.
    """
    check_count("max_features", max_features)
    frequencies = attribute(selection, "frequencies_", "a fitted StabilitySelection")
    selection, kept = final_estimator(selection), max(int(np.count_nonzero(frequencies)), 1)
    drawn = np.argsort(-frequencies, kind="stable")[: min(max_features, kept)]
    ax, views = axes(ax, 6.4, 1.3 + 0.2 * len(drawn)), selection.views_
    has_colors, colors = 1 < len(views) <= len(COLORS), np.full(len(frequencies), COLORS[0])
    handles: list[Any] = [ax.axvline(selection.threshold, color=INK, linewidth=0.8, linestyle="--")]
    labels = ["threshold"]
    for color, (view, positions) in zip(COLORS, views.items() if has_colors else (), strict=False):
        colors[positions] = color
        handles.append(Patch(color=color))
        labels.append(view_name(view))
    bars = ax.barh(range(len(drawn)), frequencies[drawn], 0.7, color=colors[drawn])
    for bar, is_selected in zip(bars, selection.selected_features_[drawn], strict=True):
        bar.set_alpha(1.0 if is_selected else 0.4)
    legend_above(ax, handles, labels)
    some = f" (the first {len(drawn)} of {kept:,} features)" * (len(drawn) < kept)
    _finish(ax, selection.feature_names_[drawn], f"share of the fits that kept it{some}")
    return ax


def _finish(ax: Axes, names: Any, label: str) -> None:
    set_axis(ax, "x", Axis(label, "percent", (0, 1.06)))
    set_axis(ax, "y", rows(names))
