import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polytask.model_selection import TaskKFold


def held_out(splits):
    return np.concatenate([test for _, test in splits])


@given(seed=st.integers(0, 10**6))
def test_tasks_of_any_size_stay_in_training(seed):
    rng = np.random.default_rng(seed)
    task = rng.permutation(np.repeat(np.arange(4), [1, 3, 9, 200]))
    X, y = np.c_[task, task], rng.normal(size=len(task))
    splits = list(TaskKFold(5, task_column=0, random_state=seed).split(X, y))
    assert sorted(held_out(splits)) == np.flatnonzero(task > 0).tolist()
    for train, test in splits:
        assert sorted([*train, *test]) == list(range(len(y)))
        assert set(task[train]) == {0, 1, 2, 3}
        assert (task[test] == 3).sum() == 40


@given(seed=st.integers(0, 10**6))
def test_rare_positives_are_spread_and_unlabelled_rows_train(seed):
    rng = np.random.default_rng(seed)
    y = (rng.random((110, 3)) < 0.4).astype(float)
    y[:, 0] = np.isin(np.arange(110), rng.choice(100, 5, replace=False))
    y[100:] = np.nan
    splits = list(TaskKFold(5, random_state=seed).split(y, y))
    assert sorted(held_out(splits)) == list(range(100))
    assert [(len(test), y[test, 0].sum()) for _, test in splits] == [(20, 1)] * 5


@given(seed=st.integers(0, 10**6))
def test_groups_stay_together_with_their_unlabelled_rows(seed):
    rng = np.random.default_rng(seed)
    groups, task = rng.integers(15, size=60), rng.integers(6, size=60)
    y = np.where(rng.random(60) < 0.2, np.nan, rng.integers(2, size=60))
    known = ~np.isnan(y)
    cv = TaskKFold(3, task_column=0, random_state=seed)
    for train, test in cv.split(np.c_[task, task], y, groups.astype(str)):
        assert len(test)
        assert not set(groups[train]) & set(groups[test])
        assert set(task[train[known[train]]]) == set(task[known])


def test_the_seed_decides_the_folds():
    y = np.arange(30.0) / 7
    folds = [held_out(TaskKFold(random_state=s).split(y[:, None], y)).tolist() for s in (0, 0, 1)]
    assert folds[0] == folds[1] != folds[2]


def test_impossible_folds_are_explained():
    task = np.repeat(np.arange(5), 4)
    X, y = np.c_[task, task], np.arange(20.0)
    with pytest.raises(ValueError, match="each task is one group"):
        list(TaskKFold(task_column=0).split(X, y, groups=task))
    with pytest.raises(ValueError, match="at least 2"):
        list(TaskKFold(1).split(X, y))
    with pytest.raises(ValueError, match="groups needs one value"):
        list(TaskKFold().split(X, y, groups=[1, 2]))
