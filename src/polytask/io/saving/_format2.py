"""Format 2, and what format 1 shares with it: the parameters that have gone or changed."""

import inspect
from typing import Any

from polytask.io.saving._classes import Values, class_named, rebuild
from polytask.io.saving._command2 import LayoutStep
from polytask.io.saving._hierarchical2 import migrate_model
from polytask.io.saving._imputer2 import current_imputer_state

# The defaults of the time, which a file from before the parameter existed does not state.
_DEFAULTS = {"pool_intercepts": False, "task_weight": "equal", "shared_mean": False}


def migrate(name: str, parameters: Values, fitted: Values, added: Values) -> Any:
    """Today's object, from a class's name in the file and values that are migrated already."""
    if name == "FileEncoder":
        return LayoutStep(parameters["layout"], fitted["encoder_"], fitted["sparse_"])
    if name == "HierarchicalModel":
        return migrate_model(rebuild(name, parameters, fitted))
    if name in ("HierarchicalClassifier", "HierarchicalRegressor"):
        parameters = parameters | {"noise": "plain", "weights": "counts"}
    if name == "ViewImputer":
        fitted = current_imputer_state(fitted)
    return rebuild(name, current_parameters(name, parameters), fitted, added)


def current_parameters(name: str, parameters: Values) -> Values:
    if not name.endswith(("Classifier", "Regressor")):
        return parameters
    own = inspect.signature(class_named(name)).parameters
    # What sort_classes did to a fitted model is part of its state.
    kept = {key: value for key, value in parameters.items() if key != "sort_classes"}
    return {key: value for key, value in _DEFAULTS.items() if key in own} | kept
