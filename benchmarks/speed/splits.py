"""The rows on which multi-view fits are timed."""

from dataclasses import replace

import numpy as np

from polytask import Dataset


def semi_supervised(data: Dataset) -> Dataset:
    """Training rows as in AGILE's paper: 30% labelled and 30% unlabelled."""
    size = int(0.3 * len(data.y))
    rows = np.random.default_rng(0).permutation(len(data.y))[: 2 * size]
    y = data.y[rows].astype(float)
    y[size:] = np.nan
    return replace(data, X=data.X[rows], y=y)
