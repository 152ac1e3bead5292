"""The members' shares, and what turns their blend into probabilities.

Members' held-out means are stacked as n x k x members.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from polytask._estimators.ensemble.rows import Examples, link
from polytask._estimators.tuning.calibration import fit_calibration, log_losses, log_odds
from polytask._state import record
from polytask._typing import Array

_DRAWS, _MOST_BLOCKS = 40, 500
_LEAST_SHARE = 0.02  # A member with less changes nothing, but would cost time in every prediction.
_LUCK = 2.0  # In the log likelihood, twice what two free numbers gain on average.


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

    def only(self, name: str) -> "Blend":
        """One member as it is."""
        calibration = None if self.calibration is None else _unchanged(self.calibration.shape[1])
        return Blend({name: 1.0}, calibration, self.exclusive)


def _unchanged(k: int) -> Array:
    """The calibration of slope 1 and intercept 0."""
    return np.repeat([[1.0], [0.0]], k, axis=1)


def _odds(means: Array, exclusive: bool) -> Array:
    return link("poisson" if exclusive else "logistic", means)


class Blender:
    """Least squares on the simplex, averaged over a Bayesian bootstrap of the rows.

    The least error alone would give everything to whichever member was lucky on a few rows.
    """

    def __init__(
        self, examples: Examples, held_out: dict[str, Array], by_class: Array | None = None
    ) -> None:
        """`by_class` are the labels' weights in the calibration, if the classes have their own."""
        self._examples, self.held_out, self._by_class = examples, dict(held_out), by_class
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
        odds, kept = _odds(blend.scores(self.held_out), blend.exclusive), examples.folds != without
        return replace(blend, calibration=self._calibration(odds, kept[:, None]))

    def _calibration(self, odds: Array, kept: Array) -> Array:
        examples, exclusive = self._examples, self._examples.exclusive
        y, weight = 2 * examples.y - 1, examples.weight * kept
        calibration = _unchanged(odds.shape[1])
        if not weight.any():
            return calibration
        fitted = fit_calibration(odds, y, weight, exclusive)
        before, after = (log_losses(own, y, exclusive) for own in (odds, log_odds(odds, fitted)))
        gain = (weight * (before - after)).sum(axis=None if exclusive else 0)
        gain = gain * weight.sum() / (weight**2).sum()  # Uneven weights count as fewer rows.
        # Most members are calibrated already, so a gain that luck would give changes nothing.
        calibration += (fitted - calibration) * (1 - _LUCK / np.maximum(gain, _LUCK))
        if self._by_class is not None:
            calibration += fit_calibration(odds, y, self._by_class * kept, exclusive) - fitted
        return calibration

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
