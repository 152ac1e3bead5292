"""Held-out scores, also in words for a reader who does not know the metrics by name."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from polytask.cli._training import Training
from polytask.metrics._formulas import METRICS
from polytask.metrics._outcome import Outcome

MEANINGS = {
    "auc": "how often a positive row scores above a negative row of its task; 0.5 is chance",
    "auc_pooled": "how often a positive row scores above a negative one, over all tasks",
    "average_precision": "the share of positives among the rows that score highest",
    "accuracy": "the share of labels that are predicted rightly; with --task, averaged over tasks",
    "f1_macro": "the F1 score, which balances missed and false positives, averaged over tasks",
    "f1_micro": "the F1 score, which balances missed and false positives, over all tasks",
    "log_loss": "the error of the probabilities, which punishes confident mistakes",
    "brier": "the mean squared error of the probabilities",
    "mse": "the mean squared error, averaged over tasks",
    "nmse": "the mean squared error over the target's variance, averaged over tasks",
    "r2": "the share of the variance within a task that is explained, averaged over tasks",
    "r2_pooled": "the share of the variance of all rows that is explained",
}
_HOW_TO_FIT = {
    "independent": "give --model ridge",
    "pooled": "give --model graph --set alpha=inf",
    "ignore_task": "give --model ridge, and name the task column with --drop in place of --task",
    "best_view": "give only that view's file, or name its columns with --features",
}
# Folds shift a small site's level in turn, which spoils any ranking within that site.
_FOR_SITES = ("auc_pooled", "f1_micro", "log_loss", "brier", "mse", "r2_pooled")


def of_outcome(outcome: Outcome, classify: bool) -> dict[str, float]:
    """By metric, over all held-out rows at once."""
    # Of two classes, accuracy is a mean over the sites, which small sites with no event flatter.
    for_sites = _FOR_SITES + ("accuracy",) * outcome.truth.exclusive
    return {
        metric.name: outcome.overall(metric)
        for metric in outcome.metrics(classify)
        if (metric.name in for_sites if outcome.truth.is_long else "pooled" not in metric.name)
    }


def of_search(search: Any) -> dict[str, float]:
    """Each fold is scored by the other folds' choice, since the best score flatters the winner."""
    columns = [search.cv_results_[f"split{fold}_test_score"] for fold in range(search.n_splits_)]
    scores, metric = np.ma.masked_invalid(columns), METRICS[search.scoring_]
    others = ~np.eye(len(scores), dtype=bool)
    chosen = [scores[folds].mean(axis=0).argmax() for folds in others]
    return {metric.name: metric.sign * float(scores[np.arange(len(scores)), chosen].mean())}


def how_to_fit(verdict: str) -> list[str]:
    """For the baseline that a verdict recommends."""
    return [
        f"To fit the baseline {name!r} with `polytask fit`, {how}."
        for name, how in _HOW_TO_FIT.items()
        if repr(name) in verdict
    ]


def shown_metrics(scoring: str | None, training: Training) -> list[str]:
    """The metric that decides, and then those that are easier to judge."""
    pooled = "_pooled" * (training.data.task_column is not None)  # One site's rows say little.
    several = training.data.y.ndim > 1
    if training.classify:
        names = ["log_loss", f"auc{pooled}", "f1_macro" if several else "accuracy"]
    else:  # By mse, the target in the largest units would decide for all.
        names = [f"r2{pooled}", "mse"] if several else ["mse", f"r2{pooled}"]
    return list(dict.fromkeys([scoring.lower(), *names] if scoring else names))


def in_words(scores: Mapping[str, float], many_classes: bool, long: bool) -> str | None:
    """The one score that says most, or None if it is undefined."""
    if "mse" in scores:
        name, text = "r2_pooled" if long else "r2", "explains {} of the target's variance"
    elif many_classes:
        name, text = "accuracy", "predicts the right class for {} of the rows"
    else:
        name = "auc_pooled" if long else "auc"
        text = "scores a positive row above a negative one {} of the time, where chance is 50%"
    value = scores.get(name)
    if value is None or value != value:
        return None
    if value <= 0 and "mse" in scores:
        return "the model does no better than the target's mean."
    if value <= 0.5 and name.startswith("auc"):
        return "the model does no better than chance."
    return f"the model {text.format(_percent(value))}."


def _percent(share: float) -> str:
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"
