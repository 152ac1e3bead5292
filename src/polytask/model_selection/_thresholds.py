"""The threshold of each task that gives the best F1."""

import numpy as np

from polytask._typing import Array
from polytask.metrics._truth import Ranking, Truth, ratio


def best_thresholds(truth: Truth, ranking: Ranking, use: Array, pooled: bool) -> Array:
    """From the entries marked in `use`; 0 for a task that does not show both classes in them.

    With `pooled` the thresholds maximise the F1 of all tasks together, and else each task's own.
    """
    weight = truth.weight * use
    hits, calls = ranking.at_level(weight * truth.positive), ranking.at_level(weight)
    positives, negatives = (truth.sums(use & side) for side in (truth.positive, ~truth.positive))
    tunable = (positives > 0) & (negatives > 0)
    # Levels of unused entries must not move a threshold; -inf marks a class that a fold lacked.
    live = (calls > 0) & np.isfinite(ranking.score) & tunable[ranking.task]
    thresholds = np.zeros(len(truth.tasks))
    if not live.any():
        return thresholds
    hits, calls = hits[live], calls[live]
    levels = Ranking(ranking.order, ranking.level_of, ranking.task[live], ranking.score[live])
    hits, calls = levels.running(hits), levels.running(calls)
    tasks = levels.task[levels.starts]
    if pooled:
        last, silent = _best_together(levels, hits, calls, positives.sum())
    else:
        last = _first_maxima(levels, ratio(2 * hits, calls + positives[levels.task]))
        silent = np.zeros(len(tasks), dtype=bool)

    # Cut midway to the next score; beyond either end, by half the mean step.
    ends = np.append(levels.starts[1:], len(hits)) - 1
    top, bottom = levels.score[levels.starts], levels.score[ends]
    step = np.where(top > bottom, (top - bottom) / np.maximum(ends - levels.starts, 1), 1.0)
    below = np.where(last < ends, levels.score[np.minimum(last + 1, ends)], bottom - step)
    thresholds[tasks] = np.where(silent, top + step / 2, (levels.score[last] + below) / 2)
    return thresholds


def _best_together(
    levels: Ranking, hits: Array, calls: Array, positives: float
) -> tuple[Array, Array]:
    """Each task's last positive level, and whether it should call none, by Dinkelbach's method.

    A ratio exceeds F exactly where numerator − F · denominator > 0, which splits by task.
    """
    f1 = 0.0
    while True:
        gain = 2 * hits - f1 * calls
        last = _first_maxima(levels, gain)
        silent = gain[last] < 0
        reached = 2 * hits[last[~silent]].sum() / (calls[last[~silent]].sum() + positives)
        if reached <= f1:
            return last, silent
        f1 = reached


def _first_maxima(levels: Ranking, values: Array) -> Array:
    is_best = values == levels.spread(np.maximum.reduceat(values, levels.starts))
    positions = np.where(is_best, np.arange(len(values)), len(values))
    return np.minimum.reduceat(positions, levels.starts)
