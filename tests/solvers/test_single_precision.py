"""Large sparse fits iterate in single precision, and are still proven in double."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from support.cases import make_case
from support.judge import LOSSES, mean_loss
from support.subspace import penalty_by_bisection

from polytask import CASOClassifier, CASORegressor
from polytask._penalized import row_loss, splitting

CASO = {"alpha": 0.2, "beta": 0.02, "n_components": 2}


@pytest.fixture
def precisions(monkeypatch):
    """Of each step. Small problems count as large."""
    seen, delta = [], row_loss._DualAscent.prox_move
    monkeypatch.setattr(row_loss, "_LEAST_FOR_SINGLE", 0)
    monkeypatch.setattr(
        row_loss._DualAscent,
        "prox_move",
        lambda s, c, step: seen.append(c.itemsize) or delta(s, c, step),
    )
    return seen


def sparse_case(layout, loss):
    case = make_case(layout, awkward=True, classify=loss != "squared", d=70, n_tasks=10)
    case.X = sparse.csr_array(case.X)
    return case


@pytest.mark.parametrize("layout", ["wide", "long"])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_proof_has_all_digits(loss, layout, precisions):
    case, model = sparse_case(layout, loss), CASOClassifier(loss=loss, warm_start=True, **CASO)
    case.y = np.sign(case.y)
    for task in case.tasks:
        task.y = np.sign(task.y)
    case.fit(model)
    assert precisions[0] == 4
    assert model.converged_
    assert model.coef_.dtype == np.float64
    objective = mean_loss(case, loss, model.coef_, model.intercept_).value
    objective += penalty_by_bisection(model.coef_, *CASO.values())
    assert model.objective_ == pytest.approx(objective, rel=1e-11)
    bound = model.objective_ - model.dual_gap_
    assert case.fit(model, tol=1e-10).converged_  # From the state in single precision.
    assert precisions[-1] == 8
    assert bound <= model.objective_ <= objective


def test_a_long_fit_goes_on_in_double(precisions, monkeypatch):
    monkeypatch.setattr(splitting, "_SINGLE_ITERATIONS", 3)
    assert sparse_case("wide", "hinge").fit(CASOClassifier(**CASO)).converged_
    assert precisions[:5] == [4, 4, 4, 8, 8]


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e25, 1), (1e-25, 1), (1, 1e25), (1, 1e-25)])
def test_units_beyond_its_range_change_nothing(x_unit, y_unit, precisions):
    case = sparse_case("wide", "squared")
    model = case.fit(CASORegressor())
    scaled = clone(model).fit(case.X * x_unit, case.y * y_unit, case.weight)
    assert scaled.objective_ == pytest.approx(model.objective_ * y_unit**2, rel=1e-4, abs=0)
