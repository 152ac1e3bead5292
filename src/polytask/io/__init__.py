"""Read data files, and save and load models."""

from polytask.io._read import read

__all__ = ["read"]
