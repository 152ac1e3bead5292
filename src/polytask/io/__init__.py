"""Read data files, and save and load models."""

from polytask.io._assemble import FileDataset
from polytask.io._encoder import FileEncoder
from polytask.io._layout import Layout
from polytask.io._model_file import load, save
from polytask.io._read import read, read_lazily
from polytask.io._read_like import read_like

__all__ = [
    "FileDataset",
    "FileEncoder",
    "Layout",
    "load",
    "read",
    "read_lazily",
    "read_like",
    "save",
]
