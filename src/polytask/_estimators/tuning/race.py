"""The search that `fit` makes: one parameter at a time, and one fold at a time.

A challenger meets the leader on the first fold, and on further ones only while those could still
change the outcome by enough to matter. So most candidates are fitted once or twice.
"""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from polytask._estimators.tuning.fits import FoldFit, Folds, Round, fit_chain
from polytask._estimators.tuning.grid import Candidate
from polytask._numerics.jobs import run_jobs
from polytask._typing import Array

Point: TypeAlias = tuple[int, ...]  # A position on each axis.

_NEGLIGIBLE = 0.005  # A difference that does not matter, as a share of the leader's loss.
_FEWEST_UNITS = 20  # Fewer give no standard error to speak of.


class _Terms(NamedTuple):
    """What a challenger must gain, and the standard errors that spare it the remaining folds."""

    margin: float
    ahead: float
    behind: float
    caution: float = 0.0  # Standard errors over all folds, by which the margin grows.


# Of two that tie, the more strongly regularised is the safer, and the reference values are too.
_STRONGER, _WEAKER = _Terms(0.0, 1.0, 1.0), _Terms(_NEGLIGIBLE, 1.0, 0.5, 0.5)
_OTHER = _Terms(2 * _NEGLIGIBLE, 1.0, 0.5)
_SCALING = _Terms(2 * _NEGLIGIBLE, 1.5, 1.5)  # A wrong one costs most.


class RacedFolds(Folds):
    n_units: int  # Rows, or groups of them, in all folds.
    are_calibrated = False  # Whether the scores are rescaled before they are judged.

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
        start: float,
        n_jobs: int | None,
    ) -> None:
        """Settings change the training data. The first is the scaling, with the likelier first.

        The strength with the most multiples is the main one, and starts at the largest up to
        `start`. The others start at their reference values, and settings at None if they have it.
        """
        self._model, self._folds, self._n_jobs = model, folds, n_jobs
        self._axes, self._n_settings = {**settings, **strengths}, len(settings)
        lengths = list(map(len, strengths.values()))
        self._main = len(settings) + lengths.index(max(lengths))
        first = [axis.index(None) if None in axis else 0 for axis in settings.values()]
        for axis in strengths.values():
            most = start if len(first) == self._main else 1.0
            first.append(int(np.argmax([multiple * (multiple <= most) for multiple in axis])))
        self.leader: Point = tuple(first)
        self._fits: dict[Point, list[FoldFit]] = {}  # On the first folds.
        self._losses: dict[tuple[Point, int], list[Array]] = {}
        self._round = Round(True, True, True, keeps_folds=folds.stay_prepared(2))

    def run(self) -> None:
        """Leave the best candidate as the `leader`."""
        self._walk(0)
        self._walk(self._main)
        others = [self._walk(axis) for axis in range(1, len(self._axes)) if axis != self._main]
        if any(others):
            self._walk(self._main)
        self._fit(self.leader, self._folds.n_splits, self.leader)

    def candidate(self, point: Point) -> Candidate:
        values = [
            (name, axis[i]) for (name, axis), i in zip(self._axes.items(), point, strict=True)
        ]
        setting = {name: value for name, value in values[: self._n_settings] if value is not None}
        number = hash(point[: self._n_settings])
        return Candidate(setting, number, {}, dict(values[self._n_settings :]), ())

    def outcomes(self, point: Point) -> list[Any]:
        return [fit.outcome for fit in self._fits[point]]

    def leader_without(self, fold: int) -> Point:
        """Of the candidates that saw this fold and another, the best on the others."""

        def gain(point: Point) -> float:
            count = len(self._fits[point])
            if count <= max(fold, 1):
                return -math.inf
            others = (
                np.concatenate(own[:fold] + own[fold + 1 :]) for own in self._pair(point, count)
            )
            return self._gain(point, *others)[0]

        return max([self.leader, *self._fits], key=gain)

    def _walk(self, axis: int) -> bool:
        """Go down the axis until the loss turns, or else up. Say whether the leader changed."""
        origin, size = self.leader, len(list(self._axes.values())[axis])
        is_main, is_settled = axis == self._main, False
        for places in (range(origin[axis] + 1, size), range(origin[axis] - 1, -1, -1)):
            last, last_gain = self.leader, 0.0
            terms = self._terms(axis, is_stronger=places.step < 0)
            for place in () if is_settled else places:
                point = (*origin[:axis], place, *origin[axis + 1 :])
                (gain, error), last = self._duel(point, last, terms), point
                if wins := gain > terms.margin:
                    self.leader = point
                self._keep_only({self.leader, point})
                # Once a model fits its few rows exactly, noise decides between weaker strengths.
                # So only a clear gain shows that the other way is uphill.
                is_settled |= gain > (terms.margin + error if is_main else 0.0)
                # Gains that are small but grow may lead off a plateau.
                if not wins and (gain < 2 * last_gain or not is_main):
                    break
                last_gain = 0.0 if wins else gain
        return self.leader != origin

    def _terms(self, axis: int, is_stronger: bool) -> _Terms:
        if axis != self._main:
            return _OTHER if axis else _SCALING
        if is_stronger and self._folds.are_calibrated:
            # Only all folds show whether shrunken scores drown in their intercepts' differences.
            return _STRONGER._replace(ahead=1e9)
        return _STRONGER if is_stronger else _WEAKER

    def _duel(self, point: Point, near: Point, terms: _Terms) -> tuple[float, float]:
        """As `_gain`, on as many folds as show whether it passes the margin."""
        n_splits = self._folds.n_splits
        known = min(len(self._fits.get(own, ())) for own in (point, self.leader))
        for count in range(max(known, 1), n_splits + 1):
            self._fit(self.leader, count, self.leader)
            self._fit(point, count, near)
            leader, own = map(np.concatenate, self._pair(point, count))
            gain, error = self._gain(point, leader, own)
            gain -= terms.caution * error * math.sqrt(count / n_splits)
            needed = terms.ahead if gain > terms.margin else terms.behind
            doubt = needed * error * math.sqrt(1 - count / n_splits) - abs(gain - terms.margin)
            if doubt <= _NEGLIGIBLE and np.isfinite(leader).sum() >= _FEWEST_UNITS:
                break
        return gain, error

    def _gain(self, point: Point, leader: Array, own: Array) -> tuple[float, float]:
        """The share of the leader's loss that the challenger saves, and its standard error."""
        both = np.isfinite(leader + own)
        if not (total := leader[both].sum()):
            return -math.inf, 0.0
        leader, gains, n = leader[both], (leader - own)[both], int(both.sum())
        # Raw units can tie by luck and then do far worse, so they lose the loss's standard error.
        handicap = leader.std() / math.sqrt(self._folds.n_units) * (point[0] - self.leader[0])
        return (gains.sum() - n * handicap) / total, gains.std() * math.sqrt(n) / total

    def _pair(self, point: Point, count: int) -> list[list[Array]]:
        """The leader's losses and the challenger's, on the first folds."""
        for own in (self.leader, point):
            if (own, count) not in self._losses:
                self._losses[own, count] = self._folds.losses(self.outcomes(own)[:count])
        return [self._losses[own, count] for own in (self.leader, point)]

    def _fit(self, point: Point, count: int, near: Point) -> None:
        fits, jobs = self._fits.setdefault(point, []), []
        # Coefficients in other units are a worse start than none.
        starts = [self._fits[own] for own in (near, self.leader) if own[0] == point[0]]
        for fold in range(len(fits), count):
            state = next((own[fold].state for own in starts if len(own) > fold), None)
            jobs.append(
                (self._folds, self._model, [self.candidate(point)], fold, self._round, state)
            )
        if jobs:
            fits += [own[0] for own in run_jobs(fit_chain, jobs, self._n_jobs)]

    def _keep_only(self, points: set[Point]) -> None:
        """Free the others' solutions, and the folds that were prepared for their settings."""
        for point in self._fits.keys() - points:
            self._fits[point] = [replace(fit, state=None) for fit in self._fits[point]]
        number, prepared = self.candidate(self.leader).setting_number, self._folds.prepared
        for key in [key for key in prepared if key[1] != number]:
            del prepared[key]
