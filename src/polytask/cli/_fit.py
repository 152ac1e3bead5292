"""`polytask fit`."""

from pathlib import Path
from typing import Any

from polytask import InputError, MultiTaskSearchCV
from polytask._estimators.protocol import final_estimator, prefix, schema_of, steps_of
from polytask._parameters import counted
from polytask.cli import _models, _output, _scores
from polytask.cli._cluster import connected, fit_on_cluster, lazy_training, stays_on_cluster
from polytask.cli._messages import say, tell
from polytask.cli._options import Cluster, FileOptions, Roles
from polytask.cli._saved import save_model
from polytask.cli._training import Training, read_training, with_groups_in_x
from polytask.model_selection._held_out import cross_validated, fit_and_hold_out
from polytask.model_selection._progress import shown_progress

_UNSCORED = (
    "There are no cross-validated scores, since the fit held no rows out: either all strengths are "
    "given, and then --report tests the model, or the rows are too few."
)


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
    keep_data: bool,
    jobs: int,
) -> None:
    _output.check_outputs([out, report], data)
    name, given = model and _models.model_name(model), _models.read_settings(settings)
    lazy = stays_on_cluster(data, files, cluster)
    if lazy and report is not None:
        raise InputError("--report needs the rows in memory. Leave out --workers and --scheduler.")
    with connected(cluster):
        training = (lazy_training if lazy else read_training)(data, roles, files)
        name = name or _models.default_model(training)
        training = with_groups_in_x(training, [name], data, files)
        result, outcome = _models.new_models([name], training, given)[name], None
        with shown_progress("Fitting"):
            if lazy:
                result = fit_on_cluster(result, training, scoring, jobs)
            else:
                result = _models.searched(result, scoring, training)
                result.set_params(**{f"{prefix(result)}n_jobs": jobs})
                outcome = fit_and_hold_out(result, training.data, training.weights)
        if isinstance(result, MultiTaskSearchCV):
            scores = _scores.of_search(result)
        else:
            scores = _scores.of_outcome(outcome, training.classify) if outcome else {}
        result = final_estimator(result) if lazy else result
        save_model(result, training.data.layout, out, keep_data)
        _output.print_facts(_summary(name, training, result, scores) | {"Saved": str(out)})
        if not scores and report is None:
            tell([_UNSCORED])
        if scoring is None:
            tell(_threshold_advice(result, scores))
        if report is not None:
            scoring = scoring and scoring.lower()
            _report(report, name, training, result, scoring=scoring, n_jobs=jobs, outcome=outcome)


def _summary(name: str, training: Training, model: Any, scores: dict[str, float]) -> dict[str, str]:
    estimator, schema, facts = final_estimator(model), schema_of(model), dict(training.summary)
    facts["Data"] += f", {counted(len(schema.sites if schema.is_long else schema.tasks), 'task')}"  # type: ignore[arg-type]
    chosen = getattr(model, "best_params_", None) or steps_of(estimator).grid()
    names = [key.rpartition("__")[2] for key in chosen]
    tuned = {key: getattr(estimator, f"{key}_") for key in names if key != "standardize"}
    facts["Model"] = name + (f", tuned to {_output.scores_line(tuned)}" if tuned else "")
    if name == "ensemble":
        facts["Members"] = members(estimator)
    else:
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


def members(ensemble: Any) -> str:
    """A line for each, with the largest share first."""
    shares, scores = ensemble.weights_, ensemble.member_scores_
    width = max(map(len, shares))
    return "\n".join(
        f"{name:<{width}} {shares[name]:4.0%} of the blend, held-out R² {scores[name]:z.3f}"
        for name in sorted(shares, key=lambda name: (-shares[name], -scores[name]))
    )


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


def _report(path: Path, name: str, training: Training, model: Any, **options: Any) -> None:
    from polytask.report import fit_report, verdict

    data, weights = training.data, training.weights
    with shown_progress("Fitting the baselines"):
        comparison = cross_validated(model, data, name, sample_weight=weights, **options)
    details = {"name": name, "facts": training.facts, "sample_weight": weights}
    _output.write_report(path, fit_report, model, data, comparison=comparison or False, **details)
    found = verdict(comparison, name) if comparison else "No row could be held out."
    say(f"\n{found}\nReport: {path}")
    tell(_scores.how_to_fit(found))
