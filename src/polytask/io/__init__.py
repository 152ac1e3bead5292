"""Read data files, and save and load models."""

from polytask.io._model_file import load, save
from polytask.io._read import read

__all__ = ["load", "read", "save"]
