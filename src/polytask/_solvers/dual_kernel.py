"""Dual coordinate ascent on  min_U Σ_it share_it · ℓ(x_iᵀu_t + b_t, y_it) + ‖U − center‖² / 2·step.

With a residual r_it for each row and task, the minimiser is U = center + pull, where
pull_t = step · Σ_i share_it r_it x_i. A visit to a row sets its residuals, for a whole panel of
tasks, to their best values with the others held fixed. Intercepts, and the slopes of covariates,
are further coordinates, each with a step of its own, its pace. The caller moves their centres.
"""

import math

import numpy as np
from numba import uint64

from polytask._numerics.jit import helper, kernel
from polytask._numerics.layout import LANES, Compressed
from polytask._numerics.panels import (
    empty_panel,
    fill_panel,
    gather,
    locate,
    prefetch_row,
    scatter,
)
from polytask._typing import Array

# A loss's `has_entropy`, the inverse of its `max_curvature`, and the two ends of its `domain`.
Dual = tuple[bool, float, float, float]


@helper
def _best_residual(loss: Dual, old: float, y: float, score: float, stiffness: float) -> float:
    """The r with r = −ℓ′(score + stiffness · (r − old)): the score follows the residual."""
    has_entropy, softness, low, high = loss
    if not has_entropy:
        sign = -1.0 if y < 0.0 else 1.0
        best = (y - score + stiffness * old) / (softness + stiffness + 1e-300)
        return sign * min(max(sign * best, low), high)
    margin = y * (score - stiffness * old)  # Without this row's own contribution.
    # Logistic: solve z + margin + stiffness · sigmoid(z) = 0. Mirror it so that the root is
    # negative, where the function is convex and Newton's method cannot fail.
    mirrored = margin + stiffness / 2 < 0.0
    offset = -margin - stiffness if mirrored else margin
    z = min(y * score if mirrored else -y * score, -offset, 0.0)
    small = 0.5
    for _ in range(50):
        odds = math.exp(z)
        small = odds / (1.0 + odds)
        change = (z + offset + stiffness * small) / (1.0 + stiffness * small * (1.0 - small))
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
    pull: Array,
    step: float,
    intercept: Array,
    intercept_pace: float,
    basis: Array,
    slopes: Array,
    slope_pace: float,
    loss: Dual,
    effort: float,
    seed: int,
    order: Array,
) -> None:
    """Update `residuals`, `pull`, `intercept` and `slopes` in place.

    After one pass in random order, the rows that moved most are visited again, up to `effort`
    passes' worth of visits. `order` is scratch space for each panel's rows.
    """
    group_tasks = y.shape[1]
    lanes = panel[-LANES:]
    for number in range(first, last):
        group, lane0, count, width = locate(number, group_tasks)
        task0 = group * group_tasks + lane0
        fill_panel(panel, width, pull, center, task0, count)
        active = starts[group + 1] - starts[group]
        queue = order[lane0 // LANES, starts[group] :]
        for position in range(active):
            queue[position] = starts[group] + position
        visits_left = effort * active
        random = uint64(seed) * uint64(1_000_003) + uint64(number)
        while 0 < active <= visits_left:
            visits_left -= active
            for position in range(1, active):
                random = random * uint64(6364136223846793005) + uint64(1442695040888963407)
                other = np.intp(((random >> uint64(32)) * uint64(position + 1)) >> uint64(32))
                queue[position], queue[other] = queue[other], queue[position]
            kept, moves = 0, 0.0
            for position in range(active):
                i = queue[position]
                prefetch_row(rows, queue[min(position + 1, active - 1)])
                gather(rows, i, panel, width, lanes)
                square = step * squared_norms[i] + intercept_pace
                for c in range(basis.shape[1]):
                    square += slope_pace * basis[i, c] ** 2
                move = 0.0
                for lane in range(count):
                    t = lane0 + lane
                    share, old = shares[i, t], residuals[i, t]
                    score = lanes[lane] + intercept[task0 + lane]
                    for c in range(basis.shape[1]):
                        score += basis[i, c] * slopes[t, c]
                    new = (
                        _best_residual(loss, old, y[i, t], score, share * square) if share else old
                    )
                    residuals[i, t], change = new, share * (new - old)
                    lanes[lane] = step * change
                    intercept[task0 + lane] += intercept_pace * change
                    for c in range(basis.shape[1]):
                        slopes[t, c] += slope_pace * change * basis[i, c]
                    move += abs(new - old)
                moves += move
                if move:
                    for lane in range(count, width):
                        lanes[lane] = 0.0
                    scatter(rows, i, panel, width, lanes)
                if move * (position + 1) > 0.4 * moves:
                    queue[kept] = i
                    kept += 1
            active = kept
        empty_panel(panel, width, pull, center, task0, count)
