"""Which form serves a problem at least cost."""

from dataclasses import replace

import numpy as np

from polytask._data.problem import MAX_GRAM_ENTRIES, Problem, RowProblem
from polytask._data.rows import Rows
from polytask._solvers.agile.form import Form
from polytask._solvers.agile.gram_form import GramForm
from polytask._solvers.agile.kernel_form import KernelForm
from polytask._solvers.agile.row_form import RowForm
from polytask._typing import Array


def choose_forms(
    problem: Problem, order: Array, views: list[slice], which: str, *, on_rows: bool
) -> list[Form]:
    """`order` puts the features into `views`. `on_rows` asks for no precomputation."""
    columns: Array | slice = slice(None) if (np.diff(order) == 1).all() else order
    if isinstance(problem, RowProblem):
        labeled, agreement = problem.labeled, problem.agreement(which)
        gram, kernel = _costs(labeled, agreement, len(views))
        if on_rows or gram == np.inf or kernel < gram:
            kind = RowForm if on_rows or kernel == np.inf else KernelForm
            labeled, agreement = labeled.select_columns(columns), agreement.select_columns(columns)
            return [kind(*stack, views) for stack in _stacks(labeled, agreement)]
    moments = problem.moments
    xx, agreement_xx = (
        xx[:, columns][:, :, columns] for xx in (moments.xx, problem.agreement_moments(which).xx)
    )
    moments = replace(moments, x_mean=moments.x_mean[:, columns], xx=xx, xy=moments.xy[:, columns])
    return [GramForm(moments, agreement_xx, views)]


def _costs(labeled: Rows, agreement: Rows, n_views: int) -> tuple[float, float]:
    """Rough operation counts to factorise the Gram and the kernel form; infinite if too large."""
    d, n, m = labeled.design.n_features, labeled.design.sizes * 1.0, agreement.design.sizes * 1.0
    copies = max(labeled.weights.shape[1], agreement.weights.shape[1])
    room = max(MAX_GRAM_ENTRIES, labeled.design.matrix.size + agreement.design.matrix.size)
    blocks = copies * len(n)
    gram = blocks * d**3 if d <= 3000 and blocks * d * d <= room else np.inf
    kernel = copies * (n**3 + n_views * (m**3 + 2 * n * m * (n + m))).sum()
    entries = copies * (n * n + n_views * m * (n + m)).sum()
    return gram, kernel if max(n.max(), m.max()) <= 3000 and entries <= room else np.inf


def _stacks(labeled: Rows, agreement: Rows) -> list[tuple[Array | slice, Rows, Rows]]:
    """Groups of like size, padded to one size, so that a few array operations serve them all."""
    if labeled.design.n_groups == 1:
        return [(slice(None), labeled, agreement)]
    sizes = np.c_[labeled.design.sizes, agreement.design.sizes]
    _, classes = np.unique(np.ceil(np.log2(sizes + 1)), axis=0, return_inverse=True)
    members = [np.flatnonzero(classes == label) for label in range(classes.max() + 1)]
    return [(groups, _padded(labeled, groups), _padded(agreement, groups)) for groups in members]


def _padded(rows: Rows, groups: Array) -> Rows:
    sizes = rows.design.sizes[groups, None]
    offsets = np.arange(sizes.max())
    # A group's last row is repeated, with weight zero.
    chosen = (rows.design.starts[groups, None] + np.minimum(offsets, sizes - 1)).ravel()
    design = replace(
        rows.design,
        matrix=rows.design.matrix[chosen],
        starts=np.arange(len(groups) + 1) * len(offsets),
    )
    return Rows(
        design,
        rows.weights[chosen] * (offsets < sizes).reshape(-1, 1),
        rows.y[chosen],
        rows.centered,
    )
