"""`L21` beside scikit-learn, skglm and adelie, each at the loosest tolerance that reaches one gap.

skglm must be installed. adelie needs NumPy 1, so it runs in a temporary environment that this
creates, or with the interpreter that the variable ADELIE_PYTHON names.
"""

import json
import os
import subprocess
import sys
import tempfile
import venv
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.signal import lfilter
from sklearn.linear_model import MultiTaskLasso

from benchmarks.speed.settings import fixed
from benchmarks.speed.timing import (
    Job,
    median_seconds,
    peak_megabytes,
    print_table,
    two_threads_over_one,
)
from polytask import MultiTaskRegressor
from polytask.penalties import L21

GAP = 1e-6
SHARES = (0.2, 0.03)  # Of the largest useful α.
TOLERANCES = 10.0 ** np.arange(-3, -22, -0.5)


@dataclass(frozen=True)
class Judge:
    """Σ_t ‖y_t − b_t − X_t u_t‖² / 2n_t + α Σ_j ‖row j‖, written apart from every solver."""

    tasks: list[tuple[np.ndarray, np.ndarray]]  # Centred, which stands for the best intercepts.

    @classmethod
    def of(cls, tasks: list[tuple[np.ndarray, np.ndarray]]) -> "Judge":
        return cls([(X - X.mean(axis=0), y - y.mean()) for X, y in tasks])

    @property
    def alpha_max(self) -> float:
        return float(np.linalg.norm([y @ X / len(y) for X, y in self.tasks], axis=0).max())

    def relative_gap(self, coef: np.ndarray, alpha: float) -> float:
        fits = [(X, y, y - X @ u) for (X, y), u in zip(self.tasks, coef, strict=True)]
        loss = sum(r @ r / (2 * len(r)) for _, _, r in fits)
        primal = loss + alpha * np.linalg.norm(coef, axis=0).sum()
        pull = np.linalg.norm([r @ X / len(r) for X, _, r in fits], axis=0).max()
        scale = min(1.0, alpha / pull)
        return 1 - (scale * sum(r @ y / len(r) for _, y, r in fits) - scale**2 * loss) / primal

    def loosest(self, fit: Callable[[float], np.ndarray], alpha: float) -> float:
        """By bisection, the loosest of the tolerances at which `fit` reaches the gap."""
        low, high = 0, 1
        while self.relative_gap(fit(TOLERANCES[high]), alpha) > GAP:
            low, high = high + 1, high + 7  # Never far too tight, where a solver may not stop.
        while low < high:
            middle = (low + high) // 2
            reached = self.relative_gap(fit(TOLERANCES[middle]), alpha) <= GAP
            low, high = (low, middle) if reached else (middle + 1, high)
        return float(TOLERANCES[high])


def draw(tasks: np.ndarray, n_tasks: int, d: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Features correlated by 0.6 to the power of their distance; 2% matter; noise is a third."""
    rng = np.random.default_rng(seed)
    X = lfilter([0.8], [1.0, -0.6], rng.normal(size=(len(tasks), d)))
    coef = np.zeros((n_tasks, d))
    coef[:, rng.choice(d, d // 50, replace=False)] = rng.normal(size=(n_tasks, d // 50))
    y = np.take_along_axis(X @ coef.T, tasks, axis=1)
    return X, y + rng.normal(size=y.shape) * y.std() / 3


def fastest(jobs: dict[str, Job], threads: int) -> str:
    seconds = median_seconds(jobs, repeats=1, threads=threads, warm_up=False)
    return min(seconds, key=seconds.__getitem__)


def shared_rows(threaded: list[float]) -> Iterator[list[Any]]:
    """Our times on two threads over those on one are appended to `threaded`."""
    import skglm

    X, Y = draw(np.tile(np.arange(20), (300, 1)), 20, 2000)
    by_column = np.asfortranarray(X)  # As both peers want it.
    judge = Judge.of([(X, y) for y in Y.T])

    def scikit_learn(alpha: float, tol: float, **options: Any) -> np.ndarray:
        return MultiTaskLasso(alpha, tol=tol, max_iter=10**5, **options).fit(by_column, Y).coef_

    def glm(alpha: float, tol: float, **options: Any) -> np.ndarray:
        return skglm.MultiTaskLasso(alpha, tol=tol, **options).fit(by_column, Y).coef_

    peers = {
        "scikit-learn": (scikit_learn, [{}, {"selection": "random", "random_state": 0}]),
        "skglm": (glm, [{"p0": 10}, {"p0": 100}]),
    }
    for share in SHARES:
        alpha = share * judge.alpha_max
        jobs = {"polytask": ours(judge, alpha, X, Y)}
        for name, (fit, choices) in peers.items():
            fits = {str(options): partial(fit, alpha, **options) for options in choices}
            tuned = {key: partial(fit, judge.loosest(fit, alpha)) for key, fit in fits.items()}
            jobs[name] = tuned[fastest(tuned, threads=1)]
        kept = int(jobs["polytask"]().any(axis=0).sum())
        megabytes = " / ".join(f"{peak_megabytes(job):.0f}" for job in jobs.values())
        for threads in (1, 2):
            own, *others = median_seconds(jobs, threads=threads).values()
            times = [1e3 * seconds for seconds in (own, *others)]
            yield [share, kept, threads, *times, own / min(others), megabytes]
        threaded.append(two_threads_over_one(partial(ours, judge, alpha, X, Y)))


def rows_by_task(threaded: list[float]) -> Iterator[list[Any]]:
    tasks = np.repeat(np.arange(10), np.linspace(60, 300, 10).astype(int))
    X, y = draw(tasks[:, None], 10, 1000)
    y = y.ravel()
    judge = Judge.of([(X[tasks == t], y[tasks == t]) for t in range(10)])
    with adelie_server(X=X, y=y, tasks=tasks) as ask:
        for share in SHARES:
            alpha = share * judge.alpha_max
            job_for = partial(ours, judge, alpha, np.c_[tasks, X], y, task_column=0)
            own_job = job_for()
            choices = {}
            for steps in (1, 5):  # A short path of warm starts can beat a single solve.
                path = np.geomspace(judge.alpha_max, alpha, steps + 1)[1:].tolist()
                save = partial(ask, "save", dense=False, path=path, threads=1)
                tol = judge.loosest(lambda tol, save=save: save(tol=tol), alpha)
                for design in ("sparse", "dense"):
                    settings = {"dense": design == "dense", "path": path, "tol": tol}
                    choices[f"{design}, {steps}-step path"] = settings
            kept = int(own_job().any(axis=0).sum())
            for threads in (1, 2):
                fits = {k: partial(ask, threads=threads, **s) for k, s in choices.items()}
                best = fastest({k: partial(fit, "time") for k, fit in fits.items()}, threads)
                assert judge.relative_gap(fits[best]("save"), alpha) <= GAP
                jobs = {
                    "polytask": own_job,
                    "adelie": partial(fits[best], "time"),
                    "adelie, design built": partial(fits[best], "time", build=False),
                }
                times = [1e3 * t for t in median_seconds(jobs, threads=threads).values()]
                ratios = [times[0] / other for other in times[1:]]
                megabytes = f"{peak_megabytes(own_job):.0f} / {fits[best]('memory'):.0f}"
                yield [share, kept, threads, *times, *ratios, megabytes, best]
            threaded.append(two_threads_over_one(job_for))


def ours(
    judge: Judge,
    alpha: float,
    X: np.ndarray,
    y: np.ndarray,
    n_jobs: int | None = None,
    **options: Any,
) -> Job:
    """Its `tol` is the gap itself, so there is nothing to search for."""
    model = MultiTaskRegressor(penalty=L21(alpha=alpha), tol=GAP, n_jobs=n_jobs, **options)
    model = fixed(model, X, y)
    assert judge.relative_gap(model.fit(X, y).coef_, alpha) <= GAP
    return lambda: model.fit(X, y).coef_


@contextmanager
def adelie_server(**problem: np.ndarray) -> Iterator[Callable[..., Any]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.savez(folder / "problem.npz", **problem)
        python = os.environ.get("ADELIE_PYTHON")
        if python is None:
            venv.create(folder / "env", with_pip=True, symlinks=True)
            python = str(folder / "env" / "bin" / "python")
            install = [python, "-m", "pip", "install", "-q", "adelie", "numpy<2", "threadpoolctl"]
            subprocess.run(install, check=True, stdout=sys.stderr)
        command = [python, Path(__file__).with_name("adelie_server.py"), folder]
        # adelie's threads are its own; one BLAS thread keeps an idle pool from spinning.
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=environment, text=True, **pipes) as server:

            def ask(task: str, **settings: Any) -> Any:
                print(json.dumps([task, settings]), file=server.stdin, flush=True)
                megabytes = float(server.stdout.readline())
                return np.load(folder / "coef.npy") if task == "save" else megabytes

            yield ask


def run(folder: Path) -> None:
    """The data is generated, so `folder` is not read."""
    setting = ["share of largest α", "features kept", "threads", "polytask, ms"]
    threaded: list[float] = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Peers warn at loose tolerances; the judge decides.
        print(f"L21 with shared rows: 300 x 2,000, 20 tasks, relative gap {GAP:g}\n")
        peers = ["scikit-learn, ms", "skglm, ms", "ratio to the faster"]
        print_table([*setting, *peers, "peak MB, in that order"], shared_rows(threaded))
        print(f"L21 with rows by task: 10 tasks of 60 to 300 rows, 1,000 features, gap {GAP:g}\n")
        peers = ["adelie, ms", "adelie on a ready design, ms", "ratio", "ratio to the latter"]
        print_table(
            [*setting, *peers, "peak MB, ours / its", "its best settings"], rows_by_task(threaded)
        )
    print(
        f"In turns, two threads take us {min(threaded):.3g} to {max(threaded):.3g} of one's time.\n"
    )
