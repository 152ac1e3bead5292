import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from polytask import CASORegressor
from polytask._charts.features import Features
from polytask.preprocessing import TableEncoder


def features_of(X, *steps):
    model = make_pipeline(*steps, CASORegressor(alpha=1, beta=1, n_components=1))
    return Features(model.fit(X, np.arange(len(X)) % 7), X)


@pytest.mark.parametrize("n_levels", [2, 3, 201])
@pytest.mark.parametrize("n_steps", [0, 1, 2])
def test_a_text_columns_size_is_the_spread_of_what_it_adds(n_levels, n_steps):
    random = np.random.default_rng(0)
    codes = np.append(np.arange(n_levels), random.integers(n_levels, size=30))
    steps = TableEncoder(), StandardScaler().set_output(transform="pandas")
    features = features_of(pd.DataFrame({"a=b": [f"<={k}" for k in codes]}), *steps[:n_steps])
    coef = random.normal(size=(3, n_levels))
    spread = np.sqrt((features.table.features @ coef.T).var(axis=0).mean())
    assert_allclose(features.sizes(features.effects(coef)), [0] * (n_levels - 1) + [spread])
    (column,) = features.text_columns
    assert (column.name, column.levels[0]) == ("a=b", "<=0")


def test_a_name_alone_makes_no_text_column():
    assert not features_of(pd.DataFrame({"day=1": [0, 1, 1], "day=2": [1, 0, 0]})).text_columns
