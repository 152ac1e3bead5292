"""How large the labelled rows' columns are. That sets step sizes, and never the result."""

import numpy as np

from polytask._penalized.agile.stacks import Stack
from polytask._typing import Array, Index

# A column this many times the typical one is huge.
_HUGE = 300
# Beside a column this many times the typical one, products of rows keep few digits of the rest.
_ILL_CONDITIONED = 1e5


class AgileScales:
    """The size of the scores that a coefficient of 1 gives, or a block of H of norm 1."""

    def __init__(self, stacks: list[Stack], views: list[Index]) -> None:
        counts, height = [len(s.target) for s in stacks], max(s.height for s in stacks)
        squares = [(stack.norms**2).mean(axis=0) for stack in stacks]
        norms = np.sqrt(np.dot(counts, squares) / sum(counts))
        overall = _typical(norms)
        self.limit = limit = _HUGE * overall
        huge = np.flatnonzero(norms > limit)
        self.are_uneven = len(huge) > 0
        by_view = [norms[view] for view in views]
        typicals = np.array(list(map(_typical, by_view)))
        largest = np.array([own.max(initial=0.0) for own in by_view])
        self.is_ill_conditioned = largest > _ILL_CONDITIONED * np.minimum(typicals, overall)
        # Scale each block of H by its view's typical singular value.
        widths = np.array(list(map(np.count_nonzero, by_view)))
        self.views = typicals * np.sqrt(np.maximum(widths / height, 1.0))
        # Where only some tasks' column is huge, the other tasks set the feature's scale.
        own = np.vstack([stack.norms[:, huge] for stack in stacks])
        usual = np.where(own <= limit, own, 0.0).max(axis=0)
        norms[huge] = np.where(usual > 0, usual, norms[huge])
        self.features = np.where(norms > 0, norms, norms.max() or 1.0)


def _typical(sizes: Array) -> float:
    """The lower median of those above zero, as most words of a text are in no labelled row."""
    sizes = sizes[sizes > 0]
    middle = (len(sizes) - 1) // 2
    return float(np.partition(sizes, middle)[middle]) if len(sizes) else 1.0


def shrink_unevenly(values: Array, groups: Array, thresholds: Array) -> Array:
    """The prox of the groups' norms when each entry has its own threshold θ.

    It is v s / (s + θ), where the group's new norm s makes ‖v / (s + θ)‖ equal 1. The inverse of
    that length is concave in s, so Newton's method rises to the root from any point below it.
    """
    largest = np.zeros(groups.max() + 1)
    np.maximum.at(largest, groups, thresholds)
    sizes = np.maximum(np.sqrt(np.bincount(groups, values**2)) - largest, 0.0)
    for _ in range(100):
        sums = sizes[groups] + thresholds
        squares = (values / sums) ** 2
        totals, slopes = np.bincount(groups, squares), np.bincount(groups, squares / sums)
        steps = totals * (np.sqrt(totals) - 1) / np.where(totals > 1, slopes, np.inf)
        sizes += steps
        if (steps <= 1e-9 * sizes).all():
            break
    return values * sizes[groups] / (sizes[groups] + thresholds)
