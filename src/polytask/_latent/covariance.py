"""Ways to write Σ in free parameters, each with its penalty: −2 log of its prior density."""

from dataclasses import dataclass
from functools import cache
from typing import Protocol

import numpy as np
from scipy.special import expit

from polytask._typing import Array

# A penalty, and the gradient and information (whole, or its diagonal) of the deviance plus that.
Chained = tuple[float, Array, Array]

# A multiple of a prior's scale that real log odds hardly reach.
_FAR_TAIL = 10.0
# Up to this many columns, the whole Fisher information costs less than the steps that it saves.
_SCORING = 16


class Parametrization(Protocol):
    start: Array

    def covariance(self, point: Array) -> Array: ...

    def chain(self, point: Array, grad_covariance: Array, information: Array) -> Chained:
        """Given the deviance's derivative by Σ, and Σ_t P_t."""


@dataclass(frozen=True, eq=False)
class HalfT:
    """A prior for standard deviations, as a density of their logs, so that its mode is never 0."""

    centres: Array  # The logs of its scales.
    freedom: Array | float = 1.0
    # Where classes can be separated, the evidence grows as the scale to this power, the number of
    # flat columns. So the far tail falls faster by as much, or the scale would have no bound.
    growth: int = 0

    def chain(self, log_scales: Array) -> Chained:
        excess = log_scales - self.centres
        penalty, slope, second = -2 * excess, np.full(len(excess), -2.0), np.zeros(len(excess))
        tails = (self.freedom + 1, self.freedom), (self.growth, _FAR_TAIL**2)
        for weight, knee in tails if self.growth else tails[:1]:
            odds = 2 * excess - np.log(knee)
            rise = 2 * weight * expit(odds)
            penalty += weight * np.logaddexp(0, odds)
            slope, second = slope + rise, second + 2 * rise * expit(-odds)
        return float(penalty.sum()), slope, second


@dataclass(eq=False)
class GroupScales:
    """A diagonal Σ with one standard deviation for each group of columns, given by its log."""

    groups: Array  # k, numbered from 0
    prior: HalfT
    n_tasks: int
    task_size: float
    start: Array

    def covariance(self, point: Array) -> Array:
        return np.exp(2 * point)[self.groups]

    def chain(self, point: Array, grad_covariance: Array, information: Array) -> Chained:
        variances = self.covariance(point)
        gradient = np.bincount(self.groups, 2 * variances * grad_covariance)
        learnt = np.bincount(self.groups, variances * information)
        directions = self.n_tasks * np.minimum(np.bincount(self.groups), max(self.task_size, 1.0))
        penalty, slope, second = self.prior.chain(point)
        return penalty, gradient + slope, 4 * learnt**2 / directions + second


@dataclass(eq=False)
class ColumnScales:
    """A diagonal Σ whose log standard deviations are Gaussian about the mean of their group's."""

    common: GroupScales
    strength: float  # The prior counts about as much as this many tasks that are known exactly.
    start: Array

    @property
    def groups(self) -> Array:
        return np.arange(len(self.start))

    def covariance(self, point: Array) -> Array:
        return np.exp(2 * point)

    def chain(self, point: Array, grad_covariance: Array, information: Array) -> Chained:
        groups, variances = self.common.groups, self.covariance(point)
        shares = 1 / np.bincount(groups)
        means = np.bincount(groups, point) * shares
        penalty, slope, second = self.common.prior.chain(means)
        excess, pull = point - means[groups], 4 * self.strength
        prior_curvature = (pull * (1 - shares) + second * shares**2)[groups]
        return (
            penalty + pull / 2 * float(excess @ excess),
            2 * variances * grad_covariance + (slope * shares)[groups] + pull * excess,
            4 * self._fisher(point, information) + prior_curvature,
        )

    def complexity(self, point: Array, information: Array) -> float:
        """What integrating over the parameters adds to the penalised deviance, after Laplace."""
        groups = self.common.groups
        free = 1 - 1 / np.bincount(groups)[groups]
        return float(free @ np.log1p(self._fisher(point, information) / self.strength))

    def _fisher(self, point: Array, information: Array) -> Array:
        return (self.covariance(point) * information) ** 2 / self.common.n_tasks


@dataclass(eq=False)
class Correlated:
    """Σ = D exp(E) D, where D² is a diagonal form, and E is symmetric with a zero diagonal.

    The point holds that form's parameters, and then E's upper entries, which are Gaussian about 0.
    """

    scales: GroupScales | ColumnScales
    n_tasks: int
    strength: float
    start: Array

    def covariance(self, point: Array) -> Array:
        deviations, values, vectors = self._parts(point)
        root = deviations[:, None] * vectors * np.exp(values / 2)
        return root @ root.T

    def chain(self, point: Array, grad_covariance: Array, information: Array) -> Chained:
        own, entries = point[: len(self.scales.start)], point[len(self.scales.start) :]
        deviations, values, vectors = self._parts(point)
        axes = deviations[:, None] * vectors
        covariance = axes * np.exp(values) @ axes.T
        # The slope and the information that a diagonal Σ with the same effect of D would have.
        slope = np.sum(grad_covariance * covariance, axis=1)
        learnt = covariance @ information
        squares = learnt.diagonal() ** 2 + information.diagonal() * np.sum(learnt * covariance, 1)
        is_whole = len(values) <= _SCORING
        own_information = np.sqrt(np.abs(squares) / 2) / deviations**2 * (not is_whole)
        penalty, grad_own, curvature = self.scales.chain(
            own, slope / deviations**2, own_information
        )
        # The derivative of the matrix exponential: divided differences of exp, in its eigenbasis.
        gaps = np.maximum(np.abs(values[:, None] - values), 1e-300)
        differences = np.exp(np.maximum.outer(values, values)) * -np.expm1(-gaps) / gaps
        grad_entries = vectors @ (differences * (axes.T @ grad_covariance @ axes)) @ vectors.T
        upper = self._upper(len(values))
        gradient = np.append(grad_own, 2 * (grad_entries[upper] + self.strength * entries))
        curvature = np.append(curvature, np.full(len(entries), 2 * self.strength))
        if is_whole:
            first, second = (vectors[at] for at in np.nonzero(upper))
            by_entries = axes @ (differences * first[:, :, None] * second[:, None]) @ axes.T
            groups = self.scales.groups == np.arange(len(own))[:, None]
            halves = np.concatenate([groups[:, :, None] * covariance, by_entries])
            curvature = np.diag(curvature) + _fisher(halves, information) / self.n_tasks
        else:
            known = self._whitened(deviations, values, vectors, information)
            fisher = np.outer(known.diagonal(), known.diagonal()) + known**2
            curvature[len(own) :] += 2 * fisher[upper] / self.n_tasks
        return penalty + self.strength * float(entries @ entries), gradient, curvature

    def complexity(self, point: Array, information: Array) -> float:
        """As for `ColumnScales`: that of a whole symmetric matrix, less its diagonal's."""
        known = self._whitened(*self._parts(point), information)
        known /= np.sqrt(self.n_tasks * self.strength)
        learnt = np.maximum(np.linalg.eigvalsh(known), 0.0)
        whole = np.triu(np.log1p(np.outer(learnt, learnt))).sum()
        return float(whole - np.linalg.slogdet(np.eye(len(known)) + known**2)[1])

    def _parts(self, point: Array) -> tuple[Array, Array, Array]:
        """D's diagonal, and the eigenvalues and eigenvectors of E."""
        own, entries = point[: len(self.scales.start)], point[len(self.scales.start) :]
        deviations = np.sqrt(self.scales.covariance(own))
        matrix = np.zeros((len(deviations), len(deviations)))
        matrix[self._upper(len(matrix))] = entries
        values, vectors = np.linalg.eigh(matrix, UPLO="U")
        return deviations, values, vectors

    @staticmethod
    @cache
    def _upper(k: int) -> Array:
        return ~np.tri(k, dtype=bool)

    @staticmethod
    def _whitened(deviations: Array, values: Array, vectors: Array, information: Array) -> Array:
        root = deviations[:, None] * (vectors * np.exp(values / 2) @ vectors.T)
        return root.T @ information @ root


@dataclass(eq=False)
class CholeskyFactor:
    """Σ = B L Lᵀ Bᵀ with no penalty, where the point holds the `free` entries of L."""

    basis: Array  # B
    free: Array  # k x k: the lower triangle, or the diagonal
    n_tasks: int
    start: Array

    def covariance(self, point: Array) -> Array:
        root = self.basis @ self._factor(point)
        return root @ root.T

    def chain(self, point: Array, grad_covariance: Array, information: Array) -> Chained:
        factor = self._factor(point)
        slope, known = (self.basis.T @ m @ self.basis for m in (grad_covariance, information))
        gradient, (rows, columns) = (2 * slope @ factor)[self.free], np.nonzero(self.free)
        # Where a column of L vanishes, the curvature is all in the slope by Σ.
        curvature = 2 * np.abs(slope.diagonal())[rows]
        if len(factor) <= _SCORING:
            halves = np.eye(len(factor))[rows, :, None] * factor.T[columns, None]
            return 0.0, gradient, np.diag(curvature) + _fisher(halves, known) / self.n_tasks
        pulled = known @ factor
        fisher = np.outer(known.diagonal(), np.einsum("ij,ij->j", factor, pulled)) + pulled**2
        return 0.0, gradient, curvature + 2 * fisher[self.free] / self.n_tasks

    def _factor(self, point: Array) -> Array:
        factor = np.zeros(self.free.shape)
        factor[self.free] = point
        return factor


def _fisher(halves: Array, information: Array) -> Array:
    """tr(P A P B) for each pair of Σ's derivatives, which are `halves` plus their transposes."""
    moved = information @ (halves + halves.mT)
    shape = len(moved), information.size
    return moved.reshape(shape) @ moved.mT.reshape(shape).T
