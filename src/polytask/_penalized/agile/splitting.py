"""Douglas-Rachford splitting on a working set, with Anderson acceleration.

A point holds x and P = A(x) end to end. One half-step is the prox of the penalties, which gives the
primal iterate. The other is that of the loss under the constraint P = A(x), a linear solve whose
multipliers give the lower bound.
"""

import math
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from polytask._numerics.anderson import Anderson
from polytask._numerics.spectrum import shrinkage
from polytask._penalized.agile.data import MAX_ORDER, AgileData
from polytask._penalized.agile.direct import DirectSubproblem, direct_solve
from polytask._penalized.agile.iterative import CGSubproblem, iterative_solve
from polytask._penalized.agile.objective import AgileDual, AgileObjective, shrink_spectra
from polytask._penalized.agile.rhos import GroupRhos, suitable_rhos
from polytask._penalized.agile.scales import shrink_unevenly
from polytask._penalized.agile.subproblem import Point, StackRho, WorkingSet
from polytask._typing import Array

_RELAXATION = 1.8  # Over-relaxation converges sooner than the plain step of 1.
# With more views than this, LAPACK finds singular values faster than our kernel.
_FEW_VIEWS = 10


class AgileSplitting:
    _point: Array
    residual_norm: float  # Of the fixed-point iteration. The gap tends to fall with it.

    def __init__(
        self,
        objective: AgileObjective,
        chosen: WorkingSet,
        parts: Array,
        dual: AgileDual,
        dtype: type,
    ) -> None:
        """It starts from W and H in `parts`, and from the multipliers that `dual` implies."""
        from polytask._penalized.agile import kernels

        self._data = data = objective.data
        self._kernels = kernels
        self._objective, self._beta, self.chosen = objective, objective.beta, chosen
        self._is_direct = _fits_directly(data, chosen)
        self.dtype = dtype if self._is_direct else np.float64
        kind = partial(DirectSubproblem, dtype=dtype) if self._is_direct else CGSubproblem
        subs: list[Any] = [kind(data, stack, chosen) for stack in data.stacks]
        self._subs = subs
        shapes = [sub.groups.shape for sub in subs]
        shapes += [(len(sub.target), len(sub.runs), sub.height) for sub in subs]
        bounds = np.cumsum([0] + [math.prod(shape) for shape in shapes]).tolist()
        self._pieces = list(zip(pairwise(bounds), shapes, strict=True))
        self._groups = np.concatenate([sub.groups for sub in subs], axis=None).astype(np.uint32)
        counts = len(chosen.features), data.shape[0] * len(chosen.views)
        self._strengths = np.repeat([float(objective.alpha), objective.gamma], counts)
        self._factors = np.empty_like(self._strengths)

        entries = [sub.entries(parts).astype(self.dtype) for sub in subs]
        predictions = [sub.predictions(x) for sub, x in zip(subs, entries, strict=True)]
        self._primal = np.concatenate(entries + predictions, axis=None)
        self._offset, self._change = np.empty_like(self._primal), np.empty_like(self._primal)
        self._set_rhos(self._suitable_rhos(), self._first_multipliers(dual, predictions))

    def step(self) -> None:
        offset, change = self._offset, self._change
        np.subtract(self._point, self._primal, out=offset)
        np.subtract(self._primal, offset, out=change)
        self._residuals = self._solve()
        change -= self._primal
        weighted = change * self._metric
        self.residual_norm = math.sqrt(weighted @ weighted)
        self._point = self._anderson.next_point(self._point + _RELAXATION * change, weighted)
        self._prox()

    def estimated_gap(self, cutoff: float) -> float:
        """The relative gap to first order. Above `cutoff`, the estimate may be too low.

        One part is the multipliers' distance from complementary slackness. The other is what the
        bound loses when each task's multipliers are scaled into their dual balls.
        """
        data, k, multipliers = self._data, len(self.chosen.features), self._multipliers()
        squares = data.products(self._residuals)
        penalties = data.products(self._residuals, [sub.target for sub in self._subs]) - squares
        objective = abs(float(penalties.sum() + squares.sum() / 2)) or 1.0
        slackness = (self._subgradient() - multipliers) @ self._primal

        def gap(largest: Array) -> float:
            return abs(float(slackness + np.abs(penalties) @ (largest - 1))) / objective

        ratios = self._group_norms(multipliers) / self._strengths
        blocks = ratios[k:].reshape(len(squares), -1)
        largest = blocks.max(axis=1, initial=ratios[:k].max(initial=1.0))
        if self.chosen.runs and gap(largest) <= cutoff:
            values = [np.linalg.eigvalsh(b @ b.mT)[:, -1] for b in self._split(multipliers)[1]]
            largest = np.maximum(largest, np.sqrt(np.abs(data.gather(values))) / self._beta)
        return gap(largest)

    def active(self) -> tuple[Array, Array]:
        """Which features of W and which views of H are not zero."""
        chosen, (n_tasks, d), k = self.chosen, self._data.shape, len(self.chosen.features)
        features, views = np.zeros(d, dtype=bool), np.zeros(len(self._data.views), dtype=bool)
        norms = self._group_norms(self._primal)
        features[chosen.features] = norms[:k]
        views[chosen.views] = norms[k:].reshape(n_tasks, len(chosen.views)).any(axis=0)
        return features, views

    def adapt_rhos(self) -> None:
        rhos = self._suitable_rhos()
        if rhos.distance(self._rhos) > 2:
            self._set_rhos(rhos, self._subgradient())

    def parts(self) -> Array:
        parts = np.zeros((2, *self._data.shape))
        for sub, entries in zip(self._subs, self._split(self._primal)[0], strict=True):
            sub.write(entries, parts)
        return parts

    def dual(self) -> tuple[list[Array], list[Array]]:
        """The last solve's residuals and B."""
        data, views, multipliers = self._data, list(self.chosen.runs), []
        for i, own in enumerate(self._split(self._multipliers())[1] if views else []):
            whole = np.zeros((len(own), len(data.views), data.stacks[i].agreement.height))
            whole[:, views] = self._subs[i].to_rows(own)
            multipliers.append(whole)
        return [own.astype(float) for own in self._residuals], multipliers

    def _suitable_rhos(self) -> GroupRhos:
        norms, predictions = self._group_norms(self._primal), self._split(self._primal)[1]
        return suitable_rhos(self._objective, self.chosen, self._subs, norms, predictions)

    def _set_rhos(self, rhos: GroupRhos, multipliers: Array) -> None:
        """Factorise for these ρ, and go on from the present iterate."""
        self._rhos, subs, data = rhos, self._subs, self._data
        by_group = np.append(rhos.features, rhos.blocks)
        self._thresholds = self._strengths / by_group
        self._rho: Array = np.empty(len(multipliers), self.dtype)
        self._rho[: len(self._groups)] = by_group[self._groups]
        self._uneven = self._precondition() if data.scales.are_uneven else None
        self._by_stack = []
        for stack, entries, predictions in zip(data.stacks, *self._split(self._rho), strict=True):
            predictions[...] = rhos.agreement[stack.tasks, None, None]
            self._by_stack.append(StackRho(entries, rhos.agreement[stack.tasks].astype(self.dtype)))
        self._metric = np.sqrt(self._rho)  # The norm in which the iteration contracts.
        self._anderson = Anderson()
        self._solve: Any = None  # Free the old matrices first.
        self._change[:] = self._primal
        solver: Any = direct_solve if self._is_direct else iterative_solve
        self._solve = solver(subs, self._by_stack, data.covariates, self._split(self._change))
        self._point = self._primal + multipliers / self._rho
        self._spectral_thresholds = [self._beta / rho.agreement for rho in self._by_stack]
        self._prox()

    def _precondition(self) -> tuple[Array, Array, Array] | None:
        """Give a huge column the ρ of a group that held it alone, or it would dominate the solve.

        It returns the affected groups' entries, with their groups and thresholds.
        """
        rhos, groups, data = self._rho[: len(self._groups)], self._groups, self._data
        norms = np.sqrt(np.concatenate([own.squares() for own in self._subs], axis=None))
        norms *= norms > data.scales.limit
        least = 3 * self._strengths[groups] * norms / data.typical_target_norm
        at = np.flatnonzero(np.isin(groups, groups[least > rhos]))
        np.maximum(rhos, least, out=rhos)
        return (at, groups[at], self._strengths[groups[at]] / rhos[at]) if len(at) else None

    def _subgradient(self) -> Array:
        """Of the penalties, at the primal iterate."""
        return self._rho * (self._point - self._primal)

    def _multipliers(self) -> Array:
        return self._rho * (self._offset + self._change)

    def _first_multipliers(self, dual: AgileDual, predictions: list[Array]) -> Array:
        views, slopes, multipliers = list(self.chosen.runs), [], []
        for i, sub in enumerate(self._subs):
            own = np.zeros_like(predictions[i])
            if own.size and dual.multipliers:
                own = sub.from_rows(dual.multipliers[i][:, views]).astype(self.dtype)
            residuals: Array = dual.residuals[i].astype(self.dtype)
            slopes.append(sub.design.transposed_dot(residuals) - sub.adjoint(own))
            multipliers.append(own)
        flat = np.concatenate(slopes + multipliers, axis=None)
        inside = 1 - shrinkage(self._group_norms(flat), self._strengths)
        flat[: len(self._groups)] *= inside[self._groups]
        return flat

    def _split(self, flat: Array) -> Point:
        pieces = [flat[start:stop].reshape(shape) for (start, stop), shape in self._pieces]
        return pieces[: len(self._subs)], pieces[len(self._subs) :]

    def _group_norms(self, flat: Array) -> Array:
        squares = np.zeros(len(self._strengths))
        self._kernels.add_group_squares(flat, self._groups, squares)
        return np.sqrt(squares)

    def _prox(self) -> None:
        point, primal, n_rows = self._point, self._primal, len(self.chosen.runs)
        self._kernels.shrink_groups(point, self._groups, self._thresholds, self._factors, primal)
        if self._uneven:
            at, groups, thresholds = self._uneven
            primal[at] = shrink_unevenly(point[at], groups, thresholds)
        pieces = zip(self._pieces[len(self._by_stack) :], self._spectral_thresholds, strict=True)
        for ((start, stop), shape), thresholds in pieces if n_rows else ():
            own, out = point[start:stop].reshape(shape), primal[start:stop].reshape(shape)
            if n_rows > _FEW_VIEWS:
                out[...] = shrink_spectra(own, thresholds[:, None])
            else:
                self._kernels.shrink_few_rows(own, thresholds, np.empty((2, n_rows, n_rows)), out)


def _fits_directly(data: AgileData, chosen: WorkingSet) -> bool:
    """Whether the dense matrices are of a moderate order, and not much larger than the data."""
    k, entries = len(chosen.features), 0
    full = [run for view, run in chosen.runs.items() if data.scales.is_ill_conditioned[view]]
    order = sum(run.stop - run.start for run in full)  # These need a full block of C.
    for stack in data.stacks:
        labeled, agreement = stack.labeled, stack.agreement
        n, m = labeled.height, agreement.height * bool(chosen.runs)
        if labeled.cholesky:
            return True
        if max(n, min(m, k), order) > MAX_ORDER:
            return False
        width = k + sum(data.block_width(view, n) for view in chosen.views)
        entries += max(labeled.n_blocks, agreement.n_blocks) * n * (width + n)
        entries += agreement.n_blocks * (m * k + order**2)
    return entries <= data.max_entries
