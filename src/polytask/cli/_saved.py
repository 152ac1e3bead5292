"""A model with the layout of its files: saving it, and applying it to new files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.pipeline import Pipeline

import polytask
from polytask import InputError, io
from polytask._data.containers import as_frame
from polytask._data.schema import Schema
from polytask._data.spelling import respelt
from polytask._data.table import read_task_ids, task_positions
from polytask._estimators.protocol import final_estimator, final_input, layers, schema_of
from polytask._parameters import named, plural
from polytask._text import as_text
from polytask.cli._cluster import connected, over_partitions, stays_on_cluster
from polytask.cli._messages import tell
from polytask.cli._models import typical_for_new_tasks
from polytask.cli._options import Cluster, FileOptions
from polytask.cli._training import blank_notice
from polytask.io.saving._command2 import LayoutStep
from polytask.model_selection._progress import shown_progress


@dataclass(frozen=True, eq=False)
class Saved:
    model: Any
    layout: io.Layout

    @property
    def schema(self) -> Schema:
        return schema_of(self.model)

    def task_ids(self, X: Any) -> Any:
        return read_task_ids(final_input(self.model, X), self.schema.columns.task_position)

    def apply(
        self,
        work: Callable[["Saved", io.FileDataset], Any],
        paths: Sequence[Path],
        files: FileOptions,
        cluster: Cluster,
        **reading: Any,
    ) -> Iterator[Any]:
        """The result of `work` for the files, or for each partition that a cluster holds."""
        job = partial(self._on_batch, work, files.for_reading() | reading)
        if not stays_on_cluster(paths, files, cluster):
            with shown_progress("Predicting"):
                result, notices = job(paths)
            tell(notices)
            yield result
            return
        with connected(cluster), shown_progress("Predicting"):
            for result, notices in over_partitions(paths, job):
                tell(notices)
                yield result

    def _on_batch(
        self, work: Callable[..., Any], reading: dict[str, Any], paths: Any
    ) -> tuple[Any, list[str]]:
        read, layout, schema = io.read_like(paths, self.layout, **reading), self.layout, self.schema
        X, notices = read.X, [*read.notices, *blank_notice(read), *self._new_categories(read)]
        wanted = [*layout.groupings, *filter(None, [layout.task])]
        if absent := [name for name in wanted if name not in read.keys]:
            typical_for_new_tasks(self.model)
            if not isinstance(X, pd.DataFrame):
                X = as_frame(X, [*layout.features, *(n for n in wanted if n not in absent)])
            X = X.assign(**dict.fromkeys(absent, typical_name(schema)))
            X = X[[*layout.features, *wanted]]
            notices += [
                f"With no column {name!r}, rows get the typical one's model." for name in absent
            ]
        if isinstance(X, pd.DataFrame) and hasattr(self.model, "feature_names_in_"):
            X = X[list(self.model.feature_names_in_)]
        if schema.is_long and layout.task not in absent:
            notices += _new_tasks(self.task_ids(X), schema)
        return work(self, replace(read, X=X)), notices

    def _new_categories(self, read: io.FileDataset) -> Iterator[str]:
        for name, levels in _categories(self.model).items():
            values: Any = respelt(read.X[name], levels) if name in read.X else []
            if new := set(values).difference(levels, [None]):
                found = named("category", sorted(new), "categories")
                yield f"{name!r} has the new {found}, of which the model knows nothing."


def save_model(model: Any, layout: io.Layout, path: Path, keep_data: bool = False) -> None:
    _holder(model).layout_ = layout
    polytask.save(model, path, keep_data=keep_data)


def load_model(path: Path) -> Any:
    model = polytask.load(path)
    if isinstance(model, polytask.Summary) or not hasattr(model, "predict"):
        raise InputError(f"{path} holds a {type(model).__name__}, not a model that predicts.")
    return model


def open_model(path: Path) -> Saved:
    model = load_model(path)
    if isinstance(model, Pipeline) and isinstance(model[0], LayoutStep):
        return Saved(model, model[0].layout)
    return Saved(model, getattr(_holder(model), "layout_", None) or _layout_of(model, path))


def typical_name(schema: Schema) -> str:
    ids = schema.tasks if schema.sites is None else schema.sites
    return free_name("(typical)", as_text(ids).tolist())


def free_name(name: str, taken: list[str]) -> str:
    return free_name(f"({name})", taken) if name in taken else name


def _holder(model: Any) -> Any:
    """A model file keeps no attribute of a pipeline's own."""
    return model[-1] if isinstance(model, Pipeline) else model


def _new_tasks(ids: Any, schema: Any) -> list[str]:
    if not (new := [*dict.fromkeys(ids[task_positions(ids, schema.sites, None) < 0].tolist())]):
        return []
    were, get = plural(len(new), "was", "were"), plural(len(new), "gets", "get")
    return [f"{named('Task', new)} {were} not in training, and {get} the typical task's model."]


def _encoder(model: Any) -> Any:
    """The first step that encodes the table, or None if the estimator does."""
    steps = [step for own in layers(model) if isinstance(own, Pipeline) for _, step in own.steps]
    steps = [getattr(step, "encoder", step) for step in steps]
    return next((step for step in steps if hasattr(step, "categories_")), None)


def _categories(model: Any) -> dict[str, Any]:
    if (encoder := _encoder(model)) is not None:
        return encoder.categories_
    columns = schema_of(model).columns
    return {columns.column_names[j]: levels for j, levels in columns.levels.items()}


def _layout_of(model: Any, path: Path) -> io.Layout:
    """A model fitted to a frame in Python knows its columns too."""
    if not hasattr(model, "feature_names_in_"):
        raise InputError(
            f"{path} is not a model that knows its columns by name. Use it from Python, with "
            "polytask.load."
        )
    schema, names, encoder = schema_of(model), list(model.feature_names_in_), _encoder(model)
    task, labels = final_estimator(model).task_column, schema.coding.labels
    if task is not None and not isinstance(task, str):
        task = (schema.columns.names or names)[task]
    is_named = schema.coding.classes is None and isinstance(schema.targets[0], str)
    targets = tuple(map(str, schema.targets)) if is_named or schema.coding.wide else ("target",)
    is_text = labels is not None and isinstance(labels.flat[0], str)
    text_ids = [task] if schema.sites is not None and isinstance(schema.sites[0], str) else []
    kinds = schema.columns.kinds if encoder is None else getattr(encoder, "_kinds", {})
    groupings = [names[j] for j, kind in kinds.items() if kind in ("labels", "grouping")]
    return io.Layout(
        features=tuple(name for name in names if name not in (task, *groupings)),
        targets=targets,
        task=task,
        categorical=(*_categories(model), *targets * is_text, *text_ids, *groupings),
        dates=tuple(names[j] for j, kind in kinds.items() if kind == "date"),
        groupings=tuple(groupings),
        choices={"missing": ()},
    )
