"""From a model's name, the data and `--set` to an estimator; and which model is the default."""

import ast
from collections.abc import Callable
from contextlib import suppress
from itertools import product
from typing import Any

import pandas as pd
from scipy import sparse
from sklearn.pipeline import Pipeline

import polytask
from polytask import InputError, penalties, preprocessing
from polytask._data.containers import take_rows
from polytask._data.encoding import MANY_LEVELS
from polytask._estimators.protocol import final_estimator, prefix
from polytask._parameters import listed
from polytask.cli._messages import tell
from polytask.cli._options import FAMILIES, MODEL_NAMES, PENALTIES, RENAMED, assignments, flag_for
from polytask.cli._training import Training, count_levels

Settings = dict[str, str]  # As typed.

# Rows times features times the smaller of the two, up to which a hierarchical model's five folds
# and final fit take at most a quarter of an hour. The library's own limit is for one fit.
QUICK_WORK = {"regression": 3e10, "classification": 8e9}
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
    for key in settings.keys() & {*RENAMED, "curves", "interactions"}:
        raise InputError(f"--set {key}: use {flag_for(key)}.")
    return settings


def with_default_model(
    work: Callable[[str, str], Any], training: Training, settings: Settings
) -> Any:
    """`work(name, reason)`, and again with a convex model if the data are too large."""
    views, own = training.data.views, settings.keys() & {"varying", "covariance", "noise"}
    asked = [*_terms_asked_for(training), *(f"--set {key}" for key in sorted(own))]
    asked += ["counts"] * (settings.get("loss") == "poisson")
    asked += ["further groupings"] * bool(training.data.layout.groupings)
    if asked:
        return work("hierarchical", f"it is the model for {asked[0]}")
    if not (training.has_sites or views or training.n_outputs > 1):
        return work("elastic_net", "there is one task")
    convex = "agile" if views else "graph" if training.has_sites else "caso"
    if training.on_cluster and (training.classify or not training.has_sites):
        return work(convex, "the rows stay on a cluster")
    if not training.has_sites:
        reason = "the features come in views" if views else "the tasks share their rows"
        return work("view_ridge", reason)
    if training.on_cluster or training.roles.covariates or _is_quick(training):
        with suppress(polytask.TooLargeError):
            return work("hierarchical", "each task has rows of its own")
    return work(convex, "the data are too large for hierarchical")


def _is_quick(training: Training) -> bool:
    rows = int(pd.DataFrame(training.data.y).count().max())
    levels = [n - 1 for n in count_levels(training.data).values() if n <= MANY_LEVELS]
    features = len(training.data.feature_names) + sum(levels)
    most = QUICK_WORK["classification" if training.classify else "regression"]
    return training.n_outputs * rows * features * min(rows, features) <= most


def _terms_asked_for(training: Training) -> list[str]:
    return [f"--{n}" for n in ("curves", "interactions", "exposure") if getattr(training.roles, n)]


def rivals(name: str, training: Training) -> list[str]:
    """The models that a comparison sets beside this one. AGILE wins where few features matter."""
    return ["agile"] if name == "view_ridge" and training.data.views else []


def new_models(names: list[str], training: Training, settings: Settings) -> dict[str, Any]:
    """Each setting goes to the models that have it; at least one must."""
    estimators = {name: _new_estimator(name, training) for name in names}
    known = {key for estimator in estimators.values() for key in _settable(estimator)}
    if training.roles.covariates and names and "covariates" not in known:
        raise InputError(f"--covariates: {' and '.join(names)} cannot leave features unshrunk.")
    if (flags := _terms_asked_for(training)) and names and "hierarchical" not in names:
        raise InputError(f"{flags[0]} needs the model hierarchical.")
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
    if not training.roles.tfidf:
        return estimators
    task, views = training.data.task_column, training.data.views
    steps = [("tfidf", preprocessing.ViewTfidf(views=views, task_column=task))]
    if count_levels(training.data):
        steps.insert(0, ("encode", preprocessing.TableEncoder(task_column=task, fill=False)))
    return {name: Pipeline([*steps, ("model", own)]) for name, own in estimators.items()}


def searched(model: Any, scoring: str | None) -> Any:
    """A model chooses its own strengths, unless the user names the metric to choose them by."""
    return model if scoring is None else polytask.MultiTaskSearchCV(model, scoring=scoring.lower())


def fitted(model: Any, training: Training, rows: Any = None) -> Any:
    data = training.data
    X, y, weights, groups = (
        take_rows(v, rows) for v in (data.X, data.y, training.weights, data.groups)
    )
    start = prefix(model)
    return model.fit(X, y, **{f"{start}sample_weight": weights, f"{start}groups": groups})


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
    if name == "hierarchical":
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
        "curves": _columns(roles.curves, "--curves", training) or None,
        "interactions": pairs or None,
    } | ({"exposure_column": roles.exposure, "loss": "poisson"} if roles.exposure else {})


def _settable(estimator: Any) -> dict[str, str]:
    """`set_params`' name for each name that `--set` takes. A penalty's need no prefix."""
    return {
        name.rpartition("__")[2]: name
        for name, value in estimator.get_params().items()
        if not hasattr(value, "get_params") and name not in (*RENAMED, "feature_names")
    }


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
