"""Boosted trees, grown by LightGBM on each fold, and averaged."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from polytask._estimators.ensemble.rows import Examples, Inputs, Learnt, inverse_link, link
from polytask._estimators.ensemble.trees import FEWEST_IN_A_LEAF, Trees, constant, mean_of, shifted
from polytask._numerics.loop import raise_if_cancelled
from polytask._state import record
from polytask._typing import Array

_OBJECTIVES = {"squared": "l2", "logistic": "binary", "poisson": "poisson"}
_SETTINGS = {
    "num_leaves": 10,
    "min_data_in_leaf": 5,
    "lambda_l2": 2,
    "max_bin": 127,
    "num_threads": 1,
    "force_col_wise": True,
    "verbose": -1,
}
# LightGBM's defaults keep a level of few rows out of every split, and tasks have few rows.
_FOR_GROUPINGS = {
    "num_leaves": 16,
    "min_data_per_group": 3,
    "cat_smooth": 1,
    "cat_l2": 5,
    "max_cat_threshold": 128,
    "feature_fraction_bynode": 0.8,
}
_MOST_ROUNDS, _ROUNDS_A_CHECK, _LEAST_GAIN = 400, 5, 2e-4
_FEATURES_A_TREE = 60
# With more rows, halves are large enough to learn from, at a quarter of the work of five folds.
_ROWS_FOR_HALVES = 50_000


@record("BoostedTrees", "trees", "start", "level", "loss")
@dataclass(frozen=True, eq=False)
class BoostedTrees:
    trees: Trees
    # What the trees add to: the "linear" member's score, the "task" part of it, or only the
    # overall "level", in which case they also split on the task and the groupings.
    start: str
    level: Array
    loss: str

    def predict(self, inputs: Inputs) -> Array:
        added = self.trees.predict(inputs.features, inputs.levels)
        return inverse_link(self.loss, _starts(inputs, self.start, self.level, self.loss) + added)


def _starts(inputs: Inputs, start: str, level: Array, loss: str) -> Array:
    if start == "linear":
        return link(loss, inputs.linear)
    own = link(loss, inputs.linear) - link(loss, inputs.shared) if start == "task" else 0.0
    return level + inputs.offset + own


def fit_boosted_trees(examples: Examples, start: str) -> Learnt:
    inputs, loss, d = examples.inputs, examples.loss, len(examples.scale)
    exposure = np.average(np.exp(inputs.offset) + 0 * examples.y, 0, examples.weight)
    level = link(loss, examples.means / exposure)
    starts = _starts(inputs, start, level, loss)
    X, levels = examples.standardized(), inputs.levels if start == "level" else []
    if levels:
        stack = np.column_stack if isinstance(X, np.ndarray) else sparse.hstack
        X = stack([X, np.column_stack(levels)])
    X = X if isinstance(X, np.ndarray) else sparse.csr_matrix(X)
    is_large = len(starts) > _ROWS_FOR_HALVES
    examples = replace(examples, folds=examples.folds % 2) if is_large else examples
    folds = examples.folds
    added, importance, parts = np.zeros_like(starts), np.zeros(d), []
    for j, (unit, learnable) in enumerate(
        zip(examples.link_units, examples.learnable, strict=True)
    ):
        if not learnable:
            parts.append([constant(0.0)])
            continue
        rows = np.flatnonzero(examples.weight[:, j])
        y, init = examples.y[rows, j], starts[rows, j]
        if loss == "squared":  # LightGBM holds y in single precision.
            y, init = (y - init) / unit, 0 * init
        known = X if len(rows) == len(starts) else X[rows]
        texts = _boost(known, y, init, examples.weight[rows, j], folds[rows], examples, len(levels))
        parts.append([_read(text, unit, examples) for text in texts])
        for fold, trees in zip(np.unique(folds[rows]), parts[-1], strict=True):
            held_out = inputs.take(at := rows[folds[rows] == fold])
            added[at, j] = trees.predict(held_out.features, held_out.levels)[:, 0]
        gains = np.sum([_gains(text, X.shape[1]) for text in texts], axis=0)
        importance += added[rows, j].var() / unit**2 * gains[:d] / (gains.sum() or 1.0)
    member = BoostedTrees(mean_of(parts), start, level, loss)
    return Learnt(member, inverse_link(loss, starts + added), importance, start == "linear")


def _boost(
    X: Any, y: Array, init: Array, weight: Array, folds: Array, examples: Examples, n_groupings: int
) -> list[str]:
    """Each fold's model as text. All stop at one round, lest a fold's rows choose its own."""
    import lightgbm

    settings: dict[str, Any] = _SETTINGS | (_FOR_GROUPINGS if n_groupings else {})
    # Many rows bear larger steps, which keeps the rounds from growing with them.
    rate = float(np.clip(0.1 * (len(y) / 10_000) ** 0.25, 0.1, 0.3))
    settings |= {"objective": _OBJECTIVES[examples.loss], "learning_rate": rate}
    settings |= {"seed": examples.seed, "feature_fraction": min(_FEATURES_A_TREE / X.shape[1], 1)}
    groupings = list(range(X.shape[1] - n_groupings, X.shape[1]))
    rows = lightgbm.Dataset(
        X, y, weight=weight, init_score=init, categorical_feature=groupings, params=settings
    ).construct()
    boosters, sizes = [], []
    for fold in np.unique(folds):
        parts: Any = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        train, test = map(rows.subset, parts)
        boosters.append(lightgbm.Booster(settings, train).add_valid(test, "held out"))
        sizes.append(weight[folds == fold].sum())
    least, best = np.inf, 0
    for rounds in range(_ROUNDS_A_CHECK, _MOST_ROUNDS + 1, _ROUNDS_A_CHECK):
        raise_if_cancelled()
        for booster in boosters * _ROUNDS_A_CHECK:
            booster.update()
        loss = np.dot(sizes, [booster.eval_valid()[0][2] for booster in boosters]) / sum(sizes)
        # LightGBM's Poisson loss leaves out the part that makes it a deviance.
        if examples.loss == "poisson":
            loss -= np.average(y - y * np.log(np.maximum(y, 1e-300)), weights=weight)
        if loss < least * (1 - _LEAST_GAIN):
            least, best = loss, rounds
        if rounds >= 15 + 1.125 * best:
            break
    return [booster.model_to_string(best) for booster in boosters]


def _field(text: str, name: str, dtype: type = int) -> Array:
    """A field of LightGBM's model file, for all trees in turn."""
    return np.array(" ".join(re.findall(f"\n{name}=(.*)", text)).split(), dtype)


def _gains(text: str, width: int) -> Array:
    return np.bincount(_field(text, "split_feature"), _field(text, "split_gain", float), width)


def _read(text: str, unit: float, examples: Examples) -> Trees:
    n_leaves, n_sets = _field(text, "num_leaves"), _field(text, "num_cat")
    leaves = np.cumsum(n_leaves) - n_leaves
    splits, tree = leaves - np.arange(len(leaves)), np.repeat(range(len(leaves)), n_leaves - 1)
    children = np.c_[_field(text, "left_child"), _field(text, "right_child")]
    children = shifted(children, splits[tree, None], leaves[tree, None])
    thresholds, values = _field(text, "threshold", float), _field(text, "leaf_value", float)

    # A tree numbers its sets in the order of its splits, and counts their words from 0.
    widths = np.diff(_field(text, "cat_boundaries"))
    ends = np.cumsum(widths[widths > 0])
    sets, is_set = np.zeros_like(children), _field(text, "decision_type") % 2 == 1
    sets[is_set] = np.c_[ends - widths[widths > 0], ends]
    assert is_set.sum() == n_sets.sum()

    # LightGBM only estimates a leaf's rows before it splits. A leaf of too few is cut off here.
    is_small = _field(text, "leaf_count") < FEWEST_IN_A_LEAF
    is_cut = (children < 0) & is_small[np.maximum(~children, 0)]
    children = np.where(is_cut, children[:, ::-1], children)
    thresholds[is_cut.any(axis=1)], values[is_small] = 0.0, 0.0

    roots = shifted(np.where(n_leaves > 1, 0, -1), splits, leaves)
    by_split = _field(text, "split_feature"), thresholds, children, sets
    trees = Trees(roots, 0 * roots, *by_split, _field(text, "cat_threshold"), values[:, None])
    trees = trees.unstandardized(examples.centre, examples.scale)
    return replace(trees, values=trees.values * unit)
