"""The sections on how a linear model's tasks differ from each other."""

import numpy as np

from polytask._charts import linear
from polytask._charts.weights import block_norms, similarities, solver_coef
from polytask._charts.words import plain, view_name
from polytask._parameters import counted, plural
from polytask.report._blocks import Cell, Element, Listing, Picture, Section, number
from polytask.report._subject import Subject

_MOST_LISTED = 100


def structure(subject: Subject) -> list[Section]:
    estimator = subject.estimator
    # These learn no such structure, and an ensemble is read for its features alone.
    if subject.family in ("ViewRidge", "Hierarchical") or subject.ensemble is not None:
        return []
    if len(subject.named_tasks) < 2 or not np.any(getattr(estimator, "coef_", 0)):
        return []
    outliers = _outliers if hasattr(estimator, "outlier_coef_") else _outside_subspace
    return [
        Section(f"{subject.nouns.capitalize()} that stand apart", outliers(subject)),
        Section(f"Similar {subject.nouns}", _similarity(subject)),
    ]


def _outliers(subject: Subject) -> list[Element]:
    schema, noun = subject.schema, subject.noun
    norms = block_norms(subject.features.effects(subject.estimator.outlier_coef_), schema.views)
    norms = norms * subject.estimator.outliers_
    views, count = [view_name(view) for view in schema.views], int(np.count_nonzero(norms))
    if count == 0:
        return [f"No {noun} needed sizeable effects of its own beside the shared part."]
    what = f"pairs of a {noun} and a view" if subject.has_views else subject.nouns
    text = (
        f"Of {norms.size:,} {what}, {count:,} got sizeable effects of "
        f"{plural(count, 'its', 'their')} own beside the shared part."
    )
    if 2 * count > norms.size:
        text += " That is most of them, so only the largest deserve a look."
    else:
        text += " That can come from a real difference, or from a fault in the data."
    norms = norms[subject.features.tasks]
    count = int(np.count_nonzero(norms))
    largest = np.argsort(-norms, axis=None, kind="stable")[: min(count, _MOST_LISTED)]
    rows = []
    for t, v in zip(*np.unravel_index(largest, norms.shape), strict=True):
        size = Cell(number(norms[t, v]), bar=norms[t, v] / norms.max())
        rows.append([plain(subject.named_tasks[t]), *[views[v]] * subject.has_views, size])
    names = [noun.capitalize(), *["View"] * subject.has_views]
    caption = "The largest own parts, by the root sum of squares of their effects."
    table = Listing(caption, [*names, "Size of own part"], rows, len(names), 6, count)
    if not subject.has_views:
        return [text, table]
    chart = linear.outliers(schema, subject.features, subject.estimator.outlier_coef_)
    shape = min(0.5 * len(norms), 6.0), 0.6 + 0.2 * min(len(views), 30)
    caption = f"Each {noun}'s own part in each view. White means none."
    return [text, Picture(caption, chart, shape), table]


def _outside_subspace(subject: Subject) -> list[Element]:
    estimator = subject.estimator
    directions = getattr(estimator, "components_", None)
    if directions is None or len(directions) >= min(estimator.coef_.shape):
        return []
    coef, what = solver_coef(estimator), "effects"
    shares_mean = getattr(estimator, "shared_mean", False)
    if shares_mean := subject.schema.is_long if shares_mean is None else shares_mean:
        k = len(subject.schema.targets) if subject.schema.is_long else 1
        by_site, what = coef.reshape(-1, k, coef.shape[1]), "departures from the mean effects"
        coef = (by_site - by_site.mean(axis=0)).reshape(coef.shape)
    total, inside = (coef**2).sum(axis=1), ((coef @ directions.T) ** 2).sum(axis=1)
    if not total.any():
        return []
    outside = np.divide(total - inside, total, out=np.zeros_like(total), where=total > 0).clip(0)
    outside = outside[subject.features.tasks]
    rows = [
        [plain(subject.named_tasks[t]), Cell(f"{outside[t]:.1%}", bar=outside[t])]
        for t in np.argsort(-outside, kind="stable")[:_MOST_LISTED]
    ]
    mixes = counted(len(directions), "weighted mix", "weighted mixes")
    blocks: list[Element] = [
        f"The {subject.nouns} share {mixes} of the features, which "
        f"{plural(len(directions), 'accounts', 'account')} for {inside.sum() / total.sum():.1%} of "
        f"their squared {what}. A {subject.noun} with much left over departs from the main pattern."
    ]
    if not shares_mean:
        caption = (
            "Each bar is one mix of the features (a direction), and its height (the singular "
            f"value) says how much the {subject.nouns} use it."
        )
        blocks.append(Picture(caption, linear.spectrum(estimator), (6.0, 2.0)))
    caption, header = f"The {subject.nouns} with most left over.", subject.noun.capitalize()
    return [*blocks, Listing(caption, [header, "Share left over"], rows, 1, 6, len(outside))]


def _similarity(subject: Subject) -> list[Element]:
    effects, nouns = subject.features.effects(subject.estimator.coef_), subject.nouns
    # A few classes are opposites whatever the data, and one feature gives only 1 or −1.
    if (subject.has_classes and subject.n_tasks < 4) or effects.any(axis=0).sum() < 2:
        return []
    found = similarities(effects[subject.features.tasks])
    if not np.triu(~np.isnan(found.cosines), 1).any():
        return [f"All {nouns} have the same effects."] if found.of_departures else []
    text = (
        f"Two {nouns} have a similarity of 1 when the features act on them in the same "
        "proportions, 0 when the effects are unrelated, and −1 when they are opposite."
    )
    if found.of_departures:
        text = (
            f"The {nouns} have much the same effects, so this compares how each departs from their "
            f"mean. Two {nouns} have a similarity of 1 when they depart in the same way, 0 when in "
            "unrelated ways, and −1 when in opposite ways."
        )
    text += " Another model of the same data may find other similarities."
    caption, side = f"Like {nouns} are side by side.", 3.0 if len(found.tasks) < 10 else 4.2
    if np.isnan(found.cosines).any():
        caption += f" Grey marks a {subject.noun} that has no effects to compare."
    chart = linear.task_similarity(subject.schema, subject.features, found)
    return [text, Picture(caption, chart, (side, side))]
