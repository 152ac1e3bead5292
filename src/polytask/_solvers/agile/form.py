"""What AGILE's solvers ask of the data of some tasks."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from polytask._typing import Array


class Rhos(NamedTuple):
    """How strongly the quadratic step is tied to each of its three centres."""

    shared: float
    outlier: float
    agreement: float


Copies = tuple[Array, Array, Array]

# From centres (a, b, P), and a guess that an iterative solve may use, to the (w, h, A(w)) that
# minimise loss(w + h) + ρ₁/2 ‖w − a‖² + ρ₂/2 ‖h − b‖² + ρ₃/2 ‖A(w) − P‖².
Step = Callable[[Copies, Copies], Copies]


class Form(ABC):
    """The loss is constant − ⟨linear, u⟩ + ½⟨u, product(u)⟩ in u = w + h."""

    tasks: Array | slice
    linear: Array
    constant: float
    height: int  # m

    @abstractmethod
    def product(self, coef: Array) -> Array: ...

    @abstractmethod
    def intercept(self, coef: Array) -> Array: ...

    @abstractmethod
    def predictions(self, shared: Array) -> Array:
        """A(w)"""

    @abstractmethod
    def adjoint(self, predictions: Array) -> Array:
        """A*(P)"""

    @abstractmethod
    def factorize(self, rhos: Rhos) -> Step: ...
