"""A saved model applied to new files: what `predict` and `evaluate` share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polytask
from polytask import InputError, io
from polytask._data.spelling import respelt
from polytask._parameters import named, plural
from polytask.cli import _fitted
from polytask.cli._blanks import blank_notices
from polytask.cli._cluster import connected, over_partitions, stays_on_cluster
from polytask.cli._messages import tell, working
from polytask.cli._options import Cluster, FileOptions
from polytask.preprocessing import TableEncoder, ViewImputer


@dataclass(frozen=True, eq=False)
class Batch:
    """The rows of some files, or of one partition."""

    read: io.FileDataset
    given: Any  # As the whole model takes it.
    X: Any  # As the final estimator takes it.


@dataclass(frozen=True, eq=False)
class Saved:
    model: Any
    layout: io.Layout

    @property
    def estimator(self) -> Any:
        return _fitted.estimator_of(self.model)

    def apply(
        self,
        work: Callable[["Saved", Batch], Any],
        paths: Sequence[Path],
        files: FileOptions,
        cluster: Cluster,
        **reading: Any,
    ) -> Iterator[Any]:
        """The result of `work` for the files, or for each partition that a cluster holds."""
        job = partial(self._on_batch, work, files.for_reading() | reading)
        if not stays_on_cluster(paths, files, cluster):
            with working("Predicting"):
                result, notices = job(paths)
            tell(notices)
            yield result
            return
        with connected(cluster), working("Predicting"):
            for result, notices in over_partitions(paths, job):
                tell(notices)
                yield result

    def _on_batch(
        self, work: Callable[..., Any], reading: dict[str, Any], paths: Any
    ) -> tuple[Any, list[str]]:
        read = io.read_like(paths, self.layout, **reading)
        from_files = _step(self.model, io.FileEncoder) is not None
        given = read if from_files else _as_fitted(self.model, read)
        X = _fitted.transformed(self.model, given)
        result = work(self, Batch(read, given, X))
        filled = blank_notices(read, by_view=_step(self.model, ViewImputer) is not None)
        return result, [*read.notices, *filled, *self._new_categories(read), *self._new_tasks(X)]

    def _new_categories(self, read: io.FileDataset) -> Iterator[str]:
        for name, levels in _categories(self.model).items():
            if new := set(respelt(read.X[name], levels)).difference(levels, [None]):
                found = named("category", sorted(new), "categories")
                verb = plural(len(new), "adds", "add")
                yield f"{name!r} has the new {found}, which {verb} nothing to a prediction."

    def _new_tasks(self, X: Any) -> list[str]:
        ids = _fitted.task_ids(self.estimator, X)
        known = set(self.estimator.tasks_.tolist())
        if ids is None or not (new := [t for t in dict.fromkeys(ids.tolist()) if t not in known]):
            return []
        were, get = plural(len(new), "was", "were"), plural(len(new), "gets", "get")
        return [f"{named('Task', new)} {were} not in training, and {get} the typical task's model."]


def load_model(path: Path) -> Any:
    model = polytask.load(path)
    if isinstance(model, polytask.Summary) or not hasattr(model, "predict"):
        raise InputError(f"{path} holds a {type(model).__name__}, not a model that predicts.")
    return model


def open_model(path: Path) -> Saved:
    model = load_model(path)
    encoder = _step(model, io.FileEncoder)
    return Saved(model, _layout_of(model, path) if encoder is None else encoder.layout)


def _step(model: Any, kind: type) -> Any:
    """The first of the model's steps that is of this kind, or None."""
    return next((step for step in _fitted.steps(model) if isinstance(step, kind)), None)


def _categories(model: Any) -> dict[str, list[str]]:
    encoder = getattr(_step(model, io.FileEncoder), "encoder_", None) or _step(model, TableEncoder)
    return getattr(encoder, "categories_", {})


def _as_fitted(model: Any, read: io.FileDataset) -> Any:
    """The frame that a model from Python was fitted to."""
    if not hasattr(read.X, "columns"):
        raise InputError("This model was fitted to a frame in Python, and reads no sparse file.")
    return read.X[list(model.feature_names_in_)]


def _layout_of(model: Any, path: Path) -> io.Layout:
    """A model fitted to a frame in Python knows its columns too."""
    if not hasattr(model, "feature_names_in_"):
        raise InputError(
            f"{path} is not a model that knows its columns by name. Use it from Python, with "
            "polytask.load."
        )
    estimator, columns = _fitted.estimator_of(model), list(model.feature_names_in_)
    task, tasks, labels = estimator.task_column, estimator.tasks_, _fitted.labels_of(estimator)
    if task is not None and not isinstance(task, str):
        task = getattr(estimator, "feature_names_in_", columns)[task]
    are_targets = task is None and not _fitted.has_many_classes(estimator)
    by_name = are_targets and (isinstance(tasks[0], str) or len(tasks) > 1)
    targets = tuple(map(str, tasks)) if by_name else ("target",)
    is_text = labels is not None and isinstance(labels.flat[0], str)
    text_ids = [task] if task and isinstance(tasks[0], str) else []
    return io.Layout(
        features=tuple(name for name in columns if name != task),
        targets=targets,
        task=task,
        categorical=(*_categories(model), *targets * is_text, *text_ids),
    )
