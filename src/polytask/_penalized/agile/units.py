"""How large the labelled rows' columns are. That decides how a fit runs, and never its result."""

import numpy as np

from polytask._penalized.agile.stacks import Stack
from polytask._typing import Array, Index

# A column this many times the typical one is huge.
_HUGE = 300
# Beside a column this many times the typical one, products of rows keep few digits of the rest.
_SWAMPING = 1e5


class Units:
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
        self.is_swamped = largest > _SWAMPING * np.minimum(typicals, overall)
        # A block's is its view's typical singular value.
        widths = np.array(list(map(np.count_nonzero, by_view)))
        self.views = typicals * np.sqrt(np.maximum(widths / height, 1.0))
        # Where only some tasks' column is huge, the coefficients of the others size the feature.
        own = np.vstack([stack.norms[:, huge] for stack in stacks])
        usual = np.where(own <= limit, own, 0.0).max(axis=0)
        norms[huge] = np.where(usual > 0, usual, norms[huge])
        self.features = np.where(norms > 0, norms, norms.max() or 1.0)


def _typical(sizes: Array) -> float:
    """The lower median of those above zero, as most words of a text are in no labelled row."""
    sizes = sizes[sizes > 0]
    middle = (len(sizes) - 1) // 2
    return float(np.partition(sizes, middle)[middle]) if len(sizes) else 1.0
