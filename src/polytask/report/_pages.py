"""The two pages: which sections each has, and the held-out scores that a fit's page needs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from sklearn.base import clone, is_classifier

from polytask._data.labels import read_targets
from polytask._dataset import Dataset
from polytask._estimators.base import TaskEstimator
from polytask.metrics._formulas import METRICS, choose_metric
from polytask.model_selection import Comparison, MultiTaskSearchCV, compare
from polytask.model_selection._steps import last_step
from polytask.plot._comparison import one_of
from polytask.plot._weights import layers
from polytask.report import _fitting, _scores
from polytask.report._blocks import Block, Notice, Section, counted, render
from polytask.report._structure import sharing_cautions, structure
from polytask.report._verdict import SHARING, verdicts

_MODEL_NAMES = {"CASO": "cASO", "CoMVL": "coMVL", "CSLMVMT": "CSL-MVMT", "IteM2": "IteM²"}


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
    """An HTML page on a fitted model: whether sharing helped, what it learnt, and how.

    Parameters
    ----------
    model : fitted polytask estimator, or a `MultiTaskSearchCV` or Pipeline around one
    data : Dataset
        What the model was fitted to.
    comparison : result of `compare` on this data set, or False, optional
        The source of the held-out scores. By default the model, with any search, is fitted again
        beside the baselines on `n_repeats` splits. False leaves the scores out.
    name : str, optional
        The model's name in the page, and in a given comparison.
    title : str, optional
    facts : dict from label to text, optional
    notices : list of str
        Both are shown under "What was read".
    scoring, n_repeats, n_jobs, verbose
        As for `compare`. The scoring is by default that of the search.

    Returns
    -------
    str
        The page. Save it as UTF-8.
    """
    estimator = layers(model)[-1]
    if not isinstance(estimator, TaskEstimator):
        raise ValueError(f"The report needs a polytask model; got {type(estimator).__name__}.")
    if not isinstance(data, Dataset):
        raise ValueError("data must be the polytask.Dataset(X, y) that the model was fitted to.")
    if data.task_column is None:
        data = replace(data, task_column=estimator.task_column)
    if isinstance(comparison, Comparison):
        if len(comparison.means) > 1:
            raise ValueError("comparison must hold this data set alone; see comparison_report.")
        name = one_of(name, comparison.means.columns, "model")
    name = _model_name(estimator) if name is None else name
    learnt, read = structure(model, data.X), _fitting.data_facts(data, model)

    opening, method = _fitting.cautions(model), list[Block]()
    if comparison is None:
        options: dict[str, Any] = {"n_repeats": n_repeats, "n_jobs": n_jobs, "verbose": verbose}
        names = _metric_names(model, data, scoring)
        comparison = compare(
            {name: _as_fitted(model, names[0])}, {"data": data}, scoring=names, **options
        )
        if not isinstance(model, MultiTaskSearchCV):
            opening.append(Notice(_UNTUNED))
    by_task: list[Block] = []
    question, others = SHARING, []
    if comparison is False:
        opening.append(
            "No rows were held out, so this page does not say how well the model predicts."
        )
    else:
        comparison, dataset = comparison.relevant, comparison.means.index[0]
        (question, answer), *others = verdicts(comparison, dataset, name).items()
        opening = [
            answer,
            *sharing_cautions(model, data.X),
            *opening,
            _scores.overall_table(comparison, dataset),
        ]
        by_task, method = _scores.by_task(comparison, dataset, name), _scores.method(comparison)

    sizes = [
        counted(len(estimator.tasks_), "task"),
        counted(len(estimator.feature_names_), "feature"),
    ]
    kind = "Classification" if is_classifier(estimator) else "Regression"
    return render(
        title or f"Results for {sizes[0]}",
        f"{kind} by {name}: {read['Rows']} rows, {', '.join(sizes)}",
        [
            Section(question, opening),
            *(Section(question, [answer]) for question, answer in others),
            Section("Scores by task", by_task),
            *learnt,
            Section("Tuning", _fitting.tuning(model)),
            Section("Convergence", _fitting.convergence(model)),
            Section("What was read", _fitting.reading(read, facts, notices)),
            Section("Method", method),
        ],
    )


_UNTUNED = (
    "The model was scored with its strengths as they are, and the baselines were tuned. If those "
    "strengths were chosen on these rows, its scores are too good: report on the search instead."
)


def comparison_report(
    comparison: Comparison,
    datasets: Mapping[str, Dataset] | None = None,
    *,
    title: str | None = None,
    facts: Mapping[str, Any] | None = None,
    notices: Sequence[str] = (),
) -> str:
    """An HTML page on the result of `compare`: ranks, and for each data set whether sharing helped.

    Parameters
    ----------
    comparison : the result of `compare`
    datasets : dict from name to `Dataset`, optional
        As given to `compare`, to state their sizes.
    title, facts, notices
        As for `fit_report`.

    Returns
    -------
    str
        The page. Save it as UTF-8.
    """
    if not isinstance(comparison, Comparison):
        raise ValueError("comparison must be the result of polytask.compare.")
    comparison = comparison.relevant
    means, sections = comparison.means, [_scores.ranking(comparison)]
    for dataset, scores in means.iterrows():
        rivals = scores.drop(comparison.baselines).dropna()
        best = (
            (METRICS[comparison.metric].sign * rivals).idxmax() if len(rivals) else scores.index[0]
        )
        found = verdicts(comparison, dataset)
        opening: list[Block] = [
            *found.values(),
            _scores.overall_table(comparison, dataset),
        ]
        by_task = _scores.by_task(comparison, dataset, best)
        if len(means) == 1:
            sections += [Section(next(iter(found)), opening), Section("Scores by task", by_task)]
        else:
            sections.append(Section(str(dataset), [*opening, *by_task]))
    sizes = {str(name): _size(data) for name, data in (datasets or {}).items()}
    return render(
        title or "Comparison of models",
        f"{counted(means.shape[1], 'model')} on {counted(len(means), 'data set')}",
        [
            *sections,
            Section("What was read", _fitting.reading(sizes, facts, notices)),
            Section("Method", _scores.method(comparison)),
        ],
    )


def _model_name(estimator: Any) -> str:
    name = type(estimator).__name__.removesuffix("Classifier").removesuffix("Regressor")
    if name == "MultiTask":
        return "L21" if estimator.penalty is None else type(estimator.penalty).__name__
    return _MODEL_NAMES.get(name, name)


def _metric_names(model: Any, data: Dataset, scoring: str | None) -> list[str]:
    """The metric that decides, then the others that a reader will look for."""
    searched = getattr(model, "scoring_", None)
    scoring = scoring or (searched if isinstance(searched, str) else None)
    others = ["mse", "r2" if data.task_column is None else "r2_pooled"]
    if is_classifier(model):
        others = ["auc", "accuracy", "f1_macro"]
    return list(dict.fromkeys([choose_metric(scoring, is_classifier(model)).name, *others]))


def _as_fitted(model: Any, scoring: str) -> Any:
    """An unfitted copy that `compare` will tune only as far as the user did."""
    if isinstance(model, MultiTaskSearchCV):
        # Splits given by row number are those of all rows, and mean nothing on a part of them.
        folds = model.cv if isinstance(model.cv, int) or hasattr(model.cv, "split") else 5
        return clone(model).set_params(cv=folds)
    if not isinstance(last_step(model), TaskEstimator):
        raise ValueError(
            "Held-out scores need a polytask estimator, a Pipeline that ends in one, or a "
            "MultiTaskSearchCV around either. For another search, pass comparison."
        )
    return MultiTaskSearchCV(clone(model), {}, scoring=scoring, tune_thresholds=False)


def _size(data: Dataset) -> str:
    known = read_targets(data.y).known
    features = np.shape(data.X)[1] - (data.task_column is not None)
    unknown = "" if known.all() else f", {counted((~known).sum(), 'unknown label')}"
    return f"{counted(len(known), 'row')}, {counted(features, 'feature')}{unknown}"
