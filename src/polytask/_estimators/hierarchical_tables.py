"""A hierarchical model's effects as tables, under the user's names."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import chdtri, fdtrc, fdtri, stdtr, stdtrit

from polytask._data.rarity import coarse
from polytask._data.spelling import respelt
from polytask._data.table import Columns
from polytask._errors import InputError
from polytask._latent import unshrunk
from polytask._latent.estimates import Effects, in_columns, quadratic, treatment_contrasts
from polytask._latent.model import MixedModel
from polytask._latent.roots import Roots
from polytask._latent.uncertainty import Uncertainty
from polytask._parameters import listed
from polytask._state import FEWEST_ROWS
from polytask._typing import Array

_CURVE_POINTS = 101
_ERROR_STEPS = 8  # From one power of two to the next, so they are 9% apart.
# With fewer tasks, an effect is known far better in them than in their population.
FEW_TASKS = 10


@dataclass(eq=False)
class Tables:
    """Of one model, with intervals of one level."""

    model: MixedModel
    effects: Effects
    columns: Columns
    level: float

    @property
    def _has_few_tasks(self) -> bool:
        """They can agree by luck, and then claim more than their own rows know."""
        return self.model.is_regularized and len(self.model.random_effects()[1]) < FEW_TASKS

    def terms(self, reference: Any = None) -> tuple[Any, pd.Index]:
        """The reported terms, as weights of the intercept and the features, and their names."""
        weights, pairs = treatment_contrasts(self.model.units, self._references(reference))
        names = self.columns.feature_names.tolist()
        names += [f"{names[i]}:{names[j]}" for i, j in pairs]
        first = "(intercept)" if "intercept" in names else "intercept"
        return weights, pd.Index([first, *names], name="feature")

    def typical(self, weights: Any, population: bool = True) -> pd.DataFrame:
        """Where the rows cannot support an unshrunk estimate, that of prediction stands in."""
        model = self.model
        estimates = self.effects.population if population else self.effects.these_tasks
        contrasts = in_columns(model.units, weights)
        values, errors, freedom = found = estimates.of(contrasts)
        if population and self._has_few_tasks:
            both = np.array([found[1:], self.effects.these_tasks.of(contrasts)[1:]])
            widths = both[:, 0] * stdtrit(both[:, 1], 0.975)
            errors, freedom = np.where(widths[1] > widths[0], both[1], both[0])
        values += weights[:, [0]] @ [model.units.y_centre]
        values = np.where(np.isnan(errors), weights @ model.user_mean(), values)
        deviations = np.sqrt(quadratic(contrasts, self.effects.between).clip(0))
        return self._table(values, errors, deviations, freedom)

    def by_task(self, weights: Any) -> pd.DataFrame:
        """Each task's departures, as they are once the shrinkage is gone, added to the effects."""
        model, typical = self.model, self.typical(weights)
        values, errors, deviations, freedom = (
            np.tile(typical[name].to_numpy(), (len(model.random_effects()[1]), 1))
            for name in ("estimate", "std_error", "task_std", "df")
        )
        prior = unshrunk.prior_of(self.effects.population, model)
        flat, posterior = unshrunk.flattened(model, prior)
        contrasts, scale = in_columns(model.units, weights), np.reshape(model.task_scale, (-1, 1))
        own, shrunk = (each.random_effects()[1] for each in (flat, model))
        rows, is_known = contrasts[:, : own.shape[1]].T, np.isfinite(errors[0])
        values += model.units.y_scale * np.where(is_known, own @ rows, shrunk @ rows)
        values = values * scale + np.outer(model.task_shift, weights[:, [0]].toarray())
        varies, uncertainty = is_known & (deviations[0] > 0), Uncertainty(flat, posterior)
        errors *= scale
        errors[:, varies] = uncertainty.task_effects(contrasts[varies])
        if (kept := self.effects.task_errors) is not None:
            is_same = abs(weights - self.terms()[0]).sum(axis=1) == 0
            errors = np.where(is_same & np.isfinite(kept), kept, errors)
        freedom[:, varies] = uncertainty.residual_freedom
        return self._table(*(own.ravel() for own in (values, errors, deviations, freedom)))

    def effects_without_data(self) -> Effects:
        """Made-up rows know nothing of a task's own design, so its rounded errors are kept.

        Those of a small task, or along a rare column, would tell the size of a row's values.
        """
        model, weights = self.model, self.terms()[0]
        effects = self.effects.without_data(model, weights[:1])
        if not (isinstance(model.curvature, Roots) and model.counts and 0 in model.groupings):
            return effects
        at = model.groupings.index(0)
        is_kept = model.counts[at] >= FEWEST_ROWS
        is_kept &= ~model.is_rounded[at] if model.is_rounded else True
        if len(model.terms[at].columns) < 2 or not is_kept.any():
            return effects
        table = self.by_task(weights)
        errors = table.std_error.where(table.task_std > 0).to_numpy().reshape(len(is_kept), -1)
        is_common = abs(weights[:, np.array(model.units.rare, int) + 1]).sum(axis=1) == 0
        # Each task has its own grid, or those of one design would all be rounded one way.
        shifts = 2 ** np.linspace(0, 1 / _ERROR_STEPS, len(errors), endpoint=False)[:, None]
        errors = coarse(errors * shifts, _ERROR_STEPS) / shifts
        errors[~np.outer(is_kept, is_common)] = np.nan
        return replace(effects, task_errors=errors)

    def components(self, groups: list[str]) -> pd.DataFrame:
        found = self.effects.components
        found = found[np.lexsort([found[:, 1], found[:, 0] % len(groups)])]
        (grouping, term), (variance, sampling, freedom, part) = found.T[:2].astype(int), found.T[2:]
        tails = np.array([[1 - self.level], [1 + self.level]]) / 2
        ends = (variance + sampling) * freedom / chdtri(freedom, tails) - sampling
        lower, upper = np.sqrt(ends.clip(0))
        share = part / (part.sum() + self.model.family.latent_variance)
        names = {"group": np.array(groups, object)[grouping], "term": self.terms()[1][term]}
        return pd.DataFrame(names).assign(std=variance**0.5, lower=lower, upper=upper, share=share)

    def curve(self, feature: Any) -> pd.DataFrame:
        units, names = self.model.units, self.columns.feature_names
        curves = {names[curve.feature]: curve for curve in units.basis.curves}
        if feature not in curves:
            known = f"only {listed(curves)}" if curves else "none"
            raise InputError(f"{feature!r} has no curve: of the features in `curves`, {known} has.")
        curve, at = curves[feature], list(curves).index(feature)
        values = np.linspace(curve.knots[0], curve.knots[-1], _CURVE_POINTS)
        weights = np.zeros((len(values), units.n_features + 1))
        first = 1 + len(names) + sum(units.basis.widths[: at + 1])
        weights[:, first : first + curve.coef.shape[1]] = curve.columns(values)
        centres = units.by_feature(np.append(0, units.centre))
        slope = self.terms()[0][[1 + curve.feature]].toarray()
        weights += np.outer(values - centres[1 + curve.feature], slope)
        table = self.typical(sparse.csr_array(weights)).iloc[:, :4]
        return table.set_axis(pd.Index(values, name=feature))

    def tests(self) -> pd.DataFrame:
        """For each text feature and each of its interactions, whether all its effects are zero."""
        units, owners = self.model.units, self.columns.feature_names.copy()
        for name, levels in self._text_features().items():
            owners[list(levels.values())] = name
        is_text = owners != self.columns.feature_names
        weights, pairs = treatment_contrasts(units, self._references(None), averaged=True)
        owners = np.append(owners, owners[pairs[:, 0]] + ":" + owners[pairs[:, 1]])
        contrasts, rows = in_columns(units, weights[1:]), {}
        ways = [self.effects.population]
        if self._has_few_tasks:  # The more cautious errors count, as in `typical`.
            ways.append(replace(self.effects.these_tasks, mean=ways[0].mean))
        for name in dict.fromkeys(owners[np.append(is_text, is_text[pairs].any(axis=1))]):
            found = (own.joint(contrasts[owners == name]) for own in ways)
            rows[name] = min(found, key=lambda test: test[0] / fdtri(*test[1:], 0.95))
        table = pd.DataFrame([*rows.values()], [*rows], ["F", "num_df", "den_df"], dtype=float)
        p_value = fdtrc(table["num_df"], table["den_df"], table["F"])
        return table.assign(p_value=p_value).astype({"num_df": int}).rename_axis("feature")

    def _text_features(self) -> dict[str, dict[str, int]]:
        """By column and level, the feature's position."""
        columns, names, found = self.columns, self.columns.feature_names, {}
        for levels in self.model.units.level_sets:
            j = columns.feature_positions[levels[0]]
            name = columns.column_names[j]
            name = name if j in columns.levels else name.partition("=")[0]
            found[name] = {names[at][len(name) + 1 :]: at for at in levels.tolist()}
        return found

    def _references(self, reference: Any) -> list[int]:
        if not isinstance(reference, Mapping | None):
            raise InputError(f'reference is a dict, as in {{"arm": "placebo"}}; got {reference!r}.')
        text, found = self._text_features(), []
        for name, given in (reference or {}).items():
            if name not in text:
                known = f"which are {listed(text)}" if text else "of which the model has none"
                raise InputError(f"A reference is for text features, {known}; got {name!r}.")
            if (level := respelt([given], list(text[name]))[0]) not in text[name]:
                raise InputError(f"{name!r} has no level {given!r}, but {listed(text[name])}.")
            found.append(text[name][level])
        others = (levels for name, levels in text.items() if name not in (reference or {}))
        return found + [self._first_known(np.array([*own.values()])) for own in others]

    def _first_known(self, levels: Array) -> int:
        """Against a level of very few rows, no other would have an interval."""
        units = self.model.units
        commonest = levels[units.by_feature(np.append(0, units.centre))[levels + 1].argmax()]
        picks = sparse.eye_array(units.n_features + 1, format="csr")
        contrasts = in_columns(units, picks[levels + 1] - picks[0 * levels + commonest + 1])
        is_known = np.isfinite(self.effects.population.of(contrasts)[0])
        return int(levels[np.argmax(is_known | (is_known.any() & (levels == commonest)))])

    def _table(self, values: Array, errors: Array, spread: Array, freedom: Array) -> pd.DataFrame:
        p_value = 2 * stdtr(freedom, -np.abs(values) / np.maximum(errors, 1e-150))
        table = intervals(values, errors, freedom, self.level)
        return table.assign(task_std=spread, df=freedom, p_value=p_value)


def intervals(estimate: Array, error: Array, freedom: Array | float, level: float) -> pd.DataFrame:
    width = error * stdtrit(freedom, (1 + level) / 2)
    ends = {"lower": estimate - width, "upper": estimate + width}
    return pd.DataFrame({"estimate": estimate, "std_error": error} | ends)
