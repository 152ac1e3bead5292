"""The only classes that a model file can name.

The names are part of the format: a class may move, but its name here stays. A new parameter or
field needs a default, so that older files still open.
"""

from functools import cache
from importlib import import_module

_MODELS = ("AGILE", "ASO", "CASO", "CoMVL", "CSLMVMT", "MFM", "MultiTask")
_BY_MODULE = {
    "polytask": (
        *(model + kind for model in _MODELS for kind in ("Classifier", "Regressor")),
        "IteM2Classifier",
        "MultiTaskSearchCV",
        "Summary",
    ),
    "polytask.penalties": (
        "Dirty",
        "ElasticNet",
        "Fused",
        "Graph",
        "L21",
        "Ridge",
        "RobustFeatures",
        "RobustLowRank",
        "SquaredTraceNorm",
        "TraceNorm",
    ),
    "polytask.model_selection": ("TaskKFold",),
    "polytask.metrics._models": ("_Scorer",),
    "polytask._data.labels": ("Coding",),
    "polytask._data.moments": ("Moments",),
    "polytask._data.table": ("Columns",),
    "polytask._summary.blocks": ("Block",),
    "polytask._summary.labels": ("Labels",),
    "polytask._summary.sums": ("Sums",),
    "polytask.io._encoder": ("Encoder",),
    "polytask.io._filler": ("Filler",),
    "polytask.io._layout": ("Layout",),
    # Of scikit-learn, only classes that are no more than their public parameters.
    "sklearn.pipeline": ("Pipeline",),
    "sklearn.model_selection": (
        "GroupKFold",
        "GroupShuffleSplit",
        "KFold",
        "LeaveOneGroupOut",
        "LeaveOneOut",
        "PredefinedSplit",
        "ShuffleSplit",
        "StratifiedGroupKFold",
        "StratifiedKFold",
        "StratifiedShuffleSplit",
        "TimeSeriesSplit",
    ),
}
_HOMES = {
    name.lstrip("_"): (module, name) for module, names in _BY_MODULE.items() for name in names
}
NAMES = frozenset(_HOMES)


@cache
def class_named(name: str) -> type:
    if name not in _HOMES:
        raise ValueError(f"it holds a {name!r}, which this release does not know")
    module, attribute = _HOMES[name]
    return getattr(import_module(module), attribute)


def name_of(cls: type) -> str | None:
    name = cls.__name__.lstrip("_")
    return name if name in _HOMES and class_named(name) is cls else None
