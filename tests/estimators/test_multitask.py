import cvxpy as cp
import pytest
from support.cases import make_case
from support.judge import LOSSES, assert_certified, mean_loss, minimum, variables
from support.penalties import EXAMPLES, has_two_parts, penalty_value

from polytask import MultiTaskClassifier


def judge(case, estimator):
    penalty, loss = estimator.penalty, estimator.loss
    coef, intercept = variables(case)
    parts = [coef, cp.Variable(coef.shape)] if has_two_parts(penalty) else [coef]
    objective = mean_loss(case, loss, sum(parts), intercept) + penalty_value(penalty, *parts)
    best = minimum(24 * objective) / 24  # Clarabel is surer of sums over rows than of means.

    def recompute(model):
        found = [model.shared_coef_, model.outlier_coef_] if len(parts) == 2 else [model.coef_]
        assert sum(found) == pytest.approx(model.coef_)
        total = mean_loss(case, loss, model.coef_, model.intercept_)
        return (total + penalty_value(penalty, *found)).value

    assert_certified(case, estimator, best, recompute)


@pytest.mark.parametrize("layout", ["wide", "long"])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("name", EXAMPLES)
def test_classifier_matches_cvxpy(name, loss, layout):
    # Intercepts, and weights with unknown labels, take turns: each penalty meets all four ways.
    turn = list(EXAMPLES).index(name) + list(LOSSES).index(loss) + (layout == "long")
    case = make_case(layout, intercept=turn % 2 == 0, awkward=turn % 4 < 2, classify=True)
    judge(case, MultiTaskClassifier(penalty=EXAMPLES[name], loss=loss))
