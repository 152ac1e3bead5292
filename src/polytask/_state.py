"""How a class states what a model file holds of it.

The keys are part of the file format, and the attributes behind them are not: to rename a private
attribute, keep its key. A key that older files lack must be optional, or have a default.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

_Class = TypeVar("_Class", bound=type)


@dataclass(frozen=True)
class State:
    attributes: dict[str, str] = field(default_factory=dict)  # By their keys in a file.
    optional: frozenset[str] = frozenset()  # The keys that a fitted object may lack.


# Private classes, by their names in a file. A class is here once its module has been imported.
RECORDS: dict[str, type] = {}
_DECLARED: dict[type, State] = {}


def stored(*names: str, optional: Iterable[str] = (), **renamed: str) -> Callable[[_Class], _Class]:
    """Declare an estimator's fitted attributes, beyond those of its bases.

    `names` and `optional` are public attributes, which are their own keys. A private attribute is
    given as `key="_attribute"`, and is optional if its key is also in `optional`.
    """

    def declare(cls: _Class) -> _Class:
        attributes = {name: name for name in (*names, *optional)} | renamed
        _DECLARED[cls] = State(attributes, frozenset(optional))
        return cls

    return declare


def record(name: str, /, *fields: str, **renamed: str) -> Callable[[_Class], _Class]:
    """Declare a class that is no more than its constructor's arguments, and its name in a file."""

    def declare(cls: _Class) -> _Class:
        RECORDS[name] = cls
        return stored(*fields, optional=(), **renamed)(cls)

    return declare


def state_of(cls: type) -> State:
    """What a class and its bases declare. A subclass has the last word on what is optional."""
    attributes: dict[str, str] = {}
    optional: frozenset[str] = frozenset()
    for base in reversed(cls.__mro__):
        own = _DECLARED.get(base, State())
        attributes |= own.attributes
        optional = optional.difference(own.attributes) | own.optional
    return State(attributes, optional)
