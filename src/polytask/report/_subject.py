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
from polytask.plot._intervals import separate_targets
from polytask.plot._style import plain, task_noun, view_name
from polytask.report._blocks import Element, some_of

_MODEL_NAMES = {"CASO": "cASO", "CoMVL": "coMVL", "CSLMVMT": "CSL-MVMT", "IteM2": "IteM²"}
_MOST_NAMED_CLASSES = 6
_ROLES = {"labels": "a grouping", "grouping": "a grouping", "amounts": "the exposure"}
_ONE_CLASS = "Telling one class from the rest"
SHARING_MEANS = "Sharing means that the tasks learn from each other, and are not each fitted alone."
_PICKS = "This model picks features that serve all tasks"
_MIXES = "This model finds a few mixes of the features that serve all tasks"
# What a model does with several tasks, and what with several views.
_ON_TASKS = {
    "Hierarchical": "This is a mixed model: it learns typical effects, and lets each task "
    "depart from them as far as that task's own rows justify.",
    **dict.fromkeys(("AGILE", "Dirty"), f"{_PICKS}, and lets a task add some of its own."),
    **dict.fromkeys(("cASO", "ASO", "TraceNorm", "SquaredTraceNorm"), f"{_MIXES}."),
    "L21": "This model picks one set of features for all tasks.",
    "Graph": "This model draws the tasks' effects towards each other.",
    "Fused": "This model keeps the effects of neighbouring tasks alike.",
    "FeatureGroups": "This model keeps or drops whole groups of features, for all tasks at once.",
    "CSL-MVMT": "This model finds a few mixes of each view's features that serve all tasks.",
    "RobustFeatures": f"{_PICKS}, and lets a few tasks stand apart.",
    "RobustLowRank": f"{_MIXES}, and lets a few tasks stand apart.",
    "Ridge": "This model fits each task's effects alone, and draws them towards zero.",
    "ElasticNet": "This model fits each task's effects alone, and picks features for each.",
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
        self.has_units = self.schema.coding.wide and not self.classifies
        if self.has_units:
            y = self.schema.coding.encode(self.targets.in_order_of(self.schema.targets))
            spreads = np.nanstd(y, axis=0)
            self.features.factors = 1 / np.where(spreads > 0, spreads, 1.0)
        elif hasattr(self.estimator, "calibration_"):  # Its scores are `coef_` times these slopes.
            self.features.factors = self.estimator.calibration_[0]
        self.is_hierarchical = hasattr(self.estimator, "task_differences")
        columns = self.schema.columns
        is_named = columns.names is not None and self.schema.is_long
        self.task_column = str(columns.column_names[columns.task_position]) if is_named else None
        names = self.targets.names
        self.target = names[0] if len(names) == 1 and isinstance(names[0], str) else None
        name = family(model) or ""
        self.family = _MODEL_NAMES.get(name, name)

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
        names, kinds = self.schema.columns.column_names, self.schema.columns.kinds
        if aside := [f"“{names[j]}” as {_ROLES[kinds[j]]}" for j in kinds if kinds[j] in _ROLES]:
            parts.append(f"It also uses {some_of(aside)}.")
        if self.has_views:
            views = [view_name(view) for view in self.schema.views]
            parts.append(f"They come in {len(views):,} groups, called views: {some_of(views, 6)}.")
        if self.n_tasks > 1:
            parts.append(self._tasks)
        if tests_sharing:
            parts.append(SHARING_MEANS)
        is_apart = self.is_hierarchical and not self.schema.is_long and separate_targets(self.model)
        if self.n_tasks > 1 and not is_apart:
            parts.append(_ON_TASKS.get(self.family, ""))
        if self.has_views:
            parts.append(_ON_VIEWS.get(self.family, ""))
        return [" ".join(filter(None, parts))]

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
            what = _ONE_CLASS if self.has_classes else "Predicting one target"
            where = f"for one value of “{self.task_column}”" if self.task_column else "at one site"
            return f"{what} {where} is called a task."
        if self.has_classes:
            return f"{_ONE_CLASS} is called a task."
        if not self.schema.is_long:
            return "Predicting one of the targets is called a task."
        if self.task_column in (None, "task"):
            return f"The rows come from {self.n_tasks:,} sources, such as sites, called tasks."
        return f"Each of the {self.n_tasks:,} values of “{self.task_column}” is called a task."
