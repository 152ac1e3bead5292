"""What the user should know of estimates that the data cannot tell."""

import numpy as np

from polytask._latent.model import MixedModel
from polytask._parameters import named, plural
from polytask._typing import Array

# A posterior variance, in standardised units, that only the flat prior's safeguard keeps finite.
_UNBOUNDED = 1e3


def model_notices(model: MixedModel, feature_names: Array) -> list[str]:
    # A curve's columns have no names, and no notice is about them.
    names = np.pad(feature_names, (0, model.units.n_features))[model.units.features]
    found = _redundant(model, names) + _too_free(model)
    return found + ([] if model.family.has_scale else _unbounded(model, names))


def _redundant(model: MixedModel, names: Array) -> list[str]:
    """The first level of a text feature is its reference, which needs no notice."""
    redundant = model.aliased
    redundant[[levels[0] for levels in model.units.level_columns]] = False
    names = names[redundant[1:]]
    follows, its = plural(len(names), "follows", "follow"), plural(len(names), "its", "their")
    message = f"{follows} from the earlier ones, so {its} mean effect is set to 0."
    return [f"{named('Covariate', names)} {message}"] if len(names) else []


def _too_free(model: MixedModel) -> list[str]:
    """The noise of counts is known."""
    n_effects, family = max(term.size for term in model.terms), model.family
    has_unknown_noise = family.has_scale or family.is_binary
    if model.is_regularized or not has_unknown_noise or model.total_weight > n_effects:
        return []
    return [
        f"There are {n_effects:,} random effects for {model.total_weight:,.6g} rows, so the data "
        "can hardly tell their variances from the noise, and intervals may be far too narrow. Use "
        '`covariance="auto"`, or name fewer features in `varying`.'
    ]


def _unbounded(model: MixedModel, names: Array) -> list[str]:
    from polytask._latent.posterior import Posterior

    unbounded = model.prior.flat & (Posterior(model.roots, model.prior).mean.diagonal > _UNBOUNDED)
    names, has_classes = names[unbounded[1:]], model.family.is_binary
    if len(names):
        what = "the classes" if has_classes else "rows whose counts are all zero"
        return [
            f"{named('Covariate', names)} {plural(len(names), 'separates', 'separate')} {what}, "
            f"so the estimates have no bound. Leave {plural(len(names), 'it', 'them')} out of "
            "`covariates` to get finite ones."
        ]
    what = "one class only" if has_classes else "no count above zero"
    return [f"y has {what}, so the model predicts the same for every row."] if unbounded[0] else []
