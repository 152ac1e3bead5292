"""AGILE's solver on problems of every shape, and its kernels beside plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from polytask import AGILERegressor
from polytask._numerics.anderson import Anderson
from polytask._numerics.conjugate_gradient import conjugate_gradient
from polytask._penalized.agile.cholesky import Cholesky
from polytask._penalized.agile.direct import _product
from polytask._penalized.agile.kernels import shrink_few_rows
from polytask._penalized.agile.scales import shrink_unevenly
from polytask._penalized.agile.splitting import AgileSplitting
from polytask._penalized.agile.stacks import row_products
from polytask._penalized.agile.working_set import _AgileSolver


def random_problem(seed):
    """Tall or wide, dense or sparse, in either layout, with from 1 to 12 views."""
    rng = np.random.default_rng(seed)
    n, n_tasks = rng.choice([8, 30, 90]), rng.integers(1, 5)
    views = rng.choice([1, 4, 20, 70], size=rng.choice([1, 2, 3, 12]), p=[0.2, 0.4, 0.2, 0.2])
    X = rng.normal(size=(n, views.sum())) + rng.normal(size=(n, 1)) * rng.choice([0, 2])
    X *= rng.random(X.shape) < rng.choice([0.2, 1])
    X[:, -1] = rng.choice([X[:, -1], X[:, 0], np.ones(n)])
    y = X[:, :3] @ rng.normal(size=(min(3, X.shape[1]), n_tasks)) + rng.normal(size=(n, n_tasks))
    unknown = rng.random((n, rng.choice([1, n_tasks]))) < rng.choice([0, 0.3])
    y[n_tasks:] = np.where(unknown, np.nan, y)[n_tasks:]
    model = AGILERegressor(views=list(views), agreement_rows=rng.choice(["all", "unlabeled"]))
    X, y = X * rng.choice([1, 1, 1e-9, 1e9]), y * rng.choice([1, 1, 1e-12, 1e12])
    if is_long := rng.random() < 0.5:
        X, y = np.c_[np.arange(n) % n_tasks, X], y[np.arange(n), np.arange(n) % n_tasks]
        model.set_params(task_column=0, pool_intercepts=rng.choice([0.0, 2.0]))
    if views.sum() > 1 and rng.random() < 0.3:
        model.set_params(covariates=[is_long + 1])
    return model, sparse.csr_array(X) if rng.random() < 0.5 else X, y, 10 ** rng.uniform(-1, 1.3, 3)


@pytest.mark.filterwarnings("ignore::UserWarning", "error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(30))
def test_a_quick_fit_and_a_precise_one_bound_each_other(seed, monkeypatch):
    """The quick one iterates in single precision, where the data's units allow it."""
    monkeypatch.setattr("polytask._penalized.agile.working_set._LEAST_FOR_SINGLE", 0)
    model, X, y, factors = random_problem(seed)
    first = clone(model).set_params(tol=0.5).fit(X, y)
    alpha, beta, gamma = factors * [first.alpha_, first.beta_, first.gamma_]
    model.set_params(alpha=alpha, beta=beta, gamma=gamma)
    quick, precise = (clone(model).set_params(tol=tol).fit(X, y) for tol in (1e-4, 1e-6))
    assert quick.objective_ - quick.dual_gap_ <= precise.objective_
    assert precise.objective_ - precise.dual_gap_ <= quick.objective_


def test_many_small_sparse_tasks_take_one_step_of_conjugate_gradients_an_iteration(monkeypatch):
    rng, steps = np.random.default_rng(0), []

    def counting(product, *arguments, **options):
        return conjugate_gradient(lambda x: steps.append(1) or product(x), *arguments, **options)

    monkeypatch.setattr("polytask._penalized.agile.splitting._fits_directly", lambda *_: False)
    monkeypatch.setattr("polytask._penalized.agile.iterative.conjugate_gradient", counting)
    X = rng.random((150, 200)) * (rng.random((150, 200)) < 0.05)
    y = np.where(rng.random(150) < 0.8, X @ rng.normal(size=200), np.nan)
    model = AGILERegressor(views=[100, 100], task_column=0)
    assert model.fit(sparse.csr_array(np.c_[np.arange(150) // 10, X]), y).converged_
    assert 0 < len(steps) <= model.n_iter_


def test_columns_that_are_zero_do_not_slow_a_fit():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 60)) * rng.lognormal(size=60), rng.normal(size=(30, 3))
    model = AGILERegressor(alpha=np.inf, gamma=2.0)
    plain = model.fit(X, y).n_iter_
    assert model.fit(np.c_[X, np.zeros((30, 600))], y).n_iter_ <= plain + 2


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(10, 22))
def test_a_large_beta_does_not_stall_a_fit_on_few_rows_of_text(seed):
    """W then predicts zero on the unlabelled rows, and features join the working set late."""
    rng = np.random.default_rng(seed)
    X = rng.random((40, 900)) * (rng.random((40, 900)) < np.tile(0.6 / np.arange(1, 301) ** 0.4, 3))
    y = rng.normal(size=(40, 3))
    y[20:] = np.nan
    model = AGILERegressor(views=[300] * 3, agreement_rows="unlabeled", tol=0.5).fit(X, y)
    strengths = {"alpha": model.alpha_ / 2, "beta": model.beta_ * (4 + seed % 3 * 4)}
    assert model.set_params(**strengths, tol=1e-4, max_iter=1000).fit(X, y).converged_


def test_a_working_set_that_nothing_joins_is_not_begun_again(monkeypatch):
    choose = _AgileSolver._choose

    def only_the_first(solver, *active):
        assert solver._n_choices <= 1
        return solver._splitting.chosen if solver._n_choices else choose(solver, *active)

    monkeypatch.setattr(_AgileSolver, "_choose", only_the_first)
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 1000)), rng.normal(size=(30, 8))
    with pytest.warns(ConvergenceWarning):
        AGILERegressor(gamma=np.inf, max_iter=60).fit(X, y)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_raw_counts_and_a_view_in_other_units_keep_one_coordinate_a_row(monkeypatch):
    rng, widths, tie = np.random.default_rng(0), [], AgileSplitting._set_rhos
    monkeypatch.setattr(
        AgileSplitting,
        "_set_rhos",
        lambda own, *rest: widths.append(len(own._groups)) or tie(own, *rest),
    )
    X = rng.normal(size=(20, 3000)) * np.r_[rng.lognormal(sigma=2, size=2000), [1e4] * 1000]
    model = AGILERegressor(alpha=np.inf, gamma=5.0, views=[2000, 1000])
    assert model.fit(X, rng.normal(size=20)).converged_
    assert max(widths) == 2 * 20


def test_acceleration_accepts_an_empty_working_set():
    anderson = Anderson()
    assert [anderson.next_point(np.empty(0), np.empty(0)).size for _ in range(3)] == [0] * 3


@given(st.integers(0, 1000), st.integers(1, 10), st.integers(1, 12), st.integers(0, 10))
def test_the_kernel_shrinks_singular_values(seed, n_rows, n_columns, rank):
    rng = np.random.default_rng(seed)
    matrices = rng.normal(size=(2, n_rows, rank)) @ rng.normal(size=(2, rank, n_columns))
    thresholds, out = rng.uniform(0.1, 5, 2), np.empty(matrices.shape)
    shrink_few_rows(matrices, thresholds, np.empty((2, n_rows, n_rows)), out)
    left, values, right = np.linalg.svd(matrices, full_matrices=False)
    shrunk = np.maximum(values - thresholds[:, None], 0)
    assert out == pytest.approx(left * shrunk[:, None] @ right, abs=1e-9)


@given(st.integers(0, 1000), st.integers(0, 16))
def test_the_prox_with_a_threshold_for_each_entry_is_optimal(seed, digits):
    rng = np.random.default_rng(seed)
    groups, thresholds = rng.integers(4, size=12), 10 ** -rng.uniform(0, digits, 12)
    values = rng.normal(size=12) * thresholds ** rng.choice([0, 0.5, 1])
    shrunk = shrink_unevenly(values, groups, thresholds)
    sizes = np.sqrt(np.bincount(groups, shrunk**2))[groups]
    kept = sizes > 0
    assert (shrunk + thresholds * shrunk / np.where(kept, sizes, 1))[kept] == pytest.approx(
        values[kept], rel=1e-6, abs=0
    )
    assert (np.bincount(groups, (values / thresholds) ** 2)[groups][~kept] <= 1).all()


def test_products_of_sparse_rows_with_full_and_rare_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 40)) * (rng.random((60, 40)) < np.linspace(0, 1, 40))
    assert row_products(sparse.csr_array(X)) == pytest.approx(X @ X.T)


@pytest.mark.parametrize(("order", "rank"), [(5, 2), (170, 200), (170, 60)])
def test_cholesky_factors_of_singular_matrices_keep_their_stated_error(order, rank):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2, rank, order)) * 10 ** rng.uniform(-6, 6, order)
    rows[0, :, 1] = 0
    root, norms = Cholesky.of(rows.mT @ rows), np.linalg.norm(rows, axis=1, keepdims=True)
    assert root.error < 1e-12
    errors = root.matrices.mT @ root.matrices - rows.mT @ rows
    assert (np.abs(errors) <= root.error * norms * norms.mT).all()
    identity = np.eye(order) * (norms > 0)
    divided = root.divide(root.matrices.reshape(-1, order)).reshape(identity.shape)
    assert divided == pytest.approx(identity, abs=1e-5)
    inverses = root.divide(np.tile(np.eye(order), (2, 1)), True).reshape(identity.shape).mT
    assert root.matrices @ inverses == pytest.approx(identity, abs=1e-5)


@pytest.mark.parametrize(("n_tasks", "n_matrices", "width"), [(5, 1, 300), (5, 1, 20), (3, 3, 70)])
def test_a_product_in_strips_fills_a_slice(n_tasks, n_matrices, width):
    rng, whole = np.random.default_rng(0), np.zeros((n_tasks, 2 * width))
    values, matrices = rng.normal(size=(n_tasks, 400)), rng.normal(size=(n_matrices, 400, width))
    _product(values, matrices, whole[:, 3 : 3 + width])
    assert whole[:, 3 : 3 + width] == pytest.approx((values[:, None] @ matrices)[:, 0])
