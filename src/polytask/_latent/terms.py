"""Which columns the model has, in which order, and which of them vary by each grouping."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from polytask._errors import InputError
from polytask._latent.families import Family
from polytask._latent.limits import require_few_effects, require_few_varying
from polytask._latent.sample import Sample
from polytask._latent.standardization import Standardization
from polytask._parameters import counted
from polytask._typing import Array

# A feature depends on others if they explain all of its variance but this share.
_DEPENDENCE = 1e-11


@dataclass(frozen=True, eq=False)
class Specification:
    """The model that the user asks for. Grouping 0 is the task, and features include a basis's."""

    family: Family
    covariance: str
    learns_noise: bool
    views: Array  # A number for each feature.
    covariates: Array  # A boolean for each feature.
    varying: Array  # Booleans: grouping by feature.
    candidates: Array  # Likewise: the slopes that may be added if the data ask for them.
    level_sets: list[Array]  # For each text column, the positions of its levels.


@dataclass(frozen=True, eq=False)
class Terms:
    units: Standardization
    # The grouping that is eliminated by blocks, and then any other that has two levels or more.
    groupings: tuple[int, ...]
    varying: list[Array]  # For each of those, its columns. A lone task has none.
    # The rest have one entry for each of the p columns.
    views: Array  # −1 for the intercept.
    flat: Array
    aliased: Array  # Covariates whose mean effect is held at 0, since the others determine them.
    site_level: Array  # Constant within every task.


def arrange(sample: Sample, wanted: Specification) -> Terms:
    units, n_levels = sample.units.with_levels(wanted.level_sets), sample.rows.all_levels
    features, references = units.features, [columns - 1 for columns in units.level_columns]
    covariates = wanted.covariates[features]
    dependent = cache(lambda chosen: _dependent(sample, np.array(chosen, bool), references))
    varying = wanted.varying[:, features] & (n_levels > 1)[:, None]
    if wanted.covariance == "auto":
        varying[0] &= sample.within  # A task cannot tell any other slope from its intercept.
    else:
        require_few_varying(int(varying.sum(axis=1).max()), wanted.covariance)
        varying &= ~np.array([dependent(tuple(own)) for own in varying])
    # Far too many covariates are refused before their correlations take time and memory.
    _require_rows(sample, int(covariates.sum()) // 2, covariates)
    aliased = dependent(tuple(covariates))
    _require_rows(sample, int((covariates & ~aliased).sum()), covariates)
    sizes = n_levels * (varying.sum(axis=1) + 1) * (n_levels > 1)
    blocked = int(sizes.argmax())
    require_few_effects(int(sizes.sum() - sizes[blocked]))
    groupings = blocked, *(g for g in np.flatnonzero(sizes).tolist() if g != blocked)
    order = np.lexsort([~varying[0], ~varying[blocked]])
    return Terms(
        units.select(order),
        groupings,
        [np.flatnonzero(np.append(sizes[g] > 0, varying[g, order])) for g in groupings],
        np.append(-1, wanted.views[features][order]),
        np.append(True, (covariates & ~aliased)[order]),
        np.append(False, aliased[order]),
        np.append(True, ~sample.within[order]),
    )


def _require_rows(sample: Sample, n_flat: int, covariates: Array) -> None:
    count = sample.rows.count
    if count <= n_flat + 1:
        others = f" and {counted(int(covariates.sum()), 'covariate')}" if covariates.any() else ""
        raise InputError(
            f"The labelled rows count as {count:.6g} (n_samples={count:.6g}), which is too few to "
            f"estimate an intercept{others} with their errors."
        )


def _dependent(sample: Sample, chosen: Array, level_sets: list[Array]) -> Array:
    """Each text feature's first level, and the chosen features that earlier ones determine."""
    dependent = np.zeros_like(chosen)
    dependent[[levels[0] for levels in level_sets if chosen[levels].all()]] = True
    positions = np.flatnonzero(chosen & ~dependent)
    if len(positions) < 2:
        return dependent
    step = len(sample.rows.y) // (200 * len(positions))
    if step > 1 and np.linalg.eigvalsh(sample.correlations(positions, step))[0] > 1e-3:
        return dependent  # What is far from dependent in some rows is not so in all.
    correlations = sample.correlations(positions)
    factor = np.zeros_like(correlations)  # Cholesky's, with a row of zeros for a dependent one.
    for j, position in enumerate(positions):
        row = correlations[j] - factor[:j, j] @ factor[:j]
        if row[j] > _DEPENDENCE:
            factor[j] = row / np.sqrt(row[j])
        else:
            dependent[position] = True
    return dependent
