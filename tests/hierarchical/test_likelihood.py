"""The deviance against a plain dense computation, and its gradient against finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import block_diag
from support.hierarchical import LOSSES, draw, joint_rows, newton

from polytask._latent import covariance as forms
from polytask._latent import roots
from polytask._latent.criterion import Criterion, MeanPrior, Variances
from polytask._latent.families import FAMILIES, NegativeBinomial, Poisson
from polytask._latent.laplace import Laplace
from polytask._latent.likelihood import Restricted
from polytask._latent.model import model_matrix
from polytask._latent.prior import Prior, Term


def problem(rng, loss, sizes, p, k, terms=(), n_chunks=1):
    """`terms` gives the columns and the number of levels of further groupings."""
    tasks, starts = np.repeat(np.arange(len(sizes)), sizes), np.append(0, np.cumsum(sizes))
    Z = np.c_[np.ones(len(tasks)), rng.normal(size=(len(tasks), p - 1))]
    Z[:, -1] = Z[starts[tasks], -1]  # A feature of the tasks.
    y = draw(rng, rng.normal(size=len(sizes))[tasks] + Z[:, -1] / 2, loss).astype(float)
    y[:2] = 0, 1  # So that the flat intercept is finite.
    weights = rng.uniform(1, 2, len(y))
    levels = [tasks, *(rng.integers(count, size=len(y)) for _, count in terms)]

    def matrix(at):
        return model_matrix(Z[at], [own[at] for own in levels], len(sizes), terms)

    if loss == "squared":
        parts = np.array_split(np.arange(len(y)), n_chunks if len(y) > n_chunks * p + 2 else 1)
        chunks = [matrix(at).weighted(weights[at], y[at, None]) for at in parts]
        likelihood = Restricted(roots.from_rows(chunks, p, k), weights.sum(), weights @ y**2)
    else:
        coded = 2 * y - 1 if loss == "logistic" else y
        likelihood = Laplace(matrix(slice(None)), coded, weights, 0 * y, tol=1e-14)
    every = zip([*levels[1:], tasks], [*terms, (np.arange(k), len(sizes))], strict=True)
    effects = [joint_rows(Z, own, count, columns)[:, p:] for own, (columns, count) in every]
    return likelihood, np.hstack([Z, *effects]), y, weights


def any_covariance(rng, k, is_full):
    root = rng.normal(size=(k, 2 * k + 1))
    covariance = root @ root.T / (2 * k + 1)
    return covariance if is_full else covariance.diagonal()


@pytest.mark.parametrize("loss", LOSSES)
@given(
    sizes=st.lists(st.integers(1, 12), min_size=2, max_size=5),
    p=st.sampled_from([1, 2, 5, 40]),
    k=st.sampled_from([1, 2, 40]),
    n_further=st.integers(0, 2),
    n_chunks=st.integers(1, 3),
    is_full=st.booleans(),
    seed=st.integers(0, 99),
)
def test_the_deviance_and_the_mode(loss, sizes, p, k, n_further, n_chunks, is_full, seed):
    rng, k = np.random.default_rng(seed), min(k, p)
    further = [(np.unique([0, p - 1]), 3), (np.arange(1), 7)][:n_further]
    likelihood, A, y, weights = problem(rng, loss, sizes, p, k, further, n_chunks)
    terms = tuple(
        Term(own, count, any_covariance(rng, len(own), is_full)) for own, count in further
    )
    flat = np.arange(p) == 0
    prior = Prior(any_covariance(rng, k, is_full), rng.uniform(0.5, 5, p) * ~flat, flat, terms)
    found = likelihood.evaluate(prior, np.zeros(p), FAMILIES[loss])

    blocks = [t.covariance for t in terms for _ in range(t.n_levels)] + [prior.covariance] * len(
        sizes
    )
    inverses = (np.linalg.inv(own if is_full else np.diag(own)) for own in blocks)
    precision = block_diag(np.diag(prior.precision), *inverses)
    coef, hessian, misfit = newton(A, y, weights, precision, loss)
    if loss == "squared":
        freedom = weights.sum() - 1
        assert found.noise_variance == pytest.approx(misfit / freedom, rel=1e-6)
        misfit = freedom * (1 + np.log(2 * np.pi * misfit / freedom))
    log_dets = np.linalg.slogdet(hessian)[1] - np.linalg.slogdet(precision[1:, 1:])[1]
    assert found.value == pytest.approx(misfit + log_dets, abs=1e-5)
    assert_allclose(np.append(found.shared, found.departures), coef, atol=1e-6)


def forms_of(k, n_tasks):
    groups = np.minimum(np.arange(k), 1)
    common = forms.GroupScales(
        groups, forms.HalfT(np.array([0, -1.0]), 3.0, 2), n_tasks, 5.0, [0, -1]
    )
    scales, lower = forms.ColumnScales(common, 2.0, np.full(k, -1.0)), np.tri(k, dtype=bool)
    return {
        "groups": common,
        "columns": scales,
        "correlated": forms.Correlated(scales, n_tasks, 2.0, np.zeros(k * (k + 1) // 2)),
        "factor": forms.CholeskyFactor(np.eye(k) / 2 + 0.1, lower, n_tasks, np.eye(k)[lower]),
    }


@pytest.mark.parametrize("family", [*FAMILIES.values(), NegativeBinomial(2.0)], ids=type)
@pytest.mark.parametrize("p", [5, 70], ids=["tall", "wide"])
@pytest.mark.parametrize("n_further", [0, 2])
@pytest.mark.parametrize("name", ["groups", "columns", "correlated", "factor"])
def test_the_gradient(name, n_further, p, family):
    rng, sizes = np.random.default_rng(0), [12, 1, 2, 7, 9]
    further = [(np.array([0, 3]), 4), (np.array([0, 1]), 3)][:n_further]
    likelihood, flat = problem(rng, family.loss, sizes, p, 3, further)[0], np.arange(p) < 2
    mean_prior = MeanPrior(np.where(flat, -1, np.arange(p) % 2), np.zeros(p), flat, 31, True, 2)
    own = forms_of(3, len(sizes))[name], *(forms_of(2, count)[name] for _, count in further)
    given = likelihood, Variances(own, np.array([-2, -1.0]), family), mean_prior, further
    criterion = Criterion(*given)
    if name == "factor" and not family.has_scale:  # The flat coefficients are parameters too.
        criterion.evaluate(criterion.start)
        criterion = Criterion(*given, anchor=criterion._last[1])
    point = criterion.start + 0.3 * rng.normal(size=len(criterion.start))
    differences = [
        (criterion.evaluate(point + step).objective - criterion.evaluate(point - step).objective)
        for step in 1e-4 * np.eye(len(point))
    ]
    assert_allclose(criterion.evaluate(point).gradient, np.divide(differences, 2e-4), atol=1e-5)


@pytest.mark.parametrize("size", [0.3, 4, 1e5])
def test_the_negative_binomial_is_measured_from_a_perfect_poisson_fit(size):
    y, scores = np.array([0, 1, 3, 40.0]), np.array([0.5, -1, 1, 3])
    density = stats.nbinom.logpmf(y, size, size / (size + np.exp(scores)))
    loss = NegativeBinomial(size).derivatives(scores, y).loss
    assert_allclose(loss, stats.poisson.logpmf(y, y) - density, atol=1e-8)


@pytest.mark.parametrize("size", [0.5, 8, np.inf])
@pytest.mark.parametrize("share", [0.025, 0.5, 0.95])
def test_quantiles_of_counts(share, size):
    mean, deviation = np.array([[-3, 0, 1, 1, 3, 6], [1, 0.01, 0.3, 1.5, 0.1, 0.5]])
    rates = np.exp(mean + deviation * stats.norm.ppf((np.arange(20_000)[:, None] + 0.5) / 20_000))
    family, law = Poisson(), stats.poisson(rates)
    if size < np.inf:
        family, law = NegativeBinomial(size), stats.nbinom(size, size / (size + rates))
    counts = family.quantile(mean, deviation, share)
    assert (law.cdf(counts).mean(axis=0) > share - 1e-4).all()
    assert (law.cdf(counts - 1).mean(axis=0) < share + 1e-4).all()
