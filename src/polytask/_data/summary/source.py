"""Sums as a source of training data."""

from copy import copy
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from polytask._data.concealment import Concealment, from_sums
from polytask._data.labels import Coding
from polytask._data.moments import Moments
from polytask._data.problem import Problem
from polytask._data.summary.blocks import Blocks, Key, by_owner, keep_keys, merge, reweigh, stack
from polytask._data.summary.simulated_folds import split_moments
from polytask._data.summary.sums import Sums, owner_of
from polytask._errors import InputError
from polytask._numerics.caching import cached_property
from polytask._typing import Array


class SumsSource:
    """See `Source`."""

    groups: Array | None = None
    blanks: Any = None
    weight_unit = 1.0
    concealment: Concealment | None = None
    _is_zero: Array | bool = False

    def __init__(self, sums: Sums) -> None:
        self._sums, self._labeled = sums, sums.all_classes()
        self.ids, self.targets = sums.sites if sums.is_long else None, sums.labels.as_targets()
        self._owners, self.is_empty = sums.owners_of(self.ids), not sums.n_rows
        has_label = by_owner(self._labeled)
        by_site = np.array([owner in has_label for owner in self._owners], dtype=bool)
        self.has_label = by_site.reshape(-1, len(self.targets.names)).any(axis=0)
        self.columns = sums.columns
        self.aside: dict[int, Array] = {}
        if not self.is_empty:  # New rows may have blanks, as for a model that was fitted to rows.
            self.columns = replace(sums.columns, means=self._features.x_mean[0])
            total = float(self._features.weight[0])  # All that is left to tell counts by.
            mean = total / sums.n_rows
            if mean < 0.5 or (mean > 2 and abs(total - round(total)) > 1e-6):
                self.weight_unit = mean

    @cached_property
    def _features(self) -> Moments:
        first, *others = (block.select([]).moments for block in _all_rows(self._sums))
        return sum(others, first)

    def private_columns(self, all_rows: bool) -> Array:
        own, is_used = self._features, np.ones(self._sums.n_features, dtype=bool)
        found = from_sums(np.array([self._sums.n_rows]), own.weight, own.x_mean, own.xx, is_used)
        return found.hidden_rows[0] > 0

    def with_zeros(self, columns: Array) -> "SumsSource":
        source = copy(self)
        vars(source)["_is_zero"] = columns
        return source

    def find_concealment(self, is_used: Array, crowd: float) -> Concealment | None:
        blocks, sizes = by_owner(self._labeled), np.zeros(len(self._owners))
        for at, owner in enumerate(self._owners):
            if block := blocks.get(owner):
                by_weight = np.rint(block.moments.weight[0] / self.weight_unit)
                sizes[at] = by_weight if np.isnan(block.n_rows) else block.n_rows
        if self.ids is None:  # Sums do not tell how many rows have any label.
            sizes *= sizes < max(sizes.max(), min(crowd, self._sums.n_rows))
        if not sizes.any():
            return None
        own = stack(self._labeled, [(owner, None) for owner in self._owners], len(is_used), True)
        return from_sums(sizes, own.weight, own.x_mean, own.xx, is_used)

    def coding(self, classify: bool, pos_label: Any) -> Coding:
        return self._sums.labels.coding(classify=classify, pos_label=pos_label)

    def totals(self, coding: Coding) -> Array:
        weights = {o: block.moments.weight[0] for o, block in by_owner(self._labeled).items()}
        totals = np.array([[weights.get(owner, 0.0)] for owner in self._owners])
        if coding.labels is None:
            return totals
        shares = {
            k: m for b in self._labeled for k, m in zip(b.keys, b.moments.y_mean, strict=True)
        }
        totals = totals * [[shares.get(key, 0.0) for key in own] for own in self._kinds(coding)]
        if coding.pairs is not None:  # A pair that repeats y's only label makes it positive.
            totals[:, 0] *= np.resize(coding.pairs[:, 0] != coding.pairs[:, 1], len(totals))
        return totals

    def deviations(self) -> Array:
        variances = self._features.variances
        return np.sqrt(np.where(variances > 0, variances, 1.0))

    def problem(
        self,
        coding: Coding,
        factors: Array | None,
        keep: Array,
        scale: Array,
        shift: bool,
        **options: Any,
    ) -> tuple[Problem, Array]:
        labeled = self._labeled if factors is None else self._reweighed(coding, factors)
        keys = task_keys(self._owners, coding)
        keys = [key for key, kept in zip(keys, keep, strict=True) if kept]
        moments = task_moments(labeled, keys, self._sums)
        origin = moments.x_mean if shift else np.zeros((1, len(scale)))
        if shift:
            moments = replace(moments, x_mean=0 * origin + moments.x_rest, x_rest=0.0)
        scale, origin = np.where(self._is_zero, np.inf, scale), np.where(self._is_zero, 0, origin)
        return SummaryProblem(self._sums, moments, keys, scale, **options), origin

    def positions(self, keep: Array) -> tuple[Array | None, int]:
        return None, self._sums.n_rows

    def _kinds(self, coding: Coding) -> list[list[Key]]:
        assert coding.labels is not None
        labels = np.resize(coding.labels, (len(self._owners), coding.labels.shape[1]))
        pairs = zip(self._owners, labels.tolist(), strict=True)
        return [[(owner, label) for label in own] for owner, own in pairs]

    def _reweighed(self, coding: Coding, factors: Array) -> Blocks:
        if not self._sums.by_class:
            raise InputError(
                "class_weight needs each class's own sums, and this summary pools the classes. "
                "Make it, and all that was added to it, with Summary.from_data(..., by_class=True)."
            )
        keys = (key for own in self._kinds(coding) for key in own)
        factor_of = dict(zip(keys, factors.flat, strict=True))
        weighed = (
            reweigh(blocks, {owner: factor_of[owner, label] for owner in by_owner(blocks)})
            for label, blocks in self._sums.labeled.items()
        )
        return reduce(merge, weighed)


@dataclass(frozen=True, eq=False)
class SummaryProblem(Problem):
    """A problem known only by its moments."""

    sums: Sums
    unscaled: Moments  # Of the labelled rows, with class weights.
    keys: list[Key]  # One a task.
    scale: Array

    @cached_property
    def observed(self) -> Moments:
        return self._scaled(self.unscaled)

    @property
    def observed_moments(self) -> Moments:
        return self.observed

    def with_targets_divided(self, by: Array) -> "SummaryProblem":
        own = self.unscaled
        y = {"y_mean": own.y_mean / by, "y_rest": own.y_rest / by, "yy": own.yy / by**2}
        return replace(self, unscaled=replace(own, xy=own.xy / by[:, None], **y))

    def simulated_folds(self, n_splits: int) -> list[tuple["SummaryProblem", Moments]]:
        """Each fold's problem, and its held-out moments, with X in the user's units."""
        moments = self.unscaled if self.fit_intercept else self.unscaled.about_zero()
        total = sum(block.moments.weight[0] for block in _all_rows(self.sums))
        folds = split_moments(moments, moments.weight * self.sums.n_rows / total, n_splits)
        return [(replace(self, unscaled=training), held_out) for training, held_out in folds]

    def agreement_moments(self, which: str) -> Moments:
        sums, keys = self.sums, [(owner, None) for owner, _ in self.keys]
        if which == "unlabeled":
            return self._scaled(stack(sums.unlabeled, keys, sums.n_features, sums.is_long))
        if not sums.unlabeled and not sums.by_class:
            return self.observed
        keys = [_first_key(sums, owner) for owner, _ in keys]
        return self._scaled(stack(_all_rows(sums), keys, sums.n_features, sums.is_long))

    def _scaled(self, moments: Moments) -> Moments:
        scale = self.scale
        if (scale != 1).any():
            by_feature = {
                name: getattr(moments, name) / scale for name in ("x_mean", "x_rest", "xy")
            }
            moments = replace(moments, xx=moments.xx / np.outer(scale, scale), **by_feature)
        return moments if self.fit_intercept else moments.about_zero()


def task_keys(owners: list[Any], coding: Coding) -> list[Key]:
    """Where each task's target is: its positive label, or its value."""
    if coding.classes is not None:
        return list(product(owners, coding.classes.tolist()))
    if coding.pairs is None:
        return [(owner, None) for owner in owners]
    return list(zip(owners, np.resize(coding.pairs[:, 1], len(owners)).tolist(), strict=True))


def task_moments(blocks: Blocks, keys: list[Key], sums: Sums) -> Moments:
    moments = stack(blocks, keys, sums.n_features, sums.is_long)
    if keys[0][1] is None:
        return moments
    # Classes are summed as 0 and 1, and fitted as −1 and +1.
    signed = {"y_mean": 2 * moments.y_mean - 1, "xy": 2 * moments.xy, "yy": 4 * moments.yy}
    return replace(moments, **signed, y_rest=0.0)


def _all_rows(sums: Sums) -> Blocks:
    """Labelled or not. Columns of y have the same rows, so there the first stands for all."""
    parts = [*sums.labeled.values(), sums.unlabeled]
    if len(sums.labels.names) > 1:
        parts = [keep_keys(part, lambda key: key == _first_key(sums, key[0])) for part in parts]
    return reduce(merge, parts)


def _first_key(sums: Sums, owner: Any) -> Key:
    return owner_of(sums.site_of(owner), 0, len(sums.labels.names)), None
