"""IteM²: label propagation over tasks and views (He and Lawrence, ICML 2011)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from polytask._data.scaling import scale_features
from polytask._data.training import TrainingData
from polytask._estimators.docstrings import documented
from polytask._estimators.kinds import TaskClassifier
from polytask._estimators.own_slopes import OwnSlopes
from polytask._estimators.predictor import own_task_products
from polytask._estimators.protocol import Multiples, Prepared, Strengths
from polytask._estimators.published.propagation import (
    Graphs,
    Propagation,
    normalize_rows,
    with_shift,
)
from polytask._numerics.design import Design
from polytask._numerics.loop import Result, Solution, run
from polytask._parameters import check_number
from polytask._state import stored
from polytask._typing import Array, Matrix


@documented()
@stored(
    "coupling_",
    "label_weight_",
    optional=("coef_", "selected_features_"),
    data=("feature_scores_",),  # Over the weights, they give each task's sums of the features.
    weights="_weights",
    shift="_shift",
    scale="_scale",
)
@dataclass(kw_only=True, eq=False, repr=False)
class IteM2Classifier(TaskClassifier):
    """Labels spread between rows and features, in every view and across tasks.

    Minimises, over row scores g and feature scores f, with y the classes ±1 less their
    task's mean, and 0 on unlabelled rows::

        Σ_t Σ_v (‖g_t‖² + ‖f_tv‖² − 2 g_tᵀ S_tv f_tv)
        + coupling Σ_v Σ_{s<t} ‖f_sv − f_tv‖²  +  label_weight Σ_t ‖g_t − y_t‖²

    where S_tv = D_row^(−½) X_t^v D_col^(−½), and columns with negative values are first shifted
    by their minimum, rounded down. A row is scored as an unlabelled one with f held
    fixed; that is not linear in the row, so there is no `coef_`.

    Parameters
    ----------
    coupling : float >= 0, optional
        How closely the tasks' feature scores are tied. None lets `fit` choose it.
    label_weight : float > 0, optional
        How closely row scores keep to the labels. None lets `fit` choose it.

    Attributes
    ----------
    feature_scores_ : array of shape (T, d)
        f.
    intercept_ : array of shape (T,)
        Minus the quantile of the training rows' scores at the task's share of negative labels,
        so that scores change class at 0.
    """

    coupling: float | None = None
    label_weight: float | None = None
    views: Any = None

    # As class variables these are no longer parameters. Without intercepts no feature is centred.
    fit_intercept: ClassVar[bool] = False  # type: ignore[misc]
    class_weight: ClassVar[None] = None  # type: ignore[misc]

    _NEEDS_ROWS: ClassVar[bool] = True
    _GRID: ClassVar[Mapping[str, Sequence[float]]] = {
        "coupling": (100.0, 1.0, 0.01),
        "label_weight": (0.1, 1.0, 10.0, 100.0),
    }

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("coupling", self.coupling, zero=True, optional=True)
        check_number("label_weight", self.label_weight, optional=True)

    def _data_options(self) -> dict[str, Any]:
        return super()._data_options() | {"stores_scale": True}

    def _precompute(self, data: TrainingData) -> Graphs:
        return Graphs(data.problem.require_rows(), list(data.views.values()))

    def _first_multiples(self, data: TrainingData) -> Multiples:
        return {"coupling": 100.0}  # With a weak one, the labels' weight has no effect to go by.

    def _strengths(self, prepared: Prepared, multiples: Multiples) -> Strengths:
        # The graphs are normalised, so neither default depends on the data's scale.
        return {
            "coupling": self._strength("coupling", 0.01, multiples),
            "label_weight": self._strength("label_weight", 1.0, multiples),
        }

    def _solve(self, prepared: Prepared, strengths: Strengths, state: Any) -> Result:
        graphs = prepared.work
        result = run(Propagation(graphs, **strengths, state=state), self._settings(prepared.rough))
        scores, row_scores = result.solution.coef, result.solution.extras["row_scores"]
        weights = scores * graphs.column_factors / (len(graphs.views) + strengths["label_weight"])
        extras = {"weights": with_shift(weights, graphs.shift, graphs.views), "shift": graphs.shift}
        return replace(result, solution=Solution(scores, -graphs.cuts(row_scores), extras))

    def _describe(self, data: TrainingData, strengths: Strengths, result: Result) -> None:
        solution = result.solution
        self.feature_scores_ = data.for_all_tasks(solution.coef)
        self.intercept_ = data.for_all_tasks(solution.intercept) + self._constant_scores(data)
        self._weights = data.for_all_tasks(solution.extras["weights"])
        self._shift, self._scale = solution.extras["shift"], data.scale

    def _concealed(self, own: OwnSlopes, solution: Solution) -> Solution:
        weights = own.concealed(solution.extras["weights"][:, : len(own.data.scale)])
        weights = with_shift(weights, solution.extras["shift"], list(own.data.views.values()))
        return replace(solution, extras=solution.extras | {"weights": weights})

    @property
    def _slopes(self) -> Array:
        return self._weights[:, : len(self._scale)]

    def _task_scores(self, features: Matrix, tasks: Array | None) -> Array:
        scaled = scale_features(Design(features, np.array([0, features.shape[0]]), 1), self._scale)
        rows = normalize_rows(scaled.matrix, self._shift, list(self.views_.values()))
        if tasks is None:
            return rows @ self._weights.T + self.intercept_
        weights, intercept = map(self._with_site_means, (self._weights, self.intercept_))
        return (own_task_products(rows, weights, tasks) + intercept[tasks])[:, None]
