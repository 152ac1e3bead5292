"""Which solver a fit uses. That each is right is tested elsewhere."""

import numpy as np
import pytest
from support.cases import make_case
from support.multitask import judge

from polytask import MultiTaskRegressor, MultiTaskSearchCV
from polytask._penalized import choice, splitting, working_set
from polytask.penalties import L21, Graph


@pytest.fixture
def solvers(monkeypatch):
    """The names of those that ran, in order."""
    names = []

    def spy(name, minimize):
        return lambda *args: names.append(name) or minimize(*args)

    monkeypatch.setattr(working_set, "minimize", spy("sets", working_set.minimize))
    monkeypatch.setattr(splitting, "minimize", spy("splitting", splitting.minimize))
    return names


def sites(n_tasks, n, d, used):
    rng = np.random.default_rng(0)
    X = np.c_[np.arange(n_tasks * n) % n_tasks, rng.normal(size=(n_tasks * n, d))]
    return X, X[:, 1 : used + 1] @ rng.normal(size=used) + rng.normal(size=len(X))


def test_working_sets_hand_over_where_they_crawl(solvers):
    model = MultiTaskRegressor(task_column=0, warm_start=True)
    assert model.fit(*sites(100, 3, 80, 80)).converged_
    assert model.set_params(penalty__alpha=model.alpha_ / 2).fit(*sites(100, 3, 80, 80)).converged_
    assert solvers == ["sets", "splitting", "splitting"]


def test_a_sparse_model_needs_no_gram_matrix(solvers, monkeypatch):
    monkeypatch.delattr("polytask._data.rows.moments_of")
    model = MultiTaskRegressor(task_column=0, pool_intercepts=False)
    assert model.fit(*sites(20, 100, 150, 5)).converged_
    assert solvers == ["sets"]


@pytest.mark.parametrize("tall", [False, True], ids=["rows", "Gram"])
def test_after_a_handover_the_fit_matches_cvxpy(tall, solvers, monkeypatch):
    monkeypatch.setattr("polytask._data.problem.RowProblem.is_tall", tall)
    monkeypatch.setattr(choice, "_eigenbasis_cost", lambda rows: 1e9)
    monkeypatch.setattr(choice, "_budget", lambda *_: 1.0)
    judge(make_case("long", awkward=True, d=70), MultiTaskRegressor(penalty=L21(alpha=0.3)))
    assert solvers[:2] == ["sets", "splitting"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("penalty", [L21(), Graph()])
@pytest.mark.parametrize("target", ["noise", "exact", "constant in each task"])
def test_a_search_proves_every_fit_on_degenerate_targets(target, penalty):
    X, y = sites(6, 12, 4, 0)
    y = {"noise": y, "exact": X[:, 1] + 3}.get(target, 0.1 * X[:, 0])
    search = MultiTaskSearchCV(MultiTaskRegressor(penalty=penalty, task_column=0), cv=3).fit(X, y)
    assert search.best_estimator_.converged_
