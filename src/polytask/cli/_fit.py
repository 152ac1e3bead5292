"""`polytask fit`."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

import polytask
from polytask import InputError, metrics
from polytask._parameters import counted, listed
from polytask._text import as_text
from polytask.cli import _fitted, _output, _scores
from polytask.cli._cluster import connected, encoder_for, lazy_training, stays_on_cluster
from polytask.cli._messages import say, tell, told, working
from polytask.cli._models import (
    Settings,
    default_scoring,
    model_name,
    new_models,
    read_settings,
    ready_for_blanks,
    rivals,
    with_default_model,
)
from polytask.cli._options import Cluster, FileOptions, Roles
from polytask.cli._training import Training, read_training


def fit(
    data: tuple[Path, ...],
    roles: Roles,
    files: FileOptions,
    cluster: Cluster,
    out: Path,
    model: str | None,
    settings: tuple[str, ...],
    scoring: str | None,
    report: Path | None,
    jobs: int,
) -> None:
    _output.check_outputs([out, report], data)
    name, given = None if model is None else model_name(model), read_settings(settings)
    lazy = stays_on_cluster(data, files, cluster)
    if lazy and report is not None:
        raise InputError("--report needs the rows in memory. Leave out --workers and --scheduler.")
    with connected(cluster):
        training = (lazy_training if lazy else read_training)(data, roles, files)

        def tuned(name: str, reason: str = "") -> tuple[str, Any]:
            if reason:
                tell([f"Fitting {name}, since {reason}. Choose another with --model."])
            return name, _search(name, training, given, scoring, jobs)

        name, search = tuned(name) if name else with_default_model(tuned, training, given)
        encoder = encoder_for(training.encoder.layout, search) if lazy else training.encoder
        steps = [("encode", encoder), ("search", ready_for_blanks(search, training))]
        polytask.save(Pipeline(steps), out)
        _output.print_facts(_summary(name, training, search) | {"Saved": str(out)})
        tell(_threshold_advice(search))
        if report is not None:
            _report(report, name, training, search)


def _search(name: str, training: Training, given: Settings, scoring: str | None, jobs: int) -> Any:
    model, data = new_models([name], training, given)[name], training.data
    if scoring is None and not training.on_cluster:
        scoring = default_scoring(model)
    search = polytask.MultiTaskSearchCV(
        model, scoring=scoring and scoring.lower(), n_jobs=jobs, verbose=1
    )
    return search.fit(data.X, data.y, groups=data.groups)


def _summary(name: str, training: Training, search: Any) -> dict[str, str]:
    estimator, data = _fitted.estimator_of(search), training.data
    facts = {
        "Data": f"{training.sizes}, {counted(len(estimator.tasks_), 'task')}",
        "Target": f"{training.facts['Target']}: {_kind(estimator)}",
    }
    tuned = {key.rpartition("__")[2]: value for key, value in search.best_params_.items()}
    facts["Model"] = name + (f", tuned to {_output.scores_line(tuned)}" if tuned else "")
    facts["Fit"] = certificate(estimator)
    if name not in ("hierarchical", "view_ridge"):  # They select nothing.
        facts |= _selection(estimator)
    if data.views and hasattr(estimator, "view_importance_"):
        shares = sorted(estimator.view_importance_.items(), key=lambda item: -item[1])
        facts["Views' shares"] = ", ".join(f"{view} {share:.0%}" for view, share in shares)
    scores = _cross_validated(search, training)
    folds = f"the {search.n_splits_} folds that tuned it" if tuned else f"{search.n_splits_} folds"
    facts["Cross-validated"] = f"{_output.scores_line(scores)} ({folds})"
    long = data.task_column is not None
    if long and any(metric.endswith("_pooled") for metric in scores):
        facts["Cross-validated"] += "; _pooled scores take the rows of all tasks together"
    words = _scores.in_words(scores, _fitted.has_many_classes(estimator), long)
    return facts | ({"In words": f"On held-out rows, {words}"} if words else {})


def _cross_validated(search: Any, training: Training) -> dict[str, float]:
    if training.on_cluster:
        return {"mse": -search.best_score_}
    if training.classify:
        return search.cv_metrics_
    # R² divides by the target's variance, of which the few rows of one fold say little.
    predicted = search.oof_scores_
    y = np.where(np.isnan(predicted), np.nan, training.data.y)
    name = "r2" if training.data.task_column is None else "r2_pooled"
    return {"mse": search.cv_metrics_["mse"], name: metrics.r2(y, np.nan_to_num(predicted))}


def _threshold_advice(search: Any) -> list[str]:
    """A model that ranks well may still miss most rare labels."""
    scores = getattr(search, "cv_metrics_", {})
    if _fitted.has_many_classes(_fitted.estimator_of(search)):
        return []
    # A small site's F1 in one fold is often 0 by chance, so sites are taken together.
    f1 = "f1_macro" if _fitted.estimator_of(search).task_column is None else "f1_micro"
    if search.scoring_ in ("auc", "log_loss") and scores[f1] < scores["average_precision"] / 2:
        return [
            "The model seldom predicts the positive class. Rank rows with `polytask predict "
            "--probabilities`, or fit with --scoring f1_macro to call more of them positive."
        ]
    return []


def _kind(estimator: Any) -> str:
    labels = _fitted.labels_of(estimator)
    if labels is None:
        return "regression"
    if _fitted.has_many_classes(estimator):
        return f"classification, {labels.size} classes, each of which is a task"
    positives = dict.fromkeys(as_text(labels[:, 1]).tolist())
    return f"classification, positive class {listed(positives, 5)}"


def certificate(estimator: Any) -> str:
    state = "converged" if estimator.converged_ else "stopped short"
    text = f"{state} after {counted(estimator.n_iter_, 'iteration')}"
    if hasattr(estimator, "dual_gap_") and estimator.objective_ > 0:
        text += f", duality gap {estimator.dual_gap_ / estimator.objective_:.1e} of the objective"
    return text


def _selection(estimator: Any) -> dict[str, str]:
    if not hasattr(estimator, "selected_features_"):
        return {}
    used = estimator.selected_features_
    text = f"{used.sum():,} of {counted(len(used), 'feature')}"
    if hasattr(estimator, "outliers_"):
        pairs = counted(estimator.outliers_.size, "task-view pair")
        text += (
            f", {estimator.shared_features_.sum():,} shared by all tasks; "
            f"{estimator.outliers_.sum():,} of {pairs} outlying"
        )
    if hasattr(estimator, "components_"):
        text += f", in a shared subspace of dimension {len(estimator.components_)}"
    return {"Selected": text}


def _report(path: Path, name: str, training: Training, search: Any) -> None:
    from polytask.report import fit_report, verdict  # Loads the plotting library.

    notices = told()
    comparison = polytask.compare(
        {name: search} | new_models(rivals(name), training, {}),
        {"data": training.data},
        scoring=_scores.shown_metrics(search.scoring_, training),
        n_jobs=search.n_jobs,
        verbose=1,
    )
    with working("Drawing the report"):
        page = fit_report(
            search,
            training.data,
            comparison=comparison,
            name=name,
            facts=training.facts,
            notices=notices,
        )
    _output.write(path, [page.encode()])
    found = verdict(comparison, name)
    say("\nThe comparison has splits of its own, so its scores differ from those above.")
    say(f"{found}\nReport: {path}")
    tell(_scores.how_to_fit(found))
