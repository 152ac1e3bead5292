"""Ridge regression that learns how far to trust each view, and what the views have in common."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from polytask._data.diagnostics import task_level_features
from polytask._data.scaling import shift_features
from polytask._data.training import TrainingData
from polytask._estimators.base import TaskEstimator
from polytask._estimators.docstrings import documented
from polytask._estimators.kinds import TaskClassifier, TaskRegressor
from polytask._estimators.notices import odd_weights
from polytask._estimators.predictor import own_task_products
from polytask._estimators.protocol import Prepared, Strengths
from polytask._latent.kernel_form.blocks import make_pools
from polytask._latent.kernel_form.calibration import calibrate
from polytask._latent.kernel_form.likelihood import Likelihood, Newton
from polytask._latent.kernel_form.posterior import Posterior, RidgeSolver
from polytask._latent.kernel_form.prior import Prior
from polytask._numerics.design import Design
from polytask._numerics.loop import Result, Solution, run
from polytask._parameters import check_choice, check_flag
from polytask._state import stored
from polytask._typing import Array, Matrix


@stored("view_importance_", "view_weights_", "covariance_weights_", "loo_scores_")
@dataclass(kw_only=True, eq=False, repr=False)
class _ViewRidge(TaskEstimator):
    views: Any = None
    covariates: Any = None
    use_unlabeled: bool = True
    unseen: str = "error"

    _NEEDS_ROWS: ClassVar[bool] = True

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_flag("use_unlabeled", self.use_unlabeled)
        check_choice("unseen", self.unseen, ("error", "mean"))

    def _solve(self, prepared: Prepared, strengths: Strengths, state: Any) -> Result:
        data, settings = prepared.data, self._settings()
        problem = data.problem.require_rows()
        design, counts = problem.design, _counts(data)
        views, powers = list(data.views.values()), 2 if self.use_unlabeled else 0
        prior = Prior(self._pooled_rows(data), counts, views, data.covariates, powers)

        weights = (problem.loss_weights > 0) * counts[:, None]
        pools = make_pools(
            design.matrix, design.starts, problem.y, weights, self.fit_intercept, prior
        )
        newton = Newton(Likelihood(pools, data.covariates, prior), state)
        result = run(newton, settings, trace=True)
        learnt = result.solution.extras["weights"]
        solver = RidgeSolver(prior, learnt, settings.tol, settings.max_iter)
        fit = self._calibrated(solver.solve(pools, data.covariates, weights.shape), data, weights)

        extras = {"weights": learnt, "left_out": fit.left_out}
        if self.fit_intercept and problem.is_long:
            # The prior ties these to other features, but they are 0 once each task is centred.
            fit.coef[:, task_level_features(problem, data.shifts)] = 0.0
        error = max(result.relative_error, fit.error)
        return replace(
            result,
            solution=Solution(fit.coef, fit.intercept, extras),
            relative_error=error,
            converged=error <= settings.tol,
        )

    def _pooled_rows(self, data: TrainingData) -> Matrix:
        """With one shift for all tasks, as C needs, where the problem has one for each."""
        problem = data.problem.require_rows()
        design, matrix = problem.design, problem.design.matrix
        if self.fit_intercept and design.n_groups == 1:
            return matrix
        if self.fit_intercept:
            shifts = data.shifts if isinstance(matrix, np.ndarray) else csr_array(data.shifts)
            matrix = matrix + shifts[np.repeat(np.arange(design.n_groups), design.sizes)]
        as_one_task = Design(matrix, design.starts[[0, -1]], 1)
        return shift_features(as_one_task, problem.row_weight)[0].matrix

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

    def _notices(self, data: TrainingData) -> list[Warning]:
        return super()._notices(data) + odd_weights(_counts(data))

    def _advice(self) -> str:
        return "Raise max_iter or tol."


def _counts(data: TrainingData) -> Array:
    """How many rows each stands for. Weights that are all below 1 are taken for shares."""
    weight = data.problem.require_rows().row_weight
    return weight if weight.max() >= 1 else weight / weight[weight > 0].mean()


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


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class ViewRidgeRegressor(TaskRegressor, _ViewRidge):
    """Ridge regressions for few labels in many views, with no tuning.

    With each view scaled to a total variance of 1, and C the covariance of all rows given to `fit`,
    labelled or not, the coefficients w_t of task t have the prior::

        w_t ~ N(0, σ_t² [Σ_v s_v I_v + a₁C + a₂C²])

    where I_v picks out view v and σ_t² is the variance of the task's noise. The weights s and a
    are common to all tasks and are found by marginal likelihood. The terms in C favour directions
    in which the features vary together, within and across views.

    Where labelled rows and features both pass about 3,000, the weights are learnt on a sample of
    the rows, and the coefficients are found by conjugate gradients: the iterative form.

    Parameters
    ----------
    use_unlabeled : bool, default=True
        False leaves out the terms in C. Rows without a label then only help to scale the views.
    covariates : list of column names or positions, or "all", optional
        Columns that are not shrunk. Each has one coefficient for all tasks in the long layout,
        and one a task otherwise.
    tol : float, default=1e-4
        Stop after a step that was expected to lower `objective_` by no more than this. In the
        iterative form, it is also the relative residual of the linear system.
    max_iter : int, default=10000
        The most steps for the weights, and for each linear system in the iterative form.
    n_jobs : int, optional
        The number of threads for linear algebra. None leaves it as it is.

    Attributes
    ----------
    view_importance_ : dict
        For each view, the variance of its part of the scores, as a share of the sum over views.
    loo_scores_ : array of shape (n,) or (n, T)
        For each row of X, its score when its label is left out, with s and a held fixed; NaN
        where there is no label. The iterative form leaves out a fifth of the rows at a time.
    view_weights_ : dict
        s, by view.
    covariance_weights_ : array of shape (2,)
        a₁ and a₂.
    selected_features_ : boolean array of shape (d,)
        The features with a non-zero coefficient. The model selects none: only those that the
        intercepts make redundant, and constant views, are left out.
    objective_ : float
        −2 times the log marginal likelihood, plus a weak penalty on the log weights.
    """


@documented(like=ViewRidgeRegressor)
@dataclass(kw_only=True, eq=False, repr=False)
class ViewRidgeClassifier(TaskClassifier, _ViewRidge):
    """Linear classifiers for few labels in many views, with probabilities and no tuning.

    Classes are coded as −1 and +1 and fitted as by `ViewRidgeRegressor`, which learns each view's
    weight, and how far to trust what the features share on unlabelled rows, by marginal
    likelihood. A logistic or multinomial model of the leave-one-out scores then turns the scores
    into log odds. That calibration is part of `coef_`, `intercept_` and `loo_scores_`, so that
    `predict` agrees with `predict_proba`.

    Parameters
    ----------
    class_weight : dict from label to weight, or "balanced", optional
        The weights of the classes in the calibration.
    threshold : float, or dict from task id to float, default=0.0
        The log odds above which `predict` gives the positive class.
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
