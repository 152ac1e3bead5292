"""scikit-learn's tools agree with ours, whatever `pos_label` is."""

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


@pytest.mark.usefixtures("two_folds")
@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("pair", PAIRS, ids=str)
def test_scikit_learn_agrees_with_us(pair, positive):
    y = np.array(pair)[IS_LATER[:, 0]]
    model = CASOClassifier(loss="logistic", pos_label=pair[positive]).fit(X, y)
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
    model = CASOClassifier(loss="logistic", pos_label=0).fit(X, IS_LATER)
    auc = metrics.get_scorer("auc")(model, X, IS_LATER)
    assert get_scorer("roc_auc")(model, X, IS_LATER) == pytest.approx(auc)
    assert_array_equal(model.predict_proba(X) > 0.5, model.predict(X))


@pytest.mark.usefixtures("reference_strengths")
@every(CLASSIFIERS)
def test_the_names_of_the_classes_change_only_the_order(model, tmp_path):
    model, ill = clone(model).set_params(threshold=0.2, tol=1e-3), IS_LATER[:, 0] == 0
    y, plain = np.where(ill, "ill", "well"), clone(model).fit(X, ill)
    polytask.save(model.set_params(pos_label="ill").fit(X, y), tmp_path / "model")
    named = polytask.load(tmp_path / "model")
    assert named.classes_.tolist() == ["ill", "well"]
    assert_array_equal(named.decision_function(X), -plain.decision_function(X))
    assert_array_equal(named.predict(X) == "ill", plain.predict(X))
    assert metrics.evaluate(named, X, y).equals(metrics.evaluate(plain, X, ill))


@pytest.mark.parametrize(
    "pair",
    [("ctl", "case"), ("no", "Yes"), ("false", "TRUE"), ("negative", "Positive"), ("a", "b")],
)
def test_the_positive_class_goes_by_its_name(pair):
    y = np.array(pair)[IS_LATER[:, 0]]
    model = polytask.MultiTaskClassifier().fit(X, y)
    assert model.labels_.tolist() == [list(pair)]
    assert model.classes_.tolist() == sorted(pair)
    assert model.coef_[0, 0] > 0
    assert get_scorer("roc_auc")(model, X, y) > 0.9
    assert metrics.auc(y == model.classes_[1], model.oof_scores_) > 0.9
