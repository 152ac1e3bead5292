"""The steps that the command put around a model in format 1."""

from polytask.io._classes import Migration
from polytask.io._layout import Layout

MIGRATIONS: dict[str, Migration] = {
    "Layout": lambda name, parameters, attributes: Layout(**parameters),
}
