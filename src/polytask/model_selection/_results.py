"""From every candidate's trials to a table, a choice and what the user must be told."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning

from polytask._parameters import listed
from polytask.model_selection._candidates import Candidate
from polytask.model_selection._folds import Trial


def tabulate(
    candidates: Sequence[Candidate], params: list[dict[str, Any]], trials: list[list[Trial]]
) -> dict[str, Any]:
    """`cv_results_`, from trials by candidate and fold."""

    def gather(field: str) -> Any:
        return np.array([[getattr(trial, field) for trial in row] for row in trials])

    scores = gather("score")
    judged = scores[:, ~np.isnan(scores).all(axis=0)]
    mean = np.ma.masked_invalid(judged).mean(axis=1).filled(np.nan) if judged.size else scores[:, 0]
    if np.isnan(mean).all():
        raise ValueError(
            "The score is undefined in every fold: no task's held-out rows show both classes, or "
            "vary. Use fewer folds, or a scoring such as 'auc_pooled', 'accuracy' or 'mse'."
        )
    spread = np.ma.masked_invalid(judged).std(axis=1).filled(np.nan)
    results: dict[str, Any] = {"params": params}
    for name in dict.fromkeys(name for chosen in params for name in chosen):
        values = [chosen.get(name) for chosen in params]
        numeric = all(isinstance(value, Real) for value in values)
        results[f"param_{name}"] = np.array(values) if numeric else values
    for name in candidates[0].multiples:
        results[f"multiple_{name}"] = np.array([c.multiples[name] for c in candidates])
    results |= {f"split{fold}_test_score": column for fold, column in enumerate(scores.T.copy())}
    return results | {
        "mean_test_score": mean,
        "std_test_score": spread,
        "sem_test_score": spread / np.sqrt(max(judged.shape[1] - 1, 1)),
        "rank_test_score": rankdata(-np.nan_to_num(mean, nan=-np.inf), "min").astype(np.int32),
        "converged": gather("converged").all(axis=1),
        "screened": gather("screened").any(axis=1),
        "mean_n_iter": gather("n_iter").mean(axis=1),
        "mean_fit_time": gather("seconds").mean(axis=1),
    }


def choose(candidates: Sequence[Candidate], results: dict[str, Any], selection: str) -> int:
    mean = results["mean_test_score"]
    # A perfect AUC is often tied all over the grid, whose ends make the poorest predictors.
    best = min(
        np.flatnonzero(results["rank_test_score"] == 1).tolist(),
        key=lambda i: sum((place - 0.5) ** 2 for place in candidates[i].place),
    )
    if selection == "one_se":
        close = np.flatnonzero(mean >= mean[best] - results["sem_test_score"][best]).tolist()
        best = min(close, key=lambda i: (round(sum(candidates[i].place), 9), -mean[i]))
    return int(best)


def notices(trials: list[list[Trial]], final: Trial, estimator: Any) -> list[Warning]:
    """At most one warning of each kind for a whole search."""
    found: list[Warning] = []
    every = [final, *(trial for row in trials for trial in row)]
    one_class = dict.fromkeys(task for trial in every for task in trial.one_class_tasks.tolist())
    if one_class:
        where = "" if len(one_class) == len(final.one_class_tasks) else " in some training folds"
        message = f"Task {listed(one_class)} has one class only{where}"
        found.append(UserWarning(f"{message}, and gets a constant predictor."))
    errors = [trial.error for trial in every if not trial.converged]
    if errors:
        count = sum(not all(trial.converged for trial in row) for row in trials)
        measure = "duality gap" if hasattr(estimator, "dual_gap_") else "stationarity error"
        also = "" if final.converged else " and the final fit"
        message = (
            f"{count} of {len(trials)} candidates{also} stopped with a relative {measure} of up to "
            f"{max(errors):.3g}, above tol={estimator.tol:.3g}; see cv_results_['converged']."
        )
        found.append(ConvergenceWarning(f"{message} {estimator._advice()}"))
    return found
