from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from polytask._data.table import task_positions
from polytask._errors import InputError
from polytask._parameters import check_number, listed
from polytask._typing import Array
from polytask.penalties._base import NORM_SHARE, BuiltIn, Context, Grid, Values
from polytask.penalties._function import PenaltyFunction
from polytask.penalties._norms import ENTRIES, FEATURES, feature_lengths


@dataclass(kw_only=True, eq=False, repr=False)
class Fused(BuiltIn):
    """For tasks in a sequence, such as visits: few features, which change at few steps.

    With U the coefficients, a row for each feature and a column u_t for each task, it is::

        alpha ‖U‖₁ + beta Σ_t ‖u_{t+1} − u_t‖₁ + gamma Σ_j ‖row j of U‖

    where ‖·‖₁ is the sum of absolute values, and ‖·‖ the Euclidean length.

    Parameters
    ----------
    alpha : float >= 0, optional
        Larger values set more single coefficients to zero. None tunes it.
    beta : float >= 0, optional
        Larger values allow fewer changes along the sequence. None tunes it.
    gamma : float >= 0, optional
        Larger values drop more features from all tasks. It and `alpha` cannot both be 0. None
        tunes it.
    order : list of task ids, optional
        Every task once, in sequence. Ids that are numbers ascend by default; text ids need it.
        Where a task column goes with several targets or classes, each target has its own chain.
    """

    alpha: float | None = None
    beta: float | None = None
    gamma: float | None = None
    order: Sequence[Any] | None = None

    _GRID: ClassVar[Grid] = {
        "alpha": (3.0, 0.1),
        "beta": (100.0, 3.0, 0.1),
        "gamma": (100.0, 25.0, 8.0, 3.0, 1.0, 0.2, 0.03),
    }

    def check(self) -> None:
        for name in self._GRID:
            check_number(name, getattr(self, name), zero=True, optional=True)
        if self.alpha == 0 and self.gamma == 0:
            raise InputError("Fused needs alpha or gamma above 0; a small value will do.")
        unordered = isinstance(self.order, str | Set | Mapping)
        if self.order is not None and (unordered or not isinstance(self.order, Collection)):
            raise InputError(f"order must be a list of task ids; got {self.order!r}.")

    def strengths(self, context: Context, multiples: Values) -> Values:
        gamma_max = FEATURES.largest_useful(context.slope)
        gamma = self._strength("gamma", NORM_SHARE / 2 * gamma_max, multiples)
        # Gamma sets the overall level, and the others follow it.
        level = (gamma / gamma_max or NORM_SHARE / 2) * ENTRIES.largest_useful(context.slope)
        return {
            "alpha": self._strength("alpha", level / 2, multiples),
            "beta": self._strength("beta", level, multiples),
            "gamma": gamma,
        }

    def bind(self, context: Context) -> PenaltyFunction:
        by_target = context.positions[self._sequence(context.ids)].T
        chains = [own[own >= 0] for own in by_target if own.max() >= 0]
        return _FusedChains(chains or [np.arange(1)], **self._given())  # One task may stand in.

    def _sequence(self, tasks: Array) -> Array:
        if self.order is None:
            if len(tasks) > 1 and any(isinstance(task, str) for task in tasks.tolist()):
                raise InputError(
                    f"Fused needs `order` for task ids that are text: {listed(tasks)}. "
                    "Give every id once, in sequence."
                )
            return np.argsort(tasks)
        sequence = task_positions(self.order, tasks, "order")
        counts = np.bincount(sequence, minlength=len(tasks))
        for fault, faulty in (("lacks", counts == 0), ("repeats", counts > 1)):
            if faulty.any():
                raise InputError(
                    f"order must have every task once, but it {fault} {listed(tasks[faulty])}."
                )
        return sequence


@dataclass(frozen=True, eq=False)
class _FusedChains(PenaltyFunction):
    chains: list[Array]  # Each has its tasks' positions, in order.
    alpha: float
    beta: float
    gamma: float

    def terms(self, parts: Array) -> dict[str, float]:
        changes = sum(ENTRIES.value(np.diff(parts[chain], axis=0)) for chain in self.chains)
        return {
            "entries": float(self.alpha * ENTRIES.value(parts)),
            "changes": float(self.beta * changes),
            "features": float(self.gamma * FEATURES.value(parts)),
        }

    def prox(self, parts: Array, step: float) -> Array:
        from polytask._numerics.total_variation import smooth_chains

        # The three proxes compose in this order: none undoes a tie or a zero of the one before.
        # A feature that the last two alone would remove needs no smoothing.
        kept = np.flatnonzero(self._sparsify(parts, step).any(axis=0))
        smooth, result = parts[:, kept], np.zeros_like(parts)
        for chain in self.chains:
            smooth[chain] = smooth_chains(smooth[chain].T, step * self.beta).T
        result[:, kept] = self._sparsify(smooth, step)
        return result

    def _sparsify(self, parts: Array, step: float) -> Array:
        return FEATURES.prox(ENTRIES.prox(parts, step * self.alpha), step * self.gamma)

    def conjugate(self, slope: Array) -> tuple[float, float]:
        # The slope less its prox lies in the dual ball, feature by feature. The α and γ terms
        # alone bound the dual norm of the rest.
        excess = self.prox(slope, 1.0)
        lengths = feature_lengths(excess)
        outside = lengths > 0
        if not outside.any():
            return 1.0, 0.0
        room = self.alpha / np.abs(excess[:, outside]).max(axis=0) + self.gamma / lengths[outside]
        return float(room.min() / (1 + room.min())), 0.0
