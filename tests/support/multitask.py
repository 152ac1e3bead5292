"""Judges a MultiTask estimator by CVXPY."""

import cvxpy as cp
import pytest

from support.judge import assert_certified, mean_loss, minimum, variables
from support.penalties import has_two_parts, penalty_value


def judge(case, estimator):
    penalty, loss = estimator.penalty, estimator.loss
    coef, intercept = variables(case)
    parts = [coef, cp.Variable(coef.shape)] if has_two_parts(penalty) else [coef]
    objective = mean_loss(case, loss, sum(parts), intercept) + penalty_value(penalty, *parts)

    def recompute(model):
        found = [model.shared_coef_, model.outlier_coef_] if len(parts) == 2 else [model.coef_]
        assert sum(found) == pytest.approx(model.coef_)
        total = mean_loss(case, loss, model.coef_, model.intercept_)
        return (total + penalty_value(penalty, *found)).value

    assert_certified(case, estimator, minimum(objective), recompute)
