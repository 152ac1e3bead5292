"""A model's features as its user knows them: on one scale, and with each text column whole."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from polytask._data.scaling import standard_deviations
from polytask._estimators.protocol import final_estimator, final_input, layers, schema_of, steps_of
from polytask._latent.basis import Basis
from polytask._numerics.design import Design
from polytask._typing import Array, Matrix
from polytask.preprocessing import TableEncoder


@dataclass(frozen=True, eq=False)
class TextColumn:
    """The 0/1 features `source=level` that one column became."""

    name: str
    levels: list[str]
    positions: Array
    shares: Array  # Of the rows, at each level.
    steps: Array  # From each feature's "no" to its "yes": 1, unless a later step scaled it.


class Features:
    """Without X, every feature stands alone and has a scale of 1."""

    def __init__(self, model: Any, X: Any) -> None:
        estimator, columns = final_estimator(model), schema_of(model).columns
        self.names, self.n_columns = estimator.feature_names_, len(columns.feature_names)
        self.scale, self.is_binary = np.ones(len(self.names)), np.zeros(len(self.names), dtype=bool)
        self.text_columns: list[TextColumn] = []
        # By target: what the report multiplies its effects by, for their units or a calibration.
        self.factors = np.ones(1)
        # A report names only these tasks, and gives no effect to what few rows set.
        self.tasks, self.is_rare = np.arange(len(estimator.tasks_)), self.is_binary.copy()
        if X is None:
            return
        self.table = steps_of(estimator).read(final_input(model, X))
        matrix = self.table.features
        if not len(self.names):
            return
        if len(self.names) > self.n_columns:  # A hierarchical model's interactions.
            matrix = _with_products(matrix, self.names.tolist())
        self.matrix = matrix
        n_rows, means = matrix.shape[0], matrix.mean(axis=0)
        self.scale = standard_deviations(Design(matrix, np.array([0, n_rows]), 1), np.ones(n_rows))
        self.is_binary = np.isclose(self.scale**2, means * (1 - means), atol=0)
        if not (levels := _text_levels(model)):
            return
        position = {name: j for j, name in enumerate(self.names)}
        matrix = sparse.csc_array(matrix) if sparse.issparse(matrix) else matrix
        for name, own in levels.items():
            at = np.array([position.get(f"{name}={level}", -1) for level in own])
            if len(at) > 1 and at.min() >= 0:  # A later step may have dropped some.
                column = _text_column(name, list(own), at, matrix[:, at])
                self.text_columns += [column] * bool(np.count_nonzero(column.shares) > 1)
        self.n_columns -= sum(len(column.levels) - 1 for column in self.text_columns)

    def effects(self, coef: Array, with_rare: bool = False) -> Array:
        """T x d: what one standard deviation of each feature adds to each task's score.

        A row leaves one level only for another, so a level is set against the rest of its column.
        Of two levels the first says nothing more, and gets 0.
        """
        coef = coef * np.resize(self.factors, (len(coef), 1))
        effects = coef * self.scale
        for column in self.text_columns:
            levels, shares = coef[:, column.positions] * column.steps, column.shares
            levels = levels - levels[:, :1]  # Equal levels must give exactly 0.
            own = (levels - (levels @ shares)[:, None]) * np.sqrt(shares / (1 - shares))
            own[:, 0] *= len(shares) > 2
            effects[:, column.positions] = own
        return effects if with_rare else effects * ~self.is_rare

    def sizes(self, effects: Array) -> Array:
        """d: the root mean square over tasks of the standard deviation that a column adds.

        A text column's stands at its last level, and its other levels have 0.
        """
        squares = (effects**2).mean(axis=0)
        for column in self.text_columns:
            if len(column.levels) > 2:
                total = squares[column.positions] @ (1 - column.shares)
                squares[column.positions], squares[column.positions[-1]] = 0.0, total
        return np.sqrt(squares)

    @property
    def text_column_at(self) -> dict[int, TextColumn]:
        """By the position where `sizes` has it."""
        return {int(column.positions[-1]): column for column in self.text_columns}


def _with_products(matrix: Matrix, names: list[str]) -> Matrix:
    """The names beyond the matrix's own are `a:b`."""
    position = {name: j for j, name in enumerate(names[: matrix.shape[1]])}

    def pair(name: str) -> tuple[int, int]:
        splits = ((name[:at], name[at + 1 :]) for at, sign in enumerate(name) if sign == ":")
        return next((position[a], position[b]) for a, b in splits if {a, b} <= position.keys())

    return Basis(np.array([*map(pair, names[matrix.shape[1] :])])).expand(matrix)


def _text_levels(model: Any) -> dict[str, Any]:
    """By column, from the model's own encoding and from that of an earlier step."""
    columns = schema_of(model).columns
    levels = {columns.column_names[j]: own for j, own in columns.levels.items()}
    steps = [step for layer in layers(model) for _, step in getattr(layer, "steps", ())]
    for step in steps:
        levels |= step.categories_ if isinstance(step, TableEncoder) else {}
    return levels


def _text_column(name: str, levels: list[str], positions: Array, block: Matrix) -> TextColumn:
    ends = block.min(axis=0), block.max(axis=0)
    low, high = (end.toarray().ravel() if sparse.issparse(end) else end for end in ends)
    if low.min() >= 0 and high.max() == 1:  # No step has scaled them.
        low, high = np.zeros_like(low), np.ones_like(low)
    steps = np.where(high > low, high - low, 1.0)
    shares = (block.mean(axis=0) - low) / steps
    return TextColumn(name, levels, positions, shares / (shares.sum() or 1.0), steps)
