"""cASO on Yahoo Science, beside one LinearSVC a task."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse
from sklearn.svm import LinearSVC

from benchmarks.data import science
from benchmarks.speed.timing import median_seconds, peak_megabytes, print_table
from polytask import CASOClassifier

BETA, GAP = 1e-4, 1e-4


def run(folder: Path) -> None:
    data = science(folder)
    X = sparse.csr_matrix(data.X)  # With 32-bit indices, which liblinear needs.
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    rows = np.random.default_rng(0).permutation(X.shape[0])[:1500]
    header = [
        "rows",
        "threads",
        "LinearSVC, s",
        "cASO, s",
        "ratio",
        "with intercepts, s",
        "over without",
        "LinearSVC, MB",
        "cASO, MB",
    ]
    print_table(
        header,
        (row for pair in ((X[rows], data.y[rows]), (X, data.y)) for row in _against_svms(*pair)),
    )
    print_table(
        ["η", "iterations", "relative gap", "seconds", "over η = 1"],
        _over_eta(X[rows], data.y[rows]),
    )


def _caso(X: Any, y: Any, **options: Any) -> CASOClassifier:
    settings = {"alpha": BETA, "n_components": 10, "fit_intercept": False} | options
    model = CASOClassifier(beta=BETA, tol=GAP, standardize=False, **settings).fit(X, y)
    assert model.converged_
    return model


def _svms(X: Any, y: Any, tol: float, threads: int = 1) -> np.ndarray:
    def fit(labels: np.ndarray) -> np.ndarray:
        svm = LinearSVC(
            loss="hinge",
            C=1 / (2 * BETA * len(labels)),
            fit_intercept=False,
            tol=tol,
            max_iter=10**5,
            random_state=0,
        )
        return svm.fit(X, labels).coef_[0]

    return np.array(Parallel(threads, prefer="threads")(delayed(fit)(labels) for labels in y.T))


def _loosest_svm_tolerance(X: Any, y: Any) -> float:
    """The loosest that comes within GAP of the minimum; the SVMs need not prove that they have."""

    def objective(tol: float) -> float:
        coef = _svms(X, y, tol)
        return np.maximum(1 - (2 * y - 1) * (X @ coef.T), 0).mean(axis=0).sum() + BETA * np.sum(
            coef**2
        )

    best = objective(1e-4)
    return next(tol for tol in np.geomspace(0.1, 1e-4, 19) if objective(tol) <= best * (1 + GAP))


def _against_svms(X: Any, y: Any) -> Iterator[list[Any]]:
    tol = _loosest_svm_tolerance(X, y)
    jobs = {}
    for threads in (1, 2):  # All take turns, so that the two numbers of threads can be compared.
        jobs[f"svm {threads}"] = partial(_svms, X, y, tol, threads)
        jobs[f"caso {threads}"] = partial(_caso, X, y, n_jobs=threads)
        jobs[f"intercepts {threads}"] = partial(_caso, X, y, n_jobs=threads, fit_intercept=True)
    seconds = median_seconds(jobs, repeats=11, threads=2)
    for threads in (1, 2):
        svm, caso, intercepts = (seconds[f"{n} {threads}"] for n in ("svm", "caso", "intercepts"))
        memory = [round(peak_megabytes(jobs[f"{name} {threads}"])) for name in ("svm", "caso")]
        yield [len(y), threads, svm, caso, caso / svm, intercepts, intercepts / caso, *memory]


def _over_eta(X: Any, y: Any) -> Iterator[list[Any]]:
    jobs = {
        f"{eta:g}": partial(_caso, X, y, alpha=BETA / eta, n_components=5)
        for eta in np.geomspace(1e-3, 1e3, 7)
    }
    models = {eta: job() for eta, job in jobs.items()}
    seconds = median_seconds(jobs, repeats=3, warm_up=False)
    for eta, model in models.items():
        yield [
            eta,
            model.n_iter_,
            model.dual_gap_ / model.objective_,
            seconds[eta],
            seconds[eta] / seconds["1"],
        ]
