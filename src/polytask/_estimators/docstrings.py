"""What all estimators' docstrings share, written once, so that `help` shows every parameter."""

import inspect
import re
from collections.abc import Callable
from typing import TypeVar

from polytask._state import state_of

_Class = TypeVar("_Class", bound=type)

_SHARED = """Shared entries.

Parameters
----------
views : list of widths, dict from view name to columns, or "prefix", optional
    The groups of features. Columns are names, positions or a slice of X, and "prefix" groups them
    by the part of their names before `__`. None is one view.
covariates : list of column names or positions, or "all", optional
    Columns that are never penalised. Each has one coefficient for all tasks in the long layout,
    and one a task otherwise. The loss must be the squared or the logistic one.
pool_intercepts : bool or float, optional
    Give every task one more row at the overall mean of X and y, which draws its level towards the
    overall one. A number is that row's weight, and True estimates it. None is True in the long
    layout, and else False.
task_weight : {"equal", "rows"}, optional
    Whether every task counts alike in the loss, or every row. None is "rows" in the long layout.
unseen : {"error", "mean"}, default="error"
    Whether a task that was not in training is refused, or scored by the tasks' mean model.
task_column : str or int, optional
    The name or position of the column of X that holds each row's task: the long layout. Without
    it, each column of y is a task, or each class of a multi-class y.
feature_names : list of str, optional
    Names for the features of an X that has none, such as a sparse matrix.
fit_intercept : bool, default=True
    Whether each task has an intercept, which is not penalised.
standardize : bool, "targets" or "both", optional
    True divides each feature by its standard deviation, "targets" each target of a regression, and
    "both" does both. None chooses with the strengths, or is False if you give one. The
    coefficients are always reported in the original units.
class_weight : dict from label to weight, or "balanced", optional
    Multiplies the rows' weights in the loss. "balanced" evens the classes out within each task.
pos_label : label, optional
    The positive one of two classes. By default it is the one named "case", "positive", "true" or
    "yes", or else the later in sorted order.
threshold : float, or dict from task id to float, default=0.0
    The positive class's score above which `predict` gives it. Tasks that a dict lacks get 0.
tol : float, default=1e-4
    The relative duality gap at which a fit stops or, if the problem is not convex, the relative
    distance from a stationary point.
max_iter : int, default=10000
    The most iterations. Stopping short of `tol` gives a `ConvergenceWarning`.
warm_start : bool, default=False
    Whether to start from the last fit. The result is the same, to `tol`.
random_state : int, RandomState or None, default=0
    For what the solver draws at random, such as the order of the rows.
n_jobs : int, optional
    Threads for the folds, the compiled kernels and BLAS. None is one for the first two, and leaves
    BLAS as it is. A small fit holds BLAS to one thread whatever `n_jobs` is.
verbose : int, default=0
    Above 0, print the solver's progress on standard error.

Attributes
----------
coef_, intercept_ : arrays of shape (T, d) and (T,)
    For T tasks and d features. A row's score is `coef_[t] @ x + intercept_[t]`; with two
    classes, that is the positive class's, before any `calibration_`.
standardize_ : bool or str
    The scaling to which the strengths and the objective belong.
oof_scores_ : array of shape (n,) or (n, k)
    Where `fit` chose a strength: each row's prediction, or its `decision_function`, from a model
    that was chosen and fitted without it. NaN for a row that was never held out.
calibration_ : array of shape (2, k)
    Where `fit` chose a strength: the slopes and intercepts that turn the scores into log odds.
selected_features_ : boolean array of shape (d,)
    The features that any task uses.
tasks_, feature_names_ : arrays of shape (T,) and (d,)
    The tasks' ids and the features' names, in the order of the coefficients. With a task column
    and several targets or classes, a task is a pair of an id and a target.
views_ : dict
    From each view's name to its positions among the features.
classes_ : array
    The sorted labels of a single target; for k targets, 0 to k − 1.
objective_ : float
    The objective at the returned model. If the problem is convex, the minimum is proven to lie
    within `dual_gap_` below it.
converged_, n_iter_ : bool and int
    Whether the fit reached `tol`, and its number of iterations.
history_ : dict of arrays
    The iteration, the objective and its terms at each check.
"""

_LINEAR = ("coef_", "selected_features_")  # A model that is not linear declares them optional.
_HEADING = re.compile(r"\n(\w[\w ]*)\n-{3,}\n")


def documented(like: type | None = None) -> Callable[[_Class], _Class]:
    """Complete a numpydoc docstring with the entries of a sibling class, and the shared ones.

    It adds only parameters and attributes that the class has and does not describe itself.
    """

    def complete(cls: _Class) -> _Class:
        if cls.__doc__ is None:  # Python was started with -OO.
            return cls
        summary, sections = _split(cls.__doc__)
        sources = [sections, *(_split(d)[1] for d in (like and like.__doc__, _SHARED) if d)]
        state = state_of(cls)
        names = {
            "Parameters": set(inspect.signature(cls).parameters),
            "Attributes": set(state.attributes) - state.optional.intersection(_LINEAR),
        }
        completed = {title: _entries(title, sources, own) for title, own in names.items()}
        rest = {title: body for title, body in sections.items() if title not in names}
        parts = (f"{t}\n{'-' * len(t)}\n{body}" for t, body in (completed | rest).items())
        cls.__doc__ = "\n\n".join([summary, *parts])
        return cls

    return complete


def _split(docstring: str) -> tuple[str, dict[str, str]]:
    summary, *rest = (part.strip() for part in _HEADING.split(inspect.cleandoc(docstring)))
    return summary, dict(zip(rest[::2], rest[1::2], strict=True))


def _entries(title: str, sources: list[dict[str, str]], wanted: set[str]) -> str:
    kept = []
    for sections in sources:
        for entry in filter(None, re.split(r"\n(?=\S)", sections.get(title, ""))):
            names = set(entry.partition(" :")[0].split(", "))
            if names <= wanted or sections is sources[0]:
                kept.append(entry)
                wanted = wanted - names
    return "\n".join(kept)
