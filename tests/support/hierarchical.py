"""Generated sites, and the hierarchical model computed plainly, with all coefficients at once."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.special import expit

from polytask import HierarchicalClassifier, HierarchicalRegressor

LOSSES = ["squared", "logistic", "poisson"]


def model_for(loss, task_column="site", **parameters):
    if loss == "logistic":
        return HierarchicalClassifier(task_column=task_column, **parameters)
    return HierarchicalRegressor(task_column=task_column, loss=loss, **parameters)


def draw(rng, scores, loss):
    if loss == "logistic":
        return rng.binomial(1, expit(scores))
    return rng.poisson(np.exp(scores)) if loss == "poisson" else rng.normal(scores)


def sites(loss="squared", sizes=(1, 2, 3, 5, 9, 14, 20, 30), seed=0):
    """Rows in any order. The slopes of a and b vary, and `size` is constant within a site."""
    rng = np.random.default_rng(seed)
    site = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    Z = np.c_[np.ones(len(site)), rng.normal(size=(len(site), 3))]
    coef = [0.3, 0.6, -0.4, 0.2] + rng.normal(size=(len(sizes), 4)) * [0.7, 0.4, 0.3, 0.0]
    size = rng.normal(size=len(sizes))[site]
    y = draw(rng, (Z * coef[site]).sum(axis=1) + 0.3 * size, loss)
    X = pd.DataFrame(Z[:, 1:] * [1, 20, 0.1] + [0, 50, -1], columns=list("abc"))
    return X.assign(size=size, site=site), y


def joint_rows(Z, tasks, n_tasks, varying):
    """The columns of μ, and then those of each task's δ."""
    return np.hstack([Z, *((tasks == t)[:, None] * Z[:, varying] for t in range(n_tasks))])


def newton(A, y, weights, precision, loss):
    """The mode, the Hessian there, and −2 log of the likelihood times the prior's kernel."""
    coef = np.zeros(A.shape[1])
    for _ in range(100):
        scores = A @ coef
        if loss == "squared":
            mean, curvature, losses = scores, 1.0, (y - scores) ** 2 / 2
        elif loss == "logistic":
            mean = expit(scores)
            curvature, losses = mean * (1 - mean), np.logaddexp(0, scores) - y * scores
        else:  # Measured from a perfect fit.
            mean = curvature = np.exp(scores)
            losses = mean - y - y * (scores - np.log(np.where(y > 0, y, 1)))
        hessian = A.T * (weights * curvature) @ A + precision
        step = np.linalg.solve(hessian, A.T @ (weights * (y - mean)) - precision @ coef)
        if np.abs(A @ step).max() < 1e-11:
            return coef, hessian, 2 * weights @ losses + coef @ precision @ coef
        coef = coef + step / (1 if loss == "squared" else max(np.abs(A @ step).max(), 1))
    raise AssertionError("Newton's method did not converge.")


@dataclass
class Dense:
    """The posterior in the user's units, at the variances that a model has found."""

    coef: np.ndarray
    covariance: np.ndarray
    varying: list
    tasks: np.ndarray

    @classmethod
    def of(cls, model, X, y, weights=None, shrinks=True):
        (inner,), tasks = model._models, np.unique(X["site"])
        names = list(X.columns.drop("site"))
        units, between = inner.units, inner.prior.covariance
        k, between = len(between), np.diag(between) if between.ndim == 1 else between
        varying, to_user = np.append(0, units.features + 1)[:k], np.diag([1, *1 / units.scale])
        to_user[0, 1:] = -units.centre / units.scale
        between = model.noise_variance_ * to_user[:k, :k] @ between @ to_user[:k, :k].T
        shrinkage, noise = np.zeros(len(names) + 1), model.noise_variance_
        shrinkage[units.features + 1] = inner.prior.precision[1:] * units.scale**2
        shrinkage *= 1 if shrinks else 1e-9  # A trace of it keeps a text feature's levels apart.
        precision = block_diag(np.diag(shrinkage / noise), *[np.linalg.inv(between)] * len(tasks))
        found = cls(None, None, varying, tasks)
        weights = (np.ones(len(y)) if weights is None else weights) / noise
        found.coef, hessian, _ = newton(found.rows(X), y, weights, precision, model.loss)
        found.covariance = np.linalg.inv(hessian)
        return found

    def rows(self, X):
        Z = np.c_[np.ones(len(X)), X.drop(columns="site").astype(float)]
        places = pd.Index(self.tasks).get_indexer(X["site"])
        return joint_rows(Z, places, len(self.tasks), self.varying)

    def task_rows(self, width):
        """They pick each task's intercept and coefficients."""
        count = len(self.tasks)
        places = np.repeat(np.arange(count), width)
        return joint_rows(np.tile(np.eye(width), (count, 1)), places, count, self.varying)

    def errors(self, rows):
        return np.sqrt(((rows @ self.covariance) * rows).sum(axis=1))
