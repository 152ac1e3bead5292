"""Estimates with their intervals, from a hierarchical model."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from polytask._charts import hierarchical
from polytask._charts.features import Features
from polytask._charts.hierarchical import of_target, ratio_name, separate_targets, target_position
from polytask._charts.weights import attribute
from polytask._charts.words import shortened
from polytask._errors import InputError
from polytask._estimators.protocol import final_estimator
from polytask._parameters import check_count, listed
from polytask.plot._style import draw, figure

HIERARCHICAL = "a hierarchical model"
MOST_LEVELS = 10


@figure
def effects(
    model: Any,
    X: Any,
    *,
    level: float = 0.95,
    max_features: int = 25,
    task: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The typical task's effects with their intervals, strongest feature first.

    A number's effect is that of a rise by one standard deviation, or from 0 to 1 if it takes only
    those values. A level of a text column is set against the column's first level. Effects on
    classes are odds ratios, and those on counts are rate ratios.

    Parameters
    ----------
    model : fitted hierarchical model, or a search or pipeline around one
        The model whose effects are drawn.
    X : array, sparse matrix or frame
        Rows as the model takes them, which give the standard deviations and the levels.
    level : float, default=0.95
        The level of the intervals.
    max_features : int, default=25
        How many effects to draw.
    task : label, optional
        The class to set against the rest, or one of several targets. By default the first.
    """
    check_count("max_features", max_features)
    attribute(model, "mean_coef_", HIERARCHICAL)
    table = typical_effects(model, Features(model, X), level, max_features, task)
    ends = table[["estimate", "lower", "upper"]].mul(table["step"], axis=0)
    labels = [
        f"{shortened(row.feature, 24)}: {row.change or f'{_rounded(row.step)} more'}"
        for row in table.itertuples()
    ]
    return draw(hierarchical.effects(ends, labels, level, ratio_name(model)), ax)


@figure
def task_differences(
    model: Any, *, level: float = 0.95, tasks: Any = None, ax: Axes | None = None
) -> Axes:
    """How far each task lies above or below the typical task, with intervals, lowest first.

    The tasks are compared at the same features, the training mean. Of more than 300 tasks, 300 of
    evenly spaced ranks are drawn, among them the lowest and the highest. For classes the figure
    shows odds ratios, and for counts rate ratios.

    Parameters
    ----------
    model : fitted hierarchical model, or a search or pipeline around one
        It must have several tasks, and one typical task for all of them.
    level : float, default=0.95
        The level of the intervals.
    tasks : list of task ids, optional
        The tasks to draw. By default all.
    """
    table = attribute(model, "task_differences", HIERARCHICAL)(level)
    if len(table) < 2 or separate_targets(model):
        raise InputError(
            "This figure needs several tasks, such as sites or the columns of y, around one "
            "typical task. Where each target or class has its own, use model.task_differences()."
        )
    table = table if tasks is None else table[table.index.isin(tasks)]
    return draw(hierarchical.task_differences(table, level, ratio_name(model)), ax)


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
    typical = of_target(
        model, attribute(model, "effects", HIERARCHICAL)(level, reference=reference), task
    )
    known = typical.index[typical["std_error"].notna()]
    found = [feature] if feature in known else [n for n in known if n.startswith(f"{feature}=")]
    if len(found) != 1:
        raise InputError(f"feature is one of the effects {listed(known)}; got {feature!r}.")
    table = attribute(model, "task_effects", HIERARCHICAL)(level, reference=reference)
    table = hierarchical.by_task(model, table, found[0], task)
    table = table if tasks is None else table[table.index.isin(tasks)]
    typical = typical.loc[found].set_axis(["typical"])
    return draw(hierarchical.forest(table, typical, found[0], level, ratio_name(model)), ax)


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
    attribute(model, "curve", HIERARCHICAL)
    return draw(hierarchical.curve(model, feature, level, task), ax)


def _linear(model: Any) -> Any:
    return getattr(final_estimator(model), "linear_", model)


def typical_effects(
    model: Any, features: Features, level: float, most: int, task: Any = None
) -> pd.DataFrame:
    """The estimator's `contrasts` for the strongest columns, and what each row compares.

    `change` is empty for a rise of a number by 1, and `step` is the rise that is worth drawing.
    """
    estimator, names = final_estimator(model), separate_targets(model)
    place = target_position(names, task)
    coef = np.atleast_2d(estimator.mean_coef_)[place]
    sizes, texts = features.sizes(features.effects(coef[None])), features.text_column_at
    rows: list[tuple[str, str, float, dict[int, float]]] = []
    for j in np.argsort(-sizes, kind="stable")[: min(most, np.count_nonzero(sizes))]:
        if j not in texts:
            is_binary = features.is_binary[j]
            change, step = ("1 against 0", 1.0) if is_binary else ("", features.scale[j])
            rows.append((features.names[j], change, step, {j: 1.0}))
            continue
        at, steps, levels = texts[j].positions, texts[j].steps, texts[j].levels
        gaps = np.abs(coef[at] * steps - coef[at[0]] * steps[0])[1:]
        for k in 1 + np.sort(np.argsort(-gaps, kind="stable")[:MOST_LEVELS]):
            change = f"{shortened(levels[k], 20)} against {shortened(levels[0], 20)}"
            rows.append((texts[j].name, change, 1.0, {at[k]: steps[k], at[0]: -steps[0]}))
    rows = rows[:most]
    if not rows:
        raise InputError("The model uses no feature, so it has no effect to show.")
    weights = np.zeros((len(rows), len(coef)))
    for own, (*_, parts) in zip(weights, rows, strict=True):
        own[list(parts)] = list(parts.values())
    found = estimator.contrasts(weights, level).iloc[place * len(rows) :][: len(rows)]
    words = pd.DataFrame([row[:3] for row in rows], columns=["feature", "change", "step"])
    return words.join(found.reset_index(drop=True))


def _rounded(value: float) -> str:
    return f"{float(f'{value:.2g}'):,g}"
