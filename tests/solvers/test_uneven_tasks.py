"""A column may be huge in one task and ordinary in the others, as where sites differ in units."""

import numpy as np
import pytest
from scipy import sparse

from polytask import CASOClassifier, MultiTaskClassifier
from polytask.penalties import TraceNorm


@pytest.mark.filterwarnings("ignore:.*standardize=True:UserWarning")
@pytest.mark.parametrize(
    ("loss", "d", "container"),
    [("hinge", 8, np.array), ("logistic", 4, sparse.csr_array), ("squared", 70, np.array)],
)
def test_a_different_large_column_in_each_task_does_not_stall_a_fit(loss, d, container):
    rng, tasks = np.random.default_rng(0), np.repeat(np.arange(4), 30)
    X = rng.normal(size=(120, d))
    y = X @ rng.normal(size=d) / np.sqrt(d) + rng.normal(size=120) > 0
    X[np.arange(120), tasks] = 1e7 * (3 + X[np.arange(120), tasks])
    for model in (
        CASOClassifier(alpha=0.02, beta=0.01),
        MultiTaskClassifier(penalty=TraceNorm(alpha=0.02)),
    ):
        model.set_params(loss=loss, task_column=0, max_iter=300)
        assert model.fit(container(np.c_[tasks, X]), y).converged_
