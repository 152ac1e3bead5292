"""The public base of every penalty, and what the built-in ones add to it."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator

from polytask._errors import InputError
from polytask._parameters import check_number
from polytask._typing import Array

Grid: TypeAlias = Mapping[str, Sequence[float]]
Values: TypeAlias = Mapping[str, float]  # By the name of a strength.

# A norm's reference strength, as a share of the least at which the model is zero.
NORM_SHARE = 0.02
NORM_GRID = (50.0, 30.0, 15.0, 8.0, 4.0, 2.0, 1.0, 0.4, 0.15, 0.05, 0.015, 0.002)
RIDGE_GRID = (1e4, 1e3, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.02, 0.003, 1e-4)


@dataclass(frozen=True, eq=False)
class Context:
    """What a penalty may know of the training data."""

    slope: Array  # The loss's negative gradient at the zero model, shaped as the coefficients.
    ridge: Callable[[], float]  # The reference α of ½α‖U‖², which takes a pass over the data.
    tasks: Array  # All ids.
    solved: Array  # Which of them are in the problem: those with one class are not.
    # From a parameter's name and its value, written like `views`, to positions in the coefficients.
    feature_groups: Callable[[str, Any], dict[Any, Array]]
    # The task column's ids, if there is one. With several targets, `tasks` has each site's in turn.
    sites: Array | None = None

    @property
    def ids(self) -> Array:
        """What a parameter such as `edges` names."""
        return self.tasks if self.sites is None else self.sites

    @property
    def positions(self) -> Array:
        """The row of the coefficients for each of `ids` and each target; −1 if there is none."""
        return np.where(self.solved, self.solved.cumsum() - 1, -1).reshape(len(self.ids), -1)


class Penalty(BaseEstimator, metaclass=ABCMeta):
    """The base of every penalty: a convex function Ω of the coefficients, never below Ω(0) = 0.

    A subclass defines `value`, `prox` and `conjugate`, and then works with every loss, layout and
    search. Their arrays are T x d, like `coef_`, without any covariates' columns. As in
    scikit-learn, `__init__` only stores its parameters.

    If Ω is proportional to a parameter named `alpha`, users may leave that at None. `fit` then
    chooses it by held-out error.
    """

    @abstractmethod
    def value(self, coef: Array) -> float:
        """The penalty Ω at these coefficients.

        Parameters
        ----------
        coef : array of shape (T, d)
            A row for each task.
        """

    @abstractmethod
    def prox(self, coef: Array, step: float) -> Array:
        """The V that minimises step · Ω(V) + ½‖V − coef‖²: the proximal operator.

        Parameters
        ----------
        coef : array of shape (T, d)
            The point to shrink.
        step : float > 0
            How strongly to shrink it.
        """

    @abstractmethod
    def conjugate(self, slope: Array) -> tuple[float, float]:
        """A factor in [0, 1] that makes the slope feasible, and the conjugate's value there.

        The conjugate is Ω*(Z) = max_U ⟨Z, U⟩ − Ω(U), and Z is feasible where that is finite. For α
        times a norm, the factor brings the slope's dual norm down to α, and the value is 0.

        Parameters
        ----------
        slope : array of shape (T, d)
            Z, which is near the negative gradient of the loss.
        """

    def check(self) -> None:
        """Raise ValueError for parameters that are wrong whatever the data."""

    def grid(self) -> Grid:
        """For each strength, the multiples of its reference value to try, largest first."""
        return {"alpha": NORM_GRID} if "alpha" in self.get_params(deep=False) else {}

    def strengths(self, context: Context, multiples: Values) -> Values:
        """Each strength's value: the user's, or else its reference value times its multiple.

        Parameters
        ----------
        context : object
            What is known of the training data. Its `slope` (T x d) is the loss's negative gradient
            at the model without coefficients, and `tasks` has the tasks' ids.
        multiples : dict from a strength's name to float
            One point of `grid`. A strength that it lacks has the multiple 1.
        """
        given = {name: getattr(self, name) for name in self.grid()}
        if given.get("alpha", 0) is not None:
            return given
        # At any large slope, a norm's factor is the inverse of its dual norm.
        large = 1e30 / (float(np.abs(context.slope).max()) or 1.0)
        factor = copy(self).set_params(alpha=1.0).bind(context).conjugate(large * context.slope)[0]
        reference = NORM_SHARE / (factor * large) if 0 < factor < 1 else context.ridge()
        return given | {"alpha": reference * multiples.get("alpha", 1.0)}

    def bind(self, context: Context) -> "Penalty":
        """The penalty that a fit evaluates, with any names of tasks or features looked up.

        Parameters
        ----------
        context : object
            As for `strengths`. `context.feature_groups(name, value)` turns a parameter that is
            written like `views` into a dict from group to positions in the coefficients.
        """
        return self


class BuiltIn(Penalty):
    """Parameters alone: `bind` makes the function, with whatever it precomputes."""

    _GRID: ClassVar[Grid] = {"alpha": NORM_GRID}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if replaced := sorted({"value", "prox", "conjugate"}.intersection(vars(cls))):
            raise TypeError(
                f"A fit would ignore {cls.__name__}.{replaced[0]}, since the built-in penalties "
                "have solvers of their own. Subclass polytask.penalties.Penalty instead."
            )

    def value(self, coef: Array) -> float:
        return self._on(coef).value(coef)

    def prox(self, coef: Array, step: float) -> Array:
        return self._on(coef).prox(coef, step)

    def conjugate(self, slope: Array) -> tuple[float, float]:
        return self._on(slope).conjugate(slope)

    def check(self) -> None:
        for name in self._GRID:
            check_number(name, getattr(self, name), optional=True)

    def grid(self) -> Grid:
        return self._GRID

    def _strength(self, name: str, reference: float, multiples: Values) -> float:
        given: Any = getattr(self, name)
        return float(reference * multiples.get(name, 1.0) if given is None else given)

    def _given(self) -> dict[str, Any]:
        missing = [name for name in self._GRID if getattr(self, name) is None]
        if missing:
            raise InputError(f"Outside a fit, {type(self).__name__} needs a value of {missing[0]}.")
        return {name: float(getattr(self, name)) for name in self._GRID}

    def _on(self, coef: Array) -> Penalty:
        """Bound outside a fit, where the tasks' ids are their positions."""
        self.check()
        tasks = np.arange(coef.shape[-2])
        slope = np.zeros(coef.shape[-2:])
        return self.bind(Context(slope, lambda: 1.0, tasks, tasks >= 0, lambda *_: {}))
