"""Features whose coefficients would mislead, although the fit itself is right."""

import numpy as np

from polytask._data.problem import Problem
from polytask._typing import Array


def task_level_features(problem: Problem, shifts: Array) -> Array:
    """Positions of those that differ between tasks, but are constant within each."""
    flat = np.flatnonzero(problem.observed.variances == 0)
    if not len(flat):  # The means would take a pass over the rows.
        return flat
    means = np.broadcast_to(shifts, (problem.shape[0], shifts.shape[1]))[:, flat]
    return flat[np.ptp(means + problem.observed.x_mean[:, flat], axis=0) > 0]
