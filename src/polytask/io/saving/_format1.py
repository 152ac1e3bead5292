"""Format 1, which held each object's attributes under their own names, private ones included."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from polytask._data.summary import Summary
from polytask.io.readers._layout import Layout
from polytask.io.saving._classes import (
    OUTPUT_ATTRIBUTE,
    OUTPUT_KEY,
    Values,
    declared_state,
    rebuild,
)
from polytask.io.saving._command2 import LayoutStep
from polytask.metrics import get_scorer

_KEYS = {OUTPUT_ATTRIBUTE: OUTPUT_KEY} | {
    f"_{key}": key for key in ("columns", "coding", "scale", "basis", "weights", "shift")
}


@dataclass(frozen=True)
class _Filler:
    """Only the estimator after it knows its columns, so its pipeline migrates it."""

    tfidf_views: Any
    fitted: Values


def migrate(name: str, parameters: Values, attributes: Values) -> Any:
    """Today's object, from a class's name in the file and values that are migrated already."""
    match name:
        case "Summary":
            return Summary(parameters["_sums"])
        case "Scorer":
            return get_scorer(**parameters)
        case "Encoder":
            return _file_encoder(**parameters)
        case "Filler":
            return _Filler(parameters["tfidf_views"], attributes)
        case "Pipeline":
            return _pipeline(parameters)
    # The file does not keep the fitted state apart from what a user has added, such as `columns`.
    keys = declared_state(name).attributes
    ours = {own: _KEYS.get(own, own) for own in attributes if own in _KEYS or own.endswith("_")}
    fitted = {key: attributes.pop(own) for own, key in ours.items() if key in keys}
    return rebuild(name, parameters, fitted, attributes)


def _file_encoder(layout: Layout, levels: Values, tasks: list[Any], keeps_sparse: bool) -> Any:
    names = [*layout.features, *filter(None, [layout.task])]
    width = sum(len(levels[name]) if name in levels else 1 for name in layout.features)
    ids = np.array(tasks, dtype=object if isinstance(tasks[0], str) else None) if tasks else None
    table_encoder = rebuild(
        "TableEncoder",
        {"task_column": layout.task and len(layout.features), "fill": False},
        {
            "categories_": levels,
            "means_": np.full(width, np.nan),  # It kept none, and needs none.
            "tasks_": ids,
            "n_features_in_": len(names),
            "feature_names_in_": np.array(names, dtype=object),
        },
    )
    return LayoutStep(layout, table_encoder, keeps_sparse)


def _pipeline(parameters: Values) -> Pipeline:
    """The command's `Filler` is now a `TableEncoder` and then a `ViewTfidf`."""
    (first, filler), *later = parameters["steps"]
    if not isinstance(filler, _Filler):
        return Pipeline(**parameters)
    estimator = later[-1][1]
    task = {"task_column": estimator.task_column}
    keys = ("n_features_in_", "feature_names_in_")
    columns = {key: getattr(estimator, key) for key in keys if hasattr(estimator, key)}
    learnt = filler.fitted and columns | {
        "categories_": {},
        "means_": filler.fitted["means_"],
        "tasks_": None if estimator.task_column is None else estimator.tasks_,
    }
    steps = [(first, rebuild("TableEncoder", task, learnt))]
    if (view_of := filler.tfidf_views) is not None:
        views = {int(view): np.flatnonzero(view_of == view) for view in np.unique(view_of)}
        learnt = filler.fitted and columns | {"idf_": filler.fitted["idf_"], "views_": views}
        steps.append(("tfidf", rebuild("ViewTfidf", task | {"views": views}, learnt)))
    return Pipeline(**parameters | {"steps": [*steps, *later]})
