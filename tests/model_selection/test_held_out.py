"""Held-out scores from one fit, and the baselines beside them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import polytask
from polytask import (
    Dataset,
    HierarchicalClassifier,
    HierarchicalRegressor,
    MultiTaskClassifier,
    MultiTaskRegressor,
    MultiTaskSearchCV,
    ViewRidgeClassifier,
    ViewRidgeRegressor,
    compare,
)
from polytask.metrics import evaluate
from polytask.model_selection import _held_out
from polytask.model_selection._baselines import baselines_for
from polytask.model_selection._held_out import cross_validated, fit_and_hold_out
from polytask.penalties import Ridge
from polytask.report import verdict


def means_of(model, X, y, scoring=None, **options):
    model.fit(X, y, **options)
    found = cross_validated(model, Dataset(X, y, **options), "m", scoring=scoring)
    return found.means.iloc[0]


def test_no_model_or_baseline_shows_skill_on_noise():
    random = np.random.default_rng(0)
    X, y = np.c_[np.arange(240) % 30, random.normal(size=(240, 12))], random.normal(size=240)
    model = HierarchicalRegressor(task_column=0, covariates="all")
    assert (means_of(model, X, y, "r2_pooled") < 0.03).all()
    assert model.score(X, y) > 0.04
    assert (means_of(HierarchicalClassifier(task_column=0), X, y > 0, "auc_pooled") < 0.6).all()


def test_a_step_that_reads_the_labels_is_fitted_again_in_each_fold():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(50, 1000)), random.normal(size=50)
    model = make_pipeline(SelectKBest(f_regression, k=10), ViewRidgeRegressor())
    assert means_of(model, X, y, "r2")["m"] < 0.1
    assert np.corrcoef(model[-1].loo_scores_, y)[0, 1] > 0.5


def test_groups_stay_together_for_the_model_and_the_baselines():
    random, groups = np.random.default_rng(0), np.arange(200) // 5
    X = random.normal(size=(40, 30))[groups] + random.normal(size=(200, 30)) / 100
    X, y = np.c_[groups % 2, X], random.normal(size=40)[groups]
    means = means_of(HierarchicalRegressor(task_column=0), X, y, "r2_pooled", groups=groups)
    assert (means < 0.25).all()


def test_groups_hold_for_a_model_that_was_fitted_without_them():
    random, groups = np.random.default_rng(0), np.arange(120) // 4
    X = random.normal(size=(30, 60))[groups] + random.normal(size=(120, 60)) / 100
    y = random.normal(size=30)[groups]
    model = ViewRidgeRegressor().fit(X, y)
    assert np.corrcoef(model.loo_scores_, y)[0, 1] > 0.9
    found = cross_validated(model, Dataset(X, y, groups=groups), "m", scoring="r2")
    assert found.means.loc["data", "m"] < 0.3


def test_groups_of_whole_tasks_are_said_to_test_new_tasks():
    random, task = np.random.default_rng(0), np.arange(100) % 10
    X = np.c_[task, random.normal(size=100)]
    y = X.sum(axis=1) + random.normal(size=100)
    model = HierarchicalRegressor(task_column=0).fit(X, y)
    found = cross_validated(model, Dataset(X, y, groups=task // 2), "m")
    assert "On whole tasks" in verdict(found)
    assert found.baselines == ["pooled", "constant"]
    assert "On rows" in verdict(cross_validated(model, Dataset(X, y, groups=np.r_[:100] // 2), "m"))


def test_an_exposure_is_not_credited_to_the_features():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"years": random.uniform(1, 30, 300), "site": np.arange(300) % 5})
    X["noise"], y = random.normal(size=300), random.poisson(X.years)
    model = HierarchicalRegressor(task_column="site", loss="poisson", exposure_column="years")
    means = means_of(model, X, y, "r2_pooled")
    assert min(means["task_means"], means["constant"]) > means["m"] - 0.01 > 0.7


def test_the_tasks_means_get_what_the_tasks_levels_explain():
    random, task = np.random.default_rng(0), np.arange(1200) % 20
    X, level = np.c_[task, random.normal(size=1200)], np.linspace(-2, 2, 20)[task]
    y = level + X[:, 1] + random.logistic(size=1200) > 0
    means = means_of(HierarchicalClassifier(task_column=0), X, y, "auc_pooled")
    assert means["task_means"] == pytest.approx(roc_auc_score(y, level), abs=0.02)


def test_a_fitted_model_is_not_fitted_again_and_one_from_a_file_scores_the_same(
    tmp_path, monkeypatch
):
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 6))
    data = Dataset(X, np.where(X[:, 0] + random.normal(size=60) > 0, "case", "ctl"))
    model = ViewRidgeClassifier()
    outcome = fit_and_hold_out(model, data)
    assert roc_auc_score(data.y == "case", outcome.probabilities) > 0.7
    polytask.save(model, tmp_path / "model")
    again = _held_out.held_out_outcome(polytask.load(tmp_path / "model"), data)
    np.testing.assert_allclose(again.scores, outcome.scores)
    monkeypatch.delattr(ViewRidgeClassifier, "_calibrate")
    np.testing.assert_array_equal(_held_out.held_out_outcome(model, data).scores, outcome.scores)


@pytest.mark.parametrize("way", ["one fit", "splits"])
def test_the_baselines_of_counts_are_log_linear_and_use_the_exposure(way):
    random, task = np.random.default_rng(0), np.arange(900) % 3
    x, exposure = random.uniform(-2, 2, 900), random.uniform(0.1, 10, 900)
    mean = exposure * np.exp(x)
    X, y = np.c_[exposure, x, task], random.poisson(mean)
    model = HierarchicalRegressor(task_column=2, loss="poisson", exposure_column=0)
    if way == "splits":
        means = compare({"m": model}, {"d": Dataset(X, y)}, n_repeats=1).means.iloc[0]
        assert means["trees"] < 1.5 * means["m"]
    else:
        means = means_of(model, X, y)
    assert (means.filter(["independent", "pooled", "ignore_task"]) < 1.15 * means["m"]).all()
    assert means["constant"] == pytest.approx(np.var(y - exposure * y.mean() / 5.05), rel=0.15)


def test_a_groupings_ids_are_never_read_as_numbers():
    random, doctor = np.random.default_rng(0), np.arange(300) % 20
    X = pd.DataFrame({"site": np.arange(300) % 3, "x": random.normal(size=300)})
    y = X.x + doctor / 4 + random.normal(size=300)
    model = HierarchicalRegressor(task_column="site", group_columns=["doctor"])
    rising, shuffled = (
        compare({"m": model}, {"d": Dataset(X.assign(doctor=ids), y)}, n_repeats=1).means.iloc[0]
        for ids in (doctor, random.permutation(20)[doctor])
    )
    assert rising.tolist() == pytest.approx(shuffled.tolist(), rel=0.03)
    assert rising[["pooled", "trees"]].max() < 0.7 * rising["ignore_task"]


def test_a_ridge_on_the_rows_span_is_the_ridge_on_all_features():
    random = np.random.default_rng(0)
    X = np.c_[np.arange(40) % 2, random.normal(size=(40, 150)) * random.uniform(1, 9, 150) + 5]
    model = MultiTaskRegressor(task_column=0, standardize=True, tol=1e-10)
    y, given = random.normal(size=30), {"penalty": Ridge(alpha=0.5), "pool_intercepts": False}
    rotated = baselines_for(model, X[:30], y, None, False)["independent"]
    assert "rotate" in rotated.named_steps
    rotated[-1].set_params(**given)
    expected = model.set_params(**given).fit(X[:30], y).predict(X[30:])
    np.testing.assert_allclose(rotated.fit(X[:30], y).predict(X[30:]), expected, atol=1e-4)


def test_trees_are_a_fair_rival_and_have_no_say_on_sharing():
    random = np.random.default_rng(0)
    X = np.c_[np.arange(600) % 4, random.uniform(-2, 2, (600, 2))]
    data = {"d": Dataset(X, X[:, 1] * X[:, 2] + random.normal(size=600) / 3, task_column=0)}
    models = {"m": HierarchicalRegressor(), "other": HistGradientBoostingRegressor()}
    result = compare(models, data, n_repeats=2)
    assert result.means.loc["d", "trees"] < 1.2 * result.means.loc["d", "other"]
    sharing, trees = verdict(result).split("\n\n")
    assert "trees" not in sharing
    assert trees.startswith("Boosted trees predicted better.")


def test_several_classes_are_ranked_by_their_probabilities():
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 2))
    y = np.digitize(X[:, 0] + random.normal(size=400) / 4, [-0.5, 0.5])  # One class is between.
    model = MultiTaskClassifier(penalty=Ridge(), loss="squared")
    chances = model.fit(X, y).predict_proba(X)
    expected = roc_auc_score(y, chances, multi_class="ovr")
    assert evaluate(model, X, y).attrs["overall"]["auc"] == pytest.approx(expected)
    raw = np.mean([roc_auc_score(y == k, model.decision_function(X)[:, k]) for k in range(3)])
    search = MultiTaskSearchCV(model, {"penalty__alpha": [0.01]}).fit(X, y)
    assert raw + 0.05 < min(search.best_score_, search.cv_metrics_["auc"])
