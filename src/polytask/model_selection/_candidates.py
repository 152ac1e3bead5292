"""The candidates of a search, and the order in which warm starts walk them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from polytask.model_selection._steps import last_step, prefix

# Longer chains waste fewer cold starts; shorter ones keep more workers busy.
_CHAIN_LENGTH = 16


@dataclass(frozen=True, eq=False)
class Candidate:
    setting: dict[str, Any]  # Parameters of the model that a fold is prepared for.
    given: dict[str, Any]  # Strengths of the last step, by value...
    multiples: dict[str, float]  # ...or as multiples of their defaults.
    place: tuple[float, ...]  # For each strength, from 0 (most regularised) to 1.


@dataclass(frozen=True, eq=False)
class Plan:
    candidates: list[Candidate]
    chains: list[list[int]]  # A chain's candidates share one setting, and each neighbours the last.


def plan_search(model: Any, param_grid: Any) -> Plan:
    """The chains depend on the grid alone, so that the number of workers changes no result."""
    plan = Plan([], [])
    if param_grid is None:
        _add_block(plan, {}, last_step(model)._grid(), relative=True)
        return plan
    for grid in ParameterGrid(param_grid).param_grid:
        # Which parameters are strengths can depend on the others, such as the penalty.
        walkable = {name for name in grid if name.startswith(prefix(model)) and _sorts(grid[name])}
        for choice in ParameterGrid({name: grid[name] for name in grid.keys() - walkable}):
            chosen = configured(model, choice)
            axes = {name: _walk(chosen, name, grid[name]) for name in sorted(walkable)}
            strengths = {name.removeprefix(prefix(model)): a for name, a in axes.items() if a}
            for rest in ParameterGrid({name: grid[name] for name in axes if not axes[name]}):
                _add_block(plan, choice | rest, strengths, relative=False)
    if not plan.candidates:
        raise ValueError("param_grid holds no candidate.")
    return plan


def configured(model: Any, parameters: Mapping[str, Any]) -> Any:
    return clone(model).set_params(**clone(dict(parameters), safe=False))


def _sorts(values: Sequence[Any]) -> bool:
    return all(isinstance(value, Real) for value in values)


def _walk(model: Any, name: str, values: Sequence[Any]) -> list[Any]:
    """The values with the most regularised first, or none if the parameter is not a strength."""
    default = (
        last_step(configured(model, {name: None}))._grid().get(name.removeprefix(prefix(model)))
    )
    return [] if default is None else sorted(values, reverse=default[0] >= default[-1])


def _add_block(
    plan: Plan, setting: dict[str, Any], axes: Mapping[str, Sequence[Any]], relative: bool
) -> None:
    first, sizes = len(plan.candidates), [len(values) for values in axes.values()]
    for index in product(*map(range, sizes)):
        values = {name: axes[name][i] for name, i in zip(axes, index, strict=True)}
        place = tuple(i / max(size - 1, 1) for i, size in zip(index, sizes, strict=True))
        given, multiples = ({}, values) if relative else (values, {})
        plan.candidates.append(Candidate(setting, given, multiples, place))
    path = first + np.array(_snake(sizes))
    n_chains = 1 if len(path) < 8 else max(round(len(path) / _CHAIN_LENGTH), 2)
    # Weakly regularised fits take longest, so they go first and short jobs fill the end.
    for chain in reversed(np.array_split(path, n_chains)):
        ends = [sum(plan.candidates[i].place) for i in (chain[0], chain[-1])]
        plan.chains.append((chain if ends[0] <= ends[1] else chain[::-1]).tolist())


def _snake(sizes: Sequence[int]) -> list[int]:
    """The flat positions of a grid, in an order that changes one index by one at each step."""
    if not sizes:
        return [0]
    inner = _snake(sizes[1:])
    return [i * len(inner) + j for i in range(sizes[0]) for j in (inner[::-1] if i % 2 else inner)]
