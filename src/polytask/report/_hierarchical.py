"""The sections of a hierarchical model: effects, tasks against the average, and calibration."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from polytask import plot
from polytask._data.containers import take_rows
from polytask._data.labels import read_targets
from polytask._estimators.protocol import final_estimator, final_input
from polytask._parameters import counted, plural
from polytask.model_selection._compare import further_terms
from polytask.model_selection._kfold import TaskKFold, task_folds
from polytask.plot._intervals import (
    MOST_DRAWN_TASKS,
    MOST_LEVELS,
    ratio_name,
    separate_targets,
    typical_effects,
)
from polytask.plot._predictions import Pairs, draw_calibration, predicted_pairs
from polytask.plot._style import plain
from polytask.report._blocks import MOST_ROWS, Cell, Element, Listing, Section, number, picture
from polytask.report._features import MOST_FEATURES, features
from polytask.report._subject import Subject

_LEVEL, _COVERAGE = 0.95, 0.9
_MOST_DRAWN_EFFECTS, _MOST_TARGETS, _ENDS = 20, 6, 5
# Further folds would not move the calibration visibly, and each costs a fit.
_ENOUGH_HELD_OUT = 10_000


def sections(subject: Subject) -> list[Section]:
    title = f"Each {subject.task_column or 'task'} against the average"
    by_task = [] if subject.schema.is_long or subject.n_tasks == 1 else features(subject)
    return [
        Section("Effects", _effects(subject)),
        Section(title, _differences(subject)),
        Section(f"Features of each {subject.noun}", by_task),
        Section("Calibration", _calibration(subject)),
    ]


def _heading(ratio: str | None, difference: str) -> list[str]:
    return [(ratio or difference).capitalize(), "95% interval"]


def _cells(ratio: str | None, row: Any) -> list[Any]:
    """The estimate, in bold if its interval excludes no effect, and that interval."""
    values, digits = np.array([row.estimate, row.lower, row.upper]), 3
    if ratio:  # A ratio near 1 needs the digits of its logarithm.
        digits = int(np.clip(2 - np.floor(np.log10(np.nanmax(np.abs(values)) or 1.0)), 3, 9))
        values = np.exp(values.clip(max=700))
    estimate, lower, upper = (number(value, digits) for value in values)
    interval = "–" if np.isnan(row.lower) else f"{lower} to {upper}"
    return [Cell(estimate, best=row.lower > 0 or row.upper < 0), interval]


def _effects(subject: Subject) -> list[Element]:
    ratio, targets = ratio_name(subject.model), separate_targets(subject.model)
    varies = subject.n_tasks > max(len(targets), 1)
    where = " in a typical task" if varies else ""
    text = f"An effect is how far the {subject.outcome} moves{where} when one feature changes"
    if ratio:
        odds = f"odds of {subject.outcome.removeprefix('score for ')}"
        what = odds if subject.classifies else subject.outcome
        text = (
            f"{'An odds' if subject.classifies else 'A rate'} ratio is the factor that multiplies "
            f"the {what}{where} when one feature changes"
        )
    text += (
        f" and the others stay. Where its 95% interval includes {int(bool(ratio))}, the data do "
        "not show which way it goes. Effects are associations, and need not be causes."
    )
    if not np.array_equal(subject.estimator.covariates, "all"):
        text += (
            " To guard against chance, estimates are drawn towards no effect, except for "
            "features that were named as covariates (--covariates in the command)."
        )
    if "curves" in further_terms(subject.estimator):
        text += " A curved feature's effect is its average slope, which can hide a rise and a fall."
    if "interactions" in further_terms(subject.estimator):
        text += " A name like a:b is a product. The effect of a alone holds where b is 0."
    if any(len(column.levels) > MOST_LEVELS + 1 for column in subject.features.text_columns):
        text += f" Of a text column's values, the {MOST_LEVELS} that differ most are shown."
    if len(targets) > _MOST_TARGETS:
        nouns = "classes" if subject.has_classes else "targets"
        text += f" These are the first {_MOST_TARGETS} of {len(targets):,} {nouns}."
    means = subject.features.effects(np.atleast_2d(subject.estimator.mean_coef_))
    blocks: list[Element] = [text]
    for task, mean in zip(targets[:_MOST_TARGETS] or [None], means, strict=False):
        if mean.any():
            blocks += _effects_of(subject, ratio, task, varies)
    return blocks if len(blocks) > 1 else ["No feature has an effect in the typical task."]


def _effects_of(subject: Subject, ratio: str | None, task: Any, varies: bool) -> list[Element]:
    table = typical_effects(subject.model, subject.features, _LEVEL, MOST_FEATURES, task)
    varies = varies and bool(table["task_std"].any())
    rows = []
    for row in table.itertuples():
        spread = number(row.task_std, 2) if row.task_std > 5e-3 * row.std_error else "0"
        if ratio and spread != "0":
            spread = f"{number(100 * np.expm1(min(row.task_std, 700)), 2)}%"
        rows.append([row.feature, row.change or "1 more", *_cells(ratio, row), *[spread] * varies])
    header = ["Feature", "Change", *_heading(ratio, "Effect"), *["Spread over tasks"] * varies]
    of = "" if task is None else f" on “{plain(task)}”{' against the rest' * subject.has_classes}"
    caption = f"The effects{of} in the features' own units. Clear ones are in bold."
    if len(table) == MOST_FEATURES:
        caption += f" These are the strongest {MOST_FEATURES}."
    if varies and ratio:
        caption += (
            " The spread is how much higher the ratio is in a task that lies one standard "
            "deviation above the typical one."
        )
    elif varies:
        caption += " The spread is the standard deviation of the tasks' own effects."
    count = min(len(table), _MOST_DRAWN_EFFECTS if task is None else _MOST_DRAWN_EFFECTS // 2)
    drawing = picture(
        f"The strongest effects{of}, with 95% intervals. So that they can be compared, each "
        "numeric feature is raised here by its standard deviation, and in the table by 1.",
        (8.5, 1.1 + 0.23 * count),
        plot.effects,
        subject.model,
        subject.features,
        max_features=count,
        task=task,
    )
    return [drawing, Listing(caption, header, rows, 2, 12 if task is None else 0)]


def _differences(subject: Subject) -> list[Element]:
    if subject.n_tasks == 1 or separate_targets(subject.model):
        return []
    ratio = ratio_name(subject.model)
    table = subject.estimator.task_differences(_LEVEL).assign(rows=subject.task_sizes)
    above, below = int((table["lower"] > 0).sum()), int((table["upper"] < 0).sum())
    if not table["std_error"].any():
        return ["The data show no difference between the tasks, once the features are allowed for."]
    found = (
        f"{above or 'none'} of the {subject.n_tasks:,} tasks {plural(above or 1, 'lies', 'lie')} "
        f"clearly above the typical task, and {below or 'none'} clearly below"
    )
    text = (
        f"For a row with average features, {found}. A task with few rows is drawn towards the "
        "average and has a wide interval. This is no league table: where intervals overlap the "
        "order is uncertain, and whatever the features miss counts as the task's doing."
    )
    caption = "Each task against the typical task, with 95% intervals."
    if subject.n_tasks > MOST_DRAWN_TASKS:
        caption += f" Of the tasks in this order, an evenly spaced {MOST_DRAWN_TASKS} are drawn."
    table = table.sort_values("estimate", ascending=False, kind="stable")
    header = [subject.task_column or "Task", "Rows", *_heading(ratio, "Difference")]

    def listing(caption: str, part: pd.DataFrame, open_rows: int) -> Listing:
        rows = [
            [plain(row.Index), f"{row.rows:,}", *_cells(ratio, row)] for row in part.itertuples()
        ]
        return Listing(caption, header, rows, 1, open_rows)

    blocks: list[Element] = [
        text,
        picture(caption, (8.5, 3.6), plot.task_differences, subject.model),
    ]
    if len(table) <= 4 * _ENDS:
        return [*blocks, listing("The tasks, highest first.", table, len(table))]
    half = min(len(table) // 2, MOST_ROWS // 2)
    rest = min(len(table) - half, MOST_ROWS // 2)
    return [
        *blocks,
        listing("The highest tasks.", table.head(rest), _ENDS),
        listing("The lowest tasks.", table[::-1].head(half), _ENDS),
    ]


def _calibration(subject: Subject) -> list[Element]:
    try:
        pairs, covered = _held_out(subject)
    except ValueError as error:
        return [f"The calibration could not be checked on held-out rows. {error}"]
    count = counted(len(pairs.observed), "prediction")
    text = (
        f"The model was fitted again without some of the rows, and made {count} for those. "
        "They are grouped here from low to high. "
    )
    if subject.classifies:
        text += (
            "If its probabilities can be taken at their word, what it gives 30% happens about 30% "
            "of the time, and the groups lie on the diagonal."
        )
        if subject.estimator.class_weight is not None:
            text += " This model weights its classes, which moves the groups off it on purpose."
    else:
        text += (
            "If it is neither too bold nor too timid, the groups lie on the diagonal. Its "
            f"{_COVERAGE:.0%} prediction intervals held {np.mean(covered):.1%} of the true values."
        )
        if subject.estimator.loss == "poisson":
            text += " Intervals for counts end at whole numbers, so they tend to hold more."
    caption = "Outcomes against predictions, with 95% intervals."
    return [text, picture(caption, (5.0, 4.4), draw_calibration, pairs, subject.classifies)]


def _held_out(subject: Subject) -> tuple[Pairs, list[bool]]:
    """Predictions by cross-validation and, for numbers, whether each interval held the truth."""
    data, model = subject.data, getattr(subject.model, "best_estimator_", subject.model)
    X, y, groups, ids = data.X, data.y, data.groups, subject.features.table.task_ids
    if ids is not None and groups is not None:
        n_groups = pd.Series(np.ravel(groups)).groupby(ids).nunique()
        ids = None if n_groups.max() == 1 else ids  # Whole tasks are then held out, as in a search.
    parts, covered = list[Pairs](), list[bool]()
    for train, test in task_folds(TaskKFold(), subject.targets, ids, groups):
        X_test, y_test = take_rows(X, test), take_rows(y, test)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # The fit to all rows has given them.
            fitted = clone(model).fit(take_rows(X, train), take_rows(y, train))
            parts.append(predicted_pairs(fitted, X_test, y_test))
            if not subject.classifies:
                rows = final_input(fitted, X_test)
                ends = final_estimator(fitted).predict_interval(rows, _COVERAGE)
                known = read_targets(y_test).known
                low, high = ends.reshape(*known.shape, 2)[known].T
                covered += ((low <= parts[-1].observed) & (parts[-1].observed <= high)).tolist()
        if sum(len(part.observed) for part in parts) >= _ENOUGH_HELD_OUT:
            break
    return Pairs(*map(np.concatenate, zip(*parts, strict=True))), covered
