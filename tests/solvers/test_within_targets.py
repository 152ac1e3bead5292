"""With a task column and several targets, what sites have in common holds within each target."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from support.cases import Case, Task
from support.judge import (
    agreement_matrix,
    assert_certified,
    mean_loss,
    minimum,
    variables,
    weighted_loss,
)
from support.penalties import EXAMPLES, penalty_value
from support.subspace import penalty_by_bisection, semidefinite_penalty

from polytask import (
    AGILERegressor,
    CASOClassifier,
    CASORegressor,
    IteM2Classifier,
    MultiTaskClassifier,
    MultiTaskRegressor,
)

SITES, TARGETS, FREE, PENALIZED = 4, 2, [1, 4], [0, 2, 3]
CASO = {"alpha": 0.2, "beta": 0.02, "n_components": 2}
PLAIN = {"pool_intercepts": False, "task_weight": "equal", "standardize": False}
# Each task's row of this picks its target.
OWN_TARGET = np.tile(np.eye(TARGETS), (SITES, 1))


def paired_case(classify=False, seed=0):
    """The targets have opposite effects, so that pooling across them would show."""
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(SITES), [12, 16, 20, 40])
    X = rng.normal(size=(len(site), 5))
    coef = rng.normal(size=5) * [[0.6], [-0.4]] + rng.normal(size=(SITES, TARGETS, 5)) / 3
    y = np.einsum("ij,ikj->ik", X, coef[site]) + rng.normal(size=(len(site), TARGETS))
    y = np.sign(y) if classify else y
    y[rng.random(y.shape) < 0.1] = np.nan
    tasks = [
        Task(X[site == s], own, np.ones(len(own))) for s in range(SITES) for own in y[site == s].T
    ]
    return Case(np.c_[site, X], y, None, tasks, {"fit_intercept": True, "task_column": 0})


def with_covariates(penalized):
    free = OWN_TARGET @ cp.Variable((TARGETS, len(FREE)))
    return penalized @ np.eye(5)[PENALIZED] + free @ np.eye(5)[FREE]


@pytest.fixture(params=["squared", "squared on rows", "logistic"])
def loss(request, monkeypatch):
    monkeypatch.setattr("polytask._data.problem.RowProblem.is_tall", "rows" not in request.param)
    return request.param.split()[0]


@pytest.mark.parametrize("name", ["l21", "mean", "graph", "fused"])
def test_penalties_and_covariates(name, loss):
    case, penalty = paired_case(loss != "squared"), EXAMPLES[name]
    kind = MultiTaskRegressor if loss == "squared" else MultiTaskClassifier

    def cost(U):
        if name == "l21":
            return penalty_value(penalty, U)
        own = clone(penalty).set_params(**({"gamma": 0} if name == "fused" else {}))
        total = sum(penalty_value(own, U[k::TARGETS]) for k in range(TARGETS))
        return total + getattr(penalty, "gamma", 0) * cp.sum(cp.norm(U, axis=0))

    def recompute(model):
        total = mean_loss(case, loss, model.coef_, model.intercept_)
        return (total + cost(model.coef_[:, PENALIZED])).value

    U = cp.Variable((len(case.tasks), 3))
    best = minimum(mean_loss(case, loss, with_covariates(U), variables(case)[1]) + cost(U))
    model = kind(penalty=penalty, loss=loss, covariates=[2, 5], **PLAIN)
    assert_certified(case, model, best, recompute)


def test_the_shared_mean(loss):
    case, means = paired_case(loss != "squared"), OWN_TARGET.T / SITES
    kind = CASORegressor if loss == "squared" else CASOClassifier

    def recompute(model):
        U = model.coef_[:, PENALIZED]
        cost = penalty_by_bisection(U - OWN_TARGET @ means @ U, *CASO.values())
        cost += CASO["beta"] * np.sum((means @ U) ** 2)
        return mean_loss(case, loss, model.coef_, model.intercept_).value + cost

    U = cp.Variable((len(case.tasks), 3))
    cost, constraints = semidefinite_penalty(U - OWN_TARGET @ means @ U, *CASO.values())
    cost += CASO["beta"] * cp.sum_squares(means @ U)
    total = mean_loss(case, loss, with_covariates(U), variables(case)[1]) + cost
    model = kind(loss=loss, shared_mean=True, covariates=[2, 5], **CASO, **PLAIN)
    assert_certified(case, model, minimum(total, constraints), recompute)


@pytest.mark.parametrize("form", ["moments", "rows", "iterative"])
def test_agile_s_covariates(form, monkeypatch):
    agile = "polytask._penalized.agile"
    monkeypatch.setattr(f"{agile}.data._prefers_moments", lambda *_: form == "moments")
    monkeypatch.setattr(f"{agile}.splitting._fits_directly", lambda *_: form != "iterative")
    case, masks = paired_case(), np.array([[1.0, 1, 0], [0, 0, 1]])
    case.X = sparse.csr_array(case.X) if form == "iterative" else case.X

    def objective(W, H, coef, intercept):
        total = weighted_loss("squared", [task.labeled for task in case.tasks], coef, intercept)
        total += 2.0 * cp.sum(cp.norm(W, axis=0))
        for t, task in enumerate(case.tasks):
            R = np.linalg.qr(agreement_matrix(task, "all", True)[:, PENALIZED], mode="r")
            total += 0.2 * cp.normNuc(cp.multiply(masks, W[t : t + 1]) @ R.T)
        return total + 1.5 * cp.sum(cp.norm(H[:, :2], axis=1) + cp.abs(H[:, 2]))

    def recompute(model):
        W, H = (2 * part[:, PENALIZED] for part in (model.shared_coef_, model.outlier_coef_))
        return objective(W, H, model.coef_, model.intercept_).value

    W, H = cp.Variable((len(case.tasks), 3)), cp.Variable((len(case.tasks), 3))
    best = minimum(objective(W, H, with_covariates((W + H) / 2), variables(case)[1]))
    model = AGILERegressor(alpha=2.0, beta=0.2, gamma=1.5, views=[3, 2], covariates=[2, 5])
    assert_certified(case, model.set_params(pool_intercepts=False), best, recompute)


@pytest.mark.filterwarnings("ignore:.*one class")
@pytest.mark.parametrize("name", ["mean", "graph", "fused"])
def test_a_pair_of_one_class_drops_out_of_its_own_target_alone(name):
    case = paired_case(classify=True)
    case.y[case.X[:, 0] == 0, 0] = 1
    penalty = clone(EXAMPLES[name]).set_params(**({"gamma": 0} if name == "fused" else {}))
    model = MultiTaskClassifier(penalty=penalty, task_column=0, tol=1e-10, **PLAIN)
    alone = [clone(model).fit(case.X, y).coef_ for y in case.y.T]
    assert model.fit(case.X, case.y).coef_ == pytest.approx(
        np.stack(alone, axis=1).reshape(-1, 5), abs=1e-3
    )


@pytest.mark.filterwarnings("ignore:.*no label")
@pytest.mark.parametrize("name", ["mean", "graph"])
def test_a_pair_without_labels_leaves_the_other_target_as_it_is(name):
    case = paired_case()
    model = MultiTaskRegressor(penalty=EXAMPLES[name], covariates=[2], task_column=0, **PLAIN)
    alone = clone(model.set_params(tol=1e-12)).fit(case.X, case.y[:, 1]).coef_
    case.y[case.X[:, 0] == 1, 0] = np.nan
    assert model.fit(case.X, case.y).coef_[1::TARGETS] == pytest.approx(alone, abs=1e-4)


def test_item2_couples_the_sites_of_one_target():
    case = paired_case(classify=True)
    model = IteM2Classifier(coupling=0.5, label_weight=1.0, task_column=0, tol=1e-12)
    alone = sum(clone(model).fit(case.X, y).objective_ for y in case.y.T)
    assert model.fit(case.X, case.y).objective_ == pytest.approx(alone)
