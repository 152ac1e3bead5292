"""Which members suit the data's shape. One that cannot help is not fitted."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from polytask._data.source import RowSource
from polytask._data.table import Columns
from polytask._estimators.ensemble.boosting import fit_boosted_trees
from polytask._estimators.ensemble.forest import fit_forest
from polytask._estimators.ensemble.rows import Examples, Learnt
from polytask._estimators.ensemble.smooth import fit_smooth
from polytask._estimators.ensemble.task_curves import curved_features, fit_task_curves
from polytask._typing import Array

_FEWEST_ROWS = 30  # Held-out errors of fewer cannot tell members apart.
# Labelled rows times features times the smaller of the two, times the targets or classes.
_MOST_HIERARCHICAL_WORK = {False: 3e10, True: 8e9}
_MOST_WIDE_FEATURES = 1000
_MOST_CURVES, _MOST_CURVED_FEATURES, _MOST_CURVED_CELLS = 20, 100, 500_000
_ROWS_TO_BOOST = {True: 60, False: 300}  # Of a target, with and without groupings.
_MOST_BOOSTED_CELLS = 5e7  # For several targets or classes, each of which has its own trees.
_MOST_SMOOTH_ROWS, _MOST_FOREST_CELLS = 1500, 2e6
_MOST_LEVELS = 20_000  # LightGBM's time grows with the levels of a grouping.
# With fewer features there is nothing to choose. The hierarchical model chooses well among some
# more, unless the tasks' own slopes matter: unless they give this much of the error's variance.
_FEW_FEATURES, _SOME_FEATURES, _OWN_SLOPES = 10, 40, 0.25
_NEARLY, _FAR_BEHIND = {"agile": 1.02, "caso": 1.05}, 1.1  # Ratios of errors.


def shape_of(source: RowSource, classify: bool) -> tuple[int, int, int]:
    """The labelled rows, the features, and the targets or classes."""
    values, known = source.targets.values, source.targets.known
    n_rows, d, k = int(known.any(axis=1).sum()), source.features.shape[1], known.shape[1]
    n_classes = len(set(values[known].tolist())) if classify and k == 1 else 0
    return n_rows, d, n_classes if n_classes > 2 else k


def suits_hierarchical(n_rows: int, d: int, k: int, classify: bool) -> bool:
    """With far more features than rows, ViewRidge predicts as well in a third of the memory."""
    is_quick = k * n_rows * d * min(n_rows, d) <= _MOST_HIERARCHICAL_WORK[classify]
    return is_quick and d <= max(n_rows, _MOST_WIDE_FEATURES)


def curves_for(columns: Columns, covariates: Array, features: Any, n_rows: int) -> Any:
    """A covariate keeps its plain slope. With many rows, the trees find the curves sooner."""
    d = features.shape[1]
    is_small = d <= min(_MOST_CURVED_FEATURES, n_rows / 10) and n_rows * d <= _MOST_CURVED_CELLS
    if not (is_small and isinstance(features, np.ndarray)):
        return None
    positions = np.delete(columns.feature_positions, covariates).tolist()
    numeric = [j for j in positions if j not in columns.levels]
    if not 0 < len(numeric) <= _MOST_CURVES:
        return None
    return numeric if columns.names is None else [columns.names[j] for j in numeric]


def flexible_members(
    examples: Examples, views: list[Array], groups: Array | None, has_tasks: bool
) -> dict[str, Callable[[], Learnt]]:
    """By name, the fits of the members that are not linear."""
    inputs, (n_rows, k), d = examples.inputs, examples.y.shape, len(examples.scale)
    if n_rows < _FEWEST_ROWS or not (d and examples.learnable.any()):
        return {}
    cells = inputs.features.size
    found: dict[str, Callable[[], Learnt]] = {}
    rows = np.count_nonzero(examples.weight) / k
    boosts = rows >= max(_ROWS_TO_BOOST[bool(inputs.levels)], 5 * d)
    boosts &= k == 1 or k * cells <= _MOST_BOOSTED_CELLS
    if boosts:
        boost = partial(fit_boosted_trees, examples)
        found["corrected"] = partial(boost, "linear")
        found["boosted_trees"] = partial(boost, "task")
        if inputs.levels and max(own.max() for own in inputs.levels) < _MOST_LEVELS:
            found["task_trees"] = partial(boost, "level")
    if has_tasks and d <= _MOST_CURVED_FEATURES and (features := curved_features(examples)):
        found["task_curves"] = partial(fit_task_curves, examples, features)
    # The rest know nothing of groupings or exposures.
    if examples.loss == "poisson" or (boosts and inputs.levels):
        return found
    if n_rows <= _MOST_SMOOTH_ROWS:
        found["smooth"] = partial(fit_smooth, examples, views, groups)
    if n_rows <= _MOST_SMOOTH_ROWS or (not boosts and cells <= _MOST_FOREST_CELLS):
        found["extra_trees"] = partial(fit_forest, examples, True)
        if k > 1 and not examples.exclusive and k * cells <= _MOST_FOREST_CELLS:
            found["separate_trees"] = partial(fit_forest, examples, False)
    return found


def is_like_text(examples: Examples) -> bool:
    features, (n_rows, d) = examples.inputs.features, examples.inputs.features.shape
    return d > _MOST_WIDE_FEATURES and (features != 0).sum() < n_rows * d / 10


def trees_are_far_behind(explained: dict[str, float]) -> bool:
    """On text, the signal is then spread over many words, and no slower member gains."""
    linear = next(iter(explained.values()))
    return 1 - explained.get("extra_trees", linear) > _FAR_BEHIND * (1 - linear)


def papers_models(examples: Examples, n_tasks: int, d: int, has_tasks: bool) -> list[str]:
    """Those that the shape leaves a chance. `d` leaves out the covariates."""
    n_rows, n_labels = len(examples.y), np.count_nonzero(examples.weight)
    can_win = d >= _FEW_FEATURES and n_labels / n_tasks < 10 * d
    if can_win and has_tasks and d < _SOME_FEATURES:
        inputs = examples.inputs
        own = pd.DataFrame(inputs.linear - inputs.shared)
        slopes = (own - own.groupby(inputs.levels[0]).transform("mean")).to_numpy()
        sizes = [(examples.weight * each**2).sum() for each in (slopes, examples.y - inputs.linear)]
        can_win = sizes[0] > _OWN_SLOPES * sizes[1]
    if not can_win or n_rows < _FEWEST_ROWS or examples.loss == "poisson":
        return []
    return ["agile", "caso"] if n_tasks > 3 and not examples.exclusive else ["agile"]


def has_a_chance(paper: str, explained: dict[str, float]) -> bool:
    """From the held-out R² of the members so far, of which the first is the linear one.

    AGILE wins where few features matter. Trees then beat the linear member too, but kernels do
    not. cASO gains on the linear member only where that is about the best, and finds something.
    """
    linear = next(iter(explained.values()))
    best = explained.get("smooth", -np.inf) if paper == "agile" else max(explained.values())
    return 1 - linear < _NEARLY[paper] * (1 - best) and (paper == "agile" or linear > 0)
