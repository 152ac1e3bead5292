"""ViewRidge against a plain dense computation, and what its users rely on."""

import tracemalloc
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import log_loss, r2_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from support.cases import make_case
from support.view_ridge import Gaussian, prior_covariance

import polytask
from polytask import ViewRidgeClassifier, ViewRidgeRegressor
from polytask._data.imputation import filled_views
from polytask._latent.kernel_form import blocks, fitting, likelihood
from polytask._latent.kernel_form.fitting import make_prior
from polytask._latent.kernel_form.missing import own_fits
from polytask._latent.kernel_form.prior import KernelPrior
from polytask._latent.kernel_form.ridge import RidgeSolver
from polytask._numerics.loop import Settings
from polytask.preprocessing import ViewImputer


@patch.object(fitting, "_POOLING_WEIGHTS", (1e-12,))
@patch.object(fitting.KernelFit, "blurred", lambda fit, rare: fit)
def fit_plain(X, y, **options):
    """As the dense computation has it: with raw features, free intercepts and no rounding."""
    return ViewRidgeRegressor(standardize=False, **options).fit(X, y)


def learnt_weights(model):
    return np.r_[list(model.view_weights_.values()), model.covariance_weights_]


def gaussians(model, X, y, weights=None, covariates=()):
    """One for the long layout, else one a task; with the rows of X that each holds."""
    is_long = model.task_column is not None
    features = X[:, is_long:]
    weights = learnt_weights(model) if weights is None else weights
    prior = prior_covariance(features, None, model.views_.values(), covariates, weights)
    if is_long:
        rows = [np.flatnonzero((X[:, 0] == task) & ~np.isnan(y)) for task in model.tasks_]
        pools = [([(features[own], y[own]) for own in rows], np.concatenate(rows))]
    else:
        rows = [np.flatnonzero(~np.isnan(column)) for column in y.T]
        pools = [([(X[own], y[own, t])], own) for t, own in enumerate(rows)]
    return [(Gaussian(tasks, prior, covariates, model.fit_intercept), own) for tasks, own in pools]


def dense_model(model, X, y, covariates=()):
    models = [one.model() for one, _ in gaussians(model, X, y, covariates=covariates)]
    return map(np.concatenate, zip(*models, strict=True))


def two_views(seed, n, n_labeled, *, width=60, noise=2.0):
    """Three classes, whose centres show in both views."""
    rng = np.random.default_rng(seed)
    classes = np.arange(n) % 3
    X = rng.normal(size=(3, 2 * width))[classes] / 2 + noise * rng.normal(size=(n, 2 * width))
    return X, np.where(np.arange(n) < n_labeled, classes, np.nan), classes


@pytest.fixture
def unrounded(monkeypatch):
    """The exact slopes of small tasks too."""
    monkeypatch.setattr("polytask._estimators.own_slopes.OwnSlopes.of", lambda data: None)


@pytest.mark.usefixtures("unrounded")
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("d", [6, 14, 40], ids=["tall", "mixed", "wide"])
@pytest.mark.parametrize("layout", ["wide", "long"])
@settings(max_examples=8)
@given(seed=st.integers(0, 999), flags=st.tuples(*[st.booleans()] * 4))
def test_it_matches_the_dense_computation(layout, d, container, seed, flags):
    intercept, awkward, has_covariates, use_unlabeled = flags
    case = make_case(layout, intercept, awkward, n=18, d=d, n_tasks=3, seed=seed)
    covariates, is_long = [0, 3] if has_covariates else [], layout == "long"
    model = fit_plain(
        container(case.X),
        case.y,
        views=[2, d - 2],
        covariates=[j + is_long for j in covariates],
        use_unlabeled=use_unlabeled,
        **case.parameters,
    )

    judges = gaussians(model, case.X, case.y, covariates=covariates)
    assert model.history_["deviance"][-1] == pytest.approx(sum(j.deviance() for j, _ in judges))
    coef, intercepts = dense_model(model, case.X, case.y, covariates)
    assert model.coef_ == pytest.approx(coef, abs=1e-8)
    assert model.intercept_ == pytest.approx(intercepts, abs=1e-8)
    assert np.array_equal(np.isnan(model.loo_scores_), np.isnan(case.y))
    for scores, (judge, rows) in zip(np.atleast_2d(model.loo_scores_.T), judges, strict=True):
        if not (is_long and intercept):  # Which leaves out a fifth of the rows at a time.
            assert scores[rows] == pytest.approx(judge.left_out(), abs=1e-6)
    assert use_unlabeled == model.covariance_weights_.all()


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("n_labeled", [10, 30], ids=["products with C", "products among rows"])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_column_of_ones_counts_only_without_an_intercept(intercept, n_labeled, container):
    X, y, _ = two_views(0, 60, n_labeled, width=40)
    X, y = np.c_[np.maximum(X, 1) - 1, np.ones(60)], y[:, None] + 5
    model = fit_plain(container(X), y, views=[40, 41], fit_intercept=intercept)
    assert model.coef_ == pytest.approx(next(dense_model(model, X, y)), abs=1e-8)
    assert model.selected_features_[-1] != intercept


@pytest.mark.parametrize("layout", ["wide", "long"])
@pytest.mark.parametrize("d", [6, 30])
def test_the_weights_maximise_the_likelihood_but_for_its_prior(layout, d, monkeypatch):
    monkeypatch.setattr(likelihood, "SPREAD", 30.0)
    monkeypatch.setattr(likelihood, "LEVEL_SPREAD", 30.0)
    case = make_case(layout, awkward=True, n=40, d=d)
    options = {"views": [3, d - 3], "covariates": [-1], "tol": 1e-8, **case.parameters}
    model = fit_plain(case.X, case.y, **options)

    def deviance(weights):
        return sum(j.deviance() for j, _ in gaussians(model, case.X, case.y, weights, [d - 1]))

    best = learnt_weights(model)
    for step in 1e-3 * np.eye(4):
        assert abs(deviance(best * np.exp(step)) - deviance(best / np.exp(step))) / 2e-3 < 0.02
    assert all(deviance(best * factor) > deviance(best) for factor in (0.7, 1.4))


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr(blocks, "MAX_ORDER", 40)
    monkeypatch.setattr(f"{KernelPrior.__module__}._MANY_ENTRIES", 8000)


@pytest.mark.usefixtures("small_limit")
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("layout", "d"), [("wide", 50), ("wide", 200), ("long", 90)])
def test_the_iterative_form_gives_the_dense_coefficients(layout, d, container):
    case = make_case(layout, awkward=True, n=100, d=d)
    options = {"views": [20, d - 20], "covariates": [-1], "tol": 1e-9, **case.parameters}
    model = fit_plain(container(case.X), case.y, **options)
    coef, intercepts = dense_model(model, case.X, case.y, [d - 1])
    assert model.coef_ == pytest.approx(coef, abs=1e-6)
    assert model.intercept_ == pytest.approx(intercepts, abs=1e-6)
    assert np.array_equal(np.isnan(model.loo_scores_), np.isnan(case.y))


@pytest.mark.usefixtures("small_limit")
def test_the_iterative_form_estimates_its_error_and_says_when_it_stops_short():
    X, _, classes = two_views(0, 1300, 1300, width=150)
    y = X[:, 0] + 3.0 * classes
    model = ViewRidgeRegressor(views=[150, 150]).fit(X[:300], y[:300])
    held_out, new = (
        np.mean(errors**2)
        for errors in (model.loo_scores_ - y[:300], model.predict(X[300:]) - y[300:])
    )
    assert np.mean((model.predict(X[:300]) - y[:300]) ** 2) < 0.8 * new < held_out < 1.4 * new
    with pytest.warns(ConvergenceWarning):  # The weights are done, but not the linear system.
        model.set_params(max_iter=2, warm_start=True).fit(X[:300], y[:300])


def test_the_iterative_form_takes_few_steps_where_a_few_directions_dominate(monkeypatch):
    monkeypatch.setattr(blocks, "MAX_ORDER", 300)
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(400, 25)) * np.geomspace(10, 1, 25)
    X = factors @ rng.normal(size=(25, 400)) + rng.normal(size=(400, 400))
    y = factors.sum(axis=1) + rng.normal(size=400)

    def count_products():
        with patch.object(KernelPrior, "dot", autospec=True, side_effect=KernelPrior.dot) as dot:
            ViewRidgeRegressor().fit(X, y)
        return dot.call_count

    preconditioned = count_products()
    monkeypatch.setattr(f"{RidgeSolver.__module__}._nystrom_preconditioner", lambda *_: np.copy)
    assert preconditioned < count_products() / 2


@pytest.mark.parametrize("kind", [ViewRidgeClassifier, ViewRidgeRegressor])
@pytest.mark.parametrize("width", [1, 4, 60], ids=["equal by chance", "tall", "wide"])
def test_counts_are_repeated_rows_labelled_or_not(kind, width):
    X, y, _ = two_views(0, 50, 30, width=width)
    X, views = (X.round(), None) if width == 1 else (X, [width] * 2)
    counts = np.random.default_rng(0).integers(0, 4, 50)
    weighted = kind(views=views, tol=1e-11, weights="counts").fit(X, y, counts)
    repeated = kind(views=views, tol=1e-11).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert weighted.coef_ == pytest.approx(repeated.coef_, rel=1e-3, abs=1e-5)
    assert weighted.loo_scores_.repeat(counts, axis=0) == pytest.approx(
        repeated.loo_scores_, abs=1e-3, nan_ok=True
    )


def test_relative_weights_have_no_unit():
    X, y, _ = two_views(0, 50, 30)
    survey = np.random.default_rng(0).lognormal(6, size=50)
    large, small = (ViewRidgeClassifier().fit(X, y, survey * unit) for unit in (1, 1e-6))
    assert large.coef_ == pytest.approx(small.coef_, abs=1e-6)
    assert large.coef_ != pytest.approx(ViewRidgeClassifier().fit(X, y).coef_, abs=1e-3)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_copies_of_all_rows_change_nothing(container):
    X, y, _ = two_views(0, 30, 30)
    once = ViewRidgeClassifier().fit(X, y)
    thrice = ViewRidgeClassifier().fit(container(np.tile(X, (3, 1))), np.tile(y, 3))
    assert thrice.coef_ == pytest.approx(once.coef_, abs=1e-6)
    assert thrice.loo_scores_ == pytest.approx(np.tile(once.loo_scores_, (3, 1)), abs=1e-5)


def test_rows_that_are_equal_for_other_reasons_are_evidence():
    rng = np.random.default_rng(0)
    level = np.arange(600) % 30
    lookup = ViewRidgeClassifier().fit(np.eye(30)[level], level % 2)
    assert lookup.predict_proba(np.eye(30))[np.arange(30), np.arange(30) % 2].min() > 0.9
    schools = rng.normal(size=(30, 6))
    truth = expit(schools[:, 0])
    model = ViewRidgeClassifier().fit(schools[level], rng.random(600) < truth[level])
    assert np.abs(model.predict_proba(schools)[:, 1] - truth).mean() < 0.07


@pytest.mark.parametrize("spread", [0.1, 1.0])
def test_replicates_in_a_group_do_not_pass_for_signal(spread):
    losses, errors, aucs, groups = [], [], [], np.arange(120) // 3
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(540, 200)), rng.integers(2, size=540)
        rows = X[groups] + spread * rng.normal(size=(120, 200))
        model = ViewRidgeClassifier().fit(rows, y[groups], groups=groups)
        losses.append(log_loss(y[40:], model.predict_proba(X[40:])))
        aucs.append(roc_auc_score(y[groups], model.loo_scores_))
        errors.append(
            ViewRidgeRegressor().fit(rows, y[groups], groups=groups).score(X[40:], y[40:])
        )
    assert np.mean(losses) < 0.75
    assert np.mean(errors) > -0.12
    assert np.mean(aucs) < 0.65


@pytest.mark.parametrize("task_column", [None, 0])
def test_groups_that_do_not_matter_cost_little(task_column):
    rng = np.random.default_rng(0)
    X = np.c_[np.arange(1200) % 6, rng.normal(size=(1200, 10))]
    y = X[:, 1:].sum(axis=1) + rng.normal(size=1200)
    model = ViewRidgeRegressor(task_column=task_column).fit(X[:600], y[:600], groups=X[:600, 0])
    assert model.score(X[600:], y[600:]) > 0.88
    assert r2_score(y[:600], model.loo_scores_) > 0.88


def test_small_sites_are_pooled_as_far_as_they_are_alike():
    rng = np.random.default_rng(0)
    site, noise = np.arange(3000) % 100, rng.normal(size=3000)
    X, levels = np.c_[site, rng.normal(size=(3000, 5))], rng.normal(size=100)[site]
    for y, least in ((noise, -0.05), (noise + levels, 0.3), (noise + 10 * levels, 0.98)):
        assert (
            ViewRidgeRegressor(task_column=0).fit(X[:400], y[:400]).score(X[400:], y[400:]) > least
        )
    model = ViewRidgeClassifier(task_column=0).fit(X[:400], noise[:400] > 0)
    assert log_loss(noise[400:] > 0, model.predict_proba(X[400:])) < 0.72
    assert roc_auc_score(noise[:400] > 0, model.loo_scores_) == pytest.approx(0.5, abs=0.08)


def test_a_single_group_is_refused():
    with pytest.raises(ValueError, match="No group can be held out"):
        ViewRidgeRegressor().fit(np.eye(6), np.arange(6), groups=np.zeros(6))


def test_left_out_scores_of_pure_noise_rank_at_random():
    def auc(seed):
        X, y = np.random.default_rng(seed).normal(size=(40, 2000)), np.arange(40) % 2
        return roc_auc_score(y, ViewRidgeClassifier().fit(X, y).loo_scores_)

    assert np.mean([auc(seed) for seed in range(30)]) == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("signal_is_large", [False, True])
def test_it_learns_the_better_scaling(signal_is_large):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(660, 100))
    Y = Z[:, :4] @ rng.normal(size=(4, 3)) + 0.5 * rng.normal(size=(660, 3))
    X = Z * np.where((np.arange(100) < 4) == signal_is_large, 20.0, 1.0)
    learnt, raw, standardized = (
        ViewRidgeRegressor(standardize=own).fit(X[:60], Y[:60]) for own in (None, False, True)
    )
    worse, better = sorted(model.score(X[60:], Y[60:]) for model in (raw, standardized))
    assert learnt.score(X[60:], Y[60:]) > better - 0.05 > worse
    assert learnt.standardize_ != signal_is_large


@pytest.mark.parametrize("task_column", [None, 0])
def test_each_target_may_have_its_own_units_and_gaps(task_column):
    rng = np.random.default_rng(0)
    X = np.c_[np.arange(180) % 3, rng.normal(size=(180, 6))]
    truth = X[:, 1:4] + X[:, :1]
    Y = np.where(rng.random(truth.shape) < 0.2, np.nan, truth + 0.1 * rng.normal(size=truth.shape))
    units, model = np.array([1e-5, 1, 1e6]), ViewRidgeRegressor(task_column=task_column)
    plain = model.fit(X, Y).predict(X)
    assert r2_score(truth, plain) > 0.99
    assert np.array_equal(np.isnan(model.loo_scores_), np.isnan(Y))
    assert np.nanstd(model.loo_scores_ - Y) < 0.15
    assert model.fit(X, Y * units).predict(X) / units == pytest.approx(plain, abs=1e-4)


def test_a_task_column_goes_with_several_classes_that_a_site_may_lack():
    X, _, classes = two_views(0, 900, 900, width=10, noise=1.0)
    site = np.arange(900) // 3 % 4
    site[(site == 3) & (classes == 2)] = 0
    X = np.c_[site, X]
    model = ViewRidgeClassifier(task_column=0, views=[10, 10]).fit(X[:450], classes[:450])
    assert model.tasks_.tolist() == [(s, c) for s in range(4) for c in range(3)]
    found = model.predict_proba(X[450:])
    assert np.array_equal(found.argmax(axis=1), model.predict(X[450:]))
    assert model.score(X[450:], classes[450:]) > 0.8
    assert found.max(axis=1).mean() == pytest.approx(model.score(X[450:], classes[450:]), abs=0.05)
    assert 0 < found[site[450:] == 3, 2].max() < 0.2


def strong_and_weak_view(seed, n_classes=2):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(2200, n_classes))
    mixed = z[:, np.arange(12) % n_classes]
    X = np.c_[mixed, 0.4 * mixed] + np.repeat([0.4, 1.0], 12) * rng.normal(size=(2200, 24))
    return X + 100, z.argmax(axis=1), z[:, 0], np.where(np.arange(24) < 12, np.nan, X + 100)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("route", ["new rows", "training rows too", "imputer", "imputer too"])
def test_probabilities_allow_for_a_missing_view(route, n_classes):
    overconfidence, regret = [], []
    for seed in range(4):  # One fit's confidence is off by about 0.03.
        X, classes, _, lacking = strong_and_weak_view(seed, n_classes)
        model, rows, truth = ViewRidgeClassifier(views=[12, 12]), X[:400].copy(), classes[400:]
        if route.startswith("imputer"):
            model = make_pipeline(ViewImputer(views=[12, 12]), model)
        if route.endswith("too"):
            rows[::2] = lacking[:400:2]
        model.fit(rows, classes[:400])
        for new in (X[400:], lacking[400:]):
            found = model.predict_proba(new)
            assert np.array_equal(found.argmax(axis=1), model.predict(new))
            overconfidence.append(found.max(axis=1).mean() - model.score(new, truth))
        alone = ViewRidgeClassifier().fit(X[:400, 12:], classes[:400]).predict_proba(X[400:, 12:])
        regret.append(log_loss(truth, found) - log_loss(truth, alone))
    assert np.reshape(overconfidence, (4, 2)).mean(axis=0) == pytest.approx(0, abs=0.06)
    assert np.mean(regret) < 0.05


def test_one_value_that_looks_filled_by_chance_does_not_mark_its_view():
    X, _, _, lacking = strong_and_weak_view(0)
    filled = ViewImputer(views=[12, 12]).fit(X).transform(lacking[-1:])
    X[0, 0] = filled[0, 0]
    assert filled_views(np.r_[filled, X[:1]], [np.arange(12)]).tolist() == [[True], [False]]


@pytest.mark.parametrize("copy", [np.array, sparse.csr_array, lambda X: pd.DataFrame(X).copy()])
def test_filled_views_are_known_by_their_values(copy):
    X, classes, _, lacking = strong_and_weak_view(0)
    X[:, 0] = 7.0
    imputer = ViewImputer(views=[12, 12]).fit(X[:400])
    model = ViewRidgeClassifier(views=[12, 12]).fit(X[:400], classes[:400])
    filled = imputer.transform(np.r_[X[400:500], lacking[500:]])
    assert (filled[:, 0] == 7).all()
    found = model.predict_proba(copy(filled[::-1]))[::-1]
    assert found[:100] == pytest.approx(
        expit(model.decision_function(X[400:500]))[:, None] * [-1, 1] + [1, 0]
    )
    right = np.mean(found[100:].argmax(axis=1) == classes[500:])
    as_measured = model.predict_proba(filled[100:].round(6))
    assert (
        abs(found[100:].max(axis=1).mean() - right) < 0.05 < as_measured.max(axis=1).mean() - right
    )


@pytest.mark.parametrize("options", [{}, {"task_column": "site"}])
def test_the_other_views_stand_in_for_a_missing_one_in_a_frame(options):
    X, _, y, lacking = strong_and_weak_view(0)
    names = [f"{'ab'[j // 12]}__{j}" for j in range(24)]
    more = {"a__text": ["p", "q", "q", None] * 550, **{c: [0, 1] * 1100 for c in options.values()}}
    X, lacking = (pd.DataFrame(own, columns=names).assign(**more) for own in (X, lacking))
    model = ViewRidgeRegressor(views="prefix", **options).fit(X[:400], y[:400])
    alone = ViewRidgeRegressor().fit(X[names[12:]][:400], y[:400])
    expected = alone.score(X[names[12:]][400:], y[400:])
    assert model.score(lacking.assign(a__text=None)[400:], y[400:]) > expected - 0.1


def test_it_finds_the_useful_view_whatever_its_units():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(80, 45)))
    X.columns = [f"{'useful' if j < 5 else 'noise'}__{j}" for j in range(45)]
    y = X.iloc[:, :5].sum(axis=1) + rng.normal(size=80)
    model = ViewRidgeRegressor(views="prefix").fit(X, y)
    assert model.view_importance_["useful"] > 0.95
    assert sum(model.view_importance_.values()) == pytest.approx(1)
    parts = [X.values[:, view] @ model.coef_[0, view] for view in model.views_.values()]
    assert model.view_importance_["noise"] == pytest.approx(parts[1].var() / np.var(parts, 1).sum())
    other = X * np.where(np.arange(45) < 5, 1e-6, 1e5) + np.where(np.arange(45) < 5, 0, 1e9)
    rescaled = ViewRidgeRegressor(views="prefix").fit(other, y)
    assert rescaled.predict(other) == pytest.approx(model.predict(X), abs=1e-6)


def test_unlabelled_rows_help_where_the_views_share_the_classes():
    X, y, classes = two_views(0, 1500, 24)
    accuracy = [
        ViewRidgeClassifier(views=[60, 60], use_unlabeled=flag)
        .fit(X[:600], y[:600])
        .score(X[600:], classes[600:])
        for flag in (False, True)
    ]
    assert accuracy[1] > accuracy[0] + 0.05


def test_a_perfect_fit_and_no_signal_both_have_an_answer():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 8))
    y = np.c_[X @ np.arange(8) + 3, np.full(500, 0.1)]
    exact = ViewRidgeRegressor().fit(X, y)
    assert exact.predict(X) == pytest.approx(y, abs=1e-4)
    assert ViewRidgeRegressor().fit(X, rng.normal(size=500)).predict(X).std() < 0.1


def test_covariates_are_not_shrunk_and_may_depend_on_each_other():
    rng = np.random.default_rng(0)
    X = np.c_[np.eye(3)[rng.integers(3, size=40)], rng.normal(size=40)]
    y = X @ [0.0, 0.1, 0.2, 0.1] + rng.normal(size=40)
    model = ViewRidgeRegressor(covariates="all").fit(X, y)
    assert model.predict(X) == pytest.approx(LinearRegression().fit(X, y).predict(X))


def test_a_row_that_alone_fixes_a_coefficient_has_no_left_out_score():
    rng = np.random.default_rng(0)
    X, y = np.c_[np.arange(21) == 0, rng.normal(size=(21, 3))], rng.normal(size=21)
    for options in ({"task_column": 0}, {"covariates": [0]}):
        scores = ViewRidgeRegressor(**options).fit(X, y).loo_scores_
        assert np.flatnonzero(np.isnan(scores)).tolist() == [0]


@pytest.mark.parametrize("layout", ["wide", "long"])
def test_the_classifier_is_the_regressor_with_a_rising_line_for_each_task(layout):
    case = make_case(layout, awkward=True, classify=True, n=40)
    ridge, model = (case.fit(kind()) for kind in (ViewRidgeRegressor, ViewRidgeClassifier))
    slope = model.coef_[:, 0] / ridge.coef_[:, 0]
    offset = model.intercept_ - slope * ridge.intercept_
    assert (slope > 0).all()
    assert model.coef_ == pytest.approx(slope[:, None] * ridge.coef_)
    if layout == "long":
        slope, offset = slope.mean(), offset.mean()
    expected = ridge.loo_scores_ * slope + offset
    assert np.nanstd(model.loo_scores_ - expected) < 0.2 * np.nanstd(expected)


@pytest.mark.parametrize("layout", ["one", "wide", "long"])
def test_probabilities_come_near_the_true_ones(layout):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 6))
    truth = expit(X[:, :3] * [2.0, 0.7, 0.0] + [-2.5, 0.0, 1.0])
    y, options = rng.random(truth.shape) < truth, {}
    if layout != "wide":
        task = np.arange(4000) % 3 * (layout == "long")
        X, options = np.c_[task, X], {"task_column": 0} if layout == "long" else {}
        y, truth = (values[np.arange(4000), task] for values in (y, truth))
    model = ViewRidgeClassifier(**options).fit(X[:1500], y[:1500])
    found = model.predict_proba(X[1500:])[:, ... if layout == "wide" else 1]
    assert np.abs(found - truth[1500:]).mean() < 0.04
    assert np.array_equal(model.predict(X[1500:]), found > 0.5)


def test_probabilities_on_wide_rows_are_as_sure_as_they_are_right():
    """Rows that are part of C score higher than new ones, which the calibration must allow for."""
    sure, right = [], []
    for seed in range(6):
        X, y, classes = two_views(seed, 700, 60, width=600, noise=4.0)
        model = ViewRidgeClassifier(views=[600, 600]).fit(X[:150], y[:150])
        found = model.predict_proba(X[150:])
        assert np.array_equal(found.argmax(axis=1), model.predict(X[150:]))
        assert log_loss(classes[150:], found) < np.log(3)
        sure.append(found.max(axis=1).mean())
        right.append(model.score(X[150:], classes[150:]))
    assert np.mean(sure) == pytest.approx(np.mean(right), abs=0.05)


@pytest.mark.parametrize("width", [60, 150])
def test_the_part_of_a_score_that_is_due_to_being_in_c(width):
    X, _, classes = two_views(0, 40, 40, width=width)
    y = np.where(classes[:, None] == 0, 1.0, -1.0)
    weights, none = np.array([1.0, 30.0, 300.0]), np.zeros(0, int)
    data = blocks.Observations(X, np.array([0, 40]), y, np.ones(40), none, True, False)
    prior = make_prior(data, X, [np.arange(2 * width)], False, 2)
    fit = RidgeSolver(prior, weights, Settings(1e-4, 100)).solve(data, data.kernel_source(prior))
    exact = []
    for i in range(40):
        rest = np.arange(40) != i
        covariance = prior_covariance(X[rest], None, [np.arange(2 * width)], [], weights)
        coef, _ = Gaussian([(X[rest], y[rest, 0])], covariance, [], True).model()
        exact.append(X[i] @ coef[0] + np.mean(y[:, 0] - X @ coef[0]))
    corrected, plain = (np.std(scores[:, 0] - exact) for scores in (fit.as_new, fit.left_out))
    assert corrected < plain / 3


def test_without_an_intercept_a_rare_class_keeps_its_rate():
    rng = np.random.default_rng(0)
    X = np.c_[np.ones(3000), rng.normal(size=(3000, 3))]
    truth = expit(1.5 * X[:, 1] - 3)
    model = ViewRidgeClassifier(fit_intercept=False).fit(X, rng.random(3000) < truth)
    assert not model.intercept_.any()
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(truth.mean(), abs=0.03)


def test_class_weights_move_the_odds():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    y = rng.random(2000) < expit(X[:, 0] - 2)
    plain, weighted = (ViewRidgeClassifier(class_weight=w).fit(X, y) for w in (None, {True: 5}))
    assert weighted.intercept_ - plain.intercept_ == pytest.approx(np.log(5), abs=0.1)


def test_left_out_scores_follow_the_rows_and_the_order_of_the_classes():
    X, y, _ = two_views(0, 60, 45)
    wide = np.c_[y == 0, np.zeros(60), y == 1].astype(float)
    weight = np.arange(60) != 7
    with pytest.warns(UserWarning, match="one class"):
        scores = ViewRidgeClassifier().fit(X, wide, weight).loo_scores_
    assert np.array_equal(np.isnan(scores), ~weight[:, None] | [False, True, False])
    plain = ViewRidgeClassifier().fit(X, y == 0)
    flipped = ViewRidgeClassifier(pos_label=False).fit(X, y == 0)
    assert flipped.loo_scores_ == pytest.approx(plain.loo_scores_, abs=1e-4)


def test_many_unlabelled_sparse_rows_stay_sparse():
    rng = np.random.default_rng(0)
    X = sparse.random_array((20_000, 20_000), density=2e-4, rng=rng, format="csr")
    y = np.where(np.arange(20_000) < 60, np.arange(20_000) % 2, np.nan)
    model = ViewRidgeClassifier(views=[10_000] * 2).fit(X[:100], y[:100])
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # A matrix of all rows by all rows, or by all features, takes 3,200 MB.


def test_a_saved_model_is_whole(tmp_path):
    X, y, _ = two_views(0, 60, 30)
    model = ViewRidgeClassifier(views={"a": slice(60), "b": slice(60, None)}).fit(X, y)
    polytask.save(model, tmp_path / "model", keep_data=True)
    loaded = polytask.load(tmp_path / "model")
    assert loaded.view_importance_ == model.view_importance_
    assert np.array_equal(loaded.loo_scores_, model.loo_scores_, equal_nan=True)
    polytask.save(model, tmp_path / "model")
    loaded = polytask.load(tmp_path / "model")
    assert not hasattr(loaded, "loo_scores_")
    X[::2, :60] = np.nan
    assert np.array_equal(loaded.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("intercept", [True, False])
def test_a_task_of_one_row_has_no_slopes_of_its_own(intercept):
    X, _, y = two_views(0, 41, 41, width=4)
    model = ViewRidgeRegressor(task_column=0, views=[4, 4], fit_intercept=intercept)
    model.fit(np.c_[np.arange(41) // 20, X], y + 1.0)
    for coef in (model.coef_, model._parts.alone[:, 0]):
        assert coef[:2].all()
        assert coef[2] == pytest.approx(0 if intercept else coef[:2].mean(axis=0))


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_each_views_own_fit_is_a_ridge_regression_by_site_and_target(container):
    rng = np.random.default_rng(0)
    X, y, scaling = rng.normal(size=(60, 7)) + 1, rng.normal(size=(60, 2)), rng.random(7)
    views, weights = [np.arange(3), np.arange(3, 7)], rng.integers(3, size=(2, 60, 2)) * 1.0
    data = blocks.Observations(container(X), np.array([0, 25, 60]), y, np.ones(60), [], True, False)
    found = own_fits(data, list(weights), views, scaling)
    for fit, site, target, view in np.ndindex(2, 2, 2, 2):
        rows, at = data.sites == site, views[view]
        root = np.sqrt(scaling[at])
        ridge = Ridge().fit(X[rows][:, at] * root, y[rows, target], weights[fit, rows, target])
        assert found[fit, site, target, at] == pytest.approx(ridge.coef_ * root, abs=1e-8)


def test_a_feature_that_is_constant_within_each_task_goes_into_the_intercepts():
    case = make_case("long", n=40)
    X = np.c_[case.X, 0.1 + 0.7 * case.X[:, 0]]
    model = ViewRidgeRegressor(task_column=0).fit(X, case.y)
    assert not model.selected_features_[-1]
    without = ViewRidgeRegressor(task_column=0).fit(case.X, case.y)
    assert model.predict(X) == pytest.approx(without.predict(case.X))


def test_an_unseen_task_gets_the_mean_model_only_if_asked():
    case = make_case("long", n=40)
    new = np.c_[np.full(5, 99), case.X[:5, 1:]]
    model = ViewRidgeRegressor(task_column=0).fit(case.X, case.y)
    with pytest.raises(ValueError, match=r"unseen=.mean"):
        model.predict(new)
    expected = new[:, 1:] @ model.coef_.mean(axis=0) + model.intercept_.mean()
    assert model.set_params(unseen="mean").predict(new) == pytest.approx(expected)


def test_a_covariate_needs_no_view():
    X, y, _ = two_views(0, 60, 40, width=3)
    inside, outside = (
        ViewRidgeRegressor(views={"a": [0, 1], "b": b}, covariates=[5]).fit(X, y)
        for b in ([2, 3, 4, 5], [2, 3, 4])
    )
    assert outside.coef_ == pytest.approx(inside.coef_)
