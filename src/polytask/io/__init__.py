"""Read data files, and save and load models."""

from polytask.io.readers._assemble import FileDataset
from polytask.io.readers._layout import Layout
from polytask.io.readers._read import read, read_lazily
from polytask.io.readers._read_like import read_like
from polytask.io.saving._model_file import load, save

__all__ = [
    "FileDataset",
    "Layout",
    "load",
    "read",
    "read_lazily",
    "read_like",
    "save",
]
