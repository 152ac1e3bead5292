"""The members' shares, and what turns their blend into probabilities or intervals.

Members' held-out means are stacked as n x k x members.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls
from scipy.special import stdtr, stdtrit

from polytask._estimators.ensemble.rows import Examples, link
from polytask._estimators.tuning.calibration import fit_calibration, log_losses, log_odds
from polytask._state import FEWEST_ROWS, record
from polytask._typing import Array

_DRAWS, _MOST_BLOCKS = 40, 500
_LEAST_SHARE = 0.02  # A member with less changes nothing, but would cost time in every prediction.
_LUCK = 2.0  # In the log likelihood, twice what two free numbers gain on average.
_N_QUANTILES, _TAIL_FREEDOM = 41, 5


@record("Blend", "weights", "calibration", "exclusive")
@dataclass(frozen=True, eq=False)
class Blend:
    weights: dict[str, float]  # Those above 0.
    calibration: Array | None  # For classes.
    exclusive: bool

    def scores(self, means: dict[str, Array]) -> Array:
        """The mean of y, or its log odds."""
        mean = sum(weight * means[name] for name, weight in self.weights.items())
        if self.calibration is None:
            return np.asarray(mean)
        return log_odds(_odds(np.asarray(mean), self.exclusive), self.calibration)


def _odds(means: Array, exclusive: bool) -> Array:
    return link("poisson" if exclusive else "logistic", means)


class Blender:
    """Least squares on the simplex, averaged over a Bayesian bootstrap of the rows.

    The least error alone would give everything to whichever member was lucky on a few rows.
    """

    def __init__(self, examples: Examples, held_out: dict[str, Array], weight: Array) -> None:
        """`weight` is that of the calibration, where the classes may count otherwise."""
        self._examples, self.held_out, self._weight = examples, held_out, weight
        errors = residuals(examples, np.stack(list(held_out.values()), axis=-1))
        # Rows are drawn in blocks, each within one fold, so that the work does not grow with them.
        per_fold = _MOST_BLOCKS // examples.n_folds
        order = np.argsort(examples.folds, kind="stable")
        blocks = np.empty(len(order), dtype=int)
        blocks[order] = examples.folds[order] * per_fold + np.arange(len(order)) % per_fold
        columns = errors.transpose(2, 0, 1)
        self._products = np.array(
            [[np.bincount(blocks, (a * b).sum(axis=1)) for a in columns] for b in columns]
        )
        self._folds = np.arange(self._products.shape[-1]) // per_fold
        self._draws = np.random.default_rng(0).exponential(size=(len(self._folds), _DRAWS))

    def fit(self, without: int = -1) -> Blend:
        """On all rows but those of one fold."""
        products = self._products @ (self._draws * (self._folds != without)[:, None])
        shares = np.mean([_on_simplex(gram) for gram in products.T], axis=0)
        shares[shares < _LEAST_SHARE] = 0.0
        pairs = zip(self.held_out, (shares / shares.sum()).tolist(), strict=True)
        examples = self._examples
        blend = Blend({name: share for name, share in pairs if share}, None, examples.exclusive)
        if examples.loss != "logistic":
            return blend
        odds = _odds(blend.scores(self.held_out), examples.exclusive)
        kept = (examples.folds != without)[:, None]
        weight, by_class = examples.weight * kept, self._weight * kept
        calibration = np.repeat([[1.0], [0.0]], odds.shape[1], axis=1)
        if weight.any():
            y, exclusive = 2 * examples.y - 1, examples.exclusive
            fitted = fit_calibration(odds, y, weight, exclusive)
            before, after = (
                log_losses(own, y, exclusive) for own in (odds, log_odds(odds, fitted))
            )
            gain = (weight * (before - after)).sum(axis=None if exclusive else 0)
            # Most members are calibrated already, so a gain that luck would give changes nothing.
            calibration += (fitted - calibration) * (1 - _LUCK / np.maximum(gain, _LUCK))
            if self._weight is not examples.weight:
                calibration += fit_calibration(odds, y, by_class, exclusive) - fitted
        return Blend(blend.weights, calibration, examples.exclusive)

    def unflattered(self) -> Array:
        """Each fold's scores by the blend that the other folds give."""
        scores = np.empty(self._examples.y.shape)
        for fold in range(self._examples.n_folds):
            rows = self._examples.folds == fold
            own = {name: means[rows] for name, means in self.held_out.items()}
            scores[rows] = self.fit(without=fold).scores(own)
        return scores


def residuals(examples: Examples, means: Array) -> Array:
    """Of n x k x members, weighted so that their squares add up to the error of the blend."""
    weight = examples.weight / examples.weight.mean(axis=0) / examples.units**2
    if examples.loss == "poisson":  # Large counts are noisier.
        weight = weight / (examples.inputs.linear / np.maximum(examples.means, 1e-12) + 0.1)
    return (examples.y[..., None] - means) * np.sqrt(weight)[..., None]


def _on_simplex(gram: Array) -> Array:
    """The w ≥ 0 of sum 1 with the least wᵀGw, which is a multiple of this solution."""
    gram = gram / (gram.diagonal().min() or 1.0) + 1e-9 * np.eye(len(gram))
    values, vectors = np.linalg.eigh(gram)
    root = np.sqrt(np.maximum(values, 0.0))[:, None] * vectors.T
    weights = nnls(np.r_[root, np.ones((1, len(gram)))], np.eye(len(gram) + 1)[-1])[0]
    return weights / weights.sum()


@record("ErrorQuantiles", "scales", "chances", "quantiles")
@dataclass(frozen=True, eq=False)
class ErrorQuantiles:
    """Of the held-out errors of all targets, each in its own scale."""

    scales: Array
    chances: Array
    quantiles: Array

    @classmethod
    def learn(cls, errors: Array) -> "ErrorQuantiles":
        """`errors` is n x k, with NaN where there is none."""
        known = ~np.isnan(errors)
        scales = np.nansum(np.abs(errors), axis=0) / np.maximum(known.sum(axis=0), 1)
        known &= scales > 0
        pooled = (errors / np.where(scales > 0, scales, 1.0))[known]
        if len(pooled) < 6 * FEWEST_ROWS:  # Too few to tell a shape, so it is Student's.
            chances = np.linspace(0.005, 0.995, _N_QUANTILES)
            spread = np.sqrt((pooled**2).sum() / max(len(pooled), 1))
            return cls(scales, chances, spread * stdtrit(max(len(pooled) - 1, 1), chances))
        # The outermost errors are single rows'.
        reach = stdtrit(_TAIL_FREEDOM, 1 - (FEWEST_ROWS + 0.5) / (len(pooled) + 1))
        chances = stdtr(_TAIL_FREEDOM, np.linspace(-1, 1, _N_QUANTILES) * min(reach, 6.0))
        return cls(scales, chances, np.quantile(pooled, chances, method="weibull"))

    def ends(self, level: float) -> Array:
        """k x 2. Beyond the known quantiles, the tails are as heavy as Student's."""
        known = stdtrit(_TAIL_FREEDOM, self.chances)
        wanted = stdtrit(_TAIL_FREEDOM, [(1 - level) / 2, (1 + level) / 2])
        median = np.interp(0.0, known, self.quantiles)
        ends = np.interp(wanted, known, self.quantiles) - median
        return np.outer(self.scales, median + ends * np.maximum(np.abs(wanted) / known[-1], 1.0))
