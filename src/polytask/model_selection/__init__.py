"""Folds, tuning and comparison for many tasks with unknown labels."""

from polytask.model_selection._compare import compare
from polytask.model_selection._comparison import Comparison
from polytask.model_selection._kfold import TaskKFold
from polytask.model_selection._search import MultiTaskSearchCV

__all__ = ["Comparison", "MultiTaskSearchCV", "TaskKFold", "compare"]
