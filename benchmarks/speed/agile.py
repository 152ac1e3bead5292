"""AGILE's certified solver, beside the paper's algorithm and CVXPY."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import cvxpy as cp
import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from benchmarks import data as real
from benchmarks.speed.settings import fixed
from benchmarks.speed.splits import semi_supervised
from benchmarks.speed.timing import (
    median_seconds,
    peak_megabytes,
    print_table,
    two_threads_over_one,
)
from polytask import AGILEClassifier, AGILERegressor, Dataset
from polytask.datasets import make_multiview_multitask

# The paper's convergence experiment, the authors' synthetic one, and our reference values.
SETTINGS = {
    "1, 1, 1": {"alpha": 1, "beta": 1, "gamma": 1},
    "10, 1, 36": {"alpha": 10, "beta": 1, "gamma": 36},
    "reference": {},
}
HEADER = [
    "data",
    "α, β, γ",
    "paper: rounds",
    "above the minimum",
    "seconds",
    "certified: iterations",
    "seconds",
    "speed-up",
    "certified: two threads' time over one's",
    "paper, MB",
    "certified, MB",
]


def run(folder: Path) -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)  # The paper's algorithm stops short.
    scaled, plain = AGILEClassifier(standardize=True), AGILEClassifier()
    problems = {
        "generated": (AGILERegressor(), make_multiview_multitask()),
        "Handwritten": (scaled, semi_supervised(real.handwritten(folder))),
        "yeast": (scaled, semi_supervised(real.yeast(folder))),
        "FOX": (plain, semi_supervised(real.fox(folder))),
        "3Sources": (plain, semi_supervised(real.three_sources(folder))),
        "BBC": (plain, semi_supervised(real.bbc(folder))),
        "breast-tcga": (scaled, semi_supervised(real.breast_tcga(folder))),
    }
    large = "generated, large"
    problems[large] = plain, _nus_object_size()
    rows: list[list[Any]] = []

    def races() -> Iterator[list[Any]]:
        for name, problem in problems.items():
            for setting in ("1, 1, 1", "reference") if name == large else SETTINGS:
                if cells := _race(*problem, SETTINGS[setting], repeats=1 if name == large else 7):
                    rows.append([name, setting, *cells])
                    yield rows[-1]

    print_table(HEADER, races())
    small = [row for row in rows if row[0] != large]
    for label, chosen in (("all rows", rows), (f"all but {large}", small)):
        gains = [row[HEADER.index("speed-up")] for row in chosen]
        print(
            f"Over {label}, the speed-ups' geometric mean is {geometric_mean(gains):.3g}, and the "
            f"least is {min(gains):.3g}.\n"
        )
    print_table(["solver", "objective", "seconds"], _against_cvxpy())


def _race(model: Any, data: Dataset, strengths: dict[str, int], repeats: int) -> list[Any]:
    """A row's figures, or none if the optimum is the zero model, which needs no iteration."""
    options = {"views": data.views, "task_column": data.task_column, "agreement_rows": "unlabeled"}
    paper, ours = (
        fixed(clone(model).set_params(solver=solver, **options, **strengths), data.X, data.y)
        for solver in ("paper", "auto")
    )
    jobs = {"paper": partial(paper.fit, data.X, data.y), "ours": partial(ours.fit, data.X, data.y)}
    if not jobs["ours"]().coef_.any():
        return []
    memory = {}

    def measure(name: str) -> None:
        memory[name] = round(peak_megabytes(jobs[name]))

    # The runs that measure memory are the warm-up or, for a long job, the one timed run.
    one = median_seconds({name: partial(measure, name) for name in jobs}, repeats=1, warm_up=False)
    if repeats > 1:
        one = median_seconds(jobs, repeats=repeats, warm_up=False)
    two = two_threads_over_one(
        lambda n: partial(clone(ours).set_params(n_jobs=n).fit, data.X, data.y)
    )
    assert ours.converged_
    excess = f"{paper.objective_ / ours.objective_ - 1:.2%}"
    runs = [paper.n_iter_, excess, one["paper"], ours.n_iter_, one["ours"]]
    return [*runs, one["paper"] / one["ours"], two, *memory.values()]


def _nus_object_size() -> Dataset:
    """Five views of 20 common factors, plus noise; each of 31 labels is a tenth positive."""
    rng, widths = np.random.default_rng(0), [64, 144, 73, 128, 225]
    factors = rng.normal(size=(18_000, 20))
    X = factors @ rng.normal(size=(20, sum(widths))) / np.sqrt(20) + rng.normal(
        size=(18_000, sum(widths))
    )
    scores = factors @ rng.normal(size=(20, 31)) + 2 * rng.normal(size=(18_000, 31))
    y = (scores > np.quantile(scores, 0.9, axis=0)).astype(float)
    y[9000:] = np.nan
    return Dataset(X / X.std(axis=0), y, widths)


def _against_cvxpy() -> Iterator[list[Any]]:
    """Four tasks, three views of ten features, and 40 labelled and 40 unlabelled rows a task."""
    data = make_multiview_multitask(
        pattern="random",
        n_tasks=4,
        view_widths=[10] * 3,
        n_relevant=[8] * 3,
        n_labeled=40,
        n_unlabeled=40,
    )
    model = AGILERegressor(
        **SETTINGS["10, 1, 36"],
        views=data.views,
        task_column=data.task_column,
        agreement_rows="unlabeled",
        standardize=False,
        pool_intercepts=False,
    )
    table, values = np.asarray(data.X), {}
    features, tasks = np.delete(table, data.task_column, axis=1), table[:, data.task_column]

    def with_cvxpy() -> None:
        W, H, intercept = cp.Variable((4, 30)), cp.Variable((4, 30)), cp.Variable(4)
        views = [slice(start, start + 10) for start in (0, 10, 20)]
        total = model.alpha * cp.sum(cp.norm(W, 2, axis=0))
        for t in range(4):
            X, y = features[tasks == t], data.y[tasks == t]
            known = ~np.isnan(y)
            U = X[~known] - X[~known].mean(axis=0)
            total += cp.sum_squares(y[known] - intercept[t] - X[known] @ (W[t] + H[t]) / 3) / 2
            total += model.beta * cp.normNuc(cp.vstack([U[:, v] @ W[t, v] for v in views]))
            total += model.gamma * sum(cp.norm(H[t, v]) for v in views)
        values["CVXPY (SCS)"] = cp.Problem(cp.Minimize(total)).solve(cp.SCS, eps=1e-4)

    def with_ours() -> None:
        values["certified"] = model.fit(data.X, data.y).objective_

    for name, seconds in median_seconds(
        {"CVXPY (SCS)": with_cvxpy, "certified": with_ours}, repeats=3
    ).items():
        yield [name, f"{values[name]:.2f}", seconds]
