from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polytask.metrics._formulas import METRICS
from polytask.metrics._outcome import from_arrays
from polytask.metrics._truth import Ranking
from polytask.model_selection._thresholds import best_thresholds


@pytest.mark.parametrize("name", ["f1_macro", "f1_micro"])
@given(seed=st.integers(0, 10**6))
def test_no_other_thresholds_are_better(name, seed):
    rng, metric = np.random.default_rng(seed), METRICS[name]
    y, scores = rng.random((12, 3)) < [0.1, 0.3, 0.6], rng.integers(4, size=(12, 3)).astype(float)
    y[:2] = [[True], [False]]
    truth = from_arrays(y, scores, "scores", None, rng.uniform(0.5, 2, 12), None).truth
    ranking = Ranking.of(truth.task, scores.ravel())
    found = best_thresholds(truth, ranking, np.ones(36, dtype=bool), metric.pools)
    best = max(metric.overall(truth, scores - cut) for cut in product(np.arange(-0.5, 4), repeat=3))
    assert metric.overall(truth, scores - found) == pytest.approx(best)


def test_unused_entries_have_no_say():
    truth = from_arrays([0, 1, 1, 0], [0, 0, 0, 0], "scores", None, None, None).truth
    ranking = Ranking.of(truth.task, np.array([0.0, 4.0, 1.0, 9.0]))
    assert best_thresholds(truth, ranking, np.arange(4) < 2, False) == [2.0]
