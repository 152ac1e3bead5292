"""The sections about how a model was fitted, and to what."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from polytask import plot
from polytask._data.labels import read_targets
from polytask._data.table import read_task_ids
from polytask._dataset import Dataset
from polytask.plot._style import view_name
from polytask.plot._tuning import find_search, profiles
from polytask.plot._weights import layers
from polytask.report._blocks import Block, Facts, Notice, counted, number, picture, some_of

_STRENGTHS = ("alpha", "beta", "gamma", "n_components", "coupling", "label_weight")


def tuning(model: Any) -> list[Block]:
    estimator, search = layers(model)[-1], find_search(model)
    strengths = [
        f"{name} = {number(value) if isinstance(value, float) else value}"
        for name in _STRENGTHS
        if isinstance(value := getattr(estimator, f"{name}_", None), Real)
    ]
    used = f" The model uses {', '.join(strengths)}." if strengths else ""
    found = {} if search is None else profiles(search)
    if not found:
        return [f"Nothing was tuned.{used}"]
    results = search.cv_results_
    blocks: list[Block] = [
        f"{counted(len(results['params']), 'candidate')} were tried on "
        f"{counted(search.n_splits_, 'fold')}."
        f"{used} The scores in these curves chose the model, so they flatter it slightly."
    ]
    for name, profile in found.items():
        caption = f"The best score at each {profile.name}, ± one standard error."
        blocks.append(picture(caption, (4.2, 3.2), plot.tuning_curve, search, name))
    # At the end of a flat curve there is nothing to gain, so only a clear slope is worth a notice.
    scores = results["mean_test_score"]
    error = results["std_test_score"][search.best_index_] / np.sqrt(max(search.n_splits_ - 1, 1))
    for profile in found.values():
        last = len(profile.values) - 1
        bounds = (1,) if profile.name == "n_components" else (0, np.inf)
        if (
            profile.numeric
            and profile.chosen in (0, last)
            and profile.values[profile.chosen] not in bounds
        ):
            neighbour = profile.candidates[1 if profile.chosen == 0 else last - 1]
            if scores[search.best_index_] - scores[neighbour] > 2 * error:
                text = (
                    f"The chosen {profile.name} is at the end of its range, where the score "
                    "is still improving."
                )
                blocks.append(Notice(f"{text} A wider range may do better."))
    short = int(np.count_nonzero(~results.get("converged", np.ones(1, dtype=bool))))
    if short:
        blocks.append(Notice(f"{counted(short, 'candidate')} stopped short of the tolerance."))
    return blocks


def convergence(model: Any) -> list[Block]:
    estimator = layers(model)[-1]
    text = f"The fit took {counted(estimator.n_iter_, 'iteration')}."
    if not hasattr(estimator, "dual_gap_"):
        text += " This model gives no proof that no better fit exists."
    elif estimator.objective_ > 0:
        share = number(100 * estimator.dual_gap_ / estimator.objective_, 2)
        text += (
            f" Its objective, {number(estimator.objective_, 5)}, is proven to exceed the least "
            f"possible by at most {share}% of its value. That vouches for the arithmetic, not for "
            "the choice of model."
        )
    if len(estimator.history_["iteration"]) < 2:
        return [text]
    caption = "What the fit minimises (the objective), and its parts."
    return [text, picture(caption, (8.5, 3.0), plot.convergence, model)]


def cautions(model: Any) -> list[Block]:
    """What a reader must know before anything else."""
    if layers(model)[-1].converged_:
        return []
    return [
        Notice(
            "The fit stopped short of its tolerance, so what follows may be inexact. "
            "Raise max_iter and fit again."
        )
    ]


def data_facts(data: Dataset, model: Any) -> dict[str, str]:
    estimator, known = layers(model)[-1], read_targets(data.y).known
    facts = {"Rows": f"{len(known):,}"}
    if not known.all():
        facts["Unknown labels"] = f"{(~known).sum():,} of {known.size:,}"
    facts["Tasks"] = f"{len(estimator.tasks_):,}: {some_of(estimator.tasks_)}"
    sizes = known.sum(axis=0)
    if data.task_column is not None:
        ids = np.asarray(read_task_ids(data.X, data.task_column))
        sizes = np.bincount(np.unique(ids, return_inverse=True)[1], known[:, 0]).astype(int)
    low, high = sizes.min(), sizes.max()
    facts["Labelled rows a task"] = f"{low:,}" if low == high else f"{low:,} to {high:,}"
    if is_classifier(estimator):
        pairs = estimator._coding.pairs
        positive = (
            "each class in turn" if pairs is None else some_of(list(dict.fromkeys(pairs[:, 1])))
        )
        facts["Positive class"] = positive
    facts["Features"] = f"{len(estimator.feature_names_):,}"
    if len(estimator.views_) > 1:
        views = [f"{view_name(name)} ({len(view):,})" for name, view in estimator.views_.items()]
        facts["Views"] = some_of(views, 20)
    if data.groups is not None:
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
