"""Covariates: columns outside the penalty, which a data term minimises out like the intercepts.

Penalties and solvers see the other columns alone. The dual gains a constraint: residuals give a
bound only if they are orthogonal to the covariates.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from polytask._data.rows import Rows
from polytask._errors import InputError
from polytask._numerics.batched import apply, times
from polytask._numerics.caching import cached_property
from polytask._numerics.design import dense
from polytask._numerics.losses import Loss
from polytask._numerics.task_groups import membership, per_task
from polytask._parameters import named, plural
from polytask._typing import Array, Index

# A combination of covariates that is this small beside its terms counts as zero.
DEPENDENT = 1e-11


@dataclass(frozen=True, eq=False)
class Covariates:
    """Their coefficients have a row for each task or, if they are `common`, for each target."""

    positions: Array
    feature_names: Array  # Of all columns.
    common: bool = False
    target_of: Array | None = None  # As in `Problem`.
    fixed: Array | None = None  # 1 x q: common coefficients that are given, and not fitted.

    @classmethod
    def none(cls, n_features: int) -> "Covariates":
        return cls(np.arange(0), np.arange(n_features))

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def others(self) -> Array:
        """The penalised columns. If there is none, solvers get one of zeros."""
        return np.delete(np.arange(len(self.feature_names)), self.positions)

    def join(self, coef: Array, own: Array | float | None = None) -> Array:
        """Values for all columns, from those of the penalised ones and the covariates' own."""
        if not len(self):
            return coef
        own = per_task(own, self.target_of) if isinstance(own, np.ndarray) else own or 0.0
        whole = np.empty((len(coef), len(self.feature_names)))
        whole[:, self.others], whole[:, self.positions] = coef[:, : len(self.others)], own
        return whole

    def penalized(self, whole: Array) -> Array:
        """The reverse of `join`, along the last axis."""
        if not len(self.others):
            return np.zeros((*whole.shape[:-1], 1))
        return np.take(whole, self.others, axis=-1) if len(self) else whole

    def by_target(self, columns: Array, tasks: Index = slice(None)) -> Array:
        """A copy of the q columns for each target, which is zero in the other targets' tasks.

        One coefficient a copy then serves all tasks. The first axis belongs to these `tasks`.
        """
        if self.target_of is None:
            return columns
        copies = np.einsum("tk,t...q->t...kq", membership(self.target_of)[tasks], columns)
        return copies.reshape(*columns.shape[:-1], copies.shape[-2] * copies.shape[-1])

    def involved(self, sizes: Array) -> Array:
        """The names of those that matter in a combination with terms of these sizes."""
        sizes = np.abs(sizes).reshape(-1, len(self)).max(axis=0)
        return self.feature_names[self.positions[sizes > 0.01 * sizes.max()]]


def orthonormalize(columns: Array, sizes: Array, cut: float) -> tuple[Array, Array]:
    """For stacked matrices: a basis of each span, and the map from its coefficients to theirs.

    Directions under `cut`, for columns divided by their `sizes`, become columns of zeros.
    """
    sizes = np.where(sizes > 0, sizes, 1.0)[:, None, :]
    scaled = columns / sizes
    basis, values, vectors = np.linalg.svd(scaled, full_matrices=False)
    kept = values[:, None, :] > cut
    present = np.linalg.norm(scaled, axis=1)[:, :, None] > cut
    inverse = present * kept * vectors.mT / np.maximum(values[:, None, :], cut)
    return basis * kept, inverse / sizes.mT


class CovariateProjection:
    """Least squares on the covariates, through an orthonormal basis of their columns.

    The tasks come in stacks, and every list has one array a stack. Residuals are T x n. Unless the
    coefficients are common, there is one stack.
    """

    def __init__(
        self,
        covariates: Covariates,
        tasks: list[Index],
        columns: list[Array],
        sizes: list[Array],
        gram_target: Array | None = None,
    ) -> None:
        """`columns` are 1 or T x n x q, and `sizes` their norms before centring, which rounds.

        If the columns are a factor of a Gram matrix, `gram_target` is y in their coordinates.
        """
        self.positions, self._common = covariates.positions, covariates.common
        self.bases, self.are_unresolved = columns, False  # Too nearly dependent for a Gram matrix.
        self.is_empty = not columns[0].shape[2]
        if self.is_empty:
            return
        columns = list(map(covariates.by_target, columns, tasks))
        norms = np.sqrt(self.pooled([own**2 for own in map(covariates.by_target, sizes, tasks)]))
        if gram_target is None:
            # A combination that is zero to rounding, such as all levels of a category, is left out.
            self._orthonormalize(columns, norms, DEPENDENT)
            return
        # A Gram matrix needs a far higher cut. If a direction below it explains some of y, then
        # the covariates are nearly dependent, not exactly, and the fit would be wrong.
        norms = np.maximum(np.sqrt(self.pooled([(columns[0] ** 2).sum(axis=1)])), 1e-6 * norms)
        self._orthonormalize(columns, norms, 1e-9)
        fine, fine_coef = self.loadings([gram_target]), self.coef([gram_target])
        self._orthonormalize(columns, norms, 1e-6)
        lost = np.sum((fine - self.loadings([gram_target])) ** 2)
        self.are_unresolved = bool(lost > 1e-8 * np.sum(gram_target**2))
        self.dependency = (fine_coef - self.coef([gram_target])).reshape(len(fine), -1) * norms

    def pooled(self, by_stack: list[Array]) -> Array:
        """Summed over the tasks that share coefficients."""
        return np.concatenate(by_stack).sum(axis=0, keepdims=True) if self._common else by_stack[0]

    def loadings(self, residuals: list[Array]) -> Array:
        """The basis's coefficients that best explain the residuals."""
        return self.pooled(list(map(apply, residuals, self.bases)))

    def coef(self, residuals: list[Array]) -> Array:
        """The same for the covariates themselves."""
        return apply(self.loadings(residuals), self._to_coef.mT).reshape(-1, len(self.positions))

    def remove(self, residuals: list[Array]) -> list[Array]:
        return self._subtract(self.bases, residuals)

    def remover(self, metrics: list[Array]) -> Callable[[list[Array]], list[Array]]:
        """From residuals M e to M (e − Z b), with the b that is best in the metric M."""
        if self.is_empty:
            return self.remove
        images = list(map(np.matmul, metrics, self.bases))
        gram = self.pooled([b.mT @ image for b, image in zip(self.bases, images, strict=True)])
        inverse = np.linalg.pinv(gram, hermitian=True)
        return partial(self._subtract, [image @ inverse for image in images])

    def _subtract(self, directions: list[Array], residuals: list[Array]) -> list[Array]:
        if self.is_empty:
            return residuals
        loadings = self.loadings(residuals)
        return [r - times(d, loadings) for r, d in zip(residuals, directions, strict=True)]

    def _orthonormalize(self, columns: list[Array], norms: Array, cut: float) -> None:
        if not self._common:
            basis, self._to_coef = orthonormalize(columns[0], norms, cut)
            self.bases = [basis]
            return
        rows = [own.reshape(-1, own.shape[2]) for own in columns]
        basis, self._to_coef = orthonormalize(np.vstack(rows)[None], norms, cut)
        pieces = zip(np.split(basis[0], np.cumsum(list(map(len, rows)))[:-1]), columns, strict=True)
        self.bases = [piece.reshape(*own.shape[:2], -1) for piece, own in pieces]


class RowCovariates:
    """Covariates on rows, with the intercepts, for a smooth loss.

    They are mixed into uncorrelated columns of mean square 1, the `basis`. Its coefficients, here
    called slopes, have one row for each column of y: the groups of rows share them.
    """

    def __init__(self, rows: Rows, loss: Loss, covariates: Covariates) -> None:
        self._rows, self._loss, self._covariates = rows, loss, covariates
        design = rows.design
        columns = dense(design.select_columns(covariates.positions).matrix)
        shares = rows.loss_shares.mean(axis=1, keepdims=True) / design.n_groups
        self.are_free = covariates.fixed is None
        if covariates.fixed is None:
            columns = covariates.by_target(columns, design.row_groups)
            self._sizes = np.sqrt(shares.T @ columns**2)
            centered = np.sqrt(shares) * self._centered(columns, shares)[0]
            mixing = orthonormalize(centered[None], self._sizes, DEPENDENT)[1][0]
            self._mixing = mixing[:, mixing.any(axis=0)]
        else:
            self._mixing = covariates.fixed.T  # One column of offsets, whose slope stays 1.
        self.basis: Array = np.ascontiguousarray(columns @ self._mixing)

    def coef(self, slopes: Array) -> Array:
        return (slopes @ self._mixing.T).reshape(-1, len(self._covariates))

    def best(self, intercept: Array) -> tuple[Array, Array]:
        """The intercepts and slopes of least loss without any other feature."""
        found = self._newton(intercept)
        if isinstance(found, tuple):
            return found
        covariates, alone = self._covariates, []
        for position in covariates.positions[:, None]:
            single = RowCovariates(self._rows, self._loss, replace(covariates, positions=position))
            alone.append(not isinstance(single._newton(intercept), tuple))
        names = covariates.involved(np.array(alone, float) if any(alone) else found)
        verb = plural(len(names), "separates", "separate" if any(alone) else "together separate")
        raise InputError(
            f"The {named('covariate', names)} {verb} the classes, so that no finite coefficient is "
            f"best. Take {plural(len(names), 'it', 'some')} out of covariates, to be penalised."
        )

    def orthogonal(self, residuals: Array) -> Array:
        """Nearby residuals that are dual feasible; zeros, which always are, if none are found.

        Each moves in proportion to its curvature, which vanishes at the ends of the loss's domain.
        """
        rows, loss = self._rows, self._loss
        for _ in range(20):
            curvatures = loss.curvature(residuals)
            move = self._step(residuals, curvatures)[2]
            largest = 0.0 if loss.is_squared else np.abs(move[curvatures > 0]).max(initial=0.0)
            residuals = residuals - curvatures * move / max(1.1 * largest, 1.0)
            weighted = rows.loss_shares * residuals
            left = np.abs(self.basis.T @ weighted).sum()
            left += rows.centered * np.abs(rows.design.task_sums(weighted)).sum()
            if left <= 1e-13 * (1 + np.abs(self.basis).sum(axis=1)) @ np.abs(weighted).sum(axis=1):
                return residuals
        return np.zeros_like(residuals)

    def explained(self, others: Rows) -> float:
        """The part of the other features' sum of squares, over all tasks, that they account for."""
        rows, design = self._rows, others.design
        columns = [rows.center(np.broadcast_to(z[:, None], rows.y.shape)) for z in self.basis.T]
        if not columns or not self.are_free:
            return 0.0
        by_lane = (design.n_groups, design.group_tasks, -1)
        weighted = rows.loss_shares * np.array(columns)
        cross = np.stack([design.combine(z).reshape(by_lane).sum(axis=0) for z in weighted], axis=1)
        gram = np.einsum("pik,qik->kpq", weighted, columns)
        return float(np.vdot(cross, np.linalg.pinv(gram, 1e-13, hermitian=True) @ cross))

    def _newton(self, intercept: Array) -> tuple[Array, Array] | Array:
        """The minimum or, if there is none, each covariate's part in a separating direction."""
        rows, loss = self._rows, self._loss
        slopes = np.full((rows.y.shape[1], self.basis.shape[1]), float(not self.are_free))
        scores = self.basis @ slopes.T + rows.design.by_row(intercept)
        for _ in range(100):
            residuals = loss.residual(scores, rows.y)
            shift, change, move = self._step(residuals, loss.curvature(residuals))
            gains = rows.y * move * (rows.loss_shares > 0)
            largest = np.abs(gains).max(axis=0)
            separated = (largest > 0.1) & (gains.min(axis=0) > -1e-8 * largest)
            if separated.any() and self.are_free and not loss.is_squared:
                return self._mixing @ change[separated.argmax()] * self._sizes[0]
            limit = np.vdot(rows.loss_shares, loss.value(scores, rows.y)) * (1 + 1e-12)
            for length in 0.5 ** np.arange(50):
                if np.vdot(rows.loss_shares, loss.value(scores + length * move, rows.y)) <= limit:
                    break
            scores = scores + length * move
            intercept, slopes = intercept + length * shift, slopes + length * change
            if loss.is_squared or length * largest.max() < 1e-9:
                break
        return intercept, slopes

    def _step(self, residuals: Array, curvatures: Array) -> tuple[Array, Array, Array]:
        """Newton's, for the intercepts, the slopes and the scores."""
        rows, design, basis = self._rows, self._rows.design, self.basis
        gradient, weights = rows.loss_shares * residuals, rows.loss_shares * curvatures
        shift = rows.centered * design.task_sums(gradient) / (design.task_sums(weights) + 1e-300)
        shift = shift.reshape(design.n_groups, -1)
        change = np.zeros((rows.y.shape[1], self.basis.shape[1]))
        for lane in range(len(change) if basis.size and self.are_free else 0):
            own = weights[:, [lane]]
            centered, means = self._centered(basis, own)
            values, vectors = np.linalg.eigh(centered.T @ (own * centered))
            kept = values > 1e-14 * np.vdot(own * basis, basis)
            vectors = vectors[:, kept]
            change[lane] = vectors @ (gradient[:, lane] @ centered @ vectors / values[kept])
            shift[:, lane] -= means @ change[lane]
        return shift.ravel(), change, self.basis @ change.T + design.by_row(shift)

    def _centered(self, columns: Array, weights: Array) -> tuple[Array, Array]:
        """About each group's weighted means, which are also returned; as they are, if uncentred."""
        design = self._rows.design
        means = design.group_sums(weights * columns) / (design.group_sums(weights) + 1e-300)
        means = self._rows.centered * means
        return columns - design.by_row(means), means
