"""Tuning, fitting and testing one model on one split of a comparison."""

import time
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from polytask._data.containers import take_rows
from polytask._data.labels import read_targets
from polytask._estimators.protocol import final_estimator, is_ours, prefix, steps_of
from polytask._estimators.tuning.grid import Grid
from polytask._typing import Array
from polytask.metrics._formulas import Metric
from polytask.metrics._outcome import Outcome, from_model
from polytask.model_selection._baselines import BestView
from polytask.model_selection._folds import is_subclass
from polytask.model_selection._holdout import LABELED, TEST, UNLABELED, VALIDATION, Holdout
from polytask.model_selection._kfold import TaskKFold
from polytask.model_selection._other_libraries import fit_other
from polytask.model_selection._search import MultiTaskSearchCV
from polytask.model_selection._steps import fit_earlier_steps
from polytask.model_selection._tuning import fit_search, tunes_thresholds

_N_PARTS = 10  # Of the test rows, for the jackknife.


def fit_and_test(data: Holdout, model: Any, roles: Array, metrics: list[Metric]) -> dict[str, Any]:
    """The record of one model on one split, in JSON's types."""
    start = time.perf_counter()
    model, notices = fit_on_split(data, model, roles, metrics)
    seconds, test = time.perf_counter() - start, np.flatnonzero(roles == TEST)
    X, y = take_rows(data.X, test), take_rows(data.y, test)
    outcome = from_model(model, X, y, None, data.task_column)
    n_train, n_test = (int(data.has_label[roles == role].sum()) for role in (LABELED, TEST))
    units = test if data.groups is None else data.groups[test]
    return record_of(outcome, metrics, units) | {
        "params": {name: _for_json(v) for name, v in _chosen(model).items()},
        "converged": not any(isinstance(notice, ConvergenceWarning) for notice in notices),
        "notices": [str(n) for n in notices if not isinstance(n, ConvergenceWarning)],
        "n_train": n_train,
        "n_test": n_test,
        "seconds": seconds,
    }


def record_of(
    outcome: Outcome, metrics: list[Metric], units: Array, n_detailed: int | None = None
) -> dict[str, Any]:
    """Only the first `n_detailed` metrics are also taken by task, and without each part."""
    detailed = metrics[:n_detailed]
    return {
        "scores": _scores(outcome, metrics),
        "tasks": outcome.truth.tasks.tolist(),
        "task_scores": {metric.name: outcome.by_task(metric).tolist() for metric in detailed},
        "jackknife": [_scores(rest, detailed) for rest in _without_each_part(outcome, units)],
    }


def fit_on_split(
    data: Holdout, model: Any, roles: Array, metrics: list[Metric]
) -> tuple[Any, list[Warning]]:
    """The model, tuned and fitted without the test rows, and the warnings that are due."""
    if isinstance(model, BestView):
        fits = {view: _search(data, search, roles) for view, search in model.models().items()}
        view = max(fits, key=lambda view: fits[view][0].best_score_)
        fits[view][0].best_params_["view"] = view
        return fits[view]
    is_search = isinstance(model, MultiTaskSearchCV)
    if is_search and _needs_folds(model, metrics):
        return _search(data, model, roles)
    rows = np.flatnonzero(np.isin(roles, (LABELED, UNLABELED if is_search else LABELED)))
    (X, y), groups = _rows(data, roles, rows), take_rows(data.groups, rows)
    model = clone(model.estimator if is_search else model)
    estimator = final_estimator(model)
    if isinstance(estimator, MultiTaskSearchCV) or (is_search and is_subclass(estimator)):
        options = {} if groups is None else {"groups": groups}
        estimator.fit(fit_earlier_steps(model, X, y), y, **options)
        return model, []
    if not is_search:
        return fit_other(model, X, y, data.task_column), []
    steps = steps_of(estimator)
    fitter = steps.prepare(fit_earlier_steps(model, X, y), y, None, groups)
    short = [] if fitter.fit().converged else [ConvergenceWarning(steps.advice())]
    return model, [*fitter.notices(), *short]


def _chosen(model: Any) -> dict[str, Any]:
    estimator = final_estimator(model)
    if hasattr(model, "best_params_") or not is_ours(estimator):
        return getattr(model, "best_params_", {})
    start, names = prefix(model), steps_of(estimator).grid()
    return {start + n: getattr(estimator, n.rpartition("__")[2] + "_", None) for n in names}


def _needs_folds(search: MultiTaskSearchCV, metrics: list[Metric]) -> bool:
    """Whether it has parameters, thresholds or probabilities to learn from held-out rows."""
    (first, *others), model = Grid(search.estimator, search.param_grid).candidates, search.estimator
    tunes = others or first.setting or first.given or first.multiples
    calibrates = any(m.reads == "probabilities" for m in metrics)
    calibrates &= not hasattr(model, "predict_proba")
    return bool(tunes or calibrates) or tunes_thresholds(search)


def _search(data: Holdout, model: MultiTaskSearchCV, roles: Array) -> tuple[Any, list[Warning]]:
    rows = np.flatnonzero(roles != TEST)
    search, groups, final_rows = clone(model), take_rows(data.groups, rows), None
    is_validation = roles[rows] == VALIDATION
    if is_validation.any():
        final_rows = np.flatnonzero(~is_validation)
        search.cv = [(final_rows, np.flatnonzero(is_validation))]
    elif groups is not None and isinstance(search.cv, Integral | TaskKFold):
        n_splits: Any = getattr(search.cv, "n_splits", search.cv)
        n_groups = len(np.unique(groups))
        search.cv = min(n_splits, n_groups) if data.by_task or n_groups < n_splits else search.cv
    return search, fit_search(search, *_rows(data, roles, rows), None, groups, final_rows)


def _rows(data: Holdout, roles: Array, rows: Array) -> tuple[Any, Any]:
    """X and y, without the labels of the rows that are to be unlabelled."""
    X, y, hidden = take_rows(data.X, rows), take_rows(data.y, rows), roles[rows] == UNLABELED
    if not hidden.any():
        return X, y
    targets = read_targets(y)
    values = targets.values.astype(float if targets.values.dtype.kind == "f" else object)
    values[hidden] = np.nan
    return X, pd.DataFrame(values, columns=targets.names, dtype=values.dtype)


def _scores(outcome: Outcome, metrics: list[Metric]) -> dict[str, float]:
    return {metric.name: outcome.overall(metric) for metric in metrics}


def _without_each_part(outcome: Outcome, units: Array) -> Iterator[Outcome]:
    """The parts are random, keep each unit whole, and are the same for every model."""
    unit = np.unique(units, return_inverse=True)[1]
    part = np.random.RandomState(0).permutation(unit.max() + 1)[unit] % _N_PARTS
    parts = np.unique(part[outcome.truth.known.any(axis=1)])
    return (outcome.of_rows(part != k) for k in parts if len(parts) > 1)


def _for_json(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, int | float | str | None) else repr(value)
