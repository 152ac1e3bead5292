"""`sort_classes` makes scikit-learn's tools agree with ours, whatever `pos_label` is."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, cross_val_predict
from support.cases import make_case
from support.estimators import CLASSIFIERS, every

import polytask
from polytask import CASOClassifier, metrics

X = make_case(n=90).X
IS_LATER = (X[:, :2] + np.random.default_rng(1).normal(size=(90, 2)) / 3 > 0.2).astype(int)
PAIRS = [(0, 1), (-1, 1), (False, True), ("ill", "well")]


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("pair", PAIRS, ids=str)
def test_scikit_learn_agrees_with_us(pair, positive):
    y = np.array(pair)[IS_LATER[:, 0]]
    model = CASOClassifier(loss="logistic", pos_label=pair[positive], sort_classes=True).fit(X, y)
    assert model.classes_.tolist() == list(pair)
    assert get_scorer("roc_auc")(model, X, y) == pytest.approx(
        metrics.get_scorer("auc")(model, X, y)
    )
    of_truth = model.predict_proba(X)[np.arange(90), IS_LATER[:, 0]]
    assert get_scorer("neg_log_loss")(model, X, y) == pytest.approx(np.log(of_truth).mean())
    assert of_truth.mean() > 0.7

    held_out = cross_val_predict(model, X, y, cv=KFold(3), method="predict_proba")
    expected = clone(model).fit(X[30:], y[30:]).predict_proba(X[:30])
    assert held_out[:30] == pytest.approx(expected, abs=0.02)
    assert CalibratedClassifierCV(model, cv=2).fit(X, y).score(X, y) > 0.75


def test_a_wide_target_follows_the_later_class():
    model = CASOClassifier(loss="logistic", pos_label=0, sort_classes=True).fit(X, IS_LATER)
    auc = metrics.get_scorer("auc")(model, X, IS_LATER)
    assert get_scorer("roc_auc")(model, X, IS_LATER) == pytest.approx(auc)
    assert_array_equal(model.predict_proba(X) > 0.5, model.predict(X))


@every(CLASSIFIERS)
def test_only_the_order_differs_and_leaving_it_open_warns(model, tmp_path):
    y = np.array(["ill", "well"])[IS_LATER[:, 0]]
    model = clone(model).set_params(pos_label="ill", threshold=0.2, tol=1e-3)
    with pytest.warns(UserWarning, match="sort_classes=True"):
        released = clone(model).fit(X, y)
    kept, ordered = (clone(model).set_params(sort_classes=s).fit(X, y) for s in (False, True))
    polytask.save(ordered, tmp_path / "model")
    ordered = polytask.load(tmp_path / "model")
    assert released.classes_.tolist() == kept.classes_.tolist() == ["well", "ill"]
    assert_array_equal(kept.decision_function(X), released.decision_function(X))
    assert_array_equal(ordered.decision_function(X), -released.decision_function(X))
    assert_array_equal(ordered.predict(X), released.predict(X))
    assert metrics.evaluate(ordered, X, y).equals(metrics.evaluate(released, X, y))
