import pickle

import numpy as np

from polytask import MultiTaskRegressor
from polytask.metrics._formulas import metric_named
from polytask.model_selection._folds import RowFolds


def test_folds_that_a_worker_has_used_can_be_sent_to_another():
    X, model = np.random.default_rng(0).normal(size=(20, 2)), MultiTaskRegressor()
    options = {"cv": 2, "random_state": 0, "scoring": metric_named("mse")}
    folds = RowFolds(
        model, X, X[:, 0], None, None, tunes_thresholds=False, has_threshold=False, **options
    )
    folds.prepared[0] = [folds.prepare(model, 0)]
    sent = pickle.loads(pickle.dumps(folds))
    assert (list(folds.prepared), sent.prepared) == ([0], {})
    np.testing.assert_array_equal(sent.X, X)
