"""Metrics that skip unknown labels and average over tasks."""

from polytask.metrics._functions import (
    accuracy,
    auc,
    auc_pooled,
    average_precision,
    brier,
    f1_macro,
    f1_micro,
    log_loss,
    mse,
    nmse,
    r2,
    r2_pooled,
)
from polytask.metrics._models import evaluate, evaluate_predictions, get_scorer

__all__ = [
    "accuracy",
    "auc",
    "auc_pooled",
    "average_precision",
    "brier",
    "evaluate",
    "evaluate_predictions",
    "f1_macro",
    "f1_micro",
    "get_scorer",
    "log_loss",
    "mse",
    "nmse",
    "r2",
    "r2_pooled",
]
