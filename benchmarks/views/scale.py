"""ViewRidge's time and memory as sparse unlabelled rows grow, on generated text."""

import argparse
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from benchmarks.speed.timing import peak_megabytes, print_table, process_megabytes
from benchmarks.views.protocol import cpu_seconds
from polytask import ViewRidgeClassifier

WIDTH, WORDS, CLASSES, TEST_ROWS = 25_000, 50, 5, 2000  # Terms and words a row are by view.


def documents(n: int) -> tuple[sparse.csr_array, np.ndarray]:
    """Two views of Zipf-distributed words. A tenth come from the class's own order of the terms."""
    rng = np.random.default_rng(0)
    classes, odds = rng.integers(CLASSES, size=n), 1 / np.arange(10, WIDTH + 10)
    views = []
    for _ in range(2):
        orders = np.array([rng.permutation(WIDTH) for _ in range(CLASSES)])
        ranks = rng.choice(WIDTH, size=(n, WORDS), p=odds / odds.sum())
        terms = np.where(rng.random(ranks.shape) < 0.1, orders[classes[:, None], ranks], ranks)
        cells = np.repeat(np.arange(n), WORDS), terms.ravel()
        counts = sparse.csr_array((np.ones(terms.size), cells), shape=(n, WIDTH))
        views.append(TfidfTransformer().fit_transform(counts))
    return sparse.csr_array(sparse.hstack(views, format="csr")), classes


def measure(n_labeled: int, sizes: list[int]) -> Iterator[list[object]]:
    X, classes = documents(TEST_ROWS + n_labeled + max(sizes))
    model = ViewRidgeClassifier(views=[WIDTH, WIDTH])
    for n in sizes:
        rows = slice(TEST_ROWS, TEST_ROWS + n_labeled + n)
        y = np.where(np.arange(n_labeled + n) < n_labeled, classes[rows], np.nan)
        fit = partial(model.fit, X[rows], y)
        added, whole = peak_megabytes(fit), process_megabytes()
        seconds = cpu_seconds(fit)
        accuracy = model.score(X[:TEST_ROWS], classes[:TEST_ROWS])
        yield [f"{n:,}", seconds, 1e6 * seconds / (n_labeled + n), added, whole, accuracy]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labeled", type=int, default=100)
    parser.add_argument("--unlabeled", type=int, nargs="+", default=[10_000, 30_000, 100_000])
    options = parser.parse_args()
    header = ["unlabelled rows", "seconds", "µs a row", "MB added", "MB, whole process", "accuracy"]
    print_table(header, measure(options.labeled, options.unlabeled))
