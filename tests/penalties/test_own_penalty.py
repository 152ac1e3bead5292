"""The penalty that the manual writes against public names, and faulty ones like it."""

import re
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from support.cases import make_case
from support.judge import LOSSES, assert_certified, mean_loss, minimum, variables

import polytask
from polytask import MultiTaskClassifier, MultiTaskRegressor, MultiTaskSearchCV
from polytask.penalties import L21

PAGE = (Path(__file__).parents[2] / "docs" / "penalties.md").read_text(encoding="utf-8")
[SOURCE] = [code for code in re.findall(r"```python\n(.*?)```", PAGE, re.S) if "(Penalty)" in code]
namespace = {"__name__": __name__}
exec(SOURCE, namespace)
CostlyFeatures = namespace["CostlyFeatures"]
COSTS = np.linspace(0.5, 3, 6)


def test_it_is_short_and_uses_public_names():
    assert len(SOURCE.splitlines()) < 40
    assert "polytask._" not in SOURCE
    assert "penalties._" not in SOURCE


@pytest.mark.parametrize("layout", ["wide", "long"])
@pytest.mark.parametrize("loss", LOSSES)
def test_it_matches_cvxpy(loss, layout):
    case = make_case(layout, awkward=True, classify=loss != "squared")
    kind = MultiTaskRegressor if loss == "squared" else MultiTaskClassifier

    def objective(coef, intercept):
        return mean_loss(case, loss, coef, intercept) + 0.1 * COSTS @ cp.norm(coef, axis=0)

    assert_certified(
        case,
        kind(penalty=CostlyFeatures(costs=COSTS, alpha=0.1), loss=loss),
        minimum(objective(*variables(case))),
        lambda model: objective(model.coef_, model.intercept_).value,
    )


def test_with_equal_costs_it_is_tuned_as_l21_is():
    case = make_case(n=40)
    own, built_in = (
        MultiTaskSearchCV(MultiTaskRegressor(penalty=penalty), cv=3).fit(case.X, case.y)
        for penalty in (CostlyFeatures(costs=np.ones(6)), L21())
    )
    assert own.best_params_ == pytest.approx(built_in.best_params_)
    assert own.best_score_ == pytest.approx(built_in.best_score_, rel=1e-3)


def test_saving_it_is_refused_and_writes_nothing(tmp_path):
    model = make_case().fit(MultiTaskRegressor(penalty=CostlyFeatures(costs=COSTS)))
    with pytest.raises((TypeError, ValueError), match="CostlyFeatures"):
        polytask.save(model, tmp_path / "model.polytask")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("method", "answer"),
    [("value", -1.0), ("prox", np.zeros(3)), ("prox", np.full((4, 6), np.nan)), ("conjugate", 0.0)],
)
def test_an_impossible_answer_names_its_method(method, answer, monkeypatch):
    monkeypatch.setattr(CostlyFeatures, method, lambda *_: answer)
    with pytest.raises(ValueError, match=f"CostlyFeatures.{method} must return"):
        make_case().fit(MultiTaskRegressor(penalty=CostlyFeatures(costs=COSTS, alpha=0.1)))


def test_a_bound_that_passes_the_objective_proves_nothing(monkeypatch):
    monkeypatch.setattr(CostlyFeatures, "conjugate", lambda self, slope: (0.9, 0.0))
    model = MultiTaskRegressor(penalty=CostlyFeatures(costs=COSTS, alpha=0.1))
    with pytest.warns(ConvergenceWarning, match="check its value and its conjugate"):
        assert not make_case().fit(model).converged_


def test_a_built_in_penalty_cannot_be_half_replaced():
    with pytest.raises(TypeError, match=r"would ignore Doubled\.value"):
        type("Doubled", (L21,), {"value": lambda self, coef: 2 * L21.value(self, coef)})
