"""With no settings, every estimator is right on the table as the user has it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss, r2_score, roc_auc_score
from support.cases import AS_PUBLISHED
from support.estimators import NAMES, scores

import polytask
from polytask import AGILERegressor, CASORegressor, MultiTaskClassifier, MultiTaskRegressor, Summary

every_name = pytest.mark.parametrize("name", NAMES)
N_TRAIN = 60


def draw(name, signal, seed):
    """Columns and targets in wildly different units. The layout goes by the seed."""
    rng = np.random.default_rng([seed, NAMES.index(name)])
    Z = rng.normal(size=(N_TRAIN + 2000, 8))
    X = Z * 10.0 ** rng.integers(-4, 5, 8) + rng.normal(size=8)
    y = signal * (Z[:, :1] + Z[:, 1:3]) + rng.normal(size=(len(Z), 2))
    model = getattr(polytask, name)()
    if rng.random() < 0.5:
        X, model = np.c_[np.arange(len(X)) % 6, X], model.set_params(task_column=0)
    return model, X, (y > 0.3) * 1 if is_classifier(model) else y * [1e-3, 1e4]


def skill(model, X, y):
    """For each target, the share of the training mean's held-out error that the model removes."""
    known, new, mean = X[N_TRAIN:], y[N_TRAIN:], y[:N_TRAIN].mean(axis=0)
    if not is_classifier(model):
        return 1 - ((model.predict(known) - new) ** 2).mean(0) / ((mean - new) ** 2).mean(0)
    found = model.predict_proba(known)
    assert np.array_equal(model.predict(known), found > 0.5)
    pairs = zip(new.T, found.T, mean, strict=True)
    return np.array([1 - log_loss(t, p) / log_loss(t, np.full(len(t), m)) for t, p, m in pairs])


@every_name
def test_pure_noise_costs_little_and_units_hide_no_signal(name):
    def mean_skill(signal, seeds):
        cases = [draw(name, signal, seed) for seed in seeds]
        return np.mean([skill(m.fit(X[:N_TRAIN], y[:N_TRAIN]), X, y) for m, X, y in cases], axis=0)

    assert mean_skill(0, range(6)).mean() > -0.08
    assert mean_skill(2, [3]).min() > 0.1


@every_name
def test_the_container_and_the_order_of_the_rows_change_nothing(name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 4)) * (rng.random((30, 4)) < [1, 1, 0.4, 0.7])
    y, model = X[:, :2] + rng.normal(size=(30, 2)) / 2, getattr(polytask, name)()
    y = y > 0 if is_classifier(model) else y
    # The hinge loss is solved row by row, so its rough fits may rank near ties otherwise.
    order = np.arange(30) if getattr(model, "loss", None) == "hinge" else rng.permutation(30)
    expected = scores(model.fit(X, y), X)
    container = [sparse.csr_array, pd.DataFrame, pl.DataFrame][NAMES.index(name) % 3]
    found = scores(model.fit(container(X[order]), y[order]), container(X))
    assert found == pytest.approx(expected, abs=0.05 * expected.std())


def noisy_targets(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 40))
    return X, X[:, :3] @ rng.normal(size=(3, 4)) * 0.7 + 1.5 * rng.normal(size=(n_rows, 4))


@pytest.mark.parametrize("model", [AGILERegressor(), CASORegressor(), MultiTaskRegressor()])
def test_the_chosen_values_give_the_same_proven_fit(model):
    X, y = noisy_targets(50)
    y = y * [1, 1, 1, 1000]
    model = clone(model).fit(X, y)
    prefix = "penalty__" * hasattr(model, "penalty")
    names = [n for n in ("alpha", "beta", "gamma", "n_components") if hasattr(model, f"{n}_")]
    chosen = {prefix + name: getattr(model, f"{name}_") for name in names}
    again = clone(model).set_params(standardize=model.standardize_, **chosen).fit(X, y)
    assert np.array_equal(again.coef_, model.coef_)
    assert model.dual_gap_ <= model.tol * model.objective_
    assert not hasattr(again, "oof_scores_")
    # A strength that the user gives is in the user's units.
    assert clone(model).set_params(**{prefix + "alpha": 1.0}).fit(X, y).standardize_ is False


@pytest.mark.parametrize("model", [AGILERegressor(), CASORegressor(), MultiTaskRegressor()])
def test_sums_choose_about_as_well_as_rows(model):
    X, y = noisy_targets(2060)
    y = y * [1, 1, 1, 1000]
    from_rows = clone(model).fit(X[:60], y[:60]).score(X[60:], y[60:])
    from_sums = clone(model).fit_summary(Summary.from_data(X[:60], y[:60]))
    assert from_sums.score(X[60:], y[60:]) > from_rows - 0.03
    on_noise = []
    for noise in np.random.default_rng(1).normal(size=(4, *y.shape)):
        from_sums.fit_summary(Summary.from_data(X[:60], noise[:60], sample_weight=np.full(60, 1e3)))
        on_noise.append(from_sums.score(X[60:], noise[60:]))
    assert np.mean(on_noise) > -0.08


def test_held_out_scores_show_no_skill_on_noise():
    found = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(40, 30)), rng.integers(2, size=40)
        found.append(roc_auc_score(y, MultiTaskClassifier().fit(X, y).oof_scores_))
    assert np.mean(found) < 0.53


def test_replicates_stay_together_as_groups_and_copies_by_themselves():
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(30), 3)
    X, y = rng.normal(size=(30, 50))[patient], rng.normal(size=30)[patient]
    measured, model = X + rng.normal(size=X.shape) / 20, CASORegressor()
    assert r2_score(y, model.fit(measured, y).oof_scores_) > 0.8
    assert r2_score(y, model.fit(measured, y, groups=patient).oof_scores_) < 0.1
    assert r2_score(y, model.fit(X, y).oof_scores_) < 0.1


def test_rows_that_are_equal_by_chance_are_not_held_out_together():
    X = pd.DataFrame({"ward": list("abcdefgh") * 6})
    y = X.ward.map(ord)
    assert MultiTaskRegressor().fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize("n_rows", [1, 2, 4])
def test_too_few_rows_for_five_folds(n_rows):
    X = np.arange(n_rows)[:, None]
    assert np.isfinite(CASORegressor().fit(X, X[:, 0]).predict(X)).all()


def test_groups_may_be_whole_sites_and_sites_single_rows():
    rng = np.random.default_rng(0)
    for site in (np.arange(60) % 10, np.arange(60)):
        X = np.c_[site, rng.normal(size=(60, 3))]
        y = X[:, 1] + rng.normal(size=60) / 3
        for groups in (None, site):
            assert (
                r2_score(y, CASORegressor(task_column=0).fit(X, y, groups=groups).oof_scores_) > 0.7
            )


def test_class_weights_reach_the_calibration():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    y = X[:, 0] + rng.normal(size=400) > 2
    plain, balanced = (MultiTaskClassifier(class_weight=w).fit(X, y) for w in (None, "balanced"))
    assert plain.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.02)
    assert balanced.predict(X)[y].mean() > 0.7 > plain.predict(X)[y].mean()


def small_sites():
    rng = np.random.default_rng(0)
    X = np.c_[np.arange(90) % 15, rng.normal(size=(90, 3))]
    return X, X[:, 1] + rng.normal(size=15)[np.arange(90) % 15] + rng.normal(size=90)


@pytest.mark.parametrize("name", ["AGILEClassifier", "CASORegressor", "MultiTaskClassifier"])
def test_the_size_of_fractional_weights_changes_nothing(name):
    (X, y), model = small_sites(), getattr(polytask, name)(task_column=0)
    y, weight = y > 1 if is_classifier(model) else y, np.random.default_rng(1).uniform(1, 2, 90)
    tiny, huge = (scores(model.fit(X, y, weight * size), X) for size in (1e-6, 1e5))
    assert tiny == pytest.approx(huge, abs=0.05 * huge.std())


def test_the_size_of_fractional_weights_changes_nothing_in_a_search():
    (X, y), weight, found = small_sites(), np.random.default_rng(1).uniform(1, 2, 90), []
    model = polytask.CASOClassifier(alpha=0.1, beta=0.1, n_components=1, loss="squared")
    model.set_params(task_column=0)
    for size in (1e-6, 1e5):
        search = polytask.MultiTaskSearchCV(model, {}).fit(X, y > 1, weight * size)
        found.append(search.predict_proba(X))
    assert found[0] == pytest.approx(found[1], abs=0.01)


def test_pooling_spares_levels_that_only_each_sites_own_model_can_see():
    rng, site = np.random.default_rng(0), np.arange(1600) % 4
    X, coef = rng.normal(size=(1600, 4)), 30 * np.eye(4)
    X -= np.array([X[:800][site[:800] == s].mean(axis=0) for s in range(4)])[site]
    y = (X * coef[site]).sum(axis=1) + site + rng.normal(size=1600)
    model = MultiTaskRegressor(task_column=0).fit(np.c_[site, X][:800], y[:800])
    assert np.mean((model.predict(np.c_[site, X][800:]) - y[800:]) ** 2) < 1.3


def test_one_wild_feature_value_does_not_choose_the_empty_model():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 5))
    y = X[:, :3].sum(axis=1) + rng.normal(size=600) / 2
    X[0, 0] = 999
    assert CASORegressor().fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.5


def test_most_rows_are_held_out_however_small_the_sites_or_few_the_groups():
    X, y = small_sites()
    X[:, 0] = np.arange(90) % 83
    for groups in (None, np.arange(90), np.zeros(90)):
        model = CASORegressor(task_column=0).fit(X, y, groups=groups)
        assert np.isfinite(model.oof_scores_).all()


def test_rare_words_are_not_blown_up():
    rng = np.random.default_rng(0)
    X = rng.random((80, 200)) * (rng.random((80, 200)) < np.r_[[0.5] * 4, [0.02] * 196]) / 200
    X[:, -1] = 0  # A word that no training row has.
    y = 200 * X[:, :4].sum(axis=1) + rng.normal(size=80) / 10
    assert CASORegressor().fit(X, y).standardize_ is False


def test_a_fault_in_a_fold_is_not_passed_over(monkeypatch):
    solve = CASORegressor._solve

    def faulty(model, prepared, *arguments):
        if prepared.rough:
            raise ValueError("a bug")
        return solve(model, prepared, *arguments)

    monkeypatch.setattr(CASORegressor, "_solve", faulty)
    with pytest.raises(ValueError, match="a bug"):
        CASORegressor().fit(*small_sites())


def test_a_search_predicts_the_likeliest_class_at_a_new_site():
    X, y = sites_and_targets()
    model = polytask.AGILEClassifier(alpha=20, beta=1, gamma=50, task_column="site", unseen="mean")
    search = polytask.MultiTaskSearchCV(model).fit(X, y > y.quantile(0.8))
    new = X.assign(site="new")
    assert np.array_equal(search.predict(new), search.predict_proba(new) > 0.5)


def test_a_new_site_is_adapted_in_the_scale_of_the_parents_target():
    X, y = sites_and_targets()
    y, new = y.up + 100, X.site == "z"
    parent = CASORegressor(task_column="site", standardize="both").fit(X[~new], y[~new])
    assert parent.adapt(X[new][:3], y[new][:3]).score(X[new], y[new]) > 0.8


def test_targets_named_by_numbers_are_matched_by_name():
    X, y = noisy_targets(50)
    y = pd.DataFrame(y[:, :2], columns=[12, 6])
    model = MultiTaskRegressor().fit(X, y)
    assert model.score(X, y[[6, 12]]) == model.score(X, y) == model.score(X, y.to_numpy())


def sites_and_targets():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(120, 3)), columns=list("abc")).assign(site=list("xyz") * 40)
    y = pd.DataFrame({"up": X.a + 5, "down": -X.a}) + rng.normal(size=(120, 2)) / 4
    return X, y


@pytest.mark.parametrize(
    "model",
    [
        AGILERegressor(alpha=1.0, beta=0.1, gamma=2.0),
        CASORegressor(alpha=0.1, beta=0.01, n_components=1),
    ],
)
def test_pairs_of_site_and_target_are_the_tasks_of_the_stacked_rows(model):
    X, y = sites_and_targets()
    plain = {name: value for name, value in AS_PUBLISHED.items() if hasattr(model, name)}
    model = clone(model).set_params(task_column="site", tol=1e-10, **plain)
    stacked = pd.concat([X.assign(site=X.site + str(j)) for j in range(2)])
    expected = clone(model).fit(stacked, y.to_numpy().T.ravel())
    model.fit(X, y)
    assert model.tasks_.tolist() == [(site, target) for site in "xyz" for target in y]
    assert model.coef_ == pytest.approx(expected.coef_, abs=1e-4)
    assert model.predict(X).T.ravel() == pytest.approx(expected.predict(stacked), abs=1e-3)


@pytest.mark.parametrize("name", [n for n in NAMES if n.startswith(("AGILE", "CASO", "Multi"))])
def test_a_target_that_a_site_lacks_and_a_new_site_get_that_targets_mean_model(name, tmp_path):
    X, y = sites_and_targets()
    model = getattr(polytask, name)(task_column="site", unseen="mean")
    y = (y > y.median()) * 1.0 if is_classifier(model) else y
    polytask.save(model.fit(X, y.assign(up=y.up.mask(X.site == "y"))), tmp_path / "model")
    model = polytask.load(tmp_path / "model")
    assert model.coef_.shape == (6, 3)
    assert model.score(X[X.site == "y"], y[X.site == "y"]) > 0.7
    assert model.score(X.assign(site="new"), y[["down", "up"]]) > 0.7


@pytest.mark.parametrize("name", [n for n in NAMES if n.endswith("Classifier")])
def test_three_classes_at_each_site(name):
    X, _ = sites_and_targets()
    y = X[list("abc")].idxmax(axis=1)
    model = getattr(polytask, name)(task_column="site").fit(X, y)
    assert model.classes_.tolist() == list("abc")
    assert model.tasks_.tolist() == [(site, label) for site in "xyz" for label in "abc"]
    assert np.array_equal(model.predict(X), model.classes_[model.predict_proba(X).argmax(axis=1)])
    assert model.score(X, y) > 0.75


def test_new_sites_are_adapted_in_the_parents_encoding():
    X, y = sites_and_targets()
    X["arm"] = np.where(X.b > 0, "drug", "placebo")
    y = y.up + 3 * (X.arm == "drug")
    parent = CASORegressor(task_column="site").fit(X[X.site != "z"], y[X.site != "z"])
    few = (X.site == "z") & (X.arm == "placebo")
    child = parent.adapt(X[few], y[few])
    assert child.feature_names_.tolist() == parent.feature_names_.tolist()
    assert child.score(X[X.site == "z"], y[X.site == "z"]) > 0.9


def test_sites_whose_slopes_differ_are_not_pooled_too_hard():
    rng, site = np.random.default_rng(0), np.arange(1200) % 6
    X = rng.normal(size=(1200, 12))
    y = (X * rng.normal(0, 5, (6, 12))[site]).sum(axis=1) + rng.normal(size=1200) / 10
    X = np.c_[site, X]
    errors = [
        1 - CASORegressor(task_column=0, pool_intercepts=pool).fit(X[:180], y[:180]).score(X, y)
        for pool in (None, True)
    ]
    assert errors[0] < errors[1] / 3
