"""The fitted model that a page is about, and the words for its tasks and its target."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import is_classifier

from polytask._charts.features import Features
from polytask._charts.hierarchical import separate_targets
from polytask._charts.words import plain, task_noun
from polytask._data.dataset import Dataset
from polytask._data.labels import read_targets
from polytask._data.rarity import set_by_few
from polytask._data.table import task_positions
from polytask._data.weights import read_sample_weight
from polytask._errors import InputError
from polytask._estimators.protocol import final_estimator, schema_of
from polytask._parameters import counted
from polytask._state import FEWEST_ROWS
from polytask._typing import Array
from polytask.model_selection._compare import family
from polytask.model_selection._steps import with_last_step
from polytask.report._blocks import some_of

_MODEL_NAMES = {"CASO": "cASO", "CoMVL": "coMVL", "CSLMVMT": "CSL-MVMT", "IteM2": "IteM²"}
_MOST_NAMED_CLASSES = 6
_ONE_CLASS = "Telling one class from the rest"
_PICKS = "This model picks features that serve all tasks"
_MIXES = "This model finds a few mixes of the features that serve all tasks"
# What a model does with several tasks, and what with several views.
_ON_TASKS = {
    "Hierarchical": "A mixed model learns typical effects, and lets each task "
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
    """Of an ensemble, `model` and `estimator` are the member that a person can read."""

    def __init__(self, model: Any, data: Dataset, sample_weight: Any) -> None:
        self.ensemble = final_estimator(model) if family(model) == "Ensemble" else None
        if self.ensemble is not None:
            model = with_last_step(getattr(model, "best_estimator_", model), self.ensemble.linear_)
        self.model, self.data = model, data
        self.estimator, self.schema = final_estimator(model), schema_of(model)
        self.features, self.targets = Features(model, data.X), read_targets(data.y)
        self.classifies, self.n_tasks = is_classifier(self.estimator), len(self.schema.tasks)
        self.has_classes = self.schema.coding.classes is not None  # Each a task, at every site.
        self.has_counts = getattr(self.estimator, "loss", None) == "poisson"
        self.has_views = len(self.schema.views) > 1
        self.noun = task_noun(self.schema)
        self.nouns = "classes" if self.noun == "class" else "tasks"
        self.has_units = self.schema.coding.wide and not self.classifies
        y = self.schema.coding.encode(self.targets.in_order_of(self.schema.targets))
        if self.has_units:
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
        weight = read_sample_weight(sample_weight, len(self.targets.known))
        self.task_sizes = self._task_sizes(y, weight)
        sizes = self.task_sizes.sum(axis=0)
        if self.schema.coding.wide and self.classifies:  # A rare label's effects describe its rows.
            sizes = np.minimum(*((side * y[weight > 0] > 0).sum(axis=0) for side in (1, -1)))
        # A task's result, or a category's, that few rows set is close to those rows' own values.
        self.features.tasks = np.flatnonzero(np.minimum(self.task_sizes, sizes) >= FEWEST_ROWS)
        self._rare = _rare_features(self.features, self.targets.known.any(axis=1) & (weight > 0))
        self.features.is_rare[:] = [*map(self.is_rare, self.features.names)]
        self.named_tasks = self.schema.tasks[self.features.tasks]
        self.named_targets = self.schema.targets[sizes >= FEWEST_ROWS]

    @property
    def outcome(self) -> str:
        """What an effect moves, to follow "the"."""
        pairs = self.schema.coding.pairs
        if not self.classifies:
            return "prediction" if self.target is None else f"predicted “{self.target}”"
        if pairs is not None and len(pairs) == 1:
            return f"score for “{plain(pairs[0, 1])}”"
        return f"score for a {'class' if self.has_classes else 'label'}"

    def _task_sizes(self, y: Array, weight: Array) -> Array:
        """Sites x targets: the labelled rows; for classes, the rows of each."""
        schema = self.schema
        if len(y) != self.features.table.features.shape[0]:
            raise InputError("data must have one row of y for each row of X.")
        counts = y > 0 if self.has_classes else ~np.isnan(y)
        counts &= weight[:, None] > 0
        if schema.sites is None:
            return counts.sum(axis=0)[None]
        sites = task_positions(self.features.table.task_ids, schema.sites, None)
        sizes = [np.bincount(sites + 1, own, len(schema.sites) + 1)[1:] for own in counts.T]
        return np.column_stack(sizes).astype(int)

    def is_rare(self, feature: str) -> bool:
        """A product is if either of its sides is."""
        return not self._rare.isdisjoint([feature, *feature.split(":")])

    def varies_within_tasks(self, feature: str) -> bool:
        column: Any = self.features.matrix[:, [self.features.names.tolist().index(feature)]]
        values = pd.Series(np.ravel(column.toarray() if sparse.issparse(column) else column))
        return bool(values.groupby(self.features.table.task_ids).nunique().mean() > 1.1)

    def headline(self) -> str:
        kind = "A mixed model" if self.is_hierarchical else f"The model {self.family}"
        if self.ensemble is not None:
            used = np.count_nonzero([*self.ensemble.weights_.values()])
            kind = f"A blend of {used} models" if used > 1 else "The best of several models"
        text = (
            f"{kind} predicts {self._predicted} from {counted(self.features.n_columns, 'feature')}"
        )
        text += f" in {len(self.schema.views):,} views" * self.has_views
        text += f", learnt from {counted(self.targets.known.any(axis=1).sum(), 'row')}"
        sites = self.schema.sites
        return f"{text}." if sites is None else f"{text} of {counted(len(sites), 'task')}."

    def introduction(self) -> str:
        """Says what the page's few terms mean for these data."""
        parts = []
        if self.ensemble is not None:
            member = "a mixed model" if self.is_hierarchical else self.family
            parts.append(
                f"The effects on this page are those of the blend's linear member, {member}."
            )
        is_apart = self.is_hierarchical and separate_targets(self.model)
        shares = self.schema.is_long or (self.family in _ON_TASKS and not is_apart)
        if self.n_tasks > 1 and shares:
            parts += [self._tasks, _ON_TASKS.get(self.family, "")]
        if self.has_views:
            parts.append("A view is a group of columns from one source.")
            parts.append(_ON_VIEWS.get(self.family, ""))
        return " ".join(filter(None, parts))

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
        has_rare = self.has_classes and len(self.named_targets) < coding.labels.size
        if coding.labels.size > _MOST_NAMED_CLASSES or has_rare:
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
            return "The rows come from several sources, such as sites or people, called tasks."
        return f"Each value of “{self.task_column}” is called a task."


def _rare_features(features: Features, is_labelled: Array) -> set[str]:
    """Those that few rows set, or few of the labelled ones."""
    if not len(features.names):
        return set()
    matrix = features.matrix if is_labelled.all() else features.matrix[is_labelled]
    found = [*set_by_few(matrix)[0], *set_by_few(features.matrix)[0]]
    for column in features.text_columns:  # A blank holds a little of every level.
        counts = np.ravel((matrix[:, column.positions] == 1).sum(axis=0))
        found += column.positions[(counts < FEWEST_ROWS) & (column.steps == 1)].tolist()
    return set(features.names[found])
