"""AGILE's certified solver: the splitting, on the features and views that may be non-zero.

Every few iterations, one pass over all features looks for constraints of the dual that are violated
outside the working set. Those features and views then join it.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from polytask._numerics.caching import cached_property
from polytask._numerics.loop import Checkpoint, Result, Settings, run
from polytask._numerics.threads import blas_threads_for
from polytask._penalized.agile.objective import AgileDual, AgileObjective
from polytask._penalized.agile.splitting import AgileSplitting
from polytask._penalized.agile.subproblem import WorkingSet
from polytask._typing import Array
from polytask.penalties._norms import feature_lengths

# After this many working sets nothing leaves any more, so that they cannot cycle.
_FREE_CHOICES = 6
# The fewest iterations between two passes over all features, unless the end seems near.
_SHORTEST_RUN = 7
# Rows with fewer entries than this stay in the cache, and gain nothing from single precision.
_LEAST_FOR_SINGLE = 100_000
# A working set of this many features costs little more than one of a single feature.
_FEW_FEATURES = 100


def minimize(objective: AgileObjective, settings: Settings, state: Any = None) -> Result:
    # Many rows repay BLAS's threads, but the moments that then stand in for them may not.
    parts = {rows for stack in objective.data.stacks for rows in (stack.labeled, stack.agreement)}
    entries = sum(rows.n_blocks * rows.height**2 for rows in parts)
    with blas_threads_for(entries * objective.data.shape[1]):
        solver = _AgileSolver(objective, state, settings)
        result = run(solver, settings, start=solver.start, paced=True)
    if result.obstacle is None or (precise := objective.data.more_precise) is None:
        return result
    return minimize(replace(objective, data=precise), settings)


@dataclass(frozen=True, eq=False)
class _AgileState:
    fingerprint: object
    beta: float
    parts: Array
    dual: AgileDual


class _AgileSolver:
    """A check costs many iterations, so it asks for one only when the gap should be in `tol`."""

    _splitting: AgileSplitting
    _trigger: float  # The fixed-point residual at which the gap is next worth estimating.
    _has_slack: bool  # Whether every constraint outside the set is safely inactive.

    def __init__(self, objective: AgileObjective, state: Any, settings: Settings) -> None:
        self._objective, self._data, self._tol = objective, objective.data, settings.loosest_tol
        self._parts, self._dual = np.zeros((2, *self._data.shape)), objective.null_dual()
        by_alpha = self._dual.features.max() / objective.alpha
        is_near = max(by_alpha, self._dual.blocks.max() / objective.gamma) < 1.2
        self.start = objective.checkpoint(self._parts, self._dual if is_near else None)
        if isinstance(state, _AgileState) and state.parts.shape == self._parts.shape:
            self._resume(state)
        self._iteration = self._n_choices = 0
        self._target = 0.9 * self._tol  # For the estimated gap.
        self._next: WorkingSet | None = None
        self._adapts_rho = self._is_scanned = False

    def step(self) -> bool:
        if not self._iteration:
            shared, outlier = self._parts
            sizes = feature_lengths(shared), self._data.block_norms(outlier).sum(axis=0)
            self._begin(self._choose(sizes[0] > 0, sizes[1] > 0))
        elif self._next is not None:
            self._parts = self._splitting.parts()
            self._begin(self._next)
        elif self._adapts_rho:
            self._splitting.adapt_rhos()
        self._splitting.step()
        self._iteration += 1
        self._adapts_rho = self._is_scanned = False
        is_due = self._iteration >= self._due
        residual = self._splitting.residual_norm
        if not is_due and residual > self._trigger:
            return False
        estimate = self._splitting.estimated_gap(math.inf if is_due else self._target)
        self._trigger = residual * (2 * self._target / estimate) ** 0.8 if estimate else math.inf
        return (is_due or estimate <= self._target) and self._plan(estimate)

    def check(self) -> Checkpoint:
        if not self._is_scanned:
            self._scan()
        self._has_slack = False  # If the fit goes on, B may have drifted since that was judged.
        self._parts = self._splitting.parts()
        point = self._objective.checkpoint(self._parts, self._dual)
        gap = point.objective - (point.lower_bound or 0.0)
        allowed = self._tol * point.objective
        # A rough fit may go on although its gap is within `tol`.
        target = self._last[1] * (0.9 * allowed / gap if gap > allowed else 0.5)
        self._target = max(target, self._target / 5)  # Bounded, since one check may be an outlier.
        # The multipliers can look settled while the iterate drifts, under a ρ that is too small.
        self._adapts_rho |= gap > 10 * allowed
        return point

    def state(self) -> _AgileState:
        return _AgileState(self._data.fingerprint, self._objective.beta, self._parts, self._dual)

    def _resume(self, state: _AgileState) -> None:
        objective, data = self._objective, self._data
        if not state.parts.any():
            return
        self._parts = state.parts
        if state.fingerprint != data.fingerprint:
            self._dual = objective.dual(data.fit(state.parts.sum(axis=0))[0], [])
        else:  # B is a subgradient, and so scales with its strength.
            multipliers = [b * (objective.beta / state.beta) for b in state.dual.multipliers]
            self._dual = replace(state.dual, multipliers=multipliers if objective.beta else [])

    def _begin(self, chosen: WorkingSet) -> None:
        if self._n_choices:
            del self._splitting  # Free its matrices first.
        start = self._parts, self._dual
        self._splitting = AgileSplitting(self._objective, chosen, *start, self._dtype())
        self._n_choices += 1
        self._next, self._last = None, (self._iteration, 1.0)
        self._due = self._iteration + _SHORTEST_RUN
        self._trigger, self._has_slack = math.inf, False

    def _plan(self, estimate: float) -> bool:
        """Decide on the next working set or ρ, and on whether to check now."""
        splitting, chosen = self._splitting, self._splitting.chosen
        (then, earlier), self._last = self._last, (self._iteration, estimate)
        self._due = self._iteration + max(_SHORTEST_RUN, self._iteration // 2)
        needs_double = self._dtype() is np.float64 and splitting.dtype is np.float32
        if estimate <= self._target or needs_double or not self._has_slack:
            outside = self._scan()
            self._has_slack = outside + 3 * estimate < 1
            if outside - 1 > max(self._target / 2, 0.3 * estimate):
                wider = self._choose(*splitting.active())
                if not chosen.contains(wider):  # Larger violations inside come first.
                    self._next = wider
                    return False
        if needs_double:
            self._next = chosen
            return False
        # A new factorisation costs about ten iterations, and so does not pay near the end.
        rate = (estimate / earlier) ** (1 / (self._iteration - then)) if estimate < earlier else 1.0
        self._adapts_rho = estimate * rate**25 > self._target
        # The loop must also see a fit that stalls.
        return estimate <= self._target or self._iteration > 100

    def _scan(self) -> float:
        """One pass over all features: the largest dual norm outside the set, over its strength."""
        objective, chosen = self._objective, self._splitting.chosen
        self._dual, self._is_scanned = objective.dual(*self._splitting.dual()), True
        features, views = self._dual.features.copy(), self._dual.blocks.max(axis=0)
        features[chosen.features] = views[chosen.views] = 0.0
        return max(features.max() / objective.alpha, views.max() / objective.gamma)

    def _choose(self, features: Array, views: Array) -> WorkingSet:
        """These, which are not zero, and those whose constraints are violated or nearly so."""
        objective, data = self._objective, self._data
        scores = self._dual.features / objective.alpha
        view_scores = self._dual.blocks.max(axis=0) / objective.gamma
        # The residual will shrink until the worst constraint holds, and the others fall with it.
        is_warm = not self._iteration and (features.any() or views.any())
        views = views | (view_scores > 0.7 * (max(scores.max(), 1.0) if is_warm else 1.0))
        cutoff = (0.5 if self._parts.any() else 0.7) * max(view_scores.max(), 1.0)
        if len(scores) > _FEW_FEATURES and scores.max() > cutoff:
            # Agreement tends to bring in others, once one feature is in.
            cutoff = min(cutoff, np.partition(scores, -_FEW_FEATURES - 1)[-_FEW_FEATURES - 1])
        near = np.flatnonzero(~features & (scores > cutoff))
        count = int(max(_FEW_FEATURES, 3 * data.height, features.sum()))
        if data.is_block_sparse:  # A feature then costs only its few stored values.
            count *= data.shape[0]
        if len(near) > count:
            near = near[np.argpartition(-scores[near], count)[:count]]
        features[near] = True
        if features.mean() > 0.5 or (features.any() and len(features) <= 150):
            features |= scores > 0
        if self._n_choices >= _FREE_CHOICES:
            features[self._splitting.chosen.features] = views[self._splitting.chosen.views] = True
        by_view = [own[features[own] & math.isfinite(objective.alpha)] for own in data.positions]
        bounds = pairwise(np.cumsum([0, *map(len, by_view)]).tolist())
        runs = {view: slice(a, b) for view, (a, b) in enumerate(bounds) if b > a}
        return WorkingSet(
            np.concatenate(by_view),
            runs if objective.beta and data.row_ratio else {},
            np.flatnonzero(views & math.isfinite(objective.gamma)),
        )

    def _dtype(self) -> type:
        """Single precision is faster, and serves while all goes well. No proof relies on it."""
        is_easy = self._target > 3e-6 and self._iteration < 150 and self._suits_single
        return np.float32 if is_easy else np.float64

    @cached_property
    def _suits_single(self) -> bool:
        objective, data = self._objective, self._data
        parts = [rows for stack in data.stacks for rows in (stack.labeled, stack.agreement)]
        if data.shape[1] * sum(rows.sqrt_weights.size for rows in parts) < _LEAST_FOR_SINGLE:
            return False
        norms, target = data.scales.features, math.sqrt(2 * data.null_loss)
        largest = max(data.alpha_max / objective.alpha, data.gamma_max / objective.gamma)
        in_range = all(1e-6 < size < 1e6 for size in (norms.max(), target, objective.beta or 1.0))
        return in_range and not data.scales.are_uneven and largest < 1e4
