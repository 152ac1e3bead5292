"""The held-out log loss of calibrated AGILE beside that of tuned logistic regression.

python -m benchmarks.calibration [--splits 3] [--data FOLDER]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import data
from benchmarks.sites import tables
from benchmarks.speed.timing import print_table
from polytask import AGILEClassifier


def log_losses(agile: Any, X: Any, plain_X: Any, y: Any, train: Any, test: Any) -> Iterator[float]:
    """Of AGILE, and of logistic regression on `plain_X`."""
    logistic = GridSearchCV(
        make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000)),
        {"logisticregression__C": np.logspace(-3, 3, 7)},
        scoring="neg_log_loss",
    )
    for model, features in ((agile, X), (logistic, plain_X)):
        model.fit(features[train], y[train])
        yield log_loss(y[test], model.predict_proba(features[test]))


def handwritten(folder: Path, n_rows: int, seed: int) -> list[float]:
    digits = data.handwritten(folder)
    agile, rows = AGILEClassifier(views=digits.views), np.arange(len(digits.y))
    split = train_test_split(rows, train_size=n_rows, stratify=digits.y, random_state=seed)
    return list(log_losses(agile, digits.X, digits.X, digits.y, *split))


def contraception(folder: Path, seed: int) -> list[float]:
    """The logistic regression gets an indicator column for each district."""
    split = tables.split(folder, "contraception", seed)
    plain = pd.get_dummies(split.X, columns=["task"]).to_numpy(float)
    agile = AGILEClassifier(task_column=0)
    return list(log_losses(agile, split.X.to_numpy(), plain, split.y, split.train, ~split.train))


def run(folder: Path, n_splits: int) -> None:
    cases = {
        "Handwritten, 100 rows": lambda seed: handwritten(folder, 100, seed),
        "Handwritten, 600 rows": lambda seed: handwritten(folder, 600, seed),
        "contraception": lambda seed: contraception(folder, seed),
    }
    print_table(
        ["log loss", "AGILE", "logistic regression"],
        (
            [name, *np.mean([case(seed) for seed in range(n_splits)], axis=0)]
            for name, case in cases.items()
        ),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--splits", type=int, default=3, help="random splits")
    parser.add_argument("--data", type=Path, default=data.DEFAULT_FOLDER, help="the real data")
    options = parser.parse_args()
    run(options.data, options.splits)
