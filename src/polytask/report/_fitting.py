"""The sections about how a model was fitted, and to what."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from polytask import plot
from polytask._parameters import counted, plural
from polytask.plot._style import view_name
from polytask.plot._tuning import Profile, find_search, profiles, standard_errors
from polytask.report._blocks import Block, Facts, Notice, number, picture, some_of
from polytask.report._subject import Subject

_STRENGTHS = ("alpha", "beta", "gamma", "n_components", "coupling", "label_weight")


def strengths(estimator: Any) -> list[str]:
    return [
        f"{name} = {number(value) if isinstance(value, float) else value}"
        for name in _STRENGTHS
        if isinstance(value := getattr(estimator, f"{name}_", None), Real)
    ]


def tuning(subject: Subject) -> list[Block]:
    search, values = find_search(subject.model), strengths(subject.estimator)
    used = f"How simple the model is kept is set by {some_of(values)}."
    found = {} if search is None else profiles(search)
    if not found:
        return [f"{used} The settings were not tuned."] if values else []
    results = search.cv_results_
    scores, errors = results["mean_test_score"], standard_errors(search)
    text = (
        f"The search tried {len(results['params']):,} candidates by cross-validation, testing on "
        f"{counted(search.n_splits_, 'part')} of the rows in turn."
    )
    pictures, notices = list[Block](), list[Block]()
    tied, level = list[str](), list[str]()
    for name, profile in found.items():
        spread = np.ptp(scores[profile.candidates])
        if spread <= 1e-6 * abs(scores[search.best_index_]):
            tied.append(profile.name)
            continue
        level += [profile.name] * bool(spread < errors[search.best_index_])
        caption = "The best score at each value, ± one standard error."
        pictures.append(picture(caption, (4.2, 3.0), plot.tuning_curve, search, name))
        if _still_improves(profile, scores, errors[search.best_index_]):
            notices.append(
                Notice(
                    f"The chosen {profile.name} is at the end of its range, where the score is "
                    "still improving. A wider range may do better."
                )
            )
    if tied:
        text += (
            f" The values of {some_of(tied)} tied for the best score. The data could not "
            "choose among them, so nothing should be read into the choice."
        )
    if level:
        text += f" The values of {some_of(level)} differ in score by less than chance would give."
    if pictures:
        text += " These scores chose the model, so they flatter it slightly."
    short = int(np.count_nonzero(~results.get("converged", np.ones(1, dtype=bool))))
    if short:
        notices.append(Notice(f"{counted(short, 'candidate')} stopped short of the tolerance."))
    return [f"{used} {text}" if values else text, *pictures, *notices]


def _still_improves(profile: Profile, scores: Any, error: float) -> bool:
    """At the end of a flat curve there is nothing to gain, so only a clear slope counts."""
    last, bounds = len(profile.values) - 1, (1,) if profile.name == "n_components" else (0, np.inf)
    if not profile.numeric or 0 < profile.chosen < last or profile.values[profile.chosen] in bounds:
        return False
    chosen, neighbour = profile.candidates[[0, 1] if profile.chosen == 0 else [last, last - 1]]
    is_perfect = scores[chosen] == 1
    return bool(scores[chosen] - scores[neighbour] > 2 * error and not is_perfect)


def convergence(subject: Subject) -> list[Block]:
    estimator = subject.estimator
    state = "converged" if estimator.converged_ else "stopped short"
    text = f"The fit {state} after {counted(estimator.n_iter_, 'step')}."
    if not hasattr(estimator, "dual_gap_"):
        return [f"{text} This kind of model gives no proof that no better fit exists."]
    if estimator.objective_ > 0 and np.isfinite(estimator.dual_gap_):
        share = number(max(100 * estimator.dual_gap_ / estimator.objective_, 1e-5), 2)
        text += (
            f" What it minimises, its objective, is {number(estimator.objective_, 5)}. That is "
            f"proven to exceed the least possible by at most {share}% (the duality gap). The proof "
            "vouches for the arithmetic, not for the choice of model."
        )
    if len(estimator.history_["iteration"]) < 3:
        return [text]
    caption = "The objective and its parts, step by step."
    return [text, picture(caption, (8.5, 2.8), plot.convergence, subject.model)]


def cautions(subject: Subject) -> list[Block]:
    """What a reader must know before anything else."""
    if subject.estimator.converged_:
        return []
    return [
        Notice(
            "The fit stopped short of its tolerance, so what follows may be inexact. The warning "
            "that it gave says what to change; often it is enough to raise max_iter."
        )
    ]


def data_facts(subject: Subject) -> dict[str, str]:
    schema, known, sizes = subject.schema, subject.targets.known, subject.task_sizes
    facts = {"Rows": f"{len(known):,}"}
    if not known.all():
        facts["Unknown labels"] = f"{(~known).sum():,} of {known.size:,}"
    if subject.n_tasks > 1:
        low, high = sizes.min(), sizes.max()
        facts[subject.nouns.capitalize()] = f"{subject.n_tasks:,}, named {some_of(schema.tasks)}"
        facts[f"Labelled rows in a {subject.noun}"] = f"{low:,}" + f" to {high:,}" * bool(
            high > low
        )
    if schema.coding.pairs is not None:
        facts["Positive class"] = some_of(list(dict.fromkeys(schema.coding.pairs[:, 1])), word="or")
    facts["Features"] = f"{subject.features.n_columns:,}"
    if texts := [column.name for column in subject.features.text_columns]:
        facts["Features"] += f", of which {some_of(texts)} {plural(len(texts), 'is', 'are')} text"
    if subject.has_views:
        views = [f"{view_name(name)} ({len(view):,})" for name, view in schema.views.items()]
        facts["Views"] = some_of(views, 20)
    if subject.data.groups is not None:
        facts["Groups"] = "Rows of one group were kept together in every split."
    return facts


def reading(
    own: Mapping[str, str], facts: Mapping[str, Any] | None, notices: Sequence[str]
) -> list[Block]:
    """The caller's facts come first, and replace ours of the same name."""
    items = {str(label): str(value) for label, value in (facts or {}).items()}
    items |= {label: value for label, value in own.items() if label not in items}
    notices = [notices] if isinstance(notices, str) else notices
    return [*([Facts(items)] if items else []), *(Notice(str(notice)) for notice in notices)]
