"""What the user should know of effects that the data cannot tell, and of counts that misfit."""

import numpy as np
from scipy.special import chdtrc

from polytask._parameters import named, plural
from polytask._solvers.hierarchical.model import Model
from polytask._typing import Array

# A posterior variance, in standardised units, that only the flat prior's safeguard keeps finite.
_UNBOUNDED = 1e3
# Counts are overdispersed if their variance is this many times their mean, and not by chance.
_DISPERSION, _CHANCE = 2.0, 1e-4


def covariate_notices(model: Model, feature_names: Array) -> list[str]:
    names = feature_names[model.units.features]
    return _redundant(model, names) + ([] if model.loss == "squared" else _unbounded(model, names))


def dispersion_notices(y: Array, rates: Array, weights: Array) -> list[str]:
    """By Pearson's statistic. The weights of whole counts repeat rows, and others are exposures."""
    known = weights > 0
    y, rates, weights = y[known], np.maximum(rates[known], 1e-100), weights[known]
    count = weights.sum() if (y == np.round(y)).all() else len(y)
    statistic = weights @ ((y - rates) ** 2 / rates)
    if statistic < _DISPERSION * count or chdtrc(count, statistic) > _CHANCE:
        return []
    return [
        f"The counts are overdispersed: their variance about the fit is {statistic / count:.3g} "
        "times what loss='poisson' assumes, so its errors and intervals are too narrow. The "
        "squared loss, on the square root or the logarithm of y + 1, estimates the noise instead."
    ]


def _redundant(model: Model, names: Array) -> list[str]:
    """A 0/1 column is taken to be the reference level of a text feature, which needs no notice."""
    names = names[model.aliased[1:] & ~model.units.is_binary]
    follows, its = plural(len(names), "follows", "follow"), plural(len(names), "its", "their")
    message = f"{follows} from the earlier ones, so {its} mean effect is set to 0."
    return [f"{named('Covariate', names)} {message}"] if len(names) else []


def _unbounded(model: Model, names: Array) -> list[str]:
    from polytask._solvers.hierarchical.posterior import Posterior

    unbounded = model.prior.flat & (Posterior(model.roots, model.prior).mean.diagonal > _UNBOUNDED)
    names, has_classes = names[unbounded[1:]], model.loss == "logistic"
    if len(names):
        what = "the classes" if has_classes else "rows whose counts are all zero"
        return [
            f"{named('Covariate', names)} {plural(len(names), 'separates', 'separate')} {what}, "
            f"so the estimates have no bound. Leave {plural(len(names), 'it', 'them')} out of "
            "covariates to get finite ones."
        ]
    what = "one class only" if has_classes else "no count above zero"
    return [f"y has {what}, so the model predicts the same for every row."] if unbounded[0] else []
