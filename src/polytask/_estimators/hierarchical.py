"""Tasks around a shared mean, with every strength found by marginal likelihood.

The solver's modules import Numba, so they are imported where they are used.
"""

import copy
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit, logit
from sklearn.base import is_classifier
from sklearn.utils import Tags

from polytask._data.concealment import usual_values
from polytask._data.containers import as_table, column_names, join_views
from polytask._data.dask import is_dask
from polytask._data.encoding import MANY_LEVELS
from polytask._data.labels import read_targets
from polytask._data.missing_views import fill_missing_views, learn_missing_views, with_blanks
from polytask._data.schema import task_pairs
from polytask._data.source import RowSource
from polytask._data.summary.sums import Sums
from polytask._data.table import Table, carrying, describe_columns, learn_table, task_positions
from polytask._data.training import TrainingData, training_data
from polytask._data.weights import class_factors
from polytask._errors import InputError, InputWarning
from polytask._estimators import hierarchical_inputs as inputs
from polytask._estimators.base import Prepared, Strengths
from polytask._estimators.docstrings import documented
from polytask._estimators.hierarchical_results import HierarchicalResults
from polytask._estimators.kinds import TaskClassifier, TaskRegressor
from polytask._latent.families import FAMILIES
from polytask._latent.model import MixedModel
from polytask._latent.notices import model_notices
from polytask._latent.sample import LabeledRows
from polytask._latent.small_levels import (
    blurred,
    concealed,
    concealments,
    private_features,
    without_data,
)
from polytask._numerics.loop import Result
from polytask._numerics.threads import blas_threads
from polytask._parameters import check_choice, counted
from polytask._state import stored
from polytask._typing import Array

_NEEDING_ROWS = ("group_columns", "curves", "interactions")


@stored(
    *("mean_coef_", "mean_intercept_", "noise_variance_"),
    optional=("groupings", "exposure", "weight_units", "effects"),
    models="_models",
    varying="_varying",
    groupings="_groupings",
    exposure="_exposure",
    weight_units="_weight_units",
    effects="_effects",
)
@dataclass(kw_only=True, eq=False, repr=False)
class _Hierarchical(HierarchicalResults):
    group_columns: Any = None
    views: Any = None
    covariates: Any = None
    varying: Any = None
    curves: Any = None
    interactions: Any = None
    covariance: str = "auto"
    noise: str | None = None
    weights: str = "relative"
    tol: float = 1e-7
    max_iter: int = 1000

    fit_intercept: ClassVar[bool] = True  # type: ignore[misc]
    standardize: ClassVar[bool] = False  # type: ignore[misc]
    warm_start: ClassVar[bool] = False  # type: ignore[misc]
    _USES_UNLABELED: ClassVar[bool] = False
    _CONCEALS_SLOPES: ClassVar[bool] = True
    loss: ClassVar[str]
    exposure_column: ClassVar[str | int | None] = None
    # For each model, the mean of its relative weights. None reads the weights as counts.
    _weight_units: ClassVar[list[float] | None] = None
    _skips_effects = False  # Set on copies that only have to predict.

    def update(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A new model that also knows these rows. This one stays as it is.

        The variances, the noise and the standardisation are held fixed. With the squared loss the
        result is exact; with the others, the earlier rows count through Laplace's approximation.
        But a task's slopes that would list a new row's rare features stay as they were, unless
        `covariance` was given. A feature that was constant in `fit` stays without effect.

        Parameters
        ----------
        X : array, sparse matrix or frame
            Laid out as in `fit`. Its tasks, and its levels of any grouping, may be new ones.
        y : array or frame
            Laid out and coded as in `fit`.
        sample_weight : array of shape (n,), optional
            On the scale of those in `fit`. Without it, each row has their mean or, as a count, 1.
        """
        from polytask._latent import unshrunk, updating

        X, y, sample_weight = join_views(X, y, sample_weight)
        table, schema, targets = self._read_new(X), self._schema, read_targets(y)
        width = len(schema.targets) if schema.coding.wide else 1
        if targets.values.shape[1] != width:
            raise InputError(
                f"y has {counted(targets.values.shape[1], 'column')}, but the model was fitted "
                f"to {width}. New tasks need the long layout, with a `task_column`."
            )
        y = targets.in_order_of(schema.targets).values if schema.coding.wide else y
        source = RowSource(table, y, sample_weight, None, allows_unseen=True)
        unused: dict[str, Any] = {"views": None, "covariates": None, "feature_names": None}
        data = training_data(source, **self._data_options() | unused, coding=self._coding)
        updated, sites = copy.copy(self), np.zeros(1, dtype=int)
        places, levels, groupings = [np.arange(self._models[0].n_tasks)], [], []
        if schema.sites is not None:
            ids, places[0], sites = _merge(schema.sites, data.schema.sites)
            updated.tasks_ = task_pairs(ids, schema.targets) if schema.has_pairs else ids
        for grouping, old in self._groupings:
            labels = inputs.group_labels(grouping, table.aside, table.task_ids)
            ids, of_old, of_new = _merge(old, labels)
            groupings.append((grouping, ids))
            places.append(of_old)
            levels.append(of_new)
        n_levels = [max(places[0].max(), sites.max()) + 1, *(len(ids) for _, ids in groupings)]
        exposure = table.aside.get(self._exposure)
        parts = inputs.labeled_rows(data, sites, levels, n_levels, exposure, may_share=False)
        if self._weight_units and sample_weight is not None:
            parts = list(map(inputs.relative, parts, self._weight_units))
        with blas_threads(self._threads):
            models = [
                updating.update(*pair, places) for pair in zip(self._models, parts, strict=True)
            ]
            effects = [
                unshrunk.updated(own.effects, own.model, new, rows, complete, places)
                for own, new, rows in zip(self._tables(0.95), models, parts, strict=True)
                for complete in [inputs.complete_rows(data, rows, new.units.features)]
            ]
        updated.__dict__.update(_attributes(models, len(self.feature_names_)), _groupings=groupings)
        updated.__dict__.update(_effects=effects, _columns=carrying(as_table(X), self._columns))
        return updated

    def __polytask_without_data__(self) -> dict[str, Any]:
        models = [without_data(model, not self._schema.is_long) for model in self._models]
        effects = [own.effects_without_data() for own in self._tables(0.95)]
        return _attributes(models, len(self.feature_names_)) | {"_effects": effects}

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("covariance", self.covariance, ["auto", "diagonal", "full"])
        check_choice("noise", "auto" if self.noise is None else self.noise, ["auto", "plain"])
        check_choice("weights", self.weights, ["relative", "counts"])
        if not is_classifier(self):
            check_choice("loss", self.loss, ["squared", "poisson"])
        if self.exposure_column is not None and self.loss != "poisson":
            message = '`exposure_column` is for counts, so it needs `loss="poisson"`.'
            raise InputError(message, parameter="exposure_column")

    def _require_sums_suffice(self) -> None:
        super()._require_sums_suffice()
        for name in _NEEDING_ROWS:
            if getattr(self, name) is not None and np.size(np.array(getattr(self, name), object)):
                raise InputError(
                    f"`{name}` needs the rows, but summaries and Dask input give only each task's "
                    "sums of products of the features. Fit on rows in memory.",
                    parameter=name,
                )

    def _source(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        is_tuned: bool = False,
    ) -> Any:
        if isinstance(X, Sums) or is_dask(X, y, sample_weight, groups):
            return super()._source(X, y, sample_weight, groups)
        X, y, sample_weight, groups = join_views(X, y, sample_weight, groups)
        X = as_table(X)
        columns = describe_columns(X.shape[1], column_names(X), self.task_column)
        groupings = inputs.find_groupings(self.group_columns, columns)
        aside = {j: "labels" for own in groupings for j in own if j != columns.task_position}
        if self.exposure_column is not None:
            at = columns.position(self.exposure_column, "exposure_column")
            if at in aside or at == columns.task_position:
                raise InputError("`exposure_column` cannot also be the task or a grouping.")
            aside[at] = "amounts"
        keys = [key for key in [(columns.task_position,), *groupings] if None not in key]
        options: dict[str, Any] = {"aside": aside, "max_levels": MANY_LEVELS, "keys": keys}
        table = learn_table(X, self.task_column, sample_weight, **options)
        table = learn_missing_views(table, self._data_options(), sample_weight, always=True)
        return RowSource(table, y, sample_weight, None, groups=groups, allows_unseen=True)

    def _read_new(self, X: Any) -> Table:
        return fill_missing_views(super()._read_new(X), self.views_)

    def _data_options(self) -> dict[str, Any]:
        own = {"keep_one_class": True, "shift": False, "class_weight": None}
        return super()._data_options() | own

    def _solve(self, prepared: Prepared, strengths: Strengths, state: Any) -> Result:
        from polytask._latent import fitting, unshrunk

        data, schema = prepared.data, prepared.data.schema
        slopes = inputs.find_groupings(self.group_columns, schema.columns)
        basis, wanted = inputs.specify(self, data, list(slopes.values()))
        groupings, levels = inputs.training_levels(data, list(slopes))
        kinds = schema.columns.kinds
        exposure: Any = next((j for j in kinds if kinds[j] == "amounts"), None)
        sites = np.arange(1 if schema.sites is None else len(schema.sites))
        n_levels = [len(sites), *(len(ids) for _, ids in groupings)]
        amounts, may_share = data.aside.get(exposure), FAMILIES[self.loss].has_scale
        parts = inputs.labeled_rows(data, sites, levels, n_levels, amounts, may_share)
        units = None
        if self.weights == "relative":
            units = [inputs.mean_weight(data, rows) for rows in parts]
            parts = list(map(inputs.relative, parts, units))
        options = basis, wanted, self._settings(), not schema.is_long, len(parts)
        results, effects, models = [], [], []
        known = parts[0].matrix
        if data.blanks is not None:
            known = with_blanks(known, data.blanks[data.rows], schema.columns)
        is_auto = self.covariance == "auto"  # Otherwise the user wants lme4's estimates.
        usual = usual_values(known) if is_auto else np.zeros(0)
        for rows in parts:
            dropped = np.zeros(0, dtype=int)
            if is_auto and len(parts) > 1 and schema.coding.classes is None:
                # A target with a model of its own may be known in far fewer rows than the others.
                dropped = private_features(rows, known, usual, wanted)
            result = fitting.fit(rows, dropped, *options)
            if not self._skips_effects:
                model = result.state
                filled = inputs.filled_rows(data, rows, model) if is_auto else None
                given = rows, inputs.complete_rows(data, rows, model.units.features), filled
                effects.append(unshrunk.from_rows(result, *given, wanted, self._settings()))
            results.append(replace(result, likelihood=None, posterior=None))  # They are large.
            found = concealments(result.state, rows, known, usual) if is_auto else None
            models.append(concealed(result.state, found) if found else blurred(result.state))
        models = self._with_class_weights(models, data, parts)
        names = schema.columns.feature_names
        names = np.append(names, names[basis.pairs[:, 0]] + ":" + names[basis.pairs[:, 1]])
        state = {"feature_names_": names, "_groupings": groupings, "_exposure": exposure}
        state |= {"_varying": np.flatnonzero(wanted.varying[0]), "_weight_units": units}
        state["_effects"] = effects or None
        return replace(
            max(results, key=lambda result: result.relative_error),
            objective=sum(result.objective for result in results),
            n_iter=max(result.n_iter for result in results),
            rows=tuple(result.rows[0] for result in results),
            state=state | _attributes(models, len(names)),
        )

    def _with_class_weights(
        self, models: list[MixedModel], data: TrainingData, parts: list[LabeledRows]
    ) -> list[MixedModel]:
        return models

    def _describe(self, data: TrainingData, strengths: Strengths, result: Result) -> None:
        self.__dict__.update(result.state)

    def _notices(self, data: TrainingData) -> list[Warning]:
        found = (model_notices(model, self.feature_names_) for model in self._models)
        messages = dict.fromkeys(message for messages in found for message in messages)
        return super()._notices(data) + [InputWarning(message) for message in messages]

    def _advice(self) -> str:
        return "Raise `max_iter` or `tol`, or let fewer features vary."


def _attributes(models: list[MixedModel], d: int) -> dict[str, Any]:
    """The fitted attributes that follow from the models."""
    coef = np.stack([model.user_coef()[:, : d + 1] for model in models], axis=1)
    mean = np.array([model.user_mean()[: d + 1] for model in models])
    noise = np.array([model.noise_variance * model.units.y_scale**2 for model in models])
    one = slice(None) if len(models) > 1 else 0
    return {
        "_models": models,
        "coef_": coef[..., 1:].reshape(len(coef) * len(models), d).copy(),
        "intercept_": coef[..., 0].flatten(),
        "selected_features_": coef[..., 1:].any(axis=(0, 1)),
        "mean_coef_": mean[one, 1:].copy(),
        "mean_intercept_": mean[one, 0].copy(),
        "noise_variance_": noise[one if models[0].family.has_scale else 0],
    }


def _merge(old: Array, new: Any) -> tuple[Array, Array, Array]:
    """All ids in order, and the positions there of the old and of the new ones."""
    at = task_positions(new, old, None)
    unseen = new[at < 0]
    if len(unseen) and isinstance(old[0], str) != isinstance(unseen[0], str):
        old, unseen = old.astype(str).astype(object), unseen.astype(str).astype(object)
    places, ids = pd.factorize(np.concatenate([old, unseen]) if len(unseen) else old, sort=True)
    at[at < 0] = len(old) + np.arange(len(unseen))
    return ids, places[: len(old)], places[at]


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class HierarchicalRegressor(_Hierarchical, TaskRegressor):
    """Linear mixed model for many related tasks, with intervals and nothing to tune.

    With z = (1, x), on features that are standardised inside the model::

        score of a row in task t = zᵀ(μ + δ_t),   δ_t ~ N(0, σ²Σ),   μ_j ~ N(0, σ²/λ)

    μ holds the typical task's coefficients (the fixed effects), and δ_t a task's departure from
    them (its random effects). Each further grouping and each curve adds a term like that of δ_t.
    σ² is the variance of the noise, and λ is 0 for the intercept and the covariates. Σ, λ and σ²
    are estimated from the marginal likelihood. lme4's ``y ~ a * b + (a | child) + (1 | school)``
    is ``task_column="child", group_columns=["school"], interactions=[("a", "b")], varying=["a"],
    covariates="all", covariance="full"``.

    Parameters
    ----------
    group_columns : list of columns, or dict from column to features, optional
        Further groupings, crossed with the task or nested. A tuple stands for the combination of
        its columns. Each has a random intercept and the slopes that a dict gives it or, in a list
        under `covariance="auto"`, that the data ask for. Text of over 200 levels is one unasked.
    views : list of widths, dict from view name to columns, or "prefix", optional
        Groups of features, each with its own λ and its own amount of variation between tasks.
        "prefix" groups columns by the part of their names before `__`. None is one view.
    covariates : list of column names or positions, or "all", optional
        Features whose mean effect prediction does not shrink towards zero. `effects` shrinks
        none, but among very many features only these get intervals.
    varying : list of column names or positions, optional
        Features whose effect may differ by task. None is all; `[]` leaves only the intercept.
    curves : list of column names or positions, or "all", optional
        Features whose typical effect is a smooth curve. Their coefficient is its average slope.
    interactions : list of pairs of columns, optional
        Their products are further features, named `a:b`, which do not vary by task. The two
        columns become covariates. Their product is one if `covariates` names both.
    covariance : {"auto", "diagonal", "full"}, default="auto"
        "auto" learns Σ under priors whose strengths the data choose. The others are lme4's plain
        estimates, for independent and for correlated effects.
    noise : {"auto", "plain"}, optional
        "plain" is one variance, or pure Poisson counts. "auto" also learns heavy tails, a variance
        that differs by task or moves with the mean, and overdispersion. None is "auto" with
        `covariance="auto"`, and otherwise "plain". It changes nothing for classes.
    weights : {"relative", "counts"}, default="relative"
        How to read `sample_weight`. Multiplying relative weights by one number changes nothing.
        Counts are repeated rows.
    loss : {"squared", "poisson"}, default="squared"
        With "poisson", y holds counts, and the score is the log of their mean.
    exposure_column : str or int, optional
        For counts: the column of X with each row's time or population at risk, to which the mean
        is proportional. It is no feature, and predictions need it too.
    tol : float, default=1e-7
        The fit stops when one more step promises to lower `objective_` by less than this.
    max_iter : int, default=1000
        The most steps for each form of Σ that is tried.
    n_jobs : int, optional
        The most threads for linear algebra. None leaves the present limit.

    Attributes
    ----------
    mean_coef_, mean_intercept_ : array of shape (d,), and float
        The typical task. Where each class or target has a model of its own, these and the
        attributes below have a first axis for them.
    task_covariance_ : array
        The covariance over tasks of the intercept and then the varying features, in X's order and
        in the units of X and y.
    noise_variance_ : float
        σ², in the units of y, for a row of mean weight. It is 1 for counts and classes.
    dispersion_ : float
        For counts, the negative binomial's size: the variance is m + m² / size. It is infinite
        for pure Poisson counts.
    objective_ : float
        −2 times the log of the marginal likelihood and of the variances' priors, up to a constant.
        The problem is not convex, so this is a local minimum.

    See Also
    --------
    HierarchicalClassifier : The same model for classes.
    """

    loss: str = "squared"  # type: ignore[misc]
    exposure_column: str | int | None = None  # type: ignore[misc]

    @property
    def dispersion_(self) -> Any:
        if self._models[0].family.has_scale:
            raise AttributeError('dispersion_ is for loss="poisson".')
        return self._by_model([model.size for model in self._models])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags


@documented(like=HierarchicalRegressor)
@dataclass(kw_only=True, eq=False, repr=False)
class HierarchicalClassifier(_Hierarchical, TaskClassifier):
    """Logistic mixed model for many related tasks, with intervals and nothing to tune.

    With z = (1, x), on features that are standardised inside the model::

        log odds of a row in task t = zᵀ(μ + δ_t),   δ_t ~ N(0, Σ),   μ_j ~ N(0, 1/λ)

    μ holds the typical task's coefficients (the fixed effects), and δ_t a task's departure from
    them (its random effects). λ is 0 for the intercept and the covariates. Σ and λ are estimated
    from Laplace's approximation of the marginal likelihood. A task may have one row, or one class.
    A multi-class target gets one model for each class.

    Parameters
    ----------
    class_weight : dict from label to weight, or "balanced", optional
        Multiplies the odds after the fit, alike in all tasks. Probabilities and their intervals
        then describe data in which the classes have those weights.

    Attributes
    ----------
    task_covariance_ : array
        The covariance over tasks of the intercept and then the varying features, in X's order and
        in log odds.

    See Also
    --------
    HierarchicalRegressor : The same model for numbers and counts.
    """

    loss: ClassVar[str] = "logistic"

    def _with_class_weights(
        self, models: list[MixedModel], data: TrainingData, parts: list[LabeledRows]
    ) -> list[MixedModel]:
        """Weights in the likelihood would make a few rare events look like much evidence."""
        if self.class_weight is None:
            return models
        coding, totals = data.schema.coding, []
        for rows in parts:  # By column of y or by class, the weight of each side.
            owners = rows.levels[0] * (not data.schema.is_long)
            sides, weights = 2 * owners + (rows.y[:, 0] > 0), rows.counts * rows.weights
            totals.append(np.bincount(sides, weights, 2 * owners.max() + 2).reshape(-1, 2))
        total = np.vstack(totals) + 1e-300
        factors: Any  # For each of those, the weights of its two sides.
        if coding.classes is None:
            factors = class_factors(self.class_weight, coding, total)
        else:
            own = np.ravel(class_factors(self.class_weight, coding, total[None, :, 1]))  # type: ignore[arg-type]
            others = (1 - np.eye(len(own))) @ (own * total[:, 1]) / total[:, 0]
            factors = np.column_stack([others, own])
        if not factors.all():
            raise InputError("`class_weight` must be above 0.", parameter="class_weight")
        shifts = np.log(factors[:, 1] / factors[:, 0]) * (total > 1e-300).all(axis=1)
        return list(map(MixedModel.with_odds_shifted, models, np.split(shifts, len(models))))

    def _on_response_scale(self, ends: Array, table: Any) -> Array:
        if self._coding.classes is None:
            is_certain = not self._coding.wide and len(self.classes_) == 1
            ends = np.sort(self._oriented(ends.mT), axis=1).mT
            return np.ones_like(ends) if is_certain else expit(ends)
        # Each class's own score moves, while the others stay where they are.
        scores = self._table_scores(table)
        odds = logit(np.clip(self._class_probabilities(scores), 1e-300, 1 - 1e-16))
        return expit((odds - log_expit(scores))[..., None] + log_expit(ends))
