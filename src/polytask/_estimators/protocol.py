"""How other layers reach into a model: one unwrapper, the schema, and prepare-then-solve.

A search calls `steps_of(estimator).prepare` once a fold and `Fitter.solve` once a candidate, and so
reuses work without knowing the model.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from polytask._data.schema import Schema
from polytask._data.summary.reading import Recipe
from polytask._data.table import Table
from polytask._data.training import TrainingData
from polytask._numerics.caching import cached_property
from polytask._numerics.loop import Result
from polytask._typing import Array

Strengths = dict[str, Any]  # By parameter name, as `set_params` takes them.
Multiples = Mapping[str, float]  # Of the default strengths.


@dataclass(frozen=True, eq=False)
class Prepared:
    """Training data, with the work on it that all strengths share."""

    data: TrainingData
    work: Any
    precompute: Callable[[TrainingData], Any]

    @cached_property
    def unpooled(self) -> "Prepared":
        """Without the extra rows of `pool_intercepts`, for defaults that come from `work`."""
        data = self.data.unpooled
        return self if data is None else Prepared(data, self.precompute(data), self.precompute)


@dataclass(eq=False)
class Request:
    """One fit as a search asks for it. The estimator fills in the last two fields."""

    multiples: Multiples = field(default_factory=dict)
    state: Any = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    prepared: Prepared | None = None
    result: Result | None = None


class Fitter:
    """An estimator tied to its training data."""

    def __init__(
        self,
        fit: Callable[[Request], None],
        strengths: Callable[[Prepared, Multiples], Strengths],
        notices: Callable[[TrainingData], list[Warning]],
        prepared: Prepared | None,
    ) -> None:
        self._fit, self._strengths, self._notices = fit, strengths, notices
        self._prepared = prepared

    def solve(
        self, multiples: Multiples | None = None, state: Any = None, **settings: Any
    ) -> Result:
        """Fit the estimator in place, without a warning.

        Strengths left at None are `multiples` of their defaults; the others are read from the
        estimator at each call. `state` is an earlier result's, perhaps from other data. `settings`
        replace fields of the solver's `Settings`, such as `tol`, for this fit alone.
        """
        request = Request(multiples or {}, state, settings)
        self._fit(request)
        if request.result is None:
            raise TypeError("A subclass's fit must call the fit of the class that it extends.")
        self._prepared = request.prepared
        return request.result

    @property
    def prepared(self) -> Prepared:
        if self._prepared is None:  # Only a subclass's `fit` knows what data it passes on.
            self.solve()
        assert self._prepared is not None
        return self._prepared

    @property
    def data(self) -> TrainingData:
        return self.prepared.data

    def strengths(self, multiples: Multiples) -> Strengths:
        """The values that `solve` would use."""
        return self._strengths(self.prepared, multiples)

    def notices(self) -> list[Warning]:
        """What `fit` would have warned of after the last `solve`, convergence aside."""
        return self._notices(self.data)


@dataclass(frozen=True, eq=False)
class NewRows:
    """Rows that are read once, and can be scored after each of several fits to the same data."""

    table: Table
    tasks: Array | None  # Long layout: each row's position in `tasks_`, or −1 if it is unseen.
    # n x k, for the positive class whatever `sort_classes` is. A regressor's are its predictions.
    scores: Callable[[], Array]
    thresholds: Callable[[], Array | float]  # They broadcast against the scores.


@dataclass(frozen=True, eq=False)
class Steps:
    """What an estimator's `__polytask_steps__` returns."""

    check: Callable[[], None]  # Refuses faulty parameters.
    # For each strength left at None, the multiples to try, most regularised first.
    grid: Callable[[], dict[str, Sequence[float]]]
    # (X, y, sample_weight), or `Sums` alone. It checks the parameters. If a subclass overrides
    # `fit`, every `solve` calls that.
    prepare: Callable[..., Fitter]
    recipe: Callable[[Any], Recipe]  # What the model needs of a pass over this Dask X.
    advice: Callable[[], str]  # For a fit that stopped short.
    accepts_unseen: Callable[[], bool]  # Whether it scores tasks that were not in training.
    # The rest need a fitted estimator.
    schema: Callable[[], Schema]
    read: Callable[[Any], Table]  # X, checked against the training columns.
    new_rows: Callable[[Any], NewRows]
    # (X, y, sample_weight), in memory or Dask's: what a search on sums minimises.
    squared_error: Callable[[Any, Any, Any], float]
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
