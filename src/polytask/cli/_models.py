"""From a model's name and `--set` to an estimator."""

import ast
import re
from typing import Any

import polytask
from polytask import penalties
from polytask._parameters import listed

_FAMILIES = {
    "agile": "AGILE",
    "caso": "CASO",
    "aso": "ASO",
    "iaso": "ASO",
    "comvl": "CoMVL",
    "cslmvmt": "CSLMVMT",
    "mfm": "MFM",
    "item2": "IteM2",
}
_PENALTIES = {re.sub(r"(?<=.)([A-Z])", r"_\1", name).lower(): name for name in penalties.__all__}
NAMES = (*_FAMILIES, *_PENALTIES)
_WORDS = {"true": True, "false": False, "none": None, "inf": float("inf")}
_FROM_THE_DATA = {"task_column": "--task", "views": "--view", "pos_label": "--positive"}


def model_name(typed: str) -> str:
    name = typed.strip().lower().replace("-", "_")
    if name not in NAMES:
        raise ValueError(f"There is no model {typed!r}. The models are {', '.join(NAMES)}.")
    return name


def new_estimator(name: str, classify: bool) -> Any:
    kind = "Classifier" if classify else "Regressor"
    if name in _PENALTIES:
        return getattr(polytask, "MultiTask" + kind)(penalty=getattr(penalties, _PENALTIES[name])())
    if name == "item2" and not classify:
        raise ValueError("item2 is for classification only.")
    estimator = getattr(polytask, _FAMILIES[name] + kind)()
    return estimator.set_params(beta=None) if name == "iaso" else estimator


def settable(estimator: Any) -> dict[str, str]:
    """`set_params`' name for each name that `--set` takes. A penalty's need no prefix."""
    names = [
        name for name, value in estimator.get_params().items() if not hasattr(value, "get_params")
    ]
    return {name.rpartition("__")[2]: name for name in names if name not in _FROM_THE_DATA}


def apply_settings(estimators: list[Any], settings: dict[str, str]) -> None:
    """Give each setting to the estimators that have it; at least one must."""
    for key, text in settings.items():
        key = key.replace("-", "_").removeprefix("penalty__")
        if key in _FROM_THE_DATA:
            raise ValueError(f"--set {key}: use {_FROM_THE_DATA[key]}.")
        takers = [estimator for estimator in estimators if key in settable(estimator)]
        if not takers:
            known = sorted({name for estimator in estimators for name in settable(estimator)})
            raise ValueError(
                f"--set: there is no parameter {key!r}. There are {listed(known, 40)}."
            )
        for estimator in takers:
            estimator.set_params(**{settable(estimator)[key]: _value(text)})


def _value(text: str) -> Any:
    """A number, a word such as true, a Python list or dict, words with commas between, or text."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return [part.strip() for part in text.split(",")] if "," in text else text
