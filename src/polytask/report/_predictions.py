"""The sections on held-out predictions: their errors, and an ensemble's members."""

import numpy as np

from polytask._charts.predictions import calibration, pairs_of, quantiles, residuals
from polytask._charts.words import plain
from polytask.metrics._outcome import Outcome
from polytask.model_selection._comparison import LINEAR
from polytask.report._blocks import (
    HALF_PAGE,
    Cell,
    Element,
    Listing,
    Picture,
    Section,
    column_format,
)
from polytask.report._gains import Scores
from polytask.report._subject import Subject

_MOST_TABLED_CLASSES = 12
_MEMBERS = {
    "hierarchical": "a mixed model",
    "view_ridge": "a linear model of all features",
    "agile": "a linear model of a few features, some of them a task's own",
    "caso": "a linear model of a few mixes of the features",
    "smooth": "a smooth function of all features",
    "task_curves": "each task's own curve in one feature",
    "corrected": "boosted trees that start from the linear member",
    "boosted_trees": "boosted trees that start from each task's level",
    "task_trees": "boosted trees that split on the task",
    "extra_trees": "a forest of random trees",
    "separate_trees": "a forest for each target",
}
_CURVED = ("smooth", "task_curves")
_LINEAR = ("hierarchical", "view_ridge", "agile", "caso")


def members(subject: Subject) -> list[Element]:
    if subject.ensemble is None:
        return []
    shares, scores = subject.ensemble.weights_, subject.ensemble.member_scores_
    show = column_format(scores.values())
    rows = [
        [
            f"{name}: {_MEMBERS[name]}" if name in _MEMBERS else name,
            show(scores[name]),
            Cell(f"{share:.0%}", bar=share),
        ]
        for name, share in sorted(shares.items(), key=lambda item: -item[1])
    ]
    rows.append(["The blend", show(scores["ensemble"]), ""])
    caption = "The members of the blend, each with its share and its own held-out R²"
    caption += " of the probabilities" * subject.classifies
    caption += ", in which errors on large counts weigh less" * subject.has_counts
    return [Listing(f"{caption}.", ["Member", "R²", "Share"], rows)]


def missed(subject: Subject, scores: Scores, name: str) -> str:
    """A sentence, if the blend clearly beats its linear member and has trees to thank for it."""
    if subject.ensemble is None or LINEAR not in scores.models:
        return ""
    weights = subject.ensemble.weights_
    share = sum(weights[member] for member in weights.keys() - _LINEAR)
    if share < 0.1 or scores.gain(name, LINEAR).finding != "better":
        return ""
    who = "trees" if sum(weights.get(own, 0) for own in _CURVED) < share / 2 else "curved members"
    return (
        f"The {who} find something that the linear member misses, such as a bend or an "
        "interaction, so its effects are not the whole story."
    )


def errors(subject: Subject, outcome: Outcome) -> Section:
    if subject.classifies:
        return Section("Errors and calibration", _confusion(subject, outcome) + _bins(outcome))
    pairs = pairs_of(outcome)
    counts = subject.has_counts and not pairs.unit
    text = (
        "A residual is what was observed less what was predicted while that row was held out. A "
        "bend in the blue means shows a pattern that the model misses, and a funnel shows noise "
        "that grows with the prediction."
    )
    caption = "Rows in grey; means of groups of rows in blue, with 95% intervals."
    blocks: list[Element] = [text, Picture(caption, residuals(pairs, counts), HALF_PAGE)]
    if subject.is_hierarchical and not counts:
        caption = "Normal residuals follow the line; heavy tails leave it at the ends."
        blocks.append(Picture(caption, quantiles(pairs), HALF_PAGE))
    return Section("Residuals", blocks)


def _bins(outcome: Outcome) -> list[Element]:
    if outcome.probabilities is None:
        return []
    text = (
        "Held-out probabilities are grouped here from low to high. If they can be taken at their "
        "word, what gets 30% happens about 30% of the time, and the groups lie on the diagonal."
    )
    caption = "Outcomes against predictions, with 95% intervals."
    return [text, Picture(caption, calibration(pairs_of(outcome), True), (3.4, 3.0))]


def _confusion(subject: Subject, outcome: Outcome) -> list[Element]:
    truth, classes = outcome.truth, subject.schema.targets
    if not truth.exclusive or len(classes) > _MOST_TABLED_CLASSES:
        return []
    counts = np.zeros((len(classes), len(classes)), dtype=int)
    rows, true = (at[truth.positive] for at in np.nonzero(truth.known))
    np.add.at(counts, (true, outcome.margins[rows].argmax(axis=1)), 1)
    named = np.flatnonzero(np.isin(classes, subject.named_targets))
    table = [
        [plain(classes[i]), *(Cell(f"{counts[i, j]:,}", i == j) for j in named)] for i in named
    ]
    caption = (
        "The rows of each true class, by the class that the model gave them when they were held "
        f"out. It was right for {counts.trace():,} of {counts.sum():,}."
    )
    return [Listing(caption, ["True class", *map(plain, classes[named])], table)]
