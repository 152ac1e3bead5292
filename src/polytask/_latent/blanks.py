"""Where few rows are complete, the effects also use rows whose blanks hide next to nothing of y.

No way of filling a blank is safe for a confounder: its effect may be curved, or it may be blank
because of its value. But whatever stands in the blanks, no effect moves by more standard errors
than the norm of what they hide of the scores, in deviations of the noise. So that is kept small.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polytask._latent.model import MixedModel
from polytask._latent.sample import LabeledRows
from polytask._numerics.design import dense
from polytask._typing import Array, Matrix

# Complete rows serve unless they are few by both of these.
_ROWS_A_COLUMN, _GAIN = 15, 2
# The norm's square. The bias nears the norm only if all of a feature lies in the rows with blanks.
_MOST_HIDDEN = 2.0
_MOST_BLANK = 0.3  # With more, the fit cannot tell what a column hides.
_MOST_COLUMNS, _ROWS_TO_JUDGE = 300, 1000
_RIDGE = 1e-8  # A text feature's levels add up to 1.
_MOST_EXPLAINED = 0.5


class Filled(NamedTuple):
    rows: LabeledRows  # Those that can be used.
    given: LabeledRows  # The same, with NaN in the blanks.
    n_filled: float  # Of those, how many have a blank.


def fill(model: MixedModel, rows: LabeledRows, blanks: Matrix, sources: Array) -> Filled | None:
    """`sources` gives each feature's column of `blanks`. None if the complete rows are to serve."""
    features = model.units.features[model.units.features < len(sources)]
    if len(features) > _MOST_COLUMNS:
        return None
    used, places = np.unique(sources[features], return_inverse=True)
    blanks = dense(blanks[:, used]).astype(bool)
    n_complete = rows.counts @ ~blanks.any(axis=1)
    if n_complete >= min(_ROWS_A_COLUMN * len(features), rows.counts.sum() / _GAIN):
        return None
    seeming = [_hidden(model, rows, own, features[places == j]) for j, own in enumerate(blanks.T)]
    # What predicts a column takes over its shrunk effect, so that it would seem to hide less.
    shares = blanks.mean(axis=0)
    is_predicted = _explained(rows, features, places) > _MOST_EXPLAINED * (1 - shares)
    hidden = np.where(is_predicted & (shares > 0), np.inf, seeming)
    order = np.argsort(hidden)
    needed = order[np.cumsum(np.sort(hidden)) > _MOST_HIDDEN]
    is_usable = blanks[:, needed].sum(axis=1) == 0
    if rows.counts @ is_usable <= _GAIN * n_complete:
        return None
    rows = rows.take(is_usable)
    matrix = np.array(dense(rows.features(slice(None))))
    matrix[:, features] = np.where(blanks[is_usable][:, places], np.nan, matrix[:, features])
    given = replace(rows, matrix=matrix, index=np.arange(len(matrix)))
    return Filled(rows, given, float(rows.count - n_complete * rows.y.shape[1]))


def _explained(rows: LabeledRows, features: Array, places: Array) -> Array:
    """Each column's adjusted R² on the others. The means in its blanks lower it by their share."""
    at = np.arange(0, len(rows.y), 1 + len(rows.y) // (5 * _ROWS_TO_JUDGE))
    matrix = dense(rows.features(at))[:, features]
    matrix = (matrix - matrix.mean(axis=0)) / matrix.std(axis=0).clip(1e-100)
    n, d = matrix.shape
    inverse = np.linalg.inv(matrix.T @ matrix / n + _RIDGE * np.eye(d))
    blocks = (inverse[np.ix_(places == j, places == j)] for j in range(places.max() + 1))
    left = np.array([np.linalg.inv(own).diagonal().mean() for own in blocks])
    return 1 - left * n / max(n - d, 1)


def _hidden(model: MixedModel, rows: LabeledRows, is_blank: Array, features: Array) -> float:
    """One column's part of the squared norm, as the rows that give the column tell it."""
    if not 0 < is_blank.mean() <= _MOST_BLANK:
        return np.inf if is_blank.any() else 0.0
    at = np.flatnonzero(~is_blank)
    some, is_wide = rows.take(at[:: 1 + len(at) // _ROWS_TO_JUDGE]), rows.y.shape[1] > 1
    matrix = np.array(dense(some.features(slice(None))))
    scores = model.scores(matrix, some.levels, is_wide)[0]
    matrix[:, features] = dense(rows.features(np.flatnonzero(is_blank)[:1]))[:, features]
    squares = (scores - model.scores(matrix, some.levels, is_wide)[0]) ** 2
    if not model.family.has_scale:
        squares *= model.family.derivatives(scores[:, 0] + some.offset, some.y[:, 0])[2][:, None]
    weight = (rows.counts * rows.weights) @ is_blank
    return float(weight * squares.sum(axis=1).mean() / model.noise_variance)
