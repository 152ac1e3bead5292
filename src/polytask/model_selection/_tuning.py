"""One run of a search: from its parameters and the data to its results and warnings."""

from typing import Any

from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning

from polytask._data.dask import is_dask
from polytask._data.dask.sending import sent_once
from polytask._estimators.protocol import (
    final_estimator,
    is_ours,
    steps_of,
)
from polytask._numerics.loop import Result
from polytask._parameters import check_choice, check_flag, counted, named, plural
from polytask._typing import Array
from polytask.metrics._formulas import choose_metric, metric_named
from polytask.model_selection._cross_validation import CrossValidation
from polytask.model_selection._fits import FoldFit
from polytask.model_selection._folds import Folds, RowFolds, SummaryFolds
from polytask.model_selection._grid import Grid
from polytask.model_selection._progress import shown_progress
from polytask.model_selection._steps import prefix

# What a search has only if it saw the held-out rows, and not just sums over them.
FROM_ROWS = ("calibration_", "cv_metrics_", "oof_scores_")


def fit_search(
    search: Any, X: Any, y: Any, sample_weight: Any, groups: Any, final_rows: Array | None = None
) -> list[Warning]:
    """Fit the search, and return its warnings, which a thread could not catch.

    The final fit takes only `final_rows`, if they are given.
    """
    model = clone(search.estimator)
    if not is_ours(final_estimator(model)):
        raise ValueError(
            "estimator must be a polytask estimator, or a Pipeline that ends in one; got "
            f"{final_estimator(model)!r}. For others, use GridSearchCV with "
            "polytask.metrics.get_scorer."
        )
    check_choice("selection", search.selection, ("best", "one_se"))
    check_flag("tune_thresholds", search.tune_thresholds)
    check_flag("screening", search.screening)
    grid = Grid(model, search.param_grid)
    folds: Folds
    if is_dask(X, y, sample_weight, groups):
        folds = SummaryFolds(search, grid, X, y, sample_weight, groups)
        scoring = "mse"  # Sums over rows give only the squared error; for classes, on ±1.
    else:
        folds, scoring = _row_folds(search, grid, X, y, sample_weight, groups, final_rows)

    with (
        shown_progress("Tuning", search.verbose) as progress,
        sent_once(folds, search.n_jobs),
    ):
        progress.planned += 1  # The final fit.
        validation = CrossValidation(model, grid, folds, search.n_jobs, progress)
        chosen = validation.select(search.selection, search.screening)
        final = validation.final_fit(chosen)
        found = folds.finish(final.model, [fit.outcome for fit in validation.fits[chosen]])
        progress.advance()

    for name in FROM_ROWS:
        vars(search).pop(name, None)
    vars(search).update(found)
    search.cv_results_ = validation.results(final.params)
    search.best_index_ = index = list(validation.fits).index(chosen)
    search.best_estimator_, search.best_params_ = final.model, final.params[index]
    search.best_score_ = float(search.cv_results_["mean_test_score"][index])
    search.scoring_, search.n_splits_ = scoring, folds.n_splits
    fits = list(validation.fits.values())
    return [
        *folds.notices,
        *final.notices,
        *_one_class_notice(fits, final.solved_tasks),
        *_convergence_notice(fits, final.result, final_estimator(final.model)),
    ]


def tunes_thresholds(search: Any) -> bool:
    is_named = isinstance(search.scoring, str) and search.tune_thresholds
    return is_named and metric_named(search.scoring).name in ("f1_macro", "f1_micro")


def _row_folds(
    search: Any, grid: Grid, X: Any, y: Any, weight: Any, groups: Any, final_rows: Array | None
) -> tuple[Folds, Any]:
    """The folds, and the scoring as `scoring_` shows it."""
    shown = scoring = search.scoring
    if not callable(scoring):
        scoring = choose_metric(scoring, is_classifier(search.estimator))
        shown = scoring.name
    threshold = prefix(search.estimator) + "threshold"
    is_given = any(threshold in candidate.setting for candidate in grid.candidates)
    folds = RowFolds(
        search.estimator,
        X,
        y,
        weight,
        groups,
        cv=search.cv,
        random_state=search.random_state,
        scoring=scoring,
        tunes_thresholds=tunes_thresholds(search) and not is_given,
    )
    folds.final_rows = final_rows
    return folds, shown


def _one_class_notice(fits: list[list[FoldFit]], solved: Array) -> list[Warning]:
    """For the tasks that the final fit does not speak of itself."""
    in_folds = {task for row in fits for fit in row for task in fit.one_class_tasks.tolist()}
    tasks = [task for task in solved.tolist() if task in in_folds]
    if not tasks:
        return []
    has, gets = plural(len(tasks), "has", "have"), plural(len(tasks), "gets", "get")
    message = f"{named('Task', tasks)} {has} one class only in some training folds"
    return [UserWarning(f"{message}, and {gets} a constant predictor there.")]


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
