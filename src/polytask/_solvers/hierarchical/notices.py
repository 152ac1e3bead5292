"""What the user should know of effects that the data cannot tell."""

import numpy as np

from polytask._parameters import named, plural
from polytask._solvers.hierarchical.model import Model
from polytask._typing import Array

# A posterior variance, in standardised units, that only the flat prior's safeguard keeps finite.
_UNBOUNDED = 1e3


def covariate_notices(model: Model, names: Array) -> list[str]:
    from polytask._solvers.hierarchical.posterior import Posterior

    names, messages = names[model.units.features], []
    units = model.units
    is_indicator = np.isclose(units.scale**2, units.centre * (1 - units.centre))
    redundant = names[model.aliased[1:] & ~is_indicator]
    if len(redundant):
        messages.append(
            f"{named('Covariate', redundant)} {plural(len(redundant), 'follows', 'follow')} from "
            f"the earlier ones, so {plural(len(redundant), 'its', 'their')} mean effect is set to 0."
        )
    if model.loss == "squared":
        return messages
    variances = Posterior(model.roots, model.prior).mean.diagonal
    unbounded = model.prior.flat & (variances > _UNBOUNDED)
    separating = names[unbounded[1:]]
    if len(separating):
        what = "the classes" if model.loss == "logistic" else "rows whose counts are all zero"
        messages.append(
            f"{named('Covariate', separating)} {plural(len(separating), 'separates', 'separate')} "
            f"{what}, so the estimates have no bound. Leave {plural(len(separating), 'it', 'them')} "
            "out of covariates to get finite ones."
        )
    elif unbounded[0]:
        what = "one class only" if model.loss == "logistic" else "no count above zero"
        messages.append(f"y has {what}, so the model predicts the same for every row.")
    return messages
