"""How a search's score depends on each parameter."""

from typing import Any

from matplotlib.axes import Axes

from polytask._charts import tuning
from polytask._errors import InputError
from polytask._parameters import check_choice
from polytask.plot._style import draw, figure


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
    search = tuning.find_search(search)
    found = {} if search is None else tuning.profiles(search)
    if not found:
        raise InputError("tuning_curve needs a fitted search that tried several candidates.")
    if parameter is None:
        parameter = max(found, key=lambda name: len(found[name].values))
    matches = [name for name in found if found[name].name == parameter]
    parameter = matches[0] if len(matches) == 1 else parameter
    check_choice("parameter", parameter, found)
    return draw(tuning.tuning_curve(search, found[parameter]), ax)
