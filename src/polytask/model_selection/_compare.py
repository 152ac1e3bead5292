"""A fair comparison of models: the same splits for all, and tuning inside each."""

import json
import math
import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import joblib
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

import polytask
from polytask._dataset import Dataset
from polytask._estimators.base import TaskEstimator
from polytask._parameters import check_count, check_flag, check_number, listed
from polytask.metrics._formulas import choose_metric
from polytask.model_selection._comparison import Comparison
from polytask.model_selection._jobs import run_jobs
from polytask.model_selection._search import MultiTaskSearchCV
from polytask.model_selection._steps import last_step, with_last_step
from polytask.model_selection._study import Protocol, Study, try_model

Key = tuple[Any, Any, int]  # Data set, model and repeat.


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
    checkpoint: str | PathLike[str] | None = None,
    verbose: int = 0,
) -> Comparison:
    """Tune, fit and test every model on the same random splits of every data set.

    Parameters
    ----------
    models : dict from name to estimator
        A polytask estimator, or a Pipeline that ends in one, has its strengths left at None tuned.
        A `MultiTaskSearchCV` keeps its own settings. Any other estimator is fitted as it is.
    datasets : dict from name to `Dataset`
        Their views and task column fill in those that a model leaves at None.
    scoring : str or list of str, optional
        Names from `polytask.metrics`; by default "auc" or "mse". The first tunes and ranks.
    cv : int or four shares, default=5
        The number of folds for tuning; or the shares of labelled, unlabelled, validation and test
        rows, such as (0.3, 0.3, 0.2, 0.2), to tune on validation rows that no model is fitted to.
    n_repeats : int, default=5
        The number of splits.
    baselines : bool, default=True
        Add "independent" (`Ridge`) and "pooled" (`Graph(alpha=inf)`), with the loss, settings and
        earlier steps of the first polytask model.
    n_jobs : int, optional
        Threads, or the workers of the active joblib backend. It changes no result.
    random_state : int, RandomState or None, default=0
    train_size : float or int, default=0.8
        With folds, the share or the number of labelled rows to train on. The rest are tested.
    checkpoint : folder, optional
        Each finished trial is kept there, and not run again for the same model, data and split.
    verbose : int, default=0
        Above 0, show a progress bar on standard error.
    """
    classify = _check_inputs(models, datasets)
    check_count("n_repeats", n_repeats)
    check_flag("baselines", baselines)
    names = list(scoring) if isinstance(scoring, list | tuple) and scoring else [scoring]
    metrics = [choose_metric(name, classify) for name in names]  # type: ignore[arg-type]
    protocol = _protocol(cv, train_size)
    seeds = check_random_state(random_state).randint(2**31, size=n_repeats)
    defaults = {"cv": 5 if protocol.shares else cv, "scoring": metrics[0].name}
    searches = {name: _tuned(model, defaults) for name, model in models.items()}
    if baselines:
        added = _baselines(list(searches.values()), classify, defaults)
        searches |= {name: model for name, model in added.items() if name not in searches}

    jobs, files = {}, {}
    for data_name, data in datasets.items():
        study = Study(data)
        fingerprint = joblib.hash(study) if checkpoint is not None else None
        for repeat, use in enumerate(study.draw(protocol, seeds)):
            for model_name, model in searches.items():
                key = data_name, model_name, repeat
                jobs[key] = study, _filled_in(model, data), use, metrics
                if checkpoint is not None:
                    identity = joblib.hash((fingerprint, _describe(jobs[key][1]), use, names))
                    files[key] = Path(checkpoint, f"{identity}.json")
    records = _run(jobs, files, n_jobs, verbose)
    _warn(records)
    return _tabulate(records, metrics[0].name)


def _check_inputs(models: Any, datasets: Any) -> bool:
    """Whether the models classify."""
    for name, given in (("models", models), ("datasets", datasets)):
        if not isinstance(given, Mapping) or not given:
            raise ValueError(f"{name} must be a dict by name, with at least one entry.")
    for name, data in datasets.items():
        if not isinstance(data, Dataset):
            raise ValueError(f"datasets[{name!r}] must be a polytask.Dataset(X, y).")
    kinds = {is_classifier(clone(model)) for model in models.values()}
    if len(kinds) > 1:
        raise ValueError("The models must be all classifiers or all regressors.")
    return kinds.pop()


def _protocol(cv: Any, train_size: Any) -> Protocol:
    check_number(
        "train_size", train_size, at_most=math.inf if isinstance(train_size, Integral) else 0.999
    )
    if isinstance(cv, Integral):
        return Protocol(None, train_size)
    if not isinstance(cv, list | tuple) or len(cv) != 4:
        raise ValueError(
            "cv must be a number of folds, or the shares of labelled, unlabelled, validation and "
            f"test rows, such as (0.3, 0.3, 0.2, 0.2); got {cv!r}."
        )
    for name, share in zip(("labelled", "unlabelled", "validation", "test"), cv, strict=True):
        check_number(f"The {name} share in cv", share, zero=name == "unlabelled")
    if not math.isclose(sum(cv), 1):
        raise ValueError(f"The shares in cv must sum to 1; got {cv!r}.")
    return Protocol(tuple(cv), train_size)


def _tuned(model: Any, defaults: dict[str, Any]) -> Any:
    if isinstance(model, MultiTaskSearchCV):
        return clone(model).set_params(scoring=model.scoring or defaults["scoring"], verbose=0)
    ours = isinstance(last_step(model), TaskEstimator)
    return MultiTaskSearchCV(clone(model), **defaults) if ours else clone(model)


def _baselines(models: list[Any], classify: bool, defaults: dict[str, Any]) -> dict[str, Any]:
    from polytask.penalties import Graph, Ridge

    kind = polytask.MultiTaskClassifier if classify else polytask.MultiTaskRegressor
    first = next((model for model in models if isinstance(model, MultiTaskSearchCV)), None)
    if first is None:
        first = MultiTaskSearchCV(kind(standardize=True), **defaults)
    own = last_step(first.estimator).get_params(deep=False)
    shared = ("task_column", "fit_intercept", "standardize", "tol", "class_weight", "pos_label")
    settings = {name: own[name] for name in shared if name in own}
    return {
        name: clone(first).set_params(
            estimator=with_last_step(
                first.estimator, kind(penalty=penalty, loss=own.get("loss", "squared"), **settings)
            ),
            param_grid=None,
        )
        for name, penalty in (("independent", Ridge()), ("pooled", Graph(alpha=math.inf)))
    }


def _filled_in(model: Any, data: Dataset) -> Any:
    layout = {"views": data.views, "task_column": data.task_column}
    unset = {
        name: layout[own]
        for name, value in model.get_params().items()
        if (own := name.rpartition("__")[2]) in layout and value is None
    }
    return clone(model).set_params(**unset)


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
    due = [key for key in jobs if key not in records]
    title = "Comparing" if verbose else None
    for i, record in run_jobs(try_model, [jobs[key] for key in due], n_jobs, title):
        records[due[i]] = record
        if files:
            partial = files[due[i]].with_suffix(".partial")
            partial.write_text(json.dumps(record))
            partial.replace(files[due[i]])
    return {key: records[key] for key in jobs}


def _warn(records: dict[Key, Any]) -> None:
    by_data = {key[0]: notice for key, record in records.items() for notice in record["notices"]}
    for name, notice in by_data.items():
        warnings.warn(f"{name}: {notice}", UserWarning, stacklevel=3)
    short = dict.fromkeys(key[1] for key, record in records.items() if not record["converged"])
    if short:
        message = f"Some fits of {listed(short)} stopped short of tol; see the result's `fits`."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


def _tabulate(records: dict[Key, Any], metric: str) -> Comparison:
    import pandas as pd  # Slow to import, and a search does not need it.

    index = ["dataset", "model", "repeat"]
    facts = ["n_train", "n_test", "params", "converged", "seconds"]
    scores = [(*key, *item) for key, record in records.items() for item in record["scores"].items()]
    by_task = [
        (*key, task, name, score)
        for key, record in records.items()
        for name, values in record["task_scores"].items()
        for task, score in zip(record["tasks"], values, strict=True)
    ]
    fits = [(*key, *(record[name] for name in facts)) for key, record in records.items()]
    return Comparison(
        pd.DataFrame(scores, columns=[*index, "metric", "score"]),
        pd.DataFrame(by_task, columns=[*index, "task", "metric", "score"]),
        pd.DataFrame(fits, columns=[*index, *facts]),
        metric,
    )
