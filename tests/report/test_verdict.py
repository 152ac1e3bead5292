from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.comparisons import comparison_of

from polytask.report import verdict
from polytask.report._gains import Scores

BASE = np.array([0.70, 0.74, 0.68, 0.72, 0.71])
WOBBLE = np.array([-0.01, 0.01, 0.0, -0.01, 0.01])  # Its standard deviation is 0.01.


def test_without_a_jackknife_the_interval_is_nadeau_and_bengios():
    comparison = comparison_of({"m": BASE + 0.05 + WOBBLE, "independent": BASE})
    found = Scores(comparison, "set 0").gain("m", "independent")
    assert found.mean == pytest.approx(0.05)
    assert found.margin == pytest.approx(2.1318 * 0.01 * np.sqrt(1 / 5 + 20 / 80), rel=1e-4)
    assert "(90% interval: 0.036 to 0.064)" in verdict(comparison)


@pytest.mark.parametrize(
    ("lead", "metric", "start"),
    [
        (0.05 + WOBBLE, "auc", "Sharing helped."),
        (0.05 + WOBBLE, "mse", "Sharing did not help"),
        (-0.05 + WOBBLE, "mse", "Sharing helped."),
        (0.013 + WOBBLE, "auc", "There is no clear evidence"),  # The plain t test gives p = 0.04.
        ((0.05 + WOBBLE) / 1000, "auc", "Sharing made next to no difference"),
        (0, "auc", "Sharing made next to no difference"),
        (0.05, "accuracy", "These splits cannot tell"),
        (np.nan, "auc", "Sharing was not tested"),
    ],
)
def test_headlines(lead, metric, start):
    assert verdict(comparison_of({"m": BASE + lead, "independent": BASE}, metric)).startswith(start)


def test_choosing_the_best_of_many_widens_the_interval():
    scores = {"m": BASE + 0.016 + WOBBLE, "n": BASE, "o": BASE, "independent": BASE}
    assert verdict(comparison_of(scores), "m").startswith("Sharing helped.")
    assert verdict(comparison_of(scores)).startswith("There is no clear evidence")


@pytest.mark.parametrize(
    ("baseline", "words"),
    [
        ("pooled", "giving all tasks the same effects"),
        ("ignore_task", "ignoring the task"),
        ("constant", "predicting the overall mean or rate"),
    ],
)
def test_sharing_must_beat_every_baseline_or_one_is_named(baseline, words):
    scores = {"m": BASE + 0.05 + WOBBLE, "independent": BASE}
    text = verdict(comparison_of(scores | {baseline: BASE + 0.1}))
    assert text.startswith(f"Sharing did not help: {words} did better.")
    assert f"Use the baseline {baseline!r}" in text
    text = verdict(comparison_of(scores | {baseline: BASE + 0.045}))
    assert text.startswith("There is no clear evidence that sharing helped.")
    assert repr(baseline) in text
    assert verdict(comparison_of(scores | {baseline: BASE + 0.01})).startswith("Sharing helped.")


def test_a_meaningless_baseline_has_no_say():
    comparison = comparison_of({"m": BASE + 0.05 + WOBBLE, "independent": BASE, "pooled": BASE + 1})
    text = verdict(replace(comparison, meaningless=frozenset({("set 0", "pooled")})))
    assert text.startswith("Sharing helped.")
    assert "same effects" not in text


def test_another_librarys_lead_is_not_put_down_to_sharing():
    scores = {"m": BASE + WOBBLE, "forest": BASE + 0.1 + WOBBLE, "independent": BASE}
    comparison = replace(comparison_of(scores), model_types={"m": "Graph", "forest": None})
    assert verdict(comparison).startswith("There is no clear evidence")


def test_views_are_set_against_the_best_single_one():
    scores = {"m": BASE + 0.05 + WOBBLE, "independent": BASE - 0.1, "best_view": BASE}
    assert verdict(comparison_of(scores, n_tasks=1)).startswith("Combining the views helped.")
    text = verdict(comparison_of(scores | {"best_view": BASE + 0.1}))
    assert text.startswith("Combining the views did not help: using the best view alone did")
    assert text.endswith("Use the baseline 'best_view', which is simpler.")
    assert "sharing" not in text.lower()  # It would report the same shortfall again.
    text = verdict(comparison_of(scores | {"ignore_task": BASE}))
    assert "the gain may come from sharing between tasks" in text


def test_no_claim_without_the_means_to_test_it():
    better = BASE + 0.05 + WOBBLE
    for comparison in (
        comparison_of({"m": better}),
        comparison_of({"elastic_net": better, "independent": BASE}),
        comparison_of({"m": better, "independent": BASE}, n_tasks=1),
    ):
        assert verdict(comparison).startswith("Sharing was not tested")
    assert "cannot tell" in verdict(comparison_of({"m": [0.9], "independent": [0.5]}))
    short = comparison_of({"m": better, "independent": BASE}, converged=False)
    assert "stopped short" in verdict(short)


def mean_estimates(random, n_train, n_test, extra_noise=0.0):
    """The gain of "a" over "b": two estimates of a mean, each from its own copy of the rows."""
    copies, errors = random.normal(size=(2, n_train + n_test)) * [[1], [1 + extra_noise]], []
    for _ in range(5):
        train, test = np.split(random.permutation(n_train + n_test), [n_train])
        errors.append((copies[:, test] - copies[:, train].mean(axis=1, keepdims=True)) ** 2)
    by_part = np.reshape(errors, (5, 2, 10, -1)).mean(axis=3)
    without = (by_part.sum(axis=2, keepdims=True) - by_part) / 9
    rows = [("set 0", "ab"[m], r, k, "mse", v) for (r, m, k), v in np.ndenumerate(without)]
    table = pd.DataFrame(rows, columns=["dataset", "model", "repeat", "part", "metric", "score"])
    plain = comparison_of(dict(zip("ab", by_part.mean(axis=2).T, strict=True)), "mse", n_tasks=1)
    fits = plain.fits.assign(n_train=n_train, n_test=n_test)
    return Scores(replace(plain, fits=fits, jackknife_scores=table)).gain("a", "b")


@pytest.mark.parametrize(("n_train", "n_test"), [(320, 80), (10, 390)])
def test_the_interval_holds_the_true_gain_and_is_not_too_wide(n_train, n_test):
    random = np.random.RandomState(0)
    found = [mean_estimates(random, n_train, n_test, extra_noise=0.2) for _ in range(60)]
    errors = np.array([own.mean for own in found]) - (1.2**2 - 1) * (1 + 1 / n_train)
    margins = np.array([own.margin for own in found])
    assert (abs(errors) > margins).sum() <= 11  # 10% of 60, plus 2 standard deviations.
    assert np.median(margins) < 2.2 * errors.std()  # With the variance known, it is 1.64 times.
