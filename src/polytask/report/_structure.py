"""The sections about what a fitted model learnt."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from polytask import plot
from polytask._typing import Array
from polytask.plot._style import plain, view_name
from polytask.plot._weights import block_norms, feature_scale, layers, similarities
from polytask.report._blocks import (
    MOST_ROWS,
    Block,
    Cell,
    Notice,
    Section,
    Table,
    counted,
    number,
    picture,
)

_MOST_FEATURES, _MOST_DRAWN_FEATURES, _MOST_PAIRS = 100, 40, 8
_LITTLE_SHARED = 0.1


def structure(model: Any, X: Any) -> list[Section]:
    estimator = layers(model)[-1]
    if not hasattr(estimator, "coef_"):
        reason = "This model is not linear in the features, so it has no coefficients to show."
        return [Section("Features", [reason])]
    if not estimator.coef_.any():
        reason = "The model uses no feature: it predicts one value for each task."
        return [Section("Features", [reason])]
    scale = feature_scale(model, X)
    return [
        Section("Features", _features(model, X, scale)),
        Section("Outlying tasks and views", _outliers(model, X, scale)),
        Section("Task similarity", _similarity(model, X, scale)),
    ]


def sharing_cautions(model: Any, X: Any) -> list[Block]:
    """A two-part model can beat the baselines while it shares next to nothing."""
    estimator = layers(model)[-1]
    share = _shared_share(estimator, feature_scale(model, X))
    if share is None or share >= _LITTLE_SHARED or len(estimator.tasks_) < 2:
        return []
    return [
        Notice(
            f"This fit shares little: its shared part makes up {share:.0%} of the effects. Any "
            "gain probably comes from how it fits each task's own part, not from sharing."
        )
    ]


def _shared_share(estimator: Any, scale: Array) -> float | None:
    """Of the sizes of both parts' effects; None unless the model has two parts and uses one."""
    if not hasattr(estimator, "shared_coef_") or not estimator.coef_.any():
        return None
    shared, own = (
        np.abs(part * scale).sum() for part in (estimator.shared_coef_, estimator.outlier_coef_)
    )
    return float(shared / (shared + own))


def _features(model: Any, X: Any, scale: Array) -> list[Block]:
    estimator = layers(model)[-1]
    effects, names = estimator.coef_ * scale, estimator.feature_names_
    used = (
        f"The model uses {estimator.selected_features_.sum():,} of "
        f"{counted(len(names), 'feature')}."
    )
    ranked, part, which = effects, "total", "features"
    share = _shared_share(estimator, scale)
    if share == 0:
        used += " Its shared part is empty: every coefficient is a task's own."
    elif share == 1:
        used += " All belong to its shared part."
    elif share is not None:
        used += (
            f" Its shared part uses {estimator.shared_coef_.any(axis=0).sum():,}, and makes up "
            f"{share:.0%} of the effects; the rest are the tasks' own."
        )
        if share >= _LITTLE_SHARED:
            ranked, part, which = estimator.shared_coef_ * scale, "shared", "shared features"
    outcome = "score for its positive class" if is_classifier(estimator) else "prediction"
    shown = min(_MOST_DRAWN_FEATURES, int(ranked.any(axis=0).sum()))
    blocks: list[Block] = [
        used,
        f"A feature's effect is how far a task's {outcome} moves when the feature rises by one "
        "standard deviation and the others stay. Effects are not causes and carry no test of "
        "significance, and correlated features can stand in for each other.",
        _feature_table(estimator, ranked, which),
        picture(
            f"Effects of the strongest {which} in each task: red raises, blue lowers, "
            "white is none.",
            (8.5, 3.6 + 0.11 * min(len(effects), 30)),
            plot.coefficients,
            model,
            X,
            part=part,
            max_features=shown,
        ),
    ]
    if len(effects) > 1:
        rows = [
            [plain(task), _strongest(names, own), _strongest(names, -own)]
            for task, own in zip(estimator.tasks_[:MOST_ROWS], effects, strict=False)
        ]
        header = ["Task", "Raise it most", "Lower it most"]
        blocks.append(
            Table("The strongest features of each task.", header, rows, 3, 0, len(effects))
        )
    return blocks


def _feature_table(estimator: Any, effects: Array, which: str) -> Table:
    sizes = np.sqrt((effects**2).mean(axis=0))
    view_of = np.empty(len(sizes), dtype=object)
    for view, positions in estimator.views_.items():
        view_of[positions] = view_name(view)
    has_views, count = len(estimator.views_) > 1, np.count_nonzero(sizes)
    rows = [
        [
            str(estimator.feature_names_[j]),
            *([view_of[j]] if has_views else []),
            Cell(number(sizes[j]), bar=sizes[j] / sizes.max()),
            f"{(effects[:, j] > 0).sum():,}",
            f"{(effects[:, j] < 0).sum():,}",
        ]
        for j in np.argsort(-sizes, kind="stable")[: min(count, _MOST_FEATURES)]
    ]
    names = ["Feature", "View"] if has_views else ["Feature"]
    return Table(
        f"The strongest {which}, by the root mean square of their effects over the tasks.",
        [*names, "Typical effect", "Tasks it raises", "Tasks it lowers"],
        rows,
        len(names),
        total=int(count),
    )


def _strongest(names: Array, effects: Array) -> str:
    order = np.argsort(-effects, kind="stable")[:5]
    return ", ".join(str(names[j]) for j in order if effects[j] > 0) or "–"


def _outliers(model: Any, X: Any, scale: Array) -> list[Block]:
    estimator = layers(model)[-1]
    if not hasattr(estimator, "outlier_coef_"):
        return _outside_subspace(estimator)
    norms = block_norms(estimator.outlier_coef_ * scale, estimator.views_)
    views, count = [view_name(view) for view in estimator.views_], np.count_nonzero(norms)
    if count == 0:
        return ["No task needed coefficients of its own beside the shared part."]
    what = "task" if len(views) == 1 else "task-view pair"
    text = (
        f"{count:,} of {counted(norms.size, what)} got coefficients of their own beside the "
        "shared part."
    )
    if 2 * count > norms.size:
        text += (
            " That is most of them, so they are not exceptions: only the largest deserve a look."
        )
    else:
        text += (
            " These depart from the common pattern, through a real difference or a fault in "
            "the data."
        )
    largest = np.argsort(-norms, axis=None, kind="stable")[: min(count, _MOST_FEATURES)]
    rows = [
        [
            plain(estimator.tasks_[t]),
            *([views[v]] if len(views) > 1 else []),
            Cell(number(norms[t, v]), bar=norms[t, v] / norms.max()),
        ]
        for t, v in zip(*np.unravel_index(largest, norms.shape), strict=True)
    ]
    names = ["Task", "View"] if len(views) > 1 else ["Task"]
    caption = "The largest own parts, by the root sum of squares of their effects."
    table = Table(caption, [*names, "Size of own part"], rows, len(names), 6, int(count))
    if len(views) == 1:
        return [text, table]
    size = 8.5, 2.0 + 0.22 * min(len(views), 30)
    caption = "Each task's own part in each view. White means none."
    return [text, picture(caption, size, plot.outliers, model, X), table]


def _outside_subspace(estimator: Any) -> list[Block]:
    if not hasattr(estimator, "_scale") or len(estimator.components_) >= min(estimator.coef_.shape):
        return []
    coef, directions = estimator.coef_ * estimator._scale, estimator.components_
    total, inside = (coef**2).sum(axis=1), ((coef @ directions.T) ** 2).sum(axis=1)
    outside = np.divide(total - inside, total, out=np.zeros_like(total), where=total > 0).clip(0)
    rows = [
        [plain(estimator.tasks_[t]), Cell(f"{outside[t]:.1%}", bar=outside[t])]
        for t in np.argsort(-outside, kind="stable")[:_MOST_FEATURES]
    ]
    return [
        f"The tasks share a subspace of {counted(len(directions), 'direction')}, each a weighted "
        f"mix of the features. It holds {inside.sum() / total.sum():.1%} of the squared "
        "coefficients. A task that lies mostly outside it departs from the main pattern.",
        picture(
            "The weight of each direction in the coefficients.",
            (8.5, 2.6),
            plot.spectrum,
            estimator,
        ),
        Table(
            "The tasks that lie furthest outside.",
            ["Task", "Share outside"],
            rows,
            1,
            6,
            len(total),
        ),
    ]


def _similarity(model: Any, X: Any, scale: Array) -> list[Block]:
    estimator = layers(model)[-1]
    order, cosines = similarities(estimator.coef_ * scale)
    first, second = np.nonzero(np.triu(~np.isnan(cosines), 1))
    if not len(first):
        return []
    names, values = estimator.tasks_[order], cosines[first, second]
    rows = [
        [plain(names[first[k]]), plain(names[second[k]]), f"{values[k]:z.2f}".replace("-", "−")]
        for k in np.argsort(-values, kind="stable")[:_MOST_PAIRS]
    ]
    drawn = "" if len(order) == len(estimator.tasks_) else f" among the {len(order)} tasks drawn"
    return [
        "Two tasks have a similarity of 1 when the features act on them in the same proportions, 0 "
        "when the effects are unrelated, and −1 when they are opposite. Sharing pulls tasks "
        "together, so this describes the model as well as the data.",
        picture("Like tasks are side by side.", (6.6, 5.4), plot.task_similarity, model, X),
        Table(f"The most similar pairs{drawn}.", ["Task", "Task", "Similarity"], rows, 2),
    ]
