"""How well a fitted model predicts its own rows when they are held out, at about one fit's cost."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import log_expit, logit
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline

from polytask._data.containers import take_rows
from polytask._data.dataset import Dataset
from polytask._data.folds import group_numbers, hold_whole_tasks
from polytask._data.labels import Coding, read_targets
from polytask._data.source import RowSource
from polytask._data.table import read_task_ids
from polytask._data.weights import read_sample_weight
from polytask._errors import InputError
from polytask._estimators.hierarchical import _Hierarchical
from polytask._estimators.protocol import (
    final_estimator,
    final_input,
    is_ours,
    layers,
    schema_of,
    steps_of,
)
from polytask._estimators.tuning.calibration import probabilities
from polytask._numerics.jobs import run_jobs
from polytask._numerics.threads import blas_threads
from polytask._typing import Array
from polytask.metrics._formulas import Metric, choose_metric
from polytask.metrics._outcome import Outcome, read_probabilities, recode, truth_of
from polytask.model_selection._baselines import N_FOLDS, baselines_for
from polytask.model_selection._compare import comparison_of, family, further_terms
from polytask.model_selection._comparison import (
    BEST_VIEW,
    CONSTANT,
    IGNORE_TASK,
    INDEPENDENT,
    LINEAR,
    POOLED,
    TASK_MEANS,
    Comparison,
)
from polytask.model_selection._folds import is_subclass
from polytask.model_selection._holdout import small_tasks
from polytask.model_selection._search import MultiTaskSearchCV
from polytask.model_selection._steps import fit_earlier_steps, with_last_step
from polytask.model_selection._testing import record_of


def fit_and_hold_out(model: Any, data: Dataset, sample_weight: Any = None) -> Outcome | None:
    """Fit the model in place, and give its held-out predictions if they need no further fit."""
    scores = _fit_and_score(model, data, sample_weight)
    if scores is None or not _is_tested_by_its_own_folds(model):
        return None
    return _outcome(model, data, sample_weight, _from_scores(model, data, scores))


def held_out_outcome(
    model: Any, data: Dataset, sample_weight: Any = None, n_jobs: int | None = None
) -> Outcome | None:
    """A fitted model's predictions of the rows that can be held out, or None if there is none."""
    return _outcome(model, data, sample_weight, _outputs(model, data, sample_weight, n_jobs))


def cross_validated(
    model: Any,
    data: Dataset,
    name: str,
    *,
    scoring: str | None = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    outcome: Outcome | None = None,
) -> Comparison | None:
    """A fitted model beside its baselines, each fitted once and scored on the same kind of folds.

    `outcome` is the model's `held_out_outcome`, if that is at hand.
    """
    outcome = outcome or held_out_outcome(model, data, sample_weight, n_jobs)
    if outcome is None:
        return None
    metrics, truth = _metrics(outcome, is_classifier(model), scoring), outcome.truth
    models = {name: model}
    if hasattr(final_estimator(model), "linear_"):  # Its trees' gain would pass for sharing.
        models[LINEAR] = with_last_step(model, final_estimator(model).linear_)
    readable = [*models.values()][-1]
    rivals = _rivals(getattr(readable, "best_estimator_", readable), data)
    units = np.arange(len(truth.known))
    units = units if data.groups is None else group_numbers(data.groups, len(units))
    are_new = truth.is_long and hold_whole_tasks(units[np.nonzero(truth.known)[0]], truth.task)
    if are_new := are_new and data.groups is not None:  # A new task has no mean or fit of its own.
        rivals = {key: own for key, own in rivals.items() if key not in (INDEPENDENT, TASK_MEANS)}

    def scored(rival: Any, key: Any = None) -> Outcome:
        outputs = _outputs(rival, data, sample_weight, n_jobs)
        # A row that only the model could hold out, such as a task's only one, favours neither.
        own: Any = [outcome.scores, outcome.margins, outcome.probabilities]
        own = [outcome.scores if part is None else part for part in own]
        outputs = np.where(np.isnan(outputs), constant if key == TASK_MEANS else own, outputs)
        scores, margins, chances = outputs
        return Outcome(truth, scores, margins, chances if is_classifier(model) else None)

    constant, views = _constant(outcome, is_classifier(model)), rivals.pop(BEST_VIEW, None)
    outcomes, view = {name: outcome}, None
    rivals = {key: rival for key, rival in (models | rivals).items() if key != name}
    outcomes |= {key: scored(rival, key) for key, rival in rivals.items()}
    if views is not None:
        by_view = {view: scored(rival) for view, rival in views.models().items()}
        view = max(by_view, key=lambda view: metrics[0].sign * by_view[view].overall(metrics[0]))
        outcomes[BEST_VIEW] = by_view[view]
    means = Outcome(truth, *np.broadcast_to(constant, (3, *truth.known.shape)))
    outcomes[CONSTANT] = outcomes.pop(CONSTANT, means)

    n_rows = int(truth.known.any(axis=1).sum())
    facts: Any = {"n_train": n_rows, "n_test": n_rows, "converged": True, "seconds": np.nan}
    facts["params"] = {"view": view}
    records = {
        ("data", key, 0): record_of(own, metrics, units, 1) | facts for key, own in outcomes.items()
    }
    return comparison_of(
        records,
        metrics[0].name,
        model_types={key: family(own) for key, own in models.items()},
        holdout="tasks" if are_new else "rows",
        richer=frozenset(key for key, own in (models | rivals).items() if further_terms(own)),
        small_tasks=frozenset(("data", task) for task in small_tasks(truth)),
        outcome=outcome,
    )


def refittable(model: Any) -> Any:
    """A copy. Splits given by row number are those of all rows, and mean nothing on a part."""
    model = clone(model)
    if isinstance(model, MultiTaskSearchCV) and not isinstance(model.cv, Integral):
        model.cv = model.cv if hasattr(model.cv, "split") else N_FOLDS
    return model


def _metrics(outcome: Outcome, classify: bool, scoring: str | None) -> list[Metric]:
    """The metric that decides, and then those that are easier to judge."""
    truth = outcome.truth
    # Folds shift a small site's level in turn, which spoils any ranking within that site.
    pooled, several = "_pooled" * truth.is_long, truth.known.shape[1] > 1 and not truth.exclusive
    if classify:
        names = ["log_loss"] * (outcome.probabilities is not None)
        names += [f"auc{pooled}"] + ["f1_macro" if several else "accuracy"] * (not pooled)
    else:  # By mse, the target in the largest units would decide for all.
        names = [f"r2{pooled}"] if several else ["mse", f"r2{pooled}"]
    return list(dict.fromkeys(choose_metric(name, classify) for name in [scoring, *names] if name))


def _rivals(model: Any, data: Dataset) -> dict[str, Any]:
    estimator, schema = final_estimator(model), schema_of(model)
    # Calibrated, the squared loss serves classes as well as the logistic, and is much quicker.
    options = {"loss": "squared", "standardize": getattr(estimator, "standardize_", True)}
    is_ridge = family(model) == "ViewRidge"
    known = schema.columns if model is estimator else None  # Earlier steps may change them.
    found = baselines_for(model, data.X, data.y, None, is_ridge, known, **options)
    if not (schema.is_long or schema.coding.wide):
        found.pop(POOLED, None)
    if POOLED in found:  # With its intercepts drawn together, it is never much worse.
        found.pop(IGNORE_TASK, None)
    if is_ridge and not schema.is_long:  # It fits each task alone itself.
        return {key: rival for key, rival in found.items() if key == BEST_VIEW}
    return found


def _constant(outcome: Outcome, classify: bool) -> Array:
    """3 x 1 x k, from all rows: a mean that changed with the fold would rank rows below chance."""
    truth = outcome.truth
    column, k = np.nonzero(truth.known)[1], truth.known.shape[1]
    totals = np.bincount(column, truth.weight, k).clip(1e-300)
    mean = np.bincount(column, truth.weight * (truth.positive if classify else truth.y), k) / totals
    scores = logit(mean.clip(1e-9, 1 - 1e-9)) if classify else mean
    return np.array([scores, scores, mean])[:, None]


def _outcome(model: Any, data: Dataset, weight: Any, outputs: Array) -> Outcome | None:
    schema, (scores, margins, chances) = schema_of(model), outputs
    targets = read_targets(data.y)
    targets = targets.in_order_of(schema.targets) if schema.coding.wide else targets
    held_out = ~np.isnan(scores)
    known = targets.known & (held_out if schema.coding.wide else held_out.all(axis=1)[:, None])
    if not known[read_sample_weight(weight, len(known)) > 0].any():
        return None
    X = final_input(model, data.X) if schema.is_long else None
    tasks = read_task_ids(X, schema.columns.task_position)
    targets = replace(
        targets, known=known, names=schema.targets if schema.coding.wide else targets.names
    )
    truth = truth_of(targets, schema.coding, tasks, schema.sites, weight)
    return Outcome(truth, scores, margins, chances if hasattr(model, "predict_proba") else None)


def _outputs(model: Any, data: Dataset, weight: Any, n_jobs: int | None) -> Array:
    """The scores, margins and probabilities, each n x k and for the positive class.

    The model need not be fitted. One from a file holds no score by row, and is fitted again. So is
    one of rows in groups, since its own fit may not have been told of them.
    """
    is_enough = _is_tested_by_its_own_folds(model)
    is_fitted = hasattr(final_estimator(model), "tasks_")
    scores = _own_scores(model) if is_fitted and data.groups is None else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # The user's own fit has given them.
        if scores is None and (is_enough or not is_fitted):
            model = clone(model)
            final_estimator(model)._skips_effects = True  # noqa: SLF001
            scores = _fit_and_score(model, data, weight)
        if scores is None or not is_enough:
            return _from_folds(model, data, weight, n_jobs)
    return _from_scores(model, data, scores)


def _from_scores(model: Any, data: Dataset, scores: Array) -> Array:
    if len(scores) != np.shape(data.y)[0]:
        raise InputError(f"data must hold the {len(scores):,} rows that the model was fitted to.")
    estimator = final_estimator(model)
    if not is_classifier(estimator):
        return np.array([scores] * 3)
    steps, thresholds = steps_of(estimator), np.zeros(1)
    if getattr(estimator, "threshold", 0):
        thresholds = np.asarray(steps.new_rows(final_input(model, data.X)).thresholds())
    exclusive = steps.schema().coding.classes is not None
    return np.array([scores, scores - thresholds, probabilities(scores, exclusive)])


def _is_tested_by_its_own_folds(model: Any) -> bool:
    """Not if a search, or a step that may read the labels, has seen the rows that they hold out."""
    *outer, last = layers(model)
    if not all(isinstance(layer, Pipeline) for layer in outer):
        return False
    steps = (step for layer in outer for _, step in layer.steps[:-1])
    label_free = ("polytask.preprocessing.", "polytask.model_selection._baselines")
    return not is_subclass(last) and all(type(s).__module__.startswith(label_free) for s in steps)


def _own_scores(model: Any) -> Array | None:
    estimator = final_estimator(model)
    scores = getattr(estimator, "oof_scores_", getattr(estimator, "loo_scores_", None))
    if scores is None or not is_ours(estimator):
        return scores
    return np.where(steps_of(estimator).flipped(), -1, 1) * scores.reshape(len(scores), -1)


def _fit_and_score(model: Any, data: Dataset, weight: Any) -> Array | None:
    estimator = final_estimator(model)
    if not isinstance(estimator, _Hierarchical):
        return _own_scores(_fitted(model, data, weight))
    from polytask._estimators.hierarchical_held_out import HeldOutScores  # It loads Numba.

    X = fit_earlier_steps(model, data.X, data.y)
    estimator._check_parameters()  # noqa: SLF001
    with blas_threads(estimator._threads):  # noqa: SLF001
        source = estimator._source(X, data.y, weight, data.groups)  # noqa: SLF001
        fit = estimator._fit_source(source)  # noqa: SLF001
        estimator._warn(*fit)  # noqa: SLF001
        coding = fit[0].schema.coding
        folds = source.in_order_of_x(source.folds(coding, N_FOLDS, 0))
        folds = np.nan_to_num(folds, nan=-1).astype(int)
        if folds.max() < 0:
            return np.full((len(folds), len(fit[0].schema.targets)), np.nan)
        scores = HeldOutScores(estimator, *fit).by_fold(folds)[0][folds, np.arange(len(folds))]
    scores[folds < 0] = np.nan
    return scores if coding.classes is None else log_expit(scores)


def _fitted(model: Any, data: Dataset, weight: Any, rows: Array | None = None) -> Any:
    X, y, weight, groups = (take_rows(own, rows) for own in (data.X, data.y, weight, data.groups))
    options = {"sample_weight": weight, "groups": groups}
    options = {name: value for name, value in options.items() if value is not None}
    last = model
    while isinstance(last, Pipeline):
        last = last[-1]
    last.fit(fit_earlier_steps(model, X, y), y, **options)
    return model


def _from_folds(model: Any, data: Dataset, weight: Any, n_jobs: int | None) -> Array:
    schema, X = schema_of(model), final_input(model, data.X)
    coding: Coding = schema.coding
    table = steps_of(final_estimator(model)).read(X)
    source = RowSource(table, data.y, weight, None, groups=data.groups)
    folds = source.in_order_of_x(source.folds(coding, N_FOLDS, 0))
    tests = [np.flatnonzero(folds == fold) for fold in np.unique(folds[folds >= 0])]
    del source, table, X

    def predicted(test: Array) -> Any:
        try:
            own = _fitted(refittable(model), data, weight, np.delete(np.arange(len(folds)), test))
        except InputError:  # A rare covariate may separate the classes in one fold alone.
            return np.nan
        estimator, X = final_estimator(own), take_rows(data.X, test)
        estimator.unseen = "mean"  # A fold may hold all rows of a task.
        rows, known = steps_of(estimator).new_rows(final_input(own, X)), schema_of(own).coding
        scores = rows.scores()
        chances = np.zeros((len(test), len(schema.targets)))
        if hasattr(own, "predict_proba"):
            chances = read_probabilities(own, own.predict_proba(X), known, coding)
        return [*(recode(s, known, coding) for s in (scores, scores - rows.thresholds())), chances]

    outputs = np.full((3, len(folds), len(schema.targets)), np.nan)
    for test, own in zip(tests, run_jobs(predicted, [*zip(tests)], n_jobs), strict=True):
        outputs[:, test] = own
    return outputs
