"""The sections about held-out scores."""

from typing import Any

import numpy as np
import pandas as pd

from polytask import plot
from polytask._parameters import counted, plural
from polytask.metrics._formulas import METRICS
from polytask.model_selection import Comparison
from polytask.model_selection._comparison import (
    CONSTANT,
    IGNORE_TASK,
    INDEPENDENT,
    LINEAR,
    TASK_MEANS,
    TREES,
)
from polytask.plot._comparison import task_means
from polytask.plot._style import metric_label, plain, task_metric_label
from polytask.report._blocks import (
    MOST_ROWS,
    Cell,
    Element,
    Listing,
    Section,
    column_format,
    number,
    picture,
    some_of,
)
from polytask.report._verdict import BASELINE_WORDS, gain

# By the start of a metric's name.
_MEANINGS = {
    "auc": "AUC is the chance that a row of a class outscores a row that is not of it: 0.5 is "
    "guessing, and 1 is perfect.",
    "accuracy": "Accuracy is the share of right answers.",
    "average_precision": "Average precision is 1 when all positive rows come first, and the "
    "share of positives when guessing.",
    "brier": "The Brier score is the mean squared error of the probabilities: lower is better.",
    "f1": "F1 balances missed positives against false alarms: 1 is perfect.",
    "log_loss": "Log loss judges the probabilities, and punishes confident mistakes most: lower "
    "is better.",
    "mse": "The mean squared error is in the target's units, squared: lower is better.",
    "nmse": "A normalised squared error of 1 is no better than a task's mean.",
    "r2": "R² is the share of the variation that is predicted: 0 is no better than the mean, and "
    "1 is perfect.",
}
_BASELINES = (
    "The baselines that use the features linearly draw their effects towards zero, by an amount "
    "that is learnt. A model's lead over them can also come from its other traits, such as "
    "selecting features."
)
_FROM_ALL_ROWS = {"Hierarchical": "mixed model's variances", "ViewRidge": "views' weights"}
NO_SKILL = "It does not clearly beat predicting the same for every row."
_EASIEST = ("r2_pooled", "r2", "auc_pooled", "auc", "accuracy")
_INTERVALS = (
    "The intervals for gains allow for chance in which {0} were in the data, and in how they were "
    "split. They are approximate, and speak of new {0} like these. Rows that are related, "
    "in a way that the model does not know of, make all scores too good unless they were named as "
    "groups (--group in the command)."
)


def gist(comparison: Comparison, dataset: Any, name: Any) -> str:
    """By the metric that is easiest to read."""
    scores = comparison.scores
    defined = set(scores.loc[scores["model"] == name].dropna()["metric"])
    metric = next((own for own in _EASIEST if own in defined), comparison.metric)
    means = comparison.by(metric).means.loc[dataset]
    means = means.map((lambda x: f"{x:z.3f}".replace("-", "−")) if metric in _EASIEST else number)
    label = metric_label(metric).removesuffix(" over all rows")
    where = comparison.holdout + " of the same tasks" * (TASK_MEANS in means)
    text = f"On held-out {where}, its {label} is {means[name]}."
    if TASK_MEANS in means:
        text += f" The tasks' means alone, with no feature, give {means[TASK_MEANS]}."
    if CONSTANT in means and gain(comparison, dataset, name, CONSTANT).finding != "better":
        text += f" {NO_SKILL}"
    return text


def overall(comparison: Comparison, dataset: Any, n_tasks: int) -> list[Element]:
    """Best model first."""
    summary = comparison.summary.loc[lambda table: table["dataset"] == dataset]
    table, metrics = summary.pivot(index="model", columns="metric"), summary["metric"].unique()
    means, spreads = table["mean"].astype(float), table["std"].astype(float)
    order = (METRICS[comparison.metric].sign * means[comparison.metric])[summary["model"].unique()]
    models = order.sort_values(ascending=False, kind="stable").index
    words = {name: BASELINE_WORDS[name] for name in comparison.baselines}
    if n_tasks == 1 and INDEPENDENT in words:
        words[INDEPENDENT] = "a plain linear model of all features"
    if LINEAR in models:
        words[LINEAR] = "the part of the blend that a person can read"
    columns = [[Cell(f"{name}: {words[name]}" if name in words else str(name)) for name in models]]
    for name in metrics:
        show = column_format(means[name])
        cells = _marked(means.loc[models, name].to_numpy(), METRICS[name].sign, show)
        after = ["" if np.isnan(std) else f" ± {show(std)}" for std in spreads.loc[models, name]]
        columns.append([Cell(c.text + s, c.best) for c, s in zip(cells, after, strict=True)])
    header = ["Model", *(label[0].upper() + label[1:] for label in map(metric_label, metrics))]
    caption = f"Scores on {comparison.holdout} that were kept out of training, the best in bold."
    if spreads.notna().any(axis=None):
        caption += " Each is the mean ± the standard deviation over several random splits."
    rows = list(zip(*columns, strict=True))
    return [Listing(caption, header, rows, open_rows=MOST_ROWS), _meanings(comparison)]


def _meanings(comparison: Comparison) -> str:
    names = comparison.scores["metric"].unique()
    starts = (start for name in names for start in _MEANINGS if name.startswith(start))
    text = " ".join(_MEANINGS[start] for start in dict.fromkeys(starts))
    averaged = [metric_label(name) for name in names if not METRICS[name].pools]
    has_sites = comparison.holdout == "tasks" or {IGNORE_TASK, TASK_MEANS} & {*comparison.baselines}
    if averaged and has_sites:
        text += (
            f" The {some_of(averaged)} {plural(len(averaged), 'is', 'are')} taken within each task "
            "and then averaged, so a small task counts as much as a large one."
        )
    return text


def by_task(
    comparison: Comparison, dataset: Any, model: Any, noun: str = "task", nouns: str = "tasks"
) -> list[Element]:
    means, sign = task_means(comparison, dataset), METRICS[comparison.metric].sign
    means = means[[(dataset, task) not in comparison.small_tasks for task in means.index]]
    if comparison.holdout == "tasks":  # Few splits leave many tasks untested.
        means = means.dropna(how="all")
    if len(means) < 2 or not means.count().any():
        return []
    # As in the verdict, the rival is the best baseline, and not the one that is easiest to beat.
    baselines = [name for name in comparison.baselines if name in means and name != model]
    rivals = (sign * comparison.means.loc[dataset, baselines]).drop(TREES, errors="ignore").dropna()
    rival = rivals.idxmax() if len(rivals) else None
    means = means.drop(columns=[name for name in baselines if name != rival])
    means = means.drop(columns=LINEAR, errors="ignore") if model != LINEAR else means
    header = [noun.capitalize(), *map(str, means.columns)]
    show = column_format(means.head(MOST_ROWS).to_numpy().ravel())
    # In the tasks' own order: sorted by gain, the rows in sight would be only the winners.
    rows = [
        [plain(task), *_marked(scores, sign, show)]
        for task, scores in zip(means.index[:MOST_ROWS], means.to_numpy(), strict=False)
    ]
    blocks: list[Element] = []
    if rival is not None:
        gains = sign * (means[model] - means[rival])
        # So small a difference is the solvers' tolerance, and no win or loss.
        gains = gains.mask(gains.abs() <= 1e-5 * means[model].abs(), 0.0)
        header.append("Gain" if means.shape[1] == 2 else f"Gain of {model}")
        rows = [[*row, show(gain)] for row, gain in zip(rows, gains, strict=False)]
        blocks.append(_tally(gains, model, rival, noun, nouns))
    where = " that a split left out" if comparison.holdout == "tasks" else ", on held-out rows"
    caption = f"The {task_metric_label(comparison.metric)} of each {noun}{where}."
    return [*blocks, Listing(caption, header, rows, open_rows=0, total=len(means))]


def _tally(gains: pd.Series, model: Any, rival: str, noun: str, nouns: str) -> str:
    return (
        f"Against {BASELINE_WORDS[rival]}, {model} scored better on {(gains > 0).sum():,} of "
        f"{counted(gains.count(), noun, nouns)}, and worse on {(gains < 0).sum():,}. Trust the "
        f"pattern more than any one {noun}'s score, which rests on fewer rows."
    )


def method(comparison: Comparison) -> list[Element]:
    fits, held_out = comparison.fits, comparison.holdout
    if comparison.outcome is not None:
        text = "Each row was predicted without its own outcome, by cross-validation."
        gaussian = _FROM_ALL_ROWS.keys() & comparison.model_types.values()
        for own in gaussian:
            text += f" The {_FROM_ALL_ROWS[own]} came from all rows, which flatters it slightly."
        text += f" {_BASELINES}" * (INDEPENDENT in comparison.baselines and not gaussian)
        return [f"{text} For a stricter test, run polytask's compare.", _INTERVALS.format(held_out)]
    splits = counted(fits["repeat"].nunique(), "random split")
    text = (
        f"Every model was fitted anew, with any tuning, on {splits} of the {held_out}, the same "
        f"for all models, and scored on {held_out} that it had not seen: about "
        f"{100 * (fits['n_test'] / fits['n_train']).mean():.0f} rows for every 100 labelled rows "
        "that it learnt from."
    )
    return [text, _BASELINES, _INTERVALS.format(held_out)] if comparison.baselines else [text]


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
    text = (
        f"The best mean rank over {count} data sets, {ranks.iloc[0]:.2f}, belongs to {leaders}. "
        f"The ranks {finding} (Friedman's test, p = {number(pvalue, 2)}).{weak}"
    )
    caption = (
        "Mean ranks; 1 is best. Nemenyi's test at 5% cannot tell apart those that a bar joins."
    )
    drawing = picture(caption, (8.5, 1.6 + 0.2 * len(ranks)), plot.critical_difference, comparison)
    caption = f"Held-out {metric_label(comparison.metric)}, as the mean over the splits."
    table = Listing(caption, ["Data set", *map(str, means.columns)], rows, open_rows=MOST_ROWS)
    return Section("Ranks over the data sets", [text, drawing, table])


def _marked(scores: Any, sign: int, show: Any) -> list[Cell]:
    """Scores as cells, with those marked that read the same as the best."""
    best = show(sign * np.fmax.reduce(sign * scores))
    return [Cell(show(score), show(score) == best and not np.isnan(score)) for score in scores]
