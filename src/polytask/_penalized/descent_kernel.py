"""Block coordinate descent on a weighted least-squares model of the loss, plus a sparse penalty.

A block is one feature's coefficients in all tasks. With h_it the weight of row i in task t,
`residuals` holds the model's negative derivative by each score, before intercepts. The intercepts
are minimised out, which centres each feature on its weighted mean; `sums`, each task's total
residual, lets that happen without touching the zeros of a sparse column.

Tasks that share rows come in panels of eight: residuals are panel x row x lane, and the arrays by
feature and task are padded to whole panels. Otherwise there is one residual a row.

`columns` is the tuple (data, indices, indptr) of a CSC matrix; a dense matrix has no indices.
"""

import math

from numba import intp, uint64

from polytask._numerics.jit import helper, kernel
from polytask._numerics.lanes import (
    LANES,
    add_scaled,
    load_lanes,
    multiply,
    store_lanes,
    zero_lanes,
)
from polytask._numerics.layout import Compressed
from polytask._typing import Array


@helper
def _gather_panels(columns: Compressed, j: int, residuals: Array, n: int, out: Array) -> None:
    data, indices, indptr = columns
    start, stop = indptr[j], indptr[j + 1]
    for panel in range(len(out) // LANES):
        # Two sums in turn, so that each addition need not wait for the one before.
        a = b = zero_lanes(residuals)
        for p in range(uint64(start), uint64(stop)):
            i = indices[p] if len(indices) else intp(p) - start
            a, b = b, add_scaled(a, data[p], load_lanes(residuals, panel * n + i))
        store_lanes(out, panel, add_scaled(a, 1.0, b))


@helper
def _scatter_panels(
    columns: Compressed, j: int, residuals: Array, n: int, weights: Array, steps: Array
) -> None:
    data, indices, indptr = columns
    start, stop = indptr[j], indptr[j + 1]
    for panel in range(len(steps) // LANES - 1, -1, -1):  # The last is still in the cache.
        base, lanes = panel * n, load_lanes(steps, panel)
        for p in range(uint64(start), uint64(stop)):
            i = indices[p] if len(indices) else intp(p) - start
            factor, change = data[p], lanes
            if len(weights) == n:
                factor *= weights[uint64(i)]
            elif len(weights):
                change = multiply(lanes, load_lanes(weights, base + i))
            line = base + i
            store_lanes(residuals, line, add_scaled(load_lanes(residuals, line), factor, change))


@helper
def _gather_groups(
    columns: Compressed, j: int, residuals: Array, starts: Array, owners: Array, out: Array
) -> None:
    data, indices, indptr = columns
    start, dense = uint64(indptr[j]), len(indices) < len(data)
    for t in range(len(out)):
        total = 0.0
        if dense:
            for i in range(uint64(starts[t]), uint64(starts[t + 1])):
                total += data[start + i] * residuals[i]
        out[t] = total
    if not dense:
        for p in range(start, uint64(indptr[j + 1])):
            out[owners[indices[p]]] += data[p] * residuals[indices[p]]


@helper
def _scatter_groups(
    columns: Compressed,
    j: int,
    residuals: Array,
    starts: Array,
    owners: Array,
    weights: Array,
    steps: Array,
) -> None:
    data, indices, indptr = columns
    start = uint64(indptr[j])
    if len(indices) == len(data):
        for p in range(start, uint64(indptr[j + 1])):
            residuals[indices[p]] += data[p] * weights[indices[p]] * steps[owners[indices[p]]]
        return
    for t in range(len(steps)):
        step = steps[t]
        if step != 0.0:
            for i in range(uint64(starts[t]), uint64(starts[t + 1])):
                residuals[i] += data[start + i] * weights[i] * step


@helper
def _solve_block(linear: Array, curvatures: Array, j: int, weight: float, length: float) -> None:
    """Replace `linear` by the v that minimises Σ_t (½ h_t v_t² − linear_t v_t) + weight · ‖v‖.

    It is v_t = linear_t · s / (h_t s + weight), where s = ‖v‖. So s is where a concave, increasing
    function, linear if all h_t are equal, reaches 1. Newton's method starts at the old `length`.
    """
    square = 0.0
    for t in range(len(linear)):
        square += linear[t] * linear[t]
    if square <= weight * weight:
        for t in range(len(linear)):
            linear[t] = 0.0
        return
    for _ in range(50):
        square, slope = 0.0, 0.0
        for t in range(len(linear)):
            inverse = 1.0 / (curvatures[j, t] * length + weight)
            share = (linear[t] * inverse) ** 2
            square += share
            slope += share * inverse * curvatures[j, t]
        change = square * (math.sqrt(square) - 1.0) / slope
        length = max(length + change, 0.0)
        if abs(change) <= 1e-3 * length:  # Later visits start from here, and remove the rest.
            break
    for t in range(len(linear)):
        linear[t] *= length / (curvatures[j, t] * length + weight)


@helper
def _solve_free(linear: Array, curvatures: Array, j: int, in_panels: bool) -> None:
    total, curvature = 0.0, 0.0
    for t in range(len(linear)):
        total, curvature = total + linear[t], curvature + curvatures[j, t]
    for t in range(len(linear)):
        linear[t] = linear[t] / curvatures[j, t] if in_panels else total / curvature


@kernel
def descend(
    columns: Compressed,
    starts: Array,
    owners: Array,
    weights: Array,
    totals: Array,
    means: Array,
    curvatures: Array,
    weight: float,
    ridge: float,
    grouped: bool,
    n_free: int,
    block: Array,
    passes: int,
    coef: Array,
    residuals: Array,
    sums: Array,
) -> float:
    """Update `coef` (feature x task), `residuals` and `sums` in place; `block` is scratch space.

    `owners` has each row's group; `totals` and `means` are the tasks' sums of weights and the
    features' weighted means. The penalty is `weight` times each block's ℓ2 norm if `grouped`, else
    its ℓ1 norm, plus a ridge that `curvatures` include. In panels, `weights` may have one entry a
    row, or none if all are 1. The first `n_free` features have no penalty, and one coefficient for
    all groups.

    Returns the largest change that the last pass made to a block's own gradient.
    """
    n = starts[-1]
    in_panels = len(residuals) > n
    largest = 0.0
    for _ in range(passes):
        largest = 0.0
        for j in range(len(coef)):
            if in_panels:
                _gather_panels(columns, j, residuals, n, block)
            else:
                _gather_groups(columns, j, residuals, starts, owners, block)
            square = 0.0
            for t in range(len(block)):
                own = curvatures[j, t] - ridge * (j >= n_free)
                block[t] += own * coef[j, t] - means[j, t] * sums[t]
                square += coef[j, t] * coef[j, t]
            if j < n_free:
                _solve_free(block, curvatures, j, in_panels)
            elif grouped:
                _solve_block(block, curvatures, j, weight, math.sqrt(square))
            else:
                for t in range(len(block)):
                    block[t] = (block[t] - min(max(block[t], -weight), weight)) / curvatures[j, t]
            square = 0.0
            for t in range(len(block)):
                step = coef[j, t] - block[t]
                coef[j, t], block[t] = block[t], step
                sums[t] += totals[t] * means[j, t] * step
                square += (curvatures[j, t] * step) ** 2
            if square == 0.0:
                continue
            largest = max(largest, square)
            if in_panels:
                _scatter_panels(columns, j, residuals, n, weights, block)
            else:
                _scatter_groups(columns, j, residuals, starts, owners, weights, block)
    return math.sqrt(largest)
