"""The shares, the quantiles and the tasks' curves, each against a direct computation."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from scipy import stats

from polytask._estimators.ensemble.blend import Blender, _on_simplex
from polytask._estimators.ensemble.intervals import ErrorQuantiles
from polytask._estimators.ensemble.rows import Examples, Inputs, knots
from polytask._estimators.ensemble.task_curves import _CurveFit, curved_features, fit_task_curves


def examples_of(y, X=None, tasks=None, linear=0.0, loss="squared"):
    zeros, folds = np.zeros((len(y), 1)), np.arange(len(y)) % 5
    inputs = Inputs(X, [tasks], zeros + linear, zeros, zeros)
    return Examples(inputs, y[:, None], zeros + 1, folds, loss, False, None, None, 0)


@pytest.mark.parametrize("seed", range(5))
def test_the_shares_have_the_least_error_on_the_simplex(seed):
    rng = np.random.default_rng(seed)
    errors = rng.normal(size=(30, 1)) + rng.normal(size=(30, 5)) * rng.exponential(size=5)
    errors[:, 4] = errors[:, 0]
    w, found = cp.Variable(5, nonneg=True), _on_simplex(errors.T @ errors)
    least = cp.Problem(cp.Minimize(cp.sum_squares(errors @ w)), [cp.sum(w) == 1]).solve()
    assert found.min() >= 0
    assert found.sum() == pytest.approx(1)
    assert ((errors @ found) ** 2).sum() == pytest.approx(least, rel=1e-6)


def test_a_fold_has_no_say_in_its_own_blend():
    rng = np.random.default_rng(0)
    means, y = {name: rng.random((200, 1)) for name in "abc"}, 1.0 * (rng.random(200) < 0.5)
    examples = [
        examples_of(own, loss="logistic") for own in (y, np.where(np.arange(200) % 5, y, 1 - y))
    ]
    one, other = (Blender(own, means).unflattered() for own in examples)
    assert one[::5] == pytest.approx(other[::5])
    assert one[1::5] != pytest.approx(other[1::5])


def test_a_few_heavy_rows_do_not_spoil_calibrated_probabilities():
    rng = np.random.default_rng(0)
    chances, weight = rng.uniform(0.1, 0.9, (300, 1)), np.ones((300, 1))
    weight[:3] = 1e4
    examples = examples_of(1.0 * (rng.random(300) < chances[:, 0]), loss="logistic")
    blend = Blender(replace(examples, weight=weight / weight.mean()), {"a": chances}).fit()
    assert blend.calibration[:, 0] == pytest.approx([1, 0], abs=0.1)


@pytest.mark.parametrize("n", [12, 40, 2000])
@pytest.mark.parametrize("law", [stats.norm(), stats.t(5), stats.gamma(4, -4)])
def test_quantiles_cover_new_errors(n, law):
    rng = np.random.default_rng(0)
    ends = [ErrorQuantiles.learn(law.rvs((n, 1), rng)).ends(0.9)[0] for _ in range(150)]
    # Few errors tell nothing of the tails, which are then taken to be heavy.
    assert 0.88 < np.diff(law.cdf(ends)).mean() < (0.91 if n > 100 else 0.93)


def test_no_quantile_or_knot_is_an_extreme_row():
    values = np.random.default_rng(0).normal(size=(60, 1))
    values[:3] = [[50.0], [60.0], [-70.0]]
    found = ErrorQuantiles.learn(values)
    assert np.abs(found.quantiles * found.scales).max() < 3
    assert not np.isin(knots(values, 9), values).any()
    assert not knots(np.r_[np.zeros(58), 3.0, 7.0], 9).any()


def test_task_curves_are_a_gaussian_process_on_the_other_folds():
    rng = np.random.default_rng(0)
    tasks, X, y = rng.integers(4, size=80), rng.random((80, 1)), rng.normal(size=80)
    fit, at = _CurveFit(examples_of(y, X, tasks, linear=0.3), 0), np.linspace(0.1, 0.9, 5)
    hats = np.column_stack([np.interp(X[:, 0], at, own) for own in np.eye(5)])
    walk, centring = np.minimum.outer(range(5), range(5)), np.eye(5) - 1 / 5
    walk = centring @ walk @ centring
    prior = 1.5 * 0.3**2 + 2.0 * fit.noise * walk / walk.diagonal().mean()
    kernel, train = hats @ prior @ hats.T * (tasks[:, None] == tasks), np.arange(80) % 5 != 2
    noisy = kernel[train][:, train] + fit.noise * np.eye(train.sum())
    expected = kernel[~train][:, train] @ np.linalg.solve(noisy, y[train])
    assert fit.solve(0, at, 2.0)[1][~train] == pytest.approx(expected)
    whole = kernel + fit.noise * np.eye(80)
    evidence = y @ y / fit.noise - y @ np.linalg.solve(whole, y)
    evidence -= np.linalg.slogdet(whole / fit.noise)[1]
    assert fit.evidence(0, at, 2.0)[-1] == pytest.approx(evidence)


def test_the_best_of_many_features_gives_no_skill_on_noise():
    correlations = []
    for rng in map(np.random.default_rng, range(12)):
        tasks, X, y = rng.integers(8, size=120), rng.random((120, 40)), rng.normal(size=120)
        examples = replace(examples_of(y, X, tasks), scale=np.ones(40))
        held_out = fit_task_curves(examples, curved_features(examples)).held_out
        correlations.append(np.corrcoef(y, held_out[:, 0])[0, 1])
    assert np.mean(correlations) < 0.08
