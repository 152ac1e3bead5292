"""Folds, tuning and comparison for many tasks with unknown labels."""

# A search (_search) fits the candidates of a _grid to its _folds in _cross_validation, and learns
# _thresholds and a _calibration from the held-out scores.
# A comparison (_compare) adds _baselines, splits each data set in _holdout, runs every model on
# every split in _testing, and returns a _comparison.

from polytask.model_selection._compare import compare
from polytask.model_selection._comparison import Comparison
from polytask.model_selection._kfold import TaskKFold
from polytask.model_selection._search import MultiTaskSearchCV

__all__ = ["Comparison", "MultiTaskSearchCV", "TaskKFold", "compare"]
