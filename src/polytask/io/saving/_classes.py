"""The only classes that a model file can name, and their objects to and from plain values."""

import inspect
from importlib import import_module
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.model_selection import BaseCrossValidator

from polytask._state import RECORDS, State, state_of

Values = dict[str, Any]

# Our public estimators, penalties, transformers and splitters go by their own names.
_PACKAGES = ("polytask", "polytask.penalties", "polytask.preprocessing", "polytask.model_selection")
_SPLITTERS = (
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
)
# Of scikit-learn, only classes that are no more than their public parameters and attributes.
_FOREIGN = dict.fromkeys(_SPLITTERS, "sklearn.model_selection") | {
    "Pipeline": "sklearn.pipeline",
    "StandardScaler": "sklearn.preprocessing",
    "TfidfTransformer": "sklearn.feature_extraction.text",
}
_FOREIGN_STATE = {  # What is required, and what is optional.
    "StandardScaler": (("n_features_in_", "n_samples_seen_", "mean_", "var_", "scale_"), ()),
    "TfidfTransformer": (("n_features_in_",), ("idf_",)),
}
# Where any transformer keeps what `set_output` was told.
OUTPUT_KEY, OUTPUT_ATTRIBUTE = "output", "_sklearn_output_config"


def class_named(name: str) -> type:
    if (cls := _find(name)) is None:
        raise ValueError(f"it holds a {name!r}, which this release does not know")
    return cls


def name_of(cls: type) -> str | None:
    names = (*(name for name, known in RECORDS.items() if known is cls), cls.__name__)
    return names[0] if _find(names[0]) is cls else None


def _find(name: str) -> type | None:
    if name in _FOREIGN:
        return getattr(import_module(_FOREIGN[name]), name)
    if name in RECORDS:
        return RECORDS[name]
    for package in map(import_module, _PACKAGES):
        if name in package.__all__:
            cls = getattr(package, name)  # This may import a record's module.
            is_ours = inspect.isclass(cls) and issubclass(cls, BaseEstimator | BaseCrossValidator)
            return cls if is_ours and not inspect.isabstract(cls) else RECORDS.get(name)
    return None


def declared_state(name: str) -> State:
    """The fitted attributes of the class that has this name in a file."""
    state = state_of(class_named(name))
    if name in _FOREIGN_STATE:
        required, optional = _FOREIGN_STATE[name]
        optional = (*optional, "feature_names_in_")
        state = State({key: key for key in (*required, *optional)}, frozenset(optional))
    attributes = state.attributes | {OUTPUT_KEY: OUTPUT_ATTRIBUTE}
    return State(attributes, state.optional | {OUTPUT_KEY}, state.data)


def take_apart(name: str, value: Any, keep_data: bool) -> tuple[Values, Values, Values]:
    """The constructor's arguments, the fitted state, and any attributes that a user has added."""
    if name in RECORDS:
        fields = state_of(type(value)).attributes
        own = {field: getattr(value, field) for field in fields.values()}
        own |= {} if keep_data else _replacements(value)
        return {key: own[field] for key, field in fields.items()}, {}, {}
    parameters = {key: getattr(value, key) for key in inspect.signature(type(value)).parameters}
    state = declared_state(name)
    own, attributes = vars(value), state.attributes
    fitted = {key: own[attribute] for key, attribute in attributes.items() if attribute in own}
    _require_whole(name, fitted)
    if not keep_data and fitted.keys() - {OUTPUT_KEY}:
        own = own | _replacements(value)
        kept = (key for key in attributes if key not in state.data and attributes[key] in own)
        fitted = {key: own[attributes[key]] for key in kept}
    known = {*parameters, *attributes.values()}
    public = [] if name in _FOREIGN else [key for key in own if not key.startswith("_")]
    added = {key: own[key] for key in public if key not in known and _is_free(type(value), key)}
    return parameters, fitted, added


def _replacements(value: Any) -> Values:
    return getattr(value, "__polytask_without_data__", dict)()


def rebuild(name: str, parameters: Values, fitted: Values, added: Values | None = None) -> Any:
    """The inverse of `take_apart`."""
    cls = class_named(name)
    if name in RECORDS:
        fields = state_of(cls).attributes
        return cls(**{fields[key]: item for key, item in parameters.items()})
    value, attributes, added = cls(**parameters), declared_state(name).attributes, added or {}
    strange = [key for key in fitted if key not in attributes]
    strange += [key for key in added if not _is_free(cls, key)]
    if strange:
        raise ValueError(f"a {name} has no attribute {strange[0]!r}")
    _require_whole(name, fitted)
    vars(value).update(added | {attributes[key]: item for key, item in fitted.items()})
    return value


def _is_free(cls: type, key: str) -> bool:
    """A user's attribute must not hide a method."""
    return not key.startswith("__") and not callable(getattr(cls, key, None))


def _require_whole(name: str, fitted: Values) -> None:
    """An estimator has all of its fitted state or, like the one that a search copies, none."""
    state = declared_state(name)
    absent = [key for key in state.attributes if key not in fitted and key not in state.optional]
    if absent and fitted.keys() - {OUTPUT_KEY}:
        raise ValueError(f"the fitted {name} lacks {absent[0]!r}")
