"""Which columns the model has, in which order, and the role of each."""

from dataclasses import dataclass

import numpy as np

from polytask._errors import InputError
from polytask._latent.families import Family
from polytask._latent.limits import require_few_varying
from polytask._latent.sample import Sample
from polytask._latent.standardization import Standardization
from polytask._parameters import counted
from polytask._typing import Array

# A feature depends on others if they explain all of its variance but this share.
_DEPENDENCE = 1e-11


@dataclass(frozen=True, eq=False)
class Specification:
    """The model that the user asks for. The arrays have one entry for each feature."""

    family: Family
    covariance: str
    views: Array  # Numbers.
    covariates: Array  # Booleans, as is the next.
    varying: Array
    level_sets: list[Array]  # For each text column, the positions of its levels.


@dataclass(frozen=True, eq=False)
class Terms:
    """The arrays have one entry for each of the p columns."""

    units: Standardization
    k: int  # The first k vary by task: the intercept and some features, or none with one task.
    views: Array  # −1 for the intercept.
    flat: Array
    aliased: Array  # Covariates whose mean effect is held at 0, since the others determine them.
    site_level: Array  # Constant within every task.


def arrange(sample: Sample, wanted: Specification) -> Terms:
    units = sample.units.with_levels(wanted.level_sets)
    features, references = units.features, [columns - 1 for columns in units.level_columns]
    covariates, varying = wanted.covariates[features], wanted.varying[features]
    varying = varying & (sample.n_tasks > 1)
    if wanted.covariance == "auto":
        varying &= sample.within  # A task cannot tell any other slope from its intercept.
    else:
        require_few_varying(int(varying.sum()), wanted.covariance)
        varying &= ~_dependent(sample, varying, references)
    # Far too many covariates are refused before their correlations take time and memory.
    _require_rows(sample, int(covariates.sum()) // 2, covariates)
    aliased = _dependent(sample, covariates, references)
    _require_rows(sample, int((covariates & ~aliased).sum()), covariates)
    order = np.argsort(~varying, kind="stable")
    return Terms(
        units.select(order),
        int(varying.sum()) + (sample.n_tasks > 1),
        np.append(-1, wanted.views[features][order]),
        np.append(True, (covariates & ~aliased)[order]),
        np.append(False, aliased[order]),
        np.append(True, ~sample.within[order]),
    )


def _require_rows(sample: Sample, n_flat: int, covariates: Array) -> None:
    if sample.total_weight <= n_flat + 1:
        others = f" and {counted(int(covariates.sum()), 'covariate')}" if covariates.any() else ""
        raise InputError(
            f"The labelled rows have a total weight of {sample.total_weight:.6g} (n_samples="
            f"{sample.total_weight:.6g}), which is too little to estimate an intercept{others} "
            "with their errors. A weight counts as that many rows."
        )


def _dependent(sample: Sample, chosen: Array, level_sets: list[Array]) -> Array:
    """Each text feature's first level, and the chosen features that earlier ones determine."""
    dependent = np.zeros_like(chosen)
    dependent[[levels[0] for levels in level_sets if chosen[levels].all()]] = True
    positions = np.flatnonzero(chosen & ~dependent)
    if len(positions) < 2:
        return dependent
    correlations = sample.correlations(positions)
    factor = np.zeros_like(correlations)  # Cholesky's, with a row of zeros for a dependent one.
    for j, position in enumerate(positions):
        row = correlations[j] - factor[:j, j] @ factor[:j]
        if row[j] > _DEPENDENCE:
            factor[j] = row / np.sqrt(row[j])
        else:
            dependent[position] = True
    return dependent
