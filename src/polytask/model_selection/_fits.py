"""The jobs of a search: fitting candidates to one fold, or one of them to all rows."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from polytask._estimators.protocol import Fitter, final_estimator, steps_of
from polytask._numerics.loop import Obstacle, Result
from polytask._typing import Array
from polytask.model_selection._folds import Folds, FoldScorer
from polytask.model_selection._grid import Candidate, configured
from polytask.model_selection._steps import prefix


@dataclass(frozen=True, eq=False)
class FoldFit:
    """One candidate on one fold."""

    score: float
    converged: bool
    screened: bool  # Stopped on purpose before `tol`.
    relative_error: float
    obstacle: Obstacle | None
    n_iter: int
    seconds: float
    one_class_tasks: Array
    # These two are large, and kept only on need.
    outcome: Any  # The held-out predictions.
    state: Any  # The solver's, for a warm start.


@dataclass(frozen=True, eq=False)
class FinalFit:
    """One candidate on all rows."""

    model: Any
    result: Result
    notices: list[Warning]
    solved_tasks: Array
    params: list[dict[str, Any]]  # Of every candidate that was tried, with strengths for all rows.


@dataclass(frozen=True)
class Round:
    rough: bool
    keeps_outcomes: bool
    keeps_states: bool
    keeps_folds: bool


@dataclass(eq=False)
class _PreparedFold:
    setting: dict[str, Any]
    model: Any
    fitter: Fitter
    scorer: FoldScorer | None = None


def fit_all_rows(folds: Folds, model: Any, tried: list[Candidate], index: int) -> FinalFit:
    start = prefix(model)
    params = [c.setting | {start + name: v for name, v in c.given.items()} for c in tried]
    model = configured(model, params[index])
    fitter = folds.prepare(model, None)
    for own, candidate in zip(params, tried, strict=True):
        strengths = fitter.strengths(candidate.multiples) if candidate.multiples else {}
        own |= {start + name: strengths[name] for name in candidate.multiples}
    model.set_params(**{start + name: params[index][start + name] for name in tried[0].multiples})
    result, data = replace(fitter.solve(), state=None), fitter.data
    return FinalFit(model, result, fitter.notices(), data.tasks[data.solved], params)


def fit_chain(
    folds: Folds, model: Any, chain: list[Candidate], fold: int, kind: Round, state: Any
) -> list[FoldFit]:
    """Fit each candidate from the solution of the one before it, and score it."""
    own = _take_prepared(folds, model, chain[0].setting, fold, kind)
    estimator, fits = final_estimator(own.model), []
    for candidate in chain:
        start = time.perf_counter()
        if candidate.given:
            steps_of(estimator.set_params(**candidate.given)).check()
        result = own.fitter.solve(candidate.multiples, state, rough=kind.rough)
        state, seconds, data = result.state, time.perf_counter() - start, own.fitter.data
        own.scorer = own.scorer or folds.scorer(own.model, fold)
        score, outcome = own.scorer(kind.keeps_outcomes)
        fit = FoldFit(
            score=score,
            converged=result.converged,
            screened=kind.rough and result.converged and result.relative_error > estimator.tol,
            relative_error=result.relative_error,
            obstacle=result.obstacle,
            n_iter=result.n_iter,
            seconds=seconds,
            one_class_tasks=data.tasks[~data.solved],
            outcome=outcome,
            state=state if kind.keeps_states else None,
        )
        fits.append(fit)
    folds.prepared.setdefault(fold, []).append(own)
    return fits


def _take_prepared(
    folds: Folds, model: Any, setting: dict[str, Any], fold: int, kind: Round
) -> _PreparedFold:
    """It is taken out while in use, so that no two threads share one."""
    with suppress(KeyError, IndexError):
        own = folds.prepared[fold].pop()
        if kind.keeps_folds or own.setting is setting:
            return own
        del own
    if not kind.keeps_folds:
        folds.prepared.clear()  # Free their memory first.
    model = configured(model, setting)
    return _PreparedFold(setting, model, folds.prepare(model, fold))


def rescore(folds: Folds, fits: list[FoldFit]) -> list[FoldFit]:
    found = folds.rescore([fit.outcome for fit in fits])
    return [replace(fit, score=s, outcome=o) for fit, (s, o) in zip(fits, found, strict=True)]
