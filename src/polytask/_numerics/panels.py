"""Kernels that multiply rows with a panel: the weights of up to eight tasks that share rows.

A panel is stored feature by task, so one visit to a non-zero serves all its tasks with one
vector instruction. A task that shares its rows with no other has a panel of width 1.

`rows` is the tuple (data, indices, indptr) of a CSR matrix; a dense matrix has no indices.
"""

from numba import uint64

from polytask._numerics.jit import helper, kernel
from polytask._numerics.lanes import (
    LANES,
    add_scaled,
    load_lanes,
    prefetch,
    store_lanes,
    zero_lanes,
)
from polytask._numerics.layout import Compressed
from polytask._typing import Array


@helper
def locate(panel: int, group_tasks: int) -> tuple[int, int, int, int]:
    """A panel's group, its first task within the group, its number of tasks and its width."""
    per_group = (group_tasks + LANES - 1) // LANES
    first = panel % per_group * LANES
    width = 1 if group_tasks == 1 else LANES
    return panel // per_group, first, min(LANES, group_tasks - first), width


@helper
def fill_panel(
    panel: Array, width: int, coef: Array, origin: Array | None, task0: int, count: int
) -> None:
    """Copy in the rows of `coef` + `origin` from `task0` on. Spare lanes repeat the last."""
    if width == 1:
        for j in range(coef.shape[1]):
            panel[j] = coef[uint64(task0), j] + _entry(origin, uint64(task0), j)
        return
    for j in range(coef.shape[1]):
        for lane in range(LANES):  # A fixed count, so that the loop unrolls.
            task = uint64(task0 + min(lane, count - 1))
            panel[uint64(j * LANES + lane)] = coef[task, j] + _entry(origin, task, j)


@helper
def empty_panel(
    panel: Array, width: int, coef: Array, origin: Array | None, task0: int, count: int
) -> None:
    """The reverse of `fill_panel`."""
    for start in range(0, coef.shape[1], 256):  # In tiles that stay in the first-level cache.
        for lane in range(count):
            task = uint64(task0 + lane)
            for j in range(uint64(start), uint64(min(start + 256, coef.shape[1]))):
                coef[task, j] = panel[j * uint64(width) + uint64(lane)] - _entry(origin, task, j)


@helper
def _entry(origin: Array | None, task: int, j: int) -> float:
    return 0.0 if origin is None else origin[task, j]


@helper
def prefetch_row(rows: Compressed, i: int) -> None:
    """The processor cannot foresee rows that come in random order."""
    data, indices, indptr = rows
    line = 64 // data.itemsize
    for p in range(indptr[i], min(indptr[i + 1], indptr[i] + 512), line):
        prefetch(data, p)
        if len(indices):
            prefetch(indices, p)


@helper
def gather(rows: Compressed, i: int, panel: Array, width: int, out: Array) -> None:
    """out = row i @ panel"""
    data, indices, indptr = rows
    start, stop = uint64(indptr[i]), uint64(indptr[i + 1])
    dense = len(indices) == 0
    if width == 1:
        total = 0.0
        if dense:
            for p in range(start, stop):
                total += data[p] * panel[p - start]
        else:
            for p in range(start, stop):
                total += data[p] * panel[indices[p]]
        out[0] = total
        return
    # Two sums in turn, so that each addition need not wait for the one before.
    a = b = zero_lanes(panel)
    for p in range(start, stop):
        a, b = b, add_scaled(a, data[p], load_lanes(panel, p - start if dense else indices[p]))
    store_lanes(out, 0, add_scaled(a, 1.0, b))


@helper
def scatter(rows: Compressed, i: int, panel: Array, width: int, steps: Array) -> None:
    """panel += outer(row i, steps)"""
    data, indices, indptr = rows
    start, stop = uint64(indptr[i]), uint64(indptr[i + 1])
    dense = len(indices) == 0
    if width == 1:
        step = steps[0]
        if dense:
            for p in range(start, stop):
                panel[p - start] += data[p] * step
        else:
            for p in range(start, stop):
                panel[indices[p]] += data[p] * step
        return
    lanes = load_lanes(steps, 0)
    for p in range(start, stop):
        j = p - start if dense else indices[p]
        store_lanes(panel, j, add_scaled(load_lanes(panel, j), data[p], lanes))


@kernel
def score_panels(
    first: int, last: int, panel: Array, rows: Compressed, starts: Array, coef: Array, out: Array
) -> None:
    """out[i, t] = row i @ coef[t], for the tasks of the row's group."""
    group_tasks = out.shape[1]
    scores = panel[-LANES:]
    for number in range(first, last):
        group, lane0, count, width = locate(number, group_tasks)
        task0 = group * group_tasks + lane0
        fill_panel(panel, width, coef, None, task0, count)
        for i in range(starts[group], starts[group + 1]):
            gather(rows, i, panel, width, scores)
            for lane in range(count):
                out[i, lane0 + lane] = scores[lane]


@kernel
def combine_panels(
    first: int, last: int, panel: Array, rows: Compressed, starts: Array, values: Array, out: Array
) -> None:
    """out[t] = Σ_i values[i, t] · row i, over the rows of the task's group."""
    group_tasks = values.shape[1]
    steps = panel[-LANES:]
    for number in range(first, last):
        group, lane0, count, width = locate(number, group_tasks)
        task0 = group * group_tasks + lane0
        for j in range(len(panel)):
            panel[j] = 0.0
        for i in range(starts[group], starts[group + 1]):
            is_needed = False
            for lane in range(count):
                steps[lane] = values[i, lane0 + lane]
                is_needed |= steps[lane] != 0.0
            if is_needed:
                scatter(rows, i, panel, width, steps)
        empty_panel(panel, width, out, None, task0, count)
