"""Moments by task, held so that tasks with the same rows keep sharing one Gram matrix."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polytask._data.moments import Moments
from polytask._state import record

# (owner, label). For owners, see `sums.owner_of`.
# The target is 1 in the rows with that label and 0 in the others or, for None, y's own value.
Key = tuple[Any, Any]


@record("Block", "keys", "moments", "n_rows")
@dataclass(frozen=True, eq=False)
class SumsBlock:
    """The moments of one set of rows: one Gram matrix, and one target for each key."""

    keys: tuple[Key, ...]
    moments: Moments
    n_rows: float = np.nan  # Files of formats 1 and 2 do not say.

    def select(self, keys: Iterable[Key]) -> "SumsBlock":
        """With these targets. A label that these rows never had is 0 in all of them."""
        keys = tuple(keys)
        return self if keys == self.keys else SumsBlock(keys, self.moments_for(keys), self.n_rows)

    def moments_for(self, keys: Sequence[Key]) -> Moments:
        position_of = {key: position for position, key in enumerate(self.keys)}
        positions = np.array([position_of.get(key, -1) for key in keys], dtype=np.intp)
        moments = self.moments.select(positions)
        for values in (moments.y_mean, moments.y_rest, moments.xy, moments.yy):
            values[positions < 0] = 0.0  # type: ignore[index]
        return moments


# No owner is in two of the blocks.
Blocks = tuple[SumsBlock, ...]


def by_owner(blocks: Blocks) -> dict[Any, SumsBlock]:
    return {owner: block for block in blocks for owner, _ in block.keys}


def keep_keys(blocks: Blocks, wanted: Callable[[Key], bool]) -> Blocks:
    return tuple(block.select(keys) for block in blocks if (keys := [*filter(wanted, block.keys)]))


def merge(left: Blocks, right: Blocks) -> Blocks:
    """Owners go on sharing a block if they share one on both sides."""
    if not left or not right:
        return left or right
    in_left, in_right = by_owner(left), by_owner(right)
    shared: dict[tuple[SumsBlock | None, SumsBlock | None], dict[Key, None]] = defaultdict(dict)
    for block in left + right:
        for key in block.keys:
            shared[in_left.get(key[0]), in_right.get(key[0])][key] = None
    merged = []
    for pair, keys in shared.items():
        first, *second = (block.select(keys).moments for block in pair if block is not None)
        n_rows = sum(block.n_rows for block in pair if block is not None)
        merged.append(SumsBlock(tuple(keys), sum(second, first), n_rows))
    return tuple(merged)


def reweigh(blocks: Blocks, factors: Mapping[Any, float]) -> Blocks:
    """With the weights of each owner's rows multiplied by its factor."""
    weighed = []
    for block in blocks:
        alike = defaultdict(list)
        for key in block.keys:
            alike[factors[key[0]]].append(key)
        alike.pop(0.0, None)
        for factor, keys in alike.items():
            old = block.select(keys).moments
            sums = {name: factor * getattr(old, name) for name in ("weight", "xx", "xy", "yy")}
            weighed.append(SumsBlock(tuple(keys), replace(old, **sums), block.n_rows))
    return tuple(weighed)


def stack(blocks: Blocks, keys: Sequence[Key], n_features: int, is_long: bool) -> Moments:
    """One task a key. Owners without a block have no weight. Only wide tasks share a matrix."""
    block_of, nothing = by_owner(blocks), _no_rows(n_features)
    chosen = [block_of.get(owner, nothing) for owner, _ in keys]
    if len(set(chosen)) == 1 and not is_long:
        return chosen[0].select(keys).moments
    parts = [vars(block.moments_for([key])) for block, key in zip(chosen, keys, strict=True)]
    return Moments(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def _no_rows(d: int) -> SumsBlock:
    zero, zeros = np.zeros(1), np.zeros((1, d))
    return SumsBlock(((None, None),), Moments(zero, zeros, np.zeros((1, d, d)), zero, zeros, zero))
