"""Every layout and container, awkward tasks and features, and what is refused."""

import tracemalloc

import dask
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.linear_model import LinearRegression
from support.cluster import in_chunks
from support.hierarchical import LOSSES, draw, model_for, sites
from support.summaries import summary_in_pieces

import polytask
from polytask import HierarchicalClassifier, HierarchicalRegressor, TooLargeError
from polytask.preprocessing import TableEncoder


def assert_same(model, expected, tol=1e-4):
    """To within this share of a standard error."""
    for method in ("effects", "task_effects"):
        found, table = (
            getattr(each, method)().iloc[:, :5].to_numpy() for each in (model, expected)
        )
        assert_allclose((found - table) / table[:, 1:2], 0, atol=tol)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("covariance", ["auto", "full"])
def test_a_weight_is_a_count_of_rows(covariance, loss):
    X, y = sites(loss)
    counts = np.random.default_rng(0).integers(0, 4, len(y)) + (X["site"] < 3)
    model = model_for(loss, covariance=covariance, varying=["a"], weights="counts")
    repeated = clone(model).fit(X.loc[X.index.repeat(counts)], y.repeat(counts))
    assert_same(model.fit(X, y, counts), repeated)


@pytest.mark.parametrize("loss", LOSSES)
def test_sparse_rows_and_unknown_labels(loss):
    X, y = sites(loss)
    X, unknown = X.to_numpy() * (X.to_numpy() > -1), np.arange(len(y)) % 9 == 4
    unknown &= X[:, 4] > 3
    expected = model_for(loss, 4).fit(X[~unknown], y[~unknown])
    X[unknown, 0] = 999_999_999
    model = model_for(loss, 4).fit(sparse.csr_array(X), np.where(unknown, np.nan, y))
    assert_same(model, expected)
    known = X[~unknown]
    assert_allclose(model.predict_interval(sparse.csr_array(known)), model.predict_interval(known))


@pytest.mark.parametrize("loss", LOSSES)
def test_units_do_not_matter(loss):
    X, y = sites(loss)
    moved = X.assign(a=X["a"] * 1e-6, b=X["b"] * 1e3 + 1.7e9)
    scale, shift = (1e-5, 3.0) if loss == "squared" else (1, 0)
    plain, other = model_for(loss).fit(X, y), model_for(loss).fit(moved, y * scale + shift)
    found = (other.predict_interval(moved) - shift) / scale
    assert_allclose(found, plain.predict_interval(X), atol=1e-4)


@pytest.mark.parametrize("layout", ["long", "wide"])
@pytest.mark.parametrize(
    "options", [{}, {"covariates": "all", "varying": [0], "covariance": "full"}]
)
def test_summaries_and_dask_give_the_fit_of_the_rows(layout, options):
    X, y = sites()
    X, column, weights = X.to_numpy(), 4, np.linspace(0.5, 2, len(y))
    if layout == "wide":
        X, column, y = X[:, :4], None, np.c_[y, y[::-1] + X[:, 0], np.roll(y, 1) - X[:, 0] + 2]
    model = model_for("squared", column, noise="plain", **options)  # A sandwich needs the rows.
    expected = clone(model).fit(X, y, weights)
    assert_same(model.fit_summary(summary_in_pieces(X, y, weights, task_column=column)), expected)
    assert_same(model.update(X[:9], y[:9]), expected.update(X[:9], y[:9]))
    with dask.config.set(scheduler="synchronous"):
        chunks = in_chunks(20, X, y, weights)
        assert_same(model.fit(*chunks), expected)
        assert_allclose(model.predict(chunks[0]).compute(), expected.predict(X), atol=1e-4)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("with_unknown", [False, True])
def test_a_wide_y_is_the_long_layout_with_repeated_rows(with_unknown, loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 3))
    y = draw(rng, X @ rng.normal(0.3, 0.5, size=(3, 5)) + rng.normal(size=5) / 2, loss) * 1.0
    if with_unknown:
        y[[2, 7, 35], [0, 3, 3]] = np.nan

    def as_long(rows):
        block = X[rows]
        return np.c_[np.tile(block, (5, 1)), np.repeat(np.arange(5), len(block))], y[rows].T.ravel()

    old, new = slice(30), slice(30, None)
    wide = model_for(loss, None, noise="plain").fit(X[old], y[old])
    long = model_for(loss, 3, noise="plain").fit(*as_long(old))
    for one, other in ((wide, long), (wide.update(X[new], y[new]), long.update(*as_long(new)))):
        assert_same(one, other, tol=2e-3)
        expected = other.predict_interval(as_long(new)[0]).reshape(5, 10, 2).swapaxes(0, 1)
        assert_allclose(one.predict_interval(X[new]), expected, atol=1e-3)


def test_one_task_of_covariates_is_least_squares():
    X, y = sites()
    X = X.drop(columns="site")
    model, plain = (
        HierarchicalRegressor(covariates="all", noise="plain").fit(X, y),
        LinearRegression().fit(X, y),
    )
    Z, noise = np.c_[np.ones(len(y)), X], np.sum((y - plain.predict(X)) ** 2) / (len(y) - 5)
    assert_allclose(model.coef_[0], plain.coef_)
    assert_allclose(model.effects()["std_error"] ** 2, noise * np.linalg.inv(Z.T @ Z).diagonal())
    assert not model.task_covariance_.any()


def test_a_multi_class_target_has_one_model_for_each_class():
    X, y = load_iris(return_X_y=True)
    model = HierarchicalClassifier().fit(X[::2], np.array(["a", "b", "c"])[y[::2]])
    alone = HierarchicalClassifier().fit(X[::2], y[::2] == 1)
    assert_frame_equal(model.effects().loc["b"], alone.effects(), atol=1e-6)
    lower, upper = model.predict_interval(X).transpose(2, 0, 1)
    assert ((lower <= model.predict_proba(X)) & (model.predict_proba(X) <= upper)).all()
    updated = model.update(X[1:100:2], np.array(["a", "b"])[y[1:100:2]])
    assert_allclose(updated.coef_[1], alone.update(X[1:100:2], y[1:100:2] == 1).coef_[0])


def test_the_positive_class_and_the_order_of_classes():
    X, y = sites("logistic")
    plain = model_for("logistic").fit(X, y)
    model = model_for("logistic", pos_label=0).fit(X, y)
    assert_allclose(model.coef_, -plain.coef_, atol=1e-6)
    assert_allclose(model.predict_interval(X), plain.predict_interval(X))
    assert_allclose(model.update(X, y).coef_, -plain.update(X, y).coef_, atol=1e-6)


@pytest.mark.filterwarnings("error")
def test_a_site_whose_two_rows_have_one_class_follows_its_features():
    X, y = sites("logistic", sizes=[2, *[40] * 12])
    y[X["site"] == 0] = 1
    model, new = model_for("logistic").fit(X, y), X[:2].assign(a=[-2, 2], b=50, c=-1, size=0)
    own, typical = (model.predict_proba(new.assign(site=site))[:, 1] for site in (0, 99))
    assert own[0] < 0.6 < own[1] < 0.97
    assert own.mean() > typical.mean()


@pytest.mark.parametrize("loss", LOSSES)
def test_tasks_that_all_have_one_row(loss):
    X, y = sites(loss, sizes=[1] * 400)
    model = model_for(loss).fit(X, y)
    assert model.effects().loc["a", "lower"] > 0.2
    assert model.effects().loc["a", "upper"] < 1


def test_a_feature_of_the_sites_is_judged_by_the_number_of_sites():
    X, y = sites(sizes=[200] * 8)
    effects = model_for("squared", covariates="all").fit(X, y).effects()
    assert effects.loc["size", "task_std"] == 0
    assert effects.loc["size", "std_error"] > 5 / np.sqrt(len(y))
    assert effects.loc["size", "lower"] < 0.3 < effects.loc["size", "upper"]


def test_each_view_has_its_own_variances():
    rng = np.random.default_rng(0)
    site, X = np.repeat(np.arange(30), 10), rng.normal(size=(300, 45))
    y = rng.normal((X[:, :5] * rng.normal(1, 0.5, size=(30, 5))[site]).sum(axis=1))
    one, two = (model_for("squared", 45, views=v).fit(np.c_[X, site], y) for v in (None, [5, 40]))
    assert np.abs(two.mean_coef_[5:]).mean() < np.abs(one.mean_coef_[5:]).mean() / 3
    deviations = two.effects()["task_std"].to_numpy()[1:]
    assert deviations[:5].min() > 3 * deviations[5:].max()


def test_correlated_departures_are_found_and_none_are_invented():
    rng = np.random.default_rng(0)
    site, X = np.repeat(np.arange(200), 15), rng.normal(size=(3000, 3))
    level = rng.normal(size=200)[site]
    for slope, (least, most) in ((level, (0.8, 1)), (rng.normal(size=200)[site], (-0.2, 0.2))):
        model = model_for("squared", 3).fit(np.c_[X, site], rng.normal(level + slope * X[:, 0]))
        deviations = np.sqrt(model.task_covariance_.diagonal())
        assert least < model.task_covariance_[0, 1] / deviations[:2].prod() < most
        assert deviations == pytest.approx([1, 1, 0, 0], abs=0.2)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_thousands_of_features_need_no_square_matrix_of_them(loss):
    rng = np.random.default_rng(0)
    factor, site = rng.normal(size=120), np.arange(120) % 6
    X = np.c_[rng.normal(size=(120, 3000)) + np.outer(factor, rng.normal(size=3000) / 3), site]
    y = draw(rng, 4 * factor + site / 5, loss)
    model_for(loss, 30).fit(X[:10, -31:], y[:10]).task_effects()  # Compiles.
    tracemalloc.start()
    model = model_for(loss, 3000).fit(X[:60], y[:60])
    assert model.task_effects()["estimate"].notna().all()
    assert np.isfinite(model.predict_interval(X[60:])).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000**2 * 8 / 2
    assert model.score(X[60:], y[60:]) > 0.75


def test_dependent_covariates():
    X, y = sites()
    levels = pd.get_dummies(np.arange(len(y)) % 3, prefix="kind", prefix_sep="=")
    model = model_for("squared", covariates="all", varying=["a"])
    expected = clone(model).fit(X.join(levels.iloc[:, 1:]), y).effects()
    with pytest.warns(UserWarning, match="Covariate 'twice' follows from the earlier ones"):
        effects = model.fit(X.join(levels).assign(twice=2 * X["c"], same=7.0), y).effects()
    assert_frame_equal(effects.dropna().iloc[:, :2], expected.iloc[:, :2], rtol=1e-4)
    # The intercept's degrees of freedom are approximate, and move a little with the coding.
    assert_frame_equal(effects.dropna()[1:], expected[1:], rtol=1e-4)
    assert not effects.loc[["kind=0", "twice", "same"], "estimate"].any()


def test_a_treatment_that_a_text_covariate_determines_is_named():
    X, y = sites()
    X = X.join(pd.get_dummies(X["site"] % 3, prefix="ward", prefix_sep="=")).assign(
        treated=X["site"] % 3 > 0
    )
    with pytest.warns(UserWarning, match="^Covariate 'treated' follows from the earlier ones"):
        model_for("squared", covariates="all").fit(X, y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("covariates", [None, ["sex"]])
def test_the_levels_of_a_text_feature_with_blanks_keep_their_small_errors(covariates):
    X, y = sites()
    X["sex"] = np.resize(["F", "M", "M", "F", None], len(y))
    X = TableEncoder(task_column="site").fit_transform(X)
    model = model_for("squared", covariates=covariates).fit(X, y + X["sex=M"])
    difference = model.contrasts({"sex=M": 1, "sex=F": -1})["std_error"].item()
    assert model.effects()["std_error"][-2:].sum() == pytest.approx(difference)


def test_a_feature_that_only_rounding_varies_is_constant():
    X, y = sites()
    total = (X["a"] + 0.3) - X["a"]
    assert total.nunique() > 1
    model, plain = model_for("squared").fit(X.assign(total=total), y), model_for("squared")
    assert_allclose(model.predict(X.assign(total=0.4)), plain.fit(X, y).predict(X))


@pytest.mark.filterwarnings("error")
def test_plain_estimates_of_as_many_random_effects_as_rows_get_a_warning():
    X, y = sites(sizes=[2] * 40)
    model = model_for("squared", covariance="full", varying=[]).fit(X, y)
    with pytest.warns(UserWarning, match="80 random effects for 80 rows"):
        model.set_params(varying=["a"]).fit(X, y)
    model.set_params(covariance="auto").fit(X, y)


@pytest.mark.parametrize("covariance", ["auto", "full"])
def test_a_covariate_that_separates_the_classes_is_named(covariance):
    X, y = sites("logistic")
    X["rare"] = (y == 1) & (np.arange(len(y)) < 12)
    model = model_for("logistic", covariates=["rare"], varying=[], covariance=covariance)
    with pytest.warns(UserWarning, match="Covariate 'rare' separates the classes"):
        assert np.isfinite(model.fit(X, y).coef_).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("cause", ["a", "site"])
def test_classes_that_shrunk_effects_separate_leave_the_estimates_moderate(cause):
    X, _ = sites(sizes=[6] * 12)
    y = X[cause] > X[cause].median()
    effects = model_for("logistic", covariates=["b", "c", "size"]).fit(X, y).effects()
    assert (effects.loc["a", ["estimate", "std_error", "task_std"]].dropna() < 50).all()
    assert np.isfinite(effects.loc["a", "estimate"])
    assert effects.loc["b", "std_error"] < 0.5


@pytest.mark.parametrize("covariance", ["auto", "diagonal", "full"])
def test_targets_without_noise(covariance):
    X, _ = sites()
    for y in (np.full(len(X), 2.5), X["a"] + X["site"]):
        model = model_for("squared", covariance=covariance).fit(X, y)
        assert_allclose(model.predict_interval(X), np.c_[y, y], atol=1e-3)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_saved_model_does_all_that_it_did(loss, tmp_path):
    X, y = sites(loss)
    X["site"] = "site " + X["site"].astype(str)
    model, new = model_for(loss, covariates=["b"]).fit(X, y), X[:5].assign(site="new")
    polytask.save(model, tmp_path / "model.polytask", keep_data=True)
    loaded = polytask.load(tmp_path / "model.polytask")
    assert_array_equal(loaded.task_covariance_, model.task_covariance_)
    assert_array_equal(loaded.predict_interval(new), model.predict_interval(new))
    assert_same(loaded.update(new, y[:5]), model.update(new, y[:5]), tol=1e-12)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_search_has_nothing_to_tune(loss):
    X, y = sites(loss)
    search = polytask.MultiTaskSearchCV(model_for(loss)).fit(X, y)
    assert search.best_params_ == {}
    assert_same(search.best_estimator_, model_for(loss).fit(X, y))


def test_past_the_limits_a_refusal_names_a_model_that_serves():
    X = sparse.hstack([sparse.eye_array(20_000), np.arange(20_000)[:, None] % 7], format="csr")
    tracemalloc.start()
    with pytest.raises(TooLargeError, match=r"20,000 features.*cASO"):
        HierarchicalClassifier(task_column=20_000).fit(X, np.arange(20_000) % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    X = np.c_[np.random.default_rng(0).normal(size=(200, 60)), np.arange(200) % 4]
    with pytest.raises(TooLargeError, match="at most 50 varying features"):
        HierarchicalRegressor(task_column=60, covariance="full").fit(X, X[:, 0])


MISTAKES = {
    "covariance must be": lambda m, X, y: m.set_params(covariance="unstructured").fit(X, y),
    "loss must be": lambda m, X, y: m.set_params(loss="logistic").fit(X, y),
    "needs counts": lambda m, X, y: m.set_params(loss="poisson").fit(X, y),
    "'d', which varying lists": lambda m, X, y: m.set_params(varying=["d"]).fit(X, y),
    "count as 1 ": lambda m, X, y: m.set_params(weights="counts").fit(
        X, y, np.full(len(y), 1 / len(y)) - 1e-12
    ),
    "and 4 covariates": lambda m, X, y: m.set_params(covariates="all").fit(X[:4], y[:4]),
    "level must be between": lambda m, X, y: m.effects(95),
    "weights has 5 columns": lambda m, X, y: m.contrasts(np.ones(5)),
    "weights names 'site'": lambda m, X, y: m.contrasts({"site": 1}),
    "weights contains infinity": lambda m, X, y: m.contrasts({"a": np.inf}),
    "not fitted": lambda m, X, y: clone(m).update(X, y),
    "'a'": lambda m, X, y: m.update(X.drop(columns="a"), y),
    "y has 2 columns": lambda m, X, y: m.update(X, np.c_[y, y]),
    "only sums over them": lambda m, X, y: m.set_params(loss="poisson").fit_summary(
        polytask.Summary.from_data(X, y, task_column="site")
    ),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes(message):
    X, y = sites()
    with pytest.raises(ValueError, match=message):
        MISTAKES[message](model_for("squared").fit(X, y), X, y)


def test_a_view_that_a_row_lacks_is_estimated_from_the_others(tmp_path):
    rng, site = np.random.default_rng(0), np.arange(600) % 12
    signal = rng.normal(size=(600, 1))
    sharp, dim = (rng.normal(signal, spread, (600, 3)) for spread in (0.1, 0.6))
    X, y = np.c_[site, sharp, dim], rng.normal(signal[:, 0], 0.2)
    model = model_for("squared", 0, views={"sharp": [1, 2, 3], "dim": [4, 5, 6]})
    polytask.save(model.fit(X[:400], y[:400]), tmp_path / "model")
    X[:, 1:4] = np.nan
    assert model.score(X[400:], y[400:]) > 0.75
    assert_allclose(polytask.load(tmp_path / "model").predict(X), model.predict(X))
    assert model.update(X[400:420], y[400:420]).score(X[420:], y[420:]) > 0.75
