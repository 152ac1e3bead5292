"""The ensemble as an estimator."""

import copy
import warnings
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from polytask._data.containers import join_views
from polytask._data.dask import is_dask
from polytask._data.source import RowSource
from polytask._data.summary.sums import Sums
from polytask._data.table import Table
from polytask._data.training import TrainingData, training_data
from polytask._data.views import resolve_columns
from polytask._data.weights import class_factors
from polytask._errors import InputError
from polytask._estimators.agile import AGILEClassifier, AGILERegressor
from polytask._estimators.base import TaskEstimator, _seed
from polytask._estimators.caso import CASOClassifier, CASORegressor
from polytask._estimators.docstrings import documented
from polytask._estimators.ensemble import linear as own_models
from polytask._estimators.ensemble.fitting import fit_ensemble
from polytask._estimators.ensemble.limits import learn_limits
from polytask._estimators.ensemble.members import curves_for, shape_of, suits_hierarchical
from polytask._estimators.ensemble.rows import link
from polytask._estimators.hierarchical import HierarchicalClassifier, HierarchicalRegressor
from polytask._estimators.kinds import TaskClassifier, TaskRegressor
from polytask._estimators.protocol import Fitter, NewRows, is_ours, steps_of
from polytask._estimators.view_ridge import ViewRidgeClassifier, ViewRidgeRegressor
from polytask._latent.limits import TooLargeError
from polytask._numerics.loop import Result
from polytask._parameters import check_number
from polytask._state import stored
from polytask._typing import Array

_CLASSES = {
    "hierarchical": (HierarchicalRegressor, HierarchicalClassifier),
    "view_ridge": (ViewRidgeRegressor, ViewRidgeClassifier),
    "agile": (AGILERegressor, AGILEClassifier),
    "caso": (CASORegressor, CASOClassifier),
}
_GIVEN_TO_MEMBERS = ("task_column", "group_columns", "views", "covariates", "feature_names")
_UNLEARNT = 0.75  # The error in what the other members add to the log odds, as a share of it.


@stored(
    *("member_scores_", "view_importance_"),
    optional=("coef_", "intercept_", "selected_features_", "objective_", "history_"),
    members="_members",
    blends="_blends",
    errors="_errors",
    importance="_importance",
    limits="_limits",
)
@dataclass(kw_only=True, eq=False, repr=False)
class _Ensemble(TaskEstimator):
    group_columns: Any = None
    views: Any = None
    covariates: Any = None
    linear: Any = None
    random_state: Any = 0

    # These are no parameters here.
    fit_intercept: bool = field(default=True, init=False)
    standardize: bool = field(default=False, init=False)
    warm_start: bool = field(default=False, init=False)
    tol: float = field(default=0.0, init=False)
    max_iter: Any = field(default=property(), init=False)  # scikit-learn would try to set it.
    verbose: int = field(default=0, init=False)
    _NEEDS_ROWS: ClassVar[bool] = True

    @property
    def weights_(self) -> dict[str, float]:
        names = (name for name in self.member_scores_ if name != "ensemble")
        return {name: self._blends[0].weights.get(name, 0.0) for name in names}

    @property
    def members_(self) -> dict[str, Any]:
        return {
            name: member if is_ours(member) else self._with_only(name)
            for name, member in self._members.items()
            if name in self.weights_
        }

    @property
    def linear_(self) -> Any:
        is_sparse = self.weights_.get("agile", 0.0) > 0.5 and not self._asks_for_effects
        return self._members["agile"] if is_sparse else self._base

    @available_if(lambda self: self._linear_has("effects"))
    def effects(self, level: float = 0.95, **options: Any) -> Any:
        """Those of `linear_`, if it is a hierarchical model.

        Parameters
        ----------
        level, **options
            As for that model's `effects`.
        """
        check_is_fitted(self)
        return self.linear_.effects(level, **options)

    @available_if(lambda self: self._linear_has("summary"))
    def summary(self, level: float = 0.95, **options: Any) -> Any:
        """That of `linear_`, if it is a hierarchical model.

        Parameters
        ----------
        level, **options
            As for that model's `summary`.
        """
        check_is_fitted(self)
        return self.linear_.summary(level, **options)

    def _linear_has(self, name: str) -> bool:
        if hasattr(self, "_members") and not hasattr(self.linear_, name):
            raise AttributeError(
                f"`{name}` needs a hierarchical member, but `linear_` is "
                f"{type(self.linear_).__name__}. Fit with `covariates` or `linear` to get one."
            )
        return True

    @property
    def _base(self) -> Any:
        """The linear member that the others build on."""
        return next(iter(self._members.values()))

    @property
    def _asks_for_effects(self) -> bool:
        return any(own is not None for own in (self.linear, self.covariates, self.group_columns))

    @property
    def _in_use(self) -> dict[str, Any]:
        """The members that predictions need."""
        return {
            name: member
            for name, member in self._members.items()
            if member is self._base or any(name in blend.weights for blend in self._blends)
        }

    @property
    def _unconverged(self) -> list[str]:
        return [name for name, own in self._in_use.items() if not getattr(own, "converged_", True)]

    def __polytask_without_data__(self) -> dict[str, Any]:
        """Trees that predict nothing would still tell of the rows, and fill most of the file."""
        return {"_members": self._in_use}

    def _with_only(self, name: str) -> Any:
        alone = copy.copy(self)
        alone.__dict__.update(_blends=[self._blends[0].only(name)], _errors=[])
        alone.__dict__.pop("oof_scores_", None)
        return alone

    def _check_parameters(self) -> None:
        kind = self._class_of("hierarchical")
        if self.linear is not None and not isinstance(self.linear, kind):
            raise InputError(f"`linear` must be None or a {kind.__name__}; got {self.linear!r}.")
        steps_of(self._new("hierarchical")).check()

    def _class_of(self, name: str) -> Any:
        return _CLASSES[name][is_classifier(self)]

    def _new(self, name: str) -> Any:
        """An unfitted member. The ensemble's own parameters come before those of `linear`."""
        is_given = name == "hierarchical" and self.linear is not None
        model = clone(self.linear) if is_given else self._class_of(name)()
        wanted = {key: getattr(self, key, None) for key in (*_GIVEN_TO_MEMBERS, "pos_label")}
        wanted |= {"unseen": "mean", "random_state": self.random_state}
        if name != "hierarchical":
            wanted |= {"loss": "squared", "n_jobs": self.n_jobs}
        elif not is_given:
            wanted["tol"] = 0.1  # Further steps move no score.
        own = model.get_params().keys() & {key for key in wanted if wanted[key] is not None}
        return model.set_params(**{key: wanted[key] for key in own})

    def _source(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        is_tuned: bool = False,
    ) -> Any:
        """The rows as the hierarchical model reads them, and as they were given."""
        if isinstance(X, Sums) or is_dask(X, y, sample_weight, groups):
            self._require_sums_suffice()
        given = join_views(X, y, sample_weight, groups)
        return own_models.source_of(self._new("hierarchical"), *given), given

    def _prepare_input(self, *input: Any) -> Fitter:
        self._check_parameters()
        given = self._source(*input)
        data = training_data(given[0], **steps_of(self._new("hierarchical")).data_options())

        def fit(*_: Any) -> Result:
            return self._fit_source(given)[1]

        return Fitter(data, fit, fit, lambda _: {}, lambda: self._notices(data), lambda: [False])

    def _fit_source(self, given: Any) -> tuple[TrainingData, Result]:
        linear = self._fit_linear(*given)
        source, data, result = linear.source, linear.data, linear.result
        self._check_data(data)
        coding = data.schema.coding
        factors = class_factors(getattr(self, "class_weight", None), coding, source.totals(coding))
        seed = 0 if self.random_state == 0 else _seed(self.random_state)  # Others' folds use 0.
        found = fit_ensemble(linear, factors, self._new, self.n_jobs, seed)

        for key in ("feature_names_in_", "_flipped"):  # An earlier fit may have had them.
            self.__dict__.pop(key, None)
        self._describe_data(data)
        self._members, self._blends, self._errors = found.members, found.blends, found.errors
        self.member_scores_, self._importance = found.explained, found.importance
        self._limits = learn_limits(linear.table.features)
        self.view_importance_ = {
            view: float(found.importance[own].sum()) for view, own in self.views_.items()
        }
        scores = np.where(getattr(self, "_flipped", False), -found.scores, found.scores)
        self.oof_scores_ = scores[:, 0] if scores.shape[1] == 1 else scores
        self.converged_, self.n_iter_ = not self._unconverged, result.n_iter
        return data, result

    def _fit_linear(self, source: RowSource, given: tuple[Any, ...]) -> own_models.LinearFit:
        model, columns = self._new("hierarchical"), source.columns
        is_asked = self.linear is not None or self.group_columns is not None
        has_groupings = "grouping" in columns.kinds.values()
        n_rows, d, k = shape_of(source, is_classifier(self))
        suits = suits_hierarchical(n_rows, d, k, is_classifier(self))
        # Covariates are named for their effects, which only this model gives intervals.
        if has_groupings or source.ids is not None:
            suits |= self.covariates is not None
        else:
            suits &= self.covariates is not None and k == 1
        if is_asked or suits:
            if model.curves is None and model.covariance == "auto":
                named = columns.with_feature_names(self.feature_names)
                covariates = resolve_columns("covariates", model.covariates, named)
                model.curves = curves_for(columns, covariates, source.features, n_rows)
            try:
                return own_models.fit_linear("hierarchical", model, source, given[0])
            except TooLargeError:
                if is_asked:
                    raise
        model = self._new("view_ridge")
        if has_groupings:  # Text of many levels was set aside, but ViewRidge needs it as features.
            source = own_models.source_of(model, *given)
        return own_models.fit_linear("view_ridge", model, source, given[0])

    def _solve(self, *_: Any) -> Result:
        raise InputError("An ensemble has no strengths to search, and selects no features.")

    def _notices(self, data: TrainingData) -> list[Warning]:
        return self._base._notices(data)  # noqa: SLF001

    def _warn(self, data: TrainingData, result: Result) -> None:
        for notice in self._notices(data):
            warnings.warn(notice, stacklevel=3)
        for name in self._unconverged:
            message = (
                f"The ensemble's member {name!r} stopped before it converged, so its coefficients "
                "may be inexact. Its share of the blend rests on its held-out errors."
            )
            if name == "hierarchical":
                message += " As `linear`, you can give it a larger `max_iter`."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _accepts_unseen(self) -> bool:
        return True

    def _feature_weights(self) -> Array:
        return self._importance

    def _read_new(self, X: Any) -> Table:
        check_is_fitted(self)
        return own_models.read(self._base, X)

    def _new_rows(self, X: Any) -> NewRows:
        X = join_views(X)[0]
        rows = super()._new_rows(X)
        return replace(rows, scores=lambda: self._blended(X, rows))

    def _blended(self, X: Any, rows: NewRows) -> Array:
        inputs = own_models.new_inputs(self._base, X, rows.table, self._limits)
        is_new = _is_new(rows) & (len(self._blends) > 1)
        blends = self._blends if is_new.any() else self._blends[:1]
        means = {next(iter(self._members)): inputs.linear}
        for name in {name for blend in blends for name in blend.weights} - means.keys():
            own = self._members[name]
            means[name] = (
                own_models.predicted_means(own, X, self._limits)
                if is_ours(own)
                else own.predict(inputs)
            )
        scores = blends[0].scores(means)
        if is_classifier(self):  # Only ViewRidge's own share has allowed for missing views.
            share = 1 - self.weights_.get("view_ridge", 0.0)
            scores = scores * own_models.certainty(self._base, rows.table) ** share
        return (
            np.where(is_new[:, None], blends[1].scores(means), scores) if is_new.any() else scores
        )


def _is_new(rows: NewRows) -> Array:
    return np.zeros(rows.table.features.shape[0], bool) if rows.tasks is None else rows.tasks < 0


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class EnsembleRegressor(_Ensemble, TaskRegressor):
    """The multi-task models and trees, blended by held-out error, with nothing to tune.

    The data's shape decides which members are fitted. Each gives every labelled row a held-out
    prediction, and the blend is the weighted mean of the members with the least error on those.
    Rows of a task that was not in training get a blend of their own.

    Parameters
    ----------
    group_columns : list of columns, optional
        Further groupings, crossed with the task or nested, as in the hierarchical model.
    covariates : list of column names or positions, or "all", optional
        Features that the linear members do not shrink, and that keep a plain slope in `effects`.
    linear : a hierarchical model, optional
        An unfitted one to take as the linear member, for what only it offers: counts, an exposure,
        interactions or a given covariance.
    random_state : int, RandomState or None, default=0
        For the folds, the trees and the random features.
    n_jobs : int, optional
        Threads, on which several members are fitted at once. The result does not depend on it.

    Attributes
    ----------
    members_, weights_ : dicts
        From a member's name to the fitted member, and to its share of the blend. A default file
        keeps only the members that have a share, and the linear one.
    member_scores_ : dict
        Each member's held-out R², and under "ensemble" the blend's. For classes it is that of the
        probabilities, and for counts the larger ones weigh less.
    linear_ : estimator
        The member that a person can read: the hierarchical model if one was fitted,
        and else ViewRidge. It is AGILE if that has most of the weight, unless `covariates`,
        `group_columns` or `linear` is given.
    oof_scores_ : array of shape (n,) or (n, k)
        Each labelled row's prediction, or its `decision_function`, by members and shares that were
        fitted without it. NaN where there is no label.
    feature_importances_ : array
        For each column of X, its share of the variance of each member's scores, averaged with the
        members' weights. Trees count a feature by the gain of its splits.
    view_importance_ : dict
        The same, by view.
    converged_ : bool
        Whether the linear member converged, and every other that has a share.
    n_iter_ : int
        That of the hierarchical model, or of ViewRidge.
    """

    def predict_interval(self, X: Any, level: float = 0.9) -> Array:
        """Intervals for a new observation, from the quantiles of the held-out errors.

        With a hierarchical member, a row's interval is wider where that member's is.

        Parameters
        ----------
        X : array, sparse matrix or frame
            Laid out as in `fit`. An unseen task gets a wider interval.
        level : float, default=0.9
            The share of cases that the intervals should cover.

        Returns
        -------
        array of shape (n, 2), or (n, T, 2) for a wide target
        """
        check_number("level", level)
        if level >= 1:
            raise InputError(f"level must be between 0 and 1, such as 0.9; got {level!r}.")
        rows = self._new_rows(X)
        is_new = _is_new(rows)
        if len(self._errors) <= is_new.any():
            raise InputError(
                "Only the whole ensemble has intervals, and for unseen tasks only if the data were "
                "small enough for a hierarchical member."
            )
        ends = np.array([own.ends(level) for own in self._errors])[is_new.astype(int)]
        widths = own_models.interval_widths(self._base, rows.table, slice(None))
        missing = 8 / np.pi * (own_models.certainty(self._base, rows.table) ** -2 - 1)
        widths = widths * np.sqrt(1 + missing / (np.pi / 2 * self._errors[0].scales ** 2 + 1e-300))
        ends = rows.scores()[..., None] + ends * np.expand_dims(widths, -1)
        if getattr(self._base, "loss", None) == "poisson":
            ends = np.maximum(ends.round(), 0.0)
        return ends[:, 0] if ends.shape[1] == 1 else ends


@documented(like=EnsembleRegressor)
@dataclass(kw_only=True, eq=False, repr=False)
class EnsembleClassifier(_Ensemble, TaskClassifier):
    """The multi-task models and trees, blended by held-out error, with nothing to tune.

    As `EnsembleRegressor`, on the members' probabilities. A logistic or multinomial model of the
    held-out blend then calibrates them, so that `decision_function` gives log odds.

    Parameters
    ----------
    class_weight : dict from label to weight, or "balanced", optional
        The weights of the classes in the calibration.
    """

    def _has_probabilities(self) -> bool:
        return True

    def _class_probabilities(self, scores: Array) -> Array:
        return softmax(scores, axis=1)

    @available_if(lambda self: not hasattr(self, "_members") or "hierarchical" in self._members)
    def predict_interval(self, X: Any, level: float = 0.9) -> Array:
        """Intervals for the probability, if there is a hierarchical member.

        They hold that member's interval, and the same moved to the blend's log odds. They are
        wider still as far as the two differed on held-out rows, since trees are uncertain too.

        Parameters
        ----------
        X : array, sparse matrix or frame
            Laid out as in `fit`.
        level : float, default=0.9
            The share of cases that the intervals should cover.

        Returns
        -------
        array of shape (n, 2), or (n, T, 2) for a wide or multi-class target
            The lower and upper ends. With two classes they are for `classes_[1]`.
        """
        check_is_fitted(self)
        ends = link("logistic", self._base.predict_interval(X, level))
        blended, own = (link("logistic", model.predict_proba(X)) for model in (self, self._base))
        shift = ((blended - own)[:, -1] if ends.ndim == 2 else blended - own)[..., None]
        ends += np.concatenate([shift.clip(max=0), shift.clip(min=0)], axis=-1)
        moves = sum(np.diff(errors.ends(level)) for errors in self._errors)
        widths = np.diff(ends)
        return expit(ends + (np.hypot(widths, _UNLEARNT * moves) - widths) * [-0.5, 0.5])
