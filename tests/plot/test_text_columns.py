import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from polytask import CASORegressor
from polytask.plot._features import Features


def features_of(X, names):
    model = CASORegressor(feature_names=names, standardize=True)
    return Features(model.fit(X, np.arange(X.shape[0]) % 7), X)


@settings(max_examples=15)
@given(st.integers(2, 5), st.sampled_from(["plain", "sparse", "scaled"]), st.integers(0, 99))
def test_a_text_columns_size_is_the_spread_of_what_it_adds(n_levels, form, seed):
    random = np.random.default_rng(seed)
    X = np.eye(n_levels)[np.append(np.arange(n_levels), random.integers(n_levels, size=30))]
    X = (X - X.mean(axis=0)) / X.std(axis=0) if form == "scaled" else X
    names = [f"a=b=<={k}" for k in range(n_levels)]
    features = features_of(sparse.csr_array(X) if form == "sparse" else X, names)
    coef = random.normal(size=(3, n_levels))
    sizes = features.sizes(features.effects(coef))
    assert_allclose(sizes, [0] * (n_levels - 1) + [np.sqrt((X @ coef.T).var(axis=0).mean())])
    (column,) = features.text_columns
    assert (column.name, column.levels[0]) == ("a=b", "<=0")


@pytest.mark.parametrize(
    "columns",
    [
        {"day=1": [0.3, 0.9, 0.1, 0.5], "day=2": [0.2, 0.8, 0.7, 0.1]},
        {"age>=65": [0, 1, 1, 0], "age>=80": [1, 0, 0, 1]},
        {"diet=b": [0, 0, 1, 0], "diet=c": [0, 0, 0, 1]},  # The first level was dropped.
    ],
)
def test_a_name_alone_makes_no_text_column(columns):
    assert features_of(pd.DataFrame(columns).to_numpy(float), list(columns)).text_columns == []
