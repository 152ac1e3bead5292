"""Penalties for `MultiTaskClassifier` and `MultiTaskRegressor`.

A penalty says what the tasks share. Its strengths, `alpha`, `beta` and `gamma`, multiply its terms.
Those left at None are set from the data, and `MultiTaskSearchCV` tunes them. To write a penalty of
your own, subclass `Penalty`.
"""

from polytask.penalties._base import Penalty
from polytask.penalties._dirty import Dirty
from polytask.penalties._elastic_net import ElasticNet
from polytask.penalties._feature_groups import FeatureGroups
from polytask.penalties._fused import Fused
from polytask.penalties._graph import Graph
from polytask.penalties._l21 import L21
from polytask.penalties._ridge import Ridge
from polytask.penalties._robust_features import RobustFeatures
from polytask.penalties._robust_low_rank import RobustLowRank
from polytask.penalties._squared_trace_norm import SquaredTraceNorm
from polytask.penalties._trace_norm import TraceNorm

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
