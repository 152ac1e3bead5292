"""Fitting candidates to every fold, in rounds, until one is chosen."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from scipy.stats import rankdata

from polytask._numerics.jobs import run_jobs
from polytask._numerics.threads import blas_threads
from polytask._typing import Array
from polytask.model_selection._fits import (
    FinalFit,
    FoldFit,
    Round,
    fit_all_rows,
    fit_chain,
    rescore,
)
from polytask.model_selection._folds import Folds
from polytask.model_selection._grid import Grid
from polytask.model_selection._progress import Progress

# A default grid of at most this size is tried in full: climbing it would save little.
_SMALL_GRID = 12
# How many leaders have their neighbours tried or, without a climb, are fitted to `tol`.
_LEADERS = 2
# Once this share of a grid is tried, a climb goes on only from its best candidate.
_MOST_EXPLORED = 0.6
# While a search climbs, all folds stay prepared if they hold at most this many numbers (2 GB).
_MOST_KEPT_VALUES = 250_000_000


class CrossValidation:
    def __init__(
        self, model: Any, grid: Grid, folds: Folds, n_jobs: int | None, progress: Progress
    ) -> None:
        self._model, self._grid, self._folds = model, grid, folds
        self._n_jobs, self._progress = n_jobs, progress
        self.fits: dict[int, list[FoldFit]] = {}  # By candidate, in the grid's order, and by fold.
        self._with_outcomes: set[int] = set()
        self._final_fits: dict[int, FinalFit] = {}

    def select(self, selection: str, screening: bool) -> int:
        """The chosen candidate. Its fits are finished, and hold the held-out predictions."""
        grid, size = self._grid, len(self._grid.candidates)
        climbs = screening and bool(grid.shape) and size > _SMALL_GRID
        screen = Round(
            rough=screening and size > 1,
            keeps_outcomes=climbs or size == 1 or self._folds.rescores,
            keeps_states=climbs,
            keeps_folds=climbs and self._folds.n_values <= _MOST_KEPT_VALUES,
        )
        chains = [grid.first_path] if climbs else grid.chains
        # A lone candidate's final fit goes first, to refuse at once data past the model's limits.
        self._run([(chain, None) for chain in chains], screen, [0] if size == 1 else [])
        ranked, chosen = self._standings(selection)
        while climbs and (steps := self._next_steps(ranked, chosen)):
            self._keep_only({chosen, *ranked[:_LEADERS], *steps.values()})
            self._run([([i], start) for i, start in steps.items()], screen)
            ranked, chosen = self._standings(selection)

        # A climb ends among neighbours that differ little, so a second finalist would gain nothing.
        finalists = ranked[: 1 if climbs else _LEADERS]
        finish = replace(screen, rough=False, keeps_outcomes=True)
        while True:  # A finished fit scores a little differently, which can change the choice.
            due = {i for i in (chosen, *finalists) if self._is_screened(i)}
            due |= {chosen} - self._with_outcomes
            if not due:
                self._folds.prepared.clear()
                return chosen
            self._keep_only({chosen, *ranked[:_LEADERS]})
            self._run([([i], i) for i in sorted(due)], finish)
            (ranked, chosen), finalists = self._standings(selection), []

    def final_fit(self, chosen: int) -> FinalFit:
        with blas_threads(1):
            return self._final_fits.get(chosen) or _call(*self._final_job(chosen))

    def results(self, params: list[dict[str, Any]]) -> dict[str, Any]:
        """`cv_results_`, given the parameters of the candidates that were tried."""
        results: dict[str, Any] = {"params": params}
        for name in dict.fromkeys(name for chosen in params for name in chosen):
            values = [chosen.get(name) for chosen in params]
            numeric = all(isinstance(value, Real) for value in values)
            results[f"param_{name}"] = np.array(values) if numeric else values
        candidates = [self._grid.candidates[i] for i in self.fits]
        for name in candidates[0].multiples:
            results[f"multiple_{name}"] = np.array([c.multiples[name] for c in candidates])
        for fold, column in enumerate(self._gather("score").T.copy()):
            results[f"split{fold}_test_score"] = column
        mean, spread, error = self._statistics()
        return results | {
            "mean_test_score": mean,
            "std_test_score": spread,
            "sem_test_score": error,
            "rank_test_score": rankdata(-np.nan_to_num(mean, nan=-np.inf), "min").astype(np.int32),
            "converged": self._gather("converged").all(axis=1),
            "screened": self._gather("screened").any(axis=1),
            "mean_n_iter": self._gather("n_iter").mean(axis=1),
            "mean_fit_time": self._gather("seconds").mean(axis=1),
        }

    def _standings(self, selection: str) -> tuple[list[int], int]:
        """The candidates tried so far, best first, and the one that would now be chosen."""
        means, _, errors = self._statistics()
        mean = dict(zip(self.fits, np.nan_to_num(means, nan=-np.inf).tolist(), strict=True))
        place = {i: np.array(self._grid.candidates[i].place) for i in mean}
        # A perfect AUC is often tied all over the grid, whose ends make the poorest predictors.
        ranked = sorted(mean, key=lambda i: (-mean[i], ((place[i] - 0.5) ** 2).sum()))
        if selection == "best":
            return ranked, ranked[0]
        least = mean[ranked[0]] - errors[list(mean).index(ranked[0])]
        close = [i for i in ranked if mean[i] >= least]
        return ranked, min(close, key=lambda i: round(place[i].sum(), 9))

    def _next_steps(self, ranked: list[int], chosen: int) -> dict[int, int]:
        """The candidates to try next, each with the one from whose solution it starts."""
        if steps := self._untried_neighbours([ranked[0], chosen]):
            return steps
        # Few held-out rows give tied scores, which point nowhere. And where two strengths stand in
        # for each other the way up is diagonal, so it leads past the runner-up.
        mean = dict(zip(self.fits, self._statistics()[0], strict=True))
        tied = [i for i in ranked if math.isclose(mean[i], mean[ranked[0]], rel_tol=1e-12)]
        is_flat = len(tied) == len(ranked)  # As when every model predicts the majority class.
        if is_flat or len(ranked) < _MOST_EXPLORED * len(self._grid.candidates):
            return self._untried_neighbours(ranked[:_LEADERS] + tied)
        return {}

    def _untried_neighbours(self, leaders: list[int]) -> dict[int, int]:
        """Each with the first leader that it neighbours."""
        neighbours = self._grid.neighbours
        return {j: i for i in leaders[::-1] for j in neighbours(i) if j not in self.fits}

    def _statistics(self) -> tuple[Array, Array, Array]:
        """Each candidate's mean score over the folds, their deviation, and its standard error."""
        scores = np.ma.masked_invalid(self._gather("score"))
        if not scores.count():
            raise ValueError(
                "The score is undefined in every fold: no task's held-out rows show both classes, "
                "or vary. Use fewer folds, or a scoring such as 'auc_pooled', 'accuracy' or 'mse'."
            )
        n_folds, spread = np.count_nonzero(scores.count(axis=0)), scores.std(axis=1).filled(np.nan)
        return (
            scores.mean(axis=1).filled(np.nan),
            spread,
            spread / np.sqrt(max(int(n_folds) - 1, 1)),
        )

    def _keep_only(self, leaders: set[int]) -> None:
        """Free the other candidates' predictions and solutions."""
        for i in self._with_outcomes - leaders:
            self.fits[i] = [replace(fit, outcome=None, state=None) for fit in self.fits[i]]
        self._with_outcomes &= leaders

    def _is_screened(self, candidate: int) -> bool:
        return any(fit.screened for fit in self.fits[candidate])

    def _gather(self, name: str) -> Array:
        return np.array([[getattr(fit, name) for fit in fits] for fits in self.fits.values()])

    def _final_job(self, chosen: int) -> tuple[Any, ...]:
        tried = list(self.fits) or [chosen]
        candidates = [self._grid.candidates[i] for i in tried]
        return fit_all_rows, self._folds, self._model, candidates, tried.index(chosen)

    def _run(
        self, chains: list[tuple[list[int], int | None]], kind: Round, final: Sequence[int] = ()
    ) -> None:
        """Each chain comes with the candidate, if any, from whose solution it starts."""
        folds, candidates = self._folds, self._grid.candidates
        work = [(fold, *chain) for chain in chains for fold in range(folds.n_splits)]
        if not kind.keeps_folds:  # A worker then prepares each fold at most once a round.
            work.sort(key=lambda job: job[0])
        jobs = [self._final_job(i) for i in final] + [
            (fit_chain, folds, self._model, [candidates[i] for i in chain], fold, kind, state)
            for fold, chain, start in work
            for state in [None if start is None else self.fits[start][fold].state]
        ]
        fresh: dict[int, list[Any]] = {i: [None] * folds.n_splits for c, _ in chains for i in c}
        self._progress.planned += len(fresh) * folds.n_splits
        sizes = [0] * len(final) + [len(chain) for _, chain, _ in work]
        done = run_jobs(_call, jobs, self._n_jobs, lambda i, _: self._progress.advance(sizes[i]))
        self._final_fits.update(zip(final, done, strict=False))
        for (fold, chain, _), fits in zip(work, done[len(final) :], strict=True):
            for i, fit in zip(chain, fits, strict=True):
                fresh[i][fold] = fit
        if folds.rescores:
            rows = run_jobs(rescore, [(folds, row) for row in fresh.values()], self._n_jobs)
            fresh = dict(zip(fresh, rows, strict=True))
        self._with_outcomes.update(fresh if kind.keeps_outcomes else ())
        self.fits = dict(sorted((self.fits | fresh).items()))


def _call(function: Callable[..., Any], *args: Any) -> Any:
    return function(*args)
