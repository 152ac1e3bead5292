"""Learn many related prediction tasks at once."""

from importlib import import_module
from typing import Any

_HOMES = {
    "Dataset": "_dataset",
    "MultiTaskSearchCV": "model_selection",
    "compare": "model_selection",
    "save": "io",
    "load": "io",
    "Summary": "_summary",
    "IteM2Classifier": "_estimators.item2",
} | {
    model + kind: f"_estimators.{model.lower()}"
    for model in ("AGILE", "CASO", "ASO", "MultiTask", "CoMVL", "CSLMVMT", "MFM")
    for kind in ("Classifier", "Regressor")
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"polytask.{_HOMES[name]}"), name)
