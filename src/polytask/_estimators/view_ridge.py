"""Ridge regression that learns how far to trust each view, and what the views have in common."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax

from polytask._data.diagnostics import task_level_features
from polytask._data.scaling import shift_features
from polytask._data.training import TrainingData
from polytask._estimators.base import TaskEstimator, own_task_products
from polytask._estimators.kinds import TaskClassifier, TaskRegressor
from polytask._estimators.protocol import Prepared, Strengths
from polytask._parameters import check_flag
from polytask._solvers.loop import Result, Solution, run
from polytask._solvers.view_ridge.blocks import make_pools
from polytask._solvers.view_ridge.calibration import calibrate
from polytask._solvers.view_ridge.likelihood import Likelihood, Newton
from polytask._solvers.view_ridge.posterior import Posterior, RidgeSolver
from polytask._solvers.view_ridge.prior import Prior
from polytask._state import stored
from polytask._typing import Array


@stored("view_importance_", "view_weights_", "covariance_weights_", "loo_scores_")
@dataclass(kw_only=True, eq=False, repr=False)
class _ViewRidge(TaskEstimator):
    views: Any = None
    covariates: Any = None
    use_unlabeled: bool = True

    _NEEDS_ROWS: ClassVar[bool] = True

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_flag("use_unlabeled", self.use_unlabeled)

    def _data_options(self) -> dict[str, Any]:
        return super()._data_options() | {"shift": False}  # C needs one shift for all tasks.

    def _solve(self, prepared: Prepared, strengths: Strengths, state: Any) -> Result:
        data, settings = prepared.data, self._settings()
        problem = data.problem.require_rows()
        design, row_weight = problem.design, problem.row_weight
        as_one_task = replace(design, starts=design.starts[[0, -1]], group_tasks=1)
        shifted, (shift,) = shift_features(as_one_task, row_weight)
        views, powers = list(data.views.values()), 2 if self.use_unlabeled else 0
        # Weights count rows. Shares of 1, say, would leave too few to estimate the noise.
        counts = row_weight / min(row_weight.max(), 1.0)
        prior = Prior(shifted.matrix, counts, views, data.covariates, powers)

        weights = (problem.loss_weights > 0) * counts[:, None]
        matrix = shifted.matrix if self.fit_intercept else design.matrix
        pools = make_pools(matrix, design.starts, problem.y, weights, self.fit_intercept, prior)
        newton = Newton(Likelihood(pools, data.covariates, prior), state)
        result = run(newton, settings, start=newton.check(), trace=True)
        learnt = result.solution.extras["weights"]
        solver = RidgeSolver(prior, learnt, settings.tol, settings.max_iter)
        fit = self._calibrated(solver.solve(pools, data.covariates, weights.shape), data, weights)

        extras = {"weights": learnt, "left_out": fit.left_out}
        coef, intercept = fit.coef, fit.intercept
        if self.fit_intercept:
            intercept = intercept - coef @ shift
        if self.fit_intercept and problem.is_long:
            # The prior ties these to other features, but they only add to a task's intercept.
            idle = task_level_features(problem, data.shifts)
            intercept += (coef[:, idle] * problem.observed.x_mean[:, idle]).sum(axis=1)
            coef[:, idle] = 0.0
        error = max(result.relative_error, fit.error)
        return replace(
            result,
            solution=Solution(coef, intercept, extras),
            relative_error=error,
            converged=error <= settings.tol,
        )

    def _calibrated(self, fit: Posterior, data: TrainingData, weights: Array) -> Posterior:
        return fit

    def _describe(self, data: TrainingData, strengths: Strengths, result: Result) -> None:
        super()._describe(data, strengths, result)
        extras = result.solution.extras
        by_view, of_powers = np.split(extras["weights"], [len(data.views)])
        self.view_weights_ = dict(zip(data.views, by_view.tolist(), strict=True))
        self.covariance_weights_ = of_powers if self.use_unlabeled else np.zeros(2)
        shares = _variance_shares(data, result.solution.coef)
        self.view_importance_ = dict(zip(data.views, shares.tolist(), strict=True))
        columns = np.ones(1, dtype=bool) if data.schema.is_long else data.solved
        scores = np.full((data.n_rows, len(columns)), np.nan)
        if data.solved.any():
            scores[np.ix_(data.rows, columns)] = extras["left_out"]  # type: ignore[arg-type]
        self.loo_scores_ = scores[:, 0] if len(columns) == 1 else scores

    def _advice(self) -> str:
        return "Raise max_iter or tol."


def _variance_shares(data: TrainingData, coef: Array) -> Array:
    """Of each view's part of the scores, within tasks and over all rows."""
    problem = data.problem.require_rows()
    design, weight = problem.design, problem.row_weight[:, None]
    tasks = np.repeat(np.arange(design.n_groups), design.sizes)
    variances = np.zeros(len(data.views))
    for number, view in enumerate(data.views.values()):
        X, own = design.matrix[:, view], coef[:, view]
        scores = X @ own.T if design.n_groups == 1 else own_task_products(X, own, tasks)[:, None]
        means = design.task_sums(weight * scores) / design.task_sums(weight)
        variances[number] = (weight * (scores - design.by_row(means)) ** 2).sum()
    return variances / (variances.sum() or 1.0)


@dataclass(kw_only=True, eq=False, repr=False)
class ViewRidgeClassifier(TaskClassifier, _ViewRidge):
    """Linear classifiers for few labels in many views, with probabilities and no tuning.

    Classes are coded as −1 and +1 and fitted by ridge regression. A logistic or multinomial model
    of the leave-one-out scores then turns them into log odds.

    With each view scaled to a total variance of 1, and C the covariance of all rows given to `fit`,
    labelled or not, the coefficients of task t have the prior::

        w_t ~ N(0, σ_t² [Σ_v s_v I_v + a₁C + a₂C²])

    where I_v picks out view v and σ_t² is the task's noise. The weights s and a are common to all
    tasks and are found by marginal likelihood, so there is nothing to tune. The terms in C favour
    directions in which the views vary together.

    Parameters
    ----------
    views : list of widths, dict from view name to columns, "prefix" or None, default=None
        None is one view.
    covariates : list of column names or positions, optional
        Columns that are not shrunk. Each has one coefficient for all tasks in the long layout,
        and one a task otherwise.
    use_unlabeled : bool, default=True
        False leaves out the terms in C.
    task_column : str or int, optional
        The column of X that holds each row's task, for the long layout.
    feature_names : list of str, optional
        Names for the features of an X that has none.
    fit_intercept : bool, default=True
        Whether each task has an intercept, which is not shrunk.
    standardize : bool, default=False
        Whether to give each feature the same variance first. Use it where the features of a view
        have different units. Results are in the original units.
    class_weight : dict from label to weight, or "balanced", optional
        The weights of the classes in the calibration.
    pos_label : label, optional
        The positive one of two classes; by default the later in sorted order.
    sort_classes : bool, optional
        True keeps `classes_` sorted whatever `pos_label` is, as scikit-learn's tools assume.
    threshold : float, or dict from task id to float, default=0.0
        The log odds above which `predict` gives the positive class.
    tol : float, default=1e-4
        Stop when the next step would lower `objective_` by no more than this. In the iterative
        form, it is also the relative residual of the linear system.
    max_iter : int, default=10000
        The most steps for the weights, and for each linear system in the iterative form.
    warm_start : bool, default=False
        Whether to start from the weights of the last fit.
    n_jobs : int, optional
        The number of threads for linear algebra. None leaves it as it is.
    verbose : int, default=0
        Above 0, print progress on standard error.

    Attributes
    ----------
    coef_, intercept_ : arrays of shape (T, d) and (T,)
        They give log odds: the calibration is part of them.
    view_importance_ : dict
        For each view, the variance of its part of the scores, as a share of the sum over views.
    loo_scores_ : array of shape (n,) or (n, T)
        For each row of X, its score when its label is left out, with s and a held fixed; NaN
        where there is no label. The iterative form, which serves where labelled rows and
        features both pass about 3,000, leaves out a fifth of the rows at a time.
    view_weights_ : dict
        s, by view.
    covariance_weights_ : array of shape (2,)
        a₁ and a₂.
    selected_features_ : boolean array of shape (d,)
        The features with a non-zero coefficient. The model selects none: only constant features
        are left out.
    objective_ : float
        −2 times the log marginal likelihood, plus a weak penalty on the log weights.
    """

    def _has_probabilities(self) -> bool:
        return True

    def _class_probabilities(self, scores: Array) -> Array:
        return softmax(scores, axis=1)

    def _constant_scores(self, data: TrainingData) -> Array:
        return np.sign(data.one_class) * np.log1p(2 * np.abs(data.one_class))

    def _describe(self, data: TrainingData, strengths: Strengths, result: Result) -> None:
        super()._describe(data, strengths, result)
        self.loo_scores_ = self._oriented(self.loo_scores_)  # As decision_function's are.

    def _calibrated(self, fit: Posterior, data: TrainingData, weights: Array) -> Posterior:
        problem = data.problem.require_rows()
        labeled = weights.any(axis=1)
        factors = problem.loss_weights[labeled] / problem.row_weight[labeled, None]
        slope, offset = calibrate(
            fit.as_new[labeled],
            np.nan_to_num(problem.y[labeled]),
            np.concatenate([[0], np.cumsum(labeled)])[problem.design.starts],
            weights[labeled],
            weights[labeled] * factors,
            exclusive=data.schema.coding.classes is not None and weights.shape[1] > 1,
            centered=self.fit_intercept,
        )
        left_out = fit.left_out * problem.design.by_row(slope) + problem.design.by_row(offset)
        coef, intercept = fit.coef * slope[:, None], fit.intercept * slope + offset
        return replace(fit, coef=coef, intercept=intercept, left_out=left_out)


@dataclass(kw_only=True, eq=False, repr=False)
class ViewRidgeRegressor(TaskRegressor, _ViewRidge):
    """Ridge regressions for few labels in many views, with no tuning.

    With each view scaled to a total variance of 1, and C the covariance of all rows given to `fit`,
    labelled or not, the coefficients of task t have the prior::

        w_t ~ N(0, σ_t² [Σ_v s_v I_v + a₁C + a₂C²])

    where I_v picks out view v and σ_t² is the task's noise. The weights s and a are common to all
    tasks and are found by marginal likelihood, so there is nothing to tune. The terms in C favour
    directions in which the views vary together.

    Parameters
    ----------
    views : list of widths, dict from view name to columns, "prefix" or None, default=None
        None is one view.
    covariates : list of column names or positions, optional
        Columns that are not shrunk. Each has one coefficient for all tasks in the long layout,
        and one a task otherwise.
    use_unlabeled : bool, default=True
        False leaves out the terms in C.
    task_column : str or int, optional
        The column of X that holds each row's task, for the long layout.
    feature_names : list of str, optional
        Names for the features of an X that has none.
    fit_intercept : bool, default=True
        Whether each task has an intercept, which is not shrunk.
    standardize : bool, default=False
        Whether to give each feature the same variance first. Use it where the features of a view
        have different units. Results are in the original units.
    tol : float, default=1e-4
        Stop when the next step would lower `objective_` by no more than this. In the iterative
        form, it is also the relative residual of the linear system.
    max_iter : int, default=10000
        The most steps for the weights, and for each linear system in the iterative form.
    warm_start : bool, default=False
        Whether to start from the weights of the last fit.
    n_jobs : int, optional
        The number of threads for linear algebra. None leaves it as it is.
    verbose : int, default=0
        Above 0, print progress on standard error.

    Attributes
    ----------
    coef_, intercept_ : arrays of shape (T, d) and (T,)
    view_importance_ : dict
        For each view, the variance of its part of the scores, as a share of the sum over views.
    loo_scores_ : array of shape (n,) or (n, T)
        For each row of X, its prediction when its label is left out, with s and a held fixed; NaN
        where there is no label. The iterative form, which serves where labelled rows and
        features both pass about 3,000, leaves out a fifth of the rows at a time.
    view_weights_ : dict
        s, by view.
    covariance_weights_ : array of shape (2,)
        a₁ and a₂.
    selected_features_ : boolean array of shape (d,)
        The features with a non-zero coefficient. The model selects none: only constant features
        are left out.
    objective_ : float
        −2 times the log marginal likelihood, plus a weak penalty on the log weights.
    """
