"""Blanks as their expectations given the row's other features, where too few rows are complete.

This is regression calibration. What a blank hides then counts as noise that is uncorrelated with
the features, so unlike the column's mean it leaves no confounding. y has no part in it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polytask._latent.sample import LabeledRows, chunks
from polytask._numerics.design import dense
from polytask._state import FEWEST_ROWS
from polytask._typing import Array, Matrix

# Complete rows need weaker assumptions, so they serve unless they are few by both of these.
_ROWS_A_COLUMN, _GAIN = 15, 2
# The errors take the expectations as known, which holds only while most of a column is given.
_MOST_BLANK = 0.3
_LEAST_ROWS_A_COLUMN, _MOST_COLUMNS, _ROUNDS = 3, 300, 20


class Filled(NamedTuple):
    rows: LabeledRows  # Those that can be used.
    given: LabeledRows  # The same, with NaN in the blanks.
    hidden: Array  # The mean covariance of the features about what stands for them.
    counts: dict[str, float]


def fill(rows: LabeledRows, blanks: Matrix, features: Array) -> Filled | None:
    """`blanks` is rows by these features. None if the complete rows are the better choice."""
    if len(features) > _MOST_COLUMNS:
        return None
    blanks, left_out = dense(blanks).astype(bool), features[:0]
    is_usable = _usable(blanks, rows.counts)
    has_no_room = rows.counts @ ~blanks.any(axis=1) < len(features) + FEWEST_ROWS
    if has_no_room and is_usable.sum() < _LEAST_ROWS_A_COLUMN * len(features):
        # A column of occasional remarks must not cost all others their intervals.
        is_kept = blanks.mean(axis=0) <= _MOST_BLANK
        left_out, features, blanks = features[~is_kept], features[is_kept], blanks[:, is_kept]
        is_usable = _usable(blanks, rows.counts)
    rows, blanks = rows.take(is_usable), blanks[is_usable]
    is_too_few = len(blanks) < _LEAST_ROWS_A_COLUMN * max(len(features), 1)
    if is_too_few or not (blanks.any() or len(left_out)):
        return None
    matrix = np.array(dense(rows.features(slice(None))))
    matrix[:, left_out] = matrix[:, left_out].mean(axis=0)
    given, hidden = matrix.copy(), np.zeros((matrix.shape[1],) * 2)
    if blanks.any():
        values = given[:, features] = np.where(blanks, np.nan, matrix[:, features])
        features, values = (own[..., ~blanks.all(axis=0)] for own in (features, values))
        expected, hidden[np.ix_(features, features)] = _expectations(values, rows.levels[0])
        matrix[:, features] = np.where(np.isnan(values), expected, values)
    n_filled = float(rows.counts @ blanks.any(axis=1)) * rows.y.shape[1]
    counts = {"filled rows": n_filled, "features left out for blanks": float(len(left_out))}
    counts = {"complete rows": rows.count - n_filled} | {k: n for k, n in counts.items() if n}
    rows = replace(rows, matrix=matrix, index=np.arange(len(matrix)))
    return Filled(rows, replace(rows, matrix=given), hidden, counts)


def _usable(blanks: Array, counts: Array) -> Array:
    is_complete = ~blanks.any(axis=1)
    is_usable = ~blanks[:, blanks.mean(axis=0) > _MOST_BLANK].any(axis=1)
    enough = min(_ROWS_A_COLUMN * blanks.shape[1], counts @ is_usable / _GAIN)
    return np.where(counts @ is_complete < enough, is_usable, is_complete)


def _expectations(values: Array, tasks: Array) -> tuple[Array, Array]:
    """Under the normal distribution that the EM algorithm finds.

    A random intercept takes away most of a large task's mean, so the same is done here.
    """
    is_blank, sizes = np.isnan(values), np.bincount(tasks)[tasks, None]
    centre, scale = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    scale = np.where(scale > 1e-12 * np.abs(centre), scale, 1.0)
    z, (n, d) = np.nan_to_num((values - centre) / scale), values.shape
    hidden, parts = np.diag(is_blank.mean(axis=0)), [*chunks(n, d * is_blank.sum(axis=1).max())]
    for _ in range(_ROUNDS):
        sums = np.column_stack([np.bincount(tasks, column) for column in z.T])
        levels = sums[tasks] / sizes * (1 - (1 + sizes) ** -0.5)
        z -= levels
        precision = np.linalg.inv(z.T @ z / n + hidden + 1e-6 * np.eye(d))
        hidden = np.sum([_expect(z[own], is_blank[own], precision) for own in parts], axis=0) / n
        z += levels
    return centre + scale * z, hidden * np.outer(scale, scale)


def _expect(z: Array, is_blank: Array, precision: Array) -> Array:
    """In place, for all rows of as many blanks at a time. Gives the sum of their covariances."""
    sizes, total = is_blank.sum(axis=1), np.zeros_like(precision)
    pulls = np.where(is_blank, 0.0, z) @ precision
    for size in np.unique(sizes[sizes > 0]):
        rows = np.flatnonzero(sizes == size)[:, None]
        at = np.nonzero(is_blank[rows[:, 0]])[1].reshape(-1, size)
        covariances = np.linalg.inv(precision[at[:, :, None], at[:, None]])
        z[rows, at] = -(covariances @ pulls[rows, at, None])[..., 0]
        np.add.at(total, (at[:, :, None], at[:, None]), covariances)
    return total
