"""Real tables of many sites, and real studies, with their splits and their score."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, r2_score

# The share of each task's rows that is used for training.
REGRESSION = {
    "exam": 0.2,
    "hsb82": 0.3,
    "bdf": 0.5,
    "sleepstudy": 0.5,
    "radon": 0.5,
    "produc": 0.3,
    "ames": 0.3,
    "school": 0.2,
    "survey": 0.4,
    "parkinsons": 0.1,
}
CLASSIFICATION = {"contraception": 0.5, "verbagg": 0.5, "train": 0.6, "indo": 0.6}
SHARES = REGRESSION | CLASSIFICATION
STUDIES = {
    "insteval": 0.6,
    "scotssec": 0.4,
    "milk": 0.4,
    "dietox": 0.4,
    "remifentanil": 0.3,
    "hotel": 0.2,
    "airfare": 0.5,
    "inspections": 0.4,
    "autism": 0.6,
    "weather": 0.15,
    "churn": 0.4,
    "headache": 0.4,
    "stops": 0.3,
}
_CLASSES = {*CLASSIFICATION, "churn", "headache", "stops"}


@dataclass(frozen=True, eq=False)
class Split:
    """X has the column `task`, numbered from 0, and then the others. Classes are 0 and 1."""

    X: pd.DataFrame
    y: np.ndarray
    train: np.ndarray  # A mask of rows.
    classify: bool

    @property
    def training(self) -> tuple[pd.DataFrame, np.ndarray]:
        return self.X[self.train], self.y[self.train]

    @property
    def test(self) -> tuple[pd.DataFrame, np.ndarray]:
        return self.X[~self.train], self.y[~self.train]

    def score(self, predicted: np.ndarray) -> float:
        """Pooled R² or, from probabilities, the share of the log loss that is explained."""
        y = self.y[~self.train]
        if not self.classify:
            return float(r2_score(y, predicted))
        return float(1 - log_loss(y, predicted) / log_loss(y, np.full(len(y), y.mean())))


def read(folder: Path, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """With text and blanks as they are. The further groupings of a study are named `group_…`."""
    X = pd.read_csv(folder / ("studies" if name in STUDIES else "sites") / f"{name}.csv")
    target = X.pop("target")
    X["task"] = X["task"].factorize(sort=True)[0]
    return X, target.factorize(sort=True)[0] if name in _CLASSES else target.to_numpy(float)


def load(folder: Path, name: str, drop_first: bool = False) -> tuple[pd.DataFrame, np.ndarray]:
    """A text column becomes one 0/1 column a level."""
    X, y = read(folder, name)
    return as_numbers(X, drop_first), y


def as_numbers(X: pd.DataFrame, drop_first: bool = False) -> pd.DataFrame:
    ids = X.filter(regex="^task$|^group_")
    features = pd.get_dummies(X.drop(columns=ids.columns), prefix_sep="=", drop_first=drop_first)
    return ids.join(features.astype(float))


def split(folder: Path, name: str, seed: int, drop_first: bool = False, raw: bool = False) -> Split:
    X, y = read(folder, name) if raw else load(folder, name, drop_first)
    tasks = pd.Series(np.random.default_rng(seed).random(len(y))).groupby(X["task"])
    train = tasks.rank() <= np.ceil((SHARES | STUDIES)[name] * tasks.transform("size") - 1e-9)
    return Split(X, y, train.to_numpy(), name in _CLASSES)
