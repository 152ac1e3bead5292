"""Trees as plain data give what the libraries that grew them give."""

import lightgbm
import numpy as np
import pytest
from scipy import sparse
from sklearn.tree import ExtraTreeRegressor

from polytask._estimators.ensemble import boosting, forest
from polytask._estimators.ensemble.rows import Examples
from polytask._estimators.ensemble.trees import Trees, constant, mean_of


def in_own_units(d):
    return Examples(None, None, None, None, "squared", False, np.zeros(d), np.ones(d), 0)


def leaf_sizes(trees, X, levels=()):
    """How many rows reach each leaf that any reaches, by giving every leaf a column of its own."""
    n_leaves = len(trees.values)
    fields = vars(trees) | {"values": np.eye(n_leaves), "outputs": 0 * trees.outputs}
    counts = Trees(**fields).predict(X, levels).sum(axis=0)
    return counts[counts > 0]


@pytest.mark.parametrize("seed", range(3))
def test_lightgbm_gives_the_same_scores_with_many_levels_and_unseen_ones(seed):
    rng = np.random.default_rng(seed)
    X, levels = rng.normal(size=(900, 3)), [rng.integers(n, size=900) for n in (90, 3)]
    y = np.sin(2 * X[:, 0]) + rng.normal(size=90)[levels[0]] + levels[1] * X[:, 1]
    settings = boosting._SETTINGS | boosting._FOR_GROUPINGS
    rows = lightgbm.Dataset(np.c_[X, *levels], y, categorical_feature=[3, 4])
    booster = lightgbm.train(settings, rows, 30)
    trees = boosting._read(booster.model_to_string(), 1.0, in_own_units(3))
    assert (np.ptp(trees.sets, axis=1) > 1).any()
    levels[0][:50], levels[1][40:60] = -1, 500
    expected = booster.predict(np.c_[X, *levels])
    assert trees.predict(X, levels)[:, 0] == pytest.approx(expected)
    assert trees.predict(sparse.csr_array(X), levels)[:, 0] == pytest.approx(expected)


def test_a_leaf_of_one_or_two_rows_is_cut_off():
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(200, 2)), rng.exponential(size=200) ** 4
    rows = lightgbm.Dataset(X, rng.normal(size=200), weight=weight)
    text = lightgbm.train(boosting._SETTINGS, rows, 20).model_to_string()
    is_small = boosting._field(text, "leaf_count") < 3
    assert is_small.any()
    trees = boosting._read(text, 1.0, in_own_units(2))
    assert leaf_sizes(trees, X).min() >= 3
    assert not trees.values[is_small].any()


def test_scikit_learn_gives_the_same_scores():
    rng = np.random.default_rng(0)
    X, z, weight = rng.normal(size=(80, 4)).astype("f4"), rng.normal(size=(80, 2)), np.ones((80, 2))
    models = [ExtraTreeRegressor(min_samples_leaf=3, random_state=s).fit(X, z) for s in range(5)]
    trees = forest._read([m.tree_ for m in models], X, z, weight, np.zeros(2), np.ones(2))
    new = rng.normal(size=(300, 4)).astype("f4")
    assert trees.predict(new) == pytest.approx(np.mean([m.predict(new) for m in models], axis=0))
    assert leaf_sizes(trees, X).min() >= 3


def test_no_leaf_holds_a_label_that_few_of_its_rows_have():
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(90, 3)).astype("f4"), 1.0 * (rng.random((90, 2)) < [1, 0.3])
    z = weight * 2.0 ** np.c_[np.zeros(90), np.cumsum(weight[:, 1])]  # Sums tell their terms.
    grown = forest._grow(X, z, weight, 1, {"min_samples_leaf": 3, "random_state": 0})
    values = forest._read(grown, X, z, weight, np.zeros(2), np.ones(2)).values[:, 1]
    labels = z[weight[:, 1] > 0, 1]
    assert len(np.unique(values)) > 3
    assert not np.isin(values, (labels[:, None] + labels) / 2).any()


def test_blocks_of_columns_are_averaged_apart():
    trees = mean_of([[constant(1.0), constant(2.0)], [constant(7.0)]])
    assert trees.predict(np.zeros((2, 1))).tolist() == [[1.5, 7.0]] * 2


def stump(**changes):
    fields = {"roots": [0], "outputs": [0], "columns": [0], "thresholds": [0.0], "words": [1]}
    fields |= {"children": [[-1, -2]], "sets": [[0, 0]], "values": [[1.0], [2.0]]}
    return Trees(**{name: np.array(own) for name, own in (fields | changes).items()})


@pytest.mark.parametrize(
    "damage",
    [
        *({"children": [pair]} for pair in ([0, -1], [-3, -1], [1, -1], [-1.5, -2])),
        *({"columns": [-1]}, {"outputs": [-1]}, {"sets": [[0, 2]]}, {"values": [1.0, 2.0]}),
    ],
)
def test_a_loop_or_a_position_that_does_not_exist_is_refused(damage):
    with pytest.raises(ValueError, match="damaged"):
        stump(**damage)


def test_no_value_makes_a_split_read_beyond_its_set():
    X = np.array([[0.0], [1], [32], [-1], [1e300], [np.nan]])
    assert stump(sets=[[0, 1]]).predict(X)[:, 0].tolist() == [1, 2, 2, 2, 2, 2]
