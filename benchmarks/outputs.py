"""Models with no settings but `views`, on ten tables of many outputs in their raw units."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

import polytask
from benchmarks.data import DEFAULT_FOLDER
from benchmarks.speed.timing import print_table

# The kind of outputs and the number of training rows.
TABLES = {
    "birds": ("labels", 200),
    "flags": ("labels", 100),
    "scene": ("labels", 150),
    "oes97": ("targets", 120),
    "wq": ("targets", 200),
    "enb": ("targets", 120),
    "atp7d": ("targets", 120),
    "handwritten": ("classes", 100),
    "prokaryotic": ("classes", 80),
    "proteinfold": ("classes", 200),
}
HIDDEN, FEWEST_POSITIVES = 0.3, 4


@dataclass(frozen=True)
class Split:
    kind: str
    X: pd.DataFrame
    y: np.ndarray  # Classes, or a column for each label or target with NaN where it is hidden.
    X_test: pd.DataFrame
    y_test: np.ndarray

    @property
    def columns(self) -> np.ndarray:
        """y, with a column for each class."""
        return 1.0 * (self.y[:, None] == np.unique(self.y)) if self.kind == "classes" else self.y

    def score(self, scores: np.ndarray) -> float:
        """Accuracy, macro AUC or mean R², of scores that are laid out as `columns`."""
        if self.kind == "classes":
            return float(np.mean(np.unique(self.y)[scores.argmax(axis=1)] == self.y_test))
        return (roc_auc_score if self.kind == "labels" else r2_score)(self.y_test, scores)


def split(folder: Path, name: str, seed: int) -> Split:
    kind, n_rows = TABLES[name]
    table = pd.read_csv(folder / "outputs" / f"{name}.csv.gz")
    X, y = table.filter(like="__"), table.filter(regex="^target").to_numpy()
    y, strata = (y[:, 0], y[:, 0]) if kind == "classes" else (y.astype(float), None)
    X, X_test, y, y_test = train_test_split(
        X, y, train_size=n_rows, stratify=strata, random_state=seed
    )
    if kind != "classes":
        y = np.where(np.random.default_rng(seed).random(y.shape) < HIDDEN, np.nan, y)
    if kind == "labels":
        kept = ((y == 1).sum(axis=0) >= FEWEST_POSITIVES) & y_test.any(axis=0)
        y, y_test = y[:, kept], y_test[:, kept]
    return Split(kind, X, y, X_test, y_test)


def mean(data: Split) -> np.ndarray:
    return np.tile(np.nanmean(data.columns, axis=0), (len(data.X_test), 1))


def ridge(data: Split) -> np.ndarray:
    """A standardised RidgeCV for each output."""
    scaler = StandardScaler().fit(data.X)
    X, X_test = scaler.transform(data.X), scaler.transform(data.X_test)
    model, known = RidgeCV(alphas=np.logspace(-2, 5, 22)), ~np.isnan(data.columns)
    outputs = zip(data.columns.T, known.T, strict=True)
    return np.column_stack([model.fit(X[rows], y[rows]).predict(X_test) for y, rows in outputs])


def by_output(classifier: Any, regressor: Any, data: Split) -> np.ndarray:
    """One model for classes, and else one for each output, on the rows where it is known."""
    scaler = StandardScaler().fit(data.X)
    X, X_test = scaler.transform(data.X), scaler.transform(data.X_test)
    if data.kind == "classes":
        return 1.0 * (classifier.fit(X, data.y).predict(X_test)[:, None] == np.unique(data.y))

    def scores(y: np.ndarray) -> np.ndarray:
        X_known, y = X[~np.isnan(y)], y[~np.isnan(y)]
        if data.kind == "targets":
            return regressor.fit(X_known, y).predict(X_test)
        if hasattr(classifier.fit(X_known, y), "decision_function"):
            return classifier.decision_function(X_test)
        return classifier.predict_proba(X_test)[:, 1]

    return np.column_stack([scores(y) for y in data.y.T])


def extra_trees(n_trees: int) -> Callable[[Split], np.ndarray]:
    kinds = ExtraTreesClassifier, ExtraTreesRegressor
    return partial(by_output, *(kind(n_trees, random_state=0) for kind in kinds))


def svm(data: Split) -> np.ndarray:
    """With the RBF kernel on standardised features and targets. Three folds choose C."""
    folds, grid = KFold(3, shuffle=True, random_state=0), {"C": [1, 10, 100]}
    regressor = TransformedTargetRegressor(
        GridSearchCV(SVR(), grid, cv=folds), transformer=StandardScaler()
    )
    return by_output(GridSearchCV(SVC(), grid, cv=folds), regressor, data)


def fitted(family: str, data: Split) -> Any:
    model = getattr(polytask, family + ("Regressor" if data.kind == "targets" else "Classifier"))()
    if "views" in model.get_params():
        model.set_params(views="prefix")
    return model.fit(data.X, data.y)


def ours(family: str, data: Split) -> np.ndarray:
    model = fitted(family, data)
    return (model.predict if data.kind == "targets" else model.decision_function)(data.X_test)


MODELS: dict[str, Callable[[Split], np.ndarray]] = {
    "mean": mean,
    "ridge": ridge,
    "svm": svm,
    "extra_trees_100": extra_trees(100),
    "extra_trees": extra_trees(300),
    "ensemble": partial(ours, "Ensemble"),
    "view_ridge": partial(ours, "ViewRidge"),
    "agile": partial(ours, "AGILE"),
    "caso": partial(ours, "CASO"),
    "l21": partial(ours, "MultiTask"),
}


def main(options: argparse.Namespace) -> None:
    def scores(name: str) -> np.ndarray:
        splits = [split(options.data, name, seed) for seed in options.seeds]
        return np.mean([[s.score(MODELS[m](s)) for m in options.models] for s in splits], axis=0)

    table = {name: scores(name) for name in options.tables}
    table["mean"] = np.mean(list(table.values()), axis=0)
    rows = ([name, *(f"{value:.3f}" for value in own)] for name, own in table.items())
    print_table(["table", *options.models], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="the real data")
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    parser.add_argument("--tables", nargs="+", choices=list(TABLES), default=list(TABLES))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="one a split")
    main(parser.parse_args())
