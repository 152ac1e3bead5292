"""Whether AGILE deserves its tuning, judged by a few rough fits to two folds.

It wins by far where few features matter. Elsewhere it adds nothing to the blend, and would take as
long as all other members together.
"""

from typing import Any

import numpy as np

from polytask._data.labels import Coding
from polytask._data.source import RowSource
from polytask._data.training import training_data
from polytask._errors import InputError
from polytask._estimators.ensemble.blend import residuals
from polytask._estimators.ensemble.linear import means_of
from polytask._estimators.ensemble.rows import Examples
from polytask._estimators.protocol import steps_of
from polytask._estimators.tuning.calibration import fit_calibration, log_odds
from polytask._typing import Array

_MOST_ITERATIONS = 100
_ALPHAS = (10.0, 1.0, 0.1, 0.01)  # Multiples of the reference value.


def passes_trial(
    model: Any, source: RowSource, coding: Coding, examples: Examples, at: Array, others: Array
) -> bool:
    """`at` places the examples in the source, and `others` are the blend's held-out scores."""
    folds = (examples.folds == fold for fold in (0, 1))
    return all(_wins(model, source, coding, examples, at, others, rows) for rows in folds)


def _wins(
    model: Any,
    source: RowSource,
    coding: Coding,
    examples: Examples,
    at: Array,
    others: Array,
    held_out: Array,
) -> bool:
    kept = ~np.isin(np.arange(source.features.shape[0]), at[held_out])
    sites = None if source.row_sites is None else source.row_sites[at[held_out]]
    test = examples.take(held_out)

    def error(scores: Array) -> float:
        if test.loss == "logistic":
            lines = fit_calibration(scores, 2 * test.y - 1, test.weight, test.exclusive)
            scores = log_odds(scores, lines)
        means = means_of(scores, test.loss, test.exclusive)
        return float((residuals(test, means[..., None], examples) ** 2).sum())

    scaling = "both" if test.loss == "squared" else True
    steps = steps_of(model.set_params(standardize=scaling, max_iter=_MOST_ITERATIONS))
    wanted, last, state = error(others[held_out]), np.inf, None
    try:
        data = training_data(
            source.subset(kept), coding=coding, is_fold=True, **steps.data_options()
        )
        fitter = steps.fitter(data)
        for alpha in _ALPHAS:
            state = fitter.solve({"alpha": alpha, "beta": 0.2}, state, True).state
            own = error(steps.raw_scores(test.inputs.features, sites))
            if own < wanted or own > 1.05 * last:
                return own < wanted
            last = min(last, own)
    except InputError:  # Such as covariates that it cannot take.
        pass
    return False
