from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from polytask._numerics.design import Design


@given(st.integers(0, 1000), st.integers(1, 20), st.booleans(), st.booleans(), st.integers(1, 2))
def test_kernels_are_matrix_products(seed, n_tasks, wide, is_sparse, threads):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, 11)) * (rng.random((30, 11)) < 0.3)
    starts = np.r_[0, np.sort(rng.integers(0, 31, 0 if wide else n_tasks - 1)), 30]
    design = Design(
        sparse.csr_array(X) if is_sparse else X, starts, n_tasks if wide else 1, threads
    )
    coef, values = rng.normal(size=(n_tasks, 11)), rng.normal(size=(30, design.group_tasks))
    by_group = coef.reshape(design.n_groups, -1, 11)
    scores = np.vstack(
        [X[rows] @ own.T for rows, own in zip(design.groups(), by_group, strict=True)]
    )
    sums = np.vstack([values[rows].T @ X[rows] for rows in design.groups()])
    with patch("polytask._numerics.design._LEAST_FOR_THREADS", 0):
        assert design.scores(coef) == pytest.approx(scores)
        assert design.combine(values) == pytest.approx(sums)
