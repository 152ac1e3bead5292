"""A fit needs neither Numba's cache nor its compiler."""

import os
import pickle
import subprocess
import sys

import pytest
from numba import config
from numba.core.caching import IndexDataCacheFile

from polytask._numerics.jit import kernel


def double(x):
    return 2 * x


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("content", [b"", b"\x80\x04garbage"], ids=["empty", "garbage"])
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_rebuilt(suffix, content, cache):
    kernel(double)(1)
    next(cache.rglob(f"*.{suffix}")).write_bytes(content)
    damaged, later = kernel(double), kernel(double)
    assert (damaged(2), later(3)) == (4, 6)
    assert later.stats.cache_hits


def test_a_failed_write_is_no_error(cache, monkeypatch):
    def refuse(*_):
        raise OSError(27, "File too large")

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", refuse)
    assert kernel(double)(2) == 4


FITS = """
import pickle, sys
import numpy as np
from scipy import sparse
from polytask import AGILERegressor, CASOClassifier, MultiTaskClassifier, penalties

rng = np.random.default_rng(0)
X = rng.normal(size=(24, 40)) * (rng.random((24, 40)) < 0.3)
y, site = np.sign(X[:, :9].sum(1)[:, None] + rng.normal(size=(24, 2))), np.arange(24)[:, None] % 2
models = [
    CASOClassifier(alpha=0.1, beta=0.1, n_components=1),
    MultiTaskClassifier(penalty=penalties.L21(alpha=0.1)),
    MultiTaskClassifier(penalty=penalties.Fused(alpha=0.05, beta=0.05, gamma=0.05)),
    AGILERegressor(alpha=1, beta=0.1, gamma=2, views=[20, 20]),
]
objectives = []
for kind in (np.array, sparse.csr_array):
    for model in models:
        objectives.append(model.set_params(task_column=None).fit(kind(X), y).objective_)
        model.set_params(task_column=0).fit(kind(np.c_[site, X]), y[:, 0])
        objectives.append(model.objective_)
"""


def test_without_the_compiler_fits_give_the_same_objectives():
    code = FITS + "sys.stdout.buffer.write(pickle.dumps(objectives))"
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", code]
    output = subprocess.check_output(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
    exec(FITS, compiled := {})
    assert pickle.loads(output) == pytest.approx(compiled["objectives"], rel=2e-4)
