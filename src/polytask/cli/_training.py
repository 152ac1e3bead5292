"""Training files made ready for a model: what `fit`, `compare` and `select` share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from polytask import InputError, io
from polytask._estimators.ensemble.members import suits_hierarchical
from polytask._parameters import counted, listed
from polytask._text import Names
from polytask.cli._messages import tell
from polytask.cli._options import FileOptions, Roles
from polytask.cli._targets import are_classes, coding_of, in_words, positive_class
from polytask.model_selection._progress import shown_progress

_LISTED = 30


@dataclass(frozen=True, eq=False)
class Training:
    data: io.FileDataset
    roles: Roles
    classify: bool
    positive: Any
    n_outputs: int  # Targets or, if there are over two, classes.
    summary: dict[str, str]  # The data's size and targets, in words.
    facts: dict[str, str]  # How they were read, for a report.
    weights: Any = None
    on_cluster: bool = False  # Whether X and y are Dask frames.

    def columns(self, patterns: Iterable[str], option: str) -> list[str]:
        """The features that the user names."""
        return Names(self.data.layout.features).select(patterns, option, "feature")


def read_training(paths: Sequence[Path], roles: Roles, files: FileOptions) -> Training:
    with shown_progress("Reading"):
        read = read_labelled(paths, roles, files)
        training = prepare(read, pd.DataFrame(read.y), paths, roles)
    task = read.layout.task
    if task is not None and read.keys[task].nunique() == len(read.y) > 1:
        raise InputError(
            f"--task: every row has its own {task!r}, but a task is a group of rows. "
            "If the column identifies rows, name it with --id."
        )
    tell([*read.notices, *blank_notice(training.data)])
    if levels := count_levels(read):
        tell([f"Text is read as categories, with a 0/1 column for each: {_counts(levels)}."])
    if unknown := int(pd.DataFrame(read.y).isna().to_numpy().sum()):
        tell([f"Targets that are empty count as unlabelled: {unknown:,} of {read.y.size:,}."])
    return training


def read_labelled(paths: Any, roles: Roles, files: FileOptions) -> io.FileDataset:
    if files.features:
        amounts = filter(None, (roles.exposure, roles.weights))
        files = replace(files, features=(*files.features, *amounts))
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
    read, roles, weights = _without_amounts(read, roles)
    layout = read.layout
    classify = are_classes(labels, roles.kind or (roles.exposure and "regression"))
    if classify and roles.exposure:
        raise InputError("--exposure is for counts, not for classes.")
    positive = positive_class(labels, roles.positive, classify)
    coding = coding_of(labels, classify, positive)
    n_outputs = labels.shape[1] if coding.classes is None else len(coding.classes)
    n_features = len(layout.features) - (roles.exposure is not None)
    sizes = f"{counted(len(read.y), 'row')}, {counted(n_features, 'feature')}"
    summary = {
        "Data": sizes + f" in {counted(len(layout.views), 'view')}" * bool(layout.views),
        "Target": f"{listed(layout.targets, 5)}: {in_words(coding)}",
    }
    facts = {"Files": ", ".join(map(str, paths))}
    used = (*layout.non_features, roles.weights)
    if dropped := [name for name in layout.unused if name not in used]:
        facts["Left out"] = listed(dropped, 5)
    if roles.weights:
        facts["Weights"] = repr(roles.weights)
    if roles.tfidf:
        facts["Weighting"] = "TF-IDF, with rows of length 1" + " in each view" * bool(layout.views)
    if layout.groupings and sparse.issparse(read.X):
        raise InputError("--task takes further groupings only with a table, not a sparse file.")
    # The reader has judged these columns, so the model need not guess again.
    if text := [*_text(read), *layout.groupings]:
        read = replace(read, X=read.X.astype(dict.fromkeys(text, "category")))
    training = Training(read, roles, classify, positive, n_outputs, summary, facts, weights)
    if layout.views and "".join(roles.covariates).lower() != "all":
        placed = {name for names in layout.views.values() for name in names}
        placed.update(training.columns(roles.covariates, "--covariates"), [roles.exposure or ""])
        if left := [name for name in layout.features if name not in placed]:
            raise InputError(
                f"In no view: {listed(left)}. Name them with --view, --covariates or --drop."
            )
    return training


def with_groups_in_x(
    training: Training, models: list[str], paths: Sequence[Path], files: FileOptions
) -> Training:
    """For a mixed model, to which the --group column and a repeated id are groupings too."""
    data, layout = training.data, training.data.layout
    if data.groups is None or training.on_cluster or sparse.issparse(data.X):
        return training
    shape = int(pd.DataFrame(data.y).count().max()), len(layout.features), training.n_outputs
    has_mixed_member = "ensemble" in models and suits_hierarchical(*shape, training.classify)
    if not ("hierarchical" in models or has_mixed_member):
        return training
    ids = [name for name in layout.ids if len(layout.ids) == 1 and not data.keys[name].is_unique]
    names = dict.fromkeys([*layout.groupings, *filter(None, [layout.group]), *ids])
    groupings = tuple(name for name in names if name != layout.task)
    if not (added := groupings[len(layout.groupings) :]):
        return training
    layout = replace(layout, groupings=groupings)
    again = io.read_like(paths, layout, with_targets=True, **files.for_reading()).X
    X = data.X.assign(**{name: again[name].astype("category") for name in added})
    return replace(training, data=replace(data, X=X[again.columns], layout=layout))


def _without_amounts(read: io.FileDataset, roles: Roles) -> tuple[io.FileDataset, Roles, Any]:
    """The weights leave X, and they and the exposure leave the views. Roles get exact names."""
    found = {}
    for role in ("exposure", "weights"):
        if (typed := getattr(roles, role)) is not None:
            name, *more = Names(read.layout.features).select([typed], f"--{role}")
            if more or sparse.issparse(read.X) or read.X[name].dtype.kind not in "iuf":
                raise InputError(f"--{role} takes one column of numbers, in a table.")
            if not (read.X[name] >= 0).all():
                raise InputError(f"--{role} needs a number of at least 0 in every row.")
            found[role] = name
    if not found:
        return read, roles, None
    layout, weights = read.layout, found.get("weights")
    views = {v: [n for n in own if n not in found.values()] for v, own in layout.views.items()}
    views = {view: names for view, names in views.items() if names}
    layout = replace(
        layout,
        features=tuple(name for name in layout.features if name != weights),
        unused=(*layout.unused, *filter(None, [weights])),
        views={view: tuple(names) for view, names in views.items() if len(views) > 1},
    )
    X, views = read.X.drop(columns=weights or []), views if layout.views else {}
    data = replace(read, X=X, views=views or None, layout=layout, feature_names=layout.features)
    return data, replace(roles, **found), weights and read.X[weights].to_numpy()  # type: ignore[arg-type]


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
