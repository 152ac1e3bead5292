"""Transformers that make tables ready for a model, and filters of features, tasks and rows."""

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
from polytask.preprocessing._table_encoder import TableEncoder
from polytask.preprocessing._view_imputer import ViewImputer
from polytask.preprocessing._view_tfidf import ViewTfidf

__all__ = [
    "ConstantFeatureFilter",
    "RareTermFilter",
    "TableEncoder",
    "ViewImputer",
    "ViewTfidf",
    "drop_constant_features",
    "drop_rare_tasks",
    "drop_rare_terms",
    "drop_rows_without_positive",
    "drop_unlabeled_rows",
]
