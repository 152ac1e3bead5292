"""Which scalings of the features and targets are worth trying."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from polytask._data.source import RowSource, Source

# A feature that varies this many times more than the typical one is taken to be in other units.
_OTHER_UNITS = 1e4


def scalings_to_try(
    estimator: Any, source: Source, strengths: Mapping[str, tuple[Any, Any]]
) -> list[bool | str]:
    """Values of `standardize`, the likeliest first. `strengths` are the `_given_strengths`."""
    if estimator.standardize is not None or source.is_empty:
        return [estimator.standardize or False]
    for name, (given, _) in strengths.items():
        if name != "n_components" and given is not None and 0 < given < math.inf:
            return [False]  # That strength is in the user's units.
    scales_targets = not is_classifier(estimator) and len(source.targets.names) > 1
    scalings: list[bool | str] = ["both", "targets"] if scales_targets else [True, False]
    deviations = source.deviations()
    differ = deviations.max() > 2 * deviations.min()
    # Rare words vary far less than common ones, although their units are the same.
    is_sparse = isinstance(source, RowSource) and (source.features != 0).mean() < 0.5
    share_units = is_sparse or deviations.max() < _OTHER_UNITS * np.median(deviations)
    return scalings if differ and share_units else scalings[:1]
