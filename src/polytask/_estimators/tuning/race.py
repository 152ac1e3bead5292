"""The search that `fit` makes: one parameter at a time, and one fold at a time.

A challenger meets the leader on the first fold, and on further ones only while those could still
change the outcome by enough to matter. So most candidates are fitted once or twice.
"""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import NormalDist
from typing import Any, TypeAlias

import numpy as np

from polytask._estimators.tuning.fits import FoldFit, Folds, Round, fit_chain
from polytask._estimators.tuning.grid import Candidate
from polytask._numerics.jobs import run_jobs
from polytask._typing import Array

Point: TypeAlias = tuple[int, ...]  # A position on each axis. A strength's first is its strongest.

# As a share of the leader's loss. A duel ends once the remaining folds can be expected to save
# less. A weaker main strength must gain as much, and a change of any other parameter twice that.
_NEGLIGIBLE = 0.005
_FEWEST_UNITS = 20  # Fewer give no standard error to speak of.
_FIRST_MULTIPLE = 10.0  # Of the main strength.
# Larger folds are prepared one at a time. A solver holds several copies, and duels seldom switch.
_MOST_KEPT_VALUES = 10_000_000
_ROUGH = 2.0  # Held-out scores then err by a few percent of their spread.


class RacedFolds(Folds):
    n_units: int  # Rows, or groups of them, in all folds.
    null_loss = 0.0  # A unit's loss if each target's mean is predicted, where that is known.
    are_calibrated = False  # Whether the scores are rescaled before they are judged.
    are_all_needed = False  # Whether no duel may end early.

    @abstractmethod
    def losses(self, outcomes: Sequence[Any]) -> list[Array]:
        """For each of the first folds, the loss of each independent unit; NaN if it has none."""


class Race:
    def __init__(
        self,
        model: Any,
        folds: RacedFolds,
        settings: Mapping[str, Sequence[Any]],
        strengths: Mapping[str, Sequence[float]],
        start: Mapping[str, float],
        n_jobs: int | None,
    ) -> None:
        """Settings change the training data. The first is the scaling, with the likelier first.

        The strength with the most multiples is the main one. The others start at their reference
        values, unless `start` names other multiples. A setting starts at None if it can.
        """
        self._model, self._folds, self._n_jobs = model, folds, n_jobs
        self._names, self._axes = [*settings, *strengths], [*settings.values(), *strengths.values()]
        self._n_settings = len(settings)
        self._main = len(settings) + int(np.argmax([len(axis) for axis in strengths.values()]))
        first = [axis.index(None) if None in axis else 0 for axis in settings.values()]
        for name, axis in strengths.items():
            most = start.get(name, _FIRST_MULTIPLE if len(first) == self._main else 1.0)
            first.append(int(np.argmax([multiple * (multiple <= most) for multiple in axis])))
        self.leader: Point = tuple(first)
        self._fits: dict[Point, list[FoldFit]] = {}  # On the first folds.
        self._losses: dict[tuple[Point, int], list[Array]] = {}
        # With nothing to choose, the folds serve only for held-out scores, and are fitted to `tol`.
        rough = _ROUGH if max(map(len, [*settings.values(), *strengths.values()])) > 1 else 0.0
        self._round = Round(rough, True, True, keeps_folds=folds.n_values <= _MOST_KEPT_VALUES)

    def run(self) -> None:
        """Leave the best candidate as the `leader`, fitted to every fold."""
        self._walk(0, {})
        self._walk(self._main, {})
        for _ in range(2):
            has_moved, tied = False, dict[int, int]()
            for axis in range(1, len(self._axes)):
                fits = self._fits.get(self.leader, [FoldFit()])
                if axis == self._main or all(self._names[axis] in fit.settled for fit in fits):
                    continue
                # The main strength follows at once, or the next one might stand in for it.
                if self._walk(axis, tied):
                    has_moved |= self._walk(self._main, {})
            if not has_moved:
                break
        self._fit(self.leader, self._folds.n_splits, self.leader)

    def candidate(self, point: Point) -> Candidate:
        values = [(name, self._axes[i][point[i]]) for i, name in enumerate(self._names)]
        setting = {name: value for name, value in values[: self._n_settings] if value is not None}
        number = hash(point[: self._n_settings])
        return Candidate(setting, number, {}, dict(values[self._n_settings :]), ())

    def multiples(self) -> dict[str, float]:
        """The leader's. A regression's main one moves to the vertex of a parabola through three."""
        multiples, main, at = self.candidate(self.leader).multiples, self._main, self.leader
        sides = [(*at[:main], at[main] + step, *at[main + 1 :]) for step in (-1, 1)]
        losses = self._pair(at, self._folds.n_splits)[0]
        is_inside = all(side in self._fits and self._axes[main][side[main]] > 0 for side in sides)
        if not (is_inside and self._shows_signal(losses)):
            return multiples
        name = self._names[main]
        a, b = (math.log(self._axes[main][side[main]] / multiples[name]) for side in sides)
        gains = [self._gain(side, *self._pair(side, len(self._fits[side])))[0] for side in sides]
        rise_a, rise_b = np.clip(np.negative(gains), 1e-9, 1e9)
        shift = (rise_b * a**2 - rise_a * b**2) / (2 * (rise_b * a - rise_a * b))
        return multiples | {name: multiples[name] * math.exp(shift)}

    def outcomes(self, point: Point) -> list[Any]:
        return [fit.outcome for fit in self._fits[point]]

    def leader_without(self, fold: int) -> Point:
        """Of the candidates that saw this fold and another, the best on the others."""

        def gain(point: Point) -> float:
            pair = self._pair(point, len(self._fits[point]))
            return self._gain(point, *(own[:fold] + own[fold + 1 :] for own in pair))[0]

        rivals = [point for point, fits in self._fits.items() if len(fits) > max(fold, 1)]
        return max([self.leader, *rivals], key=gain) if len(rivals) > 1 else self.leader

    def _walk(self, axis: int, tied: dict[int, int]) -> bool:
        """Go down the axis until the loss turns, or else up. Say whether the leader changed.

        Two strengths may help only together. So a step up that ties is noted in `tied`, and taken
        along with the next strength's.
        """
        origin, is_main, is_settled = self.leader, axis == self._main, False
        beside = dict(enumerate(origin)) | tied
        for step, end in ((1, len(self._axes[axis])), (-1, -1)):
            last, last_gain = self.leader, 0.0
            margin = _NEGLIGIBLE * (step > 0 if is_main else 2)
            for place in () if is_settled else range(origin[axis] + step, end, step):
                point = tuple((beside | {axis: place}).values())
                (gain, error), last = self._duel(point, last, margin), point
                if wins := gain > margin:
                    self.leader = point
                elif step < 0 and axis >= self._n_settings and gain > -error:
                    tied[axis] = place
                self._keep_only({self.leader, point})
                # Only a clear gain shows that the other way is uphill: beside any minimum, the
                # loss levels off where a strength is too weak to act.
                is_settled |= gain > margin + error * is_main
                # Gains that are small but grow may lead off a plateau.
                if not wins and (gain < 2 * last_gain or not is_main):
                    break
                last_gain = 0.0 if wins else gain
        return self.leader != origin

    def _duel(self, point: Point, near: Point, margin: float) -> tuple[float, float]:
        """As `_gain`, on as many folds as show whether it passes the margin."""
        n_splits, step = self._folds.n_splits, point[self._main] - self.leader[self._main]
        is_looser = not step and any(np.greater(point, self.leader)[self._n_settings :])
        known = min(len(self._fits.get(own, ())) for own in (point, self.leader))
        first = n_splits if self._folds.are_all_needed else max(known, 1)
        for count in range(first, n_splits + 1):
            self._fit(self.leader, count, self.leader)
            self._fit(point, count, near)
            pair = self._pair(point, count)
            gain, error = self._gain(point, *pair)
            if is_looser:  # The structure that a model reports must not be given up on a tie.
                gain -= error * math.sqrt(count / n_splits)
            elif step > 0 and not self._shows_signal(pair[0]):
                # With little sign of a signal, the stronger of two that tie is the safer.
                gain -= error * math.sqrt(count / n_splits) / 2
            # One fold's errors may have a long tail that it does not show. And only all folds show
            # whether shrunken scores drown in the differences between their intercepts.
            if gain > margin and (count == 1 or (step < 0 and self._folds.are_calibrated)):
                continue
            regret = _regret(abs(gain - margin), error * math.sqrt(1 - count / n_splits))
            n_units = np.isfinite(np.concatenate(pair[0])).sum()
            if regret <= _NEGLIGIBLE and n_units >= _FEWEST_UNITS:
                break
        return gain, error

    def _gain(self, point: Point, *pair: list[Array]) -> tuple[float, float]:
        """The share of the leader's loss that the challenger saves, and its standard error."""
        leader, own = map(np.concatenate, pair)
        both = np.isfinite(leader + own)
        if not (total := leader[both].sum()):
            return -math.inf, 0.0
        leader, gains, n = leader[both], (leader - own)[both], int(both.sum())
        # Raw units can tie by luck and then do far worse, so they lose the loss's standard error.
        handicap = leader.std() / math.sqrt(self._folds.n_units) * (point[0] - self.leader[0])
        return (gains.sum() - n * handicap) / total, gains.std() * math.sqrt(n) / total

    def _shows_signal(self, losses: list[Array]) -> bool:
        return bool(np.nansum(np.concatenate(losses) - 0.9 * self._folds.null_loss) < 0)

    def _pair(self, point: Point, count: int) -> list[list[Array]]:
        """The leader's losses and the challenger's, on the first folds."""
        for own in (self.leader, point):
            if (own, count) not in self._losses:
                self._losses[own, count] = self._folds.losses(self.outcomes(own)[:count])
        return [self._losses[own, count] for own in (self.leader, point)]

    def _fit(self, point: Point, count: int, near: Point) -> None:
        """To the first folds, each from the solution on it of `near` or else of the leader."""
        fits, chain = self._fits.setdefault(point, []), [self.candidate(point)]
        # Coefficients in other units are a worse start than none.
        starts = [self._fits[own] for own in (near, self.leader) if own[0] == point[0]]
        jobs = [
            (self._folds, self._model, chain, fold, self._round, state)
            for fold in range(len(fits), count)
            for state in [next((own[fold].state for own in starts if len(own) > fold), None)]
        ]
        fits += [own[0] for own in run_jobs(fit_chain, jobs, self._n_jobs)] if jobs else []

    def _keep_only(self, points: set[Point]) -> None:
        """Free the others' solutions, and the folds that were prepared for other settings."""
        for point in self._fits.keys() - points:
            self._fits[point] = [replace(fit, state=None) for fit in self._fits[point]]
        number, prepared = self.candidate(self.leader).setting_number, self._folds.prepared
        for key in [key for key in prepared if key[1] != number]:
            del prepared[key]


def _regret(lead: float, deviation: float) -> float:
    """How far a normal variable with this mean falls below zero, on average."""
    if not deviation:
        return 0.0
    z, normal = lead / deviation, NormalDist()
    return deviation * normal.pdf(z) - lead * normal.cdf(-z)
