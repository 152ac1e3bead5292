"""The synthetic data of Sun, Nguyen and Mamitsuka (IJCAI 2019)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from polytask._errors import InputError
from polytask._parameters import check_choice, check_count, check_number
from polytask._typing import Array
from polytask.datasets._generated import KINDS, GeneratedDataset, long_layout, observe

_FEATURE_SPREAD, _WEIGHT_SPREAD = 5.0, 4.0


@dataclass(frozen=True, eq=False, kw_only=True)
class MultiviewDataset(GeneratedDataset):
    """A `Dataset` in the long layout, with held-out rows and the model that made it.

    Attributes
    ----------
    X_test, y_test : arrays
        Held-out rows, all labelled.
    coef, intercept : arrays of shape (T, d) and (T,)
        The true model, in the units of X.
    shared_coef, outlier_coef : arrays of shape (T, d)
        `W.T / V` and `H.T / V`. They sum to `coef`.
    outliers, noisy_views : boolean arrays of shape (T, V)
        The non-zero blocks of H, and the views that are pure noise for a task.
    """

    shared_coef: Array
    outlier_coef: Array
    outliers: Array
    noisy_views: Array


def make_multiview_multitask(
    *,
    kind: str = "regression",
    pattern: str = "designed",
    n_labeled: int = 150,
    n_unlabeled: int = 150,
    n_test: int = 100,
    n_tasks: int = 12,
    view_widths: Sequence[int] = (25, 35, 45, 55, 65, 75),
    n_relevant: Sequence[int] | None = None,
    outlier_probability: float = 0.1,
    noisy_probability: float = 0.1,
    noise: float = 1.0,
    random_state: Any = 0,
) -> MultiviewDataset:
    """Tasks whose views agree on shared features, but for a few outlying or noisy views.

    Parameters
    ----------
    kind : {"regression", "classification"}
        Classes are the signs, -1 and +1, of the regression targets.
    pattern : {"designed", "random"}
        Designed: the v-th pair of tasks has the v-th view as an outlier and the v-th from the end
        as noise, starting again when the views run out. Random: by the two probabilities.
    n_labeled, n_unlabeled, n_test : int
        Rows a task. Unlabelled rows have NaN in `y`.
    n_tasks : int
        The number of tasks.
    view_widths : sequence of int
        The number of features in each view.
    n_relevant : sequence of int, optional
        How many of each view's first features carry shared signal. By default 0.3 of its width,
        rounded up.
    outlier_probability, noisy_probability : float
        For each task and view, in the random pattern.
    noise : float
        The standard deviation of the noise in the targets.
    random_state : int, RandomState or None
        Draws all the data. The same number gives the same data.

    Returns
    -------
    MultiviewDataset
        Column 0 of X is the task id. The features are standardised over the rows of X.
    """
    check_choice("kind", kind, KINDS)
    check_choice("pattern", pattern, ("designed", "random"))
    check_count("n_labeled", n_labeled)
    check_count("n_unlabeled", n_unlabeled, least=0)
    check_count("n_test", n_test, least=0)
    check_count("n_tasks", n_tasks)
    check_number("outlier_probability", outlier_probability, zero=True, at_most=1)
    check_number("noisy_probability", noisy_probability, zero=True, at_most=1)
    check_number("noise", noise, zero=True)
    widths, relevant = _view_sizes(view_widths, n_relevant)
    random = check_random_state(random_state)
    n_views, n_train = len(widths), n_labeled + n_unlabeled

    if pattern == "designed":
        outliers = (np.arange(n_tasks)[:, None] // 2) % n_views == np.arange(n_views)
        noisy_views = outliers[:, ::-1] & ~outliers  # A middle view cannot be both.
    else:
        outliers = random.uniform(size=(n_tasks, n_views)) < outlier_probability
        noisy_views = random.uniform(size=(n_tasks, n_views)) < noisy_probability
    features, shared = _agreeing_views(widths, relevant, noisy_views, n_train + n_test, random)
    planted = random.normal(0.0, _WEIGHT_SPREAD, shared.shape)
    shared, outlier = shared / n_views, planted * np.repeat(outliers, widths, axis=1) / n_views
    coef = shared + outlier
    y = observe(np.einsum("tnd,td->tn", features, coef), kind, noise, random)
    y[:, n_labeled:n_train] = np.nan

    mean, spread = features[:, :n_train].mean(axis=(0, 1)), features[:, :n_train].std(axis=(0, 1))
    spread[spread == 0] = 1.0
    features -= mean
    features /= spread
    X_test, y_test = long_layout(features[:, n_train:], y[:, n_train:])
    return MultiviewDataset(
        *long_layout(features[:, :n_train], y[:, :n_train]),
        views=widths,
        task_column=0,
        X_test=X_test,
        y_test=y_test,
        coef=coef * spread,
        intercept=coef @ mean,
        shared_coef=shared * spread,
        outlier_coef=outlier * spread,
        outliers=outliers,
        noisy_views=noisy_views,
    )


def _view_sizes(view_widths: Any, n_relevant: Any) -> tuple[list[int], list[int]]:
    if np.ndim(view_widths) != 1 or len(view_widths) == 0:
        raise InputError(f"view_widths must list the width of each view; got {view_widths!r}.")
    for width in view_widths:
        check_count("Each of view_widths", width)
    widths = [int(width) for width in view_widths]
    if n_relevant is None:
        return widths, [(3 * width + 9) // 10 for width in widths]
    if np.shape(n_relevant) != (len(widths),):
        raise InputError(f"n_relevant needs one number for each of the {len(widths)} views.")
    for count, width in zip(n_relevant, widths, strict=True):
        check_count("Each of n_relevant", count)
        if count > width:
            raise InputError(f"n_relevant asks for {count} features of a view that has {width}.")
    return widths, [int(count) for count in n_relevant]


def _agreeing_views(
    widths: list[int], relevant: list[int], noisy_views: Array, n_rows: int, random: Any
) -> tuple[Array, Array]:
    """T x n x d features and W.T. Each view rotates the same latent rows and weights."""
    n_tasks, n_latent = len(noisy_views), min(relevant)
    latent_rows = random.normal(0.0, _FEATURE_SPREAD, (n_tasks, n_rows, n_latent))
    latent_weights = random.normal(0.0, _WEIGHT_SPREAD, (n_tasks, n_latent))
    features = random.normal(0.0, _FEATURE_SPREAD, (n_tasks, n_rows, sum(widths)))
    weights = np.zeros((n_tasks, sum(widths)))
    starts = np.cumsum([0, *widths[:-1]])
    for start, count, clean in zip(starts, relevant, ~noisy_views.T, strict=True):
        rotation = np.eye(n_latent)
        if start > 0 or count > n_latent:
            rotation = np.linalg.qr(random.normal(size=(count, n_latent)))[0]
        features[clean, :, start : start + count] = latent_rows[clean] @ rotation.T
        weights[clean, start : start + count] = latent_weights[clean] @ rotation.T
    return features, weights
