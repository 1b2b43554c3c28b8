"""The values on which a number is counted, so that its quartiles follow from sums.

A grid is sorted, and starts and ends with an infinity, which takes all that lies beyond its range.
Its points are round decimals, so values as people type them lie on it exactly. All parties must
make the very same grid, so nothing here depends on how a machine rounds a logarithm.
"""

import math
from decimal import Decimal

import numpy as np

from fedsc.numerics.points import Array

_FARTHEST = 1e9  # from 0, where no range is known
_DECADES, _OPEN_DECADES = 5, 12  # by which the steps get finer towards 0, with and without a range
_MOST_WHOLE = 255  # whole numbers up to here, such as counts and pixels, are on every grid
_MOST_DAYS = 10_000
_MOST_OWN_POINTS = 10_001
_SLACK = 1e-9  # for values that went through a transform and back


def decimal_grid(low: float | None, high: float | None, digits: int = 3) -> Array:
    """At least 200 steps from `low` to `high`, and `digits` significant digits nearer to 0.

    With fewer than 3 digits, it has a tenth as many steps for each.
    """
    decades = _OPEN_DECADES if low is None or high is None else _DECADES
    if low is None:
        low = min(-_FARTHEST, (high or 0) - _FARTHEST)
    if high is None:
        high = max(_FARTHEST, low + _FARTHEST)
    coarsest = Decimal((high - low) / 2).adjusted() - digits + 1
    parts = [np.array([-np.inf, low, high, np.inf]), _multiples(low, high, coarsest)]
    parts.append(_multiples(max(low, 0), min(high, _MOST_WHOLE), 0))
    for exponent in range(coarsest - decades, coarsest):
        reach = float(f"1e{exponent + digits}")
        parts.append(_multiples(max(low, -reach), min(high, reach), exponent))
    return np.unique(np.concatenate(parts))


def time_grid(high: float | None) -> Array:
    """Finer at the start, where events may crowd, and with every whole day of 27 years."""
    days = np.arange(min(high or _MOST_DAYS, _MOST_DAYS))
    return np.union1d(decimal_grid(0, high), days)


def own_grid(values: Array) -> Array:
    """For one site's own findings: the values themselves, or very many of their quantiles."""
    points = np.unique(np.append(values[~np.isnan(values)], 0))
    if len(points) > _MOST_OWN_POINTS:
        points = np.nanquantile(values, np.linspace(0, 1, _MOST_OWN_POINTS), method="nearest")
    return np.union1d(points, [-np.inf, 0, np.inf])


def nearest(grid: Array, values: Array) -> Array:
    """The place of each value on the grid."""
    edges = grid[:-1] / 2 + grid[1:] / 2
    edges[0] = np.nextafter(grid[1] - _SLACK * abs(grid[1]), -np.inf)
    edges[-1] = grid[-2] + _SLACK * abs(grid[-2])
    return np.searchsorted(edges, values)


def is_on(grid: Array, places: Array, values: Array) -> Array:
    return np.isclose(values, grid[places], rtol=1e-12, atol=0)


def round_times(longest: float) -> Array:
    """Four to nine evenly spaced times from 0, for an axis that reaches `longest`."""
    if longest <= 0:
        return np.zeros(1)
    unit = Decimal(1).scaleb(Decimal(longest / 8).adjusted())
    step = next(factor * unit for factor in (1, 2, 5, 10) if longest <= 8 * factor * unit)
    return np.array([float(count * step) for count in range(int(Decimal(longest) // step) + 1)])


def _multiples(low: float, high: float, exponent: int) -> Array:
    """Of 10 to the `exponent`. Dividing by a whole power gives 0.3 just as it is typed."""
    power = float(f"1e{abs(exponent)}")
    up, down = (power, 1.0) if exponent >= 0 else (1.0, power)
    first, last = math.ceil(low * down / up), math.floor(high * down / up)
    return (float(first) + np.arange(max(last - first + 1, 0))) * up / down
