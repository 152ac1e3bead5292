"""Which columns the model has, in which order, and the role of each."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from polytask._latent.limits import require_few_varying
from polytask._latent.sample import Sample
from polytask._latent.units import Units
from polytask._parameters import counted
from polytask._typing import Array

# A feature depends on others if they explain all of its variance but this share.
_DEPENDENCE = 1e-11


@dataclass(frozen=True, eq=False)
class Specification:
    """The model that the user asks for. The arrays have one entry for each feature."""

    loss: str
    covariance: str
    views: Array  # Numbers.
    covariates: Array  # Booleans, as is the next.
    varying: Array


@dataclass(frozen=True, eq=False)
class Columns:
    """The arrays have one entry for each of the p columns."""

    units: Units
    k: int  # The first k vary by task: the intercept and some features, or none with one task.
    views: Array  # −1 for the intercept.
    flat: Array
    aliased: Array  # Covariates whose mean effect is held at 0, since the others determine them.
    site_level: Array  # Constant within every task.


def arrange(sample: Sample, wanted: Specification) -> Columns:
    features = sample.units.features
    covariates, varying = wanted.covariates[features], wanted.varying[features]
    varying = varying & (sample.n_tasks > 1)
    if wanted.covariance == "auto":
        varying &= sample.within  # A task cannot tell any other slope from its intercept.
    else:
        require_few_varying(int(varying.sum()), wanted.covariance)
        varying &= ~_dependent(sample, varying)
    # Far too many covariates are refused before their correlations take time and memory.
    _require_rows(sample, int(covariates.sum()) // 2, covariates)
    aliased = _dependent(sample, covariates)
    _require_rows(sample, int((covariates & ~aliased).sum()), covariates)
    order = np.argsort(~varying, kind="stable")
    return Columns(
        sample.units.select(order),
        int(varying.sum()) + (sample.n_tasks > 1),
        np.append(-1, wanted.views[features][order]),
        np.append(True, (covariates & ~aliased)[order]),
        np.append(False, aliased[order]),
        np.append(True, ~sample.within[order]),
    )


def _require_rows(sample: Sample, n_flat: int, covariates: Array) -> None:
    if sample.total_weight <= n_flat + 1:
        others = f" and {counted(int(covariates.sum()), 'covariate')}" if covariates.any() else ""
        raise ValueError(
            f"The labelled rows have a total weight of {sample.total_weight:.6g} (n_samples="
            f"{sample.total_weight:.6g}), which is too little to estimate an intercept{others} "
            "with their errors. A weight counts as that many rows."
        )


def _dependent(sample: Sample, chosen: Array) -> Array:
    """The chosen features that earlier ones and the intercept determine.

    Of the 0/1 columns of one text feature, it is the first level and not the last.
    """
    positions, dependent = np.flatnonzero(chosen), np.zeros_like(chosen)
    if len(positions) < 2:
        return dependent
    correlations, units = sample.correlations(positions), sample.units.select(positions)
    factor, kept = np.zeros_like(correlations), np.zeros(0, dtype=int)
    for j in range(len(positions)):
        rank = len(kept)
        row = correlations[j] - factor[:rank, j] @ factor[:rank]
        if row[j] > _DEPENDENCE:
            factor[rank], kept = row / np.sqrt(row[j]), np.append(kept, j)
            continue
        coef = solve_triangular(factor[:rank, kept], factor[:rank, j])
        involved = np.abs(coef) > 1e-6
        others = kept[involved]
        are_levels = (
            np.allclose(coef[involved] * units.scale[j], -units.scale[others])
            and np.isclose(units.centre[others].sum() + units.centre[j], 1.0)
            and not dependent[positions[others]].any()
        )
        dependent[positions[others[0] if are_levels else j]] = True
    return dependent
