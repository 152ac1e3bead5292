"""How `fit` chooses the strengths left at None, and the scaling: by held-out error."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from polytask._data.folds import NEVER_HELD_OUT
from polytask._data.source import RowSource
from polytask._data.summary.source import SumsSource
from polytask._data.training import TrainingData, training_data
from polytask._errors import InputError
from polytask._estimators.protocol import Fitter, Multiples, steps_of
from polytask._estimators.tuning.calibration import fit_calibration, log_losses, log_odds
from polytask._estimators.tuning.cross_validation import CrossValidation
from polytask._estimators.tuning.fits import Folds, FoldScorer
from polytask._estimators.tuning.grid import Grid
from polytask._numerics.batched import row_dots
from polytask._typing import Array

_N_FOLDS = 5
# A fold's fit serves only to rank a candidate, which it can do long before it is proven.
_MOST_ITERATIONS = 300


@dataclass(frozen=True, eq=False)
class Choice:
    options: dict[str, Any]  # For `training_data`: the scaling, and perhaps the pooling.
    multiples: Multiples = field(default_factory=dict)
    calibration: Array | None = None
    held_out_scores: Array | None = None  # n x k, in the order of X


def choose(
    estimator: Any, source: Any, data: TrainingData, scalings: list[bool | str], seed: int
) -> Choice:
    """`data` is what the estimator makes of the source under the first scaling."""
    model = clone(estimator).set_params(
        n_jobs=None, verbose=0, max_iter=min(estimator.max_iter, _MOST_ITERATIONS)
    )
    has_rows = isinstance(source, RowSource)
    folds = _HeldOutRows(source, data, seed) if has_rows else _SimulatedFolds(source)
    grid = Grid(model, None, scalings)
    # Raw units can tie on the folds by luck, and then do far worse.
    validation = CrossValidation(
        model,
        grid,
        folds,
        estimator.n_jobs,
        is_second_choice=lambda c: c.setting.get("standardize") in scalings[1:],
    )
    choice, scores = Choice({"standardize": scalings[0]}), None
    if folds.n_splits > 1 and data.solved.any():
        chosen = validation.screen()
        if has_rows and data.pooling and estimator.pool_intercepts is None:
            chosen = _choose_pooling(validation, chosen, data)
        if np.isfinite([fit.score for fit in validation.fits[chosen]]).any():
            candidate, fits = grid.candidates[chosen], validation.fits
            choice = Choice(choice.options | candidate.setting, candidate.multiples)
            scores = [fits[i] for i in (chosen, *validation.leaders_without_each_fold())]
    if not isinstance(folds, _HeldOutRows):
        return choice
    outcomes = [[fit.outcome for fit in fits] for fits in scores or [[]]]
    return replace(
        choice,
        calibration=folds.calibration(folds.joined(outcomes[0])),
        held_out_scores=source.in_order_of_x(folds.unflattered(outcomes[1:])),
    )


def _choose_pooling(validation: CrossValidation, chosen: int, data: Any) -> int:
    """κ is estimated from one fit to all sites, whose noise is too large if their slopes differ."""
    estimate = float(np.mean(data.pooling.weight))
    # Half a row keeps a site of one class away from certainty.
    least = 0.0 if data.schema.coding.labels is None else data.problem.weight_unit / 2
    for factors in ((0.1, 0.01, 0.001), (10.0, 100.0, 1000.0)):
        weights = [estimate * factor for factor in factors if estimate * factor >= least]
        if (better := validation.vary(chosen, "pool_intercepts", weights)) != chosen:
            return better
    return chosen


class _HeldOutRows(Folds):
    """The score is minus the squared error over each target's variance, or minus the log loss."""

    skipped_errors = (InputError,)  # A rare covariate may separate the classes in one fold alone.

    def __init__(self, source: RowSource, data: TrainingData, seed: int) -> None:
        self._source, self._coding = source, data.schema.coding
        self._fold = source.folds(self._coding, _N_FOLDS, seed)
        n_splits = int(self._fold.max()) + 1
        super().__init__(
            n_splits, n_splits * source.features.size * (1 + 4 * data.schema.has_pairs)
        )
        self.rescores, self._exclusive = True, self._coding.classes is not None
        y, self._weight = source.labels(self._coding, data.class_factors)
        self._y = np.nan_to_num(y)
        if self._coding.labels is None:
            shares = self._weight / self._weight.sum(axis=0)
            variances = (shares * (self._y - (shares * self._y).sum(axis=0)) ** 2).sum(axis=0)
            self._ranges = np.nanmax(y, axis=0) - np.nanmin(y, axis=0)
            varies = self._ranges > 0
            self._weight = shares * varies / np.where(varies, variances, 1.0)

    def prepare(self, model: Any, fold: int) -> Fitter:
        steps, rows = steps_of(model), self._source.subset(self._fold != fold)
        data = training_data(rows, coding=self._coding, is_fold=True, **steps.data_options())
        return steps.fitter(data)

    def scorer(self, model: Any, fold: int) -> FoldScorer:
        rows, scores = self._source.subset(self._fold == fold), steps_of(model).raw_scores
        return lambda keep: (np.nan, scores(rows.features, rows.row_sites))

    def rescore(self, outcomes: Sequence[Any]) -> list[tuple[float, Any]]:
        scores = self.joined(outcomes)
        if (calibration := self.calibration(scores)) is None:
            # A row with a wild feature gets a wild score, which must not decide for all rows.
            losses = np.minimum(np.abs(scores - self._y), self._ranges) ** 2
        else:
            losses = log_losses(
                log_odds(np.nan_to_num(scores), calibration), self._y, self._exclusive
            )
        by_row, held_out = row_dots(losses, self._weight), self._fold != NEVER_HELD_OUT
        by_fold = np.bincount(self._fold[held_out], by_row[held_out])
        return [
            (np.nan if o is None else -loss, o) for loss, o in zip(by_fold, outcomes, strict=True)
        ]

    def joined(self, outcomes: Sequence[Any]) -> Array:
        """Each row's scores from its own fold; NaN if it has none."""
        scores = np.full(self._y.shape, np.nan)
        for fold, own in enumerate(outcomes):
            scores[self._fold == fold] = np.nan if own is None else own
        return scores

    def calibration(self, scores: Array) -> Array | None:
        if self._coding.labels is None:
            return None
        weight = np.where(np.isnan(scores), 0.0, self._weight)
        if not weight.any():  # With no row to hold out, the scores stand as they are.
            return np.repeat([[1.0], [0.0]], scores.shape[1], axis=1)
        return fit_calibration(np.nan_to_num(scores), self._y, weight, self._exclusive)

    def unflattered(self, leaders: list[list[Any]]) -> Array:
        """Each fold's scores by the candidate that the other folds chose and calibrated."""
        result = np.full(self._y.shape, np.nan)
        for fold, outcomes in enumerate(leaders):
            scores, own = self.joined(outcomes), self._fold == fold
            calibration = self.calibration(np.where(own[:, None], np.nan, scores))
            result[own] = scores[own] if calibration is None else log_odds(scores[own], calibration)
        return result


class _SimulatedFolds(Folds):
    """For sums, which have no rows to hold out. The score is as for a regression on rows."""

    def __init__(self, source: SumsSource) -> None:
        super().__init__(_N_FOLDS)
        self._source = source
        self._by_scaling: dict[Any, tuple[TrainingData, list[Any]]] = {}

    def prepare(self, model: Any, fold: int) -> Fitter:
        data, folds = self._split(model)
        return steps_of(model).fitter(replace(data, problem=folds[fold][0], unpooled=None))

    def scorer(self, model: Any, fold: int) -> FoldScorer:
        data, folds = self._split(model)
        held_out, targets = folds[fold][1], data.problem.task_targets
        totals = np.bincount(targets, data.problem.observed.yy)[targets]

        def score(keep: bool) -> tuple[float, None]:
            coef = model.coef_[data.solved] / data.target_scale[:, None]
            errors = held_out.yy + row_dots(held_out.gram_dot(coef) - 2 * held_out.xy, coef)
            return -float((errors / np.where(totals > 0, totals, np.inf)).sum()), None

        return score

    def _split(self, model: Any) -> tuple[TrainingData, list[Any]]:
        if model.standardize not in self._by_scaling:
            data: Any = training_data(self._source, **steps_of(model).data_options())
            self._by_scaling[model.standardize] = data, data.problem.simulated_folds(_N_FOLDS)
        return self._by_scaling[model.standardize]
