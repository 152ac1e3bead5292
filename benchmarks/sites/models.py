"""The models compared. Each takes a split, and predicts its test rows' values or probabilities."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

import polytask
from benchmarks.sites import lme4
from benchmarks.sites.tables import Split, as_numbers
from polytask.penalties import Graph

# A fit with random slopes that takes longer counts as not finished.
LME4_SECONDS = 20
_BOOSTING = {
    "learning_rate": 0.05,
    "num_leaves": 8,
    "min_data_in_leaf": 5,
    "num_threads": 1,
    "verbose": -1,
}


def default(family: str, split: Split, **parameters: Any) -> np.ndarray:
    return _predict(_estimator(family, split, **parameters).fit(*split.training), split)


def for_study(split: Split, **parameters: Any) -> Any:
    """The fitted hierarchical model with a study's further groupings and, by default, curves."""
    groups = [name for name in split.X if name.startswith("group_")]
    model = _estimator(
        "Hierarchical", split, group_columns=groups, **{"curves": "all"} | parameters
    )
    return model.fit(*split.training)


def ensemble(split: Split) -> Any:
    groups = [name for name in split.X if name.startswith("group_")]
    return _estimator("Ensemble", split, group_columns=groups or None).fit(*split.training)


def mixed_model(split: Split, slopes: bool) -> np.ndarray | None:
    """With every feature as a fixed effect. A random slope needs one that varies within tasks."""
    X = _independent_columns(split)
    within = X[split.train].filter(regex="^(?!group_)").groupby("task").nunique().max() > 1
    result = lme4.fit(
        X,
        np.where(split.train, split.y, np.nan),
        varying=list(within.index[within]) if slopes else [],
        classify=split.classify,
        limit=LME4_SECONDS if slopes else 600,
    )
    return None if result is None else result[0]


def lightgbm(split: Split) -> np.ndarray:
    """With the task and the groupings as categories. Three folds choose rounds and smoothing."""
    import lightgbm as lgb

    split, n_ids = _with_numbered_ids(split)
    X, y = split.training
    common = _BOOSTING | {"objective": "binary" if split.classify else "regression"}
    common |= {"min_data_per_group": 1, "min_data_in_bin": 1}
    rows = lgb.Dataset(
        X.to_numpy(), y, categorical_feature=[*range(n_ids)], params=common, free_raw_data=False
    )
    tried = []
    for smoothing in (1, 10):  # A task with fewer rows than this is kept out of every split.
        settings, stop = common | {"cat_smooth": smoothing}, lgb.early_stopping(30, verbose=False)
        folds = KFold(3, shuffle=True, random_state=0).split(X)
        losses = next(iter(lgb.cv(settings, rows, 1000, folds=folds, callbacks=[stop]).values()))
        tried.append((losses[-1], len(losses), settings))
    _, n_trees, settings = min(tried, key=lambda trial: trial[0])
    return lgb.train(settings, rows, n_trees).predict(split.test[0].to_numpy())


def gpboost(split: Split) -> np.ndarray:
    """Trees over a random intercept for each grouping. A fifth of the rows choose the rounds."""
    import gpboost as gpb

    split, n_ids = _with_numbered_ids(split)
    ids, X = np.split(split.X.to_numpy(float), [n_ids], axis=1)
    likelihood = "bernoulli_logit" if split.classify else "gaussian"
    held_out = split.train & (np.random.RandomState(0).random(len(X)) < 0.2)

    def train(rows: np.ndarray, rounds: int, **options: Any) -> Any:
        effects = gpb.GPModel(group_data=ids[rows], likelihood=likelihood, num_parallel_threads=1)
        if options:
            effects.set_prediction_data(group_data_pred=ids[held_out])
        data = gpb.Dataset(X[rows], split.y[rows])
        # Its steps for a numeric target are gradients over the noise's variance, so a line search
        # keeps the rate free of y's units.
        settings = _BOOSTING | {"line_search_step_length": not split.classify}
        return gpb.train(settings, data, rounds, effects, verbose_eval=False, **options)

    checked = gpb.Dataset(X[held_out], split.y[held_out])
    trial = train(split.train & ~held_out, 1000, valid_sets=checked, early_stopping_rounds=30)
    model, test = train(split.train, trial.best_iteration), ~split.train
    return model.predict(X[test], group_data_pred=ids[test], pred_latent=False)["response_mean"]


def catboost(split: Split) -> np.ndarray:
    """With its defaults, and the task, the groupings and text as categories."""
    import catboost as cb

    text = [name for name in split.X if name == "task" or split.X[name].dtype.kind not in "if"]
    split = replace(split, X=split.X.fillna(dict.fromkeys(text[1:], "")))
    model = (cb.CatBoostClassifier if split.classify else cb.CatBoostRegressor)(
        cat_features=text, thread_count=1, verbose=False, allow_writing_files=False
    )
    return _predict(model.fit(*split.training), split)


MODELS: dict[str, Callable[[Split], np.ndarray | None]] = {
    "ensemble": lambda split: _predict(ensemble(split), split),
    "hierarchical": lambda split: default("Hierarchical", split),
    "plain-noise": lambda split: _predict(for_study(split, curves=None, noise="plain"), split),
    "groups": lambda split: _predict(for_study(split, curves=None), split),
    "groups-curves": lambda split: _predict(for_study(split), split),
    "lme4": lambda split: mixed_model(split, slopes=False),
    "lme4-slopes": lambda split: mixed_model(split, slopes=True),
    "lightgbm": lightgbm,
    "gpboost": gpboost,
    "catboost": catboost,
    "graph": lambda split: default("MultiTask", split, penalty=Graph()),
    "caso": lambda split: default("CASO", split),
}


def _estimator(family: str, split: Split, **parameters: Any) -> Any:
    kind = "Classifier" if split.classify else "Regressor"
    return getattr(polytask, family + kind)(task_column="task", **parameters)


def _predict(model: Any, split: Split) -> np.ndarray:
    X = split.test[0]
    return model.predict_proba(X)[:, 1] if split.classify else model.predict(X)


def _with_numbered_ids(split: Split) -> tuple[Split, int]:
    """All numbers, and how many columns at the front are the task and the groupings."""
    X = as_numbers(split.X)
    ids = X.filter(regex="^task$|^group_").apply(lambda column: column.factorize()[0])
    return replace(split, X=X.assign(**ids)), ids.shape[1]


def _independent_columns(split: Split) -> pd.DataFrame:
    """Standardised, as lme4 advises, and without the columns that earlier ones determine."""
    ids = split.X.filter(regex="^task$|^group_")
    features = as_numbers(split.X).drop(columns=ids.columns)
    known = features[split.train]
    scaled = ((features - known.mean()) / known.std()).loc[:, known.std() > 0]
    kept: list[str] = []
    for name in scaled:
        if np.linalg.matrix_rank(scaled.loc[split.train, [*kept, name]], tol=1e-6) > len(kept):
            kept.append(name)
    return scaled[kept].join(ids)
