"""Douglas-Rachford splitting on a working set, with Anderson acceleration.

A point holds x and P = A(x) end to end. One side of the splitting shrinks each by its own penalty,
which gives the candidate. The other is the loss with the constraint P = A(x), a linear solve whose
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
from polytask._penalized.agile.direct import DirectForm, direct_solve
from polytask._penalized.agile.form import Rho, WorkingSet
from polytask._penalized.agile.iterative import IterativeForm, iterative_solve
from polytask._penalized.agile.objective import AgileObjective, Dual, shrink_spectra
from polytask._penalized.agile.rhos import Rhos, suitable_rhos
from polytask._penalized.agile.stiff import least_rhos, shrink_unevenly
from polytask._typing import Array

_RELAXATION = 1.8  # Steps longer than the plain one, which is 1, converge sooner.
# With more views than this, LAPACK finds singular values faster than our kernel.
_FEW_VIEWS = 10


class Splitting:
    _point: Array
    distance: float  # Between the two sides' last iterates. The gap tends to fall with it.

    def __init__(
        self, objective: AgileObjective, chosen: WorkingSet, parts: Array, dual: Dual, dtype: type
    ) -> None:
        """It starts from W and H in `parts`, and from the multipliers that `dual` implies."""
        from polytask._penalized.agile import kernels

        self._data = data = objective.data
        self._kernels = kernels
        self._objective, self._beta, self.chosen = objective, objective.beta, chosen
        self._is_direct = _fits_directly(data, chosen)
        self.dtype = dtype if self._is_direct else np.float64
        kind = partial(DirectForm, dtype=dtype) if self._is_direct else IterativeForm
        forms: list[Any] = [kind(data, stack, chosen) for stack in data.stacks]
        self._forms = forms
        shapes = [form.groups.shape for form in forms]
        shapes += [(len(form.target), len(form.runs), form.height) for form in forms]
        bounds = np.cumsum([0] + [math.prod(shape) for shape in shapes]).tolist()
        self._pieces = list(zip(pairwise(bounds), shapes, strict=True))
        self._groups = np.concatenate([form.groups for form in forms], axis=None).astype(np.uint32)
        self._strengths = np.full(
            len(chosen.features) + data.shape[0] * len(chosen.views), objective.gamma
        )
        self._strengths[: len(chosen.features)] = objective.alpha
        self._factors = np.empty_like(self._strengths)

        entries = [form.entries(parts).astype(self.dtype) for form in forms]
        predictions = [form.predictions(x) for form, x in zip(forms, entries, strict=True)]
        self._shrunk = np.concatenate(entries + predictions, axis=None)
        self._offset, self._change = np.empty_like(self._shrunk), np.empty_like(self._shrunk)
        self._tie(self._suitable_rhos(), self._first_multipliers(dual, predictions))

    def step(self) -> None:
        offset, change = self._offset, self._change
        np.subtract(self._point, self._shrunk, out=offset)
        np.subtract(self._shrunk, offset, out=change)
        self._residuals = self._solve()
        change -= self._shrunk
        weighted = change * self._metric
        self.distance = math.sqrt(weighted @ weighted)
        self._point = self._anderson.next_point(self._point + _RELAXATION * change, weighted)
        self._shrink()

    def likely_gap(self, bar: float) -> float:
        """The relative gap to first order. Above `bar`, the estimate may be too low.

        One part is how far the multipliers fall short of the candidate's own subgradient. The other
        is what each task's penalty loses when the bound scales its multipliers into their balls.
        """
        data, k, multipliers = self._data, len(self.chosen.features), self._multipliers()
        squares = data.products(self._residuals)
        penalties = data.products(self._residuals, [form.target for form in self._forms]) - squares
        objective = abs(float(penalties.sum() + squares.sum() / 2)) or 1.0
        shortfall = (self._subgradient() - multipliers) @ self._shrunk

        def gap(largest: Array) -> float:
            return abs(float(shortfall + np.abs(penalties) @ (largest - 1))) / objective

        ratios = self._group_norms(multipliers) / self._strengths
        blocks = ratios[k:].reshape(len(squares), -1)
        largest = blocks.max(axis=1, initial=ratios[:k].max(initial=1.0))
        if self.chosen.runs and gap(largest) <= bar:
            values = [np.linalg.eigvalsh(b @ b.mT)[:, -1] for b in self._split(multipliers)[1]]
            largest = np.maximum(largest, np.sqrt(np.abs(data.gather(values))) / self._beta)
        return gap(largest)

    def active(self) -> tuple[Array, Array]:
        """Which features of W and which views of H are not zero."""
        chosen, (n_tasks, d), k = self.chosen, self._data.shape, len(self.chosen.features)
        features, views = np.zeros(d, dtype=bool), np.zeros(len(self._data.views), dtype=bool)
        norms = self._group_norms(self._shrunk)
        features[chosen.features] = norms[:k]
        views[chosen.views] = norms[k:].reshape(n_tasks, len(chosen.views)).any(axis=0)
        return features, views

    def review_rhos(self) -> None:
        rhos = self._suitable_rhos()
        if rhos.distance(self._rhos) > 2:
            self._tie(rhos, self._subgradient())

    def parts(self) -> Array:
        parts = np.zeros((2, *self._data.shape))
        for form, entries in zip(self._forms, self._split(self._shrunk)[0], strict=True):
            form.write(entries, parts)
        return parts

    def dual(self) -> tuple[list[Array], list[Array]]:
        """The last solve's residuals and B."""
        data, views, multipliers = self._data, list(self.chosen.runs), []
        for i, own in enumerate(self._split(self._multipliers())[1] if views else []):
            whole = np.zeros((len(own), len(data.views), data.stacks[i].agreement.height))
            whole[:, views] = self._forms[i].to_rows(own)
            multipliers.append(whole)
        return [own.astype(float) for own in self._residuals], multipliers

    def _suitable_rhos(self) -> Rhos:
        norms, predictions = self._group_norms(self._shrunk), self._split(self._shrunk)[1]
        return suitable_rhos(self._objective, self.chosen, self._forms, norms, predictions)

    def _tie(self, rhos: Rhos, multipliers: Array) -> None:
        """Factorise for these ρ, and go on from the present candidate."""
        self._rhos, forms, data = rhos, self._forms, self._data
        by_group = np.append(rhos.features, rhos.blocks)
        self._thresholds = self._strengths / by_group
        self._rho: Array = np.empty(len(multipliers), self.dtype)
        self._rho[: len(self._groups)] = by_group[self._groups]
        self._uneven = self._stiffen() if data.units.are_uneven else None
        self._ties = []
        for stack, entries, predictions in zip(data.stacks, *self._split(self._rho), strict=True):
            predictions[...] = rhos.agreement[stack.tasks, None, None]
            self._ties.append(Rho(entries, rhos.agreement[stack.tasks].astype(self.dtype)))
        self._metric = np.sqrt(self._rho)  # The norm in which the iteration contracts.
        self._anderson = Anderson()
        self._solve: Any = None  # Free the old matrices first.
        self._change[:] = self._shrunk
        solver: Any = direct_solve if self._is_direct else iterative_solve
        self._solve = solver(forms, self._ties, data.covariates, *self._split(self._change))
        self._point = self._shrunk + multipliers / self._rho
        self._spectral_thresholds = [self._beta / rho.agreement for rho in self._ties]
        self._shrink()

    def _stiffen(self) -> tuple[Array, Array, Array] | None:
        """Raise the ρ of huge columns. It returns their groups' entries, groups and thresholds."""
        rhos, groups = self._rho[: len(self._groups)], self._groups
        squares = np.concatenate([form.squares() for form in self._forms], axis=None)
        least = least_rhos(self._data, self._strengths[groups], squares)
        at = np.flatnonzero(np.isin(groups, groups[least > rhos]))
        np.maximum(rhos, least, out=rhos)
        return (at, groups[at], self._strengths[groups[at]] / rhos[at]) if len(at) else None

    def _subgradient(self) -> Array:
        """Of the penalties, at the candidate."""
        return self._rho * (self._point - self._shrunk)

    def _multipliers(self) -> Array:
        return self._rho * (self._offset + self._change)

    def _first_multipliers(self, dual: Dual, predictions: list[Array]) -> Array:
        views, slopes, multipliers = list(self.chosen.runs), [], []
        for i, form in enumerate(self._forms):
            own = np.zeros_like(predictions[i])
            if own.size and dual.multipliers:
                own = form.from_rows(dual.multipliers[i][:, views]).astype(self.dtype)
            slopes.append(
                form.design.transposed_dot(dual.residuals[i].astype(self.dtype)) - form.adjoint(own)
            )
            multipliers.append(own)
        flat = np.concatenate(slopes + multipliers, axis=None)
        inside = 1 - shrinkage(self._group_norms(flat), self._strengths)
        flat[: len(self._groups)] *= inside[self._groups]
        return flat

    def _split(self, flat: Array) -> tuple[list[Array], list[Array]]:
        pieces = [flat[start:stop].reshape(shape) for (start, stop), shape in self._pieces]
        return pieces[: len(self._forms)], pieces[len(self._forms) :]

    def _group_norms(self, flat: Array) -> Array:
        squares = np.zeros(len(self._strengths))
        self._kernels.add_group_squares(flat, self._groups, squares)
        return np.sqrt(squares)

    def _shrink(self) -> None:
        point, shrunk, n_rows = self._point, self._shrunk, len(self.chosen.runs)
        self._kernels.shrink_groups(point, self._groups, self._thresholds, self._factors, shrunk)
        if self._uneven:
            at, groups, thresholds = self._uneven
            shrunk[at] = shrink_unevenly(point[at], groups, thresholds)
        pieces = zip(self._pieces[len(self._ties) :], self._spectral_thresholds, strict=True)
        for ((start, stop), shape), thresholds in pieces if n_rows else ():
            own, out = point[start:stop].reshape(shape), shrunk[start:stop].reshape(shape)
            if n_rows > _FEW_VIEWS:
                out[...] = shrink_spectra(own, thresholds[:, None])
            else:
                self._kernels.shrink_few_rows(own, thresholds, np.empty((2, n_rows, n_rows)), out)


def _fits_directly(data: AgileData, chosen: WorkingSet) -> bool:
    """Whether the dense matrices are of a moderate order, and not much larger than the data."""
    k, entries = len(chosen.features), 0
    swamped = [run for view, run in chosen.runs.items() if data.units.is_swamped[view]]
    order = sum(run.stop - run.start for run in swamped)  # These need a full block of C.
    for stack in data.stacks:
        labeled, agreement = stack.labeled, stack.agreement
        n, m = labeled.height, agreement.height * bool(chosen.runs)
        if labeled.root:
            return True
        if max(n, min(m, k), order) > MAX_ORDER:
            return False
        width = k + sum(data.block_width(view, n) for view in chosen.views)
        entries += max(labeled.n_blocks, agreement.n_blocks) * n * (width + n)
        entries += agreement.n_blocks * (m * k + order**2)
    return entries <= data.room
