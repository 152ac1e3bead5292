"""Training files made ready for a model: what `fit`, `compare` and `select` share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from polytask import InputError, io
from polytask._parameters import counted, listed
from polytask._text import Names
from polytask.cli._messages import tell, working
from polytask.cli._options import FileOptions, Roles
from polytask.cli._targets import are_classes, count_outputs, in_words, positive_class

_LISTED = 30


@dataclass(frozen=True, eq=False)
class Training:
    data: io.FileDataset
    roles: Roles
    classify: bool
    positive: Any
    n_outputs: int  # Targets or, if there are over two, classes.
    has_sites: bool  # Whether a task column has several values.
    facts: dict[str, str]  # For the summary, and for a report.
    on_cluster: bool = False  # Whether X and y are Dask frames.

    def columns(self, patterns: Iterable[str], option: str) -> list[str]:
        """The features that the user names."""
        return Names(self.data.layout.features).select(patterns, option, "feature")


def read_training(paths: Sequence[Path], roles: Roles, files: FileOptions) -> Training:
    with working("Reading"):
        read = read_labelled(paths, roles, files)
        training = prepare(read, pd.DataFrame(read.y), paths, roles)
    task = read.layout.task
    if task is not None and read.keys[task].nunique() == len(read.y) > 1:
        raise InputError(
            f"--task: every row has its own {task!r}, but a task is a group of rows. "
            "If the column identifies rows, name it with --id."
        )
    tell([*read.notices, *blank_notice(read)])
    if levels := count_levels(read):
        tell([f"Text is read as categories, with a 0/1 column for each: {_counts(levels)}."])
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
    n_outputs = count_outputs(labels) if classify else labels.shape[1]
    positive = positive_class(labels, roles.positive, classify)
    sizes = f"{counted(len(read.y), 'row')}, {counted(len(layout.features), 'feature')}"
    facts = {
        "Files": ", ".join(map(str, paths)),
        "Data": sizes + f" in {counted(len(layout.views), 'view')}" * bool(layout.views),
        "Target": f"{listed(layout.targets, 5)}: {in_words(labels, classify, positive)}",
    }
    if dropped := [name for name in layout.unused if name not in layout.non_features]:
        facts["Left out"] = listed(dropped, 5)
    if roles.tfidf:
        facts["Weighting"] = "TF-IDF, with rows of length 1" + " in each view" * bool(layout.views)
    if text := _text(read):  # The reader has judged them, so the model need not guess again.
        read = replace(read, X=read.X.astype(dict.fromkeys(text, "category")))
    has_sites = layout.task is not None and read.keys[layout.task].nunique() > 1
    training = Training(read, roles, classify, positive, n_outputs, has_sites, facts)
    if layout.views and roles.covariates != ("all",):
        placed = {name for names in layout.views.values() for name in names}
        placed.update(training.columns(roles.covariates, "--covariates"))
        if left := [name for name in layout.features if name not in placed]:
            raise InputError(
                f"In no view: {listed(left)}. Name them with --view, --covariates or --drop."
            )
    return training


def count_levels(read: io.FileDataset) -> dict[str, int]:
    """Of each text feature."""
    return {name: read.X[name].nunique() for name in _text(read)}


def blank_notice(read: io.FileDataset) -> list[str]:
    if sparse.issparse(read.X):
        counts = np.bincount(read.X.indices[np.isnan(read.X.data)], minlength=read.X.shape[1])
    else:
        counts = read.X.isna().to_numpy(bool).sum(axis=0)
    blanks = {name: n for name, n in zip(read.feature_names, counts, strict=False) if n}
    return [f"The model fills in the empty cells: {_counts(blanks)}."] if blanks else []


def _text(read: io.FileDataset) -> list[str]:
    text = set(read.layout.categorical)
    return [name for name in read.layout.features if name in text]


def _counts(by_column: dict[str, int]) -> str:
    shown = [f"{name!r} ({count:,})" for name, count in list(by_column.items())[:_LISTED]]
    rest = len(by_column) - _LISTED
    return ", ".join(shown) + f" and {counted(rest, 'more column')}" * (rest > 0)
