"""The sections about held-out scores."""

import math
from itertools import compress
from typing import Any

import numpy as np

from polytask._charts.comparison import mean_ranks, task_means
from polytask._charts.words import metric_label, plain, task_metric_label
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
from polytask.report._blocks import (
    MOST_ROWS,
    Cell,
    Element,
    Listing,
    Picture,
    Section,
    column_format,
    number,
    some_of,
)
from polytask.report._gains import Scores
from polytask.report._verdict import BASELINE_WORDS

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
NO_SKILL = f"It does not clearly beat {BASELINE_WORDS[CONSTANT]}."
_EASIEST = ("r2_pooled", "r2", "auc_pooled", "auc", "accuracy")
_INTERVALS = (
    "The intervals for gains allow for chance in which {0} were in the data, and in how they were "
    "split. They are approximate, and speak of new {0} like these. Rows that are related, "
    "in a way that the model does not know of, make all scores too good unless they were named as "
    "groups (--group in the command)."
)


def gist(scores: Scores, name: Any) -> str:
    """By the metric that is easiest to read."""
    easy = (own for own in _EASIEST if own in scores.metrics)
    metric = next((own for own in easy if np.isfinite(scores.means_of(own)[name])), scores.metric)
    show = (lambda x: f"{x:z.3f}".replace("-", "−")) if metric in _EASIEST else number
    means, label = scores.means_of(metric), metric_label(metric).removesuffix(" over all rows")
    where = scores.comparison.holdout + " of the same tasks" * (TASK_MEANS in means)
    text = f"On held-out {where}, its {label} is {show(means[name])}."
    if TASK_MEANS in means:
        text += f" The tasks' means alone, with no feature, give {show(means[TASK_MEANS])}."
    if CONSTANT in means and scores.gain(name, CONSTANT).finding != "better":
        text += f" {NO_SKILL}"
    return text


def overall(scores: Scores, n_tasks: int) -> list[Element]:
    """Best model first."""
    models = list(dict.fromkeys([*scores.ranked(scores.models), *scores.models]))
    words = {name: BASELINE_WORDS[name] for name in scores.baselines}
    if n_tasks == 1 and INDEPENDENT in words:
        words[INDEPENDENT] = "a plain linear model of all features"
    words[LINEAR] = "the part of the blend that a person can read"
    columns = [[Cell(f"{name}: {words[name]}" if name in words else str(name)) for name in models]]
    for metric in scores.metrics:
        means = scores.means_of(metric)
        show = column_format(means.values())
        cells = _marked([means[name] for name in models], METRICS[metric].sign, show)
        splits = (own[~np.isnan(own)] for own in (scores.splits(metric, name) for name in models))
        after = [f" ± {show(own.std(ddof=1))}" if len(own) > 1 else "" for own in splits]
        columns.append([Cell(c.text + s, c.best) for c, s in zip(cells, after, strict=True)])
    labels = [label[0].upper() + label[1:] for label in map(metric_label, scores.metrics)]
    held_out, rows = scores.comparison.holdout, list(zip(*columns, strict=True))
    caption = f"Scores on {held_out} that were kept out of training, the best in bold."
    if any("±" in cell.text for row in rows for cell in row[1:]):
        caption += " Each is the mean ± the standard deviation over several random splits."
    return [Listing(caption, ["Model", *labels], rows, open_rows=MOST_ROWS), _meanings(scores)]


def _meanings(scores: Scores) -> str:
    names, held_out = scores.metrics, scores.comparison.holdout
    starts = (start for name in names for start in _MEANINGS if name.startswith(start))
    text = " ".join(_MEANINGS[start] for start in dict.fromkeys(starts))
    averaged = [metric_label(name) for name in names if not METRICS[name].pools]
    has_sites = held_out == "tasks" or {IGNORE_TASK, TASK_MEANS} & {*scores.baselines}
    if averaged and has_sites:
        text += (
            f" The {some_of(averaged)} {plural(len(averaged), 'is', 'are')} taken within each task "
            "and then averaged, so a small task counts as much as a large one."
        )
    return text


def by_task(scores: Scores, model: Any, noun: str = "task", nouns: str = "tasks") -> list[Element]:
    comparison, table = scores.comparison, task_means(scores.comparison, scores.dataset)
    tasks, names, means = table.index.tolist(), table.columns.tolist(), table.to_numpy()
    is_shown = np.array([(scores.dataset, task) not in comparison.small_tasks for task in tasks])
    if comparison.holdout == "tasks":  # Few splits leave many tasks untested.
        is_shown &= ~np.isnan(means).all(axis=1)
    tasks, means = [*compress(tasks, is_shown)], means[is_shown]
    if len(tasks) < 2 or np.isnan(means).all():
        return []
    # As in the verdict, the rival is the best baseline, and not the one that is easiest to beat.
    rival = next(iter(scores.ranked(n for n in scores.baselines if n not in (model, TREES))), None)
    shown = [n for n in names if n in (model, rival) or n not in (LINEAR, *scores.baselines)]
    header, means = [noun.capitalize(), *map(str, shown)], means[:, [*map(names.index, shown)]]
    show = column_format(means[:MOST_ROWS].ravel().tolist())
    # In the tasks' own order: sorted by gain, the rows in sight would be only the winners.
    rows = [
        [plain(task), *_marked(own, scores.sign, show)]
        for task, own in zip(tasks, means[:MOST_ROWS].tolist(), strict=False)
    ]
    blocks: list[Element] = []
    if rival is not None:
        own, other = (means[:, shown.index(name)] for name in (model, rival))
        # So small a difference is the solvers' tolerance, and no win or loss.
        gains = scores.sign * (own - other) * (np.abs(own - other) > 1e-5 * np.abs(own))
        header.append("Gain" if len(shown) == 2 else f"Gain of {model}")
        rows = [[*row, show(gain)] for row, gain in zip(rows, gains.tolist(), strict=False)]
        blocks.append(
            f"Against {BASELINE_WORDS[rival]}, {model} scored better on {(gains > 0).sum():,} of "
            f"{counted(np.isfinite(gains).sum(), noun, nouns)}, and worse on {(gains < 0).sum():,}."
            f" Trust the pattern more than any one {noun}'s score, which rests on fewer rows."
        )
    where = " that a split left out" if comparison.holdout == "tasks" else ", on held-out rows"
    caption = f"The {task_metric_label(scores.metric)} of each {noun}{where}."
    return [*blocks, Listing(caption, header, rows, open_rows=0, total=len(tasks))]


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
        [str(name), *_marked(row.tolist(), sign, column_format(row))]
        for name, row in means.iterrows()
    ]
    text = (
        f"The best mean rank over {count} data sets, {ranks.iloc[0]:.2f}, belongs to {leaders}. "
        f"The ranks {finding} (Friedman's test, p = {number(pvalue, 2)}).{weak}"
    )
    caption = (
        "Mean ranks; 1 is best. Nemenyi's test at 5% cannot tell apart two whose bars overlap."
    )
    chart = mean_ranks(ranks, comparison.critical_difference)
    drawing = Picture(caption, chart, (5.5, 0.25 * len(ranks)))
    caption = f"Held-out {metric_label(comparison.metric)}, as the mean over the splits."
    table = Listing(caption, ["Data set", *map(str, means.columns)], rows, open_rows=MOST_ROWS)
    return Section("Ranks over the data sets", [text, drawing, table])


def _marked(scores: Any, sign: int, show: Any) -> list[Cell]:
    """Scores as cells, with those marked that read the same as the best."""
    best = show(sign * max((sign * s for s in scores if not math.isnan(s)), default=math.nan))
    return [Cell(text, text == best != "–") for text in map(show, scores)]
