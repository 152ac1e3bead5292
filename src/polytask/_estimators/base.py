"""The steps of `fit` that every model shares.

`fit` reads the data, chooses any strengths left at None (`tuning/`), prepares what does not depend
on the strengths, and solves. Cross-validation prepares once a fold and solves once a candidate,
through `protocol.py`.

Estimators are keyword-only dataclasses, so that a parameter is declared once.
"""

import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state

from polytask._data.containers import join_views
from polytask._data.dask import is_dask
from polytask._data.missing_views import fill_missing_views, learn_missing_views
from polytask._data.problem import Problem
from polytask._data.source import RowSource, Source
from polytask._data.summary.reading import Recipe
from polytask._data.summary.source import SumsSource
from polytask._data.summary.summary import Summary, read_sums
from polytask._data.summary.sums import Sums
from polytask._data.table import Table, learn_table
from polytask._data.training import TrainingData, training_data
from polytask._data.views import resolve_columns, resolve_views
from polytask._errors import InputError
from polytask._estimators import notices
from polytask._estimators.own_slopes import OwnSlopes
from polytask._estimators.predictor import Predictor
from polytask._estimators.protocol import Fitter, Multiples, Prepared, Steps, Strengths
from polytask._estimators.tuning.choice import Choice, choose
from polytask._estimators.tuning.scaling import scalings_to_try
from polytask._numerics.batched import row_dots
from polytask._numerics.loop import Result, Settings, Solution
from polytask._numerics.threads import blas_threads, blas_threads_for
from polytask._parameters import check_count, check_flag, check_number
from polytask._state import state_of, stored
from polytask._typing import Array

_DATA_OPTIONS = (
    *("feature_names", "views", "covariates", "fit_intercept", "standardize"),
    *("class_weight", "pos_label", "task_weight", "pool_intercepts"),
)


@stored(
    "tasks_",
    "views_",
    "feature_names_",
    "n_features_in_",
    "intercept_",
    "coef_",
    "selected_features_",
    "objective_",
    "converged_",
    "n_iter_",
    "history_",
    optional=("feature_names_in_", "dual_gap_", "standardize_"),
    data=("oof_scores_",),
    columns="_columns",
    coding="_coding",
)
@dataclass(kw_only=True, eq=False, repr=False)
class TaskEstimator(Predictor, metaclass=ABCMeta):
    task_column: str | int | None = None
    feature_names: Sequence[str] | None = None
    fit_intercept: bool = True
    standardize: bool | str | None = None
    tol: float = 1e-4
    max_iter: int = 10_000
    warm_start: bool = False
    n_jobs: int | None = None
    verbose: int = 0

    # For each strength, the multiples of its reference value to try, most regularised first.
    _GRID: ClassVar[Mapping[str, Sequence[float]]] = {}
    # Whether sums over rows are too little for the model, even with the squared loss.
    _NEEDS_ROWS: ClassVar[bool] = False
    # Whether the solver's path chooses among minimisers; see `_data/repeats.py`.
    _MERGES_REPEATS: ClassVar[bool] = False
    # Whether rows without a label bear on the coefficients.
    _USES_UNLABELED: ClassVar[bool] = True
    # From so many labelled rows, the unlabelled ones keep the slopes from listing any row.
    _CROWD: ClassVar[float] = np.inf
    # Whether the model itself sees to it that a task's own slopes spell out no row.
    _CONCEALS_SLOPES: ClassVar[bool] = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit all tasks together.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d), or (n, d + 1) with `task_column`
            With the squared loss, also a Dask array or frame, which is read in one pass.
        y : array or frame of shape (n,) or (n, T)
            NaN or None marks a label as unknown.
        sample_weight : array of shape (n,), optional
            A weight of 2 equals a repeated row, and 0 a removed one.
        groups : array of shape (n,), optional
            Rows with the same value, such as a patient's samples, stay together wherever the
            model holds rows out.
        """
        self._check_parameters()
        with blas_threads(self._threads):
            self._warn(*self._fit_source(self._source(X, y, sample_weight, groups)))
        return self

    def fit_summary(self, summary: Summary) -> Self:
        """Fit the model that the summarised rows would give. The loss must be the squared one.

        Parameters
        ----------
        summary : Summary
            It knows its own task column, so `task_column` may be left at None.
        """
        if not isinstance(summary, Summary):
            raise TypeError(f"fit_summary needs a polytask.Summary; got {type(summary).__name__}.")
        self._check_parameters()
        with blas_threads(self._threads):
            self._warn(*self._fit_source(self._source(summary.__polytask_sums__())))
        return self

    @classmethod
    @cache  # Reading the signature is most of what `clone` costs, and tuning clones for each fold.
    def _get_param_names(cls) -> list[str]:
        return super()._get_param_names()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags

    def __polytask_steps__(self) -> Steps:
        return Steps(
            check=self._check_parameters,
            grid=self._grid,
            prepare=self._prepare_input,
            data_options=self._data_options,
            fitter=self._fitter,
            recipe=self._summary_recipe,
            advice=self._advice,
            accepts_unseen=self._accepts_unseen,
            schema=lambda: self._schema,
            read=self._read_new,
            new_rows=self._new_rows,
            raw_scores=self._site_scores,
            flipped=lambda: getattr(self, "_flipped", False),
            squared_error=self._squared_error,
            scale=lambda: getattr(self, "_scale", None),
        )

    # What a model supplies.

    def _check_parameters(self) -> None:
        for name in ("fit_intercept", "warm_start"):
            check_flag(name, getattr(self, name))
        is_flag = isinstance(self.standardize, bool | np.bool_ | None)
        if not is_flag and self.standardize not in ("targets", "both"):
            choices = "None, True, False, 'targets' or 'both'"
            raise InputError(f"standardize must be one of {choices}; got {self.standardize!r}.")
        check_number("tol", self.tol, zero=True)
        check_count("max_iter", self.max_iter)

    def _precompute(self, data: TrainingData) -> Any:
        """The work that does not depend on the strengths."""
        return None

    def _blas_work(self, problem: Problem) -> float:
        """Roughly a fit's multiplications, as those of Gram matrices on the data's short side."""
        if problem.rows is None:
            return float(problem.moments.xx.size) * problem.shape[1]
        design, weights = problem.rows.design, problem.rows.loss_weights
        copies = 1 if (weights == weights[:, :1]).all() else design.group_tasks
        short = min(design.n_rows / design.n_groups, design.n_features)
        return copies * short * (design.matrix.size + design.n_groups * short**2)

    def _strengths(self, prepared: Prepared, multiples: Multiples) -> Strengths:
        """The value of every strength; see `_strength`."""
        return {}

    def _first_multiples(self, data: TrainingData) -> Multiples:
        """Those that `fit` tries first, where they are not the usual ones."""
        return {}

    @abstractmethod
    def _solve(self, prepared: Prepared, strengths: Strengths, state: Any) -> Result:
        """`state` is an earlier result's, perhaps from other data, or None."""

    def _describe(self, data: TrainingData, strengths: Strengths, result: Result) -> None:
        """Set the model's own fitted attributes."""
        solution = result.solution
        self.coef_ = data.user_coef(solution.coef)
        self.intercept_ = data.user_intercept(solution.coef, solution.intercept)
        self.intercept_ += self._constant_scores(data)
        self.selected_features_ = self.coef_.any(axis=0)

    def _describe_scores(self, data: TrainingData, strengths: Strengths, result: Result) -> None:
        """Of those, at least what the scores need."""
        self._describe(data, strengths, result)

    def _notices(self, data: TrainingData) -> list[Warning]:
        """What the user should know of the fit that has just been stored."""
        found = notices.one_class_tasks(data)
        # A model that keeps a task of one class draws the intercepts together, as pooling does.
        if hasattr(self, "coef_") and not self._data_options().get("keep_one_class"):
            found += notices.confounded_features(data)
        return found

    def _given_strengths(self) -> dict[str, tuple[Any, Sequence[float]]]:
        """By name, what the user gave for each strength, and its multiples."""
        return {name: (getattr(self, name), axis) for name, axis in self._GRID.items()}

    # The steps of `fit`.

    def _source(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        is_tuned: bool = False,
    ) -> Source:
        """`is_tuned` says that a search chooses the strengths, even if the model has them all."""
        if is_dask(X, y, sample_weight, groups):
            if groups is not None:
                raise InputError(
                    "On Dask input, fit holds no rows out, so it cannot keep groups together. Give "
                    "the groups to a MultiTaskSearchCV over this model."
                )
            X = read_sums(self._summary_recipe(X), X, y, sample_weight)
        if isinstance(X, Sums):
            self._require_sums_suffice()
            X.require_task_column(self.task_column)
            return SumsSource(X)
        X, y, sample_weight, groups = join_views(X, y, sample_weight, groups)
        if not isinstance(X, Table):
            X = learn_table(X, self.task_column, sample_weight)
            if self._given_strengths():  # The Gaussian models have their own way.
                is_tuned = is_tuned or bool(self._grid())
                X = learn_missing_views(X, self._data_options(), sample_weight, is_tuned)
        threads, merges = self._threads or 1, self._MERGES_REPEATS
        unseen = self._accepts_unseen()
        return RowSource(X, y, sample_weight, self.task_column, threads, merges, groups, unseen)

    def _read(self, source: Source, **options: Any) -> TrainingData:
        """`options` replace those of `_data_options`."""
        return training_data(source, **self._data_options() | options)

    def _read_new(self, X: Any) -> Table:
        table = super()._read_new(X)
        return fill_missing_views(table, self.views_) if self._given_strengths() else table

    def _grid(self) -> dict[str, Sequence[float]]:
        """The multiples to try for each strength that is left at None."""
        return {
            name: axis for name, (given, axis) in self._given_strengths().items() if given is None
        }

    def _data_options(self) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in _DATA_OPTIONS if hasattr(self, name)}
        return options | {"classify": is_classifier(self)}

    def _summary_recipe(self, X: Any) -> Recipe:
        """What this model needs of a pass over Dask partitions. It refuses what it can at once."""
        from polytask._data.dask.partitions import read_columns

        self._require_sums_suffice()
        columns = read_columns(X, self.task_column).with_feature_names(self.feature_names)
        covariates = resolve_columns("covariates", getattr(self, "covariates", None), columns)
        resolve_views(getattr(self, "views", None), columns, optional=covariates)
        by_class = getattr(self, "class_weight", None) is not None
        return Recipe(self.task_column, is_classifier(self), by_class=by_class)

    def _require_sums_suffice(self) -> None:
        loss = getattr(self, "loss", "squared")
        if self._NEEDS_ROWS or loss != "squared":
            subject = type(self).__name__ if self._NEEDS_ROWS else f"loss={loss!r}"
            remedy = "another model" if self._NEEDS_ROWS else '`loss="squared"`'
            raise InputError(
                f"{subject} goes back to the rows in every iteration, but summaries and Dask input "
                f"give only sums over them. Use {remedy}, or fit on rows in memory."
            )

    def _fit_source(self, source: Source) -> tuple[TrainingData, Result]:
        """All of `fit` but its warnings, which the threads of a search could not catch."""
        choice = None
        if self._grid() or not self._given_strengths():  # Otherwise the user wants one exact fit.
            source = self._guarded(source)
        if self._grid():
            scalings = scalings_to_try(self, source, self._given_strengths())
            data = self._read(source, standardize=scalings[0])
            self._check_data(data)
            with blas_threads(1):  # As its jobs have it, and changing the limit takes time.
                start, seed = self._first_multiples(data), self._settings().seed
                choice = choose(self, source, data, scalings, start, seed)
            if choice.options != {"standardize": data.standardize}:
                data = self._read(source, **choice.options)
        else:
            data = self._read(source)
        del source  # It may hold a copy of X.
        state = getattr(self, "_state", None) if self.warm_start else None
        with blas_threads_for(self._blas_work(data.problem)):
            result = self._fitter(data).solve(choice and choice.multiples, state)
        self._state = result.state if self.warm_start else None
        if choice and choice.held_out_scores is not None:
            self._store_choice(choice)
        return data, result

    def _prepare_input(self, *input: Any) -> Fitter:
        self._check_parameters()
        source = self._source(*input, **{"is_tuned": True} if self._given_strengths() else {})
        source = self._guarded(source)
        return self._fitter(self._read(source), source)

    def _guarded(self, source: Source) -> Source:
        """So that the slopes spell out no row."""
        if source.is_empty:
            return source
        columns = source.columns.with_feature_names(self.feature_names)
        kept = resolve_columns("covariates", getattr(self, "covariates", None), columns)
        is_used = ~np.isin(range(len(columns.feature_names)), kept)
        all_rows = getattr(self, "use_unlabeled", self._USES_UNLABELED)
        private = source.private_columns(all_rows) & is_used
        source = source.with_zeros(private) if private.any() else copy(source)
        if not self._CONCEALS_SLOPES:
            source.concealment = source.find_concealment(is_used, self._CROWD if all_rows else 0)
        return source

    def _fitter(self, data: TrainingData, source: Any = None) -> Fitter:
        prepared = cache(lambda: self._prepare(data))
        own = cache(lambda: OwnSlopes.of(data, is_fold=True))

        def solve(
            multiples: Multiples | None = None, state: Any = None, rough: float = 0.0
        ) -> Result:
            strengths = self._strengths(prepared(), multiples or {})
            result = self._solve(replace(prepared(), rough=rough), strengths, state)
            if rough and source is None:  # A fold of `fit`'s own, where only the scores are read.
                self._describe_data(data)
                self._concealing(own(), partial(self._describe_scores, data, strengths), result)
            else:
                self._store(data, strengths, result)
            return result

        def fit(multiples: Multiples | None = None, *start: Any) -> Result:
            chooses = not multiples and self._grid()
            return self._fit_source(source)[1] if chooses else solve(multiples, *start)

        return Fitter(
            data=data,
            solve=solve,
            fit=fit,
            strengths=lambda multiples: self._strengths(prepared(), multiples),
            notices=lambda: self._notices(data),
            scalings=lambda: scalings_to_try(self, source, self._given_strengths()),
        )

    def _check_data(self, data: TrainingData) -> None:
        """Refuse parameters that do not suit the data, before the work and not after."""

    def _prepare(self, data: TrainingData) -> Prepared:
        self._check_data(data)
        return Prepared(data, self._precompute(data), self._precompute)

    def _store(self, data: TrainingData, strengths: Strengths, result: Result) -> None:
        if not data.solved.any():  # The problem was only a stand-in, and no term is left.
            history = {name: np.zeros(1) for name in result.history}
            result = replace(result, objective=0.0, history=history)
        declared = state_of(type(self))
        for key in declared.optional:  # An earlier fit may have had what this one lacks.
            self.__dict__.pop(declared.attributes[key], None)
        self._describe_data(data)
        if strengths:
            self.standardize_ = data.standardize
        for name, value in strengths.items():
            setattr(self, name.rpartition("__")[2] + "_", value)
        self.objective_, self.converged_ = result.objective, result.converged
        self.n_iter_, self.history_ = result.n_iter, result.history
        if result.gap is not None:
            self.dual_gap_ = result.gap
        self._concealing(OwnSlopes.of(data), partial(self._describe, data, strengths), result)

    def _concealing(
        self, own: OwnSlopes | None, describe: Callable[[Result], None], result: Result
    ) -> None:
        describe(result)
        if own:
            before = self.intercept_ + row_dots(self._slopes, own.centres)
            describe(replace(result, solution=self._concealed(own, result.solution)))
            self.intercept_ += before - (self.intercept_ + row_dots(self._slopes, own.centres))

    def _concealed(self, own: OwnSlopes, solution: Solution) -> Solution:
        return own.in_solution(solution)

    @property
    def _slopes(self) -> Array:
        """T x d, of the features as the user has them."""
        return self.coef_

    def _store_choice(self, choice: Choice) -> None:
        scores: Any = choice.held_out_scores
        self.oof_scores_ = scores[:, 0] if scores.shape[1] == 1 else scores

    def _describe_data(self, data: TrainingData) -> None:
        schema, columns = data.schema, data.schema.columns
        self._columns, self._coding = columns, schema.coding
        self.tasks_, self.views_ = schema.tasks, schema.views
        self.feature_names_, self.n_features_in_ = columns.feature_names, columns.count
        if columns.names is not None:
            self.feature_names_in_ = np.array(columns.names, dtype=object)

    def _warn(self, data: TrainingData, result: Result) -> None:
        for notice in self._notices(data):
            warnings.warn(notice, stacklevel=3)
        if not result.converged:
            measure = "stationarity error" if result.gap is None else "duality gap"
            message = (
                f"{type(self).__name__} stopped after {result.n_iter} iterations with a relative "
                f"{measure} of {result.relative_error:.3g}, above tol={self.tol:.3g}. "
                + (result.obstacle.value if result.obstacle else self._advice())
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _advice(self) -> str:
        scaling = "" if getattr(self, "standardize_", True) else " set `standardize=True`,"
        return f"Raise `max_iter` or `tol`,{scaling} or use larger strengths."

    # Helpers for models.

    def _strength(self, name: str, reference: float, multiples: Multiples) -> float:
        """The user's value or else a multiple of the reference value, which follows the data."""
        given = getattr(self, name)
        return float(reference * multiples.get(name, 1.0) if given is None else given)

    def _settings(self, rough: float = 0.0) -> Settings:
        seed = _seed(self.random_state) if hasattr(self, "random_state") else 0
        return Settings(self.tol, self.max_iter, bool(self.verbose), seed, rough)

    def _constant_scores(self, data: TrainingData) -> Array:
        """For tasks with one class: a full margin, or add-half odds. Zero for the others."""
        signs = np.sign(data.one_class)
        if getattr(self, "loss", None) == "logistic":
            return signs * np.log1p(2 * np.abs(data.one_class) / data.problem.weight_unit)
        return signs

    @property
    def _threads(self) -> int | None:
        return None if self.n_jobs is None else effective_n_jobs(self.n_jobs)


def _seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return _first_draw(int(random_state))
    return int(check_random_state(random_state).randint(2**31))


@lru_cache  # Seeding a generator is a good part of a small fit.
def _first_draw(seed: int) -> int:
    return _seed(check_random_state(seed))
