"""The candidates of a search, and the order in which each starts from another's solution."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from polytask._errors import InputError
from polytask._estimators.protocol import final_estimator, prefix, steps_of

# Longer chains waste fewer cold starts; shorter ones keep more workers busy.
_CHAIN_LENGTH = 16


@dataclass(frozen=True, eq=False)
class Candidate:
    setting: dict[str, Any]  # Parameters of the model that a fold is prepared for.
    setting_number: int
    given: dict[str, Any]  # Strengths of the last step, by value...
    multiples: dict[str, float]  # ...or as multiples of their reference values.
    place: tuple[float, ...]  # For each strength, from 0 (most regularised) to 1.


class Grid:
    """It depends on the parameters alone, so that the number of workers changes no result."""

    def __init__(
        self, model: Any, param_grid: Any, scalings: Sequence[Any] = (), most: float = math.inf
    ) -> None:
        """Without a `param_grid`, the strengths left at None are tried under each scaling.

        Multiples above `most` are left out.
        """
        self.candidates: list[Candidate] = []
        # A chain's candidates share one setting, and each neighbours the one before it.
        self.chains: list[list[int]] = []
        self.shape: tuple[int, ...] = ()  # Of a default grid: the scalings, then each strength.
        if param_grid is None:
            estimator = final_estimator(model)
            steps_of(estimator).check()
            axes = steps_of(estimator).grid()
            axes = {name: [m for m in axis if m <= most] or axis for name, axis in axes.items()}
            chooses = axes and scalings and estimator.standardize is None
            settings = [{prefix(model) + "standardize": s} for s in scalings] if chooses else [{}]
            self.shape = (len(settings), *map(len, axes.values())) if axes else ()
            self._references = [
                np.abs(np.log(np.maximum(axis, 1e-300))).argmin() for axis in axes.values()
            ]
            for setting in settings:
                self._add(setting, axes, relative=True)
            return
        for grid in ParameterGrid(param_grid).param_grid:
            # Which parameters are strengths can depend on the others, such as the penalty.
            numeric = {n for n in grid if n.startswith(prefix(model)) and _are_numbers(grid[n])}
            for choice in ParameterGrid({name: grid[name] for name in grid.keys() - numeric}):
                chosen = configured(model, choice)
                axes = {
                    name: _strongest_first(chosen, name, grid[name]) for name in sorted(numeric)
                }
                strengths = {name.removeprefix(prefix(model)): a for name, a in axes.items() if a}
                for rest in ParameterGrid({name: grid[name] for name in axes if not axes[name]}):
                    self._add(choice | rest, strengths, relative=False)
        if not self.candidates:
            raise InputError("param_grid holds no candidate.")

    @property
    def first_paths(self) -> list[list[int]]:
        """For each scaling, from the strong end of the longest axis to the reference values.

        Those alone can be a trap: once a model fits its few rows exactly, weaker strengths
        all score alike, and noise decides between neighbours.
        """
        n_scalings, *sizes = self.shape
        at: list[Any] = list(self._references)
        longest = int(np.argmax(sizes))
        at[longest] = np.arange(at[longest] + 1)
        return [np.ravel_multi_index([s, *at], self.shape).tolist() for s in range(n_scalings)]

    def neighbours(self, candidate: int) -> list[int]:
        """The candidates of a default grid that differ by one step on one axis."""
        positions = np.array(list(np.ndindex(self.shape)))
        return np.flatnonzero(np.abs(positions - positions[candidate]).sum(axis=1) == 1).tolist()

    def _add(
        self, setting: dict[str, Any], axes: Mapping[str, Sequence[Any]], relative: bool
    ) -> None:
        first, sizes = len(self.candidates), [len(values) for values in axes.values()]
        number = self.candidates[-1].setting_number + 1 if first else 0
        for index in product(*map(range, sizes)):
            values = {name: axes[name][i] for name, i in zip(axes, index, strict=True)}
            place = tuple(i / max(size - 1, 1) for i, size in zip(index, sizes, strict=True))
            given, multiples = ({}, values) if relative else (values, {})
            self.candidates.append(Candidate(setting, number, given, multiples, place))
        path = first + np.array(_snake(sizes))
        n_chains = 1 if len(path) < 8 else max(round(len(path) / _CHAIN_LENGTH), 2)
        # Weakly regularised fits take longest, so they go first and short jobs fill the end.
        for chain in reversed(np.array_split(path, n_chains)):
            ends = [sum(self.candidates[i].place) for i in (chain[0], chain[-1])]
            self.chains.append((chain if ends[0] <= ends[1] else chain[::-1]).tolist())


def configured(model: Any, parameters: Mapping[str, Any]) -> Any:
    return clone(model).set_params(**clone(dict(parameters), safe=False))


def _are_numbers(values: Sequence[Any]) -> bool:
    return all(isinstance(value, Real) for value in values)


def _strongest_first(model: Any, name: str, values: Sequence[Any]) -> list[Any]:
    """The values with the most regularised first, or none if the parameter is not a strength."""
    defaults = steps_of(final_estimator(configured(model, {name: None}))).grid()
    default = defaults.get(name.removeprefix(prefix(model)))
    return [] if default is None else sorted(values, reverse=default[0] >= default[-1])


def _snake(sizes: Sequence[int]) -> list[int]:
    """The flat positions of a grid, in an order that changes one index by one at each step."""
    if not sizes:
        return [0]
    inner = _snake(sizes[1:])
    return [i * len(inner) + j for i in range(sizes[0]) for j in (inner[::-1] if i % 2 else inner)]
