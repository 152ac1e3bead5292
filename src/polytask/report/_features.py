"""The section on which features a linear model uses, and how strongly."""

from typing import Any

import numpy as np

from polytask._charts import linear
from polytask._charts.features import TextColumn
from polytask._charts.words import plain, shortened, view_name
from polytask._parameters import counted, plural
from polytask._typing import Array
from polytask.report._blocks import (
    MOST_ROWS,
    Cell,
    Element,
    Listing,
    Notice,
    Picture,
    Section,
    number,
    some_of,
)
from polytask.report._subject import Subject

MOST_FEATURES, _MOST_DRAWN_FEATURES = 100, 40
_LITTLE_SHARED = 0.1


def features(subject: Subject, title: str = "Features") -> Section:
    estimator = subject.estimator
    if not hasattr(estimator, "coef_"):
        text = "This model is not linear in the features, so it has no coefficients to show."
        return Section(title, [text])
    if not subject.features.effects(estimator.coef_, with_rare=True).any():
        is_alike = subject.n_tasks == 1 or not subject.schema.is_long
        each = "every row" if is_alike else "all rows of a task"
        return Section(title, [], f"The model uses no feature: it predicts the same for {each}.")
    blocks = _described(subject)
    strongest = [row[0] for row in blocks[1].rows[:3]]  # type: ignore[union-attr]
    gist = f"The strongest {plural(len(strongest), 'feature is', 'features are')} "
    return Section(title, blocks, f"{gist}{some_of(strongest)}." * bool(strongest))


def views(subject: Subject) -> Section:
    owner = subject.estimator if subject.ensemble is None else subject.ensemble
    shares = getattr(owner, "view_importance_", {}) if subject.has_views else {}
    if not any(shares.values()):
        return Section("", [])
    order = sorted(shares, key=lambda view: -shares[view])
    rows = [[view_name(v), Cell(f"{shares[v]:.0%}", bar=shares[v])] for v in order[:MOST_ROWS]]
    text = (
        "A view's share says how much the predictions rest on it. A small share need not mean a "
        "useless view, since another may carry the same information."
    )
    table = Listing("The views, largest share first.", ["View", "Share"], rows, total=len(order))
    gist = f"The model leans most on {view_name(order[0])} ({shares[order[0]]:.0%})."
    return Section("Each view's share", [text, table], gist)


def _described(subject: Subject) -> list[Element]:
    estimator, named = subject.estimator, subject.named_tasks
    effects = subject.features.effects(estimator.coef_)
    used, ranked, which = _used(subject), effects, "features"
    share = _shared_share(subject)
    if share == 0:
        used += " Its shared part is empty: every effect is a task's own."
    elif share == 1:
        used += " All belong to its shared part, which serves every task."
    elif share is not None:
        shared = subject.features.effects(estimator.shared_coef_)
        used += (
            " Its shared part, which serves every task, uses "
            f"{np.count_nonzero(subject.features.sizes(shared)):,} and makes up {share:.0%} of the "
            "effects; the rest are the tasks' own."
        )
        if share >= _LITTLE_SHARED and subject.schema.is_long:
            ranked, which = shared, "shared features"
    text = " A text column counts as one feature." * bool(subject.features.text_columns)
    if subject.has_units:
        text += " Effects are measured in standard deviations of each target."
    blocks: list[Element] = [
        f"{used} A feature's effect is how far the {subject.outcome} moves when the feature rises "
        f"by one standard deviation and the others stay.{text} Effects are not causes and carry no "
        "test of significance, and correlated features can stand in for each other.",
        _table(subject, ranked, which),
    ]
    if len(named) < 2 or not ranked.any():
        return blocks
    rows = [
        [plain(task), *(_strongest(subject.features.names, side * own) for side in (1, -1))]
        for task, own in zip(named, effects[subject.features.tasks[:MOST_ROWS]], strict=False)
    ]
    header = [subject.noun.capitalize(), "Raise it most", "Lower it most"]
    caption = f"The strongest features of each {subject.noun}."
    chart: Any = linear.coefficients(
        subject.schema, subject.features, ranked, "effect", _MOST_DRAWN_FEATURES
    )
    return [
        *blocks,
        Picture(
            f"Effects of the strongest {which} in each {subject.noun}: red raises, blue lowers, "
            "white is none.",
            chart,
            (min(0.5 * chart.heat_map.values.shape[1], 6.6), 0.6 + 0.14 * min(len(named), 30)),
        ),
        Listing(caption, header, rows, 3, 0 if subject.schema.is_long else 6, len(named)),
    ]


def sharing_cautions(subject: Subject) -> list[Element]:
    """A two-part model can beat the baselines while it shares next to nothing."""
    share = _shared_share(subject)
    if share is None or share >= _LITTLE_SHARED:
        return []
    text = (
        f"This fit shares little: its shared part makes up {share:.0%} of the effects. Any gain "
        "probably comes from how it fits each task's own part, not from sharing."
    )
    return [Notice(text)]


def _shared_share(subject: Subject) -> float | None:
    """Of the sizes of both parts' effects; None unless several tasks use a model of two parts."""
    estimator = subject.estimator
    if not hasattr(estimator, "shared_coef_") or subject.n_tasks == 1:
        return None
    parts = estimator.shared_coef_, estimator.outlier_coef_
    shared, own = (np.abs(subject.features.effects(part)).sum() for part in parts)
    return float(shared / (shared + own)) if shared + own else None


def _used(subject: Subject) -> str:
    effects = subject.features.effects(subject.estimator.coef_, with_rare=True)
    count, total = np.count_nonzero(subject.features.sizes(effects)), subject.features.n_columns
    if count < total:
        return f"The model uses {count:,} of {counted(total, 'feature')}."
    return f"The model uses {f'all {total:,} features' if total > 1 else 'its one feature'}."


def _table(subject: Subject, effects: Array, which: str) -> Listing:
    features, views = subject.features, subject.schema.views
    sizes, texts = features.sizes(effects), features.text_column_at
    view_of, count = np.full(len(sizes), "–", dtype=object), np.count_nonzero(sizes)
    for view, positions in views.items():
        view_of[positions] = view_name(view)
    rows = []
    for j in np.argsort(-sizes, kind="stable")[: min(count, MOST_FEATURES)]:
        signs = _signs(subject, effects[:, j])
        if j in texts and len(texts[j].levels) > 2:
            signs = ["–"] * len(signs)
        size = Cell(number(sizes[j]), bar=sizes[j] / sizes.max())
        name = _name(texts[j]) if j in texts else str(features.names[j])
        rows.append([name, *[view_of[j]] * subject.has_views, size, *signs])
    names = ["Feature", *["View"] * subject.has_views]
    header = ["Typical effect", "Tasks it raises", "Tasks it lowers"]
    if not subject.schema.is_long:
        header[1:] = ["Raises most", "Lowers most"]
    caption = (
        f"The strongest {which}, by the root mean square of their effects over the {subject.nouns}."
    )
    if subject.n_tasks == 1:
        header, caption = ["Size of effect", "Direction"], "The strongest features."
    return Listing(caption, [*names, *header], rows, len(names), total=int(count))


def _signs(subject: Subject, effects: Array) -> list[str]:
    """Which way one feature acts. Sites are counted, and classes and targets are named."""
    if subject.n_tasks == 1:
        return ["raises" if effects[0] > 0 else "lowers"]
    if subject.schema.is_long:
        return [f"{(own > 0).sum():,}" for own in (effects, -effects)]
    tasks, effects = subject.named_tasks, effects[subject.features.tasks]
    return [shortened(tasks[e.argmax()], 24) if (e > 0).any() else "–" for e in (effects, -effects)]


def _name(column: TextColumn) -> str:
    if len(column.levels) == 2:
        return f"{column.name} ({column.levels[1]} against {column.levels[0]})"
    return f"{column.name} ({len(column.levels):,} values)"


def _strongest(names: Array, effects: Array) -> str:
    best = np.argpartition(-effects, min(3, len(effects) - 1))[:3]
    raising = [str(names[j]) for j in best[np.argsort(-effects[best])] if effects[j] > 0]
    return ", ".join(raising) or "–"
