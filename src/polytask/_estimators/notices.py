"""What a user should be told of a fit, as values: a search's threads cannot catch warnings."""

import numpy as np

from polytask._data.diagnostics import task_level_features
from polytask._data.training import TrainingData
from polytask._errors import InputWarning
from polytask._parameters import named, plural
from polytask._typing import Array

# Fractional weights whose mean is further from 1 than this factor were hardly meant as counts.
_ODD_WEIGHT = 10.0


def one_class_tasks(data: TrainingData) -> list[Warning]:
    tasks = data.tasks[data.one_class != 0]
    if not len(tasks):
        return []
    has, gets = plural(len(tasks), "has", "have"), plural(len(tasks), "gets", "get")
    message = f"{named('Task', tasks)} {has} one class only, and {gets} a constant predictor."
    return [InputWarning(message)]


def confounded_features(data: TrainingData) -> list[Warning]:
    """For a model in which each task has a free intercept."""
    names = data.schema.columns.feature_names[task_level_features(data.problem, data.shifts)]
    if not len(names):
        return []
    message = (
        f"{named('Feature', names)} {plural(len(names), 'is', 'are')} constant within each task, "
        f"so {plural(len(names), 'its effect', 'their effects')} cannot be told from the tasks' "
        'intercepts. A coefficient of 0 there does not mean "no effect". The hierarchical models '
        "can estimate such effects."
    )
    return [InputWarning(message)]


def odd_weights(weights: Array) -> list[Warning]:
    """For a model that estimates the noise, and so depends on the weights' scale."""
    weights = weights[weights > 0]
    if np.allclose(weights, np.round(weights), rtol=0):
        return []
    mean = weights.mean()
    if 1 / _ODD_WEIGHT <= mean <= _ODD_WEIGHT:
        return []
    message = (
        f"The weights have a mean of {mean:.3g}, and a weight counts as that many rows. Scale "
        "survey or precision weights to a mean of 1, or the estimates and errors will be wrong."
    )
    return [InputWarning(message)]
