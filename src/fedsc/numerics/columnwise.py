"""Statistics of each column of dense points, in which NaN is a gap.

NumPy's sorts and temporary arrays for these cost a third of a small device's whole step.
"""

import numpy as np

from fedsc.numerics.jit import exact_kernel
from fedsc.numerics.points import Array


def extremes(points: Array, count: int) -> tuple[Array, Array, Array]:
    """The `count` highest and lowest values, most extreme first, and how many there are in all."""
    return _extremes(_read_only(points), count)


def deviation_sums(points: Array) -> tuple[Array, Array]:
    """Σd² and Σ|d| over the deviations from the mean. They are exactly 0 for a constant."""
    return _deviation_sums(_read_only(points))


def _read_only(points: Array) -> Array:
    """As some inputs are, so that one compilation serves both."""
    view = np.ascontiguousarray(points).view()
    view.flags.writeable = False
    return view


@exact_kernel
def _extremes(points: Array, count: int) -> tuple[Array, Array, Array]:
    width = points.shape[1]
    best, present = np.full((2, count, width), -np.inf, points.dtype), np.zeros(width, np.int64)
    falling = np.empty(width, points.dtype)
    for row in points:
        for j in range(width):
            present[j] += row[j] == row[j]
        for side in range(2):
            for j in range(width):
                falling[j] = -row[j] if side else row[j]
            for rank in range(count):  # an insertion sort without branches, which vectorises
                kept = best[side, rank]
                for j in range(width):
                    new, old = falling[j], kept[j]
                    kept[j], falling[j] = new if new > old else old, old if new > old else new
    return best[0], -best[1], present


@exact_kernel
def _deviation_sums(points: Array) -> tuple[Array, Array]:
    width = points.shape[1]
    means, counts = np.zeros(width), np.zeros(width)
    low, high = np.full(width, np.inf), np.full(width, -np.inf)
    for row in points:
        for j in range(width):
            value = np.float64(row[j])
            counts[j] += 1.0 if value == value else 0.0
            means[j] += value if value == value else 0.0
            low[j] = value if value < low[j] else low[j]
            high[j] = value if value > high[j] else high[j]
    means = np.where(low < high, means / counts, low)
    squares, lengths = np.zeros(width), np.zeros(width)
    for row in points:
        for j in range(width):
            deviation = abs(row[j] - means[j]) if row[j] == row[j] else 0.0
            squares[j] += deviation * deviation
            lengths[j] += deviation
    return squares, lengths
