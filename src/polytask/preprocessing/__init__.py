"""Filters for features, tasks and rows that carry too little to learn from."""

from polytask.preprocessing._features import (
    ConstantFeatureFilter,
    RareTermFilter,
    drop_constant_features,
    drop_rare_terms,
)
from polytask.preprocessing._labels import (
    drop_rare_tasks,
    drop_rows_without_positive,
    drop_unlabeled_rows,
)

__all__ = [
    "ConstantFeatureFilter",
    "RareTermFilter",
    "drop_constant_features",
    "drop_rare_tasks",
    "drop_rare_terms",
    "drop_rows_without_positive",
    "drop_unlabeled_rows",
]
