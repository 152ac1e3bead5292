"""The vector type is built on the compiler's internals, so it is held against plain loops."""

import numpy as np
import pytest
from numba import njit
from scipy import sparse

from polytask._numerics.layout import LANES
from polytask._numerics.panels import gather, prefetch_row, scatter


def plain_visits(X, panel):
    """What the dual solver does with each row: score it for all lanes, then step along it."""
    scores = np.zeros((len(X), LANES))
    for i, row in enumerate(X):
        for j, lane in np.ndindex(panel.shape):
            scores[i, lane] += row[j] * panel[j, lane]
        for j, lane in np.ndindex(panel.shape):
            panel[j, lane] += row[j] * scores[i, lane]
    return scores


@njit
def vector_visits(rows, panel, scores):
    for i in range(len(scores)):
        prefetch_row(rows, i)
        gather(rows, i, panel, LANES, scores[i])
        scatter(rows, i, panel, LANES, scores[i])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("is_sparse", [False, True], ids=["dense", "sparse"])
def test_lanes_do_what_plain_loops_do(is_sparse, dtype):
    rng = np.random.default_rng(0)
    # Rows of every length from 0 to 13.
    X = rng.permuted(np.tril(rng.normal(size=(14, 13)) / 3, -1), axis=1).astype(dtype)
    matrix = sparse.csr_array(X)
    data, indices, indptr = X.ravel(), np.arange(0), 13 * np.arange(15)
    if is_sparse:
        data, indices, indptr = matrix.data.copy(), matrix.indices, matrix.indptr
    rows = data, indices.astype(np.uint32), indptr.astype(np.int64)
    for array in rows[:2]:
        array.flags.writeable = False
    # One value in, so that no load is aligned, and with a guard at each end.
    memory = rng.normal(size=13 * LANES + 2).astype(dtype)
    expected, scores = memory.astype(float), np.empty((14, LANES), dtype)
    expected_scores = plain_visits(X, expected[1:-1].reshape(13, LANES))
    vector_visits(rows, memory[1:-1], scores)
    assert scores == pytest.approx(expected_scores, abs=200 * float(np.finfo(dtype).eps))
    assert memory == pytest.approx(expected, abs=200 * float(np.finfo(dtype).eps))
