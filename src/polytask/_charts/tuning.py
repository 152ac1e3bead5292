"""How a search's score depends on each parameter."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from polytask._charts.chart import COLORS, Axis, Chart, Mark, error_bars
from polytask._charts.words import metric_label
from polytask._estimators.protocol import layers
from polytask._typing import Array
from polytask.metrics._formulas import METRICS


@dataclass(frozen=True, eq=False)
class Profile:
    """For each value of one parameter, the best candidate that has it."""

    name: str
    values: list[Any]
    candidates: Array
    chosen: int  # The position in `values` of the search's choice.
    relative: bool  # Whether the values are multiples of the reference value.
    numeric: bool


def find_search(model: Any) -> Any:
    return next((layer for layer in layers(model) if hasattr(layer, "cv_results_")), None)


def profiles(search: Any) -> dict[str, Profile]:
    """One for each parameter that took several values, by its name in `best_params_`."""
    results, found = search.cv_results_, {}
    scores = np.nan_to_num(results["mean_test_score"], nan=-np.inf)
    for name in dict.fromkeys(name for params in results["params"] for name in params):
        short = name.rpartition("__")[2]
        values = [params.get(name) for params in results["params"]]
        multiples = results.get(f"multiple_{short}", results.get(f"multiple_penalty__{short}", ()))
        # A strength that follows another takes a new value in almost every candidate.
        relative = 0 < len(set(multiples)) < len(set(values))
        values = multiples.tolist() if relative else values
        numeric = all(isinstance(value, Real) for value in values)
        values = values if numeric else [str(value) for value in values]
        steps = sorted(set(values)) if numeric else list(dict.fromkeys(values))
        if len(steps) > 1:
            best = [np.where(np.array(values) == step, scores, -np.inf).argmax() for step in steps]
            chosen = steps.index(values[search.best_index_])
            found[name] = Profile(short, steps, np.array(best), chosen, relative, numeric)
    return found


def tuning_curve(search: Any, profile: Profile) -> Chart:
    results, scoring = search.cv_results_, getattr(search, "scoring_", None)
    metric = METRICS.get(scoring) if isinstance(scoring, str) else None
    scores = results["mean_test_score"] * (metric.sign if metric else 1)
    errors = results["std_test_score"][profile.candidates] / np.sqrt(max(search.n_splits_ - 1, 1))
    (x, axis), y = _place(profile), scores[profile.candidates]
    marks = [
        Mark("dots", x, y, COLORS[0], 4),
        error_bars(x, y - errors, y + errors, COLORS[0], 0.8),
        *[Mark("line", x, y, COLORS[0], 1.5)] * profile.numeric,
        Mark("star", [x[profile.chosen]], [scores[search.best_index_]], COLORS[1], 14, "chosen"),
    ]
    short = ~results.get("converged", np.ones(len(scores), dtype=bool))[profile.candidates]
    if short.any():
        marks.append(Mark("cross", x[short], y[short], size=9, label="not converged"))
    label = f"cross-validated {metric_label(metric.name) if metric else 'score'}"
    return Chart((6.4, 4.0), axis, Axis(label), marks)


def _place(profile: Profile) -> tuple[Array, Axis]:
    values, label = profile.values, profile.name + " (times its reference value)" * profile.relative
    if profile.numeric and values[0] > 0 and 100 * values[0] <= values[-1] < np.inf:
        return np.array(values, dtype=float), Axis(label, "log")
    names = [f"{value:.3g}" for value in values] if profile.numeric else values
    axis = Axis(label, limits=(-0.5, len(names) - 0.5), names=names, most_names=len(names))
    return np.arange(len(names)), axis
