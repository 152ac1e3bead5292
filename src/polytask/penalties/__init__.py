"""Penalties for `MultiTaskClassifier` and `MultiTaskRegressor`.

A penalty says what the tasks share. Its strengths, `alpha`, `beta` and `gamma`, multiply its terms.
`fit` chooses those left at None by held-out error. To write a penalty of your own,
subclass `Penalty`.
"""

from polytask.penalties._base import Penalty
from polytask.penalties._elastic import L21, ElasticNet, Ridge, TraceNorm
from polytask.penalties._feature_groups import FeatureGroups
from polytask.penalties._fused import Fused
from polytask.penalties._graph import Graph
from polytask.penalties._squared_trace_norm import SquaredTraceNorm
from polytask.penalties._two_parts import Dirty, RobustFeatures, RobustLowRank

__all__ = [
    "L21",
    "Dirty",
    "ElasticNet",
    "FeatureGroups",
    "Fused",
    "Graph",
    "Penalty",
    "Ridge",
    "RobustFeatures",
    "RobustLowRank",
    "SquaredTraceNorm",
    "TraceNorm",
]
