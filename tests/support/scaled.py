"""Badly scaled data, and a check of a certificate that works from the rows in extended precision.

A model's test supplies its objective and an independent solution; see `assert_honest`.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from polytask import Summary
from support.cases import AS_PUBLISHED, Case, Task

LONG = np.longdouble

LOSSES = {
    "squared": lambda f, y: (y - f) ** 2 / 2,
    "hinge": lambda f, y: np.maximum(1 - y * f, 0),
    "squared_hinge": lambda f, y: np.maximum(1 - y * f, 0) ** 2,
    "logistic": lambda f, y: np.logaddexp(0, -y * f),
}


def scaled_case(seed, *, classify=False, n=40, d=5, n_tasks=3):
    """Offsets to 1e9, spreads from 1e-6 to 1e8, near-duplicates, wild values in unlabelled rows.

    Even seeds give the wide layout, and odd ones the long. In each, y depends on every column.
    """
    rng = np.random.default_rng(seed)
    is_long = seed % 2 == 1
    n_rows = n * n_tasks if is_long else n
    latent = rng.normal(size=(n_rows, d))
    spreads = np.where(rng.random(d) < 0.6, 10 ** rng.uniform(-6, 8, d), 1.0)
    X = latent * spreads + np.where(rng.random(d) < 0.5, 10 ** rng.uniform(0, 9, d), 0.0)
    if rng.random() < 0.4:  # Like the start and the end of a visit.
        X[:, 1] = X[:, 0] + latent[:, 1] * spreads[0] * 10 ** rng.uniform(-8, -2)
    coef = rng.normal(size=d) + rng.normal(size=(n_tasks, d)) / 2
    y = latent @ coef.T + rng.normal(size=(n_rows, n_tasks))
    if classify:
        y = np.sign(y)
        y[: 2 * n_tasks] = np.repeat([1.0, -1.0], n_tasks)[:, None]
    ids = np.arange(n_rows) % n_tasks
    y = y[np.arange(n_rows), ids][:, None] if is_long else y
    if rng.random() < 0.5:
        unlabeled = np.arange(n_rows) >= 0.8 * n_rows
        y[unlabeled, : rng.integers(1, y.shape[1] + 1)] = np.nan
        X[unlabeled, rng.integers(d)] = rng.choice([9999.0, 9999999.0, 999999999.0])

    ones = np.ones(n_rows)
    if is_long:
        tasks = [Task(X[ids == t], y[ids == t, 0], ones[:n]) for t in range(n_tasks)]
        return Case(np.c_[ids, X], y[:, 0], None, tasks, {"fit_intercept": True, "task_column": 0})
    tasks = [Task(X, column, ones) for column in y.T]
    return Case(X, y, None, tasks, {"fit_intercept": True, "task_column": None})


@dataclass
class Extended:
    """A case in extended precision. Its tasks' labelled rows are centred and divided by `scale`."""

    case: Case
    standardize: bool

    def __post_init__(self):
        features = self.case.X[:, -self.case.tasks[0].X.shape[1] :].astype(LONG)
        deviations = (features - features[0]).std(axis=0)
        self.scale = np.where(self.standardize & (deviations > 0), deviations, 1)
        self.firsts, self.means, self.tasks = [], [], []
        for task in self.case.tasks:
            X, y, _ = task.labeled
            self.firsts.append(X[0])
            moved = X.astype(LONG) - X[0]
            self.means.append(moved.mean(axis=0))
            self.tasks.append(((moved - self.means[-1]) / self.scale, y.astype(LONG)))

    def scores(self, coef, intercept):
        """Of each task's labelled rows, for a model in these coordinates."""
        return [X @ u + b for (X, _), u, b in zip(self.tasks, coef, intercept, strict=True)]

    def mean_loss(self, loss, coef, intercept):
        pairs = zip(self.scores(coef, intercept), self.tasks, strict=True)
        return sum(LOSSES[loss](f, y).mean() for f, (_, y) in pairs)

    def convert(self, coef, intercept):
        """From the user's units. The large parts of the intercepts cancel exactly."""
        levels = [
            _exact_dot([*first, 1.0], [*u, b]) + mean @ u.astype(LONG)
            for first, mean, u, b in zip(self.firsts, self.means, coef, intercept, strict=True)
        ]
        return coef * self.scale, np.array(levels)


def _exact_dot(a, b):
    from fractions import Fraction

    total = sum(Fraction(x) * Fraction(y) for x, y in zip(a, b, strict=True))
    return LONG(float(total)) + LONG(float(total - Fraction(float(total))))


def fit_quietly(case, estimator, *, summary):
    """From the rows, or from the sum of two summaries. A fit must warn if it is not proven."""
    own = estimator.get_params()
    plain = {name: value for name, value in AS_PUBLISHED.items() if name in own}
    model = clone(estimator).set_params(**plain, **case.parameters)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        if summary:
            options = {"task_column": case.parameters["task_column"]}
            half = len(case.X) // 2
            first, second = (
                Summary.from_data(case.X[rows], case.y[rows], **options)
                for rows in (slice(half), slice(half, None))
            )
            model.fit_summary(first + second)
        else:
            model.fit(case.X, case.y)
    assert not [w for w in seen if w.category is RuntimeWarning]
    assert model.converged_ != any(w.category is ConvergenceWarning for w in seen)
    return model


def assert_honest(model, objective, independent):
    """`objective` is the model's, recomputed; `independent` is that of any other solution."""
    assert abs(model.objective_ - objective) <= model.dual_gap_
    assert LONG(model.objective_) - LONG(model.dual_gap_) <= min(independent, objective)
    if model.converged_:
        assert model.dual_gap_ <= model.tol * model.objective_
