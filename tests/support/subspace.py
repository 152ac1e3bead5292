"""cASO's penalty from its definition, for the models that build on it."""

import cvxpy as cp
import numpy as np


def semidefinite_penalty(coef, alpha, beta, h):
    """Ω of a CVXPY expression (T x d) and its constraints, with one Schur complement a task."""
    n_tasks, d = coef.shape
    eta = beta / alpha
    M, bounds = cp.Variable((d, d), PSD=True), cp.Variable(n_tasks)
    constraints = [cp.trace(M) == h, np.eye(d) - M >> 0]
    for t in range(n_tasks):
        u = coef[t : t + 1]
        constraints.append(cp.bmat([[eta * np.eye(d) + M, u.T], [u, bounds[t : t + 1, None]]]) >> 0)
    return beta * (1 + eta) * cp.sum(bounds), constraints


def penalty_by_bisection(coef, alpha, beta, h):
    eta, values = beta / alpha, np.linalg.svd(coef, compute_uv=False)
    low, high = 0.0, 1e12
    for _ in range(200):
        tau = (low + high) / 2
        weights = np.clip(tau * values - eta, 0, 1)
        low, high = (tau, high) if weights.sum() < h else (low, tau)
    return beta * (1 + eta) * np.sum(values**2 / (eta + weights))
