"""The deviance against a plain dense computation, and its gradient against finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from support.hierarchical import LOSSES, draw, joint_rows, newton

from polytask._latent import covariance as forms
from polytask._latent import roots
from polytask._latent.criterion import Criterion, MeanPrior
from polytask._latent.families import FAMILIES
from polytask._latent.laplace import Laplace
from polytask._latent.likelihood import Restricted
from polytask._latent.prior import Prior


def problem(rng, loss, sizes, p, k):
    tasks, starts = np.repeat(np.arange(len(sizes)), sizes), np.append(0, np.cumsum(sizes))
    Z = np.c_[np.ones(len(tasks)), rng.normal(size=(len(tasks), p - 1))]
    Z[:, -1] = Z[starts[tasks], -1]  # A feature of the tasks.
    y = draw(rng, rng.normal(size=len(sizes))[tasks] + Z[:, -1] / 2, loss).astype(float)
    y[:2] = 0, 1  # So that the flat intercept is finite.
    weights = rng.uniform(1, 2, len(y))
    if loss == "squared":
        rows = np.c_[Z, y] * np.sqrt(weights)[:, None]
        likelihood = Restricted(roots.from_rows(rows, starts, p, k), weights.sum(), weights @ y**2)
    else:
        coded = 2 * y - 1 if loss == "logistic" else y
        likelihood = Laplace(Z, starts, coded, weights, FAMILIES[loss].derivatives, tol=1e-14)
    return likelihood, joint_rows(Z, tasks, len(sizes), np.arange(k)), y, weights


@pytest.mark.parametrize("loss", LOSSES)
@given(
    sizes=st.lists(st.integers(1, 12), min_size=2, max_size=5),
    p=st.sampled_from([1, 2, 5, 40]),
    k=st.sampled_from([1, 2, 40]),
    is_full=st.booleans(),
    seed=st.integers(0, 99),
)
def test_the_deviance_and_the_mode(loss, sizes, p, k, is_full, seed):
    rng, k = np.random.default_rng(seed), min(k, p)
    likelihood, A, y, weights = problem(rng, loss, sizes, p, k)
    root, flat = rng.normal(size=(k, 2 * k + 1)), np.arange(p) == 0
    between = root @ root.T / (2 * k + 1)
    between = between if is_full else np.diag(between.diagonal())
    shrinkage = rng.uniform(0.5, 5, p) * ~flat
    prior = Prior(between if is_full else between.diagonal(), shrinkage, flat)
    found = likelihood.evaluate(prior, np.zeros(p))

    precision = block_diag(np.diag(shrinkage), *[np.linalg.inv(between)] * len(sizes))
    coef, hessian, misfit = newton(A, y, weights, precision, loss)
    if loss == "squared":
        freedom = weights.sum() - 1
        assert found.noise_variance == pytest.approx(misfit / freedom, rel=1e-6)
        misfit = freedom * (1 + np.log(2 * np.pi * misfit / freedom))
    log_dets = np.linalg.slogdet(hessian)[1] - np.linalg.slogdet(precision[1:, 1:])[1]
    assert found.value == pytest.approx(misfit + log_dets, abs=1e-5)
    assert_allclose(np.append(found.mean, found.departures), coef, atol=1e-6)


def forms_of(k, n_tasks):
    groups = np.minimum(np.arange(k), 1)
    common = forms.GroupScales(
        groups, forms.HalfT(np.array([0, -1.0]), 3.0, 2), n_tasks, 5.0, [0, -1]
    )
    scales = forms.ColumnScales(common, 2.0, np.full(k, -1.0))
    return {
        "groups": common,
        "columns": scales,
        "correlated": forms.Correlated(scales, n_tasks, 2.0, np.zeros(k * (k + 1) // 2)),
        "factor": forms.CholeskyFactor(np.eye(k) / 2 + 0.1, np.tri(k, dtype=bool), n_tasks),
    }


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("p", [5, 70], ids=["tall", "wide"])
@pytest.mark.parametrize("name", ["groups", "columns", "correlated", "factor"])
def test_the_gradient(name, p, loss):
    rng, sizes = np.random.default_rng(0), [12, 1, 2, 7, 9]
    likelihood, form = problem(rng, loss, sizes, p, 3)[0], forms_of(3, len(sizes))[name]
    flat = np.arange(p) < 2
    mean_prior = MeanPrior(np.where(flat, -1, np.arange(p) % 2), np.zeros(p), flat, True, 2)
    objective, point = Criterion(likelihood, form, mean_prior), np.append(form.start, [-2, -1.0])
    if name == "factor" and loss != "squared":  # The flat coefficients are parameters too.
        prior = Prior(form.covariance(form.start), mean_prior.precision(point[-2:]), flat)
        objective = Criterion(likelihood, form, mean_prior, likelihood.evaluate(prior, np.zeros(p)))
        point = np.append(point, [0, 0])
    point = point + 0.3 * rng.normal(size=len(point))
    differences = [
        (objective.evaluate(point + step).objective - objective.evaluate(point - step).objective)
        for step in 1e-4 * np.eye(len(point))
    ]
    assert_allclose(objective.evaluate(point).gradient, np.divide(differences, 2e-4), atol=1e-5)
