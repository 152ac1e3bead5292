"""A stack's part of the problem on a working set."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from polytask._typing import Array


class WorkingSet(NamedTuple):
    """Where W and H may be non-zero."""

    features: Array  # Of W, view after view.
    runs: dict[int, slice]  # Each view's place among those features, if it takes part in A(w).
    views: Array  # Of H.

    def contains(self, other: "WorkingSet") -> bool:
        has_features = np.isin(other.features, self.features).all()
        return bool(has_features and np.isin(other.views, self.views).all())


class Subproblem(ABC):
    """The free entries of W and H lie side by side in one array, x.

    Each belongs to a group, whose norm is penalised. The groups are numbered: first the working
    set's features, then its views for each task in turn.
    """

    design: Any  # From x to the scores.
    runs: dict[int, slice]  # Each view's entries of W.
    groups: Array  # Of x's shape.
    target: Array
    height: int  # Of the predictions.
    # Whether the tasks share their linear systems, and so their ρ for H and for A(w).
    shares_system = shares_agreement = False

    @abstractmethod
    def entries(self, parts: Array) -> Array:
        """x, from W and H."""

    @abstractmethod
    def write(self, entries: Array, parts: Array) -> None:
        """Put x into W and H."""

    @abstractmethod
    def squares(self) -> Array:
        """For each entry of x, its column's sum of squares."""

    def from_rows(self, values: Array) -> Array:
        """T x V x m values on the agreement rows, in the coordinates of the predictions."""
        return values

    def to_rows(self, values: Array) -> Array:
        return values

    @abstractmethod
    def predictions(self, entries: Array) -> Array:
        """A(x)"""

    @abstractmethod
    def adjoint(self, predictions: Array) -> Array:
        """A*(P)"""


class StackRho(NamedTuple):
    """The weights of the linear solve's proximal terms, whose centre is (c, P)."""

    entries: Array  # Of x's shape.
    agreement: Array  # T


# x and P, each by stack.
Point = tuple[list[Array], list[Array]]

# It replaces the centre (c, P) by x and A(x), for the x that minimises
# loss(x) + Σ ρ (x − c)² / 2 + ρ ‖A(x) − P‖² / 2, and returns the residuals.
Solve = Callable[[], list[Array]]
