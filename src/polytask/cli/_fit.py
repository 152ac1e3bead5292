"""`polytask fit`."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from sklearn.pipeline import Pipeline

import polytask
from polytask._parameters import listed
from polytask.cli import _options, _output
from polytask.cli._cluster import connected, lazy_training, stays_on_cluster
from polytask.cli._models import NAMES, model_name
from polytask.cli._options import Cluster, FileOptions, Roles, option
from polytask.cli._training import Training, read_training
from polytask.io._model_file import final_estimator
from polytask.io._source import as_text


def fit(
    data: _options.Data,
    roles: Roles,
    files: FileOptions,
    cluster: Cluster,
    out: Annotated[Path, option("--out", "MODEL", "Where to save the model.")],
    model: Annotated[str | None, option("--model", "NAME", f"One of {', '.join(NAMES)}.")] = None,
    settings: _options.Settings = None,
    scoring: _options.Scoring = None,
    report: _options.Report = None,
    jobs: _options.Jobs = -1,
) -> None:
    """Tune and fit a model, save it, and print its cross-validated scores."""
    _output.check_outputs([out, report], data)
    name = None if model is None else model_name(model)
    lazy = stays_on_cluster(data, files, cluster)
    if lazy and report is not None:
        raise ValueError("--report needs the rows in memory. Leave out --workers and --scheduler.")
    with connected(cluster), _output.warnings_as_notices() as warned:
        with _output.working("Reading"):
            training = (lazy_training if lazy else read_training)(data, roles, files)
        _output.tell(training.notices)
        name, reason = (name, "") if name else training.default_model()
        if reason:
            _output.tell([f"Fitting {name}, since {reason}. Choose another with --model."])
        search = polytask.MultiTaskSearchCV(
            training.models([name], settings)[name],
            scoring=scoring and scoring.lower(),
            n_jobs=jobs,
            verbose=int(_output.on_terminal()),
        )
        search.fit(training.data.X, training.data.y, groups=training.data.groups)
        estimator = final_estimator(search)
        # Sparse matrices carry no names, and rows on a cluster were not searched for tasks.
        estimator.feature_names_ = np.array(training.feature_names, dtype=object)
        if training.data.task_column is not None:
            training.encoder.tasks = estimator.tasks_.tolist()
        polytask.save(Pipeline([("encode", training.encoder), ("search", search)]), out)
        _output.print_facts(_summary(name, training, search) | {"Saved": str(out)})
        _output.tell(_threshold_advice(search))
        if report is not None:
            _report(report, name, training, search, warned)


def _summary(name: str, training: Training, search: Any) -> dict[str, str]:
    estimator = final_estimator(search)
    n_features = len(estimator.feature_names_)
    rows = f"{training.data.X.shape[0]:,} rows, " if training.filler else ""
    views = f" in {len(training.data.views)} views" if training.data.views else ""
    tasks = f"{len(estimator.tasks_):,} task" + "s" * (len(estimator.tasks_) > 1)
    facts = {"Data": f"{rows}{n_features:,} features{views}, {tasks}"}
    facts["Target"] = f"{training.facts['Target']}: {_kind(estimator)}"
    tuned = {key.rpartition("__")[2]: value for key, value in search.best_params_.items()}
    facts["Model"] = name + (f", tuned to {_output.scores_line(tuned)}" if tuned else "")
    facts["Fit"] = certificate(estimator)
    facts |= selection(estimator)
    scores = getattr(search, "cv_metrics_", None) or {"mse": -search.best_score_}
    facts["Cross-validated"] = (
        f"{_output.scores_line(scores)} (the {search.n_splits_} folds that tuned it)"
    )
    return facts


def _threshold_advice(search: Any) -> list[str]:
    """AUC ignores thresholds, so a model that ranks well may still miss most rare labels."""
    scores = getattr(search, "cv_metrics_", {})
    if search.scoring_ != "auc" or not scores["f1_macro"] < scores["average_precision"] / 2:
        return []
    return ["Few positives pass the threshold of 0. To predict labels, use --scoring f1_macro."]


def _kind(estimator: Any) -> str:
    coding = estimator._coding
    if coding.classes is not None:
        return f"classification, {len(coding.classes)} classes, each positive in its own task"
    if coding.pairs is None:
        return "regression"
    positives = dict.fromkeys(as_text(coding.pairs[:, 1]).tolist())
    return f"classification, positive class {listed(positives, 5)}"


def certificate(estimator: Any) -> str:
    state = "converged" if estimator.converged_ else "stopped short"
    text = f"{state} after {estimator.n_iter_:,} iterations"
    if hasattr(estimator, "dual_gap_") and estimator.objective_ > 0:
        text += f", duality gap {estimator.dual_gap_ / estimator.objective_:.1e} of the objective"
    return text


def selection(estimator: Any) -> dict[str, str]:
    facts = {}
    if hasattr(estimator, "selected_features_"):
        used = estimator.selected_features_
        facts["Selected"] = f"{used.sum():,} of {len(used):,} features"
    if hasattr(estimator, "outliers_"):
        facts["Selected"] += (
            f", {estimator.shared_features_.sum():,} shared by all tasks; "
            f"{estimator.outliers_.sum():,} of {estimator.outliers_.size:,} "
            "task-view pairs outlying"
        )
    if hasattr(estimator, "components_"):
        facts["Selected"] += f", in a shared subspace of dimension {len(estimator.components_)}"
    return facts


def _report(path: Path, name: str, training: Training, search: Any, warned: list[str]) -> None:
    from polytask.report import fit_report, verdict  # Loads the plotting library.

    notices = [*training.notices, *warned]
    comparison = polytask.compare(
        {name: search},
        {"data": training.data},
        scoring=search.scoring_,
        n_jobs=search.n_jobs,
        verbose=search.verbose,
    )
    with _output.working("Drawing the report"):
        page = fit_report(
            search,
            training.data,
            comparison=comparison,
            name=name,
            facts=training.facts,
            notices=notices,
        )
    _output.write_page(path, page)
    print(f"\n{verdict(comparison, name)}\nReport: {path}")
