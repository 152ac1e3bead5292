"""The default `L21` beside R's `cv.glmnet` with five folds. It needs `Rscript`, with glmnet."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy.signal import lfilter

from benchmarks.speed.timing import median_seconds, print_table
from polytask import MultiTaskRegressor

SHAPES = [(150, 2000, 10), (1000, 300, 20)]  # Rows, features and targets.
# The correlation of neighbouring features, and the share of the targets' variance that is signal.
KINDS = [(0.6, 0.9), (0.0, 0.5)]
N_TEST, N_USED = 1000, 20


def draw(n: int, d: int, k: int, correlation: float, signal: float) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    X = lfilter([np.sqrt(1 - correlation**2)], [1.0, -correlation], rng.normal(size=(n, d)))
    y = X[:, rng.choice(d, N_USED, replace=False)] @ rng.normal(size=(N_USED, k))
    return X, y + rng.normal(size=y.shape) * y.std() * np.sqrt(1 / signal - 1)


def cv_glmnet(X: np.ndarray, y: np.ndarray, n_train: int) -> list[float]:
    """The seconds of one run, without starting R or reading, and the test R²."""
    with tempfile.NamedTemporaryFile() as file:
        np.hstack([X, y]).tofile(file.name)
        sizes = map(str, (n_train, X.shape[1], y.shape[1]))
        command = ["Rscript", Path(__file__).with_suffix(".R"), file.name, *sizes]
        one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        return list(map(float, subprocess.check_output(command, env=one_thread).split()))


def compare(n: int, d: int, k: int, correlation: float, signal: float) -> list[Any]:
    (X, y), model = draw(n + N_TEST, d, k, correlation, signal), MultiTaskRegressor()
    ours = median_seconds({"ours": lambda: model.fit(X[:n], y[:n])}, repeats=3)["ours"]
    theirs, score = cv_glmnet(X, y, n)
    case = f"{n} x {d}, {k} targets", correlation, signal
    return [*case, theirs, ours, theirs / ours, f"{score:.3f}", f"{model.score(X[n:], y[n:]):.3f}"]


def run(folder: Path) -> None:
    header = ["data", "correlation", "signal", "cv.glmnet, s", "ours, s", "times as fast"]
    rows = (compare(*shape, *kind) for shape in SHAPES for kind in KINDS)
    print_table([*header, "its test R²", "our test R²"], rows)
