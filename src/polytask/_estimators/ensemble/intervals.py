"""A regressor's intervals, from the quantiles of its held-out errors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr, stdtrit

from polytask._estimators.ensemble.linear import LEVEL, LinearFit, interval_widths, table_means
from polytask._estimators.ensemble.rows import Examples
from polytask._state import FEWEST_ROWS, record
from polytask._typing import Array

_N_QUANTILES, _TAIL_FREEDOM = 41, 5
_MOST_ROWS = 20_000


@record("ErrorQuantiles", "scales", "chances", "quantiles")
@dataclass(frozen=True, eq=False)
class ErrorQuantiles:
    """Of the held-out errors of all targets, each in its own scale."""

    scales: Array
    chances: Array
    quantiles: Array

    @classmethod
    def learn(cls, errors: Array) -> "ErrorQuantiles":
        """`errors` is n x k, with NaN where there is none."""
        known = ~np.isnan(errors)
        scales = np.nansum(np.abs(errors), axis=0) / np.maximum(known.sum(axis=0), 1)
        known &= scales > 0
        pooled = (errors / np.where(scales > 0, scales, 1.0))[known]
        if len(pooled) < 6 * FEWEST_ROWS:  # Too few to tell a shape, so it is Student's.
            chances = np.linspace(0.005, 0.995, _N_QUANTILES)
            spread = np.sqrt((pooled**2).sum() / max(len(pooled), 1))
            return cls(scales, chances, spread * stdtrit(max(len(pooled) - 1, 1), chances))
        # The outermost errors are single rows'.
        reach = stdtrit(_TAIL_FREEDOM, 1 - (FEWEST_ROWS + 0.5) / (len(pooled) + 1))
        chances = stdtr(_TAIL_FREEDOM, np.linspace(-1, 1, _N_QUANTILES) * min(reach, 6.0))
        return cls(scales, chances, np.quantile(pooled, chances, method="weibull"))

    def ends(self, level: float) -> Array:
        """k x 2. Beyond the known quantiles, the tails are as heavy as Student's."""
        known = stdtrit(_TAIL_FREEDOM, self.chances)
        wanted = stdtrit(_TAIL_FREEDOM, [(1 - level) / 2, (1 + level) / 2])
        median = np.interp(0.0, known, self.quantiles)
        ends = np.interp(wanted, known, self.quantiles) - median
        return np.outer(self.scales, median + ends * np.maximum(np.abs(wanted) / known[-1], 1.0))


def error_quantiles(
    linear: LinearFit, rows: Array, examples: Examples, means: Array, in_new_tasks: bool
) -> ErrorQuantiles:
    """Of these held-out means of these rows of X, in units of the linear member's intervals."""
    model, table, inputs = linear.model, linear.table, examples.inputs
    some = np.random.default_rng(examples.seed).permutation(len(rows))[:_MOST_ROWS]
    widths = interval_widths(model, table, rows[some], in_new_tasks)
    y = np.where(examples.weight > 0, examples.y, np.nan)

    def errors(means: Array) -> Array:
        return (y - means)[some] / widths

    factors = np.ones(1)
    if in_new_tasks:
        factors = _for_few_tasks(errors(means), inputs.levels[0][some])
    elif inputs.levels and linear.data.groups is None and examples.loss == "squared":
        factors = _for_whole_tasks(errors(inputs.linear), errors(table_means(model, table)[rows]))
    return ErrorQuantiles.learn(errors(means) * factors)


def _for_whole_tasks(held_out: Array, fitted: Array) -> Array:
    """A fold leaves a small task far fewer rows, and so larger errors than new rows will have.

    The hierarchical member's own intervals show by how much, within what its fit gains.
    """
    by_folds, by_fit = np.nanquantile(np.abs([held_out, fitted]), LEVEL, axis=1)
    return np.nan_to_num(np.clip(0.5, by_fit, by_folds) / (by_folds + 1e-300), nan=1.0)


def _for_few_tasks(errors: Array, tasks: Array) -> Array:
    """Student's quantile over the normal one: errors that go by task are as few as the tasks.

    The degrees of freedom are Satterthwaite's, for Kish's effective number of tasks.
    """
    by_task = pd.DataFrame(errors).groupby(tasks)
    sizes, total = by_task.count().to_numpy(), np.nansum(errors**2, axis=0) + 1e-300
    between = np.nansum(sizes * by_task.mean().to_numpy() ** 2, axis=0) / total
    n_tasks = sizes.sum(axis=0) ** 2 / np.maximum((sizes**2).sum(axis=0), 1)
    return stdtrit(np.maximum(n_tasks - 1, 2) / (between**2 + 1e-9), 0.95) / ndtri(0.95)
