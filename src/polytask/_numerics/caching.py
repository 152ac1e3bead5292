"""`cached_property` without its lock or its reference cycles.

Before Python 3.12 it holds one lock for all instances of a class, so threads that work on different
folds would wait for each other. And an instance that stores itself is not freed with its fold.
"""

import functools
from typing import TYPE_CHECKING, Any

__all__ = ["cached_property"]

if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property(functools.cached_property):
        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            value = self.func(instance)
            if value is not instance:
                vars(instance)[self.attrname] = value
            return value
