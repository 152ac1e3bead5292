"""A search on Dask input scores the same models as one on the rows of the same folds."""

import dask
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.cases import make_case
from support.cluster import count_reads, in_chunks, logged
from support.summaries import TIGHT, assert_same_model, sorted_case

from polytask import AGILERegressor, CASOClassifier, CASORegressor, MultiTaskSearchCV
from polytask._data.summary import folds
from polytask.model_selection import TaskKFold

pytestmark = pytest.mark.usefixtures("reference_strengths")

GRID = {"beta": [0.01, 1.0]}


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def row_folds(monkeypatch):
    """Gives each row's fold in the last search without groups, on chunks of equal size."""
    by_number, deal = {}, folds._dealt

    def by_fold(n_splits, seed, partition, number, groups, original=folds._by_fold):
        fold = deal(partition, n_splits, np.random.default_rng([seed, number]))
        by_number[number] = partition.order, fold
        return original(n_splits, seed, partition, number, groups)

    def collect(n_rows, chunk_rows):
        fold_of_row = np.full(n_rows, -1)
        for number, (order, fold) in by_number.items():
            fold_of_row[number * chunk_rows + order] = fold
        return fold_of_row

    monkeypatch.setattr(folds, "_by_fold", by_fold)
    return collect


def splits(fold_of_row, n_splits=3):
    return [
        (np.flatnonzero(fold_of_row != i), np.flatnonzero(fold_of_row == i))
        for i in range(n_splits)
    ]


@pytest.mark.parametrize("layout", ["wide", "long"])
@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (CASORegressor(standardize=True, **TIGHT), None),
        (AGILERegressor(views=[2, 4], **TIGHT), GRID | {"fit_intercept": [True, False]}),
    ],
)
def test_scores_and_choice_are_those_of_rows_in_memory(
    tmp_path, row_folds, layout, estimator, grid
):
    case = sorted_case(layout, awkward=True, n=60)
    estimator = clone(estimator).set_params(**case.parameters)
    X, y, weight = in_chunks(25, case.X, case.y, case.weight)
    search = MultiTaskSearchCV(estimator, grid, cv=3).fit(logged(X, tmp_path), y, weight)
    assert count_reads(tmp_path) == X.npartitions

    cv = splits(row_folds(len(case.y), 25))
    expected = MultiTaskSearchCV(estimator, grid, cv=cv)
    expected.fit(case.X, case.y, case.weight)
    for fold in range(3):
        column = f"split{fold}_test_score"
        assert_allclose(search.cv_results_[column], expected.cv_results_[column], rtol=1e-4)
    assert search.best_params_ == pytest.approx(expected.best_params_)
    assert_same_model(search.best_estimator_, expected.best_estimator_, case.X)
    assert_allclose(search.predict(X).compute(), search.predict(case.X))
    assert search.scoring_ == expected.scoring_
    assert search.score(X, y, weight) == pytest.approx(search.score(case.X, case.y, case.weight))


@pytest.mark.parametrize("scoring", [None, "mse", "nmse"])
def test_a_task_column_with_several_targets_in_their_own_units(row_folds, scoring):
    case = make_case(n=60, n_tasks=2)
    case.y[:, 0] = 1000 * case.y[:, 0] + 500 * (np.arange(60) % 3)
    X, estimator = (
        np.c_[np.arange(60) % 3, case.X],
        CASORegressor(task_column=0, alpha=0.1, **TIGHT),
    )
    search = MultiTaskSearchCV(estimator, GRID, cv=3, scoring=scoring)
    search.fit(*in_chunks(30, X, case.y))
    cv = splits(row_folds(60, 30))
    expected = MultiTaskSearchCV(estimator, GRID, cv=cv, scoring=scoring).fit(X, case.y)
    assert search.best_score_ == pytest.approx(expected.best_score_, rel=1e-4)
    lazy = in_chunks(30, X, case.y)
    assert search.score(*lazy) == pytest.approx(expected.score(X, case.y), rel=1e-4)


def test_classifiers_are_scored_by_squared_error_on_signs(row_folds):
    case = make_case(classify=True, n=60)
    labels = np.where(case.y > 0, "yes", "no")
    estimator = CASOClassifier(loss="squared", **TIGHT)
    grid = {"class_weight": [None, "balanced"]}
    search = MultiTaskSearchCV(estimator, grid, cv=TaskKFold(3)).fit(*in_chunks(25, case.X, labels))

    def scorer(model, X, y):
        return -np.mean((model.decision_function(X) - np.where(y == "yes", 1, -1)) ** 2)

    expected = MultiTaskSearchCV(estimator, grid, cv=splits(row_folds(60, 25)), scoring=scorer)
    scores = expected.fit(case.X, labels).cv_results_["mean_test_score"]
    assert_allclose(search.cv_results_["mean_test_score"], scores, rtol=1e-4)
    assert search.scoring_ == "mse"
    assert search.score(case.X, labels) == pytest.approx(scorer(search, case.X, labels))
    with pytest.raises(ValueError, match="not among the classes: 'maybe'"):
        search.score(case.X, np.where(case.y > 0, "yes", "maybe"))


def test_folds_share_out_each_task_and_keep_unlabelled_rows_in_training(row_folds):
    case = make_case("long", awkward=True, n=60)
    X, y = in_chunks(1000, case.X, case.y)
    MultiTaskSearchCV(CASORegressor(task_column=0), GRID, cv=3).fit(X, y)
    fold, known = row_folds(len(case.y), 1000), ~np.isnan(case.y)
    assert (fold[~known] == 3).all()
    assert np.ptp(pd.crosstab(case.X[known, 0], fold[known]).to_numpy(), axis=1).max() <= 1


def test_folds_do_not_balance_the_classes_within_a_task(row_folds):
    X, y = np.c_[np.arange(240) // 6, np.sin(np.arange(240))], np.arange(240) % 2
    estimator = CASOClassifier(task_column=0, loss="squared")
    MultiTaskSearchCV(estimator, {"beta": [1.0]}, cv=3).fit(*in_chunks(240, X, y))
    held_out_means = pd.Series(y).groupby([X[:, 0], row_folds(240, 240)]).mean()
    assert (held_out_means != 0.5).mean() > 0.2  # By chance, 0.4.


def test_a_group_stays_in_one_fold_across_partitions():
    rng = np.random.default_rng(0)
    groups = np.tile(np.arange(40), 4)
    X, y = rng.normal(size=(40, 50))[groups], rng.normal(size=40)[groups]
    search = MultiTaskSearchCV(CASORegressor(), {"beta": [1e-4]})
    assert search.fit(*in_chunks(40, X, y)).best_score_ > -0.2  # Copies leak without groups.
    scores = [
        search.fit(*in_chunks(rows, X, y), groups=groups.astype(str)).best_score_
        for rows in (40, 7)
    ]
    assert scores[0] < -0.5
    assert scores[0] == pytest.approx(scores[1], rel=1e-4)


def test_a_task_of_one_row_stays_in_every_training_set():
    case = make_case("long")
    case.X[0, 0] = 9
    search = MultiTaskSearchCV(CASORegressor(task_column=0, **TIGHT), GRID)
    search.fit(*in_chunks(10, case.X, case.y))
    assert np.isfinite(search.best_score_)
    assert_same_model(search.best_estimator_, clone(search.best_estimator_).fit(case.X, case.y))
    with pytest.raises(ValueError, match="If each task is one group"):
        search.fit(*in_chunks(10, case.X, case.y), groups=case.X[:, 0])


@pytest.mark.parametrize(
    ("search", "message"),
    [
        (MultiTaskSearchCV(CASORegressor(), scoring="r2"), "Use scoring='mse'"),
        (MultiTaskSearchCV(CASORegressor(), cv=KFold()), "cv must be a number"),
        (MultiTaskSearchCV(CASOClassifier(), {"loss": ["squared", "hinge"]}), "loss='hinge'"),
        (MultiTaskSearchCV(make_pipeline(StandardScaler(), CASORegressor())), "Pipeline"),
    ],
)
def test_refusals_come_before_the_pass(tmp_path, search, message):
    case = make_case(classify=True)
    with pytest.raises(ValueError, match=message):
        search.fit(logged(*in_chunks(10, case.X), tmp_path), case.y)
    assert count_reads(tmp_path) == 0


def test_a_search_over_a_pipeline_refuses_to_score_dask_input():
    case = make_case()
    model = make_pipeline(StandardScaler(), CASORegressor(alpha=1.0, beta=1.0, n_components=1))
    search = MultiTaskSearchCV(model, cv=2).fit(case.X, case.y)
    with pytest.raises(ValueError, match="only on rows in memory"):
        search.score(*in_chunks(10, case.X, case.y))
