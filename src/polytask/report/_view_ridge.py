"""The sections of a ViewRidge model: each view's share, and the rows' scores when left out."""

import numpy as np

from polytask import plot
from polytask.plot._bars import MOST_VIEWS
from polytask.plot._predictions import MOST_STRIPS, Pairs, draw_calibration, left_out_scores
from polytask.plot._style import plain, view_name
from polytask.report._blocks import Cell, Element, Listing, Section, picture
from polytask.report._subject import Subject

_MOST_TABLED_CLASSES = 12
_LEFT_OUT = (
    "Each labelled row was scored by a fit without its label. The views' weights still came from "
    "all rows, so this flatters the model. Judge it on rows that are kept out of training."
)


def sections(subject: Subject) -> list[Section]:
    shares = Section("Each view's share", _shares(subject) if subject.has_views else [])
    if subject.classifies:
        return [shares, Section("Scores by class", _by_class(subject))]
    return [shares, Section("Predictions against the truth", _against_truth(subject))]


def _shares(subject: Subject) -> list[Element]:
    shares = subject.estimator.view_importance_
    first = max(shares, key=shares.get)
    if not shares[first]:
        return []
    what = "score" if subject.classifies else "prediction"
    return [
        f"A row's {what} is a sum with one part from each view. A view's share says how much its "
        f"part varies from row to row: the model leans most on {view_name(first)} "
        f"({shares[first]:.0%}). A small share need not mean a useless view, since another may "
        "carry the same information.",
        picture(
            f"Each view's share of the variation in the {what}s.",
            (6.5, 0.8 + 0.28 * min(len(shares), MOST_VIEWS)),
            plot.view_importance,
            subject.model,
        ),
    ]


def _by_class(subject: Subject) -> list[Element]:
    coding = subject.schema.coding
    if coding.wide:
        reading = "Right of the line, the model finds the label more likely than not."
    elif subject.has_classes:
        reading = "Right of the line, the model finds that class more likely than any other."
    else:
        reading = f"Right of the line, the model favours “{plain(coding.labels[0, 1])}”."  # type: ignore[index]
    strips = np.clip(len(subject.schema.targets), 2, MOST_STRIPS)
    blocks: list[Element] = [
        f"{_LEFT_OUT} {reading} The less the two colours overlap, the better it tells them apart.",
        picture(
            "Each dot is a row. Of many rows, an evenly spaced selection is drawn.",
            (8.5, 1.1 + 0.4 * strips),
            plot.scores_by_class,
            subject.model,
            subject.data.y,
        ),
    ]
    if coding.wide or coding.labels is None or not 1 < coding.labels.size <= _MOST_TABLED_CLASSES:
        return blocks
    scores, truth = left_out_scores(subject.model, subject.data.y)
    known, names = ~np.isnan(scores + truth).any(axis=1), [plain(c) for c in coding.labels[0]]
    if not subject.has_classes:
        scores, truth = scores * [-1, 1], truth * [-1, 1]
    counts = np.zeros((len(names), len(names)), dtype=int)
    np.add.at(counts, (truth[known].argmax(axis=1), scores[known].argmax(axis=1)), 1)
    rows = [
        [name, *(Cell(f"{count:,}", best=i == j) for j, count in enumerate(counts[i]))]
        for i, name in enumerate(names)
    ]
    caption = (
        "The rows of each true class, by the class that the model finds most likely. It is right "
        f"for {counts.trace():,} of {counts.sum():,}."
    )
    return [*blocks, Listing(caption, ["True class", *names], rows)]


def _against_truth(subject: Subject) -> list[Element]:
    predicted, truth = left_out_scores(subject.model, subject.data.y)
    known = ~np.isnan(predicted + truth)
    pairs = Pairs(predicted[known], truth[known], np.nonzero(known)[1])
    caption = "Rows are grouped from low to high predictions. Bars are 95% intervals."
    return [
        f"{_LEFT_OUT} The closer the rows lie to the diagonal, the better it predicts.",
        picture(caption, (5.0, 4.4), draw_calibration, pairs, False),
    ]
