"""Learn many related prediction tasks at once."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from polytask import datasets, io, metrics, model_selection, penalties, preprocessing
    from polytask._dataset import Dataset
    from polytask._errors import InputError
    from polytask._estimators.agile import AGILEClassifier, AGILERegressor
    from polytask._estimators.aso import ASOClassifier, ASORegressor
    from polytask._estimators.caso import CASOClassifier, CASORegressor
    from polytask._estimators.comvl import CoMVLClassifier, CoMVLRegressor
    from polytask._estimators.cslmvmt import CSLMVMTClassifier, CSLMVMTRegressor
    from polytask._estimators.hierarchical import HierarchicalClassifier, HierarchicalRegressor
    from polytask._estimators.item2 import IteM2Classifier
    from polytask._estimators.mfm import MFMClassifier, MFMRegressor
    from polytask._estimators.multitask import MultiTaskClassifier, MultiTaskRegressor
    from polytask._estimators.view_ridge import ViewRidgeClassifier, ViewRidgeRegressor
    from polytask._solvers.hierarchical.limits import TooLargeError
    from polytask._stability import StabilitySelection
    from polytask._summary import Summary
    from polytask.io import load, save
    from polytask.model_selection import MultiTaskSearchCV, compare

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
    "HierarchicalClassifier",
    "HierarchicalRegressor",
    "InputError",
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
_HOMES = {
    "Dataset": "_dataset",
    "InputError": "_errors",
    "MultiTaskSearchCV": "model_selection",
    "StabilitySelection": "_stability",
    "Summary": "_summary",
    "TooLargeError": "_solvers.hierarchical.limits",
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
    home = _HOMES.get(name, f"_estimators.{family}")
    globals()[name] = value = getattr(import_module(f"polytask.{home}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, "__version__"})
