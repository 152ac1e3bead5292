"""The multi-task models and trees, blended by held-out error."""

from polytask._estimators.ensemble.estimators import EnsembleClassifier, EnsembleRegressor

__all__ = ["EnsembleClassifier", "EnsembleRegressor"]
