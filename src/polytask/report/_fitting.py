"""The sections about how a model was fitted, and to what."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from polytask._charts.tuning import find_search, profiles, tuning_curve
from polytask._charts.words import plain, view_name
from polytask._estimators.protocol import steps_of
from polytask._parameters import counted, plural
from polytask.report._blocks import HALF_PAGE, Element, Facts, Notice, Picture, number, some_of
from polytask.report._subject import Subject

_STRENGTHS = ("alpha", "beta", "gamma", "n_components", "coupling", "label_weight")


def strengths(estimator: Any) -> list[str]:
    return [
        f"{name} = {number(value) if isinstance(value, float) else value}"
        for name in _STRENGTHS
        if isinstance(value := getattr(estimator, f"{name}_", None), Real)
    ]


def tuning(subject: Subject) -> list[Element]:
    if subject.ensemble is not None:
        return []
    search, values = find_search(subject.model), strengths(subject.estimator)
    used = f"How simple the model is kept is set by {some_of(values)}."
    if search is None or not (found := profiles(search)):
        how = "Those not given were chosen by their error on held-out rows."
        return [f"{used} {how if is_tuned(subject) else 'They were not tuned.'}"] * bool(values)
    results = search.cv_results_
    scores = results["mean_test_score"]
    text = (
        f"The search tried {len(results['params']):,} candidates by cross-validation, testing on "
        f"{counted(search.n_splits_, 'part')} of the rows in turn."
    )
    least = 1e-6 * abs(scores[search.best_index_])
    tied = [name for name, own in found.items() if np.ptp(scores[own.candidates]) <= least]
    if tied:
        text += (
            f" The values of {some_of([found[name].name for name in tied])} tied for the best "
            "score, so nothing should be read into the choice."
        )
    caption = "The best score at each value, ± one standard error. Choosing flatters it slightly."
    blocks: list[Element] = [f"{used} {text}" if values else text]
    for name in (name for name in found if name not in tied):
        blocks.append(Picture(caption, tuning_curve(search, found[name]), HALF_PAGE))
    if short := int(np.count_nonzero(~results.get("converged", np.ones(1, dtype=bool)))):
        blocks.append(Notice(f"{counted(short, 'candidate')} stopped short of the tolerance."))
    return blocks


def is_tuned(subject: Subject) -> bool:
    """Whether a fit to other rows would choose its strengths anew, if it has any."""
    if subject.ensemble is not None:
        return True
    chooses = steps_of(subject.estimator).grid() or find_search(subject.model) is not None
    return bool(chooses) or not strengths(subject.estimator)


def convergence(subject: Subject) -> list[Element]:
    estimator = subject.estimator
    if not hasattr(estimator, "dual_gap_") or subject.ensemble is not None:
        return []
    state = "converged" if estimator.converged_ else "stopped short"
    text = f"The fit {state} after {counted(estimator.n_iter_, 'step')}."
    if estimator.objective_ > 0 and np.isfinite(estimator.dual_gap_):
        share = number(max(100 * estimator.dual_gap_ / estimator.objective_, 1e-5), 2)
        text += (
            f" What it minimises is proven to exceed the least possible by at most {share}% (the "
            "duality gap). The proof vouches for the arithmetic, not for the choice of model."
        )
    return [text]


def data_facts(subject: Subject) -> dict[str, str]:
    schema, known, sizes = subject.schema, subject.targets.known, subject.task_sizes
    facts = {"Rows": f"{len(known):,}"}
    if not known.all():
        facts["Unknown labels"] = f"{(~known).sum():,} of {known.size:,}"
    if schema.sites is not None:
        sizes = sizes.sum(axis=1) if subject.has_classes else sizes.max(axis=1)
        low, high = sizes.min(), sizes.max()
        span = f"{low:,} to {counted(high, 'labelled row')}" if high > low else counted(low, "row")
        facts["Tasks"] = f"{len(sizes):,}, each with {span}"
    if subject.has_classes:
        totals = dict(zip(schema.targets.tolist(), subject.task_sizes.sum(axis=0), strict=True))
        named = [f"{plain(name)} ({totals[name]:,})" for name in subject.named_targets.tolist()]
        rare = len(totals) - len(named)
        facts["Classes"] = some_of(named + [counted(rare, "rare one")] * (rare > 0), 12)
    if schema.coding.pairs is not None:
        facts["Positive class"] = some_of(list(dict.fromkeys(schema.coding.pairs[:, 1])), word="or")
    facts["Features"] = f"{subject.features.n_columns:,}"
    if texts := [column.name for column in subject.features.text_columns]:
        facts["Features"] += f", of which {some_of(texts)} {plural(len(texts), 'is', 'are')} text"
    if subject.has_views:
        views = [f"{view_name(name)} ({len(view):,})" for name, view in schema.views.items()]
        facts["Views"] = some_of(views, 20)
    has_few_rows = {
        "task": schema.sites is not None and len(subject.named_tasks) < subject.n_tasks,
        "class" if subject.has_classes else "target": len(subject.named_targets)
        < len(schema.targets),
        **dict.fromkeys(["category", "feature"], subject.features.is_rare.any()),
    }
    if hidden := [noun for noun, has_few in has_few_rows.items() if has_few]:
        facts["Not shown"] = (
            f"Results for a {some_of(hidden, word='or')} that rest on fewer than five rows, since "
            "they could give a row away. The model uses those rows all the same."
        )
    if subject.data.groups is not None:
        facts["Groups"] = "Rows of one group were kept together in every split."
    return facts


def reading(
    own: Mapping[str, str], facts: Mapping[str, Any] | None, notices: Sequence[str]
) -> list[Element]:
    """The caller's facts come first, and replace ours of the same name."""
    items = {str(label): str(value) for label, value in (facts or {}).items()}
    items |= {label: value for label, value in own.items() if label not in items}
    notices = [notices] if isinstance(notices, str) else notices
    return [*([Facts(items)] if items else []), *(Notice(str(notice)) for notice in notices)]
