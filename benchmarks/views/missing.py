"""ViewRidge's accuracy where views are missing, filled by `ViewImputer` or with the mean."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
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


def filled(imputer: object, split: Split, absent: np.ndarray, absent_test: np.ndarray) -> float:
    pipeline = make_pipeline(imputer, ViewRidgeClassifier(views=split.views))
    pipeline.fit(without_views(split.X, split.views, absent), split.y)
    return pipeline.score(without_views(split.X_test, split.views, absent_test), split.y_test)


def refitted(split: Split, absent_test: np.ndarray) -> float:
    """What filling can hope for: each test row has a model of its own views, from whole rows."""
    view_of, right = np.repeat(np.arange(len(split.views)), split.views), 0
    for absent in np.unique(absent_test):
        rows, columns = absent_test == absent, view_of != absent
        widths = [width for view, width in enumerate(split.views) if view != absent]
        model = ViewRidgeClassifier(views=widths).fit(split.X[:, columns], split.y)
        right += (model.predict(split.X_test[rows][:, columns]) == split.y_test[rows]).sum()
    return right / len(absent_test)


def accuracies(folder: Path, name: str, seeds: list[int]) -> Iterator[list[float]]:
    for seed, split in zip(seeds, protocol.splits(folder, name, seeds), strict=True):
        for pattern in PATTERNS.values():
            absent = pattern(split, np.random.default_rng(seed))
            imputers = SimpleImputer(), ViewImputer(views=split.views)
            yield [*(filled(own, split, *absent) for own in imputers), refitted(split, absent[1])]


def removed_views(folder: Path, seeds: list[int]) -> None:
    scores = np.array([list(accuracies(folder, name, seeds)) for name in LOADERS])
    for number, title in enumerate(PATTERNS):
        mean, imputed, apart = scores[:, number :: len(PATTERNS)].mean(axis=1).T
        rows = {"the mean": mean, "ViewImputer": imputed, "gain": imputed - mean}
        rows["a model for each set of views"] = apart
        print_table(
            [title, *LOADERS, "mean"],
            ([name, *(f"{v:.3f}" for v in (*own, own.mean()))] for name, own in rows.items()),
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
    model = ViewRidgeClassifier(views="prefix", standardize=True)
    cases = {
        "the mean": (SimpleImputer().set_output(transform="pandas"), X.columns),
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
