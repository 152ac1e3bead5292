"""Further groupings, curves, interactions, exposures and several targets."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse, stats
from scipy.linalg import block_diag
from support.hierarchical import LOSSES, draw, joint_rows, model_for, newton, sites

import polytask
from polytask import HierarchicalRegressor, TooLargeError
from polytask._latent import limits, sample


def crossed(loss, n_sites, n_raters, n=500, seed=0):
    """The slope of a varies by site, and that of b by rater."""
    rng = np.random.default_rng(seed)
    site, rater = np.arange(n) % n_sites, rng.permutation(n) % n_raters
    X = pd.DataFrame({"a": rng.normal(1, 1, n), "b": rng.normal(0, 2, n)})
    by_site, by_rater = rng.normal(0, 0.5, (2, n_sites)), rng.normal(0, 0.4, (2, n_raters))
    scores = by_site[0, site] + (0.3 + by_site[1, site]) * X.a
    scores += by_rater[0, rater] + by_rater[1, rater] * X.b
    return X.assign(site=site, rater=rater), draw(rng, scores, loss)


def dense_posterior(model, X, y):
    """Of μ, the sites' effects and the raters', in the user's units, and those rows' builder."""
    (inner,), sizes, noise = model._models, X[["site", "rater"]].max() + 1, model.noise_variance_
    blocks = [np.zeros((3, 3))]
    for grouping, (count, kept) in enumerate(zip(sizes, ([0, 1], [0, 2]), strict=True)):
        own = inner.random_effects(grouping)[0]
        own = inner.units.for_user(inner.units.for_user(np.diag(own) if own.ndim == 1 else own).T)
        own = inner.units.by_feature(inner.units.by_feature(own).T)[np.ix_(kept, kept)]
        blocks += [np.linalg.inv(inner.noise_variance * own)] * count

    def rows(X):
        Z = np.c_[np.ones(len(X)), X[["a", "b"]]]
        by_rater = joint_rows(Z, X["rater"].to_numpy(), sizes["rater"], [0, 2])[:, 3:]
        return np.c_[joint_rows(Z, X["site"].to_numpy(), sizes["site"], [0, 1]), by_rater]

    coef, hessian, _ = newton(rows(X), y, np.ones(len(y)) / noise, block_diag(*blocks), model.loss)
    return coef, np.linalg.inv(hessian), rows, np.linalg.inv(blocks[-1])


SLOPES = {
    "group_columns": {"rater": ["b"]},
    "varying": ["a"],
    "covariates": "all",
    "noise": "plain",
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("sizes", [(20, 8), (8, 20)], ids=["more sites", "more raters"])
@pytest.mark.parametrize("is_updated", [False, True])
def test_the_posterior_with_a_second_grouping(is_updated, sizes, loss):
    X, y = crossed(loss, *sizes)
    is_late = is_updated & ((X["site"] == 2) | (X["rater"] == 3) | (X.index % 10 == 0))
    model = model_for(loss, **SLOPES).fit(X[~is_late], y[~is_late])
    if is_updated:
        model = model.update(X[is_late], y[is_late])
    coef, covariance, rows, of_raters = dense_posterior(model, X, y)
    slack = 0.2 if is_updated and loss != "squared" else 2e-3

    def errors(picks):
        return np.sqrt((picks @ covariance * picks).sum(axis=1))

    mean = np.eye(3, len(coef))
    own = joint_rows(
        np.tile(np.eye(3), (sizes[0], 1)), np.arange(3 * sizes[0]) // 3, sizes[0], [0, 1]
    )
    own = np.pad(own, [(0, 0), (0, len(coef) - own.shape[1])])
    differences = np.append(1, X[~is_late][["a", "b"]].mean()) @ (
        own.reshape(sizes[0], 3, -1) - mean
    )
    tables = model.effects(), model.task_effects(), model.task_differences()
    coefficients = np.c_[model.intercept_, model.coef_].ravel()
    assert (abs(coefficients - own @ coef) < slack * errors(own)).all()
    pairs = list(zip(tables, (mean, own, differences), strict=True))
    for table, picks in pairs if loss == "squared" else pairs[2:]:  # Those have a sandwich.
        assert (abs(table["estimate"] - picks @ coef) < slack * errors(picks)).all()
        assert_allclose(table["std_error"], errors(picks), rtol=slack)
    if loss == "squared":
        new = X[:8].assign(rater=[0, 1, 2, -1] * 2)
        Z = np.c_[np.ones(8), new["b"]]
        variances = errors(rows(new)) ** 2 + (new["rater"] < 0) * (Z @ of_raters * Z).sum(axis=1)
        assert_allclose(model.predict(new), rows(new) @ coef, atol=1e-6)
        widths = np.ptp(model.predict_interval(new), axis=1) / 2 / stats.norm.ppf(0.95)
        widening = widths / np.sqrt(variances + model.noise_variance_)
        assert widening.between(1, np.where(new["rater"] < 0, 1.1, 1.003)).all()


def test_a_listed_grouping_gets_the_slopes_that_the_data_ask_for():
    X, y = crossed("squared", 30, 25, n=1500)
    table = model_for("squared", group_columns=["rater"]).fit(X, y).variance_components()
    raters = table[table["group"] == "rater"]
    assert raters["term"].tolist() == ["intercept", "b"]
    assert ((raters["lower"] < 0.4) & (raters["upper"] > 0.4)).all()
    assert table["share"].sum() == pytest.approx(1)


def test_intervals_cover_for_patients_within_sites():
    """The limits are about three standard errors of the simulation from 95%."""
    rng, patient, covered = np.random.default_rng(0), np.arange(240) // 4, []
    model = model_for("squared", group_columns=["patient"], covariates="all", varying=[])
    for _ in range(100):
        X = pd.DataFrame({"site": patient % 10, "patient": patient, "ward": patient % 2})
        X["treated"] = rng.permutation(60)[patient] % 2
        y = rng.normal(rng.normal(0, 0.8, 10)[X["site"]] + rng.normal(size=60)[patient], 0.6)
        tables = model.fit(X, y).effects()[1:], model.variance_components()
        ends, truth = pd.concat(tables), np.array([0, 0, 0.8, 1, 0.6])
        covered.append((ends["lower"] < truth) & (truth < ends["upper"]))
    assert np.mean(covered, axis=0).min() > 0.88
    assert np.mean(covered) < 0.98


def test_text_of_many_levels_is_a_grouping_and_needs_no_dense_columns():
    rng = np.random.default_rng(0)
    code, site = rng.integers(3000, size=30_000), rng.integers(20, size=30_000)
    X = pd.DataFrame(
        {"site": site, "x": rng.normal(size=30_000), "postcode": [f"P{i}" for i in code]}
    )
    y, model = rng.normal(rng.normal(size=3000)[code] + X["x"]), model_for("squared")
    model.fit(X[:3000], y[:3000])  # Compiles.
    tracemalloc.start()
    model.fit(X[:25_000], y[:25_000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25_000 * 3000 * 8 / 20
    assert model.feature_names_.tolist() == ["x"]
    assert model.score(X[25_000:], y[25_000:]) > 0.6


def test_tall_rows_meet_only_the_limits_of_their_sums(monkeypatch):
    X, y = crossed("squared", 5, 8)
    model = model_for("squared", group_columns=["rater"])
    expected = model.fit(X, y).predict_interval(X)
    monkeypatch.setattr(limits, "MAX_CELLS", 100)
    monkeypatch.setattr(sample, "_CHUNK_CELLS", 100)
    assert_allclose(model.fit(X, y).predict_interval(X), expected, atol=1e-6)
    with pytest.raises(TooLargeError):
        model_for("logistic").fit(X, y > 0)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_curve_is_found_and_its_coefficient_is_its_average_slope(loss):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"t": rng.uniform(0, 6, 3000), "z": rng.normal(size=3000), "site": np.arange(3000) % 20}
    )
    bend = np.sin(1.5 * X["t"]) + 0.2 * X["t"]
    y = draw(rng, bend + 0.3 * X["z"] + rng.normal(0, 0.3, 20)[X["site"]], loss)
    model = model_for(loss, curves="all", covariates="all", varying=[]).fit(X, y)
    scores = model.decision_function if loss == "logistic" else model.predict
    found = (np.log if loss == "poisson" else np.array)(scores(X.assign(z=0.0, site=0)))
    assert (found - bend).std() < 0.15
    assert model.effects().index.tolist() == ["intercept", "t", "z"]
    assert model.mean_coef_[0] == pytest.approx(np.polyfit(X["t"], found, 1)[0])
    beyond = (np.log if loss == "poisson" else np.array)(
        scores(X[:2].assign(t=[8, 9], z=0.0, site=0))
    )
    assert beyond[1] - beyond[0] == pytest.approx(model.mean_coef_[0])


def test_an_interaction_is_the_product_of_its_columns():
    X, y = sites(sizes=[20] * 10)
    X["arm"] = np.resize(["A", "B", "C"], len(y))
    options = {"covariates": "all", "varying": ["a"], "covariance": "full"}
    model = model_for("squared", interactions=[("arm", "b")], **options).fit(X, y)
    by_hand = X.assign(**{f"arm={arm}:b": (X["arm"] == arm) * X["b"] for arm in "BC"})
    expected = model_for("squared", **options).fit(by_hand, y)
    assert_frame_equal(model.effects(), expected.effects(), rtol=1e-4)
    assert_allclose(model.coef_, expected.coef_, rtol=1e-3, atol=1e-6)
    assert_allclose(model.predict_interval(X), expected.predict_interval(by_hand), atol=1e-4)
    assert model.objective_ == pytest.approx(expected.objective_)


def test_derived_columns_depend_neither_on_zeros_nor_on_the_container():
    X, y = sites(sizes=[20] * 10)
    X, y = X.to_numpy(), y + X["a"] * X["c"] * 5
    model = model_for("squared", 4, interactions=[(0, 2)], curves=[1])
    expected, moved = (
        model.fit(X, y).predict(X),
        sparse.csr_array(X + np.array([2000, 7, -3, 0, 0])),
    )
    assert_allclose(model.fit(moved, y).predict(moved), expected, atol=1e-3)


def test_the_mean_count_and_its_interval_follow_the_exposure():
    rng, (X, _) = np.random.default_rng(0), sites(sizes=[60] * 20)
    X["years"] = rng.lognormal(2, 1, len(X)) * (X.index > 4)
    y = rng.poisson(X["years"] * np.exp(0.4 * X["a"]))
    model = model_for("poisson", exposure_column="years").fit(X[:500], y[:500])
    model = model.update(X[500:600], y[500:600])
    assert "years" not in model.feature_names_
    assert model.mean_coef_[0] == pytest.approx(0.4, abs=0.05)
    assert_allclose(model.predict(X.assign(years=3 * X["years"])), 3 * model.predict(X))
    lower, upper = model.predict_interval(X).T
    assert not upper[:5].any()
    assert 0.89 < ((lower <= y) & (y <= upper))[600:].mean() < 0.97


@pytest.mark.parametrize("loss", LOSSES)
def test_with_a_task_column_each_target_has_its_own_model(loss):
    X, y = crossed(loss, 6, 9, n=200)
    Y = pd.DataFrame({"u": y, "v": np.where(X["site"] == 1, np.nan, y[::-1])})
    model = model_for(loss, group_columns=["rater"]).fit(X, Y)
    alone = model_for(loss, group_columns=["rater"]).fit(X, y)
    assert model.tasks_[:3].tolist() == [(0, "u"), (0, "v"), (1, "u")]
    assert_allclose(model.coef_[::2], alone.coef_)
    assert_allclose(model.coef_[3], model.mean_coef_[1])
    assert_frame_equal(model.effects().loc["u"], alone.effects())
    assert_allclose(model.task_differences()[::2], alone.task_differences())
    new = X[:20].assign(site=[0, 99] * 10)
    model, alone = model.update(new, Y[:20].fillna(0)), alone.update(new, y[:20])
    assert_allclose(model.task_effects()[-6:-3], alone.task_effects()[-3:])
    assert_allclose(model.predict_interval(new)[:, 0], alone.predict_interval(new))


def test_three_classes_by_site():
    rng, site = np.random.default_rng(0), np.arange(900) % 12
    X = pd.DataFrame({"x": rng.normal(size=900), "site": site})
    odds = rng.normal(0, 1.5, (12, 3))[site] + np.outer(X["x"], [1, 0, -1])
    y = np.array(list("abc"))[(odds + rng.gumbel(size=odds.shape)).argmax(axis=1)]
    model = model_for("logistic").fit(X, y)
    probabilities = model.predict_proba(X)
    assert abs(probabilities - np.exp(odds) / np.exp(odds).sum(axis=1, keepdims=True)).mean() < 0.05
    lower, upper = model.predict_interval(X).transpose(2, 0, 1)
    assert ((lower <= probabilities) & (probabilities <= upper)).all()
    assert model.coef_.shape == (36, 1)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_saved_model_keeps_its_terms(loss, tmp_path):
    X, y = crossed(loss, 8, 20)
    y[0] += 50 * (loss != "logistic")
    model = model_for(
        loss, group_columns=[("site", "rater")], curves=["a"], interactions=[("a", "b")]
    )
    polytask.save(model.fit(X, y), tmp_path / "model", keep_data=True)
    loaded, new = polytask.load(tmp_path / "model"), X[:9].assign(rater=[0, 1, 99] * 3)
    assert_array_equal(loaded.predict_interval(new), model.predict_interval(new))
    assert_array_equal(loaded.update(new, y[:9]).predict(X), model.update(new, y[:9]).predict(X))


@pytest.mark.parametrize(
    ("message", "parameters"),
    [
        ("repeats the task", {"group_columns": ["site"]}),
        ("not among X's", {"group_columns": ["ward"]}),
        ("needs pairs of features", {"interactions": ["a", "b"]}),
        ("needs pairs of features", {"group_columns": ["rater"], "interactions": [("a", "rater")]}),
        ("'kind' is text", {"curves": ["kind"]}),
        ("is for counts", {"exposure_column": "a"}),
        ("at least 0 in every row", {"exposure_column": "a", "loss": "poisson"}),
        ("an exposure of 0", {"exposure_column": "rater", "loss": "poisson"}),
        ("noise must be", {"noise": "student"}),
        ("weights must be", {"weights": "survey"}),
    ],
)
def test_mistakes(message, parameters):
    X, y = crossed("poisson", 8, 20)
    with pytest.raises(polytask.InputError, match=message):
        HierarchicalRegressor(task_column="site", **parameters).fit(
            X.assign(kind=["u", "v"] * 250), y
        )


@pytest.mark.parametrize("parameter", ["group_columns", "curves", "interactions"])
def test_sums_cannot_serve_further_terms(parameter):
    summary = polytask.Summary.from_data(*crossed("squared", 8, 20), task_column="site")
    with pytest.raises(polytask.InputError, match=f"`{parameter}` needs the rows"):
        HierarchicalRegressor(**{parameter: ["a"]}).fit_summary(summary)


def test_a_file_may_have_thousands_of_categories_if_they_repeat(tmp_path):
    rows = np.arange(24_000)
    table = pd.DataFrame({"postcode": [f"P{i}" for i in rows % 1100], "y": np.sin(rows)})
    table.to_csv(tmp_path / "many.csv", index=False)
    data = polytask.io.read(tmp_path / "many.csv", target="y")
    assert (
        HierarchicalRegressor().fit(data.X, data.y).variance_components()["group"][0] == "postcode"
    )
