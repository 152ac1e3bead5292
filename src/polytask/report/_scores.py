"""The sections about held-out scores."""

from typing import Any

import numpy as np
import pandas as pd

from polytask import plot
from polytask.metrics._formulas import METRICS
from polytask.model_selection import Comparison
from polytask.model_selection._comparison import INDEPENDENT, POOLED
from polytask.plot._comparison import task_means
from polytask.plot._style import metric_label, plain
from polytask.report._blocks import (
    MOST_ROWS,
    Block,
    Cell,
    Section,
    Table,
    column_format,
    counted,
    number,
    picture,
    some_of,
)

_MEANINGS = {
    "auc": (
        "AUC is the chance that a positive row outscores a negative one: 0.5 is guessing, 1 "
        "is perfect."
    ),
    "average_precision": (
        "Average precision is 1 when all positive rows come first, and the share of "
        "positives when guessing."
    ),
    "f1": "F1 balances missed positives against false alarms: 1 is perfect.",
    "nmse": "A normalised squared error of 1 is no better than a task's mean.",
    "r2": (
        "R² is the share of the variation that is predicted: 0 is no better than the mean, 1 "
        "is perfect."
    ),
}
_BASELINES = (
    "The independent baseline fits each task alone, with a ridge penalty. The pooled baseline "
    "gives all tasks the same coefficients and their own intercepts; it suits one outcome "
    "measured at several sites, and must fail where tasks are opposites, such as the classes of "
    "one target. A model's lead can also come from its other traits, such as selecting features."
)
_INTERVALS = (
    "Intervals are Nadeau and Bengio's corrected t intervals, which allow for splits that share "
    "rows, and are widened when the best of several models is judged. They are approximate. They "
    "speak of new rows like these, from the same tasks. Related rows, such as one patient's "
    "visits, make all scores too good unless they were named as groups."
)


def overall_table(comparison: Comparison, dataset: Any) -> Table:
    summary = comparison.summary[comparison.summary["dataset"] == dataset]
    columns, header = [[Cell(str(name)) for name in summary["model"].unique()]], ["Model"]
    for name, part in summary.groupby("metric", sort=False):
        show = column_format(part["mean"])
        cells = _marked(part["mean"].to_numpy(), METRICS[name].sign, show)
        spreads = ["" if np.isnan(std) else f" ± {show(std)}" for std in part["std"]]
        columns.append([Cell(c.text + s, c.best) for c, s in zip(cells, spreads, strict=True)])
        label = metric_label(name)
        header.append(label[0].upper() + label[1:])
    caption = "Held-out scores: mean ± standard deviation over the splits. The best is in bold."
    return Table(caption, header, list(zip(*columns, strict=True)), open_rows=MOST_ROWS)


def by_task(comparison: Comparison, dataset: Any, model: Any) -> list[Block]:
    means, sign = task_means(comparison, dataset), METRICS[comparison.metric].sign
    if len(means) < 2:
        return []
    header, show = ["Task", *map(str, means.columns)], column_format(means.to_numpy().ravel())
    # In the tasks' own order: sorted by gain, the rows in sight would be only the winners.
    rows = [
        [plain(task), *_marked(scores.to_numpy(), sign, show)]
        for task, scores in means.head(MOST_ROWS).iterrows()
    ]
    blocks: list[Block] = []
    if INDEPENDENT in means and model != INDEPENDENT:
        gains = sign * (means[model] - means[INDEPENDENT])
        gains = gains.mask(
            gains.abs() <= 1e-12 * means[model].abs(), 0.0
        )  # Ties, but for rounding.
        header.append("Gain")
        rows = [[*row, show(gain)] for row, gain in zip(rows, gains, strict=False)]
        blocks.append(_tally(gains, model))
        if gains.count():
            caption = f"The gain of {model} over the independent baseline, for each task."
            blocks.append(
                picture(caption, (8.5, 3.0), plot.task_gains, comparison, model, dataset=dataset)
            )
    name = comparison.metric.removesuffix("_pooled")
    caption = f"Held-out {'F1' if name.startswith('f1') else metric_label(name)} of each task."
    return [*blocks, Table(caption, header, rows, total=len(means))]


def _tally(gains: pd.Series, model: Any) -> str:
    losses = gains[gains < 0].sort_values().index.tolist()
    text = (
        f"Against fitting each task alone, {model} scored better on {(gains > 0).sum():,} of "
        f"{counted(gains.count(), 'task')}"
    )
    text += f" and worse on {len(losses):,} (most on {some_of(losses, 5)})." if losses else "."
    if gains.isna().any():
        undefined = counted(gains.isna().sum(), "task")
        text += f" The score is undefined for {undefined}, for want of varied held-out rows."
    return f"{text} Trust the pattern more than any one task's score, which rests on fewer rows."


def method(comparison: Comparison) -> list[Block]:
    fits = comparison.fits
    splits = counted(fits["repeat"].nunique(), "random split")
    blocks: list[Block] = [
        f"Every model was fitted anew, with any tuning, on {splits} of the rows, the same for all "
        "models, and scored on rows that it had not seen: about "
        f"{100 * (fits['n_test'] / fits['n_train']).mean():.0f} for every 100 labelled rows that "
        "it learnt from."
    ]
    if {INDEPENDENT, POOLED} <= set(fits["model"]):
        blocks += [_BASELINES, _INTERVALS]
    names = comparison.scores["metric"].unique()
    meanings = [
        text for start, text in _MEANINGS.items() if any(n.startswith(start) for n in names)
    ]
    return [*blocks, " ".join(meanings)] if meanings else blocks


def ranking(comparison: Comparison) -> Section:
    """Across data sets. With one, ranks say nothing that its scores do not."""
    ranks, sign = comparison.ranks, METRICS[comparison.metric].sign
    means = comparison.means[ranks.index]
    if min(means.dropna().shape) < 2:
        return Section("", [])
    pvalue, count = comparison.friedman.pvalue, len(means.dropna())
    finding = "differ by more than chance" if pvalue < 0.05 else "could differ this much by chance"
    weak = " So few data sets can show only very large differences." if count < 10 else ""
    leaders = " and ".join(map(str, ranks.index[ranks == ranks.iloc[0]]))
    rows = [
        [str(name), *_marked(row.to_numpy(), sign, column_format(row))]
        for name, row in means.iterrows()
    ]
    return Section(
        "Ranks over the data sets",
        [
            f"The best mean rank over {count} data sets, {ranks.iloc[0]:.2f}, belongs to "
            f"{leaders}. The ranks {finding} (Friedman's test, p = {number(pvalue, 2)}).{weak}",
            picture(
                "Mean ranks; 1 is best. A bar joins models that Nemenyi's test cannot "
                "tell apart at 5%.",
                (8.5, 1.6 + 0.2 * len(ranks)),
                plot.critical_difference,
                comparison,
            ),
            Table(
                f"Held-out {metric_label(comparison.metric)}, as the mean over the splits.",
                ["Data set", *map(str, means.columns)],
                rows,
                open_rows=MOST_ROWS,
            ),
        ],
    )


def _marked(scores: Any, sign: int, show: Any) -> list[Cell]:
    """Scores as cells, with those marked that read the same as the best."""
    best = show(sign * pd.Series(sign * scores).max())
    return [Cell(show(score), show(score) == best and not np.isnan(score)) for score in scores]
