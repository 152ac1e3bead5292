"""Trying the candidates: all of them first, then the leaders again in full."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from polytask.model_selection._candidates import Plan
from polytask.model_selection._folds import Folds, Trial, walk
from polytask.model_selection._jobs import run_jobs
from polytask.model_selection._results import choose, tabulate
from polytask.model_selection._row_folds import RowFolds

_FINALISTS = 2


@dataclass(eq=False)
class Contest:
    model: Any
    plan: Plan
    folds: Folds
    n_jobs: int | None
    tunes_thresholds: bool
    # By candidate: its trial on each fold, and its threshold for each task.
    trials: dict[int, list[Trial]] = field(default_factory=dict)
    thresholds: dict[int, dict[Any, float]] = field(default_factory=dict)

    @property
    def table(self) -> list[list[Trial]]:
        return [self.trials[i] for i in range(len(self.trials))]

    def winner(self, selection: str, screening: bool, progress: str | None) -> int:
        """The chosen candidate, whose trials are finished and hold its held-out scores."""
        candidates, finalists = self.plan.candidates, _FINALISTS
        alone = len(candidates) == 1
        # All candidates' held-out scores would take much memory, so they are kept only on need.
        self._try(
            self.plan.chains, alone or self.tunes_thresholds, screening and not alone, progress
        )
        while True:
            results = tabulate(candidates, [{}] * len(candidates), self.table)
            index = choose(candidates, results, selection)
            leaders = np.argsort(results["rank_test_score"], kind="stable")[:finalists].tolist()
            due = {i for i in (index, *leaders) if results["screened"][i]}
            if isinstance(self.folds, RowFolds) and self.trials[index][0].output is None:
                due.add(index)
            if not due:
                return index
            self._try([[i] for i in sorted(due)], keep=True, screen=False, progress=None)
            finalists = 0

    def _try(self, chains: list[list[int]], keep: bool, screen: bool, progress: str | None) -> None:
        folds = self.folds
        work = [(fold, chain) for fold in range(folds.n_splits) for chain in chains]
        jobs = [
            (folds, self.model, [self.plan.candidates[i] for i in chain], fold, keep, screen)
            for fold, chain in work
        ]
        fresh: dict[int, list[Any]] = {i: [None] * folds.n_splits for c in chains for i in c}
        for job, walked in run_jobs(walk, jobs, self.n_jobs, progress):
            fold, chain = work[job]
            for i, trial in zip(chain, walked, strict=True):
                fresh[i][fold] = trial
        folds.close()
        self.trials |= fresh
        if self.tunes_thresholds:
            self._score_with_thresholds(list(fresh))

    def _score_with_thresholds(self, indices: list[int]) -> None:
        assert isinstance(self.folds, RowFolds)
        jobs = [(self.folds, [trial.output for trial in self.trials[i]]) for i in indices]
        for job, (own, outputs, scores) in run_jobs(RowFolds.tune_thresholds, jobs, self.n_jobs):
            i = indices[job]
            self.thresholds[i] = dict(zip(self.folds.tasks.tolist(), own.tolist(), strict=True))
            self.trials[i] = [
                replace(trial, score=score, output=output)
                for trial, score, output in zip(self.trials[i], scores, outputs, strict=True)
            ]
