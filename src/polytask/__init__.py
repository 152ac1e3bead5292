"""Learn many related prediction tasks at once."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from polytask import datasets, io, metrics, model_selection, penalties, preprocessing
    from polytask._data.dataset import Dataset
    from polytask._data.summary import Summary
    from polytask._errors import InputError, InputWarning
    from polytask._estimators.agile import AGILEClassifier, AGILERegressor
    from polytask._estimators.caso import CASOClassifier, CASORegressor
    from polytask._estimators.ensemble import EnsembleClassifier, EnsembleRegressor
    from polytask._estimators.hierarchical import HierarchicalClassifier, HierarchicalRegressor
    from polytask._estimators.multitask import MultiTaskClassifier, MultiTaskRegressor
    from polytask._estimators.published.aso import ASOClassifier, ASORegressor
    from polytask._estimators.published.comvl import CoMVLClassifier, CoMVLRegressor
    from polytask._estimators.published.cslmvmt import CSLMVMTClassifier, CSLMVMTRegressor
    from polytask._estimators.published.item2 import IteM2Classifier
    from polytask._estimators.published.mfm import MFMClassifier, MFMRegressor
    from polytask._estimators.view_ridge import ViewRidgeClassifier, ViewRidgeRegressor
    from polytask._latent.limits import TooLargeError
    from polytask.io import load, save
    from polytask.model_selection import MultiTaskSearchCV, compare
    from polytask.model_selection._stability import StabilitySelection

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
    "EnsembleClassifier",
    "EnsembleRegressor",
    "HierarchicalClassifier",
    "HierarchicalRegressor",
    "InputError",
    "InputWarning",
    "IteM2Classifier",
    "MFMClassifier",
    "MFMRegressor",
    "MultiTaskClassifier",
    "MultiTaskRegressor",
    "MultiTaskSearchCV",
    "StabilitySelection",
    "Summary",
    "TooLargeError",
    "ViewRidgeClassifier",
    "ViewRidgeRegressor",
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

# Each name is imported at its first use, so that the command starts at once.
_PACKAGES = (
    *("datasets", "io", "metrics", "model_selection"),
    *("penalties", "plot", "preprocessing", "report"),
)
_PUBLISHED = ("aso", "comvl", "cslmvmt", "item2", "mfm")
_HOMES = {
    "Dataset": "_data.dataset",
    "InputError": "_errors",
    "InputWarning": "_errors",
    "MultiTaskSearchCV": "model_selection",
    "StabilitySelection": "model_selection._stability",
    "Summary": "_data.summary",
    "TooLargeError": "_latent.limits",
    "ViewRidgeClassifier": "_estimators.view_ridge",
    "ViewRidgeRegressor": "_estimators.view_ridge",
    "compare": "model_selection",
    "load": "io",
    "save": "io",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("polytask")
    if name in _PACKAGES:
        return import_module(f"polytask.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'polytask' has no attribute {name!r}")
    family = name.removesuffix("Classifier").removesuffix("Regressor").lower()
    folder = "_estimators.published" if family in _PUBLISHED else "_estimators"
    home = _HOMES.get(name, f"{folder}.{family}")
    globals()[name] = value = getattr(import_module(f"polytask.{home}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, "__version__"})
