"""The ensemble finds what each kind of data holds, and claims no more."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss, r2_score, roc_auc_score
from sklearn.utils.estimator_checks import estimator_checks_generator

import polytask
from polytask import EnsembleClassifier, EnsembleRegressor, HierarchicalRegressor, InputError
from polytask._estimators.ensemble import forest, members, smooth
from polytask.datasets import make_multiview_multitask, make_shared_subspace


def study(seed, n=600, n_sites=20, first_site=0):
    """Sites with their own level, a kink, an interaction, text, blanks and an idle column."""
    rng = np.random.default_rng(seed)
    sites = first_site + rng.integers(n_sites, size=n)
    X = pd.DataFrame({"site": sites} | {name: rng.normal(size=n) for name in ("a", "b", "idle")})
    X["arm"] = rng.choice(["drug", "placebo"], n)
    levels = np.random.default_rng(99).normal(size=1000)
    score = levels[sites] + np.abs(X.a) + 2 * (X.b > 0) * (X.arm == "drug") - 1.3
    X.loc[rng.random(n) < 0.05, "idle"] = np.nan
    return X, (score + 0.5 * rng.normal(size=n)).to_numpy(), score.to_numpy()


def outputs(seed, n=150):
    X = np.random.default_rng(seed).normal(size=(n, 4))
    return X, np.c_[np.sin(2 * X[:, 0]), X[:, 0] * X[:, 1], X[:, 2]]


def covered(model, X, y):
    ends = model.predict_interval(X)
    return np.mean((ends[..., 0] <= y) & (y <= ends[..., 1]))


@pytest.fixture(scope="module")
def fitted():
    return EnsembleRegressor(task_column="site", covariates=["arm"]).fit(*study(0)[:2])


@pytest.fixture
def few_trees(monkeypatch):
    monkeypatch.setattr(forest, "_JOINT_TREES", 2)
    monkeypatch.setattr(forest, "_OWN_TREES", 1)
    monkeypatch.setattr(smooth, "_FREQUENCIES", 100)


def test_trees_find_what_the_linear_member_misses(fitted):
    X, y, _ = study(1, 3000)
    scores = {name: member.score(X, y) for name, member in fitted.members_.items()}
    assert fitted.score(X, y) > max(scores["hierarchical"] + 0.05, max(scores.values()) - 0.01)
    assert fitted.member_scores_["ensemble"] == pytest.approx(
        r2_score(study(0)[1], fitted.oof_scores_)
    )
    parts = [share * fitted.members_[name].predict(X) for name, share in fitted.weights_.items()]
    assert fitted.predict(X) == pytest.approx(sum(parts))


def test_importances_and_effects(fitted):
    importance = dict(zip(fitted.feature_names_in_, fitted.feature_importances_, strict=True))
    assert min(importance[name] for name in ("a", "b", "arm")) > 5 * importance["idle"]
    assert fitted.view_importance_ == pytest.approx({0: 1.0})
    assert fitted.linear_.curves == ["a", "b", "idle"]
    assert fitted.effects().equals(fitted.linear_.effects())


def test_held_out_errors_and_intervals_hold_for_known_and_unseen_tasks():
    found = []
    for seed in range(4):  # One study has too few rows, and above all too few sites, to tell.
        sites = {"n_sites": 40, "first_site": 40 * seed}
        (X, y, _), (X_new, y_new, _) = study(seed, **sites), study(9, 2000, **sites)
        model, unseen = EnsembleRegressor(task_column="site").fit(X, y), study(9, 2000, 800, 200)
        errors = np.std(y - model.oof_scores_) / np.std(y_new - model.predict(X_new))
        found.append([errors, covered(model, X_new, y_new), covered(model, *unseen[:2])])
        assert r2_score(unseen[2], model.predict(unseen[0])) > 0.35
    assert np.mean(found, axis=0) == pytest.approx([1.03, 0.9, 0.9], rel=0.04)


@pytest.mark.usefixtures("few_trees")
def test_a_covariate_has_an_interval_without_tasks():
    X, y, _ = study(0, 100, n_sites=1)
    effect = EnsembleRegressor(covariates=["arm"]).fit(X, y).effects().loc["arm=placebo"]
    assert effect.lower < -1 < effect.upper < 0


def test_each_task_may_have_its_own_curve():
    def growth(seed):
        rng = np.random.default_rng(seed)
        X = np.c_[rng.integers(15, size=500), rng.random((500, 2))]
        return X, np.sin(6 * X[:, 2] + X[:, 0]) + 0.2 * rng.normal(size=500)

    model = EnsembleRegressor(task_column=0).fit(*growth(0))
    assert model.weights_["task_curves"] > 0.5
    assert model.score(*growth(1)) > 0.8


def test_several_targets_with_unknown_labels_in_other_units():
    (X, y), units = outputs(0), [1, 1e6, 1e-6]
    hidden = np.where(np.random.default_rng(1).random(y.shape) < 0.3, np.nan, y * units)
    hidden[:5] = np.nan
    model, (X_new, y_new) = EnsembleRegressor().fit(X, hidden), outputs(1, 2000)
    assert (np.isnan(model.oof_scores_) == np.isnan(hidden)).all()
    assert model.score(X_new, y_new * units) > model.linear_.score(X_new, y_new * units) + 0.3
    assert covered(model, X_new, y_new * units) == pytest.approx(0.9, abs=0.04)
    assert not hasattr(model, "effects")


def test_probabilities_follow_the_positive_class_and_the_class_weights():
    (X, y, _), (X_new, y_new, _) = study(0), study(1, 2000)
    labels = np.where(y > 0, "case", "control")
    model = EnsembleClassifier(task_column="site").fit(X, labels)
    chances, truth = model.predict_proba(X_new), np.where(y_new > 0, "case", "control")
    assert log_loss(truth, chances) < log_loss(truth, model.linear_.predict_proba(X_new))
    assert (model.predict(X_new) == model.classes_[chances.argmax(axis=1)]).all()
    assert roc_auc_score(labels == "control", model.oof_scores_) > 0.85
    ends = model.predict_interval(X_new)
    assert ((ends[:, 0] <= chances[:, 1]) & (chances[:, 1] <= ends[:, 1])).all()
    weighted = clone(model).set_params(class_weight={"case": 5, "control": 1}).fit(X, labels)
    shift = model.decision_function(X_new) - weighted.decision_function(X_new)
    assert np.median(shift) == pytest.approx(np.log(5), abs=0.3)


@pytest.mark.usefixtures("few_trees")
@pytest.mark.parametrize("task_column", [None, "site"])
def test_several_classes(task_column):
    def classes(seed):
        X, y, _ = study(seed, 250, n_sites=3)
        return X, np.array(["low", "middle", "high"])[np.digitize(y, [-0.5, 0.7])]

    model, (X, y) = EnsembleClassifier(task_column=task_column).fit(*classes(0)), classes(1)
    assert model.predict_proba(X).sum(axis=1) == pytest.approx(1)
    assert log_loss(y, model.predict_proba(X)) < 0.8


def test_counts_with_an_exposure():
    def counts(seed, n):
        X, _, score = study(seed, n)
        X["years"] = np.random.default_rng(seed).uniform(1, 20, n)
        return X, np.random.default_rng(seed).poisson(X.years * np.exp(score / 2))

    linear = HierarchicalRegressor(loss="poisson", exposure_column="years")
    model = EnsembleRegressor(task_column="site", linear=linear).fit(*counts(0, 600))
    X, y = counts(1, 3000)
    assert model.score(X, y) > model.linear_.score(X, y) + 0.02
    assert model.predict(X.assign(years=3 * X.years)) == pytest.approx(3 * model.predict(X))
    assert covered(model, X, y) == pytest.approx(0.91, abs=0.035)


def test_agile_is_a_member_where_few_features_matter():
    data = make_multiview_multitask(
        n_labeled=40, n_tasks=6, view_widths=(30, 30), n_relevant=(3, 3)
    )
    options = {"task_column": data.task_column, "views": data.views}
    models = EnsembleRegressor(**options), polytask.AGILERegressor(**options)
    own, agile = (1 - m.fit(data.X, data.y).score(data.X_test, data.y_test) for m in models)
    assert own < 1.25 * agile


@pytest.mark.usefixtures("few_trees")
def test_caso_is_a_member_where_tasks_share_a_subspace():
    data = make_shared_subspace(n_samples=50, n_tasks=40, n_features=20, deviation=0.0)
    model = EnsembleRegressor().fit(data.X, data.y)
    assert model.weights_["caso"] > 0.5
    assert model.score(data.X_test, data.y_test) > model.linear_.score(data.X_test, data.y_test)


@pytest.mark.usefixtures("few_trees")
@pytest.mark.parametrize("task_column", [None, 0])
def test_noise_shows_no_skill_even_with_replicates(task_column):
    scores = []
    for rng in map(np.random.default_rng, range(4)):
        patients = np.repeat(np.arange(40), 3)
        X = rng.normal(size=(40, 6))[patients] + 0.05 * rng.normal(size=(120, 6))
        X[:, 0], y = patients % 4, rng.normal(size=40)[patients]
        model = EnsembleRegressor(task_column=task_column).fit(X, y, groups=patients)
        scores.append(r2_score(y, model.oof_scores_))
    assert np.mean(scores) < 0.02


@pytest.mark.usefixtures("few_trees")
def test_rows_that_lack_a_view():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(400, 2))
    views = {v: hidden @ rng.normal(size=(2, 6)) + 0.3 * rng.normal(size=(400, 6)) for v in "ab"}
    y = rng.random(400) < expit(4 * hidden[:, 0])
    views["a"][:20], views["b"][150:] = np.nan, np.nan
    model = EnsembleClassifier().fit({v: own[:150] for v, own in views.items()}, y[:150])
    assert log_loss(y[150:], model.predict_proba({v: own[150:] for v, own in views.items()})) < 0.45
    assert sum(model.view_importance_.values()) == pytest.approx(1)


@pytest.mark.usefixtures("few_trees")
def test_a_missing_view_that_no_other_tells_widens_intervals_and_tempers_probabilities():
    X = np.random.default_rng(0).normal(size=(2200, 7))
    y, X = 3 * X[:, 0] + X[:, 3] + X[:, 6] / 2, X[:, :6]
    X[200:, :3] = np.nan
    model = EnsembleRegressor(views=[3, 3]).fit(X[:200], y[:200])
    assert covered(model, X[200:], y[200:]) == pytest.approx(0.9, abs=0.05)
    model = EnsembleClassifier(views=[3, 3]).fit(X[:200], y[:200] > 0)
    alone = polytask.ViewRidgeClassifier().fit(X[:200, 3:], y[:200] > 0).predict_proba(X[200:, 3:])
    assert log_loss(y[200:] > 0, model.predict_proba(X[200:])) < log_loss(y[200:] > 0, alone) + 0.01


@pytest.mark.usefixtures("few_trees")
@pytest.mark.parametrize("n", [100, 400])
def test_sparse_rows(n):
    X = sparse.random_array((n + 500, 8), density=0.4, format="csr", rng=0)
    y = (X[:, [0]].toarray() > 0.3)[:, 0] * 1.0
    assert EnsembleRegressor().fit(X[:n], y[:n]).score(X[n:], y[n:]) > 0.8


@pytest.mark.usefixtures("few_trees")
@pytest.mark.parametrize("task_column", [None, "site"])
def test_weights_threads_and_files_change_nothing(task_column, tmp_path):
    X, y, _ = study(0, 120, n_sites=4)
    weight = np.random.default_rng(0).uniform(1, 2, 120)
    model = EnsembleRegressor(task_column=task_column).fit(X[:100], y[:100], weight[:100])
    expected, weight[100:], y = model.predict(X), 0, np.r_[y[:100], [1e6] * 20]
    threaded = clone(model).set_params(n_jobs=2).fit(X[:100], y[:100], weight[:100])
    assert threaded.predict(X) == pytest.approx(expected, abs=1e-9)
    # Rounding can tip a tree's choice between two splits.
    assert np.std(clone(model).fit(X, y, 8 * weight).predict(X) - expected) < 0.03
    polytask.save(model, tmp_path / "model")
    for again in (polytask.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert (again.predict(X) == expected).all()
        assert again.predict_interval(X) == pytest.approx(model.predict_interval(X), abs=0.2)
        assert again.weights_ == model.weights_


@pytest.mark.usefixtures("few_trees")
@pytest.mark.filterwarnings("ignore::polytask.InputWarning")
@pytest.mark.parametrize("task_column", [None, 0])
@pytest.mark.parametrize("kind", [EnsembleRegressor, EnsembleClassifier])
def test_constant_features_and_targets_that_are_constant_or_hardly_known(kind, task_column):
    rng = np.random.default_rng(0)
    X = np.c_[np.arange(90) % 3, np.ones(90), rng.normal(size=90)]
    y = 1.0 * np.c_[X[:, 2] > 0, np.zeros(90), np.arange(90) == 0, X[:, 2] > 0]
    y[2:, 3] = np.nan
    predicted = kind(task_column=task_column).fit(X, y).predict(X)
    assert np.isfinite(predicted).all()
    assert np.abs(predicted - y)[:, :2].mean() < 0.1
    assert np.isfinite(kind(task_column=task_column).fit(X[:, :2], y[:, 0]).predict(X[:, :2])).all()


@pytest.mark.usefixtures("few_trees")
def test_text_of_many_levels_counts_where_the_hierarchical_model_is_too_slow(monkeypatch):
    monkeypatch.setattr(members, "_MOST_HIERARCHICAL_WORK", {False: 0})
    rng = np.random.default_rng(0)
    shops = np.arange(880) % 220
    X = pd.DataFrame({"shop": [f"shop {j}" for j in shops], "a": rng.normal(size=880)})
    y = rng.normal(size=220)[shops] + 0.2 * rng.normal(size=880)
    model = EnsembleRegressor().fit(X[:660], y[:660])
    assert "view_ridge" in model.members_
    assert model.score(X[660:], y[660:]) > 0.8


def test_tasks_that_are_held_out_whole_get_no_curves_that_nothing_has_checked():
    X, y, _ = study(0, 100, n_sites=8)
    assert (
        "task_curves" not in EnsembleRegressor(task_column="site").fit(X, y, groups=X.site).weights_
    )


def test_a_default_file_leaves_out_the_members_without_a_share(tmp_path):
    X = np.random.default_rng(0).normal(size=(60, 3))
    model = EnsembleRegressor().fit(X, X[:, 0] + X[:, 1] + 0.01 * np.sin(np.arange(60)))
    assert model.weights_["extra_trees"] == 0
    for keep_data in (False, True):
        polytask.save(model, tmp_path / "model", keep_data=keep_data)
        again = polytask.load(tmp_path / "model")
        assert ("extra_trees" in again.members_) == keep_data
        assert again.weights_ == model.weights_
        assert (again.predict(X) == model.predict(X)).all()


@pytest.mark.usefixtures("few_trees")
def test_a_member_with_a_share_that_did_not_converge_is_named_at_the_caller(monkeypatch):
    new = EnsembleRegressor._new

    def hasty(self, name):
        return new(self, name).set_params(**{"max_iter": 3} if name == "agile" else {})

    monkeypatch.setattr(EnsembleRegressor, "_new", hasty)
    X = np.random.default_rng(0).normal(size=(50, 61))
    with pytest.warns(ConvergenceWarning, match="member 'agile' stopped") as caught:
        model = EnsembleRegressor().fit(X[:, 1:], 5 * X[:, 1] + X[:, 0])
    assert caught[0].filename == __file__
    assert not model.converged_


def test_refusals(fitted):
    X, y, _ = study(0, 50)
    with pytest.raises(InputError, match="must be None or a HierarchicalClassifier"):
        EnsembleClassifier(linear=HierarchicalRegressor()).fit(X, y > 0)
    with pytest.raises(InputError, match="fit on rows in memory"):
        EnsembleRegressor().fit_summary(polytask.Summary.from_data(X[["a", "b"]], y))
    with pytest.raises(InputError, match="between 0 and 1"):
        fitted.predict_interval(X, 90)


@pytest.mark.usefixtures("few_trees")
@pytest.mark.filterwarnings("ignore:Task.* one class only")
@pytest.mark.parametrize("kind", [EnsembleRegressor, EnsembleClassifier])
def test_estimator_checks(kind):
    for estimator, check in estimator_checks_generator(kind()):
        label = getattr(check, "func", check).__name__
        # Weights are relative, and so are no repeated rows.
        if not label.startswith(("check_sample_weight_equivalence", "check_array_api")):
            check(estimator)


def test_a_probabilitys_interval_allows_for_the_error_of_the_trees():
    rng = np.random.default_rng(0)
    X = np.c_[np.arange(2000) % 15, rng.normal(size=(2000, 2))]
    chances = expit(1.5 * X[:, 1] * X[:, 2])
    model = EnsembleClassifier(task_column=0).fit(X[:1000], rng.random(1000) < chances[:1000])
    assert 0.85 < covered(model, X[1000:], chances[1000:]) < 0.97


def test_text_gets_no_slow_member_where_the_trees_are_far_behind():
    rng = np.random.default_rng(0)
    topics = rng.random((150, 2)) < 0.5
    X = rng.random((150, 1200)) < 0.01 + 0.03 * np.repeat(topics, 600, axis=1)
    model = EnsembleClassifier().fit(sparse.csr_array(1.0 * X), topics)
    assert [*model.weights_] == ["view_ridge", "smooth", "extra_trees"]


def test_groupings_need_no_feature():
    X, y, _ = study(0, n=200)
    model = EnsembleRegressor(task_column="site", group_columns=["arm"]).fit(X[["site", "arm"]], y)
    assert model.weights_ == {"hierarchical": 1.0}
    assert 0.85 < covered(model, X[["site", "arm"]], y) < 0.99


@pytest.mark.parametrize("task_column", [None, "site"])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_skewed_feature_is_followed_only_a_little_past_its_range(task_column, sign):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": sign * rng.lognormal(size=28), "year": np.arange(28.0)})
    X["site"], y = X.index % 2, rng.normal(X["size"].abs() + X["year"], 0.1)
    model, top = EnsembleRegressor(task_column=task_column).fit(X, y), X["size"].abs().max()
    new = pd.DataFrame({"size": sign * top * np.array([1.4, 100, 0]), "year": [0, 0, 200.0]})
    near, wild, late = model.predict(new.assign(site=0))
    assert [near, late] == pytest.approx([1.4 * top, 200], rel=0.05)
    assert near < wild < 2.1 * top
