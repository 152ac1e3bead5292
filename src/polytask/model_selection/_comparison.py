"""The result of `compare`: tables, ranks and tests."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import stats

from polytask._parameters import check_choice
from polytask.metrics._formulas import METRICS

if TYPE_CHECKING:
    import pandas as pd


class Friedman(NamedTuple):
    statistic: float
    pvalue: float


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Held-out scores of several models. Metrics keep their own sign: a lower `mse` is better.

    Attributes
    ----------
    scores : DataFrame
        Columns dataset, model, repeat, metric and score.
    task_scores : DataFrame
        The same with a task column; for a pooled metric, its value within the task.
    fits : DataFrame
        Columns dataset, model, repeat, n_train, n_test, params (as tuned), converged and seconds.
    metric : str
        The metric that ranks and tests use.
    """

    scores: "pd.DataFrame"
    task_scores: "pd.DataFrame"
    fits: "pd.DataFrame"
    metric: str

    @property
    def summary(self) -> "pd.DataFrame":
        """The mean and standard deviation over repeats, by data set, model and metric."""
        grouped = self.scores.groupby(["dataset", "model", "metric"], sort=False)["score"]
        return grouped.agg(["mean", "std"]).reset_index()

    @property
    def means(self) -> "pd.DataFrame":
        """Mean scores, with a row a data set and a column a model."""
        own = self.summary[self.summary["metric"] == self.metric]
        table = own.pivot(index="dataset", columns="model", values="mean")
        return table.loc[own["dataset"].unique(), own["model"].unique()]

    @property
    def ranks(self) -> "pd.Series":
        """Each model's mean rank over the data sets, best (1) first."""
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
        if len(self.ranks) < 2:
            return math.nan
        return float(stats.studentized_range.ppf(0.95, len(self.ranks), np.inf) * self._rank_scale)

    @property
    def nemenyi(self) -> "pd.DataFrame":
        """The p-value of each pair of models."""
        ranks = self.ranks
        ranges = ranks.apply(lambda rank: (ranks - rank).abs()) / self._rank_scale
        return ranges.map(lambda q: stats.studentized_range.sf(q, len(ranks), np.inf) if q else 1.0)

    def by(self, metric: str) -> "Comparison":
        """The same comparison, ranked and tested by another of its metrics."""
        check_choice("metric", metric, self.scores["metric"].unique().tolist())
        return replace(self, metric=metric)

    def __repr__(self) -> str:
        table = self.means.T.loc[self.ranks.index].assign(rank=self.ranks)
        return f"Mean held-out {self.metric}\n{table.to_string(float_format='{:.4g}'.format)}"

    @property
    def _ranks(self) -> "pd.DataFrame":
        """Repeats share rows, so only data sets count as independent trials."""
        return self.means.dropna().rank(axis=1, ascending=METRICS[self.metric].sign < 0)

    @property
    def _rank_scale(self) -> float:
        n, k = self._ranks.shape
        return math.sqrt(k * (k + 1) / (12 * n)) if n else math.nan
