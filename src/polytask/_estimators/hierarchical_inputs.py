"""From the hierarchical estimators' parameters and data to what their engine takes."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from polytask._data.problem import Problem
from polytask._data.summary.source import _all_rows
from polytask._data.table import Columns, count_blanks
from polytask._data.training import TrainingData
from polytask._data.views import resolve_columns
from polytask._errors import InputError
from polytask._latent.basis import Basis, learn_curve
from polytask._latent.blanks import Filled, fill
from polytask._latent.families import FAMILIES
from polytask._latent.model import MixedModel
from polytask._latent.sample import LabeledRows, pseudo_rows
from polytask._latent.terms import Specification
from polytask._numerics.design import as_slice, dense
from polytask._typing import Array

# The positions in X of the columns whose combination is a grouping.
Grouping = tuple[int, ...]


def named_groupings(group_columns: Any) -> dict[tuple[Any, ...], Any]:
    """From each grouping's columns to its slopes, which are None if the data may choose."""
    if isinstance(group_columns, Mapping):
        given = [(key, [] if slopes is None else slopes) for key, slopes in group_columns.items()]
    else:
        given = [(key, None) for key in _as_list(group_columns)]
    return {(*key,) if isinstance(key, tuple | list) else (key,): own for key, own in given}


def find_groupings(group_columns: Any, columns: Columns) -> dict[Grouping, Any]:
    """As `named_groupings`, by position, and with the text columns of very many levels."""
    found: dict[Grouping, Any] = {}
    for key, slopes in named_groupings(group_columns).items():
        own = tuple(dict.fromkeys(columns.position(column, "group_columns") for column in key))
        if set(own) in [set(), {columns.task_position}, *map(set, found)]:
            message = f"`group_columns` repeats the task or another grouping with {key!r}."
            raise InputError(message, parameter="group_columns")
        found[own] = slopes
    return found | {(j,): None for j, kind in columns.kinds.items() if kind == "grouping"}


def group_labels(grouping: Grouping, aside: dict[int, Array], task_ids: Array | None) -> Array:
    """Each row's level, as text. The blanks are one level."""
    parts = [aside[j] if j in aside else np.asarray(task_ids).astype(str) for j in grouping]
    first, *others = (np.where(np.equal(part, None), "", part).astype(object) for part in parts)  # type: ignore[call-overload]
    return sum(("\x1f" + part for part in others), first)


def training_levels(data: TrainingData, groupings: list[Grouping]) -> tuple[list[Any], list[Array]]:
    """Each grouping with its sorted labels, and each one's levels by row of X."""
    if not groupings:
        return [], []
    rows, schema, ids = data.problem.require_rows(), data.schema, None
    known = np.zeros(data.n_rows, dtype=bool)
    known[data.rows[rows.loss_weights.any(axis=1)]] = True  # type: ignore[index]
    if schema.sites is not None:
        sites = np.zeros(data.n_rows, dtype=int)
        sites[data.rows] = np.repeat(np.flatnonzero(data.solved), rows.design.sizes)
        ids = schema.sites[sites // len(schema.targets)]
    labels = (np.where(known, group_labels(own, data.aside, ids), None) for own in groupings)  # type: ignore[call-overload]
    levels, names = zip(*(pd.factorize(own, sort=True) for own in labels), strict=True)
    return list(zip(groupings, names, strict=True)), list(levels)


def log_exposure(exposure: Array) -> Array:
    if not (np.isfinite(exposure) & (exposure >= 0)).all():
        message = "`exposure_column` needs a number of at least 0 in every row."
        raise InputError(message, parameter="exposure_column")
    with np.errstate(divide="ignore"):
        return np.log(exposure)


def specify(model: Any, data: TrainingData, slopes: list[Any]) -> tuple[Basis, Specification]:
    """`slopes` has an entry for each further grouping."""
    columns = data.schema.columns
    d, level_sets = len(columns.feature_positions), _level_sets(columns)
    basis = Basis(_pairs(model.interactions, columns), _curves(model.curves, data))
    width, is_auto = d + sum(basis.widths), model.covariance == "auto"

    def chosen(parameter: str, value: Any) -> Array:
        return np.isin(np.arange(width), resolve_columns(parameter, value, columns))

    views = np.zeros(d, dtype=int)
    for number, positions in enumerate(data.views.values()):
        views[positions] = number
    views = np.append(views, len(data.views) + np.repeat(range(len(basis.widths)), basis.widths))
    covariates = chosen("covariates", model.covariates)
    covariates[d : d + len(basis.pairs)] = covariates[basis.pairs].all(axis=1)
    # With its two features unshrunk, a product's shrinkage does not depend on their zeros.
    for pair in _as_list(model.interactions):
        covariates |= chosen("interactions", pair)
    varying = [chosen("varying", "all" if model.varying is None else model.varying)]
    varying += [chosen("group_columns", own) for own in slopes]
    is_open = [False, *(is_auto and own is None for own in slopes)]
    learns_noise = is_auto if model.noise is None else model.noise == "auto"
    candidates, family = np.outer(is_open, np.arange(width) < d), FAMILIES[model.loss]
    by_feature = views, covariates, np.array(varying), candidates
    return basis, Specification(family, model.covariance, learns_noise, *by_feature, level_sets)


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return [value] if isinstance(value, str) or not np.iterable(value) else list(value)


def _level_sets(columns: Columns) -> list[Array]:
    """Of text columns, and of columns `source=level`, which an earlier step may have made."""
    sets, names = defaultdict(list), columns.column_names
    for feature, j in enumerate(columns.feature_positions.tolist()):
        if j in columns.levels or "=" in names[j]:
            sets[j if j in columns.levels else names[j].partition("=")[0]].append(feature)
    return [np.array(own) for own in sets.values()]


def _pairs(interactions: Any, columns: Columns) -> Array:
    """Of features. A text column's first level is the reference, and has no product."""
    found: dict[frozenset[int], tuple[int, int]] = {}
    for pair in _as_list(interactions):
        sides = [resolve_columns("interactions", [side], columns) for side in _as_list(pair)]
        if len(sides) != 2 or not all(map(len, sides)):
            raise InputError(
                f"`interactions` needs pairs of features, and {pair!r} is none. For an effect "
                "that differs by a grouping, give `group_columns` a dict.",
                parameter="interactions",
            )
        for both in product(*(own[len(own) > 1 :].tolist() for own in sides)):
            found.setdefault(frozenset(both), both)
    return np.array(list(found.values()), dtype=int).reshape(-1, 2)


def _curves(curves: Any, data: TrainingData) -> tuple[Any, ...]:
    columns = data.schema.columns
    features = resolve_columns("curves", curves, columns)
    is_text = np.isin(columns.feature_positions[features], list(columns.levels))
    if is_text.any() and not (isinstance(curves, str) and curves == "all"):
        name = columns.column_names[columns.feature_positions[features[is_text][0]]]
        raise InputError(f"`curves` needs numbers, but {name!r} is text.", parameter="curves")
    if not len(features):
        return ()
    rows = data.problem.require_rows()
    matrix, known = rows.design.matrix, rows.loss_weights.any(axis=1)
    numeric = features[~is_text].tolist()
    count = sum(len(np.unique(dense(matrix[:10_000, [j]]))) > 2 for j in numeric)
    found = (learn_curve(j, dense(matrix[:, [j]])[known, 0], max(count, 1)) for j in numeric)
    return tuple(filter(None, found))


def labeled_rows(
    data: TrainingData,
    sites: Array,
    levels: list[Array],
    n_levels: list[int],
    exposure: Array | None,
    may_share: bool,
) -> list[LabeledRows]:
    """For each model, with the weights as counts.

    `sites` gives each of the data's sites its position. `levels`, of the further groupings, and
    `exposure` are by row of X. `n_levels` starts with the task.
    """
    problem, schema, k = data.problem, data.schema, len(data.schema.targets)
    matrix, starts, y, weights = _arrays(problem)
    solved, sizes = np.flatnonzero(data.solved)[: len(starts) - 1], np.diff(starts)

    def part(rows: Array, tasks: Array, values: Array, counts: Array, n_tasks: int) -> LabeledRows:
        in_x = rows if data.rows is None else data.rows[as_slice(rows)]
        own, shift = [tasks, *(each[in_x] for each in levels)], np.zeros(len(rows))
        if exposure is not None:
            shift = log_exposure(exposure[in_x])
        totals, ones, from_sums = [n_tasks, *n_levels[1:]], np.ones(len(rows)), data.rows is None
        found = LabeledRows(matrix, rows, own, totals, values, counts, ones, shift, from_sums)
        if (is_empty := np.isinf(shift)).any() and values[is_empty].any():
            raise InputError("A row has a count above 0, but an exposure of 0.")
        return found.take(~is_empty) if is_empty.any() else found

    if schema.is_long:
        tasks, targets = np.repeat(sites[solved // k], sizes), np.repeat(solved % k, sizes)
        by_target = (np.flatnonzero((targets == j) & (weights[:, 0] > 0)) for j in range(k))
        taken = ((rows, as_slice(rows)) for rows in by_target)
        return [part(rows, tasks[at], y[at], weights[at, 0], n_levels[0]) for rows, at in taken]
    if y.shape[1] < k:  # Sums whose columns of y have their own rows.
        return [part(np.arange(len(y)), np.repeat(solved, sizes), y, weights[:, 0], k)]
    if schema.coding.classes is not None or levels:
        by_column = [np.flatnonzero(own) for own in weights.T]
        return [
            part(at, 0 * at, y[at, j, None], weights[at, j], 1) for j, at in enumerate(by_column)
        ]
    if may_share and (weights == weights[:, :1]).all():
        rows = np.flatnonzero(weights[:, 0])
        return [part(rows, 0 * rows, y[rows], weights[rows, 0], 1)]
    tasks, rows = np.nonzero(weights.T)
    return [part(rows, tasks, y[rows, tasks, None], weights[rows, tasks], k)]


def complete_rows(data: TrainingData, rows: LabeledRows, features: Array) -> Array:
    """Which rows have no blank in any of these features that the model uses."""
    columns, is_complete = data.schema.columns, np.ones(len(rows.y), dtype=bool)
    if data.rows is None:
        return is_complete
    features = features[features < len(columns.feature_positions)]
    if data.blanks is not None:
        is_complete = count_blanks(data.blanks, columns, features)[0][data.rows[rows.index]] == 0
    weights = data.problem.require_rows().row_weight
    return is_complete & ~_filled_with_means(rows.matrix, weights)[as_slice(rows.index)]


def filled_rows(data: TrainingData, rows: LabeledRows, model: MixedModel) -> Filled | None:
    if data.blanks is None or data.rows is None:
        return None
    columns = data.schema.columns
    sources = np.searchsorted(columns.sources, columns.feature_positions)
    return fill(model, rows, data.blanks[data.rows[rows.index]], sources)


def _filled_with_means(matrix: Any, weights: Array) -> Array:
    """The rows in which an earlier step, such as TableEncoder, has put a mean in a blank.

    A feature can take its own mean too, but that is then halfway between two of its other values,
    or has at most two decimals, and no more than they have.
    """
    found = np.zeros(matrix.shape[0], dtype=bool)
    if not isinstance(matrix, np.ndarray):
        return found
    means = weights @ matrix / weights.sum()
    margins = 1e-12 * np.abs(means)
    is_mean = np.greater_equal(matrix, means - margins, order="F")  # NumPy is slow on short rows.
    is_mean &= np.less_equal(matrix, means + margins, order="F")
    for j in np.flatnonzero(is_mean.any(axis=0) & ~is_mean.all(axis=0)):
        others = matrix[~is_mean[:, j], j]
        gaps, digits = others - means[j], next((n for n in (0, 1) if _is_round(others, n)), 2)
        below, above = (np.min(own[own > 0], initial=np.inf) for own in (-gaps, gaps))
        if not (_is_round(means[j], digits) or np.isclose(below, above, atol=0)):
            found |= is_mean[:, j]
    return found


def _is_round(values: Array, digits: int) -> bool:
    return np.allclose(values, values.round(digits), rtol=1e-12, atol=1e-9)


def _arrays(problem: Problem) -> tuple[Any, Array, Array, Array]:
    if problem.rows is None:
        matrix, starts, y, weights = pseudo_rows(problem.moments)
        return matrix, starts, y, weights[:, None]
    rows = problem.rows
    return rows.design.matrix, rows.design.starts, rows.y, rows.loss_weights


def mean_weight(data: TrainingData, rows: LabeledRows) -> float:
    if data.rows is not None:
        return float(rows.counts.mean())
    sums = data.problem.sums  # type: ignore[attr-defined]
    return sum(block.moments.weight[0] for block in _all_rows(sums)) / sums.n_rows


def relative(rows: LabeledRows, unit: float | None) -> LabeledRows:
    """With the weights read as precisions in this unit, unless that is None.

    Sums no longer know their rows, so there the weights stay counts.
    """
    if unit is None:
        return rows
    if rows.from_sums:
        return replace(rows, counts=rows.counts / unit)
    return replace(rows, counts=rows.weights, weights=rows.counts / unit)
