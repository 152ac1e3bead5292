"""The public face of sums over rows."""

from dataclasses import dataclass
from typing import Any

from polytask._data.containers import join_views
from polytask._data.dask import is_dask
from polytask._data.summary.reading import Partition, Recipe
from polytask._data.summary.sums import MAX_BYTES, Sums, require_room
from polytask._errors import InputError
from polytask._parameters import check_flag
from polytask._state import record
from polytask._typing import Array


@record("Summary", sums="_sums")
@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """Weights, means and products of rows: all that a model with a squared loss needs of them.

    Make one with `from_data`, pool several with `+` or `sum`, and fit with an estimator's
    `fit_summary`, which gives the model that the pooled rows would. Its size does not depend on
    the number of rows. `polytask.save` and `polytask.load` write and read it.

    A sum over few rows comes close to those rows, so `save` refuses one without `keep_data=True`.
    """

    _sums: Sums

    @classmethod
    def from_data(
        cls,
        X: Any,
        y: Any,
        *,
        task_column: str | int | None = None,
        sample_weight: Any = None,
        classes: Any = None,
        by_class: bool = False,
    ) -> "Summary":
        """Summarise rows in memory, or Dask arrays or frames, in one pass.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask collection
            The rows, as for an estimator's `fit`, but with no text feature and no blank.
        y : array, frame or Dask collection of shape (n,) or (n, T)
            NaN or None marks a label as unknown.
        task_column : str or int, optional
            The name or position of the column of X that holds each row's task.
        sample_weight : array of shape (n,), optional
            A weight of 2 equals a repeated row, and 0 a removed one.
        classes : list of labels, optional
            Every label that y may have. Needed only for three or more classes that are numbers,
            which would otherwise be taken for a regression target.
        by_class : bool, default=False
            Keep each class's sums apart, as `class_weight` needs. y is then read as classes.
        """
        check_flag("by_class", by_class)
        classify = True if by_class or classes is not None else None
        recipe = Recipe(task_column, classify, classes, bool(by_class))
        return cls(read_sums(recipe, X, y, sample_weight))

    def __add__(self, other: "Summary") -> "Summary":
        """The summary of both sets of rows. Their tasks and classes may differ."""
        if not isinstance(other, Summary):
            return NotImplemented
        sums = self._sums + other._sums
        require_room(len(sums.blocks), sums.n_features, MAX_BYTES)
        return Summary(sums)

    def __polytask_sums__(self) -> Sums:
        return self._sums

    def __polytask_without_data__(self) -> dict[str, Any]:
        if reason := next(self._sums.too_close(), None):
            raise InputError(
                f"This summary would give rows away, since {reason}. Merge or leave out what is "
                "that rare, or save it with `keep_data=True` and guard the file as the data."
            )
        return {}

    def __radd__(self, other: int) -> "Summary":
        """`sum` starts from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    @property
    def n_rows(self) -> int:
        """How many rows of positive weight it stands for, labelled or not."""
        return self._sums.n_rows

    @property
    def tasks(self) -> Array:
        """The sorted task ids in the long layout; else the names or positions of y's columns."""
        return self._sums.sites if self._sums.is_long else self._sums.labels.as_targets().names

    @property
    def feature_names(self) -> Array:
        """The names of X's columns, without the task column."""
        return self._sums.columns.feature_names

    def __repr__(self) -> str:
        return (
            f"Summary(rows={self.n_rows}, features={self._sums.n_features}, "
            f"tasks={len(self.tasks)})"
        )


def read_sums(recipe: Recipe, X: Any, y: Any, sample_weight: Any) -> Sums:
    if not is_dask(X, y, sample_weight):
        X, y, sample_weight = join_views(X, y, sample_weight)
        return Partition(recipe, X, y, sample_weight).sums()
    from polytask._data.summary.partitioned import summarize

    return summarize(recipe, lambda rows, *_: (rows.sums(),), X, y, sample_weight)[0]
