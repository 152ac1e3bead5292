"""Tasks whose coefficients lie near one subspace."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from polytask._errors import InputError
from polytask._parameters import check_choice, check_count, check_number
from polytask._typing import Array
from polytask.datasets._generated import KINDS, GeneratedDataset, long_layout, observe


@dataclass(frozen=True, eq=False, kw_only=True)
class SubspaceDataset(GeneratedDataset):
    """A `Dataset` with held-out rows and the model that made it.

    Attributes
    ----------
    X_test, y_test : arrays
        Held-out rows.
    coef, intercept : arrays of shape (T, d) and (T,)
        The true model. The intercepts are zero.
    components : array of shape (n_components, d)
        An orthonormal basis of the shared subspace.
    """

    components: Array


def make_shared_subspace(
    *,
    kind: str = "regression",
    layout: str = "wide",
    n_samples: int = 100,
    n_test: int = 100,
    n_tasks: int = 20,
    n_features: int = 30,
    n_components: int = 3,
    deviation: float = 0.1,
    noise: float = 0.5,
    random_state: Any = 0,
) -> SubspaceDataset:
    """Tasks whose coefficients are a point of a shared subspace plus a small part of their own.

    Features are independent and standard normal, and the shared part of a score has a variance
    of 1 on average.

    Parameters
    ----------
    kind : {"regression", "classification"}
        Classes are the signs, -1 and +1, of the regression targets.
    layout : {"wide", "long"}
        Wide: all tasks share the rows. Long: each has its own, and column 0 of X is the task id.
    n_samples, n_test : int
        Training and held-out rows a task.
    n_tasks, n_features : int
        The numbers of tasks and of features.
    n_components : int
        The dimension of the shared subspace.
    deviation : float
        The size of a task's own part, relative to the shared part.
    noise : float
        The standard deviation of the noise in the targets.
    random_state : int, RandomState or None
        Draws all the data. The same number gives the same data.
    """
    check_choice("kind", kind, KINDS)
    check_choice("layout", layout, ("wide", "long"))
    check_count("n_samples", n_samples)
    check_count("n_test", n_test, least=0)
    check_count("n_tasks", n_tasks)
    check_count("n_features", n_features)
    check_count("n_components", n_components)
    check_number("deviation", deviation, zero=True)
    check_number("noise", noise, zero=True)
    if n_components > n_features:
        raise InputError(f"n_components={n_components} exceeds n_features={n_features}.")
    random = check_random_state(random_state)
    components = np.linalg.qr(random.normal(size=(n_features, n_components)))[0].T
    coef = random.normal(0.0, 1 / math.sqrt(n_components), (n_tasks, n_components)) @ components
    coef += random.normal(0.0, deviation / math.sqrt(n_features), coef.shape)

    def draw(n_rows: int) -> tuple[Array, Array]:
        if layout == "wide":
            X = random.normal(size=(n_rows, n_features))
            return X, observe(X @ coef.T, kind, noise, random)
        features = random.normal(size=(n_tasks, n_rows, n_features))
        scores = np.einsum("tnd,td->tn", features, coef)
        return long_layout(features, observe(scores, kind, noise, random))

    (X, y), (X_test, y_test) = draw(n_samples), draw(n_test)
    return SubspaceDataset(
        X,
        y,
        task_column=0 if layout == "long" else None,
        X_test=X_test,
        y_test=y_test,
        coef=coef,
        intercept=np.zeros(n_tasks),
        components=components,
    )
