import pickle
import warnings
from copy import deepcopy
from functools import partial

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.metrics import get_scorer, make_scorer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.cases import make_case
from support.estimators import REGRESSORS, every

from polytask import (
    CASOClassifier,
    CASORegressor,
    HierarchicalRegressor,
    MultiTaskRegressor,
    MultiTaskSearchCV,
    metrics,
    penalties,
)
from polytask._estimators.protocol import steps_of
from polytask._estimators.tuning import cross_validation, fits
from polytask._numerics import jobs
from polytask.model_selection import TaskKFold, _progress
from polytask.preprocessing import TableEncoder

pytestmark = pytest.mark.usefixtures("reference_strengths")

GRID = {"beta": [0.01, 1.0, 0.1]}


def search_of(model, grid=GRID, **options):
    return MultiTaskSearchCV(model, grid, **{"cv": 3} | options)


def by_params(results):
    names = (repr(sorted(params.items())) for params in results["params"])
    return dict(zip(names, results["mean_test_score"], strict=True))


@pytest.mark.parametrize("layout", ["wide", "long"])
@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (CASORegressor(), {"alpha": [0.1, 1], "beta": [0.01, 1], "standardize": [True, False]}),
        (MultiTaskRegressor(), {"penalty": [penalties.Ridge(), None], "penalty__alpha": [0.1, 1]}),
    ],
)
def test_scores_are_those_of_grid_search(layout, model, grid):
    case = make_case(layout, awkward=True, n=40)
    model = clone(model).set_params(tol=1e-10, **case.parameters)
    cv = TaskKFold(3, task_column=model.task_column)
    ours = search_of(model, grid, cv=cv, scoring="mse").fit(case.X, case.y)
    theirs = GridSearchCV(model, grid, cv=cv, scoring=metrics.get_scorer("mse")).fit(case.X, case.y)
    assert by_params(ours.cv_results_) == pytest.approx(by_params(theirs.cv_results_), rel=1e-3)
    np.testing.assert_allclose(ours.predict(case.X), theirs.predict(case.X), atol=1e-3)


def test_default_grid_tunes_what_is_unset_and_follows_the_scale():
    case = make_case(n=40)
    model = CASORegressor(n_components=2, tol=1e-8)
    search, scaled = (search_of(model, None).fit(factor * case.X, case.y) for factor in (1, 1000))
    assert set(search.best_params_) == {"alpha", "beta", "standardize"}
    assert scaled.best_params_ == pytest.approx(search.best_params_)
    assert scaled.best_score_ == pytest.approx(search.best_score_, rel=1e-3)
    again = clone(model).set_params(**search.best_params_).fit(case.X, case.y)
    np.testing.assert_array_equal(again.coef_, search.best_estimator_.coef_)
    assert pd.DataFrame(search.cv_results_)["rank_test_score"][search.best_index_] == 1
    assert search.cv_metrics_["nmse"] == pytest.approx(-search.best_score_)
    assert model.alpha is None


def test_a_held_out_row_does_not_reach_its_folds_model():
    case = make_case(n=30)
    model = make_pipeline(StandardScaler(), CASORegressor(standardize=True, n_components=1))
    spoiled, fitted = case.X.copy(), []
    spoiled[0] = 1e6

    def record(model, X, y):
        fitted.append(model[-1].coef_)
        return 0.0

    split = [(np.arange(10, 30), np.arange(10))]
    for X in (case.X, spoiled):
        search_of(model, None, cv=split, scoring=record).fit(X, case.y)
    np.testing.assert_array_equal(*np.split(np.array(fitted), 2))


def test_groups_expose_pure_noise():
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(100), 4)
    X = rng.normal(size=(100, 120))[patient] + rng.normal(size=(400, 120)) / 10
    y = rng.integers(2, size=(100, 4))[patient]
    search = search_of(CASOClassifier(loss="squared"))
    assert search.fit(X, y).best_score_ > 0.9
    assert search.fit(X, y, groups=patient).best_score_ == pytest.approx(0.5, abs=0.1)


def test_groups_of_whole_tasks_score_a_model_on_new_tasks():
    rng, site = np.random.default_rng(0), np.arange(120) % 12
    X = pd.DataFrame({"x": rng.normal(size=120), "site": site})
    y = X.x + 3 * rng.normal(size=12)[site] + rng.normal(size=120) / 10
    search = search_of(HierarchicalRegressor(task_column="site", varying=[]), None)
    assert search.fit(X, y).cv_metrics_["mse"] < 0.05
    assert search.fit(X, y, groups=site).cv_metrics_["mse"] > 3
    assert search.task_differences().equals(search.best_estimator_.task_differences())
    with pytest.raises(ValueError, match="unseen='mean'"):
        search_of(CASORegressor(task_column="site")).fit(X, y, groups=site)


def test_the_folds_do_not_give_away_a_tasks_prevalence():
    rng, site = np.random.default_rng(0), np.repeat(np.arange(150), 10)
    X, y = np.c_[site, rng.normal(size=1500)], rng.integers(2, size=1500)
    model = CASOClassifier(task_column=0, loss="squared", pool_intercepts=1.0)
    for cv in (3, TaskKFold(3)):
        scores = search_of(model, {}, cv=cv).fit(X, y).cv_metrics_
        assert scores["auc_pooled"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("tol", [1e-2, 1e-3])  # The second grid is large enough to be climbed.
def test_one_job_and_two_agree_exactly(tol, monkeypatch):
    monkeypatch.setattr(jobs, "_LEAST_SECONDS", 0)  # So small a search would else use one thread.
    monkeypatch.setattr(jobs, "_LEAST_CORES", 0)
    case = make_case(classify=True, awkward=True, n=40)
    model = CASOClassifier(tol=tol, **({"n_components": 1} if tol == 1e-2 else {"alpha": 0.1}))
    one, two = (
        search_of(model, None, scoring="f1_macro", n_jobs=n).fit(case.X, case.y) for n in (1, 2)
    )
    assert one.cv_results_["screened"].any() == (tol < 1e-2)
    assert one.cv_metrics_ == two.cv_metrics_
    for name in one.cv_results_.keys() - {"mean_fit_time"}:
        np.testing.assert_array_equal(one.cv_results_[name], two.cv_results_[name])
    assert one.best_estimator_.threshold == two.best_estimator_.threshold
    np.testing.assert_array_equal(one.best_estimator_.coef_, two.best_estimator_.coef_)


@every([model for model in REGRESSORS if steps_of(model).grid()])
def test_workers_with_their_own_copies_of_the_folds_agree_exactly(model, monkeypatch):
    case, model = make_case(), clone(model).set_params(tol=1e-2)
    search = search_of(model, None, cv=[(np.arange(16), np.arange(16, 24))])
    shared = search.fit(case.X, case.y).cv_results_
    monkeypatch.setattr(cross_validation, "fit_chain", lambda *job: fits.fit_chain(*deepcopy(job)))
    copied = search.fit(case.X, case.y).cv_results_
    for name in ("mean_test_score", "mean_n_iter"):
        np.testing.assert_array_equal(copied[name], shared[name])


def test_tiny_tasks_with_five_folds():
    rng = np.random.default_rng(0)
    task = rng.permutation(np.repeat(list("abcd"), [1, 3, 9, 200]))
    X = pl.DataFrame({"x": rng.normal(size=213), "site": task})
    search = search_of(CASORegressor(task_column="site"), cv=5).fit(X, X["x"] * 2)
    assert np.isnan(search.oof_scores_).tolist() == (task == "a").tolist()
    assert search.cv_metrics_["r2_pooled"] > 0.9


def test_stopping_short_gives_one_warning_and_marks_candidates():
    case = make_case(classify=True)
    with pytest.warns(ConvergenceWarning, match=r"3 of 3 candidates.*above tol=1e-09") as caught:
        search = search_of(CASOClassifier(max_iter=1, tol=1e-9)).fit(case.X, case.y)
    assert len(caught) == 1
    assert not search.cv_results_["converged"].any()


@pytest.mark.parametrize("scoring", ["auc", "f1_macro", "f1_micro"])
def test_a_label_without_positives_is_named_once(scoring):
    case = make_case(classify=True, n=45)
    y = pd.DataFrame(case.y > 0, columns=list("abcd")).assign(rare=False)
    with pytest.warns(UserWarning, match="'rare' has one class") as caught:
        search = search_of(CASOClassifier(tol=1e-2), scoring=scoring).fit(case.X, y)
    assert len(caught) == 1
    assert metrics.evaluate(search, case.X, y)["auc"][:4].mean() > 0.8


@pytest.mark.parametrize("scoring", ["accuracy", "auc", "f1_macro"])
@pytest.mark.parametrize("sizes", [[9, 1, 9], [9, 1, 9, 9]])
def test_a_class_of_one_row(sizes, scoring):
    y = np.repeat(list("abcd")[: len(sizes)], sizes)
    X = np.eye(len(sizes)).repeat(sizes, axis=0)
    search = search_of(CASOClassifier(), scoring=scoring).fit(X, y)
    assert search.cv_metrics_["accuracy"] == pytest.approx(1 - 1 / len(y), abs=0.01)


def test_thresholds_come_from_out_of_fold_scores():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 4))
    y = X[:, :3] + rng.normal(size=(1200, 3)) > 2
    tuned, plain = (
        search_of(CASOClassifier(loss="squared"), scoring="f1_macro", tune_thresholds=tune).fit(
            X[:400], y[:400]
        )
        for tune in (True, False)
    )
    assert np.array_equal(plain.predict(X), plain.predict_proba(X) > 0.5)
    assert tuned.score(X[400:], y[400:]) > plain.score(X[400:], y[400:])
    cuts = np.array(list(tuned.best_estimator_.threshold.values()))
    reached = metrics.f1_macro(y[:400], tuned.oof_scores_ > cuts)
    assert reached >= max(
        metrics.f1_macro(y[:400], tuned.oof_scores_ > cuts + d) for d in (-0.1, 0.1)
    )
    assert tuned.best_score_ < reached  # No fold is scored by thresholds that saw it.


def test_one_standard_error_rule_takes_the_strongest_close_candidate():
    case, betas = make_case(n=30), np.geomspace(1e-4, 10, 16)
    best, simple = (
        search_of(CASORegressor(), {"beta": betas}, selection=rule).fit(case.X, case.y)
        for rule in ("best", "one_se")
    )
    table = pd.DataFrame(best.cv_results_)
    close = table["mean_test_score"] >= best.best_score_ - table["sem_test_score"][best.best_index_]
    assert (
        best.best_params_["beta"] < simple.best_params_["beta"] == table["param_beta"][close].max()
    )


def test_pipeline_without_a_grid_in_the_long_layout():
    case = make_case("long", classify=True, n=50)
    X = pd.DataFrame(case.X[:, 1:], columns=list("abcdef")).assign(site=case.X[:, 0].astype(str))
    X.loc[3, "a"] = np.nan
    fill = make_column_transformer((SimpleImputer(), list("abc")), remainder="passthrough")
    last = CASOClassifier(task_column="remainder__site", alpha=0.1, n_components=1, loss="logistic")
    model = make_pipeline(fill.set_output(transform="pandas"), last)
    search = pickle.loads(pickle.dumps(search_of(model, None, scoring="f1_macro").fit(X, case.y)))
    assert list(search.best_params_) == ["casoclassifier__standardize", "casoclassifier__beta"]
    assert set(search.best_estimator_[-1].threshold) == set(X["site"])
    assert search.score(X, case.y) > 0.7
    assert search.predict_proba(X).shape == (len(X), 2)


def test_a_weight_of_zero_removes_a_row_and_containers_do_not_matter():
    case, weight = make_case(n=36), np.arange(36) % 4
    kept = weight > 0
    search = search_of(CASORegressor(tol=1e-10))
    expected = search.fit(case.X[kept], case.y[kept], weight[kept]).best_score_
    for X in (case.X.tolist(), sparse.coo_matrix(case.X)):
        assert search.fit(X, case.y, weight).best_score_ == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("signal", [1.0, 0.03])
def test_screening_saves_iterations_and_keeps_the_choice(signal):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 5)) @ rng.normal(size=(5, 5))
    y = signal * X[:, :1] + rng.normal(size=(6000, 3))
    rough, full = (
        search_of(
            MultiTaskRegressor(penalty=penalties.TraceNorm(), standardize=False),
            None,
            cv=KFold(2),
            scoring="mse",
            screening=s,
        ).fit(X, y)
        for s in (True, False)
    )
    assert not rough.cv_results_["screened"][rough.best_index_]
    assert not full.cv_results_["screened"].any()
    assert rough.best_score_ == pytest.approx(full.best_score_, rel=2e-4)
    if signal == 1:
        assert rough.cv_results_["mean_n_iter"].sum() < full.cv_results_["mean_n_iter"].sum()


@pytest.mark.parametrize("selection", ["best", "one_se"])
def test_a_default_search_climbs_to_the_choice_of_the_full_grid(selection, monkeypatch):
    grid = {"n_components": (0.1, 0.45, 1), "alpha": (10, 0.3), "beta": (30, 10, 3, 1, 0.3, 0.05)}
    monkeypatch.setattr(CASORegressor, "_GRID", grid)
    case = make_case(n=40)
    quick, full = (
        search_of(CASORegressor(standardize=False), None, screening=s, selection=selection).fit(
            case.X, case.y
        )
        for s in (True, False)
    )
    tried, every = by_params(quick.cv_results_), by_params(full.cv_results_)
    assert len(quick.cv_results_["params"]) < 24 < len(full.cv_results_["params"]) == 36
    assert tried == pytest.approx({name: every[name] for name in tried}, rel=0.05)
    assert quick.best_score_ == pytest.approx(full.best_score_, rel=0.02)
    assert quick.cv_results_["params"][quick.best_index_] == quick.best_params_
    assert not quick.cv_results_["screened"][quick.best_index_]


def test_a_given_grid_is_tried_in_full():
    case, grid = make_case(), {"alpha": [0.1, 1, 10, 100], "beta": [0.01, 0.1, 1, 10]}
    assert len(search_of(CASORegressor(), grid).fit(case.X, case.y).cv_results_["params"]) == 16


def test_a_lone_candidate_that_refuses_all_rows_does_so_before_any_fold():
    case, sizes = make_case(), []

    class Limited(CASORegressor):
        def fit(self, X, y):
            sizes.append(len(y))
            if len(y) > 20:
                raise ValueError("Too many rows.")
            return super().fit(X, y)

    with pytest.raises(ValueError, match="Too many rows"):
        search_of(Limited(), {}).fit(case.X, case.y)
    assert sizes == [24]


def test_callable_scorers_get_the_weights_or_a_warning():
    case, weight = make_case(), np.arange(1.0, 25)

    def best(scoring):
        search = search_of(CASORegressor(), {"beta": [0.1]}, scoring=scoring)
        return search.fit(case.X, case.y, weight).best_score_

    def unweighted(y, predicted):
        return -np.mean((y - predicted) ** 2)

    name = "neg_mean_squared_error"
    for scoring in (name, metrics.get_scorer(name), get_scorer(name)):
        assert best(scoring) == pytest.approx(best("mse"))
    for scoring in (make_scorer(unweighted), lambda model, X, y: unweighted(y, model.predict(X))):
        with pytest.warns(UserWarning, match="takes no sample_weight"):
            assert best(scoring) != pytest.approx(best("mse"))


def test_a_subclass_is_fitted_by_its_own_fit():
    class Shifted(CASORegressor):
        def fit(self, X, y):
            return super().fit(X, y - 100)

        def predict(self, X):
            return super().predict(X) + 100

    case = make_case(n=40)
    own, plain = (search_of(m, GRID).fit(case.X, case.y) for m in (Shifted(), CASORegressor()))
    assert own.best_score_ == pytest.approx(plain.best_score_)
    np.testing.assert_allclose(own.predict(case.X), plain.predict(case.X))


@pytest.mark.parametrize("scoring", ["auc", "f1_macro", "log_loss"])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_the_order_of_the_classes_changes_nothing(loss, scoring):
    case = make_case(classify=True, n=60)
    ill = case.y[:, 0] > 0
    y, model = np.where(ill, "ill", "well"), CASOClassifier(loss=loss, pos_label="ill")
    short = partial(search_of, grid={"beta": [1.0, 0.1]}, cv=2, scoring=scoring)
    plain = short(CASOClassifier(loss=loss)).fit(case.X, ill)
    search = short(model).fit(case.X, y)
    assert search.cv_metrics_ == pytest.approx(plain.cv_metrics_)
    assert search.score(case.X, y) == pytest.approx(plain.score(case.X, ill))
    np.testing.assert_array_equal(search.predict(case.X) == "ill", plain.predict(case.X))
    np.testing.assert_allclose(search.predict_proba(case.X), plain.predict_proba(case.X)[:, ::-1])


def test_a_raw_frame_through_the_encoder():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=90), "site": list("abc") * 30})
    X["colour"] = rng.choice(["red", "green"], 90)
    y = X.x + (X.colour == "red") + rng.normal(size=90) / 10
    X.loc[0, "colour"], X.loc[1, "x"] = "seen once", np.nan
    model = make_pipeline(TableEncoder(task_column="site"), CASORegressor(task_column="site"))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        search = search_of(model, None).fit(X, y)
    assert search.cv_metrics_["r2_pooled"] > 0.9
    assert metrics.evaluate(search, X[["colour", "site", "x"]], y).index.tolist() == list("abc")


def test_pandas_output_and_the_multiprocessing_backend():
    case = make_case()
    model = make_pipeline(StandardScaler(), search_of(CASORegressor(), n_jobs=2))
    with joblib.parallel_config(backend="multiprocessing"):
        model.set_output(transform="pandas").fit(case.X, case.y)
    assert list(model.transform(case.X)) == list(model.get_feature_names_out())
    assert model[-1].best_score_ == clone(model).fit(case.X, case.y)[-1].best_score_


def test_progress_is_a_bar_on_a_terminal_and_else_occasional_lines(capsys, monkeypatch):
    case, search = make_case(), search_of(CASORegressor(), verbose=1)
    search.fit(case.X, case.y)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(_progress, "_SECONDS_BETWEEN_LINES", 0.001)
    search.fit(case.X, case.y)
    assert "planned fits done after 0 s.\n" in capsys.readouterr().err
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    search.fit(case.X, case.y)
    printed = capsys.readouterr()
    assert "100%" in printed.err
    assert not printed.out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": Ridge()}, "must be a polytask estimator"),
        ({"scoring": "auc"}, "does not suit a regressor"),
        ({"selection": "first"}, "selection must be"),
        ({"param_grid": {"beta": [-1]}}, "beta must be"),
        ({"param_grid": {"lambda": [1]}}, "Invalid parameter"),
        ({"scoring": "r2", "cv": 24}, "undefined in every fold"),
    ],
)
def test_bad_parameters(options, message):
    case, search = make_case(), search_of(CASORegressor()).set_params(**options)
    with pytest.raises(ValueError, match=message):
        search.fit(case.X, case.y)
    with pytest.raises(NotFittedError):
        search.predict(case.X)
