"""Figures of fits, searches and comparisons. Each function takes `ax` and returns it."""

from polytask.plot._comparison import critical_difference, task_gains
from polytask.plot._fit import convergence, spectrum
from polytask.plot._maps import coefficients, outliers, task_similarity
from polytask.plot._tuning import tuning_curve

__all__ = [
    "coefficients",
    "convergence",
    "critical_difference",
    "outliers",
    "spectrum",
    "task_gains",
    "task_similarity",
    "tuning_curve",
]
