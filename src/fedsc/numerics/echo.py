"""A test of structure: do points that are alike in half of the features agree in the other half?

If the features are independent they do not, whatever each one's distribution. So no shuffled
copies of the data are needed.
"""

from collections.abc import Callable
from enum import IntEnum

import numpy as np

from fedsc.numerics.diffusion import cluster_means
from fedsc.numerics.neighbours import strongest_in
from fedsc.numerics.points import Array, unit_rows

_NEIGHBOURS = 3
_MOST_POINTS = 1000
_ERRORS = 3.5
_NEGLIGIBLE = 0.005  # normalising ties the features together by about this much
_DEPENDENCE = 3  # neighbours share their own neighbours, which widens the error by about its root
_SUGGESTIVE = 0.25


class Strength(IntEnum):
    NONE = 0
    UNTESTED = 1  # too few points to tell
    CLEAR = 2


def echo(points: Array, groups: Array, centre: Callable[[Array], Array] = np.asarray) -> Array:
    """The neighbours' mean cosine in the other half, and its standard error by chance.

    A point's neighbours are from other groups. `centre` is applied to each half on its own.
    """
    size, width = points.shape
    apart = groups[:, None] != groups
    count = min(_NEIGHBOURS, apart.sum(axis=1).min() if size else 0)
    if width < 2 or not count:
        return np.array([0, 1], np.float32)
    order = np.random.default_rng(0).permutation(width)
    halves = [unit_rows(centre(points.take(order[at::2], axis=1)), np.float32) for at in (0, 1)]
    cosines = [half @ half.T for half in halves]
    found, variance = 0.0, 0.0
    for chosen_by, judged_by in (cosines, cosines[::-1]):
        tile = np.where(apart, chosen_by, np.float32(-2))
        nearest = strongest_in([tile], count, np.arange(size), positive=True)[0]
        others = judged_by[apart]
        found += (np.take_along_axis(judged_by, nearest, 1).mean() - others.mean()) / 2
        variance += _DEPENDENCE * others.var() / (4 * count * size)
    return np.array([found - _NEGLIGIBLE, np.sqrt(variance) or 1], np.float32)


def echo_between(points: Array, groups: Array, each_centred: bool = True) -> Array:
    """Whether groups, each about its own mean or all about theirs, have the same structure."""
    groups = np.unique(groups, return_inverse=True)[1]
    rows = np.random.default_rng(0).permutation(len(points))[:_MOST_POINTS]
    centres = cluster_means(points, groups)[groups[rows]] if each_centred else points.mean(axis=0)
    return echo(points[rows] - centres, groups[rows])


def strength(echoes: Array) -> Strength:
    """From independent results of `echo`, one in each row."""
    found, errors = echoes.astype(np.float64).T
    precisions = 1 / np.maximum(errors, 1e-3) ** 2
    mean, error = np.average(found, weights=precisions), precisions.sum() ** -0.5
    if mean > _ERRORS * error:
        return Strength.CLEAR
    return Strength.UNTESTED if mean > _SUGGESTIVE or errors.min() >= 1 else Strength.NONE
