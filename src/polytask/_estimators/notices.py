"""What a user should be told of a fit, as values: a search's threads cannot catch warnings."""

from polytask._data.diagnostics import dwarfed_features, task_level_features
from polytask._data.training import TrainingData
from polytask._parameters import named, plural
from polytask._typing import Array


def one_class_tasks(data: TrainingData) -> list[Warning]:
    tasks = data.tasks[~data.solved]
    if not len(tasks):
        return []
    has, gets = plural(len(tasks), "has", "have"), plural(len(tasks), "gets", "get")
    message = f"{named('Task', tasks)} {has} one class only, and {gets} a constant predictor."
    return [UserWarning(message)]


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
    return [UserWarning(message)]


def unequal_scales(data: TrainingData, coef: Array) -> list[Warning]:
    """For a penalised fit to features that were not standardised."""
    columns = data.schema.columns
    missed = dwarfed_features(data.problem, coef[data.solved])
    if not len(missed):
        return []
    names, largest = columns.feature_names, data.problem.observed.variances.argmax()
    message = (
        f"{named('Feature', names[missed])} would improve the fit, but "
        f"{plural(len(missed), 'varies', 'vary')} so much less than {names[largest]!r} that the "
        f"penalty all but removes {plural(len(missed), 'it', 'them')}. Set standardize=True."
    )
    return [UserWarning(message)]
