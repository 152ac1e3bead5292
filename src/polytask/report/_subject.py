"""The fitted model that a page is about, and the words for its tasks and its target."""

from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from polytask._data.dataset import Dataset
from polytask._data.labels import read_targets
from polytask._data.table import task_positions
from polytask._estimators.protocol import final_estimator, schema_of
from polytask._parameters import counted
from polytask._typing import Array
from polytask.model_selection._compare import family
from polytask.plot._features import Features
from polytask.plot._style import plain, task_noun, view_name
from polytask.report._blocks import Element, some_of

_MODEL_NAMES = {"CASO": "cASO", "CoMVL": "coMVL", "CSLMVMT": "CSL-MVMT", "IteM2": "IteM²"}
_MOST_NAMED_CLASSES = 6
SHARING_MEANS = "Sharing means that the tasks learn from each other, and are not each fitted alone."
# What a model does with several tasks, and what with several views.
_ON_TASKS = {
    "Hierarchical": "This is a mixed model: it learns typical effects, and lets each task "
    "depart from them as far as that task's own rows justify.",
    **dict.fromkeys(
        ("AGILE", "Dirty"),
        "This model picks features that serve all tasks, and lets a task add some of its own.",
    ),
    **dict.fromkeys(
        ("cASO", "ASO", "TraceNorm", "SquaredTraceNorm"),
        "This model finds a few mixes of the features that serve all tasks.",
    ),
    "L21": "This model picks one set of features for all tasks.",
    "Graph": "This model draws the tasks' effects towards each other.",
    "Fused": "This model keeps the effects of neighbouring tasks alike.",
    "FeatureGroups": "This model keeps or drops whole groups of features, for all tasks at once.",
    "CSL-MVMT": "This model finds a few mixes of each view's features that serve all tasks.",
    "RobustFeatures": "This model picks features for all tasks, and lets a few tasks stand apart.",
    "RobustLowRank": "This model finds a few mixes of the features that serve all tasks, and lets "
    "a few tasks stand apart.",
    "Ridge": "This model fits each task alone, and draws its effects towards zero.",
    "ElasticNet": "This model fits each task alone, and picks features for each.",
}
_ON_VIEWS = {
    "ViewRidge": "This model uses every feature, and learns how far to trust each view.",
    "coMVL": "Each view predicts on its own, the views are asked to agree, and their mean is used.",
    "CSL-MVMT": "Each view predicts on its own, they are asked to agree, and their mean is used.",
    "MFM": "This model adds up the features' effects, and also lets the views' effects multiply.",
    "IteM²": "This model passes the known classes from rows to their features, and on to new rows.",
}


class Subject:
    def __init__(self, model: Any, data: Dataset) -> None:
        self.model, self.data = model, data
        self.estimator, self.schema = final_estimator(model), schema_of(model)
        self.features, self.targets = Features(model, data.X), read_targets(data.y)
        self.classifies, self.n_tasks = is_classifier(self.estimator), len(self.schema.tasks)
        self.has_classes = self.schema.coding.classes is not None  # Each a task, at every site.
        self.has_views = len(self.schema.views) > 1
        self.noun = task_noun(self.schema)
        self.nouns = "classes" if self.noun == "class" else "tasks"
        if self.schema.coding.wide and not self.classifies:
            y = self.schema.coding.encode(self.targets.in_order_of(self.schema.targets))
            spreads = np.nanstd(y, axis=0)
            self.features.units = np.resize(np.where(spreads > 0, spreads, 1.0), self.n_tasks)
        name = family(model) or ""
        self.family = _MODEL_NAMES.get(name, name)

    @property
    def target(self) -> str | None:
        """The name of a single target, if it has one."""
        names = self.targets.names
        return names[0] if len(names) == 1 and isinstance(names[0], str) else None

    @property
    def task_column(self) -> str | None:
        columns = self.schema.columns
        is_named = columns.names is not None and columns.task_position is not None
        return columns.names[columns.task_position] if is_named else None  # type: ignore[index]

    @property
    def outcome(self) -> str:
        """What an effect moves, to follow "the"."""
        pairs = self.schema.coding.pairs
        if not self.classifies:
            return "prediction" if self.target is None else f"predicted “{self.target}”"
        if pairs is not None and len(pairs) == 1:
            return f"score for “{plain(pairs[0, 1])}”"
        return f"score for a {'class' if self.has_classes else 'label'}"

    @cached_property
    def task_sizes(self) -> Array:
        """Each task's labelled rows; for classes, the rows of each."""
        schema, targets = self.schema, self.targets
        y = schema.coding.encode(targets.in_order_of(schema.targets))
        counts = y > 0 if self.has_classes else ~np.isnan(y)
        if schema.sites is None:
            return counts.sum(axis=0)
        sites = task_positions(self.features.table.task_ids, schema.sites, None)
        sizes = [np.bincount(sites + 1, own, len(schema.sites) + 1)[1:] for own in counts.T]
        return np.column_stack(sizes).ravel().astype(int)

    def introduction(self, name: str, tests_sharing: bool) -> list[Element]:
        """Says what the page's few terms mean for these data."""
        n_columns = self.features.n_columns
        parts = [
            f"The model, {name}, predicts {self._predicted} from {counted(n_columns, 'column')}, "
            f"called {'its feature' if n_columns == 1 else 'features'}."
        ]
        if self.has_views:
            views = [view_name(view) for view in self.schema.views]
            parts.append(f"They come in {len(views):,} groups, called views: {some_of(views, 6)}.")
        if self.n_tasks > 1:
            parts.append(self._tasks)
        if tests_sharing:
            parts.append(SHARING_MEANS)
        if self.n_tasks > 1 and not (self.has_classes and self.is_hierarchical):
            parts.append(_ON_TASKS.get(self.family, ""))
        if self.has_views:
            parts.append(_ON_VIEWS.get(self.family, ""))
        return [" ".join(filter(None, parts))]

    @property
    def is_hierarchical(self) -> bool:
        return hasattr(self.estimator, "task_differences")

    @property
    def _predicted(self) -> str:
        coding = self.schema.coding
        if coding.wide:
            kind = "yes-or-no labels" if self.classifies else "targets"
            return f"{len(self.schema.targets):,} {kind} ({some_of(self.schema.targets, 4)})"
        default = "a class" if self.classifies else "a number"
        target = default if self.target is None else f"“{self.target}”"
        if coding.labels is None:
            return target
        if coding.labels.size > _MOST_NAMED_CLASSES:
            return f"{target} (one of {coding.labels.size:,} classes)"
        return f"{target} ({some_of(coding.labels[0], word='or')})"

    @property
    def _tasks(self) -> str:
        if self.schema.has_pairs:
            what = (
                "Telling one class from the rest" if self.has_classes else "Predicting one target"
            )
            where = f"for one value of “{self.task_column}”" if self.task_column else "at one site"
            return f"{what} {where} is called a task."
        if self.has_classes:
            return "Telling one class from the rest is called a task."
        if not self.schema.is_long:
            return "Predicting one of the targets is called a task."
        if self.task_column in (None, "task"):
            return f"The rows come from {self.n_tasks:,} sources, such as sites, called tasks."
        return f"Each of the {self.n_tasks:,} values of “{self.task_column}” is called a task."
