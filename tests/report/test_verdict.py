from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.comparisons import comparison_of

from polytask.report import verdict
from polytask.report._verdict import gain

BASE = np.array([0.70, 0.74, 0.68, 0.72, 0.71])
WOBBLE = np.array([-0.01, 0.01, 0.0, -0.01, 0.01])  # Its standard deviation is 0.01.


def test_the_interval_is_nadeau_and_bengios():
    comparison = comparison_of({"m": BASE + 0.05 + WOBBLE, "independent": BASE})
    found = gain(comparison, "set 0", "m", "independent")
    assert found.mean == pytest.approx(0.05)
    assert found.margin == pytest.approx(2.7764 * 0.01 * np.sqrt(1 / 5 + 20 / 80), rel=1e-4)
    assert "0.031 to 0.069" in verdict(comparison)


@pytest.mark.parametrize(
    ("lead", "metric", "start"),
    [
        (0.05 + WOBBLE, "auc", "Sharing helped."),
        (0.05 + WOBBLE, "mse", "Sharing did not help"),
        (-0.05 + WOBBLE, "mse", "Sharing helped."),
        (0.015 + WOBBLE, "auc", "There is no clear evidence"),  # The plain t test gives p = 0.03.
        ((0.05 + WOBBLE) / 1000, "auc", "Sharing made next to no difference"),
        (0, "auc", "Sharing made next to no difference"),
        (0.05, "accuracy", "These splits cannot tell"),
        (np.nan, "auc", "Sharing was not tested"),
    ],
)
def test_headlines(lead, metric, start):
    assert verdict(comparison_of({"m": BASE + lead, "independent": BASE}, metric)).startswith(start)


def test_choosing_the_best_of_many_widens_the_interval():
    scores = {"m": BASE + 0.02 + WOBBLE, "n": BASE, "o": BASE, "independent": BASE}
    assert verdict(comparison_of(scores), "m").startswith("Sharing helped.")
    assert verdict(comparison_of(scores)).startswith("There is no clear evidence")


@pytest.mark.parametrize(
    ("baseline", "words"),
    [
        ("pooled", "giving all tasks the same coefficients"),
        ("ignore_task", "ignoring the task"),
        ("constant", "predicting the same for every row"),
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
    assert "same coefficients" not in text


def test_another_librarys_lead_is_not_put_down_to_sharing():
    scores = {"m": BASE + WOBBLE, "forest": BASE + 0.1 + WOBBLE, "independent": BASE}
    comparison = replace(comparison_of(scores), model_types={"m": "Graph", "forest": None})
    assert verdict(comparison).startswith("There is no clear evidence")


def test_views_are_set_against_the_best_single_one():
    scores = {"m": BASE + 0.05 + WOBBLE, "independent": BASE - 0.1, "best_view": BASE}
    assert verdict(comparison_of(scores, n_tasks=1)).startswith("Combining the views helped.")
    text = verdict(comparison_of(scores | {"best_view": BASE + 0.1}))
    assert text.startswith("Combining the views did not help: using the best view alone did")
    text = verdict(comparison_of(scores | {"ignore_task": BASE}))
    assert "the gain may come from sharing between tasks" in text


@pytest.mark.parametrize(
    ("lead", "words"),
    [(0.05, "AGILE did better than"), (-0.05, "ViewRidge did better"), (0, "no clear difference")],
)
def test_agile_is_set_against_view_ridge(lead, words):
    comparison = comparison_of({"a": BASE + lead + WOBBLE, "v": BASE, "independent": BASE})
    assert words in verdict(replace(comparison, model_types={"a": "AGILE", "v": "ViewRidge"}), "v")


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


def test_with_few_training_rows_the_interval_is_narrower_and_still_holds():
    """Two equally good estimates of a mean, from 10 of 400 rows."""
    random, claims, margins = np.random.RandomState(0), 0, []
    for _ in range(60):
        copies, errors = random.normal(size=(2, 400)), []
        for _ in range(5):
            train, test = np.split(random.permutation(400), [10])
            errors.append((copies[:, test] - copies[:, train].mean(axis=1, keepdims=True)) ** 2)
        by_part = np.reshape(errors, (5, 2, 10, 39)).mean(axis=3)
        rows = [("set 0", "ab"[m], r, k, "mse", v) for (r, m, k), v in np.ndenumerate(by_part)]
        plain = comparison_of(dict(zip("ab", by_part.mean(axis=2).T, strict=True)), "mse")
        plain = replace(plain, fits=plain.fits.assign(n_train=10, n_test=390))
        parts = pd.DataFrame(
            rows, columns=["dataset", "model", "repeat", "part", "metric", "score"]
        )
        wide, found = (
            gain(c, "set 0", "a", "b") for c in (plain, replace(plain, part_scores=parts))
        )
        claims += found.finding in ("better", "worse")
        margins.append(found.margin / wide.margin)
    assert claims <= 7  # 5% of 60, plus 2.5 standard deviations.
    assert np.median(margins) < 0.3


def test_equally_good_models_seldom_get_a_verdict():
    """Two estimates of a mean, each from its own noisy copy of the rows, on overlapping splits."""
    random, claims = np.random.RandomState(0), 0
    for _ in range(200):
        copies, scores = random.normal(size=(2, 100)), []
        for _ in range(5):
            test, train = np.split(random.permutation(100), [20])
            errors = copies[:, test] - copies[:, train].mean(axis=1, keepdims=True)
            scores.append((errors**2).mean(axis=1))
        comparison = comparison_of(dict(zip("ab", np.transpose(scores), strict=True)), "mse")
        claims += gain(comparison, "set 0", "a", "b").finding in ("better", "worse")
    assert claims <= 18  # 5% of 200, plus 2.5 standard deviations.
