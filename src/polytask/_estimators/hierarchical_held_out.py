"""Held-out scores of a hierarchical model's training rows, from one fit of its variances."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from polytask._data.training import TrainingData
from polytask._latent.held_out import HeldOut
from polytask._typing import Array


class HeldOutScores:
    """From a model and what its `_fit_source` returned. The model keeps nothing of this.

    Scores are n x k in the order of X, as `_table_scores` gives them: the mean of y, or its log
    odds. They are NaN where a row has no label or no weight.
    """

    def __init__(self, model: Any, data: TrainingData, result: Any) -> None:
        self._data = data
        pairs = zip(model._models, result.rows, strict=True)  # noqa: SLF001
        self._parts = [HeldOut(*pair) for pair in pairs]

    def leave_one_out(self) -> Array:
        """Exact for the squared loss, and otherwise approximate."""
        found = np.full((self._data.n_rows, len(self._data.schema.targets)), np.nan)
        for part, rows, columns in self._places():
            found[rows[:, None], columns] = part.leave_one_out()
        return found

    def by_fold(self, folds: Array) -> tuple[Array, Array]:
        """For each fold, all rows' scores given the other folds; and those of an unseen task.

        `folds` numbers the rows of X from 0. A row with a negative number is never held out.
        """
        shape = 2, int(folds.max()) + 1, self._data.n_rows, len(self._data.schema.targets)
        found = np.full(shape, np.nan)
        for part, rows, columns in self._places():
            found[:, :, rows[:, None], columns] = part.by_fold(folds[rows], shape[1])
        return found[0], found[1]

    def _places(self) -> Iterator[tuple[HeldOut, Array, Any]]:
        """Each model with its rows of X, and its columns of the scores."""
        in_x: Any = self._data.rows
        for number, part in enumerate(self._parts):
            columns = number if self._data.schema.is_long else number + part.rows.tasks
            yield part, in_x[part.rows.index], columns
