"""Small seeded problems, both as a user gives them and task by task for an independent judge."""

from dataclasses import dataclass
from itertools import product

import numpy as np

AS_PUBLISHED = {"pool_intercepts": False, "task_weight": "equal", "shared_mean": False}


@dataclass
class Task:
    X: np.ndarray  # All of the task's rows, labelled or not.
    y: np.ndarray  # NaN where unknown; ±1 for classes.
    weight: np.ndarray

    @property
    def labeled(self):
        known = ~np.isnan(self.y)
        return self.X[known], self.y[known], self.weight[known]


@dataclass
class Case:
    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray | None
    tasks: list[Task]
    parameters: dict

    @property
    def intercept(self):
        return self.parameters["fit_intercept"]

    def fit(self, estimator, **parameters):
        """With the papers' objectives, which the judges state, unless other options are set."""
        own = estimator.get_params()
        plain = {name: value for name, value in AS_PUBLISHED.items() if own.get(name, 0) is None}
        estimator.set_params(**plain | self.parameters | parameters)
        return estimator.fit(self.X, self.y, sample_weight=self.weight)


def make_case(
    layout="wide", intercept=True, awkward=False, *, classify=False, n=24, d=6, n_tasks=4, seed=0
):
    """`awkward` adds weights (some zero) and unknown labels. Long rows come shuffled."""
    rng = np.random.default_rng(seed)
    coef = (
        rng.normal(size=(n_tasks, 2)) @ rng.normal(size=(2, d)) + rng.normal(size=(n_tasks, d)) / 3
    )

    def draw(n_rows, coef):
        X = rng.normal(size=(n_rows, d)) * (
            rng.random((n_rows, d)) < np.linspace(1, 0.4, d)
        ) + 0.5 * (np.arange(d) == 0)
        y = X @ coef.T + rng.normal(size=(n_rows, len(coef))) + 0.5
        if classify:
            y = np.sign(y)
            y[:2] = [[1], [-1]]
        weight = np.ones(n_rows)
        if awkward:
            y[2:][rng.random(y[2:].shape) < 0.25] = np.nan
            weight = rng.uniform(0.5, 2, n_rows)
            weight[-1] = 0
        return X, y, weight

    if layout == "wide":
        X, y, weight = draw(n, coef)
        tasks = [Task(X, column, weight) for column in y.T]
    else:
        drawn = [draw(n // 2 + 3 * t, coef[[t]]) for t in range(n_tasks)]
        tasks = [Task(X, y[:, 0], weight) for X, y, weight in drawn]
        X = np.vstack([np.c_[np.full(len(task.y), t), task.X] for t, task in enumerate(tasks)])
        order = rng.permutation(len(X))
        X = X[order]
        y = np.concatenate([task.y for task in tasks])[order]
        weight = np.concatenate([task.weight for task in tasks])[order]
    parameters = {"fit_intercept": intercept, "task_column": 0 if layout == "long" else None}
    return Case(X, y, weight if awkward else None, tasks, parameters)


# Arguments of make_case.
SETTINGS = list(product(["wide", "long"], [True, False], [False, True]))
