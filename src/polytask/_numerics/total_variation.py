"""The prox of total variation along a chain: argmin_v ½‖v − z‖² + weight · Σ_t |v_{t+1} − v_t|.

Dynamic programming (Johnson, 2013), in linear time. The derivative of the least cost of the first
t values, as a function of the t-th, is increasing and piecewise linear. Passing to the next value
clips it to ±weight, which removes knots from its two ends and adds one to each. Going back, each
value is the next one, clipped to those two knots.
"""

import numpy as np

from polytask._numerics.jit import kernel
from polytask._typing import Array


def smooth_chains(chains: Array, weight: float) -> Array:
    """The prox of each row."""
    result = np.array(chains, dtype=np.float64, order="C")
    if weight > 0:
        _smooth(result, float(weight), np.empty((4, 2 * chains.shape[1])))
    return result


@kernel
def _smooth(chains: Array, weight: float, scratch: Array) -> None:
    length = chains.shape[1]
    # At each knot, the derivative's slope and offset jump by these amounts.
    knots, slopes, offsets, bounds = scratch[0], scratch[1], scratch[2], scratch[3]
    for row in range(len(chains)):
        z = chains[row]
        left, right = length, length - 1
        for t in range(length):
            last = t == length - 1
            clipped = weight if t else 0.0
            target = 0.0 if last else -weight
            slope, offset = 1.0, -z[t] - clipped
            while left <= right and slope * knots[left] + offset < target:
                slope, offset = slope + slopes[left], offset + offsets[left]
                left += 1
            low = (target - offset) / slope
            if last:
                z[t] = low
                break
            left -= 1
            knots[left], slopes[left], offsets[left] = low, slope, offset + weight

            slope, offset = 1.0, -z[t] + clipped
            while left < right and slope * knots[right] + offset > weight:
                slope, offset = slope - slopes[right], offset - offsets[right]
                right -= 1
            right += 1
            knots[right] = (weight - offset) / slope
            slopes[right], offsets[right] = -slope, weight - offset
            bounds[2 * t], bounds[2 * t + 1] = low, knots[right]
        for t in range(length - 2, -1, -1):
            z[t] = min(max(z[t + 1], bounds[2 * t]), bounds[2 * t + 1])
