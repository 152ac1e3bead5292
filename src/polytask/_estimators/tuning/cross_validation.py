"""Fitting candidates to every fold, in rounds, until one is chosen."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from polytask._estimators.tuning.fits import FoldFit, Folds, Round, fit_chain, rescore
from polytask._estimators.tuning.grid import Grid
from polytask._numerics.jobs import run_jobs
from polytask._typing import Array

# How many leaders have their neighbours tried, and are fitted to `tol`.
_LEADERS = 2
# Once this share of a grid is tried, a climb goes on only from its best candidate.
_MOST_EXPLORED = 0.6
# While a search climbs, all folds stay prepared if they hold at most this many numbers (2 GB).
_MOST_KEPT_VALUES = 250_000_000


class CrossValidation:
    def __init__(
        self,
        model: Any,
        grid: Grid,
        folds: Folds,
        n_jobs: int | None,
        progress: Callable[[int, int], None] = lambda planned, done: None,
    ) -> None:
        self._model, self._grid, self._folds = model, grid, folds
        self._n_jobs, self._progress = n_jobs, progress
        self.fits: dict[int, list[FoldFit]] = {}  # By candidate, in the grid's order, and by fold.
        self._with_outcomes: set[int] = set()

    def screen(self, selection: str = "best", screening: bool = True, small: int = 0) -> int:
        """Rank the candidates, and return the one that would now be chosen.

        With `screening` the fits are rough, and a default grid of over `small` candidates for each
        scaling is climbed: first one line, then the leaders' neighbours while any is better.
        """
        grid, size = self._grid, len(self._grid.candidates)
        climbs = screening and bool(grid.shape) and math.prod(grid.shape[1:]) > small
        self._round = Round(
            rough=screening and size > 1,
            keeps_outcomes=climbs or size == 1 or self._folds.rescores,
            keeps_states=climbs,
            keeps_folds=climbs and grid.shape[0] * self._folds.n_values <= _MOST_KEPT_VALUES,
        )
        self._run(
            [(chain, None) for chain in (grid.first_paths if climbs else grid.chains)], self._round
        )
        ranked, chosen = self._standings(selection)
        while climbs and (steps := self._next_steps(ranked, chosen)):
            self._keep_only({chosen, *ranked[:_LEADERS], *steps.values()})
            self._run([([i], start) for i, start in steps.items()], self._round)
            ranked, chosen = self._standings(selection)
        if climbs and chosen not in self._with_outcomes:  # It fell behind, and then came back.
            self._run([([chosen], None)], self._round)
        return chosen

    def finish(self, selection: str) -> int:
        """The chosen candidate, once its fits have reached `tol` and hold their predictions."""
        ranked, chosen = self._standings(selection)
        finalists = ranked[:_LEADERS]
        finish = replace(self._round, rough=False, keeps_outcomes=True)
        while True:  # A finished fit scores a little differently, which can change the choice.
            due = {i for i in (chosen, *finalists) if self._is_screened(i)}
            due |= {chosen} - self._with_outcomes
            if not due:
                return chosen
            self._keep_only({chosen, *ranked[:_LEADERS]})
            self._run([([i], i) for i in sorted(due)], finish)
            (ranked, chosen), finalists = self._standings(selection), []

    def _standings(self, selection: str) -> tuple[list[int], int]:
        """The candidates tried so far, best first, and the one that would now be chosen."""
        means = np.ma.masked_invalid(self.gather("score")).mean(axis=1).filled(-np.inf)
        mean = dict(zip(self.fits, means.tolist(), strict=True))
        place = {i: np.array(self._grid.candidates[i].place) for i in mean}
        # A perfect AUC is often tied all over the grid, whose ends make the poorest predictors.
        ranked = sorted(mean, key=lambda i: (-mean[i], ((place[i] - 0.5) ** 2).sum()))
        if selection == "best":
            return ranked, ranked[0]
        least = mean[ranked[0]] - self.statistics()[2][list(mean).index(ranked[0])]
        close = [i for i in ranked if mean[i] >= least]
        return ranked, min(close, key=lambda i: round(place[i].sum(), 9))

    def _next_steps(self, ranked: list[int], chosen: int) -> dict[int, int]:
        """The candidates to try next, each with the one from whose solution it starts."""
        if steps := self._untried_neighbours([ranked[0], chosen]):
            return steps
        # Few held-out rows give tied scores, which point nowhere. And where two strengths stand in
        # for each other the way up is diagonal, so it leads past the runner-up.
        mean = dict(zip(self.fits, self.statistics()[0], strict=True))
        tied = [i for i in ranked if math.isclose(mean[i], mean[ranked[0]], rel_tol=1e-12)]
        is_flat = len(tied) == len(ranked)  # As when every model predicts the majority class.
        tied = tied if is_flat or self._folds.has_ties else []
        if is_flat or len(ranked) < _MOST_EXPLORED * len(self._grid.candidates):
            return self._untried_neighbours(ranked[:_LEADERS] + tied)
        return {}

    def _untried_neighbours(self, leaders: list[int]) -> dict[int, int]:
        """Each with the first leader that it neighbours."""
        neighbours = self._grid.neighbours
        return {j: i for i in leaders[::-1] for j in neighbours(i) if j not in self.fits}

    def statistics(self) -> tuple[Array, Array, Array]:
        """Each candidate's mean score over the folds, their deviation, and its standard error."""
        scores = np.ma.masked_invalid(self.gather("score"))
        n_folds = int(np.count_nonzero(scores.count(axis=0)))
        mean, spread = scores.mean(axis=1).filled(np.nan), scores.std(axis=1).filled(np.nan)
        return mean, spread, spread / math.sqrt(max(n_folds - 1, 1))

    def _keep_only(self, leaders: set[int]) -> None:
        """Free the other candidates' predictions and solutions."""
        for i in self._with_outcomes - leaders:
            self.fits[i] = [replace(fit, outcome=None, state=None) for fit in self.fits[i]]
        self._with_outcomes &= leaders

    def _is_screened(self, candidate: int) -> bool:
        return any(fit.screened for fit in self.fits[candidate])

    def gather(self, name: str) -> Array:
        return np.array([[getattr(fit, name) for fit in fits] for fits in self.fits.values()])

    def _run(self, chains: list[tuple[list[int], int | None]], kind: Round) -> None:
        """Each chain comes with the candidate, if any, from whose solution it starts."""
        folds, candidates = self._folds, self._grid.candidates
        work = [(fold, *chain) for chain in chains for fold in range(folds.n_splits)]
        if not kind.keeps_folds:  # A worker then prepares each fold at most once a round.
            work.sort(key=lambda job: (job[0], candidates[job[1][0]].setting_number))
        jobs = [
            (folds, self._model, [candidates[i] for i in chain], fold, kind, state)
            for fold, chain, start in work
            for state in [None if start is None else self.fits[start][fold].state]
        ]
        fresh: dict[int, list[Any]] = {i: [None] * folds.n_splits for c, _ in chains for i in c}
        self._progress(len(fresh) * folds.n_splits, 0)
        done = run_jobs(fit_chain, jobs, self._n_jobs, lambda _, fits: self._progress(0, len(fits)))
        for (fold, chain, _), fits in zip(work, done, strict=True):
            for i, fit in zip(chain, fits, strict=True):
                fresh[i][fold] = fit
        if folds.rescores:
            rows = run_jobs(rescore, [(folds, row) for row in fresh.values()], self._n_jobs)
            fresh = dict(zip(fresh, rows, strict=True))
        self._with_outcomes.update(fresh if kind.keeps_outcomes else ())
        self.fits = dict(sorted((self.fits | fresh).items()))
