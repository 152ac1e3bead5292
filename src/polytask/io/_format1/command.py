"""The steps that the command put around a model in format 1.

Its `Encoder` is now a `FileEncoder`, and its `Filler` a `TableEncoder` and then a `ViewTfidf`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from polytask.io._classes import Migration, Values, rebuild
from polytask.io._layout import Layout


@dataclass(frozen=True)
class _Filler:
    """Only the estimator after it knows its columns, so its pipeline migrates it."""

    tfidf_views: Any
    fitted: Values


def _encoder(name: str, parameters: Values, attributes: Values) -> Any:
    layout, levels, tasks = (parameters[key] for key in ("layout", "levels", "tasks"))
    names = [*layout.features, *filter(None, [layout.task])]
    width = sum(len(levels[name]) if name in levels else 1 for name in layout.features)
    table_encoder = rebuild(
        "TableEncoder",
        {"task_column": layout.task and len(layout.features), "fill": False},
        {
            "categories_": levels,
            "means_": np.full(width, np.nan),  # It kept none, and needs none.
            "tasks_": _ids(tasks),
            "n_features_in_": len(names),
            "feature_names_in_": np.array(names, dtype=object),
        },
    )
    sparse = parameters["keeps_sparse"]
    fitted = {"encoder_": table_encoder, "sparse_": sparse}
    return rebuild("FileEncoder", {"layout": layout, "sparse": sparse}, fitted)


def _ids(tasks: list[Any]) -> Any:
    return np.array(tasks, dtype=object if isinstance(tasks[0], str) else None) if tasks else None


def _pipeline(name: str, parameters: Values, attributes: Values) -> Any:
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


MIGRATIONS: dict[str, Migration] = {
    "Layout": lambda name, parameters, attributes: Layout(**parameters),
    "Encoder": _encoder,
    "Filler": lambda name, parameters, attributes: _Filler(parameters["tfidf_views"], attributes),
    "Pipeline": _pipeline,
}
