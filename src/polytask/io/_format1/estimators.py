"""The estimators of format 1."""

from typing import Any

from polytask.io._classes import Migration, Values, rebuild_from_attributes

_FAMILIES = ("AGILE", "ASO", "CASO", "CoMVL", "CSLMVMT", "MFM", "MultiTask")
_NAMES = (*(f + kind for f in _FAMILIES for kind in ("Classifier", "Regressor")), "IteM2Classifier")
_KEYS = {
    "_columns": "columns",
    "_coding": "coding",
    "_scale": "scale",
    "_basis": "basis",
    "_weights": "weights",
    "_shift": "shift",
}


def _estimator(name: str, parameters: Values, attributes: Values) -> Any:
    attributes = {_KEYS.get(key, key): item for key, item in attributes.items()}
    return rebuild_from_attributes(name, parameters, attributes)


MIGRATIONS: dict[str, Migration] = dict.fromkeys(_NAMES, _estimator)
