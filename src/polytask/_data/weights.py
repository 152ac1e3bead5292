"""Sample weights and class weights."""

from collections.abc import Mapping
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


def class_factors(class_weight: Any, coding: Coding, totals: Array) -> Array:
    """The weight of each class, from the sample weights' totals by owner and class."""
    if isinstance(class_weight, Mapping):
        return np.resize(_given_weights(class_weight, coding), totals.shape)  # Site after site.
    if not (isinstance(class_weight, str) and class_weight == "balanced"):
        raise InputError(
            f"class_weight must be None, 'balanced' or a dict by label; got {class_weight!r}."
        )
    even = totals.mean(axis=1, keepdims=True)
    return np.divide(even, totals, out=np.zeros_like(totals), where=totals > 0)


def weigh_labels(y: Array, row_weight: Array, coding: Coding, class_weight: Any) -> Array:
    """The weight of each coded label, n x k, with the classes balanced over all rows if at all."""
    weights = np.where(np.isnan(y), 0.0, row_weight[:, None])
    if class_weight is None:
        return weights
    negative, positive = ((weights * side).sum(axis=0) for side in (y < 0, y > 0))
    if coding.classes is not None:
        return weights * ((y > 0) @ class_factors(class_weight, coding, positive[None]).T)
    factors = class_factors(class_weight, coding, np.c_[negative, positive])
    return weights * np.where(y > 0, factors[:, 1], factors[:, 0])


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
