"""What can be read from the result of `compare`."""

from typing import Any

import numpy as np
import pandas as pd

from polytask._charts.chart import COLORS, Axis, Chart, Mark, rows
from polytask._errors import InputError
from polytask._parameters import listed
from polytask.metrics._truth import ratio
from polytask.model_selection import Comparison


def mean_ranks(ranks: pd.Series, critical_difference: float) -> Chart:
    """Two bars overlap exactly where Nemenyi's test cannot tell their models apart."""
    x, y, half = ranks.to_numpy(), np.arange(len(ranks)), critical_difference / 2
    marks = [
        Mark("segments", np.c_[x - half, x + half], np.c_[y, y], COLORS[0], 1.4),
        Mark("dots", x, y, COLORS[0], 4.5),
    ]
    axis = Axis(f"mean rank, ± half the critical difference of {critical_difference:.2f}", "count")
    return Chart((6.4, 1.0 + 0.25 * len(ranks)), axis, rows(ranks.index.tolist()), marks)


def task_means(comparison: Comparison, dataset: Any) -> pd.DataFrame:
    """Mean scores over the repeats, with a row a task and a column a model."""
    scores = comparison.task_scores
    dataset = one_of(dataset, scores["dataset"].unique(), "dataset")
    own = scores[(scores["dataset"] == dataset) & (scores["metric"] == comparison.metric)]
    (row, tasks), (column, models) = own["task"].factorize(), own["model"].factorize()
    values, shape = own["score"].to_numpy(dtype=float), (len(tasks), len(models))
    at = row * len(models) + column
    totals = (
        np.bincount(at, part, np.prod(shape)) for part in (np.nan_to_num(values), ~np.isnan(values))
    )
    return pd.DataFrame(ratio(*totals).reshape(shape), tasks, models)


def one_of(name: Any, names: Any, what: str) -> Any:
    """The name, or the first if it is None."""
    names = list(names)
    if name is not None and name not in names:
        raise InputError(f"The comparison has no {what} {name!r}; it has {listed(names)}.")
    return names[0] if name is None else name
