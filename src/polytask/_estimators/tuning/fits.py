"""What cross-validation needs of its data, and its one job: fitting candidates to a fold."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from polytask._estimators.protocol import Fitter, final_estimator, steps_of
from polytask._estimators.tuning.grid import Candidate, configured
from polytask._numerics.jobs import Shared
from polytask._numerics.loop import Obstacle

# Scores the model as it is now fitted; higher is better, and NaN is undefined. If asked, and if
# rows are at hand, it also gives the held-out predictions.
FoldScorer = Callable[[bool], tuple[float, Any]]


class Folds(Shared, ABC):
    """The only way in which cross-validation touches data."""

    # The errors for which a fold is passed over, where a fit to all rows would still tell of them.
    skipped_errors: tuple[type[Exception], ...] = ()
    has_ties = False  # Whether models that differ may well score the same, as by accuracy.

    def __init__(self, n_splits: int, n_values: int = 0) -> None:
        self.n_splits = n_splits
        self.n_values = n_values  # How many numbers the training folds hold together, roughly.
        self.rescores = False  # Whether a fold's score needs the other folds' predictions.
        # By fold and setting: what the jobs of this process can use again.
        self.prepared: dict[tuple[int, int], list[Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        # A Dask worker may pass its copy on, and what it has prepared cannot be pickled.
        return vars(self) | {"prepared": {}}

    @abstractmethod
    def prepare(self, model: Any, fold: int) -> Fitter:
        """For a fold's training data. It fits any earlier steps of a pipeline."""

    @abstractmethod
    def scorer(self, model: Any, fold: int) -> FoldScorer:
        """Called once, when the model has first been fitted to this fold."""

    def rescore(self, outcomes: Sequence[Any]) -> list[tuple[float, Any]]:
        """Where `rescores` is set: each fold's score and predictions, from those of all folds."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class FoldFit:
    """One candidate on one fold."""

    score: float = math.nan
    converged: bool = True
    screened: bool = False  # Stopped on purpose before `tol`.
    relative_error: float = 0.0
    obstacle: Obstacle | None = None
    settled: tuple[str, ...] = ()
    n_iter: int = 0
    seconds: float = 0.0
    # These two are large, and kept only on need.
    outcome: Any = None  # The held-out predictions.
    state: Any = None  # The solver's, for a warm start.


@dataclass(frozen=True)
class Round:
    rough: float  # As in `Settings`.
    keeps_outcomes: bool
    keeps_states: bool
    keeps_folds: bool


@dataclass(eq=False)
class _PreparedFold:
    model: Any
    fitter: Fitter
    scorer: FoldScorer | None = None


def fit_chain(
    folds: Folds, model: Any, chain: list[Candidate], fold: int, kind: Round, state: Any
) -> list[FoldFit]:
    """Fit each candidate from the solution of the one before it, and score it."""
    key, fits = (fold, chain[0].setting_number), []
    with suppress(*folds.skipped_errors):
        own = _take_prepared(folds, model, chain[0].setting, key, kind)
        estimator = final_estimator(own.model)
        for candidate in chain:
            start = time.perf_counter()
            if candidate.given:
                steps_of(estimator.set_params(**candidate.given)).check()
            result = own.fitter.fit(candidate.multiples, state, kind.rough)
            state, seconds = result.state, time.perf_counter() - start
            own.scorer = own.scorer or folds.scorer(own.model, fold)
            score, outcome = own.scorer(kind.keeps_outcomes)
            fit = FoldFit(
                score=score,
                converged=result.converged,
                screened=kind.rough > 0
                and result.converged
                and result.relative_error > estimator.tol,
                relative_error=result.relative_error,
                obstacle=result.obstacle,
                settled=result.settled,
                n_iter=result.n_iter,
                seconds=seconds,
                outcome=outcome,
                state=state if kind.keeps_states else None,
            )
            fits.append(fit)
        folds.prepared.setdefault(key, []).append(own)
    return fits + [FoldFit()] * (len(chain) - len(fits))


def _take_prepared(
    folds: Folds, model: Any, setting: dict[str, Any], key: tuple[int, int], kind: Round
) -> _PreparedFold:
    """It is taken out while in use, so that no two threads share one."""
    with suppress(KeyError, IndexError):
        return folds.prepared[key].pop()
    if not kind.keeps_folds:
        folds.prepared.clear()  # Free their memory first.
    model = configured(model, setting)
    return _PreparedFold(model, folds.prepare(model, key[0]))


def rescore(folds: Folds, fits: list[FoldFit]) -> list[FoldFit]:
    found = folds.rescore([fit.outcome for fit in fits])
    return [replace(fit, score=s, outcome=o) for fit, (s, o) in zip(fits, found, strict=True)]
