"""What every estimator does with awkward arrays."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from support.cases import AS_PUBLISHED, make_case
from support.estimators import CLASSIFIERS, MODELS, REGRESSORS, every, having, scores

from polytask import AGILERegressor, MultiTaskClassifier, MultiTaskRegressor, penalties
from polytask._estimators.protocol import steps_of

pytestmark = pytest.mark.usefixtures("reference_strengths")

TRANSLATION_INVARIANT = [m for m in MODELS if not type(m).__name__.startswith(("MFM", "IteM2"))]


def case_for(model, *args, **options):
    return make_case(*args, classify=is_classifier(model), **options)


def fit(model, X, y, sample_weight=None, **parameters):
    if "standardize" not in model.get_params():  # It always standardises.
        parameters.pop("standardize", None)
    return clone(model).set_params(**parameters).fit(X, y, sample_weight)


def assert_same(one, other, X, other_X=None):
    assert one.objective_ == pytest.approx(other.objective_, rel=1e-6)
    assert scores(one, X) == pytest.approx(
        scores(other, X if other_X is None else other_X), abs=5e-3
    )


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def scrambled_csr(X):
    """With int64 indices, unsorted, and each value split into two entries."""
    csr = sparse.csr_array(X[:, ::-1])
    indices = np.repeat(X.shape[1] - 1 - csr.indices, 2).astype(np.int64)
    result = sparse.csr_array(
        (np.repeat(csr.data / 2, 2), indices, 2 * csr.indptr.astype(np.int64)), shape=X.shape
    )
    assert not result.has_canonical_format
    return result


CONTAINERS = [
    *(lambda X, kind=kind: X.astype(kind) for kind in (np.int64, np.uint8, np.float32, object)),
    np.asfortranarray,
    lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    read_only,
    np.ndarray.tolist,
    sparse.csr_matrix,
    sparse.csc_array,
    sparse.coo_matrix,
    scrambled_csr,
    pd.DataFrame,
    lambda X: pl.DataFrame(X, orient="row"),
]


@pytest.mark.parametrize("layout", ["wide", "long"])
@every(MODELS)
def test_all_containers_give_one_model_and_stay_unchanged(model, layout):
    case = case_for(model, layout)
    X, task_column = (
        np.abs(np.round(case.X * [1, *[3] * (case.X.shape[1] - 1)])),
        case.parameters["task_column"],
    )
    X[5, task_column is not None :] = 0  # An empty row.
    reference = fit(model, X, case.y, task_column=task_column)
    # Reading is shared, and leaves only these two forms for a model's own code to tell apart.
    is_thorough = type(model) in (AGILERegressor, MultiTaskClassifier)
    for container in CONTAINERS if is_thorough else (read_only, scrambled_csr):
        given = container(X)
        before = pickle.dumps(given)
        assert_same(reference, fit(model, given, case.y, task_column=task_column), X, given)
        assert pickle.dumps(given) == before


@every(MODELS)
def test_booleans_and_single_precision_with_a_large_mean(model):
    case = case_for(model)
    shift = 1e4 if model in TRANSLATION_INVARIANT else 0
    for X in (case.X > 0, (case.X + shift).astype(np.float32)):
        assert_same(fit(model, X, case.y), fit(model, X.astype(float), case.y), X)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@every(TRANSLATION_INVARIANT)
def test_a_shift_moves_only_the_intercepts(model, container):
    case = case_for(model, awkward=True)
    X, y = case.X + 100 * (np.arange(6) == 5), case.y + (0 if is_classifier(model) else 100)
    plain, shifted = fit(model, case.X, case.y), fit(model, container(X), y)
    assert shifted.coef_ == pytest.approx(plain.coef_, abs=2e-3)
    assert scores(shifted, X) - (y - case.y)[0] == pytest.approx(scores(plain, case.X), abs=5e-3)


NORM_MODELS = {
    "agile": lambda s: AGILERegressor(alpha=2 * s, beta=s / 3, gamma=2 * s, views=[3, 3]),
    "l21": lambda s: MultiTaskRegressor(penalty=penalties.L21(alpha=s / 10)),
    "trace": lambda s: MultiTaskRegressor(penalty=penalties.TraceNorm(alpha=s / 10)),
    "robust": lambda s: MultiTaskRegressor(
        penalty=penalties.RobustFeatures(alpha=s / 10, gamma=s / 8)
    ),
}


@pytest.mark.parametrize("name", NORM_MODELS)
def test_tiny_targets_and_strengths_give_tiny_coefficients(name):
    case = make_case()
    plain, tiny = (NORM_MODELS[name](s).fit(case.X, case.y * s) for s in (1, 1e-6))
    assert plain.coef_.any()
    assert tiny.coef_ * 1e6 == pytest.approx(plain.coef_, abs=1e-6)


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize("name", NORM_MODELS)
def test_strengths_above_their_maxima_give_exact_zeros(name, warm):
    case = make_case()
    model = fit(NORM_MODELS[name](1), case.X, case.y, warm_start=warm)
    model.set_params(**NORM_MODELS[name](1e3).get_params() | {"warm_start": warm}).fit(
        case.X, case.y
    )
    assert not model.coef_.any()
    assert not model.selected_features_.any()
    assert model.intercept_ == pytest.approx(case.y.mean(axis=0))


@pytest.mark.parametrize("standardize", [False, True])
@every(MODELS)
def test_degenerate_features(model, standardize):
    case = case_for(model, "long")
    X = case.X.copy()
    X[:, 1:3] = 0  # The whole first view.
    X[:, 3] = 0.1
    X[X[:, 0] == 1, 4] = 7
    X[:, 6] = X[:, 5]
    fitted = fit(model, X, case.y, task_column=0, standardize=standardize, tol=1e-4)
    assert fitted.converged_
    assert np.isfinite(scores(fitted, X)).all()
    if model in TRANSLATION_INVARIANT:
        assert not fitted.selected_features_[:3].any()


@every(CLASSIFIERS)
def test_any_coding_gives_one_model(model):
    case = case_for(model)
    reference = fit(model, case.X, case.y)
    for labels in ([0, 1], [False, True], ["no", "yes"]):
        y = np.array(labels)[(case.y > 0).astype(int)]
        fitted = fit(model, case.X, y)
        assert np.array_equal(scores(fitted, case.X), scores(reference, case.X))
        assert fitted.predict(case.X).dtype == y.dtype
        assert np.array_equal(fitted.predict(case.X) == labels[1], reference.predict(case.X) > 0)
    assert_same(reference, fit(model, case.X, sparse.csr_array(case.y > 0)), case.X)


# The hierarchical model draws such a label towards the others instead.
@every([model for model in CLASSIFIERS if not hasattr(model, "varying")])
def test_a_label_with_no_positive_row_or_one(model):
    case = case_for(model)
    y = pd.DataFrame(case.y > 0, columns=list("abcd")).assign(rare=np.arange(24) == 3)
    with pytest.warns(UserWarning, match="'never' has one class"):
        fitted = fit(model, case.X, y.assign(never=False))
    assert not fitted.predict(case.X)[:, -1].any()
    assert np.array_equal(scores(fitted, case.X)[:, :-1], scores(fit(model, case.X, y), case.X))


# Models that learn their noise have one variance a task in the wide layout, and one in the long.
@every([model for model in MODELS if steps_of(model).grid()])
def test_unknown_labels_in_both_layouts(model):
    case = case_for(model)
    y = case.y.copy()
    y[[4, 9, 9], [0, 1, 3]] = np.nan
    own = model.get_params()
    model = clone(model).set_params(**{k: v for k, v in AS_PUBLISHED.items() if k in own})
    long = np.c_[np.repeat(np.arange(4), 24), np.tile(case.X, (4, 1))]
    wide, by_task = fit(model, case.X, y), fit(model, long, y.T.ravel(), task_column=0)
    assert by_task.objective_ == pytest.approx(wide.objective_, rel=1e-6)
    assert scores(by_task, long) == pytest.approx(scores(wide, case.X).T.ravel(), abs=5e-3)
    if not hasattr(model, "agreement_rows") and not type(model).__name__.startswith(
        ("MFM", "IteM2")
    ):
        known = ~np.isnan(y.T.ravel())
        assert_same(by_task, fit(model, long[known], y.T.ravel()[known], task_column=0), long)


@pytest.mark.parametrize("layout", ["wide", "long"])
@every(MODELS)
def test_a_weight_is_a_count_of_rows(model, layout):
    case = case_for(model, layout, awkward=True)
    counts = np.random.default_rng(0).choice([0, 1, 2, 3], len(case.y), p=[0.1, 0.3, 0.3, 0.3])
    options = {"task_column": case.parameters["task_column"], "standardize": True}
    options |= {"weights": "counts"} if hasattr(model, "weights") else {}
    weighted = fit(model, case.X, case.y, counts, **options)
    repeated = fit(model, case.X.repeat(counts, axis=0), case.y.repeat(counts, axis=0), **options)
    assert_same(weighted, repeated, case.X)
    if hasattr(weighted, "dual_gap_"):
        assert (
            abs(weighted.objective_ - repeated.objective_)
            <= weighted.dual_gap_ + repeated.dual_gap_ + 1e-12
        )


@pytest.mark.filterwarnings("ignore:Task.* one class only")
@every(MODELS)
def test_tasks_of_very_different_sizes_in_any_order(model):
    rng = np.random.default_rng(0)
    X = np.c_[np.repeat(np.arange(4), [1, 3, 9, 200]), rng.normal(size=(213, 6))]
    y = X[:, 1] + rng.normal(size=213)
    y, order = y > 0 if is_classifier(model) else y, rng.permutation(213)
    assert_same(fit(model, X, y, task_column=0), fit(model, X[order], y[order], task_column=0), X)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("layout", "shape"), [("wide", (1, 4)), ("long", (1,))])
@every(MODELS)
def test_one_row_to_predict(model, layout, shape, container):
    case = case_for(model, layout)
    fitted = fit(model, case.X, case.y, task_column=case.parameters["task_column"], tol=1e-2)
    assert fitted.predict(container(case.X[:1])).shape == shape
    assert scores(fitted, container(case.X[:1])) == pytest.approx(scores(fitted, case.X)[:1])


@every(having("warm_start"))
def test_a_warm_start_gives_the_cold_result(model):
    case, other = case_for(model), case_for(model, seed=1)
    warm = fit(model, case.X, case.y, warm_start=True)
    for name in list(steps_of(model).grid())[:1]:
        warm.set_params(**{name.replace("n_components", "alpha"): 0.3})
    for X, y in ((case.X, case.y), (other.X * 30, other.y), (case.X[:15], case.y[:15, :3])):
        assert_same(warm.fit(X, y), fit(warm, X, y), X)


@every(MODELS)
def test_stopping_short_gives_one_warning_in_the_units_of_tol(model):
    case = case_for(model, n=10, d=80)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fitted = fit(
            model,
            case.X,
            case.y,
            max_iter=1,
            **({"views": [40, 40]} if hasattr(model, "views") else {}),
        )
    assert [warning.category for warning in caught] == [ConvergenceWarning]
    assert not fitted.converged_
    assert f"tol={model.tol:.3g}" in str(caught[0].message)
    if hasattr(fitted, "dual_gap_"):
        assert f"{fitted.dual_gap_ / fitted.objective_:.3g}" in str(caught[0].message)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@every([*CLASSIFIERS, REGRESSORS[1]])
def test_very_wide_sparse_rows_stay_sparse(model):
    rng = np.random.default_rng(0)
    X = sparse.random_array((200, 50_000), density=2e-4, rng=rng, format="csr")
    options = {"views": [25_000] * 2} if hasattr(model, "views") else {}
    options |= {"rank": 1} if hasattr(model, "rank") else {}
    y = (rng.random((200, 2)) < 0.5).astype(int)

    def peak():
        tracemalloc.start()
        fit(model, X, y, max_iter=3, standardize=True, **options).predict(X)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert any(peak() < 200 * 50_000 * 8 for _ in range(2))  # The first fit may have to compile.


@every(CLASSIFIERS)
def test_each_task_can_have_its_own_threshold(model):
    case = case_for(model, "long")
    X = (
        pd.DataFrame(case.X[:, 1:])
        .rename(columns=str)
        .assign(site=[f"s{t:.0f}" for t in case.X[:, 0]])
    )
    fitted = fit(model, X, case.y, task_column="site", tol=1e-2)
    before = fitted.predict(X)
    after = fitted.set_params(threshold={"s1": 1e9, "s2": -1e9}).predict(X)
    assert np.array_equal(after, np.select([X.site == "s1", X.site == "s2"], [-1, 1], before))
