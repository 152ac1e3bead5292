"""The two pages, and which sections each has."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from sklearn.utils.validation import check_is_fitted

from polytask._charts.comparison import one_of
from polytask._data.containers import as_table, column_names
from polytask._data.dataset import Dataset
from polytask._data.labels import read_targets
from polytask._errors import InputError
from polytask._estimators.protocol import final_estimator, is_ours
from polytask._parameters import counted
from polytask.model_selection import Comparison, compare
from polytask.model_selection._comparison import BEST_VIEW
from polytask.model_selection._held_out import cross_validated, held_out_outcome, refittable
from polytask.report import _fitting, _hierarchical, _predictions, _scores
from polytask.report._blocks import Facts, Notice, Section
from polytask.report._features import features, sharing_cautions, views
from polytask.report._gains import Scores
from polytask.report._html import render
from polytask.report._structure import structure
from polytask.report._subject import Subject
from polytask.report._verdict import NOT_TESTED, SHARING, verdicts

_FITTED, _SCORES, _FOUND = "What was fitted", "How well does it predict?", "What it found"
_SHARING_MEANS = (
    "Sharing means that the tasks learn from each other, and are not each fitted alone."
)
_UNTUNED = (
    "The model was scored with its settings as they are, and the baselines were tuned. If those "
    "settings were chosen on these rows, its scores are too good: leave them to the model."
)
_STOPPED_SHORT = (
    "The fit stopped short of its tolerance, so what follows may be inexact. The warning that it "
    "gave says what to change; often it is enough to raise max_iter."
)
_TASK_MEANS = (
    "A task is one of several related things to predict: an outcome at one site, one of several "
    "targets, or one class against the rest."
)
_VIEW_MEANS = "A view is a group of columns from one source, such as one file."
_BASELINE_MEANS = "A baseline is a simple model to measure the others by."
_NEW_TASKS = (
    "Whole tasks were kept out of training here, so the scores say how a model would do at a new "
    "site, before any of that site's results are known."
)


def fit_report(
    model: Any,
    data: Dataset,
    *,
    comparison: Comparison | Literal[False] | None = None,
    name: str | None = None,
    title: str | None = None,
    facts: Mapping[str, Any] | None = None,
    notices: Sequence[str] = (),
    scoring: str | None = None,
    sample_weight: Any = None,
    n_repeats: int | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> str:
    """An HTML page, to save as UTF-8, on what was fitted, how well it predicts and what it found.

    It holds no value of a single row, beyond the unnamed points of its plots.

    Parameters
    ----------
    model : fitted polytask estimator, or a `MultiTaskSearchCV` or Pipeline around one
        Pass a search itself, so that the held-out scores include its tuning.
    data : Dataset
        What the model was fitted to.
    comparison : result of `compare` on this data set, or False, optional
        The source of the held-out scores. By default they are the model's own, beside baselines
        that are each fitted once. False leaves the scores out.
    name : str, optional
        The model's name in the page, and in a given comparison.
    title : str, optional
        The page's heading. By default it names the target.
    facts : dict from label to text, optional
        Shown under "What was read".
    notices : list of str, default=()
        Shown after the facts.
    scoring : str, optional
        The metric that decides. By default a search's own, or log loss or squared error.
    sample_weight : array of shape (n,), optional
        The weights that the model was fitted with.
    n_repeats : int, optional
        Run `compare` with this many splits for the scores, which takes far longer.
    n_jobs, verbose
        As in `compare`.
    """
    estimator = final_estimator(model)
    check_is_fitted(estimator)
    if not is_ours(estimator):
        raise InputError(f"The report needs a polytask model; got {type(estimator).__name__}.")
    if not isinstance(data, Dataset):
        raise InputError("data must be the polytask.Dataset(X, y) that the model was fitted to.")
    names = tuple(getattr(model, "feature_names_in_", ()))
    if names and column_names(as_table(data.X)) not in (None, names):  # Baselines go by position.
        raise InputError(
            "data.X must have the columns that the model was fitted to, in the same order and no "
            "others. model.feature_names_in_ lists them."
        )
    if data.task_column is None:
        data = replace(data, task_column=estimator.task_column)
    if isinstance(comparison, Comparison):
        if comparison.scores["dataset"].nunique() > 1:
            raise InputError("comparison must hold this data set alone; see comparison_report.")
        name = one_of(name, comparison.scores["model"].unique(), "model")
    elif comparison is not None and comparison is not False:
        raise InputError("comparison must be the result of polytask.compare, False or None.")
    subject = Subject(model, data, sample_weight)
    name = name or ("Ensemble" if subject.ensemble is not None else subject.family)
    cautions = [Notice(_STOPPED_SHORT)] * (not subject.estimator.converged_)
    if comparison is None:
        searched = getattr(model, "scoring_", None)
        scoring = scoring or (searched if isinstance(searched, str) else None)
        options: dict[str, Any] = {"scoring": scoring, "n_jobs": n_jobs}
        if n_repeats is None:
            comparison = cross_validated(model, data, name, sample_weight=sample_weight, **options)
        elif sample_weight is not None:
            raise InputError("n_repeats runs compare, which takes no weights. Leave it at None.")
        else:
            options |= {"n_repeats": n_repeats, "verbose": verbose}
            comparison = compare({name: refittable(model)}, {"data": data}, **options)
        cautions += [Notice(_UNTUNED)] * (not _fitting.is_tuned(subject))
    outcome = comparison.outcome if comparison else None
    if outcome is None and subject.is_hierarchical:
        outcome = held_out_outcome(model, data, sample_weight, n_jobs)

    about, found = _fitting.data_facts(subject), [views(subject)]
    if subject.is_hierarchical:
        about, own = _hierarchical.sections(subject, about)
        found += own
    else:
        found += [features(subject), *structure(subject)]
    scores = Section(_SCORES, _predictions.members(subject), "It was not scored on held-out rows.")
    answers, method = list[Section](), _fitting.tuning(subject) + _fitting.convergence(subject)
    gists = [section.gist for section in found]
    if comparison:
        held_out = Scores(comparison)
        table = _scores.overall(held_out, subject.n_tasks)
        scores = Section(_SCORES, table + scores.blocks, _scores.gist(held_out, name))
        if _scores.NO_SKILL in scores.gist and any(gists) and not subject.is_hierarchical:
            gists.append("Since the model shows no clear skill, that may be chance.")
        gists.append(_predictions.missed(subject, held_out, name))
        answers = _answers(held_out, name)
        for section in (own for own in answers if own.title == SHARING):
            section.blocks.extend(sharing_cautions(subject))
            section.blocks.extend(_scores.by_task(held_out, name, subject.noun, subject.nouns))
        method += _scores.method(held_out.comparison)

    what = subject.target
    if subject.schema.coding.wide:
        what = what or counted(len(subject.schema.targets), "target")
    opening = {_FITTED: subject.headline(), "How well it predicts": scores.gist}
    return render(
        title or (f"Predicting {what}" if what else f"Results of {name}"),
        f"{'Classification' if subject.classifies else 'Regression'} by {name}",
        opening | ({_FOUND: " ".join(filter(None, gists))} if any(gists) else {}),
        [
            Section(_FITTED, [*cautions, *filter(None, [subject.introduction()]), Facts(about)]),
            scores,
            *found,
            *([] if outcome is None else [_predictions.errors(subject, outcome)]),
            *answers,
            Section("What was read", _fitting.reading({}, facts, notices)),
            Section("Method", method),
        ],
    )


def comparison_report(
    comparison: Comparison,
    datasets: Mapping[str, Dataset] | None = None,
    *,
    title: str | None = None,
    facts: Mapping[str, Any] | None = None,
    notices: Sequence[str] = (),
) -> str:
    """An HTML page, to save as UTF-8, on the ranks of `compare` and on whether sharing helped.

    Parameters
    ----------
    comparison : the result of `compare`
        The held-out scores.
    datasets : dict from name to `Dataset`, optional
        As given to `compare`, to state their sizes.
    title, facts, notices
        As for `fit_report`.
    """
    if not isinstance(comparison, Comparison):
        raise InputError("comparison must be the result of polytask.compare.")
    comparison = comparison.relevant
    means, sections = comparison.means, [_scores.ranking(comparison)]
    by_dataset = [Scores(comparison, dataset) for dataset in means.index]
    for scores in by_dataset:
        models = scores.ranked(name for name in scores.models if name not in scores.baselines)
        own = [Section(_SCORES, _scores.overall(scores, scores.n_tasks)), *_answers(scores, None)]
        best = (models or scores.models)[0]
        own.append(Section("Results for each task", _scores.by_task(scores, best)))
        if len(means) > 1:
            own = [
                Section(str(scores.dataset), [block for section in own for block in section.blocks])
            ]
        sections += own
    sizes = {str(name): _size(data) for name, data in (datasets or {}).items()}
    n_baselines = len(comparison.baselines)
    baselines = f" and {counted(n_baselines, 'baseline')}" * (n_baselines > 0)
    terms = [_TASK_MEANS] * any(scores.n_tasks > 1 for scores in by_dataset)
    terms += [_VIEW_MEANS] * (BEST_VIEW in comparison.baselines)
    terms += [_BASELINE_MEANS] * (n_baselines > 0) + [_NEW_TASKS] * (comparison.holdout == "tasks")
    return render(
        title or "Comparison of models",
        f"{counted(means.shape[1] - n_baselines, 'model')}{baselines} on "
        f"{counted(len(means), 'data set')}",
        {"Terms": " ".join(terms)} if terms else {},
        [
            *sections,
            Section("What was read", _fitting.reading(sizes, facts, notices)),
            Section("Method", _scores.method(comparison)),
        ],
    )


def _answers(scores: Scores, name: Any) -> list[Section]:
    """A section for each question that applies."""
    return [
        Section(title, [*[_SHARING_MEANS] * (title == SHARING), own])
        for title, own in verdicts(scores, name).items()
        if own.headline != NOT_TESTED
    ]


def _size(data: Dataset) -> str:
    known = read_targets(data.y).known
    n_features = np.shape(data.X)[1] - (data.task_column is not None)
    unknown = "" if known.all() else f", {counted((~known).sum(), 'unknown label')}"
    return f"{counted(len(known), 'row')}, {counted(n_features, 'feature')}{unknown}"
