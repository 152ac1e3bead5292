"""Covariates have no penalty, so least squares takes them out of every residual."""

from collections.abc import Callable
from functools import partial

import numpy as np

from polytask._penalized.agile.stacks import Stack
from polytask._penalized.covariates import DEPENDENT, orthonormalize
from polytask._typing import Array


class FreeColumns:
    def __init__(self, stacks: list[Stack], columns: Array, *, common: bool) -> None:
        """With `common`, all tasks share one coefficient a column; else there is one stack."""
        self.columns, self._common = columns, common
        self.ties_tasks, self.are_blurred = common and len(columns) > 0, False
        if not len(columns):
            return
        blocks = [stack.dense(columns) for stack in stacks]
        sizes = np.sqrt(self._pooled([stack.sizes[:, columns] ** 2 for stack in stacks]))
        # A combination that is zero to rounding, such as all levels of a category, is left out.
        self._bases, self._to_coef = self._orthonormal(blocks, sizes, DEPENDENT)
        if stacks[0].root:
            # In moments rounding hides far more. What it hides is real if it explains some of y.
            targets = [stack.target for stack in stacks]
            finer = np.sum(self._loadings(targets) ** 2)
            sizes = np.maximum(np.sqrt(self._pooled([(blocks[0] ** 2).sum(axis=1)])), 1e-6 * sizes)
            self._bases, self._to_coef = self._orthonormal(blocks, sizes, 1e-6)
            lost = finer - np.sum(self._loadings(targets) ** 2)
            self.are_blurred = bool(lost > 1e-8 * np.sum(targets[0] ** 2))

    def coef(self, residuals: list[Array]) -> Array:
        """The coefficients that best explain the residuals: one row, or one a task."""
        return (self._to_coef @ self._loadings(residuals))[..., 0]

    def remove(self, residuals: list[Array]) -> list[Array]:
        if len(self.columns):
            residuals = [own.copy() for own in residuals]
            self._subtract(self._bases, residuals)
        return residuals

    def remover(self, metrics: list[Array]) -> Callable[[list[Array]], None]:
        """In place, from residuals M e to M (e − Z b), with the b that is best in the metric M."""
        if not len(self.columns):
            return lambda _: None
        images = [metric @ basis for metric, basis in zip(metrics, self._bases, strict=True)]
        gram = self._pooled([b.mT @ image for b, image in zip(self._bases, images, strict=True)])
        directions = [image @ np.linalg.pinv(gram, hermitian=True) for image in images]
        return partial(self._subtract, directions)

    def _orthonormal(
        self, blocks: list[Array], sizes: Array, cut: float
    ) -> tuple[list[Array], Array]:
        """Each stack's rows of a basis, and the map from its coefficients to the columns'."""
        if not self._common:
            basis, to_coef = orthonormalize(blocks[0], sizes, cut)
            return [basis], to_coef
        rows = [block.reshape(-1, block.shape[2]) for block in blocks]
        basis, to_coef = orthonormalize(np.vstack(rows)[None], sizes, cut)
        pieces = zip(np.split(basis[0], np.cumsum(list(map(len, rows)))[:-1]), blocks, strict=True)
        return [piece.reshape(*block.shape[:2], -1) for piece, block in pieces], to_coef

    def _subtract(self, directions: list[Array], residuals: list[Array]) -> None:
        loadings = self._loadings(residuals)
        for own, residual in zip(directions, residuals, strict=True):
            residual -= (own @ loadings)[..., 0]

    def _loadings(self, residuals: list[Array]) -> Array:
        pairs = zip(self._bases, residuals, strict=True)
        return self._pooled([basis.mT @ residual[..., None] for basis, residual in pairs])

    def _pooled(self, by_stack: list[Array]) -> Array:
        return np.concatenate(by_stack).sum(axis=0, keepdims=True) if self._common else by_stack[0]
