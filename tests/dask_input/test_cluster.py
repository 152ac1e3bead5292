"""On a real cluster of two worker processes."""

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from support.cases import make_case
from support.cluster import in_chunks, logged, two_workers
from support.summaries import TIGHT, assert_same_model, sorted_case

import polytask
from polytask import AGILERegressor, CASORegressor, MultiTaskSearchCV

GRID = {"beta": [0.01, 1.0]}

pytestmark = pytest.mark.usefixtures("reference_strengths")


@pytest.fixture(scope="module", autouse=True)
def client():
    with two_workers() as client:
        yield client


@pytest.mark.parametrize("layout", ["wide", "long"])
@pytest.mark.parametrize("mean", [0.0, 1e6])
@pytest.mark.parametrize(
    "estimator",
    [
        AGILERegressor(views=[2, 4]),
        polytask.AGILEClassifier(views=[2, 4], agreement_rows="unlabeled", standardize=True),
        polytask.CASOClassifier(loss="squared", class_weight="balanced"),
        polytask.MultiTaskRegressor(),
    ],
)
def test_any_partitioning_gives_the_in_memory_model(layout, mean, estimator):
    case = sorted_case(layout, awkward=True, classify=hasattr(estimator, "threshold"), n=50)
    case.X[:, -6:] += mean
    expected = case.fit(clone(estimator), **TIGHT)
    for rows in (1000, 31, 11):
        model = clone(expected).fit(*in_chunks(rows, case.X, case.y, case.weight))
        assert_same_model(model, expected)
    assert_allclose(model.predict(*in_chunks(31, case.X)).compute(), model.predict(case.X))


def test_a_frame_with_text_ids():
    case = sorted_case("long", awkward=True)
    X = pd.DataFrame(case.X, columns=["site", *"abcdef"]).astype({"site": str})
    lazy = dd.from_pandas(X.assign(y=case.y), npartitions=5)
    expected = CASORegressor(task_column="site", **TIGHT).fit(X, case.y)
    model = clone(expected).fit(lazy.drop(columns="y"), lazy.y)
    assert_same_model(model, expected, X)
    assert_allclose(model.predict(lazy.drop(columns="y")).compute(), model.predict(X))


def test_sums_too_large_for_a_worker_are_refused():
    with pytest.raises(ValueError, match=r"too wide .* memory for 0\.25 GiB"):
        CASORegressor().fit(da.zeros((10, 8000)), da.zeros(10))


def test_a_search_in_memory_spreads_over_the_workers_and_sends_the_data_once(client):
    case = make_case(n=60)
    search = MultiTaskSearchCV(CASORegressor(alpha=0.1, n_components=1), GRID, cv=8, n_jobs=-1)
    expected = clone(search).fit(case.X, case.y).cv_results_["mean_test_score"]
    CountedArray.sent = 0
    with joblib.parallel_config(backend="dask"):
        search.fit(case.X.view(CountedArray), case.y)
    assert_array_equal(search.cv_results_["mean_test_score"], expected)
    assert CountedArray.sent == 1


def test_a_comparison_spreads_over_the_workers_and_sends_the_data_once(client):
    case = make_case(n=60)

    def compare(X, n_jobs):
        models = {"caso": MultiTaskSearchCV(CASORegressor(alpha=0.1, n_components=1), GRID, cv=2)}
        data = {"case": polytask.Dataset(X=X, y=case.y)}
        return polytask.compare(models, data, n_repeats=6, baselines=False, n_jobs=n_jobs).ranks

    CountedArray.sent = 0
    with joblib.parallel_config(backend="dask"):
        ranks = compare(case.X.view(CountedArray), -1)
    assert CountedArray.sent == 1
    assert ranks.equals(compare(case.X, 1))


class CountedArray(np.ndarray):
    """Counts how often this process pickles it; it arrives as a plain array."""

    sent = 0

    def __reduce_ex__(self, protocol):
        CountedArray.sent += 1
        return np.asarray(self).__reduce_ex__(protocol)


def fit_calm_and_with_a_kill(client, model, folder):
    case = make_case("long", awkward=True, n=80)
    X, y = in_chunks(12, case.X, case.y)
    client.wait_for_workers(2, timeout=600)
    workers = set(client.nthreads())
    calm = clone(model).fit(X, y)
    disturbed = clone(model).fit(logged(X, folder, kill_at=X.npartitions // 2), y)
    assert (len(workers), len(workers - set(client.nthreads()))) == (2, 1)
    assert_array_equal(disturbed.predict(case.X), calm.predict(case.X))
    return calm, disturbed


def test_killing_a_worker_in_the_middle_of_a_fit_changes_nothing(client, tmp_path):
    model = AGILERegressor(task_column=0, views=[2, 4])
    calm, disturbed = fit_calm_and_with_a_kill(client, model, tmp_path)
    assert disturbed.objective_ == calm.objective_


def test_killing_a_worker_in_the_middle_of_a_search_changes_nothing(client, tmp_path):
    search = MultiTaskSearchCV(AGILERegressor(task_column=0, views=[2, 4]), GRID, cv=3)
    searches = fit_calm_and_with_a_kill(client, search, tmp_path)
    assert_array_equal(*(search.cv_results_["mean_test_score"] for search in searches))
