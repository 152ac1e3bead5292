"""Sample weights and class weights."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.utils import check_array

from polytask._data.labels import Coding
from polytask._errors import InputError
from polytask._parameters import check_number, listed
from polytask._typing import Array


def read_sample_weight(sample_weight: Any, n_rows: int) -> Array:
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise InputError(
            f"sample_weight needs one value for each of {n_rows} rows, not shape {weights.shape}."
        )
    if (weights < 0).any():
        raise InputError("sample_weight must not be negative.")
    return weights


def weight_unit(weights: Array) -> float:
    """The weight that stands for one row, wherever a model needs to know how much data it has.

    Fractional weights far from 1 were not meant as counts, so their size says nothing of that.
    """
    weights = weights[weights > 0]
    are_counts = (weights == weights.round()).all() or 0.5 <= weights.mean() <= 2
    return 1.0 if are_counts else float(weights.mean())


def label_totals(y: Array, row_weight: Array, coding: Coding, sums: Callable[..., Array]) -> Array:
    """The weight by owner and kind of label (see `Source`). `sums` adds up each site's rows."""
    if coding.classes is not None:
        return sums(row_weight[:, None] * (y > 0))
    kinds = [~np.isnan(y)] if coding.pairs is None else [y < 0, y > 0]
    return np.column_stack([sums(row_weight[:, None] * kind).ravel() for kind in kinds])


def class_factors(class_weight: Any, coding: Coding, totals: Array) -> Array | None:
    """The weight of each class, from the sample weights' totals by owner and class."""
    if class_weight is None:
        return None
    if isinstance(class_weight, Mapping):
        return np.resize(_given_weights(class_weight, coding), totals.shape)  # Site after site.
    if not (isinstance(class_weight, str) and class_weight == "balanced"):
        raise InputError(
            f"class_weight must be None, 'balanced' or a dict by label; got {class_weight!r}."
        )
    even = totals.mean(axis=1, keepdims=True)
    return np.divide(even, totals, out=np.zeros_like(totals), where=totals > 0)


def weigh_labels(
    y: Array, row_weight: Array, coding: Coding, factors: Array | None, sites: Array | None = None
) -> Array:
    """The weight of each coded label, n x k, from `class_factors` and each row's site."""
    weights, at = np.where(np.isnan(y), 0.0, row_weight[:, None]), 0 if sites is None else sites
    if factors is None:
        return weights
    if coding.classes is not None:
        return weights * ((y > 0) * factors[at]).sum(axis=1, keepdims=True)
    own = factors.reshape(-1, y.shape[1], 2)[at]
    return weights * np.where(y > 0, own[..., 1], own[..., 0])


def _given_weights(class_weight: Mapping[Any, float], coding: Coding) -> Array:
    labels = coding.labels
    assert labels is not None
    present = labels.ravel().tolist()
    strange = [label for label in class_weight if label not in present]
    # A fold may lack a class; only keys that leave a present class unweighted look like a slip.
    if strange and any(label not in class_weight for label in present):
        raise InputError(f"class_weight has labels that are not in y: {listed(strange)}.")
    for label, weight in class_weight.items():
        check_number(f"class_weight[{label!r}]", weight, zero=True)
    return np.reshape([float(class_weight.get(label, 1.0)) for label in present], labels.shape)
