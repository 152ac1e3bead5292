import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.comparisons import comparison_of
from support.pages import draw, texts

from polytask import AGILERegressor, CASORegressor, MultiTaskSearchCV, plot
from polytask.datasets import make_multiview_multitask, make_shared_subspace
from polytask.plot._comparison import alike_groups

WIDE = make_shared_subspace(n_tasks=6, n_features=8, n_components=2, n_samples=60)
VIEWS = make_multiview_multitask(n_tasks=6, view_widths=(10, 12, 14), n_labeled=80, n_unlabeled=20)


@pytest.fixture(scope="module")
def agile():
    model = AGILERegressor(alpha=10, beta=1, gamma=20, views=VIEWS.views, task_column=0)
    return model.fit(VIEWS.X, VIEWS.y)


def image(ax):
    return ax.images[0].get_array().filled(0)


def test_convergence_shows_terms_that_sum_to_the_objective(agile):
    curves = {line.get_label(): line.get_ydata() for line in draw(plot.convergence, agile).lines}
    assert curves.pop("duality gap")[-1] == agile.dual_gap_
    assert_allclose(curves.pop("objective"), np.nansum(list(curves.values()), axis=0))
    assert len(draw(plot.convergence, agile, gap=False).lines) == 5


def test_maps_show_the_parts_and_the_planted_outliers(agile):
    ax = draw(plot.coefficients, agile, part="shared")
    assert_array_equal(image(ax), agile.shared_coef_[:, agile.shared_features_])
    ends = np.cumsum(agile.shared_features_)[[9, 21]] - 0.5
    assert [line.get_xdata()[0] for line in ax.lines] == ends.tolist()
    norms = image(draw(plot.outliers, agile)).T
    assert norms[agile.outliers_].all()
    assert_array_equal(norms.argmax(axis=1), VIEWS.outliers.argmax(axis=1))


def test_with_x_the_units_of_a_feature_do_not_matter():
    X = WIDE.X * [1000, 1, 1, 1, 1, 1, 1, 0.001]
    given = {"alpha": 0.5, "beta": 0.02, "n_components": 2}
    plain = CASORegressor(standardize=True, **given).fit(WIDE.X, WIDE.y)
    scaled = make_pipeline(StandardScaler(), CASORegressor(**given)).fit(X, WIDE.y)
    for function in plot.coefficients, plot.task_similarity:
        assert_allclose(image(draw(function, scaled, X)), image(draw(function, plain, WIDE.X)))


def test_only_the_largest_of_many_features_are_drawn(agile):
    ax = draw(plot.coefficients, agile, max_features=3)
    largest = np.sort(np.argsort(np.linalg.norm(agile.coef_, axis=0))[-3:])
    assert texts(ax.get_xticklabels()) == list(agile.feature_names_[largest])
    assert ax.get_xlabel() == "the 3 largest of 36 features"


def test_47_shared_features_of_141_are_all_named():
    pyplot.switch_backend("agg")
    data = make_shared_subspace(n_tasks=2, n_features=141, n_samples=10)
    model = AGILERegressor(alpha=1e9, gamma=1e9).fit(data.X, data.y)
    model.shared_coef_[:, ::3] = 1.0
    ax = plot.coefficients(model, part="shared")
    pyplot.close(ax.figure)
    assert texts(ax.get_xticklabels()) == list(model.feature_names_[::3])
    assert ax.get_xlabel() == "features in use (47 of 141)"
    model.shared_coef_[:] = np.where(np.arange(141) == 70, 2.0, 1.0)
    names = texts(draw(plot.coefficients, model, part="shared").get_xticklabels())
    assert "x70" in names
    assert len(names) < 40


def test_alike_tasks_are_compared_by_their_departures():
    y = 10 * WIDE.X[:, [0]] + WIDE.X[:, [1]] * [1, 1, -1, -1]
    model = CASORegressor(alpha=0.0, beta=1e-6).fit(WIDE.X, y)
    assert image(draw(plot.task_similarity, model, departures=False)).min() > 0.95
    assert_allclose(image(draw(plot.task_similarity, model))[0], [1, 1, -1, -1], atol=1e-3)


def test_similar_tasks_are_side_by_side():
    y = pd.DataFrame(WIDE.X[:, [0, 1, 0, 1]] + 0.1 * WIDE.y[:, :4], columns=list("abAB"))
    ax = draw(plot.task_similarity, CASORegressor().fit(WIDE.X, y))
    assert "".join(texts(ax.get_yticklabels())).lower() in ("aabb", "bbaa")
    assert image(ax)[0, 1] > 0.9 > image(ax)[1, 2]


def test_thousands_of_tasks_are_thinned():
    data = make_shared_subspace(n_tasks=2000, n_features=4, n_samples=10)
    ax = draw(plot.task_similarity, CASORegressor().fit(data.X, data.y))
    assert (image(ax).shape, ax.get_xlabel()) == ((300, 300), "300 of 2,000 tasks")
    assert len(ax.get_xticks()) <= 30


def test_the_spectrum_is_the_models():
    model = CASORegressor(n_components=2, standardize=True).fit(WIDE.X * np.arange(1, 9), WIDE.y)
    ax = draw(plot.spectrum, model)
    assert_allclose([bar.get_height() for bar in ax.patches], model.singular_values_)
    assert len(ax.containers[0]) == 2


def test_awkward_names_stay_text():
    names = ["$\\frac$", "a$^$b", "_x", "two\nlines", "long" * 30, "5%"]
    X = pd.DataFrame(WIDE.X[:, :6], columns=names)
    model = AGILERegressor(views={names[0]: names[:3], names[1]: names[3:]})
    model.fit(X, pd.DataFrame(WIDE.y, columns=names))
    for function in plot.coefficients, plot.outliers, plot.task_similarity:
        assert r"a\$^\$b" in texts(draw(function, model).get_xticklabels())


def test_a_zero_model_can_be_drawn():
    model = AGILERegressor(alpha=1e9, gamma=1e9, views=[4, 4]).fit(WIDE.X, WIDE.y)
    for function in plot.coefficients, plot.outliers, plot.task_similarity:
        assert not image(draw(function, model)).any()
    assert draw(plot.spectrum, model).patches[0].get_height() == 0


@pytest.mark.parametrize("kind", [MultiTaskSearchCV, GridSearchCV])
def test_the_tuning_curve_is_the_best_score_at_each_value(kind):
    grid = {"beta": [10.0, 0.01, 1.0], "n_components": [1, 2]}
    search = kind(CASORegressor(), grid, cv=2).fit(WIDE.X, WIDE.y)
    best = pd.DataFrame(search.cv_results_).groupby("param_beta")["mean_test_score"].max()
    ax = draw(plot.tuning_curve, search)
    assert_array_equal(ax.lines[0].get_xdata(), [0.01, 1, 10])
    assert_allclose(ax.lines[0].get_ydata(), -best if kind is MultiTaskSearchCV else best)
    assert ax.lines[-1].get_xdata() == search.best_params_["beta"]


def test_a_default_grid_in_a_pipeline_with_unconverged_candidates():
    model = make_pipeline(StandardScaler(), CASORegressor(max_iter=1, n_components=2))
    with pytest.warns(ConvergenceWarning):
        search = MultiTaskSearchCV(model, cv=2).fit(WIDE.X, WIDE.y)
    ax = draw(plot.tuning_curve, search, "alpha")
    best = pd.DataFrame(search.cv_results_).groupby("multiple_alpha")["mean_test_score"].max()
    assert_allclose(ax.lines[0].get_ydata(), -best)
    assert ax.get_xlabel() == "alpha (times its reference value)"
    assert "not converged" in texts(ax.get_legend().texts)
    with pytest.raises(ValueError, match="parameter must be one of"):
        plot.tuning_curve(search, "gamma")


def test_the_critical_difference_joins_only_close_ranks():
    # Ranks 1, 2 and 3 on six data sets, where the critical difference is 1.35.
    comparison = comparison_of({"$a^$": [0.9], "b": [0.8], "c": [0.7]}, n_datasets=6)
    bars = [line for line in draw(plot.critical_difference, comparison).lines if line.get_gid()]
    assert_allclose([bar.get_xdata() for bar in bars], [[1, 2], [2, 3]], atol=0.05)


@given(st.lists(st.integers(4, 32), min_size=2, max_size=8), st.integers(1, 16))
def test_two_models_share_a_bar_exactly_when_they_are_close(quarters, least):
    ranks = np.sort(quarters) / 4
    groups = alike_groups(ranks, least / 4)
    for i, j in zip(*np.triu_indices(len(ranks), 1), strict=True):
        assert any(a <= i and j <= b for a, b in groups) == (ranks[j] - ranks[i] < least / 4)


@pytest.mark.parametrize(("metric", "sign"), [("auc", 1), ("mse", -1)])
def test_a_gain_is_positive_when_the_model_is_better(metric, sign):
    comparison = comparison_of({"a": [0.9, 0.7], "independent": [0.5, 0.5]}, metric=metric)
    heights = [bar.get_height() for bar in draw(plot.task_gains, comparison).patches]
    assert_allclose(heights, [0.3 * sign] * 2)


def test_a_name_that_starts_with_an_underscore_stays_in_the_legend():
    comparison = comparison_of({"_$a^$": [0.9], "independent": [0.5]})
    assert texts(draw(plot.task_gains, comparison).get_legend().texts)[0] == r"_\$a^\$ is better"


def test_without_axes_a_figure_is_made(agile):
    pyplot.switch_backend("agg")
    figure = plot.convergence(agile).figure
    assert figure is pyplot.gcf()
    pyplot.close(figure)


def test_the_wrong_model_is_named():
    with pytest.raises(NotFittedError):
        plot.convergence(CASORegressor())
    model = CASORegressor().fit(WIDE.X, WIDE.y)
    with pytest.raises(ValueError, match="CASORegressor has no outlier_coef_"):
        plot.outliers(model)
    with pytest.raises(ValueError, match="needs a fitted search"):
        plot.tuning_curve(model)
