"""New buyers in the survey, known from 0 to 8 ratings: python -m benchmarks.sites.update"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score

from benchmarks.data import DEFAULT_FOLDER
from benchmarks.sites import tables
from benchmarks.speed.timing import print_table
from polytask import HierarchicalRegressor

RATINGS = (1, 2, 3, 5, 8)


def scores(folder: Path, seed: int) -> dict[str, float]:
    """A third of the buyers are new. Every model is scored on the same 12 ratings of each."""
    X, y = tables.load(folder, "survey")
    rng, features = np.random.default_rng(seed), X.drop(columns="task")
    is_new = rng.permutation(X["task"].max() + 1)[X["task"]] % 3 == 0
    turn = pd.Series(rng.random(len(y))).groupby(X["task"]).rank().to_numpy()
    test = is_new & (turn > max(RATINGS))
    ridge = RidgeCV(np.logspace(-2, 4, 13)).fit(features[~is_new], y[~is_new])
    model = HierarchicalRegressor(task_column="task").fit(X[~is_new], y[~is_new])
    predicted = {"ridge": ridge.predict(features[test]), "no rating": model.predict(X[test])}
    for count in RATINGS:
        given = is_new & (turn <= count)
        predicted[str(count)] = model.update(X[given], y[given]).predict(X[test])
    return {name: r2_score(y[test], values) for name, values in predicted.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="it holds sites/")
    parser.add_argument("--splits", type=int, default=5)
    options = parser.parse_args()
    means = pd.DataFrame([scores(options.data, seed) for seed in range(options.splits)]).mean()
    print_table(["", *means.index], [["R²", *means]])


if __name__ == "__main__":
    main()
