"""One feature of a hierarchical model: its effect task by task, or its curve."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from polytask._errors import InputError
from polytask._estimators.protocol import final_estimator
from polytask._parameters import listed
from polytask.plot._intervals import (
    HIERARCHICAL,
    draw_intervals,
    ratio_name,
    separate_targets,
    target_position,
)
from polytask.plot._style import COLORS, GREY, axes, evenly, figure, literal, name_rows
from polytask.plot._weights import attribute

_MOST_TASKS = 40


@figure
def forest(
    model: Any,
    feature: str,
    *,
    level: float = 0.95,
    reference: Any = None,
    tasks: Any = None,
    task: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """One effect in each task, lowest first, and below them in the typical task.

    Of more than 40 tasks, 40 of evenly spaced ranks are drawn. Effects on classes are odds ratios,
    and those on counts are rate ratios.

    Parameters
    ----------
    model : fitted hierarchical model or ensemble, or a search or pipeline around one
        The model whose effects are drawn.
    feature : str
        Such as "dose" or "arm=high". A text column of two levels needs no level.
    level, reference
        As for the model's `effects`.
    tasks : list of task ids, optional
        The tasks to draw. By default all.
    task : label, optional
        The class to set against the rest, or one of several targets. By default the first.
    """
    model = _linear(model)
    typical = _of_target(
        model, attribute(model, "effects", HIERARCHICAL)(level, reference=reference), task
    )
    known = typical.index[typical["std_error"].notna()]
    found = [feature] if feature in known else [n for n in known if n.startswith(f"{feature}=")]
    if len(found) != 1:
        raise InputError(f"feature is one of the effects {listed(known)}; got {feature!r}.")
    table = attribute(model, "task_effects", HIERARCHICAL)(level, reference=reference)
    table = table.xs(found[0], level="feature")
    if names := separate_targets(model):
        table = table[target_position(names, task) :: len(names)]
        table.index = [own[0] if isinstance(own, tuple) else own for own in table.index]
    table = (table if tasks is None else table[table.index.isin(tasks)]).sort_values("estimate")
    shown = table.iloc[evenly(np.arange(len(table)), _MOST_TASKS)]
    ax, ratio = axes(ax, 6.4, 1.4 + 0.22 * (len(shown) + 1)), ratio_name(model)
    draw_intervals(ax, pd.concat([shown, typical.loc[found]]), level, ratio, horizontal=True)
    name_rows(ax, [*shown.index, "typical"])
    ax.get_yticklabels()[-1].set_fontweight("bold")
    ax.axhline(len(shown) - 0.5, color=GREY, linewidth=0.6)
    some = "" if len(shown) == len(table) else f", in {len(shown)} of {len(table):,} tasks"
    ax.set_xlabel(f"{ratio or 'effect'} of {literal(found[0], 50)}{some}", usetex=False)
    return ax


@figure
def curve(
    model: Any, feature: str, *, level: float = 0.95, task: Any = None, ax: Axes | None = None
) -> Axes:
    """The typical effect of a feature in `curves`, with its band, about its mean over the rows.

    Parameters
    ----------
    model : fitted hierarchical model or ensemble, or a search or pipeline around one
        The model whose curve is drawn.
    feature : str
        Its name.
    level : float, default=0.95
        The level of the band, which holds point by point.
    task : label, optional
        The class to set against the rest, or one of several targets. By default the first.
    """
    model = _linear(model)
    table = _of_target(model, attribute(model, "curve", HIERARCHICAL)(feature, level), task)
    ax, scale = axes(ax, 6.4, 3.6), ratio_name(model)
    ax.fill_between(table.index, table["lower"], table["upper"], color=COLORS[0], alpha=0.2, lw=0)
    ax.plot(table.index, table["estimate"], color=COLORS[0])
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    ax.set_xlabel(literal(feature, 50), usetex=False)
    ax.set_ylabel(f"{'log ' + scale if scale else 'effect'}, with its {100 * level:g}% band")
    ax.margins(x=0)
    return ax


def _linear(model: Any) -> Any:
    return getattr(final_estimator(model), "linear_", model)


def _of_target(model: Any, table: pd.DataFrame, task: Any) -> pd.DataFrame:
    names = separate_targets(model)
    place = target_position(names, task)
    return table.loc[names[place]] if names else table
