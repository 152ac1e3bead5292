"""The two pages, and which sections each has."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from sklearn.utils.validation import check_is_fitted

from polytask._data.dataset import Dataset
from polytask._data.labels import read_targets
from polytask._errors import InputError
from polytask._estimators.protocol import final_estimator, is_ours
from polytask._parameters import counted
from polytask.metrics._formulas import METRICS
from polytask.model_selection import Comparison
from polytask.model_selection._comparison import BEST_VIEW
from polytask.plot._comparison import one_of
from polytask.report import _fitting, _hierarchical, _scores, _view_ridge
from polytask.report._blocks import Element, Notice, Section, render
from polytask.report._comparing import compare_as_fitted
from polytask.report._features import features, sharing_cautions
from polytask.report._structure import structure
from polytask.report._subject import SHARING_MEANS, Subject
from polytask.report._verdict import AGILE_OR_VIEW_RIDGE, SHARING, verdicts

_SCORES = "How well does it predict?"
_UNTUNED = (
    "The model was scored with its settings as they are, and the baselines were tuned. If those "
    "settings were chosen on these rows, its scores are too good: leave them to the model."
)
_STOPPED_SHORT = (
    "The fit stopped short of its tolerance, so what follows may be inexact. The warning that it "
    "gave says what to change; often it is enough to raise max_iter."
)
_BOTH_MEAN = (
    "Both are models for several views. ViewRidge uses every feature, while AGILE selects some, "
    "and tends to win where only a few matter."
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
    n_repeats: int = 5,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> str:
    """An HTML page, to save as UTF-8, on whether a model beats simpler ones and what it learnt.

    A hierarchical model's page shows effects with intervals, each task against the average, and
    calibration, for which the model is fitted again up to five times. A ViewRidge model's shows
    each view's share and the rows' scores by class.

    Parameters
    ----------
    model : fitted polytask estimator, or a `MultiTaskSearchCV` or Pipeline around one
        Pass a search itself, so that the held-out scores include its tuning.
    data : Dataset
        What the model was fitted to.
    comparison : result of `compare` on this data set, or False, optional
        The source of the held-out scores. By default the model, with any search, is fitted again
        beside the baselines on `n_repeats` splits, and a ViewRidge model with several views also
        beside AGILE. False leaves the scores out.
    name : str, optional
        The model's name in the page, and in a given comparison.
    title : str, optional
        The page's heading. By default it names the target.
    facts : dict from label to text, optional
        Shown under "What was read".
    notices : list of str, default=()
        Shown after the facts.
    scoring, n_repeats, n_jobs, verbose
        As in `compare`, for the default comparison. A search's own scoring is the default.
    """
    estimator = final_estimator(model)
    check_is_fitted(estimator)
    if not is_ours(estimator):
        raise InputError(f"The report needs a polytask model; got {type(estimator).__name__}.")
    if not isinstance(data, Dataset):
        raise InputError("data must be the polytask.Dataset(X, y) that the model was fitted to.")
    if data.task_column is None:
        data = replace(data, task_column=estimator.task_column)
    if isinstance(comparison, Comparison):
        if len(comparison.means) > 1:
            raise InputError("comparison must hold this data set alone; see comparison_report.")
        name = one_of(name, comparison.means.columns, "model")
    elif comparison is not None and comparison is not False:
        raise InputError("comparison must be the result of polytask.compare, False or None.")
    subject = Subject(model, data)
    name = subject.family if name is None else name
    learnt, cautions = _learnt(subject), [] if estimator.converged_ else [Notice(_STOPPED_SHORT)]

    if comparison is None:
        options = {"n_repeats": n_repeats, "n_jobs": n_jobs, "verbose": verbose}
        comparison = compare_as_fitted(subject, name, scoring, options)
        if not _fitting.is_tuned(subject):
            cautions.append(Notice(_UNTUNED))
    by_task, method = list[Element](), list[Element]()
    if comparison is False:
        untested = "The model was not scored against simpler ones on held-out rows."
        first = [Section(_SCORES, [untested])]
    else:
        comparison, dataset = comparison.relevant, comparison.means.index[0]
        first = _answers(comparison, dataset, name, subject.n_tasks)
        for section in first:
            if section.title == SHARING:
                section.blocks.extend(sharing_cautions(subject))
        by_task = _scores.by_task(comparison, dataset, name, subject.noun, subject.nouns)
        method = _scores.method(comparison)
    first[0].blocks.extend(cautions)

    read, n_rows = _fitting.data_facts(subject), len(subject.targets.known)
    sizes = [counted(n_rows, "row"), counted(subject.features.n_columns, "feature")]
    sizes += [counted(subject.n_tasks, subject.noun, subject.nouns)] * (subject.n_tasks > 1)
    what = subject.target
    if subject.schema.coding.wide:
        what = what or counted(len(subject.schema.targets), "target")
    return render(
        title or (f"Predicting {what}" if what else f"Results of {name}"),
        f"{'Classification' if subject.classifies else 'Regression'} by {name}: {', '.join(sizes)}",
        subject.introduction(name, any(section.title == SHARING for section in first)),
        [
            *first,
            *learnt,
            Section(f"Results for each {subject.noun}", by_task),
            Section("Tuning", _fitting.tuning(subject)),
            Section("Convergence", _fitting.convergence(subject)),
            Section("What was read", _fitting.reading(read, facts, notices)),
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
    n_tasks = comparison.task_scores.groupby("dataset", sort=False)["task"].nunique()
    for dataset, scores in means.iterrows():
        models = METRICS[comparison.metric].sign * scores.drop(comparison.baselines).dropna()
        best = models.idxmax() if len(models) else scores.index[0]
        own = _answers(comparison, dataset, None, n_tasks[dataset])
        own.append(Section("Results for each task", _scores.by_task(comparison, dataset, best)))
        if len(means) > 1:
            own = [Section(str(dataset), [block for section in own for block in section.blocks])]
        sections += own
    sizes = {str(name): _size(data) for name, data in (datasets or {}).items()}
    n_baselines = len(comparison.baselines)
    baselines = f" and {counted(n_baselines, 'baseline')}" * (n_baselines > 0)
    terms = [_TASK_MEANS, SHARING_MEANS] * bool(n_tasks.max() > 1)
    terms += [_VIEW_MEANS] * (BEST_VIEW in comparison.baselines)
    terms += [_BASELINE_MEANS] * (n_baselines > 0) + [_NEW_TASKS] * (comparison.holdout == "tasks")
    return render(
        title or "Comparison of models",
        f"{counted(means.shape[1] - n_baselines, 'model')}{baselines} on "
        f"{counted(len(means), 'data set')}",
        [" ".join(terms)] if terms else [],
        [
            *sections,
            Section("What was read", _fitting.reading(sizes, facts, notices)),
            Section("Method", _scores.method(comparison)),
        ],
    )


def _answers(comparison: Comparison, dataset: Any, name: Any, n_tasks: int) -> list[Section]:
    """A section for each question that applies, and then the scores."""
    found = verdicts(comparison, dataset, name)
    if n_tasks == 1:
        found.pop(SHARING, None)
    sections = [
        Section(title, [_BOTH_MEAN, own] if title == AGILE_OR_VIEW_RIDGE else [own])
        for title, own in found.items()
    ]
    return [*sections, Section(_SCORES, _scores.overall(comparison, dataset, n_tasks))]


def _learnt(subject: Subject) -> list[Section]:
    if subject.is_hierarchical:
        return _hierarchical.sections(subject)
    own = _view_ridge.sections(subject) if hasattr(subject.estimator, "view_importance_") else []
    return [*own, Section("Features", features(subject)), *structure(subject)]


def _size(data: Dataset) -> str:
    known = read_targets(data.y).known
    n_features = np.shape(data.X)[1] - (data.task_column is not None)
    unknown = "" if known.all() else f", {counted((~known).sum(), 'unknown label')}"
    return f"{counted(len(known), 'row')}, {counted(n_features, 'feature')}{unknown}"
