"""Where training data comes from, and the source that is rows in memory."""

import math
from copy import copy
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from polytask._data.concealment import Concealment, from_rows, usual_values
from polytask._data.folds import deal_groups, deal_rows, group_numbers
from polytask._data.labels import Coding, Targets, learn_coding, read_targets
from polytask._data.missing_views import with_blanks
from polytask._data.problem import Problem, RowProblem
from polytask._data.rarity import private_columns, zero_but
from polytask._data.repeats import merge_repeats
from polytask._data.scaling import scale_features, shift_features, standard_deviations
from polytask._data.table import Columns, Table, group_rows, learn_table
from polytask._data.weights import label_totals, read_sample_weight, weigh_labels, weight_unit
from polytask._errors import InputError
from polytask._numerics.design import Design
from polytask._typing import Array, Matrix

_MOST_STACKED = 10**9
# So small a fold is quicker dense, and its container then cannot tip a choice by rounding.
_FEW_CELLS = 2**15


class Source(Protocol):
    """Rows or sums over them. It answers questions, and leaves every decision to `training_data`.

    An owner is a column of y, at one site in the long layout. Its labelled rows fall into L kinds:
    negative and positive, or the classes of a multi-class target, or one for regression.
    """

    columns: Columns
    is_empty: bool  # Whether no row has any weight.
    ids: Array | None  # Sorted, in the long layout.
    targets: Targets  # At least y's column names.
    has_label: Any  # For each column of y.
    groups: Array | None  # For each row of X, the number of a group that is held out together.
    blanks: Any  # These two are as in `Table`.
    aside: dict[int, Array]
    weight_unit: float  # The weight that stands for one row.
    concealment: Concealment | None  # As in `TrainingData`, and set by the model.

    def private_columns(self, all_rows: bool) -> Array:
        """Whether each is one; see `rarity`. Unless `all_rows`, only labelled rows need count."""

    def with_zeros(self, columns: Array) -> "Source":
        """In the columns where this is true."""

    def find_concealment(self, is_used: Array, crowd: float) -> Concealment | None:
        """By owner, for slopes of these columns.

        Without sites, `private_columns` has seen to a column of y that every labelled row has. So
        that one counts only if it has fewer rows than both X and `crowd`.
        """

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
    concealment: Concealment | None = None

    def __init__(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        task_column: str | int | None,
        threads: int = 1,
        merges_repeats: bool = False,
        groups: Any = None,
        allows_unseen: bool = False,
    ) -> None:
        table = X if isinstance(X, Table) else learn_table(X, task_column, sample_weight)
        targets, self.blanks, self.aside = read_targets(y), table.blanks, table.aside
        require_matching(table, targets)
        weight = read_sample_weight(sample_weight, len(targets.values))
        if allows_unseen and table.task_ids is not None:
            weight = _in_labeled_sites(weight, table.task_ids, targets)
        self._order, starts, self.ids = group_rows(table.task_ids, weight)
        in_place = len(self._order) == len(weight) and (np.diff(self._order) > 0).all()
        matrix = table.features
        if not in_place:  # For short rows, `take` is several times as quick as indexing.
            is_dense = isinstance(matrix, np.ndarray)
            matrix = matrix.take(self._order, 0) if is_dense else matrix[self._order]
        self._design, self._weight = Design(matrix, starts, 1, threads), weight[self._order]
        self.columns, self.targets = table.columns, targets.select(self._order)
        self.is_empty, self.has_label = not weight.any(), self.targets.known.sum(axis=0) > 0
        self._n_rows, self._merges_repeats = len(weight), merges_repeats
        self.weight_unit = weight_unit(weight)
        self._coded: dict[Coding, Array] = {}
        self.groups = None if groups is None else group_numbers(groups, len(weight))

    @property
    def features(self) -> Matrix:
        """Of the rows that have any weight, in order of site, as are `targets` and the below."""
        return self._design.matrix

    @property
    def row_sites(self) -> Array | None:
        """Each row's position in `ids`."""
        return None if self.ids is None else _sites(self._design)

    @property
    def row_groups(self) -> Array | None:
        return None if self.groups is None else self.groups[self._order]

    def subset(self, mask: Array) -> "RowSource":
        """Some of the rows. It keeps every site, even one that is left without a row."""
        part, design = copy(self), self._design.select_rows(mask)
        if (
            not isinstance(design.matrix, np.ndarray)
            and math.prod(design.matrix.shape) <= _FEW_CELLS
        ):
            design = replace(design, matrix=design.matrix.toarray())
        vars(part).update(
            targets=self.targets.select(mask),
            _design=design,
            _order=self._order[mask],
            _weight=self._weight[mask],
            _coded={coding: y[mask] for coding, y in self._coded.items()},
        )
        return part

    def private_columns(self, all_rows: bool) -> Array:
        known, rows = self._with_blanks(), self.targets.known.sum(axis=1) > 0
        private = private_columns(known if all_rows or rows.all() else known[rows])
        is_used, owners = ~np.isin(range(known.shape[1]), private), self.columns.feature_positions
        return ~np.isin(owners, owners[is_used])  # A text feature's levels stay together.

    def find_concealment(self, is_used: Array, crowd: float) -> Concealment | None:
        is_labeled, k = self.targets.known, len(self.targets.names)
        if self.ids is None:
            enough = max(is_labeled.any(axis=1).sum(), min(crowd, len(is_labeled)))
            is_labeled = is_labeled & (is_labeled.sum(axis=0) < enough)
        rows, targets = is_labeled.nonzero()
        if not len(rows):
            return None
        known = self._with_blanks()
        owners, usual = _sites(self._design)[rows] * k + targets, usual_values(known)
        usual[~is_used] = np.nan
        sizes = np.bincount(owners, minlength=self._design.n_groups * k)
        return from_rows(known, usual, rows, owners, sizes)

    def _with_blanks(self) -> Matrix:
        blanks = None if self.blanks is None else self.blanks[self._order]
        return with_blanks(self.features, blanks, self.columns)

    def with_zeros(self, columns: Array) -> "RowSource":
        source = copy(self)
        vars(source)["_design"] = replace(self._design, matrix=zero_but(self.features, ~columns))
        return source

    def labels(self, coding: Coding, factors: Array | None) -> tuple[Array, Array]:
        """The coded labels, n x k with NaN where unknown, and how many rows each counts as."""
        y = self._y(coding)
        weight = self._weight / self.weight_unit
        return y, weigh_labels(y, weight, coding, factors, self.row_sites)

    def in_order_of_x(self, values: Array) -> Array:
        """Values by row, with NaN for the rows of weight 0."""
        complete = np.full((self._n_rows, *values.shape[1:]), np.nan)
        complete[self._order] = values
        return complete

    def folds(self, coding: Coding, n_splits: int, seed: int) -> Array:
        """Each row's fold. It depends neither on the order of the rows nor on their units."""
        sites, y = self.row_sites, self._y(coding)
        if self.groups is not None:
            folds = deal_groups(y, sites, self.groups[self._order], n_splits, seed)
            if folds.max() > 0:  # Of a single group, only rows can be held out.
                return folds
        return deal_rows(y, sites, self.features, self.deviations(), n_splits, seed)

    def coding(self, classify: bool, pos_label: Any) -> Coding:
        return learn_coding(self.targets, classify=classify, pos_label=pos_label)

    def totals(self, coding: Coding) -> Array:
        return label_totals(self._y(coding), self._weight, coding, self._design.group_sums)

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
        weights = weigh_labels(y, row_weight, coding, factors, _sites(design))
        if not keep.all() and self.ids is None:
            y, weights = (np.compress(keep, values, axis=1) for values in (y, weights))
        elif self.ids is not None and (len(keep) > len(self.ids) or not keep.all()):
            rows, columns, starts = _stacked(design, keep)
            design = replace(design, matrix=design.matrix[rows], starts=starts)
            y, weights = y[rows, columns, None], weights[rows, columns, None]
            row_weight = row_weight[rows]
        origin = np.zeros((1, design.n_features))
        if shift:  # By the labelled rows alone: a wild value elsewhere would cost them digits.
            design, origin = shift_features(design, row_weight * weights.any(axis=1))
        is_copy = design.matrix is not self._design.matrix
        design = replace(scale_features(design, scale, overwrite=is_copy), group_tasks=y.shape[1])
        return RowProblem(design, y, weights, row_weight, **options), origin

    def positions(self, keep: Array) -> tuple[Array | None, int]:
        rows = slice(None) if self.ids is None else _stacked(self._design, keep)[0]
        return None if self._merges_repeats else self._order[rows], self._n_rows

    def _y(self, coding: Coding) -> Array:
        if coding not in self._coded:
            self._coded[coding] = coding.encode(self.targets)
        return self._coded[coding]


def _in_labeled_sites(weight: Array, ids: Array, targets: Targets) -> Array:
    """A site without any label, such as a patient who dropped out, stays an unseen one."""
    is_labeled = targets.known.sum(axis=1) * weight > 0
    if is_labeled.all() or not is_labeled.any():
        return weight
    return weight * pd.Index(ids).isin(ids[is_labeled])


def _sites(design: Design) -> Array:
    return np.repeat(np.arange(design.n_groups), design.sizes)


def _stacked(design: Design, keep: Array) -> tuple[Array, Array, Array]:
    """Each kept task gets its own copy of its site's rows: those rows, y's column, the starts."""
    sites, columns = np.nonzero(keep.reshape(design.n_groups, -1))
    sizes = design.sizes[sites]
    starts = np.r_[0, np.cumsum(sizes)]
    if (
        int(starts[-1]) * design.matrix.size
        > max(_MOST_STACKED, design.matrix.size) * design.n_rows
    ):
        raise InputError(
            f"With a task column, each target or class needs its own copy of X, and together they "
            f"would pass the limit of {_MOST_STACKED:,} numbers. Fit fewer targets at a time."
        )
    rows = np.arange(starts[-1]) + np.repeat(design.starts[sites] - starts[:-1], sizes)
    return rows, np.repeat(columns, sizes), starts


def require_matching(table: Table, targets: Targets) -> None:
    n_rows, n_labels = table.features.shape[0], len(targets.values)
    if n_rows != n_labels:
        raise InputError(
            f"X and y have inconsistent numbers of samples: {n_rows} and {n_labels} rows."
        )
