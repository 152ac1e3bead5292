"""The searches of format 1."""

from polytask.io._classes import Migration
from polytask.metrics import get_scorer

MIGRATIONS: dict[str, Migration] = {
    "Scorer": lambda name, parameters, attributes: get_scorer(**parameters),
}
