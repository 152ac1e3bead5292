"""Checks of users' parameters, with messages that name the parameter and its range."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from polytask._errors import InputError


def check_number(
    name: str,
    value: Any,
    *,
    zero: bool = False,
    infinite: bool = False,
    optional: bool = False,
    at_most: float = math.inf,
) -> None:
    """Require a finite number above 0; the flags also admit 0, infinity and None."""
    if value is None and optional:
        return
    valid = (
        isinstance(value, Real)
        and not isinstance(value, bool)
        and 0 <= float(value) <= at_most
        and (zero or value != 0)
        and (infinite or math.isfinite(value))
    )
    if not valid:
        kind = "a number" if infinite else "a finite number"
        low = "of at least 0" if zero else "above 0"
        high = f" and at most {at_most:g}" if math.isfinite(at_most) else ""
        raise InputError(f"{name} must be {kind} {low}{high}; got {value!r}.", parameter=name)


def check_count(name: str, value: Any, *, optional: bool = False, least: int = 1) -> None:
    if value is None and optional:
        return
    if not isinstance(value, Integral) or isinstance(value, bool) or value < least:
        message = f"{name} must be a whole number of at least {least}; got {value!r}."
        raise InputError(message, parameter=name)


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {listed(choices)}; got {value!r}.", parameter=name)


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False; got {value!r}.", parameter=name)


def listed(values: Collection[Any], limit: int = 10) -> str:
    """Values for a message, cut short when there are many."""
    shown = [repr(v.item() if isinstance(v, np.generic) else v) for v in list(values)[:limit]]
    rest = f" and {len(values) - limit} more" if len(values) > limit else ""
    return ", ".join(shown) + rest


def plural(count: int, one: str, many: str | None = None) -> str:
    """The form of a word that goes with a count: `plural(2, "has", "have")`."""
    return one if count == 1 else many or f"{one}s"


def counted(count: int, one: str, many: str | None = None) -> str:
    """Such as "1 feature" or "1,200 features"."""
    return f"{count:,} {plural(count, one, many)}"


def named(one: str, values: Collection[Any], many: str | None = None) -> str:
    """Such as "Task 1" or "Tasks 1, 2 and 3"."""
    *first, last = values
    shown = f"{listed(first)} and {listed([last])}" if 0 < len(first) < 10 else listed(values)
    return f"{plural(len(values), one, many)} {shown}"
