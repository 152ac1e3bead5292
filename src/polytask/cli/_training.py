"""Training files made ready for a model: what `fit`, `compare` and `select` share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from polytask import Dataset, InputError, io
from polytask._parameters import counted, listed
from polytask._text import Names
from polytask.cli._blanks import blank_cells, blank_notices, first_columns
from polytask.cli._messages import tell, working
from polytask.cli._options import FileOptions, Roles
from polytask.cli._targets import are_classes, count_class_tasks, positive_class
from polytask.io.readers._groups import held_together


@dataclass(frozen=True, eq=False)
class Training:
    encoder: io.FileEncoder  # Fitted.
    data: Dataset  # Encoded, with its blanks.
    roles: Roles
    classify: bool
    positive: Any
    n_tasks: int
    facts: dict[str, str]  # For a report.
    on_cluster: bool = False  # Whether the data are Dask frames.

    @property
    def feature_names(self) -> list[str]:
        names = self.encoder.get_feature_names_out().tolist()
        return names if self.data.task_column is None else names[:-1]

    @property
    def sizes(self) -> str:
        """A text column becomes several features, but a report counts it once."""
        n_features, n_columns = len(self.feature_names), len(self.encoder.layout.features)
        features = counted(n_features, "feature")
        if n_features != n_columns:
            features += f" from {counted(n_columns, 'column')}"
        if self.data.views:
            features += f" in {counted(len(self.data.views), 'view')}"
        return (
            features if self.on_cluster else f"{counted(self.data.X.shape[0], 'row')}, {features}"
        )

    @cached_property
    def has_blanks(self) -> bool:
        return len(blank_cells(self.data.X, len(self.feature_names))[0]) > 0

    def columns(self, patterns: Iterable[str], option: str) -> Any:
        """The features that the user names, as an estimator's parameters list them."""
        chosen = Names(self.encoder.layout.features).select(patterns, option, "feature")
        return _encoded_columns(self.encoder, chosen, self.data.X)


def read_training(paths: Sequence[Path], roles: Roles, files: FileOptions) -> Training:
    with working("Reading"):
        read = read_labelled(paths, roles, files)
        training = prepare(read, pd.DataFrame(read.y), paths, roles)
    if read.layout.task is not None and training.n_tasks == len(read.y) > 1:
        raise InputError(
            f"--task: every row has its own {read.layout.task!r}, but a task is a group of rows. "
            "If the column identifies rows, name it with --id."
        )
    tell([*read.notices, *blank_notices(read, by_view=True)])
    if categories := training.encoder.encoder_.categories_:
        coded = [f"{name!r} ({len(levels)})" for name, levels in categories.items()]
        tell([f"Text is read as categories, with a 0/1 column for each: {first_columns(coded)}."])
    if unknown := int(pd.DataFrame(read.y).isna().to_numpy().sum()):
        tell([f"Targets that are empty count as unlabelled: {unknown:,} of {read.y.size:,}."])
    return training


def read_labelled(paths: Any, roles: Roles, files: FileOptions) -> io.FileDataset:
    read = io.read(paths, **roles.for_reading(), **files.for_reading())
    if read.y is None:
        tell(read.notices)
        raise InputError(
            "Name what to predict with --target (or, for ARFF, the labels' XML file with "
            f"--labels). The columns are {listed(read.feature_names, 25)}."
        )
    return read


def prepare(
    read: io.FileDataset, labels: pd.DataFrame, paths: Sequence[Path], roles: Roles
) -> Training:
    """`labels` shows the values that each target takes."""
    layout, classify = read.layout, are_classes(labels, roles.kind)
    n_targets = count_class_tasks(labels, layout.task is not None) if classify else labels.shape[1]
    encoder = io.FileEncoder(layout, sparse=roles.tfidf)
    X = encoder.fit_transform(read)
    tasks = encoder.encoder_.tasks_
    views = {
        view: _encoded_columns(encoder, _names(members, layout), X)
        for view, members in (read.views or {}).items()
    }
    task_column = layout.task and (X.shape[1] - 1 if sparse.issparse(X) else layout.task)
    facts = {"Files": ", ".join(map(str, paths)), "Target": listed(layout.targets, 5)}
    if dropped := [name for name in layout.unused if name not in layout.non_features]:
        facts["Left out"] = listed(dropped, 5)
    if roles.tfidf:
        facts["Weighting"] = "TF-IDF, with rows of length 1" + " in each view" * bool(views)
    return Training(
        encoder=encoder,
        data=Dataset(
            X, read.y, views or None, task_column, held_together(read.groups, read.keys, layout, [])
        ),
        roles=roles,
        classify=classify,
        positive=positive_class(labels, roles.positive, classify),
        n_tasks=n_targets if tasks is None else len(tasks),
        facts=facts,
    )


def _names(members: list[Any], layout: io.Layout) -> list[str]:
    return [name if isinstance(name, str) else layout.features[name] for name in members]


def _encoded_columns(encoder: io.FileEncoder, chosen: list[str], X: Any) -> Any:
    """Names, if a text feature must stand for its 0/1 columns in a frame; else positions."""
    if encoder.encoder_.categories_ and not sparse.issparse(X):
        return chosen
    wanted = set(chosen)
    return np.flatnonzero([name in wanted for name in source_features(encoder)])


def source_features(encoder: io.FileEncoder) -> list[str]:
    """For each encoded feature, the column that it came from."""
    categories = encoder.encoder_.categories_
    return [name for name in encoder.layout.features for _ in categories.get(name, [name])]
