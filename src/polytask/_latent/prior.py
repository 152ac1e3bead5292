"""The prior of the coefficients, in units of σ²."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from polytask._numerics.batched import row_dots
from polytask._numerics.caching import cached_property
from polytask._state import record
from polytask._typing import Array

# A prior precision that holds a mean coefficient where it is.
PINNED = 1e30
# The least eigenvalue of a sparse term's Σ. It moves no estimate, and lets Σ have an inverse.
_LEAST_VARIANCE = 1e-10


@record("HierarchicalTerm", "columns", "n_levels", "covariance")
@dataclass(frozen=True, eq=False)
class Term:
    """A grouping's random effects: for each level, one for each of some columns."""

    columns: Array
    n_levels: int
    covariance: Array  # Σ, or its diagonal if it has no other entries.

    @property
    def size(self) -> int:
        return self.n_levels * len(self.columns)

    @cached_property
    def factor(self) -> Array:
        """The symmetric L, where Σ = LLᵀ."""
        if self.covariance.ndim == 1:
            return np.diag(np.sqrt(np.maximum(self.covariance, _LEAST_VARIANCE)))
        values, vectors = np.linalg.eigh(self.covariance)
        roots = np.sqrt(np.maximum(values, _LEAST_VARIANCE * max(values[-1], 1.0)))
        return vectors * roots @ vectors.T

    @cached_property
    def whitener(self) -> Array:
        return np.linalg.inv(self.factor)

    def variances(self, rows: Array) -> Array:
        """Of the rows' scores, from a level of which nothing is known."""
        own = rows[:, self.columns]
        return row_dots(spread(self.covariance, own), own)


@record("HierarchicalPrior", "covariance", "precision", "flat", "terms")
@dataclass(frozen=True, eq=False)
class Prior:
    covariance: Array  # The blocks' Σ: k x k, or its diagonal.
    precision: Array  # λ: p
    flat: Array  # p: the columns whose λ is zero, or no more than a safeguard.
    terms: tuple[Term, ...] = ()  # The sparse ones. In β they follow μ, level after level.

    @property
    def covariances(self) -> list[Array]:
        return [self.covariance, *(term.covariance for term in self.terms)]

    @cached_property
    def spans(self) -> list[slice]:
        """Each sparse term's place among the q sparse columns."""
        ends = np.cumsum([term.size for term in self.terms])
        return [slice(end - term.size, end) for term, end in zip(self.terms, ends, strict=True)]

    @property
    def factor(self) -> sparse.csr_array:
        """The block diagonal root of the sparse columns' prior covariance."""
        values, rows, columns = [], [], []
        for term, span in zip(self.terms, self.spans, strict=True):
            at = np.nonzero(term.factor)
            starts = np.arange(span.start, span.stop, len(term.columns))[:, None]
            values.append(np.tile(term.factor[at], term.n_levels))
            rows.append(starts + at[0])
            columns.append(starts + at[1])
        places = np.concatenate(rows, axis=None), np.concatenate(columns, axis=None)
        return sparse.csr_array((np.concatenate(values), places))

    def spread(self, rows: Array) -> Array:
        """The varying columns of these rows, times the blocks' Σ."""
        return spread(self.covariance, rows[..., : len(self.covariance)])

    def effects(self, shared: Array) -> list[Array]:
        """From β, each sparse term's effects, level by column."""
        own, pairs = shared[len(self.precision) :], zip(self.terms, self.spans, strict=True)
        return [own[span].reshape(term.n_levels, -1) for term, span in pairs]

    def duals(self, shared: Array) -> list[Array]:
        """Those effects times Σ⁻¹."""
        pairs = zip(self.terms, self.effects(shared), strict=True)
        return [effects @ term.whitener.T @ term.whitener for term, effects in pairs]

    def times(self, shared: Array) -> Array:
        """The prior precision times β."""
        on_mean = self.precision * shared[: len(self.precision)]
        return np.concatenate([on_mean, *self.duals(shared)], axis=None) if self.terms else on_mean


def diagonal(covariance: Array) -> Array:
    return covariance if covariance.ndim == 1 else covariance.diagonal()


def spread(covariance: Array, rows: Array) -> Array:
    return rows * covariance if covariance.ndim == 1 else rows @ covariance


def products(covariance: Array, a: Array, b: Array) -> Array:
    """aᵀb, shaped as that Σ is."""
    return np.einsum("ij,ij->j", a, b) if covariance.ndim == 1 else a.T @ b
