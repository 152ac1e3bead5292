"""cASO's penalty from its definition, for the models that build on it."""

import cvxpy as cp
import numpy as np


def semidefinite_penalty(coef, alpha, beta, h):
    """Ω of a CVXPY expression (T x d) and its constraints, by a Schur complement."""
    n_tasks, d = coef.shape
    eta = beta / alpha
    M, bound = cp.Variable((d, d), PSD=True), cp.Variable((n_tasks, n_tasks), symmetric=True)
    schur = cp.bmat([[eta * np.eye(d) + M, coef.T], [coef, bound]])
    return beta * (1 + eta) * cp.trace(bound), [cp.trace(M) == h, np.eye(d) - M >> 0, schur >> 0]


def penalty_by_bisection(coef, alpha, beta, h):
    eta, values = beta / alpha, np.linalg.svd(coef, compute_uv=False)
    low, high = 0.0, 1e12
    while low < (tau := (low + high) / 2) < high:
        weights = (tau * values - eta).clip(0, 1)
        low, high = (tau, high) if weights.sum() < h else (low, tau)
    return beta * (1 + eta) * np.sum(values**2 / (eta + weights))
