"""Comparisons with made-up scores, for what reads them."""

import pandas as pd

from polytask.model_selection import Comparison


def comparison_of(scores, metric="auc", n_datasets=1, n_tasks=2, converged=True):
    """From each model's score on each split, alike for every data set and task."""
    rows = [
        {"dataset": f"set {k}", "model": model, "repeat": repeat, "metric": metric, "score": score}
        for k in range(n_datasets)
        for model, values in scores.items()
        for repeat, score in enumerate(values)
    ]
    table = pd.DataFrame(rows)
    by_task = pd.concat([table.assign(task=task) for task in range(n_tasks)], ignore_index=True)
    fits = table[["dataset", "model", "repeat"]].assign(converged=converged, n_train=80, n_test=20)
    return Comparison(table, by_task, fits, metric)
