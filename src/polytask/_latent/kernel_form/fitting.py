"""The steps of a fit: the scaling, the prior's weights, the coefficients and held-out scores."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polytask._data.copies import first_copies
from polytask._data.folds import NEVER_HELD_OUT, deal_groups, deal_rows
from polytask._errors import InputError
from polytask._latent.kernel_form.blocks import KernelSource, Observations, site_products
from polytask._latent.kernel_form.likelihood import learn_weights
from polytask._latent.kernel_form.missing import own_fits, score_terms
from polytask._latent.kernel_form.prior import KernelPrior
from polytask._latent.kernel_form.ridge import RidgeFit, RidgeSolver
from polytask._numerics.loop import Result, Settings
from polytask._typing import Array, Matrix

# For held-out scores, and for the terms of `missing`, which gained nothing from more.
_SCORE_FOLDS, _TERM_FOLDS = 5, 3
# Scores that only calibrate and assess need fewer digits than the coefficients.
_FOLD_TOL = 1e-2
# In the deviance, where 1 is a standard error.
_SCALING_TOL = 0.5
# So many held-out rows for each term fix the terms' covariance, and further folds are spared.
_ROWS_A_TERM = 40
# How many of a site's rows the overall level may be worth. The first stands if no row can tell.
_POOLING_WEIGHTS = (1.0, 1e-9, 0.1, 0.3, 3.0, 10.0, 30.0, 100.0, 1e4)


@dataclass(frozen=True, eq=False)
class KernelFit:
    data: Observations  # With the weights that were used.
    groups: Array | None  # Each row's, numbered from 0.
    solver: RidgeSolver  # With the prior's learnt scaling and weights.
    source: KernelSource
    ridge: RidgeFit
    result: Result
    standardized: bool  # Whether the scaling is mostly that of standardised features.

    @property
    def mean(self) -> Array:
        return self.solver.prior.shares @ self.data.matrix

    @property
    def error(self) -> float:
        """Of the held-out scores, as the mean squared share of each column's range."""
        y = self.data.y
        ranges = np.nanmax(y, axis=0) - np.nanmin(y, axis=0)
        return float(np.nansum(((y - self.ridge.left_out) / np.maximum(ranges, 1e-300)) ** 2))

    def blurred(self, rare: Array) -> "KernelFit":
        """With these features' coefficients rounded in steps of half their typical size.

        A coefficient is a sum with a number for each row that sets it, and few terms can be read.
        """
        coef, units = self.ridge.coef.copy(), np.sqrt(self.solver.prior.scalings[0])
        rare = rare[units[rare] > 0]
        squares = ((coef[..., rare] / units[rare]) ** 2).sum(axis=2, keepdims=True)
        steps = units[rare] * np.sqrt(squares / max(len(rare), 1)) / 2
        coef[..., rare] = steps * np.rint(coef[..., rare] / (steps + 1e-300))
        change = self.data.centered * (self.ridge.coef - coef) @ self.mean
        return replace(
            self, ridge=replace(self.ridge, coef=coef, intercept=self.ridge.intercept + change)
        )

    def view_terms(self, views: list[Array], absent: Array, rare: Array) -> tuple[Array, Array]:
        """The coefficients of each view's own fit, and held-out terms of scores; see `missing`."""
        data, folds = self.data, self._folds(_TERM_FOLDS)
        weights = [data.weights, *(rest.weights for _, rest in folds)]
        scaling = self.solver.prior.scalings[0].copy()
        scaling[rare] = 0  # A second coefficient would say more about the few rows that set these.
        whole, *alone = own_fits(data, weights, views[:-1], scaling)
        terms = np.full((2 * len(views), *data.y.shape), np.nan)
        for (held, rest), own in zip(folds, alone, strict=True):
            both = np.array([self._rough_solver.solve(rest, self.source).coef, own])
            terms[:, held] = score_terms(
                data.matrix[held], data.sites[held], both, views, self.mean
            )
            if np.sum(np.isfinite(terms[0, :, 0]) & ~absent.any(axis=1)) >= _ROWS_A_TERM * len(
                terms
            ):
                break
        return whole, terms

    def with_fold_scores(self, pools_sites: bool) -> "KernelFit":
        """With held-out scores from folds, where leaving out one row will not do."""
        data, intercept = self.data, self.ridge.intercept
        left_out, excess, counts, bias = np.full((4, *data.y.shape), np.nan)
        for held, rest in self._folds(_SCORE_FOLDS):
            prior = self.solver.prior.without(held)
            source = self.source if prior is self.solver.prior else rest.kernel_source(prior)
            own = replace(self._rough_solver, prior=prior).solve(rest, source)
            scores = site_products(data.matrix, data.sites, own.coef) + own.intercept[data.sites]
            left_out[held] = np.where(data.weights > 0, scores, np.nan)[held]
            excess[held], counts[held] = _site_levels(own, rest, self.mean)[:, data.sites[held]]
            # What an intercept from all rows would add; see `RidgeFit.as_new`.
            bias[held] = np.average(np.nan_to_num(data.y - scores), 0, data.weights + 1e-300)
        if pools_sites:
            # Each site's level is drawn towards the overall one, as far as held-out rows ask.
            candidates = (left_out - excess * m / (counts + m) for m in _POOLING_WEIGHTS)
            errors = [np.nansum(data.weights * (data.y - own) ** 2, axis=0) for own in candidates]
            m = np.take(_POOLING_WEIGHTS, np.argmin(errors, axis=0))
            left_out -= excess * m / (counts + m)
            excess, counts = _site_levels(self.ridge, data, self.mean)
            intercept = intercept - excess * m / (counts + m)
        as_new = left_out + data.centered * bias
        ridge = replace(self.ridge, intercept=intercept, left_out=left_out, as_new=as_new)
        return replace(self, ridge=ridge)

    @property
    def _rough_solver(self) -> RidgeSolver:
        return replace(self.solver, settings=replace(self.solver.settings, tol=_FOLD_TOL))

    def _folds(self, count: int) -> list[tuple[Array, Observations]]:
        """By fold: whether each row is held out, and the other rows."""
        data, scaling = self.data, self.solver.prior.scalings[0]
        rows, folds = data.labeled, np.full(len(data.y), NEVER_HELD_OUT)
        y, sites = data.y[rows], data.sites[rows] if data.n_sites > 1 else None
        if self.groups is None:
            units = np.where(scaling > 0, scaling, 1.0) ** -0.5
            folds[rows] = deal_rows(y, sites, data.matrix[rows], units, count, 0)
        else:
            folds[rows] = deal_groups(y, sites, self.groups[rows], count, 0)
            if folds.max() == NEVER_HELD_OUT:
                message = "No group can be held out, since one has all the labels."
                raise InputError(message, parameter="groups")
        masks = (folds == fold for fold in range(folds.max() + 1))
        return [(held, replace(data, weight=data.weight * ~held)) for held in masks if held.any()]


def fit_kernels(
    data: Observations, groups: Array | None, prior: KernelPrior, settings: Settings, start: Any
) -> KernelFit:
    """The prior has one scaling, or the raw and the standardised one to mix."""

    def fit(data: Observations) -> KernelFit:
        scaled, standardized, by_view = _with_one_scaling(data, prior, settings)
        source = data.kernel_source(scaled)
        first = by_view if start is None else start
        weights, result = learn_weights(data.pools(source), scaled, settings, first)
        solver = RidgeSolver(scaled, weights, settings)
        ridge, pools_sites = solver.solve(data, source), data.centered and data.n_sites > 1
        found = KernelFit(data, groups, solver, source, ridge, result, standardized)
        needs_folds = pools_sites or groups is not None or ridge.error is not None
        return found.with_fold_scores(pools_sites) if needs_folds else found

    if groups is None:
        return fit(data)
    # A group of m rows is worth between one and m, and held-out groups tell how many.
    sizes = np.maximum(np.bincount(groups, data.weights.any(axis=1)), 1)[groups]
    tempered = (replace(data, weight=data.weight / sizes**power) for power in (1, 0.5, 0))
    return min(map(fit, tempered), key=lambda own: own.error)


def _with_one_scaling(
    data: Observations, prior: KernelPrior, settings: Settings
) -> tuple[KernelPrior, bool, Array | None]:
    """Each view's mixture of its two scalings, learnt without C, which is then taken in it.

    Also whether it is mostly the standardised one, and the views' weights in that fit.
    """
    if np.allclose(prior.scalings[0], prior.scalings[-1], atol=0):
        return replace(prior, scalings=prior.scalings[:1]), False, None
    both, rough = replace(prior, powers=0), replace(settings, tol=_SCALING_TOL)
    weights, _ = learn_weights(data.pools(data.kernel_source(both)), both, rough, coarseness=3)
    raw, standard = weights.reshape(2, -1)
    mixed = both.diagonal(weights) / (raw + standard)[prior.view_of]
    return replace(prior, scalings=mixed[None]), bool(standard.sum() > raw.sum()), raw + standard


def make_prior(
    data: Observations, rows: Matrix, views: list[Array], standardize: bool | None, powers: int
) -> KernelPrior:
    """Every scaling gives each view a total variance of 1. `rows` are the matrix, centred."""
    shares = data.weight / data.weight.sum()
    variances = np.maximum(shares @ rows**2 - (shares @ rows) ** 2, 0.0)
    used, view_of = (variances > 0) | (not data.centered), np.zeros(len(variances), dtype=np.intp)
    if data.centered and data.n_sites > 1:  # Intercepts take what is constant in each site.
        sites = np.flatnonzero(data.sites[1:] == data.sites[:-1])
        used &= (rows[sites] != rows[sites + 1]).sum(axis=0) > 0
    used[data.covariates] = False
    for number, features in enumerate(views):
        view_of[features] = number
    raw, standard = 1.0 * used, used / np.where(variances > 0, variances, 1.0)
    chosen = [raw, standard] if standardize is None else [standard if standardize else raw]
    totals = np.array([np.bincount(view_of, own * variances)[view_of] for own in chosen])
    return KernelPrior(
        rows, shares, view_of, chosen / np.where(totals > 0, totals, np.inf), len(views), powers
    )


def merge_copies(data: Observations) -> tuple[Observations, Array]:
    """Give the first of a labelled row's copies the weight of all. Also each row's first copy.

    The weights then have a mean of 1, unless they count rows that are equal for another reason.
    """
    labeled, first = data.labeled, np.arange(len(data.y))
    counts = data.weight[labeled] if data.as_counts else None
    copies = first_copies(data.matrix[labeled], data.y[labeled], data.sites[labeled], counts)
    if copies is not None:
        first[labeled] = labeled[copies]
        data = replace(data, weight=np.bincount(first, data.weight, len(first)), as_counts=False)
    unit = 1.0 if data.as_counts else data.weight[np.unique(first[labeled])].mean()
    return replace(data, weight=data.weight / unit), first


def _site_levels(fit: RidgeFit, data: Observations, mean: Array) -> Array:
    """2 x sites x k: how far a site's score at the mean row is above all sites', and its weight."""
    levels = fit.intercept + fit.coef @ mean
    counts = np.add.reduceat(data.weights, data.starts[:-1])
    overall = np.average(levels, 0, counts / (counts + 1) + 1e-300)
    return np.array([(levels - overall) * (counts > 0), counts])
