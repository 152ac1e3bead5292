"""Held-out scores of a hierarchical model's training rows, from one fit of its variances."""

from typing import Any

import numpy as np

from polytask._data.training import TrainingData
from polytask._latent.held_out import HeldOut
from polytask._typing import Array


class HeldOutScores:
    """From a model and what its `_fit_source` returned. The model keeps nothing of this."""

    def __init__(self, model: Any, data: TrainingData, result: Any) -> None:
        self._data: Any = data
        pairs = zip(model._models, result.rows, strict=True)  # noqa: SLF001
        self._parts = [HeldOut(*pair) for pair in pairs]

    def by_fold(self, folds: Array) -> tuple[Array, Array]:
        """For each fold, all rows' scores given the other folds; and those of an unseen task.

        `folds` numbers the rows of X from 0, and a negative number is never held out. Scores are
        n x k, as `_table_scores` gives them, and NaN where a row has no label or no weight.
        """
        data, n_folds = self._data, int(folds.max()) + 1
        found = np.full((2, n_folds, data.n_rows, len(data.schema.targets)), np.nan)
        for number, part in enumerate(self._parts):
            rows = data.rows[part.rows.index]
            columns = number if data.schema.is_long else number + part.rows.tasks
            found[:, :, rows[:, None], columns] = part.by_fold(folds[rows], n_folds)
        return found[0], found[1]
