"""Learn many related prediction tasks at once."""

from importlib import import_module
from importlib.metadata import version
from types import ModuleType

from polytask import datasets, io, metrics, model_selection, penalties, preprocessing
from polytask._dataset import Dataset
from polytask._estimators.agile import AGILEClassifier, AGILERegressor
from polytask._estimators.aso import ASOClassifier, ASORegressor
from polytask._estimators.caso import CASOClassifier, CASORegressor
from polytask._estimators.comvl import CoMVLClassifier, CoMVLRegressor
from polytask._estimators.cslmvmt import CSLMVMTClassifier, CSLMVMTRegressor
from polytask._estimators.item2 import IteM2Classifier
from polytask._estimators.mfm import MFMClassifier, MFMRegressor
from polytask._estimators.multitask import MultiTaskClassifier, MultiTaskRegressor
from polytask._summary import Summary
from polytask.io import load, save
from polytask.model_selection import MultiTaskSearchCV, compare

__version__ = version("polytask")

__all__ = [
    "AGILEClassifier",
    "AGILERegressor",
    "ASOClassifier",
    "ASORegressor",
    "CASOClassifier",
    "CASORegressor",
    "CSLMVMTClassifier",
    "CSLMVMTRegressor",
    "CoMVLClassifier",
    "CoMVLRegressor",
    "Dataset",
    "IteM2Classifier",
    "MFMClassifier",
    "MFMRegressor",
    "MultiTaskClassifier",
    "MultiTaskRegressor",
    "MultiTaskSearchCV",
    "Summary",
    "compare",
    "datasets",
    "io",
    "load",
    "metrics",
    "model_selection",
    "penalties",
    "preprocessing",
    "save",
]


def __getattr__(name: str) -> ModuleType:
    if name == "plot":  # Only on demand, since it loads matplotlib.
        return import_module("polytask.plot")
    raise AttributeError(f"module 'polytask' has no attribute {name!r}")
