"""Ridge regression that learns how far to trust each view, and what the views have in common."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from pandas import factorize
from scipy.special import softmax
from sklearn.base import is_classifier

from polytask._data.imputation import Imputation, filled_views, safe_means
from polytask._data.missing_views import absent_views, with_blanks
from polytask._data.rarity import set_by_few
from polytask._data.scaling import shift_features
from polytask._data.training import TrainingData
from polytask._estimators.base import TaskEstimator
from polytask._estimators.docstrings import documented
from polytask._estimators.kinds import TaskClassifier, TaskRegressor
from polytask._estimators.own_slopes import OwnSlopes
from polytask._estimators.protocol import NewRows, Prepared, Strengths
from polytask._estimators.tuning.calibration import fit_calibration, log_odds
from polytask._latent.kernel_form.blocks import Observations, site_products
from polytask._latent.kernel_form.fitting import KernelFit, fit_kernels, make_prior, merge_copies
from polytask._latent.kernel_form.missing import ViewParts, moderation, terms_covariance
from polytask._numerics.design import Design
from polytask._numerics.loop import Result, Solution
from polytask._parameters import check_choice, check_flag
from polytask._state import FEWEST_ROWS, stored
from polytask._typing import Array

# A site with this many labels is calibrated on its own rows, and any other on those of all sites.
_ROWS_FOR_OWN_CALIBRATION = 200


@stored(
    *("view_importance_", "view_weights_", "covariance_weights_"),
    optional=("parts",),
    data=("loo_scores_",),
    parts="_parts",
)
@dataclass(kw_only=True, eq=False, repr=False)
class _ViewRidge(TaskEstimator):
    views: Any = None
    covariates: Any = None
    use_unlabeled: bool = True
    weights: str = "relative"
    unseen: str = "error"

    _NEEDS_ROWS: ClassVar[bool] = True
    _CROWD: ClassVar[float] = FEWEST_ROWS  # The terms in C mix all rows into every slope.
    _parts: ClassVar[ViewParts | None] = None  # Until a fit to several views sets it.
    _may_lack_views = True  # False spares the fits that prepare for new rows without a view.

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_flag("use_unlabeled", self.use_unlabeled)
        check_choice("weights", self.weights, ("relative", "counts"))
        check_choice("unseen", self.unseen, ("error", "mean"))

    def _data_options(self) -> dict[str, Any]:
        own = {"standardize": False, "shift": False, "keep_one_class": self.task_column is not None}
        return super()._data_options() | own

    def _solve(self, prepared: Prepared, strengths: Strengths, state: Any) -> Result:
        data = prepared.data
        rows, positions, class_factors = _unstacked(data, self.weights == "counts")
        views = [np.setdiff1d(view, data.covariates) for view in data.views.values()]
        absent = absent_views(data.blanks, data.schema.columns, views, data.n_rows)[positions]
        rows, first = merge_copies(rows)
        blanks = None if data.blanks is None else data.blanks[positions]
        known = with_blanks(rows.matrix, blanks, data.schema.columns)
        if absent.any():
            imputation = Imputation.learn(known, views, ~absent)
            rows = replace(rows, matrix=imputation.fill(rows.matrix, ~absent))
        if len(views) > 1:
            absent |= filled_views(rows.matrix, views)
        mean = rows.weight @ rows.matrix / rows.weight.sum()
        centred, origin = shift_features(Design(rows.matrix, rows.starts[[0, -1]], 1), rows.weight)
        rows = replace(rows, matrix=centred.matrix) if self.fit_intercept else rows

        standardize = None if self.standardize is None else self.standardize in (True, "both")
        prior = make_prior(rows, centred.matrix, views, standardize, 2 * self.use_unlabeled)
        groups = None if data.groups is None else data.groups[positions]
        views.append(data.covariates)
        fit = fit_kernels(rows, groups, prior, self._settings(), state)
        if len(rows.labeled) <= rows.n_sites * len(mean):
            fit = fit.blurred(set_by_few(known if self.use_unlabeled else known[rows.labeled])[0])
        terms = None
        if prior.n_views > 1 and self._may_lack_views:
            alone, terms = fit.view_terms(views, absent, set_by_few(known[rows.labeled])[0])
        slope, offset, scores = self._calibrate(fit, data, class_factors, absent, terms)
        coef, intercept = fit.ridge.coef * slope[:, :, None], fit.ridge.intercept * slope + offset

        # In the wide layout, a column of one class is no part of the fit.
        is_long, k = data.problem.is_long, len(data.schema.targets)
        columns = np.eye(k)[:, slice(None) if is_long or not data.solved.any() else data.solved]
        loo_scores, parts = np.full((data.n_rows, k), np.nan), None
        if data.solved.any():
            loo_scores[np.ix_(positions, columns.any(axis=1))] = scores[first]
            if terms is not None:
                covariance = terms_covariance(terms * slope[rows.sites], fit.data.weight, absent)
                alone = columns @ (alone * slope[:, :, None])
                mean, _ = safe_means(known, mean)
                parts = ViewParts(views, mean, alone, np.tensordot(columns, covariance, 1))
        by_view, of_powers = np.split(fit.solver.weights, [len(data.views)])
        attributes: dict[str, Any] = {
            "view_weights_": dict(zip(data.views, by_view.tolist(), strict=True)),
            "covariance_weights_": of_powers if self.use_unlabeled else np.zeros(2),
            "view_importance_": _variance_shares(rows, coef, data.views),
            "standardize_": fit.standardized if standardize is None else standardize,
            "loo_scores_": loo_scores[:, 0] if k == 1 else loo_scores,
            "_parts": parts,
        }
        intercept = intercept - self.fit_intercept * (coef @ origin[0].astype(np.longdouble))
        solved = data.solved if is_long else slice(None)
        solution = Solution(np.concatenate(coef)[solved], intercept.ravel()[solved], attributes)
        error = max(fit.result.relative_error, fit.ridge.error or 0.0)
        return replace(
            fit.result, solution=solution, relative_error=error, converged=error <= self.tol
        )

    def _calibrate(
        self, fit: KernelFit, data: TrainingData, class_factors: Array, absent: Array, terms: Any
    ) -> tuple[Array, Array, Array]:
        """A slope and an offset for each task, and the held-out scores with them."""
        shape = fit.ridge.intercept.shape
        return np.ones(shape), np.zeros(shape), fit.ridge.left_out

    def _describe(self, data: TrainingData, strengths: Strengths, result: Result) -> None:
        super()._describe(data, strengths, result)
        self.__dict__.update(result.solution.extras)

    def _concealed(self, own: OwnSlopes, solution: Solution) -> Solution:
        solution, extras = own.in_solution(solution), dict[str, Any](solution.extras)
        if parts := extras["_parts"]:
            alone, solved = np.concatenate(parts.alone), own.data.solved
            alone[solved] = own.concealed(alone[solved])
            extras["_parts"] = replace(parts, alone=alone.reshape(parts.alone.shape))
        return replace(solution, extras=extras)

    def _advice(self) -> str:
        return "Raise `max_iter` or `tol`."

    def _new_rows(self, X: Any) -> NewRows:
        new = super()._new_rows(X)
        return replace(new, scores=lambda: self._allowing_for_missing_views(new))

    def _allowing_for_missing_views(self, new: NewRows) -> Array:
        scores, parts = new.scores(), self._parts
        if parts is None:
            return scores
        absent = absent_views(new.table.blanks, self._columns, parts.views[:-1], len(scores))
        if len(rows := np.flatnonzero(absent.any(axis=1))):
            sites = 0 * rows if new.tasks is None else new.tasks[rows]
            scores[rows] += parts.correction(
                new.table.features[rows], sites, self.coef_, absent[rows]
            )
        if is_classifier(self):
            absent |= filled_views(new.table.features, parts.views[:-1])
            scores *= moderation(parts.covariance, absent, self._coding.classes is not None)
        return scores


def _unstacked(data: TrainingData, as_counts: bool) -> tuple[Observations, Array, Array]:
    """Each row once, with a column of y for each target. Also its place in X, and class weights."""
    problem = data.problem.require_rows()
    design, y, weight = problem.design, problem.y, problem.row_weight
    matrix, starts, factors = design.matrix, design.starts, problem.loss_weights / weight[:, None]
    positions = data.rows if data.solved.any() else np.arange(len(y)) % data.n_rows
    assert positions is not None
    if problem.target_of is not None:
        k, (row_of, positions) = len(data.schema.targets), factorize(positions)
        first = np.unique(row_of, return_index=True)[1]
        sites, targets = np.divmod(np.repeat(np.flatnonzero(data.solved), design.sizes), k)
        y, by_target = np.full((len(first), k), np.nan), np.zeros((len(first), k))
        y[row_of, targets], by_target[row_of, targets] = problem.y[:, 0], factors[:, 0]
        matrix, weight, factors = matrix[first], weight[first], by_target
        starts = np.r_[0, np.bincount(sites[first]).cumsum()]
    y = np.where(factors > 0, y, np.nan)
    rows = Observations(
        matrix, starts, y, weight, data.covariates, problem.fit_intercept, as_counts
    )
    return rows, positions, factors


def _variance_shares(rows: Observations, coef: Array, views: dict[Any, Array]) -> dict[Any, float]:
    """Of each view's part of the scores, within sites and over all rows."""
    weight, variances = rows.weight[:, None], {}
    for name, view in views.items():
        part = site_products(rows.matrix[:, view], rows.sites, coef[:, :, view])
        sums, totals = (np.add.reduceat(own, rows.starts[:-1]) for own in (weight * part, weight))
        variances[name] = float((weight * (part - (sums / totals)[rows.sites]) ** 2).sum())
    return {name: own / (sum(variances.values()) or 1.0) for name, own in variances.items()}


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

    A row lacks a view where all the view's columns are blank. That view's part of its score is
    then predicted from the other parts. With `groups`, the model learns how many independent rows
    a group is worth, and holds its rows out together. With a task column, each task's level is
    drawn towards the overall one as far as held-out rows ask.

    Where labelled rows and features both pass about 1,500, the weights are learnt on a sample of
    the rows. Past 3,000, the coefficients are found by conjugate gradients: the iterative form.

    Parameters
    ----------
    use_unlabeled : bool, default=True
        False leaves out the terms in C. Rows without a label then only help to scale the views.
    standardize : bool, optional
        True divides each feature by its standard deviation, and False scales each view as a whole.
        None learns a mixture of the two for each view. The targets' units never matter.
    weights : {"relative", "counts"}, default="relative"
        How to read `sample_weight`. Multiplying relative weights by one number changes nothing.
        Counts are repeated rows. Exact copies of a row give it more say but add no evidence,
        unless the features have so few values that rows can be equal by chance.
    covariates : list of column names or positions, or "all", optional
        Columns that are not shrunk. Each has one coefficient for all tasks in the long layout,
        and one a task otherwise.
    tol : float, default=1e-4
        Stop once a step is expected to lower `objective_` by no more than this. In the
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
        where there is no label. A row's copies are left out with it. With `groups`, a task
        column or the iterative form, a fifth of the rows are left out at a time.
    standardize_ : bool
        Whether the scaling is mostly, or wholly, that of standardised features.
    view_weights_ : dict
        s, by view.
    covariance_weights_ : array of shape (2,)
        a₁ and a₂.
    selected_features_ : boolean array of shape (d,)
        The features with a non-zero coefficient. The model selects none: only those that the
        intercepts make redundant are left out.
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
    `predict` agrees with `predict_proba`. For a row that lacks a view, the log odds are drawn
    towards 0 by as much as that view's part is uncertain.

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
        self.loo_scores_ = self._oriented(result.solution.extras["loo_scores_"])

    def _calibrate(
        self, fit: KernelFit, data: TrainingData, class_factors: Array, absent: Array, terms: Any
    ) -> tuple[Array, Array, Array]:
        rows, scores = fit.data, fit.ridge.as_new
        exclusive = data.schema.coding.classes is not None and rows.y.shape[1] > 1
        usable = np.isfinite(scores.sum(axis=1, keepdims=True) if exclusive else scores)
        weight = rows.weights * class_factors * usable
        is_large = np.add.reduceat(rows.weights, rows.starts[:-1]) >= _ROWS_FOR_OWN_CALIBRATION
        # The rows that lack a view count with their moderated scores, which depend on the slopes.
        moderates, factors = terms is not None and absent.any(), np.ones((len(absent), 1))
        for _ in range(4 if moderates else 1):
            held_out = np.array([np.where(usable, scores * factors, 0.0), rows.y, weight])
            common = self._line(held_out, exclusive)
            lines = np.repeat(common[:, None], rows.n_sites, axis=1)
            for site in np.flatnonzero(is_large.any(axis=1) & (rows.n_sites > 1)):
                own = self._line(held_out[:, rows.sites == site], exclusive)
                lines[:, site] = np.where(is_large[site], own, common)
            if moderates:
                covariance = terms_covariance(terms * lines[0, rows.sites], rows.weight, absent)
                factors = moderation(covariance, absent, exclusive)
        # A site's own line has seen its labels, and would flatter its scores.
        return lines[0], lines[1], log_odds(scores, common) * factors

    def _line(self, held_out: Array, exclusive: bool) -> Array:
        """2 x k: the slopes and offsets that turn held-out scores into log odds."""
        scores, y, weight = held_out
        if not weight.any():  # A score is then taken for the mean of y, which is half the log odds.
            return np.outer([2.0, 0.0], np.ones(y.shape[1]))
        if not (self.fit_intercept or exclusive):  # With their mirror image, rows need no offset.
            scores, y, weight = np.r_[scores, -scores], np.r_[y, -y], np.r_[weight, weight] / 2
        return fit_calibration(scores, y, weight, exclusive) * [[1], [self.fit_intercept]]
