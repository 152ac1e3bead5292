"""The ADMM penalty parameter ρ, one for each penalised group.

A norm's curvature is its strength over its size, and the splitting is fastest with ρ near that. A ρ
for each feature also preconditions for its scales. The constants were found by trial; they change
the number of iterations, and never the result.
"""

import math
from typing import NamedTuple

import numpy as np

from polytask._penalized.agile.objective import AgileObjective
from polytask._penalized.agile.subproblem import Subproblem, WorkingSet
from polytask._typing import Array


class GroupRhos(NamedTuple):
    features: Array  # One for each in the working set.
    blocks: Array  # T x the working set's views
    agreement: Array  # T

    def distance(self, other: "GroupRhos") -> float:
        """The typical ratio to the other's, in the part where they differ most."""
        logs = [np.log(a / b) for a, b in zip(self, other, strict=True) if a.size]
        return math.exp(max(np.sqrt(np.mean(own**2)) for own in logs))


def suitable_rhos(
    objective: AgileObjective,
    chosen: WorkingSet,
    subs: list[Subproblem],
    norms: Array,
    predictions: list[Array],
) -> GroupRhos:
    """For an iterate with these norms of its groups, and these predictions."""
    data, k = objective.data, len(chosen.features)
    n_tasks, n_views = data.shape[0], len(data.views)
    target = data.typical_target_norm

    def sizes(effects: Array, share: float, floor: float) -> Array:
        """Of groups, by their effects on the scores. Before any is known, a `share` of y's."""
        if not effects.any():  # A part that has stayed zero while others grew will be small.
            return np.full(effects.shape, share * target * (0.2 if norms.any() else 1.0))
        return effects + floor * max(effects[effects > 0].mean(), 0.03 * share * target)

    scales = data.scales.features[chosen.features]
    share = 0.3 * math.sqrt(n_tasks / max(k, 1))
    features = objective.alpha * scales / (3 * sizes(norms[:k] * scales, share, 0.2))
    # Only columns of at least γ over y's norm can keep a block from zero.
    scales = np.maximum(data.scales.views[chosen.views], objective.gamma / target)
    effects = norms[k:].reshape(n_tasks, len(scales)) * scales
    blocks = objective.gamma * scales / (2 * sizes(effects, 0.5 / math.sqrt(n_views), 0.2))
    agreement = np.ones(n_tasks)
    if chosen.runs:
        spectra = data.gather([np.sqrt(np.abs(np.linalg.eigvalsh(p @ p.mT))) for p in predictions])
        typical = sizes(spectra, 0.5 * math.sqrt(data.row_ratio) / n_views, 0.1)
        agreement = objective.beta * np.exp(-np.log(typical).mean(axis=1))
        if norms[:k].any() and not spectra.any():
            # The agreement term is at its kink; raise ρ to reduce the primal residual.
            features, agreement = 4 * features, 10 * agreement
    for stack, sub in zip(data.stacks, subs, strict=True):
        own = stack.tasks
        if sub.shares_system:  # A geometric mean, weighted towards the active blocks.
            weights = (effects[own] > 0) + 0.3
            blocks[own] = np.exp((np.log(blocks[own]) * weights).sum(axis=0) / weights.sum(axis=0))
        if sub.shares_agreement:
            agreement[own] = 1 / np.mean(1 / agreement[own])
    return GroupRhos(features, blocks, agreement)
