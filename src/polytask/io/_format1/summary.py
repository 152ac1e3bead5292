"""The summaries of format 1."""

from polytask._summary import Summary
from polytask.io._classes import Migration

MIGRATIONS: dict[str, Migration] = {
    "Summary": lambda name, parameters, attributes: Summary(parameters["_sums"]),
}
