import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from polytask._data.rarity import set_by_few


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@given(seed=st.integers(0, 1000), n=st.sampled_from([20, 700]))
def test_the_columns_in_which_one_to_four_rows_depart(container, seed, n):
    rng = np.random.default_rng(seed)
    usual, counts = rng.choice([0.0, 1.0, -2.5], 12), rng.integers(7, size=12)
    X = np.tile(usual, (n, 1))
    for j, count in enumerate(counts):
        X[rng.permutation(n)[:count], j] += rng.choice([-1, 3], count)
    columns, found = set_by_few(container(X))
    assert columns.tolist() == np.flatnonzero((counts > 0) & (counts < 5)).tolist()
    assert found.tolist() == usual[columns].tolist()
