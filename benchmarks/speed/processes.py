"""What a whole process costs: its first fit, and its peak memory on real data."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.speed.timing import print_table

FIRST_FIT = """
import time
start = time.perf_counter()
import polytask
imported = time.perf_counter()
data = polytask.datasets.make_shared_subspace(kind="classification", n_features=200)
polytask.{}().fit(data.X, data.y)
print(imported - start, time.perf_counter() - imported)
"""

IMPORT = """
import time
start = time.perf_counter()
import sklearn.linear_model
print(time.perf_counter() - start)
"""

REAL_FIT = """
import pathlib, sys
from benchmarks.data import bbc, handwritten, science
from benchmarks.speed.timing import process_megabytes
from benchmarks.speed.settings import fixed
from benchmarks.speed.splits import semi_supervised
from polytask import AGILEClassifier, CASOClassifier
folder = pathlib.Path(sys.argv[1])
data = {}
model = fixed({}, data.X, data.y).fit(data.X, data.y)
print(model.n_iter_, model.dual_gap_ / model.objective_, process_megabytes())
"""
_CASO = "CASOClassifier(alpha=1e-4, beta=1e-4, n_components=10, fit_intercept={})"
_AGILE = "AGILEClassifier(views=data.views, agreement_rows='unlabeled', standardize={})"
REAL_FITS = {
    "cASO, all of Science": ("science(folder)", _CASO.format(False)),
    "the same with intercepts": ("science(folder)", _CASO.format(True)),
    "AGILE, Handwritten": ("semi_supervised(handwritten(folder))", _AGILE.format(True)),
    "AGILE, BBC": ("semi_supervised(bbc(folder))", _AGILE.format(False)),
}


def run(folder: Path) -> None:
    models = ("CASOClassifier", "AGILEClassifier", "MultiTaskClassifier")
    print_table(
        ["model", "first fit after install, s", "in later processes, s", "`import polytask`, s"],
        map(_first_fits, models),
    )
    imports = statistics.median(float(_python(IMPORT)) for _ in range(3))
    print(f"Importing scikit-learn's linear models alone takes {imports:.2g} s.\n")
    rows = (
        [name, *map(float, _python(REAL_FIT.format(*code), str(folder)).split())]
        for name, code in REAL_FITS.items()
    )
    print_table(["fit", "iterations", "relative gap", "peak of the process, MB"], rows)


def _first_fits(model: str) -> list[object]:
    with tempfile.TemporaryDirectory() as empty_cache:
        runs = [_python(FIRST_FIT.format(model), NUMBA_CACHE_DIR=empty_cache) for _ in range(4)]
    imports, fits = zip(*(map(float, output.split()) for output in runs), strict=True)
    return [model, fits[0], statistics.median(fits[1:]), statistics.median(imports)]


def _python(code: str, *args: str, **environment: str) -> str:
    command = [sys.executable, "-c", code, *args]
    return subprocess.check_output(command, env=os.environ | environment, text=True)
