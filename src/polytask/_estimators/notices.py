"""What a user should be told of a fit, as values: a search's threads cannot catch warnings."""

import numpy as np

from polytask._data.training import TrainingData
from polytask._errors import InputWarning
from polytask._parameters import named, plural


def one_class_tasks(data: TrainingData) -> list[Warning]:
    tasks = data.tasks[data.one_class != 0]
    if not len(tasks):
        return []
    has, gets = plural(len(tasks), "has", "have"), plural(len(tasks), "gets", "get")
    message = f"{named('Task', tasks)} {has} one class only, and {gets} a constant predictor."
    return [InputWarning(message)]


def confounded_features(data: TrainingData) -> list[Warning]:
    """Those that differ between sites but not within them, where each has a free intercept."""
    problem = data.problem
    if data.pooling or not (problem.is_long and problem.fit_intercept and data.solved.any()):
        return []
    flat = problem.observed.variances == 0
    if not flat.any():  # The means would take a pass over the rows.
        return []
    differ = np.ptp(data.shifts + problem.observed.x_mean, axis=0) > 0
    names = data.schema.columns.feature_names[flat & differ]
    if not len(names):
        return []
    message = (
        f"{named('Feature', names)} {plural(len(names), 'is', 'are')} constant within each task, "
        f"so {plural(len(names), 'its effect', 'their effects')} cannot be told from the tasks' "
        'intercepts. A coefficient of 0 there does not mean "no effect". The hierarchical models '
        "can estimate such effects."
    )
    return [InputWarning(message)]
