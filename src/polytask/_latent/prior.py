"""The prior of the coefficients, in units of σ²."""

from dataclasses import dataclass

import numpy as np

from polytask._state import record
from polytask._typing import Array

# A prior precision that holds a mean coefficient where it is.
PINNED = 1e30


@record("HierarchicalPrior", "covariance", "precision", "flat")
@dataclass(frozen=True, eq=False)
class Prior:
    covariance: Array  # Σ: k x k, or its diagonal if it has no other entries.
    precision: Array  # λ: p
    flat: Array  # p: the columns whose λ is zero, or no more than a safeguard.

    def spread(self, rows: Array) -> Array:
        """The varying columns of these rows, times Σ."""
        varying = rows[..., : len(self.covariance)]
        return varying * self.covariance if self.covariance.ndim == 1 else varying @ self.covariance

    def products(self, a: Array, b: Array) -> Array:
        """aᵀb, or only its diagonal if Σ is held as one."""
        return np.einsum("ij,ij->j", a, b) if self.covariance.ndim == 1 else a.T @ b
