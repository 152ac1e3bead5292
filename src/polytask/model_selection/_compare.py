"""A fair comparison of models: the same splits for all, and tuning inside each."""

import json
import warnings
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from polytask._data.containers import column_names
from polytask._data.dataset import Dataset
from polytask._errors import InputError, InputWarning
from polytask._estimators.multitask import MultiTaskClassifier, MultiTaskRegressor
from polytask._estimators.protocol import final_estimator, is_ours, steps_of
from polytask._numerics.jobs import run_jobs
from polytask._parameters import check_count, check_flag, named
from polytask.metrics._formulas import choose_metric
from polytask.model_selection._baselines import BestView, baselines_for
from polytask.model_selection._comparison import (
    CONSTANT,
    INDEPENDENT,
    POOLED,
    TASK_MEANS,
    TREES,
    Comparison,
)
from polytask.model_selection._holdout import Holdout, small_tasks, with_labeled_tasks
from polytask.model_selection._progress import shown_progress
from polytask.model_selection._search import MultiTaskSearchCV
from polytask.model_selection._testing import fit_and_test
from polytask.model_selection._trees import trees_for

Key = tuple[Any, Any, int]  # Data set, model and repeat.
_RECORD_VERSION = 3  # Raise it when checkpoints no longer hold what a new run would give.


def compare(
    models: Mapping[str, Any],
    datasets: Mapping[str, Dataset],
    *,
    scoring: str | Sequence[str] | None = None,
    cv: int | Sequence[float] = 5,
    n_repeats: int = 5,
    baselines: bool = True,
    n_jobs: int | None = None,
    random_state: Any = 0,
    train_size: float = 0.8,
    holdout: str = "rows",
    checkpoint: str | PathLike[str] | None = None,
    verbose: int = 0,
) -> Comparison:
    """Tune, fit and test every model on the same random splits of every data set.

    Parameters
    ----------
    models : dict from name to estimator
        A polytask estimator, or a Pipeline that ends in one, chooses its strengths as in `fit`.
        A `MultiTaskSearchCV` keeps its own settings. Any other estimator is fitted as it is.
    datasets : dict from name to `Dataset`
        Their views and task column fill in those that a model leaves at None.
    scoring : str or list of str, optional
        Names from `polytask.metrics`; the first ranks the models. By default "auc" or "mse" or,
        for several targets, which may differ in units, "nmse" ("r2_pooled" in the long layout).
    cv : int or four shares, default=5
        The number of folds for tuning; or the shares of labelled, unlabelled, validation and test
        rows, such as (0.3, 0.3, 0.2, 0.2), to tune on validation rows that no model is fitted to.
        With any value but 5, or with an F1 first in `scoring`, a search tunes for that metric.
    n_repeats : int, default=5
        The number of splits.
    baselines : bool, default=True
        Add simple models, with the loss, settings and earlier steps of the first polytask model:
        "independent" for each task alone, "pooled" with the same coefficients for all tasks,
        "constant", and with views "best_view". The long layout also gets "ignore_task", and
        "task_means", which sees no feature. "trees" are LightGBM's boosted trees.
    n_jobs : int, optional
        Threads, or the workers of the active joblib backend. It changes no result.
    random_state : int, RandomState or None, default=0
        Draws the splits.
    train_size : float or int, default=0.8
        With folds, the share or the number of labelled rows to train on. The rest are tested.
    holdout : {"rows", "tasks"}, default="rows"
        "tasks" tests on tasks that are left out whole, in the long layout, and tunes in the same
        way. The shares are then shares of the tasks, and models get `unseen="mean"`.
    checkpoint : folder, optional
        Each finished fit is kept there, and not run again for the same model, data and split.
    verbose : int, default=0
        Above 0, show progress on standard error: a bar on a terminal, else a line every 10 s.
    """
    classify = _check_inputs(models, datasets)
    check_count("n_repeats", n_repeats)
    check_flag("baselines", baselines)
    scoring = scoring or default_scoring(classify, datasets.values())
    names: list[Any] = list(scoring) if isinstance(scoring, list | tuple) else [scoring]
    metrics = [choose_metric(name, classify) for name in names]
    seeds = check_random_state(random_state).randint(2**31, size=n_repeats)
    n_folds = cv if isinstance(cv, Integral) else 5
    # An empty grid leaves the choice to the model's own fit.
    grid: Any = None if cv != 5 or metrics[0].name.startswith("f1") else {}
    defaults = {"param_grid": grid, "cv": n_folds, "scoring": metrics[0].name}
    searches = {name: _tuned(model, defaults) for name, model in models.items()}
    kind = MultiTaskClassifier if classify else MultiTaskRegressor
    ours = [model for model in searches.values() if isinstance(model, MultiTaskSearchCV)]
    first = ours[0] if ours else MultiTaskSearchCV(kind(), **defaults)

    types = {name: family(clone(model)) for name, model in models.items()}
    jobs, files, meaningless, richer, small = {}, {}, set(), set(), set()
    for data_name, data in datasets.items():
        data = _with_plain_names(data)
        data = with_labeled_tasks(data, _task_column(data, first))
        splits = Holdout(data, _task_column(data, first), cv, train_size, holdout)
        drawn = [splits.draw(seed) for seed in seeds]
        entries = {name: _filled_in(model, data, holdout) for name, model in searches.items()}
        if holdout == "tasks":
            _require_new_tasks_scored(entries)
        if baselines:
            model = _filled_in(first, data, holdout)
            added = _baselines(model, splits, data.views, "ViewRidge" in types.values())
            entries |= {name: model for name, model in added.items() if name not in entries}
            unfit = set() if splits.n_tasks > 1 else {POOLED}
            unfit |= {INDEPENDENT, TASK_MEANS} if holdout == "tasks" else set()
            meaningless |= {(data_name, name) for name in unfit if name not in models}
        richer |= {name for name, model in entries.items() if further_terms(model)}
        small |= {(data_name, task) for task in small_tasks(splits.truth(classify))}
        fingerprint = joblib.hash(splits) if checkpoint is not None else None
        for repeat, roles in enumerate(drawn):
            for model_name, model in entries.items():
                key = data_name, model_name, repeat
                jobs[key] = splits, model, roles, metrics
                if checkpoint is not None:
                    identity = _RECORD_VERSION, fingerprint, _describe(model), roles, names
                    files[key] = Path(checkpoint, f"{joblib.hash(identity)}.json")
    records = _run(jobs, files, n_jobs, verbose)
    _warn(records, models, meaningless)
    sets: Any = {"meaningless": meaningless, "richer": richer, "small_tasks": small}
    facts = {name: frozenset(members) for name, members in sets.items()}
    return comparison_of(records, metrics[0].name, model_types=types, holdout=holdout, **facts)


def _baselines(
    first: MultiTaskSearchCV, data: Holdout, views: Any, has_view_ridge: bool
) -> dict[str, Any]:
    """They are tuned in the same way as the first model."""
    found, classify = {}, is_classifier(first)
    for name, model in baselines_for(
        first.estimator, data.X, data.y, views, has_view_ridge
    ).items():
        if isinstance(model, BestView):
            model.model = clone(first).set_params(estimator=model.model, param_grid=None)
        elif is_ours(final_estimator(model)):
            grid: Any = {} if first.param_grid == {} else None
            model = clone(first).set_params(estimator=model, param_grid=grid)
        found[name] = model
    has_classes = classify and len(set(data.targets.values[data.targets.known])) > 2
    if data.n_tasks == 1 and not has_classes and INDEPENDENT in found:
        found[POOLED] = found[INDEPENDENT]  # The very same model, which is then fitted once.
    found[TREES] = trees_for(first.estimator)
    found[CONSTANT] = found.pop(CONSTANT, DummyClassifier() if classify else DummyRegressor())
    return found


def default_scoring(classify: bool, datasets: Iterable[Dataset]) -> str:
    several = [data for data in datasets if np.shape(data.y)[1:] > (1,)]
    if classify or not several:
        return "auc" if classify else "mse"
    return "nmse" if any(data.task_column is None for data in several) else "r2_pooled"


def _check_inputs(models: Any, datasets: Any) -> bool:
    """Whether the models classify."""
    for name, given in (("models", models), ("datasets", datasets)):
        if not isinstance(given, Mapping) or not given:
            raise InputError(f"{name} must be a dict by name, with at least one entry.")
    for name, data in datasets.items():
        if not isinstance(data, Dataset):
            raise InputError(f"datasets[{name!r}] must be a polytask.Dataset(X, y).")
    kinds = {is_classifier(clone(model)) for model in models.values()}
    if len(kinds) > 1:
        raise InputError("The models must be all classifiers or all regressors.")
    return kinds.pop()


def _tuned(model: Any, defaults: dict[str, Any]) -> Any:
    if isinstance(model, MultiTaskSearchCV):
        return clone(model).set_params(scoring=model.scoring or defaults["scoring"], verbose=0)
    model = clone(model)
    return MultiTaskSearchCV(model, **defaults) if is_ours(final_estimator(model)) else model


def _with_plain_names(data: Dataset) -> Dataset:
    """Other libraries do not take a frame whose columns are pairs of a view and a name."""
    if not (isinstance(data.X, pd.DataFrame) and data.X.columns.nlevels == 2):
        return data
    names, views = column_names(data.X) or (), dict[Any, list[str]]()
    for (view, _), name in zip(data.X.columns, names, strict=True):
        if name != data.task_column:
            views.setdefault(view, []).append(name)
    return replace(data, X=data.X.set_axis(names, axis=1), views=data.views or views)


def _task_column(data: Dataset, first: MultiTaskSearchCV) -> str | int | None:
    """The data set's or else, where it can be found in X itself, the first model's."""
    own = final_estimator(first.estimator).task_column
    is_in_x = is_ours(first.estimator) or own in list(getattr(data.X, "columns", ()))
    return own if data.task_column is None and is_in_x else data.task_column


def _filled_in(model: Any, data: Dataset, holdout: str) -> Any:
    changes, layout = {}, {"views": data.views, "task_column": data.task_column}
    for name, value in model.get_params().items():
        own = name.rpartition("__")[2]
        if own in layout and value is None:
            changes[name] = layout[own]
        elif own == "unseen" and holdout == "tasks":
            changes[name] = "mean"
    return clone(model).set_params(**changes)


def _require_new_tasks_scored(models: Mapping[str, Any]) -> None:
    for name, model in models.items():
        is_search = isinstance(model, MultiTaskSearchCV)
        if is_search and not steps_of(final_estimator(model.estimator)).accepts_unseen():
            raise InputError(
                f"holdout='tasks' needs models that can score a new task, and {name!r} cannot. "
                "Use a hierarchical model, or one that takes unseen='mean'."
            )


def family(model: Any) -> str | None:
    """Such as "AGILE" or "Graph", and None for another library's model."""
    estimator = final_estimator(model)
    if isinstance(estimator, MultiTaskSearchCV):
        estimator = final_estimator(estimator.estimator)
    if not is_ours(estimator):
        return None
    if isinstance(estimator, MultiTaskClassifier | MultiTaskRegressor):
        return "L21" if estimator.penalty is None else type(estimator.penalty).__name__
    return type(estimator).__name__.removesuffix("Classifier").removesuffix("Regressor")


def further_terms(model: Any) -> set[str]:
    """The parameters in use that give a hierarchical model more than the features' effects."""
    given = ((name.rpartition("__")[2], value) for name, value in model.get_params().items())
    used = (n for n, v in given if v is not None and not (isinstance(v, Sized) and len(v) == 0))
    return {"group_columns", "curves", "interactions"}.intersection(used)


def _describe(model: Any) -> Any:
    """What decides a model's result. Equal models need not pickle alike, but these parts do."""
    parameters = model.get_params()
    return repr(type(model)), {
        name: joblib.hash(type(value) if hasattr(value, "get_params") else value)
        for name, value in parameters.items()
        if name.rpartition("__")[2] not in ("n_jobs", "verbose", "steps")
    }


def _run(
    jobs: dict[Key, Any], files: dict[Key, Path], n_jobs: int | None, verbose: int
) -> dict[Key, Any]:
    records = {key: json.loads(file.read_text()) for key, file in files.items() if file.exists()}
    for folder in {file.parent for file in files.values()}:
        folder.mkdir(parents=True, exist_ok=True)
    alike: dict[Any, list[Key]] = {}  # One model under two names is run once.
    for key in (key for key in jobs if key not in records):
        alike.setdefault((key[0], id(jobs[key][1]), key[2]), []).append(key)
    due = list(alike.values())

    def keep(i: int, record: Any) -> None:
        records.update(dict.fromkeys(due[i], record))
        progress.advance()
        if files:
            partial = files[due[i][0]].with_suffix(".partial")
            partial.write_text(json.dumps(record))
            partial.replace(files[due[i][0]])

    with shown_progress("Comparing", verbose) as progress:
        progress.planned = len(due)
        run_jobs(fit_and_test, [jobs[keys[0]] for keys in due], n_jobs, keep)
    return {key: records[key] for key in jobs}


def _warn(records: dict[Key, Any], models: Mapping[str, Any], meaningless: set[Any]) -> None:
    """Splits give the same notices in slightly different words, so one split speaks for a model."""
    notices = {key[:2]: r["notices"] for key, r in records.items() if r["notices"]}
    texts = [f"{key[0]}: {text}" for key in notices if key[1] in models for text in notices[key]]
    for text in dict.fromkeys(texts):
        warnings.warn(text, InputWarning, stacklevel=3)
    short = [key for key, r in records.items() if not r["converged"] and key[:2] not in meaningless]
    if short:
        who = named("model", dict.fromkeys(key[1] for key in short))
        message = f"Some fits of {who} stopped short of tol; see the result's `fits`."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


def comparison_of(records: dict[Key, Any], metric: str, **details: Any) -> Comparison:
    index = ["dataset", "model", "repeat"]
    facts = ["n_train", "n_test", "params", "converged", "seconds"]
    scores = [(*key, *item) for key, record in records.items() for item in record["scores"].items()]
    by_task = [
        (*key, tuple(task) if isinstance(task, list) else task, name, score)  # JSON has no pairs.
        for key, record in records.items()
        for name, values in record["task_scores"].items()
        for task, score in zip(record["tasks"], values, strict=True)
    ]
    by_part = [
        (*key, part, name, score)
        for key, record in records.items()
        for part, without in enumerate(record["jackknife"])
        for name, score in without.items()
    ]
    fits = [(*key, *(record[name] for name in facts)) for key, record in records.items()]
    return Comparison(
        pd.DataFrame(scores, columns=[*index, "metric", "score"]),
        pd.DataFrame(by_task, columns=[*index, "task", "metric", "score"]),
        pd.DataFrame(fits, columns=[*index, *facts]),
        metric,
        jackknife_scores=pd.DataFrame(by_part, columns=[*index, "part", "metric", "score"]),
        **details,
    )
