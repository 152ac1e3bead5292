"""A penalty as solvers use it, with its strengths fixed."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from polytask._errors import InputError
from polytask._typing import Array
from polytask.penalties._base import Penalty


class PenaltyFunction(Penalty):
    """A penalty of U = P + Q has `n_parts = 2`, and its `parts` are the stack of P and Q.

    No method changes its arguments, and `prox` gives a C-ordered array.
    """

    n_parts: ClassVar[int] = 1
    is_smooth: ClassVar[bool] = False  # Differentiable everywhere.

    @abstractmethod
    def terms(self, parts: Array) -> dict[str, float]:
        """The value, as named terms that sum to it."""

    def value(self, parts: Array) -> float:
        return sum(self.terms(parts).values())

    def curvature(self, slope: Array) -> float:
        """Of a smooth penalty, where its gradient is `slope`; 0 if it is not known."""
        conjugate = self.conjugate(slope)[1] if self.is_smooth else 0.0
        return float(np.vdot(slope, slope)) / (2 * conjugate) if conjugate else 0.0

    def zeros(self, shape: tuple[int, ...]) -> Array:
        return np.zeros(shape if self.n_parts == 1 else (self.n_parts, *shape))

    def minimizer(self, shape: tuple[int, ...]) -> Array:
        return self.zeros(shape)


def as_function(penalty: Penalty) -> PenaltyFunction:
    return penalty if isinstance(penalty, PenaltyFunction) else _Checked(penalty)


@dataclass(frozen=True, eq=False)
class _Checked(PenaltyFunction):
    """A penalty with the public methods alone. It gets copies, and its answers are checked."""

    penalty: Penalty

    def terms(self, parts: Array) -> dict[str, float]:
        value = float(self.penalty.value(parts.copy()))
        if not value >= 0 or (value and not parts.any()):
            raise self._fault("value", "0 at zero, and at least 0 elsewhere", value)
        return {"penalty": value}

    def prox(self, parts: Array, step: float) -> Array:
        result = np.array(self.penalty.prox(parts.copy(), step), dtype=float, order="C")
        if result.shape != parts.shape:
            raise self._fault("prox", f"an array of shape {parts.shape}", result.shape)
        if not np.isfinite(result).all():
            raise self._fault("prox", "finite numbers", "NaN or infinity")
        return result

    def conjugate(self, slope: Array) -> tuple[float, float]:
        answer = self.penalty.conjugate(slope.copy())
        if np.shape(answer) != (2,) or not (0 <= answer[0] <= 1 and answer[1] >= 0):
            raise self._fault("conjugate", "a factor in [0, 1] and a value of at least 0", answer)
        return float(answer[0]), float(answer[1])

    def _fault(self, method: str, wanted: str, found: object) -> InputError:
        name = type(self.penalty).__name__
        return InputError(f"{name}.{method} must return {wanted}; got {found}.")


@dataclass(frozen=True, eq=False)
class Around(PenaltyFunction):
    """A smooth penalty on the distance from `origin`."""

    penalty: PenaltyFunction
    origin: Array
    is_smooth = True

    def terms(self, parts: Array) -> dict[str, float]:
        return self.penalty.terms(parts - self.origin)

    def prox(self, parts: Array, step: float) -> Array:
        return self.origin + self.penalty.prox(parts - self.origin, step)

    def conjugate(self, slope: Array) -> tuple[float, float]:
        return 1.0, self.penalty.conjugate(slope)[1] + float(np.sum(slope * self.origin))

    def curvature(self, slope: Array) -> float:
        return self.penalty.curvature(slope)

    def minimizer(self, shape: tuple[int, ...]) -> Array:
        return self.zeros(shape) + self.origin
