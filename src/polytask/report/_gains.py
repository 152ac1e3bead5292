"""One data set's held-out scores, and an interval for a model's gain over another."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from polytask._charts.comparison import one_of
from polytask._typing import Array
from polytask.metrics._formulas import METRICS, defined_mean
from polytask.model_selection import Comparison

# A difference within this share of the baseline's score is as good as none, however steady.
_NEGLIGIBLE = 1e-3
# A claim has one direction, so at this level chance alone makes it once in twenty times.
LEVEL = 0.9


@dataclass(frozen=True)
class Gain:
    """A model's lead over a baseline on the same splits. Positive is better, for errors too."""

    baseline_score: float
    mean: float
    margin: float  # Half the width of the interval; NaN where the splits cannot give one.

    @property
    def finding(self) -> str:
        if math.isnan(self.margin):
            return "same" if self.mean == 0 else "unknown"
        if abs(self.mean) + self.margin <= _NEGLIGIBLE * abs(self.baseline_score):
            return "same"
        if abs(self.mean) <= self.margin:
            return "unclear"
        return "better" if self.mean > 0 else "worse"


class Scores:
    """Without the baselines that mean nothing there.

    It keeps plain dicts, since pandas would take longer to query than a small model takes to fit.
    """

    def __init__(self, comparison: Comparison, dataset: Any = None) -> None:
        self.comparison = comparison = comparison.relevant
        self.dataset = one_of(dataset, comparison.scores["dataset"].unique(), "dataset")
        self.metric, self.sign = comparison.metric, METRICS[comparison.metric].sign
        self._splits = self._grouped(comparison.scores, "repeat")
        self._parts = self._grouped(comparison.jackknife_scores, "repeat", "part")
        self.fits = [fit for fit in comparison.fits.itertuples() if fit.dataset == self.dataset]
        self.metrics = list(dict.fromkeys(metric for metric, _ in self._splits))
        self.models = list(dict.fromkeys(fit.model for fit in self.fits))
        self.baselines = [name for name in comparison.baselines if name in self.models]
        self.means = self.means_of(self.metric)
        tasks = comparison.task_scores
        self.n_tasks = tasks["task"][tasks["dataset"] == self.dataset].nunique()

    def splits(self, metric: str, model: Any) -> Array:
        return np.array([*self._splits[metric, model].values()], dtype=float)

    def means_of(self, metric: str) -> dict[Any, float]:
        return {model: defined_mean(self.splits(metric, model)) for model in self.models}

    def ranked(self, models: Any) -> list[Any]:
        """Those that have a score, best first."""
        defined = (model for model in models if not math.isnan(self.means[model]))
        return sorted(defined, key=lambda model: -self.sign * self.means[model])

    def gain(self, model: Any, baseline: Any, tried: int = 1) -> Gain:
        """The mean gain over the splits and its interval, widened for `tried` models (Bonferroni).

        The mean is uncertain because few splits were drawn, which their spread shows, and because
        all were drawn from one sample of rows, which the jackknife of the test rows shows. Without
        that, Nadeau and Bengio's rule takes the second variance as the spread × n_test / n_train.
        """
        _, own, other = self._paired(self._splits, model, baseline)
        gains = self.sign * (own - other)
        score, mean = defined_mean(other), defined_mean(gains)
        repeats, own, other = self._paired(self._parts, model, baseline)
        by_split = [(own - other)[repeats == repeat] for repeat in np.unique(repeats)]
        spare = np.array([len(parts) - 1 for parts in by_split if len(parts) > 1])
        variances = spare * [parts.var() for parts in by_split if len(parts) > 1]
        if self.comparison.outcome is not None:
            # A tested row also trains the other folds' models, which can double the variance.
            margin = stdtrit(spare.sum(), (1 + LEVEL) / 2) * math.sqrt(2 * variances.sum())
            return Gain(score, mean, float(margin) or math.nan)
        # Equal gains, as from counts on a few rows, do not show that there is no noise.
        if len(gains) < 2 or gains.std(ddof=1) <= 1e-9 * abs(mean):
            return Gain(score, mean, math.nan)

        sizes = np.sum([(f.n_test, f.n_train) for f in self.fits if f.model == model], axis=0)
        tested, spread, freedom = sizes[0] / sizes.sum(), gains.var(ddof=1), len(gains) - 1.0
        of_splits, of_rows = spread / len(gains), spread * tested / (1 - tested)
        if len(spare):
            of_rows = tested * variances.mean()
            # Splits that share test rows measure much the same thing.
            rows_freedom = spare.sum() / (1 + tested * (len(by_split) - 1))
            weights = of_splits**2 / freedom + of_rows**2 / rows_freedom
            freedom = (of_splits + of_rows) ** 2 / weights  # Satterthwaite's.
        quantile = stdtrit(freedom, 1 - (1 - LEVEL) / 2 / tried)
        return Gain(score, mean, float(quantile * math.sqrt(of_splits + of_rows)))

    def _grouped(self, table: pd.DataFrame | None, *keys: str) -> dict[Any, dict[Any, float]]:
        """By metric and model, and then by the keys."""
        found: dict[Any, dict[Any, float]] = defaultdict(dict)
        names = () if table is None else ("dataset", "metric", "model", "score", *keys)
        columns = (table[name].tolist() for name in names)  # type: ignore[index]
        for dataset, metric, model, score, *key in zip(*columns, strict=True):
            if dataset == self.dataset:
                found[metric, model][tuple(key)] = score
        return found

    def _paired(self, grouped: Any, first: Any, second: Any) -> Array:
        """The repeat and the two models' scores, wherever both have one."""
        own, other = grouped[self.metric, first], grouped[self.metric, second]
        rows = np.reshape([(key[0], own[key], other.get(key, np.nan)) for key in own], (-1, 3))
        return rows[~np.isnan(rows).any(axis=1)].T
