"""scikit-learn's handwritten digits, described in four ways."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from polytask._data.dataset import Dataset
from polytask._parameters import check_number
from polytask._typing import Array

_DIRECTIONS = ("right", "down_right", "down", "down_left", "left", "up_left", "up", "up_right")
_QUADRANTS = ("top_left", "top_right", "bottom_left", "bottom_right")


@dataclass(frozen=True, eq=False, kw_only=True)
class DigitsDataset(Dataset):
    """A `Dataset` that also knows the hidden labels.

    Attributes
    ----------
    y_true : series
        The digit of every row, hidden or not.
    """

    y_true: Any


def load_multiview_digits(*, unlabeled: float = 0.0, random_state: Any = 0) -> DigitsDataset:
    """1,797 images of 8 x 8 pixels (Alpaydin and Kaynak), as four views of 136 features in all.

    The views are "pixels" (64), "profiles" (16: the ink in each row and column), "edges" (32: how
    much the ink rises in each of eight directions, by quadrant) and "spectrum" (24: magnitudes of
    the lowest spatial frequencies).

    Parameters
    ----------
    unlabeled : float in [0, 1]
        The share of each digit's labels that is hidden as NaN. One of each always stays.
    random_state : int, RandomState or None
        Chooses the hidden labels.

    Returns
    -------
    DigitsDataset
        X is a pandas frame with names like "pixels__r3c4", and y a series named "digit".
    """
    from sklearn.datasets import load_digits  # Slow to import, and the generators do without.

    check_number("unlabeled", unlabeled, zero=True, at_most=1)
    random, digits = check_random_state(random_state), load_digits()
    images = digits.images / 16
    views = {
        "pixels": {f"r{r}c{c}": images[:, r, c] for r in range(8) for c in range(8)},
        "profiles": {f"row{r}": images[:, r].mean(axis=1) for r in range(8)}
        | {f"column{c}": images[:, :, c].mean(axis=1) for c in range(8)},
        "edges": _edges(images),
        "spectrum": _spectrum(images),
    }
    X = pd.DataFrame(
        {f"{view}__{name}": values for view in views for name, values in views[view].items()}
    )
    y_true = pd.Series(digits.target, name="digit")
    hidden = np.zeros(len(y_true), dtype=bool)
    for digit in range(10):
        rows = random.permutation(np.flatnonzero(digits.target == digit))
        hidden[rows[: min(round(unlabeled * len(rows)), len(rows) - 1)]] = True
    columns = {view: [f"{view}__{name}" for name in views[view]] for view in views}
    return DigitsDataset(X, y_true.mask(hidden), views=columns, y_true=y_true)


def _edges(images: Array) -> dict[str, Array]:
    down, right = np.gradient(images, axis=(1, 2))
    nearest = np.round(np.arctan2(down, right) / (np.pi / 4)).astype(int) % 8
    strength = np.hypot(down, right)
    features: dict[str, Array] = {}
    for k, direction in enumerate(_DIRECTIONS):
        sums = (strength * (nearest == k)).reshape(-1, 2, 4, 2, 4).sum(axis=(2, 4)).reshape(-1, 4)
        features |= {f"{direction}_in_{name}": sums[:, q] / 4 for q, name in enumerate(_QUADRANTS)}
    return features


def _spectrum(images: Array) -> dict[str, Array]:
    magnitudes = np.abs(np.fft.fft2(images, norm="ortho"))
    # Opposite frequencies of a real image have one magnitude, so half of the plane is enough.
    frequencies = [(u, v) for u in range(4) for v in range(-3, 4) if (u, v) > (0, 0)]
    return {f"f{u}_{v}": magnitudes[:, u, v] for u, v in frequencies}
