"""How a class states what a model file holds of it.

The keys are part of the file format, and the attributes behind them are not: to rename a private
attribute, keep its key. A key that older files lack must be optional, or have a default.

A default file holds nothing that is closer to the rows than the model is. A class names what such
a file leaves out as `data`. Where something must stand in for it, the class has a method
`__polytask_without_data__`, which returns the replacements by attribute. It leaves the object as it
is, and must also work on one that came from a default file.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

_Class = TypeVar("_Class", bound=type)


@dataclass(frozen=True)
class State:
    attributes: dict[str, str] = field(default_factory=dict)  # By their keys in a file.
    optional: frozenset[str] = frozenset()  # The keys that a fitted object may lack.
    data: frozenset[str] = frozenset()  # Those of them that need `keep_data`.


# Fewer rows than this must not set a sum, a covariance or a quantile in a default file.
FEWEST_ROWS = 5

# Private classes, by their names in a file. A class is here once its module has been imported.
RECORDS: dict[str, type] = {}
_DECLARED: dict[type, State] = {}


@dataclass(frozen=True)
class _Absent:
    """An object's own attribute of the same name hides it."""

    name: str

    def __get__(self, instance: Any, cls: type) -> Any:
        raise AttributeError(
            f"This {cls.__name__} has no {self.name}. A model from a file has that only if it was "
            "saved with `keep_data=True`, since it comes close to the training rows."
        )


def stored(
    *names: str, optional: Iterable[str] = (), data: Iterable[str] = (), **renamed: str
) -> Callable[[_Class], _Class]:
    """Declare an estimator's fitted attributes, beyond those of its bases.

    `names`, `optional` and `data` are public attributes, which are their own keys. A private one is
    given as `key="_attribute"`, and its key may be in `optional` or `data` too. `data` is optional.
    """

    def declare(cls: _Class) -> _Class:
        attributes = {name: name for name in (*names, *optional, *data)} | renamed
        _DECLARED[cls] = State(attributes, frozenset((*optional, *data)), frozenset(data))
        for key in data:
            setattr(cls, attributes[key], _Absent(attributes[key]))
        return cls

    return declare


def record(name: str, /, *fields: str, **renamed: str) -> Callable[[_Class], _Class]:
    """Declare a class that is no more than its constructor's arguments, and its name in a file."""

    def declare(cls: _Class) -> _Class:
        RECORDS[name] = cls
        return stored(*fields, optional=(), data=(), **renamed)(cls)

    return declare


def state_of(cls: type) -> State:
    """What a class and its bases declare. A subclass has the last word on what is optional."""
    attributes: dict[str, str] = {}
    optional = data = frozenset[str]()
    for base in reversed(cls.__mro__):
        own = _DECLARED.get(base, State())
        attributes |= own.attributes
        optional = optional.difference(own.attributes) | own.optional
        data |= own.data
    return State(attributes, optional, data)
