"""Where training data comes from, and the source that is rows in memory."""

from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from polytask._data.labels import Coding, Targets, learn_coding, read_targets
from polytask._data.problem import Problem, RowProblem
from polytask._data.repeats import merge_repeats
from polytask._data.scaling import scale_features, shift_features, standard_deviations
from polytask._data.table import Columns, Table, group_rows, read_table
from polytask._data.weights import read_sample_weight
from polytask._numerics.design import Design
from polytask._typing import Array


class Source(Protocol):
    """Rows or sums over them. It answers questions, and leaves every decision to `training_data`.

    An owner is a task in the long layout, and else a column of y. Its labelled rows fall into L
    kinds: negative and positive, or the classes of a multi-class target, or one for regression.
    """

    columns: Columns
    is_empty: bool  # Whether no row has any weight.
    ids: Array | None  # Sorted, in the long layout.
    targets: Targets  # At least y's column names.
    has_label: Array  # For each column of y.

    def coding(self, classify: bool, pos_label: Any) -> Coding: ...

    def totals(self, coding: Coding) -> Array:
        """The sample weight by owner and kind."""

    def deviations(self) -> Array:
        """Each feature's standard deviation over all rows; 1 for a constant one."""

    def problem(
        self,
        coding: Coding,
        factors: Array | None,
        keep: Array,
        scale: Array,
        shift: bool,
        **options: Any,
    ) -> tuple[Problem, Array]:
        """Of the tasks to `keep`, with the weights multiplied by `factors`, by owner and kind.

        Also the origin that was subtracted before scaling. `options` are `Problem`'s fields.
        """

    def positions(self, keep: Array) -> tuple[Array | None, int]:
        """Where in X each row of that problem is, if that is known, and X's number of rows."""


class RowSource:
    def __init__(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        task_column: str | int | None,
        threads: int = 1,
        merges_repeats: bool = False,
    ) -> None:
        table, targets = read_table(X, task_column), read_targets(y)
        require_matching(table, targets)
        weight = read_sample_weight(sample_weight, len(targets.values))
        self._order, starts, self.ids = group_rows(table.task_ids, weight)
        in_place = len(self._order) == len(weight) and (np.diff(self._order) > 0).all()
        matrix = table.features if in_place else table.features[self._order]
        self._design, self._weight = Design(matrix, starts, 1, threads), weight[self._order]
        self.columns, self.targets = table.columns, targets.select(self._order)
        self.is_empty, self.has_label = not weight.any(), self.targets.known.sum(axis=0) > 0
        self._n_rows, self._merges_repeats = len(weight), merges_repeats
        self._coded: dict[Coding, Array] = {}

    def coding(self, classify: bool, pos_label: Any) -> Coding:
        return learn_coding(self.targets, classify=classify, pos_label=pos_label)

    def totals(self, coding: Coding) -> Array:
        y, weight = self._y(coding), self._weight[:, None]
        if coding.classes is not None:
            return self._design.group_sums(weight * (y > 0))
        kinds = [self.targets.known] if coding.pairs is None else [y < 0, y > 0]
        return np.column_stack([self._design.group_sums(weight * kind).ravel() for kind in kinds])

    def deviations(self) -> Array:
        return standard_deviations(self._design, self._weight)

    def problem(
        self,
        coding: Coding,
        factors: Array | None,
        keep: Array,
        scale: Array,
        shift: bool,
        **options: Any,
    ) -> tuple[Problem, Array]:
        design, y, row_weight = self._design, self._y(coding), self._weight
        if self._merges_repeats:
            design, y, row_weight = merge_repeats(design, y, row_weight)
        weights = np.where(np.isnan(y), 0.0, row_weight[:, None])
        if factors is not None and coding.classes is not None:
            weights *= (y > 0) @ factors.T
        elif factors is not None:
            weights *= np.where(y > 0, design.by_row(factors[:, 1]), design.by_row(factors[:, 0]))
        if not keep.all() and self.ids is None:
            y, weights = (np.compress(keep, values, axis=1) for values in (y, weights))
        elif not keep.all():
            rows, starts = np.repeat(keep, design.sizes), np.r_[0, np.cumsum(design.sizes[keep])]
            design = replace(design, matrix=design.matrix[rows], starts=starts)
            y, weights, row_weight = y[rows], weights[rows], row_weight[rows]
        origin = np.zeros((1, design.n_features))
        if shift:  # By the labelled rows alone: a wild value elsewhere would cost them digits.
            design, origin = shift_features(design, row_weight * weights.any(axis=1))
        is_copy = design.matrix is not self._design.matrix
        design = replace(scale_features(design, scale, overwrite=is_copy), group_tasks=y.shape[1])
        return RowProblem(design, y, weights, row_weight, **options), origin

    def positions(self, keep: Array) -> tuple[Array | None, int]:
        rows = slice(None) if self.ids is None else np.repeat(keep, self._design.sizes)
        return None if self._merges_repeats else self._order[rows], self._n_rows

    def _y(self, coding: Coding) -> Array:
        if coding not in self._coded:
            self._coded[coding] = coding.encode(self.targets)
        return self._coded[coding]


def require_matching(table: Table, targets: Targets) -> None:
    n_rows, (n_labels, n_columns) = table.features.shape[0], targets.values.shape
    if n_rows != n_labels:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} and {n_labels} rows."
        )
    if table.task_ids is not None and n_columns > 1:
        raise ValueError(
            f"With task_column each row has one task, so y needs one column, not {n_columns}."
        )
