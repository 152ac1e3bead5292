"""Extremely randomised trees, grown by scikit-learn, for labels that are partly unknown."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context

from polytask._estimators.ensemble.rows import Examples, Inputs, Learnt
from polytask._estimators.ensemble.trees import FEWEST_IN_A_LEAF, Trees, constant, mean_of
from polytask._numerics.loop import raise_if_cancelled
from polytask._state import record
from polytask._typing import Array

# For each fold: trees for all targets together, and for each target alone.
_JOINT_TREES, _OWN_TREES = 20, 6
_MOST_FEATURES_TRIED, _MOST_LEAVES = 300, 500
# Exact means of two leaves that differ by one row would give that row's y. So they are rounded to
# this share of y's deviation, on a grid that each tree shifts, so that the errors cancel.
_STEP = 0.25


@record("Forest", "trees")
@dataclass(frozen=True, eq=False)
class Forest:
    trees: Trees

    def predict(self, inputs: Inputs) -> Array:
        return self.trees.predict(inputs.features)


def fit_forest(examples: Examples, joint: bool) -> Learnt:
    """A `joint` tree splits for all targets at once, which pays where they are alike."""
    (n, k), X = examples.y.shape, examples.standardized().astype(np.float32)
    units, means, learnable = examples.units, examples.means, examples.learnable
    z = np.where(examples.weight > 0, (examples.y - means) / units, 0.0)
    reach = 0.99 if examples.loss == "logistic" else 1.0  # No class is ever certain.
    step = _STEP * (examples.loss == "squared")
    tried = X.shape[1] if examples.loss == "squared" else -(-X.shape[1] // 3)
    settings = {
        "max_features": min(tried, _MOST_FEATURES_TRIED),
        "min_samples_leaf": max(FEWEST_IN_A_LEAF, n // _MOST_LEAVES),
        "random_state": np.random.RandomState(examples.seed),
    }
    held_out, importance, parts = np.tile(means, (n, 1)), np.zeros(X.shape[1]), []
    for own in [slice(None)] if joint else [slice(j, j + 1) for j in range(k)]:
        if not learnable[own].any():
            parts.append([constant(means[own][0])])
            continue
        known, gains, by_fold = examples.weight[:, own].any(axis=1), np.zeros(X.shape[1]), []
        for fold in np.unique(examples.folds[known]):
            train, test = known & (examples.folds != fold), known & (examples.folds == fold)
            data = X[train], z[train, own], examples.weight[train, own]
            grown = _grow(*data, _JOINT_TREES if joint else _OWN_TREES, settings)
            gains += sum(tree.compute_feature_importances(False) for tree in grown)
            trees = _read(grown, *data, means[own], reach * units[own], step)
            by_fold.append(trees.unstandardized(examples.centre, examples.scale))
            held_out[test, own] = by_fold[-1].predict(examples.inputs.features[test])
        spread = (held_out[known, own] / units[own]).var(axis=0).sum()
        importance += spread * gains / (gains.sum() or 1.0)
        parts.append(by_fold)
    return Learnt(Forest(mean_of(parts)), held_out, importance)


def _grow(X: Any, z: Array, weight: Array, count: int, settings: dict[str, Any]) -> list[Any]:
    """Tree by tree, since a forest's checks and copies take longer than small trees do."""
    from sklearn.tree import ExtraTreeRegressor

    raise_if_cancelled()
    X = np.asfortranarray(X) if isinstance(X, np.ndarray) else _with_short_indices(X.tocsc())
    model, weight = ExtraTreeRegressor(**settings), weight.max(axis=1)
    with config_context(skip_parameter_validation=True):
        return [model.fit(X, z, weight, check_input=False).tree_ for _ in range(count)]


def _with_short_indices(X: Any) -> Any:
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X.sorted_indices()


def _read(
    grown: list[Any], X: Any, z: Array, weight: Array, means: Array, units: Array, step: float = 0.0
) -> Trees:
    """Their mean. A leaf with too few known labels of a target takes its parent's value for it."""
    sizes = np.array([tree.node_count for tree in grown])
    firsts = np.cumsum(sizes) - sizes
    left, right, columns, thresholds = (
        np.concatenate([getattr(tree, name) for tree in grown])
        for name in ("children_left", "children_right", "feature", "threshold")
    )
    is_split = left >= 0
    children = (np.c_[left, right] + np.repeat(firsts, sizes)[:, None])[is_split]
    parents = np.arange(len(left))
    parents[children] = np.flatnonzero(is_split)[:, None]

    X = np.ascontiguousarray(X) if isinstance(X, np.ndarray) else _with_short_indices(X)
    paths = sparse.hstack([tree.decision_path(X) for tree in grown], "csr").T
    counts, totals, sums = (paths @ own for own in (1.0 * (weight > 0), weight, weight * z))
    values = np.where(counts >= FEWEST_IN_A_LEAF, sums / np.maximum(totals, 1e-300), np.nan)
    values[firsts] = np.nan_to_num(values[firsts])
    while (is_unknown := np.isnan(values)).any():
        values[is_unknown] = values[parents][is_unknown]
    if step:
        shifts = np.repeat((np.arange(len(grown)) + 0.5) / len(grown), sizes)[:, None]
        values = step * (np.rint(values / step + shifts) - shifts)

    number = np.where(is_split, np.cumsum(is_split) - 1, -np.cumsum(~is_split, dtype=int))
    by_split = columns[is_split], thresholds[is_split], number[children], 0 * children
    values = (means + units * values[~is_split]) / len(grown)
    return Trees(number[firsts], 0 * firsts, *by_split, np.zeros(0, dtype=int), values)
