"""How well a fitted model predicts rows whose labels it did not learn from."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from polytask import InputError, InputWarning, MultiTaskSearchCV
from polytask._data.containers import take_rows
from polytask._data.source import RowSource
from polytask._estimators.protocol import final_estimator, final_input, schema_of, steps_of
from polytask._estimators.tuning.calibration import probabilities
from polytask._numerics.jobs import run_jobs
from polytask._typing import Array
from polytask.cli._models import fitted, typical_for_new_tasks
from polytask.cli._training import Training
from polytask.metrics._outcome import Outcome, from_model, read_probabilities, recode

_N_FOLDS = 5
# Folds shift a small site's level in turn, which spoils any ranking within that site.
_FOR_SITES = ("auc_pooled", "accuracy", "f1_micro", "log_loss", "brier", "mse", "r2_pooled")


def held_out_scores(model: Any, training: Training, jobs: int) -> dict[str, float]:
    """By metric, over all held-out rows at once. It is empty if no row can be held out."""
    data, estimator = training.data, final_estimator(model)
    seen = from_model(model, data.X, data.y, training.weights)
    own = getattr(estimator, "oof_scores_", getattr(estimator, "loo_scores_", None))
    # A search's own folds chose its candidate, so the whole search is tested on further folds.
    if own is None or isinstance(model, MultiTaskSearchCV):
        outputs = _from_folds(model, training, jobs, seen.scores.shape)
    else:
        outputs = _from_scores(model, training, np.reshape(own, seen.scores.shape))
    held_out = ~np.isnan(outputs[0]).all(axis=1)
    if not seen.truth.known[held_out].any():
        return {}
    # A target of one class has no held-out scores, and the same prediction with or without them.
    scores, margins, chances = (
        None if fit is None else np.where(np.isnan(new), fit, new)
        for new, fit in zip(outputs, (seen.scores, seen.margins, seen.probabilities), strict=True)
    )
    if seen.truth.exclusive and chances is not None:
        scores = chances  # A class's score means nothing apart from those of the other classes.
    outcome: Outcome = replace(seen, scores=scores, margins=margins, probabilities=chances)  # type: ignore[arg-type]
    is_long, outcome = data.task_column is not None, outcome.of_rows(held_out)
    return {
        metric.name: outcome.overall(metric)
        for metric in outcome.metrics(training.classify)
        if (metric.name in _FOR_SITES if is_long else "pooled" not in metric.name)
    }


def _from_scores(model: Any, training: Training, scores: Array) -> Array:
    """The scores, margins and probabilities, each n x k and for the positive class."""
    steps = steps_of(final_estimator(model))
    scores = np.where(steps.flipped(), -scores, scores)
    thresholds = steps.new_rows(final_input(model, training.data.X)).thresholds()
    exclusive = steps.schema().coding.classes is not None
    return np.array([scores, scores - thresholds, probabilities(scores, exclusive)])


def _from_folds(model: Any, training: Training, jobs: int, shape: tuple[int, ...]) -> Array:
    data, coding = training.data, schema_of(model).coding
    source = RowSource(data.X, data.y, training.weights, data.task_column, groups=data.groups)
    folds = source.in_order_of_x(source.folds(coding, _N_FOLDS, 0))
    tests = [np.flatnonzero(folds == fold) for fold in np.unique(folds[folds >= 0])]
    del source

    def predicted(test: Array) -> Any:
        try:
            own = fitted(clone(model), training, np.delete(np.arange(shape[0]), test))
        except InputError:  # A rare covariate may separate the classes in one fold alone.
            return np.nan
        X, steps = take_rows(data.X, test), steps_of(typical_for_new_tasks(own))
        rows, known = steps.new_rows(final_input(own, X)), steps.schema().coding
        scores = rows.scores()
        chances = np.zeros((len(test), shape[1]))
        if hasattr(own, "predict_proba"):
            chances = read_probabilities(own, own.predict_proba(X), known, coding)
        return [*(recode(s, known, coding) for s in (scores, scores - rows.thresholds())), chances]

    outputs = np.full((3, *shape), np.nan)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InputWarning)  # They are about a fold, not the data.
        for test, own in zip(tests, run_jobs(predicted, [*zip(tests)], jobs), strict=True):
            outputs[:, test] = own
    return outputs
