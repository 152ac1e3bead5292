"""How `fit` chooses the strengths left at None, and the scaling: by held-out error."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from polytask._data.copies import first_copies
from polytask._data.source import RowSource
from polytask._data.summary.source import SumsSource
from polytask._data.training import TrainingData, training_data
from polytask._errors import InputError
from polytask._estimators.protocol import Fitter, Multiples, steps_of
from polytask._estimators.tuning.calibration import fit_calibration, log_losses, log_odds
from polytask._estimators.tuning.fits import FoldScorer
from polytask._estimators.tuning.race import Race, RacedFolds
from polytask._numerics.batched import row_dots
from polytask._typing import Array

_N_FOLDS = 5
# A fold's fit serves only to rank a candidate, which it can do long before it is proven.
_MOST_ITERATIONS = 300
# In so small a study a few rows of one site can mislead on a fold, and fits cost little.
_SMALL_STUDY_ROWS, _SMALL_STUDY_VALUES = 300, 100_000


@dataclass(frozen=True, eq=False)
class Choice:
    options: dict[str, Any]  # For `training_data`: the scaling, and perhaps the pooling.
    multiples: Multiples = field(default_factory=dict)
    calibration: Array | None = None
    held_out_scores: Array | None = None  # n x k, in the order of X


def choose(
    estimator: Any,
    source: Any,
    data: TrainingData,
    scalings: list[bool | str],
    start: Multiples,
    seed: int,
) -> Choice:
    """`data` is the source under the first scaling; see `Race` for `start`."""
    max_iter = min(estimator.max_iter, _MOST_ITERATIONS)
    model = clone(estimator).set_params(n_jobs=None, verbose=0, max_iter=max_iter)
    has_rows = isinstance(source, RowSource)
    folds = _HeldOutRows(source, data, seed) if has_rows else _SimulatedFolds(source)
    settings: dict[str, Sequence[Any]] = {"standardize": scalings}
    if has_rows and data.pooling and estimator.pool_intercepts is None:
        settings["pool_intercepts"] = _pooling_weights(data)
    choice = Choice({"standardize": scalings[0]})
    leaders: list[list[Any]] = [[]]
    if folds.n_splits > 1 and data.solved.any():
        race = Race(model, folds, settings, steps_of(model).grid(), start, estimator.n_jobs)
        race.run()
        if any(outcome is not None for outcome in race.outcomes(race.leader)):
            choice = Choice(race.candidate(race.leader).setting, race.multiples())
            points = race.leader, *map(race.leader_without, range(folds.n_splits))
            leaders = list(map(race.outcomes, points))
    if not isinstance(folds, _HeldOutRows):
        return choice
    return replace(
        choice,
        calibration=folds.calibration(folds.joined(leaders[0])),
        held_out_scores=source.in_order_of_x(folds.unflattered(leaders[1:])),
    )


def _pooling_weights(data: Any) -> list[float | None]:
    """κ is estimated from one fit to all sites, whose noise is too large if their slopes differ."""
    estimate = float(np.mean(data.pooling.weight))
    # Half a row keeps a site of one class away from certainty.
    least = 0.0 if data.schema.coding.labels is None else data.problem.weight_unit / 2
    more, less = ([estimate * 10.0**p for p in powers] for powers in ((3, 2, 1), (-1, -2, -3)))
    return [weight for weight in (*more, None, *less) if weight is None or weight >= least]


class _HeldOutRows(RacedFolds):
    """The loss is the squared error over each target's variance, or the log loss."""

    skipped_errors = (InputError,)  # A rare covariate may separate the classes in one fold alone.

    def __init__(self, source: RowSource, data: TrainingData, seed: int) -> None:
        self._source, self._coding = source, data.schema.coding
        self._fold = source.folds(self._coding, _N_FOLDS, seed)
        n_splits = int(self._fold.max()) + 1
        super().__init__(
            n_splits, n_splits * source.features.size * (1 + 4 * data.schema.has_pairs)
        )
        self.are_calibrated = self._coding.labels is not None
        is_small = len(self._fold) <= _SMALL_STUDY_ROWS and self.n_values <= _SMALL_STUDY_VALUES
        self.are_all_needed = is_small and data.schema.is_long
        self._exclusive = self._coding.classes is not None
        groups = source.row_groups
        if groups is None or not np.ptp(groups):  # Of a single group, rows are held out.
            # Copies are one unit, as a row of that weight is.
            sites = 0 * self._fold if source.row_sites is None else source.row_sites
            groups = first_copies(source.features, source.labels(self._coding, None)[0], sites)
            groups = np.arange(len(self._fold)) if groups is None else groups
        self._rows = [np.flatnonzero(self._fold == fold) for fold in range(n_splits)]
        self._units = [np.unique(groups[rows], return_inverse=True)[1] for rows in self._rows]
        self.n_units = sum(int(units.max(initial=-1)) + 1 for units in self._units)
        y, self._weight = source.labels(self._coding, data.class_factors)
        self._y = np.nan_to_num(y)
        if self._coding.labels is None:
            shares = self._weight / self._weight.sum(axis=0)
            variances = (shares * (self._y - (shares * self._y).sum(axis=0)) ** 2).sum(axis=0)
            self._ranges = np.nanmax(y, axis=0) - np.nanmin(y, axis=0)
            varies = self._ranges > 0
            self._weight = shares * varies / np.where(varies, variances, 1.0)
            self.null_loss = varies.sum() / max(self.n_units, 1)

    def prepare(self, model: Any, fold: int) -> Fitter:
        steps, rows = steps_of(model), self._source.subset(self._fold != fold)
        data = training_data(rows, coding=self._coding, is_fold=True, **steps.data_options())
        return steps.fitter(data)

    def scorer(self, model: Any, fold: int) -> FoldScorer:
        rows, scores = self._source.subset(self._fold == fold), steps_of(model).raw_scores
        return lambda keep: (np.nan, scores(rows.features, rows.row_sites))

    def losses(self, outcomes: Sequence[Any]) -> list[Array]:
        scores = self.joined(outcomes)
        if (calibration := self.calibration(scores)) is None:
            # A row with a wild feature gets a wild score, which must not decide for all rows.
            losses = np.minimum(np.abs(scores - self._y), self._ranges) ** 2
        else:
            odds = log_odds(np.nan_to_num(scores), calibration)
            losses = log_losses(odds, self._y, self._exclusive)
        by_row = np.where(np.isnan(scores[:, 0]), np.nan, row_dots(losses, self._weight))
        return [np.bincount(self._units[f], by_row[self._rows[f]]) for f in range(len(outcomes))]

    def joined(self, outcomes: Sequence[Any]) -> Array:
        """Each row's scores from its own fold; NaN if it has none."""
        scores = np.full(self._y.shape, np.nan)
        for fold, own in enumerate(outcomes):
            scores[self._rows[fold]] = np.nan if own is None else own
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


class _SimulatedFolds(RacedFolds):
    """For sums, which have no rows to hold out. The loss is as for a regression on rows."""

    def __init__(self, source: SumsSource) -> None:
        super().__init__(_N_FOLDS)
        self._source, self.n_units = source, _N_FOLDS
        self._by_scaling: dict[Any, tuple[TrainingData, list[Any]]] = {}

    def prepare(self, model: Any, fold: int) -> Fitter:
        data, folds = self._split(model)
        return steps_of(model).fitter(replace(data, problem=folds[fold][0], unpooled=None))

    def scorer(self, model: Any, fold: int) -> FoldScorer:
        data, folds = self._split(model)
        held_out, targets = folds[fold][1], data.problem.task_targets
        totals = np.bincount(targets, data.problem.observed.yy)[targets]

        def score(keep: bool) -> tuple[float, float]:
            coef = model.coef_[data.solved] / data.target_scale[:, None]
            errors = held_out.yy + row_dots(held_out.gram_dot(coef) - 2 * held_out.xy, coef)
            return np.nan, float((errors / np.where(totals > 0, totals, np.inf)).sum())

        return score

    def losses(self, outcomes: Sequence[Any]) -> list[Array]:
        return [np.array([loss]) for loss in outcomes]

    def _split(self, model: Any) -> tuple[TrainingData, list[Any]]:
        if model.standardize not in self._by_scaling:
            data: Any = training_data(self._source, **steps_of(model).data_options())
            self._by_scaling[model.standardize] = data, data.problem.simulated_folds(_N_FOLDS)
        return self._by_scaling[model.standardize]
