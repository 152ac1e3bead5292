"""Training files made ready for a model: what `fit` and `compare` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.pipeline import Pipeline

from polytask._dataset import Dataset
from polytask._parameters import check_choice, listed
from polytask.cli._models import apply_settings, new_estimator
from polytask.cli._options import FileOptions, Roles, assignments
from polytask.io._assemble import FileDataset
from polytask.io._encoder import Encoder, respelt
from polytask.io._filler import Filler
from polytask.io._read import open_sources, patterns, read_sources
from polytask.io._source import Options

MAX_CLASSES = 20  # A target with more whole values than this is a quantity.


@dataclass(frozen=True, eq=False)
class Training:
    encoder: Encoder
    data: Dataset  # Encoded. Its views are positions.
    filler: Filler | None  # None for rows that stay on a cluster.
    classify: bool
    positive: Any
    n_tasks: int
    facts: dict[str, str]
    notices: list[str]

    @property
    def feature_names(self) -> list[str]:
        return [name for names in self.encoder.columns.values() for name in names]

    def default_model(self) -> tuple[str, str]:
        """A model's name, and the reason for it."""
        if self.data.views:
            return "agile", "the features come in views"
        if self.n_tasks == 1:
            return "elastic_net", "there is one task"
        if self.data.task_column is not None:
            return "graph", "each task has rows of its own"
        return "caso", "the tasks share their rows"

    def models(self, names: list[str], settings: list[str] | None) -> dict[str, Any]:
        estimators = {name: new_estimator(name, self.classify) for name in names}
        wanted = {
            "task_column": self.data.task_column,
            "views": self.data.views,
            "pos_label": self.positive,
            "standardize": not self.encoder.keeps_sparse,
        } | ({"loss": "squared"} if self.filler is None else {})
        for name, estimator in estimators.items():
            own = estimator.get_params(deep=False)
            estimator.set_params(**{key: value for key, value in wanted.items() if key in own})
            if name == "item2":  # It reads features as the weights of links.
                estimator.set_params(standardize=False)
        apply_settings(list(estimators.values()), assignments(settings, "--set"))
        if self.filler is None:
            return estimators
        return {n: Pipeline([("fill", self.filler), ("model", e)]) for n, e in estimators.items()}


def reading_options(roles: Roles, files: FileOptions) -> Options:
    if roles.kind is not None:
        check_choice("--kind", roles.kind.lower(), ("classification", "regression"))
    views = assignments(roles.view, "--view")
    named = ("target", "task", "id", "group", "drop", "categorical")
    given: dict[str, Any] = {name: patterns(getattr(roles, name)) for name in named}
    return Options(
        **given,
        **files.given(),
        views={name: (columns,) for name, columns in views.items()} or None,
        prefix=roles.prefix,
        labels=roles.labels,
    )


def read_training(paths: list[Path], roles: Roles, files: FileOptions) -> Training:
    options = reading_options(roles, files)
    read = read_sources(open_sources(paths, options), options)
    require_target(read)
    return prepare(read, pd.DataFrame(read.y), paths, roles)


def require_target(read: FileDataset) -> None:
    if read.y is None:
        raise ValueError(
            "Name what to predict with --target (or, for ARFF, the labels' XML file with "
            f"--labels). The columns are {listed(read.feature_names, 25)}."
        )


def prepare(read: FileDataset, labels: pd.DataFrame, paths: list[Path], roles: Roles) -> Training:
    """`labels` shows the values that each target takes."""
    layout = read._layout
    is_sparse = sparse.issparse(read.X) or any(isinstance(d, pd.SparseDtype) for d in read.X.dtypes)
    encoder = Encoder.for_data(read, keeps_sparse=is_sparse or roles.tfidf)
    X = encoder.transform(read.X)
    widths = [len(columns) for columns in encoder.columns.values()]
    view_of = np.zeros(len(widths), dtype=np.intp)
    position = {name: j for j, name in enumerate(layout.features)}
    for number, members in enumerate((read.views or {}).values()):
        view_of[[position.get(member, member) for member in members]] = number
    view_of = np.repeat(view_of, widths)
    views = {view: np.flatnonzero(view_of == v) for v, view in enumerate(read.views or ())}
    task_column = layout.task and (len(view_of) if sparse.issparse(X) else layout.task)
    classify = _classifies(labels, roles.kind)
    n_classes = labels.iloc[:, 0].nunique() if classify and labels.shape[1] == 1 else 0
    if layout.task is not None and n_classes > 2:
        raise ValueError(
            f"With --task, the target has two classes or is a quantity, but {layout.targets[0]!r} "
            f"has {n_classes} classes. Leave out --task, or give --kind regression."
        )
    facts = {"Files": ", ".join(map(str, paths)), "Target": listed(layout.targets, 5)}
    if dropped := [name for name in layout.unused if name not in layout.non_features]:
        facts["Left out"] = listed(dropped, 5)
    if roles.tfidf:
        facts["Weighting"] = "TF-IDF, with rows of length 1" + " in each view" * bool(views)
    notices = [*read.notices, *filling_notices(read)]
    if encoder.levels:
        coded = [f"{name!r} ({len(levels)})" for name, levels in encoder.levels.items()]
        notices.append(f"Text is read as categories, and one-hot coded: {_first(coded)}.")
    if unknown := int(pd.DataFrame(read.y).isna().to_numpy().sum()):
        notices.append(
            f"Targets that are empty count as unlabelled: {unknown:,} of {read.y.size:,}."
        )
    return Training(
        encoder=encoder,
        data=Dataset(X, read.y, views or None, task_column, read.groups),
        filler=Filler(task=layout.task, tfidf_views=view_of if roles.tfidf else None),
        classify=classify,
        positive=_positive(labels, roles.positive, classify),
        n_tasks=len(encoder.tasks) or (n_classes if n_classes > 2 else labels.shape[1]),
        facts=facts,
        notices=notices,
    )


def filling_notices(read: FileDataset) -> list[str]:
    if sparse.issparse(read.X):
        counts = np.bincount(read.X.indices[np.isnan(read.X.data)], minlength=read.X.shape[1])
    else:
        counts = np.array([column.isna().to_numpy().sum() for _, column in read.X.items()])
    empty = [f"{read.feature_names[j]!r} ({counts[j]:,})" for j in np.flatnonzero(counts)]
    return [f"Empty cells are filled with the training mean: {_first(empty)}."] if empty else []


def _first(entries: list[str], limit: int = 30) -> str:
    rest = f" and {len(entries) - limit:,} more columns" if len(entries) > limit else ""
    return ", ".join(entries[:limit]) + rest


def _classifies(labels: pd.DataFrame, kind: str | None) -> bool:
    values = {name: column.dropna().unique().tolist() for name, column in labels.items()}
    if empty := [name for name, own in values.items() if not own]:
        raise ValueError(f"The target {listed(empty)} has no value in any row.")
    text = [name for name, own in values.items() if isinstance(own[0], str)]
    fractions = [n for n, own in values.items() if n not in text and any(v % 1 for v in own)]
    classes = {*text, *(name for name, own in values.items() if len(own) <= 2)}
    quantities = {*fractions, *(n for n, own in values.items() if len(own) > MAX_CLASSES)} - classes
    for name in text:
        if len(values[name]) > max(MAX_CLASSES, labels[name].count() / 2) and kind is None:
            raise ValueError(
                f"The target {name!r} is text with {len(values[name]):,} distinct values, such as "
                f"{listed(values[name][:3])}. If these are classes, give --kind classification."
            )
    if kind is None and (len(classes) == len(values) or (quantities and not classes)):
        return not quantities
    if kind is None:
        name = next(name for name in values if name not in classes)
        fault = (
            "The targets mix classes and quantities"
            if quantities
            else (f"{name!r} has {len(values[name])} whole values: classes or a quantity")
        )
        raise ValueError(f"{fault}. Give --kind classification or --kind regression.")
    classify = kind.lower() == "classification"
    if unfit := [n for n in fractions if n in quantities] if classify else text:
        raise ValueError(
            f"--kind {kind}, but {listed(unfit)} holds {'fractions' if classify else 'text'}."
        )
    return classify


def _positive(labels: pd.DataFrame, typed: str | None, classify: bool) -> Any:
    if typed is None:
        return None
    known = list(dict.fromkeys(v for _, column in labels.items() for v in column.dropna().tolist()))
    if not classify or (labels.shape[1] == 1 and len(known) > 2):
        raise ValueError("--positive is for targets with two classes.")
    (label,) = respelt(np.array([typed], dtype=object), known)
    if label not in known:
        raise ValueError(f"--positive {typed!r} is not among the labels {listed(known)}.")
    return label
