"""Each metric as sums over a `Truth`, for all tasks at once. NaN means undefined."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from polytask._errors import InputError
from polytask._parameters import listed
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


def _log_loss(truth: Truth, probabilities: Array) -> Array:
    return truth.means(_surprise(np.where(truth.positive, probabilities, 1 - probabilities)))


def _log_loss_by_row(truth: Truth, probabilities: Array) -> Array:
    return ratio(truth.sums(truth.positive * _surprise(probabilities)), truth.sums(truth.positive))


def _surprise(probabilities: Array) -> Array:
    """Finite even for a sure prediction that is wrong."""
    return -np.log(np.maximum(probabilities, np.finfo(float).eps))


def _brier(truth: Truth, probabilities: Array) -> Array:
    return truth.means((truth.positive - probabilities) ** 2)


def _brier_by_row(truth: Truth, probabilities: Array) -> Array:
    return truth.known.shape[1] * _brier(truth, probabilities)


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


Formula = Callable[[Truth, Array], Array]


@dataclass(frozen=True)
class Metric:
    name: str
    formula: Formula
    reads: Literal["scores", "labels", "probabilities", "values"]
    pools: bool = False
    sign: int = 1  # Times the metric, higher is better.
    by_row: Formula | None = None  # For a multi-class target, if not the usual overall value.

    @property
    def classifies(self) -> bool:
        return self.reads != "values"

    def by_task(self, truth: Truth, output: Array) -> Array:
        """`output` is n x k; for a metric of labels, it is the scores less their thresholds."""
        return self.formula(truth, self._entries(truth, output))

    def overall(self, truth: Truth, output: Array) -> float:
        if truth.exclusive and self.by_row is not None:
            return defined_mean(self.by_row(truth.pooled(), self._entries(truth, output)))
        if self.pools:  # Targets' own levels and units would pass for an ability to predict.
            truth = truth.pooled(by_target=self.reads in ("scores", "values"))
        return defined_mean(self.by_task(truth, output))

    def _entries(self, truth: Truth, output: Array) -> Array:
        return truth.decide(output) if self.reads == "labels" else output[truth.known]


METRICS = {
    metric.name: metric
    for metric in (
        Metric("auc", _auc, "scores"),
        Metric("average_precision", _average_precision, "scores"),
        # With one class a row, the share of right rows equals the pooled F1.
        Metric("accuracy", _accuracy, "labels", by_row=_f1),
        Metric("f1_macro", _f1, "labels"),
        Metric("f1_micro", _f1, "labels", pools=True),
        Metric("auc_pooled", _auc, "scores", pools=True),
        Metric("log_loss", _log_loss, "probabilities", True, -1, _log_loss_by_row),
        Metric("brier", _brier, "probabilities", True, -1, _brier_by_row),
        Metric("mse", _mse, "values", sign=-1),
        Metric("nmse", _nmse, "values", sign=-1),
        Metric("r2", _r2, "values"),
        Metric("r2_pooled", _r2, "values", pools=True),
    )
}
_SCIKIT_LEARN_NAMES = {
    "roc_auc": "auc",
    "roc_auc_ovr": "auc",
    "f1": "f1_macro",
    "neg_log_loss": "log_loss",
    "neg_brier_score": "brier",
    "neg_mean_squared_error": "mse",
}


def metric_named(name: Any, parameter: str = "scoring") -> Metric:
    """By our name or by scikit-learn's."""
    name = _SCIKIT_LEARN_NAMES.get(name, name) if isinstance(name, str) else name
    if not isinstance(name, str) or name not in METRICS:
        known = listed(METRICS, len(METRICS))
        raise InputError(f"{parameter} must be one of {known}; got {name!r}.")
    return METRICS[name]


def choose_metric(name: str | None, classify: bool) -> Metric:
    """The named metric, or the default, for a classifier or a regressor."""
    if name is None:
        return METRICS["auc" if classify else "mse"]
    metric = metric_named(name)
    if metric.classifies != classify:
        raise InputError(
            f"scoring={name!r} does not suit a {'classifier' if classify else 'regressor'}. "
            f"Choose from {listed([n for n, m in METRICS.items() if m.classifies == classify])}."
        )
    return metric


def defined_mean(values: Array) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else np.nan
