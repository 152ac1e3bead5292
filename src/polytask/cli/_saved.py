"""A saved model applied to new files: what `predict` and `evaluate` share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from sklearn.pipeline import Pipeline

import polytask
from polytask._parameters import listed
from polytask.cli import _output
from polytask.cli._cluster import connected, over_partitions, stays_on_cluster
from polytask.cli._options import Cluster, FileOptions
from polytask.cli._training import filling_notices
from polytask.io._assemble import FileDataset
from polytask.io._encoder import Encoder, respelt
from polytask.io._layout import Layout
from polytask.io._model_file import final_estimator
from polytask.io._read import open_sources, options_for, read_sources_as
from polytask.io._source import Options, Source


@dataclass(frozen=True, eq=False)
class Saved:
    model: Any
    layout: Layout
    encoder: Encoder | None  # None for a model saved from Python.

    @property
    def estimator(self) -> Any:
        return final_estimator(self.model)

    def features(self, read: FileDataset) -> Any:
        """X as the final estimator takes it."""
        if self.encoder is None:
            return read.X[list(self.model.feature_names_in_)]
        X, inner = self.encoder.transform(read.X), self.model[-1].best_estimator_
        return inner[:-1].transform(X) if isinstance(inner, Pipeline) else X

    def apply(
        self,
        work: Callable[["Saved", FileDataset], Any],
        paths: list[Path],
        files: FileOptions,
        cluster: Cluster,
        *,
        with_targets: bool,
    ) -> Iterator[Any]:
        """The result of `work` for the files, or for each partition that a cluster holds."""
        options = options_for(self.layout, **files.given())
        job = partial(self._on_sources, work, options, with_targets)
        if not stays_on_cluster(paths, files, cluster):
            result, notices = job(open_sources(paths, options))
            _output.tell(notices)
            yield result
            return
        with connected(cluster):
            for result, notices in over_partitions(paths, job):
                _output.tell(notices)
                yield result

    def _on_sources(
        self, work: Callable[..., Any], options: Options, with_targets: bool, sources: list[Source]
    ) -> tuple[Any, list[str]]:
        read = read_sources_as(sources, self.layout, options, with_targets=with_targets)
        notices = [*read.notices, *filling_notices(read)]
        for name, levels in self.encoder.levels.items() if self.encoder else ():
            if new := set(respelt(read.X[name], levels)).difference(levels, [None]):
                notices.append(
                    f"{name!r} has new categories, which add nothing: {listed(sorted(new))}."
                )
        return work(self, read), notices


def open_model(path: Path, target: str | None = None) -> Saved:
    """`target` renames a single target, for files that call it otherwise."""
    model = polytask.load(path)
    if isinstance(model, Pipeline) and isinstance(model[0], Encoder):
        saved = Saved(model, model[0].layout, model[0])
    else:
        saved = Saved(model, _layout_of(model, path), None)
    if target is None:
        return saved
    layout = saved.layout
    if len(layout.targets) > 1:
        raise ValueError("--target is for a model with one target.")
    text = (*layout.categorical, *[target] * (layout.targets[0] in layout.categorical))
    return replace(saved, layout=replace(layout, targets=(target,), categorical=text))


def _layout_of(model: Any, path: Path) -> Layout:
    """A model fitted to a frame in Python knows its columns too."""
    if not hasattr(model, "feature_names_in_"):
        raise ValueError(
            f"{path} is not a model that knows its columns by name. Use it from Python, with "
            "polytask.load."
        )
    estimator = final_estimator(model)
    coding, position = estimator._coding, estimator._columns.task_position
    named = position is None and coding.classes is None and isinstance(estimator.tasks_[0], str)
    targets = tuple(map(str, estimator.tasks_)) if named or coding.wide else ("target",)
    labels = coding.pairs if coding.classes is None else coding.classes
    is_text = labels is not None and isinstance(labels.flat[0], str)
    return Layout(
        features=tuple(estimator.feature_names_),
        targets=targets,
        task=None if position is None else model.feature_names_in_[position],
        categorical=targets if is_text else (),
    )
