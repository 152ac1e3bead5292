"""coMVL, CSL-MVMT, ASO, MFM and IteM² on real data, with default arguments."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.io import loadmat
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import MultiLabelBinarizer, label_binarize

from polytask import (
    ASOClassifier,
    CoMVLClassifier,
    CSLMVMTClassifier,
    IteM2Classifier,
    MFMClassifier,
)

pytestmark = pytest.mark.usefixtures("reference_strengths")

MULTI_VIEW = [CoMVLClassifier, CSLMVMTClassifier, MFMClassifier, IteM2Classifier]


def held_out_auc(model, views, classes):
    """With 30% of the rows labelled and 30% unlabelled."""
    X = sparse.hstack(views, format="csr") if sparse.issparse(views[0]) else np.hstack(views)
    y = label_binarize(classes, classes=np.unique(classes)).astype(float)
    part = np.random.default_rng(0).permutation(len(y)) / len(y)
    train, hidden = part < 0.6, np.where(part[:, None] < 0.3, y, np.nan)
    model.set_params(views=[view.shape[1] for view in views]).fit(X[train], hidden[train])
    assert model.converged_
    return roc_auc_score(y[~train], model.decision_function(X[~train]))


@pytest.mark.parametrize("kind", MULTI_VIEW)
def test_fits_the_sparse_fox_text(kind, data_folder):
    data = loadmat(data_folder / "fox" / "fox_text.mat")
    views = [TfidfTransformer().fit_transform(view) for view in data["X"].ravel()]
    assert held_out_auc(kind(), views, data["y"].ravel()) > 0.95


@pytest.mark.parametrize("kind", MULTI_VIEW)
def test_fits_handwritten(kind, data_folder):
    data = loadmat(data_folder / "multi-view" / "Handwritten.mat")
    auc = held_out_auc(kind(standardize=True), list(data["X"].ravel()), data["y"].ravel())
    # IteM² converges here too, but dense measurements make a graph that says almost nothing.
    assert auc > (0.95 if kind is IteM2Classifier else 0.99)


@pytest.fixture(scope="module")
def science(data_folder):
    """The whole vocabulary, with the first pages and their commonest labels."""
    X, labels = load_svmlight_file(data_folder / "yahoo" / "science.svm.gz", multilabel=True)
    y = MultiLabelBinarizer().fit_transform(labels[:300])
    return TfidfTransformer().fit_transform(X[:300]), y[:, np.argsort(y.sum(axis=0))[-4:]]


@pytest.mark.parametrize("kind", [*MULTI_VIEW, ASOClassifier])
def test_no_array_of_features_by_features_on_science(kind, science):
    X, y = science
    tracemalloc.start()
    try:
        kind(tol=1e-2).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.shape[1] ** 2 / 10  # In bytes: an eightieth of such an array.
