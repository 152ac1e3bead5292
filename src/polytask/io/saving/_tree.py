"""Objects as a tree of JSON values whose leaves may be arrays, and back.

null, booleans, strings, finite numbers and lists stand for themselves. Anything else is a JSON
object whose "type" says what it is. docs/saved-models.md lists them.
"""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from polytask._errors import InputWarning
from polytask._typing import Array
from polytask.io.saving import _format2
from polytask.io.saving._classes import class_named, name_of, rebuild, take_apart

ARRAY_KINDS = "biufU"
# A search predicts without these, so a user's own function or splitter need not cost the fit.
_DISPENSABLE = ("cv", "scoring", "scoring_")


class UnsavableError(TypeError):
    pass


def to_tree(value: Any, arrays: list[Array], keep_data: bool = False) -> Any:
    """Arrays of numbers are appended to `arrays`, and named by their position there."""

    def each(values: Any) -> list[Any]:
        return [to_tree(item, arrays, keep_data) for item in values]

    match value:
        case np.bool_() | np.integer() | np.floating() | np.str_():
            return to_tree(value.item(), arrays)
        case float() if not math.isfinite(value):
            return {"type": "float", "value": repr(value)}
        case None | bool() | int() | float() | str():
            return value
        case list() | range():
            return each(value)
        case tuple():
            return {"type": "tuple", "items": each(value)}
        case set() | frozenset():
            return {"type": "set", "items": each(value)}
        case slice():
            return {"type": "slice", "items": each((value.start, value.stop, value.step))}
        case Mapping():
            return {"type": "dict", "keys": each(value), "values": each(value.values())}
        case np.ndarray() if value.dtype.kind in ARRAY_KINDS:
            arrays.append(value)
            return {"type": "array", "index": len(arrays) - 1}
        case np.ndarray() if value.dtype.kind in "OT":
            return {"type": "objects", "shape": list(value.shape), "items": each(value.flat)}
        case pd.Index() | pd.Series() | pd.api.extensions.ExtensionArray():
            return each(value.tolist())
        case np.random.RandomState():
            return {"type": "random_state", "items": each(value.get_state())}
    return _object_tree(value, arrays, keep_data)


def _object_tree(value: Any, arrays: list[Array], keep_data: bool) -> dict[str, Any]:
    name = name_of(type(value))
    if name is None:
        raise UnsavableError(
            f"A model file cannot hold a {type(value).__name__}. It holds polytask's own models, "
            "penalties, transformers and summaries, StandardScaler and TfidfTransformer, and no "
            "code. For a class of your own, use pickle or joblib."
        )
    parameters, fitted, added = take_apart(name, value, keep_data)

    def member(key: str, item: Any) -> Any:
        try:
            return to_tree(item, arrays, keep_data)
        except UnsavableError:
            if key not in _DISPENSABLE:
                raise
        if key in parameters:
            message = f"The search's {key} is code, which a model file cannot hold; it is left out."
            warnings.warn(message, InputWarning, stacklevel=2)
        return None

    parts = {"parameters": parameters, "fitted": fitted, "added": added}
    return {"type": "object", "class": name} | {
        part: {key: member(key, item) for key, item in values.items()}
        for part, values in parts.items()
        if values
    }


def from_tree(node: Any, array_at: Callable[[int], Array], version: int) -> Any:
    def each(nodes: Iterable[Any]) -> list[Any]:
        return [from_tree(item, array_at, version) for item in nodes]

    def part(name: str) -> dict[str, Any]:
        return dict(zip(node.get(name, {}), each(node.get(name, {}).values()), strict=True))

    match node:
        case None | bool() | int() | float() | str():
            return node
        case list():
            return each(node)
        case {"type": "float", "value": "inf" | "-inf" | "nan" as text}:
            return float(text)
        case {"type": "tuple", "items": list(items)}:
            return tuple(each(items))
        case {"type": "set", "items": list(items)}:
            return set(each(items))
        case {"type": "slice", "items": list(items)}:
            return slice(*each(items))
        case {"type": "dict", "keys": list(keys), "values": list(values)}:
            return dict(zip(each(keys), each(values), strict=True))
        case {"type": "array", "index": int(index)}:
            return array_at(index)
        case {"type": "objects", "shape": list(shape), "items": list(items)}:
            return np.fromiter(each(items), dtype=object, count=len(items)).reshape(shape)
        case {"type": "random_state", "items": list(items)}:
            random = np.random.RandomState()
            random.set_state(tuple(each(items)))
            return random
        case {"type": "object", "class": str(name)} if version == 1:
            from polytask.io.saving import _format1  # It imports every class that has changed.

            parameters = _format2.current_parameters(name, part("parameters"))
            return _format1.migrate(name, parameters, part("fitted"))
        case {"type": "object", "class": str(name)}:
            class_named(name)  # Its module declares the records that it holds.
            build = _format2.migrate if version == 2 else rebuild
            return build(name, part("parameters"), part("fitted"), part("added"))
    raise ValueError("it holds a value of no known type")
