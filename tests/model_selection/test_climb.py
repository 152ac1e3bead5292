"""The way of a default search through its grid, on scores that are given for each candidate."""

import numpy as np
import pytest
from support.cases import make_case

from polytask import CoMVLRegressor, MultiTaskSearchCV

GRID = {"gamma": (10.0, 1.0, 0.1, 0.01), "beta": (1e3, 100.0, 10.0, 1.0, 0.3, 0.1, 0.03, 0.01)}
SHAPE = (4, 8)  # The search starts with the first four candidates of the second row.


@pytest.fixture
def climb(monkeypatch):
    monkeypatch.setattr(CoMVLRegressor, "_GRID", GRID)
    case = make_case()
    same_rows = [(np.arange(len(case.y)),) * 2]

    def search(**options):
        model = CoMVLRegressor(views=[3, 3], tol=1e-2, standardize=False)
        return MultiTaskSearchCV(model, cv=same_rows, **options).fit(case.X, case.y)

    every = search(screening=False).cv_results_
    strengths = np.c_[every["param_gamma"], every["param_beta"]].reshape(*SHAPE, 2)

    def on(scores):
        def look_up(model, X, y):
            return scores[np.isclose(strengths / [model.gamma_, model.beta_], 1).all(axis=2)].item()

        found = search(scoring=look_up)
        return found.best_score_, len(found.cv_results_["params"])

    return on


def table(text):
    return np.array([list(row) for row in text.split()], dtype=float)


@pytest.mark.parametrize(
    "scores",
    [
        pytest.param("00000000 00000000 00000000 00000009", id="flat"),
        pytest.param("00000000 09050000 00000000 00000000", id="bump in the middle"),
        pytest.param("01233333 12355559 01233333 00122222", id="plateau"),
        pytest.param("96210000 47520000 13100000 00000000", id="diagonal ridge"),
    ],
)
def test_it_reaches_the_best_candidate(climb, scores):
    assert climb(table(scores))[0] == 9


def test_one_clear_peak_needs_few_candidates(climb):
    rows, columns = np.indices(SHAPE)
    best, tried = climb(-np.hypot(rows - 1.1, columns - 3.3))
    assert best == -np.hypot(1 - 1.1, 3 - 3.3)
    assert tried <= 11


def test_a_wide_plateau_is_not_searched_to_its_end(climb):
    best, tried = climb(table("05555555 05555555 05555555 05555555"))
    assert best == 5
    assert 16 < tried < 28
