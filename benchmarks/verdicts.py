"""How often the verdict claims that sharing helped, where it does and where it cannot.

python -m benchmarks.verdicts [--sets 100] [--tasks 20] [--jobs 1] [--data FOLDER]
"""

import argparse
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from benchmarks.data import DEFAULT_FOLDER
from benchmarks.sites.tables import load
from benchmarks.speed.timing import print_table
from polytask import Dataset, HierarchicalRegressor, MultiTaskRegressor, compare
from polytask.model_selection._held_out import cross_validated
from polytask.penalties import Graph
from polytask.report import verdict

# The deviations of the coefficients that all tasks have in common, and of each task's own.
KINDS = {
    "identical": (1.0, 0.0),
    "unrelated": (0.0, 1.0),
    "mildly related": (1.0, 0.5),
    "clearly related": (2.0, 0.8),
    "pure noise": (0.0, 0.0),
}
WAYS = ("compare, Graph", "report, Graph", "report, hierarchical")


def generated(kind: str, seed: int, n_tasks: int) -> Dataset:
    """Tasks of 10 to 30 rows, with 10 features and a noise of deviation 2."""
    rng, (common, own) = np.random.default_rng(seed), KINDS[kind]
    task = np.repeat(np.arange(n_tasks), rng.integers(10, 31, n_tasks))
    coef = common * rng.normal(size=11) + own * rng.normal(size=(n_tasks, 11))
    X = rng.normal(size=(len(task), 10))
    y = coef[task, 0] + (X * coef[task, 1:]).sum(axis=1) + 2 * rng.normal(size=len(task))
    return Dataset(np.c_[task, X], y, task_column=0)


def verdict_on(data: Dataset, way: str = "compare, Graph") -> str:
    """By `compare`'s splits, or by the single cross-validation of a report."""
    model = MultiTaskRegressor(penalty=Graph()) if "Graph" in way else HierarchicalRegressor()
    if way.startswith("compare"):
        return verdict(compare({"model": model}, {"data": data}))
    model.set_params(task_column=data.task_column).fit(data.X, data.y)
    return verdict(cross_validated(model, data, "model"))


def five_pupils_a_school(folder: Path, seed: int) -> Dataset:
    X, y = load(folder, "hsb82")
    rows = X.groupby("task").sample(5, random_state=seed).index
    return Dataset(X.loc[rows], y[rows], task_column="task")


def run(folder: Path, n_sets: int, n_tasks: int, n_jobs: int) -> None:
    def claims(kind: str, way: str) -> int:
        jobs = (delayed(verdict_on)(generated(kind, s, n_tasks), way) for s in range(n_sets))
        return sum(text.startswith("Sharing helped") for text in Parallel(n_jobs)(jobs))

    rows = [[kind, *(claims(kind, way) for way in WAYS)] for kind in KINDS]
    print_table([f'"Sharing helped", of {n_sets}', *WAYS], rows)
    for seed in range(3):
        print(f"hsb82, five pupils a school: {verdict_on(five_pupils_a_school(folder, seed))}\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sets", type=int, default=100, help="generated data sets of each kind")
    parser.add_argument("--tasks", type=int, default=20, help="tasks in each of them")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="the real data")
    options = parser.parse_args()
    run(options.data, options.sets, options.tasks, options.jobs)
