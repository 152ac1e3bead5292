"""Folds of rows that are in memory."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, indexable

from polytask._data.labels import learn_coding, read_targets
from polytask._data.table import read_task_ids, task_positions
from polytask._data.training import TrainingData, task_ids
from polytask._data.weights import read_sample_weight
from polytask._typing import Array
from polytask.metrics._formulas import Metric, defined_mean, metrics_for
from polytask.metrics._outcome import Outcome, recode, thresholds_by_row
from polytask.metrics._truth import Ranking, Truth, read_truth
from polytask.model_selection._folds import Folds, Judge
from polytask.model_selection._kfold import Split, TaskKFold
from polytask.model_selection._steps import apply_earlier_steps, fit_earlier_steps, last_step
from polytask.model_selection._thresholds import best_thresholds

Output = tuple[Array, Array]  # A fold's held-out scores, and the same less their thresholds.


class RowFolds(Folds):
    final_rows: Array | None = None  # The rows of the final fit, if not all.

    def __init__(
        self, model: Any, X: Any, y: Any, sample_weight: Any, scoring: Metric | Any
    ) -> None:
        super().__init__()
        estimator = last_step(model)
        self.targets = read_targets(y)
        self.X, self.y = (rows_by_position(a) for a in indexable(X, y))
        self.weight = read_sample_weight(sample_weight, len(self.targets.values))
        self.scoring, self.classify = scoring, is_classifier(estimator)
        self.weighted = np.flatnonzero(self.weight)
        if not len(self.weighted):
            raise ValueError("Every sample weight is zero, which leaves no row to fit.")
        if not self.targets.known[self.weighted].any():
            raise ValueError("y has no label: it is unknown (NaN) or has no weight in every row.")
        self.coding = learn_coding(
            self.targets.select(self.weighted),
            classify=self.classify,
            pos_label=getattr(estimator, "pos_label", None),
        )
        self._long_tasks = self._row_task = None
        if estimator.task_column is not None:
            # Earlier steps may move or rename the column. Nothing else is taken from this fit.
            features = fit_earlier_steps(clone(model), self.X, self.y)
            ids = read_task_ids(features, estimator.task_column)
            assert ids is not None
            self._long_tasks, self._row_task = np.unique(ids, return_inverse=True)
        self.tasks = task_ids(self._long_tasks, self.targets, self.coding)

    def split(self, cv: Any, groups: Any, random_state: Any) -> None:
        if isinstance(cv, Integral) or cv is None:
            cv = TaskKFold(5 if cv is None else int(cv), random_state=random_state)
        rows = self.weighted  # A row of weight 0 is a removed row.
        if groups is not None:
            groups = rows_by_position(indexable(self.X, groups)[1])
        if isinstance(cv, TaskKFold):
            ids = None if self._row_task is None else self._row_task[rows]
            splits = cv._splits(self.targets.select(rows), ids, take_rows(groups, rows))
            self.splits: list[Split] = [(rows[train], rows[test]) for train, test in splits]
        else:
            every = np.arange(len(self.weight))
            given = [(every[a], every[b]) for a, b in check_cv(cv).split(self.X, self.y, groups)]
            self.splits = [(train, test[self.weight[test] > 0]) for train, test in given]
        self.n_splits = len(self.splits)
        if not self.n_splits:
            raise ValueError("cv gave no split. If it is a generator, it was used up: pass a list.")

    def training(self, model: Any, fold: int | None) -> TrainingData:
        rows = self.final_rows if fold is None else self.splits[fold][0]
        X, y, weight = (take_rows(a, rows) for a in (self.X, self.y, self.weight))
        return last_step(model)._read(fit_earlier_steps(model, X, y), y, weight)

    def judge(self, model: Any, fold: int) -> Judge:
        estimator, rows = last_step(model), self.splits[fold][1]
        X, y, truth = take_rows(self.X, rows), take_rows(self.y, rows), self._truth(rows)
        table, tasks = estimator._read_new(apply_earlier_steps(model, X)), None
        if table.task_ids is not None:
            tasks = task_positions(table.task_ids, estimator.tasks_, "A held-out fold")
        thresholds = thresholds_by_row(estimator, tasks)

        def judge() -> tuple[float, Output]:
            own = estimator._task_scores(table.features, tasks)
            scores = margins = recode(own, estimator._coding, self.coding)
            if np.any(thresholds):
                margins = recode(own - thresholds, estimator._coding, self.coding)
            if not isinstance(self.scoring, Metric):
                return float(self.scoring(model, X, y)), (scores, margins)
            value = Outcome(truth, scores, margins).overall(self.scoring)
            return self.scoring.sign * value, (scores, margins)

        return judge

    def tune_thresholds(self, outputs: Sequence[Output]) -> tuple[Array, list[Output], list[float]]:
        """Thresholds from all folds; then each fold's output and score by those of the others."""
        tests = [test for _, test in self.splits]
        rows = np.concatenate(tests)
        truth = self._truth(rows)
        ranking = Ranking.of(truth.task, np.vstack([s for s, _ in outputs])[truth.known])
        entry_rows = rows[np.nonzero(truth.known)[0]]
        everything = np.ones(len(entry_rows), dtype=bool)
        final = best_thresholds(truth, ranking, everything, self.scoring.pools)
        shifted, values = [], []
        for test, (scores, _) in zip(tests, outputs, strict=True):
            others = ~np.isin(entry_rows, test)
            own = (
                best_thresholds(truth, ranking, others, self.scoring.pools)
                if others.any()
                else final
            )
            margins = scores - (own if self._row_task is None else own[self._row_task[test], None])
            shifted.append((scores, margins))
            values.append(self.scoring.overall(self._truth(test), margins))
        return final, shifted, values

    def every_metric(self, outputs: Sequence[Output]) -> dict[str, float]:
        """Each metric's mean over the folds."""
        outcomes = [
            Outcome(self._truth(test), *output)
            for (_, test), output in zip(self.splits, outputs, strict=True)
        ]
        return {
            metric.name: defined_mean(np.array([outcome.overall(metric) for outcome in outcomes]))
            for metric in metrics_for(self.classify)
        }

    def out_of_fold(self, outputs: Sequence[Output]) -> Array:
        """Each row's scores, shaped as `decision_function`'s; NaN if it was never held out."""
        total = np.zeros((len(self.weight), outputs[0][0].shape[1]))
        count = np.zeros((len(total), 1))
        for (_, test), (scores, _) in zip(self.splits, outputs, strict=True):
            total[test] += scores
            count[test] += 1
        mean = total / np.where(count > 0, count, np.nan)
        return mean[:, 0] if mean.shape[1] == 1 else mean

    def _truth(self, rows: Array) -> Truth:
        row_task = None if self._row_task is None else self._row_task[rows]
        targets = self.targets.select(rows)
        return read_truth(targets, self.coding, self.weight[rows], self._long_tasks, row_task)


def rows_by_position(data: Any) -> Any:
    """The data, or an array of it if its rows cannot be picked as it is."""
    return data if hasattr(data, "shape") or isinstance(data, list | tuple) else np.asarray(data)


def take_rows(data: Any, rows: Array | None) -> Any:
    return data if data is None or rows is None else _safe_indexing(data, rows)
