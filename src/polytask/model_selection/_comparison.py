"""The result of `compare`: tables, ranks and tests."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from polytask._parameters import check_choice
from polytask.metrics._formulas import METRICS, metric_named
from polytask.metrics._outcome import Outcome

INDEPENDENT, POOLED = "independent", "pooled"
CONSTANT, IGNORE_TASK, BEST_VIEW = "constant", "ignore_task", "best_view"
TASK_MEANS, TREES = "task_means", "trees"
LINEAR = "linear member"  # Of an ensemble.
_UNRANKED = (IGNORE_TASK, TASK_MEANS, BEST_VIEW, TREES, CONSTANT)


class Friedman(NamedTuple):
    statistic: float
    pvalue: float


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Held-out scores of several models. Metrics keep their own sign: a lower `mse` is better.

    `compare` makes it. Each parameter is also an attribute.

    Parameters
    ----------
    scores : DataFrame
        Columns dataset, model, repeat, metric and score.
    task_scores : DataFrame
        The same with a task column; for a pooled metric, its value within the task.
    fits : DataFrame
        Columns dataset, model, repeat, n_train, n_test, params (as tuned), converged and seconds.
    metric : str
        The metric that ranks and tests use.
    model_types : dict
        For each model that was given, its family, such as "AGILE" or "Graph". It is None for
        another library's model.
    meaningless : set of (data set, baseline)
        The baselines that mean nothing for a data set. The tables above hold their scores, and
        `relevant` leaves them out.
    holdout : {"rows", "tasks"}
        What the splits held out.
    jackknife_scores : DataFrame
        As `scores`, with a part column: the score when one of ten random parts of the test rows is
        left out. They show the verdict how much a gain depends on the sample of rows.
    richer : set of names
        The models and baselines that have groupings, curves or products.
    small_tasks : set of (data set, task)
        The tasks of fewer than five labelled rows, which a report does not name.
    outcome : optional
        For a report's own cross-validation only: the model's prediction of each row.
    """

    scores: pd.DataFrame
    task_scores: pd.DataFrame
    fits: pd.DataFrame
    metric: str
    model_types: Mapping[Any, str | None] = field(default_factory=dict)
    meaningless: frozenset[tuple[Any, str]] = frozenset()
    holdout: str = "rows"
    jackknife_scores: pd.DataFrame | None = None
    richer: frozenset[Any] = frozenset()
    small_tasks: frozenset[tuple[Any, Any]] = frozenset()
    outcome: Outcome | None = None

    @property
    def baselines(self) -> list[str]:
        """The names of the baselines among the models."""
        names = [INDEPENDENT, POOLED, *(n for n in _UNRANKED if n not in self.model_types)]
        present = set(self.scores["model"].unique())
        return [name for name in names if name in present]

    @property
    def relevant(self) -> "Comparison":
        """The same comparison without the baselines that mean nothing for their data set."""
        if not self.meaningless:
            return self
        tables = {}
        for name in ("scores", "task_scores", "fits"):
            table = getattr(self, name)
            pairs = table.set_index(["dataset", "model"]).index
            tables[name] = table[~pairs.isin(list(self.meaningless))].reset_index(drop=True)
        return replace(self, meaningless=frozenset(), **tables)

    @property
    def summary(self) -> pd.DataFrame:
        """The mean and standard deviation over repeats, by data set, model and metric."""
        grouped = self.scores.groupby(["dataset", "model", "metric"], sort=False)["score"]
        return grouped.agg(["mean", "std"]).reset_index()

    @property
    def means(self) -> pd.DataFrame:
        """Mean scores, with a row a data set and a column a model."""
        summary = self.summary
        own = summary[summary["metric"] == self.metric]
        table = own.pivot(index="dataset", columns="model", values="mean")
        return table.loc[own["dataset"].unique(), own["model"].unique()]

    @property
    def ranks(self) -> pd.Series:
        """Each model's mean rank over the data sets, best (1) first.

        Of the baselines, only "independent" and "pooled" are ranked.
        """
        return self._ranks.mean().sort_values(kind="stable").rename("rank")

    @property
    def friedman(self) -> Friedman:
        """Whether the ranks differ by more than chance. NaN with one data set or one model."""
        ranks = self._ranks.to_numpy()
        n, k = ranks.shape
        if n < 2 or k < 2:
            return Friedman(math.nan, math.nan)
        centred = ranks - (k + 1) / 2
        total = (centred**2).sum()  # Dividing by it corrects for ties.
        statistic = (k - 1) * (centred.sum(axis=0) ** 2).sum() / total if total else 0.0
        return Friedman(float(statistic), float(stats.chi2.sf(statistic, k - 1)))

    @property
    def critical_difference(self) -> float:
        """The least difference of mean ranks that Nemenyi's test finds significant at 5%."""
        count = len(self.ranks)
        if count < 2:
            return math.nan
        return float(stats.studentized_range.ppf(0.95, count, np.inf) * self._rank_scale)

    @property
    def nemenyi(self) -> pd.DataFrame:
        """The p-value of each pair of models."""
        ranks = self.ranks
        ranges = ranks.apply(lambda rank: (ranks - rank).abs()) / self._rank_scale
        return ranges.map(lambda q: stats.studentized_range.sf(q, len(ranks), np.inf) if q else 1.0)

    def by(self, metric: str) -> "Comparison":
        """The same comparison, ranked and tested by another of its metrics.

        Parameters
        ----------
        metric : str
            One of the names that `compare` was given in `scoring`.
        """
        name = metric_named(metric, "metric").name
        check_choice("metric", name, self.scores["metric"].unique().tolist())
        return replace(self, metric=name)

    def __repr__(self) -> str:
        relevant = self.relevant
        means, ranks = relevant.means.T, relevant.ranks
        order = [*ranks.index, *means.index.difference(ranks.index, sort=False)]
        table = means.loc[order].assign(rank=ranks)
        text = table.to_string(float_format="{:.4g}".format, na_rep="–")
        return f"Mean held-out {self.metric}\n{text}"

    @property
    def _ranks(self) -> pd.DataFrame:
        """Repeats share rows, so only data sets count as independent trials."""
        means, counts = self.means, self.scores.groupby("model", sort=False)["dataset"].nunique()
        unranked = set(self.baselines).intersection(_UNRANKED)
        ranked = [name for name in means if name not in unranked and counts[name] == len(means)]
        return means[ranked].dropna().rank(axis=1, ascending=METRICS[self.metric].sign < 0)

    @property
    def _rank_scale(self) -> float:
        n, k = self._ranks.shape
        return math.sqrt(k * (k + 1) / (12 * n)) if n else math.nan
