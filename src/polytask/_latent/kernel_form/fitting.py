"""The steps of a fit: the scaling, the prior's weights, the coefficients and held-out scores."""

from dataclasses import dataclass, replace

import numpy as np

from polytask._data.copies import first_copies
from polytask._data.folds import deal_groups, deal_rows
from polytask._errors import InputError
from polytask._latent.kernel_form.blocks import Observations, site_products
from polytask._latent.kernel_form.likelihood import learn_weights
from polytask._latent.kernel_form.missing import score_terms
from polytask._latent.kernel_form.prior import KernelPrior
from polytask._latent.kernel_form.ridge import RidgeFit, RidgeSolver
from polytask._numerics.loop import Result, Settings
from polytask._typing import Array, Matrix

_FOLDS = 5
# Scores that only calibrate and assess need fewer digits than the coefficients.
_FOLD_TOL = 1e-2
# How many of a site's rows the overall level may be worth. The first stands if no row can tell.
_POOLING_WEIGHTS = (1.0, 1e-9, 0.1, 0.3, 3.0, 10.0, 30.0, 100.0, 1e4)


@dataclass(frozen=True, eq=False)
class KernelFit:
    data: Observations  # With the weights that were used.
    ridge: RidgeFit
    weights: Array  # The prior's.
    result: Result
    standardized: bool  # Whether the scaling is mostly that of standardised features.
    # With several views, as in `missing`: each one's own fit, and held-out terms of the scores.
    alone: Array | None = None
    terms: Array | None = None

    @property
    def error(self) -> float:
        """Of the held-out scores, as the mean squared share of each column's range."""
        y = self.data.y
        ranges = np.nanmax(y, axis=0) - np.nanmin(y, axis=0)
        return float(np.nansum(((y - self.ridge.left_out) / np.maximum(ranges, 1e-300)) ** 2))


@dataclass(frozen=True, eq=False)
class KernelFitter:
    prior: KernelPrior  # With one scaling, or with the raw and the standardised one to mix.
    views: list[Array]  # Without the covariates, and then those as one more.
    settings: Settings
    start: Array | None

    def fit(self, data: Observations, groups: Array | None) -> KernelFit:
        """`groups` numbers each row's group from 0."""
        if groups is None:
            return self._fit(data, None)
        # A group of m rows is worth between one and m, and held-out groups tell how many.
        sizes = np.maximum(np.bincount(groups, data.weights.any(axis=1)), 1)[groups]
        tempered = (replace(data, weight=data.weight / sizes**power) for power in (1, 0.5, 0))
        return min((self._fit(own, groups) for own in tempered), key=lambda fit: fit.error)

    def _fit(self, data: Observations, groups: Array | None) -> KernelFit:
        prior, standardized = self._with_one_scaling(data)
        source = data.kernel_source(prior)
        weights, result = learn_weights(data.pools(source), prior, self.settings, self.start)
        ridge = RidgeSolver(prior, weights, self.settings).solve(data, source)
        fit = KernelFit(data, ridge, weights, result, standardized)
        pools = data.centered and len(data.starts) > 2
        lacks_scores, has_views = (
            pools or groups is not None or ridge.error is not None,
            prior.n_views > 1,
        )
        if not (lacks_scores or has_views):
            return fit

        folds, mean = _folds(data, groups, prior), prior.shares @ data.matrix
        terms = np.full((2 * len(self.views), *data.y.shape), np.nan)
        left_out, excess, counts = np.full((3, *data.y.shape), np.nan)
        bias = np.zeros(data.y.shape)
        for held in (folds == fold for fold in np.unique(folds[folds >= 0])):
            rest, own_prior = replace(data, weight=data.weight * ~held), prior.without(held)
            own_source = source if own_prior is prior else rest.kernel_source(own_prior)
            own = RidgeSolver(own_prior, weights, self._rough).solve(rest, own_source)
            scores = site_products(data.matrix, data.sites, own.coef) + own.intercept[data.sites]
            left_out[held] = np.where(data.weights > 0, scores, np.nan)[held]
            excess[held], counts[held] = _site_levels(own, rest, mean)[:, data.sites[held]]
            # What an intercept from all rows would add; see `RidgeFit.as_new`.
            bias[held] = np.average(np.nan_to_num(data.y - scores), 0, data.weights + 1e-300)
            if has_views:
                both = np.array([own.coef, self._views_alone(rest, prior)])
                X, sites = data.matrix[held], data.sites[held]
                terms[:, held] = score_terms(X, sites, both, self.views, mean)
        if pools:
            # Each site's level is drawn towards the overall one, as far as held-out rows ask.
            candidates = (left_out - excess * m / (counts + m) for m in _POOLING_WEIGHTS)
            errors = [np.nansum(data.weights * (data.y - own) ** 2, axis=0) for own in candidates]
            m = np.take(_POOLING_WEIGHTS, np.argmin(errors, axis=0))
            left_out -= excess * m / (counts + m)
            excess, counts = _site_levels(ridge, data, mean)
            ridge = replace(ridge, intercept=ridge.intercept - excess * m / (counts + m))
        if lacks_scores:
            ridge = replace(ridge, left_out=left_out, as_new=left_out + data.centered * bias)
        fit = replace(fit, ridge=ridge)
        return replace(fit, alone=self._views_alone(data, prior), terms=terms) if has_views else fit

    @property
    def _rough(self) -> Settings:
        return replace(self.settings, tol=_FOLD_TOL)

    def _views_alone(self, data: Observations, prior: KernelPrior) -> Array:
        """Plain ridge fits that expect as much signal as noise, side by side in one array."""
        coef = np.zeros((len(data.starts) - 1, data.y.shape[1], data.matrix.shape[1]))
        for view in filter(len, self.views[:-1]):
            own = replace(data, matrix=data.matrix[:, view], covariates=view[:0])
            plain = KernelPrior(own.matrix, prior.shares, 0 * view, prior.scalings[:, view], 1)
            solver = RidgeSolver(plain, np.ones(1), self._rough)
            coef[:, :, view] = solver.solve(own, own.kernel_source(plain)).coef
        return coef

    def _with_one_scaling(self, data: Observations) -> tuple[KernelPrior, bool]:
        """Each view's mixture of its two scalings, learnt without C, which is then taken in it."""
        prior = self.prior
        if np.allclose(prior.scalings[0], prior.scalings[-1], atol=0):
            return replace(prior, scalings=prior.scalings[:1]), False
        both = replace(prior, powers=0)
        pools = data.pools(data.kernel_source(both))
        weights, _ = learn_weights(pools, both, self.settings, coarseness=3)
        raw, standard = weights.reshape(2, -1)
        mixed = both.diagonal(weights) / (raw + standard)[prior.view_of]
        return replace(prior, scalings=mixed[None]), bool(standard.sum() > raw.sum())


def make_prior(
    data: Observations, rows: Matrix, views: list[Array], standardize: bool | None, powers: int
) -> KernelPrior:
    """Every scaling gives each view a total variance of 1. `rows` are the matrix, centred."""
    shares = data.weight / data.weight.sum()
    variances = np.maximum(shares @ rows**2 - (shares @ rows) ** 2, 0.0)
    used, view_of = (variances > 0) | (not data.centered), np.zeros(len(variances), dtype=np.intp)
    if data.centered and len(data.starts) > 2:  # Intercepts take what is constant in each site.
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
    labeled, first = np.flatnonzero(data.weights.any(axis=1)), np.arange(len(data.y))
    counts = data.weight[labeled] if data.as_counts else None
    copies = first_copies(data.matrix[labeled], data.y[labeled], data.sites[labeled], counts)
    if copies is not None:
        first[labeled] = labeled[copies]
        data = replace(data, weight=np.bincount(first, data.weight, len(first)), as_counts=False)
    unit = 1.0 if data.as_counts else data.weight[np.unique(first[labeled])].mean()
    return replace(data, weight=data.weight / unit), first


def _site_levels(fit: RidgeFit, data: Observations, mean: Array) -> Array:
    """2 x sites x k: how far a site's score at the mean row is above all sites', and its weight."""
    levels, counts = (
        fit.intercept + fit.coef @ mean,
        np.add.reduceat(data.weights, data.starts[:-1]),
    )
    overall = np.average(levels, 0, counts / (counts + 1) + 1e-300)
    return np.array([(levels - overall) * (counts > 0), counts])


def _folds(data: Observations, groups: Array | None, prior: KernelPrior) -> Array:
    rows, folds = np.flatnonzero(data.weights.any(axis=1)), np.full(len(data.y), -1)
    y, sites = data.y[rows], data.sites[rows] if len(data.starts) > 2 else None
    if groups is None:
        units = np.where(prior.scalings[0] > 0, prior.scalings[0], 1.0) ** -0.5
        folds[rows] = deal_rows(y, sites, data.matrix[rows], units, _FOLDS, 0)
    else:
        folds[rows] = deal_groups(y, sites, groups[rows], _FOLDS, 0)
        if folds.max() < 0:
            raise InputError(
                "No group can be held out, since one has all the labels.", parameter="groups"
            )
    return folds
