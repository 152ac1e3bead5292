"""Folds of rows of which only the sums are left.

Given their sums of products, normal rows are a root of those sums turned by a random rotation. So
the sums of one fold can be drawn without any row, and they have the noise that real folds have.
"""

from dataclasses import replace

import numpy as np

from polytask._data.moments import Moments
from polytask._typing import Array


def split_moments(moments: Moments, n_rows: Array, n_splits: int) -> list[tuple[Moments, Moments]]:
    """The training and held-out part of each fold. Both keep the means of the whole.

    `n_rows` has an entry for each of the moments' blocks.
    """
    random, (n_blocks, d) = np.random.default_rng(0), moments.x_mean.shape
    xy, yy = moments.xy.reshape(n_blocks, -1, d), moments.yy.reshape(n_blocks, -1)
    shares = np.zeros((n_splits, n_blocks))
    parts = [np.zeros((n_splits, *whole.shape)) for whole in (moments.xx, xy, yy)]
    for block in range(n_blocks):
        root = _root(moments.xx[block], xy[block], yy[block])
        freedom = max(round(n_rows[block]) - 1, len(root))
        counts = (freedom + random.permutation(n_splits)) // n_splits
        pieces = [_wishart_root(count, len(root), random) for count in counts]
        rotation, triangle = np.linalg.qr(np.vstack(pieces))
        rows = rotation * np.sign(triangle.diagonal()) @ root  # LAPACK's signs are not random.
        shares[:, block] = counts / (freedom + 1)
        for fold, own in enumerate(np.split(rows, np.cumsum([len(p) for p in pieces])[:-1])):
            x, y = own[:, :d], own[:, d:]
            for part, sums in zip(parts, (x.T @ x, y.T @ x, (y**2).sum(axis=0)), strict=True):
                part[fold, block] = sums

    def part_of(folds: Array) -> Moments:
        weight, xx, xy, yy = (part[folds].sum(axis=0) for part in (shares, *parts))
        if folds.sum() > 1:  # The mean is one more row, which always stays in training.
            weight += 1 - shares.sum(axis=0)
        return replace(
            moments, weight=moments.weight * weight, xx=xx, xy=xy.reshape(-1, d), yy=yy.ravel()
        )

    return [(part_of(~own), part_of(own)) for own in np.eye(n_splits, dtype=bool)]


def _root(xx: Array, xy: Array, yy: Array) -> Array:
    """Rows [x, y] with these sums. The targets' residuals are taken to be uncorrelated."""
    norms = np.sqrt(np.where(xx.diagonal() > 0, xx.diagonal(), 1.0))
    values, vectors = np.linalg.eigh(xx / np.outer(norms, norms))
    kept = values > 1e-12 * values[-1]
    lengths, vectors = np.sqrt(values[kept])[:, None], vectors[:, kept]
    explained = vectors.T @ (xy / norms).T / lengths
    left = yy - (explained**2).sum(axis=0)
    residuals = np.diag(np.sqrt(np.abs(left)))[left > 1e-12 * yy]
    return np.block(
        [[lengths * vectors.T * norms, explained], [np.zeros((len(residuals), len(xx))), residuals]]
    )


def _wishart_root(n_rows: int, width: int, random: np.random.Generator) -> Array:
    """The R of the QR factorisation of so many standard normal rows (Bartlett's decomposition)."""
    height = min(n_rows, width)
    root = np.triu(random.normal(size=(height, width)))
    np.fill_diagonal(root, np.sqrt(random.chisquare(n_rows - np.arange(height))))
    return root
