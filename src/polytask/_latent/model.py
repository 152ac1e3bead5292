"""A fitted hierarchical model, in the units of its columns."""

from dataclasses import dataclass

import numpy as np

from polytask._latent.families import FAMILIES, Family
from polytask._latent.prior import PINNED, Prior
from polytask._latent.roots import Roots
from polytask._latent.standardization import Standardization
from polytask._state import record
from polytask._typing import Array


@record(
    "HierarchicalModel",
    *("loss", "units", "prior", "roots", "mean", "departures"),
    *("noise_variance", "total_weight", "n_tasks", "site_level", "is_regularized"),
)
@dataclass(frozen=True, eq=False)
class MixedModel:
    """The posterior is Gaussian, and is given by its mode and its curvature."""

    loss: str
    units: Standardization
    prior: Prior
    roots: Roots  # Of the loss's curvature at the mode.
    mean: Array  # μ
    departures: Array  # δ: T x k
    noise_variance: float
    total_weight: float  # This and the next count what the variances were learnt from.
    n_tasks: int
    site_level: Array  # p: the columns that were constant within every task.
    is_regularized: bool  # Whether Σ had a prior.

    @property
    def aliased(self) -> Array:
        return self.prior.precision == PINNED

    @property
    def family(self) -> Family:
        return FAMILIES[self.loss]

    def user_variances(self) -> Array:
        """Over tasks, of the varying columns' coefficients for the user, in units of σ²."""
        covariance = self.prior.covariance
        idle = (self.units.null_root(covariance) ** 2).sum(axis=0)
        return np.maximum(self.units.user_diagonal(covariance) - idle, 0.0)

    def user_mean(self) -> Array:
        """The typical task's intercept and d coefficients."""
        mean = self.units.by_feature(self.units.for_user(np.where(self.aliased, 0.0, self.mean)))
        mean[0] += self.units.y_centre
        return mean

    def user_coef(self) -> Array:
        """T x (d + 1), with the intercepts first."""
        return self.user_mean() + self.units.by_feature(self.units.for_user(self.departures))

    def user_deviations(self) -> Array:
        """The standard deviation over tasks of the intercept and of the d coefficients."""
        return self.units.by_feature(np.sqrt(self.noise_variance * self.user_variances()))

    def user_covariance(self, features: Array) -> Array:
        """Over tasks, of the intercept and of these sorted features, among them all that vary."""
        covariance, units = self.prior.covariance, self.units
        full = np.diag(covariance) if covariance.ndim == 1 else covariance
        at = np.append(0, np.searchsorted(features, units.features) + 1)[: len(full)]
        placed = np.zeros((len(features) + 1, len(features) + 1))
        idle = units.null_root(covariance)
        placed[np.ix_(at, at)] = units.for_user(units.for_user(full).T) - idle.T @ idle
        return self.noise_variance * placed
