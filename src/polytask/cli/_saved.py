"""A saved model applied to new files: what `predict` and `evaluate` share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from sklearn.pipeline import Pipeline

import polytask
from polytask import InputError, io
from polytask._estimators.protocol import final_estimator, final_input, layers, schema_of, steps_of
from polytask._parameters import named, plural
from polytask._spelling import respelt
from polytask.cli._blanks import blank_notices
from polytask.cli._cluster import connected, over_partitions, stays_on_cluster
from polytask.cli._messages import tell, working
from polytask.cli._options import Cluster, FileOptions
from polytask.preprocessing import TableEncoder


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
        return final_estimator(self.model)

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
        X = final_input(self.model, given)
        result = work(self, Batch(read, given, X))
        filled = blank_notices(read)
        return result, [*read.notices, *filled, *self._new_categories(read), *self._new_tasks(X)]

    def _new_categories(self, read: io.FileDataset) -> Iterator[str]:
        for name, levels in _categories(self.model).items():
            if new := set(respelt(read.X[name], levels)).difference(levels, [None]):
                found = named("category", sorted(new), "categories")
                verb = plural(len(new), "adds", "add")
                yield f"{name!r} has the new {found}, which {verb} nothing to a prediction."

    def _new_tasks(self, X: Any) -> list[str]:
        ids = steps_of(self.estimator).read(X).task_ids if self.layout.task else None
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
    steps = (step for layer in layers(model) if isinstance(layer, Pipeline) for step in layer)
    return next((step for step in steps if isinstance(step, kind)), None)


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
    schema, columns = schema_of(model), list(model.feature_names_in_)
    coding, position, names = schema.coding, schema.columns.task_position, schema.columns.names
    task = None if position is None else (names or columns)[position]
    by_name = task is None and coding.classes is None and isinstance(schema.tasks[0], str)
    targets = tuple(map(str, schema.tasks)) if by_name or coding.wide else ("target",)
    labels = coding.pairs if coding.classes is None else coding.classes
    is_text = labels is not None and isinstance(labels.flat[0], str)
    text_ids = [task] if task and isinstance(schema.tasks[0], str) else []
    return io.Layout(
        features=tuple(name for name in columns if name != task),
        targets=targets,
        task=task,
        categorical=(*_categories(model), *targets * is_text, *text_ids),
    )
