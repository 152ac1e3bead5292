"""ViewRidge's model as one dense Gaussian, which shares no code with the solver."""

import numpy as np
from scipy.linalg import block_diag, null_space


def prior_covariance(X, counts, views, covariates, weights):
    """Of the coefficients, in X's units. `weights` are s by view, a₁ and a₂."""
    C = np.atleast_2d(np.cov(X.T, aweights=counts, ddof=0))
    scale, s = np.zeros(len(C)), np.zeros(len(C))
    for view, weight in zip(views, weights, strict=False):
        own = np.setdiff1d(view, covariates)
        if len(own):
            scale[own], s[own] = np.diag(C)[own].sum() ** -0.5, weight
    C = scale[:, None] * C * scale
    return scale[:, None] * (np.diag(s) + weights[-2] * C + weights[-1] * C @ C) * scale


class Gaussian:
    """Tasks (X, y) with one noise variance and common covariates."""

    def __init__(self, tasks, prior, covariates, intercept):
        self.X = block_diag(*(X for X, _ in tasks))
        self.y = np.concatenate([y for _, y in tasks])
        self.prior = block_diag(*[prior] * len(tasks))
        self.covariates, self.n_tasks = list(covariates), len(tasks)
        ones = block_diag(*(np.full((len(y), 1), float(intercept)) for _, y in tasks))
        self.flat = np.c_[ones, np.vstack([X[:, self.covariates] for X, _ in tasks])]
        self.covariance = np.eye(len(self.y)) + self.X @ self.prior @ self.X.T

    def deviance(self):
        """Of the contrasts that the flat coefficients cannot move, at the best noise variance."""
        contrasts = null_space(self.flat.T)
        z, covariance = contrasts.T @ self.y, contrasts.T @ self.covariance @ contrasts
        noise = z @ np.linalg.solve(covariance, z) / len(z)
        return np.linalg.slogdet(2 * np.pi * noise * covariance)[1] + len(z)

    def solve(self, rows=slice(None)):
        """The intercepts then covariates, and the other coefficients, given these rows."""
        flat, y = self.flat[rows], self.y[rows]
        inverse = np.linalg.inv(self.covariance[rows][:, rows])
        fixed = np.linalg.pinv(flat.T @ inverse @ flat) @ flat.T @ inverse @ y
        return fixed, self.prior @ self.X[rows].T @ inverse @ (y - flat @ fixed)

    def model(self):
        fixed, coef = self.solve()
        coef = coef.reshape(self.n_tasks, -1)
        coef[:, self.covariates] = fixed[self.n_tasks :]
        return coef, fixed[: self.n_tasks]

    def left_out(self):
        rows = np.arange(len(self.y))
        fits = (self.solve(rows != i) for i in rows)
        return np.array([self.flat[i] @ b + self.X[i] @ w for i, (b, w) in enumerate(fits)])
