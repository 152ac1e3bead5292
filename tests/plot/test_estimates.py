"""The figures of hierarchical models, ViewRidge and stability selection."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import binomtest
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from support.pages import draw, texts

from polytask import (
    AGILERegressor,
    CASOClassifier,
    CASORegressor,
    HierarchicalClassifier,
    HierarchicalRegressor,
    MultiTaskSearchCV,
    StabilitySelection,
    ViewRidgeClassifier,
    plot,
)
from polytask._charts.predictions import calibration, pairs_of
from polytask.datasets import make_hospital_stays
from polytask.metrics._outcome import from_model
from polytask.preprocessing import TableEncoder

STAYS = make_hospital_stays(n_hospitals=12, n_patients=25)
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(90, 12))
CLASSES = np.array(["a", "b", "c"])[X[:, :3].argmax(axis=1)]
VIEWS = {"_$x^$": range(6), "noise": range(6, 12)}


def hospitals(**options):
    model = HierarchicalRegressor(task_column="hospital", **options)
    return make_pipeline(TableEncoder(task_column="hospital"), model).fit(STAYS.X, STAYS.y)


def intervals(ax, axis):
    """Lower and upper ends, in the order in which they stand."""
    segments = np.concatenate([lines.get_segments() for lines in ax.collections])
    return segments[np.argsort(segments[:, 0, 1 - axis]), :, axis]


def effects_of(ax):
    return dict(zip(texts(ax.get_yticklabels()), intervals(ax, 0), strict=True))


def test_effects_are_the_models_and_a_text_column_is_one_contrast_even_if_shrunk():
    model = hospitals(covariates="all", varying=[])
    table = model[-1].effects(0.8)[["lower", "upper"]]
    drawn = effects_of(draw(plot.effects, model, STAYS.X, level=0.8))
    first, second = model[0].categories_["admission"]
    label, step = f"admission: {second} against {first}", STAYS.X["age"].std(ddof=0)
    assert_allclose(drawn[f"age: {step:.2g} more"], step * table.loc["age"])
    assert_allclose(drawn["early_mobility: 1 against 0"], table.loc["early_mobility"])
    assert_allclose(drawn[label], table.loc[f"admission={second}"])
    assert len(drawn) == 5
    assert list(drawn)[-1].startswith("weight")
    shrunk = effects_of(draw(plot.effects, hospitals(varying=[]), STAYS.X, level=0.8))
    assert_allclose(shrunk[label], drawn[label], rtol=0.1)


def test_each_class_has_its_own_effects():
    model = HierarchicalClassifier().fit(X[:, :4], CLASSES)
    ((label, ends),) = effects_of(
        draw(plot.effects, model, X[:, :4], task="c", max_features=1)
    ).items()
    assert label.startswith("x2")
    assert_allclose(
        np.log(ends), model.effects().loc[("c", "x2"), ["lower", "upper"]] * X[:, 2].std()
    )
    with pytest.raises(ValueError, match="task is one of 'a', 'b', 'c'"):
        plot.effects(model, X[:, :4], task="d")
    with pytest.raises(ValueError, match="several tasks"):
        plot.task_differences(model)


def test_tasks_stand_in_order_with_their_intervals():
    model = hospitals()
    table = model[-1].task_differences().sort_values("estimate")
    ax = draw(plot.task_differences, model)
    assert texts(ax.get_xticklabels()) == list(map(str, table.index))
    assert_allclose(intervals(ax, 1), table[["lower", "upper"]])


def test_calibration_tells_true_probabilities_from_bold_ones():
    features = RANDOM.normal(size=(6000, 1))
    y = RANDOM.random(6000) < expit(2 * features[:, 0] - 4)
    model = LogisticRegression().fit(features, y)
    groups = draw(plot.calibration, model, features, y).lines[0]
    assert_allclose(groups.get_ydata(), groups.get_xdata(), atol=0.1)
    assert (groups.get_xdata() > 0.3).sum() >= 3  # Although positives are rare.
    model.coef_, model.intercept_ = 3 * model.coef_, 3 * model.intercept_
    groups = draw(plot.calibration, model, features, y).lines[0]
    assert (groups.get_xdata() - groups.get_ydata()).max() > 0.2


def test_equal_probabilities_form_one_group_with_wilsons_interval():
    y = np.arange(90) < 30
    ax = draw(plot.calibration, DummyClassifier().fit(X, y), X, y)
    assert_allclose(intervals(ax, 1), [binomtest(30, 90).proportion_ci(method="wilson")])


def test_calibration_counts_the_weights():
    """The events were sampled four times as often as the other rows."""
    y = np.arange(90) < 45
    weight = np.where(y, 1.0, 4.0)
    outcome = from_model(DummyClassifier().fit(X, y, weight), X, y, weight)
    groups = calibration(pairs_of(outcome), True).marks[1]
    assert_allclose([groups.x, groups.y], [[0.2], [0.2]])


def test_the_levels_of_wide_targets_do_not_pass_for_skill():
    y = RANDOM.normal(size=(90, 2)) + np.array([0, 1000])
    ax = draw(plot.calibration, CASORegressor(beta=1e6).fit(X, y), X, y)
    assert np.abs(ax.lines[0].get_xdata()).max() < 0.01


@pytest.mark.parametrize("source", ["left out", "own folds", "search"])
def test_the_positive_class_scores_high_whatever_the_order(source):
    y = np.where(X[:, 0] > 0, "a", "b")
    model = ViewRidgeClassifier(pos_label="a")
    if source != "left out":
        model = CASOClassifier(loss="squared", pos_label="a")
        model = MultiTaskSearchCV(model, cv=2) if source == "search" else model
    ax = draw(plot.scores_by_class, model.fit(X, y), y)
    assert texts(ax.get_yticklabels()) == ["b", "a"]
    assert ax.lines[0].get_xdata().mean() < 0 < ax.lines[1].get_xdata().mean()
    assert len(ax.lines[1].get_xdata()) == (y == "a").sum()


def test_a_row_is_right_of_the_line_where_its_class_wins():
    y = np.where(np.arange(90) < 10, None, CLASSES)
    model = ViewRidgeClassifier(views=VIEWS).fit(X, y)
    own = draw(plot.scores_by_class, model, y).lines[1].get_xdata()
    right = model.classes_[model.loo_scores_[10:].argmax(axis=1)] == CLASSES[10:]
    assert (len(own), (own > 0).sum()) == (80, right.sum())
    ax = draw(plot.view_importance, model)
    assert texts(ax.get_yticklabels()) == [r"_\$x^\$", "noise"]
    assert_allclose([bar.get_width() for bar in ax.patches], list(model.view_importance_.values()))
    with pytest.raises(ValueError, match="with 90 rows and 1 column"):
        plot.scores_by_class(model, y[:50])


def test_frequencies_are_drawn_in_order_with_the_threshold():
    frame = pd.DataFrame(X).add_prefix("$")
    selection = StabilitySelection(AGILERegressor(views=VIEWS), n_features=3, n_subsamples=6)
    ax = draw(plot.selection_frequencies, selection.fit(frame, X[:, 1] + X[:, 7]))
    widths = np.sort(selection.frequencies_[selection.frequencies_ > 0])[::-1]
    assert_array_equal([bar.get_width() for bar in ax.patches], widths)
    assert texts(ax.get_yticklabels())[:2] == [r"\$1", r"\$7"]
    assert ax.patches[0].get_facecolor() != ax.patches[1].get_facecolor()
    assert ax.lines[0].get_xdata()[0] == 0.75


def test_a_model_that_lacks_what_is_drawn_is_named():
    model = CASOClassifier(loss="squared", alpha=1, beta=1, n_components=1).fit(X, CLASSES)
    for function, arguments, needs in (
        (plot.effects, [X], "a hierarchical model"),
        (plot.task_differences, [], "a hierarchical model"),
        (plot.view_importance, [], "a ViewRidge model"),
        (plot.scores_by_class, [CLASSES], "has chosen a strength"),
        (plot.selection_frequencies, [], "StabilitySelection"),
        (plot.calibration, [X, CLASSES], "no probabilities"),
    ):
        with pytest.raises(ValueError, match=f"CASOClassifier has .*{needs}"):
            function(model, *arguments)
