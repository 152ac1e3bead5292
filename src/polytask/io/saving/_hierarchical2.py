"""Hierarchical models of format 2."""

from dataclasses import replace
from typing import Any

import numpy as np

from polytask._typing import Array


def migrate_model(model: Any) -> Any:
    units = replace(model.units, level_sets=tuple(_level_sets(model.units, model.roots.matrix)))
    return replace(model, units=units)


def _level_sets(units: Any, roots: Array) -> Any:
    """The files name no text features, so look for adjacent features that sum to 1."""
    order = np.argsort(units.features)
    order = order[(units.scale**2 <= units.centre * (1 - units.centre) * (1 + 1e-5))[order]]
    shares = np.append(0, np.cumsum(units.centre[order]))
    ends, taken = np.searchsorted(shares, shares + 1 - 1e-9).clip(max=len(order)), 0
    for start in np.flatnonzero(np.abs(shares[ends] - shares - 1) < 1e-9):
        chosen = order[start : ends[start]]
        terms = roots[:, chosen + 1] * units.scale[chosen]
        if start >= taken and np.linalg.norm(terms.sum(axis=1)) < 1e-5 * np.linalg.norm(terms):
            taken = ends[start]
            yield units.features[chosen]
