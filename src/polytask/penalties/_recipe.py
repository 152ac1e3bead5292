"""A penalty as users give it: parameters alone, from which each fit builds the function."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

from sklearn.base import BaseEstimator

from polytask._parameters import check_number
from polytask._typing import Array
from polytask.penalties._base import Penalty

Grid: TypeAlias = Mapping[str, Sequence[float]]
Values: TypeAlias = Mapping[str, float]  # By the name of a strength.

# A norm's default strength, as a share of the least at which the model is zero.
NORM_SHARE = 0.02
NORM_GRID = (30.0, 15.0, 8.0, 4.0, 2.0, 1.0, 0.4, 0.15, 0.05, 0.015)
RIDGE_GRID = (300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.02, 0.003)


@dataclass(frozen=True, eq=False)
class Context:
    """What a penalty may know of the training data."""

    slope: Array  # The loss's negative gradient at the zero model, one row a task in the problem.
    ridge: Callable[[], float]  # The default α of ½α‖U‖², which takes a pass over the data.
    tasks: Array  # All ids.
    solved: Array  # Which of them are in the problem: those with one class are not.


class PenaltyRecipe(BaseEstimator, metaclass=ABCMeta):
    # For each strength, the multiples of its default that a search tries, most regularised first.
    _GRID: ClassVar[Grid]

    def _check(self) -> None:
        """Refuse parameters that are wrong whatever the data."""
        for name in self._GRID:
            check_number(name, getattr(self, name), optional=True)

    @abstractmethod
    def _strengths(self, context: Context, multiples: Values) -> Values:
        """The value of every strength; see `_strength`."""

    @abstractmethod
    def _build(self, context: Context, strengths: Values) -> Penalty: ...

    def _grid(self) -> Grid:
        return {name: steps for name, steps in self._GRID.items() if getattr(self, name) is None}

    def _strength(self, name: str, default: float, multiples: Values) -> float:
        """The user's value or else the default, times any multiple that a search asks for."""
        given: Any = getattr(self, name)
        return float(default * multiples.get(name, 1.0) if given is None else given)
