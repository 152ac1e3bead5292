"""Sums over rows that stand in for the rows, for every model with a squared loss."""

from polytask._data.summary.summary import Summary

__all__ = ["Summary"]
