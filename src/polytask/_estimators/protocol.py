"""How other layers reach into a model: one unwrapper, the schema, and prepare-then-solve.

A search calls `steps_of(estimator).prepare` once a fold and `Fitter.solve` once a candidate, and so
reuses work without knowing the model.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from polytask._data.schema import Schema
from polytask._data.summary.reading import Recipe
from polytask._data.table import Table
from polytask._data.training import TrainingData
from polytask._numerics.caching import cached_property
from polytask._numerics.loop import Result
from polytask._typing import Array, Matrix

Strengths = dict[str, Any]  # By parameter name, as `set_params` takes them.
Multiples = Mapping[str, float]  # Of the reference values, which follow the data's scale.


@dataclass(frozen=True, eq=False)
class Prepared:
    """Training data, with the work on it that all strengths share."""

    data: TrainingData
    work: Any
    precompute: Callable[[TrainingData], Any]
    rough: float = 0.0  # Of the solve in hand; see `Settings`.

    @cached_property
    def unpooled(self) -> "Prepared":
        """Without the extra rows of `pool_intercepts`, for defaults that come from `work`."""
        data = self.data.unpooled
        return self if data is None else Prepared(data, self.precompute(data), self.precompute)


@dataclass(frozen=True, eq=False)
class Fitter:
    """An estimator tied to its training data. It is fitted in place, and warns of nothing."""

    data: TrainingData
    # (multiples, state, rough): strengths left at None are multiples of their reference values, and
    # the others are read from the estimator at each call. `state` is an earlier result's, perhaps
    # from other data, and a `rough` fit stops once it can be ranked.
    solve: Callable[..., Result]
    fit: Callable[..., Result]  # The same, but without multiples the estimator chooses them.
    strengths: Callable[[Multiples], Strengths]  # The values that `solve` would use.
    notices: Callable[[], list[Warning]]  # What `fit` would warn of, convergence aside.
    scalings: Callable[[], list[bool | str]]  # The values of `standardize` that are worth trying.


@dataclass(frozen=True, eq=False)
class NewRows:
    """Rows that are read once, and can be scored after each of several fits to the same data."""

    table: Table
    tasks: Array | None  # Long layout: each row's position among the sites, or −1 if it is unseen.
    # n x k, for the positive class. A regressor's are its predictions.
    scores: Callable[[], Array]
    thresholds: Callable[[], Array | float]  # They broadcast against the scores.


@dataclass(frozen=True, eq=False)
class Steps:
    """What an estimator's `__polytask_steps__` returns."""

    check: Callable[[], None]  # Refuses faulty parameters.
    # For each strength left at None, the multiples to try, most regularised first.
    grid: Callable[[], dict[str, Sequence[float]]]
    prepare: Callable[..., Fitter]  # (X, y, sample_weight, groups), or `Sums` alone.
    data_options: Callable[[], dict[str, Any]]  # For `training_data`.
    fitter: Callable[[TrainingData], Fitter]  # One that can only `solve`.
    recipe: Callable[[Any], Recipe]  # What the model needs of a pass over this Dask X.
    advice: Callable[[], str]  # For a fit that stopped short.
    accepts_unseen: Callable[[], bool]  # Whether it scores tasks that were not in training.
    # The rest need a fitted estimator.
    schema: Callable[[], Schema]
    read: Callable[[Any], Table]  # X, checked against the training columns.
    new_rows: Callable[[Any], NewRows]
    # (features, each row's position among the sites): n x k scores before any calibration.
    raw_scores: Callable[[Matrix, Array | None], Array]
    # By target, whether `decision_function` speaks for the negative class.
    flipped: Callable[[], Array | bool]
    # (X, y, sample_weight), in memory or Dask's: what a search on sums minimises.
    squared_error: Callable[[Any, Any, Any, str], float]
    scale: Callable[[], Array | None]  # What the features of `components_` were divided by.


def is_ours(estimator: Any) -> bool:
    """Whether it follows this protocol. A pipeline or a search does not: unwrap it first."""
    return hasattr(type(estimator), "__polytask_steps__")


def steps_of(estimator: Any) -> Steps:
    return estimator.__polytask_steps__()


def layers(model: Any) -> list[Any]:
    """The model, then whatever it wraps, through pipelines and fitted searches."""
    if isinstance(model, Pipeline):
        return [model, *layers(model[-1])]
    return [model, *layers(model.best_estimator_)] if hasattr(model, "best_estimator_") else [model]


def final_estimator(model: Any) -> Any:
    return layers(model)[-1]


def prefix(model: Any) -> str:
    """What `set_params` needs before the names of the last step's parameters."""
    return f"{model.steps[-1][0]}__{prefix(model[-1])}" if isinstance(model, Pipeline) else ""


def final_input(model: Any, X: Any) -> Any:
    """X as it reaches the final estimator of a fitted model."""
    for layer in layers(model):
        if isinstance(layer, Pipeline) and len(layer) > 1:
            X = layer[:-1].transform(X)
    return X


def schema_of(model: Any) -> Schema:
    """Of a fitted estimator, or of the one inside pipelines and searches."""
    estimator = final_estimator(model)
    check_is_fitted(estimator)
    return steps_of(estimator).schema()
