"""How a search's score depends on each parameter."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from polytask._errors import InputError
from polytask._estimators.protocol import layers
from polytask._parameters import check_choice
from polytask._typing import Array
from polytask.metrics._formulas import METRICS
from polytask.plot._style import COLORS, axes, figure, legend_above, literal, metric_label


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


@figure
def tuning_curve(search: Any, parameter: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The best cross-validated score at each value of one parameter, with its standard error.

    A star marks the search's choice, and a cross a candidate that did not converge.

    Parameters
    ----------
    search : fitted `MultiTaskSearchCV` or `GridSearchCV`
        The candidates that it tried are drawn. A default search tries only a few.
    parameter : str, optional
        A name in `best_params_`, or its last part. By default the one with the most values.
    """
    search = find_search(search)
    found = {} if search is None else profiles(search)
    if not found:
        raise InputError("tuning_curve needs a fitted search that tried several candidates.")
    if parameter is None:
        parameter = max(found, key=lambda name: len(found[name].values))
    matches = [name for name in found if found[name].name == parameter]
    parameter = matches[0] if len(matches) == 1 else parameter
    check_choice("parameter", parameter, found)
    profile, results, ax = found[parameter], search.cv_results_, axes(ax)

    scoring = getattr(search, "scoring_", None)
    metric = METRICS.get(scoring) if isinstance(scoring, str) else None
    scores = results["mean_test_score"] * (metric.sign if metric else 1)
    errors = results["std_test_score"] / np.sqrt(max(search.n_splits_ - 1, 1))
    x, y = _place(ax, profile), scores[profile.candidates]
    line = "o-" if profile.numeric else "o"
    ax.errorbar(x, y, errors[profile.candidates], fmt=line, color=COLORS[0], ms=4, elinewidth=0.8)
    chosen = x[profile.chosen], scores[search.best_index_]
    ax.plot(*chosen, "*", color=COLORS[1], ms=14, zorder=3, label="chosen")
    short = ~results.get("converged", np.ones(len(scores), dtype=bool))[profile.candidates]
    if short.any():
        ax.plot(x[short], y[short], "kx", ms=9, zorder=4, label="not converged")
    ax.set_xlabel(profile.name + (" (times its reference value)" if profile.relative else ""))
    ax.set_ylabel(f"cross-validated {metric_label(metric.name) if metric else 'score'}")
    legend_above(ax)
    return ax


def _place(ax: Axes, profile: Profile) -> Array:
    """Set up the x axis, and give each value's place on it."""
    values = profile.values
    if profile.numeric and values[0] > 0 and 100 * values[0] <= values[-1] < np.inf:
        ax.set_xscale("log")
        return np.array(values, dtype=float)
    labels = [f"{value:.3g}" if profile.numeric else literal(value) for value in values]
    ax.set_xticks(range(len(values)), labels, rotation=90 if len("".join(labels)) > 50 else 0)
    ax.set_xlim(-0.5, len(values) - 0.5)
    return np.arange(len(values))
