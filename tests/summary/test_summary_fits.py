"""A summary gives the model that its rows give."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from support.cases import SETTINGS, make_case
from support.summaries import TIGHT, assert_same_model, sorted_case, summary_in_pieces

import polytask
from polytask import CASOClassifier, CASORegressor, Summary
from polytask._estimators.protocol import steps_of

pytestmark = pytest.mark.usefixtures("reference_strengths")  # Sums have no folds to choose on.

VIEWS = {"views": [2, 4]}
MODELS = [
    ("CASO", {"loss": "squared"}),
    ("MultiTask", {"loss": "squared"}),
    ("AGILE", VIEWS),
    ("AGILE", VIEWS | {"agreement_rows": "unlabeled"}),
    ("CoMVL", VIEWS),
    ("CSLMVMT", VIEWS | {"agreement_rows": "unlabeled"}),
]


def classifier(**parameters):
    return CASOClassifier(loss="squared", **TIGHT, **parameters)


def check(estimator, X, y, weight=None, **options):
    summary = summary_in_pieces(X, y, weight, task_column=estimator.task_column, **options)
    model, expected = clone(estimator).fit_summary(summary), clone(estimator).fit(X, y, weight)
    assert_same_model(model, expected, X)
    return model, expected


@pytest.mark.parametrize(("name", "parameters"), MODELS)
@pytest.mark.parametrize("kind", ["Regressor", "Classifier"])
@pytest.mark.parametrize(("layout", "intercept", "awkward"), SETTINGS)
def test_every_model_and_setting(name, parameters, kind, layout, intercept, awkward):
    case = sorted_case(layout, intercept, awkward, classify=kind == "Classifier", n=50)
    estimator = getattr(polytask, name + kind)(
        standardize=awkward, **TIGHT, **parameters, **case.parameters
    )
    check(estimator, case.X, case.y, case.weight)


@given(
    seed=st.integers(0, 1000),
    layout=st.sampled_from(["wide", "long"]),
    cuts=st.sets(st.integers(1, 23), max_size=6),
    mean=st.sampled_from([0.0, 1e6]),
    is_sparse=st.booleans(),
)
def test_any_pieces_give_the_moments_of_the_whole(seed, layout, cuts, mean, is_sparse):
    case = make_case(layout, awkward=True, seed=seed)
    X, y = case.X.copy(), case.y + mean
    X[:, -1] += mean
    X = sparse.csr_array(X) if is_sparse else X
    estimator = CASORegressor(standardize=True, **case.parameters)
    summary = summary_in_pieces(X, y, case.weight, sorted(cuts), task_column=estimator.task_column)
    ours = steps_of(estimator).prepare(summary.__polytask_sums__()).data.problem
    theirs = steps_of(estimator).prepare(X, y, case.weight).data.problem
    pairs = [(ours.moments, theirs.moments, ["weight", "xx", "xy", "yy"])] + [
        (ours.agreement_moments(rows), theirs.agreement_moments(rows), ["weight", "xx"])
        for rows in ("all", "unlabeled")
    ]
    for mine, expected, names in pairs:
        for name in names:
            both = np.broadcast_arrays(getattr(mine, name), getattr(expected, name))
            assert_allclose(*both, atol=1e-7)
    assert ours.spread == pytest.approx(theirs.spread)


@pytest.mark.parametrize(("name", "parameters"), MODELS[1:4])
@pytest.mark.parametrize("n_sites", [1, 3])
@pytest.mark.parametrize("kind", ["targets", "labels", "classes"])
def test_a_task_column_with_several_targets_or_classes(name, parameters, kind, n_sites, tmp_path):
    case, options = make_case(awkward=True, classify=kind == "labels", n=90, n_tasks=3), {}
    X, y = np.c_[np.arange(90) % n_sites, case.X], case.y
    estimator = getattr(polytask, name + ("Regressor" if kind == "targets" else "Classifier"))(
        task_column=0, standardize=True, **TIGHT, **parameters
    )
    if kind == "classes":
        y = np.where(np.isnan(y[:, 0]), None, np.array([*"abc"])[case.X[:, :3].argmax(axis=1)])
    if kind != "targets":
        estimator, options = estimator.set_params(class_weight="balanced"), {"by_class": True}
    model, _ = check(estimator, X, y, case.weight, **options)
    assert len(model.tasks_) == 3 * n_sites
    summary = Summary.from_data(X, y, task_column=0, sample_weight=case.weight, **options)
    polytask.save(summary, tmp_path / "summary", keep_data=True)
    assert_same_model(estimator.fit_summary(polytask.load(tmp_path / "summary")), model)


def test_dates_are_summed_and_new_rows_may_have_blanks():
    case = make_case()
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(24) ** 2, "D")
    X = pd.DataFrame(case.X).add_prefix("f").assign(day=days)
    summary = Summary.from_data(X[:9], case.y[:9]) + Summary.from_data(X[9:], case.y[9:])
    estimator = CASORegressor(standardize=True, **TIGHT)
    expected = clone(estimator).fit(X, case.y)
    assert_same_model(estimator.fit_summary(summary), expected, X.assign(f1=np.nan))


def test_many_slabs_of_rows_and_a_task_column_in_the_middle():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 4)).astype(np.float32) + 1e4
    X[:, 2] = rng.choice([3, 5, 8], len(X), p=[0.7, 0.299, 0.001])
    y = np.where(rng.random(len(X)) < 0.2, np.nan, np.sign(X[:, 0] - 1e4 + 0.01))
    X.flags.writeable = False
    check(classifier(task_column=2), X, y)


@pytest.mark.parametrize("class_weight", ["balanced", {-1: 0.5, 1: 3.0}])
@pytest.mark.parametrize(("layout", "awkward"), [("wide", False), ("wide", True), ("long", True)])
def test_class_weights(class_weight, layout, awkward):
    case = sorted_case(layout, awkward=awkward, classify=True, n=40)
    estimator = polytask.AGILEClassifier(
        class_weight=class_weight, standardize=True, **VIEWS, **TIGHT, **case.parameters
    )
    check(estimator, case.X, case.y, case.weight, by_class=True)


@pytest.mark.parametrize("class_weight", [None, "balanced", {"b": 4.0}])
def test_text_classes_that_some_pieces_lack(class_weight):
    X = make_case(n=40).X
    y = np.repeat(np.array(["c", None, "a", "b"], dtype=object), [12, 4, 18, 6])
    estimator = classifier(class_weight=class_weight)
    model, expected = check(estimator, X, y, cuts=[12, 16], by_class=class_weight is not None)
    assert_array_equal(model.predict(X), expected.predict(X))


def test_numeric_classes_are_declared():
    X, y = make_case().X, np.arange(24) // 8
    model, _ = check(classifier(), X, y, classes=[0, 1, 2])
    assert model.predict(X).dtype == y.dtype
    check(CASORegressor(**TIGHT), X, y, classes=[0, 1, 2])
    with pytest.raises(ValueError, match="classes="):
        classifier().fit_summary(summary_in_pieces(X, y))


def test_a_declared_class_without_rows_is_never_predicted():
    X, y = make_case().X, np.arange(24) % 2
    with pytest.warns(UserWarning, match="Task 2 has one class"):
        model = classifier().fit_summary(Summary.from_data(X, y, classes=[0, 1, 2]))
    assert set(model.predict(X)) == {0, 1}


@pytest.mark.parametrize("pair", [(0, 1), (False, True), ("no", "yes"), (2.5, 7.0)])
@pytest.mark.parametrize("first_is_positive", [False, True])
def test_codings_and_pos_label(pair, first_is_positive):
    case = make_case(classify=True)
    y = np.array(pair)[(case.y > 0).astype(int)]
    estimator = classifier(pos_label=pair[0] if first_is_positive else None)
    model, expected = check(estimator, case.X, y)
    assert_array_equal(model.predict(case.X), expected.predict(case.X))


def test_frames_with_text_ids_and_a_coding_for_each_column():
    case = make_case(classify=True, n_tasks=2)
    X = pd.DataFrame(case.X).add_prefix("f")
    y = pd.DataFrame({"size": np.where(case.y[:, 0] > 0, "big", "small"), "ok": case.y[:, 1] > 0})
    summary = Summary.from_data(X[:1], y[:1]) + Summary.from_data(X[1:], y[1:])
    assert_same_model(classifier().fit_summary(summary), classifier().fit(X, y), X)

    X["site"] = np.repeat(["Zürich", "007", "b"], 8)
    y = pd.Series(case.X[:, 0])
    summary = sum(
        Summary.from_data(rows, y[rows.index], task_column="site") for _, rows in X.groupby("site")
    )
    expected = CASORegressor(task_column="site", **TIGHT).fit(X, y)
    assert_same_model(CASORegressor(**TIGHT).fit_summary(summary), expected, X)


@pytest.mark.filterwarnings("ignore:Task.* one class only")
@pytest.mark.parametrize("layout", ["wide", "long"])
@pytest.mark.parametrize("constant", [[1], [0, 1, 2, 3]])
def test_tasks_with_one_class(layout, constant):
    case = sorted_case(layout, awkward=True, classify=True)
    where = np.isin(case.X[:, 0], constant) if layout == "long" else (slice(None), constant)
    case.y[where] = -np.abs(case.y[where])
    estimator = polytask.AGILEClassifier(standardize=True, **VIEWS, **TIGHT, **case.parameters)
    check(estimator, case.X, case.y, case.weight)
    model, _ = check(estimator.set_params(pool_intercepts=False), case.X, case.y, case.weight)
    assert not model.coef_[constant].any()
    with pytest.warns(UserWarning, match="one class only"):
        estimator.fit_summary(Summary.from_data(case.X, case.y, task_column=estimator.task_column))


def test_constants_stay_exactly_constant():
    case = make_case(awkward=True)
    case.X[:, 1] = 1e6 + 0.1
    model, _ = check(CASORegressor(standardize=True, **TIGHT), case.X, case.y, case.weight)
    assert_allclose(model.coef_[:, 1], 0, atol=1e-12)


def test_a_far_row_of_little_weight_costs_no_digits():
    case = make_case()
    case.X[0], weight = 1e9, np.r_[1e-18, np.ones(23)]
    check(CASORegressor(**TIGHT), case.X, case.y, weight, cuts=[])


def test_weights_that_are_shares_pool_the_sites_as_they_do_in_memory():
    case = sorted_case("long", n=50)
    weight = np.random.default_rng(0).uniform(1, 2, len(case.y)) / 1000
    check(CASORegressor(task_column=0, **TIGHT), case.X, case.y, weight)
