"""Format 1, which held each object's attributes under their own names, private ones included.

A migration takes a class's name in the file, its constructor's arguments and its other attributes,
whose values have been migrated already, and returns today's object.
"""

from typing import Any

from polytask.io._classes import OUTPUT_ATTRIBUTE, OUTPUT_KEY, Values, rebuild_from_attributes
from polytask.io._format1 import command, estimators, search, summary

_MIGRATIONS = estimators.MIGRATIONS | summary.MIGRATIONS | search.MIGRATIONS | command.MIGRATIONS


def migrate(name: str, parameters: Values, attributes: Values) -> Any:
    if OUTPUT_ATTRIBUTE in attributes:
        attributes[OUTPUT_KEY] = attributes.pop(OUTPUT_ATTRIBUTE)
    return _MIGRATIONS.get(name, rebuild_from_attributes)(name, parameters, attributes)
