"""Metrics that skip unknown labels and average over tasks."""

from polytask.metrics._functions import (
    accuracy,
    auc,
    auc_pooled,
    average_precision,
    f1_macro,
    f1_micro,
    mse,
    nmse,
    r2,
    r2_pooled,
)
from polytask.metrics._models import evaluate, get_scorer

__all__ = [
    "accuracy",
    "auc",
    "auc_pooled",
    "average_precision",
    "evaluate",
    "f1_macro",
    "f1_micro",
    "get_scorer",
    "mse",
    "nmse",
    "r2",
    "r2_pooled",
]
