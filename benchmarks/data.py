"""The real data sets, each read from a folder laid out as docs/benchmark-data.md describes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.io
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from polytask import Dataset, io
from polytask.preprocessing import (
    drop_constant_features,
    drop_rare_tasks,
    drop_rare_terms,
    drop_rows_without_positive,
)

DEFAULT_FOLDER = Path("../shared/data")


def read(*paths: Path, **options: object) -> Dataset:
    """Any file that polytask reads, as arrays, with views and the task column by position."""
    data = io.read(paths, **options)
    X, views, task_column = data.X, data.views, data.task_column
    if not sparse.issparse(X):
        position = {name: j for j, name in enumerate(X.columns)}
        if isinstance(views, dict):
            views = {view: [position.get(c, c) for c in own] for view, own in views.items()}
        if task_column is not None and X[task_column].dtype.kind not in "iuf":
            X = X.assign(**{task_column: X[task_column].factorize()[0]})
        X, task_column = X.to_numpy(dtype=float), position.get(task_column)
    return Dataset(X, data.y.to_numpy(), views, task_column)


def yahoo(folder: Path, name: str) -> Dataset:
    """The cASO slides' filters, which give their Science set exactly, then TF-IDF."""
    data = drop_rare_tasks(read(folder / "yahoo" / f"{name}.svm.gz"), min_positives=100)
    return _tfidf(drop_rare_terms(drop_rows_without_positive(data), min_rows=5))


def science(folder: Path) -> Dataset:
    return yahoo(folder, "science")


def yahoo_reduced(folder: Path, name: str) -> Dataset:
    """Both parts, to be split anew, with the same filters of labels and rows."""
    path = folder / "yahoo-reduced" / f"{name}.mat"
    parts = [read(path, part=part) for part in ("train", "test")]
    X = sparse.vstack([sparse.csr_array(part.X) for part in parts], format="csr")
    data = Dataset(X, np.vstack([part.y for part in parts]))
    return drop_rows_without_positive(drop_rare_tasks(data, min_positives=100))


def handwritten(folder: Path) -> Dataset:
    return _multi_view(folder, "Handwritten")


def wikipedia(folder: Path) -> Dataset:
    return _multi_view(folder, "Wikipedia")


def emotions(folder: Path) -> Dataset:
    return _multi_view(folder, "emotions")


def yeast(folder: Path) -> Dataset:
    return _multi_view(folder, "yeast")


def nutrimouse(folder: Path) -> Dataset:
    paths = [folder / "multi-view/nutrimouse" / f"{name}.csv" for name in ("gene", "lipid", "diet")]
    return read(*paths, target="diet")


def breast_tcga(folder: Path) -> Dataset:
    """The training set, which has all three views, with the subtypes numbered."""
    names = ("mrna", "mirna", "protein", "subtype")
    paths = [folder / "multi-view/breast-tcga/train" / f"{name}.csv" for name in names]
    data = read(*paths, target="subtype")
    return replace(data, y=np.unique(data.y, return_inverse=True)[1])


def fox(folder: Path) -> Dataset:
    """With the AGILE supplement's filter: terms in at least 1% of the rows."""
    return frequent_terms(read(folder / "fox" / "fox_text.mat"))


def three_sources(folder: Path) -> Dataset:
    return frequent_terms(read(folder / "multi-view" / "3Sources.mat"))


def bbc(folder: Path) -> Dataset:
    """All 18,641 terms."""
    return _tfidf(read(folder / "multi-view" / "BBC4view_685.mat"))


def bbc_frequent(folder: Path) -> Dataset:
    return frequent_terms(read(folder / "multi-view" / "BBC4view_685.mat"))


def school(folder: Path) -> Dataset:
    return drop_constant_features(read(folder / "per-task" / "school.mat"))


def computer_survey(folder: Path) -> Dataset:
    """In the long layout, so that each person can have other computers held out."""
    file = scipy.io.loadmat(folder / "per-task" / "conjointAnalysisComputerBuyers.mat")
    design, ratings = file["designMarix"], file["likeBuy"]  # The file spells it so.
    person = np.repeat(np.arange(len(ratings)), len(design))
    X = np.column_stack([person, np.tile(design, (len(ratings), 1))]).astype(float)
    return drop_constant_features(Dataset(X, ratings.ravel().astype(float), task_column=0))


def frequent_terms(data: Dataset) -> Dataset:
    return _tfidf(drop_rare_terms(data, min_rows=int(np.ceil(data.X.shape[0] / 100))))


def _multi_view(folder: Path, name: str) -> Dataset:
    return drop_constant_features(read(folder / "multi-view" / f"{name}.mat"))


def _tfidf(data: Dataset) -> Dataset:
    """Each view on its own, with rows of unit length."""
    counts = sparse.csr_array(data.X)
    if data.views is None:
        return replace(data, X=sparse.csr_array(TfidfTransformer().fit_transform(counts)))
    views = data.views
    if not isinstance(views, dict):
        views = dict(enumerate(np.split(np.arange(sum(views)), np.cumsum(views)[:-1])))
    blocks = [TfidfTransformer().fit_transform(counts[:, own]) for own in views.values()]
    X = sparse.csr_array(sparse.hstack(blocks, format="csr"))
    return replace(data, X=X, views=[block.shape[1] for block in blocks])
