"""Five multi-view sets, split into 100 labelled rows, 300 unlabelled ones and a test set."""

import argparse
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks import data
from polytask import AGILEClassifier, MultiTaskSearchCV

LOADERS = {
    "Handwritten": data.handwritten,
    "Wikipedia": data.wikipedia,
    "3Sources": data.three_sources,
    "BBC": data.bbc_frequent,
    "FOX": data.fox,
}
SEEDS = range(5)  # Of the splits that are reported. Try out ideas on others.

Matrix = np.ndarray | sparse.csr_array


@dataclass(frozen=True)
class Split:
    """Text has TF-IDF by view. Dense features are standardised on the training rows."""

    X: Matrix
    y: np.ndarray  # NaN in the unlabelled rows.
    X_test: Matrix
    y_test: np.ndarray
    views: list[int]  # Their widths.


def splits(folder: Path, name: str, seeds: Iterable[int] = SEEDS) -> Iterator[Split]:
    """The labelled rows are stratified by class. A small set gives a quarter to each part."""
    dataset = LOADERS[name](folder)
    X, y, views = dataset.X, dataset.y, dataset.views
    widths = [len(own) for own in views.values()] if isinstance(views, dict) else list(views)
    n_labeled, n_unlabeled = (100, 300) if len(y) > 500 else (len(y) // 4, len(y) // 4)
    for seed in seeds:
        labeled, rest = train_test_split(
            np.arange(len(y)), train_size=n_labeled, stratify=y, random_state=seed
        )
        train, test = np.concatenate([labeled, rest[:n_unlabeled]]), rest[n_unlabeled:]
        scaled = X if sparse.issparse(X) else StandardScaler().fit(X[train]).transform(X)
        known = np.where(np.arange(len(train)) < n_labeled, y[train], np.nan)
        yield Split(scaled[train], known, scaled[test], y[test], widths)


def tuned_agile(split: Split) -> MultiTaskSearchCV:
    """The default search, by accuracy on three folds."""
    return MultiTaskSearchCV(AGILEClassifier(views=split.views), scoring="accuracy", cv=3)


def without_views(X: Matrix, views: list[int], absent: np.ndarray) -> np.ndarray:
    """A dense copy in which row i lacks the view numbered absent[i], or none for −1."""
    X = X.toarray() if sparse.issparse(X) else X.copy()
    X[np.repeat(np.arange(len(views)), views) == absent[:, None]] = np.nan
    return X


def parser(description: str | None) -> argparse.ArgumentParser:
    """With the options that the benchmarks on real data share."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=data.DEFAULT_FOLDER, help="the real data")
    parser.add_argument("--seeds", type=int, nargs="+", default=list(SEEDS), help="one a split")
    return parser


def cpu_seconds(job: Callable[[], object], repeats: int = 1) -> float:
    """The median processor time on one thread."""
    seconds = []
    with threadpool_limits(1):
        for _ in range(repeats):
            start = time.process_time()
            job()
            seconds.append(time.process_time() - start)
    return float(np.median(seconds))
