"""Heavy libraries are loaded only by the work that needs them."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import polytask
from polytask.cli import main

FIT = "fit a.csv --target y --task site --id name --model ridge --set alpha=1 --out m"
# One process serves all steps, since starting one takes seconds. Each step may load more.
STEPS = """
import contextlib, gc, sys
gc.disable()

def assert_absent(names):
    assert not (loaded := set(names.split()) & set(sys.modules)), loaded

import polytask
assert_absent("matplotlib click rich dask")

from polytask.cli import main
with contextlib.suppress(SystemExit):
    main(["fit", "--help"])
assert_absent("numpy rich")

with contextlib.suppress(SystemExit):
    main(["predict", "m", "a.csv"])
assert_absent("numba matplotlib dask")

polytask.load("views.model").predict([[0] * 120])
assert_absent("numba")

import numpy
X = numpy.eye(4)
polytask.CASORegressor().fit_summary(polytask.Summary.from_data(X, X)).fit(X, X).score(X, X)
assert_absent("dask")

import polytask.report
assert_absent("matplotlib")

polytask.plot
"""


def test_each_step_imports_only_what_it_needs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = np.random.default_rng(0).normal(size=(60, 120))
    views = {"a": slice(60), "b": slice(60, None)}
    polytask.save(polytask.ViewRidgeClassifier(views=views).fit(X, X[:, 0] > 0), "views.model")
    table = pd.DataFrame(X[:, :3], columns=["u", "v", "y"])
    table.assign(name=range(60), site=[*"abc"] * 20, sex=[*"fm"] * 30).to_csv("a.csv", index=False)
    with pytest.raises(SystemExit):
        main(FIT.split())
    assert b"name,site,y" in subprocess.check_output([sys.executable, "-c", STEPS])
