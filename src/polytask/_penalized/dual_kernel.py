"""Dual coordinate ascent on min_U Σ_it share_it ℓ(x_iᵀu_t + b_t, y_it) + ‖U − center‖² / 2·step.

With a residual r_it for each row and task, the minimiser is U = center + delta, where
delta_t = step · Σ_i share_it r_it x_i. A visit to a row maximises the dual over its
residuals, for a whole panel of tasks. Intercepts, and the slopes of covariates, are further
coordinates, each with a step size of its own. The caller moves their centres.
"""

import math

import numpy as np
from numba import uint64

from polytask._numerics.jit import helper, kernel
from polytask._numerics.lanes import prefetch
from polytask._numerics.layout import LANES, Compressed
from polytask._numerics.panels import empty_panel, fill_panel, gather, locate, prefetch_row, scatter
from polytask._typing import Array

# A loss's `has_entropy`, its dual's quadratic coefficient, and the two ends of its `domain`.
DualLoss = tuple[bool, float, float, float]

# What a visit costs beside its row's entries, counted in entries.
_VISIT = 40


@helper
def _logistic_residual(old: float, y: float, score: float, curvature: float) -> float:
    """The r with r = −ℓ′(score + curvature · (r − old)): a one-dimensional prox."""
    margin = y * (score - curvature * old)  # Without this row's own contribution.
    # Solve z + margin + curvature · sigmoid(z) = 0. Mirror it so that the root is
    # negative, where the function is convex and Newton's method cannot fail.
    mirrored = margin + curvature / 2 < 0.0
    offset = -margin - curvature if mirrored else margin
    z = min(y * score if mirrored else -y * score, -offset, 0.0)
    small = 0.5
    for _ in range(50):
        odds = math.exp(z)
        small = odds / (1.0 + odds)
        change = (z + offset + curvature * small) / (1.0 + curvature * small * (1.0 - small))
        if abs(change) < 1e-4:  # The error left is of the order of its square.
            small -= change * small * (1.0 - small)
            break
        z = min(z - change, 0.0)
    return y * (1.0 - small if mirrored else small)


@kernel
def ascend(
    first: int,
    last: int,
    panel: Array,
    rows: Compressed,
    starts: Array,
    squared_norms: Array,
    y: Array,
    shares: Array,
    residuals: Array,
    center: Array,
    delta: Array,
    step: float,
    intercept: Array,
    intercept_step: float,
    basis: Array,
    slopes: Array,
    slope_step: float,
    loss: DualLoss,
    epochs: float,
    seed: int,
    order: Array,
) -> None:
    """Update `residuals`, `delta`, `intercept` and `slopes` in place.

    After one pass in random order, the rows that moved most for their length are visited again,
    up to `epochs` of work. `order` is scratch space for each panel's rows.
    """
    group_tasks, indptr = y.shape[1], rows[2]
    has_entropy, quadratic, low, high = loss
    lanes = panel[-LANES:]
    for number in range(first, last):
        group, lane0, count, width = locate(number, group_tasks)
        task0 = group * group_tasks + lane0
        fill_panel(panel, width, delta, center, task0, count)
        # Unsigned, since a signed index is checked for counting from the end.
        t0, t1, task_offset = uint64(lane0), uint64(lane0 + count), uint64(task0 - lane0)
        queue = order[lane0 // LANES, starts[group] :]
        active = starts[group + 1] - starts[group]
        for position in range(active):
            queue[position] = starts[group] + position
        work = indptr[starts[group + 1]] - indptr[starts[group]] + _VISIT * active
        work_left = epochs * work
        random = uint64(seed) * uint64(1_000_003) + uint64(number)
        while 0 < work <= work_left:
            work_left -= work
            for position in range(1, active):
                random = random * uint64(6364136223846793005) + uint64(1442695040888963407)
                other = np.intp(((random >> uint64(32)) * uint64(position + 1)) >> uint64(32))
                queue[position], queue[other] = queue[other], queue[position]
            kept, work, work_done, moves = 0, 0, 0, 0.0
            for position in range(active):
                i, upcoming = uint64(queue[position]), queue[min(position + 1, active - 1)]
                prefetch_row(rows, upcoming)
                at = upcoming * group_tasks + lane0
                prefetch(y, at)
                prefetch(shares, at)
                prefetch(residuals, at)
                prefetch(y, at + count - 1)  # The lanes may lie in two cache lines.
                prefetch(shares, at + count - 1)
                prefetch(residuals, at + count - 1)
                gather(rows, queue[position], panel, width, lanes)
                square = step * squared_norms[i] + intercept_step
                for c in range(basis.shape[1]):
                    square += slope_step * basis[i, c] ** 2
                    for lane in range(count):
                        lanes[lane] += basis[i, c] * slopes[lane0 + lane, c]
                move = 0.0
                for t in range(t0, t1):
                    lane, task = t - t0, t + task_offset
                    share, old, label = shares[i, t], residuals[i, t], y[i, t]
                    score, curvature = lanes[lane] + intercept[task], share * square
                    if not share:
                        new = old
                    elif has_entropy:
                        new = _logistic_residual(old, label, score, curvature)
                    else:  # The same equation is linear here.
                        new = (label - score + curvature * old) / (quadratic + curvature + 1e-300)
                        new = max(new, -high if label < 0.0 else low)
                        new = min(new, -low if label < 0.0 else high)
                    residuals[i, t], change = new, share * (new - old)
                    lanes[lane] = step * change
                    intercept[task] += intercept_step * change
                    move += abs(new - old)
                for c in range(basis.shape[1]):
                    for lane in range(count):
                        slopes[lane0 + lane, c] += slope_step / step * lanes[lane] * basis[i, c]
                if move:
                    for lane in range(count, width):
                        lanes[lane] = 0.0
                    scatter(rows, queue[position], panel, width, lanes)
                cost = indptr[i + uint64(1)] - indptr[i] + _VISIT
                moves, work_done = moves + move, work_done + cost
                if move * work_done > 0.4 * moves * cost:
                    queue[kept] = i
                    kept, work = kept + 1, work + cost
            active = kept
        empty_panel(panel, width, delta, center, task0, count)
