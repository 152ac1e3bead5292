"""A model's features as its user knows them: on one scale, and with each text column whole."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from polytask._data.scaling import standard_deviations
from polytask._estimators.protocol import final_estimator, final_input, schema_of, steps_of
from polytask._numerics.design import Design
from polytask._typing import Array, Matrix

# The "=" of `source=level`, which is not that of `age>=65`.
_SEPARATOR = re.compile(r"(?<![<>!])=")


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
        self.names = schema_of(model).columns.feature_names
        self.scale, self.is_binary = np.ones(len(self.names)), np.zeros(len(self.names), dtype=bool)
        self.text_columns: list[TextColumn] = []
        if X is None:
            return
        self.table = steps_of(final_estimator(model)).read(final_input(model, X))
        matrix = self.table.features
        n_rows, means = matrix.shape[0], matrix.mean(axis=0)
        self.scale = standard_deviations(Design(matrix, np.array([0, n_rows]), 1), np.ones(n_rows))
        self.is_binary = np.isclose(self.scale**2, means * (1 - means), atol=0)
        by_source = defaultdict(list)
        for position, name in enumerate(self.names):
            if found := _SEPARATOR.search(name):
                by_source[name[: found.start()]].append(position)
        matrix = sparse.csc_array(matrix) if by_source and sparse.issparse(matrix) else matrix
        columns = (_text_column(self.names, np.array(at), matrix) for at in by_source.values())
        self.text_columns = [column for column in columns if column is not None]

    def effects(self, coef: Array) -> Array:
        """T x d: what one standard deviation of each feature adds to each task's score.

        A row leaves one level only for another, so a level is set against the rest of its column.
        Of two levels the first says nothing more, and gets 0.
        """
        effects = coef * self.scale
        for column in self.text_columns:
            levels, shares = coef[:, column.positions] * column.steps, column.shares
            levels = levels - levels[:, :1]  # Equal levels must give exactly 0.
            own = (levels - (levels @ shares)[:, None]) * np.sqrt(shares / (1 - shares))
            own[:, 0] *= len(shares) > 2
            effects[:, column.positions] = own
        return effects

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
    def n_columns(self) -> int:
        return len(self.names) - sum(len(column.levels) - 1 for column in self.text_columns)

    @property
    def text_column_at(self) -> dict[int, TextColumn]:
        """By the position where `sizes` has it."""
        return {int(column.positions[-1]): column for column in self.text_columns}


def _text_column(names: Array, positions: Array, matrix: Matrix) -> TextColumn | None:
    """None for features that only have such names, as the measurements `day=1` and `day=2` do."""
    block = matrix[:, positions]
    ends = block.min(axis=0), block.max(axis=0)
    low, high = (end.toarray().ravel() if sparse.issparse(end) else end for end in ends)
    scaled = low, np.where(high > low, high - low, 1.0)
    for zero, steps in (np.zeros_like(low), np.ones_like(low)), scaled:
        sums = block @ (1 / steps) - (zero / steps).sum()
        shares = (block.mean(axis=0) - zero) / steps
        # A few rows may have a level that was not in training, which is 0 in every feature.
        is_one_hot = (np.isclose(sums, 1) | np.isclose(sums, 0)).all() and sums.mean() > 0.95
        if is_one_hot and shares.min() >= 0 and np.count_nonzero(shares) > 1:
            own = names[positions].tolist()  # A source's name may hold a "=" of its own.
            signs = [found.end() for found in _SEPARATOR.finditer(own[0])]
            cut = max(end for end in signs if len({name[:end] for name in own}) == 1) - 1
            levels = [name[cut + 1 :] for name in own]
            return TextColumn(own[0][:cut], levels, positions, shares / shares.sum(), steps)
    return None
