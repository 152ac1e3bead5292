"""A task's own slopes list no patient's mutations, and cannot be solved for a few rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from support.uses import run_command

import polytask
from polytask import Summary, penalties
from polytask._data import concealment
from polytask._estimators import own_slopes
from polytask._estimators.protocol import steps_of
from polytask._latent import small_levels

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
D = 90


def patients(sizes=(8,) * 9):
    rng, site = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    calls = (rng.random((len(site), D)) < 0.1) * 1.0
    slopes = rng.normal(size=(len(sizes), D)) + rng.normal(size=D)
    return calls, site, (calls * slopes[site]).sum(axis=1)


def hierarchical(**parameters):
    return polytask.HierarchicalRegressor(
        task_column=D, noise="plain", **{"tol": 1e-3} | parameters
    )


def ridge(alpha=None, **parameters):
    options = {"task_column": D, "standardize": False} | parameters
    return polytask.MultiTaskRegressor(penalty=penalties.Ridge(alpha=alpha), **options)


def sums_by_task(model, calls):
    """The best guesses at each task's sum of rows times residuals, and at what those leave."""
    for member in getattr(model, "_members", {}).values():
        if hasattr(member, "coef_"):
            yield from sums_by_task(member, calls)
    if hasattr(model, "_models"):
        inner = model._models[0]
        units, duals = inner.units, inner.departures / inner.prior.covariance
        rest = (inner.prior.precision * inner.mean)[: duals.shape[1]] - duals.sum(axis=0)
        for own in (duals, duals + rest):
            raw = own[:, 1:] * units.scale[: own.shape[1] - 1]
            raw += own[:, :1] * units.centre[: own.shape[1] - 1]
            yield units.by_feature(np.c_[own[:, 0], raw])[:, 1 : D + 1]
    elif not hasattr(model, "_members"):
        means = calls.mean(axis=0).clip(1e-9)
        for own in (model.coef_, model.coef_ - model.coef_.mean(axis=0)):
            yield from (own, own - np.median(own / means, axis=1, keepdims=True) * means)


def listed(model, calls, site, folder):
    """How many patients have three or more calls that stand as equal values, and as theirs only."""
    polytask.save(model, folder / "model")
    most = 0
    for sums in sums_by_task(polytask.load(folder / "model"), calls):
        found = 0
        for row, task in zip(calls > 0, site, strict=True):
            alone = sums[task, row & (calls[site == task].sum(axis=0) == 1)]
            if len(alone := alone[alone != 0]):
                equal = np.isclose(sums[task], np.sort(alone)[len(alone) // 2], rtol=1e-3, atol=0)
                found += equal.sum() >= 3 and row[equal].all()
        most = max(most, found)
    return most


@pytest.fixture
def unguarded(monkeypatch):
    def lift():
        monkeypatch.setattr(concealment, "LIST_LENGTH", 10**6)
        monkeypatch.setattr(small_levels, "LIST_LENGTH", 10**6)
        monkeypatch.setattr(own_slopes, "FEWEST_ROWS", 0)

    return lift


@pytest.mark.parametrize("new_model", [hierarchical, ridge])
def test_equal_slopes_list_no_patients_calls_at_a_site(new_model, tmp_path, unguarded):
    calls, site, y = patients()
    model = new_model().fit(X := np.c_[calls, site], y)
    assert listed(model, calls, site, tmp_path) == 0
    assert_array_equal(polytask.load(tmp_path / "model").predict(X), model.predict(X))
    assert model.converged_
    unguarded()
    assert listed(new_model().fit(X, y), calls, site, tmp_path) > 30


def test_nor_does_the_commands_model(tmp_path, unguarded):
    calls, site, y = patients()
    table = pd.DataFrame(calls).add_prefix("m").assign(site=site, y=y)
    table.to_csv(path := tmp_path / "table.csv", index=False)

    def found():
        options = "--task=site", "--target=y", "--jobs=1", "--set=noise=plain", "--set=tol=0.1"
        run_command("fit", path, *options, "--out", tmp_path / "m")
        return listed(polytask.load(tmp_path / "m"), calls, site, tmp_path)

    assert found() == 0
    unguarded()
    assert found() > 30


@pytest.mark.parametrize("way", ["fit", "update", "sums"])
def test_nor_does_what_the_other_sites_leave_of_the_typical_task(way, tmp_path, unguarded):
    calls, site, y = patients((8, 90, 90))
    X = np.c_[calls, site]

    def fitted():
        if way == "update":
            return hierarchical().fit(X[8:], y[8:]).update(X[:8], y[:8])
        if way == "sums":
            return hierarchical().fit_summary(Summary.from_data(X, y, task_column=D))
        return hierarchical().fit(X, y)

    assert listed(fitted(), calls, site, tmp_path) == 0
    unguarded()
    assert listed(fitted(), calls, site, tmp_path) >= 4


@pytest.mark.parametrize(("size", "n_new"), [(12, 1), (100, 1), (100, 20)])
def test_an_update_lists_no_calls_that_are_new_to_a_site(size, n_new, unguarded):
    rng, site = np.random.default_rng(0), np.repeat(np.arange(12), size)
    calls, new = ((rng.random((n, 40)) < 0.1) * 1.0 for n in (len(site), n_new))
    calls[site == 0, :20], new[:, :20], new[0, :4] = 0, 0, 1
    y = rng.normal((calls * rng.normal(size=(12, 40))[site]).sum(axis=1))
    model = hierarchical().set_params(task_column=40).fit(np.c_[calls, site], y)

    def moves():
        updated = model.update(np.c_[new, np.zeros(n_new)], np.full(n_new, 5.0))
        before, after = (own.coef_[0] - own.mean_coef_ for own in (model, updated))
        return np.abs(after - before)[:20]

    assert moves()[:4].min() <= moves()[4:].max()
    unguarded()
    assert moves()[:4].min() > moves()[4:].max()


def test_a_site_that_grows_row_by_row_learns_its_common_slopes():
    rng, site = np.random.default_rng(0), np.repeat(np.arange(12), 80)
    calls = (rng.random((len(site), 8)) < 0.5) * 1.0
    y = rng.normal((calls * rng.normal(size=(12, 8))[site]).sum(axis=1))
    X = np.c_[calls, site]
    model = hierarchical().set_params(task_column=8).fit(X[80:], y[80:])
    at_once = model.update(X[:80], y[:80])
    for row in range(80):
        model = model.update(X[[row]], y[[row]])
    assert_allclose(model.coef_[0], at_once.coef_[0], atol=0.5)


def _by_sums(X, y):
    return ridge(task_column=None).fit_summary(Summary.from_data(X[:, :D], y))


_WITH_A_SCARCE_TARGET = {
    "ridge": lambda X, y: ridge(task_column=None).fit(X[:, :D], y),
    "ridge, sparse": lambda X, y: ridge(task_column=None).fit(csr_array(X[:, :D]), y),
    "ridge, sums": _by_sums,
    "ridge, sites": lambda X, y: ridge().fit(X, y),
    "view ridge": lambda X, y: polytask.ViewRidgeRegressor().fit(X[:, :D], y),
    "agile, alone": lambda X, y: polytask.AGILERegressor(alpha=np.inf).fit(X[:, :D], y[:, 0]),
    "hierarchical, sites": lambda X, y: hierarchical(varying=[]).fit(X, y),
    "hierarchical, sums": lambda X, y: hierarchical(varying=[]).fit_summary(
        Summary.from_data(X, y, task_column=D)
    ),
}


@pytest.mark.parametrize("way", _WITH_A_SCARCE_TARGET)
def test_a_target_that_few_rows_have_does_not_list_their_calls(way, unguarded):
    calls, site, _ = patients((40, 40))
    y, is_known = calls @ np.random.default_rng(1).normal(size=(D, 2)), np.arange(80) % 10 == 0
    y[~is_known, 0] = np.nan
    counts = calls[is_known].sum(axis=0)

    def slopes():
        return np.atleast_2d(_WITH_A_SCARCE_TARGET[way](np.c_[calls, site], y).coef_)[0]

    found = slopes()
    assert not found[counts < 3].any()
    assert found[counts >= 3].any()
    unguarded()
    assert slopes()[counts == 1].any()


@pytest.mark.parametrize("n_labeled", [4, 5])
def test_view_ridge_keeps_the_slopes_of_five_rows_among_unlabelled_ones(n_labeled):
    calls, _, y = patients((80,))
    y[n_labeled:] = np.nan
    slopes = polytask.ViewRidgeRegressor().fit(calls, y).coef_.ravel()
    assert slopes[calls[:n_labeled].sum(axis=0) == 1].any() == (n_labeled == 5)


def test_a_target_of_two_rows_is_rounded_in_any_units_and_keeps_its_level(unguarded):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 12)) * 10.0 ** np.arange(-6, 6)
    y = X / X.std(axis=0) @ rng.normal(size=(12, 2))
    y[2:, 0] = np.nan
    model = polytask.ViewRidgeRegressor(standardize=True, use_unlabeled=False)
    rounded = clone(model).fit(X, y)
    unguarded()
    exact = model.fit(X, y).coef_ * X.std(axis=0)
    moves = np.linalg.norm(rounded.coef_ * X.std(axis=0) - exact, axis=1)
    assert 0.02 < moves[0] / np.linalg.norm(exact[0]) < 0.2
    assert moves[1] == 0
    assert_allclose(rounded.predict(X[:2])[:, 0].mean(), model.predict(X[:2])[:, 0].mean())


@pytest.mark.parametrize("coding", [np.array, lambda calls: 1 - calls])
def test_rows_sparse_rows_and_sums_hide_the_same_slopes(coding):
    calls, site, _ = patients((1, 3, 8, 20, 200))
    X, rows = coding(calls), np.arange(len(site))
    parts = [X[site == task] for task in range(5)]
    means, sizes = np.array([own.mean(axis=0) for own in parts]), np.bincount(site)
    products = np.array([(own - own.mean(axis=0)).T @ own for own in parts])
    expected = np.array([calls[site == task].sum(axis=0) for task in range(5)])
    expected[1] = np.where(expected[1] == 2, 1, expected[1])  # The third row alone lacks those.
    expected[(expected > 2) | np.isin(range(5), [0, 4])[:, None]] = -1
    found = [concealment.from_sums(sizes, sizes, means, products, np.ones(D, bool))]
    for own in (X, csr_array(X)):
        found.append(concealment.from_rows(own, concealment.usual_values(own), rows, site, sizes))
    for own in found:
        assert_array_equal(own.hidden_rows, expected)
        assert own.is_rounded.tolist() == [False, True, True, True, False]


def test_blanks_that_are_filled_with_means_do_not_count_as_rows_that_set_a_column():
    calls, site, y = patients()
    X = np.c_[calls, site]
    X[:3, : D // 2] = np.nan
    hidden = steps_of(ridge()).prepare(X, y).data.concealment.hidden_rows[0]
    counts, is_kept = np.nansum(X[:8, :D], axis=0), np.nansum(X[:, :D], axis=0) > 2
    assert_array_equal(hidden[is_kept], np.where(counts < 3, counts, -1)[is_kept])


@pytest.mark.parametrize("size", [2, 4])
def test_a_small_tasks_slopes_leave_the_span_of_its_rows(size, unguarded):
    rng, site = np.random.default_rng(0), np.repeat(np.arange(8), [size] + [20] * 7)
    X = rng.normal(size=(len(site), 12))
    y = (X * rng.normal(size=(8, 12))[site]).sum(axis=1)

    def fitted():
        model = ridge(task_column=12, tol=1e-12).fit(np.c_[X, site], y)
        span, own = X[:size] - X.mean(axis=0), model.coef_[0]
        return model, np.linalg.norm(own - np.linalg.lstsq(span.T, own)[0] @ span)

    model, misfit = fitted()
    unguarded()
    exact, none = fitted()
    assert none < 1e-6 < 0.05 < misfit
    assert_allclose(model.coef_[1:], exact.coef_[1:])
    assert (np.abs(model.coef_ - exact.coef_) <= exact.coef_.std(axis=0) / 8).all()


@pytest.mark.parametrize("model", [ridge(), hierarchical()], ids=["ridge", "hierarchical"])
def test_a_default_fit_to_sums_drops_the_columns_that_a_fit_to_rows_does(model):
    calls, site, y = patients((20, 20))
    calls[:, :4], calls[:, 4:] = np.eye(40, 1), np.eye(10)[np.arange(40) % 10, :1]
    X = np.c_[calls, site]
    for fitted in (
        model.fit(X, y),
        clone(model).fit_summary(Summary.from_data(X, y, task_column=D)),
    ):
        assert not fitted.coef_[:, :4].any()
        assert fitted.coef_[:, 4:].all()
