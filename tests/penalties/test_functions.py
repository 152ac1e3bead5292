"""Each penalty's value, prox and conjugate bound, against its definition."""

from itertools import product

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support.judge import minimum
from support.penalties import EXAMPLES, KINDS, has_two_parts, penalty_value

from polytask import penalties
from polytask._numerics.total_variation import smooth_chains

FOR_ANY_WIDTH = [name for name in EXAMPLES if name != "groups"]


def shape(name, d):
    two_parts = isinstance(EXAMPLES[name], penalties.RobustFeatures | penalties.RobustLowRank)
    return (2, 4, d) if two_parts else (4, d)


@pytest.mark.parametrize(("name", "d"), [*product(EXAMPLES, [6]), *product(FOR_ANY_WIDTH, [3])])
def test_prox_matches_cvxpy(name, d):
    penalty, step = EXAMPLES[name], 9.0
    point = np.random.default_rng(d).normal(size=shape(name, d))
    parts = [cp.Variable((4, d)) for _ in range(1 + has_two_parts(EXAMPLES[name]))]
    acted_on = sum(parts) if point.ndim == 2 else cp.vstack(parts)
    distance = cp.sum_squares(acted_on - point.reshape(-1, d))
    best = minimum(step * penalty_value(EXAMPLES[name], *parts) + distance / 2)
    found = penalty.prox(point, step)
    assert step * penalty.value(found) + np.sum((found - point) ** 2) / 2 == pytest.approx(best)


@pytest.mark.parametrize("name", EXAMPLES)
@given(seed=st.integers(0, 1000), size=st.sampled_from([0.01, 0.1, 1.0, 100.0]))
def test_the_conjugate_bound_holds_where_it_is_hardest(name, seed, size):
    """Ω(U) + Ω*(Z) ≥ ⟨Z, U⟩, for U along the direction in which Z most exceeds the penalty."""
    penalty = EXAMPLES[name]
    slope = size * np.random.default_rng(seed).normal(size=(4, 6))
    scale, bound = penalty.conjugate(slope)
    assert 0 < scale <= 1
    for step in (1.0, 1e3):
        parts = penalty.prox(np.zeros(shape(name, 6)) + step * scale * slope, step)
        gain = scale * np.sum(slope * parts)
        assert penalty.value(parts) + bound >= gain - 1e-9 * (1 + abs(gain))


@given(
    chain=arrays(float, st.integers(1, 30), elements=st.integers(-5, 5) | st.floats(-9, 9)),
    weight=st.sampled_from([1e-3, 0.5, 1.0, 4.0, 1e4]),
)
def test_smoothed_chains_meet_the_optimality_conditions(chain, weight):
    smooth = smooth_chains(chain[None], weight)[0]
    *multipliers, balance = np.cumsum(smooth - chain)
    multipliers, jumps = np.array(multipliers), np.diff(smooth)
    assert balance == pytest.approx(0, abs=1e-8)
    assert (np.abs(multipliers) <= weight + 1e-8).all()
    assert multipliers @ jumps == pytest.approx(weight * np.abs(jumps).sum(), abs=1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_parameters_are_keyword_only(kind):
    with pytest.raises(TypeError):
        kind(0.1)
    assert repr(kind(alpha=0.1)) == f"{kind.__name__}(alpha=0.1)"
