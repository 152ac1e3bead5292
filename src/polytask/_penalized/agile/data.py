"""What AGILE needs of a problem at any strengths: the loss, and the map A."""

import math
from dataclasses import replace

import numpy as np

from polytask._data.problem import MAX_GRAM_ENTRIES, Problem, RowProblem
from polytask._numerics.caching import cached_property
from polytask._numerics.design import as_slice
from polytask._penalized.agile.cholesky import Cholesky
from polytask._penalized.agile.scales import AgileScales
from polytask._penalized.agile.stacks import Stack
from polytask._penalized.covariates import CovariateProjection, Covariates
from polytask._penalized.rounding import Rounding
from polytask._typing import Array, Index
from polytask.penalties._norms import feature_lengths

# Above this order, a dense matrix takes too long to factorise.
MAX_ORDER = 3000


class TaskStack:
    """Some tasks' labelled and agreement rows. What only some fits need is made on demand."""

    def __init__(self, tasks: Index, labeled: Stack, agreement: Stack, views: list[Index]) -> None:
        self.tasks, self.labeled, self.agreement, self._views = tasks, labeled, agreement, views
        self._row_spaces: dict[int, Cholesky] = {}

    @cached_property
    def labeled_views(self) -> list[Stack]:
        return [self.labeled.select(view) for view in self._views]

    @cached_property
    def agreement_views(self) -> list[Stack]:
        if self.agreement is self.labeled:
            return self.labeled_views
        return [self.agreement.select(view) for view in self._views]

    def row_space(self, view: int) -> Cholesky:
        """R with X = RᵀQᵀ, for an orthonormal basis Q of the view's labelled rows."""
        if view not in self._row_spaces:
            kernels = self.labeled_views[view].kernels()
            squares = np.einsum("bii->bi", kernels)
            largest = np.broadcast_to(squares.max(axis=1, keepdims=True), squares.shape)
            self._row_spaces[view] = Cholesky.of(kernels, largest)
        return self._row_spaces[view]


class AgileData:
    def __init__(
        self, problem: Problem, views: list[Array], which: str, shifts: Array, on_rows: bool = False
    ) -> None:
        """`which` names the agreement rows. `on_rows` avoids moments where there are rows."""
        free, names = problem.covariates, np.arange(problem.shape[1])
        self.covariate_layout = Covariates(free, names, problem.is_long, problem.target_of)
        self.shape, self._arguments = problem.shape, (problem, views, which, shifts)
        is_penalized = np.bincount(free, minlength=self.shape[1]) == 0
        self.positions = [view[is_penalized[view]] for view in views]
        self.views = [as_slice(positions) for positions in self.positions]
        if problem.rows and (on_rows or not _prefers_moments(problem.rows, which)):
            problem = problem.rows
            self._moments, self._unexplained = None, np.zeros(self.shape[0])
            design = problem.design
            self.is_block_sparse = design.n_groups > 1 and not isinstance(design.matrix, np.ndarray)
            self.max_entries = max(MAX_GRAM_ENTRIES, 8 * design.matrix.size)
            if self.is_block_sparse:
                self.max_entries = max(MAX_GRAM_ENTRIES // 64, self.shape[0] * self.shape[1])
            rounding = Rounding.of_rows(problem.labeled, shifts, problem.task_weight)
            self.rounding = rounding.from_residuals
            self.stacks = self._row_stacks(problem, which)
            agreement_weight = problem.agreement(which).task_weight
        else:
            self.is_block_sparse, self.max_entries = False, MAX_GRAM_ENTRIES
            moments, agreeing = problem.moments, problem.agreement_moments(which)
            rounding = Rounding.of_moments(moments, shifts, problem.task_weight)
            labeled = Stack.of_moments(moments)
            self.rounding = replace(rounding, unit=rounding.unit + labeled.error).from_gram
            agreement = labeled if agreeing is moments else Stack.of_moments(agreeing)
            # The part of each y's square that no feature can explain.
            self._unexplained = moments.yy - np.vecdot(labeled.target, labeled.target)
            self._moments, agreement_weight = moments, agreeing.weight
            self.stacks = [TaskStack(slice(None), labeled, agreement, self.views)]
        self.negligible = rounding.negligible
        self.height = max(stack.labeled.height for stack in self.stacks)
        # How many agreement rows there are for a labelled one.
        self.row_ratio = float(agreement_weight.mean() / problem.task_weight.mean())
        sizes = rounding.x_sizes[:, free]
        sizes *= np.sqrt(problem.task_weight[: len(sizes), None])
        self.covariates = CovariateProjection(
            self.covariate_layout,
            [stack.tasks for stack in self.stacks],
            [s.labeled.dense(free) if len(free) else np.empty((1, 0, 0)) for s in self.stacks],
            [sizes[stack.tasks] for stack in self.stacks],
            self.stacks[0].labeled.target if self._moments else None,
        )
        self.null_residuals = self.covariates.remove([s.labeled.target for s in self.stacks])
        self.null_slope = self.slope(self.null_residuals)
        self.null_loss = self.loss(self.null_residuals)
        self.target_norms = np.sqrt(np.abs(self.products([s.labeled.target for s in self.stacks])))
        # The least strengths at which W and H are zero.
        self.alpha_max = float(feature_lengths(self.null_slope).max()) / len(views)
        self.gamma_max = float(self.block_norms(self.null_slope).max()) / len(views)
        self.typical_target_norm = math.sqrt(2 * self.null_loss / self.shape[0]) or 1.0
        # Equal for every copy of these data, so that a warm start is the same on any worker.
        shapes = [(stack.labeled.target.shape, stack.agreement.height) for stack in self.stacks]
        self.fingerprint = self.null_loss, self.alpha_max, self.gamma_max, len(views), shapes

    @cached_property
    def more_precise(self) -> "AgileData | None":
        """The same from the rows, if moments stand in for them: those lose half the digits."""
        has_rows = self._moments is not None and self._arguments[0].rows is not None
        return AgileData(*self._arguments, on_rows=True) if has_rows else None

    def fit(self, coef: Array) -> tuple[list[Array], Array]:
        """The residuals, and the best intercepts."""
        fits = [
            stack.labeled.fit(stack.labeled.matrix.dot(coef[stack.tasks]) if coef.any() else 0.0)
            for stack in self.stacks
        ]
        residuals, intercepts = map(list, zip(*fits, strict=True))
        if self._moments:
            return residuals, self._moments.intercept(coef)
        return residuals, self.gather(intercepts)

    def products(self, left: list[Array], right: list[Array] | None = None) -> Array:
        """Each task's inner product of two residuals, or of a residual and y."""
        return self._unexplained + self.gather(list(map(np.vecdot, left, right or left)))

    def loss(self, residuals: list[Array]) -> float:
        return max(float(self.products(residuals).sum()) / 2, 0.0)

    def slope(self, residuals: list[Array]) -> Array:
        """Xᵀr, the loss's negative gradient."""
        pairs = zip(self.stacks, residuals, strict=True)
        slope = self.gather([stack.labeled.transposed_dot(own) for stack, own in pairs])
        slope[:, self.covariates.positions] = 0.0
        return slope

    def predictions(self, shared: Array) -> list[Array]:
        """A(w)"""
        result = []
        for stack in self.stacks:
            pairs = zip(stack.agreement_views, self.views, strict=True)
            own = shared[stack.tasks]
            result.append(np.stack([rows.dot(own[:, view]) for rows, view in pairs], axis=1))
        return result

    def adjoint(self, predictions: list[Array]) -> Array:
        """A*(P)"""
        result = np.zeros(self.shape)
        for stack, own in zip(self.stacks, predictions, strict=True):
            for v, rows in enumerate(stack.agreement_views):
                result[cells(stack.tasks, self.views[v])] = rows.transposed_dot(own[:, v])
        return result

    def gather(self, by_stack: list[Array]) -> Array:
        """One array by task."""
        if len(by_stack) == 1:
            return by_stack[0]
        whole = np.empty((self.shape[0], *by_stack[0].shape[1:]))
        for stack, piece in zip(self.stacks, by_stack, strict=True):
            whole[stack.tasks] = piece
        return whole

    def block_norms(self, coef: Array) -> Array:
        """T x V"""
        blocks = (coef[:, view] for view in self.views)
        return np.sqrt(np.column_stack([np.vecdot(block, block) for block in blocks]))

    @cached_property
    def scales(self) -> AgileScales:
        return AgileScales([stack.labeled for stack in self.stacks], self.views)

    def block_width(self, view: int, height: int) -> int:
        """How many coordinates a block of H needs: one a row if that is many fewer."""
        width = len(self.positions[view])
        is_wide = width > 1.5 * height and not self.scales.is_ill_conditioned[view]
        return height if is_wide else width

    def _row_stacks(self, problem: RowProblem, which: str) -> list[TaskStack]:
        """Tasks within a factor of two in size are padded to one, to share array operations."""
        labeled, agreement = problem.labeled, problem.agreement(which)
        sizes = np.c_[labeled.design.sizes, agreement.design.sizes]
        _, classes = np.unique(np.ceil(np.log2(sizes + 1)) @ [64, 1], return_inverse=True)
        stacks = []
        for label in range(classes.max() + 1):
            tasks = np.flatnonzero(classes == label)
            own = Stack.of_rows(labeled, tasks)
            agreeing = own if agreement is labeled else Stack.of_rows(agreement, tasks)
            index = as_slice(tasks) if classes.any() else slice(None)
            stacks.append(TaskStack(index, own, agreeing, self.views))
        return stacks


def cells(tasks: Index, columns: Index) -> tuple[Index, Index]:
    """The index of these tasks' entries in these columns."""
    both = isinstance(tasks, np.ndarray) and isinstance(columns, np.ndarray)
    return (tasks[:, None] if both else tasks), columns  # type: ignore[index]


def _prefers_moments(problem: RowProblem, which: str) -> bool:
    labeled, agreement, d = problem.labeled, problem.agreement(which), problem.shape[1]
    # A task's linear solve costs the cube of its labelled rows, but only a pass over the others.
    n, m = np.cbrt(np.mean(labeled.design.sizes**3.0)), agreement.design.sizes.mean()
    entries = max(labeled.n_blocks, agreement.n_blocks) * d * d
    fits = d <= MAX_ORDER and entries <= max(MAX_GRAM_ENTRIES, problem.design.matrix.size)
    return bool(fits and (n > 1.2 * d or m > 4 * d))
