"""What a search needs of its data, and the walk over candidates within one fold."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from polytask._data.training import TrainingData
from polytask._estimators.base import Multiples, Prepared
from polytask._solvers.loop import Result
from polytask._typing import Array
from polytask.model_selection._candidates import Candidate, configured
from polytask.model_selection._jobs import Shared
from polytask.model_selection._steps import last_step

# Judges the model as it is now fitted: its score (higher is better; NaN if undefined) and, where
# rows are at hand, its held-out rows' scores and thresholds.
Judge = Callable[[], tuple[float, Any]]


class Folds(Shared, ABC):
    """The only way in which a search touches data."""

    n_splits: int

    def __init__(self) -> None:
        self._opened: dict[int, _Opened] = {}

    @abstractmethod
    def training(self, model: Any, fold: int | None) -> TrainingData:
        """A fold's training data or, for None, the final fit's. It fits any earlier steps."""

    @abstractmethod
    def judge(self, model: Any, fold: int) -> Judge:
        """Called once, when the model has first been fitted to this fold."""

    def open(self, model: Any, setting: dict[str, Any], fold: int) -> "_Opened":
        """Each thread keeps the fold it last prepared, so that none is shared or kept for long."""
        thread = threading.get_ident()
        last = self._opened.pop(thread, None)
        if last is None or last.fold != fold or last.setting is not setting:
            del last  # Free its memory first.
            model = configured(model, setting)
            last_step(model)._check_parameters()
            prepared = last_step(model)._prepare(self.training(model, fold))
            last = _Opened(fold, setting, model, prepared)
        self._opened[thread] = last
        return last

    def close(self) -> None:
        self._opened.clear()


@dataclass(eq=False)
class _Opened:
    fold: int
    setting: dict[str, Any]
    model: Any
    prepared: Prepared
    judge: Judge | None = None


@dataclass(frozen=True, eq=False)
class Trial:
    """One candidate on one fold."""

    score: float
    output: Any  # The judge's second value, if it was asked for.
    converged: bool
    error: float  # What is held against `tol`.
    n_iter: int
    seconds: float
    one_class_tasks: Array
    screened: bool = False  # Stopped on purpose before `tol`.


def walk(
    folds: Folds, model: Any, chain: list[Candidate], fold: int, keep: bool, screen: bool
) -> list[Trial]:
    """Fit each candidate from the last one's solution, and judge it."""
    opened = folds.open(model, chain[0].setting, fold)
    estimator, data = last_step(opened.model), opened.prepared.data
    trials, state, one_class = [], None, data.tasks[~data.solved]
    fit = _fit_roughly if screen else type(estimator)._fit_prepared
    for candidate in chain:
        start = time.perf_counter()
        if candidate.given:
            estimator.set_params(**candidate.given)._check_parameters()
        result = fit(estimator, opened.prepared, candidate.multiples, state)
        state, seconds = result.state, time.perf_counter() - start
        opened.judge = opened.judge or folds.judge(opened.model, fold)
        score, output = opened.judge()
        progress = result.converged, result.relative_error, result.n_iter, seconds
        screened = result.converged and result.relative_error > estimator.tol
        trials.append(Trial(score, output if keep else None, *progress, one_class, screened))
    return trials


def _fit_roughly(estimator: Any, prepared: Prepared, multiples: Multiples, state: Any) -> Result:
    """Stop where the gap proves the model close enough to be ranked, well before `tol`."""
    tol, n_iter = estimator.tol, 0
    estimator.tol = max(tol, min(100 * tol, 1e-2))
    while True:
        result = estimator._fit_prepared(prepared, multiples, state)
        n_iter, state = n_iter + result.n_iter, result.state
        # Where the signal is weak the zero model is almost optimal, yet predicts nothing. So the
        # gap must also be small beside what the fit has gained over its start.
        gained = result.history["objective"][0] - result.objective
        close = result.gap is not None and result.gap <= gained / 20
        if close or not result.converged or result.relative_error <= tol:
            estimator.tol = tol
            return replace(result, n_iter=n_iter)
        estimator.tol = tol if result.gap is None else max(tol, result.relative_error / 5)
