"""The public penalties in CVXPY, written from their definitions. Coefficients are T x d."""

import cvxpy as cp
import numpy as np

from polytask import penalties as p

EDGES = [(0, 1), (1, 2, 0.5), (2, 0, 2.0)]  # Task 3 stands alone.

# For four tasks, at strengths where every term matters.
EXAMPLES = {
    "ridge": p.Ridge(alpha=0.1),
    "elastic_net": p.ElasticNet(alpha=0.1),
    "lasso": p.ElasticNet(alpha=0.05, l1_ratio=1),
    "l21": p.L21(alpha=0.15),
    "elastic_l21": p.L21(alpha=0.2, l1_ratio=0.7),
    "trace_norm": p.TraceNorm(alpha=0.15),
    "squared_trace_norm": p.SquaredTraceNorm(alpha=0.03),
    "robust_features": p.RobustFeatures(alpha=0.12, gamma=0.14),
    "robust_low_rank": p.RobustLowRank(alpha=0.15, gamma=0.12),
    "dirty": p.Dirty(alpha=0.15, gamma=0.06),
    "mean": p.Graph(alpha=0.2, beta=0.02),
    "graph": p.Graph(alpha=0.2, beta=0.02, edges=EDGES),
    "fused": p.Fused(alpha=0.02, beta=0.04, gamma=0.05, order=[2, 0, 3, 1]),
    "groups": p.FeatureGroups(alpha=0.12, features=[1, 3, 2]),
}
# Those that need no argument.
KINDS = [getattr(p, name) for name in p.__all__ if name not in ("Penalty", "FeatureGroups")]


def has_two_parts(penalty):
    return isinstance(penalty, p.RobustFeatures | p.RobustLowRank | p.Dirty)


def penalty_value(penalty, U, Q=None):
    """For a two-part penalty, U is the shared part and Q the other."""
    alpha = penalty.alpha
    entries, square, features = cp.sum(cp.abs(U)), cp.sum_squares(U), cp.sum(cp.norm(U, axis=0))
    match penalty:
        case p.Ridge():
            return alpha * square / 2
        case p.ElasticNet(l1_ratio=r):
            return alpha * r * entries + alpha * (1 - r) * square / 2
        case p.L21(l1_ratio=r):
            return alpha * r * features + alpha * (1 - r) * square / 2
        case p.FeatureGroups(features=widths):
            groups = np.split(np.arange(sum(widths)), np.cumsum(widths)[:-1])
            return alpha * sum(len(g) ** 0.5 * cp.norm(U[:, g], "fro") for g in groups)
        case p.TraceNorm():
            return alpha * cp.normNuc(U)
        case p.SquaredTraceNorm():
            return alpha * cp.square(cp.normNuc(U))
        case p.RobustFeatures(gamma=gamma):
            return alpha * features + gamma * cp.sum(cp.norm(Q, axis=1))
        case p.RobustLowRank(gamma=gamma):
            return alpha * cp.normNuc(U) + gamma * cp.sum(cp.norm(Q, axis=1))
        case p.Dirty(gamma=gamma):
            return alpha * cp.sum(cp.max(cp.abs(U), axis=0)) + gamma * cp.sum(cp.abs(Q))
        case p.Graph(beta=beta, edges=None):
            centering = np.eye(U.shape[0]) - 1 / U.shape[0]
            return alpha * cp.sum_squares(centering @ U) / 2 + beta * square / 2
        case p.Graph(beta=beta, edges=edges):
            pulls = sum((*w, 1)[0] * cp.sum_squares(U[s] - U[t]) for s, t, *w in edges)
            return alpha * pulls / 2 + beta * square / 2
        case p.Fused(beta=beta, gamma=gamma, order=order):
            changes = cp.sum(cp.abs(U[order[1:]] - U[order[:-1]]))
            return alpha * entries + beta * changes + gamma * features
