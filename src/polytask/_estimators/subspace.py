"""What cASO and ASO share: their strengths, and the subspace as a transformer."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from polytask._data.dask import lazy_on_dask
from polytask._data.training import TrainingData
from polytask._estimators.penalized import PenalizedEstimator, covariates_of
from polytask._estimators.protocol import Multiples
from polytask._parameters import check_count, check_number
from polytask._state import stored
from polytask._typing import Array


def component_count(given: int | None, shape: tuple[int, int], multiples: Multiples) -> int:
    """The reference is √min(T, d). At min(T, d) the subspace holds everything."""
    if given is None:
        given = max(round(math.sqrt(min(shape)) * multiples.get("n_components", 1.0)), 1)
    return int(min(given, *shape))


@stored(
    "alpha_",
    "beta_",
    "n_components_",
    "components_",
    optional=("target_scale",),
    scale="_scale",
    target_scale="_target_scale",
)
@dataclass(kw_only=True, eq=False, repr=False)
class SubspaceEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, PenalizedEstimator):
    alpha: float | None = None
    beta: float | None = None
    n_components: int | None = None

    @lazy_on_dask
    def transform(self, X: Any) -> Array:
        """Each row's coordinates in the shared subspace.

        Parameters
        ----------
        X : array, sparse matrix or frame
            With the columns that `fit` saw.

        Returns
        -------
        array of shape (n, n_components_)
        """
        features = self._read_new(X).features
        return features @ (self.components_ / self._scale).T

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("alpha", self.alpha, zero=True, optional=True)
        check_count("n_components", self.n_components, optional=True)

    def _data_options(self) -> dict[str, Any]:
        return super()._data_options() | {"stores_scale": True}

    def _describe_subspace(self, data: TrainingData, components: Array) -> None:
        self.components_, self._scale = covariates_of(data).join(components), data.scale
        by_task = np.broadcast_to(data.target_scale, data.problem.shape[0])
        self._target_scale = data.for_all_tasks(by_task)
