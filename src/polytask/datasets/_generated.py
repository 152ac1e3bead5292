"""What the generators share: the record of the truth, the targets and the long layout."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from polytask._data.dataset import Dataset
from polytask._typing import Array

KINDS = ("regression", "classification")


@dataclass(frozen=True, eq=False, kw_only=True)
class GeneratedDataset(Dataset):
    X_test: Any
    y_test: Any
    coef: Array
    intercept: Array


def observe(scores: Array, kind: str, noise: float, random: np.random.RandomState) -> Array:
    """The scores with Gaussian noise or, for classes, their signs."""
    noisy = scores + random.normal(0.0, noise, scores.shape)
    return noisy if kind == "regression" else np.where(noisy > 0, 1.0, -1.0)


def long_layout(features: Array, y: Array) -> tuple[Array, Array]:
    """T x n x d features and T x n targets as rows, with the task id in column 0."""
    n_tasks, n_rows, n_features = features.shape
    X = np.empty((n_tasks, n_rows, 1 + n_features))
    X[:, :, 0], X[:, :, 1:] = np.arange(n_tasks)[:, None], features
    return X.reshape(-1, 1 + n_features), y.flatten()
