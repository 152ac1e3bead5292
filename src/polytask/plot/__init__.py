"""Figures of fits, searches and comparisons. Each function takes `ax` and returns it."""

from polytask.plot._bars import selection_frequencies, view_importance
from polytask.plot._comparison import critical_difference, task_gains
from polytask.plot._fit import convergence, spectrum
from polytask.plot._intervals import curve, effects, forest, task_differences
from polytask.plot._maps import coefficients, outliers, task_similarity
from polytask.plot._predictions import calibration, scores_by_class
from polytask.plot._tuning import tuning_curve

__all__ = [
    "calibration",
    "coefficients",
    "convergence",
    "critical_difference",
    "curve",
    "effects",
    "forest",
    "outliers",
    "scores_by_class",
    "selection_frequencies",
    "spectrum",
    "task_differences",
    "task_gains",
    "task_similarity",
    "tuning_curve",
    "view_importance",
]
