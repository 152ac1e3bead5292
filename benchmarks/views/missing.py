"""ViewRidge's accuracy and log loss where views are missing, left so or filled beforehand."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

from benchmarks.speed.timing import print_table
from benchmarks.views import protocol
from benchmarks.views.protocol import LOADERS, Split, without_views
from polytask import ViewRidgeClassifier
from polytask.preprocessing import ViewImputer


def half_lack_one(split: Split, rng: np.random.Generator) -> list[np.ndarray]:
    """For the training rows and the test rows, the view that each lacks, or −1."""
    return [
        np.where(rng.random(len(y)) < 0.5, rng.integers(len(split.views), size=len(y)), -1)
        for y in (split.y, split.y_test)
    ]


def last_at_test(split: Split, rng: np.random.Generator) -> list[np.ndarray]:
    return [np.full(len(split.y), -1), np.full(len(split.y_test), len(split.views) - 1)]


PATTERNS = {
    "half of all rows lack one view": half_lack_one,
    "every test row lacks the last view": last_at_test,
}


def scores(step: object, split: Split, absent: np.ndarray, absent_test: np.ndarray) -> list[float]:
    """The accuracy and the log loss, after this first step."""
    pipeline = make_pipeline(step, ViewRidgeClassifier(views=split.views))
    pipeline.fit(without_views(split.X, split.views, absent), split.y)
    found = pipeline.predict_proba(without_views(split.X_test, split.views, absent_test))
    right = pipeline.classes_[found.argmax(axis=1)] == split.y_test
    return [right.mean(), log_loss(split.y_test, found)]


def first_steps(views: list[int]) -> dict[str, object]:
    return {
        "ViewRidge itself": "passthrough",
        "ViewImputer": ViewImputer(views=views),
        "the mean": SimpleImputer(),
    }


def removed_views(folder: Path, seeds: list[int]) -> None:
    def measure(pattern: Callable, name: str) -> Iterator[list[list[float]]]:
        for seed, split in zip(seeds, protocol.splits(folder, name, seeds), strict=True):
            absent = pattern(split, np.random.default_rng(seed))
            yield [scores(step, split, *absent) for step in first_steps(split.views).values()]

    for title, pattern in PATTERNS.items():
        by_set = np.mean([list(measure(pattern, name)) for name in LOADERS], axis=1)
        rows = zip(first_steps([]), by_set.transpose(1, 2, 0), strict=True)
        print_table(
            [title, *LOADERS, "mean accuracy", "mean log loss"],
            ([step, *(f"{v:.3f}" for v in (*own[0], *own.mean(axis=1)))] for step, own in rows),
        )


def tumours(folder: Path) -> None:
    """The test set of breast-tcga has no proteins."""

    def read(part: str, name: str) -> pd.DataFrame:
        return pd.read_csv(folder / "multi-view/breast-tcga" / part / f"{name}.csv")

    X, X_test = (
        pd.concat([read(part, view).add_prefix(f"{view}__") for view in views], axis=1)
        for part, views in (("train", ["mrna", "mirna", "protein"]), ("test", ["mrna", "mirna"]))
    )
    y, y_test = (read(part, "subtype").iloc[:, -1] for part in ("train", "test"))
    model = ViewRidgeClassifier(views="prefix")
    cases = {
        "ViewRidge itself": ("passthrough", X.columns),
        "ViewImputer": (ViewImputer(views="prefix"), X.columns),
        "trained without proteins": ("passthrough", X_test.columns),
    }

    def accuracy(imputer: object, columns: pd.Index) -> str:
        pipeline = make_pipeline(imputer, model).fit(X[columns], y)
        return f"{pipeline.score(X_test.reindex(columns=columns), y_test):.3f}"

    print_table(["breast-tcga", *cases], [["accuracy", *(accuracy(*c) for c in cases.values())]])


if __name__ == "__main__":
    options = protocol.parser(__doc__).parse_args()
    removed_views(options.data, options.seeds)
    tumours(options.data)
