"""`polytask fit`."""

from pathlib import Path
from typing import Any

import polytask
from polytask import InputError
from polytask._estimators.protocol import final_estimator, prefix, schema_of, steps_of
from polytask._parameters import counted
from polytask.cli import _models, _output, _scores
from polytask.cli._cluster import connected, fit_on_cluster, lazy_training, stays_on_cluster
from polytask.cli._held_out import held_out_scores
from polytask.cli._messages import say, tell, told
from polytask.cli._options import Cluster, FileOptions, Roles
from polytask.cli._saved import save_model
from polytask.cli._training import Training, read_training, with_groups_in_x
from polytask.model_selection._progress import shown_progress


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
    name, given = model and _models.model_name(model), _models.read_settings(settings)
    lazy = stays_on_cluster(data, files, cluster)
    if lazy and report is not None:
        raise InputError("--report needs the rows in memory. Leave out --workers and --scheduler.")
    with connected(cluster):
        read = (lazy_training if lazy else read_training)(data, roles, files)

        def fit_named(name: str, reason: str = "") -> tuple[str, Training, Any, dict[str, float]]:
            if reason:
                tell([f"Fitting {name}, since {reason}. Choose another with --model."])
            training = with_groups_in_x(read, data, files) if name == "hierarchical" else read
            model = _models.new_models([name], training, given)[name]
            with shown_progress("Fitting"):
                if lazy:
                    return name, training, *fit_on_cluster(model, training, scoring, jobs)
                model = _models.searched(model, scoring)
                model.set_params(**{f"{prefix(model)}n_jobs": jobs})
                return name, training, _models.fitted(model, training), {}

        name, training, result, scores = (
            fit_named(name) if name else _models.with_default_model(fit_named, read, given)
        )
        save_model(result, training.data.layout, out)
        if not lazy:
            with shown_progress("Testing on held-out rows"):
                scores = held_out_scores(result, training, jobs)
        _output.print_facts(_summary(name, training, result, scores) | {"Saved": str(out)})
        if scoring is None:
            tell(_threshold_advice(result, scores))
        if report is not None:
            _report(report, name, training, result, scoring, jobs)


def _summary(name: str, training: Training, model: Any, scores: dict[str, float]) -> dict[str, str]:
    estimator, schema = final_estimator(model), schema_of(model)
    facts = {key: training.facts[key] for key in ("Data", "Target")}
    facts["Data"] += f", {counted(len(schema.sites if schema.is_long else schema.tasks), 'task')}"  # type: ignore[arg-type]
    chosen = getattr(model, "best_params_", None) or steps_of(estimator).grid()
    names = [key.rpartition("__")[2] for key in chosen]
    tuned = {key: getattr(estimator, f"{key}_") for key in names if key != "standardize"}
    facts["Model"] = name + (f", tuned to {_output.scores_line(tuned)}" if tuned else "")
    facts["Fit"] = certificate(estimator)
    if hasattr(estimator, "selected_features_") and name not in ("hierarchical", "view_ridge"):
        facts["Selected"] = _selection(estimator)  # Those two keep every feature.
    if training.data.views and hasattr(estimator, "view_importance_"):
        shares = sorted(estimator.view_importance_.items(), key=lambda item: -item[1])
        facts["Views' shares"] = ", ".join(f"{view} {share:.0%}" for view, share in shares)
    if scores:
        facts["Cross-validated"] = _output.scores_line(scores)
    words = _scores.in_words(scores, schema.coding.classes is not None, schema.is_long)
    return facts | ({"In words": f"On held-out rows, {words}"} if words else {})


def _threshold_advice(model: Any, scores: dict[str, float]) -> list[str]:
    """A model that ranks well may still miss most rare labels."""
    auc = scores.get("auc", scores.get("auc_pooled", 0))
    f1 = scores.get("f1_macro", scores.get("f1_micro", 1))
    if schema_of(model).coding.pairs is not None and auc > 0.7 and f1 < 0.25:
        return [
            "The positive class is seldom the likelier one. Rank rows with `polytask predict "
            "--probabilities`, or fit with --scoring f1_macro to call more of them positive."
        ]
    return []


def certificate(estimator: Any) -> str:
    state = "converged" if estimator.converged_ else "stopped short"
    text = f"{state} after {counted(estimator.n_iter_, 'iteration')}"
    if hasattr(estimator, "dual_gap_") and estimator.objective_ > 0:
        text += f", duality gap {estimator.dual_gap_ / estimator.objective_:.1e} of the objective"
    return text


def _selection(estimator: Any) -> str:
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
    return text


def _report(
    path: Path, name: str, training: Training, model: Any, scoring: str | None, jobs: int
) -> None:
    from polytask.report import fit_report, verdict  # Loads the plotting library.

    if training.weights is not None:
        tell(["The report's comparison of models gives every row the same weight."])
    notices = told()
    comparison = polytask.compare(
        {name: model} | _models.new_models(_models.rivals(name, training), training, {}),
        {"data": training.data},
        scoring=_scores.shown_metrics(scoring, training),
        n_jobs=jobs,
        verbose=1,
    )
    details = {"comparison": comparison, "name": name, "facts": training.facts, "notices": notices}
    _output.write_report(path, fit_report, model, training.data, **details)
    found = verdict(comparison, name)
    say("\nThe comparison has splits of its own, so its scores differ from those above.")
    say(f"{found}\nReport: {path}")
    tell(_scores.how_to_fit(found))
