import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, laplacian
from scipy.sparse.linalg import splu

from polytask._data.table import task_positions
from polytask._errors import InputError
from polytask._parameters import check_number
from polytask._typing import Array
from polytask.penalties._base import RIDGE_GRID, BuiltIn, Context, Grid, Values
from polytask.penalties._function import PenaltyFunction


@dataclass(kw_only=True, eq=False, repr=False)
class Graph(BuiltIn):
    """Linked tasks have similar coefficients.

    With U the coefficients, a row for each feature and a column u_t for each task, it is::

        ½ alpha Σ_edges weight · ‖u_s − u_t‖² + ½ beta ‖U‖²

    where ‖·‖² is the sum of squares. Without `edges` the first sum is Σ_t ‖u_t − ū‖², which pulls
    every task towards the tasks' mean ū. Where a task column goes with several targets or classes,
    `edges` name its ids, and both they and the mean hold within each target.

    Parameters
    ----------
    alpha : float >= 0, optional
        The pull between tasks. Infinity gives connected tasks one vector of coefficients; their
        intercepts stay their own. None tunes it.
    beta : float > 0, optional
        The ridge penalty on all coefficients. None tunes it.
    edges : list of (id, id) or (id, id, weight), optional
        Undirected links between tasks, by id. A weight is 1 unless given.
    """

    alpha: float | None = None
    beta: float | None = None
    edges: Sequence[Sequence[Any]] | None = None

    _GRID: ClassVar[Grid] = {
        "alpha": (1e3, 30.0, 5.0, 1.0, 0.2, 0.03, 0.002),
        "beta": (1e4, 300.0, 30.0, 8.0, 2.0, 0.3, 0.02, 3e-4),
    }

    def grid(self) -> Grid:
        tunes_both = self.alpha is None and self.beta is None
        return self._GRID if tunes_both else dict.fromkeys(self._GRID, RIDGE_GRID)

    def check(self) -> None:
        check_number("alpha", self.alpha, zero=True, infinite=True, optional=True)
        check_number("beta", self.beta, optional=True)
        if self.edges is None:
            return
        if not _is_list(self.edges):
            raise InputError(f"edges must be a list of (id, id[, weight]); got {self.edges!r}.")
        for edge in self.edges:
            if not _is_list(edge) or len(edge) not in (2, 3):
                raise InputError(f"Each edge must be (id, id) or (id, id, weight); got {edge!r}.")
            if len(edge) == 3:
                check_number(f"The weight of the edge {edge!r}", edge[2], zero=True)

    def strengths(self, context: Context, multiples: Values) -> Values:
        n_tasks, (links, group_of) = len(context.slope), self._graph(context)
        degree = 1.0 if links is None else links.sum() / n_tasks or 1.0
        # What a connected group has in common is learnt from the rows of all its tasks.
        beta = context.ridge() * math.sqrt((group_of.max() + 1) / n_tasks)
        return {
            "alpha": self._strength("alpha", 10 * context.ridge() / degree, multiples),
            "beta": self._strength("beta", beta, multiples),
        }

    def bind(self, context: Context) -> PenaltyFunction:
        return _Coupling(*self._graph(context), context.slope.shape, **self._given())

    def _graph(self, context: Context) -> tuple[sparse.csr_array | None, Array]:
        """The symmetric weights between the solved tasks, and each task's connected component."""
        if self.edges is None:  # Each target is one. If no task is solved, one stands in.
            targets = np.nonzero(context.positions >= 0)[1]
            return None, np.unique(targets if len(targets) else [0], return_inverse=True)[1]
        ids = [task for edge in self.edges for task in (edge[0], edge[1])]
        ends = context.positions[task_positions(ids, context.ids, "edges")]
        first, second = ends[::2], ends[1::2]  # Edge by target.
        weights = np.array([edge[2] if len(edge) == 3 else 1.0 for edge in self.edges], float)
        weights = np.broadcast_to(weights[:, None], first.shape)
        kept = (first >= 0) & (second >= 0) & (weights > 0) & (first != second)
        first, second = first[kept], second[kept]
        one_way = sparse.csr_array((weights[kept], (first, second)), (len(context.slope),) * 2)
        return one_way + one_way.T, connected_components(one_way, directed=False)[1]


def _is_list(value: Any) -> bool:
    is_frame = hasattr(value, "columns")
    return isinstance(value, Collection) and not (isinstance(value, str | Mapping) or is_frame)


class _Coupling(PenaltyFunction):
    """½⟨U, (αL + βI) U⟩, where L is the graph's Laplacian or, without links, centres each group."""

    def __init__(
        self, links: Any, group_of: Array, shape: tuple[int, ...], alpha: float, beta: float
    ) -> None:
        self._laplacian = None if links is None else laplacian(links).tocsr()
        self._alpha, self._beta = alpha, beta
        n_tasks, self._group = shape[0], group_of  # With links, the connected components.
        shares = 1 / np.bincount(self._group)[self._group]
        self._averaging = sparse.csr_array((shares, (self._group, np.arange(n_tasks))))
        # One factorisation for the conjugate, and one for the prox at its present step.
        self._inverse = lru_cache(maxsize=2)(partial(_factorize, self._laplacian, alpha, shape))

    def terms(self, parts: Array) -> dict[str, float]:
        if self._alpha == math.inf:
            # The prox leaves connected tasks exactly equal.
            firsts = np.unique(self._group, return_index=True)[1]
            coupling = 0.0 if (parts == parts[firsts[self._group]]).all() else math.inf
        else:
            rest = parts - self._group_means(parts)
            image = rest if self._laplacian is None else self._laplacian @ rest
            coupling = self._alpha * float(np.vdot(rest, image)) / 2
        return {"coupling": coupling, "ridge": self._beta * float(np.vdot(parts, parts)) / 2}

    def prox(self, parts: Array, step: float) -> Array:
        return self._solve(parts / step, self._beta + 1 / step)

    def conjugate(self, slope: Array) -> tuple[float, float]:
        return 1.0, float(np.vdot(slope, self._solve(slope, self._beta))) / 2

    def _group_means(self, values: Array) -> Array:
        return (self._averaging @ values)[self._group]

    def _solve(self, values: Array, shift: float) -> Array:
        """(αL + shift · I)⁻¹ values. L ignores group means, so they are exact at any α."""
        means = self._group_means(values)
        if self._laplacian is None or self._alpha == math.inf:
            return means / shift + (values - means) / (self._alpha + shift)
        rest = self._inverse(shift)(values - means)
        return means / shift + (rest - self._group_means(rest))


def _factorize(
    matrix: Any, alpha: float, shape: tuple[int, ...], shift: float
) -> Callable[[Array], Array]:
    """Of αL + shift · I. The floor keeps it regular if the shift is lost in rounding."""
    matrix = alpha * matrix
    matrix += sparse.diags_array(np.maximum(shift, 1e-14 * matrix.diagonal()))
    factor = splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    if shape[0] > shape[1]:
        return factor.solve
    return factor.solve(np.eye(shape[0])).__matmul__  # One product beats a solve a feature.
