import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn import config_context
from sklearn import metrics as reference
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_validate
from support.cases import make_case

from polytask import CASOClassifier, CASORegressor, metrics
from polytask.model_selection import TaskKFold


def nmse(y, predicted, sample_weight):
    return 1 - reference.r2_score(y, predicted, sample_weight=sample_weight)


# The reference, what it reads, and whether it pools the tasks.
REFERENCES = {
    "auc": (reference.roc_auc_score, "scores", False),
    "auc_pooled": (reference.roc_auc_score, "scores", True),
    "average_precision": (reference.average_precision_score, "scores", False),
    "accuracy": (reference.accuracy_score, "labels", False),
    "f1_macro": (reference.f1_score, "labels", False),
    "f1_micro": (reference.f1_score, "labels", True),
    "log_loss": (reference.log_loss, "probabilities", True),
    "brier": (reference.brier_score_loss, "probabilities", True),
    "mse": (reference.mean_squared_error, "values", False),
    "nmse": (nmse, "values", False),
    "r2": (reference.r2_score, "values", False),
    "r2_pooled": (reference.r2_score, "values", True),
}


@pytest.mark.parametrize("name", REFERENCES)
@given(seed=st.integers(0, 10**6))
def test_matches_scikit_learn_in_both_layouts(name, seed):
    function, reads, pools = REFERENCES[name]
    rng = np.random.default_rng(seed)
    y, predicted = rng.normal(size=(2, 12, 2))
    y[:2] = [[-1], [1]]
    predicted = predicted.round()  # Many ties.
    if reads != "values":
        y = (y > 0).astype(float)
    if reads == "labels":
        predicted = (predicted > 0).astype(int)
    if reads == "probabilities":
        predicted = expit(predicted)
    y[2:][rng.random((10, 2)) < 0.3] = np.nan
    weight = np.repeat(rng.uniform(0.5, 2, (12, 1)), 2, axis=1)
    known = ~np.isnan(y)
    parts = [known] if pools else [known & (np.arange(2) == t) for t in range(2)]
    expected = np.mean([function(y[p], predicted[p], sample_weight=weight[p]) for p in parts])

    ours = getattr(metrics, name)
    assert ours(y, predicted, sample_weight=weight[:, 0]) == pytest.approx(expected)
    long = ours(y.ravel(), predicted.ravel(), tasks=["b", "a"] * 12, sample_weight=weight.ravel())
    assert long == pytest.approx(expected)


def test_multi_class():
    rng = np.random.default_rng(0)
    y, predicted = rng.choice(["a", "b", "c"], (2, 50))
    scores = rng.dirichlet(np.ones(3), 50)
    assert metrics.accuracy(y, predicted) == pytest.approx((y == predicted).mean())
    expected = reference.f1_score(y, predicted, average="macro")
    assert metrics.f1_macro(y, predicted) == pytest.approx(expected)
    expected = reference.roc_auc_score(y, scores, multi_class="ovr")
    assert metrics.auc(y, scores) == pytest.approx(expected)
    weight, truth = rng.uniform(0.5, 2, 50), y[:, None] == ["a", "b", "c"]
    expected = reference.log_loss(y, scores, sample_weight=weight)
    assert metrics.log_loss(y, scores, sample_weight=weight) == pytest.approx(expected)
    assert metrics.brier(y, scores) == pytest.approx(((truth - scores) ** 2).sum(axis=1).mean())


def test_probabilities_of_two_classes_in_one_column_or_two():
    y, ill = ["ill", "ill", "well", None], np.array([0.9, 0.6, 0.2, 0.5])
    expected = -np.log([0.9, 0.6, 0.8]).mean()
    assert metrics.log_loss(y, ill, pos_label="ill") == pytest.approx(expected)
    assert metrics.log_loss(y, np.c_[ill, 1 - ill]) == pytest.approx(expected)
    assert metrics.log_loss(y, np.c_[ill, 1 - ill], pos_label="ill") == pytest.approx(expected)


def test_a_models_scores_are_read_rightly_where_the_positive_class_sorts_first():
    case = make_case(classify=True, n=60)
    y = np.where(case.y[:, 0] > 0, "case", "control")
    model = CASOClassifier().fit(case.X, y)
    overall = metrics.evaluate(model, case.X, y).attrs["overall"]
    scores, probabilities = model.decision_function(case.X), model.predict_proba(case.X)
    expected = reference.average_precision_score(y == "case", probabilities[:, 0])
    assert metrics.average_precision(y, scores) == pytest.approx(expected)
    assert overall["average_precision"] == pytest.approx(expected)
    assert metrics.log_loss(y, probabilities) == pytest.approx(reference.log_loss(y, probabilities))


def test_sites_with_several_targets_are_pooled_within_each_target():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=90), "site": [*"abc"] * 30})
    y = pd.DataFrame({"u": X.x + rng.normal(size=90), "v": 1000 + rng.normal(size=90)})
    model = CASORegressor(task_column="site", alpha=1, beta=1, n_components=1).fit(X, y)
    table, predicted = metrics.evaluate(model, X, y[["v", "u"]]), model.predict(X)
    assert table.index.tolist() == [(site, target) for site in "abc" for target in "uv"]
    assert table["r2"].iloc[3] == pytest.approx(reference.r2_score(y.v[1::3], predicted[1::3, 1]))
    expected = reference.r2_score(y, predicted)
    assert table.attrs["overall"]["r2_pooled"] == pytest.approx(expected)
    assert metrics.r2_pooled(y, predicted, tasks=X.site) == pytest.approx(expected)


def test_undefined_tasks_are_skipped_and_counted():
    y = pd.DataFrame({"good": [0, 1, 1], "flat": [0, 0, 0]})
    with pytest.warns(UndefinedMetricWarning, match="1 of 2 tasks: 'flat'"):
        assert metrics.auc(y, [[0, 0], [1, 0], [2, 0]]) == 1
    with pytest.warns(UndefinedMetricWarning, match="1 of 1"):
        assert np.isnan(metrics.r2([0.1, 0.1, 0.1], [0, 1, 2]))


def test_positive_label_and_named_columns():
    y, predicted = ["ill", "ill", "well", None], ["ill", "well", "well", "ill"]
    assert metrics.f1_macro(y, predicted, pos_label="ill") == pytest.approx(2 / 3)
    assert metrics.auc(y, [2, 1, 0, 5], pos_label="ill") == 1
    assert metrics.auc(y, [2, 1, 0, 5]) == 0
    frame = pl.DataFrame({"a": [1.0, 2.0], "b": [3.0, 5.0]})
    assert metrics.mse(frame, frame.select("b", "a")) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.auc([0, 1], [1, 2, 3]), "Expected 2 rows"),
        (lambda: metrics.auc([0, 1], [1, np.nan]), "NaN"),
        (lambda: metrics.mse([np.nan], [1]), "no known label"),
        (lambda: metrics.mse([1, 2], [1, 2], tasks=[1]), "one task id"),
        (lambda: metrics.accuracy([0, 1], [0.2, 0.9]), "continuous"),
        (lambda: metrics.brier([0, 1], [-1.2, 0.9]), "must hold probabilities"),
        (lambda: metrics.log_loss([0, 1, 2], np.ones((3, 3))), "must sum to 1"),
        (lambda: metrics.get_scorer("roc"), "must be one of"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("layout", ["wide", "long"])
def test_evaluate_agrees_with_the_functions(layout):
    case = make_case(layout, awkward=True, classify=True)
    model = case.fit(CASOClassifier(threshold={1: 0.7}))
    table = metrics.evaluate(model, case.X, case.y)
    tasks = case.X[:, 0] if layout == "long" else None
    assert table["n"].tolist() == [len(task.labeled[1]) for task in case.tasks]
    scores, labels = model.decision_function(case.X), model.predict(case.X)
    assert table["auc"].mean() == pytest.approx(metrics.auc(case.y, scores, tasks=tasks))
    expected = metrics.f1_micro(case.y, labels, tasks=tasks)
    assert table.attrs["overall"]["f1_micro"] == pytest.approx(expected)


def test_evaluate_matches_targets_by_name_and_refuses_another_coding():
    case = make_case(classify=True)
    y = pd.DataFrame(case.y, columns=list("abcd"))
    model = CASOClassifier().fit(case.X, y)
    assert metrics.evaluate(model, case.X, y[list("dcba")]).equals(
        metrics.evaluate(model, case.X, y)
    )
    with pytest.raises(ValueError, match="not among the classes"):
        metrics.evaluate(model, case.X, y > 0)


def test_a_class_that_the_model_never_saw_counts_as_an_error():
    X, y = np.eye(4).repeat(3, axis=0), np.repeat(list("abcd"), 3)
    for rows in (6, 9):
        table = metrics.evaluate(CASOClassifier().fit(X[:rows], y[:rows]), X, y)
        assert table.attrs["overall"]["accuracy"] == rows / 12


@pytest.mark.parametrize("model", [LogisticRegression(), RandomForestClassifier(5, random_state=0)])
def test_scores_other_libraries_models(model):
    case = make_case(classify=True, n=60)
    X, y = case.X, case.y[:, 0]
    model.fit(X[:30], y[:30])
    for name in ("roc_auc", "f1", "neg_log_loss", "neg_brier_score"):
        expected = reference.get_scorer(name)(model, X, y)
        assert metrics.get_scorer(name)(model, X, y) == pytest.approx(expected)


@pytest.mark.parametrize("columns", [0, slice(2)])
def test_the_order_of_the_classes_changes_no_metric(columns):
    case = make_case(classify=True, n=60)
    ill = case.y[:, columns] > 0
    plain = CASOClassifier(loss="logistic", threshold=0.4).fit(case.X, ill)
    y = np.where(ill, "ill", "well")
    model = CASOClassifier(loss="logistic", threshold=0.4, pos_label="ill")
    model.fit(case.X, y)
    expected = metrics.evaluate(plain, case.X, ill).attrs["overall"]
    assert metrics.evaluate(model, case.X, y).attrs["overall"] == pytest.approx(expected)
    assert expected["log_loss"] == pytest.approx(metrics.log_loss(ill, plain.predict_proba(case.X)))


def test_predictions_made_elsewhere_give_the_same_table():
    case = make_case("long", classify=True)
    model = case.fit(CASOClassifier(loss="logistic"))
    table = metrics.evaluate_predictions(
        model,
        case.y,
        model.predict(case.X),
        scores=model.decision_function(case.X),
        probabilities=model.predict_proba(case.X),
        tasks=case.X[:, 0],
    )
    expected = metrics.evaluate(model, case.X, case.y)
    assert table.equals(expected)
    assert table.attrs == expected.attrs


def test_a_metric_of_probabilities_says_how_to_get_them():
    case = make_case(classify=True)
    with pytest.raises(ValueError, match="log_loss needs probabilities"):
        metrics.get_scorer("log_loss")(
            case.fit(CASOClassifier(alpha=1, beta=1, n_components=1)), case.X, case.y
        )


@pytest.mark.usefixtures("reference_strengths")
def test_scorers_get_weights_by_metadata_routing():
    case, weight = make_case(), np.arange(1.0, 25)

    def scores(scorer):
        model, params = (
            CASORegressor().set_fit_request(sample_weight=True),
            {"sample_weight": weight},
        )
        return cross_validate(model, case.X, case.y, cv=2, scoring=scorer, params=params)[
            "test_score"
        ]

    name = "neg_mean_squared_error"
    with config_context(enable_metadata_routing=True):
        for wanted in (False, True):
            expected = scores(reference.get_scorer(name).set_score_request(sample_weight=wanted))
            ours = metrics.get_scorer(name).set_score_request(sample_weight=wanted)
            assert scores(ours) == pytest.approx(expected)
        assert scores(metrics.get_scorer(name)) == pytest.approx(expected)


def test_scorer_serves_grid_search_with_unknown_labels():
    case = make_case(awkward=True, n=60, n_tasks=2)
    grid, scorer = {"beta": [1e3, 1e-2]}, metrics.get_scorer("mse")
    search = GridSearchCV(CASORegressor(), grid, scoring=scorer, cv=TaskKFold(3))
    assert search.fit(case.X, case.y).best_params_ == {"beta": 1e-2}
    assert search.best_score_ < 0
