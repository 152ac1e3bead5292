"""From a model's name, the data and `--set` to an estimator; and which model is the default."""

import ast
from itertools import product
from typing import Any

from scipy import sparse
from sklearn.pipeline import Pipeline

import polytask
from polytask import InputError, penalties, preprocessing
from polytask._estimators.protocol import final_estimator, steps_of
from polytask._parameters import listed
from polytask.cli._messages import tell
from polytask.cli._options import (
    FAMILIES,
    MIXED,
    MODEL_NAMES,
    PENALTIES,
    RENAMED,
    assignments,
    flag_for,
)
from polytask.cli._training import Training, count_levels
from polytask.metrics._formulas import choose_metric
from polytask.model_selection._tuning import tunes_thresholds

Settings = dict[str, str]  # As typed.

_WORDS = {"true": True, "false": False, "none": None, "inf": float("inf")}


def model_name(typed: str) -> str:
    name = typed.strip().lower().replace("-", "_")
    if name not in MODEL_NAMES:
        raise InputError(f"There is no model {typed!r}. The models are {', '.join(MODEL_NAMES)}.")
    return name


def read_settings(entries: tuple[str, ...]) -> Settings:
    settings = {
        key.replace("-", "_").removeprefix("penalty__"): text
        for key, text in assignments(entries, "--set").items()
    }
    for key in settings.keys() & RENAMED.keys():
        raise InputError(f"--set {key}: use {flag_for(key)}.")
    return settings


def default_model(training: Training) -> str:
    """A cluster gives only sums over the rows, which are too little for the ensemble."""
    if not training.on_cluster:
        return "ensemble"
    is_long = training.data.task_column is not None
    if is_long and not training.classify:
        return "hierarchical"
    return "agile" if training.data.views else "graph" if is_long else "caso"


def _terms_asked_for(training: Training) -> list[str]:
    return [f"--{n}" for n in ("curves", "interactions", "exposure") if getattr(training.roles, n)]


def new_models(names: list[str], training: Training, settings: Settings) -> dict[str, Any]:
    """Each setting goes to the models that have it; at least one must."""
    estimators = {name: _new_estimator(name, training) for name in names}
    known = {key for estimator in estimators.values() for key in _settable(estimator)}
    if training.roles.covariates and "covariates" not in known:
        raise InputError(f"--covariates: {' and '.join(names)} cannot leave features unshrunk.")
    if (flags := _terms_asked_for(training)) and not MIXED & {*names}:
        raise InputError(f"{flags[0]} needs the model ensemble or hierarchical.")
    if unknown := [key for key in settings if key not in known]:
        raise InputError(
            f"--set: {' or '.join(names)} has no parameter {unknown[0]!r}. Name another model, or "
            f"one of {listed(sorted(known), 40)}."
        )
    values = {key: _value(key, text, training) for key, text in settings.items()}
    seed = values.get("random_state", 0)
    if seed is not None and not (isinstance(seed, int) and 0 <= seed < 2**32):
        raise InputError(f"--set random_state takes a whole number from 0 to {2**32 - 1}.")
    if training.roles.covariates:
        if "covariates" in values:
            raise InputError("Give --covariates or --set covariates, not both.")
        values["covariates"] = _columns(training.roles.covariates, "--covariates", training)
    for estimator in estimators.values():
        own = _settable(estimator)
        if "covariates" in values.keys() & own and getattr(estimator, "loss", None) == "hinge":
            estimator.set_params(loss="logistic")
            if "loss" not in values:
                tell(["The loss is logistic, since the hinge loss takes no covariates."])
        estimator.set_params(**{own[key]: value for key, value in values.items() if key in own})
        asks_for_linear = flags or any(own.get(key, "").startswith("linear__") for key in values)
        if hasattr(estimator, "linear") and not asks_for_linear:
            estimator.linear = None  # The ensemble then chooses that member itself.
    if not training.roles.tfidf:
        return estimators
    task, views = training.data.task_column, training.data.views
    steps = [("tfidf", preprocessing.ViewTfidf(views=views, task_column=task))]
    if count_levels(training.data):
        steps.insert(0, ("encode", preprocessing.TableEncoder(task_column=task, fill=False)))
    return {name: Pipeline([*steps, ("model", own)]) for name, own in estimators.items()}


def searched(model: Any, scoring: str | None, training: Training) -> Any:
    """A model chooses its own strengths, unless the user names the metric to choose them by."""
    if scoring is None:
        return model
    metric = choose_metric(scoring.lower(), training.classify)
    search = polytask.MultiTaskSearchCV(model, scoring=metric.name)
    return search if steps_of(final_estimator(model)).grid() or tunes_thresholds(search) else model


def typical_for_new_tasks(model: Any) -> Any:
    """The final estimator, which from now on takes a new task for the typical one."""
    estimator = final_estimator(model)
    estimator.unseen = "mean"
    return estimator


def _new_estimator(name: str, training: Training) -> Any:
    kind = "Classifier" if training.classify else "Regressor"
    if name == "item2" and not training.classify:
        raise InputError("item2 is for classification only.")
    estimator = getattr(polytask, FAMILIES.get(name, "MultiTask") + kind)()
    wanted = {
        "task_column": training.data.task_column,
        "views": training.data.views,
        "pos_label": training.positive,
    }
    if sparse.issparse(training.data.X):
        wanted["feature_names"] = training.data.feature_names
    if training.on_cluster:
        wanted["loss"] = "squared"
    others = [*training.data.layout.groupings, *filter(None, [training.roles.exposure])]
    if name == "ensemble":
        wanted["linear"] = _new_estimator("hierarchical", training)
    if name in MIXED:
        wanted |= _terms(training)
    elif training.data.views and others:  # To other models these are features.
        wanted["views"] = training.data.views | {"(others)": others}
    if name == "feature_groups":
        if not training.data.views:
            raise InputError("feature_groups keeps or drops whole views. Name them with --view.")
        wanted["penalty"] = penalties.FeatureGroups(features=wanted["views"])
    elif name in PENALTIES:
        wanted["penalty"] = getattr(penalties, name.title().replace("_", ""))()
    own = estimator.get_params(deep=False)
    return estimator.set_params(**{key: value for key, value in wanted.items() if key in own})


def _terms(training: Training) -> dict[str, Any]:
    """The parameters of a hierarchical model that the flags give."""
    roles, pairs = training.roles, list[tuple[str, ...]]()
    for typed in (pair for entry in roles.interactions for pair in entry.split(",")):
        sides = [training.columns([side], "--interactions") for side in typed.split(":")]
        if len(sides) != 2:
            raise InputError(f"--interactions takes pairs such as arm:week; got {typed!r}.")
        pairs += product(*sides)
    return {
        "group_columns": list(training.data.layout.groupings) or None,
        "curves": _columns(roles.curves, "--curves", training) if roles.curves else None,
        "interactions": pairs or None,
    } | ({"exposure_column": roles.exposure, "loss": "poisson"} if roles.exposure else {})


def _settable(estimator: Any) -> dict[str, str]:
    """`set_params`' name for each name that `--set` takes. A part's parameters need no prefix."""
    hidden = {*RENAMED, "feature_names"}
    if hasattr(estimator, "linear") and estimator.task_column is None:
        hidden |= {"tol", "max_iter", "verbose"}  # They are no reason for a hierarchical member.
    parameters = estimator.get_params()
    names = sorted(parameters, key=lambda name: "__" not in name)  # The model's own prevail.
    found = {n.rpartition("__")[2]: n for n in names if not hasattr(parameters[n], "get_params")}
    return {key: name for key, name in found.items() if key not in hidden}


def _value(key: str, text: str, training: Training) -> Any:
    """A number, a word such as true, a Python list or dict, words with commas between, or text."""
    if key in ("covariates", "varying"):
        return _columns((text,), f"--set {key}", training)
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return [part.strip() for part in text.split(",")] if "," in text else text


def _columns(patterns: tuple[str, ...], option: str, training: Training) -> Any:
    word = patterns[0].lower() if len(patterns) == 1 else None
    if word in ("none", "[]"):
        return []
    return "all" if word == "all" else training.columns(patterns, option)
