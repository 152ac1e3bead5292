"""The sections of a hierarchical model: effects, curves, variances and each task's level."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polytask._charts import hierarchical as charts
from polytask._charts.hierarchical import ratio_name, separate_targets
from polytask._charts.words import plain
from polytask._data.views import resolve_columns
from polytask._parameters import counted, plural
from polytask._state import FEWEST_ROWS
from polytask.model_selection._compare import further_terms
from polytask.report._blocks import (
    HALF_PAGE,
    MOST_ROWS,
    Cell,
    Element,
    Listing,
    Picture,
    Section,
    number,
    some_of,
)
from polytask.report._features import MOST_FEATURES, features
from polytask.report._subject import Subject

_LEVEL = 0.95
_MOST_TARGETS, _MOST_FORESTS, _MOST_CURVES, _MOST_TABLED_TASKS = 6, 6, 12, 10
_LEAST_SHARE = 0.005
_FEW_TASKS = (
    "There are few tasks, so each effect is given twice. “In these tasks” takes it to be the same "
    "in all of them, as a model with a random intercept does, and as most trials report it. “In "
    "their population” is the mean over all tasks like these. So few tasks say little about how "
    "much an effect varies, so that interval is usually wider."
)


def sections(subject: Subject, facts: dict[str, str]) -> tuple[dict[str, str], list[Section]]:
    """The facts with the model's own, and what it found."""
    reference = {}
    for column in subject.features.text_columns:
        common = np.flatnonzero(~subject.features.is_rare[column.positions])
        if len(common) and common[0]:  # Against a rare level, every effect would tell of its rows.
            reference[column.name] = column.levels[common[0]]
    summary = subject.estimator.summary(_LEVEL, reference=reference)
    counts = {name[0].upper() + name[1:]: f"{n:,.10g}" for name, n in summary.counts.items()}
    counts.pop(f"Levels of {subject.task_column or 'task'}", None)
    formula = f"{subject.target} ~{summary.formula.partition('~')[2]}"
    facts = {"Model": formula if subject.target else summary.formula, "Rows": ""} | counts | facts

    targets = separate_targets(subject.model)
    named = [name for name in targets if name in subject.named_targets.tolist()]
    parts = [_Results(subject, summary, t) for t in (named[:_MOST_TARGETS] if targets else [None])]
    shown = [part for part in parts if part.known]
    if not shown and summary.counts.get("complete rows", np.inf) < 0.9 * summary.counts["rows"]:
        facts["Intervals"] = "None. For more complete rows, drop unneeded columns with many blanks."
    effects = [block for part in shown for block in part.effects()]
    if len(targets) > _MOST_TARGETS:
        effects.append(f"These are {len(parts)} of the {len(targets):,} classes or targets.")
    gist = " ".join(part.gist() for part in shown[:3])
    task = subject.task_column or "task"
    found = [
        Section("Effects", [*_on_effects(subject, summary), *effects] if shown else [], gist),
        Section(f"Effects in each {task}", _forests(parts, reference)),
        Section("Curves", _curves(parts, summary.curves)),
        Section("Variance components", [block for part in parts for block in part.components()]),
        Section(f"Each {task} against the average", [] if targets else _differences(subject)),
    ]
    if not shown or (subject.n_tasks > 1 and not subject.schema.is_long and not targets):
        own = features(subject)
        found.insert(1, Section(own.title, own.blocks, "" if shown else own.gist))
    return facts, found


class _Effect(NamedTuple):
    name: str
    column: str
    change: str
    is_named: bool  # As a covariate.
    typical: Any  # Its row in `effects()`.
    here: Any  # Its row for these tasks alone, where that is given too; else the same.


class _Results:
    """Of the whole model or, where each class or target has its own, of one of those."""

    def __init__(self, subject: Subject, summary: Any, target: Any) -> None:
        self.subject, self.target, self._summary = subject, target, summary
        self.ratio = ratio_name(subject.model)
        against = " against the rest" * subject.has_classes
        self.of = "" if target is None else f" for “{plain(target)}”{against}"
        features, table = subject.features, self._own(summary.effects)
        rows = [*table.itertuples()][1:]
        references = {row.Index for row in rows if row.estimate == 0 and math.isnan(row.lower)}
        # By feature: its column, and the change that the effect is of.
        words = {name: (name, "1 against 0") for name in features.names[features.is_binary]}
        for column in features.text_columns:
            levels = dict(zip(features.names[column.positions], column.levels, strict=True))
            first = next((levels[name] for name in levels if name in references), "the rest")
            words |= {name: (column.name, f"{own} against {first}") for name, own in levels.items()}
        given = resolve_columns("covariates", subject.estimator.covariates, subject.schema.columns)
        named, these = set(features.names[given]), summary.in_these_tasks
        self.is_twice = these is not None
        here = {own.Index: own for own in self._own(these).itertuples()} if self.is_twice else {}
        self.rows = [
            _Effect(
                name, *words.get(name, (name, "1 more")), name in named, row, here.get(name, row)
            )
            for row in rows
            if (name := row.Index) not in references and not subject.is_rare(name)
        ]
        # A column's levels stay together, and the clearest columns come first.
        least = defaultdict[str, float](lambda: np.inf)
        for row in self.rows:
            least[row.column] = min(least[row.column], row.typical.p_value)
        self.rows.sort(key=lambda row: (not row.is_named, least[row.column], row.column))
        self.known = [row for row in self.rows if not math.isnan(row.typical.lower)]

    def gist(self) -> str:
        """The covariates if a few were named, and else the clearest effect."""
        chosen, start = [row for row in self.known if row.is_named], ""
        if not 0 < len(chosen) <= 4:
            clear = [row for row in self.known if row.here.p_value < 1 - _LEVEL]
            clear.sort(key=lambda row: row.here.p_value)
            chosen, names = clear[:1], [*dict.fromkeys(row.column for row in clear)]
            start = f"Of {counted(len(self.known), 'effect')}{self.of}, {len(clear) or 'none'} "
            start += f"{plural(len(clear) or 1, 'is', 'are')} clear"
            start += " in these tasks" * self.is_twice
            start += f", of {some_of(names, 5)}. " if len(clear) > 1 else ". "
        sentences = []
        for row in chosen:
            value, interval = _cells(self.ratio, row.typical)
            own = f"{value.text} (95% interval: {interval})"
            if self.is_twice:
                here, narrow = _cells(self.ratio, row.here)
                own = f"{here.text} in these tasks (95% interval: {narrow}), and {value.text} in "
                own += f"their population ({interval})"
            what = f"{row.column} ({row.change}){self.of * (not start)}"
            name = "average slope" if row.name in self._summary.curves and not self.ratio else None
            sentences.append(f"The {name or self.ratio or 'effect'} of {what} is {own}.")
        if sentences and self.is_twice and self.target is None:
            sentences.append("So few tasks say little about their population.")
        return (start + " ".join(sentences)).strip()

    def effects(self) -> list[Element]:
        shown, name = self.rows[:MOST_FEATURES], (self.ratio or "effect").capitalize()
        header, rows = ["Feature", "Change", name, "95% interval", "p"], []
        for row in shown:
            sides = [row.here, row.typical] if self.is_twice else [row.typical]
            cells = (cell for own in sides for cell in [*_cells(self.ratio, own), _p(own.p_value)])
            rows.append([row.column, row.change, *cells])
        if self.is_twice:
            header[2:] = ["In these tasks", *header[3:], "In their population", *header[3:]]
        caption = f"{name}s{self.of}, for the features' own units. Clear ones are in bold."
        if any(math.isnan(row.typical.lower) for row in shown):
            caption += " Where the rows cannot support an interval, the estimate is a shrunk one."
        blocks: list[Element] = [Listing(caption, header, rows, 2, total=len(self.rows))]
        tests = self._own(self._summary.tests)
        tests = [
            [row.Index, number(row.F), f"{row.num_df} and {row.den_df:,.0f}", _p(row.p_value)]
            for row in tests.itertuples()
            if row.num_df > 1 and not math.isnan(row.p_value)
        ]
        caption = f"Whether a text column's categories differ at all{self.of}."
        joint = Listing(caption, ["Feature", "F", "Degrees of freedom", "p"], tests)
        return blocks + [joint] * bool(tests)

    def components(self) -> list[Element]:
        table = [*self._own(self._summary.variance_components).itertuples()]
        if all(row.group == "residual" for row in table):
            return []
        large = [row for row in table if row.share >= _LEAST_SHARE or row.term == "intercept"]
        rows = [
            [
                *(row.group, "" if row.group == "residual" else row.term, number(row.std)),
                "–" if math.isnan(row.lower) else f"{number(row.lower)} to {number(row.upper)}",
                Cell(f"{row.share:.0%}", bar=row.share),
            ]
            for row in large
            if not self.subject.is_rare(row.term)
        ]
        scale = f", in log {self.ratio.split()[0].replace('rate', 'rates')}" if self.ratio else ""
        is_auto = self.subject.estimator.covariance == "auto"
        far = ", or at their mean if 0 is far from their values" * is_auto
        caption = (
            f"How much the intercept and the slopes{self.of} differ within each grouping{scale}. "
            f"An intercept's deviation holds where the features are 0{far}. A share is of the "
            "variance that the typical effects leave, and takes the intercept at the features' "
            "means."
        )
        if rest := len(table) - len(large):
            caption += f" Left out: {counted(rest, 'slope')} with a share under {_LEAST_SHARE:.1%}."
        header = ["Grouping", "Term", "Standard deviation", "95% interval", "Share"]
        return [Listing(caption, header, rows, 2)]

    def _own(self, table: pd.DataFrame) -> pd.DataFrame:
        if self.target is None:
            return table
        return table[table.index.get_level_values(0) == self.target].droplevel(0)


def _on_effects(subject: Subject, summary: Any) -> list[Element]:
    where = " in the typical task" * (subject.n_tasks > 1 and subject.schema.is_long)
    text = f"An effect is how far the {subject.outcome} moves{where}"
    if ratio := ratio_name(subject.model):
        odds = f"odds of {subject.outcome.removeprefix('score for ')}"
        what = odds if subject.classifies else subject.outcome
        text = f"The {ratio} is the factor that multiplies the {what}{where}"
    text += (
        f" when one feature changes and the others stay. Where its 95% interval includes "
        f"{int(bool(ratio))}, the data do not show which way it goes. The estimates are not "
        "shrunk, and the p-values do not allow for the number of effects. An effect is a cause "
        "only where the study's design makes it one."
    )
    if summary.curves:
        text += " A curved feature's effect is its average slope, which can hide a rise and a fall."
    if "interactions" in further_terms(subject.estimator):
        text += " A name like a:b is a product. The effect of a alone holds where b is 0."
    return [text] if summary.in_these_tasks is None else [text, _FEW_TASKS]


def _forests(parts: list[_Results], reference: dict[str, str]) -> list[Element]:
    """For each covariate that differs within the tasks."""
    blocks: list[Element] = []
    effects = None
    for part in parts:
        subject = part.subject
        sites, sizes = subject.schema.sites, subject.task_sizes
        if part.target is not None and not subject.has_classes:  # A row counts once.
            sizes = sizes[:, subject.schema.targets == part.target]
        if sites is None or len(sites := sites[sizes.sum(axis=1) >= FEWEST_ROWS]) < 2:
            continue
        for row in (row for row in part.known if row.is_named):
            if len(blocks) == _MOST_FORESTS or not subject.varies_within_tasks(row.name):
                continue
            caption = f"The {part.ratio or 'effect'} of {row.column}, {row.change}{part.of}."
            if effects is None:
                effects = subject.estimator.task_effects(_LEVEL, reference=reference)
            own = charts.by_task(subject.model, effects, row.name, part.target)
            sides = {"in these tasks": row.here, "in their population": row.typical}
            typical = sides if part.is_twice else {"typical": row.typical}
            table = pd.DataFrame([side._asdict() for side in typical.values()], [*typical])
            chart = charts.forest(own[own.index.isin(sites)], table, row.name, _LEVEL, part.ratio)
            blocks.append(Picture(caption, chart, (5.5, 0.19 * (min(len(sites), 40) + 3))))
    text = (
        "Each task's own effect is drawn towards the typical one, the more so the fewer rows it "
        "has and the less the tasks differ. The bars are 95% intervals."
    )
    return [text, *blocks] if blocks else []


def _curves(parts: list[_Results], names: list[str]) -> list[Element]:
    pairs = [(part, row.name) for part in parts for row in part.rows if row.name in names]
    blocks: list[Element] = [
        Picture(
            f"The curve of {name}{part.of}.",
            charts.curve(part.subject.model, name, _LEVEL, part.target),
            HALF_PAGE,
        )
        for part, name in pairs[:_MOST_CURVES]
    ]
    text = (
        "Each curve shows how the prediction moves with one feature while the others stay, "
        "measured from its average over the rows, with a 95% band."
    )
    if len(pairs) > len(blocks):
        text += f" These are {len(blocks)} of {len(pairs):,}; `model.curve` gives the others."
    return [text, *blocks] if blocks else []


def _differences(subject: Subject) -> list[Element]:
    named, ratio = subject.features.tasks, ratio_name(subject.model)
    if len(named) < 2:
        return []
    table = subject.estimator.task_differences(_LEVEL).assign(rows=subject.task_sizes.ravel())
    table = table.iloc[named].sort_values("estimate", ascending=False, kind="stable")
    above, below = int((table["lower"] > 0).sum()), int((table["upper"] < 0).sum())
    if not table["std_error"].any():
        return ["The data show no difference between the tasks, once the features are allowed for."]
    text = (
        f"For a row with average features, {above or 'none'} of these {len(table):,} tasks "
        f"{plural(above or 1, 'lies', 'lie')} clearly above the typical task, and "
        f"{below or 'none'} clearly below. A task with few rows is drawn towards the average. "
        "This is no league table: where intervals overlap the order is uncertain, and whatever the "
        "features miss counts as the task's doing."
    )
    caption = "The tasks, highest first."
    if len(table) > MOST_ROWS:
        caption = f"The {MOST_ROWS // 2} highest and the {MOST_ROWS // 2} lowest tasks."
    ends = np.delete(np.arange(len(table)), slice(MOST_ROWS // 2, -MOST_ROWS // 2))
    rows = [
        [plain(row.Index), f"{row.rows:,}", *_cells(ratio, row)]
        for row in table.iloc[ends].itertuples()
    ]
    header = [subject.task_column or "Task", "Rows", (ratio or "difference").capitalize()]
    listing = Listing(caption, [*header, "95% interval"], rows, 1, 0, len(table))
    if len(table) <= _MOST_TABLED_TASKS:
        return [text, replace(listing, open_rows=len(table))]
    caption = "Each task against the typical task, with 95% intervals."
    chart = charts.task_differences(table, _LEVEL, ratio)
    return [text, Picture(caption, chart, (7.5, 2.5)), listing]


def _cells(ratio: str | None, row: Any) -> tuple[Cell, str]:
    """The estimate, in bold if its interval excludes no effect, and that interval."""
    values, digits = [row.estimate, row.lower, row.upper], 3
    if ratio:  # A ratio near 1 needs the digits of its logarithm.
        size = max((abs(value) for value in values if 0 < abs(value) < math.inf), default=1.0)
        digits = min(max(2 - math.floor(math.log10(size)), 3), 9)
        values = [math.exp(min(value, 700)) for value in values]
    estimate, lower, upper = (number(value, digits) for value in values)
    interval = "–" if math.isnan(row.lower) else f"{lower} to {upper}"
    return Cell(estimate, best=row.lower > 0 or row.upper < 0), interval


def _p(value: float) -> str:
    return "< 0.001" if value < 0.001 else number(value, 2)
