"""Each metric as sums over a `Truth`, for all tasks at once. NaN means undefined."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from polytask._parameters import check_choice, listed
from polytask._typing import Array
from polytask.metrics._truth import Ranking, Truth, ratio


def _auc(truth: Truth, scores: Array) -> Array:
    ranking = Ranking.of(truth.task, scores)
    hits, misses = (ranking.at_level(truth.weight * s) for s in (truth.positive, ~truth.positive))
    pairs = np.bincount(ranking.task, misses * (ranking.running(hits) - hits / 2), len(truth.tasks))
    return ratio(pairs, truth.sums(truth.positive) * truth.sums(~truth.positive))


def _average_precision(truth: Truth, scores: Array) -> Array:
    ranking = Ranking.of(truth.task, scores)
    hits = ranking.at_level(truth.weight * truth.positive)
    precision = ratio(ranking.running(hits), ranking.running(ranking.at_level(truth.weight)))
    area = np.bincount(ranking.task, hits * precision, len(truth.tasks))
    return ratio(area, truth.sums(truth.positive))


def _accuracy(truth: Truth, called: Array) -> Array:
    return truth.means(called == truth.positive)


def _f1(truth: Truth, called: Array) -> Array:
    hits = truth.sums(called & truth.positive)
    return ratio(2 * hits, truth.sums(called) + truth.sums(truth.positive))


def _mse(truth: Truth, predicted: Array) -> Array:
    return truth.means((truth.y - predicted) ** 2)


def _nmse(truth: Truth, predicted: Array) -> Array:
    # Measured from one of its own values, a constant target has a variance of exactly 0.
    origin = np.zeros(len(truth.tasks))
    origin[truth.task] = truth.y
    y = truth.y - origin[truth.task]
    return ratio(_mse(truth, predicted), truth.means((y - truth.means(y)[truth.task]) ** 2))


def _r2(truth: Truth, predicted: Array) -> Array:
    return 1 - _nmse(truth, predicted)


@dataclass(frozen=True)
class Metric:
    name: str
    formula: Callable[[Truth, Array], Array]
    reads: Literal["scores", "labels", "values"]
    pools: bool = False
    sign: int = 1  # Times the metric, higher is better.

    @property
    def classifies(self) -> bool:
        return self.reads != "values"

    def by_task(self, truth: Truth, output: Array) -> Array:
        """`output` is n x k: scores, or for a metric of labels, scores less their thresholds."""
        entries = truth.decide(output) if self.reads == "labels" else output[truth.known]
        return self.formula(truth, entries)

    def overall(self, truth: Truth, output: Array) -> float:
        if self.name == "accuracy" and truth.exclusive:
            return METRICS["f1_micro"].overall(truth, output)  # With one class a row, the same.
        return defined_mean(self.by_task(truth.pooled() if self.pools else truth, output))


METRICS = {
    metric.name: metric
    for metric in (
        Metric("auc", _auc, "scores"),
        Metric("average_precision", _average_precision, "scores"),
        Metric("accuracy", _accuracy, "labels"),
        Metric("f1_macro", _f1, "labels"),
        Metric("f1_micro", _f1, "labels", pools=True),
        Metric("auc_pooled", _auc, "scores", pools=True),
        Metric("mse", _mse, "values", sign=-1),
        Metric("nmse", _nmse, "values", sign=-1),
        Metric("r2", _r2, "values"),
        Metric("r2_pooled", _r2, "values", pools=True),
    )
}


def metrics_for(classify: bool) -> list[Metric]:
    return [metric for metric in METRICS.values() if metric.classifies == classify]


def choose_metric(name: str | None, classify: bool) -> Metric:
    """The named metric, or the default, for a classifier or a regressor."""
    if name is None:
        return METRICS["auc" if classify else "mse"]
    check_choice("scoring", name, METRICS)
    if METRICS[name].classifies != classify:
        raise ValueError(
            f"scoring={name!r} does not suit a {'classifier' if classify else 'regressor'}. "
            f"Choose from {listed([metric.name for metric in metrics_for(classify)])}."
        )
    return METRICS[name]


def defined_mean(values: Array) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else np.nan
