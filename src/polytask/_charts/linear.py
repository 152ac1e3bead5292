"""A linear model's coefficients: as heat maps, and by their singular values."""

from typing import Any

import numpy as np

from polytask._charts.chart import COLORS, GREY, NAMES_AN_INCH, Axis, Chart, HeatMap, Mark
from polytask._charts.features import Features
from polytask._charts.weights import Similarities, block_norms, solver_coef
from polytask._charts.words import task_noun, view_name
from polytask._data.schema import Schema
from polytask._parameters import counted
from polytask._typing import Array

_MOST_NAMES, _WIDEST = 30, 20.0


def coefficients(schema: Schema, features: Features, effects: Array, unit: str, most: int) -> Chart:
    sizes, drawn = np.linalg.norm(effects, axis=0), np.zeros(effects.shape[1], dtype=bool)
    n_used = np.count_nonzero(sizes) or len(sizes)
    drawn[np.argsort(-sizes, kind="stable")[: min(most, n_used)]] = True
    views = {name: view[drawn[view]] for name, view in schema.views.items() if drawn[view].any()}
    columns = np.concatenate(list(views.values()))
    label, in_use = "feature", np.count_nonzero(features.sizes(effects))
    if len(columns) < n_used:
        label = f"the {len(columns):,} largest of {counted(len(sizes), 'feature')}"
    elif 0 < in_use < features.n_columns:
        label = f"features in use ({in_use:,} of {features.n_columns:,})"
    spans = [(view_name(name), len(view)) for name, view in views.items()]
    return Chart(
        (min(max(len(columns) / NAMES_AN_INCH / 0.6, 8.0), _WIDEST), 4.5),
        Axis(label, names=features.names[columns], most_names=most, priority=sizes[columns]),
        _names(task_noun(schema), schema.tasks[features.tasks]),
        heat_map=HeatMap(_without_zeros(effects[:, columns][features.tasks]), unit),
        spans=spans if len(schema.views) > 1 else (),
    )


def outliers(schema: Schema, features: Features, coef: Array) -> Chart:
    norms = block_norms(features.effects(coef)[features.tasks], schema.views).T
    return Chart(
        (8.0, 2.0 + 0.25 * min(len(norms), _MOST_NAMES)),
        _names(task_noun(schema), schema.tasks[features.tasks]),
        _names("", [view_name(view) for view in schema.views]),
        heat_map=HeatMap(_without_zeros(norms), "size of own part", signed=False),
    )


def task_similarity(schema: Schema, features: Features, found: Similarities) -> Chart:
    names, noun = schema.tasks[features.tasks[found.tasks]], task_noun(schema)
    label = "similarity of departures from the mean" if found.of_departures else "similarity"
    some = f"{len(names):,} of {len(schema.tasks):,} tasks"
    x = _names(noun if len(names) == len(schema.tasks) else some, names)
    heat_map = HeatMap(found.cosines, label, missing="#D3D3D3")
    return Chart((6.0, 5.0), x, _names(noun, names), heat_map=heat_map, is_square=True)


def spectrum(estimator: Any, most: int = 40) -> Chart:
    values = np.linalg.svd(solver_coef(estimator), compute_uv=False)
    shared, drawn = len(getattr(estimator, "components_", ())), values[:most]
    partly = max(shared, int(np.count_nonzero(getattr(estimator, "structure_weights_", 0))))
    ranks = np.arange(1, len(drawn) + 1)
    marks = [
        Mark("bars", ranks[part], drawn[part], color, label=label if shared else "")
        for part, color, label in (
            (slice(shared), COLORS[0], "shared subspace"),
            (slice(shared, partly), COLORS[5], "partly shared"),
            (slice(partly, None), GREY, "not shared"),
        )
        if len(ranks[part])
    ]
    some = f" (the first {len(drawn)} of {len(values):,})" * (len(drawn) < len(values))
    x = Axis(f"direction{some}", "count", (0.4, len(drawn) + 0.6))
    return Chart((6.4, 4.0), x, Axis("singular value", limits=(0, 1.05 * values[0] or 1)), marks)


def _names(label: str, names: Any) -> Axis:
    return Axis(label, names=names, most_names=_MOST_NAMES)


def _without_zeros(values: Array) -> Array:
    return np.where(values == 0, np.nan, values)
