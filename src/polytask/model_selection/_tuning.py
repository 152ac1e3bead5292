"""One run of a search: from its parameters and the data to its results and warnings."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning

from polytask._data.dask import is_dask
from polytask._data.dask.sending import sent_once
from polytask._data.labels import read_targets
from polytask._errors import InputError
from polytask._estimators.protocol import final_estimator, is_ours, prefix, steps_of
from polytask._estimators.tuning.cross_validation import CrossValidation
from polytask._estimators.tuning.fits import FoldFit
from polytask._estimators.tuning.grid import Candidate, Grid, configured
from polytask._numerics.loop import Result
from polytask._numerics.threads import blas_threads
from polytask._parameters import check_choice, check_flag, counted
from polytask._typing import Array
from polytask.metrics._formulas import choose_metric, metric_named
from polytask.model_selection._folds import RowFolds, SummaryFolds, is_subclass, scoring_of
from polytask.model_selection._progress import shown_progress

# What a search has only if it saw the held-out rows, and not just sums over them.
FROM_ROWS = ("calibration_", "cv_metrics_", "oof_scores_")
# A ranking is blind to the size of the scores, and would let a ridge penalty shrink them away.
_MOST_FOR_RANKING = 30.0
# A grid of one strength is tried in full, since a metric may be too coarse or flat to climb by.
_SMALL_GRID = 13


def fit_search(
    search: Any, X: Any, y: Any, sample_weight: Any, groups: Any, final_rows: Array | None = None
) -> list[Warning]:
    """Fit the search, and return its warnings, which a thread could not catch.

    The final fit takes only `final_rows`, if they are given.
    """
    model = clone(search.estimator)
    if not is_ours(final_estimator(model)):
        raise InputError(
            "estimator must be a polytask estimator, or a Pipeline that ends in one; got "
            f"{final_estimator(model)!r}. For others, use GridSearchCV with "
            "polytask.metrics.get_scorer."
        )
    check_choice("selection", search.selection, ("best", "one_se"))
    check_flag("tune_thresholds", search.tune_thresholds)
    check_flag("screening", search.screening)
    refits = search.param_grid is None and is_subclass(final_estimator(model))
    grid = Grid(model, {} if refits else search.param_grid)
    folds: SummaryFolds | RowFolds
    if is_dask(X, y, sample_weight, groups):
        folds = SummaryFolds(search, X, y, sample_weight, groups)
        scoring = folds.scoring.name
    else:
        folds, scoring = _row_folds(search, grid, X, y, sample_weight, groups)
        folds.final_rows = final_rows
    if grid.shape:
        ranks = not callable(scoring) and metric_named(scoring).reads == "scores"
        scalings = folds.prepare(clone(model), None).scalings()
        grid = Grid(model, None, scalings, _MOST_FOR_RANKING if ranks else np.inf)

    with shown_progress("Tuning", search.verbose) as progress, sent_once(folds, search.n_jobs):

        def advance(planned: int, done: int) -> None:
            progress.planned += planned
            progress.advance(done)

        advance(1, 0)  # The final fit.
        # A lone candidate's goes first, to refuse at once data past the model's limits.
        final = (
            _fit_all_rows(folds, model, grid.candidates, 0) if len(grid.candidates) == 1 else None
        )
        validation = CrossValidation(model, grid, folds, search.n_jobs, advance)
        validation.screen(search.selection, search.screening, _SMALL_GRID)
        if not np.isfinite(validation.gather("score")).any():
            raise InputError(
                "The score is undefined in every fold: no task's held-out rows show both classes, "
                "or vary. Use fewer folds, or a scoring such as 'auc_pooled', 'accuracy' or 'mse'."
            )
        chosen = validation.finish(search.selection)
        folds.prepared.clear()
        tried, index = (
            [grid.candidates[i] for i in validation.fits],
            list(validation.fits).index(chosen),
        )
        best, result, notices, params = final or _fit_all_rows(folds, model, tried, index)
        advance(0, 1)

    for name in FROM_ROWS:
        vars(search).pop(name, None)
    if isinstance(folds, RowFolds):
        vars(search).update(folds.finish(best, [fit.outcome for fit in validation.fits[chosen]]))
        notices = folds.notices + notices
    search.cv_results_ = _results(validation, tried, params)
    search.best_index_, search.best_estimator_, search.best_params_ = index, best, params[index]
    search.best_score_ = float(search.cv_results_["mean_test_score"][index])
    search.scoring_, search.n_splits_ = scoring, folds.n_splits
    return notices + _convergence_notice([*validation.fits.values()], result, final_estimator(best))


def tunes_thresholds(search: Any) -> bool:
    is_named = isinstance(search.scoring, str) and search.tune_thresholds
    return is_named and metric_named(search.scoring).name in ("f1_macro", "f1_micro")


def _row_folds(
    search: Any, grid: Grid, X: Any, y: Any, weight: Any, groups: Any
) -> tuple[RowFolds, Any]:
    """The folds, and the scoring as `scoring_` shows it."""
    estimator = final_estimator(search.estimator)
    scoring = scoring_of(search, len(read_targets(y).names))
    if not callable(scoring):
        scoring = choose_metric(scoring, is_classifier(estimator))
    threshold = prefix(search.estimator) + "threshold"
    is_tried = any(threshold in candidate.setting for candidate in grid.candidates)
    folds = RowFolds(
        search.estimator,
        X,
        y,
        weight,
        groups,
        cv=search.cv,
        random_state=search.random_state,
        scoring=scoring,
        tunes_thresholds=tunes_thresholds(search) and not is_tried,
        has_threshold=is_tried or bool(getattr(estimator, "threshold", 0)),
    )
    return folds, scoring if callable(scoring) else scoring.name


def _fit_all_rows(
    folds: SummaryFolds | RowFolds, model: Any, tried: list[Candidate], index: int
) -> tuple[Any, Result, list[Warning], list[dict[str, Any]]]:
    """One candidate's model, result and notices, and every candidate's parameters on all rows."""
    start, params = prefix(model), []
    fitters: dict[int, Any] = {}
    for candidate in tried:
        strengths = candidate.given
        if candidate.multiples:
            if candidate.setting_number not in fitters:
                own = configured(model, candidate.setting)
                fitters[candidate.setting_number] = folds.prepare(own, None)
            values = fitters[candidate.setting_number].strengths(candidate.multiples)
            strengths = {name: values[name] for name in candidate.multiples}
        params.append(candidate.setting | {start + name: v for name, v in strengths.items()})
    fitters.clear()
    model = configured(model, params[index])
    fitter = folds.prepare(model, None)
    with blas_threads(1):  # As in the folds, so that `n_jobs` changes no digit.
        result = fitter.fit()
    return model, result, fitter.notices(), params


def _results(
    validation: CrossValidation, tried: list[Candidate], params: list[dict[str, Any]]
) -> dict[str, Any]:
    from scipy.stats import rankdata  # Slow to import.

    results: dict[str, Any] = {"params": params}
    for name in dict.fromkeys(name for chosen in params for name in chosen):
        values = [chosen.get(name) for chosen in params]
        numeric = all(isinstance(value, Real) for value in values)
        results[f"param_{name}"] = np.array(values) if numeric else values
    for name in tried[0].multiples:
        results[f"multiple_{name}"] = np.array([c.multiples[name] for c in tried])
    for fold, column in enumerate(validation.gather("score").T.copy()):
        results[f"split{fold}_test_score"] = column
    mean, spread, error = validation.statistics()
    return results | {
        "mean_test_score": mean,
        "std_test_score": spread,
        "sem_test_score": error,
        "rank_test_score": rankdata(-np.nan_to_num(mean, nan=-np.inf), "min").astype(np.int32),
        "converged": validation.gather("converged").all(axis=1),
        "screened": validation.gather("screened").any(axis=1),
        "mean_n_iter": validation.gather("n_iter").mean(axis=1),
        "mean_fit_time": validation.gather("seconds").mean(axis=1),
    }


def _convergence_notice(fits: list[list[FoldFit]], final: Result, estimator: Any) -> list[Warning]:
    """One for the whole search."""
    every: list[FoldFit | Result] = [final, *(fit for row in fits for fit in row)]
    short = [fit for fit in every if not fit.converged]
    if not short:
        return []
    count = sum(not all(fit.converged for fit in row) for row in fits)
    who = f"{count} of {counted(len(fits), 'candidate')}" if count else "The final fit"
    also = " and the final fit" if count and not final.converged else ""
    measure = "stationarity error" if final.gap is None else "duality gap"
    worst = max(short, key=lambda fit: fit.relative_error)
    advice = worst.obstacle.value if worst.obstacle else steps_of(estimator).advice()
    message = (
        f"{who}{also} stopped with a relative {measure} of up to {worst.relative_error:.3g}, above "
        f"tol={estimator.tol:.3g}; see cv_results_['converged']. {advice}"
    )
    return [ConvergenceWarning(message)]
