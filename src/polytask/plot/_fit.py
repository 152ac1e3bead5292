"""Curves of one fit."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from polytask._charts import linear
from polytask._charts.chart import COLORS, GREY, INK, Axis
from polytask._charts.weights import attribute
from polytask._estimators.protocol import final_estimator
from polytask._parameters import check_count
from polytask.plot._style import axes, draw, figure, set_axis


@figure
def convergence(model: Any, *, gap: bool = True, ax: Axes | None = None) -> Axes:
    """The objective and each of its terms by iteration, on a logarithmic scale.

    Parameters
    ----------
    model : fitted estimator, search or pipeline
        Its `history_` is drawn. An objective that goes below 0 gets a linear scale.
    gap : bool, default=True
        Also draw the duality gap, where the model has one.
    """
    curves = dict(attribute(model, "history_", "a polytask estimator"))
    iterations, ax = curves.pop("iteration"), axes(ax)
    if not gap:
        curves.pop("dual_gap", None)
    styles: dict[str, dict[str, Any]] = {
        "objective": {"color": INK, "linewidth": 2.4},
        "dual_gap": {"color": GREY, "linestyle": "--"},
    }
    terms = [name for name in curves if name not in styles]
    styles |= {name: {"color": COLORS[k % len(COLORS)]} for k, name in enumerate(terms)}
    is_signed = bool((curves["objective"] < 0).any())  # As a deviance may be.
    for name, values in curves.items():
        label = name.replace("dual_", "duality ").replace("_", " ")
        ax.plot(
            iterations,
            values if is_signed else np.where(values > 0, values, np.nan),
            label=label if is_signed or values[-1] > 0 else f"{label} (ends at 0)",
            marker="." if len(iterations) <= 40 else None,
            **styles[name],
        )
    if curves["objective"].any() and not is_signed:
        ax.set_yscale("log")
    set_axis(ax, "x", Axis("iteration", "count"))
    ax.set_ylabel("value")
    ax.legend(frameon=False, fontsize="small")
    return ax


@figure
def spectrum(model: Any, *, max_values: int = 40, ax: Axes | None = None) -> Axes:
    """The singular values of the coefficients; for cASO and ASO, with the shared ones marked.

    Parameters
    ----------
    model : fitted estimator, search or pipeline
        Any linear model.
    max_values : int, default=40
        How many of the largest to draw.
    """
    check_count("max_values", max_values)
    attribute(model, "coef_", "a linear model")
    return draw(linear.spectrum(final_estimator(model), max_values), ax)
