"""Folds, tuning and comparison for many tasks with unknown labels."""

# A _search is run by _tuning, which hands its _folds to the estimators' own cross-validation.
# A comparison (_compare) adds _baselines, splits each data set in _holdout, runs every model on
# every split in _testing, and returns a _comparison.

from polytask.model_selection._compare import compare
from polytask.model_selection._comparison import Comparison
from polytask.model_selection._kfold import TaskKFold
from polytask.model_selection._search import MultiTaskSearchCV

__all__ = ["Comparison", "MultiTaskSearchCV", "TaskKFold", "compare"]
